"""The accepted reference rows, indexed once and ranked for each applicant.

The COACH paper prefers shared leaves, closeness and a concentrated gap. The formula is ours, and
adds three terms, each from 0 to 1:

- The share of trees in which both rows reach the same leaf.
- 1 / (1 + the mean gap in standard deviations of each column's bulk). A gap counts up to 3.
  Different categories, or a missing or special value beside another value, count 1.
- The share of the absolute tree gaps that lies in the largest tenth of the trees.
"""

from collections.abc import Hashable
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from treecourse.actions.bulk import bulk_of
from treecourse.actions.moves import Move
from treecourse.actions.space import ActionSpace, differs
from treecourse.arrays import Floats, Longs
from treecourse.checks import checked_count
from treecourse.errors import DataError, OptionError
from treecourse.ledger.scores import Score, scores_of
from treecourse.models.decision import Decision

MAX_COMPARATORS = 100_000
ROWS_AT_A_TIME = 4096
FINALISTS = 64
_MOST_DEVIATIONS = 3.0
_CELLS_AT_A_TIME = 2**19  # so that a comparison stays in the cache


class Comparators:
    """A comparator is known by its place in `rows`."""

    def __init__(self, space: ActionSpace, decision: Decision) -> None:
        self.space, self.decision, self.n_columns = space, decision, len(decision.columns)
        self.scores = scores_of(decision)
        self.baselines: dict[Hashable, Any] = {}  # filled by `reasons`
        self.reason_groups: dict[int, Any] = {}  # by score, filled by `reason_groups`
        self._values: dict[Move, tuple[Floats, Longs]] = {}
        self._leaves: dict[int, np.ndarray] = {}

    def with_space(self, space: ActionSpace) -> "Comparators":
        """For other limits on the same columns. All that was measured of the rows is shared."""
        _ = self.rows
        other = copy(self)
        other.space, other._values = space, {}
        if [f.spec.label for f in space.features] != [f.spec.label for f in self.space.features]:
            other.reason_groups = {}
        return other

    @cached_property
    def accepted(self) -> Longs:
        """The positions of all accepted rows in the reference."""
        return np.flatnonzero(self.decision.accepts(self.space.reference))

    @cached_property
    def positions(self) -> Longs:
        """Those that serve as comparators: past the limit, an even sample."""
        kept = min(len(self.accepted), MAX_COMPARATORS)
        return self.accepted[np.arange(kept) * len(self.accepted) // max(kept, 1)]

    @cached_property
    def rows(self) -> Floats:
        return np.asfortranarray(self.space.reference[self.positions])  # read column by column

    @cached_property
    def score_range(self) -> tuple[float, float]:
        """Of the whole reference: in points, or else as probabilities or predictions."""
        values = self.decision.probability(self.space.reference)
        values = values if self.decision.scale is None else self.decision.scale.points_for(values)
        values = values[np.isfinite(values)]
        return (float(values.min()), float(values.max())) if len(values) else (np.inf, -np.inf)

    def score_for(self, row: Floats, index: int | None = None) -> Score:
        """The score asked for, or else the one on which the row stands worst."""
        if index is None and len(self.scores) == 1:
            return self.scores[0]
        if index is None:
            return min(
                self.scores, key=lambda s: (s.forest.score(row[None]) - s.cutoffs(row[None]))[0]
            )
        if checked_count("score", index, 0) >= len(self.scores):
            known = "; ".join(f"{score.index} is {score.name}" for score in self.scores)
            raise OptionError(f"There is no score {index}: {known}.")
        return self.scores[int(index)]

    def require_some(self) -> None:
        if not len(self.accepted):
            raise DataError(
                "The model accepts no row of the reference, so there is nobody to compare with. "
                "Check `desired` and `threshold`, or give a reference with accepted applicants."
            )

    def ranked(self, row: Floats, score: Score) -> Longs:
        """The leading comparators, best first.

        Shared leaves and closeness pick the finalists, and concentration is added to order them.
        The half who pass most narrowly go last: a partial copy of them tends to fall short.
        """
        own = score.leaves(row[None])[0]
        merit = self._shared_leaves(own, score) + 1 / (1 + self._distance(row))
        finalists = best_of(merit, FINALISTS)
        value = score.forest.value
        gaps = value[score.leaves(self.rows[finalists])] - value[own]
        totals = gaps.sum(axis=1)
        is_narrow = totals < np.median(totals)
        return finalists[np.lexsort((-(merit[finalists] + _concentration(gaps)), is_narrow))]

    def values_of(self, move: Move) -> tuple[Floats, Longs]:
        """The comparators' distinct values in a move's columns, and which each of them has."""
        if move not in self._values:
            self._values[move] = distinct_rows(self.rows[:, move.columns])
        return self._values[move]

    def _shared_leaves(self, own: np.ndarray, score: Score) -> Floats:
        """The share of trees in which each comparator reaches the applicant's leaf."""
        leaves = self._leaves_of(score)
        own = (own - score.forest.trees.start[:-1]).astype(leaves.dtype)[:, None]
        count, size = np.zeros(len(self.rows), np.int32), _CELLS_AT_A_TIME // len(self.rows)
        size = min(max(size, 16), 255)  # a byte can count 255 trees
        for first in range(0, len(leaves), size):
            same = leaves[first : first + size] == own[first : first + size]
            count += same.view(np.uint8).sum(axis=0, dtype=np.uint8)
        return count / max(len(leaves), 1)

    def _leaves_of(self, score: Score) -> np.ndarray:
        """[trees, comparators], numbered within each tree, in the narrowest type."""
        if score.index not in self._leaves:
            start = score.forest.trees.start
            dtype = np.min_scalar_type(int(np.diff(start).max(initial=1)) - 1)
            leaves = np.empty((score.forest.n_trees, len(self.rows)), dtype)
            for first in range(0, len(self.rows), ROWS_AT_A_TIME):
                part = slice(first, first + ROWS_AT_A_TIME)
                leaves[:, part] = (score.leaves(self.rows[part]) - start[:-1]).astype(dtype).T
            self._leaves[score.index] = leaves
        return self._leaves[score.index]

    def _distance(self, row: Floats) -> Floats:
        """The mean gap in standard deviations; where one has no size, 1 for any difference."""
        total = np.zeros(len(self.rows), np.float32)
        for index, own in enumerate(self._standardised(row[None])[:, 0]):
            if np.isnan(own):
                total += differs(self.rows[:, index], row[index])
                continue
            gap = np.minimum(np.abs(self._standard_rows[index] - own), _MOST_DEVIATIONS)
            gap[np.isnan(gap)] = 1.0
            total += gap
        return total.astype(float) / self.n_columns

    def _standardised(self, rows: Floats) -> np.ndarray:
        """[columns, rows], with NaN for a category or a missing or special value."""
        standard = np.full((self.n_columns, len(rows)), np.nan, np.float32)
        for index, (mean, deviation) in self._moments.items():
            values = rows[:, index]
            scaled = np.clip((values - mean) / deviation, -1e30, 1e30)
            standard[index] = np.where(self.space.features[index].is_known(values), scaled, np.nan)
        return standard

    @cached_property
    def _standard_rows(self) -> np.ndarray:
        return self._standardised(self.rows)

    @cached_property
    def _moments(self) -> dict[int, tuple[float, float]]:
        bulks = (
            (feature.index, bulk_of(feature.known))
            for feature in self.space.features[: self.n_columns]
            if feature.column.levels is None and len(feature.known)
        )
        return {index: (float(bulk.mean()), float(bulk.std()) or 1.0) for index, bulk in bulks}


def best_of(merit: Floats, count: int) -> Longs:
    """The places of the highest merits, best first; a tie goes to the earlier place."""
    places = np.arange(len(merit))
    if len(merit) > count:
        places = np.flatnonzero(merit >= np.partition(merit, -count)[-count])
    return places[np.argsort(-merit[places], kind="stable")[:count]]


def distinct_rows(rows: Floats) -> tuple[Floats, Longs]:
    """The distinct rows in ascending order, missing values alike, and which each row is."""
    order = np.lexsort(rows.T[::-1])
    is_new = np.append(True, differs(rows[order[1:]], rows[order[:-1]]).any(axis=1))
    which = np.empty(len(rows), np.int64)
    which[order] = np.cumsum(is_new) - 1
    return rows[order[is_new]], which


def _concentration(gaps: Floats) -> Floats:
    """The share of each row's absolute gaps that lies in its largest tenth of trees."""
    sizes = np.sort(np.abs(gaps), axis=1)
    largest, total = sizes[:, -max(sizes.shape[1] // 10, 1) :].sum(axis=1), sizes.sum(axis=1)
    return np.divide(largest, total, out=np.ones(len(gaps)), where=total > 0)
