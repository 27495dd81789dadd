"""The features, splits and trees of a CatBoost document."""

from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from treecourse.arrays import LARGEST, Floats, Longs, floats
from treecourse.errors import ModelError
from treecourse.models.float_boundaries import as_float32, cut_for_float32_at_most
from treecourse.models.importers import size_limits as limits
from treecourse.models.importers.catboost_combinations import parts_of_keys
from treecourse.models.importers.catboost_labels import CategoryValues, key_of_hash, statistic_table
from treecourse.models.importers.diagrams import Axis, Diagram, diagram_of
from treecourse.models.importers.node_arrays import Damaged, NodeArrays, real_numbers, whole_numbers

_NO_SPLIT = -1
_CATEGORY = "cat_feature_value"
_SPLIT_TYPES = {"float_feature": "FloatFeature", "cat_feature_exact_value": "OneHotFeature"}


class CatBoostSplit(NamedTuple):
    """Right when the feature is above `border`, or equal to it if `is_equality`."""

    feature: int
    border: float
    is_equality: bool = False
    missing_left: bool = True


class _Combinations(NamedTuple):
    """The combinations of several columns that one table counts."""

    axes: list[Axis]
    cells: Longs  # [combinations, axes] their codes
    places: Longs  # [combinations] of their keys in the table


