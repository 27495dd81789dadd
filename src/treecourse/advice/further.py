"""Where a person may end up who goes further than each step of a plan asks.

A move's position is its number, the rank of its state, or its months of waiting.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treecourse.actions.costs import DISTANCE_TOLERANCE, Scale
from treecourse.actions.features import common_unit
from treecourse.actions.grid import MAX_STEPS, Grid, finest_step
from treecourse.actions.moves import Choice, Move, Quantity, Waiting
from treecourse.actions.space import ActionSpace, differs
from treecourse.arrays import Floats, floats


class Stretch(NamedTuple):
    """The positions of one step, from the plan's own to the furthest that the limits allow."""

    place: int  # of the move
    direction: int  # 1 or -1; 0 for a step that has none, such as a change of category
    own: float  # the position before the plan
    start: float
    end: float
    states: Floats | None  # for a move that is no number, each position after `start`, in order


class Furthest(NamedTuple):
    direction: int
    end: float  # the last position that could be advised
    is_limit: bool  # the person's limits end the stretch, and not the reach


def furthest_steps(
    space: ActionSpace, before: Floats, after: Floats, reach: float
) -> dict[int, Furthest]:
    """By move, for the steps that can be overshot."""
    by_reach = {one: stretches(space, before, after, one) for one in {reach, np.inf}}
    pairs = zip(by_reach[reach], by_reach[np.inf], strict=True)
    return {
        step.place: Furthest(step.direction, step.end, step.end == whole.end)
        for step, whole in pairs
        if step.end != step.start
    }


def stretches(space: ActionSpace, before: Floats, after: Floats, reach: float) -> list[Stretch]:
    """One for each step. `reach` is how much further it may go, in percentiles."""
    low, high = (bound[0] for bound in space.limits.bounds(before[None]))
    found = []
    for place in np.flatnonzero(space.moves_made(before[None], after[None])).tolist():
        move, states = space.moves[place], None
        own, start = position_of(move, before, before), position_of(move, before, after)
        direction = _direction(move, own, start)
        end = reached(move, start, direction, reach) if direction else start
        if isinstance(move, Quantity):
            end = min(max(end, low[move.feature.index]), high[move.feature.index])
            end = float(move.grid.at_most(end) if direction > 0 else move.grid.at_least(end))
            end = end if direction * (end - start) > 0 else start
        else:
            states = floats(np.arange(start + direction, end + direction, direction or 1))
            rows = at_positions(move, before, before, states)
            is_inside = (low <= rows) & (rows <= high) & space.limits.is_known(rows)
            is_open = (is_inside | ~differs(before, rows)).all(axis=1)
            if isinstance(move, Choice):
                is_open &= move.allowed[int(own), states.astype(int)]
            states = states[is_open]
            end = states[-1] if len(states) else start
        found.append(Stretch(place, direction, own, start, float(end), states))
    return found


def longest_steps(space: ActionSpace, before: Floats) -> Iterator[Stretch]:
    """For each number that has a value, the step to its limit in each direction that is open."""
    low, high = (bound[0] for bound in space.limits.bounds(before[None]))
    known = space.limits.is_known(before[None])[0]
    for place, move in enumerate(space.moves):
        if isinstance(move, Quantity) and known[index := move.feature.index]:
            own = float(before[index])
            for way, limit, inward in (
                (-1, low[index], move.grid.at_least),
                (1, high[index], move.grid.at_most),
            ):
                end = float(inward(limit)) if way * (limit - own) > 0 else own
                if way * (end - own) > 0 and end not in move.feature.special:
                    yield Stretch(place, way, own, end, end, None)


def position_of(move: Move, before: Floats, row: Floats) -> float:
    if isinstance(move, Quantity):
        return float(row[move.feature.index])
    if isinstance(move, Choice):
        return float(move.state_of(row[None])[0])
    return 0.0 if row is before else float(move.months(before[None], row[None])[0])


def at_positions(move: Move, before: Floats, row: Floats, positions: Floats) -> Floats:
    """Copies of the row with the move at each position. Derived columns are left as they are."""
    rows = np.repeat(row[None], len(positions), axis=0)
    if isinstance(move, Quantity):
        rows[:, move.feature.index] = positions
    elif isinstance(move, Choice):
        rows[:, move.columns] = move.states[positions.astype(int)]
    else:
        starts = np.repeat(before[None], len(positions), axis=0)
        rows[:, move.columns] = move.after(starts, positions.astype(np.int64))
    return rows


def reached(move: Move, position: float, direction: int, reach: float) -> float:
    """The last position, going that way, that is within `reach` percentiles of this one."""
    reach += DISTANCE_TOLERANCE
    if isinstance(move, Waiting):  # a month counts as what it costs in percentiles
        months = np.floor(reach / move.cost_per_month) if move.cost_per_month else np.inf
        return min(max(position + direction * months, 0), move.max_months)
    if isinstance(move, Quantity):
        return _value_reached(move.feature.scale, position, direction, reach)
    assert move.scale is not None
    rank = _value_reached(move.scale, position, direction, reach)
    return min(np.floor(rank), len(move.states) - 1) if direction > 0 else max(np.ceil(rank), 0)


def as_recorded(move: Move, low: float, high: float) -> Move:
    """The move with every value that a person may come back with, on its steps or between them.

    Those are the multiples of the largest unit that divides the step and the whole reference, so
    that a count stays whole. Without such a unit, they are all numbers of fourteen digits.
    """
    if not isinstance(move, Quantity) or move.grid.listed is not None:
        return move
    unit = move.feature.recording_unit
    unit = unit and common_unit(floats([unit, move.grid.step]))
    is_usable = unit and max(abs(low), abs(high)) / unit <= MAX_STEPS
    return replace(move, grid=Grid.of_step(unit if is_usable else finest_step(low, high)))


def _direction(move: Move, own: float, position: float) -> int:
    if isinstance(move, Quantity) and not move.feature.is_known(floats([own]))[0]:
        return 0
    if isinstance(move, Choice) and (move.scale is None or own == len(move.states)):
        return 0
    return 1 if position > own else -1


def _value_reached(scale: Scale, value: float, direction: int, reach: float) -> float:
    if reach >= 1:
        return direction * np.inf
    target = float(scale.percentile(value)) + direction * reach
    below, knots = scale.share_below, scale.knots
    # The knot at which the percentile passes the target. It is reached if its own is not past it.
    at = int(np.searchsorted(below, target, side="right" if direction > 0 else "left")) - 1
    if not 0 <= at < len(knots):
        return direction * np.inf
    is_past = direction * ((below[at] + below[at + 1]) / 2 - target) > 0
    return float(np.nextafter(knots[at], -direction * np.inf) if is_past else knots[at])
