"""Cells as a file holds them, before any is taken for a number."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treecourse.arrays import Bools, Longs
from treecourse.errors import DataError

MAX_COLUMNS = 20_000


class Stored(str):
    """The digits of a cell that its file stores as a number, so that its point is a decimal one."""


class Unusable(str):
    """The text of a cell that its file marks as holding no value, whatever the column."""

    fault: str  # the end of a sentence


@dataclass(frozen=True)
class CellBatch:
    cells: list[pa.Array]  # per column; text, except in Parquet
    lines: Longs  # where each row stands in the file, from 1
    faults: Mapping[int, str] = field(default_factory=dict)  # by line: why it is no proper row
    stored: Mapping[int, Bools] = field(default_factory=dict)  # by column: the Stored cells
    unusable: Mapping[int, Mapping[int, Unusable]] = field(default_factory=dict)  # column, line

    def __len__(self) -> int:
        return len(self.lines)

    def row(self, place: int) -> list[str]:
        return [cells[place].as_py() or "" for cells in self.cells]

    def only(self, keep: Bools) -> "CellBatch":
        if keep.all():
            return self
        cells = [column.filter(keep) for column in self.cells]
        stored = {column: marks[keep] for column, marks in self.stored.items()}
        return CellBatch(cells, self.lines[keep], self.faults, stored, self.unusable)

    def faulty(self) -> Bools:
        return np.isin(self.lines, list(self.faults))

    def without_empty_rows(self) -> "CellBatch":
        empty = ~self.faulty()
        for cells in self.cells:
            if not empty.any():
                break
            empty &= mask(pc.equal(pc.utf8_trim_whitespace(cells), ""), nulls=True)
        return self.only(~empty)


@dataclass(frozen=True)
class Source:
    """A table in one format, which can be gone through more than once."""

    name: str  # for messages
    labels: list[str]
    batches: Callable[[], Iterator[CellBatch]]
    unit: str = "line"
    delimiter: str | None = None
    is_typed: bool = False  # whether each column declares its type

    def place(self, line: int) -> str:
        return f"{self.name}, {self.unit} {line}"


def batch_of_rows(
    rows: Sequence[Sequence[str]], lines: Sequence[int], width: int, faults: Mapping[int, str]
) -> CellBatch:
    """Rows of text as a batch, each cut or padded to `width`."""
    padded = (row if len(row) == width else [*row, *[""] * width][:width] for row in rows)
    columns = list(zip(*padded, strict=True)) or [()] * width
    stored, unusable = {}, {}
    for place, column in enumerate(columns):
        kinds = set(map(type, column))
        if Stored in kinds:
            stored[place] = np.array([type(cell) is Stored for cell in column])
        if any(issubclass(kind, Unusable) for kind in kinds):
            pairs = zip(lines, column, strict=True)
            unusable[place] = {line: cell for line, cell in pairs if isinstance(cell, Unusable)}
    cells = [pa.array(column, pa.string()) for column in columns]
    return CellBatch(cells, np.array(lines, np.int64), faults, stored, unusable)


def mask(answers: pa.Array, nulls: bool = False) -> Bools:
    return answers.fill_null(nulls).to_numpy(zero_copy_only=False)


def check_width(width: int, name: str) -> None:
    if width > MAX_COLUMNS:
        raise DataError(f"{name} has {width:,} columns; the limit is {MAX_COLUMNS:,}.")
