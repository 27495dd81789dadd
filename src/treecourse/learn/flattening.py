"""From trees over bins to the flat trees that everything else reads."""

from collections.abc import Sequence

import numpy as np

from treecourse.arrays import offsets
from treecourse.learn.bins import Binning
from treecourse.learn.nodes import Nodes
from treecourse.trees import LEAF, Trees, make_trees


def flatten(grown: Sequence[Nodes], binnings: Sequence[Binning]) -> tuple[Trees, Nodes]:
    """The flat trees, and the nodes of all trees end to end in the same order."""
    sizes = [len(tree.column) for tree in grown]
    start = offsets(sizes)
    nodes = Nodes._make(np.concatenate(arrays) for arrays in zip(*grown, strict=True))
    splits = np.flatnonzero(nodes.column != LEAF)
    rules = (
        array[splits].tolist() for array in (nodes.column, nodes.last_left, nodes.missing_left)
    )
    cuts = [binnings[column].cuts_for(*rule) for column, *rule in zip(*rules, strict=True)]
    n_cuts = np.zeros(len(nodes.column), np.int64)
    n_cuts[splits] = [len(some) for some in cuts]
    left = nodes.left + np.repeat(start[:-1], sizes)
    every_cut = np.concatenate([np.empty(0), *cuts])
    trees = make_trees(
        start, nodes.column, left, left + 1, nodes.missing_left, offsets(n_cuts), every_cut
    )
    return trees, nodes
