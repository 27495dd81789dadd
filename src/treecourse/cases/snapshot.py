"""As much of the actions and the reference as one person's search needs, as plain data."""

from typing import Any

import numpy as np
import pandas as pd

from treecourse.actions.costs import Scale
from treecourse.actions.moves import Choice, Quantity
from treecourse.actions.space import ActionSpace
from treecourse.arrays import Bools, Floats
from treecourse.columns import Column
from treecourse.tables.json_values import Data


def actions_of(space: ActionSpace) -> dict[str, Any]:
    """The action file, with its features under the model's own spelling."""
    actions, time = space.actions.to_dict(), space.actions.spec.time
    specs = {f.name: f.spec.model_dump(mode="json", exclude_defaults=True) for f in space.features}
    actions["features"] = {name: spec for name, spec in specs.items() if spec}
    return actions | ({"time": time.model_dump(mode="json")} if time else {})


def columns_of(space: ActionSpace, table: pd.DataFrame) -> list[dict[str, Any]]:
    plain, entries = Column("").identity(), []
    for column, label in zip(space.schema.columns, space.schema.labels(table), strict=True):
        entry: dict[str, Any] = {"name": column.name}
        entry |= {key: value for key, value in column.identity().items() if value != plain[key]}
        entry |= {"named_levels": column.named_levels} if column.named_levels else {}
        is_category = isinstance(table[label].dtype, pd.CategoricalDtype)
        entries.append(entry | ({"is_category": True} if is_category else {}))
    return entries


def reference_of(
    space: ActionSpace, row: Floats, options: Data | None
) -> dict[str, dict[str, Any]]:
    """Ranges and default steps, and with a plan's `options` also the cost tables."""
    cost, steady = (options["cost"], options.get("steady", False)) if options else (None, False)
    entries: dict[int, dict[str, Any]] = {feature.index: {} for feature in space.features}
    for feature in space.features:
        if (space.changeable[feature.index] or feature.change != "fixed") and len(feature.known):
            ends = {"min": feature.known.min(), "max": feature.known.max()}
            entries[feature.index] |= {} if feature.column.is_text else ends
    low, high = (bound[0] for bound in space.limits.bounds(row[None]))
    for move in space.moves:
        first = move.columns[0]
        entry, feature = entries[first], space.features[first]
        if isinstance(move, Quantity):
            if move.grid.listed is None and feature.spec.step is None:
                entry["step"] = move.grid.step
            if steady:
                entry["unit"] = feature.recording_unit
            if cost is not None:
                kept = _needed_knots(move, row[first], low[first], high[first])
                if isinstance(steady, bool):
                    kept &= "percentile" in cost
                else:  # its reach is measured in percentiles, and between the steps too
                    knots = feature.scale.knots
                    kept |= (low[first] <= knots) & (knots <= high[first])
                entry["cost_table"] = _table(feature.scale, kept)
        elif isinstance(move, Choice):
            if feature.spec.transitions is not None and feature.column.levels is None:
                entry["seen"] = move.states[:, 0]
            if cost is not None and move.scale is not None:
                entry["cost_table"] = _table(move.scale, np.ones(len(move.scale.knots), bool))
    return {space.features[index].name: entry for index, entry in entries.items() if entry}


def _needed_knots(move: Quantity, own: float, low: float, high: float) -> Bools:
    """One of each run of knots that no value open to this person tells apart.

    The percentile of their own value, and of every value that they may take, stays as it was.
    """
    knots = move.feature.scale.knots
    inside = (low <= knots) & (knots <= high)
    traits = np.array(
        [
            knots < own,
            knots > own,
            knots < low,
            knots > high,
            inside & move.grid.holds(knots),
            np.where(inside, move.grid.at_least(knots), 0.0),
        ]
    )
    return np.append(True, (traits[:, 1:] != traits[:, :-1]).any(axis=0))


def _table(scale: Scale, kept: Bools) -> dict[str, Any]:
    return {
        "median": scale.median,
        "deviation": scale.deviation,
        "values": scale.knots[kept],
        "share_below": scale.share_below[np.append(kept, kept.any())],
    }
