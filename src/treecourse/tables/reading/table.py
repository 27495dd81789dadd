"""An open table, which hands out its rows as data frames."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from treecourse.columns import UNSEEN, Column
from treecourse.errors import DataError
from treecourse.files import file_digest, file_errors
from treecourse.notes import warn
from treecourse.tables.cells import BadCell, CellCoder, Unreadable
from treecourse.tables.names import find_columns, locate_columns
from treecourse.tables.reading.conversion import (
    Converter,
    LevelConverter,
    NumberConverter,
    TextConverter,
)
from treecourse.tables.reading.hints import ReadingHints
from treecourse.tables.reading.raw_cells import CellBatch, Source, batch_of_rows, mask
from treecourse.tables.reading.survey import ColumnSurvey, decimal_marks
from treecourse.tables.reading.typed_columns import (
    as_text,
    as_values,
    is_number_type,
    outgrows_floats,
)
from treecourse.tables.spelling import MISSING

_UNNAMED = re.compile(r"Unnamed: \d+|__index_level_\d+__")
_TOO_MANY_GAPS_FOR_CHANCE = 5
_LARGEST_FRACTION = 1.5  # a model whose splits typically lie above this counts percent in points


class Table:
    def __init__(self, source: Source, request: ReadingHints, file: Path) -> None:
        self.name = source.name
        self._source, self._request, self._file = source, request, file
        self._labels = [label or f"Unnamed: {place}" for place, label in enumerate(source.labels)]
        places = find_columns([column.name for column in request.columns], self._labels, self.name)
        self._columns: dict[int, Column] = {
            place: column
            for place, column in zip(places, request.columns, strict=True)
            if place is not None
        }
        self._needed = {*self._columns, *find_columns(request.needed, self._labels, self.name)}
        self._verbatim = {
            locate_columns([name], self._labels, self.name)[0] for name in request.text
        }
        self._kept = [
            place
            for place, label in enumerate(self._labels)
            if place in self._columns or place in self._verbatim or not _UNNAMED.fullmatch(label)
        ]
        self.labels = [self._labels[place] for place in self._kept]
        self.n_rows = 0
        self._converters = self._choose_converters(self._survey())

    def knowing(self, **known: Any) -> "Table":
        """The same rows, read afresh with more known about them."""
        return Table(self._source, replace(self._request, **known), self._file)

    def digest(self) -> str:
        """Changes whenever the file's contents do."""
        return file_digest(self._file)

    def whole(self) -> pd.DataFrame:
        return next(self.chunks(max(self.n_rows, 1)))

    def chunks(self, size: int, start: int = 0) -> Iterator[pd.DataFrame]:
        """The rows from `start` on, `size` at a time, indexed by their position in the table.

        A table without rows gives one empty frame.
        """
        if not self.n_rows:
            yield self._frame(batch_of_rows([], [], len(self._labels), {}), 0)
            return
        held: list[pd.DataFrame] = []
        for frame in self._frames(start):
            held.append(frame)
            if sum(map(len, held)) >= size:
                rows = pd.concat(held)
                end = len(rows) - len(rows) % size
                yield from (rows.iloc[first : first + size] for first in range(0, end, size))
                held = [rows.iloc[end:]] if end < len(rows) else []
        if held:
            yield pd.concat(held)

    def _frames(self, start: int) -> Iterator[pd.DataFrame]:
        first = 0
        with file_errors("read", self.name):
            for batch in self._source.batches():
                if first + len(batch) > max(start, first):
                    yield self._frame(batch, first).iloc[max(start - first, 0) :]
                first += len(batch)
        if first != self.n_rows:
            raise DataError(f"{self.name} changed while it was being read.")

    def _survey(self) -> dict[int, ColumnSurvey]:
        surveys = {}
        for place in self._kept:
            column = self._columns.get(place)
            if place not in self._verbatim and not (column and column.is_text):
                matters = not self._needed or place in self._needed
                surveys[place] = ColumnSurvey(holds_numbers=column is not None, matters=matters)
        empty = {place for place in self._kept if self._columns and place in self._needed}
        long, floated = set(), set()
        for batch in self._source.batches():
            self.n_rows += len(batch)
            sound = batch.only(~batch.faulty())
            for place, found in surveys.items():
                if sound.cells[place].type == pa.string() and self._is_parsed(place):
                    found.add(sound.cells[place], sound.stored.get(place), sound.lines)
            empty = {p for p in empty if _is_empty(sound.cells[p], self._columns.get(p))}
            for place in surveys.keys() - self._needed if self._source.is_typed else ():
                cells = batch.cells[place]
                long |= {place} if outgrows_floats(cells) else set()
                floated |= {place} if cells.null_count or pa.types.is_decimal(cells.type) else set()
        self._verbatim |= long & floated  # as numbers, these would lose their last digits
        for place in sorted(empty) if self.n_rows >= _TOO_MANY_GAPS_FOR_CHANCE else ():
            warn(f"In {self.name}, {self._labels[place]} is missing in every row.")
        return surveys

    def _is_parsed(self, place: int) -> bool:
        return not self._source.is_typed or place in self._columns or place in self._verbatim

    def _choose_converters(self, surveys: dict[int, ColumnSurvey]) -> dict[int, Converter]:
        labels = [self._labels[place] for place in surveys]
        marks = decimal_marks(list(surveys.values()), labels, self._source, self._request.decimal)
        decimals = dict(zip(surveys, marks, strict=True))
        converters = {}
        for place in filter(self._is_parsed, self._kept):
            label, source = self._labels[place], self._source
            if place in self._verbatim:
                converters[place] = Converter(label, source)
            elif place not in surveys:
                converters[place] = LevelConverter(label, source, self._columns[place])
            elif surveys[place].is_numeric:
                converters[place] = self._for_numbers(place, surveys[place], decimals[place])
            else:
                converters[place] = TextConverter(label, source)
        return converters

    def _for_numbers(self, place: int, found: ColumnSurvey, decimal: str) -> NumberConverter:
        request, column = self._request, self._columns.get(place)
        typical = request.typical.get(column.name, 0.0) if column else 0.0
        percent = request.percent or ("points" if typical > _LARGEST_FRACTION else "fraction")
        dtype: type = np.int64 if found.all_whole and found.numbers else np.float64
        if found.truths and not (found.numbers or found.has_gaps or found.words):
            dtype = np.bool_
        explains = column is not None or not self._needed
        label = self._labels[place]
        return NumberConverter(label, self._source, decimal, percent == "fraction", explains, dtype)

    def _frame(self, batch: CellBatch, first: int) -> pd.DataFrame:
        faulty = batch.faulty()
        sound = batch.only(~faulty)
        source = self._source
        faults = [
            Unreadable("", f"{source.place(line)}: {batch.faults[line]}.")
            for line in batch.lines[faulty].tolist()
        ]
        columns = {}
        for place in self._kept:
            if not faults or place in self._verbatim:
                columns[place] = self._convert(batch, place)
            else:
                columns[place] = np.empty(len(batch), object)
                columns[place][~faulty] = np.asarray(self._convert(sound, place), object)
                columns[place][faulty] = faults
        frame = pd.DataFrame(columns, index=pd.RangeIndex(len(batch)))
        frame.columns, frame.index = pd.Index(self.labels), pd.RangeIndex(first, first + len(batch))
        return frame

    def _convert(self, batch: CellBatch, place: int) -> Any:
        cells, converter = batch.cells[place], self._converters.get(place)
        is_code = isinstance(converter, LevelConverter) and is_number_type(cells.type)
        if place in self._verbatim or is_code:
            cells = as_text(cells)
        if cells.type != pa.string() or converter is None:
            return as_values(cells)
        unusable = {} if place in self._verbatim else batch.unusable.get(place, {})
        if not unusable:
            return converter.convert(cells, batch.stored.get(place), batch.lines)
        is_bad = np.isin(batch.lines, list(unusable))
        rest, values = batch.only(~is_bad), np.empty(len(batch), object)
        converted = converter.convert(rest.cells[place], rest.stored.get(place), rest.lines)
        values[~is_bad] = np.asarray(converted, object)
        values[is_bad] = [
            converter.unreadable(line, unusable[line], unusable[line].fault)
            for line in batch.lines[is_bad].tolist()
        ]
        return values


def _is_empty(cells: pa.Array, column: Column | None) -> bool:
    """Whether every cell is missing. A level of the model is not, however it is spelt."""
    if cells.type == pa.float16():  # in which Arrow 18 cannot look for NaN
        cells = cells.cast(pa.float32())
    if cells.type != pa.string():
        return bool(mask(cells.is_null(nan_is_null=True)).all())
    texts = pc.utf8_trim_whitespace(cells.drop_null())
    if not mask(pc.is_in(pc.ascii_lower(texts), pa.array(sorted(MISSING)))).all():
        return False
    if column is None or not column.is_text:
        return True
    try:
        return all(CellCoder(column).level_code(t) == UNSEEN for t in texts.unique().to_pylist())
    except BadCell:
        return False
