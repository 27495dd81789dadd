"""Listing what each variable can do for one person, with the cost of each option."""

import numpy as np

from treecourse.actions.costs import COSTS, percentile_among
from treecourse.actions.grid import multiple_at_least
from treecourse.actions.programs import ROUNDING
from treecourse.arrays import Floats, Ints
from treecourse.jit import helper, inline, wide
from treecourse.search.kernel.problem import CHOICE, DERIVED, WAIT, Record, Records, Variables
from treecourse.search.kernel.workspace import Person
from treecourse.trees import count_below

_MAD, _CHANGES = COSTS.index("mad"), COSTS.index("changes")

_multiple_at_least = inline(multiple_at_least)
_percentile_among = inline(percentile_among)


@inline
def at_least(variable: Record, value: float) -> float:
    """The first value on the variable's grid from `value` up."""
    if variable.numerator == 0:
        return value
    return _multiple_at_least(value, variable.numerator, variable.denominator)


@inline
def at_most(variable: Record, value: float) -> float:
    return 0.0 - at_least(variable, -value)


@inline
def above(variable: Record, value: float) -> float:
    return at_least(variable, np.nextafter(value, np.inf))


@inline
def below(variable: Record, value: float) -> float:
    return 0.0 - above(variable, -value)


@inline
def is_known(special: Floats, column: int, value: float) -> bool:
    known = np.isfinite(value)
    for code in range(len(special)):
        known &= value != special[code, column]
    return known


@inline
def share_of(variables: Variables, variable: Record, value: float) -> float:
    knots = variables.knots[variable.first_knot : variable.end_knot]
    # Numba's own `searchsorted` would load SciPy's linear algebra at every start.
    below = count_below(knots, wide(0), len(knots), value)
    up_to = below + (below < len(knots) and knots[below] == value)
    return _percentile_among(variables.share_below[variable.first_knot :], below, up_to)


