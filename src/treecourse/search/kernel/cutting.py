"""Cutting the model's trees down to the leaves that one person can afford to reach."""

import numpy as np

from treecourse.arrays import Ints
from treecourse.jit import helper, inline, wide
from treecourse.search.kernel.options import value_in
from treecourse.search.kernel.problem import FIXED, JoinedForests, Record, Records, Variables
from treecourse.search.kernel.workspace import Person, Scratch, Stacks
from treecourse.trees import LEAF, child_of, goes_left

NONE = -1


@helper
def note_least_use(
    state: Record, places: Records, options: Records, first_option: Ints, notes: Records
) -> float:
    """Prepare `least_use` for the limit that binds, and return how much of it is left to spend."""
    by_effort = state.effort_sum < np.inf
    room = state.effort_sum if by_effort else state.count_sum
    for variable in range(len(places)):
        least = places[variable].least_effort if by_effort else places[variable].least_count
        room -= least
        first, end = first_option[variable], first_option[variable + 1]
        before = after = np.inf
        for step in range(end - first):
            rising, falling = options[first + step], options[end - 1 - step]
            if rising.alive:
                before = min(before, (rising.effort if by_effort else rising.count) - least)
            if falling.alive:
                after = min(after, (falling.effort if by_effort else falling.count) - least)
            notes[first + step].before, notes[end - 1 - step].after = before, after
    return min(max(room, 0.0), 1e300)


@inline
def least_use(notes: Records, first: int, end: int) -> float:
    """At least how much more than its cheapest a variable uses in a range of its options."""
    return max(notes[first].after, notes[end - 1].before)


@helper
def cut_trees(
    model: JoinedForests,
    variables: Variables,
    state: Record,
    person: Person,
    stacks: Stacks,
    scratch: Scratch,
) -> bool:
    """Fill the root frame, whose options are in place.

    False if a stack is too small, and the frame's marks then say how much was wanted.
    """
    frame, first_option, options = stacks.frames[1], stacks.first_option[1], stacks.options
    trees, places, fields = model.trees, person.places, person.fields
    steps, runs, notes = scratch.steps, scratch.runs, scratch.notes
    leaf_node, leaf_step = scratch.indexes[0], scratch.indexes[1]
    room = note_least_use(state, places, options, first_option, notes)
    frame.trees = frame.links = frame.leaves = frame.slots = frame.edges = frame.spans = 0
    # The first steps stand for each variable's whole range, which is no condition.
    for index in range(len(places)):
        runs[index, 0], runs[index, 1] = first_option[index], first_option[index + 1]
        steps[index].first_run, steps[index].end_run, steps[index].extra = index, index + 1, 0.0
        places[index].condition, places[index].link = index, NONE
    visited = 0
    for goal in range(len(model.goals)):
        settled = model.goals[goal].bias
        for tree in range(model.goals[goal].first_tree, model.goals[goal].end_tree):
            n_steps = n_runs = len(places)
            n_leaves, path, waiting, node, total = 0, NONE, NONE, wide(trees.start[tree]), 0.0
            while True:
                visited += 1
                column = wide(trees.column[node])
                if column == LEAF:
                    leaf_node[n_leaves], leaf_step[n_leaves] = node, path
                    n_leaves += 1
                else:
                    index = variables.columns[column].variable
                    if index == FIXED:
                        node = wide(child_of(trees, node, fields[column].own))
                        continue
                    place = places[index]
                    current = steps[place.condition]
                    low, high = runs[current.first_run, 0], runs[current.end_run - 1, 1]
                    threshold, position = trees.threshold[node], wide(NONE)
                    if place.is_sorted and not np.isnan(threshold):
                        if threshold < fields[column].own:
                            position = max(min(model.rank[node] + place.below, place.stay), low)
                        else:
                            position = max(model.rank[node] + place.above, place.stay + 1)
                        if position <= low or position >= high:
                            node = wide(trees.right[node] if position <= low else trees.left[node])
                            continue
                    if n_runs + high - low + 2 > len(runs):
                        frame.runs = n_runs + high - low + 2
                        return False
                    for left in (False, True):
                        step = steps[n_steps]
                        step.first_run = n_runs
                        for run in range(current.first_run, current.end_run):
                            first, end = wide(runs[run, 0]), wide(runs[run, 1])
                            if position != NONE:
                                runs[n_runs, 0] = first if left else max(first, position)
                                runs[n_runs, 1] = min(end, position) if left else end
                                n_runs += runs[n_runs, 0] < runs[n_runs, 1]
                                continue
                            visited += (end - first) // 4
                            is_open = False
                            for at in range(first, end):
                                value = value_in(variables, fields, options[at], column)
                                was_open, is_open = is_open, goes_left(trees, node, value) == left
                                if is_open:
                                    if not was_open:
                                        runs[n_runs, 0] = at
                                        n_runs += 1
                                    runs[n_runs - 1, 1] = at + 1
                        step.end_run, step.extra = n_runs, np.inf
                        for run in range(step.first_run, n_runs):
                            use = least_use(notes, wide(runs[run, 0]), wide(runs[run, 1]))
                            step.extra = min(step.extra, use)
                        step.total = total + (step.extra - current.extra)
                        if step.total <= room:
                            step.variable, step.parent, step.shadowed = index, path, place.condition
                            step.node = trees.left[node] if left else trees.right[node]
                            step.slot, step.waiting, waiting = 0, waiting, n_steps
                            n_steps += 1
                back_to = NONE if waiting == NONE else wide(steps[waiting].parent)
                while path != back_to:
                    places[steps[path].variable].condition = steps[path].shadowed
                    path = wide(steps[path].parent)
                if waiting == NONE:
                    break
                path, step = waiting, steps[waiting]
                places[step.variable].condition = path
                waiting, node, total = wide(step.waiting), wide(step.node), step.total
            floor, n_leaves = _drop_lowest(model, leaf_node, leaf_step, n_leaves)
            if n_leaves == 0:
                settled += floor
            elif not _store_tree(model, places, stacks, scratch, goal, floor, n_leaves, n_runs):
                return False
        stacks.shares[1, goal].settled = settled
    state.work += 8 * visited + 2 * frame.slots + 60 * frame.links
    return True


