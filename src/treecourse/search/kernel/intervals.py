"""Running rules on the range of values that a node leaves to each column."""

import numpy as np

from treecourse.actions.programs import Op
from treecourse.arrays import Floats
from treecourse.jit import helper, inline, wide
from treecourse.search.kernel.arithmetic import (
    Range,
    band_of,
    chosen_range,
    combined_range,
    function_range,
    lookup_range,
    pair_range,
    simple_range,
)
from treecourse.search.kernel.options import differs
from treecourse.search.kernel.problem import Record, Records, Rules

_CONSTANT, _COLUMN, _EQUALS = int(Op.CONSTANT), int(Op.COLUMN), int(Op.EQUALS)
_POSITIVE, _MAX, _BEFORE = int(Op.POSITIVE), int(Op.MAX), int(Op.BEFORE)
_VALUE, _OWN, _BAND = int(Op.VALUE), int(Op.OWN), int(Op.BAND)
_POWER, _WHERE = int(Op.POWER), int(Op.WHERE)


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
    rules: Rules, rule: Record, fields: Records, operands: Floats
) -> tuple[float, float]:
    program = rules.code[rule.first_instruction : rule.end_instruction]
    return _run_where_known(program, rules.tables, fields, operands)


@inline
def allowance_of(rules: Rules, rule: Record, fields: Records, operands: Floats) -> float:
    """For fields pinned to the person's own values."""
    program = rules.code[rule.end_instruction : rule.end_allowance]
    return _run_where_known(program, rules.tables, fields, operands)[0]


@inline
def _may_lapse(instruction: Record, fields: Records) -> bool:
    if instruction.op != _COLUMN:
        return False
    field = fields[instruction.column]
    if not (field.may_be_unknown or field.least > field.most):
        return False
    return not (field.may_be_unknown and np.isinf(field.own) and np.isinf(instruction.number))


@helper
def _run_where_known(
    program: Records, tables: Floats, fields: Records, operands: Floats
) -> tuple[float, float]:
    """A requirement does not apply where one of its quantities is missing or special.

    A breach of NaN is never allowed, so where that is possible the greatest is NaN.
    """
    may_lapse = False
    for place in range(len(program)):
        if _may_lapse(program[place], fields):
            field = fields[program[place].column]
            if field.least > field.most:
                return 0.0, 0.0
            may_lapse = True
    least, most, gap = run_program(program, tables, fields, operands)
    return (0.0 if may_lapse else least), (np.nan if gap else most)


@helper
def formula_range(
    rules: Rules, rule: Record, fields: Records, operands: Floats
) -> tuple[float, float, bool, bool]:
    """The values that a derived column may be recomputed to, whether it may be left alone, and
    whether it may become NaN.

    A formula that reads gaps may leave a missing value missing. One that reads an infinite value
    leaves the column alone unless it gives a finite number.
    """
    program = rules.code[rule.first_instruction : rule.end_instruction]
    all_may_keep, any_may_change, any_unknown = True, False, False
    reads_gaps = reads_infinity = False
    for place in range(len(program)):
        op = program[place].op
        if op in (_COLUMN, _EQUALS, _VALUE):
            field = fields[program[place].column]
            if _may_lapse(program[place], fields):
                if field.least > field.most:
                    return np.inf, -np.inf, True, False
                any_unknown = True
            all_may_keep &= field.may_keep
            any_may_change |= field.may_change
            reads_infinity |= field.may_be_unknown and np.isinf(field.own)
        reads_gaps |= _VALUE <= op <= _OWN
    if not any_may_change:
        return np.inf, -np.inf, True, False
    least, most, gap = run_program(program, rules.tables, fields, operands)
    stays_missing = gap and reads_gaps and np.isnan(fields[rule.target].own)
    if stays_missing or (reads_infinity and (gap or np.isinf(least) or np.isinf(most))):
        if np.isnan(least) or (reads_infinity and least == most and np.isinf(least)):
            return np.inf, -np.inf, True, False
        return least, most, True, False
    return least, most, all_may_keep or any_unknown, gap


@helper
def run_program(program: Records, tables: Floats, fields: Records, operands: Floats) -> Range:
    """The range of the program's last result."""
    top = wide(-1)
    for place in range(len(program)):
        instruction = program[place]
        op = wide(instruction.op)
        if op == _CONSTANT:
            top += 1
            low, high, gap = instruction.number, instruction.number, np.isnan(instruction.number)
        elif op <= _EQUALS or _BEFORE <= op <= _OWN:
            top += 1
            low, high, gap = _read(op, fields[instruction.column], instruction.number)
        elif op <= _POSITIVE:
            last = operands[top]
            low, high, gap = simple_range(op, last[0], last[1], last[2] > 0)
        elif op <= _MAX:
            top -= 1
            left, right = operands[top], operands[top + 1]
            gap = left[2] + right[2] > 0
            low, high, gap = combined_range(op, left[0], left[1], right[0], right[1], gap)
        elif op == _BAND:
            last, edges = operands[top], tables[instruction.first_entry : instruction.end_entry]
            low, high, gap = band_of(edges, last[0]), band_of(edges, last[1]), last[2] > 0
        elif op < _POWER:
            last = operands[top]
            low, high, gap = function_range(op, last[0], last[1], last[2] > 0)
        elif op < _WHERE:
            top -= 1
            low, high, gap = pair_range(op, operands[top], operands[top + 1])
        elif op == _WHERE:
            top -= 2
            low, high, gap = chosen_range(operands[top], operands[top + 1], operands[top + 2])
        else:
            top -= instruction.n_keys - 1
            table = tables[instruction.first_entry : instruction.end_entry]
            keys = operands[top : top + instruction.n_keys]
            low, high, gap = lookup_range(table, keys, instruction.number)
        operands[top, 0], operands[top, 1], operands[top, 2] = low, high, gap
    return operands[top, 0], operands[top, 1], operands[top, 2] > 0


@inline
def _read(op: int, field: Record, number: float) -> Range:
    if op == _EQUALS:
        low, high = _equals(field, number)
        return low, high, False
    is_now = op in (_COLUMN, _VALUE)
    reads_own = op == _VALUE or (np.isinf(number) and np.isinf(field.own))
    if is_now and not (field.may_be_unknown and reads_own):
        return field.least, field.most, False
    own = np.nan if op == _BEFORE and not field.known else field.own
    if is_now and field.least <= field.most:
        return np.fmin(own, field.least), np.fmax(own, field.most), np.isnan(own)
    return own, own, np.isnan(own)


@inline
def _equals(field: Record, number: float) -> tuple[float, float]:
    may_equal = field.least <= number <= field.most
    may_differ = field.least < number or number < field.most
    if field.may_be_unknown:
        may_equal |= field.own == number
        may_differ |= field.own != number
    return 1.0 * (not may_differ), 1.0 * may_equal
