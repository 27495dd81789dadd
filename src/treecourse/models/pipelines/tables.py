"""Tables of what the trees are given for each value of a raw column, made by running the steps.

Two values are alike if no split tells their outputs apart. Between two trial values that are not,
the gap is cut finer until they are neighbouring floats. Between two that are alike, all values are
taken to be: that is the assumption, which `Probe.disputed` tests for the values that matter.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from treecourse.arrays import LARGEST, Bools, Floats, floats
from treecourse.errors import ModelError
from treecourse.models.float_boundaries import above, below, floats_between
from treecourse.models.pipelines.running import Preprocessing, cells_of, series_of, width_of
from treecourse.models.pipelines.steps import Cells, Chain, Lookup, Step, as_numbers
from treecourse.models.pipelines.trials import Trials, surroundings

REFUSED = math.inf  # stands in a table where the model cannot score the value
MOST_PIECES = 20_000  # of one column

_MOST_VALUES = 2_000  # of an output that is kept exactly
_ROWS_PER_ROUND = 2**14
_CELLS_PER_CALL = 2**21
_MOST_LEVELS_OF_NUMBERS = 2_000


class Outlet(NamedTuple):
    """One feature of the model, as it comes out of the steps."""

    place: int  # among the steps' outputs
    tail: Chain  # what the model does to it before its splits
    cuts: Floats | None  # of those splits, ascending; None keeps every value apart

    def values(self, cells: Cells) -> Floats:
        return np.where(self.tail.rejects(cells), REFUSED, self.tail(cells))

    def sides(self, values: Floats) -> Floats:
        """Equal for values that the model treats alike."""
        sides = values if self.cuts is None else np.searchsorted(self.cuts, values)
        return np.where(np.isnan(values), -math.inf, np.where(values == REFUSED, REFUSED, sides))


@dataclass(frozen=True, eq=False)
class Ranges(Step):
    """A value for each range of numbers. A range ends at its `last`, inclusive."""

    last: Floats  # of every range but the highest
    values: Floats
    missing: float
    infinities: tuple[float, ...] = ()
    is_exact: bool = True  # else a value only stands for those that the splits treat alike

    def __call__(self, cells: Cells) -> Floats:
        numbers = as_numbers(cells)
        return np.where(
            np.isnan(numbers), self.missing, self.values[self.last.searchsorted(numbers)]
        )

    def rejects(self, cells: Cells) -> Bools:
        return self(cells) == REFUSED

    @cached_property
    def edges(self) -> Floats:
        rise = self._rise
        is_turn = ~(rise * np.append(rise[:1], rise[:-1]) > 0)
        return self.last if self.is_exact else self.last[is_turn]

    @property
    def turning_points(self) -> Floats:
        """A number in each inner range that its neighbours give no hint of."""
        return self.last[1:][~(self._rise[1:] * self._rise[:-1] > 0)]

    @property
    def _rise(self) -> Floats:
        return np.sign(np.diff(np.where(self.values == REFUSED, np.nan, self.values)))


def outputs_at(
    preprocessing: Preprocessing,
    outlets: Mapping[int, Sequence[Outlet]],
    points: Mapping[int, Cells],
) -> dict[int, Floats]:
    """By input, [points, outlets]. One call serves every input, since none reads another."""
    found: dict[int, list[Floats]] = {place: [] for place in points}
    size = max(1024, _CELLS_PER_CALL // preprocessing.widest)
    for first in range(0, max(map(len, points.values()), default=0), size):
        varied = {p: own[first : first + size] for p, own in points.items() if len(own) > first}
        output = preprocessing.output(varied)
        if width_of(output) != preprocessing.width:
            raise ModelError("The pipeline's steps give other columns for other rows.")
        series = series_of(output)
        for place, cells in varied.items():
            own = (one.values(cells_of(series(one.place))[: len(cells)]) for one in outlets[place])
            found[place].append(np.array(list(own)).reshape(-1, len(cells)).T)
    return {p: np.vstack([np.empty((0, len(outlets[p]))), *own]) for p, own in found.items()}


def sides_of(outlets: Sequence[Outlet], values: Floats) -> Floats:
    own = [outlet.sides(column) for outlet, column in zip(outlets, values.T, strict=True)]
    return np.array(own).reshape(len(outlets), len(values)).T


def tabulate(
    preprocessing: Preprocessing,
    outlets: Mapping[int, Sequence[Outlet]],
    trials: Sequence[Trials],
    also: Mapping[int, Cells],
    names: Mapping[int, str],
) -> dict[int, tuple[list[Step], Cells]]:
    """By input, a step for each outlet, and the values for which those are known to be right."""
    also = {p: np.rint(own) if preprocessing.types[p].is_whole else own for p, own in also.items()}
    points = {place: _first_points(trials[place], also.get(place)) for place in outlets}
    found = outputs_at(preprocessing, outlets, points)
    tables, searches = {}, {}
    for place, own in outlets.items():
        tried, values, wanted = trials[place], found[place], also.get(place, points[place][:0])
        if not tried.is_listed:
            tried = _as_categories(tried, points[place], values)
        if tried.is_listed:
            known = points[place][~pd.isna(points[place])]
            known = known if known.dtype == object else np.unique(known)
            tables[place] = _lookups(tried, wanted, points[place], values), known
        else:
            searches[place] = _EdgeSearch(names[place], own, tried, wanted, points[place], values)
    while points := {p: new for p, one in searches.items() if len(new := one.next_points())}:
        for place, values in outputs_at(preprocessing, outlets, points).items():
            searches[place].add(points[place], values)
    return tables | {place: (search.tables(), search.tried) for place, search in searches.items()}


def _first_points(trials: Trials, also: Cells | None) -> Cells:
    also = trials.seen[:0] if also is None else also
    odd = [*trials.infinities, *[math.nan] * trials.takes_gaps]
    if not trials.is_listed:
        return np.append(
            np.union1d(trials.others, also[(trials.low <= also) & (also <= trials.high)]), odd
        )
    odd += [] if trials.stranger is None else [trials.stranger]  # type: ignore[list-item]
    return np.concatenate([trials.seen, trials.others, also, np.array(odd, trials.seen.dtype)])


def _as_categories(trials: Trials, points: Floats, values: Floats) -> Trials:
    """Numbers are categories if most have outputs of their own, and all others share one."""
    seen = trials.seen
    is_other = np.isfinite(points) & ~np.isin(points, np.append(seen, trials.constants))
    if len(seen) > _MOST_LEVELS_OF_NUMBERS or not is_other.any() or trials.infinities:
        return trials
    apart = _apart(values, values[is_other][0]) & np.isfinite(points)
    if (apart & is_other).any() or np.isin(seen, points[apart]).sum() < max(2, len(seen) / 2):
        return trials
    others = np.setdiff1d(points[apart], seen)
    return replace(trials, others=others, is_listed=True, stranger=points[is_other][0])


def _apart(values: Floats, others: Floats) -> Bools:
    return np.asarray(((values != others) & ~(np.isnan(values) & np.isnan(others))).any(axis=1))


def _lookups(trials: Trials, also: Cells, points: Cells, values: Floats) -> list[Step]:
    row_of = {point: row for row, point in enumerate(points.tolist()) if point == point}
    refusal = np.full(values.shape[1], REFUSED)
    unseen = refusal if trials.stranger is None else values[row_of[trials.stranger]]
    missing = (
        values[[point != point for point in points.tolist()]][0] if trials.takes_gaps else refusal
    )
    is_own = _apart(values, unseen)
    others = [one for one in (*trials.others.tolist(), *also.tolist()) if is_own[row_of[one]]]
    levels = list(dict.fromkeys([*trials.seen.tolist(), *others]))
    whole = (int(one) if isinstance(one, float) and one.is_integer() else one for one in levels)
    places = {level: place for place, level in enumerate(whole)}
    known = values[[row_of[level] for level in levels]]
    ends = ([None if end == REFUSED else float(end) for end in own] for own in (unseen, missing))
    return [Lookup(places, *own) for own in zip(known.T, *ends, strict=True)]


class _EdgeSearch:
    """Closes in on every number at which the outputs of one quantity change sides."""

    def __init__(
        self,
        name: str,
        outlets: Sequence[Outlet],
        trials: Trials,
        also: Floats,
        points: Floats,
        values: Floats,
    ) -> None:
        self.name, self.outlets, self.trials, self.also = name, outlets, trials, also
        for outlet, own in zip(outlets, values.T, strict=True):
            if outlet.cuts is None and len(np.unique(own)) > _MOST_VALUES:
                raise ModelError(
                    f"The pipeline hands {name!r} to the model as a quantity. A model without "
                    "trees can be searched only if every column is binned."
                )
        is_finite = np.isfinite(points)
        self.odd = dict(zip(map(str, points[~is_finite]), values[~is_finite], strict=True))
        self.first = points[is_finite], values[is_finite]
        # A function such as x % 12 never settles, so it is followed only as far as is needed.
        near = [np.append(surroundings(trials.seen), also), np.append(trials.seen, also)]
        self.zones = [
            (own.min(), own.max()) for own in (self.first[0], *near, trials.seen) if len(own)
        ]
        self._start()

    def _start(self) -> None:
        if not self.zones:
            raise ModelError(
                f"The pipeline's outputs for {self.name!r} change sides of the model's splits "
                f"more than {MOST_PIECES:,} times. Compute them as columns of the table before "
                "the pipeline, and tie them to it with `derive` rules in the action file."
            )
        self.low, self.high = self.zones.pop(0)
        points, values = self.first
        kept = ((self.low <= points) & (points <= self.high)) | np.isin(points, self.also)
        self.tried, self.points, self.values = points[kept], points[:0], values[:0]
        self.add(points[kept], values[kept])

    def add(self, points: Floats, values: Floats) -> None:
        """Keeps only the points beside a change."""
        self.points, order = np.unique(np.append(self.points, points), return_index=True)
        self.values = np.vstack([self.values, values])[order]
        changes = self._changes()
        kept = np.append(True, changes) | np.append(changes, True)
        self.points, self.values = self.points[kept], self.values[kept]
        if changes.sum() > MOST_PIECES:
            self._start()

    def _changes(self) -> Bools:
        sides = sides_of(self.outlets, self.values)
        return np.asarray((sides[:-1] != sides[1:]).any(axis=1))

    def next_points(self) -> Floats:
        low, high = self.points[:-1], self.points[1:]
        is_open = self._changes() & (above(low) < high) & (self.low <= low) & (high <= self.high)
        low, high = low[is_open], high[is_open]
        count = int(np.clip(_ROWS_PER_ROUND // max(1, len(low)), 3, 255))
        return np.unique(
            np.concatenate([above(low), below(high), floats_between(low, high, count).ravel()])
        )

    def tables(self) -> list[Step]:
        trials, last, values = self.trials, self.points, self.values
        refusal = np.full(len(self.outlets), REFUSED)
        last = np.append(last[:-1], min(trials.high, LARGEST))
        if trials.low > -LARGEST:
            last, values = np.append(below(trials.low), last), np.vstack([refusal, values])
        if trials.high < LARGEST:
            last, values = np.append(last, LARGEST), np.vstack([values, refusal])
        values = self._one_range(last, values)
        ends = tuple(end for end in trials.infinities if (self.odd[str(end)] != REFUSED).all())
        if -math.inf in ends:  # splits treat an infinity like the nearest finite number
            last, values = np.append(-LARGEST, last), np.vstack([self.odd["-inf"], values])
        if math.inf in ends:
            last = np.append(last[:-1], [below(LARGEST), LARGEST])
            values = np.vstack([values, self.odd["inf"]])
        tables: list[Step] = []
        for outlet, own, gap in zip(
            self.outlets, values.T, self.odd.get("nan", refusal), strict=True
        ):
            sides = outlet.sides(own)
            changes = sides[:-1] != sides[1:]
            kept = own[np.append(changes, True)]
            tables.append(Ranges(last[:-1][changes], kept, gap, ends, outlet.cuts is None))
        return tables

    def _one_range(self, last: Floats, values: Floats) -> Floats:
        """Beyond numbers that the model cannot score, away from the reference, it scores none."""
        seen, refused = self.trials.seen, (values == REFUSED).any(axis=1)
        if len(seen):
            first, end = last.searchsorted([seen[0], seen[-1]])
            refused[:first] = np.logical_or.accumulate(refused[:first][::-1])[::-1]
            refused[end:] = np.logical_or.accumulate(refused[end:])
        return floats(np.where(refused[:, None], REFUSED, values))
