"""One link's two jobs: the tree's best score in each segment, and charging tolls to its leaves."""

import numpy as np

from treecourse.jit import inline, wide
from treecourse.search.kernel.problem import Record
from treecourse.search.kernel.workspace import Scratch, Stacks


@inline
def best_by_segment(
    stacks: Stacks, scratch: Scratch, link: Record, floor: float, is_charged: bool
) -> None:
    """For each segment, the tree's best net leaf with this link's own toll left out.

    `is_charged` says that the leaves have paid this link's tolls already.
    """
    best, edges = scratch.slot_best, stacks.edges[link.first_edge :]
    net, slots = stacks.leaf_net[link.first_leaf :], stacks.slots[link.first_slot :]
    for slot in range(link.n_conditions + 1):
        best[slot] = -np.inf
    for leaf in range(link.n_leaves):
        best[slots[leaf]] = max(best[slots[leaf]], net[leaf])
    anywhere = max(best[0], floor)
    for index in range(link.n_segments):
        edges[index].best = anywhere
    for at in range(link.first_span, link.end_span):
        span = stacks.spans[at]
        value = best[span.slot] + (span.toll if is_charged else 0.0)
        for index in range(span.first, span.end):
            edges[index].best = max(edges[index].best, value)


@inline
def apply_tolls(
    stacks: Stacks, scratch: Scratch, link: Record, lowest: float, is_charged: bool
) -> None:
    """Lower the tolls by `lowest`, and make each leaf pay the least that its condition allows.

    Adds the tolls to `scratch.toll_diff`. With `is_charged`, leaves get their old tolls back.
    """
    edges, spans, by_slot = stacks.edges[link.first_edge :], stacks.spans, scratch.by_slot
    toll_diff, refund, previous = scratch.toll_diff, scratch.slot_refund, 0.0
    for segment in range(link.n_segments):
        toll = edges[segment].toll - lowest
        toll_diff[edges[segment].option] += toll - previous
        edges[segment].toll = previous = toll
    toll_diff[edges[link.n_segments].option] -= previous
    refund[0], slot, least = 0.0, 0, np.inf
    for at in range(link.first_span, link.end_span):
        span = spans[at]
        least, slot = (least if span.slot == slot else np.inf), wide(span.slot)
        for segment in range(span.first, span.end):
            least = min(least, edges[segment].toll)
        refund[slot] = (span.toll if is_charged else 0.0) - least
        span.toll = by_slot[slot].toll = least
    if link.end_span - link.first_span > link.n_conditions:  # some condition has several spans
        for at in range(link.first_span, link.end_span):
            spans[at].toll = by_slot[spans[at].slot].toll
    net, slots = stacks.leaf_net[link.first_leaf :], stacks.slots[link.first_slot :]
    for leaf in range(link.n_leaves):
        net[leaf] += refund[slots[leaf]]
