"""Closing the options that no plan inside a node can take, for its limits or for the rules."""

import numpy as np

from treecourse.arrays import Ints
from treecourse.jit import helper, inline, wide
from treecourse.search.kernel.excluding import keep_out_of_boxes
from treecourse.search.kernel.intervals import breach_range, clear, formula_range, include
from treecourse.search.kernel.options import above, at_most, below, clip, is_affordable, value_in
from treecourse.search.kernel.problem import DERIVED, FIXED, Record, Records, Rules, Variables
from treecourse.search.kernel.workspace import Person

# These only save time: branching closes whatever tightening misses.
_ROUNDS = 4
_HALVINGS = 24


@helper
def tighten(
    variables: Variables,
    rules: Rules,
    state: Record,
    person: Person,
    options: Records,
    first_option: Ints,
) -> bool:
    """False if the node holds no plan. Sets each domain's least effort and least count."""
    for remaining in range(_ROUNDS, -1, -1):
        changed = keep_out_of_boxes(variables, state, person, options, first_option)
        if not _keep_within_limits(state, person.domains, options, first_option):
            return False
        changed |= remaining == _ROUNDS and len(person.excluded) > 0  # the limits close some too
        if remaining and len(rules.table):
            changed |= _apply_rules(variables, rules, state, person, options, first_option)
        if not changed:
            break
    return True


@helper
def _keep_within_limits(
    state: Record, domains: Records, options: Records, first_option: Ints
) -> bool:
    """Close options that break a limit even with every other variable at its cheapest."""
    effort = tie_cost = count = 0.0
    for variable in range(len(domains)):
        least_effort = least_tie_cost = least_count = np.inf
        for index in range(first_option[variable], first_option[variable + 1]):
            option = options[index]
            option.alive &= is_affordable(state, option)
            if option.alive:
                least_effort = min(least_effort, option.effort)
                least_tie_cost = min(least_tie_cost, option.tie_cost)
                least_count = min(least_count, option.count)
        if least_effort == np.inf:
            return False
        domains[variable].least_effort, domains[variable].least_count = least_effort, least_count
        effort, tie_cost, count = (
            effort + least_effort,
            tie_cost + least_tie_cost,
            count + least_count,
        )
    if effort > state.effort_sum or tie_cost > state.tie_cost_sum or count > state.count_sum:
        return False
    for variable in range(len(domains)):
        domain = domains[variable]
        for index in range(first_option[variable], first_option[variable + 1]):
            option = options[index]
            option.alive &= option.effort - domain.least_effort <= state.effort_sum - effort
            if option.count > domain.least_count:
                option.alive &= (
                    count < state.count_sum and tie_cost + option.tie_cost <= state.tie_cost_sum
                )
    return True


@helper
def _apply_rules(
    variables: Variables,
    rules: Rules,
    state: Record,
    person: Person,
    options: Records,
    first_option: Ints,
) -> bool:
    """Whether anything was closed. A rule that cannot hold leaves some variable no option."""
    fields, changed = person.fields, False
    for index in range(len(variables.table)):
        if variables.table[index].in_rules:
            own = options[first_option[index] : first_option[index + 1]]
            _set_ranges(variables, variables.table[index], fields, own)
    for number in range(len(rules.table)):
        rule = rules.table[number]
        state.work += 200
        if rule.target != FIXED:
            index = wide(variables.columns[rule.target].variable)
            own = options[first_option[index] : first_option[index + 1]]
            least, most, may_keep, gap = formula_range(rules, rule, fields, person.operands)
            changed |= _follow_formula(own, least, most, may_keep)
            _set_ranges(variables, variables.table[index], fields, own)
            target = fields[rule.target]
            is_free = target.least <= least <= most <= target.most and not gap
            if is_free and (target.may_keep or not may_keep):
                continue  # the column can take whatever its inputs give
        elif breach_range(rules, rule, fields, person.operands)[1] <= person.allowance[number]:
            continue
        for read in range(rule.first_read, rule.end_read):
            index = wide(rules.reads[read])
            own = options[first_option[index] : first_option[index + 1]]
            changed |= _close_violating(variables, rules, number, state, person, index, own)
            if not _set_ranges(variables, variables.table[index], fields, own):
                return True
    return changed


