"""Finding the exact float64 at which a library's comparison turns."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from treecourse.arrays import Bools, Floats, floats

LARGEST_FLOAT32 = float(np.finfo(np.float32).max)

_SIGN = np.uint64(1 << 63)
_PROBES_PER_CALL = 1024


def as_float32(values: ArrayLike) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        return np.asarray(values, np.float32)


def below(values: ArrayLike) -> Floats:
    with np.errstate(over="ignore"):
        return np.nextafter(np.asarray(values, np.float64), -np.inf)


def above(values: ArrayLike) -> Floats:
    with np.errstate(over="ignore"):
        return np.nextafter(np.asarray(values, np.float64), np.inf)


def cut_for_float32_at_most(thresholds: ArrayLike) -> Floats:
    """The cut T for which `x <= T` says the same as `float32(x) <= threshold`."""
    nearest = as_float32(thresholds)
    too_high = nearest > np.asarray(thresholds, np.float64)
    return _last_rounding_to(np.where(too_high, _float32_towards(nearest, -np.inf), nearest))


def cut_for_float32_under(thresholds: ArrayLike) -> Floats:
    """The cut T for which `x <= T` says the same as `float32(x) < float32(threshold)`."""
    return _last_rounding_to(_float32_towards(as_float32(thresholds), -np.inf))


def _float32_towards(values: NDArray[np.float32], limit: float) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        return np.nextafter(values, np.float32(limit))


def _last_rounding_to(values: NDArray[np.float32]) -> Floats:
    # Rounding treats infinity as if it stood at 2**128.
    own, following = (
        np.clip(ends.astype(np.float64), -(2.0**128), 2.0**128)
        for ends in (values, _float32_towards(values, np.inf))
    )
    middle = (own + following) / 2
    last = np.where(as_float32(middle) > values, below(middle), middle)
    return np.where(values == np.inf, np.inf, last)


def last_holding(test: Callable[[Floats], Bools], low: ArrayLike, high: ArrayLike) -> Floats:
    """For each pair, the last float that passes a test which holds at `low` and fails at `high`.

    The test takes and gives [pairs, probes]. With few pairs each call probes many floats.
    """
    first, end = _rank(low), _rank(high)
    pairs = np.arange(len(first))
    n_probes = max(1, _PROBES_PER_CALL // max(1, len(first)))
    multiples = np.arange(1, n_probes + 1, dtype=np.uint64)
    while (end - first > 1).any():
        gap = (end - first)[:, None]
        stride = np.maximum(gap // np.uint64(n_probes + 1), np.uint64(1))
        probes = first[:, None] + np.minimum(stride * multiples, gap - np.uint64(1))
        passed = np.logical_and.accumulate(test(_unrank(probes)), axis=1).sum(axis=1)
        ladder = np.column_stack([first, probes, end])
        first, end = ladder[pairs, passed], ladder[pairs, passed + 1]
    return _unrank(first) + 0.0  # never a negative zero


def floats_between(low: Floats, high: Floats, count: int) -> Floats:
    """[pairs, count] floats that part each range into runs of about equally many floats."""
    first, gap = _rank(low)[:, None], (_rank(high) - _rank(low))[:, None]
    stride = np.maximum(gap // np.uint64(count + 1), np.uint64(1))
    return _unrank(first + np.minimum(stride * np.arange(1, count + 1, dtype=np.uint64), gap)) + 0.0


def _rank(values: ArrayLike) -> NDArray[np.uint64]:
    bits = floats(values).view(np.uint64)
    return np.where(bits >= _SIGN, ~bits, bits | _SIGN)


def _unrank(ranks: NDArray[np.uint64]) -> Floats:
    return np.where(ranks >= _SIGN, ranks ^ _SIGN, ~ranks).view(np.float64)
