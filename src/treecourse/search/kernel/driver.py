"""The kernel: it answers row after row, and pauses after a set amount of work.

A row is searched in levels, each a complete search under a larger budget than the last, so a level
that ends without a plan proves a lower bound. The first is the largest that leaves the trees small,
which is often the whole budget. Once a row has taken much work with no plan, one feasibility level
with the whole budget finds any plan as an incumbent, or proves there is none.

With a referee it also pauses at each plan that it would keep. The caller approves the plan, or
excludes a box that holds it, and the search goes on from the same node. For a proof it pauses
after every node.
"""

import numpy as np

from treecourse.actions.costs import with_rounding
from treecourse.jit import inline, kernel, wide
from treecourse.search.kernel.cutting import cut_trees, is_large
from treecourse.search.kernel.intervals import allowance_of, pin
from treecourse.search.kernel.narrowing import has_room_for_child
from treecourse.search.kernel.nodes import is_answered, open_child
from treecourse.search.kernel.options import is_known, list_options, share_of
from treecourse.search.kernel.points import cheaper_than, keep_point, score_row, set_limits, shorten
from treecourse.search.kernel.problem import DERIVED, FIXED, NONE, Problem, Record
from treecourse.search.kernel.tightening import tighten
from treecourse.search.kernel.workspace import Batch, Person, Scratch, Stacks, Workspace
from treecourse.search.query import Aim, Status

FINISHED, PAUSED, OUT_OF_ROOM, ASKING = range(4)
NEW_ROW, _NEW_LEVEL, _SEARCHING, _ROW_DONE = range(4)

_CHEAPEST, _ANY, _HIGHEST = int(Aim.CHEAPEST), int(Aim.ANY), int(Aim.HIGHEST)
_ACCEPTED, _OPTIMAL, _FEASIBLE = int(Status.ACCEPTED), int(Status.OPTIMAL), int(Status.FEASIBLE)
_IMPOSSIBLE, _UNKNOWN = int(Status.IMPOSSIBLE), int(Status.UNKNOWN)

# Work is counted in rough nanoseconds, from sizes and not from a clock, so that it repeats.
_TIE_BREAK_WORK = 5e7
_SLOW_ROW_WORK = 1e7
_FIRST_LEVEL_WORK = 1e6  # and a hundredth more for each tree, before a high first level gives way
# From one level's budget to the next: more after a quick level, less once the row is slow.
_GROWTH, _CHEAP_GROWTH, _SLOW_GROWTH = 1.7, 2.0, 1.3
_NEAR_THE_BEST = 1.15  # a level within this factor of the best plan goes up to it

_with_rounding = inline(with_rounding)


@kernel
def advance(problem: Problem, workspace: Workspace, batch: Batch, work: float) -> int:
    """Go on from where `workspace` stands, until the batch or this much work is done."""
    state, person = workspace.state[0], workspace.person
    stacks, scratch = workspace.stacks, workspace.scratch
    pause_at = state.work + work
    if state.is_approved:
        keep_point(state, person)
    state.is_approved = state.is_asking = False
    while state.row < len(batch.rows):
        if state.is_asking:
            return ASKING
        if state.work >= pause_at:
            return PAUSED
        if state.stage == NEW_ROW:
            _start_row(problem, state, person, batch)
        elif state.stage == _ROW_DONE or state.stop or state.work > state.stop_at:
            if state.is_rough:
                _shorten_best(problem, state, person, stacks, scratch)
            _finish_row(state, person, batch)
        elif state.stage == _NEW_LEVEL:
            if not _start_level(problem, state, person, stacks, scratch):
                return OUT_OF_ROOM
        elif state.depth == 0 or is_answered(state):
            _finish_level(problem, state, person)
        elif state.work > state.retreat_at:
            state.level, state.retreat_at, state.stage = state.first_level, np.inf, _NEW_LEVEL
        elif stacks.frames[state.depth].children == 0:
            if state.is_proving:
                return ASKING
            state.depth -= 1
        elif not has_room_for_child(stacks, scratch, wide(state.depth)):
            return OUT_OF_ROOM
        elif open_child(problem, state, person, stacks, scratch):
            state.depth += 1
    return FINISHED


