"""The shape of a forest in flat arrays, and the one split rule.

A split holds ascending cuts on one raw column. A value goes left when an even number of cuts lie
below it, and a missing value goes where `missing_left` says. With one cut this is `x <= cut`.
Several cuts describe any set of ranges or categories, and with none every number goes left.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from treecourse.arrays import Bools, Floats, Ints, bools, floats, ints, offsets
from treecourse.jit import helper, inline, kernel, wide

LEAF = -1
_ROWS_PER_BLOCK = 64


class Trees(NamedTuple):
    """Tree t owns nodes start[t] to start[t + 1], root first, every child after its parent."""

    start: Ints  # [trees + 1]
    column: Ints  # [nodes] the column that a split reads, or LEAF
    left: Ints  # [nodes] node numbers; a leaf points at itself
    right: Ints  # [nodes] likewise
    missing_left: Bools  # [nodes] a missing value goes left
    cut_start: Ints  # [nodes + 1] into `cuts`
    cuts: Floats  # ascending within each split
    threshold: Floats  # [nodes] the cut of a split that has exactly one, else NaN


def make_trees(
    start: ArrayLike,
    column: ArrayLike,
    left: ArrayLike,
    right: ArrayLike,
    missing_left: ArrayLike,
    cut_start: ArrayLike,
    cuts: ArrayLike,
) -> Trees:
    """Pack checked arrays for the kernels, which trust them."""
    column, cut_start, cuts = ints(column), ints(cut_start), floats(cuts)
    is_leaf, itself = column == LEAF, np.arange(len(column))
    single = np.diff(cut_start) == 1
    threshold = np.full(len(column), np.nan)
    threshold[single] = cuts[cut_start[:-1][single]]
    left, right = ints(np.where(is_leaf, itself, left)), ints(np.where(is_leaf, itself, right))
    return Trees(ints(start), column, left, right, bools(missing_left), cut_start, cuts, threshold)


def join_trees(parts: Sequence[Trees]) -> Trees:
    if len(parts) == 1:
        return parts[0]
    first_node = offsets([len(part.column) for part in parts])
    placed = list(zip(parts, first_node, strict=False))
    return make_trees(
        start=offsets(np.concatenate([np.diff(part.start) for part in parts])),
        column=np.concatenate([part.column for part in parts]),
        left=np.concatenate([part.left + first for part, first in placed]),
        right=np.concatenate([part.right + first for part, first in placed]),
        missing_left=np.concatenate([part.missing_left for part in parts]),
        cut_start=offsets(np.concatenate([np.diff(part.cut_start) for part in parts])),
        cuts=np.concatenate([part.cuts for part in parts]),
    )


def leaves_of(trees: Trees, rows: Floats) -> Ints:
    """The leaf (a node number) that each row reaches in each tree, as [rows, trees]."""
    leaves = np.empty((len(rows), len(trees.start) - 1), np.int32)
    _route(trees, floats(rows), leaves)
    return leaves


def sum_leaves(
    trees: Trees, rows: Floats, leaf_value: Floats, start: float | Floats, in_float32: bool = False
) -> Floats:
    """For each row, `start` plus the values of its leaves, added in tree order."""
    totals = np.full(len(rows), start, np.float64)
    leaves = np.empty((_ROWS_PER_BLOCK, len(trees.start) - 1), np.int32)
    _sum(trees, floats(rows), floats(leaf_value), bool(in_float32), leaves, totals)
    return totals


@inline
def count_below(ascending: Floats, first: int, end: int, value: float) -> int:
    """How many of ascending[first:end] are less than `value`."""
    low, high = wide(first), wide(end)
    while low < high:
        middle = (low + high) >> 1
        if ascending[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low - first


@inline
def goes_left(trees: Trees, node: int, value: float) -> bool:
    threshold = trees.threshold[node]
    if not np.isnan(value - threshold):
        return value <= threshold
    if np.isnan(value):
        return trees.missing_left[node]
    below = count_below(trees.cuts, trees.cut_start[node], trees.cut_start[node + 1], value)
    return below % 2 == 0


@inline
def child_of(trees: Trees, node: int, value: float) -> int:
    left, right = trees.left[node], trees.right[node]
    return right + (left - right) * goes_left(trees, node, value)


@inline
def add(total: float, value: float, in_float32: bool) -> float:
    return np.float64(np.float32(total + value)) if in_float32 else total + value


@helper
def descend(trees: Trees, row: Floats, first: int, end: int, leaves: Ints) -> None:
    """Route one row through trees `first` to `end`, into the same places of `leaves`.

    Four trees go down together, so that the processor overlaps their waits for memory.
    """
    last = end - 1
    for tree in range(first, end, 4):
        second, third, fourth = min(tree + 1, last), min(tree + 2, last), min(tree + 3, last)
        a, b = wide(trees.start[tree]), wide(trees.start[second])
        c, d = wide(trees.start[third]), wide(trees.start[fourth])
        while (trees.column[a] & trees.column[b] & trees.column[c] & trees.column[d]) != LEAF:
            a, b = _step(trees, a, row), _step(trees, b, row)
            c, d = _step(trees, c, row), _step(trees, d, row)
        leaves[tree], leaves[second], leaves[third], leaves[fourth] = a, b, c, d


@inline
def _step(trees: Trees, node: int, row: Floats) -> int:
    column = trees.column[node]
    return node if column == LEAF else child_of(trees, node, row[column])


@kernel
def _route(trees: Trees, rows: Floats, leaves: Ints) -> None:
    n_trees = len(trees.start) - 1
    for block in range(0, len(rows), _ROWS_PER_BLOCK):
        for first in range(0, n_trees, 16):  # a few trees at a time stay in the cache
            for row in range(block, min(block + _ROWS_PER_BLOCK, len(rows))):
                descend(trees, rows[row], first, min(first + 16, n_trees), leaves[row])


@kernel
def _sum(
    trees: Trees, rows: Floats, leaf_value: Floats, in_float32: bool, leaves: Ints, totals: Floats
) -> None:
    for block in range(0, len(rows), len(leaves)):
        size = min(len(leaves), len(rows) - block)
        _route(trees, rows[block : block + size], leaves)
        for tree in range(leaves.shape[1]):
            for row in range(size):
                value = leaf_value[leaves[row, tree]]
                totals[block + row] = add(totals[block + row], value, in_float32)
