"""One step of the depth-first search: make a child, bound it, and split it if it stays open."""

import numpy as np

from treecourse.arrays import Ints
from treecourse.jit import helper, inline, wide
from treecourse.search.kernel.blending import sweep_blend
from treecourse.search.kernel.bound import sweep
from treecourse.search.kernel.branching import (
    close_dominated,
    formula_outside_node,
    split_for_box,
    split_for_rule,
    split_for_trees,
    take_side,
)
from treecourse.search.kernel.climbing import climb
from treecourse.search.kernel.narrowing import narrow
from treecourse.search.kernel.points import EXCLUDED, LEGAL, score_row, try_point
from treecourse.search.kernel.problem import NONE, Problem, Record, Records
from treecourse.search.kernel.tightening import tighten
from treecourse.search.kernel.workspace import Person, Scratch, Stacks
from treecourse.search.query import Aim

_ANY = int(Aim.ANY)
_CLIMBING_SHARE = 0.03  # of a row's work; kept small, as climbing finds plans but proves nothing
_MOST_SWEEPS = 20
_SWEEPS_WORTH_A_SPLIT = 4  # sweep again only if this many more, at the last rate, close the node


@helper
def open_child(
    problem: Problem, state: Record, person: Person, stacks: Stacks, scratch: Scratch
) -> bool:
    """Make the current frame's next child. True if it must be split in turn."""
    depth, variables, rules = wide(state.depth), problem.variables, problem.rules
    parent, first_option = stacks.frames[depth], stacks.first_option[depth]
    for index in range(first_option[-1]):
        scratch.child_options[index] = stacks.options[stacks.frames[depth - 1].options + index]
    is_climb, began = parent.children > 2, state.work
    parent.children -= 1
    if parent.variable != NONE and not is_climb:
        take_side(variables, state, person, parent, scratch.child_options, first_option)
    if not tighten(variables, rules, state, person, scratch.child_options, first_option):
        return False
    narrow(state, person.domains, stacks, scratch, depth)

    depth += 1
    options, first_option = stacks.options[parent.options :], stacks.first_option[depth]
    if is_climb:
        climb(problem.model.goals, state, person, stacks, scratch, depth)
        state.climbing_work += state.work - began
    else:
        if not (state.has_referee or state.is_proving):  # a referee may turn the cheaper one down
            close_dominated(variables, person.excluded, options, first_option, scratch.by_option)
        is_open = _may_reach_goals(problem, state, person, stacks, scratch, depth)
        if state.is_proving:  # the caller takes it from here, with a split if the trees need one
            if not (is_open and split_for_trees(stacks, scratch, depth)):
                stacks.frames[depth].variable = NONE
            stacks.frames[depth].children = 0
            return True
        if not is_open:
            return False

    # Try two plans: the options that the bound or the climb chose, then the cheapest ones.
    for index in range(len(person.point)):
        person.point[index] = options[person.domains[index].chosen]
    try_point(problem, state, person, scratch.root_options, stacks.first_option[1])
    if is_climb or is_answered(state):
        return False
    broken, passes = LEGAL, True
    if not state.is_asking:
        _take_cheapest(person.point, options, first_option)
        broken, passes = try_point(
            problem, state, person, scratch.root_options, stacks.first_option[1]
        )
    if state.is_asking:  # make this child again once the referee has ruled
        parent.children, parent.upper_next = parent.children + 1, not parent.upper_next
    if passes:
        return False  # nothing in the node is cheaper
    if broken == LEGAL:
        broken = formula_outside_node(variables, rules, person, options, first_option)
    only_a_box_objects = broken <= EXCLUDED and score_row(problem.model, state, person)[0]
    if not only_a_box_objects and split_for_trees(stacks, scratch, depth):
        may_climb = state.climbing_work < _CLIMBING_SHARE * (state.work - state.row_start)
        stacks.frames[depth].children += may_climb
        return True
    if broken <= EXCLUDED:
        return split_for_box(variables, person.excluded[EXCLUDED - broken], stacks, depth)
    return broken >= 0 and split_for_rule(variables, rules, broken, stacks, depth)


@inline
def is_answered(state: Record) -> bool:
    """Whether any plan will do, and one is found."""
    return state.has_plan and (state.aim == _ANY or state.seeking_any)


@inline
def _may_reach_goals(
    problem: Problem, state: Record, person: Person, stacks: Stacks, scratch: Scratch, depth: int
) -> bool:
    """Sweep for as long as the bound falls fast enough to close the node soon."""
    model, previous = problem.model, np.inf
    for index in range(len(model.goals)):
        scratch.by_part[index].most = np.inf
    patience = wide(state.patience) if state.is_proving else 1
    for _ in range(_MOST_SWEEPS * patience):
        gap = np.inf
        for index in range(len(model.goals)):
            goal = model.goals[index]
            if goal.n_parts:
                gap = min(gap, sweep_blend(model, state, person, stacks, scratch, depth, index))
            elif not goal.end_knot:  # a part is swept with its blend
                size, need = goal.magnitude, person.need[index]
                left = sweep(state, person, stacks, scratch, depth, index, size, need, np.inf)
                if left < gap:
                    gap, state.gap, state.goal = left, left, index
            if gap < 0:
                return False
        if (previous - gap) * _SWEEPS_WORTH_A_SPLIT * patience <= gap:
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
