"""Writing one cut-down tree into the root frame, from the leaves and branches of its walk."""

from treecourse.jit import inline, wide
from treecourse.search.kernel.problem import NONE, JoinedForests, Record, Records
from treecourse.search.kernel.workspace import Scratch, Stacks

_LOOK_BACK = 32  # conditions, for an equal one


@inline
def store_tree(
    model: JoinedForests,
    domains: Records,
    stacks: Stacks,
    scratch: Scratch,
    goal: int,
    origin: int,
    floor: float,
    n_reached: int,
    n_runs: int,
) -> bool:
    """False if a stack is too small, and the frame's marks then say how much was wanted."""
    frame, branches, entries = stacks.frames[1], scratch.branches, stacks.entries
    n_links, n_leaves = min(len(domains), n_runs - len(domains)), n_reached + 1
    if (
        frame.trees >= len(stacks.trees)
        or frame.leaves + n_leaves > len(stacks.leaves)
        or frame.blocks + n_links > len(stacks.blocks)
        or frame.segments + 2 * (n_runs + n_links) > len(stacks.segments)
        or frame.spans + n_runs > len(stacks.spans)
        or frame.entries + n_links * n_leaves > len(entries)
    ):
        frame.blocks, frame.leaves = frame.blocks + n_links, frame.leaves + n_leaves
        frame.segments, frame.spans = frame.segments + 2 * (n_runs + n_links), frame.spans + n_runs
        frame.entries += n_links * n_leaves
        return False
    tree, leaves, first_block = stacks.trees[frame.trees], stacks.leaves, wide(frame.blocks)
    tree.goal, tree.origin = goal, origin
    leaves[frame.leaves + n_reached].value = 0.0
    leaves[frame.leaves + n_reached].tree = frame.trees
    for place in range(n_reached):
        leaf, at = leaves[frame.leaves + place], scratch.reached[place].branch
        leaf.value = max(model.value[scratch.reached[place].node] - floor, 0.0)
        leaf.tree = frame.trees
        while at != NONE:  # upwards, so the first condition met on a variable is the tightest
            branch = branches[at]
            domain = domains[branch.variable]
            if domain.block == NONE:
                _start_link(stacks, domain, wide(branch.variable), n_leaves)
            entry = entries[stacks.blocks[domain.block].first_entry + place]
            if entry.condition == domain.anywhere:
                if branch.condition == NONE:
                    _number_condition(scratch, frame, domain, wide(at))
                entry.condition = branch.condition
            at = branch.parent
    for index in range(first_block, frame.blocks):
        block = stacks.blocks[index]
        variable = wide(block.next)
        _store_conditions(stacks, scratch, index, domains[variable], variable)
        block.next, stacks.first_block[1, goal, variable] = (
            stacks.first_block[1, goal, variable],
            index,
        )
        domains[variable].block = NONE
    frame.trees += 1
    frame.leaves += n_leaves
    return True


@inline
def _start_link(stacks: Stacks, domain: Record, variable: int, n_leaves: int) -> None:
    """With no needs yet. Until the tree is stored, the block's `next` holds its variable."""
    frame = stacks.frames[1]
    block, first = stacks.blocks[frame.blocks], wide(frame.entries)
    block.next, block.first_entry, block.end_entry = variable, first, first + n_leaves
    domain.block, domain.anywhere, domain.first_branch = frame.blocks, frame.n_conditions, NONE
    leaf, anywhere = wide(frame.leaves), wide(frame.n_conditions)
    for place in range(n_leaves):
        entry = stacks.entries[first + place]
        entry.leaf, entry.condition = leaf + place, anywhere
    frame.blocks += 1
    frame.n_conditions += 1
    frame.entries += n_leaves


@inline
def _number_condition(scratch: Scratch, frame: Record, domain: Record, at: int) -> None:
    """Branches with the same single run share a condition, as most do in a symmetric tree."""
    branch, runs, earlier = scratch.branches[at], scratch.runs, wide(domain.first_branch)
    first, end = runs[branch.first_run, 0], runs[branch.first_run, 1]
    for _ in range(_LOOK_BACK if branch.end_run == branch.first_run + 1 else 0):
        if earlier == NONE:
            break
        other = scratch.branches[earlier]
        is_equal = runs[other.first_run, 0] == first and runs[other.first_run, 1] == end
        if is_equal and other.end_run == other.first_run + 1:
            branch.condition = other.condition
            return
        earlier = wide(other.next_condition)
    branch.condition = frame.n_conditions
    branch.next_condition, domain.first_branch = domain.first_branch, at
    frame.n_conditions += 1


@inline
def _store_conditions(
    stacks: Stacks, scratch: Scratch, link: int, domain: Record, variable: int
) -> None:
    """Write a link's spans, and a segment from each option where one starts or ends."""
    frame, block, spans, runs = stacks.frames[1], stacks.blocks[link], stacks.spans, scratch.runs
    base, first_span = wide(frame.segments), wide(frame.spans)
    segments = stacks.segments[base:]
    segments[0].first = spans[first_span].first = runs[variable, 0]
    segments[1].first = spans[first_span].last = runs[variable, 1]
    spans[first_span].condition = domain.anywhere
    n_segments, end_span, at = 1, first_span + 1, wide(domain.first_branch)
    while at != NONE:
        branch = scratch.branches[at]
        for run in range(branch.first_run, branch.end_run):
            span = spans[end_span]  # in options for now
            span.condition, span.first, span.last = branch.condition, runs[run, 0], runs[run, 1]
            end_span += 1
            for option in (span.first, span.last):
                place = _starting_at(segments, option)
                if segments[place].first != option:
                    n_segments += 1
                    for later in range(n_segments, place, -1):
                        segments[later].first = segments[later - 1].first
                    segments[place].first = option
        at = wide(branch.next_condition)
    for index in range(n_segments):
        segment = segments[index]
        segment.end, segment.toll = segments[index + 1].first, 0.0
        segment.tree, segment.link = frame.trees, link
    for index in range(first_span, end_span):
        span = spans[index]
        first, end = _starting_at(segments, span.first), _starting_at(segments, span.last)
        span.first, span.last = base + first, base + end - 1
        frame.n_covers = min(frame.n_covers + end - first, 2**29)
    block.first_segment, block.first_span = base, first_span
    block.end_segment = frame.segments = base + n_segments
    block.end_span = frame.spans = end_span


@inline
def _starting_at(segments: Records, option: int) -> int:
    place = 0
    while segments[place].first < option:
        place += 1
    return place
