"""Ranking comparators by what one person may copy of them."""

from typing import NamedTuple

import numpy as np

from treecourse.actions.copyable import Copyable
from treecourse.actions.moves import Move, Quantity
from treecourse.actions.space import differs
from treecourse.advice.coach.drafts import Terms
from treecourse.arrays import Floats, Longs
from treecourse.ledger.comparators import best_of, distinct_rows

_MOST_PROBES = 24
_LEAST_PRICE = 1e-9


class CopyChoices(NamedTuple):
    """What one move can take from the comparators."""

    values: Floats  # [options, the move's columns]
    option_of: Longs  # [comparators]
    price: Floats  # [options]


class ComparatorRanking:
    def __init__(self, terms: Terms, row: Floats) -> None:
        self.terms, self.row, self._copyable = terms, row, Copyable(terms.space, row)
        self._menus = [self._menu(move) for move in terms.space.moves]

    def of(self, comparators: Longs) -> Floats:
        """The person's row, with all that they may copy of each comparator."""
        offers = np.repeat(self.row[None], len(comparators), axis=0)
        for move, menu in zip(self.terms.space.moves, self._menus, strict=True):
            offers[:, move.columns] = menu.values[menu.option_of[comparators]]
        return offers

    def ranked(self, count: int) -> Longs:
        """Those whose offer promises the most gain, and those who promise enough most cheaply.

        The promise adds up what each move gains alone. It only decides whom to try.
        """
        terms, lead = self.terms, self.terms.lead(self.row[None])[0]
        gains, prices = np.zeros((2, len(self._menus), len(terms.pool.rows)))
        for place, (menu, alone) in enumerate(zip(self._menus, self._leads(), strict=True)):
            gain = np.maximum(alone - lead, 0.0)
            gains[place] = gain[menu.option_of]
            prices[place] = np.where(gain > 0, menu.price, 0.0)[menu.option_of]
        if terms.most_changes < len(gains):
            spare = np.argsort(-gains, axis=0, kind="stable")[int(terms.most_changes) :]
            for part in (gains, prices):
                np.put_along_axis(part, spare, 0.0, axis=0)
        promise = gains.sum(axis=0)
        if terms.options.cost == "max-percentile":
            price = prices.max(axis=0, initial=0.0)
        else:  # only as much is copied as the gap needs
            price = prices.sum(axis=0) * np.minimum(-lead / np.maximum(promise, 1e-300), 1) ** 2
        thrift = np.where(promise >= -lead, 1 / (price + _LEAST_PRICE), promise / (1 - lead) - 1)
        return np.union1d(best_of(promise, count), best_of(thrift, count))

    def _menu(self, move: Move) -> CopyChoices:
        theirs, option_of = self.terms.pool.values_of(move)
        values, merged = distinct_rows(self._copyable.values(move, theirs))
        after = np.repeat(self.row[None], len(values), axis=0)
        after[:, move.columns] = values
        price = move.cost(np.broadcast_to(self.row, after.shape), after, self.terms.options.cost)
        price = np.where(differs(values, self.row[move.columns]).any(axis=1), price, 0.0)
        values = np.vstack([values, self.row[move.columns]])  # the last option is to stay
        menu = CopyChoices(values, merged[option_of], np.append(price, 0.0))
        return self._affordable(move, menu) if price.max(initial=0) > self.terms.budget else menu

    def _affordable(self, move: Move, menu: CopyChoices) -> CopyChoices:
        """An option over the budget gives way to the dearest one in its direction within it."""
        heading = np.nan_to_num(np.sign(menu.values - self.row[move.columns])).sum(axis=1)
        fits, instead = menu.price <= self.terms.budget, np.arange(len(menu.price))
        for side in np.unique(heading[~fits]):
            within = np.flatnonzero(fits & (heading == side))
            dearest = within[menu.price[within].argmax()] if len(within) else len(fits) - 1
            instead[~fits & (heading == side)] = dearest
        return menu._replace(option_of=instead[menu.option_of])

    def _leads(self) -> list[Floats]:
        """For each move, the lead after each option alone; a long range is interpolated."""
        space, rows, probes = self.terms.space, [], []
        for move, menu in zip(space.moves, self._menus, strict=True):
            count = len(menu.values)
            is_long = isinstance(move, Quantity) and count > _MOST_PROBES + 1
            some = np.linspace(0, count - 2, _MOST_PROBES).astype(int)
            probes.append(some if is_long else np.arange(count))
            rows.append(np.repeat(self.row[None], len(probes[-1]), axis=0))
            rows[-1][:, move.columns] = menu.values[probes[-1]]
        leads = self.terms.lead(space.with_derived(self.row[None], np.concatenate(rows)))
        parts = np.split(leads, np.cumsum([len(some) for some in probes])[:-1])
        return [
            np.append(np.interp(np.arange(len(menu.values) - 1), some, part), -np.inf)
            for menu, some, part in zip(self._menus, probes, parts, strict=True)
        ]
