"""The search over people in place of plans: each column may take any of a set of values."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treecourse.actions.computed import Computed
from treecourse.actions.features import Feature
from treecourse.actions.grid import Grid, finest_step
from treecourse.actions.limits import Limits
from treecourse.actions.move_builder import group_states
from treecourse.actions.moves import Choice, Move, Quantity
from treecourse.actions.space import ActionSpace
from treecourse.arrays import LARGEST, Bools, Floats, floats
from treecourse.columns import Column
from treecourse.forest import Forest
from treecourse.search.engine import Engine
from treecourse.search.query import Aim, Answers, Query


class Values(NamedTuple):
    """A range of quantities, which may be empty, and `others`: levels, codes, or NaN for a gap."""

    low: float = math.inf
    high: float = -math.inf
    others: tuple[float, ...] = ()
    step: float = 0.0  # of the range; 0 for every number

    @property
    def has_range(self) -> bool:
        return self.low <= self.high

    @property
    def has_gap(self) -> bool:
        return any(map(math.isnan, self.others))

    def hold(self, feature: Feature, cells: Floats) -> Bools:
        inside = feature.is_known(cells) & (self.low <= cells) & (cells <= self.high)
        return inside | np.isin(cells, self.others) | (np.isnan(cells) & self.has_gap)

    def widened(self, low: float, high: float) -> "Values":
        if not low <= high:
            return self
        return self._replace(low=min(self.low, low), high=max(self.high, high))


class Stepped(Quantity):
    """A number that keeps to its grid, even in a search for any value."""

    @property
    def is_amount(self) -> bool:
        return False


def as_in_reference(feature: Feature) -> Values:
    """Its levels, or its range in the unit that it is recorded in, with its gaps and codes."""
    cells, known = feature.reference, feature.known
    if feature.is_category or not len(known):
        return Values(others=tuple(np.unique(cells[~np.isinf(cells)]).tolist()))
    others = np.unique(cells[~feature.is_known(cells) & ~np.isinf(cells)])
    low, high, unit = float(known.min()), float(known.max()), feature.recording_unit
    return Values(low, high, tuple(others.tolist()), unit * (unit >= finest_step(low, high)))


def dummy_groups(space: ActionSpace) -> list[tuple[list[Feature], Floats, str | None]]:
    """Each group's members, states and label."""
    found = []
    for rule in space.actions.spec.rules:
        if names := rule.one_hot or rule.thermometer:
            members = [space.features[space.schema.index(name)] for name in names]
            found.append((members, group_states(rule, members)[0], rule.label))
    return found


def free_choice(columns: list[int], states: Floats) -> Choice:
    allowed, names = np.ones((len(states) + 1, len(states)), bool), ("",) * len(states)
    return Choice("", "", columns, floats(states), names, allowed, None, 1.0, None)


def free_number(feature: Feature, values: Values) -> Quantity:
    if not values.has_range:
        listed = np.unique(floats(values.others))
        return Stepped(feature, Grid(listed=listed[~np.isnan(listed)]))
    return Stepped(feature, Grid.of_step(values.step)) if values.step else Quantity(feature, Grid())


def with_only(
    space: ActionSpace, moves: Sequence[Move], ranges: dict[int, Values] | None = None
) -> ActionSpace:
    """The space in which just these moves are open, with no rule and no limit but `ranges`."""
    limits = Limits.closed(space.features)
    for column in (column for move in moves for column in move.columns):
        own = (ranges or {}).get(column, Values())
        low, high = (own.low, own.high) if own.has_range else (-LARGEST, LARGEST)
        limits.low[column], limits.high[column] = max(low, -LARGEST), min(high, LARGEST)
    limits.fillable[:] = True
    return replace(space, moves=tuple(moves), limits=limits, requirements=())


def with_work(aim: Aim, work: float, deadline: float) -> Query:
    """Its answer is the same on every machine, unless the deadline passes."""
    return Query(
        aim, "changes", time_limit=None, deadline=deadline, work_limit=work, break_ties=False
    )


def search_anybody(
    space: ActionSpace,
    forests: Sequence[Forest],
    columns: Sequence[Values],
    query: Query,
    together: Sequence[Choice] = (),
) -> Answers:
    """Search all rows whose columns hold these values, but for those that go `together`.

    There may be more columns than the space has. Its rules and derived columns play no part. Where
    a range has several values beside it, numbers between them may be searched too.
    """
    features = [Computed(Column(str(at)), ()).feature(at) for at in range(len(columns))]
    start, moves, ranges = np.full(len(columns), np.nan), list[Move](together), {}
    for choice in together:
        start[choice.columns] = choice.states[0]
    read = frozenset().union(*(forest.columns_read for forest in forests))
    for feature, values in zip(features, columns, strict=True):
        if not np.isnan(start[feature.index]):
            continue
        # A row can keep one value outside its range: the one that it starts with.
        codes = [code for code in values.others if not math.isnan(code)]
        if not values.has_gap:
            start[feature.index] = codes[0] if codes else min(max(0.0, values.low), values.high)
        if values.has_range and (rest := codes[not values.has_gap :]):
            values = values.widened(min(rest), max(rest))
            if values.step and not Grid.of_step(values.step).holds(floats(rest)).all():
                values = values._replace(step=0.0)
        if feature.index in read and (values.has_range or codes):
            moves.append(free_number(feature, values))
            ranges[feature.index] = values
    opened = with_only(replace(space, features=tuple(features), derived=()), moves, ranges)
    return Engine(opened, forests, any_value=True).solve(start[None], query)
