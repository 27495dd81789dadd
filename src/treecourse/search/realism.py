"""How far a row is from real accepted applicants, and the cheapest plan that stays near them.

The distance between two rows is their largest gap on any feature, in percentiles. Two different
categories, or a missing value and another value, are `JUMP_PERCENTILE` apart.
"""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from treecourse.actions.costs import COST_TOLERANCE, JUMP_PERCENTILE
from treecourse.actions.features import Feature
from treecourse.actions.space import differs
from treecourse.arrays import Floats, floats
from treecourse.jit import kernel
from treecourse.search.engine import Engine
from treecourse.search.query import Aim, Answers, Query, Status, Windows

_FIRST_GROUP, _LARGEST_GROUP = 8, 2048


class Neighbours:
    def __init__(self, features: Sequence[Feature], rows: Floats) -> None:
        self._features = features
        self.rows = floats(rows[:, : len(features)])
        self._shares = self._shares_of(self.rows)

    def distance(self, rows: Floats) -> Floats:
        """From each row to its nearest neighbour; inf if there are none."""
        rows, nearest = floats(rows[:, : len(self._features)]), np.full(len(rows), np.inf)
        size = max(10**7 // max(len(self.rows), 1), 1)  # short calls let Ctrl-C through
        for start in range(0, len(rows), size):
            part = slice(start, start + size)
            shares = self._shares_of(rows[part])
            _nearest(rows[part], shares, self.rows, self._shares, nearest[part])
        return nearest

    def windows(self, row: Floats, allowed: Windows, limit: float) -> tuple[Windows, Floats]:
        """For each neighbour that the row could get near, the windows that take it there.

        Also a guess at the effort needed, to try the likeliest first.
        """
        limit += COST_TOLERANCE
        own_shares = self._shares_of(row[None])[0]
        left, effort = np.arange(len(self.rows)), np.zeros(len(self.rows))
        narrowed = {}
        for index in np.argsort(allowed.low[0] <= allowed.high[0], kind="stable"):  # fixed first
            if index >= len(self._features):
                continue
            values, shares = self.rows[left, index], self._shares[left, index]
            gap = np.abs(shares - own_shares[index])
            gap = np.where(np.isnan(gap), JUMP_PERCENTILE * differs(values, row[index]), gap)
            low, high = self._within(self._features[index], values, shares, limit)
            low, high = np.fmax(low, allowed.low[0, index]), np.fmin(high, allowed.high[0, index])
            effort[left] += np.maximum(gap - limit, 0)
            narrowed[index] = left, low, high, gap <= limit
            left = left[(gap <= limit) | (low <= high)]
        windows = allowed.take(np.zeros(len(left), int))
        for index, (among, *parts) in narrowed.items():
            for whole, part in zip(windows, parts, strict=True):
                whole[:, index] = part[np.searchsorted(among, left)]
        return windows, effort[left]

    def _within(
        self, feature: Feature, values: Floats, shares: Floats, limit: float
    ) -> tuple[Floats, Floats]:
        """The range of new values that lie within the limit of each neighbour's."""
        knots = feature.scale.knots
        # A percentile is constant on each of these stretches: below a knot, on it, and so on.
        starts = np.append(-np.inf, np.column_stack([knots, np.nextafter(knots, np.inf)]))
        ends = np.append(np.column_stack([np.nextafter(knots, -np.inf), knots]), np.inf)
        levels = feature.scale.percentile(starts)
        first = np.searchsorted(levels, np.nan_to_num(shares) - limit)
        last = np.searchsorted(levels, np.nan_to_num(shares) + limit, side="right") - 1
        if limit >= JUMP_PERCENTILE:
            low, high = np.full(len(values), -np.inf), np.full(len(values), np.inf)
        else:
            known = feature.is_known(values)
            low, high = np.where(known, values, np.inf), np.where(known, values, -np.inf)
        is_category = np.isnan(shares)
        return np.where(is_category, low, starts[first]), np.where(is_category, high, ends[last])

    def _shares_of(self, rows: Floats) -> Floats:
        """Percentiles, with NaN for a category or a missing or special value."""
        shares = np.full((len(rows), len(self._features)), np.nan)
        for feature in self._features:
            if feature.column.levels is None and feature.order is None:
                values = rows[:, feature.index]
                known = feature.is_known(values)
                shares[known, feature.index] = feature.scale.percentile(values[known])
        return shares


@kernel
def _nearest(
    rows: Floats, shares: Floats, others: Floats, other_shares: Floats, nearest: Floats
) -> None:
    for row in range(len(rows)):
        best = np.inf
        for other in range(len(others)):
            distance = 0.0
            for column in range(rows.shape[1]):
                gap = abs(shares[row, column] - other_shares[other, column])
                if np.isnan(gap):
                    a, b = rows[row, column], others[other, column]
                    gap = 0.0 if a == b or (np.isnan(a) and np.isnan(b)) else JUMP_PERCENTILE
                distance = max(distance, gap)
                if distance >= best:
                    break
            best = min(best, distance)
        nearest[row] = best


def solve_near(
    engine: Engine,
    row: Floats,
    query: Query,
    neighbours: Neighbours,
    limit: float,
    n_jobs: int | None,
) -> Answers:
    """Answer for one row, among the plans that end within `limit` of some neighbour.

    Those plans fill one box per neighbour, so each box is searched under the best cost so far.
    """
    was_compiled, began = engine.is_compiled, time.monotonic()
    free = engine.solve(row[None], query)
    if free.status[0] == Status.IMPOSSIBLE or (
        free.has_plan[0] and neighbours.distance(free.rows)[0] <= limit + COST_TOLERANCE
    ):
        return free
    if query.time_limit is not None:
        if not was_compiled:  # compiling is not counted, so the time is told by the work
            began = time.monotonic() - free.work[0] / 1e9
        query = replace(query, deadline=min(began + query.time_limit, query.deadline or np.inf))
    windows, effort = neighbours.windows(row, engine.windows(row[None]), limit)
    order, size = np.argsort(effort, kind="stable"), _FIRST_GROUP
    best, is_proved = None, True
    best_rank: tuple[float, ...] = (np.inf,)
    while len(order) and not (best is not None and query.aim == Aim.ANY):
        if query.deadline is not None and time.monotonic() > query.deadline:
            break
        group, order, size = order[:size], order[size:], min(2 * size, _LARGEST_GROUP)
        before = np.repeat(row[None], len(group), axis=0)
        found = engine.solve(before, query, n_jobs=n_jobs, windows=windows.take(group))
        is_proved &= bool(np.isin(found.status, (Status.OPTIMAL, Status.IMPOSSIBLE)).all())
        found = found.take(found.has_plan)
        for place, rank in enumerate(_ranks(engine, before[: len(found.rows)], found, query)):
            if rank < best_rank:
                best, best_rank = found.take([place]), rank
        if best is not None and query.aim == Aim.CHEAPEST:
            query = replace(query, budget=float(best.cost[0]))
    return _verdict(row, free, best, is_proved and not len(order))


def _ranks(engine: Engine, before: Floats, found: Answers, query: Query) -> list[tuple[float, ...]]:
    if query.aim == Aim.HIGHEST:
        return [(-margin,) for margin in engine.margin(found.rows)]
    shift = engine.space.cost(before, found.rows, "percentile")
    count = engine.space.moves_made(before, found.rows).sum(axis=1)
    return list(zip(found.cost.round(12), shift.round(12), count, strict=True))


def _verdict(row: Floats, free: Answers, best: Answers | None, is_proved: bool) -> Answers:
    answer = Answers.accepted(row[None]) if best is None else best
    if best is None:
        answer.status[0] = Status.IMPOSSIBLE if is_proved else Status.UNKNOWN
        answer.cost[0], answer.lower_bound[0] = np.nan, np.inf if is_proved else free.lower_bound[0]
    else:
        answer.status[0] = Status.OPTIMAL if is_proved else Status.FEASIBLE
        answer.lower_bound[0] = best.cost[0] if is_proved else free.lower_bound[0]
    return answer
