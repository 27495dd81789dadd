"""Choosing where to split a node whose trees disagree, by their leaves' votes."""

import numpy as np

from treecourse.jit import helper, inline, wide
from treecourse.search.kernel.branching import set_split
from treecourse.search.kernel.problem import Record, Records
from treecourse.search.kernel.workspace import Scratch, Stacks

_LEAST_VOTE = 1e-200  # keeps a split possible where the scores differ only by rounding
_FOCUS = 0.3  # how much a variable goes by its best place, against all its places together


@helper
def split_for_trees(
    state: Record, domains: Records, stacks: Stacks, scratch: Scratch, depth: int
) -> bool:
    """Split the variable with the most votes, at their median. False if no tree needs a split."""
    frame, notes, first_option = stacks.frames[depth], scratch.by_option, stacks.first_option[depth]
    options, slack = stacks.options[stacks.frames[depth - 1].options :], state.effort_sum
    for index in range(first_option[-1]):
        notes[index].votes = _LEAST_VOTE if options[index].gain_boundary else 0.0
        notes[index].gap = np.inf if options[index].alive else -np.inf
        for goal in range(len(scratch.option_gap)):
            notes[index].gap = min(notes[index].gap, max(0.0, scratch.option_gap[goal, index]))
    _vote(stacks, scratch, depth)
    for variable in range(len(domains)):
        slack -= domains[variable].least_effort
    best = 0.0
    for variable in range(len(domains)):
        first, end = wide(first_option[variable]), wide(first_option[variable + 1])
        before = after = -np.inf
        for step in range(end - first):
            rising, falling = notes[first + step], notes[end - 1 - step]
            rising.best_gap_before, before = before, max(before, rising.gap)
            falling.best_gap_from = after = max(after, falling.gap)
        total = most = 0.0
        for index in range(first + 1, end):
            note, effort = notes[index], max(options[index - 1].effort, options[index].effort)
            use = (effort - domains[variable].least_effort) / slack if 0 < slack < np.inf else 0.0
            note.votes *= _worth(note.best_gap_before, note.best_gap_from, use, state.is_proving)
            total, most = total + note.votes, max(most, note.votes)
        merit = total ** (1 - _FOCUS) * most**_FOCUS
        if merit > best:
            best, position, passed = merit, first, 0.0
            while passed < total / 2:
                position += 1
                passed += notes[position].votes
            upper = notes[position].best_gap_from > notes[position].best_gap_before
            set_split(frame, variable, position, np.nan, upper)
    return best > 0


@inline
def _worth(lower_gap: float, upper_gap: float, use: float, is_proving: bool) -> float:
    """What a vote counts for: more if the bound likes both sides, and if one uses up the slack."""
    weaker, stronger = min(lower_gap, upper_gap), max(lower_gap, upper_gap)
    if weaker < 0:  # both sides need an open option
        return 0.0
    # A proof closes no single option, so only a split rids it of the hopeless ones.
    balance = weaker / stronger if weaker < stronger and not is_proving else 1.0
    return max(balance, 1e-3) * (0.2 + min(max(use, 0.0), 1.0))


@inline
def _vote(stacks: Stacks, scratch: Scratch, depth: int) -> None:
    """Each leaf votes to split at the ends of its conditions.

    Its votes are its value above the tree's floor, less the further its net is from the best.
    """
    start, end = stacks.frames[depth - 1], stacks.frames[depth]
    leaves, trees = stacks.leaves[start.leaves : end.leaves], stacks.trees[start.trees :]
    entries, segments = (
        stacks.entries[start.entries : end.entries],
        stacks.segments[start.segments :],
    )
    spans, conditions = stacks.spans[start.spans : end.spans], scratch.conditions
    for index in range(len(leaves)):
        value, terms = leaves[index].value, stacks.terms[depth, trees[leaves[index].tree].goal]
        nearness = value / (value + 0.3 * abs(scratch.leaf_net[index]) + 1e-300)
        scratch.leaf_votes[index] = terms.weight * value * nearness**4
    for index in range(end.n_conditions):
        conditions[index].votes = _LEAST_VOTE
    for index in range(len(entries)):
        conditions[entries[index].condition].votes += scratch.leaf_votes[entries[index].leaf]
    for index in range(len(spans)):
        span = spans[index]
        scratch.by_option[segments[span.first].first].votes += conditions[span.condition].votes
        scratch.by_option[segments[span.last].end].votes += conditions[span.condition].votes
