"""Keeping the search out of excluded boxes: sets of plans that are known to be of no use.

A box has one side for each variable, and holds a plan whose every option lies within its side.
"""

import numpy as np

from treecourse.arrays import Ints
from treecourse.jit import helper, inline, wide
from treecourse.search.kernel.options import above, below, clip
from treecourse.search.kernel.problem import NONE, Record, Records, Variables
from treecourse.search.kernel.workspace import Person


@inline
def box_holding(excluded: Records, point: Records) -> int:
    """The latest box that holds the point, or NONE."""
    for box in range(len(excluded) - 1, -1, -1):
        index = 0
        while index < len(point):
            side, option = excluded[box, index], point[index]
            if not (side.stays if option.stays else side.low <= option.value <= side.high):
                break
            index += 1
        if index == len(point):
            return box
    return NONE


@inline
def is_within(side: Record, option: Record) -> bool:
    """Whether the side holds every value that the option stands for."""
    return side.stays if option.stays else side.low <= option.low and option.high <= side.high


@helper
def keep_out_of_boxes(
    variables: Variables, state: Record, person: Person, options: Records, first_option: Ints
) -> bool:
    """Where only one variable can still leave a box, make it. True if any option changed."""
    domains, excluded, changed = person.domains, person.excluded, False
    for index in range(len(domains) if len(excluded) else 0):
        _note_extent(domains[index], options[first_option[index] : first_option[index + 1]])
    for box in range(len(excluded)):
        n_free, free = 0, wide(0)
        for index in range(len(domains)):
            side, domain = excluded[box, index], domains[index]
            leaves = domain.lowest < side.low or side.high < domain.highest
            if leaves or (domain.may_stay and not side.stays):
                n_free, free = n_free + 1, index
                if n_free > 1:
                    break
        if n_free > 1:
            continue
        side, variable = excluded[box, free], variables.table[free]
        for at in range(first_option[free], first_option[free + 1]):
            option = options[at]
            if not option.alive:
                continue
            if is_within(side, option):
                option.alive, changed = False, True
            elif not option.stays:
                if side.low <= option.low <= side.high:
                    low, high = above(variable, side.high), np.inf
                elif side.low <= option.high <= side.high:
                    low, high = -np.inf, below(variable, side.low)
                else:
                    continue
                field = person.fields[variable.column]
                clip(variables, state, variable, field, domains[free], option, low, high)
                changed = True
        if n_free == 0:
            return True  # that variable has no option left
        _note_extent(domains[free], options[first_option[free] : first_option[free + 1]])
    state.work += 20 * len(excluded)
    return changed


@helper
def _note_extent(domain: Record, options: Records) -> None:
    domain.lowest, domain.highest, domain.may_stay = np.inf, -np.inf, False
    for index in range(len(options)):
        option = options[index]
        if option.alive and option.stays:
            domain.may_stay = True
        elif option.alive:
            domain.lowest = min(domain.lowest, option.low)
            domain.highest = max(domain.highest, option.high)
