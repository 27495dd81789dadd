"""One tree over bins, and which rows can reach its nodes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from treecourse.arrays import Bools, Floats, Ints, ints
from treecourse.jit import helper, inline, kernel, wide
from treecourse.learn.binned_rows import NONE, BinnedRows
from treecourse.learn.bins import MISSING, MOST_BINS
from treecourse.trees import LEAF

BEYOND = MOST_BINS + 2  # above every bin


class Nodes(NamedTuple):
    """The root is node 0. A split's children are `left` and `left + 1`."""

    parent: Ints
    column: Ints  # or LEAF
    last_left: Ints  # the highest bin that goes left
    missing_left: Bools
    left: Ints
    accepts: Bools  # a leaf's label; at a split, the label it had before it was split
    good: Floats  # the weight of its training rows of the desired class
    bad: Floats  # and of the others
    gain: Floats  # by how much the split lowered the objective

    @classmethod
    def empty(cls, size: int) -> "Nodes":
        kinds = (np.int32, np.int32, np.int32, bool, np.int32, bool, float, float, float)
        return cls._make(np.zeros(size, kind) for kind in kinds)


class Region(NamedTuple):
    """The bins that lead to a node, column by column."""

    low: Ints
    high: Ints
    has_missing: Bools

    @classmethod
    def empty(cls, columns: int) -> "Region":
        return cls._make(np.zeros(columns, kind) for kind in (np.int32, np.int32, bool))


def reachers(problem: BinnedRows, nodes: Nodes, settled: Bools) -> Iterator[tuple[int, Ints]]:
    """Each leaf, with the rows that can reach it and are not `settled` when its turn comes."""
    rows, region = ints(np.arange(len(settled))), Region.empty(len(problem.n_bins))
    stack = [(0, len(rows))]
    while stack:
        node, count = stack.pop()
        count = enter(problem, nodes, node, region, settled, rows, count)
        if nodes.column[node] == LEAF:
            yield node, rows[:count].copy()
        elif count:
            left = int(nodes.left[node])
            stack += sorted([(left, count), (left + 1, count)], key=lambda n: nodes.accepts[n[0]])


@kernel
def enter(
    problem: BinnedRows,
    nodes: Nodes,
    node: int,
    region: Region,
    settled: Bools,
    rows: Ints,
    count: int,
) -> int:
    """Set `region` to the node's, and move the unsettled rows that reach it to the front of `rows`.

    The first `count` rows are those that reach its parent. They are only shuffled among
    themselves, so the same list serves the sibling later. Returns how many reach the node.
    """
    _locate(problem, nodes, node, region)
    column = nodes.column[nodes.parent[node]] if node else 0
    kept = 0
    for place in range(count):
        row = rows[place]
        if not settled[row]:
            low, high, stays_missing = ends(problem, region, column, row)
            if low <= high or stays_missing:
                rows[place], rows[kept] = rows[kept], row
                kept += 1
    return kept


@helper
def _locate(problem: BinnedRows, nodes: Nodes, node: int, region: Region) -> None:
    for column in range(len(region.low)):
        region.low[column], region.high[column] = 1, problem.n_bins[column]
        region.has_missing[column] = True
    while node:
        parent = nodes.parent[node]
        column, is_left = nodes.column[parent], nodes.left[parent] == node
        if is_left:
            region.high[column] = min(region.high[column], nodes.last_left[parent])
        else:
            region.low[column] = max(region.low[column], nodes.last_left[parent] + 1)
        region.has_missing[column] &= nodes.missing_left[parent] == is_left
        node = parent


@inline
def ends(problem: BinnedRows, region: Region, column: int, row: int) -> tuple[int, int, bool]:
    """The lowest and highest bin of a column that a row can reach without leaving the region.

    Low is above high where there is none. The flag says that it can stay there as a missing value.
    """
    if problem.group[column] != NONE:
        return _group_ends(problem, region, column, row)
    first, last, span = region.low[column], region.high[column], problem.span[column]
    low, high = BEYOND, 0
    if span != NONE:
        lowest = problem.open_above[span, max(problem.span_low[span, row], first)]
        highest = problem.open_below[span, min(problem.span_high[span, row], last)]
        gap_low, gap_high = problem.gap_low[span, row], problem.gap_high[span, row]
        lowest = gap_high if gap_low < lowest < gap_high else lowest
        highest = gap_low if gap_low < highest < gap_high else highest
        if lowest <= highest:
            low, high = wide(lowest), wide(highest)
    own = wide(problem.bin[column, row])
    if first <= own <= last:
        low, high = min(low, own), max(high, own)
    return low, high, own == MISSING and region.has_missing[column]


@inline
def _group_ends(
    problem: BinnedRows, region: Region, column: int, row: int
) -> tuple[int, int, bool]:
    group = problem.group[column]
    columns = problem.group_columns[problem.group_start[group] : problem.group_start[group + 1]]
    slot = 0
    while columns[slot] != column:
        slot += 1
    low, high, stays_missing = BEYOND, 0, False
    for state in range(
        problem.state_start[group, row], problem.state_end[group, row], len(columns)
    ):
        own = wide(problem.states[state + slot])
        if low <= own <= high:
            continue
        inside = True
        for place in range(len(columns)):
            member, value = columns[place], problem.states[state + place]
            within = (region.low[member] <= value) & (value <= region.high[member])
            inside &= region.has_missing[member] if value == MISSING else within
        if inside and own == MISSING:
            stays_missing = True
        elif inside:
            low, high = min(low, own), max(high, own)
    return low, high, stays_missing
