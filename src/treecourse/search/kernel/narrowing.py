"""Making a child frame: its parent's trees, less whatever the closed options put out of reach."""

import numpy as np

from treecourse.jit import helper, inline, wide
from treecourse.search.kernel.least_use import least_use, note_least_use
from treecourse.search.kernel.problem import NONE, Record, Records
from treecourse.search.kernel.tolls import apply_tolls, best_by_segment
from treecourse.search.kernel.workspace import Scratch, Stacks


@inline
def has_room_for_child(stacks: Stacks, depth: int) -> bool:
    """A child is never larger than its parent."""
    end, start = stacks.frames[depth], stacks.frames[depth - 1]
    return (
        depth + 1 < len(stacks.frames)
        and 2 * end.options - start.options <= len(stacks.options)
        and 2 * end.trees - start.trees < len(stacks.trees)
        and 2 * end.links - start.links < len(stacks.links)
        and 2 * end.leaves - start.leaves <= len(stacks.leaf_value)
        and 2 * end.slots - start.slots <= len(stacks.slots)
        and 2 * end.edges - start.edges <= len(stacks.edges)
        and 2 * end.spans - start.spans < len(stacks.spans)
    )


@helper
def narrow(state: Record, domains: Records, stacks: Stacks, scratch: Scratch, depth: int) -> None:
    """Fill frame `depth + 1` from frame `depth` and the open ones of `scratch.child_options`.

    The child inherits its parent's tolls, and `scratch.gain_with_tolls` is set to match them.
    """
    before, parent, child = stacks.frames[depth - 1], stacks.frames[depth], stacks.frames[depth + 1]
    stacks.frames[depth + 1] = parent
    n_options = _keep_open_options(stacks, scratch, depth)
    options, first_option = stacks.options[parent.options :], stacks.first_option[depth + 1]
    slack = note_least_use(state, domains, options, first_option, scratch.by_option)
    for goal in range(len(scratch.gain_with_tolls)):
        stacks.terms[depth + 1, goal] = stacks.terms[depth, goal]
        for variable in range(len(domains)):
            scratch.first_link[goal, variable] = NONE
    index = before.trees
    for goal in range(len(scratch.gain_with_tolls)):
        terms = stacks.terms[depth + 1, goal]
        for at in range(n_options + 1):
            scratch.toll_diff[at] = scratch.gain_diff[at] = 0.0
        while index < parent.trees and stacks.trees[index].goal == goal:
            terms.settled += _narrow_tree(
                stacks, scratch, stacks.trees[index], child, options, slack
            )
            index += 1
        gained = collected = 0.0
        for at in range(n_options):
            gained, collected = gained + scratch.gain_diff[at], collected + scratch.toll_diff[at]
            stacks.gain[parent.options + at, goal] += gained
            scratch.gain_with_tolls[goal, at] = stacks.gain[parent.options + at, goal] + collected
    state.work += 3 * (parent.slots - before.slots) + 100 * (parent.links - before.links)
    state.work += 30 * (parent.options - before.options) + 500


@inline
def _keep_open_options(stacks: Stacks, scratch: Scratch, depth: int) -> int:
    """Copy the open options to the child, and return their number."""
    source, target = stacks.frames[depth - 1].options, stacks.frames[depth].options
    old_first, new_first = stacks.first_option[depth], stacks.first_option[depth + 1]
    kept, boundary = 0, False
    for variable in range(len(old_first) - 1):
        new_first[variable] = kept
        for index in range(old_first[variable], old_first[variable + 1]):
            scratch.by_option[index].in_child = kept
            boundary |= scratch.child_options[index].gain_boundary
            if scratch.child_options[index].alive:
                stacks.options[target + kept] = scratch.child_options[index]
                stacks.options[target + kept].gain_boundary, boundary = boundary, False
                for goal in range(stacks.gain.shape[1]):
                    stacks.gain[target + kept, goal] = stacks.gain[source + index, goal]
                scratch.by_option[kept].tree_boundary = False
                kept += 1
    new_first[-1] = scratch.by_option[old_first[-1]].in_child = kept
    stacks.frames[depth + 1].options = target + kept
    return kept


