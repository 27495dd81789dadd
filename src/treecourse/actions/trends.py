"""Which way a formula goes when its inputs move, where its shape alone settles that."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from treecourse.actions import programs
from treecourse.actions.programs import Instruction, Op, Program
from treecourse.arrays import floats


class Trend(NamedTuple):
    """With a known `way`, the value is missing after the move just if it was before."""

    way: int | None  # 1 never falls, -1 never rises, 0 stays; None if that is not known
    low: float = -math.inf  # of its values that are not missing
    high: float = math.inf

    @property
    def sign(self) -> int | None:
        return 1 if self.low >= 0 else -1 if self.high <= 0 else None


_RISING = Op.ROUND, Op.POSITIVE, Op.FLOOR, Op.FLOAT32, Op.SQRT, Op.EXP, Op.EXPM1, Op.BAND
_LOGS = Op.LOG, Op.LOG2, Op.LOG10, Op.LOG1P
# The way of the result when each operand rises.
_BY_OPERAND = {
    Op.ADD: (1, 1),
    Op.SUBTRACT: (1, -1),
    Op.MIN: (1, 1),
    Op.MAX: (1, 1),
    Op.LESS: (-1, 1),
    Op.AT_MOST: (-1, 1),
}
_TRUTHS = Op.POSITIVE, Op.LESS, Op.AT_MOST, Op.SAME, Op.IS_MISSING, Op.EQUALS


def trend_of(program: Program, read: Callable[[Instruction], Trend]) -> Trend:
    """`read` gives the trend of the cell that an instruction reads."""
    stack: list[Trend] = []
    for step in program:
        if step.op == Op.CONSTANT:
            is_gap = math.isnan(step.number)
            stack.append(Trend(0, *[0.0 if is_gap else step.number] * 2))
        elif step.op == Op.EQUALS:
            stack.append(Trend(0 if read(step).way == 0 else None, 0.0, 1.0))
        elif step.column >= 0:
            stack.append(read(step))
        else:
            count = _operand_count(step)
            stack[-count:] = [_applied(step, stack[-count:])]
    return stack[-1]


def _operand_count(step: Instruction) -> int:
    if step.op == Op.LOOKUP and step.table is not None:
        return len(step.table.sizes)
    is_binary = Op.ADD <= step.op <= Op.MAX or Op.POWER <= step.op <= Op.FILL
    return 3 if step.op == Op.WHERE else 1 + is_binary


def _applied(step: Instruction, operands: list[Trend]) -> Trend:
    op, first, last = step.op, operands[0], operands[-1]
    unknown = Trend(0 if all(one.way == 0 for one in operands) else None)
    if op in _TRUTHS:
        unknown = unknown._replace(low=0.0, high=1.0)
    if op == Op.IS_MISSING:
        return unknown._replace(way=None if first.way is None else 0)
    if op in (Op.FILL, Op.WHERE):
        either = operands[-2:]
        is_settled = op == Op.FILL or first.way == 0
        way = _together([(one.way, 1) for one in either]) if is_settled else None
        return Trend(way, min(one.low for one in either), max(one.high for one in either))
    signs: tuple[int | None, ...]
    if op in _RISING or op in _LOGS:
        signs = (1,)
    elif op == Op.ABS and first.sign:
        signs = (first.sign,)
    elif op == Op.MULTIPLY:
        signs = last.sign, first.sign
    elif op == Op.DIVIDE and (last.low > 0 or last.high < 0):
        signs = last.sign, first.sign and -first.sign
    elif op in _BY_OPERAND:
        signs = _BY_OPERAND[op]
    else:
        return unknown
    # Each of these is monotone in each operand, so its extremes lie at the corners.
    corners = floats(np.meshgrid(*((one.low, one.high) for one in operands)))
    reads = (part for place in range(len(operands)) for part in programs.value(place))
    ends = programs.run((*reads, step), corners.reshape(len(operands), -1).T)
    may_be_nan = op in (Op.MULTIPLY, Op.DIVIDE) and not np.isfinite(corners).all()
    if may_be_nan or np.isnan(ends).any():
        return unknown
    way = _together([(one.way, sign) for one, sign in zip(operands, signs, strict=True)])
    return unknown._replace(way=way) if op in _TRUTHS else Trend(way, ends.min(), ends.max())


def _together(parts: list[tuple[int | None, int | None]]) -> int | None:
    """From each operand's way, and the sign of its effect."""
    ways = {None if way is None or sign is None else way * sign for way, sign in parts if way != 0}
    return None if len(ways) > 1 else next(iter(ways), 0)
