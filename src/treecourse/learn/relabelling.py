"""A tree's recourse risk on its training rows, and bringing it down by accepting more leaves."""

import heapq
import math

import numpy as np

from treecourse.arrays import Bools, Floats, Ints
from treecourse.learn.binned_rows import BinnedRows
from treecourse.learn.nodes import Nodes, reachers


def with_recourse(problem: BinnedRows, nodes: Nodes) -> Bools:
    """Which rows can reach an accepting leaf."""
    settled = np.zeros(len(problem.desired), bool)
    for leaf, rows in reachers(problem, nodes, settled):
        settled[rows] = nodes.accepts[leaf]
    return settled


def risk(weight: Floats, covered: Bools) -> float:
    return float(weight[~covered].sum() / weight.sum())


def relabel(problem: BinnedRows, nodes: Nodes, weight: Floats, max_risk: float) -> Nodes:
    """The tree with enough leaves turned to accepting, at little added error, to meet `max_risk`.

    Every row reaches its own leaf, so this always succeeds.
    """
    covered = with_recourse(problem, nodes)
    helps = {leaf: rows for leaf, rows in reachers(problem, nodes, covered) if len(rows)}
    added_error = nodes.bad - nodes.good
    ways_out = covered.astype(np.int32)
    chosen = _cover(helps, added_error, weight, ways_out, max_risk)
    accepts = nodes.accepts.copy()
    for leaf in sorted(chosen, key=lambda leaf: -added_error[leaf]):
        ways_out[helps[leaf]] -= 1
        if risk(weight, ways_out > 0) > max_risk:
            ways_out[helps[leaf]] += 1
            accepts[leaf] = True
    return nodes._replace(accepts=accepts)


def _cover(
    helps: dict[int, Ints], added_error: Floats, weight: Floats, ways_out: Ints, max_risk: float
) -> list[int]:
    """Greedy weighted partial cover, which counts the chosen leaves in `ways_out`.

    A leaf's price, in error per newly covered row, only rises as others are chosen. So a leaf whose
    fresh price still leads the queue is the cheapest.
    """
    queue = [(-math.inf, leaf) for leaf in sorted(helps)]
    chosen: list[int] = []
    is_met = risk(weight, ways_out > 0) <= max_risk
    while not is_met:
        _, leaf = heapq.heappop(queue)
        rows = helps[leaf]
        newly_covered = weight[rows[ways_out[rows] == 0]].sum()
        if not newly_covered:
            continue
        price = max(added_error[leaf], 0.0) / newly_covered
        if queue and price > queue[0][0]:
            heapq.heappush(queue, (price, leaf))
            continue
        chosen.append(leaf)
        ways_out[rows] += 1
        is_met = risk(weight, ways_out > 0) <= max_risk
    return chosen
