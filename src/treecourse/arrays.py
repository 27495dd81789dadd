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


# Read-only and strided arrays would each compile another version of a kernel.
def floats(values: ArrayLike) -> Floats:
    return np.require(np.asarray(values), np.float64, ["C", "W"])


def ints(values: ArrayLike) -> Ints:
    return np.require(np.asarray(values), np.int32, ["C", "W"])


def bools(values: ArrayLike) -> Bools:
    return np.require(np.asarray(values), np.bool_, ["C", "W"])


def offsets(lengths: ArrayLike) -> Ints:
    """Where each of several ragged lists starts in their concatenation, plus the end."""
    return ints(np.concatenate([[0], np.cumsum(lengths)]))
