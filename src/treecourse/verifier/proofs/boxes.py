"""Boxes, which are sets of plans: splitting one in two, and finding one to be empty.

A *variable* is one move, or something that *follows* the moves: a derived feature, a computed
column or a condition of the policy. Its *position* is a number, the place of a state in its list,
or the months of waiting. An own value that is no quantity, or no listed state, has the position
NaN. A box gives the positions left to each variable.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple

from treecourse.verifier.case_format import Row
from treecourse.verifier.facts import Columns
from treecourse.verifier.proofs.limits import check_time

FAILS, OPEN, HOLDS = 0.0, 1.0, 2.0  # the positions of a policy's condition


class Piece(NamedTuple):
    """The allowed positions from `low` to `high`, all on one side of the person's own."""

    low: float
    high: float
    cost: int = 0  # the least among them, in the units of `Allowance`
    stays: bool = False


Pieces = tuple[Piece, ...]  # ascending, after any at NaN
Box = dict[int, Pieces]  # by variable


class Allowance:
    """The most that a plan may cost. Costs are rounded down to whole units, and add exactly."""

    def __init__(self, cost: str, limit: float) -> None:
        self.cost, self.limit = cost, limit
        self._is_summed = cost != "max-percentile" and limit < math.inf
        self.exponent = max(70 - math.frexp(limit)[1], 0) if self._is_summed else 0
        self.total = self.units(limit)

    def units(self, cost: float) -> int:
        if cost > self.limit:
            return self.total + 1
        return math.floor(math.ldexp(cost, self.exponent)) if self._is_summed else 0


@dataclass(frozen=True, eq=False)
class Dimension:
    """A variable. One that follows from others has no step, no price and no distance."""

    names: tuple[str, ...]
    own: float
    values: Callable[[float], Row]  # its columns at a position
    pieces: Pieces = ()
    step: Fraction | None = None
    price: Callable[[float], int] = lambda position: 0
    distance: Callable[[float, float], float] | None = None  # in percentiles, if it has an order

    def within(self, pieces: Pieces, low: float, high: float) -> Pieces:
        check_time()
        found = (self._clipped(piece, low, high) for piece in pieces)
        return tuple(piece for piece in found if piece)

    def without(self, pieces: Pieces, low: float, high: float) -> Pieces:
        below = self.within(pieces, -math.inf, just_below(low)) if low > -math.inf else ()
        above = self.within(pieces, just_above(high), math.inf) if high < math.inf else ()
        return (*(piece for piece in pieces if math.isnan(piece.low)), *below, *above)

    def affordable(self, pieces: Pieces, most: int) -> Pieces:
        """Cost only grows with the distance from the person's own position."""
        kept = []
        for piece in (piece for piece in pieces if piece.cost <= most):
            if self.step and piece.low < piece.high and max(map(self.price, piece[:2])) > most:
                places = range(self.place(piece.low), self.place(piece.high) + 1)
                places = places[:: 1 if piece.low > self.own else -1]
                last = bisect_right(places, most, key=lambda place: self.price(self.at(place))) - 1
                low, high = sorted((self.at(places[0]), self.at(places[last])))
                piece = Piece(low, high, piece.cost)
            kept.append(piece)
        return tuple(kept)

    def at(self, place: int) -> float:
        """That multiple of the step, as the float that its decimal form reads as."""
        assert self.step is not None
        return place * float(self.step.numerator) / self.step.denominator

    def place(self, value: float) -> int:
        """Of the first multiple from the value up."""
        assert self.step is not None
        near = round(value * self.step.denominator / self.step.numerator)
        return bisect_left((near - 1, near), value, key=self.at) + near - 1

    def _clipped(self, piece: Piece, low: float, high: float) -> Piece | None:
        if not (low <= piece.high and piece.low <= high):
            return None
        if low <= piece.low and piece.high <= high:
            return piece
        return self.piece(max(low, piece.low), min(high, piece.high))

    def piece(self, low: float, high: float) -> Piece | None:
        if self.step and low <= high:
            low, high = self.at(self.place(low)), 0.0 - self.at(self.place(-high))
        nearest = high if high < self.own else low
        return Piece(low, high, self.price(nearest)) if low <= high else None


class Demand(NamedTuple):
    """What every allowed plan meets. Given the pieces of the variables that it reads, `test` says
    whether a plan may; for one that a variable follows, it gives what is left of that variable."""

    reads: tuple[int, ...]
    test: Callable[..., Any]
    follower: int | None = None  # it is then the last of `reads`

    def of(self, box: Box) -> Any:
        return self.test(*(box[number] for number in self.reads))


class EmptyBox(Exception):
    """Its argument is the demand that no plan meets, or None for the limits on cost and changes."""


@dataclass(eq=False)
class PlanSpace:
    """One person's plans. A variable has the number of its first column; after the columns come
    the computed ones, the segments and the knock-outs.

    No plan may count on a protected clock. So it must also pass in a second *view*, in which
    those stand still.
    """

    row: Row
    columns: Columns
    names: list[str]  # of the columns
    allowance: Allowance
    max_changes: int = 0
    axes: dict[int, Dimension] = field(default_factory=dict)
    axis_of: dict[str, int] = field(default_factory=dict)  # by column
    moves: list[int] = field(default_factory=list)
    demands: list[Demand] = field(default_factory=list)
    ruled: set[int] = field(default_factory=set)  # what a rule or a formula reads
    watched: set[int] = field(default_factory=set)  # whose costs matter outside a bound
    frozen: set[str] = field(default_factory=set)  # the protected clocks
    views: list[dict[int, int]] = field(default_factory=list)  # the variable for each follower
    segments: list[list[int]] = field(default_factory=list)  # by view
    wanted: Box = field(default_factory=dict)  # the positions of followers in an accepted row
    root: Box = field(default_factory=dict)

    def bar(self, moves: list[int]) -> None:
        """Leave out the plans that make all these moves."""
        self.demands.append(Demand(tuple(moves), lambda *own: any(p.stays for o in own for p in o)))

    def split(self, box: Box, number: int, low: float, high: float) -> list[Box]:
        """The plans with this variable outside the range, and those with it inside."""
        axis, pieces = self.axes[number], box[number]
        return [box | {number: side(pieces, low, high)} for side in (axis.without, axis.within)]

    def spare(self, box: Box) -> tuple[int, int]:
        """The cost and the changes that are left with each move at its cheapest."""
        cost = sum(min(piece.cost for piece in box[number]) for number in self.moves)
        changes = sum(not any(piece.stays for piece in box[number]) for number in self.moves)
        return self.allowance.total - cost, self.max_changes - changes

    def narrowed(self, box: Box) -> Box:
        """A box with the same allowed plans. Raises EmptyBox if it finds that there are none."""
        if not all(box.values()) or min(spare := self.spare(box)) < 0:
            raise EmptyBox(None)
        box = dict(box)
        for number in self.moves:
            if spare[1] == 0:
                box[number] = tuple(piece for piece in box[number] if piece.stays) or box[number]
            if number in self.watched:
                most = spare[0] + min(piece.cost for piece in box[number])
                box[number] = self.axes[number].affordable(box[number], most)
        for demand in self.demands:
            if not (found := demand.of(box)):
                raise EmptyBox(demand)
            if demand.follower is not None:
                box[demand.follower] = found
        return box


def just_below(value: float) -> float:
    return math.nextafter(value, -math.inf)


def just_above(value: float) -> float:
    return math.nextafter(value, math.inf)
