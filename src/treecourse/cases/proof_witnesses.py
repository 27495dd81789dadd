"""For a proof about steady plans: the boxes that the search excludes, and their rejected rows."""

import math
from typing import NamedTuple

import numpy as np

from treecourse.actions.moves import Move
from treecourse.advice.further import reached
from treecourse.cases.proof_cuts import Cut, apart, cheapest
from treecourse.cases.proof_model import number_text
from treecourse.search.kernel.problem import Records
from treecourse.verifier.proofs.boxes import Box, Piece, Pieces, PlanSpace


class _Held(NamedTuple):
    """What an excluded box holds of one move."""

    low: float
    high: float
    stays: bool

    def holds(self, piece: Piece) -> bool:
        return self.stays if piece.stays else self.low <= piece.low and piece.high <= self.high

    def meets(self, piece: Piece) -> bool:
        return self.stays if piece.stays else self.low <= piece.high and piece.low <= self.high


class Unsteady:
    """`rows` is the space of the rows that a person may come back with."""

    def __init__(
        self, boxes: Records, moves: tuple[Move, ...], rows: PlanSpace, reach: float
    ) -> None:
        self._rows, self._reach = rows, reach
        self._moves = {min(move.columns): move for move in moves}
        still, fields = (
            dict.fromkeys(rows.moves, _Held(math.inf, -math.inf, True)),
            list(_Held._fields),
        )
        self.boxes = [
            still | dict(zip(self._moves, (_Held(*side) for side in box), strict=True))
            for box in np.asarray(boxes[fields]).tolist()
        ]

    def near(self, box: Box, among: list[int]) -> list[int]:
        """Those of these excluded boxes that hold some of the box."""
        spans = ((at, self.boxes[at].items()) for at in among)
        return [at for at, own in spans if all(any(map(span.meets, box[n])) for n, span in own)]

    def step(self, box: Box, among: list[int]) -> str | Cut | None:
        """A step that closes the box, or else a split towards one that holds its cheapest plan."""
        point = {n: cheapest(self._rows.axes[n], box[n]) for n in self._rows.moves}
        best: tuple[int, Cut] | None = None
        for spans in (self.boxes[at] for at in among):
            leaving = [n for n, span in spans.items() if not all(map(span.holds, box[n]))]
            if not leaving:
                ranges = (self._witness(n, span, box[n]) for n, span in spans.items())
                return ";".join(["beyond", *filter(None, ranges)])
            is_useful = len(leaving) == 1 or all(spans[n].holds(point[n]) for n in leaving)
            if is_useful and (best is None or len(leaving) < best[0]):
                best = len(leaving), _cut(leaving[0], spans[leaving[0]], box[leaving[0]])
        return best and best[1]

    def _witness(self, number: int, span: _Held, pieces: Pieces) -> str:
        """The far end of the span, and short of that as much as the nearest plan needs."""
        if not (moving := [piece for piece in pieces if not piece.stays]):
            return ""
        axis, low, high = self._rows.axes[number], moving[0].low, moving[-1].high
        if axis.distance is not None and not math.isnan(axis.own):
            way, start = (1, low) if low > axis.own else (-1, high)
            furthest = reached(self._moves[number], start, way, self._reach)
            whole = axis.within(axis.pieces, span.low, span.high)
            near = axis.within(whole, *sorted((start, furthest)))
            low, high = (near[-1].high, whole[-1].high) if way > 0 else (whole[0].low, near[0].low)
        return f"{number} {number_text(low)} {number_text(high)}"


def _cut(number: int, span: _Held, pieces: Pieces) -> Cut:
    """One that parts what the span holds from what it does not."""
    moving = [piece for piece in pieces if not piece.stays]
    if len(moving) < len(pieces) and (span.stays or all(map(span.holds, moving))):
        return apart(number, pieces)
    return Cut(number, span.low, span.high)
