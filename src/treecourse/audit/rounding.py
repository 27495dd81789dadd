"""Round numbers, which keep a tally's size bounded and a table readable."""

import math

import numpy as np

from treecourse.arrays import Floats

_SLIVER = 1e-9  # of the last digit, so that 0.1 + 0.2 is not rounded up


def rounded_up(values: Floats, digits: int) -> Floats:
    """The least number of so many significant digits that is not below each value."""
    usable = np.isfinite(values) & (np.abs(values) > 1e-290)
    safe = np.where(usable, values, 1.0)
    places = digits - 1 - np.floor(np.log10(np.abs(safe)))
    up, down = 10.0 ** np.maximum(places, 0), 10.0 ** np.maximum(-places, 0)
    return np.where(usable, np.ceil(safe * up / down - _SLIVER) * down / up, values)


def round_steps(top: float, most: int, least_step: float = 0.0) -> list[float]:
    """From 0 to at least `top`, in at most `most` steps of 1, 2 or 5 times a power of ten."""
    rough = max((top or 1.0) / most, least_step)
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(size * unit for size in (1, 2, 5, 10) if size * unit >= rough * (1 - _SLIVER))
    count = max(math.ceil(top / step - _SLIVER), 1)
    return [float(f"{step * number:.12g}") for number in range(count + 1)]


def quantile(values: Floats, counts: Floats, share: float) -> float:
    """The least of the ascending values that this share of the counts does not exceed."""
    return float(values[np.searchsorted(np.cumsum(counts), share * counts.sum())])
