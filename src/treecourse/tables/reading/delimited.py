"""CSV and its relatives, a block of lines at a time.

Arrow splits a block in which every line is a whole row. Any other block is split line by line, so
that a ragged line or a stray quote spoils one row only.
"""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from treecourse.errors import DataError
from treecourse.files import open_text
from treecourse.tables.reading import surroundings as layout
from treecourse.tables.reading.hints import ReadingHints
from treecourse.tables.reading.raw_cells import CellBatch, Source, batch_of_rows

BLOCK_CHARACTERS = 2**21
MAX_LINE_CHARACTERS = 2**24
MAX_LINES_PER_ROW = 100

_DELIMITERS = (",", ";", "\t", "|")
_EXCEL_DELIMITER_LINE = re.compile(r'"?sep=([ -!#-~\t])"?\n', re.IGNORECASE)
_REMARK = re.compile(r"\s*(#|```|$)")
_OPEN_QUOTE = "a quote is opened and never closed"


class TextRecord(NamedTuple):
    line: int  # where it starts, from 1
    n_lines: int
    fields: list[str]
    fault: str | None = None


class Lines:
    """A text file's lines, numbered, with room to look ahead."""

    def __init__(self, file: TextIO, name: str) -> None:
        self._file, self._name = file, name
        self._ahead: deque[str] = deque()
        self.taken = 0

    def peek(self, offset: int = 0) -> str:
        """A coming line, or "" past the end."""
        while len(self._ahead) <= offset:
            if not (line := self._finish("")):
                return ""
            self._ahead.append(line)
        return self._ahead[offset]

    def skip(self, count: int) -> None:
        for _ in range(count):
            self.peek()
            self._ahead.popleft()
        self.taken += count

    def take_block(self) -> str:
        block = "".join(self._ahead) + self._finish(self._file.read(BLOCK_CHARACTERS))
        self._ahead.clear()
        self.taken += block.count("\n")
        return block

    def put_back(self, block: str) -> None:
        self._ahead.extend(io.StringIO(block))
        self.taken -= len(self._ahead)

    def _finish(self, text: str) -> str:
        """`text` up to the end of its line, without the padding that old exports leave."""
        rest = self._file.readline(MAX_LINE_CHARACTERS)
        if len(rest) == MAX_LINE_CHARACTERS:
            limit = f"{MAX_LINE_CHARACTERS:,} characters"
            raise DataError(f"{self._name} has a line longer than the limit of {limit}.")
        text = (text + rest).replace("\0", "").replace("\x1a", "").replace("\ufeff", "")
        return text if not text or text.endswith("\n") else text + "\n"


def open_delimited(path: Path, name: str, encoding: str, request: ReadingHints) -> Source:
    with open_text(path, encoding) as file:
        delimiter, sample = _choose_delimiter(Lines(file, name), request)
    rows = [record.fields for record in sample]
    header, labels = layout.read_header(rows, request.names, name)
    above = sample[header].line + sample[header].n_lines - 1
    widths = _row_widths(labels, rows[header + 1 :])

    def batches() -> Iterator[CellBatch]:
        with open_text(path, encoding) as file:
            lines = Lines(file, name)
            lines.skip(above)
            yield from _split_blocks(lines, delimiter, widths)

    labels = [*labels, ""][: widths[-1]]
    return layout.without_margins(Source(name, labels, batches, delimiter=delimiter))


def _choose_delimiter(lines: Lines, request: ReadingHints) -> tuple[str, list[TextRecord]]:
    head: list[str] = []
    size = 0
    while len(head) < layout.SAMPLE_ROWS + MAX_LINES_PER_ROW and size < MAX_LINE_CHARACTERS:
        head.append(lines.peek(len(head)))
        size += len(head[-1])
    declared = _EXCEL_DELIMITER_LINE.fullmatch(head[0])
    if declared:
        head[0] = "\n"
    preferred = declared[1] if declared else request.delimiter

    samples = {}
    for delimiter in (preferred, *_DELIMITERS) if preferred else _DELIMITERS:
        records = _records(Lines(io.StringIO("".join(head)), "the table"), delimiter)
        samples[delimiter] = list(islice(records, layout.SAMPLE_ROWS))

    def merit(delimiter: str) -> tuple[bool, int, int, int]:
        rows = [record.fields for record in samples[delimiter]]
        place = layout.find_header(rows, request.names)
        if place is None or len(rows[place]) < 2:
            return False, 0, 0, 0
        header = rows[place]
        alike = sum(0 <= len(row) - len(header) <= 1 for row in rows[place:])
        # Decimal commas split every line alike, too, but leave the first line whole.
        alike -= sum(layout.filled(row) == 1 for row in rows[:place])
        return delimiter == preferred, layout.names_found(header, request.names), alike, len(header)

    best = max(samples, key=merit)
    return best, samples[best]


