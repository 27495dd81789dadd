"""Arithmetic over a row's columns, as a flat list of stack operations.

The checker runs a program on values, and the search runs the same program on intervals. Truth is
1 or 0, so `and` is MIN and `or` is MAX. NaN and infinity behave as in NumPy, but 0 has no sign.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from treecourse.actions.features import is_known
from treecourse.arrays import Bools, Floats, floats

# The allowance for rounding, as a share of the terms at hand: 0.1 + 0.2 <= 0.3 holds, and whole
# numbers up to 1e14 stay apart.
ROUNDING = 4e-15
TINY = 1e-280  # stands for "above 0" where every term is 0


class Op(IntEnum):
    """Pickles hold these numbers, and the search tells the kinds apart by their ranges."""

    CONSTANT = 0
    # A quantity: the program does not apply where it is missing or special. Infinity counts as
    # special unless `number` is infinite.
    COLUMN = 1
    EQUALS = 2  # 1 where the column holds exactly `number`, which may be a code or a level
    ABS = 3
    ROUND = 4
    POSITIVE = 5  # 1 where the operand is above 0
    ADD = 6
    SUBTRACT = 7
    MULTIPLY = 8
    DIVIDE = 9
    MIN = 10
    MAX = 11
    BEFORE = 12  # the column before the plan; NaN where that was missing or special
    VALUE = 13  # the column as it is, be it missing, infinite or a code
    OWN = 14  # the same, before the plan
    IS_MISSING = 15
    BAND = 16  # how many of the table's keys are below the operand
    FLOOR = 17
    FLOAT32 = 18
    SQRT = 19
    LOG = 20
    LOG2 = 21
    LOG10 = 22
    LOG1P = 23
    EXP = 24
    EXPM1 = 25
    POWER = 26
    LESS = 27  # these three compare exactly, and give 0 for NaN
    AT_MOST = 28
    SAME = 29
    FILL = 30  # the first operand, or the second where that is NaN
    WHERE = 31  # the third operand where the first is 0, else the second
    LOOKUP = 32  # the table's value for its operands, or else `number`


@dataclass(frozen=True, eq=False)
class Entries:
    """The edges of bands, or a lookup's entries. Equal tables compare equal."""

    keys: Floats  # ascending; an entry's whole numbers are the digits of its key
    values: Floats
    sizes: tuple[int, ...] = ()  # the base of each digit

    @cached_property
    def _content(self) -> tuple[bytes, bytes, tuple[int, ...]]:
        return self.keys.tobytes(), self.values.tobytes(), self.sizes

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Entries) and self._content == other._content

    def __hash__(self) -> int:
        return hash(self._content)

    def find(self, operands: Sequence[Any], default: float) -> Floats:
        key: Any = 0.0
        for operand, size in zip(operands, self.sizes, strict=True):
            key = np.where(
                (operand >= 0) & (operand < size), key * size + np.floor(operand), np.nan
            )
        place = np.minimum(np.searchsorted(self.keys, key), len(self.keys) - 1)
        return np.where(self.keys[place] == key, self.values[place], default)


class Instruction(NamedTuple):
    op: Op
    column: int = -1
    number: float = 0.0
    table: Entries | None = None


Program = tuple[Instruction, ...]

LARGEST_EXPONENT = 709.782712893384  # exp overflows above it


def _from_c_library(
    function: Callable[[float], float], pole: float = -np.inf, most: float = np.inf
) -> Callable[[Any], Floats]:
    """NumPy's own versions differ in the last digit from those of the search and the verifier."""

    def on_values(values: Any) -> Floats:
        values = np.asarray(values, float)
        results = np.where(values > most, np.inf, np.where(values == pole, -np.inf, np.nan))
        inside = (values <= most) & ((values > pole) | (pole == -np.inf))
        results[inside] = np.fromiter(map(function, values[inside].tolist()), float)
        return results

    return on_values


