"""Each column's values as ordered bins, between which a tree may cut.

Bins count from 1. Bin 0 holds missing values, and categories that training did not know.

Categories are cut in the order of their `levels`, or else of their share of the desired class, with
rare ones pooled. Bin 0 takes the better side of a cut, or the larger if training met none.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from treecourse.actions.features import Feature
from treecourse.arrays import Bools, Floats

Bins = NDArray[np.int16]

MISSING = 0
MOST_BINS = 32_000
_RARE_LEVEL = 10  # rows


@dataclass(frozen=True, eq=False)
class NumberBins:
    cuts: Floats  # ascending; bin b holds the values above cuts[b - 2], up to cuts[b - 1]

    @classmethod
    def fit(cls, values: Floats, max_bins: int) -> "NumberBins":
        """A bin for each distinct value, or for equal shares of the rows if those are too many."""
        distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        last = np.arange(len(distinct) - 1)
        if len(distinct) > max_bins:
            last = np.flatnonzero(np.diff(_equal_shares(counts, max_bins)))
        return cls(_between(distinct[last], distinct[last + 1]))

    @property
    def count(self) -> int:
        return len(self.cuts) + 1

    def of(self, values: Floats) -> Bins:
        bins = np.searchsorted(self.cuts, values) + 1
        return np.where(np.isnan(values), MISSING, bins).astype(np.int16)

    def cuts_for(self, last_left: int, missing_left: bool) -> Floats:
        """The cuts, under the split rule, that send the bins up to `last_left` to the left."""
        return self.cuts[last_left - 1 : last_left]


@dataclass(frozen=True, eq=False)
class LevelBins:
    codes: Floats  # ascending
    bins: Bins  # [codes]

    @classmethod
    def fit(
        cls, feature: Feature, values: Floats, desired: Bools, weight: Floats, max_bins: int
    ) -> "LevelBins":
        """Levels in the action file's order, or else by their share of the desired class."""
        codes, known = np.sort(feature.column.codes), ~np.isnan(values)
        level = np.searchsorted(codes, values[known])
        counts = np.bincount(level, minlength=len(codes))
        if feature.order is not None:
            key = np.nan_to_num(feature.rank(codes), nan=-1)
        else:
            good = np.bincount(level, (weight * desired)[known], len(codes))
            total = np.bincount(level, weight[known], len(codes))
            # Ordering rare levels by their own labels would let one cut memorise those labels.
            is_common = counts >= np.clip(len(values) / 100, 1, _RARE_LEVEL)
            key = np.full(len(codes), np.average(desired, weights=weight))
            key[is_common] = good[is_common] / total[is_common]
            key[is_common] += np.arange(1, is_common.sum() + 1) * 1e-13  # keeps equals apart
        distinct, bins = np.unique(key, return_inverse=True)
        if len(distinct) > max_bins:
            bins = _equal_shares(np.bincount(bins, counts + 1), max_bins)[bins]
        return cls(codes, (bins + 1).astype(np.int16))

    @property
    def count(self) -> int:
        return int(self.bins.max())

    def of(self, values: Floats) -> Bins:
        level = np.minimum(np.searchsorted(self.codes, values), len(self.codes) - 1)
        return np.where(self.codes[level] == values, self.bins[level], MISSING).astype(np.int16)

    def cuts_for(self, last_left: int, missing_left: bool) -> Floats:
        """As for numbers. Any value that is no level goes where a missing one does."""
        apart = self.codes[(self.bins <= last_left) != missing_left]
        cuts = np.column_stack([np.nextafter(apart, -np.inf), apart]).ravel()
        return cuts if missing_left else np.append(-np.inf, cuts)


Binning = NumberBins | LevelBins


def _between(below: Floats, above: Floats) -> Floats:
    """A short decimal near the middle of each gap, so that a printed rule is the rule."""
    middle, quarter = below / 2 + above / 2, above / 4 - below / 4
    cuts = np.where((below <= middle) & (middle < above), middle, below)
    for decimals in range(12, -1, -1):
        with np.errstate(over="ignore", invalid="ignore"):
            short = np.round(middle, decimals) + 0.0
        fits = (np.abs(short - middle) <= quarter) & (below <= short) & (short < above)
        cuts[fits] = short[fits]
    return cuts


def _equal_shares(counts: np.ndarray, groups: int) -> np.ndarray:
    """Group numbers from 0 for consecutive items, each group holding about the same count."""
    middles = (np.cumsum(counts) - counts / 2) / counts.sum()
    return np.unique((middles * groups).astype(np.int64), return_inverse=True)[1]
