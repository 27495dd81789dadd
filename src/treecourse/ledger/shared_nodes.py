"""Where two paths part in trees whose nodes can have several parents.

Such paths can part and meet again, so the leaves do not say where. It takes the rows.
"""

from collections.abc import Iterator

import numpy as np

from treecourse.arrays import Bools, Floats, Ints, floats
from treecourse.jit import kernel, wide
from treecourse.trees import LEAF, Trees, child_of, goes_left


def last_shared(trees: Trees, rows: Floats, others: Floats) -> Ints:
    """[rows, trees] the last node on the paths of both a row and the other beside it."""
    nodes = np.empty((len(rows), len(trees.start) - 1), np.int32)
    _walk_together(trees, floats(rows), floats(others), nodes)
    return nodes


def sides_of(trees: Trees, row: Floats) -> Bools:
    """[nodes] whether each split sends the row left."""
    sides = np.zeros(len(trees.column), bool)
    _note_sides(trees, floats(row), sides)
    return sides


def turnings_to(trees: Trees, sides: Bools, tree: int, leaf: int) -> Iterator[int]:
    """The splits on one row's path at which another can turn off for good, and reach `leaf`."""
    path, node = [], int(trees.start[tree])
    while trees.column[node] != LEAF:
        path.append(node)
        node = int((trees.left if sides[node] else trees.right)[node])
    leads_there = {leaf}
    for node in range(leaf - 1, trees.start[tree] - 1, -1):
        if node in path:
            if (trees.right if sides[node] else trees.left)[node] in leads_there:
                yield node
        elif trees.left[node] in leads_there or trees.right[node] in leads_there:
            leads_there.add(node)


@kernel
def _walk_together(trees: Trees, rows: Floats, others: Floats, nodes: Ints) -> None:
    for tree in range(nodes.shape[1]):
        for pair in range(len(rows)):
            one = other = wide(trees.start[tree])
            while True:
                if one == other:
                    nodes[pair, tree] = one
                behind = min(one, other)  # a child comes after its parents
                column = trees.column[behind]
                if column == LEAF:
                    break
                if one == behind:
                    one = wide(child_of(trees, behind, rows[pair, column]))
                if other == behind:
                    other = wide(child_of(trees, behind, others[pair, column]))


@kernel
def _note_sides(trees: Trees, row: Floats, sides: Bools) -> None:
    for node in range(len(sides)):
        if trees.column[node] != LEAF:
            sides[node] = goes_left(trees, node, row[trees.column[node]])
