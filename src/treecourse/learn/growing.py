"""Growing one tree greedily, depth first, on error + recourse_weight * recourse risk.

Every node carries the rows that can reach it. A row that reaches a finished accepting leaf is
*settled* and never looked at again. Accepting children go first, so that happens early, and the
lists stay short.
"""

from typing import NamedTuple

import numpy as np

from treecourse.arrays import Bools, Floats, Ints, floats, ints
from treecourse.jit import helper, kernel, wide
from treecourse.learn.binned_rows import BinnedRows
from treecourse.learn.bins import MISSING
from treecourse.learn.nodes import Nodes, Region, enter
from treecourse.learn.splitting import (
    HISTOGRAM_WIDTH,
    GrowthSettings,
    NodeSums,
    Split,
    fill,
    gini,
    sweep,
)
from treecourse.trees import LEAF

SEEDS = 2**31 - 1  # the modulus of Park and Miller's generator
_TIE = 1e-11  # of the total weight


class _Work(NamedTuple):
    weight: Floats  # [rows]
    members: Ints  # a node's own rows are members[first[node]:end[node]]
    reaching: Ints  # the unsettled rows that reach a node are reaching[:n_reaching[node]]
    settled: Bools  # [rows]
    ways_out: Ints  # [rows] how many accepting nodes on the stack it reaches
    columns: Ints  # those that may be split on
    histogram: Floats  # [bins + 2, HISTOGRAM_WIDTH], all zero between sweeps
    first: Ints  # [nodes]
    end: Ints
    n_reaching: Ints
    depth: Ints
    is_counted: Ints  # 1 while a node counts in `ways_out`
    stack: Ints


def grow(
    problem: BinnedRows, weight: Floats, columns: Ints, settings: GrowthSettings, seed: int
) -> Nodes:
    """The tree for rows with these weights. `seed` is above 0 and below SEEDS."""
    count = int(np.count_nonzero(weight))
    size = min(2 * count, 2 ** min(settings.max_depth + 1, 40))
    nodes, work = Nodes.empty(size), _new_work(problem, weight, columns, size)
    work.n_reaching[0] = count if settings.recourse_weight else 0
    region = Region.empty(len(problem.n_bins))
    count = _grow(problem, settings, nodes, region, work, _TIE * float(weight.sum()), int(seed))
    return Nodes._make(array[:count].copy() for array in nodes)


