"""Where a proof splits a box for the sake of the rules, by the checker's own reading of them.

Nothing here need be right: a poor split makes a proof longer, and the checker trusts none.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from typing import NamedTuple

from treecourse.verifier.proofs.boxes import (
    Box,
    Demand,
    Dimension,
    EmptyBox,
    Piece,
    Pieces,
    PlanSpace,
)

_HALVINGS = 10  # of a range that has no steps


class Cut(NamedTuple):
    """Splits off the positions of a variable from `low` to `high`."""

    number: int
    low: float = -math.inf
    high: float = math.inf


class RuleCuts:
    def __init__(self, space: PlanSpace, widths: dict[int, float]) -> None:
        """`widths` gives, by move, a typical distance between its positions."""
        self._space, self._widths = space, widths
        self._inputs = {d.follower: d.reads[:-1] for d in space.demands if d.follower is not None}
        self._known: dict[tuple[object, ...], list[Cut]] = {}

    def hopeless(self, box: Box) -> list[Cut]:
        """Ranges in which some demand surely fails, all of them for the same demand."""
        for demand in self._space.demands:
            key = demand, *(box[number] for number in demand.reads)
            if key not in self._known:
                reads = (number for number in demand.reads if number != demand.follower)
                self._known[key] = [cut for n in reads for cut in self._failing(demand, box, n)]
            if self._known[key]:
                return self._known[key]
        return []

    def early(self, box: Box, barred: list[list[int]]) -> Cut | None:
        """A split that the bound needs first: of a segment, a barred set, or a gap in a formula."""
        for number in (number for view in self._space.segments for number in view):
            if len(box[number]) > 1:
                return Cut(number, box[number][0].low, box[number][0].high)
        for number in (number for inputs in self._inputs.values() for number in inputs):
            if len(box[number]) > 1 and math.isnan(box[number][0].low):
                return Cut(number)
        for moves in barred:
            if all(any(not piece.stays for piece in box[number]) for number in moves):
                return next(apart(n, box[n]) for n in moves if any(p.stays for p in box[n]))
        return None

    def last(self, box: Box) -> Cut | None:
        """Halve what the box's cheapest plan breaks a demand with. None if that plan is allowed."""
        space = self._space
        try:
            space.narrowed(box | {n: (cheapest(space.axes[n], box[n]),) for n in space.moves})
        except EmptyBox as fault:
            behind = set(fault.args[0].reads)
        else:
            return None
        for follower, inputs in reversed(self._inputs.items()):
            behind.update(inputs if follower in behind else ())
        number = max(sorted(behind.intersection(space.moves)), key=lambda n: self._width(n, box[n]))
        if len(pieces := box[number]) > 1:
            upper = pieces[len(pieces) // 2]
            return Cut(number) if math.isnan(pieces[0].low) else Cut(number, upper.low)
        return Cut(number, high=_middle(space.axes[number], pieces[0].low, pieces[0].high))

    def _width(self, number: int, pieces: Pieces) -> float:
        if len(pieces) > 1:
            return math.inf
        width = (pieces[0].high - pieces[0].low) / self._widths.get(number, 1.0)
        return width if width > 0 else 0.0

    def _failing(self, demand: Demand, box: Box, number: int) -> Iterator[Cut]:
        """Runs of whole pieces, and stretches at the ends of the others."""
        axis = self._space.axes[number]

        def fails(*ends: float) -> bool:
            return not demand.of(box | {number: axis.within(box[number], min(ends), max(ends))})

        ranges = [piece[:2] for piece in box[number] if not math.isnan(piece.low)]
        for is_failing, group in groupby(ranges, lambda ends: fails(*ends)):
            run = list(group)
            if is_failing:
                whole = run[0][0], run[-1][1]
                yield from (Cut(number, *ends) for ends in ([whole] if fails(*whole) else run))
            for start, end in () if is_failing else [*run, *(ends[::-1] for ends in run)]:
                if (last := _stretch(axis, start, end, partial(fails, start))) is not None:
                    yield Cut(number, min(start, last), max(start, last))


def cheapest(axis: Dimension, pieces: Pieces) -> Piece:
    piece = min(pieces, key=lambda one: (not one.stays, one.cost))
    nearest = piece.high if piece.high < axis.own else piece.low
    return piece if piece.stays else Piece(nearest, nearest, piece.cost)


def apart(number: int, pieces: Pieces) -> Cut:
    """The split between staying and moving."""
    own = next(piece.low for piece in pieces if piece.stays)
    return Cut(number) if math.isnan(own) else Cut(number, own, own)


def _middle(axis: Dimension, low: float, high: float) -> float:
    """From `low` up to, but not including, `high`."""
    if axis.step:
        return axis.at((axis.place(low) + axis.place(high)) // 2)
    return low / 2 + high / 2


def _stretch(
    axis: Dimension, start: float, end: float, fails_up_to: Callable[[float], bool]
) -> float | None:
    """How far from `start`, short of `end`, a demand is seen to fail all the way."""
    if not 0 < abs(end - start) < math.inf:
        return None
    if axis.step:
        places = range(axis.place(start), axis.place(end), 1 if start < end else -1)
        position = axis.at
    else:
        places = range(2 ** (_HALVINGS - 4), 2**_HALVINGS)

        def position(place: int) -> float:
            return start + (end - start) * place / 2**_HALVINGS

    if not fails_up_to(position(places[0])):
        return None
    holding = bisect_left(places, True, 1, key=lambda place: not fails_up_to(position(place)))
    return position(places[holding - 1])