@inline
def _narrow_tree(
    stacks: Stacks, scratch: Scratch, old: Record, child: Record, options: Records, slack: float
) -> float:
    """Add what is left of one tree to the child, or else return the score that it settles on."""
    n_leaves = _affordable_leaves(stacks, scratch, old, slack)
    if n_leaves == 0:
        return old.floor
    tree = stacks.trees[child.trees]
    tree.goal, tree.floor, tree.first_link = old.goal, old.floor, child.links
    tree.origin, tree.first_leaf, tree.n_leaves = old.origin, child.leaves, n_leaves
    for leaf in range(n_leaves):
        value = stacks.leaf_value[old.first_leaf + scratch.by_leaf[leaf].in_parent]
        stacks.leaf_value[child.leaves + leaf] = stacks.leaf_net[child.leaves + leaf] = value
    for index in range(old.first_link, old.end_link):
        _narrow_link(stacks, scratch, stacks.links[index], child, n_leaves)
    tree.end_link = child.links
    if tree.end_link == tree.first_link:
        return stacks.leaf_value[child.leaves]  # every plan in the node reaches this leaf
    if tree.end_link == tree.first_link + 1:
        _fold_into_gain(stacks, scratch, tree, child, options)
        return 0.0
    for index in range(tree.first_link, tree.end_link):
        _charge_tolls(stacks, scratch, index, wide(tree.goal))
    tree.best_net = tree.floor
    for leaf in range(n_leaves):
        tree.best_net = max(tree.best_net, stacks.leaf_net[child.leaves + leaf])
    child.trees += 1
    child.leaves += n_leaves
    return 0.0


@inline
def _affordable_leaves(stacks: Stacks, scratch: Scratch, tree: Record, slack: float) -> int:
    """Count the leaves whose conditions can be met together, and list them as `in_parent`."""
    notes, by_leaf, by_slot = scratch.by_option, scratch.by_leaf, scratch.by_slot
    for leaf in range(tree.n_leaves):
        by_leaf[leaf].use = 0.0
    for index in range(tree.first_link, tree.end_link):
        link = stacks.links[index]
        by_slot[0].use, slot, least, binds = 0.0, 0, np.inf, False
        for at in range(link.first_span, link.end_span):
            span = stacks.spans[at]
            first = wide(notes[stacks.edges[link.first_edge + span.first].option].in_child)
            end = wide(notes[stacks.edges[link.first_edge + span.end].option].in_child)
            least, slot = (least if span.slot == slot else np.inf), wide(span.slot)
            if first < end:
                least = min(least, least_use(notes, first, end))
            by_slot[slot].use = least
            binds |= least > 0
        if binds:
            slots = stacks.slots[link.first_slot :]
            for leaf in range(tree.n_leaves):
                by_leaf[leaf].use += by_slot[slots[leaf]].use
    count = 0
    for leaf in range(tree.n_leaves):
        by_leaf[count].in_parent = leaf
        count += by_leaf[leaf].use <= slack
    return count


@inline
def _narrow_link(
    stacks: Stacks, scratch: Scratch, old: Record, child: Record, n_leaves: int
) -> None:
    """Add the link to the child, unless no leaf has a condition on it any more."""
    notes, by_leaf, by_slot = scratch.by_option, scratch.by_leaf, scratch.by_slot
    old_edges, old_slots = stacks.edges[old.first_edge :], stacks.slots[old.first_slot :]
    lowest = wide(notes[old_edges[0].option].in_child)
    highest = wide(notes[old_edges[old.n_segments].option].in_child)
    if highest - lowest == 1:
        return
    for slot in range(old.n_conditions + 1):
        by_slot[slot].is_used = False
    for leaf in range(n_leaves):
        by_slot[old_slots[by_leaf[leaf].in_parent]].is_used = True
    first_span = wide(child.spans)
    n_conditions, end_span = _narrow_conditions(stacks, scratch, old, first_span, lowest, highest)
    if n_conditions == 0:
        return
    n_segments = _narrow_segments(stacks, notes, old, child, end_span, highest)
    slots, by_slot[0].in_child = stacks.slots[child.slots :], 0
    for leaf in range(n_leaves):
        slots[leaf] = by_slot[old_slots[by_leaf[leaf].in_parent]].in_child

    link = stacks.links[child.links]
    link.variable, link.tree = old.variable, child.trees
    link.first_leaf, link.n_leaves = child.leaves, n_leaves
    link.first_slot, link.n_conditions = child.slots, n_conditions
    link.first_edge, link.n_segments = child.edges, n_segments
    link.first_span, link.end_span = first_span, end_span
    child.links += 1
    child.slots += n_leaves
    child.edges += n_segments + 1
    child.spans = end_span


