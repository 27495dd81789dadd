"""Sums of step functions as forests: one tree for each term."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from treecourse.arrays import Floats, floats, offsets
from treecourse.models.importers import size_limits as limits
from treecourse.models.importers.node_arrays import Damaged
from treecourse.models.sums import Sums, make_sums
from treecourse.trees import LEAF, Trees, join_trees, make_trees


class StepTable(NamedTuple):
    """A table over some features, with an axis for each and a last one for the outputs.

    Along an axis, a number's place is the count of cuts below it. One more place, the last, is
    for a missing value.
    """

    features: tuple[int, ...]
    cuts: tuple[Floats, ...]  # ascending
    values: Floats


def cuts_between_codes(n_codes: int) -> Floats:
    return floats(np.arange(n_codes - 1) + 0.5)


def sums_of_terms(terms: Sequence[StepTable], start: ArrayLike) -> Sums:
    """`start` holds a number for each output. The terms are added to it in their order."""
    terms = terms or [StepTable((), (), np.zeros(np.size(start)))]
    limits.within(len(terms), limits.MAX_TREES, "terms")
    limits.within(sum(2 * term.values.size for term in terms), limits.MAX_NODES, "nodes")
    trees, leaves = zip(*(_tree_of(_without_idle_cuts(term)) for term in terms), strict=True)
    return make_sums(join_trees(trees), np.concatenate(leaves).T, start)


def _without_idle_cuts(term: StepTable) -> StepTable:
    values, cuts = floats(term.values), []
    if values.shape[:-1] != tuple(len(own) + 2 for own in term.cuts):
        raise Damaged("the scores of a term do not match its bins")
    for axis, own in enumerate(term.cuts):
        slabs = np.moveaxis(values, axis, 0).reshape(len(own) + 2, -1)
        matters = (slabs[1:-1] != slabs[:-2]).any(axis=1)
        values = np.compress([True, *matters, True], values, axis)
        cuts.append(own[matters])
    return StepTable(term.features, tuple(cuts), values)


def _tree_of(term: StepTable) -> tuple[Trees, Floats]:
    """Halve runs of the flattened table, level by level, until each holds one value."""
    shape = term.values.shape[:-1]
    cells = term.values.reshape(-1, term.values.shape[-1])
    changes_before = offsets((cells[1:] != cells[:-1]).any(axis=1))
    strides = np.append(np.cumprod([1, *shape[:0:-1]])[::-1], 1)
    # On each axis, NaN stands for the split between the highest numbers and a missing value.
    cuts = np.concatenate([[], *(np.append(own, np.nan) for own in term.cuts), [np.nan]])
    first_cut = offsets([size - 1 for size in shape])
    features, sizes = np.array([*term.features, LEAF]), np.array([*shape, 1])
    first, end, levels = np.array([0]), np.array([len(cells)]), []
    while len(first):
        splits = changes_before[end - 1] > changes_before[first]
        axis = np.where(splits, ((end - first)[:, None] <= strides).sum(axis=1), len(shape))
        stride = strides[axis]
        middle = first + (end - first) // stride // 2 * stride
        cut = cuts[np.where(splits, first_cut[axis] + middle // stride % sizes[axis] - 1, -1)]
        levels.append((features[axis], cut, first))
        ends = np.column_stack([first, middle, end])[splits]
        first, end = ends[:, :2].ravel(), ends[:, 1:].ravel()
    column, cut, cell = map(np.concatenate, zip(*levels, strict=True))
    left, has_cut = 2 * np.cumsum(column != LEAF) - 1, ~np.isnan(cut)
    missing_left = np.zeros(len(column), bool)
    tree = make_trees(
        [0, len(column)], column, left, left + 1, missing_left, offsets(has_cut), cut[has_cut]
    )
    return tree, cells[cell]
