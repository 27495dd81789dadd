"""A column that a join or an export left empty, in a table that came from no file."""

from collections.abc import Iterable

import numpy as np

from treecourse.actions.space import ActionSpace
from treecourse.arrays import Floats
from treecourse.errors import TreecourseWarning
from treecourse.notes import warn

_FEWEST_ROWS = 5
_CHANCE = 1e-6


class EmptyColumnWarning(TreecourseWarning):
    """A column without a single value."""


def check_filled(
    space: ActionSpace, rows: Floats, unreadable: Iterable[int] = (), what: str = "the applicants"
) -> None:
    """Warn of empty columns, unless the reference has so many gaps that it could be chance."""
    if len(rows) < _FEWEST_ROWS:
        return
    gaps = np.delete(np.isnan(rows), list(unreadable), axis=0)
    for index in np.flatnonzero(gaps.all(axis=0)) if len(gaps) >= _FEWEST_ROWS else ():
        share = float(np.isnan(space.reference[:, index]).mean())
        if rows is space.reference or share ** len(gaps) < _CHANCE:
            message = f"In {what}, {space.schema.names[index]} is missing in every row."
            warn(message, EmptyColumnWarning)
