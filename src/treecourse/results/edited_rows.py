"""Writing new values into users' own rows, keeping their labels and types."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from treecourse.actions.changes import Change
from treecourse.actions.space import differs
from treecourse.arrays import Floats, builtin
from treecourse.tables.frames import Row, as_row
from treecourse.tables.schema import Schema


def edited_row(schema: Schema, given: Any, changes: Mapping[str, Change]) -> pd.Series:
    row = _as_series(schema, as_row(given, "the row", schema.names))
    cells = np.array(row.tolist(), object) if row.dtype != object else row.to_numpy(copy=True)
    labels = schema.labels(row)
    for name, change in changes.items():
        place = row.index.get_loc(labels[schema.index(name)])
        cells[place] = _in_type_of(cells[place], change.after)
    edited = pd.Series(cells, index=row.index, name=row.name, dtype=object)
    return _narrowed(edited, row.dtype, any(column.probes for column in schema.columns))


def copies_of(schema: Schema, row: Row, index: pd.Index) -> pd.DataFrame:
    """A frame that repeats the row."""
    if isinstance(row, pd.DataFrame):
        return row.iloc[[0] * len(index)].set_axis(index)
    own = _as_series(schema, row)
    if own.dtype.kind in "biuf" and isinstance(own.dtype, np.dtype):  # no types to infer
        return pd.DataFrame(np.tile(own.to_numpy(), (len(index), 1)), index, own.index, copy=False)
    return pd.DataFrame([own] * len(index), index)


def edited_frame(
    schema: Schema, given: pd.DataFrame, before: Floats, after: Floats
) -> pd.DataFrame:
    frame, changed, labels = given.copy(), differs(before, after), schema.labels(given)
    for index in np.flatnonzero(changed.any(axis=0)).tolist():
        column = frame[labels[index]]
        cells = column.to_numpy(object, copy=True)
        for row in np.flatnonzero(changed[:, index]):
            cells[row] = _in_type_of(cells[row], schema.decode_value(index, after[row, index]))
        frame[labels[index]] = _narrowed(
            pd.Series(cells, frame.index, object), column.dtype, bool(schema.columns[index].probes)
        )
    return frame


def _as_series(schema: Schema, given: Any) -> pd.Series:
    if isinstance(given, pd.Series):
        return given
    if isinstance(given, pd.DataFrame):
        cells = [column.iloc[0] for _, column in given.items()]
        row = pd.Series(cells, index=given.columns, name=given.index[0], dtype=object)
        return _narrowed(row, given.iloc[0].dtype)
    if isinstance(given, Mapping):
        return pd.Series(dict(given), dtype=object)
    return pd.Series(given, index=list(schema.names))


def _in_type_of(old: Any, new: Any) -> Any:
    """A new number as a bool, an integer or a float, like the old one, where that loses nothing."""
    if isinstance(new, str):
        return new
    if isinstance(old, bool | np.bool_) and new in (0, 1):
        return bool(new)
    if isinstance(old, int | np.integer) and float(new).is_integer():
        return int(new)
    return float(new) if isinstance(old, float | np.floating) else new


def _narrowed(cells: pd.Series, dtype: Any, is_probed: bool = False) -> pd.Series:
    """Cells as `dtype`, or as a wider type where that would alter one of them."""
    if dtype == np.dtype(object):
        return cells
    if is_probed and dtype in (np.float32, np.float16):  # the plan holds as the pipeline rounds it
        return cells.astype(dtype)
    if isinstance(dtype, pd.CategoricalDtype):
        new = [level for level in cells.dropna().unique() if level not in dtype.categories]
        levels = dtype.categories.append(pd.Index(new)) if new else dtype.categories
        return cells.astype(pd.CategoricalDtype(levels, dtype.ordered))
    known = cells.notna().to_numpy()
    wanted = [builtin(cell) for cell in cells[known]]
    for candidate in (dtype, np.int64, np.float64):
        try:
            narrowed = cells.astype(candidate)
        except (TypeError, ValueError, OverflowError):
            continue
        if narrowed[known].tolist() == wanted:
            return narrowed
    return cells
