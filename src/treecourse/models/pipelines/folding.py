"""Rewriting splits on a transformed value as splits on the raw column."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from treecourse.arrays import LARGEST, Bools, Floats, Longs, floats
from treecourse.columns import UNSEEN, Column
from treecourse.models.float_boundaries import above, last_holding
from treecourse.models.importers.node_arrays import grouped
from treecourse.models.pipelines.steps import Cells, Chain
from treecourse.trees import LEAF, Trees, make_trees

UNSEEN_CELL = "\0unseen"

_CELLS_PER_BATCH = 2**21


@dataclass(frozen=True, eq=False)
class Pieces:
    """A function of a raw column that is monotone from each `first` to its `last`, inclusive."""

    function: Callable[[Floats], Floats]
    first: Floats
    last: Floats

    def crossings(self, cuts: Floats) -> Floats:
        """[cuts, sloping pieces]: the last raw value before the function crosses the cut.

        Where it does not cross within a piece, that is the end of the piece.
        """
        at_first, at_last = self.function(self.first), self.function(self.last)
        sloping = (at_first < at_last) | (at_first > at_last)
        starts_over = at_first[sloping] > cuts[:, None]
        which, piece = np.nonzero(starts_over != (at_last[sloping] > cuts[:, None]))

        def is_on_first_side(probes: Floats) -> Bools:
            values = self.function(probes.ravel()).reshape(probes.shape)
            return (values > cuts[which, None]) == starts_over[which, piece, None]

        found = np.tile(self.last[sloping], (len(cuts), 1))
        found[which, piece] = last_holding(
            is_on_first_side, self.first[sloping][piece], self.last[sloping][piece]
        )
        return found


def pieces_between(chain: Chain, edges: Floats, low: float, high: float) -> Pieces:
    inner = np.unique(edges[(edges >= low) & (edges < high)])
    return Pieces(chain, np.append(low, above(inner)), np.append(inner, high))


def numeric_pieces(chain: Chain, low: float = -LARGEST, high: float = LARGEST) -> Pieces:
    """The chain's pieces on a column of numbers: each step's edges, traced back to raw values."""
    edges = np.empty(0)
    for place, step in enumerate(chain.steps):
        own, before = step.edges, Chain(chain.column, chain.steps[:place])
        if len(own) and not all(s.is_identity or s.keeps_labels for s in before.steps):
            own = pieces_between(before, edges, low, high).crossings(own).ravel()
        edges = np.append(edges, own)
    return pieces_between(chain, edges, low, high)


def pieces_of(chain: Chain, column: Column) -> Pieces:
    """The chain's pieces over the values of a column that can be scored."""
    if column.is_text:
        codes = np.append(UNSEEN, column.codes) if column.allows_unseen else column.codes
        labels = np.array([*(column.levels or ()), math.nan, UNSEEN_CELL], object)
        return Pieces(partial(_by_code, chain(labels)), codes, codes)
    if column.levels is not None and not column.allows_unseen:
        return Pieces(chain, np.sort(column.codes), np.sort(column.codes))
    return numeric_pieces(chain, max(column.low, -LARGEST), min(column.high, LARGEST))


def _by_code(table: Cells, codes: Floats) -> Floats:
    return table[np.where(np.isnan(codes), -2, codes).astype(np.int64)]


def fold(trees: Trees, chains: Sequence[Chain], columns: Sequence[Column]) -> Trees:
    """Trees over `columns`, from trees over the far ends of `chains`."""
    by_feature = np.argsort(trees.column, kind="stable")
    start = np.searchsorted(trees.column[by_feature], np.arange(len(chains) + 1))
    changes = (
        (by_feature[first:end], pieces_of(chain, columns[chain.column]))
        for chain, (first, end) in zip(chains, pairwise(start), strict=True)
        if first < end and not chain.is_plain
    )
    raw = np.array([*(chain.column for chain in chains), LEAF], np.int32)
    return reroute(trees, changes)._replace(column=raw[trees.column])


def reroute(trees: Trees, changes: Iterable[tuple[Longs, Pieces]]) -> Trees:
    """Make each group of splits route x as it used to route `pieces.function(x)`."""
    n_nodes = len(trees.column)
    changed, swapped = np.zeros(n_nodes, bool), np.zeros(n_nodes, bool)
    missing_left = trees.missing_left.copy()
    cut_nodes, cuts = [], []
    for group, pieces in changes:
        changed[group] = True
        at_missing = pieces.function(floats([math.nan]))
        for nodes, old_cuts, points, values in _probed(trees, group, pieces):
            values = np.column_stack([values, np.repeat(at_missing, len(nodes))])
            right = _goes_right(old_cuts, trees.missing_left[nodes], values)
            swapped[nodes] = right[:, 0]  # the lowest values must go left
            missing_left[nodes] = right[:, -1] == right[:, 0]
            row, place = np.nonzero(right[:, :-2] != right[:, 1:-1])
            cut_nodes.append(nodes[row])
            cuts.append(points[row, place])
    if not changed.any():
        return trees
    owner = np.repeat(np.arange(n_nodes), np.diff(trees.cut_start))
    cut_nodes.append(owner[~changed[owner]])
    cuts.append(trees.cuts[~changed[owner]])
    return make_trees(
        trees.start,
        trees.column,
        np.where(swapped, trees.right, trees.left),
        np.where(swapped, trees.left, trees.right),
        missing_left,
        *grouped(np.concatenate(cut_nodes), np.concatenate(cuts), n_nodes),
    )


def _probed(
    trees: Trees, group: Longs, pieces: Pieces
) -> Iterator[tuple[Longs, Floats, Floats, Floats]]:
    """Batches of splits with their cuts, every raw value after which their side can change, and
    the function's value there."""
    counts = trees.cut_start[group + 1] - trees.cut_start[group]
    places = np.repeat(trees.cut_start[group] - np.cumsum(counts) + counts, counts)
    distinct = np.unique(trees.cuts[places + np.arange(len(places))])
    crossings = pieces.crossings(distinct)
    at_crossings = pieces.function(crossings.ravel()).reshape(crossings.shape)
    at_ends = pieces.function(pieces.last)
    for count in np.unique(counts):
        alike = group[counts == count]
        size = max(1, _CELLS_PER_BATCH // (len(at_ends) + int(count) * (crossings.shape[1] + 1)))
        for nodes in np.split(alike, range(size, len(alike), size)):
            cuts = trees.cuts[trees.cut_start[nodes, None] + np.arange(count)]
            rank = np.searchsorted(distinct, cuts)
            points, values = (
                np.hstack([np.tile(ends, (len(nodes), 1)), inner[rank].reshape(len(nodes), -1)])
                for ends, inner in ((pieces.last, crossings), (at_ends, at_crossings))
            )
            order = np.argsort(points, axis=1, kind="stable")
            yield nodes, cuts, *(np.take_along_axis(a, order, axis=1) for a in (points, values))  # type: ignore[misc]


def _goes_right(cuts: Floats, missing_left: Bools, values: Floats) -> Bools:
    if cuts.shape[1] == 1:
        right = values > cuts
    else:
        pairs = zip(cuts, values, strict=True)
        right = np.array([np.searchsorted(own, probes) % 2 == 1 for own, probes in pairs])
    return np.where(np.isnan(values), ~missing_left[:, None], right)