@helper
def _set_ranges(variables: Variables, variable: Record, fields: Records, options: Records) -> bool:
    """Set a variable's columns to what these options leave possible; False if none is open."""
    any_alive = False
    for member in range(variable.first_member, variable.end_member):
        column = wide(variables.members[member])
        clear(fields[column])
        for index in range(len(options)):
            option = options[index]
            if option.alive:
                any_alive = True
                if variable.kind <= DERIVED:
                    include(fields[column], option.low, option.high)
                else:
                    value = value_in(variables, fields, option, column)
                    include(fields[column], value, value)
    return any_alive


@inline
def _follow_formula(options: Records, least: float, most: float, may_keep: bool) -> bool:
    """Keep a derived column's options to its formula's range. True if any was closed."""
    changed = False
    for index in range(len(options)):
        option = options[index]
        if option.alive and not (option.stays and may_keep):
            if least <= option.high and option.low <= most:
                option.low, option.high = max(option.low, least), min(option.high, most)
            else:
                option.alive, changed = False, True
    return changed


@inline
def _may_hold(rules: Rules, number: int, person: Person) -> bool:
    rule, fields = rules.table[number], person.fields
    if rule.target == FIXED:
        least, _ = breach_range(rules, rule, fields, person.operands)
        return least <= person.allowance[number]
    least, most, may_keep, _ = formula_range(rules, rule, fields, person.operands)
    target = fields[rule.target]
    may_keep |= least <= target.own <= most  # a special value lies outside the target's range
    return (may_keep and target.may_keep) or (least <= target.most and target.least <= most)


@helper
def _close_violating(
    variables: Variables,
    rules: Rules,
    number: int,
    state: Record,
    person: Person,
    index: int,
    options: Records,
) -> bool:
    """Close the options under which a rule must fail: any state, or numbers from either end."""
    variable, fields = variables.table[index], person.fields
    is_number, changed = variable.kind <= DERIVED, False
    for from_top in range(1 + is_number):
        for step in range(len(options)):
            at = len(options) - 1 - step if from_top else step
            option = options[at]
            if not option.alive:
                continue
            state.work += 100
            _set_ranges(variables, variable, fields, options[at : at + 1])
            if not _may_hold(rules, number, person):
                option.alive, changed = False, True
            elif is_number:
                field = fields[variable.column]
                low, high = _range_that_may_hold(
                    rules, number, person, variable, option, from_top == 1
                )
                if low > option.low or high < option.high:
                    clip(
                        variables, state, variable, field, person.domains[index], option, low, high
                    )
                    changed = True
                if option.alive and (field.known or not option.stays):
                    break
    return changed


@helper
def _range_that_may_hold(
    rules: Rules, number: int, person: Person, variable: Record, option: Record, from_top: bool
) -> tuple[float, float]:
    """The option's range, less a stretch at one end on which the rule must fail, by bisection."""
    field = person.fields[variable.column]
    low, high = option.low, option.high
    if not (low < high and np.isfinite(high - low)):
        return low, high
    holds_by = low if from_top else high
    probe = high if from_top else low
    for _ in range(_HALVINGS):
        clear(field)
        include(field, probe if from_top else low, high if from_top else probe)
        if _may_hold(rules, number, person):
            holds_by = probe
        elif from_top:
            high = below(variable, probe)
        else:
            low = above(variable, probe)
        if (high <= holds_by) if from_top else (low >= holds_by):
            break
        if from_top:
            probe = above(variable, middle_of(variable, holds_by, high))
        else:
            probe = middle_of(variable, low, holds_by)
    return low, high


@inline
def middle_of(variable: Record, low: float, high: float) -> float:
    """A grid value from `low` up to, but not including, `high`."""
    return max(low, min(at_most(variable, low / 2 + high / 2), below(variable, high)))
