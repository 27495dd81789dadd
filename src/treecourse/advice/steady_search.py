"""The order in which a batch is searched for steady plans.

A referee takes one plan at a time, which is slow. So a short plain search goes first, and its plans
are checked together. If the cheapest plan of all is steady, or there is none, that is the answer.
The other rows get two passes: first a quick one for any steady plan, then the exact one.

Take a steady plan, and lengthen to its limit each step that no rule reads. The new plan is legal,
and whatever lies beyond it lay beyond the old one, so it is steady too. Hence the first pass looks
only at such plans once it has met a rejected row. They are few. The best of them stands in if the
second pass runs out of time, and without a budget or a reach, none means no steady plan at all.
"""

import time
from dataclasses import replace

import numpy as np

from treecourse.advice.further import longest_steps
from treecourse.advice.steady import Steadiness
from treecourse.arrays import Floats
from treecourse.search.engine import Engine, Progress, thread_count
from treecourse.search.exclusions import Referee, Ruling, whole_boxes
from treecourse.search.query import Aim, Answers, Query, Status

_PLAIN_WORK = 5e6  # a row, at most: about 5 ms
_FIRST_SHARE = 0.75  # of the time, at most


def solve_steady(
    engine: Engine,
    steadiness: Steadiness,
    reach: float,
    rows: Floats,
    query: Query,
    *,
    n_jobs: int | None,
    progress: Progress | None,
) -> Answers:
    """What `engine.solve` would answer to a query whose referee asks for steady plans."""
    plain = replace(query, referee=None, work_limit=min(query.work_limit or np.inf, _PLAIN_WORK))
    answers = engine.solve(rows, plain, n_jobs=n_jobs)
    is_open = (answers.status == Status.UNKNOWN.value) | answers.has_plan
    finished = Status.FEASIBLE if query.aim == Aim.ANY else Status.OPTIMAL
    if len(found := np.flatnonzero(answers.status == finished.value)):
        plans = rows[found], answers.rows[found]
        is_open[found] = ~steadiness.are_surely_steady(*plans, plain, n_jobs)
    if progress:
        progress(int((~is_open).sum()))
    if is_open.any():
        answers.put(is_open, _in_two_passes(engine, reach, rows[is_open], query, n_jobs, progress))
    return answers


def _in_two_passes(
    engine: Engine,
    reach: float,
    rows: Floats,
    query: Query,
    n_jobs: int | None,
    progress: Progress | None,
) -> Answers:
    began, limit = time.monotonic(), query.time_limit
    referee = _ToTheLimits(engine, query.referee)
    quick = replace(query, referee=referee, time_limit=limit and _FIRST_SHARE * limit)
    answers = engine.solve(rows, quick, n_jobs=n_jobs)

    is_narrowed = np.array([row.tobytes() in referee.narrowed for row in rows], bool)
    is_settled = ~is_narrowed & ~np.isin(answers.status, (Status.FEASIBLE, Status.UNKNOWN))
    is_settled |= answers.has_plan & (query.aim == Aim.ANY)
    if query.budget is None and reach == np.inf:
        is_settled |= answers.status == Status.IMPOSSIBLE
    answers.lower_bound[is_narrowed & (answers.has_plan | ~is_settled)] = 0.0
    if progress:
        progress(int(is_settled.sum()))
    if is_settled.all():
        return answers

    each = (time.monotonic() - began) / -(-len(rows) // thread_count(n_jobs))
    left = limit and max(limit - each, (1 - _FIRST_SHARE) * limit)
    exact = replace(query, referee=referee.unchanged, time_limit=left)
    first = answers.take(~is_settled)
    second = engine.solve(rows[~is_settled], exact, n_jobs=n_jobs, progress=progress)
    is_open = np.isin(second.status, (Status.FEASIBLE, Status.UNKNOWN))
    stands_in = is_open & first.has_plan & ~(second.cost <= first.cost)
    second.status[stands_in], second.rows[stands_in] = Status.FEASIBLE, first.rows[stands_in]
    second.cost[stands_in] = first.cost[stands_in]
    bound = np.fmin(np.maximum(first.lower_bound, second.lower_bound), second.cost)
    second.lower_bound[is_open] = bound[is_open]
    answers.put(~is_settled, second._replace(work=first.work + second.work))
    return answers


class _ToTheLimits:
    """A referee who, on turning a plan down, also excludes the steps that stop short of a limit."""

    def __init__(self, engine: Engine, referee: Referee) -> None:
        self.narrowed: set[bytes] = set()  # the rows for which it has
        self._space, self._referee = engine.space, referee
        self._refusals: dict[bytes, Ruling] = {}
        self._in_rules = engine.layout.problem("percentile").variables.table["in_rules"]

    def unchanged(self, before: Floats, after: Floats, deadline: float, work: float) -> Ruling:
        """The plain ruling, for the second pass, which starts with the same plan as the first."""
        known = self._refusals.get(before.tobytes() + after.tobytes())
        return known or self._referee(before, after, deadline, work)

    def __call__(self, before: Floats, after: Floats, deadline: float, work: float) -> Ruling:
        ruling = self._referee(before, after, deadline, work)
        if not len(ruling.boxes):
            return ruling
        self._refusals[before.tobytes() + after.tobytes()] = ruling
        steps = [one for one in longest_steps(self._space, before) if not self._in_rules[one.place]]
        boxes = whole_boxes(len(steps), len(self._space.moves))
        stops_short = False
        for box, step in zip(boxes, steps, strict=True):
            low, high = sorted((step.own, step.end))
            box[step.place] = np.nextafter(low, np.inf), np.nextafter(high, -np.inf), False
            stops_short |= low < after[self._space.moves[step.place].columns[0]] < high
        if not stops_short:  # as with every plan after the first
            return ruling
        self.narrowed.add(before.tobytes())
        return ruling._replace(boxes=np.concatenate([ruling.boxes, boxes], dtype=boxes.dtype))