class Features:
    """What the trees read: every input column, and then one feature per statistic of one column.

    A split on a statistic of combined columns reads feature `first_diagram + k`, for diagram k.
    """

    def __init__(self, document: dict[str, Any]) -> None:
        info = document["features_info"]
        if info.get("text_features") or info.get("embedding_features"):
            raise ModelError("CatBoost's text and embedding features are not supported.")
        self._numbers = {e["feature_index"]: e for e in info.get("float_features", ())}
        self._categories = {e["feature_index"]: e for e in info.get("categorical_features", ())}
        entries = [*self._numbers.values(), *self._categories.values()]
        entries.sort(key=lambda entry: entry["flat_feature_index"])
        self.width = len(entries)
        if [entry["flat_feature_index"] for entry in entries] != list(range(self.width)):
            raise Damaged("its features are not numbered in sequence")
        names = [str(entry.get("feature_id", "")) for entry in entries]
        is_named = all(names) and names != [str(place) for place in range(self.width)]
        self.names = tuple(names) if is_named else None
        self.column_of = list(range(self.width))
        self.with_gaps = frozenset(_column(entry) for entry in entries if entry.get("has_nans"))
        self.tables = {_column(entry): _code_table(entry) for entry in self._categories.values()}
        self._data = document.get("ctr_data", {})
        # Splits are numbered through the numbers' borders, the one-hot values and the statistics.
        self._first_statistic = sum(len(e.get("borders") or e.get("values") or ()) for e in entries)
        self._statistics = [
            (ctr, border) for ctr in info.get("ctrs", ()) for border in ctr["borders"]
        ]
        self._feature_of_statistic: dict[int, int] = {}
        self._ctrs = info.get("ctrs", ())
        self.first_diagram = self.width + len(self._ctrs)
        self.diagrams: list[Diagram] = []
        self._diagram_of_split: dict[int, int] = {}
        self._values: dict[int, CategoryValues] = {}

    def size_of(self, split: CatBoostSplit) -> int:
        """How many nodes stand for a split."""
        place = split.feature - self.first_diagram
        return 1 if place < 0 else len(self.diagrams[place])

    def split(self, entry: dict[str, Any]) -> CatBoostSplit:
        kind = entry["split_type"]
        if kind == "FloatFeature":
            feature = self._numbers[entry["float_feature_index"]]
            missing_right = feature.get("nan_value_treatment") == "AsTrue" and feature["has_nans"]
            return CatBoostSplit(_column(feature), entry["border"], missing_left=not missing_right)
        if kind == "OneHotFeature":
            column = _column(self._categories[entry["cat_feature_index"]])
            code = self.tables[column].by_key[key_of_hash(int(entry["value"]))]
            return CatBoostSplit(column, code, is_equality=True)
        if kind != "OnlineCtr":
            raise ModelError(f"CatBoost splits of type {str(kind)[:40]} are not supported.")
        number = entry["split_index"] - self._first_statistic
        if (
            not 0 <= number < len(self._statistics)
            or self._statistics[number][1] != entry["border"]
        ):
            raise Damaged("a split refers to a statistic that it does not have")
        ctr, border = self._statistics[number]
        if len(ctr["elements"]) == 1:
            return CatBoostSplit(self._statistic_feature(ctr), border)
        if number not in self._diagram_of_split:
            self._diagram_of_split[number] = len(self.diagrams)
            self.diagrams.append(self._diagram(ctr, float(as_float32(real_numbers([border]))[0])))
        return CatBoostSplit(self.first_diagram + self._diagram_of_split[number], 0.0)

    def _statistic_feature(self, ctr: dict[str, Any]) -> int:
        if id(ctr) not in self._feature_of_statistic:
            feature, table = len(self.column_of), self._table(ctr)
            self.tables[feature] = table
            self.column_of.append(table.column)
            self._feature_of_statistic[id(ctr)] = feature
        return self._feature_of_statistic[id(ctr)]

    def _table(self, ctr: dict[str, Any]) -> CategoryValues:
        if id(ctr) not in self._values:
            column, data = self._categories_in(ctr)[0], self._data[ctr["identifier"]]
            self._values[id(ctr)] = statistic_table(column, ctr, data)
        return self._values[id(ctr)]

    def _categories_in(self, ctr: dict[str, Any]) -> list[int]:
        own = (one for one in ctr["elements"] if one["combination_element"] == _CATEGORY)
        return [_column(self._categories[one["cat_feature_index"]]) for one in own]

    def _diagram(self, ctr: dict[str, Any], border: float) -> Diagram:
        table, (axes, cells, places) = self._table(ctr), self._combinations[ctr["identifier"]]
        goes_right = floats(list(table.by_key.values()))[places] > border
        return diagram_of(axes, cells[goes_right != (table.unseen > border)], table.unseen > border)

    @cached_property
    def _combinations(self) -> dict[str, _Combinations]:
        """By table. CatBoost adds one column at a time to a combination that it has used before,
        so there is always a table in which the hashes of at most one column are unknown."""
        waiting = {ctr["identifier"]: (ctr, self._categories_in(ctr)) for ctr in self._ctrs}
        hashes: dict[int, dict[int, None]] = {column: {} for column in self.tables}
        found = {}
        while waiting:
            unknown = {name: sum(not hashes[c] for c in own) for name, (_, own) in waiting.items()}
            most = max(1, min(unknown.values()))
            ready = [name for name in waiting if unknown[name] <= most]
            for name in sorted(ready, key=lambda name: len(waiting[name][1])):
                found[name] = self._decoded(*waiting.pop(name), hashes)
        return found

    def _decoded(
        self, ctr: dict[str, Any], columns: list[int], hashes: dict[int, dict[int, None]]
    ) -> _Combinations:
        splits = [self._axis(one) for one in ctr["elements"][len(columns) :]]
        known = [hashes[column] for column in columns]
        cells, places = parts_of_keys(self._table(ctr).by_key, known, len(splits))
        for part, column in enumerate(columns):
            codes = self.tables[column].by_key
            distinct, position = np.unique(cells[:, part], return_inverse=True)
            keys = map(key_of_hash, distinct.tolist())
            cells[:, part] = floats([codes.setdefault(key, len(codes)) for key in keys])[position]
        # The last axis takes one node whatever its size, so the largest goes there.
        order = np.argsort([*map(len, known), *[0] * len(splits)], kind="stable")
        axes = [*map(Axis, columns), *splits]
        return _Combinations([axes[part] for part in order], cells[:, order], places)

    def _axis(self, element: dict[str, Any]) -> Axis:
        split = self.split({**element, "split_type": _SPLIT_TYPES[element["combination_element"]]})
        if split.is_equality:
            return Axis(split.feature, (split.border - 0.5, split.border + 0.5))
        cuts = cut_for_float32_at_most(as_float32(real_numbers([split.border])))
        cuts = np.maximum(cuts[cuts < LARGEST], -LARGEST)
        return Axis(split.feature, tuple(cuts.tolist()), split.missing_left)


