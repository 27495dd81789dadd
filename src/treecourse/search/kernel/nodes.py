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
    take_side,
)
from treecourse.search.kernel.climbing import climb
from treecourse.search.kernel.narrowing import narrow
from treecourse.search.kernel.points import EXCLUDED, LEGAL, score_row, try_point, use_of
from treecourse.search.kernel.problem import NONE, Problem, Record, Records
from treecourse.search.kernel.tightening import tighten
from treecourse.search.kernel.voting import split_for_trees
from treecourse.search.kernel.workspace import Person, Scratch, Stacks
from treecourse.search.query import Aim

_CHEAPEST, _ANY = int(Aim.CHEAPEST), int(Aim.ANY)
_CLIMBING_SHARE = 0.08  # of a row's work; kept small, as climbing finds plans but proves nothing
_FREE_CLIMBING = 3e5  # work that a row may spend on it beyond that share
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
    parent.children -= 1
    if parent.variable != NONE:
        take_side(variables, state, person, parent, scratch.child_options, first_option)
    if not tighten(variables, rules, state, person, scratch.child_options, first_option):
        return False
    narrow(state, person.domains, stacks, scratch, depth)

    depth += 1
    options, first_option = stacks.options[parent.options :], stacks.first_option[depth]
    frame, roots = stacks.frames[depth], scratch.root_options
    if not (state.has_referee or state.is_proving):  # a referee may turn the cheaper one down
        close_dominated(variables, person.excluded, options, first_option, scratch.by_option)
    is_open = _may_reach_goals(problem, state, person, stacks, scratch, depth)
    is_split = is_open and split_for_trees(state, person.domains, stacks, scratch, depth)
    if state.is_proving:  # the caller takes it from here, with a split if the trees need one
        frame.variable, frame.children = frame.variable if is_split else NONE, 0
        return True
    if not is_open:
        return False

    # Try the point that a climb finds. A climb knows nothing of rules and boxes, so with those try
    # more: the options that the bound chose, and then the cheapest ones.
    limit, began, is_hopeful = state.effort_each, state.work, True
    is_plain = not (len(rules.table) or len(person.excluded) or state.has_referee)
    allowed = _CLIMBING_SHARE * (began - state.row_start) + _FREE_CLIMBING
    climbs = is_split and state.climbing_work <= allowed
    if climbs:
        is_hopeful = climb(problem, state, person, stacks, scratch, depth)
    if is_hopeful and (climbs or not is_plain):
        for index in range(len(person.point)):
            person.point[index] = options[person.domains[index].chosen]
        must_beat = is_plain and state.has_plan and state.aim == _CHEAPEST and not state.is_max
        if not (must_beat and use_of(state, person.point)[0] > state.incumbent):
            try_point(problem, state, person, roots, stacks.first_option[1])
    state.climbing_work += climbs * (state.work - began)
    if is_answered(state):
        return False
    broken, passes = LEGAL, state.is_asking
    if not (passes or (is_split and is_plain)):
        _take_cheapest(person.point, options, first_option)
        broken, passes = try_point(problem, state, person, roots, stacks.first_option[1])
    if state.is_asking:  # make this child again once the referee has ruled
        parent.children, parent.upper_next = parent.children + 1, not parent.upper_next
    if passes:
        return False  # nothing in the node is cheaper
    if is_split and state.effort_each < limit:  # bound it again under the new limit
        frame.variable, frame.children = NONE, 1
        return True
    if is_split and not (broken <= EXCLUDED and score_row(problem.model, state, person)[0]):
        return True
    if broken == LEGAL:
        broken = formula_outside_node(variables, rules, person, options, first_option)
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
    """Sweep each goal for as long as its bound falls fast enough to close the node soon."""
    model, terms = problem.model, stacks.terms[depth]
    for index in range(len(model.goals)):
        scratch.by_part[index].most = terms[index].gap = np.inf
        terms[index].is_stalled = False
    patience = wide(state.patience) if state.is_proving else 1
    for _ in range(_MOST_SWEEPS * patience):
        is_falling, state.gap = False, np.inf
        for index in range(len(model.goals)):
            goal, own = model.goals[index], terms[index]
            if goal.end_knot:  # a part is swept with its blend
                continue
            gap = own.gap
            if goal.n_parts and not own.is_stalled:
                gap = sweep_blend(model, state, person, stacks, scratch, depth, index)
            elif not own.is_stalled:
                size, need = goal.magnitude, person.need[index]
                gap = sweep(state, person, stacks, scratch, depth, index, size, need, np.inf)
            if gap < state.gap:
                state.gap, state.goal = gap, index
            if gap < 0:
                return False
            own.is_stalled = (own.gap - gap) * _SWEEPS_WORTH_A_SPLIT * patience <= gap
            own.gap, is_falling = gap, is_falling or not own.is_stalled
        if not is_falling:
            break
    for index in range(len(model.goals)):  # the goals that are nearest to failing count most
        own = terms[index]
        own.weight = max(1e-6, state.gap / own.gap) ** 3 if 0 < own.gap < np.inf else 1.0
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
