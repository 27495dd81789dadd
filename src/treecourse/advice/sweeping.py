"""Every value of one feature, with the rest of the row held, in runs that are decided alike."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from treecourse.actions.computed import Computed
from treecourse.actions.features import Feature
from treecourse.actions.grid import Grid
from treecourse.actions.programs import columns_of
from treecourse.actions.space import ActionSpace, differs
from treecourse.advice.advisor import Advisor
from treecourse.advice.solving import GivenRows, accepts
from treecourse.arrays import Bools, Floats, floats
from treecourse.cancelling import check_cancelled
from treecourse.notes import warn
from treecourse.search.layout import ranges_between

Answer = TypeVar("Answer")

_CELLS_AT_A_TIME = 2**17  # so that the rows stay in the cache
_NONE = np.empty(0)


class Sweep:
    """Where only trees read the feature, their cuts end the runs.

    Where a formula reads it too, the formula is run on every value, and a run ends wherever a
    result passes a cut. So nothing is assumed of its shape. `with_rules` also ends a run where one
    of the action file's requirements starts or stops being broken.
    """

    def __init__(self, advisor: Advisor, feature: Feature, with_rules: bool) -> None:
        self._space, self._feature, self._cuts = advisor.space, feature, advisor.decision.cuts
        space, forests, moving = advisor.space, advisor.decision.deciding, {feature.index}
        for derived in space.derived:
            if moving.intersection(derived.inputs):
                moving.add(derived.feature.index)
        self._derived = sorted(moving - {feature.index})
        self._computed = [
            (one, cuts)
            for one, cuts in self._cuts.items()
            if isinstance(one, Computed) and moving.intersection(one.reads)
        ]
        self._with_offset = [f for f in forests if f.offset and f.offset.column in moving]
        rules = space.requirements if with_rules else ()
        self._rules = [one for one in rules if moving.intersection(columns_of(one.breach))]

    @property
    def tries_every_value(self) -> bool:
        return bool(self._derived or self._computed or self._with_offset or self._rules)

    def runs(
        self, before: Floats, held: Floats, grid: Grid, low: float, high: float
    ) -> tuple[Floats, Floats]:
        """The first and last value of each run from `low` to `high`, ascending.

        `held` is `before` with any other edits. The person's own value is a run of its own, and
        special codes are left out.
        """
        index, special = self._feature.index, self._feature.special
        if grid.listed is not None:
            first = last = grid.listed[(low <= grid.listed) & (grid.listed <= high)]
        else:
            cuts = [self._cuts.get(index, _NONE), *self._turns(before, held, grid, low, high)]
            apart = np.append(special, before[index])
            first, last = ranges_between(np.concatenate(cuts), apart, grid)
            first, last = (
                np.maximum(first, grid.at_least(low)),
                np.minimum(last, grid.at_most(high)),
            )
        kept = (first <= last) & ~np.isin(first, special)
        return first[kept], last[kept]

    def _turns(
        self, before: Floats, held: Floats, grid: Grid, low: float, high: float
    ) -> Iterator[Floats]:
        """The values after which a formula's result is treated otherwise."""
        if not self.tries_every_value or not low <= high:
            return
        first, last = np.rint(floats([grid.at_least(low), grid.at_most(high)]) / grid.step)
        size = max(_CELLS_AT_A_TIME // len(before), 256)
        for start in range(int(first), int(last), size):
            check_cancelled()
            values = np.arange(start, min(start + size, last) + 1) * grid.numerator
            values = values / grid.denominator
            rows = rows_with(self._space, before, held, [self._feature.index], values[:, None])
            turns = np.zeros(len(values) - 1, bool)
            for marks in self._marks(np.broadcast_to(before, rows.shape), rows):
                turns |= marks[1:] != marks[:-1]
            yield values[:-1][turns]

    def _marks(self, before: Floats, rows: Floats) -> Iterator[np.ndarray]:
        for index in self._derived:
            yield self._cuts.get(index, _NONE).searchsorted(rows[:, index])
            yield np.isnan(rows[:, index])
            yield _is_usable(self._space.features[index], before, rows)
        for one, cuts in self._computed:
            values = one.run(rows)
            yield from (cuts.searchsorted(values), np.isnan(values), one.can_score(values))
        yield from (forest.passes(floats(rows)) for forest in self._with_offset)
        yield from (self._space.breaks(rule, before, rows) for rule in self._rules)


def rows_with(
    space: ActionSpace, before: Floats, held: Floats, columns: list[int], values: Floats
) -> Floats:
    """Copies of `held` with each line of `values` in these columns, and derived ones following."""
    rows = np.repeat(held[None], len(values), axis=0)
    rows[:, columns] = values
    return space.with_derived(np.broadcast_to(before, rows.shape), rows) if space.derived else rows


def can_be_scored(advisor: Advisor, before: Floats, rows: Floats) -> Bools:
    """Whether all that follows from each edit has a value that the decision can take."""
    usable = np.ones(len(rows), bool)
    for derived in advisor.space.derived:
        usable &= _is_usable(derived.feature, before[None], rows)
    for computed in (forest.computed for forest in advisor.decision.deciding):
        if computed.restricted:
            usable &= computed.can_score(computed.inputs(rows))
    return usable


def _is_usable(feature: Feature, before: Floats, rows: Floats) -> Bools:
    new, column = rows[:, feature.index], feature.column
    is_inside = feature.is_known(new) & (column.low <= new) & (new <= column.high)
    return is_inside | ~differs(before[:, feature.index], new)


def confirmed(
    advisor: Advisor,
    before: Floats,
    given: GivenRows | None,
    rows: Floats,
    choose: Callable[[Bools], tuple[Answer, list[int]]],
) -> Answer:
    """`choose` turns the verdicts on `rows` into an answer, and the places that it rests on.

    A model object is asked about those, and where it disagrees with its trees it has the last word.
    """
    verdicts, is_asked = advisor.decision.accepts(rows), np.zeros(len(rows), bool)
    while True:
        answer, places = choose(verdicts)
        new = np.unique([place for place in places if not is_asked[place]])
        if given is None or not advisor.decision.is_live or not len(new):
            return answer
        starts = np.repeat(before[None], len(new), axis=0)
        live = accepts(advisor, starts, rows[new], given.take(np.zeros(len(new), np.int64)))
        if (live == verdicts[new]).all():
            return answer
        warn(
            "The model's own predict decides some values otherwise than its trees do, most likely "
            "by rounding at the cutoff. The values given are confirmed, but may not be the nearest."
        )
        verdicts[new], is_asked[new] = live, True
