"""Columns whose file declares their type, as text or as values.

Whole numbers above 2^53 that the model does not read stay text, where a float would lose their last
digits. Bytes are UTF-8 text, with any other byte escaped, and a UUID is its usual text. Dates,
lists, maps and structs are carried along; where the model needs a number, the row is an error.
"""

from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from treecourse.arrays import Bools
from treecourse.tables.reading.raw_cells import mask

# Impala, Hive and older Spark store text as bytes, without saying so.
_TEXT_TYPES = (
    pa.large_string(),
    pa.string_view(),
    pa.binary(),
    pa.large_binary(),
    pa.binary_view(),
)


def as_text(cells: pa.Array) -> pa.Array:
    """Each value as one would write it, to its last digit. Lists and the like stay as they are."""
    kind = cells.type
    if pa.types.is_nested(kind):
        return cells
    if isinstance(kind, pa.ExtensionType) or pa.types.is_duration(kind):
        return _each(cells.to_pandas().dropna(), str, ~mask(cells.is_null()))
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        present = ~mask(cells.is_null(nan_is_null=True))
        return _each(cells.filter(present).cast(pa.string()).to_pylist(), _in_full, present)
    return cells.cast(pa.string())


def as_values(cells: pa.Array) -> Any:
    if pa.types.is_decimal(cells.type):  # through text, which rounds to the nearest float
        cells = cells.cast(pa.string()).cast(pa.float64())
    try:
        return cells.to_pandas()
    except (ValueError, OverflowError):  # a date or time that Python cannot hold
        if pa.types.is_nested(cells.type):
            return pd.Series(cells, dtype=pd.ArrowDtype(cells.type))
        return cells.cast(pa.string()).to_pandas()


def is_number_type(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def outgrows_floats(cells: pa.Array) -> bool:
    """Whether these exact numbers are too long for a float to tell one from the next."""
    if not (pa.types.is_integer(cells.type) or pa.types.is_decimal(cells.type)):
        return False
    return any(abs(end or 0) > 2**53 for end in pc.min_max(cells).as_py().values())


def with_plain_text(cells: pa.Array) -> pa.Array:
    """One type for all the ways of storing text."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    extension = getattr(cells.type, "extension_name", None)
    if extension == "arrow.uuid":
        return _each(cells.drop_null().to_pylist(), str, ~mask(cells.is_null()))
    if extension == "arrow.json":
        cells = cells.storage
    if cells.type in _TEXT_TYPES or pa.types.is_fixed_size_binary(cells.type):
        try:
            return cells.cast(pa.string())
        except pa.ArrowInvalid:  # true bytes, such as a hash
            return _each(cells.drop_null().to_pylist(), _escaped, ~mask(cells.is_null()))
    return cells


def _each(values: Iterable[Any], spell: Callable[[Any], str], present: Bools) -> pa.Array:
    texts = np.full(len(present), None, object)
    texts[present] = [spell(value) for value in values]
    return pa.array(texts, pa.string())


def _in_full(number: str) -> str:
    digits = f"{Decimal(number):f}"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


def _escaped(value: bytes) -> str:
    return value.decode(errors="backslashreplace")