def _column(entry: dict[str, Any]) -> int:
    return int(entry["flat_feature_index"])


def _code_table(entry: dict[str, Any]) -> CategoryValues:
    hashes = whole_numbers(entry.get("values") or []).tolist()
    codes = {key_of_hash(one): float(code) for code, one in enumerate(hashes)}
    return CategoryValues(_column(entry), codes, -1.0)


def read_nodes(
    entries: list[Any], is_oblivious: bool, features: Features
) -> tuple[NodeArrays, Floats]:
    """The nodes, and their values as [nodes, outputs]."""
    if not limits.within(len(entries), limits.MAX_TREES, "trees"):
        raise ModelError("The model has no trees.")
    splits: list[CatBoostSplit] = []
    read = _oblivious if is_oblivious else _nested
    parts = list(zip(*(read(entry, features, splits) for entry in entries), strict=True))
    split, left, leaves = (np.concatenate(part) for part in parts)
    is_leaf = split == _NO_SPLIT
    values = np.zeros((len(split), leaves.shape[1]))
    values[is_leaf] = leaves
    feature, border, is_equality, missing_left = map(
        np.array, zip(*splits, CatBoostSplit(0, 0.0), strict=True)
    )
    cut = cut_for_float32_at_most(as_float32(real_numbers(border)))
    inner, equal = np.flatnonzero(~is_leaf), np.flatnonzero(is_equality[split])
    nodes = NodeArrays(
        np.array([len(part) for part in parts[0]]),
        is_leaf,
        feature[split],
        left,
        left + 1,
        missing_left[split],
        np.concatenate([inner, equal]),
        np.concatenate([cut[split[inner]], border[split[equal]] - 0.5]),
    )
    return nodes, floats(values)


def _oblivious(
    entry: dict[str, Any], features: Features, splits: list[CatBoostSplit]
) -> tuple[Longs, Longs, Floats]:
    """Each node's split, its left child (the right one follows), and the leaves' values."""
    own, values = entry.get("splits") or [], real_numbers(entry["leaf_values"])
    if not len(values) or len(values) % 2 ** min(len(own), 62):
        raise Damaged("the leaves of a tree do not match its depth")
    level = _levels(len(own))
    # The last split sets the highest bit of the leaf's number, so it stands at the root.
    split = np.where(level < len(own), len(splits) + level, _NO_SPLIT)
    by_level = [features.split(one) for one in reversed(own)]
    # A split is repeated across its level, so the largest diagrams move to the top.
    order = sorted(range(len(own)), key=lambda place: -features.size_of(by_level[place]))
    splits += [by_level[place] for place in order]
    values = values.reshape(*[2] * len(own), -1).transpose(*order, len(own))
    return split, 2 * np.arange(len(level)) + 1, values.reshape(2 ** len(own), -1)


@cache
def _levels(depth: int) -> Longs:
    return np.repeat(np.arange(depth + 1), 2 ** np.arange(depth + 1))


def _nested(
    entry: dict[str, Any], features: Features, splits: list[CatBoostSplit]
) -> tuple[Longs, Longs, Floats]:
    queue, split, left, leaves = [entry], [], [], []
    for node in queue:
        left.append(len(queue))
        if "split" in node:
            split.append(len(splits))
            splits.append(features.split(node["split"]))
            queue += [node["left"], node["right"]]
        else:
            split.append(_NO_SPLIT)
            leaves.append(node["value"])
    values = np.array(leaves).reshape(len(leaves), -1)
    return np.array(split), np.array(left), real_numbers(values.ravel()).reshape(values.shape)
