"""Everything that one thread's search writes. All of it is arrays, so a search can pause.

README.md explains the words. A `first_x` and an `end_x` are a range that leaves out its end.
Options, trees, leaves, links, segments and conditions are numbered from 0 in each frame.
"""

from typing import NamedTuple

import numpy as np

from treecourse.arrays import Bools, Floats, Ints, Longs
from treecourse.jit import record
from treecourse.search.kernel.problem import Records

# One thing that a variable can do: stay, move into one cell, or take one state.
OPTION = record(
    value=float,  # the cheapest value from `low` to `high`, or the number of a state
    low=float,  # the least value that it stands for
    high=float,  # the greatest
    effort=float,  # what is minimised: the cost, or the percentile shift while breaking ties
    tie_cost=float,  # the other of those two
    count=float,  # 1 if it counts as a change, else 0
    stays=bool,  # it keeps the person's own value
    alive=bool,  # it is still open
    gain_boundary=bool,  # a tree folded into `Stacks.gain` tells it from the option before
)
# A cut-down tree. It scores the best of its leaves whose conditions hold.
TREE = record(
    goal=int,  # the forest that it belongs to
    origin=int,  # the tree of `JoinedForests.trees` that it was cut from
)
LEAF = record(
    value=float,  # above the tree's floor, which is itself a leaf, with no needs
    tree=int,
)
# What one leaf needs of one variable. Each link has an entry for every leaf of its tree.
ENTRY = record(leaf=int, condition=int)
SEGMENT = record(
    first=int,  # its options
    end=int,
    tree=int,
    link=int,
    toll=float,  # what the tree pays, and the variable collects, in the segment
)
# Neighbouring segments in which a condition holds. One condition's spans lie together.
SPAN = record(condition=int, first=int, last=int)
# Links of one goal and variable, side by side. At the root, each link is a block of its own.
BLOCK = record(
    next=int,  # at the root, the next block of the same goal and variable; else NONE
    n_links=int,
    first_segment=int,
    end_segment=int,
    first_span=int,
    end_span=int,
    first_entry=int,
    end_entry=int,
    first_condition=int,  # not at the root
    end_condition=int,
    first_cover=int,  # in `Scratch.covers`, for the node at hand only
    end_cover=int,
)
# A node of the search. Its part of each stack starts where the previous frame's ends.
FRAME = record(
    options=int,  # the end of its part of `Stacks.options` and `Stacks.gain`
    trees=int,  # of `Stacks.trees`, and so on
    leaves=int,
    blocks=int,
    segments=int,
    spans=int,
    entries=int,
    n_conditions=int,
    n_covers=int,  # at the root, the most that any node can have
    runs_wanted=int,  # at the root, the size that `Scratch.runs` was last too small for
    variable=int,  # the variable that it splits; NONE at the root, which has one child
    position=int,  # the split comes before this option
    middle=float,  # unless this is a number: then it is inside that option, after this value
    children=int,  # still to make
    upper_next=bool,  # the upper side comes next
)
# The terms of one goal's bound in one frame that belong to no tree and no variable.
GOAL_TERMS = record(
    settled=float,  # the bias, the floors, and the trees that score the same all over the node
    tree_nets=float,  # the sum of the trees' best nets, which `Scratch.leaf_net` leaves out
    gap=float,  # after the last sweep, or at the point of a climb
    weight=float,  # of its trees' votes, and of its score in a climb
    is_stalled=bool,  # more sweeps would not close the node soon
    effort_price=float,  # the multiplier on the limit to effort
    count_price=float,  # on the limit to the number of changes
)


class Stacks(NamedTuple):
    """The nodes from the root down to the one at hand."""

    frames: Records  # FRAME; frame 0 is empty, and frame 1 the root
    first_option: Ints  # [frames, variables + 1] counted from the frame's own first option
    terms: Records  # GOAL_TERMS [frames, goals]
    options: Records  # OPTION
    gain: Floats  # [options, goals] the score from the trees that read this variable alone
    trees: Records  # TREE
    leaves: Records  # LEAF
    first_block: Ints  # [frames, goals, variables] in `blocks`, or NONE at the root
    blocks: Records  # BLOCK
    segments: Records  # SEGMENT
    spans: Records  # SPAN
    entries: Records  # ENTRY


