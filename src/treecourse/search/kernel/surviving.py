"""Which leaves, conditions, segments and links of a frame are left once some options are closed."""

import numpy as np

from treecourse.jit import helper, wide
from treecourse.search.kernel.least_use import least_use
from treecourse.search.kernel.problem import NONE
from treecourse.search.kernel.workspace import Scratch, Stacks

_OUT_OF_REACH = 1e301  # more than any slack


@helper
def note_survivors(stacks: Stacks, scratch: Scratch, depth: int, slack: float) -> None:
    """Fill in the notes on frame `depth`, given those on its options."""
    start, end = stacks.frames[depth - 1], stacks.frames[depth]
    leaves = stacks.leaves[start.leaves : end.leaves]
    segments = stacks.segments[start.segments : end.segments]
    spans = stacks.spans[start.spans : end.spans]
    entries = stacks.entries[start.entries : end.entries]
    by_tree, by_leaf, by_segment = scratch.by_tree, scratch.by_leaf, scratch.by_segment
    by_option, by_condition = scratch.by_option, scratch.by_condition

    # A leaf is kept if the slack pays for all its conditions together.
    for index in range(len(segments)):
        note = by_segment[index]
        note.first = by_option[segments[index].first].in_child
        note.end, note.is_edge = by_option[segments[index].end].in_child, False
    for index in range(end.n_conditions):
        by_condition[index].use, by_condition[index].best = np.inf, -1.0
    for index in range(len(spans)):
        span, condition = spans[index], by_condition[spans[index].condition]
        first, after = wide(by_segment[span.first].first), wide(by_segment[span.last].end)
        use = least_use(by_option, first, max(after, 1)) + _OUT_OF_REACH * (first >= after)
        condition.use = min(condition.use, use)
    for index in range(len(leaves)):
        by_leaf[index].use = 0.0
    for index in range(len(entries)):
        by_leaf[entries[index].leaf].use += by_condition[entries[index].condition].use
    for index in range(end.trees - start.trees):
        by_tree[index].best, by_tree[index].n_links = 0.0, 0
    for index in range(len(leaves)):
        leaf, tree = leaves[index], by_tree[leaves[index].tree]
        by_leaf[index].value = value = leaf.value if by_leaf[index].use <= slack else -1.0
        tree.best = max(tree.best, value)

    # Segments stay apart only at the ends of those leaves' conditions.
    for index in range(len(entries)):
        condition = by_condition[entries[index].condition]
        condition.best = max(condition.best, by_leaf[entries[index].leaf].value)
    for index in range(len(spans)):
        is_used = by_condition[spans[index].condition].best >= 0
        by_segment[spans[index].first].is_edge |= is_used
        by_segment[spans[index].last + 1].is_edge |= is_used

    # A link is left if it has two segments or more.
    link, count, is_due = NONE, 0, False
    for index in range(len(segments)):
        segment, note = segments[index], by_segment[index]
        is_due |= note.is_edge
        note.starts = starts = is_due & (note.first < note.end)
        is_due &= note.first >= note.end
        count, link = count * (segment.link == link) + starts, wide(segment.link)
        scratch.segments_left[segment.link] = count
        by_tree[segment.tree].n_links += starts & (count == 2)
