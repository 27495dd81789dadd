"""One score of a decision as a vector of leaf values, and the booking of a gap to features."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from treecourse.actions.space import differs
from treecourse.arrays import Floats, Ints, Longs, floats
from treecourse.blend import Blend
from treecourse.forest import Forest
from treecourse.ledger.averages import Rates
from treecourse.ledger.shared_nodes import last_shared
from treecourse.models.decision import Decision, ModelDecision
from treecourse.models.decision_rules import RefinedVote
from treecourse.models.float_boundaries import cut_for_float32_at_most
from treecourse.models.policy.bound import BoundPolicy
from treecourse.models.policy.scale import POINTS, PointsScale
from treecourse.trees import LEAF, join_trees, leaves_of, make_trees, sum_leaves


@dataclass(frozen=True, eq=False)
class Score:
    """Leaves and splits are node numbers in `forest.trees`."""

    forest: Forest
    index: int  # among the decision's forests
    name: str
    unit: str
    tree_numbers: Longs  # each tree's place in its model
    scale: float
    segments: tuple[BoundPolicy, Floats] | None = None  # with each one's cutoff, the general last
    n_raw: int = 0  # in a ledger, the forest's computed columns follow this many raw ones
    rates: Rates | None = None  # for an average, whose leaves count at a rate set by both rows

    def cutoffs(self, rows: Floats) -> Floats:
        """The score that each row must reach."""
        if self.segments is None:
            return np.full(len(rows), float(self.forest.cutoff))
        policy, cutoffs = self.segments
        return np.where(policy.cutoffs_in_force(rows), cutoffs, -np.inf).max(axis=1)

    def in_points(self, scale: PointsScale, log_odds_per_score: float, at_zero: float) -> "Score":
        """The tally is left as it is, so the library's own arithmetic still decides."""
        factor, forest = scale.per_log_odds * log_odds_per_score, self.forest
        shift = scale.at_even_odds + scale.per_log_odds * at_zero
        offset = forest.offset and replace(
            forest.offset.times(factor), tally_per_score=forest.offset.tally_per_score / factor
        )
        bias, cutoff = factor * forest.bias + shift, factor * forest.cutoff + shift
        forest = replace(
            forest, value=factor * forest.value, bias=bias, cutoff=cutoff, offset=offset
        )
        segments = self.segments and (self.segments[0], factor * self.segments[1] + shift)
        return replace(
            self, forest=forest, unit=POINTS, scale=factor * self.scale, segments=segments
        )

    def leaves(self, rows: Floats) -> Ints:
        return leaves_of(self.forest.trees, self.forest.inputs(rows))

    def with_offset_as_tree(self, rows: Floats) -> "Score":
        """The same score for these two rows, with their offsets as the leaves of one more tree.

        That tree takes the next free number, and its place in the library's order of adding.
        """
        forest, offset = self.forest, self.forest.offset
        if offset is None:
            return self
        low, high = np.sort(replace(offset, sign=1.0).of(rows))
        cuts = cut_for_float32_at_most([low]) if offset.in_float32 else [low]
        column = [offset.column, LEAF, LEAF]
        tree = make_trees([0, 3], column, [1, 1, 2], [2, 1, 2], [False] * 3, [0, 1, 1, 1], cuts)
        leaves = offset.sign * floats([0.0, low, high]) + 0.0

        def in_order(own: Any, added: Any) -> list[Any]:
            return [added, own] if offset.is_first else [own, added]

        tallied = np.concatenate(in_order(forest.tally.own, leaves * offset.tally_per_score))
        longer = replace(
            forest,
            trees=join_trees(in_order(forest.trees, tree)),
            value=np.concatenate(in_order(forest.value, leaves)),
            tally=replace(forest.tally, own=tallied),
            offset=None,
        )
        numbers = np.concatenate(in_order(self.tree_numbers, [forest.n_trees]))
        return replace(self, forest=longer, tree_numbers=numbers)

    def for_pair(self, leaves: Ints) -> "Score":
        """The same score as a plain sum of leaves, for the two rows that reach these."""
        return self if self.rates is None else replace(self, forest=self.rates.as_sum(leaves))

    def gains(self, leaves: Ints, others: Ints) -> Floats:
        """[rows, trees] each tree's part of the gap from each row to the other beside it."""
        if self.rates is not None:
            return self.rates.gains(leaves, others)
        return self.forest.value[others] - self.forest.value[leaves]

    def terms(self, rows: Floats) -> tuple[Floats | float, Floats]:
        """Each row's score before any tree, and [rows, trees] what each tree adds."""
        if self.rates is not None:
            return self.rates.from_start(self.leaves(rows))
        return self.forest.bias + self.forest.offsets(rows), self.forest.value[self.leaves(rows)]

    def total(self, leaves: Ints) -> float:
        """One row's score, rounded only once."""
        return math.fsum([self.forest.bias, *self.forest.value[leaves].tolist()])

    def as_the_library_adds(self, rows: Floats) -> Floats:
        forest, tally = self.forest, self.forest.tally
        if self.rates is not None:
            return forest.score(rows).round(12)  # alike on every machine
        if not tally.in_float32:
            return forest.score(rows)
        rows = forest.inputs(rows)
        lead = sum_leaves(forest.trees, rows, tally.own, tally.own_start, True)
        if tally.rival is not None:
            lead -= sum_leaves(forest.trees, rows, tally.rival, tally.rival_start, True)
        factor = self.scale / tally.divisor
        return factor * lead + (forest.bias - factor * (tally.own_start - tally.rival_start))

    @cached_property
    def shares_nodes(self) -> bool:
        """Whether a node has several parents, so that a leaf does not tell the path to it."""
        column = self.forest.trees.column
        return 2 * int(np.count_nonzero(column != LEAF)) > len(column) - self.forest.n_trees

    def by_column(self, rows: Floats, others: Floats) -> Floats:
        """[rows, columns] the feature ledger from each row to the other beside it.

        The computed columns come after all of the rows' own.
        """
        forest, width = self.forest, rows.shape[1] + len(self.forest.computed.lines)
        which, _, splits, gains = self.bookings(rows, others)
        cells = which * width + forest.computed.as_lines(forest.trees.column[splits], rows.shape[1])
        amounts = np.bincount(cells, gains, len(rows) * width)
        return floats(amounts).reshape(len(rows), width)

    def bookings(self, rows: Floats, others: Floats) -> tuple[Longs, Longs, Ints, Floats]:
        """Wherever a row and the other beside it part: the row, the tree, the split, the gain."""
        forest, leaves, theirs = self.forest, self.leaves(rows), self.leaves(others)
        which, tree = apart = np.nonzero(leaves != theirs)
        if self.shares_nodes:
            splits = last_shared(forest.trees, forest.inputs(rows), forest.inputs(others))[apart]
        else:
            splits = self.partings(leaves[apart], theirs[apart])
        return which, tree, splits, self.gains(leaves, theirs)[apart]

    def by_raw_column(self, rows: Floats, others: Floats) -> Floats:
        """A computed column's entry is shared by those that it is made of and that differ."""
        ledger, n_raw = self.by_column(rows, others), rows.shape[1]
        for place, sources in enumerate(self.forest.computed.lines.sources, n_raw):
            apart = differs(rows[:, sources], others[:, sources])
            share = ledger[:, place] / np.maximum(apart.sum(axis=1), 1)
            ledger[:, sources] += apart * share[:, None]
        return ledger[:, :n_raw]

    def partings(self, leaves: Ints, others: Ints) -> Ints:
        """The split at which the paths to two leaves part; the leaf itself if they do not.

        This and the two methods below climb from a node to its one parent: see `shares_nodes`.
        """
        low, high = np.minimum(leaves, others).ravel(), np.maximum(leaves, others).ravel()
        apart = np.flatnonzero(low != high)
        while len(apart):
            # A child comes after its parent, so the later node is never the common ancestor.
            stays, climbs = low[apart], self._parent[high[apart]]
            low[apart], high[apart] = np.minimum(stays, climbs), np.maximum(stays, climbs)
            apart = apart[stays != climbs]
        return low.reshape(np.broadcast_shapes(leaves.shape, others.shape))

    def climbing(self, leaves: Ints) -> Iterator[tuple[Longs, Ints, Ints]]:
        """Step by step to the roots: the places in `leaves`, the nodes reached, their parents."""
        places, nodes = np.arange(len(leaves)), leaves
        while len(places):
            if not (goes_on := (splits := self._parent[nodes]) >= 0).all():
                places, nodes, splits = places[goes_on], nodes[goes_on], splits[goes_on]
            yield places, nodes, splits
            nodes = splits

    def columns_at(self, nodes: Ints) -> Ints:
        return self.forest.computed.as_lines(self.forest.trees.column[nodes], self.n_raw)

    def lies_left(self, splits: Ints, leaves: Ints) -> np.ndarray:
        """Whether each leaf is under the left child of a split above it."""
        nodes = leaves.copy()
        while (deeper := self._parent[nodes] > splits).any():
            nodes[deeper] = self._parent[nodes[deeper]]
        return nodes == self.forest.trees.left[splits]

    @cached_property
    def _parent(self) -> Ints:
        trees = self.forest.trees
        parent = np.full(len(trees.column), -1, np.int32)
        splits = np.flatnonzero(trees.column != LEAF)
        parent[trees.left[splits]] = parent[trees.right[splits]] = splits
        return parent


