"""What float arithmetic can give over ranges of values. Single values give the exact result.

Rounding never reverses an order, so a function's extremes lie at the ends of its operands, or at
one of a few turning points between them.
"""

import math
import struct
import sys
from collections.abc import Callable, Iterable
from itertools import product
from typing import NamedTuple

from treecourse.verifier.arithmetic import FUNCTIONS, divide, power

_TURNS = (-sys.float_info.max, -1.0, -math.ulp(0), 0.0, math.ulp(0), 1.0, sys.float_info.max)
_APPROXIMATE = ("exp", "expm1", "log", "log2", "log10", "log1p", "power")
_LIBRARY_ERROR = 4  # in the last place: the C library's functions need not keep an order


class Extent(NamedTuple):
    """The numbers from `low` to `high`, if any, and whether there may be NaN, or a gap."""

    low: float = math.inf
    high: float = -math.inf
    nan: bool = False
    gap: bool = False  # the value rests on a missing value or a special code

    def holds(self, number: float) -> bool:
        return self.low <= number <= self.high

    def samples(self) -> list[float]:
        if not self.low < self.high:
            return [self.low] * (self.low == self.high) + [math.nan] * self.nan
        turns = [turn for turn in _TURNS if self.low < turn < self.high]
        return [self.low, *turns, self.high] + [math.nan] * self.nan


def hull(values: Iterable[float], gap: bool = False) -> Extent:
    values = list(values)
    numbers = [value for value in values if not math.isnan(value)]
    low, high = min(numbers, default=math.inf), max(numbers, default=-math.inf)
    return Extent(low, high, len(numbers) < len(values), gap)


def union(parts: Iterable[Extent]) -> Extent:
    lows, highs, nans, gaps = zip(Extent(), *parts, strict=True)
    return Extent(min(lows), max(highs), any(nans), any(gaps))


def over(function: Callable[..., float], *operands: Extent) -> Extent:
    """For a function that only rises or only falls in each operand, between turning points."""
    values = (function(*point) for point in product(*(one.samples() for one in operands)))
    return hull(values, any(one.gap for one in operands))


def operate(name: str, *operands: Extent) -> Extent:
    found = over(OPERATIONS[name, len(operands)], *operands)
    if not any(one.low < one.high for one in operands):
        return found
    first, last = operands[0], operands[-1]
    if name == "same":
        may_meet = max(first.low, last.low) <= min(first.high, last.high)
        return Extent(0.0, float(may_meet), gap=found.gap)
    if name == "power" and first.low < 0 and last.low < last.high:
        return Extent(-math.inf, math.inf, True, found.gap)
    if name in _APPROXIMATE and not (name == "power" and last.low == last.high == 2):
        low, high = found.low, found.high
        for _ in range(_LIBRARY_ERROR * (low <= high)):
            low, high = math.nextafter(low, -math.inf), math.nextafter(high, math.inf)
        return found._replace(low=low, high=high)
    return found


def as_float32(value: float) -> float:
    try:
        return float(struct.unpack("<f", struct.pack("<f", value))[0])
    except OverflowError:
        return math.copysign(math.inf, value)


OPERATIONS: dict[tuple[str, int], Callable[..., float]] = FUNCTIONS | {
    ("add", 2): lambda a, b: a + b,
    ("subtract", 2): lambda a, b: a - b,
    ("multiply", 2): lambda a, b: a * b,
    ("divide", 2): divide,
    ("power", 2): power,
    ("float32", 1): as_float32,
    ("positive", 1): lambda a: float(a > 0),
    ("is_missing", 1): lambda a: float(math.isnan(a)),
    ("less", 2): lambda a, b: float(a < b),
    ("at_most", 2): lambda a, b: float(a <= b),
    ("same", 2): lambda a, b: float(a == b),
    ("fill", 2): lambda a, b: b if math.isnan(a) else a,
    ("where", 3): lambda test, a, b: a if test != 0 else b,
}