# One column of the person's row. The last five fields are what the node at hand leaves possible.
FIELD = record(
    own=float,  # the person's own value
    known=bool,  # it is neither missing nor a special code
    low=float,  # the least new value allowed
    high=float,  # the greatest
    may_stay=bool,  # keeping the own value is allowed
    lowest=float,  # among the root's options; NaN unless it is fixed or they are sorted
    highest=float,
    least=float,  # the least known value possible
    most=float,  # the greatest; below `least` if there is none
    may_be_unknown=bool,  # it can end up missing or special
    may_keep=bool,  # it can end up at the own value
    may_change=bool,  # it can end up at another
)
# One variable's options.
DOMAIN = record(
    own_share=float,  # the percentile of the person's own value
    is_sorted=bool,  # the options are numbers in ascending order, staying put among them
    stay=int,  # at the root, the option that stays put
    below=int,  # at the root, add this to a cell below the own value to get its option
    above=int,  # and this to a cell above
    branch=int,  # while a tree is walked, the last branch of the path on this variable
    block=int,  # while a tree is stored, the block of its link to this variable, or NONE
    anywhere=int,  # that link's condition that always holds
    first_branch=int,  # and the first of the branches that are its other conditions
    least_effort=float,  # among the open options of the node at hand
    least_count=float,  # likewise
    best_net=float,  # its term in the bound: the best gain with tolls, less prices
    chosen=int,  # the option that the bound or the climb likes best
    lowest=float,  # while boxes are checked, the least value that an open option moves it to
    highest=float,  # the greatest
    may_stay=bool,  # and whether staying put is open
)
# What an excluded box holds of one variable.
SIDE = record(
    low=float,  # the options that move it to a value, or the number of a state, from this
    high=float,  # to this
    stays=bool,  # the option that stays put
)


class Person(NamedTuple):
    fields: Records  # FIELD [columns]
    domains: Records  # DOMAIN [variables]
    point: Records  # OPTION [variables] the plan being tried
    row: Floats  # [columns] the row that it gives
    leaves: Ints  # [trees] the leaves that this row reaches
    spare: Records  # OPTION [1] one of the point's, while another is tried in its place
    best: Records  # OPTION [variables] the best plan so far
    best_row: Floats  # [columns] its row
    totals: Floats  # [goals, 2] and each part's own and rival sums there
    need: Floats  # [goals] a node whose score cannot reach this is closed
    allowance: Floats  # [rules] the most that a requirement may be breached
    operands: Floats  # [instructions, 3] the stack of ranges that rules run on
    excluded: Records  # SIDE [boxes, variables] no plan may lie in one of these boxes


# One side of a split of the model, met on the way down a tree.
BRANCH = record(
    variable=int,  # the variable that the split reads
    node=int,  # the node of the model that it leads to
    parent=int,  # the branch before it on the path, or NONE
    replaced=int,  # the last branch before it on the same variable
    first_run=int,  # the options that come this far, in `Scratch.runs`
    end_run=int,
    use=float,  # the least use among those options
    path_use=float,  # the least use of the whole path
    next_pending=int,  # the next branch still to be walked, or NONE
    condition=int,  # its number as a condition of the stored tree, or NONE
    next_condition=int,  # the next branch that is a condition of the same link, or NONE
)
OPTION_NOTE = record(
    least_use_up_to=float,  # among its variable's options up to and with this one
    least_use_from=float,  # among those from this one on
    in_child=int,  # its number in the child; if it is closed, that of the next open option
    tree_boundary=bool,  # a tree of the frame tells it from the option before
    gap=float,  # the least over the goals if the variable takes this option; -inf if it is closed
    best_gap_before=float,  # among its variable's open options before this one
    best_gap_from=float,  # among those from this one on
    votes=float,  # for a split just before it
)
# A leaf that the walk reached.
REACHED = record(
    node=int,  # in the model
    branch=int,  # the last branch on the path to it
)
# The notes say, for each thing in a parent, what becomes of it in the child.
TREE_NOTE = record(
    best=float,  # the highest value among the leaves kept
    n_links=int,  # that are left
    in_child=int,  # its number there, or NONE
)
LEAF_NOTE = record(
    use=float,  # the least use of all its conditions together
    value=float,  # negative if it is not kept
    in_child=int,
)
SEGMENT_NOTE = record(
    first=int,  # its options in the child
    end=int,
    first_in_child=int,  # the child's segments that start before it
    end_in_child=int,  # and those that start before it or in it
    is_edge=bool,  # a condition in use starts or ends just before it
    starts=bool,  # a segment of the child starts in it
    is_folded=bool,  # its tree reads no other variable any more
    gain=float,  # if so, the best value so far in it
)
CONDITION_NOTE = record(
    use=float,  # the least among its options
    best=float,  # the highest value among the leaves kept; negative if it has none
    in_child=int,
)
# A condition of the node at hand.
CONDITION = record(
    toll=float,  # what its leaves pay: the least in any of its segments
    refund=float,  # its old toll less its new one
    best=float,  # the best net among its leaves
    votes=float,  # of its leaves, for a split at its ends
)
COVER = record(condition=int, segment=int)  # the condition holds in the segment
# The scores that a part of a blend can have in a passing plan of the node at hand.
PART_NOTE = record(least=float, most=float)


