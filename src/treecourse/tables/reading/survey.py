"""A first pass over a table, which settles what each column holds and how it writes numbers.

Deciding this for the whole file keeps every result the same however the rows are then chunked.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treecourse.arrays import Bools, Longs
from treecourse.errors import DataError
from treecourse.notes import warn
from treecourse.tables.names import quoted
from treecourse.tables.reading.raw_cells import Source, mask
from treecourse.tables.spelling import INFINITE, MISSING, TRUTH, parse_number

_ENOUGH = 500  # cells that agree; more could not change a column's verdict in practice
_NAME_WITH_DIGITS = r"^[A-Za-z].*\d"  # ids, which are too many to look at one by one
_EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"


@dataclass
class ColumnSurvey:
    """What the cells of one column have shown so far."""

    holds_numbers: bool = False  # known beforehand, from the model
    matters: bool = True  # a column that nobody asked for is never a reason to refuse a table
    numbers: int = 0
    words: int = 0
    truths: int = 0
    has_gaps: bool = False
    has_codes: bool = False
    all_whole: bool = True
    marks: Counter[str] = field(default_factory=Counter)  # cells that fit one decimal mark only
    doubts: dict[str, tuple[int, str]] = field(default_factory=dict)  # mark: line and cell

    @property
    def is_numeric(self) -> bool:
        values = self.numbers + self.truths
        few_words = not self.words or self.words < min(values, max(3, values / 20))
        return self.holds_numbers or (few_words and not self.has_codes)

    def add(self, cells: pa.Array, stored: Bools | None, lines: Longs) -> None:
        if self.marks.total() >= _ENOUGH or (self.words >= _ENOUGH and not self.is_numeric):
            return
        cells = pc.utf8_trim_whitespace(cells.fill_null(""))
        rest = ~self._add_whole(cells)
        if stored is not None and (rest & stored).any():
            self.numbers += int((rest & stored).sum())
            self.all_whole, rest = False, rest & ~stored
        if rest.any():
            self.all_whole = False
            self._add_others(cells.filter(rest), lines[rest])

    def _add_whole(self, cells: pa.Array) -> Bools:
        whole = mask(pc.ascii_is_decimal(pc.ascii_ltrim(cells, "-")))
        self.numbers += int(whole.sum())
        if not self.holds_numbers:
            # As a number, a code would lose its leading zeros or its last digits.
            lengths = pc.binary_length(cells).to_numpy()
            is_code = (lengths >= 16) | ((lengths > 1) & mask(pc.starts_with(cells, "0")))
            self.has_codes |= bool((is_code & whole).any())
        if self.all_whole and whole.all():
            try:
                cells.cast(pa.int64())
            except pa.ArrowInvalid:
                self.all_whole = False
        return whole

    def _add_others(self, cells: pa.Array, lines: Longs) -> None:
        either = mask(pc.match_substring_regex(cells, _EITHER))
        named = mask(pc.match_substring_regex(cells, _NAME_WITH_DIGITS))
        rest = ~either & ~named
        self.words += int(named.sum())
        self.numbers += int(either.sum())
        for mark in ".,":
            if (doubted := either & mask(pc.match_substring(cells, mark))).any():
                first = int(doubted.argmax())
                self.doubts.setdefault(mark, (int(lines[first]), cells[first].as_py()))
            sure = rest & mask(pc.match_substring_regex(cells, rf"^-?\d+[{mark}]\d+$"))
            self.marks[mark] += int(sure.sum())
            self.numbers += int(sure.sum())
            rest &= ~sure
        cells, lines = cells.filter(rest), lines[rest]
        encoded = cells.dictionary_encode()
        _, firsts, counts = np.unique(encoded.indices, return_index=True, return_counts=True)
        for text, first, count in zip(encoded.dictionary.to_pylist(), firsts, counts, strict=True):
            self._add_text(text, int(count), int(lines[first]))

    def _add_text(self, text: str, count: int, line: int) -> None:
        point, comma = parse_number(text, "."), parse_number(text, ",")
        if point or comma:
            self.numbers += count
            if not (point and comma):
                self.marks["." if point else ","] += count
            elif point != comma:
                self.doubts.setdefault("." if "." in text else ",", (line, text))
        elif text.lower() in MISSING or text.lower() in INFINITE:  # either could be a label
            self.has_gaps = True
        elif text.lower() in TRUTH:
            self.truths += count
        else:
            self.words += count


def decimal_marks(
    surveys: Sequence[ColumnSurvey], labels: Sequence[str], source: Source, given: str | None
) -> list[str]:
    """Each column's decimal mark: by its own cells, else as given, else by the other columns."""
    overall = sum((found.marks for found in surveys if found.is_numeric), Counter[str]())
    shared = _leader(overall, margin=10)
    marks = []
    for found, label in zip(surveys, labels, strict=True):
        mark = _leader(found.marks, margin=1) or given
        if mark is None and found.doubts and found.matters:
            mark = _settle_doubt(found, label, source, shared, overall) if found.is_numeric else "."
        marks.append(mark or shared or ".")
    return marks


def _leader(marks: Counter[str], margin: int) -> str | None:
    if marks["."] > margin * marks[","]:
        return "."
    return "," if marks[","] > margin * marks["."] else None


def _settle_doubt(
    found: ColumnSurvey, label: str, source: Source, shared: str | None, overall: Counter[str]
) -> str:
    """The mark of a column in which every number with a mark looks like 1.234 or 1,234."""
    by_program = source.delimiter == ","  # there, 1.234 is how any program writes a fraction
    if shared == "." or (shared == "," and not (by_program and "." in found.doubts)):
        return shared
    written = "," if "," in found.doubts else "."
    line, cell = found.doubts[written]
    start = f"{source.place(line)}: {label} is {quoted(cell)}"
    if source.delimiter == ";" or overall[","] or len(found.doubts) > 1:
        raise DataError(
            f"{start}, and the table does not show whether {written!r} marks decimals or "
            "thousands. Say which mark is the decimal one: --decimal . or --decimal ,"
        )
    if written == "," or not by_program:
        role = "thousands" if written == "," else "decimals"
        warn(f"{start}; {written!r} is taken to mark {role}. If not, give --decimal ,")
    return "."
