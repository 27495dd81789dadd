"""A contrast as tables, by tree and by feature."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from treecourse.actions.changes import plain_value
from treecourse.actions.computed import ComputedColumns
from treecourse.actions.copyable import Copyable
from treecourse.actions.features import Feature
from treecourse.actions.space import ActionSpace
from treecourse.arrays import Floats
from treecourse.ledger.contrast import Contrast
from treecourse.trees import Trees

ALONE = "effect_if_changed_alone"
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
    space: ActionSpace, contrast: Contrast, n_columns: int, with_other: bool
) -> pd.DataFrame:
    """A row for each of the `n_columns` raw columns and each computed one, the largest first."""
    (own, other), computed = contrast.rows, contrast.computed
    n_columns += len(computed)
    table = feature_table(space, own, contrast.by_column[:n_columns], computed)
    table.insert(2, ALONE, contrast.effects_alone[:n_columns])
    table.insert(3, "trees", np.bincount(contrast.columns + 1, minlength=n_columns + 1)[1:])
    if with_other:
        table["other_value"] = _plain_values(space, other, computed, table.index)
    return table.sort_values("contribution", ascending=False, kind="stable")


def feature_table(
    space: ActionSpace, row: Floats, contributions: Floats, computed: ComputedColumns
) -> pd.DataFrame:
    """The columns that ledgers and reasons share, in the model's order."""
    n_raw = len(contributions) - len(computed)
    features = ledger_features(space, computed, n_raw)[: len(contributions)]
    index = pd.Index([feature.name for feature in features], name="feature")
    copyable = Copyable(space, row)
    changeable, with_time = copyable.changeable(), copyable.passing_with_time()
    sources = [[place] for place in range(n_raw)] + list(computed.sources)
    table = {
        "label": [feature.label for feature in features],
        "contribution": contributions,
        "changeable": [changeable[own].any() for own in sources],
        "value": _plain_values(space, row, computed, index),
        "passes_with_time": [
            with_time[own].any() and (with_time | ~changeable)[own].all() for own in sources
        ],
    }
    return pd.DataFrame(table, index)


def ledger_features(space: ActionSpace, computed: ComputedColumns, n_raw: int) -> Sequence[Feature]:
    own = [one.feature(place) for place, one in enumerate(computed.columns, n_raw)]
    return [*space.features[:n_raw], *own] if own else space.features


def _plain_values(
    space: ActionSpace, row: Floats, computed: ComputedColumns, index: pd.Index
) -> pd.Series:
    values = [plain_value(space, place, row[place]) for place in range(len(index) - len(computed))]
    values += computed.by_name(row).values()
    return pd.Series(values, index, object)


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
