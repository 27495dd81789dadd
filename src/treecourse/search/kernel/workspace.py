"""Everything that one thread's search writes. All of it is arrays, so a search can pause.

An option is one thing that a variable can do: stay, move into one cell, or take one state. A node
of the search is a frame: the options still open, and the trees cut down to them.
"""

from typing import NamedTuple

import numpy as np

from treecourse.arrays import Bools, Floats, Ints, Longs
from treecourse.search.kernel.problem import Problem, Records, record

MAX_STACK_BYTES = 2**30  # a thread

# `value` is the cheapest between `low` and `high`, or the number of a state. `effort` is what is
# being minimised. `side` is the tie-break, and they swap once the cost is proved. `wall` says that
# a tree already folded into `Stacks.gain` tells this option from the one before.
OPTION = record(floats="value low high effort side count", flags="stays alive wall")

# A cut-down tree scores the best of `floor` and its leaves whose conditions hold. A link is one
# variable's part in one tree. Its edges cut the variable's options into segments, and a condition
# is one or more spans of segments that share a `slot`. `Stacks.slots` names each leaf's condition
# on each link, with 0 for none. `toll` and `best` belong to the segment that starts at the edge.
TREE = record(ints="goal first_leaf n_leaves first_link end_link", floats="floor top")
LINK = record(
    ints="variable tree next first_leaf n_leaves first_slot n_conditions "
    "first_edge n_segments first_span end_span"
)
EDGE = record(ints="option", floats="toll best")
SPAN = record(ints="slot first end", floats="price")

# A frame's part of each stack ends at these marks, and starts at the previous frame's. It splits
# `variable` before the option `position`, or inside it after `middle` where that is a number.
# `children` counts those still to make: the two sides, and before them perhaps a copy to climb in.
FRAME = record(
    ints="options trees links leaves slots edges spans runs variable position children",
    floats="middle",
    flags="upper_next",
)
# Per frame and goal: the score of the trees that are settled, and the price of each limit.
SHARE = record(floats="settled effort_price count_price")


class Stacks(NamedTuple):
    frames: Records  # frame 0 is empty, and frame 1 the root
    first_option: Ints  # [frames, variables + 1] counted from the frame's own first option
    shares: Records  # [frames, goals]
    options: Records
    gain: Floats  # [options, goals] from the trees that read this variable alone
    trees: Records
    links: Records
    leaf_value: Floats
    leaf_net: Floats  # the value less the prices of the leaf's conditions
    slots: np.ndarray
    edges: Records
    spans: Records


# Per column: the person's own value, the window for a new one, and what a node leaves possible.
FIELD = record(
    floats="own low high least most",
    flags="known may_stay may_be_unknown may_keep may_change",
)
# Per variable: where its options lie at the root, and its part in the node at hand.
PLACE = record(
    ints="stay below above condition link chosen",
    floats="own_share least_effort least_count top",
    flags="is_sorted",
)


class Person(NamedTuple):
    fields: Records
    places: Records
    row: Floats  # the point being tried
    point: Records  # its option for each variable
    spare: Records  # [1] an option set aside
    best_row: Floats
    best: Records
    leaves: Ints  # [trees]
    need: Floats  # [goals] a node whose score cannot reach this is closed
    allowance: Floats  # [rules] the most that a requirement may be breached
    operands: Floats  # [instructions, 2] a stack of intervals
    barred: Bools  # [sets, variables]


# A condition met on the way down a tree. `parent` is the one before it on the path, and
# `shadowed` the one that it replaced on its variable. It leads to `node`.
STEP = record(
    ints="variable parent shadowed first_run end_run node waiting slot next",
    floats="extra total",
)
# Per option: its number in the child, running extremes from either end of its variable, how much a
# split before it is worth, its own bound, and whether a tree of the frame splits before it.
NOTE = record(ints="rank", floats="before after weight belief", flags="fenced")


class Scratch(NamedTuple):
    listed: Records  # every option within the level, as `list_options` gave them
    trial: Records  # the options of a node in the making
    notes: Records
    pull: Floats  # [goals, options] the gain and every toll that an option collects
    change: Floats  # [options + 1] differences between neighbours, to be summed
    peaks: Floats  # [log2 options, options] the largest belief in each power-of-two range
    log2: Ints
    first_link: Ints  # [goals, variables]
    steps: Records
    runs: Ints  # [steps, 2] ranges of options
    numbers: Floats  # [2, steps] for one tree at a time
    indexes: Ints  # [3, steps]


