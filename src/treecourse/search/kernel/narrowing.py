"""Making a child frame: its parent's trees, less whatever the closed options put out of reach.

Each loop runs over one whole table of the frame, and keeps a record by writing it and then adding
its test to a count. Loops over single trees are too short for the processor to foresee their ends.
"""

from treecourse.jit import helper, inline, wide
from treecourse.search.kernel.least_use import note_least_use
from treecourse.search.kernel.problem import NONE, Record, Records
from treecourse.search.kernel.surviving import note_survivors
from treecourse.search.kernel.tolls import charge_tolls, find_tree_nets
from treecourse.search.kernel.workspace import Scratch, Stacks

_USUAL_COVERS = 4  # of a span; this many are written before its length is looked at


@inline
def has_room_for_child(stacks: Stacks, scratch: Scratch, depth: int) -> bool:
    """A child is never larger than its parent, but for its blocks."""
    end, start, root = stacks.frames[depth], stacks.frames[depth - 1], stacks.frames[1]
    return (
        depth + 1 < len(stacks.frames)
        and 2 * end.options - start.options < len(stacks.options)
        and 2 * end.trees - start.trees < len(stacks.trees)
        and 2 * end.leaves - start.leaves < len(stacks.leaves)
        and end.blocks + stacks.first_block[0].size <= len(stacks.blocks)
        and 2 * end.segments - start.segments < len(stacks.segments)
        and 2 * end.spans - start.spans < len(stacks.spans)
        and 2 * end.entries - start.entries < len(stacks.entries)
        and root.trees < len(scratch.by_tree)
        and root.leaves < len(scratch.by_leaf)
        and root.segments < len(scratch.by_segment)
        and root.n_conditions < len(scratch.by_condition)
        and root.n_covers + _USUAL_COVERS < len(scratch.covers)
    )


@helper
def narrow(state: Record, domains: Records, stacks: Stacks, scratch: Scratch, depth: int) -> None:
    """Fill frame `depth + 1` from frame `depth` and the open ones of `scratch.child_options`.

    The child inherits its parent's tolls, and becomes the node at hand.
    """
    before, parent, child = stacks.frames[depth - 1], stacks.frames[depth], stacks.frames[depth + 1]
    stacks.frames[depth + 1] = parent
    child.n_conditions = child.n_covers = 0
    _keep_open_options(stacks, scratch, depth)
    options, first_option = stacks.options[parent.options :], stacks.first_option[depth + 1]
    slack = note_least_use(state, domains, options, first_option, scratch.by_option)
    note_survivors(stacks, scratch, depth, slack)
    _keep_trees(stacks, scratch, depth)
    for goal in range(stacks.gain.shape[1]):
        for variable in range(len(domains)):
            first, end = wide(first_option[variable]), wide(first_option[variable + 1])
            for at in range(first, end + 1):
                scratch.gain_diff[at] = 0.0
            block = stacks.blocks[child.blocks]
            stacks.first_block[depth + 1, goal, variable] = child.blocks
            child.blocks += 1
            _keep_links(stacks, scratch, depth, stacks.first_block[depth, goal, variable], block)
            _finish_segments(stacks, scratch, depth, block, first, end)
            _list_covers(stacks.spans[parent.spans :], scratch, child, block)
            gained = 0.0
            for at in range(first, end):
                gained += scratch.gain_diff[at]
                stacks.gain[parent.options + at, goal] += gained
            charge_tolls(stacks, scratch, depth + 1, goal, variable)
    find_tree_nets(stacks, scratch, depth + 1)
    state.work += 2.5 * (parent.entries - before.entries) + 15 * (parent.spans - before.spans)
    state.work += 20 * (parent.options - before.options) + 100 * (child.blocks - parent.blocks)


@inline
def _keep_open_options(stacks: Stacks, scratch: Scratch, depth: int) -> None:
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


@inline
def _number_if(is_kept: bool, number: int) -> int:
    """Else NONE, whose bits are all 1."""
    return number | (wide(is_kept) - 1)


@helper
def _keep_trees(stacks: Stacks, scratch: Scratch, depth: int) -> None:
    """Copy the trees that still read two variables or more, and their affordable leaves."""
    before, parent, child = stacks.frames[depth - 1], stacks.frames[depth], stacks.frames[depth + 1]
    terms = stacks.terms[depth + 1]
    for goal in range(len(terms)):
        terms[goal] = stacks.terms[depth, goal]
        terms[goal].tree_nets = 0.0
    trees, new_trees = stacks.trees[before.trees : parent.trees], stacks.trees[parent.trees :]
    kept = wide(0)
    for index in range(len(trees)):
        note, new_trees[kept] = scratch.by_tree[index], trees[index]
        terms[trees[index].goal].settled += note.best * (note.n_links == 0)
        note.in_child = _number_if(note.n_links >= 2, kept)
        kept += note.n_links >= 2
    child.trees += kept
    leaves, new_leaves = (
        stacks.leaves[before.leaves : parent.leaves],
        stacks.leaves[parent.leaves :],
    )
    kept = wide(0)
    for index in range(len(leaves)):
        note, tree = scratch.by_leaf[index], scratch.by_tree[leaves[index].tree].in_child
        new_leaves[kept].value = scratch.leaf_net[kept] = note.value
        new_leaves[kept].tree, is_kept = tree, (tree != NONE) & (note.value >= 0)
        note.in_child = _number_if(is_kept, kept)
        kept += is_kept
    child.leaves += kept


