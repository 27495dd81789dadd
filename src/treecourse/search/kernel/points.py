"""Trying single plans against the rules and the whole model, and keeping the best."""

import numpy as np

from treecourse.actions.costs import COST_TOLERANCE
from treecourse.arrays import Ints
from treecourse.jit import helper, inline, wide
from treecourse.search.kernel.blending import height_at
from treecourse.search.kernel.excluding import box_holding
from treecourse.search.kernel.intervals import breach_range, formula_range, pin
from treecourse.search.kernel.options import is_known, value_in
from treecourse.search.kernel.problem import (
    DERIVED,
    FIXED,
    NONE,
    WAIT,
    JoinedForests,
    Problem,
    Record,
    Records,
    Rules,
    Variables,
)
from treecourse.search.kernel.workspace import Person
from treecourse.search.query import Aim
from treecourse.trees import add, descend

# What is wrong with a point: nothing, the number of a broken rule, or EXCLUDED less that of a box.
LEGAL, EXCLUDED = -1, -2

_HIGHEST, _CHEAPEST = int(Aim.HIGHEST), int(Aim.CHEAPEST)


@helper
def write_point(variables: Variables, rules: Rules, person: Person) -> int:
    """Write `person.point` into `person.row`, with its derived columns, and check the rules."""
    fields, row = person.fields, person.row
    for index in range(len(variables.table)):
        variable = variables.table[index]
        for member in range(variable.first_member, variable.end_member):
            column = wide(variables.members[member])
            row[column] = value_in(variables, fields, person.point[index], column)
            if variable.in_rules:
                pin(fields[column], row[column])
    for number in range(len(rules.table)):
        rule = rules.table[number]
        if rule.target == FIXED:
            least, _ = breach_range(rules, rule, fields, person.operands)
            if not least <= person.allowance[number]:
                return number
            continue
        field = fields[rule.target]
        value, _, is_kept, _ = formula_range(rules, rule, fields, person.operands)
        row[rule.target] = value = field.own if is_kept else value
        pin(field, value)
        is_usable = is_known(variables.banned, wide(rule.target), value)
        is_usable &= field.low <= value <= field.high
        if not (field.may_stay if is_kept or value == field.own else is_usable):
            return number
    box = box_holding(person.excluded, person.point)
    return LEGAL if box == NONE else EXCLUDED - box


@helper
def score_row(model: JoinedForests, state: Record, person: Person) -> tuple[bool, float]:
    """Whether `person.row` passes every forest, by the library's own arithmetic, and its margin.

    A blend goes by its parts' curves, which lie a little high, and by the near misses known.
    """
    passes, margin, height = True, np.inf, 0.0
    for index in range(len(model.goals)):
        goal = model.goals[index]
        if goal.n_parts:
            passes &= height >= goal.least_passing
            margin, height = min(margin, height - goal.origin), 0.0
            continue
        descend(model.trees, person.row, wide(goal.first_tree), wide(goal.end_tree), person.leaves)
        score, own, rival = goal.bias, goal.own_start, goal.rival_start
        for tree in range(goal.first_tree, goal.end_tree):
            score += model.value[person.leaves[tree]]
        if score >= goal.least_passing:  # which is -inf for a part
            for tree in range(goal.first_tree, goal.end_tree):
                own = add(own, model.own[person.leaves[tree]], goal.in_float32)
                rival = add(rival, model.rival[person.leaves[tree]], goal.in_float32)
            passes &= own / goal.divisor - rival / goal.divisor >= goal.floor
        else:
            passes = False
        if goal.end_knot:
            height += height_at(model, goal, score)
            person.totals[index, 0], person.totals[index, 1] = own, rival
        else:
            margin = min(margin, score - goal.origin)
    for row in range(len(model.near_misses) if passes else 0):
        passes &= not _has_totals(model, person, row)
    state.work += 25 * len(person.leaves) + 100
    return passes, margin


@inline
def _has_totals(model: JoinedForests, person: Person, row: int) -> bool:
    for index in range(len(model.goals)):
        for side in range(2 if model.goals[index].end_knot else 0):
            if person.totals[index, side] != model.near_misses[row, index, side]:
                return False
    return True


@helper
def use_of(state: Record, point: Records) -> tuple[float, float, float]:
    """A point's effort, tie-break cost and number of changes."""
    effort = tie_cost = count = 0.0
    for index in range(len(point)):
        option = point[index]
        if state.is_max and state.breaking_ties:
            effort, tie_cost = effort + option.effort, max(tie_cost, option.tie_cost)
        elif state.is_max:
            effort, tie_cost = max(effort, option.effort), tie_cost + option.tie_cost
        else:
            effort, tie_cost = effort + option.effort, tie_cost + option.tie_cost
        count += option.count
    return effort, tie_cost, count


@inline
def cheaper_than(cost: float) -> float:
    """The most that counts as less than a cost; below 0 for a cost of 0."""
    return np.nextafter(cost * (1 - 2 * COST_TOLERANCE), -np.inf)


