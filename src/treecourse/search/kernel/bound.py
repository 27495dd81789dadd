"""An upper bound on the score of any affordable plan in a node.

Left alone, each tree would pick its best leaf and each would spend the whole budget. So every tree
pays a toll for the options that its leaf needs, the variable collects those tolls, and it pays a
price for effort. For any real plan the tolls cancel and the budget covers the effort. Hence, for
any tolls and any prices of at least 0,

    best net leaf of each tree + best net option of each variable + price * budget

is a valid bound. A sweep lowers it by setting each variable's tolls to their best values in turn.
"""

import numpy as np

from treecourse.jit import helper, inline, wide
from treecourse.search.kernel.cutting import NONE
from treecourse.search.kernel.problem import Record
from treecourse.search.kernel.tolls import apply_tolls, best_by_segment
from treecourse.search.kernel.workspace import Person, Scratch, Stacks

# Prices stay within this many times the score's size, so that rounding stays within its slack.
_DEAREST = 100.0
_PRICE_STEP = 2.5
_STEEPEST_FALL = (
    1.2  # the choices of one sweep are a noisy guide, and a low price is the worse error
)


@helper
def sweep(
    state: Record,
    person: Person,
    stacks: Stacks,
    scratch: Scratch,
    depth: int,
    goal: int,
    magnitude: float,
) -> float:
    """How far the bound is above the score needed; below 0 the node holds no plan.

    Closes every option whose own bound falls short, and notes the others' as their belief.
    """
    start, frame = stacks.frames[depth - 1], stacks.frames[depth]
    options, first_option = stacks.options[start.options :], stacks.first_option[depth]
    places, share, pull = person.places, stacks.shares[depth, goal], scratch.pull[goal]
    gap = share.settled - person.need[goal]
    for tree in range(start.trees, frame.trees):
        if stacks.trees[tree].goal == goal:
            gap += stacks.trees[tree].top
    if share.effort_price:
        gap += share.effort_price * state.effort_sum
    if share.count_price:
        gap += share.count_price * state.count_sum
    for variable in range(len(places)):
        top = -np.inf
        for index in range(first_option[variable], first_option[variable + 1]):
            if options[index].alive:
                top = max(top, pull[index] - price_of(share, options[index]))
        places[variable].top = top
        gap += top
    effort = count = effort_room = count_room = 0.0
    for variable in range(len(places)):
        if not gap >= 0:
            return -1.0
        chosen = wide(first_option[variable])
        if first_option[variable + 1] > chosen + 1:
            gap, chosen = _retoll(
                state, places[variable], stacks, scratch, depth, goal, variable, gap, magnitude
            )
        places[variable].chosen = chosen
        effort, count = effort + options[chosen].effort, count + options[chosen].count
        effort_room -= places[variable].least_effort
        count_room -= places[variable].least_count
    if gap >= 0:
        share.effort_price = _repriced(
            share.effort_price, gap, effort, state.effort_sum, effort_room, magnitude
        )
        share.count_price = _repriced(
            share.count_price, gap, count, state.count_sum, count_room, magnitude
        )
    return gap


@inline
def price_of(share: Record, option: Record) -> float:
    return share.effort_price * option.effort + share.count_price * option.count


@inline
def _repriced(
    price: float, gap: float, used: float, limit: float, committed: float, magnitude: float
) -> float:
    """Raise the price of a limit that the variables' choices overspend, else lower it."""
    room = limit + committed
    if not 0 < room < np.inf:
        return 0.0
    excess = used - limit
    step = _PRICE_STEP * gap * excess / max(abs(excess), room) ** 2
    return min(max(price + step, price / _STEEPEST_FALL), _DEAREST * magnitude / limit)


@inline
def _retoll(
    state: Record,
    place: Record,
    stacks: Stacks,
    scratch: Scratch,
    depth: int,
    goal: int,
    variable: int,
    gap: float,
    magnitude: float,
) -> tuple[float, int]:
    """Make all the trees agree on this one variable. Returns the new gap and its best option."""
    first, end = stacks.first_option[depth, variable], stacks.first_option[depth, variable + 1]
    base, share = stacks.frames[depth - 1].options, stacks.shares[depth, goal]
    change, peaks = scratch.change, scratch.peaks
    tops, n_links = gather(state, stacks, scratch, depth, goal, variable)
    rest = gap - place.top - tops
    scored, best, chosen = 0.0, -np.inf, wide(first)
    for index in range(first, end):
        option, note = stacks.options[base + index], scratch.notes[index]
        scored += change[index]
        change[index] = 0.0
        belief = rest + scored + stacks.gain[base + index, goal] - price_of(share, option)
        option.alive &= belief >= 0
        peaks[0, index] = belief
        note.belief = belief if goal == 0 else min(belief, note.belief)
        if option.alive and belief > best:
            best, chosen = belief, index
    if best < 0:
        return -1.0, chosen
    for index in range(first, end):
        if not stacks.options[base + index].alive:
            peaks[0, index] = -2 * n_links * magnitude  # tolls that no leaf can afford
    for level in range(1, scratch.log2[end - first] + 1 if n_links else 0):
        half = 1 << (level - 1)
        for index in range(first, end - 2 * half + 1):
            peaks[level, index] = max(peaks[level - 1, index], peaks[level - 1, index + half])

    # Each tree hands over what it would gain, and gets back an equal part of the whole.
    place.top, at, part = best - rest, wide(scratch.first_link[goal, variable]), 1 / max(n_links, 1)
    while at != NONE:
        link = stacks.links[at]
        edges, lowest = stacks.edges[link.first_edge :], np.inf
        for segment in range(link.n_segments):
            low, high = edges[segment].option, edges[segment + 1].option
            level = scratch.log2[high - low]
            peak = max(peaks[level, low], peaks[level, high - (1 << level)])
            edges[segment].toll = edges[segment].best + part * (best - peak)
            lowest = min(lowest, edges[segment].toll)
        apply_tolls(stacks, scratch, link, lowest, change, True)
        stacks.trees[link.tree].top = lowest
        place.top -= lowest
        at = wide(link.next)
    collected = 0.0
    for index in range(first, end):
        collected += change[index]
        scratch.pull[goal, index] = collected + stacks.gain[base + index, goal]
    return best, chosen


@helper
def gather(
    state: Record, stacks: Stacks, scratch: Scratch, depth: int, goal: int, variable: int
) -> tuple[float, int]:
    """What the variable's trees could score with each option, as differences in `scratch.change`.

    Returns the sum of those trees' tops, and their number.
    """
    first, end = stacks.first_option[depth, variable], stacks.first_option[depth, variable + 1]
    change = scratch.change
    for index in range(first, end + 1):
        change[index] = 0.0
    tops, n_links, at, work = 0.0, 0, wide(scratch.first_link[goal, variable]), 0
    while at != NONE:
        link = stacks.links[at]
        tree, edges = stacks.trees[link.tree], stacks.edges[link.first_edge :]
        best_by_segment(stacks, scratch, link, tree.floor, True)
        previous = 0.0
        for segment in range(link.n_segments):
            change[edges[segment].option] += edges[segment].best - previous
            previous = edges[segment].best
        tops, n_links, at = tops + tree.top, n_links + 1, wide(link.next)
        work += link.n_leaves
    state.work += 2 * work + 60 * n_links + 15 * (end - first)
    return tops, n_links
