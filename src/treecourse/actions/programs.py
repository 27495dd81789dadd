"""Arithmetic over a row's columns, as a flat list of stack operations.

The checker runs a program on values, and the search runs the same program on intervals. Truth is
1 or 0, so `and` is MIN and `or` is MAX.
"""

from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from treecourse.arrays import Floats

# The allowance for rounding, as a share of the terms at hand: 0.1 + 0.2 <= 0.3 holds, and whole
# numbers up to 1e14 stay apart.
ROUNDING = 4e-15
TINY = 1e-280  # stands for "above 0" where every term is 0


class Op(IntEnum):
    CONSTANT = 0
    COLUMN = 1  # a quantity: the program does not apply where it is missing or special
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


class Instruction(NamedTuple):
    op: Op
    column: int = -1
    number: float = 0.0


Program = tuple[Instruction, ...]

_UNARY: dict[Op, Callable[..., Any]] = {
    Op.ABS: np.abs,
    Op.ROUND: np.rint,
    Op.POSITIVE: lambda values: np.greater(values, 0).astype(float),
}
_BINARY: dict[Op, Callable[..., Any]] = {
    Op.ADD: np.add,
    Op.SUBTRACT: np.subtract,
    Op.MULTIPLY: np.multiply,
    Op.DIVIDE: np.divide,
    Op.MIN: np.minimum,
    Op.MAX: np.maximum,
}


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


def columns_of(program: Program, *, quantities_only: bool = False) -> list[int]:
    ops = (Op.COLUMN,) if quantities_only else (Op.COLUMN, Op.EQUALS)
    return sorted({instruction.column for instruction in program if instruction.op in ops})


def run(program: Program, rows: Floats, before: Floats | None = None) -> Floats:
    stack: list[Any] = []
    with np.errstate(all="ignore"):
        for op, column, number in program:
            if op == Op.CONSTANT:
                stack.append(number)
            elif op == Op.COLUMN:
                stack.append(rows[:, column])
            elif op == Op.EQUALS:
                stack.append((rows[:, column] == number).astype(float))
            elif op == Op.BEFORE:
                assert before is not None
                stack.append(before[:, column])
            elif op in _UNARY:
                stack.append(_UNARY[op](stack.pop()))
            else:
                right = stack.pop()
                stack.append(_BINARY[op](stack.pop(), right))
    return stack[-1] + np.zeros(len(rows))
