"""Results in JSON's own types."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

Data = Mapping[str, Any]  # a result, or a part of one, as dictionaries, lists and values

RESULT_VERSION = 1

_PLAIN, _FLOATS = {str, int, bool}, (float, np.floating)


def result_dict(kind: str, fields: Data, notes: Sequence[str]) -> dict[str, Any]:
    """What a result's `to_dict` gives."""
    heading = {"format": f"treecourse-{kind}", "version": RESULT_VERSION}
    return {**heading, **strict(fields), "notes": list(notes)}


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """A dictionary for each row, with its label under the name of the index."""
    return table.reset_index().to_dict("records")


def strict(value: Any) -> Any:
    """A missing value becomes None, infinity "inf" or "-inf", and any other object its text."""
    if value is None or type(value) in _PLAIN:
        return value
    if isinstance(value, _FLOATS):
        number = float(value) + 0.0  # never -0.0
        return number if math.isfinite(number) else None if math.isnan(number) else str(number)
    if type(value) is dict or isinstance(value, Mapping):
        return {str(key): strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [strict(item) for item in value]
    if isinstance(value, np.integer | np.bool_):
        return strict(value.item())  # NumPy counts a time span as an integer
    if isinstance(value, int):
        return int(value)
    return None if pd.isna(value) is True else str(value)
