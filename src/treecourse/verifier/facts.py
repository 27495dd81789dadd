"""What a case declares about each column."""

import sys
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import pairwise

from treecourse.verifier.case_format import Case, Level, Measured, Row, SavedColumn, SavedFeature
from treecourse.verifier.claims import UnknownName, Wrong, require


class Facts:
    def __init__(self, case: Case, column: SavedColumn) -> None:
        self.name, self.column = column.name, column
        self.declared = case.actions.features.get(column.name, SavedFeature())
        self.measured = case.reference.get(column.name, Measured())
        self.change = self.declared.change or case.actions.default or "fixed"
        self.is_text = any(isinstance(level, str) for level in column.levels or ())
        special = case.actions.special if self.declared.special is None else self.declared.special
        self.special = [self.find_level(level) for level in special]
        self._has_percentiles = False  # once they are checked

    @cached_property
    def order(self) -> list[Level] | None:
        return None if self.declared.levels is None else self.levels(self.declared.levels)

    @property
    def states(self) -> Sequence[Level]:
        """Those of a category."""
        return self.order or self.column.levels or self.measured.seen or []

    @cached_property
    def _codes(self) -> dict[Level, int]:
        return {level: code for code, level in enumerate(self.column.levels or ())}

    @property
    def scorable(self) -> tuple[float, float]:
        low, high, largest = self.column.low, self.column.high, sys.float_info.max
        return -largest if low is None else low, largest if high is None else high

    def encoded(self, value: Level | None) -> float:
        """As the trees read it: text by the place of its level, or -1, and a gap as NaN."""
        if value is None:
            return float("nan")
        return float(self._codes.get(value, -1) if self.is_text else value)

    def is_known(self, value: Level | None) -> bool:
        return value is not None and value not in self.special and not self.is_infinite(value)

    def is_infinite(self, value: Level | None) -> bool:
        return not self.is_text and value in ("inf", "-inf")

    def number(self, value: Level | None) -> float:
        if value is None or isinstance(value, str):
            raise Wrong(f"{self.name!r} holds {value!r} where a number is needed")
        return float(value)

    def levels(self, spellings: Iterable[Level]) -> list[Level]:
        return [self.level(spelling) for spelling in spellings]

    def level(self, spelling: Level) -> Level:
        level = self.find_level(spelling)
        if level is None:
            raise UnknownName(f"{self.name!r} has no level {spelling!r}")
        return level

    def find_level(self, spelling: Level) -> Level | None:
        if self.is_text:
            is_exact = spelling in self._codes
            return spelling if is_exact else _meant(spelling, self._codes, _in_any_case, _as_word)
        try:
            return float({"true": 1, "false": 0}.get(_as_word(spelling), spelling))
        except ValueError:
            return None

    def shift(self, old: float, new: float, cost: str) -> float:
        """The unweighted cost of going from one quantity, or rank, to another."""
        table = self.measured.cost_table
        if table is None:
            raise Wrong(f"there is no cost table for {self.name!r}")
        if cost == "mad":
            return abs(new - old) / table.deviation
        values, shares = table.values, table.share_below
        if not self._has_percentiles:
            is_table = len(shares) == len(values) + 1 and (shares[0], shares[-1]) == (0, 1)
            is_table = is_table and all(a < b for own in (values, shares) for a, b in pairwise(own))
            require(is_table, f"the percentiles of {self.name!r} do not rise from 0 to 1")
            self._has_percentiles = True

        def percentile(value: float) -> float:
            place = bisect_left(values, value)
            return (shares[place] + shares[place + (values[place : place + 1] == [value])]) / 2

        return abs(percentile(new) - percentile(old))


class Columns(dict[str, Facts]):
    def __init__(self, case: Case) -> None:
        super().__init__({column.name: Facts(case, column) for column in case.columns})
        require(len(self) == len(case.columns), "a column is listed twice")

    def named(self, spelling: str) -> Facts:
        """Rules may spell a name in another letter case, or with other spaces."""
        keys = _without_stray_spaces, _as_word, lambda name: _as_word(name).replace(" ", "_")
        name = spelling if spelling in self else _meant(spelling, self, *keys)
        if name is None:
            raise UnknownName(f"the actions name {spelling!r}, which is not a column")
        return self[str(name)]

    def check_row(self, row: Row) -> None:
        require(row.keys() == self.keys(), "a row does not hold exactly the columns listed")
        for name, facts in self.items():
            if row[name] is not None and not (facts.is_text or facts.is_infinite(row[name])):
                facts.number(row[name])


def _meant(spelling: Level, known: Iterable[Level], *keys: Callable[[Level], str]) -> Level | None:
    """By the first key that matches, unless it matches several."""
    for key in keys:
        if found := [one for one in known if key(one) == key(spelling)]:
            return found[0] if len(found) == 1 else None
    return None


def _without_stray_spaces(value: Level) -> str:
    return " ".join(str(value).split())


def _in_any_case(value: Level) -> str:
    return _without_stray_spaces(value).casefold()


def _as_word(value: Level) -> str:
    text = str(value).removesuffix(".0") if isinstance(value, float) else str(value)
    text = unicodedata.normalize("NFKC", text)
    return " ".join("".join(c for c in text if unicodedata.category(c) != "Cf").casefold().split())
