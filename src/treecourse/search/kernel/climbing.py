"""Looking for a good plan in a node, by settling its variables one at a time.

The first round picks each variable's best option, given those already picked and the tolls of the
rest. Later rounds are plain coordinate ascent. Both spoil the frame's tolls, so they run on a copy.
"""

import numpy as np

from treecourse.jit import helper, inline, wide
from treecourse.search.kernel.bound import gather, price_of
from treecourse.search.kernel.cutting import NONE
from treecourse.search.kernel.problem import Record, Records
from treecourse.search.kernel.tolls import apply_tolls
from treecourse.search.kernel.workspace import Person, Scratch, Stacks

_ROUNDS = 3


@helper
def climb(
    goals: Records, state: Record, person: Person, stacks: Stacks, scratch: Scratch, depth: int
) -> None:
    """Leave the option picked for each variable in its place."""
    options, first_option = stacks.options[stacks.frames[depth - 1].options :], stacks.first_option
    places, effort, count = person.places, 0.0, 0.0
    for variable in range(len(places)):
        place = places[variable]
        place.chosen, effort, count = NONE, effort + place.least_effort, count + place.least_count
    for finished in range(_ROUNDS):
        moved = False
        for variable in range(len(places)):
            place, held = places[variable], wide(places[variable].chosen)
            effort -= place.least_effort if held == NONE else options[held].effort
            count -= place.least_count if held == NONE else options[held].count
            # Prices fade, so that what is left of the budget gets spent.
            _weigh_options(state, stacks, scratch, depth, variable, 0.5**finished)
            best, place.chosen = -np.inf, first_option[depth, variable]
            for index in range(first_option[depth, variable], first_option[depth, variable + 1]):
                fits = effort + options[index].effort <= state.effort_sum
                fits &= count + options[index].count <= state.count_sum
                if fits and scratch.notes[index].belief > best:
                    best, place.chosen = scratch.notes[index].belief, index
            effort += options[place.chosen].effort
            count += options[place.chosen].count
            if place.chosen != held:
                moved = True
                _insist_on(goals, stacks, scratch, variable, wide(place.chosen))
        if not moved:
            break


@inline
def _weigh_options(
    state: Record, stacks: Stacks, scratch: Scratch, depth: int, variable: int, fading: float
) -> None:
    first, end = stacks.first_option[depth, variable], stacks.first_option[depth, variable + 1]
    base = stacks.frames[depth - 1].options
    for index in range(first, end):
        scratch.notes[index].belief = 0.0
    for goal in range(len(scratch.pull)):
        gather(state, stacks, scratch, depth, goal, variable)
        scored = 0.0
        for index in range(first, end):
            scored += scratch.change[index]
            price = fading * price_of(stacks.shares[depth, goal], stacks.options[base + index])
            scratch.notes[index].belief += scored + stacks.gain[base + index, goal] - price


@inline
def _insist_on(
    goals: Records, stacks: Stacks, scratch: Scratch, variable: int, option: int
) -> None:
    """Put a toll that no leaf can afford on every other segment."""
    for goal in range(len(goals)):
        at = wide(scratch.first_link[goal, variable])
        while at != NONE:
            link = stacks.links[at]
            edges = stacks.edges[link.first_edge :]
            for segment in range(link.n_segments):
                holds = edges[segment].option <= option < edges[segment + 1].option
                edges[segment].toll = 0.0 if holds else 2 * goals[goal].magnitude
            apply_tolls(stacks, scratch, link, 0.0, scratch.change, True)
            at = wide(link.next)
