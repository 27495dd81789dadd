"""Allocating a search's workspace, and enlarging it, since compiled code allocates nothing."""

import numpy as np

from treecourse.search.kernel import workspace as records
from treecourse.search.kernel.problem import Problem, Rules
from treecourse.search.kernel.workspace import Person, Scratch, Stacks, Workspace

MAX_STACK_BYTES = 2**30  # a thread
_PIECES_OF_A_RANGE = 128  # in which the curve of a blend's part is read
# One walk of a tree fills these, and stops when it has no more runs. It never has more branches,
# leaves or conditions than runs. A tree that shares nodes can need more than its size.
_BY_WALK = ("runs", "branches", "reached")
# Each count of the root, which no other node exceeds, and the working space that must hold it.
_BY_ROOT = {
    "trees": ("by_tree", "tree_net"),
    "leaves": ("by_leaf", "leaf_net", "leaf_votes"),
    "segments": ("by_segment", "segments_left", "segment_best"),
    "n_conditions": ("by_condition", "conditions"),
    "n_covers": ("covers",),
    "runs_wanted": _BY_WALK,
}


def make_workspace(problem: Problem) -> Workspace:
    table, trees = problem.variables.table, problem.model.trees
    n_variables, n_goals = len(table), len(problem.model.goals)
    n_columns = len(problem.variables.columns)
    n_options = len(problem.variables.cells) + int(table["n_states"].sum()) + 3 * n_variables + 1
    person = Person(
        fields=np.zeros(n_columns, records.FIELD),
        domains=np.zeros(n_variables, records.DOMAIN),
        row=np.zeros(n_columns),
        point=np.zeros(n_variables, records.OPTION),
        spare=np.zeros(1, records.OPTION),
        best_row=np.zeros(n_columns),
        best=np.zeros(n_variables, records.OPTION),
        leaves=np.zeros(len(trees.start) - 1, np.int32),
        totals=np.zeros((n_goals, 2)),
        need=np.zeros(n_goals),
        allowance=np.zeros(len(problem.rules.table)),
        operands=operands_for(problem.rules),
        excluded=np.zeros((0, n_variables), records.SIDE),
    )
    n_branches = 2 * int(np.diff(trees.start).max(initial=0)) + 2 * n_options + 8
    log2 = np.log2(np.maximum(np.arange(n_options + 1), 1)).astype(np.int32)
    size, n_frames = 2**15, 64
    scratch = Scratch(
        root_options=np.zeros(n_options, records.OPTION),
        child_options=np.zeros(n_options, records.OPTION),
        by_option=np.zeros(n_options + 1, records.OPTION_NOTE),
        by_part=np.zeros(n_goals, records.PART_NOTE),
        piece_tops=np.zeros((n_goals, _PIECES_OF_A_RANGE)),
        option_gap=np.zeros((n_goals, n_options + 1)),
        gain_with_tolls=np.zeros((n_goals, n_options + 1)),
        score_diff=np.zeros(n_options + 1),
        toll_diff=np.zeros(n_options + 1),
        gain_diff=np.zeros(n_options + 1),
        range_max=np.zeros((log2[-1] + 1, n_options)),
        log2=log2,
        branches=np.zeros(n_branches, records.BRANCH),
        runs=np.zeros((n_branches, 2), np.int32),
        reached=np.zeros(n_branches, records.REACHED),
        by_tree=np.zeros(size, records.TREE_NOTE),
        by_leaf=np.zeros(size, records.LEAF_NOTE),
        by_segment=np.zeros(size, records.SEGMENT_NOTE),
        by_condition=np.zeros(size, records.CONDITION_NOTE),
        segments_left=np.zeros(size, np.int32),
        leaf_net=np.zeros(size),
        leaf_votes=np.zeros(size),
        tree_net=np.zeros(size),
        segment_best=np.zeros(size),
        conditions=np.zeros(size, records.CONDITION),
        covers=np.zeros(4 * size, records.COVER),
    )
    stacks = Stacks(
        frames=np.zeros(n_frames, records.FRAME),
        first_option=np.zeros((n_frames, n_variables + 1), np.int32),
        terms=np.zeros((n_frames, n_goals), records.GOAL_TERMS),
        options=np.zeros(8 * n_options, records.OPTION),
        gain=np.zeros((8 * n_options, n_goals)),
        trees=np.zeros(size, records.TREE),
        leaves=np.zeros(2 * size, records.LEAF),
        first_block=np.zeros((n_frames, n_goals, n_variables), np.int32),
        blocks=np.zeros(size, records.BLOCK),
        segments=np.zeros(4 * size, records.SEGMENT),
        spans=np.zeros(4 * size, records.SPAN),
        entries=np.zeros(16 * size, records.ENTRY),
    )
    return Workspace(np.zeros(1, records.STATE), person, stacks, scratch)


def operands_for(rules: Rules) -> np.ndarray:
    """Room for the stack of the longest program."""
    lengths = rules.table["end_allowance"] - rules.table["first_instruction"]
    return np.zeros((lengths.max(initial=0) + 1, 3))


def grown(workspace: Workspace) -> Workspace | None:
    """The same search with more room in each stack that is half full; None past the limit."""
    stacks, scratch = workspace.stacks._asdict(), workspace.scratch._asdict()
    depth = max(int(workspace.state["depth"][0]), 1)
    frame, root = stacks["frames"][depth], stacks["frames"][1]
    used = {name: frame[name] if name in frame.dtype.names else depth + 1 for name in stacks}
    used["gain"] = used["options"] = frame["options"] + 1
    used["blocks"] += stacks["first_block"][0].size
    used |= {name: root[count] + 4 for count, names in _BY_ROOT.items() for name in names}
    tables = stacks | scratch
    sizes = {name: _new_size(tables[name], count) for name, count in used.items()}
    if sum(size * tables[name].strides[0] for name, size in sizes.items()) > MAX_STACK_BYTES:
        return None
    tables |= {name: _resized(tables[name], size) for name, size in sizes.items()}
    return workspace._replace(
        stacks=Stacks._make(map(tables.get, stacks)),
        scratch=Scratch._make(map(tables.get, scratch)),
    )


def _new_size(stack: np.ndarray, used: int) -> int:
    return len(stack) if 2 * int(used) < len(stack) else 3 * int(used)


def _resized(stack: np.ndarray, size: int) -> np.ndarray:
    if size <= len(stack):
        return stack
    larger = np.zeros((size, *stack.shape[1:]), stack.dtype)
    larger[: len(stack)] = stack
    return larger
