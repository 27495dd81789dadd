"""Rows and tables of any library, in the few forms that the rest of the package reads.

Whatever has names keeps them. Only arrays and plain sequences are matched by position.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from treecourse.errors import DataError

NamedRow: TypeAlias = Mapping[Any, Any] | pd.Series
Row: TypeAlias = NamedRow | pd.DataFrame | np.ndarray  # a frame has one row, an array one axis


def as_frame(table: Any, what: str, names: Sequence[str] | None = None) -> pd.DataFrame:
    """Any table as a pandas frame. An array's columns take `names`, or else are numbered."""
    frame = named_frame(table, names or ())
    if frame is not None:
        return frame
    is_list = isinstance(table, list | tuple)
    if is_list and not table:
        return pd.DataFrame(np.empty((0, len(names or ()))), columns=names)
    array = _as_array(table)
    if array.ndim != 2:
        raise DataError(
            f"{what[0].upper()}{what[1:]} must be a data frame, a 2-D array or a list of rows, "
            f"not {_described(table)}."
        )
    if names is not None:
        _check_width(array.shape[1], names, what)
    return pd.DataFrame(array.tolist() if is_list else array, columns=names, copy=False)


def as_row(row: Any, what: str, names: Sequence[str]) -> Row:
    """Any single row, with its own labels or else as an array as long as `names`."""
    if (named := _named_row(row, names)) is not None:
        return named
    if (frame := named_frame(row, names)) is not None:
        if len(frame) != 1:
            raise DataError(f"Expected one row, but got a frame of {len(frame)} rows.")
        return frame
    cells = _as_array(row)
    if cells.ndim == 2 and len(cells) == 1:
        cells = cells[0]
    if cells.ndim != 1:
        raise DataError(
            "A row must be a Series, a mapping, a record, a one-row frame or a flat array, "
            f"not {_described(row)}."
        )
    _check_width(len(cells), names, what)
    return cells


def is_row(data: Any) -> bool:
    """Whether this is a single row, where a table may be given too."""
    if isinstance(data, np.ndarray) and not data.dtype.names:
        return data.ndim == 1
    if isinstance(data, list | tuple) and data and all(map(_is_cell, data)):
        return True
    return _named_row(data, ()) is not None


def in_pandas(data: Any) -> Any:
    """Another library's frame or column as pandas's. Anything else comes back as it is."""
    kind = type(data)  # some frames answer any attribute of their own with a column
    if isinstance(data, pd.DataFrame | pd.Series):
        return data
    if hasattr(kind, "to_pandas"):  # Arrow, Polars and most others
        return data.to_pandas()
    for method in ("collect", "compute"):  # a lazy frame
        if hasattr(kind, method):
            return in_pandas(getattr(data, method)())
    if hasattr(kind, "__arrow_c_stream__"):
        import pyarrow as pa

        return pa.table(data).to_pandas()
    if hasattr(data, "columns") and np.ndim(data) == 2:
        return pd.DataFrame(np.asarray(data), columns=list(data.columns)).infer_objects()
    return data


def named_frame(table: Any, names: Sequence[str] = ()) -> pd.DataFrame | None:
    """A table that names its columns, as a pandas frame. None for anything else."""
    table = in_pandas(table)
    if isinstance(table, pd.DataFrame):
        return table
    if isinstance(table, np.ndarray):
        has_fields = table.dtype.names and table.ndim == 1
        return _of_columns({n: table[n] for n in table.dtype.names or ()}) if has_fields else None
    if isinstance(table, Mapping):
        return _of_columns(table) if _holds_columns(table) else None
    return _of_rows(list(table), names) if isinstance(table, list | tuple | pd.Series) else None


def _named_row(row: Any, names: Sequence[str]) -> NamedRow | None:
    kind = type(row)
    if isinstance(row, pd.Series):
        return row
    if hasattr(kind, "as_py"):  # an Arrow struct, whose own values are Arrow's too
        return _named_row(row.as_py(), names)
    if isinstance(row, Mapping):
        return None if _holds_columns(row) else row
    if isinstance(row, np.ndarray | np.void):
        fields = row.dtype.names if row.ndim == 0 else None
        return dict(zip(fields, row.tolist(), strict=True)) if fields else None
    if isinstance(row, Sequence) and hasattr(row, "_fields"):
        fields = row._fields
        return None if _is_positional(fields, names) else dict(zip(fields, row, strict=True))
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(row, field.name) for field in dataclasses.fields(kind)}
    if isinstance(row, SimpleNamespace):
        return vars(row)
    for method in ("model_dump", "asDict"):  # pydantic and Spark
        if hasattr(kind, method):
            return dict(getattr(row, method)())
    if hasattr(kind, "keys") and not hasattr(row, "columns"):  # a database's row
        labels = list(row.keys())  # a join may repeat one, which a Series can show
        return pd.Series([row[label] for label in labels], labels, object)
    return None


def _is_positional(fields: Sequence[str], names: Sequence[str]) -> bool:
    """pandas numbers the fields whose names are not identifiers, so only their order is left.

    That order counts unless one of the other fields shows it to be wrong.
    """
    is_numbered = bool(names) and any(field.startswith("_") for field in fields)
    return is_numbered and all(names.index(f) == at for at, f in enumerate(fields) if f in names)


def _is_cell(value: Any) -> bool:
    return pd.api.types.is_scalar(value) and not isinstance(value, np.void)


def _holds_columns(mapping: Mapping[Any, Any]) -> bool:
    return len(mapping) > 0 and all(map(is_list_like, mapping.values()))


def _of_columns(columns: Mapping[Any, Any]) -> pd.DataFrame:
    try:
        return pd.DataFrame(dict(columns))
    except (ValueError, TypeError) as error:
        raise DataError(f"These columns do not make a table: {error}.") from None


def _of_rows(rows: Sequence[Any], names: Sequence[str]) -> pd.DataFrame | None:
    named = [_named_row(row, names) for row in rows]
    records = [dict(row) for row in named if row is not None]
    if records and len(records) < len(rows):
        place = [row is None for row in named].index(True)
        raise DataError(f"Row {place + 1} has no names for its values, though other rows have.")
    return pd.DataFrame(records) if records else None


def _as_array(data: Any) -> np.ndarray:
    if isinstance(data, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(data), np.nan, data.data.astype(object))
    # Left to itself, NumPy would turn the numbers of a mixed list into text.
    return np.array(data, object) if isinstance(data, list | tuple) else np.asarray(data)


def _check_width(width: int, names: Sequence[str], what: str) -> None:
    if width != len(names):
        raise DataError(
            f"The model reads {len(names)} columns, but there are {width} in {what}. "
            "An array is matched by position; a data frame is matched by name."
        )


def _described(data: object) -> str:
    shape = getattr(data, "shape", None)
    return f"a {type(data).__name__}" + ("" if shape is None else f" of shape {shape}")