@helper
def _keep_links(stacks: Stacks, scratch: Scratch, depth: int, at: int, block: Record) -> None:
    """Fill a block of the child from the parent's block `at`, and any that follow it."""
    before, parent, child = stacks.frames[depth - 1], stacks.frames[depth], stacks.frames[depth + 1]
    segments, new_segments = stacks.segments[before.segments :], stacks.segments[parent.segments :]
    spans, new_spans = stacks.spans[before.spans :], stacks.spans[parent.spans :]
    entries, new_entries = stacks.entries[before.entries :], stacks.entries[parent.entries :]
    options, notes = stacks.options[parent.options :], scratch.by_segment
    block.first_segment = n_segments = wide(child.segments - parent.segments)
    block.first_span = n_spans = wide(child.spans - parent.spans)
    block.first_entry = n_entries = wide(child.entries - parent.entries)
    block.first_condition = n_conditions = wide(child.n_conditions)
    while at != NONE:
        old = stacks.blocks[at]
        for index in range(old.first_segment, old.end_segment):
            segment, note, new = segments[index], notes[index], new_segments[n_segments]
            tree = scratch.by_tree[segment.tree]
            is_link = scratch.segments_left[segment.link] > 1
            is_kept = is_link & (tree.n_links > 1)
            note.is_folded, note.gain = is_link & (tree.n_links == 1), 0.0
            new.first, new.tree, new.toll = note.first, segment.tree, segment.toll
            note.first_in_child = n_segments
            n_segments += is_kept & note.starts
            note.end_in_child = n_segments
            # Segments that merge take the least of their tolls.
            last = new_segments[max(n_segments - 1, 0)]
            left_out = 1e300 * (not (is_kept & (note.first < note.end)))
            last.toll = min(last.toll, segment.toll + left_out)
        latest = NONE
        for index in range(old.first_span, old.end_span):
            span, new = spans[index], new_spans[n_spans]
            condition, first = scratch.by_condition[span.condition], notes[span.first]
            if first.is_folded & (condition.best >= 0):
                _fold_into_gain(scratch, options, span, condition.best)
            end = wide(notes[span.last].end_in_child)
            is_kept = (condition.best >= 0) & (first.first_in_child < end)
            n_conditions += is_kept & (span.condition != latest)
            latest += (span.condition - latest) * is_kept
            condition.in_child = _number_if(span.condition == latest, n_conditions - 1)
            new.condition, new.first, new.last = n_conditions - 1, first.first_in_child, end - 1
            n_spans += is_kept
        for index in range(old.first_entry, old.end_entry):
            leaf = scratch.by_leaf[entries[index].leaf].in_child
            number = scratch.by_condition[entries[index].condition].in_child
            new = new_entries[n_entries]
            new.leaf, new.condition = leaf, number
            n_entries += (leaf | number) >= 0
        at = old.next
    block.next, block.end_segment, block.end_span = NONE, n_segments, n_spans
    block.end_entry = n_entries
    block.end_condition = child.n_conditions = n_conditions
    child.segments, child.spans = parent.segments + n_segments, parent.spans + n_spans
    child.entries = parent.entries + n_entries


@inline
def _fold_into_gain(scratch: Scratch, options: Records, span: Record, value: float) -> None:
    """A tree that reads one variable is a plain gain for each of its options."""
    for index in range(span.first, span.last + 1):
        note = scratch.by_segment[index]
        rise = max(value - note.gain, 0.0)
        note.gain += rise
        scratch.gain_diff[note.first] += rise
        scratch.gain_diff[note.end] -= rise
    options[scratch.by_segment[span.first].first].gain_boundary = True
    options[scratch.by_segment[span.last].end].gain_boundary = True


@inline
def _finish_segments(
    stacks: Stacks, scratch: Scratch, depth: int, block: Record, first: int, end: int
) -> None:
    """Give each new segment its end, its link and its tree's number in the child."""
    segments = stacks.segments[stacks.frames[depth].segments :]
    segments[block.end_segment].first, n_links = first, 0
    for index in range(block.first_segment, block.end_segment):
        segment, following = segments[index], wide(segments[index + 1].first)
        n_links += segment.first == first
        segment.end = following + (end - first) * (following == first)
        segment.link = block.first_segment + n_links - 1
        segment.tree = scratch.by_tree[segment.tree].in_child
        scratch.by_option[segment.first].tree_boundary = True
    block.n_links = n_links


@inline
def _list_covers(spans: Records, scratch: Scratch, frame: Record, block: Record) -> None:
    block.first_cover = count = wide(frame.n_covers)
    for index in range(block.first_span, block.end_span):
        condition, first = spans[index].condition, wide(spans[index].first)
        end = count + spans[index].last + 1 - first
        scratch.conditions[condition].toll = 0.0
        while True:
            for step in range(_USUAL_COVERS):
                cover = scratch.covers[count + step]
                cover.condition, cover.segment = condition, first + step
            count, first = count + _USUAL_COVERS, first + _USUAL_COVERS
            if count >= end:
                break
        count = end
    block.end_cover = frame.n_covers = count
