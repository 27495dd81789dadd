"""From a library's node arrays to checked `Trees`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from treecourse.arrays import LARGEST, Bools, Floats, Longs, offsets
from treecourse.errors import ModelError, TreecourseError
from treecourse.models.importers import size_limits as limits
from treecourse.trees import LEAF, Trees, make_trees


class Damaged(ValueError):
    """Says what is wrong with a model; `reading` adds which model."""


@contextmanager
def reading(source: str) -> Iterator[None]:
    """Turn whatever a malformed document trips over into a ModelError."""
    try:
        yield
    except TreecourseError:
        raise
    except KeyError as error:
        raise ModelError(f"{source} is damaged: it lacks the entry {str(error)[:60]}.") from error
    except Damaged as error:
        raise ModelError(f"{source} is damaged: {error}.") from error
    except RecursionError as error:
        raise ModelError(f"{source} is nested too deeply to be a model.") from error
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise ModelError(
            f"{source} is damaged: an entry has the wrong form ({str(error)[:100]})."
        ) from error


class NodeArrays(NamedTuple):
    """The nodes of all trees, one tree after another with its root first. Nothing is checked."""

    sizes: Longs  # [trees]
    is_leaf: Bools  # [nodes]
    column: Longs
    left: Longs  # counted from the tree's root
    right: Longs
    missing_left: Bools
    cut_node: Longs  # [cuts] in any order
    cuts: Floats


def assemble(nodes: NodeArrays, width: int) -> tuple[Trees, Longs]:
    """Checked trees without dead nodes, and for each of their nodes its number in `nodes`."""
    sizes, total = nodes.sizes, int(nodes.sizes.sum())
    limits.within(len(sizes), limits.MAX_TREES, "trees")
    limits.within(total, limits.MAX_NODES, "nodes")
    limits.within(width, limits.MAX_FEATURES, "features")
    if not len(sizes):
        raise ModelError("The model has no trees.")
    if width < 1:
        raise Damaged("it reads no features")
    arrays = (nodes.is_leaf, nodes.column, nodes.left, nodes.right, nodes.missing_left)
    if sizes.min() < 1 or any(array.shape != (total,) for array in arrays):
        raise Damaged("the arrays of a tree are empty or differ in length")
    tree = np.repeat(np.arange(len(sizes)), sizes)
    root = offsets(sizes)[:-1].astype(np.int64)
    kept = _reachable(nodes, tree, root)
    column = np.where(nodes.is_leaf, LEAF, nodes.column)[kept]
    stray = ~nodes.is_leaf[kept] & ((column < 0) | (column >= width))
    _refuse(stray, tree[kept], "splits on a feature that the model does not have")

    number = np.full(total, -1)
    number[kept] = np.arange(len(kept))
    left, right = (
        number[np.where(column == LEAF, kept, (child + root[tree])[kept])]
        for child in (nodes.left, nodes.right)
    )
    used = (number[nodes.cut_node] >= 0) & ~nodes.is_leaf[nodes.cut_node]
    _refuse(used & np.isnan(nodes.cuts), tree[nodes.cut_node], "has a threshold that is NaN")
    used &= nodes.cuts < LARGEST  # no number lies beyond such a cut
    cut_start, cuts = grouped(
        number[nodes.cut_node[used]], np.maximum(nodes.cuts[used], -LARGEST), len(kept)
    )
    start = offsets(np.bincount(tree[kept]))
    missing_left = nodes.missing_left[kept] & (column != LEAF)
    return make_trees(start, column, left, right, missing_left, cut_start, cuts), kept


def grouped(cut_node: Longs, cuts: Floats, n_nodes: int) -> tuple[Any, Floats]:
    """`cut_start` and `cuts`, from cuts in any order."""
    counts = np.bincount(cut_node, minlength=n_nodes)
    single = counts.max(initial=0) <= 1
    order = np.argsort(cut_node, kind="stable") if single else np.lexsort((cuts, cut_node))
    return offsets(counts), cuts[order] + 0.0


def _reachable(nodes: NodeArrays, tree: Longs, root: Longs) -> Longs:
    """The nodes that a row can reach, in their own order unless a child precedes its parent."""
    visitor = np.full(len(tree), -1)
    visitor[root] = 0
    levels, in_order = [root], True
    while len(parents := levels[-1][~nodes.is_leaf[levels[-1]]]):
        limits.within(len(levels), limits.MAX_DEPTH, "or more levels in one tree")
        children = np.concatenate([nodes.left[parents], nodes.right[parents]])
        parents = np.tile(parents, 2)
        owner = tree[parents]
        _refuse(
            (children < 0) | (children >= nodes.sizes[owner]), owner, "has a child out of range"
        )
        children = children + root[owner]
        seen, turn = visitor[children] >= 0, np.arange(len(children))
        visitor[children] = turn
        _refuse(seen | (visitor[children] != turn), owner, "has a cycle or a shared node")
        in_order = in_order and bool((children > parents).all())
        levels.append(children)
    if in_order:
        return np.flatnonzero(visitor >= 0)
    by_depth = np.concatenate(levels)
    return by_depth[np.argsort(tree[by_depth], kind="stable")]


def _refuse(faulty: Bools, tree: Longs, fault: str) -> None:
    if faulty.any():
        raise Damaged(f"tree {tree[faulty].min()} {fault}")


def set_cuts(
    node: Longs, member: Longs, cut_under: Callable[[Longs], Floats]
) -> tuple[Longs, Floats]:
    """Cuts that send each node's member codes right, and all other numbers left.

    `cut_under(code)` is the last number that the library reads as a lower code.
    """
    if not len(node):
        return node, np.empty(0)
    if member.min() < 0 or member.max() >= 2**31:
        raise Damaged("a category code is out of range")
    keys = np.unique(node * 2**32 + member)
    gaps = np.diff(keys) > 1
    ends = np.concatenate([keys[np.r_[True, gaps]], keys[np.r_[gaps, True]] + 1])
    return ends >> 32, cut_under(ends & (2**32 - 1))


def select_trees(trees: Trees, wanted: Bools) -> tuple[Trees, Bools]:
    """Some of the trees, and which nodes they own."""
    sizes, n_cuts = np.diff(trees.start), np.diff(trees.cut_start)
    kept = np.repeat(wanted, sizes)
    if wanted.all():
        return trees, kept
    number = np.cumsum(kept) - 1
    selected = make_trees(
        offsets(sizes[wanted]),
        trees.column[kept],
        number[trees.left[kept]],
        number[trees.right[kept]],
        trees.missing_left[kept],
        offsets(n_cuts[kept]),
        trees.cuts[np.repeat(kept, n_cuts)],
    )
    return selected, kept


def whole_numbers(values: Any) -> Longs:
    """A document's flat list of integers."""
    return _flat(values, "biu").astype(np.int64)


def real_numbers(values: Any) -> Floats:
    """A document's flat list of numbers."""
    with np.errstate(invalid="ignore"):
        return _flat(values, "iuf").astype(np.float64)


def _flat(values: Any, kinds: str) -> np.ndarray:
    array = np.asarray(values)
    if array.ndim != 1 or (array.size and array.dtype.kind not in kinds):
        raise Damaged("a list of numbers holds something else")
    return array


def bitset_members(words: Any) -> Longs:
    """The positions of the bits that are set in some 32-bit words."""
    octets = np.ascontiguousarray(words, "<u4").view(np.uint8)
    return np.flatnonzero(np.unpackbits(octets, bitorder="little"))
