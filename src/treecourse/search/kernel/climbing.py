"""Hill climbing: looking for a good plan in a node, by fixing its variables one at a time.

The first round picks each variable's best option, given those already picked and the tolls of the
rest. Later rounds are plain coordinate ascent. A point that passes then gives up the score that it
can spare, for the most effort. This spoils the leaves' nets, but not the tolls that are inherited.
"""

import numpy as np

from treecourse.jit import helper, inline, wide
from treecourse.search.kernel.bound import price_of
from treecourse.search.kernel.problem import NONE, Problem, Record, Records
from treecourse.search.kernel.tolls import (
    charge_leaves,
    find_tree_nets,
    forget_tolls,
    score_options,
)
from treecourse.search.kernel.workspace import Person, Scratch, Stacks
from treecourse.search.query import Aim

_CHEAPEST, _HIGHEST = int(Aim.CHEAPEST), int(Aim.HIGHEST)
_ROUNDS = 6
# Each round, prices fall and a little more effort is allowed, until the point passes. A plan that
# is too dear for the level can still be made cheaper, or be the best so far.
_PRICE_FALL, _OVERSHOOT = 0.7, 1.1


@helper
def climb(
    problem: Problem, state: Record, person: Person, stacks: Stacks, scratch: Scratch, depth: int
) -> bool:
    """Set `chosen` in each variable's domain. False if that point is sure to fail."""
    options, first_option = stacks.options[stacks.frames[depth - 1].options :], stacks.first_option
    goals, domains = problem.model.goals, person.domains
    terms, scores = stacks.terms[depth], scratch.option_gap
    lowers_effort = state.aim == _CHEAPEST and not state.has_referee
    limit, effort, count, price_scale = state.effort_sum, 0.0, 0.0, 1.0
    may_pass = is_done = False
    most = max(limit * _OVERSHOOT**2, state.incumbent if state.has_plan else np.inf)
    for variable in range(len(domains)):
        domain = domains[variable]
        domain.chosen = NONE
        effort, count = effort + domain.least_effort, count + domain.least_count
    for finished in range(_ROUNDS):
        moved, limit = False, min(limit * _OVERSHOOT, most) if lowers_effort else limit
        for variable in range(len(domains)):
            domain, held = domains[variable], wide(domains[variable].chosen)
            first, end = wide(first_option[depth, variable]), first_option[depth, variable + 1]
            effort -= domain.least_effort if held == NONE else options[held].effort
            count -= domain.least_count if held == NONE else options[held].count
            _score_choices(state, stacks, scratch, depth, variable)
            best, chosen = -np.inf, max(first, held)
            for index in range(first, end):
                option, merit = options[index], 0.0
                for goal in range(len(goals)):
                    price = price_scale * price_of(terms[goal], option)
                    merit += terms[goal].weight * (scores[goal, index] - price)
                fits = effort + option.effort <= limit and count + option.count <= state.count_sum
                if fits and option.alive and merit > best:
                    best, chosen = merit, index
            effort, count = effort + options[chosen].effort, count + options[chosen].count
            if chosen != held:
                moved = True
                _choose(goals, domain, stacks, scratch, depth, variable, chosen)
        if not finished:
            _find_gaps(person, stacks, scratch, depth)
        may_pass, is_done = True, state.aim != _HIGHEST
        for goal in range(len(goals)):  # a blend's trees do not tell whether it passes
            may_pass &= terms[goal].gap >= 0 or goals[goal].n_parts > 0
            is_done &= terms[goal].gap >= 0 and goals[goal].n_parts == 0
        if is_done or not (moved or (lowers_effort and limit < most)):
            break
        price_scale *= _PRICE_FALL
    may_save = is_done and lowers_effort and not len(person.excluded)
    while may_save:
        may_save = _save_effort(problem, state, domains, stacks, scratch, depth)
    return may_pass


@inline
def _find_gaps(person: Person, stacks: Stacks, scratch: Scratch, depth: int) -> None:
    """With every variable fixed, a tree's best net is its score."""
    find_tree_nets(stacks, scratch, depth)
    gain = stacks.gain[stacks.frames[depth - 1].options :]
    for goal in range(len(person.need)):
        terms = stacks.terms[depth, goal]
        terms.gap = terms.settled + terms.tree_nets - person.need[goal]
        for variable in range(len(person.domains)):
            terms.gap += gain[person.domains[variable].chosen, goal]


@inline
def _save_effort(
    problem: Problem, state: Record, domains: Records, stacks: Stacks, scratch: Scratch, depth: int
) -> bool:
    """Make the change that saves the most effort for the gap that it loses, if any passes."""
    options, first_option = stacks.options[stacks.frames[depth - 1].options :], stacks.first_option
    terms, scores = stacks.terms[depth], scratch.option_gap
    is_max = state.is_max and not state.breaking_ties
    best, mover, target = 0.0, wide(NONE), wide(NONE)
    for variable in range(len(domains)):
        held = wide(domains[variable].chosen)
        is_least = options[held].effort <= domains[variable].least_effort
        if is_least or problem.variables.table[variable].in_rules:
            continue
        _score_choices(state, stacks, scratch, depth, variable)
        for index in range(first_option[depth, variable], first_option[depth, variable + 1]):
            lost = -np.inf  # as a share of the gap
            for goal in range(len(terms)):
                lost = max(lost, (scores[goal, held] - scores[goal, index]) / terms[goal].gap)
            worth = (options[held].effort - options[index].effort) / max(1e-3, lost + 0.1)
            if is_max:  # go by squares, so that the largest step shrinks first
                worth *= options[held].effort + options[index].effort
            if lost < 0.999 and worth > best:
                best, mover, target = worth, variable, index
    if mover != NONE:
        _choose(problem.model.goals, domains[mover], stacks, scratch, depth, mover, target)
    return mover != NONE


@helper
def _score_choices(
    state: Record, stacks: Stacks, scratch: Scratch, depth: int, variable: int
) -> None:
    """Set `option_gap` for one variable, with no prices."""
    first, end = stacks.first_option[depth, variable], stacks.first_option[depth, variable + 1]
    base = stacks.frames[depth - 1].options
    for goal in range(len(scratch.option_gap)):
        score_options(state, stacks, scratch, depth, goal, variable)
        scored = 0.0
        for index in range(first, end):
            scored += scratch.score_diff[index]
            scratch.option_gap[goal, index] = scored + stacks.gain[base + index, goal]


@helper
def _choose(
    goals: Records,
    domain: Record,
    stacks: Stacks,
    scratch: Scratch,
    depth: int,
    variable: int,
    option: int,
) -> None:
    """Hold the trees to one option, with a toll that no leaf can afford on every other."""
    start, scores = stacks.frames[depth - 1], scratch.option_gap
    spans, segments = stacks.spans[start.spans :], stacks.segments[start.segments :]
    for goal in range(len(goals)):
        if domain.chosen != NONE:
            stacks.terms[depth, goal].gap += scores[goal, option] - scores[goal, domain.chosen]
        block = stacks.blocks[stacks.first_block[depth, goal, variable]]
        forget_tolls(scratch, block, 2 * goals[goal].magnitude)
        for index in range(block.first_span, block.end_span):
            span = spans[index]
            fails = (option < segments[span.first].first) | (segments[span.last].end <= option)
            scratch.conditions[span.condition].toll *= fails
        charge_leaves(stacks, scratch, depth, block)
    domain.chosen = option
