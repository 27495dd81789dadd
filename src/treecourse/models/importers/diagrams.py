"""Splits on several features at once, as decision diagrams made of ordinary splits.

A diagram takes the place of one split, and its two exits are that split's children. Those then
have several parents. Copying them instead would multiply a tree's size at every such split.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from treecourse.arrays import Longs, offsets
from treecourse.models.importers import size_limits as limits
from treecourse.trees import Trees, make_trees

LEFT_EXIT, RIGHT_EXIT = -1, -2


class Axis(NamedTuple):
    """A feature that holds whole codes. With `cuts`, its code is the side that a number takes."""

    feature: int
    cuts: tuple[float, ...] | None = None
    missing_left: bool = True


class DiagramNode(NamedTuple):
    feature: int
    left: int  # a later node, or an exit
    right: int
    missing_left: bool
    cuts: tuple[float, ...]


Diagram = list[DiagramNode]  # its root first


def diagram_of(axes: Sequence[Axis], cells: Longs, others_go_right: bool) -> Diagram:
    """The test that sends the listed cells, as [cells, axes], one way and all others the other."""
    usual, listed = (RIGHT_EXIT, LEFT_EXIT) if others_go_right else (LEFT_EXIT, RIGHT_EXIT)
    made: dict[DiagramNode, int] = {}  # equal parts are made once, children first

    def split(axis: Axis, left: int, right: int, cuts: tuple[float, ...]) -> int:
        node = DiagramNode(axis.feature, left, right, axis.missing_left, cuts)
        return left if left == right else made.setdefault(node, len(made))

    def among(axis: Axis, groups: list[tuple[int, list[int]]]) -> int:
        """Halve the groups of codes. Any other code goes with the first."""
        if len(groups) == 1:
            return groups[0][0]
        low, high = groups[: len(groups) // 2], groups[len(groups) // 2 :]
        cuts = _cuts_around(np.sort([code for _, own in high for code in own]))
        return split(axis, among(axis, low), among(axis, high), cuts)

    def below(depth: int, own: Longs) -> int:
        """`own` holds some of the cells, sorted, that agree on the earlier axes."""
        if depth == len(axes) or not len(own):
            return listed if len(own) else usual
        axis, codes = axes[depth], own[:, depth]
        if depth == len(axes) - 1 and axis.cuts is None:  # most of the cells, so not one by one
            return split(axis, usual, listed, _cuts_around(codes))
        ends = [0, *(np.flatnonzero(codes[1:] != codes[:-1]) + 1).tolist(), len(own)]
        child = {int(codes[a]): below(depth + 1, own[a:b]) for a, b in pairwise(ends)}
        if axis.cuts is not None:
            return split(axis, child.get(0, usual), child.get(1, usual), axis.cuts)
        groups: dict[int, list[int]] = {usual: []}
        for code in child:
            groups.setdefault(child[code], []).append(code)
        return among(axis, list(groups.items()))

    if (root := below(0, cells[np.lexsort(cells.T[::-1])])) < 0:
        return [DiagramNode(axes[-1].feature, root, LEFT_EXIT + RIGHT_EXIT - root, True, ())]
    place = [*range(len(made) - 1, -1, -1), RIGHT_EXIT, LEFT_EXIT]
    return [node._replace(left=place[node.left], right=place[node.right]) for node in made][::-1]


def _cuts_around(codes: Longs) -> tuple[float, ...]:
    """The cuts that send just these ascending codes right."""
    ends = np.repeat(codes, 2) - 0.5
    ends[1::2] += 1
    kept = np.ones(len(ends), bool)
    kept[1:-1:2] = kept[2::2] = codes[1:] - codes[:-1] > 1
    return tuple(ends[kept].tolist())


def with_diagrams(trees: Trees, first: int, diagrams: Sequence[Diagram]) -> tuple[Trees, Longs]:
    """Put diagram k in place of every split on feature `first + k`.

    Also gives, for each new node, the old one that it comes from.
    """
    n_old = len(trees.column)
    if not diagrams:
        return trees, np.arange(n_old)
    feature, left, right, missing_left, cuts = zip(*(n for d in diagrams for n in d), strict=True)
    # New nodes are copied from one list: the old nodes, as diagrams of one, and then the diagrams.
    starts = np.append(np.arange(n_old), n_old + offsets([len(one) for one in diagrams]))
    which = np.where(trees.column >= first, n_old + trees.column - first, np.arange(n_old))
    owner, source = _copies(starts, which, "nodes")
    number = offsets(np.diff(starts)[which])
    cut_starts = offsets(np.append(np.diff(trees.cut_start), [len(own) for own in cuts]))
    _, cut_source = _copies(cut_starts, source, "cuts")

    def children(of_old_nodes: int, in_diagrams: Sequence[int]) -> Longs:
        child = np.append(np.full(n_old, of_old_nodes), in_diagrams)[source]
        outside = np.where(child == LEFT_EXIT, trees.left[owner], trees.right[owner])
        return np.where(child >= 0, number[owner] + child, number[outside])

    grown = make_trees(
        number[trees.start],
        np.append(trees.column, feature)[source],
        children(LEFT_EXIT, left),
        children(RIGHT_EXIT, right),
        np.append(trees.missing_left, missing_left)[source],
        offsets(np.diff(cut_starts)[source]),
        np.append(trees.cuts, [cut for own in cuts for cut in own])[cut_source],
    )
    return grown, owner


def _copies(starts: np.ndarray, which: Longs, what: str) -> tuple[Longs, Longs]:
    """Lay the chosen runs end to end: for each item, its place in `which` and its old place."""
    sizes = np.diff(starts)[which].astype(np.int64)
    counted = f"{what} once its combined statistics are written out"
    limits.within(int(sizes.sum()), limits.MAX_NODES, counted)
    owner = np.repeat(np.arange(len(which)), sizes)
    return owner, np.arange(len(owner)) + (starts[which] - offsets(sizes)[:-1])[owner]