@inline
def _start_row(problem: Problem, state: Record, person: Person, batch: Batch) -> None:
    variables, rules, row, may_stay = problem.variables, problem.rules, state.row, True
    state.row_start, state.stop_at = state.work, state.work + state.work_limit
    for column in range(len(person.fields)):
        field = person.fields[column]
        field.own = person.row[column] = batch.rows[row, column]
        field.low, field.high = batch.low[row, column], batch.high[row, column]
        field.known = is_known(variables.special, column, field.own)
        field.may_stay = batch.may_stay[row, column]
        may_stay &= field.may_stay
        pin(field, field.own)
    state.has_plan = state.is_proved = state.breaking_ties = state.stop = False
    state.seeking_any = state.sought_any = state.is_rough = False
    state.lower_bound = state.climbing_work = 0.0
    may_stay &= state.aim != _HIGHEST and not state.is_proving
    state.is_accepted = may_stay and score_row(problem.model, state, person)[0]
    if state.is_accepted:
        state.stage = _ROW_DONE
        return
    for index in range(len(variables.table)):
        variable = variables.table[index]
        if variable.kind <= DERIVED:
            own = person.fields[variable.column].own
            person.domains[index].own_share = share_of(variables, variable, own)
    for number in range(len(rules.table)):
        rule = rules.table[number]
        if rule.target == FIXED:
            person.allowance[number] = allowance_of(rules, rule, person.fields, person.operands)
    for index in range(len(person.need)):
        goal = problem.model.goals[index]
        lowest = -2 * goal.magnitude - 1
        person.need[index] = lowest if state.aim == _HIGHEST else max(goal.least_passing, lowest)
    state.budget = _with_rounding(state.asked_budget)
    state.count_sum, state.tie_cost_sum, state.tie_cost_each = state.max_changes, np.inf, np.inf
    state.level, state.retreat_at = state.budget, np.inf
    state.is_sampling = state.aim == _CHEAPEST and not state.has_referee
    # A climb trims its plans on the cut-down trees, but cannot with boxes or the curves of a blend.
    is_trimmed = not (state.has_referee or len(person.excluded) or len(problem.model.knots))
    state.defers_savings = state.aim == _CHEAPEST and is_trimmed
    if state.aim == _CHEAPEST and state.has_referee:  # who is slow, so ask about cheap plans first
        state.level = min(state.first_level, state.budget)
    state.stage = _NEW_LEVEL


@inline
def _start_level(
    problem: Problem, state: Record, person: Person, stacks: Stacks, scratch: Scratch
) -> bool:
    """Build the root frame. False if the stacks are too small."""
    variables, root, first_option = problem.variables, stacks.frames[1], stacks.first_option[1]
    state.level_start, state.depth = state.work, 1
    set_limits(state)
    list_options(variables, state, person, scratch.root_options, first_option)
    root.options = first_option[-1]
    state.work += 30 * root.options + 500
    for index in range(root.options):
        stacks.options[index] = scratch.root_options[index]
        for goal in range(len(person.need)):
            stacks.gain[index, goal] = 0.0
    root.variable, root.children, root.leaves = NONE, 0, 0
    if tighten(variables, problem.rules, state, person, stacks.options, first_option):
        if not cut_trees(problem.model, variables, state, person, stacks, scratch):
            state.work = state.level_start  # so that the size of the stacks changes no answer
            return False
        root.children = not state.is_proving
    if state.is_sampling:
        _weigh_sample(state, is_large(root, len(person.leaves)), len(person.leaves))
    else:
        state.stage = _SEARCHING
    return True