def exact_sums(columns: Ints, amounts: Floats, n_columns: int) -> Floats:
    """The amounts booked to each column, every sum rounded only once."""
    order = np.argsort(columns, kind="stable")
    ends = np.searchsorted(columns[order], np.arange(n_columns + 1)).tolist()
    listed = amounts[order].tolist()
    return floats([math.fsum(listed[ends[c] : ends[c + 1]]) for c in range(n_columns)])


def scores_of(decision: Decision) -> tuple[Score, ...]:
    """Every score that a row must lift to its cutoff: in points, where those add up by tree."""
    scores: list[Score] = []
    for number, member in enumerate(decision.members, 1):
        model = f"model {number}" if len(decision.members) > 1 else "the model"
        for forest, (name, unit, trees) in zip(member.forests, _parts(member, model), strict=True):
            trees = trees if len(trees) == forest.n_trees else np.arange(forest.n_trees)
            score = Score(forest, len(scores), name, unit, trees, member.sums.scale)
            score = replace(score, n_raw=len(decision.columns))
            if isinstance(forest, Blend):
                score = replace(score, name=f"{model}'s average", scale=1.0, rates=Rates(forest))
            if decision.policy is not None and decision.policy.segments:
                alike = (members[number - 1].forests[0] for members in decision.members_by_cutoff)
                score = replace(
                    score, segments=(decision.policy, floats([f.cutoff for f in alike]))
                )
            slope = member.rule.log_odds_per_score(member.sums)
            if isinstance(decision.scale, PointsScale) and slope:
                at_zero = member.rule.log_odds_at_zero(member.goal.position)
                score = score.in_points(decision.scale, slope, at_zero)
            scores.append(score)
    return tuple(scores)


def _parts(member: ModelDecision, model: str) -> Iterator[tuple[str, str, Longs]]:
    """The name, the unit and the trees of each of its forests."""
    sums, own, unit = member.sums, member.goal.position, member.rule.unit

    def trees_of(outputs: list[int]) -> Longs:
        if len(sums.leaf) <= 2:
            return np.arange(sums.n_trees)
        counts = (sums.leaf[outputs] != 0).any(axis=0)
        return np.flatnonzero(np.logical_or.reduceat(counts, sums.trees.start[:-1]))

    if isinstance(member.rule, RefinedVote):
        yield f"{model}'s vote for the desired outcome", unit, trees_of([0, 1])
        if len(member.forests) > 1:
            yield f"{model}'s refined score", "mean leaf share", trees_of([2 + own])
        return
    if len(member.forests) == 1:
        yield f"{model}'s score for the desired outcome", unit, trees_of([own])
        return
    for rival in range(len(sums.leaf)):
        if rival != own:
            name = f"{model}'s lead of the desired class over the class at position {rival}"
            yield name, unit, trees_of([own, rival])