@inline
def _drop_lowest(
    model: JoinedForests, leaf_node: Ints, leaf_step: Ints, count: int
) -> tuple[float, int]:
    """The lowest leaves need no conditions: whoever reaches no other leaf gets their value."""
    if count == 0:
        return -np.inf, 0
    lowest, kept = leaf_node[0], 0
    for leaf in range(1, count):
        if model.value[leaf_node[leaf]] < model.value[lowest]:
            lowest = leaf_node[leaf]
    for leaf in range(count):
        node = leaf_node[leaf]
        leaf_node[kept], leaf_step[kept] = node, leaf_step[leaf]
        kept += model.own[node] != model.own[lowest] or model.rival[node] != model.rival[lowest]
    return model.value[lowest], kept


@inline
def _store_tree(
    model: JoinedForests,
    places: Records,
    stacks: Stacks,
    scratch: Scratch,
    goal: int,
    floor: float,
    n_leaves: int,
    n_runs: int,
) -> bool:
    frame, steps, links, slots = stacks.frames[1], scratch.steps, stacks.links, stacks.slots
    n_links = min(len(places), n_runs - len(places))
    if (
        frame.trees >= len(stacks.trees)
        or frame.links + n_links > len(links)
        or frame.leaves + n_leaves > len(stacks.leaf_value)
        or frame.slots + n_links * n_leaves > len(slots)
        or frame.edges + 2 * (n_runs + n_links) > len(stacks.edges)
        or frame.spans + n_runs > len(stacks.spans)
    ):
        frame.links, frame.leaves = frame.links + n_links, frame.leaves + n_leaves
        frame.edges, frame.spans = frame.edges + 2 * (n_runs + n_links), frame.spans + n_runs
        frame.slots += n_links * n_leaves
        return False
    tree = stacks.trees[frame.trees]
    tree.goal, tree.floor, tree.first_link = goal, floor, frame.links
    tree.first_leaf, tree.n_leaves = frame.leaves, n_leaves
    for leaf in range(n_leaves):
        stacks.leaf_value[frame.leaves + leaf] = model.value[scratch.indexes[0, leaf]]
        at = scratch.indexes[1, leaf]
        while at != NONE:  # upwards, so the first condition met on a variable is the tightest
            step = steps[at]
            place = places[step.variable]
            if place.link == NONE:
                place.link, link = frame.links, links[frame.links]
                link.variable, link.first_slot = step.variable, frame.slots
                link.n_conditions, link.next = 0, NONE
                for other in range(n_leaves):
                    slots[frame.slots + other] = 0
                frame.links += 1
                frame.slots += n_leaves
            link = links[place.link]
            if slots[link.first_slot + leaf] == 0:
                if step.slot == 0:
                    link.n_conditions += 1
                    step.slot, step.next, link.next = link.n_conditions, link.next, at
                slots[link.first_slot + leaf] = step.slot
            at = step.parent
    tree.end_link = frame.links
    frame.trees += 1
    frame.leaves += n_leaves
    for index in range(tree.first_link, tree.end_link):
        places[links[index].variable].link = NONE
        _store_conditions(stacks, scratch, links[index])
    return True


@inline
def _store_conditions(stacks: Stacks, scratch: Scratch, link: Record) -> None:
    frame, spans, runs = stacks.frames[1], stacks.spans, scratch.runs
    edges = stacks.edges[frame.edges :]
    link.first_span, link.first_edge = frame.spans, frame.edges
    edges[0].option, edges[1].option = runs[link.variable, 0], runs[link.variable, 1]
    n_edges, at = 2, link.next
    while at != NONE:
        step = scratch.steps[at]
        for run in range(step.first_run, step.end_run):
            span = spans[frame.spans]
            span.slot, span.first, span.end = step.slot, runs[run, 0], runs[run, 1]
            frame.spans += 1
            for option in (span.first, span.end):
                place = _edge_at(edges, option)
                if edges[place].option != option:
                    for later in range(n_edges, place, -1):
                        edges[later].option = edges[later - 1].option
                    edges[place].option = option
                    n_edges += 1
        at = step.next
    link.end_span, link.n_segments = frame.spans, n_edges - 1
    frame.edges += n_edges
    for index in range(n_edges):
        edges[index].toll = 0.0
    for index in range(link.first_span, link.end_span):
        span = spans[index]
        span.first, span.end = _edge_at(edges, span.first), _edge_at(edges, span.end)


@inline
def _edge_at(edges: Records, option: int) -> int:
    place = 0
    while edges[place].option < option:
        place += 1
    return place
