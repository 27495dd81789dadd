"""The values to which one quantity can move within a max-percentile budget."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from treecourse.actions.costs import with_rounding
from treecourse.actions.grid import Grid
from treecourse.actions.moves import Quantity
from treecourse.arrays import Bools, Floats, Longs


def affordable(cost: Floats, budget: float) -> Bools:
    return cost <= with_rounding(budget)


@dataclass(frozen=True, eq=False)
class Span:
    """A row keeps its value or takes one of its grid's from `low` to `high`, special codes aside.

    Both ends can be taken themselves. A row that cannot move has low > high. Under a `min_change`,
    it can take none strictly between the two values of its `gap`.
    """

    move: Quantity
    low: Floats  # [rows]
    high: Floats
    gap: tuple[Floats, Floats] | None = None

    @classmethod
    def of(cls, move: Quantity, own: Floats, least: Floats, most: Floats, budget: float) -> "Span":
        """For rows with these values, whose limits allow anything from `least` to `most`."""
        own, row, back = np.unique(own, return_index=True, return_inverse=True)
        least, most, grid = least[row], most[row], move.grid
        free = first_value(move, least) <= most
        own = own[free]
        first, last = (
            _place(grid, grid.at_least(least[free])),
            _place(grid, grid.at_most(most[free])),
        )

        def too_dear(places: Longs, side: np.ufunc) -> Bools:
            new = _value(grid, np.clip(places, first, last))
            cost = move.cost(_as_rows(move, own), _as_rows(move, new), "max-percentile")
            return ~affordable(cost, budget) & (side(new, own) | ~move.feature.is_known(own))

        start = _first_where(lambda places: ~too_dear(places, np.less), first, last)
        end = _first_where(lambda places: too_dear(places, np.greater), first, last)
        some = start < end
        free[free] = some
        low, high = np.full(len(free), np.inf), np.full(len(free), -np.inf)
        low[free] = first_value(move, _value(grid, start[some]))
        high[free] = last_value(move, _value(grid, end[some] - 1))
        return cls(move, low[back], high[back])

    def without(self, below: Floats, above: Floats) -> "Span":
        """Less the values strictly between these."""
        has_gap = below < above
        below, above = np.where(has_gap, below, 0.0), np.where(has_gap, above, 0.0)
        below = np.where(has_gap, last_value(self.move, below), np.inf)
        above = np.where(has_gap, first_value(self.move, above), -np.inf)
        low = np.where((below < self.low) & (self.low < above), above, self.low)
        high = np.where((below < self.high) & (self.high < above), below, self.high)
        return replace(self, low=low, high=high, gap=(below, above))

    @property
    def column(self) -> int:
        return self.move.feature.index

    @property
    def sizes(self) -> Longs:
        """How many grid values each row's span holds, its gap included."""
        free, grid = self.low <= self.high, self.move.grid
        sizes = np.zeros(len(free), np.int64)
        sizes[free] = _place(grid, self.high[free]) - _place(grid, self.low[free]) + 1
        return sizes

    def value_at(self, share: Floats, own: Floats) -> Floats:
        """The grid value that lies this share of the way along each span; `own` for none."""
        free, grid, values = self.low <= self.high, self.move.grid, own.copy()
        first, last = _place(grid, self.low[free]), _place(grid, self.high[free])
        values[free] = _value(grid, first + np.rint(share[free] * (last - first)).astype(np.int64))
        return values


def first_value(move: Quantity, least: Floats) -> Floats:
    """The smallest value from `least` up that is on the grid and no special code."""
    values = move.grid.at_least(least)
    for code in move.feature.special:
        if np.count_nonzero(on_code := values == code):
            values[on_code] = move.grid.at_least(np.nextafter(code, np.inf))
    return values


def last_value(move: Quantity, most: Floats) -> Floats:
    """Like `first_value`, from `most` down."""
    values = move.grid.at_most(most)
    for code in move.feature.special[::-1]:
        if np.count_nonzero(on_code := values == code):
            values[on_code] = move.grid.at_most(np.nextafter(code, -np.inf))
    return values


def _place(grid: Grid, values: Floats) -> Longs:
    if grid.listed is not None:
        return np.searchsorted(grid.listed, values)
    return np.rint(values / grid.step).astype(np.int64)


def _value(grid: Grid, places: Longs) -> Floats:
    return grid.at_most((places + 0.25) * grid.step) if grid.listed is None else grid.listed[places]


def _as_rows(move: Quantity, values: Floats) -> Floats:
    return np.broadcast_to(values[:, None], (len(values), move.feature.index + 1))


def _first_where(holds: Callable[[Longs], Bools], first: Longs, last: Longs) -> Longs:
    """Bisect for the place from which on `holds` is true; last + 1 if it never is."""
    low, high = first, last + 1
    while (unsettled := low < high).any():
        middle = (low + high) >> 1
        found = holds(middle)
        high = np.where(unsettled & found, middle, high)
        low = np.where(unsettled & ~found, middle + 1, low)
    return low
