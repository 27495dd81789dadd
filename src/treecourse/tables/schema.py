"""Between users' tables and the float matrix that a forest reads."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treecourse.arrays import LARGEST, Bools, Floats, Longs, builtin
from treecourse.columns import UNSEEN, Column, Level, as_level
from treecourse.errors import DataError, suggestion
from treecourse.tables.cells import BadCell, CellCoder, Unreadable, is_missing
from treecourse.tables.frames import Row, as_frame, as_row
from treecourse.tables.names import locate_columns, match_name

UNSEEN_LABEL = "(a category that the model has not seen)"

_NUMERIC_KINDS = "biuf"
_MOST_LAYOUTS = 64


class Encoded(NamedTuple):
    values: Floats  # [rows, columns]; a bad cell is NaN
    errors: dict[int, str]  # row position: why the row cannot be scored


class Schema:
    """The columns that a model reads, in its order."""

    optional: frozenset[str] = frozenset()  # those that a table may leave out

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = tuple(columns)
        self.names = tuple(column.name for column in self.columns)
        self._index = {name: index for index, name in enumerate(self.names)}
        self._header = pd.Index(self.names)
        self._coders = [CellCoder(column) for column in self.columns]
        self._text = [index for index, column in enumerate(self.columns) if column.is_text]
        self._low = np.array([max(column.low, -LARGEST) for column in self.columns])
        self._high = np.array([min(column.high, LARGEST) for column in self.columns])
        self._allows_missing = np.array([column.allows_missing for column in self.columns], bool)
        self._listed = [
            index
            for index, coder in enumerate(self._coders)
            if coder.column.is_text or coder.only_known
        ]
        self._probes = list(dict.fromkeys(one for column in columns for one in column.probes))
        self._layouts: dict[tuple[Hashable, ...], Longs] = {}

    def __reduce__(self) -> tuple[type["Schema"], tuple[tuple[Column, ...]]]:
        return Schema, (self.columns,)

    def __len__(self) -> int:
        return len(self.columns)

    def index(self, name: str) -> int:
        """The position of a column, named exactly or in another letter case."""
        match = name if name in self._index else match_name(name, self.names)
        if match is None:
            raise DataError(f"The model has no feature {name!r}.{suggestion(name, self.names)}")
        return self._index[match]

    def labels(
        self, table: pd.DataFrame | pd.Series, what: str = "the applicants"
    ) -> list[Hashable]:
        """The table's (or row's) own label for each column."""
        own = tuple(table.keys())
        return [own[place] for place in self._places(own, what)]

    def frame(self, table: Any, what: str = "the applicants") -> pd.DataFrame:
        """Any table as a pandas frame. An array takes the schema's names."""
        return as_frame(table, what, self.names)

    def row(self, row: Any, what: str = "the row") -> Row:
        """Any single row, as `frame` gives a table."""
        return as_row(row, what, self.names)

    def encode(self, table: Any, what: str = "the applicants") -> Encoded:
        """Encode any table: by name, or an array by position."""
        table = self.frame(table, what)
        table = table.iloc[:, self._places_in(table.columns, what)]
        values = np.empty((len(table), len(self)))
        errors: dict[int, str] = {}
        for index, (_, cells) in enumerate(table.items()):
            values[:, index] = self._encode_column(index, cells, errors)
        if self._probes:
            errors |= self._disputes(values, lambda index: table.iloc[:, index].to_numpy(object))
        return Encoded(values, dict(sorted(errors.items())))

    def encode_row(self, row: Any, what: str = "the row") -> Floats:
        """Encode any single row: by name, or an array by position. Raises DataError."""
        cells = self._cells_of(row, what)
        values = np.full(len(self), math.nan)
        try:
            values = self._encode_cells(cells)
        finally:  # a label that is refused here may be one that the steps take
            if self._probes and (found := self._disputes(values[None], lambda i: cells[i, None])):
                raise DataError(found[0]) from None
        return values

    def _disputes(self, values: Floats, given: Callable[[int], np.ndarray]) -> dict[int, str]:
        """The rows with a value that a probed step treats otherwise than our table of it does."""
        cells = {name: values[:, index] for index, name in enumerate(self.names)}
        unknown = {}
        for index in self._text:
            labels, unlisted = np.full(len(values), math.nan, object), ~(values[:, index] >= 0)
            if unlisted.any():
                labels[unlisted] = list(map(self._coders[index].new_label, given(index)[unlisted]))
            for level in self.columns[index].named_levels:  # the probe has not met these either
                labels[values[:, index] == self._coders[index].level_code(level)] = level
            cells[self.names[index]] = labels
            if self._coders[index].only_known:
                unknown[self.names[index]] = cells.pop(self.names[index])
        errors: dict[int, str] = {}
        for probe in self._probes:
            for name, wrong, is_taken in probe.misjudged(cells, unknown):
                own = (cells | unknown)[name]
                for row in np.flatnonzero(pd.Series(own).isin(wrong)).tolist():
                    cell = f"{builtin(own[row])!r} in {name!r}"
                    errors[row] = (
                        f"The pipeline treats {cell} unlike the values on which it was probed. "
                        "Add a row with it to the reference."
                        if is_taken
                        else f"The pipeline raises an error on {cell}."
                    )
        return errors

    def _encode_cells(self, cells: np.ndarray) -> Floats:
        try:
            if _is_numeric(cells):
                values = cells.astype(np.float64)
                if self._scorable(values, slice(None)).all():
                    for index in self._listed:
                        values[index] = self._coders[index].encode(cells[index].item())
                    return values
            pairs = zip(self._coders, cells.tolist(), strict=True)
            return np.array([coder.encode(cell) for coder, cell in pairs], np.float64)
        except BadCell as error:
            raise DataError(str(error)) from None

    def decode(self, values: Floats, like: pd.DataFrame | None = None) -> pd.DataFrame:
        """Rows under the schema's names. An unseen category takes its label from `like`."""
        values = np.atleast_2d(np.asarray(values, np.float64))
        if not self._text:
            return pd.DataFrame(values, columns=self._header, copy=True)
        data: dict[str, Any] = dict(zip(self.names, values.T, strict=True))
        for index in self._text:
            codes, levels = values[:, index], self.columns[index].levels or ()
            labels = np.array([*levels, math.nan, UNSEEN_LABEL], object)  # UNSEEN is the last
            cells = labels[np.where(np.isnan(codes), len(levels), codes).astype(np.int64)]
            if like is not None and (unseen := codes == UNSEEN).any():
                place = self._places_in(like.columns, "the applicants")[index]
                cells[unseen] = like.iloc[:, place].to_numpy(object)[unseen]
            data[self.names[index]] = pd.Series(cells, dtype=object, copy=False)
        return pd.DataFrame(data)

    def decode_value(self, index: int, value: float) -> Level:
        """The level that a value stands for, or else the number itself (NaN if missing)."""
        column, value = self.columns[index], float(value)
        if column.levels is None or math.isnan(value):
            return value
        if column.is_text:
            return UNSEEN_LABEL if value == UNSEEN else column.levels[int(value)]
        return next((level for level in column.levels if level == value), value)

    def _encode_column(self, index: int, cells: pd.Series, errors: dict[int, str]) -> Floats:
        column = self.columns[index]
        if column.is_text or not _is_numeric(cells):
            return self._encode_distinct(index, cells, np.arange(len(cells)), errors)
        values = cells.to_numpy(np.float64, na_value=np.nan, copy=True)
        fine = self._scorable(values, index)
        if self._coders[index].only_known:
            fine &= np.isin(values, column.codes) | np.isnan(values)
        if not fine.all():
            rows = np.flatnonzero(~fine)
            values[rows] = self._encode_distinct(index, cells.iloc[rows], rows, errors)
        return values

    def _encode_distinct(
        self, index: int, cells: pd.Series, rows: Longs, errors: dict[int, str]
    ) -> Floats:
        try:
            which, found = pd.factorize(cells)
            distinct = [*found.tolist(), None]  # a missing cell is numbered -1
        except (TypeError, NotImplementedError):  # a cell holds a list or the like
            which, distinct = np.arange(len(cells)), cells.tolist()
        codes = np.full(len(distinct), np.nan)
        reasons: dict[int, str] = {}
        for number, cell in enumerate(distinct):
            try:
                codes[number] = self._coders[index].encode(cell)
            except BadCell as error:
                reasons[number] = str(error)
        if reasons:
            which = which % len(distinct)
            for place in np.flatnonzero(np.isin(which, list(reasons))):
                errors.setdefault(int(rows[place]), reasons[which[place]])
        return codes[which]

    def _scorable(self, values: Floats, columns: int | slice) -> Bools:
        in_range = (values >= self._low[columns]) & (values <= self._high[columns])
        return in_range | (np.isnan(values) & self._allows_missing[columns])

    def _cells_of(self, row: Any, what: str) -> np.ndarray:
        row = self.row(row, what)
        if isinstance(row, pd.Series):
            return row.to_numpy()[self._places_in(row.index, what)]
        if isinstance(row, Mapping):
            cells = np.fromiter(row.values(), object, len(row))
            return cells[self._places(tuple(row), what)]
        if isinstance(row, pd.DataFrame):
            return row.to_numpy()[0][self._places_in(row.columns, what)]
        return row

    def _places_in(self, labels: pd.Index, what: str) -> Longs:
        return self._places(tuple(labels.tolist()), what)

    def _places(self, labels: tuple[Hashable, ...], what: str) -> Longs:
        places = self._layouts.get(labels)
        if places is None:
            unnamed = labels == tuple(range(len(self))) and not all(map(str.isdigit, self.names))
            found = range(len(self)) if unnamed else locate_columns(self.names, labels, what)
            places = np.array(found, np.int64)
            if len(self._layouts) < _MOST_LAYOUTS:
                self._layouts[labels] = places
        return places


def describe_column(name: str, series: pd.Series) -> Column:
    """The column that some data suggest: a quantity, unless they hold text or are a category."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        return Column(name, tuple(map(as_level, series.cat.categories.tolist())))
    if _is_numeric(series):
        return Column(name)
    try:
        cells = series.dropna().unique().tolist()
    except (TypeError, NotImplementedError):
        raise DataError(f"Column {name!r} holds lists or other nested values.") from None
    levels = {as_level(c) for c in cells if not (is_missing(c) or isinstance(c, Unreadable))}
    if not any(isinstance(level, str) for level in levels):
        return Column(name)
    return Column(name, tuple(sorted(levels, key=lambda level: (isinstance(level, str), level))))


def _is_numeric(cells: np.ndarray | pd.Series) -> bool:
    return cells.dtype.kind in _NUMERIC_KINDS
