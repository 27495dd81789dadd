"""How far a row is from real accepted applicants.

The distance between two rows is their largest gap on any feature, in percentiles. Two different
categories, or a missing value and another value, are `JUMP_PERCENTILE` apart.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial

import numpy as np

from treecourse.actions.costs import DISTANCE_TOLERANCE, JUMP_PERCENTILE, Scale
from treecourse.actions.features import Feature
from treecourse.actions.space import differs
from treecourse.arrays import Bools, Floats, Longs
from treecourse.cancelling import check_cancelled
from treecourse.jit import kernel
from treecourse.search.query import Windows

_CELLS_A_BLOCK = 2**18  # some 50 ms to index
_MOST_CELLS_TO_INDEX_FOR_ONE_ROW = 4 * _CELLS_A_BLOCK
_PAIRS_A_CALL = 10**7  # short calls let Ctrl-C through

Block = tuple[Longs, Floats, Bools]  # the neighbours' positions, then as from `_as_shares`


class Neighbours:
    """The rows of a table that `accepts` passes, known by their positions in it.

    They are indexed block by block as they are first needed, so a deadline can fall in between.
    """

    def __init__(
        self,
        features: Sequence[Feature],
        table: Floats,
        accepts: Callable[[Floats], Bools] | None = None,
    ) -> None:
        self._features, self._table, self._accepts = features, table, accepts
        self._indexed: dict[int, Block] = {}

    @property
    def positions(self) -> Longs:
        return np.concatenate([positions for positions, _, _ in self._blocks()])

    def distance(
        self, rows: Floats, *, deadline: float = np.inf, without: Longs | None = None
    ) -> Floats:
        """From each row to its nearest neighbour; inf if there are none.

        Past the deadline, it is the nearest of those met so far, and so may be too large.
        """
        (cells, is_share), nearest = self._as_shares(rows), np.full(len(rows), np.inf)
        box = lru_cache(maxsize=1)(partial(self._box, cells, is_share))
        is_lone = len(rows) == 1 and self._table.size > _MOST_CELLS_TO_INDEX_FOR_ONE_ROW
        blocks = self._blocks((lambda: box(nearest[0])) if is_lone else None)
        for positions, others, other_is_share in blocks:
            if without is not None:
                kept = ~np.isin(positions, without)
                others, other_is_share = others[kept], other_is_share[kept]
            size = max(_PAIRS_A_CALL // max(len(others), 1), 1)
            for start in range(0, len(rows), size):
                part = slice(start, start + size)
                _nearest(cells[part], is_share[part], others, other_is_share, nearest[part])
            check_cancelled()
            if time.monotonic() > deadline:
                break
        return nearest

    def within_reach(
        self, row: Floats, allowed: Windows, limit: float
    ) -> Iterator[tuple[Longs, Floats]]:
        """Block by block, the neighbours that the row could get near, and a guess at the effort."""
        limit += DISTANCE_TOLERANCE
        own = [part[0] for part in self._as_shares(row[None])]
        is_open = (allowed.low[0] <= allowed.high[0])[: len(self._features)]
        for positions, cells, is_share in self._blocks():
            left, effort = np.arange(len(positions)), np.zeros(len(positions))
            for index in np.argsort(is_open, kind="stable"):  # fixed ones rule out the most
                theirs = cells[left, index], is_share[left, index]
                gap = _gaps(*theirs, own[0][index], own[1][index])
                is_reached = gap <= limit
                if is_open[index]:
                    low, high = self._window(index, *theirs, allowed, limit)
                    is_reached |= low <= high
                    effort[left] += np.maximum(gap - limit, 0)
                left = left[is_reached]
            yield positions[left], effort[left]

    def windows(self, row: Floats, allowed: Windows, limit: float, positions: Longs) -> Windows:
        """For each of these neighbours, the windows that take the row near it."""
        limit += DISTANCE_TOLERANCE
        cells, is_share = self._as_shares(self._table[positions])
        windows, width = allowed.take(np.zeros(len(positions), int)), len(self._features)
        windows.may_stay[:, :width] = _gaps(cells, is_share, *self._as_shares(row[None])) <= limit
        for index in np.flatnonzero((allowed.low[0] <= allowed.high[0])[:width]).tolist():
            windows.low[:, index], windows.high[:, index] = self._window(
                index, cells[:, index], is_share[:, index], allowed, limit
            )
        return windows

    def _window(
        self, index: int, cells: Floats, is_share: Bools, allowed: Windows, limit: float
    ) -> tuple[Floats, Floats]:
        """The allowed range of new values that lie within the limit of each neighbour's."""
        feature = self._features[index]
        if limit >= JUMP_PERCENTILE:
            low, high = np.full(len(cells), -np.inf), np.full(len(cells), np.inf)
        else:
            known = feature.is_known(cells)
            low, high = np.where(known, cells, np.inf), np.where(known, cells, -np.inf)
        if is_share.any():
            shares = cells[is_share]
            low[is_share], high[is_share] = _between(feature.scale, shares - limit, shares + limit)
        return np.fmax(low, allowed.low[0, index]), np.fmin(high, allowed.high[0, index])

    def _box(self, cells: Floats, is_share: Bools, distance: float) -> Floats:
        """[2, columns] the values outside which no row is nearer than `distance` to one row."""
        box = np.repeat([[-np.inf], [np.inf]], self._table.shape[1], axis=1)
        for index in np.flatnonzero(is_share[0]).tolist():
            feature, share, reach = self._features[index], cells[0, index], distance + 1e-9
            if distance <= JUMP_PERCENTILE or len(feature.known) == len(self._table):
                box[:, index] = _between(feature.scale, share - reach, share + reach)
        return box

    def _blocks(self, box: Callable[[], Floats] | None = None) -> Iterator[Block]:
        """Given a `box`, a block not yet indexed gives only its rows inside, and is not kept."""
        size = max(_CELLS_A_BLOCK // self._table.shape[1], 1)
        for start in range(0, max(len(self._table), 1), size):
            rows = self._table[start : start + size]
            if start in self._indexed:
                yield self._indexed[start]
            elif box is None:
                yield self._indexed.setdefault(start, self._block(start + np.arange(len(rows))))
            else:
                low, high = box()
                inside = np.flatnonzero(~((rows < low) | (rows > high)).any(axis=1))
                yield self._block(start + inside)

    def _block(self, positions: Longs) -> Block:
        if self._accepts:
            positions = positions[self._accepts(self._table[positions])]
        return positions, *self._as_shares(self._table[positions])

    def _as_shares(self, rows: Floats) -> tuple[Floats, Bools]:
        """The cells as percentiles, and which are: a category, a gap or a code stays as it is."""
        cells = np.array(rows[:, : len(self._features)], float, order="C")
        is_share = np.zeros(cells.shape, bool)
        for feature in self._features if len(rows) else ():
            if not feature.is_category:
                values = cells[:, feature.index]
                known = is_share[:, feature.index] = feature.is_known(values)
                values[known] = feature.scale.percentile(values[known])
        return cells, is_share


def _between(scale: Scale, least: Floats, most: Floats) -> tuple[Floats, Floats]:
    """The first and last value whose percentile lies between two shares.

    Between knots i - 1 and i it is `share_below[i]`, and on a knot halfway to the next.
    """
    knots, below = scale.knots, scale.share_below
    before = np.maximum(np.searchsorted(below, least) - 1, 0)
    low = np.where(
        (below[before] + below[before + 1]) / 2 >= least,
        knots[before],
        np.nextafter(knots[before], np.inf),
    )
    after = np.minimum(np.searchsorted(below, most, side="right") - 1, len(knots) - 1)
    high = np.where(
        (below[after] + below[after + 1]) / 2 <= most,
        knots[after],
        np.nextafter(knots[after], -np.inf),
    )
    return np.where(least <= below[0], -np.inf, low), np.where(most >= below[-1], np.inf, high)


def _gaps(cells: Floats, is_share: Bools, own: Floats, own_is_share: Bools) -> Floats:
    jump = JUMP_PERCENTILE * (is_share | own_is_share | differs(cells, own))
    with np.errstate(invalid="ignore"):  # between infinite codes
        return np.where(is_share & own_is_share, np.abs(cells - own), jump)


@kernel
def _nearest(
    cells: Floats, is_share: Bools, others: Floats, other_is_share: Bools, nearest: Floats
) -> None:
    """Lower `nearest` to each row's distance from these others."""
    for row in range(len(cells)):
        best = nearest[row]
        for other in range(len(others)):
            distance = 0.0
            for column in range(cells.shape[1]):
                a, b = cells[row, column], others[other, column]
                if is_share[row, column] != other_is_share[other, column]:
                    distance = max(distance, JUMP_PERCENTILE)
                elif is_share[row, column]:
                    distance = max(distance, abs(a - b))
                elif a != b and not (np.isnan(a) and np.isnan(b)):
                    distance = max(distance, JUMP_PERCENTILE)
                if distance >= best:
                    break
            best = min(best, distance)
        nearest[row] = best
