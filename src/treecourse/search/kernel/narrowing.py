"""Making a child frame: its parent's trees, less whatever the closed options put out of reach."""

import numpy as np

from treecourse.jit import helper, inline, wide
from treecourse.search.kernel.cutting import NONE, least_use, note_least_use
from treecourse.search.kernel.problem import Record, Records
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
def narrow(state: Record, places: Records, stacks: Stacks, scratch: Scratch, depth: int) -> None:
    """Fill frame `depth + 1` from frame `depth` and the options left open in `scratch.trial`.

    The child inherits its parent's tolls, and `scratch.pull` is set to match them.
    """
    before, parent, child = stacks.frames[depth - 1], stacks.frames[depth], stacks.frames[depth + 1]
    stacks.frames[depth + 1] = parent
    n_options = _keep_open_options(stacks, scratch, depth)
    options, first_option = stacks.options[parent.options :], stacks.first_option[depth + 1]
    room = note_least_use(state, places, options, first_option, scratch.notes)
    for goal in range(len(scratch.pull)):
        stacks.shares[depth + 1, goal] = stacks.shares[depth, goal]
        for variable in range(len(places)):
            scratch.first_link[goal, variable] = NONE
    index = before.trees
    for goal in range(len(scratch.pull)):
        pull, change, share = scratch.pull[goal], scratch.change, stacks.shares[depth + 1, goal]
        for at in range(n_options + 1):
            pull[at] = change[at] = 0.0
        while index < parent.trees and stacks.trees[index].goal == goal:
            share.settled += _narrow_tree(
                stacks, scratch, stacks.trees[index], child, options, room
            )
            index += 1
        gained = collected = 0.0
        for at in range(n_options):
            gained, collected = gained + change[at], collected + pull[at]
            stacks.gain[parent.options + at, goal] += gained
            pull[at] = stacks.gain[parent.options + at, goal] + collected
    state.work += 3 * (parent.slots - before.slots) + 100 * (parent.links - before.links)
    state.work += 30 * (parent.options - before.options) + 500


@inline
def _keep_open_options(stacks: Stacks, scratch: Scratch, depth: int) -> int:
    source, target = stacks.frames[depth - 1].options, stacks.frames[depth].options
    old_first, new_first = stacks.first_option[depth], stacks.first_option[depth + 1]
    kept, wall = 0, False
    for variable in range(len(old_first) - 1):
        new_first[variable] = kept
        for index in range(old_first[variable], old_first[variable + 1]):
            scratch.notes[index].rank = kept
            wall |= scratch.trial[index].wall
            if scratch.trial[index].alive:
                stacks.options[target + kept] = scratch.trial[index]
                stacks.options[target + kept].wall, wall = wall, False
                for goal in range(stacks.gain.shape[1]):
                    stacks.gain[target + kept, goal] = stacks.gain[source + index, goal]
                scratch.notes[kept].fenced = False
                kept += 1
    new_first[-1] = scratch.notes[old_first[-1]].rank = kept
    stacks.frames[depth + 1].options = target + kept
    return kept


@inline
def _narrow_tree(
    stacks: Stacks, scratch: Scratch, old: Record, child: Record, options: Records, room: float
) -> float:
    """Add what is left of one tree to the child, or else return the score that it settles on."""
    kept, n_leaves = scratch.indexes[0], _affordable_leaves(stacks, scratch, old, room)
    if n_leaves == 0:
        return old.floor
    tree = stacks.trees[child.trees]
    tree.goal, tree.floor, tree.first_link = old.goal, old.floor, child.links
    tree.first_leaf, tree.n_leaves = child.leaves, n_leaves
    for leaf in range(n_leaves):
        value = stacks.leaf_value[old.first_leaf + kept[leaf]]
        stacks.leaf_value[child.leaves + leaf] = stacks.leaf_net[child.leaves + leaf] = value
    for index in range(old.first_link, old.end_link):
        _narrow_link(stacks, scratch, stacks.links[index], child, n_leaves)
    tree.end_link = child.links
    if tree.end_link == tree.first_link:
        return stacks.leaf_value[child.leaves]  # one leaf fills the node
    if tree.end_link == tree.first_link + 1:
        _fold_into_gain(stacks, scratch, tree, child, options)
        return 0.0
    for index in range(tree.first_link, tree.end_link):
        _charge_tolls(stacks, scratch, index, wide(tree.goal))
    tree.top = tree.floor
    for leaf in range(n_leaves):
        tree.top = max(tree.top, stacks.leaf_net[child.leaves + leaf])
    child.trees += 1
    child.leaves += n_leaves
    return 0.0


