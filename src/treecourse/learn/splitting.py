"""The best cut of one column at one node.

The rows *at stake* reach this node and no other accepting one. A row reaches the left child when
the low end of its reach is left of the cut, and the right child when the high end is right of it.
So histograms of the two ends price every cut in one sweep, beside the classes' histograms.
"""

import math
from typing import NamedTuple

from treecourse.arrays import Floats, Ints
from treecourse.jit import helper, wide
from treecourse.learn.binned_rows import BinnedRows
from treecourse.learn.bins import MISSING
from treecourse.learn.nodes import BEYOND, Region, ends

_BAD, _GOOD, _ROWS, _LOW_ENDS, _HIGH_ENDS, HISTOGRAM_WIDTH = range(6)


class GrowthSettings(NamedTuple):
    recourse_weight: float
    max_depth: int
    min_samples_leaf: int
    max_features: int
    split_ties: bool  # whether a cut that leaves the objective as it is may be made for purity


class NodeSums(NamedTuple):
    """The node in hand. Its figures are sums of weights."""

    members: Ints  # its own rows
    at_stake: Ints
    good: float
    bad: float
    stake: float
    as_leaf: float  # its part of the objective if it is not split
    tie: float  # a smaller difference is rounding


class Split(NamedTuple):
    objective: float
    impurity: float  # Gini's, which settles ties
    column: int
    last_left: int
    missing_left: bool
    left_accepts: bool  # if the objective falls; the right child then has the other label


@helper
def fill(
    problem: BinnedRows,
    region: Region,
    weight: Floats,
    node: NodeSums,
    column: int,
    missing_at: int,
    histogram: Floats,
) -> tuple[int, int]:
    """Missing values count as the bin `missing_at`. Returns the lowest and highest place used."""
    lowest, highest = BEYOND, 0
    for row in node.members:
        own = wide(problem.bin[column, row])
        place = missing_at if own == MISSING else own
        histogram[place, wide(problem.desired[row])] += weight[row]
        histogram[place, _ROWS] += 1
        lowest, highest = min(lowest, place), max(highest, place)
    for row in node.at_stake:
        low, high, stays_missing = ends(problem, region, column, row)
        if stays_missing:
            low, high = min(low, missing_at), max(high, missing_at)
        histogram[low, _LOW_ENDS] += weight[row]
        histogram[high, _HIGH_ENDS] += weight[row]
        lowest, highest = min(lowest, low), max(highest, high)
    return lowest, highest


@helper
def sweep(
    settings: GrowthSettings,
    node: NodeSums,
    histogram: Floats,
    used: tuple[int, int],
    column: int,
    n_bins: int,
    best: Split,
) -> Split:
    """The better of `best` and every cut of the histogram, which is left empty."""
    most_rows = len(node.members) - settings.min_samples_leaf
    good = bad = rows = reach_left = only_left = 0.0
    previous = wide(MISSING)
    for place in range(used[0], used[1] + 1):
        cell = histogram[place]
        if cell[_ROWS] + cell[_LOW_ENDS] + cell[_HIGH_ENDS] == 0:
            continue
        # Parting missing values from all others is left to the sweep that has them on the right.
        if previous != MISSING and settings.min_samples_leaf <= rows <= most_rows:
            left = bad + node.good - good + settings.recourse_weight * (node.stake - reach_left)
            right = good + node.bad - bad + settings.recourse_weight * only_left
            objective = min(left, right, node.as_leaf if settings.split_ties else math.inf)
            if objective <= best.objective + node.tie:
                impurity = gini(good, bad) + gini(node.good - good, node.bad - bad)
                if objective < best.objective - node.tie or impurity < best.impurity - node.tie:
                    cut = (previous + place - 1) // 2 if place <= n_bins else n_bins
                    # Missing values that training never met here follow the larger child.
                    larger_left = 2 * (good + bad) >= node.good + node.bad
                    missing_left = used[0] == MISSING or (used[1] <= n_bins and larger_left)
                    best = Split(objective, impurity, column, cut, missing_left, left < right)
        good, bad, rows = good + cell[_GOOD], bad + cell[_BAD], rows + cell[_ROWS]
        reach_left, only_left = reach_left + cell[_LOW_ENDS], only_left + cell[_HIGH_ENDS]
        for part in range(HISTOGRAM_WIDTH):
            cell[part] = 0.0
        previous = place
    return best


@helper
def gini(good: float, bad: float) -> float:
    return good * bad / (good + bad) if good > 0 and bad > 0 else 0.0
