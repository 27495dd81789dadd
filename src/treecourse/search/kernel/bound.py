"""An upper bound on the score of any affordable plan in a node, by Lagrangian relaxation.

Each tree picks its best leaf and each variable its best option, with no need to agree. A toll is
the Lagrange multiplier that pushes them to: a tree pays it for the options that its leaf needs, and
the variable collects it for the option that it picks. A price is the multiplier on a limit, and
each option pays it on its effort or its count. In a real plan the tolls cancel and the limits hold.
Hence, for any tolls and any prices of at least 0,

    best net leaf of each tree + best net option of each variable + price * limit

is a valid bound. A sweep lowers it by setting each variable's tolls to their best values in turn.
README.md works an example through.
"""

import numpy as np

from treecourse.jit import helper, inline, wide
from treecourse.search.kernel.problem import Record
from treecourse.search.kernel.tolls import charge_tolls, score_options
from treecourse.search.kernel.workspace import Person, Scratch, Stacks

# Prices stay within this many times the score's size, so that the bound's rounding stays small.
_PRICE_CAP = 100.0
_PRICE_STEP = 2.0
# A price falls by at most this factor a sweep: one sweep's choices are a noisy guide, and too low
# a price loosens the bound more than too high a one.
_STEEPEST_FALL = 1.2


@inline
def gap_of(
    state: Record,
    person: Person,
    stacks: Stacks,
    scratch: Scratch,
    depth: int,
    goal: int,
    need: float,
) -> float:
    """The bound at the present tolls and prices, less the score needed."""
    options = stacks.options[stacks.frames[depth - 1].options :]
    terms, gain_with_tolls = stacks.terms[depth, goal], scratch.gain_with_tolls[goal]
    first_option, gap = stacks.first_option[depth], terms.settled + terms.tree_nets - need
    if terms.effort_price:  # an infinite limit has no price, and 0 * inf is NaN
        gap += terms.effort_price * state.effort_sum
    if terms.count_price:
        gap += terms.count_price * state.count_sum
    for variable in range(len(person.domains)):
        best_net = -np.inf
        for index in range(first_option[variable], first_option[variable + 1]):
            if options[index].alive:
                best_net = max(best_net, gain_with_tolls[index] - price_of(terms, options[index]))
        person.domains[variable].best_net = best_net
        gap += best_net
    return gap


@helper
def sweep(
    state: Record,
    person: Person,
    stacks: Stacks,
    scratch: Scratch,
    depth: int,
    goal: int,
    magnitude: float,
    need: float,
    most_fall: float,
) -> float:
    """Update every variable's tolls, then the prices. Returns the gap; below 0, no plan is here.

    Closes every option whose own gap is below 0, and notes the gaps of the others. The prices
    aim to lower the bound by the whole gap, or by `most_fall` if that is less.
    """
    options = stacks.options[stacks.frames[depth - 1].options :]
    domains, first_option = person.domains, stacks.first_option[depth]
    terms = stacks.terms[depth, goal]
    gap = gap_of(state, person, stacks, scratch, depth, goal, need)
    effort = count = least_effort = least_count = 0.0
    for variable in range(len(domains)):
        if not gap >= 0:
            return gap if gap < 0 else -1.0
        chosen = wide(first_option[variable])
        if first_option[variable + 1] > chosen + 1:
            gap, chosen = _update_tolls(
                state, domains[variable], stacks, scratch, depth, goal, variable, gap, magnitude
            )
        domains[variable].chosen = chosen
        effort, count = effort + options[chosen].effort, count + options[chosen].count
        least_effort += domains[variable].least_effort
        least_count += domains[variable].least_count
    if gap >= 0:
        fall = min(gap, most_fall)
        terms.effort_price = _repriced(
            terms.effort_price, fall, effort, state.effort_sum, least_effort, magnitude
        )
        terms.count_price = _repriced(
            terms.count_price, fall, count, state.count_sum, least_count, magnitude
        )
    return gap


@inline
def price_of(terms: Record, option: Record) -> float:
    return terms.effort_price * option.effort + terms.count_price * option.count


@inline
def _repriced(
    price: float, gap: float, used: float, limit: float, least_used: float, magnitude: float
) -> float:
    """A subgradient step: raise the price of a limit that the choices exceed, else lower it."""
    slack = limit - least_used
    if not 0 < slack < np.inf:
        return 0.0
    excess = used - limit
    step = _PRICE_STEP * gap * excess / max(abs(excess), slack) ** 2
    return min(max(price + step, price / _STEEPEST_FALL), _PRICE_CAP * magnitude / limit)


@inline
def _update_tolls(
    state: Record,
    domain: Record,
    stacks: Stacks,
    scratch: Scratch,
    depth: int,
    goal: int,
    variable: int,
    gap: float,
    magnitude: float,
) -> tuple[float, int]:
    """Set one variable's tolls to their best values. Returns the new gap and its best option."""
    first, end = stacks.first_option[depth, variable], stacks.first_option[depth, variable + 1]
    base, terms = stacks.frames[depth - 1].options, stacks.terms[depth, goal]
    block, range_max = stacks.blocks[stacks.first_block[depth, goal, variable]], scratch.range_max
    score_options(state, stacks, scratch, depth, goal, variable)
    rest = gap - domain.best_net  # the part of the gap that this variable leaves alone
    scored, best, chosen = 0.0, -np.inf, wide(first)
    for index in range(first, end):
        option = stacks.options[base + index]
        scored += scratch.score_diff[index]
        own_gap = rest + scored + stacks.gain[base + index, goal] - price_of(terms, option)
        option.alive &= (own_gap >= 0) | state.is_proving  # a proof closes only whole nodes
        range_max[0, index] = own_gap if option.alive else -np.inf
        scratch.option_gap[goal, index] = own_gap
        if option.alive and own_gap > best:
            best, chosen = own_gap, index
    if best < 0 and not state.is_proving:
        return -1.0, chosen
    for level in range(1, scratch.log2[end - first] + 1 if block.n_links else 0):
        half = 1 << (level - 1)
        for index in range(first, end - 2 * half + 1):
            range_max[level, index] = max(
                range_max[level - 1, index], range_max[level - 1, index + half]
            )

    # A segment's toll is all that the tree can score there, plus an equal share, among the trees,
    # of how far the segment's best option falls short of the variable's best. Where every option
    # is closed, it is more than any leaf can afford. Each tree's best net stays at 0.
    segments, part = stacks.segments[stacks.frames[depth - 1].segments :], 1 / max(block.n_links, 1)
    for index in range(block.first_segment, block.end_segment):
        segment = segments[index]
        level = scratch.log2[segment.end - segment.first]
        peak = max(range_max[level, segment.first], range_max[level, segment.end - (1 << level)])
        segment.toll = scratch.segment_best[index] + min(part * (best - peak), 2 * magnitude)
    charge_tolls(stacks, scratch, depth, goal, variable)
    domain.best_net = best - rest
    return best, chosen