STATE = record(
    ints="row stage depth aim cost",
    floats="asked_budget max_changes least_weight budget first_level grain work_limit "  # asked
    "level lower_bound incumbent work climbing_work row_start level_start stop_at "  # progress
    "effort_sum effort_each side_sum side_each count_sum",  # what a plan must keep within
    flags="break_ties is_max breaking_ties scouting scouted has_plan is_proved is_accepted stop",
)


class Workspace(NamedTuple):
    state: Records  # [1]
    person: Person
    stacks: Stacks
    scratch: Scratch


class Batch(NamedTuple):
    rows: Floats
    low: Floats
    high: Floats
    may_stay: Bools
    status: np.ndarray
    after: Floats
    lower_bound: Floats
    work: Longs


def make_workspace(problem: Problem) -> Workspace:
    table, trees = problem.variables.table, problem.model.trees
    n_variables, n_goals = len(table), len(problem.model.goals)
    n_columns = len(problem.variables.columns)
    n_options = len(problem.variables.cells) + int(table["n_states"].sum()) + 3 * n_variables + 1
    person = Person(
        fields=np.zeros(n_columns, FIELD),
        places=np.zeros(n_variables, PLACE),
        row=np.zeros(n_columns),
        point=np.zeros(n_variables, OPTION),
        spare=np.zeros(1, OPTION),
        best_row=np.zeros(n_columns),
        best=np.zeros(n_variables, OPTION),
        leaves=np.zeros(len(trees.start) - 1, np.int32),
        need=np.zeros(n_goals),
        allowance=np.zeros(len(problem.rules.table)),
        operands=np.zeros((len(problem.rules.code) + 1, 2)),
        barred=np.zeros((0, n_variables), bool),
    )
    n_steps = 2 * int(np.diff(trees.start).max(initial=0)) + 2 * n_options + 8
    log2 = np.log2(np.maximum(np.arange(n_options + 1), 1)).astype(np.int32)
    scratch = Scratch(
        listed=np.zeros(n_options, OPTION),
        trial=np.zeros(n_options, OPTION),
        notes=np.zeros(n_options + 1, NOTE),
        pull=np.zeros((n_goals, n_options + 1)),
        change=np.zeros(n_options + 1),
        peaks=np.zeros((log2[-1] + 1, n_options)),
        log2=log2,
        first_link=np.zeros((n_goals, n_variables), np.int32),
        steps=np.zeros(n_steps, STEP),
        runs=np.zeros((n_steps, 2), np.int32),
        numbers=np.zeros((2, n_steps)),
        indexes=np.zeros((3, n_steps), np.int32),
    )
    size, n_frames = 2**15, 64
    stacks = Stacks(
        frames=np.zeros(n_frames, FRAME),
        first_option=np.zeros((n_frames, n_variables + 1), np.int32),
        shares=np.zeros((n_frames, n_goals), SHARE),
        options=np.zeros(8 * n_options, OPTION),
        gain=np.zeros((8 * n_options, n_goals)),
        trees=np.zeros(size, TREE),
        links=np.zeros(size, LINK),
        leaf_value=np.zeros(2 * size),
        leaf_net=np.zeros(2 * size),
        slots=np.zeros(16 * size, np.uint32),
        edges=np.zeros(4 * size, EDGE),
        spans=np.zeros(4 * size, SPAN),
    )
    return Workspace(np.zeros(1, STATE), person, stacks, scratch)


def grown(workspace: Workspace) -> Workspace | None:
    """The same search with more room in each stack that is half full; None past the limit."""
    stacks, runs = workspace.stacks._asdict(), workspace.scratch.runs
    depth = max(int(workspace.state["depth"][0]), 1)
    frame = workspace.stacks.frames[depth]
    used = dict.fromkeys(("frames", "first_option", "shares"), depth + 1)
    used |= {name: frame[name] for name in ("options", "trees", "links", "slots", "edges", "spans")}
    used |= {"gain": frame["options"], "leaf_value": frame["leaves"], "leaf_net": frame["leaves"]}
    sizes = {name: _roomier(stack, used[name]) for name, stack in stacks.items()}
    if sum(size * stacks[name].strides[0] for name, size in sizes.items()) > MAX_STACK_BYTES:
        return None
    return workspace._replace(
        stacks=Stacks(*(_resized(stack, sizes[name]) for name, stack in stacks.items())),
        scratch=workspace.scratch._replace(runs=_resized(runs, _roomier(runs, frame["runs"]))),
    )


def _roomier(stack: np.ndarray, used: int) -> int:
    return len(stack) if 2 * int(used) < len(stack) else 3 * int(used)


def _resized(stack: np.ndarray, size: int) -> np.ndarray:
    if size == len(stack):
        return stack
    larger = np.zeros((size, *stack.shape[1:]), stack.dtype)
    larger[: len(stack)] = stack
    return larger