def _power(base: Any, exponent: Any) -> Floats:
    """`float_power` is the C library's too. A square is a product, as it is in NumPy."""
    return np.where(exponent == 2, base * base, np.float_power(base + 0.0, exponent))


_UNARY: dict[Op, Callable[..., Any]] = {
    Op.ABS: np.abs,
    Op.ROUND: np.rint,
    Op.POSITIVE: lambda values: np.greater(values, 0).astype(float),
    Op.IS_MISSING: lambda values: np.isnan(values).astype(float),
    Op.FLOOR: np.floor,
    Op.FLOAT32: lambda values: np.asarray(values).astype(np.float32).astype(float),
    Op.SQRT: np.sqrt,
    Op.LOG: _from_c_library(math.log, pole=0),
    Op.LOG2: _from_c_library(math.log2, pole=0),
    Op.LOG10: _from_c_library(math.log10, pole=0),
    Op.LOG1P: _from_c_library(math.log1p, pole=-1),
    Op.EXP: _from_c_library(math.exp, most=LARGEST_EXPONENT),
    Op.EXPM1: _from_c_library(math.expm1, most=LARGEST_EXPONENT),
}
_BINARY: dict[Op, Callable[..., Any]] = {
    Op.ADD: np.add,
    Op.SUBTRACT: np.subtract,
    Op.MULTIPLY: np.multiply,
    Op.DIVIDE: lambda left, right: np.divide(left, right + 0.0),
    Op.MIN: np.minimum,
    Op.MAX: np.maximum,
    Op.POWER: _power,
    Op.LESS: lambda left, right: np.less(left, right).astype(float),
    Op.AT_MOST: lambda left, right: np.less_equal(left, right).astype(float),
    Op.SAME: lambda left, right: np.equal(left, right).astype(float),
    Op.FILL: lambda values, default: np.where(np.isnan(values), default, values),
}


def quantity(column: int) -> Program:
    return (Instruction(Op.COLUMN, column, np.inf),)


def value(column: int) -> Program:
    return (Instruction(Op.VALUE, column),)


def own(column: int) -> Program:
    return (Instruction(Op.OWN, column),)


def equals(column: int, code: float) -> Program:
    return (Instruction(Op.EQUALS, column, float(code)),)


def constant(number: float) -> Program:
    return (Instruction(Op.CONSTANT, number=float(number)),)


def apply(op: Op, *operands: Program) -> Program:
    return (*(instruction for operand in operands for instruction in operand), Instruction(op))


def fold(op: Op, programs: Sequence[Program]) -> Program:
    return reduce(lambda left, right: apply(op, left, right), programs)


def negation(truth: Program) -> Program:
    return apply(Op.SUBTRACT, constant(1), truth)


def exceeds(left: Program, right: Program) -> Program:
    """1 where left > right; 0 where either is NaN."""
    return apply(Op.POSITIVE, apply(Op.SUBTRACT, left, right))


def rounding_in(size: Program) -> Program:
    """How far rounding may have moved terms of this size."""
    return apply(Op.ADD, apply(Op.MULTIPLY, size, constant(ROUNDING)), constant(TINY))


def without_trace(difference: Program, trace: Program) -> Program:
    """0 where the difference is smaller than the trace, which may be NaN for none."""
    return apply(Op.MULTIPLY, difference, negation(exceeds(trace, apply(Op.ABS, difference))))


def ceiling(number: Program) -> Program:
    return apply(Op.SUBTRACT, constant(0), apply(Op.FLOOR, apply(Op.SUBTRACT, constant(0), number)))


def clip(number: Program, low: Program, high: Program) -> Program:
    return apply(Op.MIN, apply(Op.MAX, number, low), high)


def band(number: Program, edges: ArrayLike) -> Program:
    """How many of the ascending edges are below the number; NaN for NaN."""
    return (*number, Instruction(Op.BAND, table=Entries(floats(edges), floats([]))))


