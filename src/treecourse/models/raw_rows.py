"""Users' own cells, on their way to a model object.

They are read apart from `Schema.encode`, so that a fault in one reading shows against the other.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from treecourse.arrays import Bools, Floats, Longs, floats
from treecourse.columns import UNSEEN, Column
from treecourse.models.pipelines.held_types import is_narrow
from treecourse.models.pipelines.steps import Cells
from treecourse.notes import warn
from treecourse.tables.cells import CellCoder, is_missing
from treecourse.tables.frames import Row
from treecourse.tables.names import locate_columns, quoted
from treecourse.tables.schema import UNSEEN_LABEL


@dataclass(frozen=True, eq=False)
class RawRows:
    """A column of text holds labels, and any other holds numbers. A gap is NaN."""

    columns: Sequence[Column]
    cells: dict[str, Cells]  # by the name of the column
    categories: dict[str, pd.CategoricalDtype]  # of the columns that were pandas categories

    @classmethod
    def of(cls, columns: Sequence[Column], table: "pd.DataFrame | RawRows") -> "RawRows":
        if isinstance(table, RawRows):
            return table
        cells, categories = {}, {}
        for column, place in zip(columns, _places(columns, table.columns.tolist()), strict=True):
            own = table.iloc[:, place]
            if isinstance(own.dtype, pd.CategoricalDtype):
                categories[column.name] = own.dtype
            as_held = None if isinstance(own.dtype, np.dtype) else object
            cells[column.name] = _read(column, own.to_numpy(as_held))
        return cls(columns, cells, categories)

    @classmethod
    def of_row(cls, columns: Sequence[Column], row: Row) -> "RawRows":
        """Like `of`, without the cost of building a frame."""
        if isinstance(row, pd.DataFrame):
            labels, values = row.columns.tolist(), row.to_numpy()[0]
        elif isinstance(row, pd.Series):
            labels, values = row.index.tolist(), row.to_numpy()
        elif isinstance(row, Mapping):
            labels, values = list(row), np.fromiter(row.values(), object, len(row))
        else:
            labels, values = [column.name for column in columns], row
        own = zip(columns, values[_places(columns, labels), None], strict=True)
        is_read = values.dtype == np.float64  # as most rows of a frame of numbers are
        cells = {c.name: cell if is_read and not c.is_text else _read(c, cell) for c, cell in own}
        return cls(columns, cells, {})

    def __len__(self) -> int:
        return len(self.cells[self.columns[0].name])

    def take(self, rows: Longs) -> "RawRows":
        return replace(self, cells={name: cells[rows] for name, cells in self.cells.items()})

    def plus(self, other: "RawRows") -> "RawRows":
        cells = {name: np.concatenate([own, other.cells[name]]) for name, own in self.cells.items()}
        return replace(self, cells=cells)

    @property
    def narrow_types(self) -> list[str]:
        """The types among the cells that a library may compute in float32."""
        return sorted(map(str, filter(is_narrow, {cells.dtype for cells in self.cells.values()})))

    def widened(self) -> "RawRows":
        wide = {name: floats(c) for name, c in self.cells.items() if is_narrow(c.dtype)}
        return replace(self, cells=self.cells | wide)

    def edited(self, before: Floats, after: Floats) -> "RawRows":
        """With the planned cells replaced, and every other cell as it was given."""
        changed = (before != after) & ~(np.isnan(before) & np.isnan(after))
        cells = dict(self.cells)
        for index in np.flatnonzero(changed[:, : len(self.columns)].any(axis=0)).tolist():
            column, rows = self.columns[index], changed[:, index]
            cells[column.name] = _with_values(column, cells[column.name], rows, after[rows, index])
        return replace(self, cells=cells)


def _places(columns: Sequence[Column], labels: list[Hashable]) -> list[int]:
    names = [column.name for column in columns]
    exact = {label: place for place, label in enumerate(labels)}
    if all(name in exact for name in names):
        return [exact[name] for name in names]
    if labels == list(range(len(names))) and not all(map(str.isdigit, names)):
        return list(range(len(names)))
    return locate_columns(names, labels, "the applicants")


def _read(column: Column, cells: Cells) -> Cells:
    if column.is_text:
        return _labels(column, cells.tolist())
    if is_narrow(cells.dtype):
        return cells
    try:
        return cells.astype(np.float64, copy=False)
    except (TypeError, ValueError):  # such as "TRUE", or pandas' NA
        return floats(list(map(CellCoder(column).encode, cells.tolist())))


def _labels(column: Column, cells: list[Any]) -> Cells:
    """The cells as they are, but for other spellings of a gap or of a level."""
    levels = column.levels or ()
    unknown = set(cells).difference(levels)
    spelt: dict[Any, Any] = {cell: math.nan for cell in unknown if is_missing(cell)}
    if others := unknown - spelt.keys():
        coder = CellCoder(column)
        codes = {cell: coder.level_code(cell) for cell in others}
        spelt |= {cell: levels[int(code)] for cell, code in codes.items() if code != UNSEEN}
        if texts := [
            cell for cell in others if isinstance(cell, str) and isinstance(spelt.get(cell), str)
        ]:
            warn(
                f"{quoted(min(texts))} in {column.name!r} is read as {quoted(spelt[min(texts)])}, "
                "but the model's own predict tells the two apart. Plans hold for the second."
            )
    return np.fromiter(map(spelt.get, cells, cells), object, len(cells))


def _with_values(column: Column, cells: Cells, rows: Bools, values: Floats) -> Cells:
    if column.is_text:
        labels = np.array([*(column.levels or ()), math.nan, UNSEEN_LABEL], object)  # UNSEEN is -1
        values = labels[np.where(np.isnan(values), -2, values).astype(np.int64)]
    elif is_narrow(cells.dtype):
        with np.errstate(all="ignore"):
            if (values.astype(cells.dtype) != values).any():
                cells = floats(cells)
    cells = cells.copy()
    cells[rows] = values
    return cells
