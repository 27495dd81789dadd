"""The gap between two rows, tree by tree and feature by feature."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treecourse.actions.space import differs
from treecourse.arrays import Floats, Ints, floats
from treecourse.ledger.scores import Score, exact_sums


@dataclass(frozen=True, eq=False)
class Contrast:
    score: Score
    rows: Floats  # [2, columns] the applicant, then the other
    leaves: Ints  # [2, trees]

    @classmethod
    def between(cls, score: Score, row: Floats, other: Floats) -> "Contrast":
        rows = np.array([row, other])
        score = score.with_offset_as_tree(rows)
        return cls(score, rows, score.leaves(rows))

    @cached_property
    def totals(self) -> tuple[float, float]:
        return self.score.total(self.leaves[0]), self.score.total(self.leaves[1])

    @property
    def library_rounding(self) -> tuple[float, float]:
        """How far the library's own running sums lie above `totals`."""
        own, other = self.score.as_the_library_adds(self.rows).tolist()
        return own - self.totals[0], other - self.totals[1]

    @cached_property
    def values(self) -> Floats:
        """[2, trees]"""
        return self.score.forest.value[self.leaves]

    @property
    def by_tree(self) -> Floats:
        return self.values[1] - self.values[0]

    @cached_property
    def splits(self) -> Ints:
        return self.score.partings(*self.leaves)

    @property
    def columns(self) -> Ints:
        """The column that each tree is booked to; LEAF where both rows reach the same leaf."""
        return self.score.forest.trees.column[self.splits]

    @property
    def by_column(self) -> Floats:
        return exact_sums(self.columns, self.by_tree, self.rows.shape[1])

    @property
    def effects_alone(self) -> Floats:
        """What the applicant's score would gain from each one of the other's values."""
        own, other = self.rows
        effects, apart = np.zeros(len(own)), np.flatnonzero(differs(own, other))
        edited = np.where(apart[:, None] == np.arange(len(own)), other, own)
        gains = self.score.forest.value[self.score.leaves(edited)] - self.values[0]
        effects[apart] = floats([math.fsum(trees) for trees in gains.tolist()])
        return effects