@inline
def value_in(variables: Variables, fields: Records, option: Record, column: int) -> float:
    """What a column holds once its variable takes the option."""
    field, entry = fields[column], variables.columns[column]
    variable = variables.table[entry.variable]
    if option.stays or (variable.kind == WAIT and not field.known):
        return field.own
    if variable.kind == CHOICE:
        width = variable.end_member - variable.first_member
        return variables.states[variable.first_state + int(option.value) * width + entry.slot]
    if variable.kind == WAIT:
        moved = field.own + entry.rate * (int(option.value) // entry.period)
        return min(max(moved, min(entry.stop_low, field.own)), max(entry.stop_high, field.own))
    return option.value


@inline
def differs(before: float, after: float) -> bool:
    return before != after and not (np.isnan(before) and np.isnan(after))


@inline
def is_affordable(state: Record, option: Record) -> bool:
    return (
        option.effort <= state.effort_each
        and option.tie_cost <= state.tie_cost_each
        and option.count <= state.count_sum
    )


@inline
def make_stay(option: Record, value: float) -> None:
    option.value = option.low = option.high = value
    option.effort = option.tie_cost = option.count = 0.0
    option.stays, option.alive, option.gain_boundary = True, True, False


@inline
def _set_cost(state: Record, option: Record, cost: float, shift: float) -> None:
    option.effort, option.tie_cost = (shift, cost) if state.breaking_ties else (cost, shift)
    option.count = 1.0
    option.stays, option.alive, option.gain_boundary = False, True, False


@inline
def _set_number_cost(
    state: Record, variable: Record, field: Record, option: Record, distance: float
) -> None:
    """`distance` is from the person's own percentile to the option's."""
    shift = variable.weight * abs(distance)
    if not field.known:
        _set_cost(state, option, variable.fill_cost, variable.fill_shift)
    elif state.cost == _MAD:
        size = abs(option.value - field.own) / variable.deviation
        _set_cost(state, option, variable.weight * size, shift)
    else:
        _set_cost(state, option, variable.weight if state.cost == _CHANGES else shift, shift)
    if variable.kind == DERIVED:
        option.count = 0.0  # a derived column is not a change that the person makes


@helper
def clip(
    variables: Variables,
    state: Record,
    variable: Record,
    field: Record,
    domain: Record,
    option: Record,
    low: float,
    high: float,
) -> None:
    """Keep a numeric option between two values of its grid, and work out its cost again."""
    option.low, option.high = max(option.low, low), min(option.high, high)
    if option.low > option.high:
        option.alive = False
    elif not option.stays:
        boundary, origin = option.gain_boundary, field.own if field.known else variable.median
        option.value = min(max(origin, option.low), option.high)
        distance = share_of(variables, variable, option.value) - domain.own_share
        _set_number_cost(state, variable, field, option, distance)
        option.gain_boundary = boundary


@helper
def list_options(
    variables: Variables, state: Record, person: Person, options: Records, first_option: Ints
) -> None:
    """Every affordable option, variable by variable, numbers in ascending order."""
    end = wide(0)
    for index in range(len(variables.table)):
        variable, domain = variables.table[index], person.domains[index]
        first_option[index] = end
        domain.is_sorted = False
        if variable.kind in (CHOICE, WAIT):
            end = _list_states(variables, state, variable, person.fields, domain, options, end)
        else:
            field = person.fields[variable.column]
            end = _list_numbers(variables, state, variable, field, domain, options, end)
    first_option[len(variables.table)] = end


@helper
def _list_numbers(
    variables: Variables,
    state: Record,
    variable: Record,
    field: Record,
    domain: Record,
    options: Records,
    first: int,
) -> int:
    cells = variables.cells[variable.first_cell : variable.end_cell]
    low, high = at_least(variable, field.low), at_most(variable, field.high)
    shortest = variable.min_change - ROUNDING * (variable.min_change + abs(field.own))
    end = first
    for direction in (-1, 1):
        # Walk outwards from the person's own value, until the window or the budget ends.
        near_low, near_high = low, high
        if field.known and direction < 0:
            near_high = min(np.nextafter(field.own, -np.inf), field.own - shortest)
            near_high = min(high, at_most(variable, near_high))
        elif field.known:
            near_low = max(np.nextafter(field.own, np.inf), field.own + shortest)
            near_low = max(low, at_least(variable, near_low))
        elif direction < 0:
            near_high = -np.inf
        cell = _nearest_cell(cells, near_high if direction < 0 else near_low, direction)
        if direction > 0:
            # The lower options were listed downwards: reverse them, then add staying put.
            for left in range((end - first) // 2):
                options[end] = options[first + left]
                options[first + left] = options[end - 1 - left]
                options[end - 1 - left] = options[end]
            make_stay(options[end], field.own)
            options[end].alive = field.may_stay
            domain.stay, domain.is_sorted = end, field.known
            domain.below += end - 1
            end += 1
            domain.above = end - cell
        else:
            domain.below = -cell
        while 0 <= cell < len(cells):
            option, whole = options[end], cells[cell]
            option.low, option.high = whole.low, whole.high
            option.stays, option.alive, option.gain_boundary = False, True, False
            if field.known and near_low <= whole.low and whole.high <= near_high:
                option.value = whole.low if direction > 0 else whole.high
                share = whole.low_share if direction > 0 else whole.high_share
                _set_number_cost(state, variable, field, option, share - domain.own_share)
            else:
                clip(variables, state, variable, field, domain, option, near_low, near_high)
            if not (option.alive and is_affordable(state, option)):
                break
            end += 1
            cell += direction
    return end


@inline
def _nearest_cell(cells: Records, value: float, direction: int) -> int:
    """The first cell met that holds a value at or beyond `value`, going that way."""
    low, high = 0, len(cells)
    while low < high:
        middle = (low + high) >> 1
        if cells[middle].high < value if direction > 0 else cells[middle].low <= value:
            low = middle + 1
        else:
            high = middle
    return low if direction > 0 else low - 1


@helper
def _list_states(
    variables: Variables,
    state: Record,
    variable: Record,
    fields: Records,
    domain: Record,
    options: Records,
    first: int,
) -> int:
    members = variables.members[variable.first_member : variable.end_member]
    own = wide(0) if variable.kind == WAIT else _own_state(variables, variable, members, fields)
    costs = variables.state_costs[variable.first_cost + own * variable.n_states :]
    end = first
    for number in range(max(variable.n_states, own + 1)):
        option = options[end]
        make_stay(option, float(number))
        if number == own:
            domain.stay = end
        else:
            _set_cost(state, option, costs[number].cost, costs[number].shift)
            if costs[number].cost == np.inf or not is_affordable(state, option):
                continue
        is_new = variable.kind == CHOICE or end == first
        for column in members:
            field, value = fields[column], value_in(variables, fields, option, wide(column))
            if differs(field.own, value):
                option.alive &= field.low <= value <= field.high
                option.alive &= is_known(variables.banned, wide(column), value)
            else:
                option.alive &= field.may_stay
            # A month in which no clock ticks is no new option.
            is_new = is_new or differs(
                value, value_in(variables, fields, options[end - 1], wide(column))
            )
        if option.stays or (option.alive and is_new):
            end += 1
    return end


@inline
def _own_state(variables: Variables, variable: Record, members: Ints, fields: Records) -> int:
    for number in range(variable.n_states):
        first = variable.first_state + number * len(members)
        slot = 0
        while slot < len(members) and variables.states[first + slot] == fields[members[slot]].own:
            slot += 1
        if slot == len(members):
            return number
    return wide(variable.n_states)
