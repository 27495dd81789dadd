"""Short rules that pick out some rows: a few conditions each, found one rule after another."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from treecourse.actions.features import Feature
from treecourse.advice.anybody import Values
from treecourse.arrays import Bools, Floats, floats

Rule = dict[int, Values]  # by column
_Conditions = list[tuple[int, Values]]

MOST_RULES = 4
LEAST_ROWS = 5
_MOST_CONDITIONS = 3
_MOST_LEVELS = 4  # in one condition
_LEVELS_TRIED = 30  # the commonest of a column
_LEAST_PART = 0.15  # of the largest part of a condition, that an "or" must be worth
_STARTS = 3
_PRICE = 6.0  # of a wrong row, in right ones
_SMALL = 0.15  # of the wanted rows that are left
LEAST_SHARE = 0.03  # of the wanted rows, that a rule or one more condition must be worth


def covered(features: Sequence[Feature], rule: Rule, rows: Floats) -> Bools:
    inside = np.ones(len(rows), bool)
    for column, values in rule.items():
        inside &= values.hold(features[column], rows[:, column])
    return inside


class RuleFinder:
    def __init__(
        self, features: Sequence[Feature], rows: Floats, wanted: Bools, cuts: Mapping[Any, Floats]
    ) -> None:
        """A condition reads one of `features`, and ends at one of its `cuts` if it can."""
        self._features, self._rows, self._wanted = {f.index: f for f in features}, rows, wanted
        self._cuts, self._least = cuts, max(LEAST_SHARE * wanted.sum(), 2.0)
        numbers, self._levels = list[Floats](), list[tuple[int, float]]()
        self._numbers: list[int] = []
        for feature in features:
            cells = rows[:, feature.index]
            is_number = feature.is_known(cells) & _is_amount(feature)
            if is_number.any():
                self._numbers.append(feature.index)
                numbers.append(np.where(is_number, cells, np.nan))
            codes, counts = np.unique(cells[~is_number & ~np.isinf(cells)], return_counts=True)
            common = codes[np.argsort(-counts, kind="stable")[:_LEVELS_TRIED]]
            self._levels += [(feature.index, code) for code in common.tolist()]
        table = floats(numbers).reshape(len(numbers), len(rows))
        self._order = np.argsort(table, axis=1, kind="stable")
        self._sorted = np.take_along_axis(table, self._order, axis=1)
        self._is_number = ~np.isnan(self._sorted)
        self._is_edge = np.diff(self._sorted, append=np.nan) > 0  # a larger number follows
        self._level_columns = np.array([column for column, _ in self._levels], int)
        cells, codes = rows[:, self._level_columns].T, floats([c for _, c in self._levels])[:, None]
        self._has_level = floats((cells == codes) | (np.isnan(cells) & np.isnan(codes)))

    def rules(self) -> Iterator[Rule]:
        """Each is the best for the wanted rows that the earlier ones leave."""
        left = self._wanted.copy()
        for _ in range(MOST_RULES):
            best, count = self._best_rule(left, _PRICE)
            if count < _SMALL * left.sum():  # then a rule that is only mostly right may say more
                looser, more = self._best_rule(left, 1.0)
                best = looser if more > 2 * count else best
            if not best:
                return
            left &= ~self._inside(best)
            yield self._rule(best)

    def _best_rule(self, left: Bools, price: float) -> tuple[_Conditions, int]:
        """With how many of the rows that are `left` it holds. No conditions if none is worth it."""
        least, worth = max(self._least, LEAST_ROWS), np.where(self._wanted, left, -price)
        starts = (
            self._best(self._contrast(worth, worth != 0), _STARTS) if left.sum() >= least else []
        )
        grown = [one for start in starts for one in self._grown([start], worth)]
        # Where wrong rows are cheap, one more condition must gain more than chance would give it.
        each = max(self._least, math.sqrt(left.sum()) / price)
        best = max(grown, key=lambda c: worth[self._inside(c)].sum() - each * len(c), default=[])
        inside = self._inside(best)
        return (best, int(left[inside].sum())) if best and worth[inside].sum() >= least else ([], 0)

    def _grown(self, conditions: _Conditions, worth: Floats) -> Iterator[_Conditions]:
        """As a tree grows one branch. Each length is then tuned to hold few wrong rows."""
        while True:
            yield self._tuned(conditions, worth)
            more = self._best(self._contrast(worth, self._inside(conditions)))
            if len(conditions) == _MOST_CONDITIONS or not more:
                return
            conditions = conditions + more

    def _tuned(self, conditions: _Conditions, worth: Floats) -> _Conditions:
        for _ in conditions:
            rest = conditions[1:]
            conditions = rest + (self._best(worth * self._inside(rest)) or conditions[:1])
        return conditions

    def _contrast(self, worth: Floats, among: Bools) -> Floats:
        """Whole weights that add up to 0, so that sums of them are exact on every machine."""
        right, wrong = among & (worth > 0), among & (worth < 0)
        return floats(right * wrong.sum() - wrong * right.sum())

    def _inside(self, conditions: _Conditions) -> Bools:
        inside = np.ones(len(self._rows), bool)
        for column, values in conditions:
            inside &= values.hold(self._features[column], self._rows[:, column])
        return inside

    def _best(self, weights: Floats, count: int = 1) -> _Conditions:
        """The conditions, on different columns, whose rows weigh the most."""
        others: dict[int, list[tuple[float, float]]] = {}
        gains = self._has_level @ weights
        for at in np.argsort(-gains, kind="stable")[: (gains > 0).sum()].tolist():
            column, code = self._levels[at]
            if len(others.setdefault(column, [])) < _MOST_LEVELS:
                others[column].append((gains[at], code))
        ranges: dict[int, tuple[float, int, int, int]] = {}
        below = np.cumsum(weights[self._order] * self._is_number, axis=1)
        for side, sums in enumerate((below, below[:, -1:] - below)):
            sums = np.where(self._is_edge, sums, 0.0)
            for line, at in enumerate(sums.argmax(axis=1).tolist()):
                if sums[line, at] > ranges.get(column := self._numbers[line], (0,))[0]:
                    ranges[column] = sums[line, at], line, side, at
        found = {}
        for column in {*ranges, *others}:
            gain, line, side, at = ranges.get(column, (0.0, -1, 0, 0))
            own = others.get(column, [])
            least = _LEAST_PART * max([gain, *(one for one, _ in own)])
            others[column] = own = [one for one in own if one[0] >= least]
            total = gain * (gain >= least) + sum(one for one, _ in own)
            found[column] = total, line if gain >= least else -1, side, at
        conditions = []
        for column in sorted(found, key=lambda one: (-found[one][0], one))[:count]:
            _, line, side, at = found[column]
            values = Values(others=tuple(code for _, code in others.get(column, ())))
            if line >= 0:
                way, pair = 1 - 2 * side, self._sorted[line, at : at + 2]
                inside, outside = (way * pair)[::way]
                end = way * _edge(inside, outside, way * self._cuts.get(column, floats([])))
                values = values.widened(*(-way * math.inf, end + 0.0)[::way])
            conditions.append((column, values))
        return conditions

    def _rule(self, conditions: _Conditions) -> Rule:
        rule: Rule = {}
        for column, values in conditions:
            old = rule.get(column, values)
            others = floats(values.others)
            others = np.sort(others[old.hold(self._features[column], others)]).tolist()
            rule[column] = Values(max(old.low, values.low), min(old.high, values.high), (*others,))
        return dict(sorted(rule.items()))


def _is_amount(feature: Feature) -> bool:
    """False for a category, and for a column of yes and no."""
    known = feature.known
    return not (feature.is_category or (len(known) and ((known == 0) | (known == 1)).all()))


def _edge(inside: float, outside: float, cuts: Floats) -> float:
    """A round number from `inside` up to the next cut, and below `outside`."""
    near = cuts[(inside <= cuts) & (cuts < outside)]
    # A cut ends the values on its left, so from the right it is itself outside.
    most = math.nextafter(near.min() if len(near) else (inside + outside) / 2, -math.inf)
    first = 1 - math.floor(math.log10(max(abs(inside), abs(most), 1e-300)))
    first = min(first, 0) if float(inside).is_integer() else first
    for decimals in range(first, min(first + 12, 300)):
        if (
            inside
            <= (end := round(math.floor(most * 10.0**decimals) / 10.0**decimals, decimals))
            <= most
        ):
            return end
    return float(inside)
