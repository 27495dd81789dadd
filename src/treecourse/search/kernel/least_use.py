"""How much of the budget a condition takes at least, which rules out leaves that cost too much.

Use is effort above a variable's cheapest option. Where the sum of effort has no limit, it is the
number of changes instead.
"""

import numpy as np

from treecourse.arrays import Ints
from treecourse.jit import helper, inline
from treecourse.search.kernel.problem import Record, Records


@helper
def note_least_use(
    state: Record, domains: Records, options: Records, first_option: Ints, notes: Records
) -> float:
    """Prepare `least_use` for these options, and return how much of the limit is left to use."""
    by_effort = state.effort_sum < np.inf
    slack = state.effort_sum if by_effort else state.count_sum
    for variable in range(len(domains)):
        least = domains[variable].least_effort if by_effort else domains[variable].least_count
        slack -= least
        first, end = first_option[variable], first_option[variable + 1]
        before = after = np.inf
        for step in range(end - first):
            rising, falling = options[first + step], options[end - 1 - step]
            if rising.alive:
                before = min(before, (rising.effort if by_effort else rising.count) - least)
            if falling.alive:
                after = min(after, (falling.effort if by_effort else falling.count) - least)
            notes[first + step].least_use_up_to, notes[end - 1 - step].least_use_from = (
                before,
                after,
            )
    return min(max(slack, 0.0), 1e300)


@inline
def least_use(notes: Records, first: int, end: int) -> float:
    """At least how much more than its cheapest a variable uses in a range of its options."""
    return max(notes[first].least_use_from, notes[end - 1].least_use_up_to)
