"""The feature ledger, averaged over many reference rows."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple, get_args

import numpy as np

from treecourse.actions.computed import NONE_COMPUTED, ComputedColumns
from treecourse.arrays import Floats, Ints, Longs, ints
from treecourse.errors import OptionError, suggestion
from treecourse.ledger.comparators import ROWS_AT_A_TIME, Comparators
from treecourse.ledger.scores import Score

Against = Literal["cutoff", "all", "everyone"]

_SHARE_NEAR_THE_CUTOFF = 0.1
_FEWEST_NEAR_THE_CUTOFF = 30
_LEAVES_AT_A_TIME = 2**15  # so that a climb stays in the cache
_ROUNDING = 1e-12


class MeanLedger(NamedTuple):
    by_column: Floats
    score: float
    mean_score: float
    n_rows: int
    computed: ComputedColumns = NONE_COMPUTED  # they come last in `by_column`


class Baseline(NamedTuple):
    """The rows compared with. Nodes are counted only where a leaf tells the path to it."""

    group: Longs  # positions in the reference
    shares: Floats  # [nodes] of the group, under each node
    sums: Floats  # [nodes] their leaves' part of the mean score
    tree_means: Floats  # [trees] the mean leaf value
    mean_offset: float
    mean_score: float
    samples: dict[int, tuple[Floats, Floats]]  # by size, some of the rows and their scores


def checked_against(against: object) -> None:
    if not isinstance(against, str) or against not in get_args(Against):
        hint = suggestion(against, get_args(Against))
        raise OptionError(f"against must be 'cutoff', 'all' or 'everyone', not {against!r}.{hint}")


def mean_ledger(pool: Comparators, row: Floats, score: Score, against: Against) -> MeanLedger:
    by_column = mean_ledgers(pool, row[None], score, against)[0]
    forest, baseline = score.forest, baseline_for(pool, row, score, against)
    if score.rates is None:
        own = score.total(score.leaves(row[None])[0]) + float(np.mean(forest.offsets(row[None])))
    else:
        own = float(forest.score(row[None])[0])
    figures = own, baseline.mean_score, len(baseline.group)
    return MeanLedger(by_column, *figures, forest.computed.lines)


def mean_ledgers(pool: Comparators, rows: Floats, score: Score, against: Against) -> Floats:
    """[rows, the raw columns and then the computed ones] the parts of each row's mean gap."""
    forest, cutoffs = score.forest, score.cutoffs(rows)
    width, size = _width(score), max(_LEAVES_AT_A_TIME // max(forest.n_trees, 1), 1)
    ledgers = np.zeros((len(rows), width))
    for cutoff in set(cutoffs.tolist()):
        alike = np.flatnonzero(cutoffs == cutoff)
        baseline = baseline_for(pool, rows[alike[0]], score, against)
        for part in np.split(alike, range(size, len(alike), size)):
            for row, _, column, amount in _entries(pool, rows[part], score, baseline):
                cells = np.bincount(row * width + column, amount, len(part) * width)
                ledgers[part] += cells.reshape(len(part), width)
        if (offset := forest.offset) is not None:
            ledgers[alike, offset.column] += baseline.mean_offset - offset.of(rows[alike])
    return ledgers


def mean_ledger_by_tree(pool: Comparators, row: Floats, score: Score, against: Against) -> Floats:
    """[trees, columns] one row's mean ledger, without any offset."""
    baseline, width = baseline_for(pool, row, score, against), _width(score)
    cells = np.zeros(score.forest.n_trees * width)
    for _, tree, column, amount in _entries(pool, row[None], score, baseline):
        cells += np.bincount(tree * width + column, amount, len(cells))
    return cells.reshape(-1, width)


def baseline_for(pool: Comparators, row: Floats, score: Score, against: Against) -> Baseline:
    checked_against(against)
    cutoff = float(score.cutoffs(row[None])[0]) if against == "cutoff" else None
    if (key := (score.index, against, cutoff)) not in pool.baselines:
        pool.baselines[key] = _baseline(pool, score, _group(pool, score, against, cutoff))
    return pool.baselines[key]


def _width(score: Score) -> int:
    return score.n_raw + len(score.forest.computed.lines)


def _entries(
    pool: Comparators, rows: Floats, score: Score, baseline: Baseline
) -> Iterator[tuple[Longs, Longs, Ints, Floats]]:
    """Rows, trees, columns and the amounts booked to them, a batch at a time."""
    forest, group = score.forest, baseline.group
    if score.rates is not None or score.shares_nodes:  # a tree's entry depends on both whole rows
        for place, row in enumerate(rows):
            for first in range(0, len(group), ROWS_AT_A_TIME):
                others = pool.space.reference[group[first : first + ROWS_AT_A_TIME]]
                _, tree, splits, gains = score.bookings(np.tile(row, (len(others), 1)), others)
                yield np.full(len(tree), place), tree, score.columns_at(splits), gains / len(group)
        return
    # All who part from a row at one split lie under its other child, so totals per node suffice.
    leaves = score.leaves(rows).ravel()
    own = forest.value[leaves]
    for places, nodes, splits in score.climbing(leaves):
        beside = forest.trees.left[splits] + forest.trees.right[splits] - nodes
        theirs = baseline.sums[beside]
        amounts = theirs - baseline.shares[beside] * own[places]
        amounts[np.abs(amounts) <= _ROUNDING * np.abs(theirs)] = 0.0  # leaves of equal value
        yield *np.divmod(places, forest.n_trees), score.columns_at(splits), amounts


def _group(pool: Comparators, score: Score, against: Against, cutoff: float | None) -> Longs:
    """Near the cutoff, someone of a stricter segment is compared with those who reach theirs."""
    if against == "everyone":
        return np.arange(len(pool.space.reference))
    pool.require_some()
    group = pool.accepted
    if cutoff is None:
        return group
    scores = score.forest.score(pool.space.reference[group])
    if score.segments is not None and (reach := scores >= cutoff).any():
        group, scores = group[reach], scores[reach]
    near = max(math.ceil(_SHARE_NEAR_THE_CUTOFF * len(group)), _FEWEST_NEAR_THE_CUTOFF)
    return group[np.argsort(scores, kind="stable")[:near]]


def _baseline(pool: Comparators, score: Score, group: Longs) -> Baseline:
    reference, forest = pool.space.reference, score.forest
    shares = np.zeros(len(forest.value))
    if score.rates is not None:
        mean = float(forest.score(reference[group]).mean())
        return Baseline(group, shares, shares, shares[:0], 0.0, mean, {})
    for first in range(0, len(group), ROWS_AT_A_TIME):
        leaves = score.leaves(reference[group[first : first + ROWS_AT_A_TIME]])
        shares += np.bincount(leaves.ravel(), minlength=len(shares))
    shares /= len(group)
    reached, sums = ints(np.flatnonzero(shares)), shares * forest.value
    offset = 0.0 if forest.offset is None else float(forest.offset.of(reference)[group].mean())
    mean = math.fsum([forest.bias, offset, *sums[reached].tolist()])
    tree_means = np.add.reduceat(sums, forest.trees.start[:-1])
    for places, _, splits in () if score.shares_nodes else score.climbing(reached):
        for totals in (shares, sums):
            totals += np.bincount(splits, totals[reached[places]], len(totals))
    return Baseline(group, shares, sums, tree_means, offset, mean, {})
