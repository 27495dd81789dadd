"""Checking users' numeric and yes/no options."""

import math
import sys
from numbers import Real

import numpy as np

from treecourse.errors import OptionError


def checked_number(name: str, value: object, low: float = 0, high: float = math.inf) -> float:
    number = _as_float(value)
    if not (low <= number <= high and math.isfinite(number)):
        raise OptionError(f"{name} must be a number {_range(low, high)}, not {value!r:.40}.")
    return number


def checked_limit(name: str, value: object) -> float | None:
    """A number of at least 0; None for no limit, which infinity means too."""
    return None if value is None or _as_float(value) == math.inf else checked_number(name, value)


def checked_count(name: str, value: object, low: int = 1, high: float = math.inf) -> int:
    number = _as_float(value)
    if not (low <= number <= high and number.is_integer()):
        raise OptionError(f"{name} must be a whole number {_range(low, high)}, not {value!r:.40}.")
    return value if isinstance(value, int) else int(number)


def checked_flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise OptionError(f"{name} must be True or False, not {value!r:.40}.")
    return bool(value)


def _as_float(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        return math.nan
    if isinstance(value, int) and abs(value) > sys.float_info.max:
        return math.inf if value > 0 else -math.inf
    return float(value)


def _range(low: float, high: float) -> str:
    return f"of at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
