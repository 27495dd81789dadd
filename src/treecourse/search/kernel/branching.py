"""Splitting a node for a rule or a box, applying any split, and sparing needless ones."""

import numpy as np

from treecourse.arrays import Ints
from treecourse.jit import helper, inline, wide
from treecourse.search.kernel.excluding import is_within
from treecourse.search.kernel.options import above, at_most, below, clip
from treecourse.search.kernel.problem import (
    DERIVED,
    FIXED,
    NONE,
    NUMBER,
    Record,
    Records,
    Rules,
    Variables,
)
from treecourse.search.kernel.tightening import middle_of
from treecourse.search.kernel.workspace import Person, Stacks


@helper
def close_dominated(
    variables: Variables, excluded: Records, options: Records, first_option: Ints, notes: Records
) -> None:
    """Of neighbouring options that no tree, rule or box tells apart, keep only the cheapest."""
    for variable in range(len(variables.table)):
        is_told_apart = variables.table[variable].in_rules
        for box in range(len(excluded)):
            side = excluded[box, variable]
            is_told_apart |= side.low > -np.inf or side.high < np.inf
        if is_told_apart:
            continue
        cheapest = wide(first_option[variable])
        for index in range(cheapest + 1, first_option[variable + 1]):
            option, other = options[index], options[cheapest]
            if option.gain_boundary or notes[index].tree_boundary:
                cheapest = index
            elif _is_no_dearer(other, option):
                option.alive = False
            else:
                other.alive = not _is_no_dearer(option, other)
                cheapest = index


@inline
def _is_no_dearer(option: Record, other: Record) -> bool:
    return (
        option.effort <= other.effort
        and option.tie_cost <= other.tie_cost
        and option.count <= other.count
    )


@inline
def set_split(frame: Record, variable: int, position: int, middle: float, upper: bool) -> None:
    frame.variable, frame.position, frame.middle = variable, position, middle
    frame.children, frame.upper_next = 2, upper


@helper
def formula_outside_node(
    variables: Variables, rules: Rules, person: Person, options: Records, first_option: Ints
) -> int:
    """A formula that takes `person.row` outside the node, or NONE."""
    for number in range(len(rules.table)):
        column = rules.table[number].target
        if column != FIXED:
            variable, value = variables.columns[column].variable, person.row[column]
            is_inside = False
            for index in range(first_option[variable], first_option[variable + 1]):
                option = options[index]
                holds = option.low <= value <= option.high or (option.stays and np.isnan(value))
                is_inside |= option.alive and holds
            if not is_inside:
                return number
    return NONE


@helper
def split_for_rule(
    variables: Variables, rules: Rules, number: int, stacks: Stacks, depth: int
) -> bool:
    """Halve the rule's variable with the widest range in cost. False if each has one value."""
    frame, rule = stacks.frames[depth], rules.table[number]
    options = stacks.options[stacks.frames[depth - 1].options :]
    widest = -1.0
    for read in range(rule.first_read, rule.end_source):
        index = wide(rules.reads[read])
        variable, first_option = variables.table[index], stacks.first_option[depth]
        first, last, cheapest = NONE, NONE, NONE
        for at in range(first_option[index], first_option[index + 1]):
            if options[at].alive:
                first, last = (at if first == NONE else first), at
                if cheapest == NONE or options[at].effort < options[cheapest].effort:
                    cheapest = at
        low, high = options[first].low, options[last].high
        if variable.kind == DERIVED or (first == last and not low < high):
            continue
        width = np.inf  # states and missing values have no width, and go first
        if variable.kind == NUMBER and low < high:
            width = variable.weight * (high - low) / variable.deviation
        if width > widest:
            widest = width
            if first == last:
                middle = middle_of(variable, low, high)
                set_split(frame, index, first, middle, options[first].value > middle)
            else:
                position = (first + last + 1) >> 1
                set_split(frame, index, position, np.nan, cheapest >= position)
    return widest >= 0


@helper
def split_for_box(variables: Variables, box: Records, stacks: Stacks, depth: int) -> bool:
    """Split off the cheapest way out of a box that holds the node's cheapest point, if any."""
    frame, first_option = stacks.frames[depth], stacks.first_option[depth]
    options, least_extra = stacks.options[stacks.frames[depth - 1].options :], np.inf
    for index in range(len(box)):
        side, cheapest, way_out, last, n_open = box[index], NONE, NONE, NONE, 0
        for at in range(first_option[index], first_option[index + 1]):
            option = options[at]
            if not option.alive:
                continue
            last, n_open = at, n_open + 1
            if cheapest == NONE or option.stays or option.effort < options[cheapest].effort:
                cheapest = at
            if not is_within(side, option) and (
                way_out == NONE or option.effort < options[way_out].effort
            ):
                way_out = at
        if way_out == NONE or options[way_out].effort - options[cheapest].effort >= least_extra:
            continue
        least_extra = options[way_out].effort - options[cheapest].effort
        if n_open == 1:
            variable, goes_up = variables.table[index], options[last].high > side.high
            middle = at_most(variable, side.high) if goes_up else below(variable, side.low)
            set_split(frame, index, last, middle, goes_up)
        else:
            goes_up = way_out > cheapest or way_out == last
            set_split(frame, index, way_out if goes_up else way_out + 1, np.nan, goes_up)
    return least_extra < np.inf


@helper
def take_side(
    variables: Variables,
    state: Record,
    person: Person,
    frame: Record,
    options: Records,
    first_option: Ints,
) -> None:
    """Close the options on the other side of the frame's split."""
    upper, index = frame.upper_next, frame.variable
    frame.upper_next = not upper
    if np.isnan(frame.middle):
        for at in range(first_option[index], first_option[index + 1]):
            options[at].alive &= (at >= frame.position) == upper
        return
    variable = variables.table[index]
    low, high = (above(variable, frame.middle), np.inf) if upper else (-np.inf, frame.middle)
    field, domain = person.fields[variable.column], person.domains[index]
    clip(variables, state, variable, field, domain, options[frame.position], low, high)