@inline
def _affordable_leaves(stacks: Stacks, scratch: Scratch, tree: Record, room: float) -> int:
    """List in `scratch.indexes[0]` the leaves whose conditions can be met together."""
    use, extra, kept, notes = (
        scratch.numbers[0],
        scratch.numbers[1],
        scratch.indexes[0],
        scratch.notes,
    )
    for leaf in range(tree.n_leaves):
        use[leaf] = 0.0
    for index in range(tree.first_link, tree.end_link):
        link = stacks.links[index]
        extra[0], slot, least, binds = 0.0, 0, np.inf, False
        for at in range(link.first_span, link.end_span):
            span = stacks.spans[at]
            first = wide(notes[stacks.edges[link.first_edge + span.first].option].rank)
            end = wide(notes[stacks.edges[link.first_edge + span.end].option].rank)
            least, slot = (least if span.slot == slot else np.inf), wide(span.slot)
            if first < end:
                least = min(least, least_use(notes, first, end))
            extra[slot] = least
            binds |= least > 0
        if binds:
            slots = stacks.slots[link.first_slot :]
            for leaf in range(tree.n_leaves):
                use[leaf] += extra[slots[leaf]]
    count = 0
    for leaf in range(tree.n_leaves):
        kept[count] = leaf
        count += use[leaf] <= room
    return count


@inline
def _narrow_link(
    stacks: Stacks, scratch: Scratch, old: Record, child: Record, n_leaves: int
) -> None:
    """Add the link to the child, unless no leaf has a condition on it any more."""
    notes, spans = scratch.notes, stacks.spans
    kept, new_slot, new_edge = scratch.indexes[0], scratch.indexes[1], scratch.indexes[2]
    old_edges, old_slots = stacks.edges[old.first_edge :], stacks.slots[old.first_slot :]
    lowest, highest = notes[old_edges[0].option].rank, notes[old_edges[old.n_segments].option].rank
    if highest - lowest == 1:
        return
    for slot in range(old.n_conditions + 1):
        new_slot[slot] = 0
    for leaf in range(n_leaves):
        new_slot[old_slots[kept[leaf]]] = 1
    new_slot[0] = 0

    # The surviving conditions, with their spans in the child's option numbers for now.
    first_span = end_span = wide(child.spans)
    n_conditions, at = 0, wide(old.first_span)
    while at < old.end_span:
        slot, start = spans[at].slot, end_span
        while at < old.end_span and spans[at].slot == slot:
            first = notes[old_edges[spans[at].first].option].rank
            end = notes[old_edges[spans[at].end].option].rank
            at += 1
            if new_slot[slot] and first < end:
                if end_span == start or spans[end_span - 1].end < first:
                    spans[end_span].slot, spans[end_span].first = n_conditions + 1, first
                    end_span += 1
                spans[end_span - 1].end = end
        if end_span == start:
            continue
        new_slot[slot] = n_conditions + 1
        if end_span == start + 1:
            new_slot[slot] = _slot_for(spans, first_span, start, wide(lowest), wide(highest))
        if new_slot[slot] > n_conditions:
            n_conditions += 1
        else:
            end_span = start
    if n_conditions == 0:
        return

    for index in range(old.n_segments + 1):
        new_edge[notes[old_edges[index].option].rank] = 0
    for at in range(first_span, end_span):
        new_edge[spans[at].first] = new_edge[spans[at].end] = 1
    edges, n_segments = stacks.edges[child.edges :], 0
    for index in range(old.n_segments):
        first = notes[old_edges[index].option].rank
        if first < notes[old_edges[index + 1].option].rank:
            if new_edge[first] or n_segments == 0:
                new_edge[first] = n_segments
                edges[n_segments].option, edges[n_segments].toll = first, np.inf
                n_segments += 1
            edges[n_segments - 1].toll = min(edges[n_segments - 1].toll, old_edges[index].toll)
    new_edge[highest], edges[n_segments].option = n_segments, highest
    for at in range(first_span, end_span):
        spans[at].first, spans[at].end = new_edge[spans[at].first], new_edge[spans[at].end]
    slots = stacks.slots[child.slots :]
    for leaf in range(n_leaves):
        slots[leaf] = new_slot[old_slots[kept[leaf]]]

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
        scratch.change[edges[index].option] += edges[index].best
        scratch.change[edges[index + 1].option] -= edges[index].best
        options[edges[index].option].wall = True
    child.links, child.slots = tree.first_link, link.first_slot
    child.edges, child.spans = link.first_edge, link.first_span


@inline
def _charge_tolls(stacks: Stacks, scratch: Scratch, index: int, goal: int) -> None:
    link = stacks.links[index]
    edges = stacks.edges[link.first_edge :]
    link.next = scratch.first_link[goal, link.variable]
    scratch.first_link[goal, link.variable] = index
    lowest = np.inf
    for segment in range(link.n_segments):
        lowest = min(lowest, edges[segment].toll)
        scratch.notes[edges[segment].option].fenced = True
    apply_tolls(stacks, scratch, link, lowest, scratch.pull[goal], False)
