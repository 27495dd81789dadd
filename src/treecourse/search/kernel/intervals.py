"""Running rules on the range of values that a node leaves to each column.

Rounding keeps order, so the same float operations on the ends of intervals enclose every result
that the checker can get. On single values they give exactly its result.
"""

import numpy as np

from treecourse.actions.programs import Op
from treecourse.arrays import Floats
from treecourse.jit import helper, inline
from treecourse.search.kernel.options import differs
from treecourse.search.kernel.problem import Record, Records

_COLUMN, _EQUALS, _BEFORE = int(Op.COLUMN), int(Op.EQUALS), int(Op.BEFORE)
_ROUND, _POSITIVE = int(Op.ROUND), int(Op.POSITIVE)
_ADD, _SUBTRACT, _MULTIPLY = int(Op.ADD), int(Op.SUBTRACT), int(Op.MULTIPLY)
_DIVIDE, _MIN = int(Op.DIVIDE), int(Op.MIN)


@inline
def clear(field: Record) -> None:
    field.least, field.most = np.inf, -np.inf
    field.may_be_unknown = field.may_keep = field.may_change = False


@inline
def include(field: Record, low: float, high: float) -> None:
    """Add a range of values to those possible. Only the person's own can be missing or special."""
    keeps = not differs(field.own, low) or low <= field.own <= high
    field.may_keep |= keeps
    field.may_change |= low < high or not keeps
    if keeps and not field.known:
        field.may_be_unknown = True
    else:
        field.least, field.most = min(field.least, low), max(field.most, high)


@inline
def pin(field: Record, value: float) -> None:
    clear(field)
    include(field, value, value)


@inline
def breach_range(
    code: Records, rule: Record, fields: Records, operands: Floats
) -> tuple[float, float]:
    return _run_where_known(code[rule.first_instruction : rule.end_instruction], fields, operands)


@inline
def allowance_of(code: Records, rule: Record, fields: Records, operands: Floats) -> float:
    """For fields pinned to the person's own values."""
    return _run_where_known(code[rule.end_instruction : rule.end_allowance], fields, operands)[0]


@helper
def _run_where_known(program: Records, fields: Records, operands: Floats) -> tuple[float, float]:
    """A requirement does not apply where one of its quantities is missing or special."""
    may_lapse = False
    for place in range(len(program)):
        if program[place].op == _COLUMN:
            field = fields[program[place].column]
            if field.least > field.most:
                return 0.0, 0.0
            may_lapse |= field.may_be_unknown
    least, most = run_program(program, fields, operands)
    return (0.0 if may_lapse else least), most


@helper
def formula_range(
    code: Records, rule: Record, fields: Records, operands: Floats
) -> tuple[float, float, bool]:
    """The values that a derived column may be recomputed to, and whether it may be left alone."""
    all_may_keep, any_may_change, any_unknown = True, False, False
    for place in range(rule.first_instruction, rule.end_instruction):
        if code[place].column >= 0:
            field = fields[code[place].column]
            if field.least > field.most:
                return np.inf, -np.inf, True
            all_may_keep &= field.may_keep
            any_may_change |= field.may_change
            any_unknown |= field.may_be_unknown
    if not any_may_change:
        return np.inf, -np.inf, True
    least, most = run_program(code[rule.first_instruction : rule.end_instruction], fields, operands)
    return least, most, all_may_keep or any_unknown


@helper
def run_program(program: Records, fields: Records, operands: Floats) -> tuple[float, float]:
    """The range of the program's last result."""
    top = -1
    for place in range(len(program)):
        instruction = program[place]
        op = instruction.op
        if op <= _EQUALS or op == _BEFORE:
            top += 1
            low = high = instruction.number
            if op == _COLUMN:
                low, high = fields[instruction.column].least, fields[instruction.column].most
            elif op == _EQUALS:
                low, high = _equals(fields[instruction.column], instruction.number)
            elif op == _BEFORE:
                field = fields[instruction.column]
                low = high = field.own if field.known else np.nan
        elif op <= _POSITIVE:
            low, high = operands[top, 0], operands[top, 1]
            if op == _ROUND:
                low, high = np.rint(low), np.rint(high)
            elif op == _POSITIVE:
                low, high = 1.0 * (low > 0), 1.0 * (high > 0)
            elif not np.isnan(low):
                low, high = max(low, -high, 0.0), max(-low, high)
        else:
            top -= 1
            left, right = operands[top], operands[top + 1]
            low, high = _combine(op, left[0], left[1], right[0], right[1])
        operands[top, 0], operands[top, 1] = low, high
    return operands[top, 0], operands[top, 1]


@inline
def _equals(field: Record, number: float) -> tuple[float, float]:
    may_equal = field.least <= number <= field.most
    may_differ = field.least < number or number < field.most
    if field.may_be_unknown:
        may_equal |= field.own == number
        may_differ |= field.own != number
    return 1.0 * (not may_differ), 1.0 * may_equal


@inline
def _combine(op: int, a: float, b: float, c: float, d: float) -> tuple[float, float]:
    """[a, b] with [c, d]. NaN comes out only where the result is NaN for certain."""
    if np.isnan(a) or np.isnan(c):
        return np.nan, np.nan
    if op >= _MIN:
        return (min(a, c), min(b, d)) if op == _MIN else (max(a, c), max(b, d))
    if op == _ADD:
        w, x, y, z = a + c, b + d, a + c, b + d
    elif op == _SUBTRACT:
        w, x, y, z = a - d, b - c, a - d, b - c
    elif op == _MULTIPLY:
        w, x, y, z = a * c, a * d, b * c, b * d
    else:
        w, x, y, z = a / c, a / d, b / c, b / d
    if a == b and c == d:
        return w, w
    if np.isnan(w + x + y + z) or (op == _DIVIDE and c <= 0 <= d):
        return -np.inf, np.inf
    return min(w, x, y, z), max(w, x, y, z)
