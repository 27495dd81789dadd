"""Matching LightGBM's lists of category labels to its features.

A model lists the labels of each pandas category in column order, without saying which columns
those were. Not every categorical feature was one, and an ordered category is split as a number.
But it records the values of each feature in training, and those of a category were its codes.

A tie between columns is refused, or only warned of if each label is its own code.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from treecourse.arrays import Bools, Floats, Longs, floats
from treecourse.columns import Level
from treecourse.errors import ModelError
from treecourse.models.imported import KnownLabels
from treecourse.models.importers.code_labels import codes_by_feature, labelled_step, unlabelled_step
from treecourse.models.importers.node_arrays import Damaged
from treecourse.models.pipelines.steps import Step
from treecourse.notes import warn
from treecourse.tables.cells import meaning
from treecourse.tables.names import listing

# What speaks for a list being a feature's, beside the gain of up to 1 from its recorded values
_GIVEN, _HELD_AS_LABELS, _SPLIT_AS_CATEGORY = 10.0, 1.0, 1e-6
_TIE = 1e-9


@dataclass(frozen=True)
class _TrainingValues:
    """What `feature_infos` records of one feature."""

    numbers: list[float]  # its lowest and highest, or else its codes; none if it was of no use
    is_range: bool

    @classmethod
    def read(cls, text: str) -> "_TrainingValues":
        parts = [] if text == "none" else text.strip("[]").split(":")
        return cls([float(part) for part in parts], text.startswith("["))

    @property
    def highest_code(self) -> float:
        """Infinite for a feature that held no codes."""
        are_codes = all(number.is_integer() and number >= -1 for number in self.numbers)
        return max(self.numbers, default=-1) if are_codes else math.inf

    def allow(self, values: Floats) -> Bools:
        if self.is_range:
            return (values >= self.numbers[0]) & (values <= self.numbers[-1])
        return np.isin(values, self.numbers) if self.numbers else ~np.isnan(values)


@dataclass(frozen=True)
class LightGBMLabeller:
    split_codes: dict[int, list[int]]  # for each categorical feature
    recorded: list[_TrainingValues]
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
        split_codes = codes_by_feature(categorical, features, codes)
        lists = None if lists is None else [tuple(labels) for labels in lists]
        return cls(split_codes, [_TrainingValues.read(text) for text in ranges], lists)

    def __call__(self, evidence: Sequence[KnownLabels]) -> dict[int, Step]:
        steps: dict[int, Step] = {
            feature: labelled_step(evidence[feature], labels, math.nan)
            for feature, labels in self._placed(evidence).items()
        }
        for feature in sorted(self.split_codes.keys() - steps.keys()):
            codes = self.split_codes[feature]
            steps[feature] = unlabelled_step(evidence[feature], codes, self.lists is not None)
        return steps

    def _placed(self, evidence: Sequence[KnownLabels]) -> dict[int, tuple[Level, ...]]:
        """The best match of lists to features that keeps both in order."""
        if not self.lists:
            return {}
        fits = np.column_stack([self._fits(f, known) for f, known in enumerate(evidence)])
        # totals[i, f]: the best total fit of all the lists, with list i on feature f
        totals = _best_before(fits) + fits + _best_before(fits[::-1, ::-1])[::-1, ::-1]
        if totals.max() == -np.inf:
            raise ModelError(
                f"The LightGBM model has labels for {len(fits)} categorical columns, and they do "
                "not match the reference. The reference must hold the labels, not their codes."
            )
        placed = {}
        for labels, own in zip(self.lists, totals, strict=True):
            # The first of the best places of each list are in order too.
            best = np.flatnonzero(own >= totals.max() - _TIE).tolist()
            if len(best) > 1 and any(self.recorded[feature].numbers for feature in best):
                _report_tie(labels, [evidence[feature].name for feature in best])
            self._warn_of_codes(best[0], evidence[best[0]], labels)
            placed[best[0]] = labels
        return placed

    def _fits(self, feature: int, evidence: KnownLabels) -> Floats:
        """How well each list suits a feature."""
        is_categorical, cells = feature in self.split_codes, evidence.cells
        highest, lists = self.recorded[feature].highest_code, self.lists or []
        fits = np.full(len(lists), -np.inf)
        long_enough = [i for i, labels in enumerate(lists) if highest < len(labels)]
        if cells is None or not long_enough:
            fits[long_enough] = 0.0 if is_categorical else -np.inf
            return fits
        found, shares = _distinct(cells)
        is_text = any(isinstance(key, str) for key in found)
        held_as_labels = is_text or isinstance(cells.dtype, pd.CategoricalDtype)
        for i in long_enough:
            codes = _codes(found, lists[i])
            if evidence.labels == lists[i]:
                fits[i] = _GIVEN
            elif shares[~np.isnan(codes)].sum() > (0.0 if is_categorical else 0.5) or not found:
                fits[i] = self._gain(feature, found, shares, codes)
                fits[i] += _HELD_AS_LABELS * held_as_labels + _SPLIT_AS_CATEGORY * is_categorical
        return fits

    def _gain(self, feature: int, found: list[Any], shares: Floats, codes: Floats) -> float:
        """How much more of a column was seen in training as these codes than as its own numbers."""
        numbers = floats([float(key) if isinstance(key, Decimal) else math.nan for key in found])
        weights = (shares + 1 / max(len(shares), 1)) / 2  # a rare value is evidence too
        allow = self.recorded[feature].allow
        return float(weights[allow(codes)].sum() - weights[allow(numbers)].sum())

    def _warn_of_codes(
        self, feature: int, evidence: KnownLabels, labels: tuple[Level, ...]
    ) -> None:
        name, cells, given = evidence
        if cells is None or given is not None or isinstance(cells.dtype, pd.CategoricalDtype):
            return
        found, shares = _distinct(cells)
        codes = _codes(found, labels)
        are_codes = set(found) <= set(range(len(labels))) and np.isnan(codes).any()
        if are_codes and self._gain(feature, found, shares, codes) < -_TIE:
            warn(
                f"{name!r} is read as the model's labels {listing(labels)}, but the reference "
                "seems to hold their codes, from 0 up. It must hold the labels."
            )


def _best_before(fits: Floats) -> Floats:
    """[lists, features] the best total fit of the earlier lists among the earlier features."""
    best = np.full(fits.shape, -np.inf)
    best[0] = 0.0
    for i in range(1, len(fits)):
        best[i, 1:] = np.maximum.accumulate(best[i - 1] + fits[i - 1])[:-1]
    return best


def _report_tie(labels: tuple[Level, ...], names: list[str]) -> None:
    tie = (
        f"The LightGBM model does not record which column has the labels {listing(labels)}, and "
        f"they fit {listing(names)} equally well."
    )
    advice = (
        "Name the one that was a pandas category in training, with those labels in that order: "
        "--categories NAME=A,B or ModelOptions(categories=)."
    )
    if labels != tuple(range(len(labels))):  # or else each label is its own code
        raise ModelError(f"{tie} {advice}")
    warn(f"{tie} They are taken to be those of {names[0]!r}. {advice}")


def _distinct(cells: pd.Series) -> tuple[list[Any], Floats]:
    """The meaning of each value in a column, and its share of the rows."""
    shares = cells.value_counts(normalize=True)
    shares = shares[shares > 0]
    return [meaning(label) for label in shares.index], shares.to_numpy(float)


def _codes(found: list[Any], labels: tuple[Level, ...]) -> Floats:
    code_of = {meaning(label): code for code, label in enumerate(labels)}
    return floats([code_of.get(key, math.nan) for key in found])
