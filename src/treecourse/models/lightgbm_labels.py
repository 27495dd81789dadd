"""Matching LightGBM's lists of category labels to its features.

A model lists the labels of each pandas category in column order, without saying which columns
those were. Not every categorical feature was one, and an ordered category is split as a number.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from treecourse.arrays import Floats, Longs
from treecourse.columns import Level
from treecourse.errors import ModelError, OptionError
from treecourse.models.labels import unlabelled_step
from treecourse.models.model import Evidence
from treecourse.models.nodes import Damaged
from treecourse.models.steps import Lookup, Step
from treecourse.tables.cells import meaning
from treecourse.tables.names import listing


@dataclass(frozen=True)
class LightGBMLabeller:
    split_codes: dict[int, list[int]]  # for each categorical feature
    highest_code: list[float]  # that each feature held in training; infinite if it held no codes
    lists: list[tuple[Level, ...]] | None

    @classmethod
    def read(
        cls, ranges: list[str], lists: Any, width: int, features: Longs, codes: Longs
    ) -> "LightGBMLabeller":
        if len(ranges) != width:
            raise Damaged("its feature_infos do not match its number of features")
        for labels in lists or ():
            plain = isinstance(labels, list) and all(isinstance(x, Level) for x in labels)
            if not plain or len(set(labels)) < len(labels):
                raise Damaged("its pandas_categorical is not a list of lists of distinct labels")
        categorical = {f for f, text in enumerate(ranges) if text != "none" and text[0] != "["}
        split_codes = {
            feature: np.unique(codes[features == feature]).tolist()
            for feature in {*categorical, *np.unique(features).tolist()}
        }
        lists = None if lists is None else [tuple(labels) for labels in lists]
        return cls(split_codes, [_highest_code(text) for text in ranges], lists)

    def __call__(self, evidence: Sequence[Evidence]) -> dict[int, Step]:
        steps: dict[int, Step] = {}
        for feature, labels in self._placed(evidence).items():
            if evidence[feature].labels not in (None, labels):
                raise OptionError(
                    f"The model has its own labels for {evidence[feature].name!r}, and they "
                    f"differ: {listing(labels)}."
                )
            steps[feature] = Lookup.of_codes(labels, math.nan, "category")
        for feature in sorted(self.split_codes.keys() - steps.keys()):
            codes = self.split_codes[feature]
            steps[feature] = unlabelled_step(evidence[feature], codes, self.lists is not None)
        return steps

    def _placed(self, evidence: Sequence[Evidence]) -> dict[int, tuple[Level, ...]]:
        """The best match of lists to features that keeps both in order."""
        if not self.lists:
            return {}
        keys = [set(map(meaning, labels)) for labels in self.lists]
        fits = np.column_stack(
            [self._fits(f, known.cells, keys) for f, known in enumerate(evidence)]
        )
        # best[i, f]: the best total fit of the first i lists among the first f features
        best = np.full((len(keys) + 1, len(evidence) + 1), -np.inf)
        best[0] = 0.0
        for i, fit in enumerate(fits):
            best[i + 1, 1:] = np.maximum.accumulate(best[i, :-1] + fit)
        if best[-1, -1] == -np.inf:
            raise ModelError(
                f"The LightGBM model has labels for {len(keys)} categorical columns, and they do "
                "not match the reference. The reference must hold the labels, not their codes."
            )
        placed, end = {}, len(evidence)
        for i in reversed(range(len(keys))):
            end = int(best[i + 1, : end + 1].argmax()) - 1
            placed[end] = self.lists[i]
        return placed

    def _fits(self, feature: int, cells: pd.Series | None, keys: list[set[Any]]) -> Floats:
        """How well each list suits a feature."""
        is_categorical = feature in self.split_codes
        fits = np.full(len(keys), -np.inf)
        lists = enumerate(self.lists or ())
        long_enough = [i for i, own in lists if self.highest_code[feature] < len(own)]
        if cells is None or not long_enough:
            fits[long_enough] = 0.0 if is_categorical else -np.inf
            return fits
        shares = cells.value_counts(normalize=True).fillna(0.0)
        found = [meaning(label) for label in shares.index]
        for i in long_enough:
            share = float(shares.to_numpy(float)[[key in keys[i] for key in found]].sum())
            if share > (0.0 if is_categorical else 0.5) or not shares.any():
                fits[i] = share + 0.1 * is_categorical + (cells.dtype.kind not in "biuf")
        return fits


def _highest_code(text: str) -> float:
    if text == "none":
        return -1
    numbers = [float(part) for part in text.strip("[]").split(":")]
    return max(numbers) if all(n.is_integer() and n >= -1 for n in numbers) else math.inf
