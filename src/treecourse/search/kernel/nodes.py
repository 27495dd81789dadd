"""One step of the depth-first search: make a child, bound it, and split it if it stays open."""

import numpy as np

from treecourse.arrays import Ints
from treecourse.jit import helper, inline, wide
from treecourse.search.kernel.bound import sweep
from treecourse.search.kernel.branching import (
    close_twins,
    rule_that_misplaces,
    split_by_vote,
    split_for_rule,
    take_side,
)
from treecourse.search.kernel.climbing import climb
from treecourse.search.kernel.cutting import NONE
from treecourse.search.kernel.narrowing import narrow
from treecourse.search.kernel.points import LEGAL, offer
from treecourse.search.kernel.problem import Problem, Record, Records
from treecourse.search.kernel.tightening import tighten
from treecourse.search.kernel.workspace import Person, Scratch, Stacks
from treecourse.search.query import Aim

_ANY = int(Aim.ANY)
_CLIMBING_SHARE = 0.03  # of the work: climbing finds plans, but proves nothing
_MOST_SWEEPS = 20
_SWEEPS_WORTH_A_SPLIT = 4


@helper
def open_child(
    problem: Problem, state: Record, person: Person, stacks: Stacks, scratch: Scratch
) -> bool:
    """Make the current frame's next child. True if it must be split in turn."""
    depth, variables, rules = wide(state.depth), problem.variables, problem.rules
    parent, first_option = stacks.frames[depth], stacks.first_option[depth]
    for index in range(first_option[-1]):
        scratch.trial[index] = stacks.options[stacks.frames[depth - 1].options + index]
    is_climb, began = parent.children > 2, state.work
    parent.children -= 1
    if parent.variable != NONE and not is_climb:
        take_side(variables, state, person, parent, scratch.trial, first_option)
    if not tighten(variables, rules, state, person, scratch.trial, first_option):
        return False
    narrow(state, person.places, stacks, scratch, depth)

    depth += 1
    options, first_option = stacks.options[parent.options :], stacks.first_option[depth]
    if is_climb:
        climb(problem.model.goals, state, person, stacks, scratch, depth)
        state.climbing_work += state.work - began
    else:
        close_twins(variables, options, first_option, scratch.notes)
        if not _may_reach_goals(problem, state, person, stacks, scratch, depth):
            return False

    for index in range(len(person.point)):
        person.point[index] = options[person.places[index].chosen]
    offer(problem, state, person, scratch.listed, stacks.first_option[1])
    if is_climb or is_answered(state):
        return False
    _take_cheapest(person.point, options, first_option)
    broken, passes = offer(problem, state, person, scratch.listed, stacks.first_option[1])
    if passes:
        return False  # nothing in the node is cheaper
    if broken == LEGAL:
        broken = rule_that_misplaces(variables, rules, person, options, first_option)
    if split_by_vote(stacks, scratch, depth):
        may_climb = state.climbing_work < _CLIMBING_SHARE * (state.work - state.row_start)
        stacks.frames[depth].children += may_climb
        return True
    return broken >= 0 and split_for_rule(variables, rules, broken, stacks, depth)


@inline
def is_answered(state: Record) -> bool:
    return state.has_plan and (state.aim == _ANY or state.scouting)


@inline
def _may_reach_goals(
    problem: Problem, state: Record, person: Person, stacks: Stacks, scratch: Scratch, depth: int
) -> bool:
    """Sweep for as long as the bound falls fast enough to close the node soon."""
    previous = np.inf
    for _ in range(_MOST_SWEEPS):
        gap = np.inf
        for goal in range(len(person.need)):
            magnitude = problem.model.goals[goal].magnitude
            gap = min(gap, sweep(state, person, stacks, scratch, depth, goal, magnitude))
            if gap < 0:
                return False
        if (previous - gap) * _SWEEPS_WORTH_A_SPLIT <= gap:
            break
        previous = gap
    return True


@inline
def _take_cheapest(point: Records, options: Records, first_option: Ints) -> None:
    for variable in range(len(point)):
        cheapest = NONE
        for index in range(first_option[variable], first_option[variable + 1]):
            option = options[index]
            if option.alive and (
                cheapest == NONE or option.stays or option.effort < options[cheapest].effort
            ):
                cheapest = index
        point[variable] = options[cheapest]
