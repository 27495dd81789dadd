"""Bounding a blend: a sum of rising curves, each of one part's score.

Each part is a goal, and so is the blend, whose trees are all of theirs together. Two bounds help
each other:

- No part scores above its own bound. So the curves at those bounds must reach the level, for the
  node and for each option, and each part must make up what the others leave at their best.
- That confines each score to a range. Inside those ranges the level takes a least sum of scores,
  which the blend's own trees must reach. This makes the parts agree on one plan.

Both close in on the truth as the node narrows. Curves are steps that never lie below the true ones.
"""

import numpy as np

from treecourse.arrays import Floats
from treecourse.jit import helper, inline, wide
from treecourse.search.kernel.bound import gap_of, sweep
from treecourse.search.kernel.problem import JoinedForests, Record
from treecourse.search.kernel.workspace import Person, Scratch, Stacks
from treecourse.trees import count_below

_HALVINGS = 12
_LEAST_TILT, _MOST_TILT = 2.0**-6, 2.0**10  # of score for each unit of the curves


@inline
def height_at(model: JoinedForests, part: Record, score: float) -> float:
    first, last = wide(part.first_knot), wide(part.end_knot - 1)
    return model.heights[first + count_below(model.knots, first, last, score)]


@helper
def sweep_blend(
    model: JoinedForests,
    state: Record,
    person: Person,
    stacks: Stacks,
    scratch: Scratch,
    depth: int,
    blend: int,
) -> float:
    """Sweep each part, then the blend. Returns the gap; below 0, no plan is here."""
    goals, ranges, level = model.goals, scratch.by_part, person.need[blend]
    first, gap = blend - wide(goals[blend].n_parts), -level
    for part in range(first, blend):
        bound = gap_of(state, person, stacks, scratch, depth, part, 0.0)
        ranges[part].most = min(ranges[part].most, bound)
        gap += height_at(model, goals[part], ranges[part].most)
    for part in range(first, blend):
        if gap < 0:
            return -1.0
        goal, own = goals[part], ranges[part]
        wanted = height_at(model, goal, own.most) - gap
        short = count_below(model.heights, wide(goal.first_knot), wide(goal.end_knot), wanted)
        own.least = model.knots[goal.first_knot + max(short - 1, 0)]
        # The other parts' bounds fall too, so this one's prices aim at its share of the gap.
        share = gap / (blend - first)
        left = sweep(state, person, stacks, scratch, depth, part, goal.magnitude, own.least, share)
        if left < 0:
            return -1.0
        own.most = min(own.most, own.least + left)
        gap = height_at(model, goal, own.most) - wanted
    if gap < 0:
        return -1.0
    _close_options(model, state, stacks, scratch, depth, first, blend, level)
    need = _least_sum(model, state, scratch, first, blend, level)
    magnitude = goals[blend].magnitude
    return min(gap, sweep(state, person, stacks, scratch, depth, blend, magnitude, need, gap))


@inline
def _close_options(
    model: JoinedForests,
    state: Record,
    stacks: Stacks,
    scratch: Scratch,
    depth: int,
    first: int,
    blend: int,
    level: float,
) -> None:
    """Close each option with which the parts' bounds, taken together, fall short."""
    options = stacks.options[stacks.frames[depth - 1].options :]
    first_option = stacks.first_option[depth]
    for variable in range(len(first_option) - 1):
        if first_option[variable + 1] - first_option[variable] < 2:
            continue  # a sweep passes over these
        for index in range(first_option[variable], first_option[variable + 1]):
            if options[index].alive:
                gap = -level
                for part in range(first, blend):
                    own = scratch.by_part[part]
                    most = min(own.most, own.least + scratch.option_gap[part, index])
                    gap += height_at(model, model.goals[part], most)
                options[index].alive = gap >= 0
                state.work += 50 * (blend - first)


@inline
def _least_sum(
    model: JoinedForests, state: Record, scratch: Scratch, first: int, blend: int, level: float
) -> float:
    """A bound below the sum of any scores that lie in their ranges and reach the level.

    For any tilt of at least 0, that sum is at least `tilt * level` plus each part's least
    `score - tilt * height`. The best tilt is found by halving.
    """
    tops, n_pieces, need = scratch.piece_tops, scratch.piece_tops.shape[1], 0.0
    for part in range(first, blend):
        own = scratch.by_part[part]
        width = (own.most - own.least) / n_pieces
        for piece in range(n_pieces):
            end = own.most - width * (n_pieces - 1 - piece)
            tops[part, piece] = height_at(model, model.goals[part], end)
        need += own.least
    low, high = _LEAST_TILT, _MOST_TILT
    for _ in range(_HALVINGS):
        tilt = np.sqrt(low * high)
        total, short = tilt * level, level
        for part in range(first, blend):
            least, top = _lowest_piece(scratch.by_part[part], tops[part], tilt)
            total, short = total + least, short - top
        need = max(need, total)
        low, high = (tilt, high) if short > 0 else (low, tilt)
    state.work += 60 * n_pieces * (blend - first)
    return need


@inline
def _lowest_piece(own: Record, tops: Floats, tilt: float) -> tuple[float, float]:
    """The least that `score - tilt * height` can be in a part's range, and the height there."""
    least, top, width = np.inf, 0.0, (own.most - own.least) / len(tops)
    for piece in range(len(tops)):
        value = own.least + width * piece - tilt * tops[piece]
        if value < least:
            least, top = value, tops[piece]
    return least, top
