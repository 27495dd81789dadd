"""Each operation of a program, on ranges of values.

A range is its least and greatest number, and whether NaN is possible too. Its ends are NaN where
nothing else is possible. Rounding keeps order, so the same float operations on the ends enclose
every result that the checker can get. The C library's logarithms and powers promise no such order,
so their ranges are widened a little. On single values every result is exactly the checker's.
"""

import math

import numpy as np

from treecourse.actions.programs import LARGEST_EXPONENT, Op
from treecourse.arrays import Floats
from treecourse.jit import helper, inline, wide
from treecourse.trees import count_below

Range = tuple[float, float, bool]

_ROUND, _POSITIVE = int(Op.ROUND), int(Op.POSITIVE)
_ADD, _SUBTRACT, _MULTIPLY = int(Op.ADD), int(Op.SUBTRACT), int(Op.MULTIPLY)
_DIVIDE, _MIN, _IS_MISSING = int(Op.DIVIDE), int(Op.MIN), int(Op.IS_MISSING)
_FLOOR, _FLOAT32, _SQRT = int(Op.FLOOR), int(Op.FLOAT32), int(Op.SQRT)
_LOG, _LOG2, _LOG1P, _EXP = int(Op.LOG), int(Op.LOG2), int(Op.LOG1P), int(Op.EXP)
_POWER, _LESS, _AT_MOST, _FILL = int(Op.POWER), int(Op.LESS), int(Op.AT_MOST), int(Op.FILL)

_LIBRARY_ERROR = 2e-15  # at least 9 units in the last place
_MOST_RUNS = 512  # of a lookup's entries that are searched one by one


@inline
def simple_range(op: int, low: float, high: float, gap: bool) -> Range:
    if op == _POSITIVE:
        return 1.0 * (low > 0 and not gap), 1.0 * (high > 0), False
    if op == _ROUND:
        return np.rint(low), np.rint(high), gap
    if np.isnan(low):
        return low, high, gap
    return max(low, -high, 0.0), max(-low, high), gap


@inline
def combined_range(op: int, a: float, b: float, c: float, d: float, gap: bool) -> Range:
    """[a, b] with [c, d]."""
    if np.isnan(a) or np.isnan(c):
        return np.nan, np.nan, True
    if op >= _MIN:
        return (min(a, c), min(b, d), gap) if op == _MIN else (max(a, c), max(b, d), gap)
    if op == _ADD:
        w, x, y, z = a + c, b + d, a + d, b + c
    elif op == _SUBTRACT:
        w, x, y, z = a - d, b - c, a - c, b - d
    elif op == _MULTIPLY:
        w, x, y, z = a * c, a * d, b * c, b * d
    else:
        w, x, y, z = a / (c + 0.0), a / (d + 0.0), b / (c + 0.0), b / (d + 0.0)
    if a == b and c == d:
        return w, w, gap or np.isnan(w)
    if np.isnan(w + x + y + z) or (op == _DIVIDE and c < 0 <= d):
        return -np.inf, np.inf, True
    return min(w, x, y, z), max(w, x, y, z), gap


@helper
def function_range(op: int, low: float, high: float, gap: bool) -> Range:
    if op == _IS_MISSING:
        return 1.0 * np.isnan(low), 1.0 * gap, False
    start = -1.0 if op == _LOG1P else 0.0 if _SQRT <= op < _LOG1P else -np.inf
    if not high >= start:
        return np.nan, np.nan, True
    least = _rising(op, max(low, start))
    if low == high:
        return least, least, gap
    most = _rising(op, high)
    if op >= _LOG:
        least, most = _widened(least, most)
    return least, most, gap or low < start


@helper
def _rising(op: int, value: float) -> float:
    """For a value where the function is defined. Plain Python would raise at the infinities."""
    if op == _FLOOR:
        return np.floor(value)
    if op == _FLOAT32:
        return float(np.float32(value))
    if op == _SQRT:
        return math.sqrt(value)
    if op >= _EXP:
        if value > LARGEST_EXPONENT:
            return np.inf
        return math.exp(value) if op == _EXP else math.expm1(value)
    if op == _LOG1P:
        return math.log1p(value) if value > -1 else -np.inf
    if value == 0:
        return -np.inf
    return math.log(value) if op == _LOG else math.log2(value) if op == _LOG2 else math.log10(value)


@inline
def _widened(low: float, high: float) -> tuple[float, float]:
    """By a share, so that neither end crosses 0."""
    return (
        low * (1 - math.copysign(_LIBRARY_ERROR, low)),
        high * (1 + math.copysign(_LIBRARY_ERROR, high)),
    )