def lookup(
    keys: Sequence[Program], entries: ArrayLike, values: ArrayLike, default: float
) -> Program:
    """The value of the row of `entries`, whole numbers from 0, that the keys round down to."""
    digits = np.asarray(entries, np.int64).reshape(-1, len(keys))
    if not len(digits):
        return constant(default)
    sizes = tuple(int(size) for size in digits.max(axis=0) + 1)
    if math.prod(sizes) > 2**53:
        raise ValueError("a lookup has too many combinations of keys")
    joined, first = np.unique(np.ravel_multi_index(tuple(digits.T), sizes), return_index=True)
    table = Entries(floats(joined), floats(values)[first], sizes)
    read = (instruction for key in keys for instruction in key)
    return (*read, Instruction(Op.LOOKUP, number=float(default), table=table))


def bands(number: Program, edges: ArrayLike, values: ArrayLike, missing: float = np.nan) -> Program:
    """The first value up to and with the first edge, and so on; the last value above them all."""
    return lookup([band(number, edges)], np.arange(len(floats(values))), values, missing)


def mapped(number: Program, values: Mapping[float, float], default: float) -> Program:
    """The value listed for exactly this number."""
    listed = floats(sorted(values))
    edges = np.column_stack([np.nextafter(listed, -np.inf), listed]).ravel()
    places = 2 * np.arange(len(listed)) + 1
    return lookup([band(number, edges)], places, [values[one] for one in listed], default)


def columns_of(program: Program, *, quantities_only: bool = False) -> list[int]:
    """Those read after the plan."""
    ops = (Op.COLUMN,) if quantities_only else (Op.COLUMN, Op.EQUALS, Op.VALUE)
    return sorted({instruction.column for instruction in program if instruction.op in ops})


def applies(program: Program, rows: Floats, special: Floats) -> Bools:
    """Where it has every quantity that it needs. `special` is [codes, columns]."""
    usable = np.ones(len(rows), bool)
    for column, number in {(one.column, one.number) for one in program if one.op == Op.COLUMN}:
        cells = rows[:, column]
        usable &= is_known(cells, special[:, column]) | (np.isinf(cells) & np.isinf(number))
    return usable


def reads_gaps(program: Program) -> bool:
    """Whether it reads a cell as it is. Such a formula may leave a missing value missing."""
    return any(instruction.op in (Op.VALUE, Op.OWN) for instruction in program)


def looks_back(program: Program) -> bool:
    """Whether it reads a value from before the plan."""
    return any(instruction.op in (Op.BEFORE, Op.OWN) for instruction in program)


def is_approximate(program: Program) -> bool:
    """Whether another library's result may differ in the last digit."""
    return any(Op.LOG <= instruction.op <= Op.POWER for instruction in program)


def run(
    program: Program, rows: Floats, before: Floats | None = None, special: Floats | None = None
) -> Floats:
    """With no rows `before`, nothing has changed. `special` is [codes, columns], for BEFORE."""
    before = rows if before is None else before
    stack: list[Any] = []
    with np.errstate(all="ignore"):
        for op, column, number, table in program:
            if op == Op.CONSTANT:
                stack.append(number)
            elif op in _BINARY:
                right = stack.pop()
                stack.append(_BINARY[op](stack.pop(), right))
            elif op in _UNARY:
                stack.append(_UNARY[op](stack.pop()))
            elif op == Op.EQUALS:
                stack.append((rows[:, column] == number).astype(float))
            elif op == Op.WHERE:
                stack[-3:] = [np.where(stack[-3] != 0, stack[-2], stack[-1])]
            elif op == Op.BEFORE:
                old, codes = before[:, column], () if special is None else special[:, column]
                stack.append(np.where(is_known(old, floats(codes)), old, np.nan))
            elif table is None:
                stack.append((before if op == Op.OWN else rows)[:, column])
            elif op == Op.BAND:
                top = stack.pop()
                stack.append(np.where(np.isnan(top), np.nan, np.searchsorted(table.keys, top)))
            else:
                stack[-len(table.sizes) :] = [table.find(stack[-len(table.sizes) :], number)]
    return stack[-1] + np.zeros(len(rows))
