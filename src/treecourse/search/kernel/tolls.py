"""Between one link's segments and its tree's leaves: scores go up, and tolls come down."""

import numpy as np

from treecourse.jit import inline, wide
from treecourse.search.kernel.problem import Record
from treecourse.search.kernel.workspace import Scratch, Stacks


@inline
def best_by_segment(
    stacks: Stacks, scratch: Scratch, link: Record, floor: float, is_priced: bool
) -> None:
    """For each segment, the tree's best net leaf with this link's own price left out."""
    best, edges = scratch.numbers[0], stacks.edges[link.first_edge :]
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
        value = best[span.slot] + (span.price if is_priced else 0.0)
        for index in range(span.first, span.end):
            edges[index].best = max(edges[index].best, value)


@inline
def apply_tolls(
    stacks: Stacks, scratch: Scratch, link: Record, lowest: float, pull: np.ndarray, is_priced: bool
) -> None:
    """Shift the tolls to start at 0, and make each leaf pay the least that its condition allows.

    The tolls go into `pull` as differences between neighbouring options.
    """
    edges, spans = stacks.edges[link.first_edge :], stacks.spans
    price, refund = scratch.numbers[0], scratch.numbers[1]
    previous = 0.0
    for segment in range(link.n_segments):
        toll = edges[segment].toll - lowest
        pull[edges[segment].option] += toll - previous
        edges[segment].toll = previous = toll
    pull[edges[link.n_segments].option] -= previous
    refund[0], slot, least = 0.0, 0, np.inf
    for at in range(link.first_span, link.end_span):
        span = spans[at]
        least, slot = (least if span.slot == slot else np.inf), wide(span.slot)
        for segment in range(span.first, span.end):
            least = min(least, edges[segment].toll)
        refund[slot] = (span.price if is_priced else 0.0) - least
        span.price = price[slot] = least
    if link.end_span - link.first_span > link.n_conditions:
        for at in range(link.first_span, link.end_span):
            spans[at].price = price[spans[at].slot]
    net, slots = stacks.leaf_net[link.first_leaf :], stacks.slots[link.first_slot :]
    for leaf in range(link.n_leaves):
        net[leaf] += refund[slots[leaf]]