@helper
def pair_range(op: int, left: Floats, right: Floats) -> Range:
    """A power, a comparison or a default."""
    a, b, c, d = left[0], left[1], right[0], right[1]
    gap = left[2] > 0 or right[2] > 0
    if op == _FILL:
        if left[2] == 0:
            return a, b, False
        return np.fmin(a, c), np.fmax(b, d), right[2] > 0
    if op == _POWER:
        low, high, is_undefined = _power_range(a, b, c, d)
        if (left[2] > 0 and c <= 0 <= d) or (right[2] > 0 and a <= 1 <= b):  # 1 even with NaN
            low, high = np.fmin(low, 1.0), np.fmax(high, 1.0)
        is_one = (a == b == 1 and left[2] == 0) or (c == d == 0 and right[2] == 0)
        return low, high, is_undefined or (gap and not is_one)
    if op == _LESS:
        must, may = b < c, a < d
    elif op == _AT_MOST:
        must, may = b <= c, a <= d
    else:
        must, may = a == b == c == d, a <= d and c <= b
    return 1.0 * (must and not gap), 1.0 * may, False


@inline
def _power_range(a: float, b: float, c: float, d: float) -> Range:
    """From a base of 0 up, a power is monotonic in each operand, so its extremes are at corners."""
    if np.isnan(a) or np.isnan(c):
        return np.nan, np.nan, False
    w = _power(a, c)
    if a == b and c == d:
        return w, w, np.isnan(w)
    if a >= 0:
        x, y, z = _power(a, d), _power(b, c), _power(b, d)
    elif c == d and c - np.floor(c) == 0:
        x, y = _power(b, c), _power(min(b, 0.0), c)
        z = -y if b >= 0 and c % 2 == 1 else y  # just below 0
    else:
        return -np.inf, np.inf, True
    low, high = _widened(min(w, x, y, z), max(w, x, y, z))
    return low, high, False


@helper
def _power(base: float, exponent: float) -> float:
    return base * base if exponent == 2 else np.float64(base + 0.0) ** exponent


@inline
def chosen_range(condition: Floats, then: Floats, otherwise: Floats) -> Range:
    if condition[0] == condition[1] == condition[2] == 0:
        return otherwise[0], otherwise[1], otherwise[2] > 0
    if not condition[0] <= 0 <= condition[1]:
        return then[0], then[1], then[2] > 0
    gap = then[2] + otherwise[2] > 0
    return np.fmin(then[0], otherwise[0]), np.fmax(then[1], otherwise[1]), gap


@helper
def band_of(edges: Floats, value: float) -> float:
    """How many of the ascending edges are below the value. NaN for NaN."""
    return value if np.isnan(value) else float(count_below(edges, wide(0), len(edges), value))


@helper
def lookup_range(table: Floats, operands: Floats, default: float) -> Range:
    """The entries that agree on all digits but the last lie together, as a run of the table.

    `table` holds the digits' sizes, the range of the values, the keys and the values.
    """
    n_digits = len(operands)
    n_entries = (len(table) - n_digits - 3) >> 1
    keys, values = table[n_digits + 3 :][:n_entries], table[n_digits + 3 + n_entries :]
    may_miss, n_runs, width = False, 1.0, 1.0
    for digit in range(n_digits):
        low, high = np.floor(operands[digit, 0]), np.floor(operands[digit, 1])
        if not (high >= 0 and low < table[digit]):
            return default, default, np.isnan(default)
        may_miss |= operands[digit, 2] > 0 or low < 0 or high >= table[digit]
        n_runs *= width
        width = min(high, table[digit] - 1) - max(low, 0.0) + 1
        operands[digit, 0], operands[digit, 1] = max(low, 0.0), width
    least, most, gap = np.nan, np.nan, False
    if n_runs > _MOST_RUNS:
        least, most, gap = table[n_digits], table[n_digits + 1], table[n_digits + 2] > 0
        may_miss, n_runs = True, 0.0
    for run in range(int(n_runs)):
        key, scale, rest = operands[n_digits - 1, 0], table[n_digits - 1], run
        for digit in range(n_digits - 2, -1, -1):
            key += scale * (operands[digit, 0] + rest % int(operands[digit, 1]))
            scale, rest = scale * table[digit], rest // int(operands[digit, 1])
        first = at = count_below(keys, wide(0), len(keys), key)
        while at < n_entries and keys[at] < key + width:
            least, most = np.fmin(least, values[at]), np.fmax(most, values[at])
            gap |= np.isnan(values[at])
            at += 1
        may_miss |= at - first < width
    if may_miss:
        return np.fmin(least, default), np.fmax(most, default), gap or np.isnan(default)
    return least, most, gap
