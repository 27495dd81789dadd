"""Choosing where to split a node, and applying the split."""

import numpy as np

from treecourse.arrays import Ints
from treecourse.jit import helper, inline, wide
from treecourse.search.kernel.cutting import NONE
from treecourse.search.kernel.options import above, clip
from treecourse.search.kernel.problem import (
    DERIVED,
    FIXED,
    NUMBER,
    Record,
    Records,
    Rules,
    Variables,
)
from treecourse.search.kernel.tightening import middle_of
from treecourse.search.kernel.workspace import Person, Scratch, Stacks

_TRACE = 1e-200  # the weight of a split that only rounding may care about


@helper
def close_twins(variables: Variables, options: Records, first_option: Ints, notes: Records) -> None:
    """Of neighbouring options that no tree tells apart, keep only the cheapest."""
    for variable in range(len(variables.table)):
        if variables.table[variable].in_rules:
            continue
        cheapest = wide(first_option[variable])
        for index in range(cheapest + 1, first_option[variable + 1]):
            option, other = options[index], options[cheapest]
            if option.wall or notes[index].fenced:
                cheapest = index
            elif _is_no_dearer(other, option):
                option.alive = False
            else:
                other.alive = not _is_no_dearer(option, other)
                cheapest = index


@inline
def _is_no_dearer(option: Record, other: Record) -> bool:
    return (
        option.effort <= other.effort and option.side <= other.side and option.count <= other.count
    )


@helper
def split_by_vote(stacks: Stacks, scratch: Scratch, depth: int) -> bool:
    """Split where the trees want most. False if no two open options score differently."""
    start, frame, notes = stacks.frames[depth - 1], stacks.frames[depth], scratch.notes
    options, first_option = stacks.options[start.options :], stacks.first_option[depth]
    for index in range(first_option[-1]):
        notes[index].weight = _TRACE if options[index].wall else 0.0
    for index in range(start.trees, frame.trees):
        _vote(stacks, scratch, stacks.trees[index])
    heaviest = 0.0
    for variable in range(len(first_option) - 1):
        first, end = wide(first_option[variable]), wide(first_option[variable + 1])
        before = after = -1.0
        for step in range(end - first):
            notes[first + step].before = before
            if options[first + step].alive:
                before = max(before, notes[first + step].belief)
            if options[end - 1 - step].alive:
                after = max(after, notes[end - 1 - step].belief)
            notes[end - 1 - step].after = after
        total = 0.0
        for index in range(first, end):
            note = notes[index]
            note.weight *= min(note.before, note.after) >= 0  # both sides need an open option
            total += note.weight
        if total > heaviest:
            heaviest, position, passed = total, first, 0.0
            while passed < total / 2:
                position += 1
                passed += notes[position].weight
            upper = notes[position].after > notes[position].before
            _set_split(frame, variable, position, np.nan, upper)
    return heaviest > 0


@inline
def _vote(stacks: Stacks, scratch: Scratch, tree: Record) -> None:
    """Each leaf backs the ends of its conditions with its gain, as far as it is near the top."""
    backing, by_slot = scratch.numbers[0], scratch.numbers[1]
    for leaf in range(tree.n_leaves):
        gain = stacks.leaf_value[tree.first_leaf + leaf] - tree.floor
        behind = max(tree.top - stacks.leaf_net[tree.first_leaf + leaf], 0.0)
        backing[leaf] = gain * np.exp(-2 * behind / gain) if gain > 0 else 0.0
    for index in range(tree.first_link, tree.end_link):
        link = stacks.links[index]
        for slot in range(link.n_conditions + 1):
            by_slot[slot] = _TRACE
        for leaf in range(tree.n_leaves):
            by_slot[stacks.slots[link.first_slot + leaf]] += backing[leaf]
        for at in range(link.first_span, link.end_span):
            span = stacks.spans[at]
            for edge in (span.first, span.end):
                scratch.notes[stacks.edges[link.first_edge + edge].option].weight += by_slot[
                    span.slot
                ]


@inline
def _set_split(frame: Record, variable: int, position: int, middle: float, upper: bool) -> None:
    frame.variable, frame.position, frame.middle = variable, position, middle
    frame.children, frame.upper_next = 2, upper


@helper
def rule_that_misplaces(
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
    """Halve the rule's variable whose cost is most open. False if all of them are settled."""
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
                _set_split(frame, index, first, middle, options[first].value > middle)
            else:
                position = (first + last + 1) >> 1
                _set_split(frame, index, position, np.nan, cheapest >= position)
    return widest >= 0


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
    field, place = person.fields[variable.column], person.places[index]
    clip(variables, state, variable, field, place, options[frame.position], low, high)