def _row_widths(labels: Sequence[str], rows: layout.Rows) -> range:
    """How many fields a row may have: unnamed last columns are optional."""
    named = max(place for place, label in enumerate(labels) if label) + 1
    usual = Counter(len(row) for row in rows if layout.filled(row)).most_common(1)
    wider = [row for row in rows if len(row) == len(labels) + 1]
    closed = usual and usual[0][0] == len(labels) + 1 and not any(row[-1].strip() for row in wider)
    return range(named, len(labels) + 1 + bool(closed))


def _split_blocks(lines: Lines, delimiter: str, widths: range) -> Iterator[CellBatch]:
    while True:
        first = lines.taken + 1
        if not (block := lines.take_block()):
            return
        last = lines.taken
        cells = _split_regular(block, delimiter, widths[-1])
        if cells is not None and len(cells[0]) == last - first + 1:
            yield CellBatch(cells, np.arange(first, last + 1))
            continue
        lines.put_back(block)
        records = list(_records(lines, delimiter, widths, last))
        rows, numbers = [record.fields for record in records], [record.line for record in records]
        faults = {record.line: record.fault for record in records if record.fault}
        yield batch_of_rows(rows, numbers, widths[-1], faults)


def _split_regular(block: str, delimiter: str, width: int) -> list[pa.Array] | None:
    if block.count('"') % 2 or f'{delimiter} "' in block or width == 1:
        return None
    data, names = block.encode(), [str(place) for place in range(width)]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            arrow_csv.ParseOptions(
                delimiter=delimiter, ignore_empty_lines=False, newlines_in_values=True
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    return [column.combine_chunks() for column in table.columns]


def _records(
    lines: Lines, delimiter: str, widths: range | None = None, last: float = np.inf
) -> Iterator[TextRecord]:
    """The records that start on lines up to `last`."""
    while lines.taken < last and (line := lines.peek()):
        record = _next_record(lines, delimiter, widths)
        lines.skip(record.n_lines)
        if widths is None:
            if not line.startswith("```"):
                yield record
        elif record.fault or (len(record.fields) in widths and not line.startswith("```")):
            yield record
        elif layout.filled(record.fields) and not (len(record.fields) == 1 and _REMARK.match(line)):
            count = len(record.fields)
            fault = f"it has {count} field{'s' * (count != 1)}, but the header has {widths[0]}"
            yield record._replace(fault=fault)


def _next_record(lines: Lines, delimiter: str, widths: range | None) -> TextRecord:
    line, number = lines.peek(), lines.taken + 1
    if '"' not in line:
        return TextRecord(number, 1, line[:-1].split(delimiter))
    fields, n_lines = _split_quoted(lines, delimiter)
    if fields is not None and (n_lines == 1 or widths is None or len(fields) in widths):
        return TextRecord(number, n_lines, fields)
    return TextRecord(number, 1, line[:-1].replace('"', "").split(delimiter), _OPEN_QUOTE)


def _split_quoted(lines: Lines, delimiter: str) -> tuple[list[str] | None, int]:
    """The fields of the coming record (None if a quote stays open), and its number of lines."""

    def split(most_lines: int, strict: bool) -> tuple[list[str] | None, int]:
        coming = map(lines.peek, range(most_lines))
        reader = csv.reader(coming, delimiter=delimiter, skipinitialspace=spaced, strict=strict)
        try:
            return next(reader), reader.line_num
        except csv.Error:
            return None, 1

    spaced = delimiter != " "
    fields, _ = split(1, strict=False)
    if fields and not fields[-1].endswith("\n"):
        return fields, 1
    return split(MAX_LINES_PER_ROW, strict=True)
