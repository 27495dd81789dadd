"""Between one variable and its trees: what they can score with each option, and what they pay."""

import numpy as np

from treecourse.jit import helper, inline
from treecourse.search.kernel.problem import Record
from treecourse.search.kernel.workspace import Scratch, Stacks


@inline
def score_options(
    state: Record, stacks: Stacks, scratch: Scratch, depth: int, goal: int, variable: int
) -> None:
    """What each tree can score in each segment, with its toll on this variable left out.

    The sums for each option go into `scratch.score_diff`.
    """
    start, block = (
        stacks.frames[depth - 1],
        stacks.blocks[stacks.first_block[depth, goal, variable]],
    )
    first, end = stacks.first_option[depth, variable], stacks.first_option[depth, variable + 1]
    entries, segments = stacks.entries[start.entries :], stacks.segments[start.segments :]
    conditions, best = scratch.conditions, scratch.segment_best
    for index in range(block.first_condition, block.end_condition):
        conditions[index].best = -np.inf
    for index in range(block.first_entry, block.end_entry):
        condition = conditions[entries[index].condition]
        condition.best = max(scratch.leaf_net[entries[index].leaf], condition.best)
    for index in range(block.first_segment, block.end_segment):
        best[index] = -np.inf
    for index in range(block.first_cover, block.end_cover):
        cover = scratch.covers[index]
        condition = conditions[cover.condition]
        best[cover.segment] = max(condition.best + condition.toll, best[cover.segment])
    for index in range(first, end):
        scratch.score_diff[index] = 0.0
    for index in range(block.first_segment, block.end_segment):
        segment, score = segments[index], best[index]
        scratch.score_diff[segment.first] += score
        scratch.score_diff[segment.end] -= score
    state.work += block.end_entry - block.first_entry + 2 * (block.end_cover - block.first_cover)
    state.work += 10 * (end - first) + 100


@helper
def charge_tolls(stacks: Stacks, scratch: Scratch, depth: int, goal: int, variable: int) -> None:
    """Make each leaf pay the least toll that its condition allows, and each option collect."""
    start, block = (
        stacks.frames[depth - 1],
        stacks.blocks[stacks.first_block[depth, goal, variable]],
    )
    first, end = stacks.first_option[depth, variable], stacks.first_option[depth, variable + 1]
    segments, toll_diff = stacks.segments[start.segments :], scratch.toll_diff
    forget_tolls(scratch, block, np.inf)
    for index in range(block.first_cover, block.end_cover):
        cover = scratch.covers[index]
        condition = scratch.conditions[cover.condition]
        condition.toll = min(segments[cover.segment].toll, condition.toll)
    charge_leaves(stacks, scratch, depth, block)
    for index in range(first, end):
        toll_diff[index] = 0.0
    for index in range(block.first_segment, block.end_segment):
        segment = segments[index]
        toll_diff[segment.first] += segment.toll
        toll_diff[segment.end] -= segment.toll
    collected = 0.0
    for index in range(first, end):
        collected += toll_diff[index]
        scratch.gain_with_tolls[goal, index] = collected + stacks.gain[start.options + index, goal]


@inline
def forget_tolls(scratch: Scratch, block: Record, highest: float) -> None:
    """Set the tolls of a block's conditions to `highest`, for the caller to lower."""
    for index in range(block.first_condition, block.end_condition):
        condition = scratch.conditions[index]
        condition.refund, condition.toll = condition.toll, highest


@inline
def charge_leaves(stacks: Stacks, scratch: Scratch, depth: int, block: Record) -> None:
    """Give the leaves back the tolls that were forgotten, and charge them the new ones."""
    entries = stacks.entries[stacks.frames[depth - 1].entries :]
    for index in range(block.first_entry, block.end_entry):
        condition = scratch.conditions[entries[index].condition]
        scratch.leaf_net[entries[index].leaf] += condition.refund - condition.toll


@helper
def find_tree_nets(stacks: Stacks, scratch: Scratch, depth: int) -> None:
    """Move each tree's best net into its goal's `tree_nets`, which leaves it at 0."""
    start, end, terms = stacks.frames[depth - 1], stacks.frames[depth], stacks.terms[depth]
    trees, leaves = stacks.trees[start.trees : end.trees], stacks.leaves[start.leaves : end.leaves]
    best, net = scratch.tree_net, scratch.leaf_net
    for index in range(len(trees)):
        best[index] = -np.inf
    for index in range(len(leaves)):
        best[leaves[index].tree] = max(net[index], best[leaves[index].tree])
    for index in range(len(leaves)):
        net[index] -= best[leaves[index].tree]
    for index in range(len(trees)):
        terms[trees[index].goal].tree_nets += best[index]
