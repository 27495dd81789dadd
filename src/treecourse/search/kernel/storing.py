"""Writing one cut-down tree into the root frame, from the leaves and branches of its walk."""

from treecourse.jit import inline, wide
from treecourse.search.kernel.problem import NONE, JoinedForests, Record, Records
from treecourse.search.kernel.workspace import Scratch, Stacks


@inline
def store_tree(
    model: JoinedForests,
    domains: Records,
    stacks: Stacks,
    scratch: Scratch,
    goal: int,
    origin: int,
    floor: float,
    n_leaves: int,
    n_runs: int,
) -> bool:
    """False if a stack is too small, and the frame's marks then say how much was wanted."""
    frame, branches, links, slots = stacks.frames[1], scratch.branches, stacks.links, stacks.slots
    n_links = min(len(domains), n_runs - len(domains))
    if (
        frame.trees >= len(stacks.trees)
        or frame.links + n_links > len(links)
        or frame.leaves + n_leaves > len(stacks.leaf_value)
        or frame.slots + n_links * n_leaves > len(slots)
        or frame.edges + 2 * (n_runs + n_links) > len(stacks.edges)
        or frame.spans + n_runs > len(stacks.spans)
    ):
        frame.links, frame.leaves = frame.links + n_links, frame.leaves + n_leaves
        frame.edges, frame.spans = frame.edges + 2 * (n_runs + n_links), frame.spans + n_runs
        frame.slots += n_links * n_leaves
        return False
    tree = stacks.trees[frame.trees]
    tree.goal, tree.floor, tree.first_link = goal, floor, frame.links
    tree.origin, tree.first_leaf, tree.n_leaves = origin, frame.leaves, n_leaves
    for leaf in range(n_leaves):
        stacks.leaf_value[frame.leaves + leaf] = model.value[scratch.by_leaf[leaf].node]
        at = scratch.by_leaf[leaf].branch
        while at != NONE:  # upwards, so the first condition met on a variable is the tightest
            branch = branches[at]
            domain = domains[branch.variable]
            if domain.link == NONE:
                domain.link, link = frame.links, links[frame.links]
                link.variable, link.first_slot = branch.variable, frame.slots
                link.n_conditions, domain.first_condition = 0, NONE
                for other in range(n_leaves):
                    slots[frame.slots + other] = 0
                frame.links += 1
                frame.slots += n_leaves
            link = links[domain.link]
            if slots[link.first_slot + leaf] == 0:
                if branch.slot == 0:
                    link.n_conditions += 1
                    branch.slot = link.n_conditions
                    branch.next_condition, domain.first_condition = domain.first_condition, at
                slots[link.first_slot + leaf] = branch.slot
            at = branch.parent
    tree.end_link = frame.links
    frame.trees += 1
    frame.leaves += n_leaves
    for index in range(tree.first_link, tree.end_link):
        domain = domains[links[index].variable]
        domain.link = NONE
        _store_conditions(stacks, scratch, links[index], wide(domain.first_condition))
    return True


@inline
def _store_conditions(stacks: Stacks, scratch: Scratch, link: Record, first_condition: int) -> None:
    """Write a link's spans, and an edge at each option where one starts or ends."""
    frame, spans, runs = stacks.frames[1], stacks.spans, scratch.runs
    edges = stacks.edges[frame.edges :]
    link.first_span, link.first_edge = frame.spans, frame.edges
    edges[0].option, edges[1].option = runs[link.variable, 0], runs[link.variable, 1]
    n_edges, at = 2, first_condition
    while at != NONE:
        branch = scratch.branches[at]
        for run in range(branch.first_run, branch.end_run):
            span = spans[frame.spans]
            span.slot, span.first, span.end = branch.slot, runs[run, 0], runs[run, 1]
            frame.spans += 1
            for option in (span.first, span.end):
                place = _edge_at(edges, option)
                if edges[place].option != option:
                    for later in range(n_edges, place, -1):
                        edges[later].option = edges[later - 1].option
                    edges[place].option = option
                    n_edges += 1
        at = wide(branch.next_condition)
    link.end_span, link.n_segments = frame.spans, n_edges - 1
    frame.edges += n_edges
    for index in range(n_edges):
        edges[index].toll = 0.0
    for index in range(link.first_span, link.end_span):
        span = spans[index]
        span.first, span.end = _edge_at(edges, span.first), _edge_at(edges, span.end)


@inline
def _edge_at(edges: Records, option: int) -> int:
    place = 0
    while edges[place].option < option:
        place += 1
    return place
