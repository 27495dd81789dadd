"""A contrast as tables, by tree and by feature."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from treecourse.actions.changes import plain_value
from treecourse.actions.computed import ComputedColumns
from treecourse.actions.copyable import Copyable
from treecourse.actions.features import Feature
from treecourse.actions.space import ActionSpace
from treecourse.arrays import Floats
from treecourse.ledger.contrast import Contrast
from treecourse.tables.json_values import Data
from treecourse.trees import Trees

ALONE = "effect_if_changed_alone"
_SHARED = "label", "contribution", "changeable", "value", "passes_with_time"
_MOST_LEVELS_LISTED = 8


def tree_table(space: ActionSpace, contrast: Contrast) -> pd.DataFrame:
    features = ledger_features(space, contrast.computed, contrast.score.n_raw)
    score, trees = contrast.score, contrast.score.forest.trees
    leaves = contrast.leaves - trees.start[:-1]
    apart = np.flatnonzero(contrast.columns >= 0)
    splits, columns = contrast.splits[apart], contrast.columns[apart]
    names, texts, holds = np.full((3, len(contrast.splits)), None, object)
    names[apart] = [features[column].name for column in columns]
    pairs = zip(splits.tolist(), columns.tolist(), strict=True)
    texts[apart] = [split_text(trees, node, features[column]) for node, column in pairs]
    holds[apart] = np.where(contrast.goes_left(apart), "row", "other")
    table = {
        "leaf": leaves[0],
        "other_leaf": leaves[1],
        "leaf_value": contrast.values[0],
        "other_leaf_value": contrast.values[1],
        "contribution": contrast.by_tree,
        "feature": names,
        "split": texts,
        "split_holds_for": holds,
    }
    return pd.DataFrame(table, pd.Index(score.tree_numbers, name="tree"))


def contrast_table(
    space: ActionSpace,
    contrast: Contrast,
    n_columns: int,
    with_other: bool,
    protected: Collection[str] = (),
) -> pd.DataFrame:
    """A row for each of the `n_columns` raw columns and each computed one, the largest first."""
    (own, other), computed = contrast.rows, contrast.computed
    n_columns += len(computed)
    amounts = contrast.by_column[:n_columns]
    table = feature_table(feature_entries(space, own, amounts, computed, protected))
    table.insert(2, ALONE, contrast.effects_alone[:n_columns])
    table.insert(3, "trees", np.bincount(contrast.columns + 1, minlength=n_columns + 1)[1:])
    if with_other:
        values = _plain_values(space, other, computed, n_columns - len(computed))
        table["other_value"] = pd.Series(values, table.index, object)
    return table.sort_values("contribution", ascending=False, kind="stable")


def feature_table(entries: Sequence[Data]) -> pd.DataFrame:
    index = pd.Index([entry["feature"] for entry in entries], name="feature")
    columns: dict[str, Any] = {key: [entry[key] for entry in entries] for key in _SHARED}
    return pd.DataFrame(columns | {"value": pd.Series(columns["value"], index, object)}, index)


def feature_entries(
    space: ActionSpace,
    row: Floats,
    contributions: Floats,
    computed: ComputedColumns,
    protected: Collection[str],
) -> list[dict[str, Any]]:
    """What ledgers and reasons share, in the model's order. Nobody is told to grow older."""
    n_raw = len(contributions) - len(computed)
    features = ledger_features(space, computed, n_raw)[: len(contributions)]
    copyable = Copyable(space, row)
    changeable = copyable.changeable() & [name not in protected for name in space.schema.names]
    can_change, waits = changeable.tolist(), copyable.passing_with_time(changeable).tolist()
    sources = [[place] for place in range(n_raw)] + list(computed.sources)
    values = _plain_values(space, row, computed, n_raw)
    entries = []
    for feature, amount, own, value in zip(
        features, contributions.tolist(), sources, values, strict=True
    ):
        movable = [column for column in own if can_change[column]]
        with_time = bool(movable) and all(waits[column] for column in movable)
        cells = feature.label, amount, bool(movable), value, with_time
        entries.append({"feature": feature.name, **dict(zip(_SHARED, cells, strict=True))})
    return entries


def ledger_features(space: ActionSpace, computed: ComputedColumns, n_raw: int) -> Sequence[Feature]:
    own = [one.feature(place) for place, one in enumerate(computed.columns, n_raw)]
    return [*space.features[:n_raw], *own] if own else space.features


def _plain_values(
    space: ActionSpace, row: Floats, computed: ComputedColumns, n_raw: int
) -> list[Any]:
    values = [plain_value(space, place, row[place]) for place in range(n_raw)]
    return [*values, *computed.by_name(row).values()]


def split_text(trees: Trees, node: int, feature: Feature) -> str:
    """The condition that sends a value left."""
    cuts = trees.cuts[trees.cut_start[node] : trees.cut_start[node + 1]]
    column = feature.column
    if column.levels is not None:
        goes_left = np.searchsorted(cuts, column.codes) % 2 == 0
        is_negated = goes_left.sum() > max(_MOST_LEVELS_LISTED, len(goes_left) / 2)
        levels = [str(column.levels[place]) for place in np.flatnonzero(goes_left != is_negated)]
        text = f"{column.name} {'not in' if is_negated else 'in'} {{{', '.join(levels)}}}"
    else:
        text = " or ".join(_ranges(cuts, column.name))
    return text + " or missing" * bool(trees.missing_left[node] and column.allows_missing)


def _ranges(cuts: Floats, name: str) -> list[str]:
    if not len(cuts):
        return [f"{name} is any number"]
    ends = cuts.tolist()
    ranges = [f"{name} <= {ends[0]!r}"]
    ranges += [f"{a!r} < {name} <= {b!r}" for a, b in zip(ends[1::2], ends[2::2], strict=False)]
    return ranges + [f"{name} > {ends[-1]!r}"] * (len(ends) % 2 == 0)