@inline
def _weigh_sample(state: Record, was_large: bool, n_trees: int) -> None:
    """Sample the whole budget. If that is too large, double a low level until it is too."""
    if was_large and state.level == state.budget:
        state.level = min(2 * state.first_level, state.budget)
        state.is_sampling = state.level < state.budget
    elif was_large:
        state.level, state.is_sampling = state.level / 2, False
    elif 2 * state.level < state.budget:
        state.level *= 2
    else:
        state.is_sampling = False
    if not state.is_sampling and state.level > state.first_level:
        state.retreat_at = state.work + _FIRST_LEVEL_WORK * (1 + n_trees / 100)


@inline
def _finish_level(problem: Problem, state: Record, person: Person) -> None:
    """Settle the row, or choose the next level."""
    state.stage, state.retreat_at = _ROW_DONE, np.inf
    state.is_rough &= not state.breaking_ties  # a plan with the least sum has no needless step
    if state.breaking_ties or (state.aim == _ANY and state.has_plan):
        return
    if not (state.seeking_any and state.has_plan):
        best = state.incumbent if state.has_plan and state.aim == _CHEAPEST else np.inf
        state.lower_bound = min(state.level, best)
        enough = cheaper_than(best) if best < np.inf else np.inf
        state.is_proved = state.level >= min(state.budget, enough)
    if state.is_proved:
        state.is_rough &= state.is_max
        if state.has_plan and state.aim == _CHEAPEST and state.break_ties:
            _start_tie_break(state, person)
        return
    state.stage = _NEW_LEVEL
    spent, work_before_any = state.work - state.row_start, 1e6 + 30 * len(problem.model.value)
    if not (state.has_plan or state.sought_any) and spent > work_before_any:
        state.seeking_any = state.sought_any = True
        state.level = state.budget
        return
    was_cheap = state.work - state.level_start < 1e5 + 1000 * len(person.leaves)
    growth = _CHEAP_GROWTH if was_cheap and not state.seeking_any else _GROWTH
    growth = _SLOW_GROWTH if spent > _SLOW_ROW_WORK else growth
    state.seeking_any = False
    state.level = min(
        max(state.lower_bound * growth, state.lower_bound + state.cost_unit), state.budget
    )
    if state.has_plan and state.level * _NEAR_THE_BEST > state.incumbent:
        state.level = min(max(state.level, state.incumbent), state.budget)


@inline
def _start_tie_break(state: Record, person: Person) -> None:
    """Hold the proved cost, and lower the sum of percentile shifts for a bounded time."""
    state.budget = state.tie_cost_each = min(state.budget, _with_rounding(state.incumbent))
    if not state.is_max:
        state.tie_cost_sum = state.budget
        state.count_sum = min(state.count_sum, np.floor(state.budget / state.least_weight))
    state.incumbent = 0.0
    for index in range(len(person.best)):
        state.incumbent += person.best[index].tie_cost
    state.breaking_ties, state.level, state.stage = True, np.inf, _NEW_LEVEL
    state.stop_at = state.work + _TIE_BREAK_WORK


@inline
def _shorten_best(
    problem: Problem, state: Record, person: Person, stacks: Stacks, scratch: Scratch
) -> None:
    """Make the savings that were left to a search which then stopped, or never minimised a sum."""
    state.effort_each = state.tie_cost_each = np.inf
    state.defers_savings, options = False, scratch.root_options
    list_options(problem.variables, state, person, options, stacks.first_option[1])
    for index in range(len(person.best)):
        person.point[index] = person.best[index]
    shorten(problem, state, person, options, stacks.first_option[1])
    keep_point(state, person)


@inline
def _finish_row(state: Record, person: Person, batch: Batch) -> None:
    row = state.row
    if state.is_accepted:
        batch.status[row] = _ACCEPTED
    elif state.has_plan:
        batch.status[row] = _OPTIMAL if state.is_proved else _FEASIBLE
        for column in range(len(person.best_row)):
            batch.after[row, column] = person.best_row[column]
    else:
        batch.status[row] = _IMPOSSIBLE if state.is_proved else _UNKNOWN
    batch.lower_bound[row], batch.work[row] = state.lower_bound, state.work - state.row_start
    state.row, state.stage = row + 1, NEW_ROW
