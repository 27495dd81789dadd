"""What one cell stands for in the float matrix, and why it may stand for nothing."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real

import numpy as np
import pandas as pd

from treecourse.columns import UNSEEN, Column, Level, as_level
from treecourse.errors import suggestion
from treecourse.tables.names import fold, quoted, tidy
from treecourse.tables.spelling import INFINITE

_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]{1,4})?")
_MIDNIGHT = re.compile(r"(?:(?<=-[0-9]{2})|(?<= days))[ t]00:00:00$")  # a file leaves it out
_TRUTH = {"true": 1, "false": 0}
_NUMERIC_TYPES = (float, int, np.bool_, Decimal, Real)


@dataclass(frozen=True)
class Unreadable:
    """A cell that a file's reader could not make sense of. Its row is reported, not scored."""

    text: str
    reason: str  # a whole sentence, naming the file and line

    def __str__(self) -> str:
        return self.text


class BadCell(Exception):
    """Carries the sentence that becomes a row's error."""


def is_missing(value: object) -> bool:
    if value is None or value is pd.NA or value is pd.NaT:
        return True
    return isinstance(value, float | np.floating | Decimal) and value != value


def meaning(value: object) -> Decimal | str:
    """A key shared by the spellings of one level: 1, 1.0, "01" and True, or "Car" and " car"."""
    text = _MIDNIGHT.sub("", fold(value))
    if text in _TRUTH:
        return Decimal(_TRUTH[text])
    return Decimal(text) if _NUMBER.fullmatch(text) else text


class CellCoder:
    """Encodes the cells of one column."""

    def __init__(self, column: Column) -> None:
        self.column = column
        levels = column.levels or ()
        self._codes = frozenset(column.codes.tolist())
        self._exact = {level: float(code) for code, level in enumerate(levels)}
        self._by_meaning: dict[Decimal | str, list[int]] = {}
        for code, level in enumerate(levels if column.is_text else ()):
            self._by_meaning.setdefault(meaning(level), []).append(code)
        self.only_known = column.levels is not None and not column.allows_unseen

    def encode(self, value: object) -> float:
        """What stands for a cell in the matrix. Raises BadCell."""
        if isinstance(value, Unreadable):
            raise BadCell(value.reason)
        if is_missing(value):
            code = math.nan
        else:
            code = self.level_code(value) if self.column.is_text else self._number(value)
        if code != code:
            if not self.column.allows_missing:
                hint = " If a label stood for gaps in training, write that." * self.column.is_text
                raise BadCell(f"{self.column.name} is missing, which the model cannot score.{hint}")
        elif self.only_known and code not in self._codes:
            hint = suggestion(value, self._exact) if self.column.is_text else ""
            raise self._bad(value, "not a category that the model knows", hint)
        elif not self.column.is_text:
            self._check_range(value, code)
        return code

    def level_code(self, value: object) -> float:
        """The position of a text column's level, or UNSEEN. Raises BadCell."""
        if not isinstance(value, (str, *_NUMERIC_TYPES)) and not pd.api.types.is_scalar(value):
            raise self._bad(value, "not a single value")
        if (code := self._exact.get(as_level(value))) is not None:
            return code
        near = self._by_meaning.get(meaning(value), [])
        if len(near) > 1:
            levels = self.column.levels or ()
            near = [code for code in near if tidy(levels[code]) == tidy(value)]
            if len(near) != 1:
                raise self._bad(value, "a spelling of more than one of its categories")
        if not near and isinstance(value, bytes):  # as Arrow and NumPy may hold text
            return self.level_code(value.decode(errors="backslashreplace"))
        return float(near[0]) if near else UNSEEN

    def new_label(self, value: object) -> Level:
        """The label of a cell that is none of the column's levels. Otherwise NaN."""
        is_label = pd.api.types.is_scalar(value) and not is_missing(value)
        with suppress(BadCell):
            if is_label and self.level_code(value) == UNSEEN:
                return as_level(value)
        return math.nan

    def _number(self, value: object) -> float:
        if isinstance(value, str):
            number = meaning(value)
            if isinstance(number, Decimal):
                return float(number)
            if not number:
                return math.nan
            if number in INFINITE:
                return float(number)
        elif isinstance(value, _NUMERIC_TYPES) and not isinstance(value, np.timedelta64):
            try:
                return float(value)
            except OverflowError:
                raise self._bad(value, "too large a number") from None
        raise self._bad(value, "not a number")

    def _check_range(self, value: object, number: float) -> None:
        low, high = self.column.low, self.column.high
        if math.isinf(number):
            if number not in self.column.infinities:
                raise self._bad(value, "not a finite number, so the model cannot score it")
        elif not low <= number <= high:
            raise self._bad(value, f"outside what the model can score ({low:g} to {high:g})")

    def _bad(self, value: object, fault: str, hint: str = "") -> BadCell:
        return BadCell(f"{self.column.name} is {quoted(value)}, which is {fault}.{hint}")
