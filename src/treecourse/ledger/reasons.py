"""The feature ledger, averaged over many accepted rows."""

import math
from typing import Literal, NamedTuple, get_args

import numpy as np

from treecourse.actions.computed import NONE_COMPUTED, ComputedColumns
from treecourse.arrays import Floats, Longs, ints
from treecourse.errors import OptionError, suggestion
from treecourse.ledger.comparators import ROWS_AT_A_TIME, Comparators
from treecourse.ledger.scores import Score, exact_sums

Against = Literal["cutoff", "all"]

_SHARE_NEAR_THE_CUTOFF = 0.1
_FEWEST_NEAR_THE_CUTOFF = 30


class MeanLedger(NamedTuple):
    by_column: Floats
    score: float
    mean_score: float
    n_rows: int
    computed: ComputedColumns = NONE_COMPUTED  # they come last in `by_column`


def mean_ledger(pool: Comparators, row: Floats, score: Score, against: Against) -> MeanLedger:
    """A tree's entry depends only on its two leaves, so counting rows per leaf is enough."""
    if not isinstance(against, str) or against not in get_args(Against):
        hint = suggestion(against, get_args(Against))
        raise OptionError(f"against must be 'cutoff' or 'all', not {against!r}.{hint}")
    pool.require_some()
    cutoff = float(score.cutoffs(row[None])[0])
    if (key := (score.index, against, cutoff)) not in pool.baselines:
        group = _group(pool, score, against, cutoff)
        pool.baselines[key] = group, *_baseline(pool, score, group)
    (group, counts, mean_offset), forest = pool.baselines[key], score.forest
    if score.rates is not None:
        scores = forest.score(np.vstack([row, pool.space.reference[group]]))
        figures = float(scores[0]), float(scores[1:].mean()), len(group)
        return MeanLedger(_row_by_row(pool, row, score, group), *figures, forest.computed.lines)
    leaves, own = ints(np.flatnonzero(counts)), score.leaves(row[None])[0]
    beside = own[np.searchsorted(forest.trees.start, leaves, side="right") - 1]
    shares = counts[leaves] / len(group)
    amounts = shares * (forest.value[leaves] - forest.value[beside])
    if score.shares_nodes:
        by_column = _row_by_row(pool, row, score, group)
    else:
        n_columns = pool.n_columns + len(forest.computed.lines)
        by_column = exact_sums(score.booked_to(beside, leaves), amounts, n_columns)
    mean = math.fsum([forest.bias, mean_offset, *(shares * forest.value[leaves]).tolist()])
    own_offset = float(np.mean(forest.offsets(row[None])))
    if forest.offset is not None:
        by_column[forest.offset.column] += mean_offset - own_offset
    return MeanLedger(
        by_column, score.total(own) + own_offset, mean, len(group), forest.computed.lines
    )


def _group(pool: Comparators, score: Score, against: Against, cutoff: float) -> Longs:
    """Near the cutoff, someone of a stricter segment is compared with those who reach theirs."""
    group = pool.accepted
    if against == "all":
        return group
    scores = score.forest.score(pool.space.reference[group])
    if score.segments is not None and (reach := scores >= cutoff).any():
        group, scores = group[reach], scores[reach]
    near = max(math.ceil(_SHARE_NEAR_THE_CUTOFF * len(group)), _FEWEST_NEAR_THE_CUTOFF)
    return group[np.argsort(scores, kind="stable")[:near]]


def _row_by_row(pool: Comparators, row: Floats, score: Score, group: Longs) -> Floats:
    """In an average, or where trees share nodes, a tree's entry depends on the whole row."""
    total = np.zeros(len(row) + len(score.forest.computed.lines))
    for first in range(0, len(group), ROWS_AT_A_TIME):
        others = pool.space.reference[group[first : first + ROWS_AT_A_TIME]]
        total += score.by_column(np.tile(row, (len(others), 1)), others).sum(axis=0)
    return np.append(total[: pool.n_columns], total[len(row) :]) / len(group)


def _baseline(pool: Comparators, score: Score, group: Longs) -> tuple[Longs, float]:
    """The group's number of rows in each leaf, and its mean offset."""
    reference = pool.space.reference
    counts = np.zeros(len(score.forest.value), np.int64)
    for first in range(0, len(group), ROWS_AT_A_TIME):
        leaves = score.leaves(reference[group[first : first + ROWS_AT_A_TIME]])
        counts += np.bincount(leaves.ravel(), minlength=len(counts))
    offset = score.forest.offset
    return counts, 0.0 if offset is None else float(offset.of(reference)[group].mean())
