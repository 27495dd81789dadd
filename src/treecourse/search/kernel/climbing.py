"""Hill climbing: looking for a good plan in a node, by fixing its variables one at a time.

The first round picks each variable's best option, given those already picked and the tolls of the
rest. Later rounds are plain coordinate ascent. Both overwrite the tolls, so they run on a copy.
"""

import numpy as np

from treecourse.jit import helper, inline, wide
from treecourse.search.kernel.bound import price_of, score_options
from treecourse.search.kernel.problem import NONE, Record, Records
from treecourse.search.kernel.tolls import apply_tolls
from treecourse.search.kernel.workspace import Person, Scratch, Stacks

_ROUNDS = 3


@helper
def climb(
    goals: Records, state: Record, person: Person, stacks: Stacks, scratch: Scratch, depth: int
) -> None:
    """Set `chosen` in each variable's domain."""
    options, first_option = stacks.options[stacks.frames[depth - 1].options :], stacks.first_option
    domains, effort, count = person.domains, 0.0, 0.0
    for variable in range(len(domains)):
        domain = domains[variable]
        domain.chosen, effort, count = (
            NONE,
            effort + domain.least_effort,
            count + domain.least_count,
        )
    for finished in range(_ROUNDS):
        moved = False
        for variable in range(len(domains)):
            domain, held = domains[variable], wide(domains[variable].chosen)
            effort -= domain.least_effort if held == NONE else options[held].effort
            count -= domain.least_count if held == NONE else options[held].count
            # Prices halve each round, so that what is left of the budget gets spent.
            _set_merits(state, stacks, scratch, depth, variable, 0.5**finished)
            best, domain.chosen = -np.inf, first_option[depth, variable]
            for index in range(first_option[depth, variable], first_option[depth, variable + 1]):
                fits = effort + options[index].effort <= state.effort_sum
                fits &= count + options[index].count <= state.count_sum
                if fits and scratch.by_option[index].merit > best:
                    best, domain.chosen = scratch.by_option[index].merit, index
            effort += options[domain.chosen].effort
            count += options[domain.chosen].count
            if domain.chosen != held:
                moved = True
                _fix_option(goals, stacks, scratch, variable, wide(domain.chosen))
        if not moved:
            break


@inline
def _set_merits(
    state: Record, stacks: Stacks, scratch: Scratch, depth: int, variable: int, price_scale: float
) -> None:
    first, end = stacks.first_option[depth, variable], stacks.first_option[depth, variable + 1]
    base = stacks.frames[depth - 1].options
    for index in range(first, end):
        scratch.by_option[index].merit = 0.0
    for goal in range(len(scratch.gain_with_tolls)):
        score_options(state, stacks, scratch, depth, goal, variable)
        scored = 0.0
        for index in range(first, end):
            scored += scratch.score_diff[index]
            price = price_scale * price_of(stacks.terms[depth, goal], stacks.options[base + index])
            scratch.by_option[index].merit += scored + stacks.gain[base + index, goal] - price


@inline
def _fix_option(
    goals: Records, stacks: Stacks, scratch: Scratch, variable: int, option: int
) -> None:
    """Hold the trees to one option, with a toll that no leaf can afford on every other segment."""
    for goal in range(len(goals)):
        at = wide(scratch.first_link[goal, variable])
        while at != NONE:
            link = stacks.links[at]
            edges = stacks.edges[link.first_edge :]
            for segment in range(link.n_segments):
                holds = edges[segment].option <= option < edges[segment + 1].option
                edges[segment].toll = 0.0 if holds else 2 * goals[goal].magnitude
            apply_tolls(stacks, scratch, link, 0.0, True)
            at = wide(link.next)
