"""Sets of plans that a search must pass over, given at its start or found as it goes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from treecourse.arrays import Floats
from treecourse.search.kernel.problem import Records
from treecourse.search.kernel.workspace import SIDE


class Ruling(NamedTuple):
    """On one plan. One that is neither approved nor held by a box ends the row's search."""

    is_approved: bool
    boxes: Records  # SIDE [boxes, moves]; none may hold a plan that would be approved
    work: float


# Given the row, the row after a plan, the deadline and the work that is left.
Referee = Callable[[Floats, Floats, float, float], Ruling]


def whole_boxes(count: int, n_moves: int) -> Records:
    """Boxes that hold every plan, to be narrowed side by side."""
    boxes = np.zeros((count, n_moves), SIDE)
    boxes["low"], boxes["high"], boxes["stays"] = -np.inf, np.inf, True
    return boxes


def barring(sets: tuple[frozenset[int], ...], n_moves: int) -> Records:
    """For each set of moves, the box of the plans that make them all."""
    boxes = whole_boxes(len(sets), n_moves)
    for box, moves in zip(boxes, sets, strict=True):
        box["stays"][list(moves)] = False
    return boxes


def over_variables(boxes: Records, n_variables: int) -> Records:
    """The same boxes with a side for each derived column too, which they leave free."""
    wider = whole_boxes(len(boxes), n_variables)
    wider[:, : boxes.shape[1]] = boxes
    return wider
