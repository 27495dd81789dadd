"""Turning a column's text into numbers or categories, once its conventions are settled."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treecourse.arrays import Bools, Longs
from treecourse.columns import UNSEEN, Column
from treecourse.errors import suggestion
from treecourse.notes import warn
from treecourse.tables.cells import BadCell, CellCoder, Unreadable
from treecourse.tables.names import quoted
from treecourse.tables.reading.raw_cells import Source, mask
from treecourse.tables.spelling import DASHES, MISSING, SURELY_MISSING, parse_number, word_value

_NO_TEXT = pa.scalar(None, pa.string())


@dataclass
class Converter:
    """Keeps a column as it is written."""

    label: str
    source: Source
    _noted: set[str] = field(default_factory=set, init=False)

    def convert(self, cells: pa.Array, stored: Bools | None, lines: Longs) -> Any:
        return _without(pc.utf8_trim_whitespace(cells), {""}).to_pandas()

    def unreadable(self, line: int, text: str, fault: str) -> Unreadable:
        return Unreadable(str(text), self._sentence(line, str(text), fault))

    def _sentence(self, line: int, text: str, rest: str) -> str:
        return f"{self.source.place(line)}: {self.label} is {quoted(text)}, {rest}"

    def _note_once(self, topic: str, line: int, text: str, rest: str) -> None:
        if topic not in self._noted:
            self._noted.add(topic)
            warn(self._sentence(line, text, rest))


class TextConverter(Converter):
    """For text that the model says nothing about."""

    def convert(self, cells: pa.Array, stored: Bools | None, lines: Longs) -> Any:
        return _without(pc.utf8_trim_whitespace(cells), SURELY_MISSING).to_pandas()


@dataclass
class LevelConverter(Converter):
    """For a category of the model, whose levels win over the spellings of missing."""

    column: Column

    def __post_init__(self) -> None:
        self._coder, self._levels = CellCoder(self.column), frozenset(self.column.levels or ())

    def convert(self, cells: pa.Array, stored: Bools | None, lines: Longs) -> Any:
        encoded = cells.fill_null("").dictionary_encode()
        which, firsts = np.unique(encoded.indices, return_index=True)
        texts = encoded.dictionary.to_pylist()
        labels = [self._label(texts[n], lines[at]) for n, at in zip(which, firsts, strict=True)]
        return pa.array(labels, pa.string()).take(encoded.indices).to_pandas()

    def _label(self, text: str, line: int) -> str | None:
        if text in self._levels:  # untouched, so that a model object sees the file's own label
            return text
        try:
            code = self._coder.level_code(text)
        except BadCell:
            return text  # the schema reports it with its row
        if code != UNSEEN:
            return str((self.column.levels or ())[int(code)])
        if text.strip().lower() in MISSING:
            return None
        if self.column.allows_unseen:
            hint = suggestion(text, self.column.levels or ())
            rest = f"which the model has not seen; it is scored as any unknown category.{hint}"
            self._note_once("unseen", line, text, rest)
        return text.strip()


@dataclass
class NumberConverter(Converter):
    decimal: str
    percent_as_fraction: bool
    explains: bool  # whether to say how a percent sign or a dash was read
    dtype: type  # of a chunk without a bad cell

    def convert(self, cells: pa.Array, stored: Bools | None, lines: Longs) -> Any:
        cells = _without(pc.utf8_trim_whitespace(cells), {""})
        if self.decimal == "." or self.dtype is np.int64:
            try:
                return self._all_plain(cells)
            except pa.ArrowInvalid:
                pass
        simple = rf"^-?\d+([{self.decimal}]\d+)?([eE][-+]?\d{{1,3}})?$"
        is_simple = pc.match_substring_regex(cells, simple)
        digits = pc.replace_substring(pc.if_else(is_simple, cells, _NO_TEXT), ",", ".")
        values = digits.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)
        rest = np.flatnonzero(~mask(is_simple, nulls=True))
        bad, known = {}, dict[tuple[str, str], float | None]()
        for row, text in zip(rest.tolist(), cells.take(rest).to_pylist(), strict=True):
            key = (text, "." if stored is not None and stored[row] else self.decimal)
            if key not in known:
                known[key] = self._value(*key, lines[row])
            if (value := known[key]) is None:
                bad[row] = self.unreadable(lines[row], text, self._fault(text))
            else:
                values[row] = value
        if not bad:
            return values.astype(self.dtype, copy=False)
        mixed = values.astype(object)
        mixed[list(bad)] = list(bad.values())
        return mixed

    def _all_plain(self, cells: pa.Array) -> np.ndarray:
        numbers = cells.cast(pa.int64() if self.dtype is np.int64 else pa.float64())
        return numbers.to_numpy(zero_copy_only=False).astype(self.dtype)

    def _value(self, text: str, decimal: str, line: int) -> float | None:
        number = parse_number(text, decimal)
        if number is None:
            if text in DASHES and self.explains:
                self._note_once("dash", line, text, "which is read as missing, not as zero.")
            return word_value(text)
        value = number.value(self.percent_as_fraction)
        if number.has_percent_sign and self.explains:
            other = "points" if self.percent_as_fraction else "fraction"
            rest = f"which is read as {value:g}. If that is wrong, give --percent {other}."
            self._note_once("percent", line, text, rest)
        return value

    def _fault(self, text: str) -> str:
        if parse_number(text, "," if self.decimal == "." else "."):
            return f"but the other numbers have {self.decimal!r} as their decimal mark."
        if text.startswith("="):
            return "a formula saved without its result."
        return "which is not a number."


def _without(cells: pa.Array, spellings: frozenset[str] | set[str]) -> pa.Array:
    lowered = cells if spellings == {""} else pc.ascii_lower(cells)
    return pc.if_else(pc.is_in(lowered, pa.array(sorted(spellings))), _NO_TEXT, cells)
