"""The decision on single rows: the plan itself, and the rows that show a plan to be unsteady."""

import math
from itertools import product

from treecourse.verifier.case_format import Row
from treecourse.verifier.claims import require
from treecourse.verifier.proofs.boxes import Box, Dimension, EmptyBox, Pieces, PlanSpace
from treecourse.verifier.proofs.scores import LeavesInBox, Total

MOST_OPTIONAL = 8  # moves that a box with one set of witnesses may both make and leave
_FURTHER = 1e-12  # in percentiles


class Verdicts:
    """`rows` holds all the rows that the person may come back with."""

    def __init__(self, rows: PlanSpace, goals: list[tuple[Total, int]]) -> None:
        self.rows, self._goals = rows, goals
        self._known: dict[tuple[Pieces, ...], bool | None] = {}

    def moves_of_plan(self, after: Row) -> set[int]:
        """These options and trees must let the plan itself through."""
        point = tuple(_position(self.rows.axes[number], after) for number in self.rows.moves)
        require(self._are_rejected(point) is False, "its options and trees do not accept the plan")
        return {n for n, [piece] in zip(self.rows.moves, point, strict=True) if not piece.stays}

    def check_witnesses(self, box: Box, ranges: dict[int, list[float]], reach: float) -> None:
        """Beyond each plan of the box lies a row within these ranges, which are all rejected."""
        choices = []
        for number in self.rows.moves:
            stays = tuple(piece for piece in box[number] if piece.stays)
            moving = tuple(piece for piece in box[number] if not piece.stays)
            further = moving and self._beyond(number, moving, *ranges[number], reach=reach)
            choices.append([pieces for pieces in (stays, further) if pieces])
        require(math.prod(map(len, choices)) <= 2**MOST_OPTIONAL, "it has too many witnesses")
        are_rejected = all(map(self._are_rejected, product(*choices)))
        require(are_rejected, "a witness is not allowed, or not rejected")

    def _beyond(self, number: int, moving: Pieces, *ends: float, reach: float) -> Pieces:
        """A position inside the range is its own witness, and one short of it has its near end."""
        axis, (first, last) = self.rows.axes[number], ends
        pieces = tuple(piece for piece in axis.within(axis.pieces, first, last) if not piece.stays)
        require(pieces, "no allowed value lies in a witness's range")
        first, last = pieces[0].low, pieces[-1].high
        require(first == last or number not in self.rows.ruled, "a rule reads a witness's range")
        short = [(piece.low, first) for piece in moving if piece.low < first]
        short += [(piece.high, last) for piece in moving if piece.high > last]
        for plan, witness in short:
            is_further = axis.own < plan < witness or witness < plan < axis.own
            require(is_further and axis.distance, "a witness is not beyond a plan")
            assert axis.distance is not None
            is_near = reach == math.inf or axis.distance(plan, witness) <= reach + _FURTHER
            require(is_near, "a witness is out of reach")
        return pieces

    def _are_rejected(self, moves: tuple[Pieces, ...]) -> bool | None:
        """Whether they all surely are; None if they are not allowed."""
        if moves not in self._known:
            space = self.rows
            try:
                box = space.narrowed(space.root | dict(zip(space.moves, moves, strict=True)))
            except EmptyBox:
                return None
            is_declined = any(not _meet(box[n], wanted) for n, wanted in space.wanted.items())
            scores = (LeavesInBox(space, *goal, box).fails_as_tallied() for goal in self._goals)
            self._known[moves] = is_declined or any(scores)
        return self._known[moves]


def _position(axis: Dimension, row: Row) -> Pieces:
    held = {name: row[name] for name in axis.names}
    for piece in axis.pieces:
        if not piece.low < piece.high and axis.values(piece.low) == held:
            return (piece,)
    value = held[axis.names[0]]
    return axis.within(axis.pieces, value, value) if isinstance(value, int | float) else ()


def _meet(some: Pieces, others: Pieces) -> bool:
    return any(
        (math.isnan(a.low) and math.isnan(b.low)) or (a.low <= b.high and b.low <= a.high)
        for a, b in product(some, others)
    )