@inline
def _narrow_conditions(
    stacks: Stacks, scratch: Scratch, old: Record, first_span: int, lowest: int, highest: int
) -> tuple[int, int]:
    """Write the spans of the conditions still in use, in the child's option numbers for now.

    Returns the number of conditions, and the end of their spans.
    """
    notes, spans, old_edges = scratch.by_option, stacks.spans, stacks.edges[old.first_edge :]
    n_conditions, at, end_span = 0, wide(old.first_span), first_span
    while at < old.end_span:
        slot, start = spans[at].slot, end_span
        condition = scratch.by_slot[slot]
        while at < old.end_span and spans[at].slot == slot:
            first = notes[old_edges[spans[at].first].option].in_child
            end = notes[old_edges[spans[at].end].option].in_child
            at += 1
            if condition.is_used and first < end:
                if end_span == start or spans[end_span - 1].end < first:
                    spans[end_span].slot, spans[end_span].first = n_conditions + 1, first
                    end_span += 1
                spans[end_span - 1].end = end
        if end_span == start:
            continue
        condition.in_child = n_conditions + 1
        if end_span == start + 1:
            condition.in_child = _slot_for(spans, first_span, start, lowest, highest)
        if condition.in_child > n_conditions:
            n_conditions += 1
        else:
            end_span = start
    return n_conditions, end_span


@inline
def _narrow_segments(
    stacks: Stacks, notes: Records, old: Record, child: Record, end_span: int, highest: int
) -> int:
    """Keep the edges where a new span starts or ends, and renumber the spans by them.

    Segments that merge take the least of their tolls. Returns the number of segments.
    """
    spans, old_edges = stacks.spans, stacks.edges[old.first_edge :]
    for index in range(old.n_segments + 1):
        notes[notes[old_edges[index].option].in_child].is_edge = False
    for at in range(child.spans, end_span):
        notes[spans[at].first].is_edge = notes[spans[at].end].is_edge = True
    edges, n_segments = stacks.edges[child.edges :], 0
    for index in range(old.n_segments):
        first = notes[old_edges[index].option].in_child
        if first < notes[old_edges[index + 1].option].in_child:
            if notes[first].is_edge or n_segments == 0:
                notes[first].edge = n_segments
                edges[n_segments].option, edges[n_segments].toll = first, np.inf
                n_segments += 1
            edges[n_segments - 1].toll = min(edges[n_segments - 1].toll, old_edges[index].toll)
    notes[highest].edge, edges[n_segments].option = n_segments, highest
    for at in range(child.spans, end_span):
        spans[at].first, spans[at].end = notes[spans[at].first].edge, notes[spans[at].end].edge
    return n_segments


@inline
def _slot_for(spans: Records, first: int, last: int, lowest: int, highest: int) -> int:
    """0 if the one-span condition at `last` always holds, else the first slot that equals it."""
    span = spans[last]
    if span.first == lowest and span.end == highest:
        return 0
    for at in range(first, last):
        other = spans[at]
        if other.first == span.first and other.end == span.end:
            starts = at == first or spans[at - 1].slot != other.slot
            if starts and spans[at + 1].slot != other.slot:
                return wide(other.slot)
    return wide(span.slot)


@inline
def _fold_into_gain(
    stacks: Stacks, scratch: Scratch, tree: Record, child: Record, options: Records
) -> None:
    """A tree that reads one variable is a plain gain for each of its options."""
    link = stacks.links[tree.first_link]
    edges = stacks.edges[link.first_edge :]
    best_by_segment(stacks, scratch, link, tree.floor, False)
    for index in range(link.n_segments):
        scratch.gain_diff[edges[index].option] += edges[index].best
        scratch.gain_diff[edges[index + 1].option] -= edges[index].best
        options[edges[index].option].gain_boundary = True
    child.links, child.slots = tree.first_link, link.first_slot
    child.edges, child.spans = link.first_edge, link.first_span


@inline
def _charge_tolls(stacks: Stacks, scratch: Scratch, index: int, goal: int) -> None:
    """Add a new link to its variable's list, and charge its inherited tolls to the leaves."""
    link = stacks.links[index]
    edges = stacks.edges[link.first_edge :]
    link.next = scratch.first_link[goal, link.variable]
    scratch.first_link[goal, link.variable] = index
    lowest = np.inf
    for segment in range(link.n_segments):
        lowest = min(lowest, edges[segment].toll)
        scratch.by_option[edges[segment].option].tree_boundary = True
    apply_tolls(stacks, scratch, link, lowest, False)