class Scratch(NamedTuple):
    """Working space. A `_diff` holds each option's figure less the previous option's."""

    root_options: Records  # OPTION; all within the level, as `list_options` gave them
    child_options: Records  # OPTION; the parent's, while the child closes some
    by_option: Records  # OPTION_NOTE
    by_part: Records  # PART_NOTE [goals]
    piece_tops: Floats  # [goals, pieces] a part's height at the end of each piece of its range
    option_gap: Floats  # [goals, options] with this option; while climbing, but for a constant
    gain_with_tolls: Floats  # [goals, options] the gain plus every toll that the option collects
    score_diff: Floats  # [options + 1] what one variable's trees can score
    toll_diff: Floats  # [options + 1] the tolls collected
    gain_diff: Floats  # [options + 1] the gain from trees newly folded in
    range_max: Floats  # [k, options] the largest gap among 2**k options from this one on
    log2: Ints  # [options + 1] rounded down
    # For the walk of one tree.
    branches: Records  # BRANCH
    runs: Ints  # [runs, 2] ranges of neighbouring options, as first and end
    reached: Records  # REACHED
    # For making a child.
    by_tree: Records  # TREE_NOTE
    by_leaf: Records  # LEAF_NOTE
    by_segment: Records  # SEGMENT_NOTE
    by_condition: Records  # CONDITION_NOTE
    segments_left: Ints  # [links] in the child
    # For the node at hand.
    leaf_net: Floats  # [leaves] its value less its tolls, and less its tree's best net
    leaf_votes: Floats  # [leaves]
    tree_net: Floats  # [trees] while the best net among its leaves is sought
    segment_best: Floats  # [segments] the tree's best net in the segment, before its own toll
    conditions: Records  # CONDITION
    covers: Records  # COVER


STATE = record(
    # What was asked, which the engine sets.
    aim=int,  # an `Aim`
    cost=int,  # its place in COSTS
    is_max=bool,  # a plan costs its largest term, not their sum
    break_ties=bool,  # among the cheapest plans, look for the least percentile shift
    asked_budget=float,  # the most that a plan may cost
    max_changes=float,  # the most variables that it may move
    work_limit=float,  # for each row
    least_weight=float,  # of any move
    first_level=float,  # the least budget for a row's first level
    cost_unit=float,  # every cost is a multiple of this; 0 if there is no such unit
    has_referee=bool,  # a plan is kept only once the caller approves it
    is_approved=bool,  # the caller has approved `Person.point`
    stop=bool,  # give up this row, for lack of time or memory
    is_proving=bool,  # the caller asks for one node at a time, and reads its tolls
    patience=int,  # while proving, how many times more sweeps a node gets
    # Where the search stands.
    row=int,  # of the batch
    stage=int,  # what the driver does next
    depth=int,  # the frame at hand
    gap=float,  # the last node's, for the goal that has the least
    goal=int,  # that goal
    budget=float,  # the asked one with rounding allowed; while breaking ties, the proved cost
    level=float,  # the budget of this level
    lower_bound=float,  # no plan costs less
    has_plan=bool,  # `Person.best` holds one
    incumbent=float,  # its effort, or its margin when the highest is sought
    defers_savings=bool,  # the search, and not `shorten`, looks for cheaper steps in a new plan
    is_rough=bool,  # so `Person.best` may hold a needless step
    is_asking=bool,  # `Person.point` waits for the referee
    is_accepted=bool,  # the row passes as it is
    is_proved=bool,  # the best plan is optimal, or there is none
    seeking_any=bool,  # this is the feasibility level, which ends at the first plan
    sought_any=bool,  # the row has had its feasibility level
    is_sampling=bool,  # only a few trees are walked, to choose the first level
    breaking_ties=bool,  # the cost is proved, and effort is now the percentile shift
    work=float,  # done since the batch began
    row_start=float,  # `work` when this row began
    level_start=float,  # when this level began
    retreat_at=float,  # at which a first level that was chosen so gives way to a low one
    stop_at=float,  # at which this row is given up
    climbing_work=float,  # this row's work on hill climbing
    # What a plan must keep within to be of use in this level.
    effort_sum=float,  # over all its options
    effort_each=float,  # for any one option
    tie_cost_sum=float,  # over all its options
    tie_cost_each=float,  # for any one option
    count_sum=float,  # the number of changes
)


class Workspace(NamedTuple):
    state: Records  # STATE [1]
    person: Person
    stacks: Stacks
    scratch: Scratch


class Batch(NamedTuple):
    """The rows to answer with their `Windows`, then the arrays that take their `Answers`."""

    rows: Floats  # [rows, columns] as they are
    low: Floats  # [rows, columns] the least new value allowed
    high: Floats  # [rows, columns] the greatest
    may_stay: Bools  # [rows, columns] keeping the own value is allowed
    status: np.ndarray  # [rows] a `Status`
    after: Floats  # [rows, columns] after the plan
    lower_bound: Floats  # [rows] no plan costs less
    work: Longs  # [rows] spent on each