def refine(
    problem: BinnedRows,
    weight: Floats,
    columns: Ints,
    settings: GrowthSettings,
    seed: int,
    tree: Nodes,
) -> Nodes:
    """The tree grown on inside its leaves by Gini impurity alone.

    Its own nodes keep their numbers, and a new node has the label of the leaf that it lies in.
    """
    grown = len(tree.column)
    size = grown + 2 * (int(np.count_nonzero(weight)) // settings.min_samples_leaf)
    nodes = Nodes._make(np.pad(array, (0, size - grown)) for array in tree)
    nodes.column[grown:] = LEAF
    work = _new_work(problem, weight, columns, size)
    settings, region = settings._replace(split_ties=True), Region.empty(len(problem.n_bins))
    tie = _TIE * float(weight.sum())
    count = _refine(problem, settings, nodes, region, work, tie, int(seed), grown)
    return Nodes._make(array[:count].copy() for array in nodes)


def _new_work(problem: BinnedRows, weight: Floats, columns: Ints, size: int) -> _Work:
    """With every row that has a weight at the root."""
    members = ints(np.flatnonzero(weight))
    work = _Work(
        floats(weight),
        members,
        members.copy(),
        np.zeros(len(weight), bool),
        np.zeros(len(weight), np.int32),
        ints(columns).copy(),
        np.zeros((problem.n_bins.max() + 2, HISTOGRAM_WIDTH)),
        *np.zeros((6, size), np.int32),
    )
    work.end[0] = len(members)
    return work


@kernel
def _grow(
    problem: BinnedRows,
    settings: GrowthSettings,
    nodes: Nodes,
    region: Region,
    work: _Work,
    tie: float,
    seed: int,
) -> int:
    count = waiting = wide(1)
    while waiting:
        waiting -= 1
        index = wide(work.stack[waiting])
        _arrive(problem, nodes, region, work, index, -wide(work.is_counted[index]))
        node = _weigh_and_label(problem, settings, nodes, work, index, tie)
        split = Split(node.as_leaf, gini(node.good, node.bad), LEAF, 0, False, False)
        if work.depth[index] < settings.max_depth and node.as_leaf > tie:
            if settings.max_features < len(work.columns):
                seed = _shuffle(work.columns, seed)
            split = _best_split(problem, settings, region, work, node, split)
        helps = split.objective < node.as_leaf - tie
        if helps or (settings.split_ties and split.column != LEAF):
            nodes.gain[index] = node.as_leaf - split.objective
            _divide(problem, nodes, work, index, split, count)
            nodes.accepts[count] = split.left_accepts if helps else nodes.accepts[index]
            nodes.accepts[count + 1] = nodes.accepts[count] != helps
            sooner, later = (count, count + 1) if nodes.accepts[count] else (count + 1, count)
            if nodes.accepts[later]:
                work.is_counted[later] = 1
                _arrive(problem, nodes, region, work, later, wide(work.is_counted[later]))
            work.stack[waiting], work.stack[waiting + 1] = later, sooner
            count, waiting = count + 2, waiting + 2
        else:
            nodes.column[index] = LEAF
            for row in work.reaching[: work.n_reaching[index]]:
                work.settled[row] = nodes.accepts[index]
    return count


@kernel
def _refine(
    problem: BinnedRows,
    settings: GrowthSettings,
    nodes: Nodes,
    region: Region,
    work: _Work,
    tie: float,
    seed: int,
    count: int,
) -> int:
    """Children follow their parents, so one pass sends the rows down old nodes and new."""
    index = wide(0)
    while index < count:
        column, left = wide(nodes.column[index]), wide(nodes.left[index])
        split = Split(
            0.0, 0.0, column, wide(nodes.last_left[index]), nodes.missing_left[index], False
        )
        if column == LEAF:
            members = work.members[work.first[index] : work.end[index]]
            good, bad = _weigh(problem, work, members)
            nodes.good[index], nodes.bad[index] = good, bad
            split = Split(0.0, gini(good, bad), LEAF, 0, False, False)
            has_room = len(members) >= 2 * settings.min_samples_leaf
            if has_room and work.depth[index] < settings.max_depth and split.impurity > tie:
                if settings.max_features < len(work.columns):
                    seed = _shuffle(work.columns, seed)
                # No cut can beat an objective of 0, so all of them tie and impurity decides.
                node = NodeSums(members, members[:0], good, bad, 0.0, 0.0, tie)
                split = _best_split(problem, settings, region, work, node, split)
            if split.column != LEAF:
                left, count = count, count + 2
                nodes.accepts[left] = nodes.accepts[left + 1] = nodes.accepts[index]
        if split.column != LEAF:
            _divide(problem, nodes, work, index, split, left)
        index += 1
    return count


@helper
def _arrive(
    problem: BinnedRows, nodes: Nodes, region: Region, work: _Work, index: int, ways: int
) -> None:
    """List the rows that reach a node, and add `ways` to their ways out."""
    count = wide(work.n_reaching[nodes.parent[index]])
    count = enter(problem, nodes, index, region, work.settled, work.reaching, count)
    work.n_reaching[index] = count
    for row in work.reaching[:count]:
        work.ways_out[row] += ways


@helper
def _weigh(problem: BinnedRows, work: _Work, members: Ints) -> tuple[float, float]:
    """Those of the desired class, and the others."""
    good = bad = 0.0
    for row in members:
        good += work.weight[row] * problem.desired[row]
        bad += work.weight[row] * (not problem.desired[row])
    return good, bad


@helper
def _weigh_and_label(
    problem: BinnedRows, settings: GrowthSettings, nodes: Nodes, work: _Work, index: int, tie: float
) -> NodeSums:
    members, rows = work.members[work.first[index] : work.end[index]], work.reaching
    good, bad = _weigh(problem, work, members)
    n_at_stake, stake = 0, 0.0
    for place in range(work.n_reaching[index]):
        row = rows[place]
        if work.ways_out[row] == 0:
            rows[place], rows[n_at_stake] = rows[n_at_stake], row
            n_at_stake, stake = n_at_stake + 1, stake + work.weight[row]
    nodes.good[index], nodes.bad[index] = good, bad
    # More rows may be at stake now than when the parent chose this label.
    rejecting = good + settings.recourse_weight * stake
    if abs(rejecting - bad) > tie:
        nodes.accepts[index] = bad < rejecting
    return NodeSums(members, rows[:n_at_stake], good, bad, stake, min(rejecting, bad), tie)


@helper
def _shuffle(columns: Ints, seed: int) -> int:
    """Returns the next seed."""
    for place in range(len(columns) - 1):
        seed = seed * 48271 % SEEDS
        other = place + seed % (len(columns) - place)
        columns[place], columns[other] = columns[other], columns[place]
    return seed


@helper
def _best_split(
    problem: BinnedRows,
    settings: GrowthSettings,
    region: Region,
    work: _Work,
    node: NodeSums,
    best: Split,
) -> Split:
    """Among the first `max_features` columns, and further ones until any cut is of use."""
    for tried in range(len(work.columns)):
        if tried >= settings.max_features and (
            best.column != LEAF if settings.split_ties else best.objective < node.as_leaf - node.tie
        ):
            break
        column = wide(work.columns[tried])
        n_bins = wide(problem.n_bins[column])
        for missing_at in (wide(MISSING), n_bins + 1):
            used = fill(problem, region, work.weight, node, column, missing_at, work.histogram)
            best = sweep(settings, node, work.histogram, used, column, n_bins, best)
            if used[0] != MISSING:
                break
    return best


@helper
def _divide(
    problem: BinnedRows, nodes: Nodes, work: _Work, index: int, split: Split, left: int
) -> None:
    """Record the split, and make its children at `left` and `left + 1`."""
    nodes.column[index], nodes.left[index] = split.column, left
    nodes.last_left[index], nodes.missing_left[index] = split.last_left, split.missing_left
    members, middle = work.members, wide(work.first[index])
    for place in range(work.first[index], work.end[index]):
        row = members[place]
        own = problem.bin[split.column, row]
        if split.missing_left if own == MISSING else own <= split.last_left:
            members[place], members[middle] = members[middle], row
            middle += 1
    work.first[left], work.end[left] = work.first[index], middle
    work.first[left + 1], work.end[left + 1] = middle, work.end[index]
    for child in range(left, left + 2):
        nodes.parent[child], work.depth[child] = index, work.depth[index] + 1
