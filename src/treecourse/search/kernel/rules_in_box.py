"""Whether the rules hold on every row of a box, by running them on its ranges."""

import numpy as np

from treecourse.arrays import Floats
from treecourse.jit import inline, kernel
from treecourse.search.kernel.intervals import (
    allowance_of,
    breach_range,
    clear,
    formula_range,
    include,
    pin,
)
from treecourse.search.kernel.options import is_known
from treecourse.search.kernel.problem import FIXED, Record, Records, Rules


@kernel
def rules_hold_in_box(
    rules: Rules,
    special: Floats,
    before: Floats,
    low: Floats,
    high: Floats,
    fields: Records,
    allowances: Floats,
    operands: Floats,
) -> bool:
    """True only if no row in the box breaks a requirement, and every formula gives a number.

    A derived column's `low` and `high` are the values that the model can take. The last three
    arguments are scratch space. False may also mean that the ranges are too wide to tell.
    """
    for column in range(len(fields)):
        field = fields[column]
        field.own, field.low, field.high = before[column], low[column], high[column]
        field.known = is_known(special, column, field.own)
        pin(field, field.own)
    for number in range(len(rules.table)):
        if rules.table[number].target == FIXED:
            allowances[number] = allowance_of(rules, rules.table[number], fields, operands)
    for column in range(len(fields)):
        clear(fields[column])
        include(fields[column], low[column], high[column])
    for number in range(len(rules.table)):
        rule = rules.table[number]
        if _spans_a_code(
            rules.code[rule.first_instruction : rule.end_instruction], special, fields
        ):
            return False
        if rule.target != FIXED:
            if not _set_derived_range(rules, rule, fields, operands):
                return False
        elif not breach_range(rules, rule, fields, operands)[1] <= allowances[number]:
            return False
    return True


@inline
def _spans_a_code(program: Records, special: Floats, fields: Records) -> bool:
    spans = False
    for place in range(len(program)):
        column = program[place].column
        if column >= 0 and fields[column].low < fields[column].high:
            for code in range(len(special)):
                spans |= fields[column].low <= special[code, column] <= fields[column].high
    return spans


@inline
def _set_derived_range(rules: Rules, rule: Record, fields: Records, operands: Floats) -> bool:
    """Set the derived column's range; False if some of it may be no usable number."""
    target = fields[rule.target]
    least, most, may_keep, gap = formula_range(rules, rule, fields, operands)
    is_usable = target.low <= least and most <= target.high and np.isfinite(most - least)
    is_usable = not gap and (is_usable or least == most == target.own)
    target.low, target.high = least, most
    clear(target)
    if may_keep:
        include(target, target.own, target.own)
    if least == np.inf and most == -np.inf:  # it is not recomputed
        return True
    include(target, least, most)
    return is_usable
