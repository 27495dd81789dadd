"""The gap between two rows, tree by tree and feature by feature."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treecourse.actions.computed import ComputedColumns
from treecourse.actions.space import differs
from treecourse.arrays import Bools, Floats, Ints, Longs, floats
from treecourse.ledger.scores import Score, exact_sums
from treecourse.ledger.shared_nodes import last_shared, sides_of
from treecourse.trees import leaves_of


@dataclass(frozen=True, eq=False)
class Contrast:
    score: Score
    rows: Floats  # [2, columns] the applicant, then the other
    leaves: Ints  # [2, trees]
    stated_splits: Ints | None = None  # from a case file that hides the other row

    def __post_init__(self) -> None:
        object.__setattr__(self, "score", self.score.for_pair(self.leaves))

    @classmethod
    def between(cls, score: Score, row: Floats, other: Floats) -> "Contrast":
        rows = np.array([row, other])
        score = score.with_offset_as_tree(rows)
        return cls(score, rows, score.leaves(rows))

    @property
    def computed(self) -> ComputedColumns:
        return self.score.forest.computed.lines

    @cached_property
    def totals(self) -> tuple[float, float]:
        return self.score.total(self.leaves[0]), self.score.total(self.leaves[1])

    @property
    def cutoffs(self) -> list[float]:
        """The score that each of the two must reach."""
        return self.score.cutoffs(self.rows).tolist()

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
        if self.stated_splits is not None:
            return self.stated_splits
        if self.score.shares_nodes:
            inputs = self.score.forest.inputs(self.rows)
            return last_shared(self.score.forest.trees, inputs[:1], inputs[1:])[0]
        return self.score.partings(*self.leaves)

    def goes_left(self, trees: Longs) -> Bools:
        """Whether the applicant goes left where the two rows part in these trees."""
        if self.score.shares_nodes:
            return sides_of(self.score.forest.trees, self.score.forest.inputs(self.rows)[0])[
                self.splits[trees]
            ]
        return self.score.lies_left(self.splits[trees], self.leaves[0, trees])

    @property
    def columns(self) -> Ints:
        """The column that each tree is booked to; LEAF where both rows reach the same leaf."""
        return self.score.columns_at(self.splits)

    @property
    def by_column(self) -> Floats:
        return exact_sums(self.columns, self.by_tree, self.rows.shape[1] + len(self.computed))

    @property
    def effects_alone(self) -> Floats:
        """What the applicant's score would gain from each one of the other's values.

        Computed columns follow a raw one. Their own effects come after those of the raw columns.
        """
        forest = self.score.forest
        raw = self._gains(self.rows, forest.inputs)
        if not self.computed:
            return raw
        first, line_of = forest.computed.first, forest.computed.line_of
        own, other = forest.inputs(self.rows)

        def with_lines(taken: Floats) -> Floats:
            edited = np.tile(own, (len(taken), 1))
            edited[:, first:] = np.where(taken[:, line_of], other[first:], own[first:])
            return edited

        computed = self._gains(np.repeat([[0.0], [1.0]], len(self.computed), axis=1), with_lines)
        return np.append(raw[: self.score.n_raw], computed)

    def _gains(self, rows: Floats, as_inputs: Callable[[Floats], Floats]) -> Floats:
        forest, (own, other) = self.score.forest, rows
        effects, apart = np.zeros(len(own)), np.flatnonzero(differs(own, other))
        edited = np.where(apart[:, None] == np.arange(len(own)), other, own)
        gains = self.score.gains(self.leaves[:1], leaves_of(forest.trees, as_inputs(edited)))
        effects[apart] = floats([math.fsum(trees) for trees in gains.tolist()])
        return effects
