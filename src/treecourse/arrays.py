"""The array types that kernels take, and conversions to and from them."""

import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Bools = NDArray[np.bool_]

LARGEST = sys.float_info.max


def builtin(value: Any) -> Any:
    """Python's own number or string in place of NumPy's."""
    return value.item() if isinstance(value, np.generic) else value


def floats(values: ArrayLike) -> Floats:
    return _plain(values, np.float64)


def ints(values: ArrayLike) -> Ints:
    return _plain(values, np.int32)


def bools(values: ArrayLike) -> Bools:
    return _plain(values, np.bool_)


def _plain(values: ArrayLike, dtype: type) -> np.ndarray:
    """Read-only and strided arrays would each compile another version of a kernel."""
    array: np.ndarray = np.asarray(np.asarray(values), dtype, order="C")
    return array if array.flags.writeable else array.copy()


def offsets(lengths: ArrayLike) -> Ints:
    """Where each of several ragged lists starts in their concatenation, plus the end."""
    return ints(np.concatenate([[0], np.cumsum(lengths)]))
