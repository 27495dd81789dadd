"""What differs between two rows, in the user's own values."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from treecourse.actions.moves import Waiting
from treecourse.actions.space import ActionSpace, differs
from treecourse.arrays import Floats
from treecourse.columns import Level

Kind = Literal["direct", "wait", "derived"]


@dataclass(frozen=True)
class Change:
    """One feature's value before and after a plan.

    `kind` is "direct" for what the person changes, "wait" for what time changes, and "derived"
    for what follows from a formula.
    """

    before: Level
    after: Level
    label: str
    unit: str | None
    kind: Kind


def changes_between(space: ActionSpace, before: Floats, after: Floats) -> dict[str, Change]:
    changes = {}
    for index in np.flatnonzero(differs(before, after)).tolist():
        feature, place = space.features[index], space.move_of_column.get(index)
        kind: Kind = "derived" if place is None else "direct"
        if place is not None and isinstance(space.moves[place], Waiting):
            kind = "wait"
        old, new = (plain_value(space, index, row[index]) for row in (before, after))
        changes[feature.name] = Change(old, new, feature.label, feature.spec.unit, kind)
    return changes


def plain_value(space: ActionSpace, index: int, value: float) -> Level:
    level = space.schema.decode_value(index, value)
    is_count = isinstance(level, float) and level.is_integer() and abs(level) < 2**53
    return int(level) if is_count else level