@helper
def set_limits(state: Record) -> None:
    """Look only for plans within the level that also beat the best so far."""
    limit = state.level
    if state.has_plan and state.aim != _HIGHEST:
        limit = min(limit, cheaper_than(state.incumbent))
    if state.cost_unit and not state.breaking_ties:
        limit = np.floor(limit / state.cost_unit) * state.cost_unit
    state.effort_each = limit
    state.effort_sum = np.inf if state.is_max and not state.breaking_ties else limit


@helper
def try_point(
    problem: Problem, state: Record, person: Person, options: Records, first_option: Ints
) -> tuple[int, bool]:
    """Keep `person.point` if it beats the best. Returns its broken rule and whether it passes.

    `options` are the root's, among which a passing point is first made cheaper. A referee is asked
    before it is kept, and only about points within the level, as asking is slow.
    """
    broken = write_point(problem.variables, problem.rules, person)
    if broken != LEGAL:
        return broken, False
    passes, margin = score_row(problem.model, state, person)
    if state.aim == _HIGHEST:
        if _is_allowed(state, person.point) and (not state.has_plan or margin > state.incumbent):
            _keep(state, person, margin)
            for index in range(len(person.need)):
                goal = problem.model.goals[index]
                person.need[index] = goal.origin + margin + 1e-9 * goal.magnitude + 1e-300
        return LEGAL, False
    if not passes:
        return LEGAL, False
    if state.aim == _CHEAPEST or not _is_allowed(state, person.point):
        shorten(problem, state, person, options, first_option)
    effort, _, _ = use_of(state, person.point)
    if _is_allowed(state, person.point) and (not state.has_plan or effort < state.incumbent):
        if state.has_referee:
            state.is_asking = effort <= state.effort_each
        else:
            keep_point(state, person)
    return LEGAL, True


@helper
def keep_point(state: Record, person: Person) -> None:
    _keep(state, person, use_of(state, person.point)[0])
    state.is_rough = state.defers_savings
    set_limits(state)


@inline
def _is_allowed(state: Record, point: Records) -> bool:
    effort, tie_cost, count = use_of(state, point)
    return (
        tie_cost if state.breaking_ties else effort
    ) <= state.budget and count <= state.count_sum


@inline
def _keep(state: Record, person: Person, objective: float) -> None:
    state.has_plan, state.incumbent = True, objective
    for index in range(len(person.point)):
        person.best[index] = person.point[index]
    for column in range(len(person.row)):
        person.best_row[column] = person.row[column]


@helper
def shorten(
    problem: Problem, state: Record, person: Person, options: Records, first_option: Ints
) -> None:
    """Drop and shorten steps while the point still passes. Every step left is needed.

    With `defers_savings` it tries only what saves no effort, which the search would not look for.
    """
    point, table = person.point, problem.variables.table
    improved = True
    while improved:
        improved = False
        for index in range(len(point)):
            stay = options[person.domains[index].stay : person.domains[index].stay + 1]
            if not point[index].stays and table[index].kind != DERIVED:
                improved |= _swap_in(problem, state, person, index, stay)
        for index in range(len(point)):
            is_ordered = table[index].kind == WAIT or person.domains[index].is_sorted
            if improved or point[index].stays or table[index].kind == DERIVED or not is_ordered:
                continue
            failing, passing = wide(person.domains[index].stay), wide(first_option[index])
            while (
                passing + 1 < first_option[index + 1] and options[passing].high < point[index].value
            ):
                passing += 1
            if table[index].kind == WAIT and min(point[index].effort, point[index].tie_cost) == 0:
                # Waiting is free, so only this scan finds the shortest wait; bisection may not.
                for at in range(failing + 1, passing):
                    improved = improved or _swap_in(problem, state, person, index, options[at:])
                continue
            # Most steps are already as short as they can be, so try the next option first.
            at = passing + (1 if failing > passing else -1)
            while abs(passing - failing) > 1:
                if _swap_in(problem, state, person, index, options[at : at + 1]):
                    passing, improved = at, True
                else:
                    failing = at
                at = (failing + passing) >> 1
    write_point(problem.variables, problem.rules, person)


@helper
def _swap_in(problem: Problem, state: Record, person: Person, index: int, option: Records) -> bool:
    """Give one variable another option, if the point then still passes."""
    if state.defers_savings and not problem.variables.table[index].in_rules:
        effort = use_of(state, person.point)[0]
        saved = person.point[index].effort - option[0].effort
        if effort - saved <= cheaper_than(effort):
            return False
    person.spare[0] = person.point[index]
    person.point[index] = option[0]
    is_legal = option[0].alive and write_point(problem.variables, problem.rules, person) == LEGAL
    if is_legal and score_row(problem.model, state, person)[0]:
        return True
    person.point[index] = person.spare[0]
    return False
