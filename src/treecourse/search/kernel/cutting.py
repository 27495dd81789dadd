"""Cutting the model's trees down to the leaves that one person can afford to reach."""

import numpy as np

from treecourse.arrays import Ints
from treecourse.jit import helper, inline, wide
from treecourse.search.kernel.least_use import least_use, note_least_use
from treecourse.search.kernel.options import value_in
from treecourse.search.kernel.problem import FIXED, NONE, JoinedForests, Record, Records, Variables
from treecourse.search.kernel.storing import store_tree
from treecourse.search.kernel.workspace import Person, Scratch, Stacks
from treecourse.trees import LEAF, Trees, child_of, goes_left

_SAMPLE = 12  # trees
_FEW_LEAVES = 3  # a tree; with no more, a level costs little more than the lowest would


@helper
def cut_trees(
    model: JoinedForests,
    variables: Variables,
    state: Record,
    person: Person,
    stacks: Stacks,
    scratch: Scratch,
) -> bool:
    """Fill the root frame, whose options are in place. While sampling, only estimate its leaves.

    False if a stack is too small, and the frame's marks then say how much was wanted.
    """
    frame, first_option, domains = stacks.frames[1], stacks.first_option[1], person.domains
    slack = note_least_use(state, domains, stacks.options, first_option, scratch.by_option)
    frame.trees = frame.leaves = frame.blocks = frame.segments = frame.spans = frame.entries = 0
    frame.n_conditions = frame.n_covers = 0
    # The first branches stand for each variable's whole range, which is no condition.
    for index in range(len(domains)):
        branch = scratch.branches[index]
        scratch.runs[index, 0] = first_option[index]
        scratch.runs[index, 1] = first_option[index + 1]
        branch.first_run, branch.end_run, branch.use = index, index + 1, 0.0
        domains[index].branch, domains[index].block = index, NONE
        for goal in range(len(model.goals)):
            stacks.first_block[1, goal, index] = NONE
    _note_extents(variables, person, stacks.options, first_option)
    all_visits, n_trees = 0, len(person.leaves)
    stride = max(n_trees // _SAMPLE, 1) if state.is_sampling else 1
    for goal in range(len(model.goals)):
        settled = model.goals[goal].bias
        for tree in range(model.goals[goal].first_tree, model.goals[goal].end_tree, stride):
            n_leaves, n_runs, visits = _walk(model, variables, person, stacks, scratch, tree, slack)
            all_visits += visits
            if n_runs > len(scratch.runs):
                frame.runs_wanted = n_runs
                return False
            if state.is_sampling:
                frame.leaves += min(n_leaves * stride, 2**30 - frame.leaves)
                if is_large(frame, n_trees):
                    break
                continue
            floor, n_leaves = _drop_lowest(model, scratch.reached, n_leaves)
            settled += floor
            if n_leaves and not store_tree(
                model, domains, stacks, scratch, goal, tree, floor, n_leaves, n_runs
            ):
                return False
        stacks.terms[1, goal].settled = settled
    state.work += 8 * all_visits + 2 * frame.entries + 60 * frame.blocks
    return True


@inline
def is_large(root: Record, n_trees: int) -> bool:
    return root.leaves > _FEW_LEAVES * n_trees


@inline
def _note_extents(
    variables: Variables, person: Person, options: Records, first_option: Ints
) -> None:
    for column in range(len(person.fields)):
        field, variable = person.fields[column], variables.columns[column].variable
        field.lowest = field.highest = field.own if variable == FIXED else np.nan
        if variable != FIXED and person.domains[variable].is_sorted:
            field.lowest = options[first_option[variable]].value
            field.highest = options[first_option[variable + 1] - 1].value


@inline
def _next_fork(trees: Trees, fields: Records, node: int) -> tuple[int, int]:
    """Pass the splits that send all the root's options one way, as most do, and count them."""
    passed = 0
    while trees.column[node] != LEAF:
        field, threshold = fields[trees.column[node]], trees.threshold[node]
        # One test, which the processor can foresee, for both ways. NaN on either side fails it.
        if not max(threshold - field.highest, field.lowest - threshold) > 0:
            break
        node, passed = wide(child_of(trees, node, field.lowest)), passed + 1
    return node, passed


@inline
def _walk(
    model: JoinedForests,
    variables: Variables,
    person: Person,
    stacks: Stacks,
    scratch: Scratch,
    tree: int,
    slack: float,
) -> tuple[int, int, int]:
    """List a tree's affordable leaves in `scratch.reached`, depth first.

    Returns the numbers of leaves, of runs and of nodes visited. It gives up if it needs more runs
    than `scratch.runs` holds.
    """
    trees, domains, fields = model.trees, person.domains, person.fields
    branches, runs = scratch.branches, scratch.runs
    n_branches = n_runs = len(domains)
    n_leaves = visits = 0
    node, path, pending, path_use = wide(trees.start[tree]), wide(NONE), wide(NONE), 0.0
    while True:
        node, passed = _next_fork(trees, fields, node)
        visits += passed + 1
        column = wide(trees.column[node])
        if column == LEAF:
            scratch.reached[n_leaves].node, scratch.reached[n_leaves].branch = node, path
            n_leaves += 1
        else:
            variable = variables.columns[column].variable
            if variable == FIXED:
                node = wide(child_of(trees, node, fields[column].own))
                continue
            domain = domains[variable]
            current = branches[domain.branch]
            low, high = runs[current.first_run, 0], runs[current.end_run - 1, 1]
            position = wide(NONE)
            if domain.is_sorted and not np.isnan(trees.threshold[node]):
                position = _first_going_right(model, node, domain, fields[column].own, wide(low))
                if position <= low or position >= high:  # all its options go one way
                    node = wide(trees.right[node] if position <= low else trees.left[node])
                    continue
            if n_runs + high - low + 2 > len(runs):
                return 0, n_runs + high - low + 2, visits
            for left in (False, True):
                branch = branches[n_branches]
                branch.first_run = n_runs
                for run in range(current.first_run, current.end_run):
                    first, end = wide(runs[run, 0]), wide(runs[run, 1])
                    if position != NONE:
                        runs[n_runs, 0] = first if left else max(first, position)
                        runs[n_runs, 1] = min(end, position) if left else end
                        n_runs += runs[n_runs, 0] < runs[n_runs, 1]
                    else:
                        visits += (end - first) // 4
                        n_runs = _route_run(
                            trees, variables, fields, stacks.options, node, left, runs, run, n_runs
                        )
                branch.end_run = n_runs
                branch.use = _least_use_of(scratch, branch)
                branch.path_use = path_use + (branch.use - current.use)
                if branch.path_use <= slack:
                    branch.variable, branch.parent, branch.replaced = variable, path, domain.branch
                    branch.node = trees.left[node] if left else trees.right[node]
                    branch.condition, branch.next_pending, pending = NONE, pending, n_branches
                    n_branches += 1
        _backtrack(domains, branches, path, pending)
        if pending == NONE:
            return n_leaves, n_runs, visits
        path, branch = pending, branches[pending]
        domains[branch.variable].branch = path
        pending, node, path_use = wide(branch.next_pending), wide(branch.node), branch.path_use


@inline
def _first_going_right(
    model: JoinedForests, node: int, domain: Record, own: float, low: int
) -> int:
    """The first of a sorted variable's options that a split with one threshold sends right."""
    if model.trees.threshold[node] < own:
        return max(min(model.rank[node] + domain.below, domain.stay), low)
    return max(model.rank[node] + domain.above, domain.stay + 1)


@inline
def _route_run(
    trees: Trees,
    variables: Variables,
    fields: Records,
    options: Records,
    node: int,
    left: bool,
    runs: Ints,
    run: int,
    n_runs: int,
) -> int:
    """Append, as new runs, the options of one run that go this way. Returns the new `n_runs`."""
    column, goes = wide(trees.column[node]), False
    for at in range(runs[run, 0], runs[run, 1]):
        value = value_in(variables, fields, options[at], column)
        went, goes = goes, goes_left(trees, node, value) == left
        if goes:
            if not went:
                runs[n_runs, 0] = at
                n_runs += 1
            runs[n_runs - 1, 1] = at + 1
    return n_runs


@inline
def _least_use_of(scratch: Scratch, branch: Record) -> float:
    """Infinite for a branch that no option takes."""
    use, runs = np.inf, scratch.runs
    for run in range(branch.first_run, branch.end_run):
        use = min(use, least_use(scratch.by_option, wide(runs[run, 0]), wide(runs[run, 1])))
    return use


@inline
def _backtrack(domains: Records, branches: Records, path: int, pending: int) -> None:
    """Undo the path's conditions, back to where the pending branch leaves it."""
    fork = NONE if pending == NONE else wide(branches[pending].parent)
    while path != fork:
        domains[branches[path].variable].branch = branches[path].replaced
        path = wide(branches[path].parent)


@inline
def _drop_lowest(model: JoinedForests, leaves: Records, count: int) -> tuple[float, int]:
    """The lowest leaves need no conditions: whoever reaches no other leaf gets their value.

    Returns that value, which is the tree's floor, and the number of leaves left.
    """
    if count == 0:
        return -np.inf, 0
    if count == 1:
        return model.value[leaves[0].node], 0
    lowest, kept = leaves[0].node, 0
    for leaf in range(1, count):
        if model.value[leaves[leaf].node] < model.value[lowest]:
            lowest = leaves[leaf].node
    for leaf in range(count):
        node = leaves[leaf].node
        leaves[kept].node, leaves[kept].branch = node, leaves[leaf].branch
        kept += (model.own[node] != model.own[lowest]) | (model.rival[node] != model.rival[lowest])
    return model.value[lowest], kept
