"""A model's running totals, and the forests that compare them with a floor."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from treecourse.actions.computed import NONE_COMPUTED, ComputedColumns
from treecourse.arrays import Bools, Floats, floats
from treecourse.forest import Forest, Offset, Tally
from treecourse.models.float_boundaries import last_holding
from treecourse.models.importers import size_limits as limits
from treecourse.models.importers.node_arrays import Damaged, select_trees
from treecourse.trees import LEAF, Trees, sum_leaves

_LARGEST_LEAF = 1e30  # so that no total overflows a float32
_BEYOND_ANY_TOTAL = 1e37

Test = Callable[[Floats], Bools]


@dataclass(frozen=True, eq=False)
class Sums:
    """Output k scores `scale * ((start[k] + its leaves in tree order) / divisor) + shift`."""

    trees: Trees
    leaf: Floats  # [outputs, nodes]; 0 at splits
    start: Floats  # [outputs]
    divisor: float = 1.0
    in_float32: bool = False
    scale: float = 1.0  # positive
    shift: float = 0.0
    offset: Offset | None = None  # only with one output
    computed: ComputedColumns = NONE_COMPUTED

    @property
    def n_trees(self) -> int:
        return len(self.trees.start) - 1

    def score(self, rows: Floats, output: int) -> Floats:
        start, offset = self.start[output], self.offset
        if offset and offset.is_first:
            start = start + offset.of(rows)
        inputs = self.computed.inputs(rows)
        total = sum_leaves(self.trees, inputs, self.leaf[output], start, self.in_float32)
        scores = self._scaled(total / self.divisor)
        return scores + offset.of(rows) if offset and not offset.is_first else scores

    def _scaled(self, total: Floats) -> Floats:
        return self.scale * total + self.shift

    def forest_where(
        self, test: Test, output: int, rising: bool, rival: int | None = None
    ) -> Forest:
        """The forest that passes where a monotone test of one score, or of its lead, holds.

        `rising` is the test's direction, in case it is constant and so does not show one.
        """

        def holds(totals: Floats) -> Bools:
            with np.errstate(all="ignore"):
                return test(self._scaled(totals.ravel())).reshape(totals.shape)

        at_low, at_high = holds(floats([-_BEYOND_ANY_TOTAL, _BEYOND_ANY_TOTAL]))
        if at_low == at_high:
            floor = -math.inf if at_low else math.inf
            return self.forest(output, floor, rival, 1.0 if rising else -1.0)
        sign = 1.0 if at_high else -1.0
        failing = last_holding(
            lambda t: ~holds(sign * t), [-_BEYOND_ANY_TOTAL], [_BEYOND_ANY_TOTAL]
        )
        return self.forest(output, math.nextafter(failing[0], math.inf), rival, sign)

    def forest(self, own: int, floor: float, rival: int | None = None, sign: float = 1.0) -> Forest:
        """The forest that passes when `sign` times a total, less its rival's, reaches `floor`."""
        trees, leaf, start = self.trees, self.leaf[[own]], sign * self.start + 0.0
        if rival is not None:
            leaf = self.leaf[[own, rival]]
        if len(self.leaf) > 2:  # a multiclass booster grows separate trees for each class
            counts = np.logical_or.reduceat((leaf != 0).any(axis=0), trees.start[:-1])
            trees, kept = select_trees(trees, counts if counts.any() else ~counts)
            leaf = leaf[:, kept]
        leaf = floats(sign * leaf + 0.0)
        rival_leaf, rival_start = (None, 0.0) if rival is None else (leaf[1], float(start[rival]))
        tally = Tally(
            leaf[0],
            float(start[own]),
            floor,
            rival_leaf,
            rival_start,
            self.divisor,
            self.in_float32,
        )
        lead = leaf[0] if rival_leaf is None else leaf[0] - rival_leaf
        shift = sign * self.shift if rival is None else 0.0
        bias = self.scale * (tally.own_start - rival_start) / self.divisor + shift
        value, cutoff = self.scale * lead / self.divisor, self.scale * floor + shift
        offset = self.offset and self.offset.times(sign)
        return Forest(trees, value, bias, cutoff, tally, offset, computed=self.computed)


def make_sums(
    trees: Trees,
    leaf: ArrayLike,
    start: ArrayLike,
    *,
    divisor: float = 1.0,
    in_float32: bool = False,
    scale: float = 1.0,
    shift: float = 0.0,
) -> Sums:
    """Checked sums. `leaf` may hold anything at splits."""
    values = floats(np.where(trees.column == LEAF, np.atleast_2d(np.asarray(leaf)), 0.0))
    check_outputs(len(values), len(trees.column))
    faulty = np.flatnonzero(~(np.abs(values) <= _LARGEST_LEAF).all(axis=0))
    if len(faulty):
        tree = np.searchsorted(trees.start, faulty[0], side="right") - 1
        raise Damaged(f"tree {tree} has a leaf that is NaN, infinite or beyond {_LARGEST_LEAF:g}")
    starts = floats(np.broadcast_to(np.asarray(start), len(values)))
    in_range = (np.abs([*starts, shift, scale, divisor]) <= _LARGEST_LEAF).all()
    if not (in_range and min(scale, divisor) >= 1 / _LARGEST_LEAF):
        raise Damaged("its base score or its scale is not a usable number")
    return Sums(trees, values, starts, float(divisor), in_float32, float(scale), float(shift))


def check_outputs(n_outputs: int, n_nodes: int) -> None:
    limits.within(n_outputs, limits.MAX_CLASSES, "classes")
    if n_outputs > 2:
        limits.within(n_outputs * n_nodes, limits.MAX_NODES, "nodes, counted once per class")


def by_output(trees: Trees, leaf: Floats, output_of_tree: ArrayLike, n_outputs: int) -> Floats:
    """[outputs, nodes], for a booster in which each tree adds to one output."""
    check_outputs(n_outputs, len(leaf))
    output = np.repeat(output_of_tree, np.diff(trees.start))
    if output.min() < 0 or output.max() >= n_outputs:
        raise Damaged("a tree belongs to a class that the model does not have")
    return np.where(output == np.arange(n_outputs)[:, None], leaf, 0.0)
