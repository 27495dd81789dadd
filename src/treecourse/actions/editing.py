"""Changing the keys of a few features in a bound space, and sharing all the rest with it."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from treecourse.actions.features import Feature
from treecourse.actions.limits import Limits
from treecourse.actions.move_builder import MoveBuilder
from treecourse.actions.moves import Quantity
from treecourse.actions.space import ActionSpace
from treecourse.actions.spec import RuleSpec


def with_keys(
    space: ActionSpace, subjects: Sequence[Feature], group: RuleSpec | None, **keys: Any
) -> ActionSpace:
    """The space with other limits on one free-standing feature, or on the members of a group.

    It is for searching: its `actions` are still the original's. Raises `ExpressionError` where the
    keys do not suit the column.
    """
    features, columns = list(space.features), {feature.index for feature in subjects}
    replaced = {space.move_of_column[c] for c in columns if c in space.move_of_column}
    for feature in subjects:
        features[feature.index] = _edited(space, feature, keys)
    limits = _closed_again(space.limits, [features[column] for column in columns])
    builder = MoveBuilder(limits, lambda name: features[space.schema.index(name)])
    for column in columns:
        builder.check(features[column])
    new = builder.group(group) if group else builder.single(features[subjects[0].index])
    if isinstance(new, Quantity) and new.grid.listed is None and "step" not in keys:
        old = [space.moves[place] for place in replaced]
        if old and isinstance(old[0], Quantity) and old[0].grid.listed is None:
            return replace(space, features=tuple(features), limits=limits)  # the move is as it was
    moves = [move for place, move in enumerate(space.moves) if place not in replaced]
    moves += [new] if new else []
    return replace(space, features=tuple(features), moves=tuple(moves), limits=limits)


def _edited(space: ActionSpace, feature: Feature, keys: dict[str, Any]) -> Feature:
    kept: dict[str, Any] = {"change": feature.change}
    if feature.index in space.move_of_column:
        move = space.moves[space.move_of_column[feature.index]]
        if isinstance(move, Quantity) and move.grid.listed is None:
            kept["step"] = move.grid.step
    spec = feature.spec.model_copy(update=kept | keys)
    return feature.with_spec(spec, spec.change or feature.change)


def _closed_again(limits: Limits, features: list[Feature]) -> Limits:
    """A copy in which these columns are as no move has opened them yet."""
    places = [feature.index for feature in features]
    closed = Limits.closed([replace(one, index=place) for place, one in enumerate(features)])
    copies = {
        one.name: np.copy(getattr(limits, one.name))
        for one in fields(Limits)
        if one.name != "special"
    }
    for name, values in copies.items():
        values[places] = getattr(closed, name)
    return replace(limits, **copies)
