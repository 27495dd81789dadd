"""How far each step of a plan can be overshot or undershot, all at once, and still be accepted."""

import itertools
from dataclasses import dataclass

import numpy as np

from treecourse.actions import programs
from treecourse.actions.checker import is_legal
from treecourse.actions.moves import Move, Quantity, Waiting
from treecourse.actions.space import ActionSpace, differs
from treecourse.arrays import Floats
from treecourse.search.advisor import Advisor
from treecourse.search.query import Aim, Query, Status, Windows

# A box that is not proved safe within this work counts as unsafe, so ranges are repeatable.
_REFUTE = Query(Aim.ANY, time_limit=None, work_limit=2e8)
_EVEN_STOPS = 64  # for a feature that moves a derived one, whose thresholds are not its own
_MOST_VARYING_INPUTS = 12  # each doubles the corners to try


@dataclass
class _End:
    """One end of one step's range, on its way out along the values where a tree can change."""

    move: int
    side: int  # 0 for the low end
    stops: Floats  # those not yet known to be safe or unsafe, nearest first
    stride: int = 1


def safe_ranges(advisor: Advisor, before: Floats, after: Floats) -> dict[int, tuple[float, float]]:
    """By move, a range of values (of months, for waiting). Every row in their box is accepted.

    The ends take turns to widen, those beyond the plan before those short of it.
    """
    space, box = advisor.space, {}
    beyond: list[_End] = []
    short: list[_End] = []
    for place in np.flatnonzero(space.moves_made(before[None], after[None])).tolist():
        move = space.moves[place]
        if isinstance(move, Waiting):
            own, value = 0.0, float(move.months(before[None], after[None])[0])
            stops = np.arange(1.0, move.max_months + 1)
        elif isinstance(move, Quantity) and move.is_amount:
            own, value = before[move.feature.index], after[move.feature.index]
            stops = _stops(advisor, place, move)
        else:
            continue
        box[place] = [value, value]
        down, up = _End(place, 0, stops[stops < value][::-1]), _End(place, 1, stops[stops > value])
        beyond.append(down if value < own else up)
        short.append(_while_legal(advisor, before, after, up if value < own else down))
    for ends in (beyond, short):
        _widen(advisor, before, after, box, [end for end in ends if len(end.stops)])
    return {place: (float(low), float(high)) for place, (low, high) in box.items()}


def _stops(advisor: Advisor, place: int, move: Quantity) -> Floats:
    """Grid values across the feature's range."""
    space, index = advisor.space, move.feature.index
    cells = advisor.engine().layout.cells[place]
    low, high = space.limits.low[index], space.limits.high[index]
    marks = [cells["low"], cells["high"], move.grid.at_least([low]), move.grid.at_most([high])]
    if any(index in derived.inputs for derived in space.derived):
        marks.append(move.grid.at_most(np.linspace(low, high, _EVEN_STOPS)))
    stops = np.unique(np.concatenate(marks))
    return stops[(low <= stops) & (stops <= high) & move.feature.is_known(stops)]


def _while_legal(advisor: Advisor, before: Floats, after: Floats, end: _End) -> _End:
    """Doing less than asked is safe only while it is still a step, and keeps to the rules."""
    space, move = advisor.space, advisor.space.moves[end.move]
    own, rows = (np.repeat(row[None], len(end.stops), axis=0) for row in (before, after))
    _set(move, own, rows, end.stops)
    fine = is_legal(space, own, space.with_derived(own, rows))
    fine &= space.moves_made(own, rows)[:, end.move]
    if isinstance(move, Quantity) and move.feature.is_known(before[move.columns])[0]:
        start = before[move.feature.index]
        fine &= (end.stops > start) == (after[move.feature.index] > start)
    return _End(end.move, end.side, end.stops[np.logical_and.accumulate(fine)])


def _set(move: Move, before: Floats, rows: Floats, values: Floats) -> None:
    if isinstance(move, Waiting):
        rows[:, move.columns] = move.after(before, values.astype(int))
    else:
        rows[:, move.columns[0]] = values


def _widen(
    advisor: Advisor, before: Floats, after: Floats, box: dict[int, list[float]], ends: list[_End]
) -> None:
    widest = {place: list(bounds) for place, bounds in box.items()}
    for end in ends:
        widest[end.move][end.side] = end.stops[-1]
    if ends and _is_safe(advisor, before, after, widest):
        box.update(widest)
        return
    while ends := [end for end in ends if len(end.stops)]:
        for end in ends:
            at, held = min(end.stride, len(end.stops)) - 1, box[end.move][end.side]
            box[end.move][end.side] = end.stops[at]
            if _is_safe(advisor, before, after, box):
                end.stops, end.stride = end.stops[at + 1 :], 2 * end.stride
            else:
                box[end.move][end.side] = held
                end.stops, end.stride = end.stops[:at], max(at // 2, 1)


def _is_safe(advisor: Advisor, before: Floats, after: Floats, box: dict[int, list[float]]) -> bool:
    space, before = advisor.space, before[None]
    corners = np.array([after, after])
    for place, bounds in box.items():
        _set(space.moves[place], np.repeat(before, 2, axis=0), corners, np.array(bounds))
    low, high = corners.min(axis=0, keepdims=True), corners.max(axis=0, keepdims=True)
    may_stay = np.isnan(low) | ((low <= before) & (before <= high))
    windows = Windows(np.nan_to_num(low, nan=np.inf), np.nan_to_num(high, nan=-np.inf), may_stay)
    if space.derived:
        columns = [derived.feature.index for derived in space.derived]
        for narrow, wide in zip(windows, advisor.refuters[0].windows(before), strict=True):
            narrow[:, columns] = wide[:, columns]
        if not _formulas_hold(space, before, after, corners):
            return False
    return all(
        refuter.solve(before, _REFUTE, windows=windows).status[0] == Status.IMPOSSIBLE
        for refuter in advisor.refuters
    )


def _formulas_hold(space: ActionSpace, before: Floats, after: Floats, ends: Floats) -> bool:
    """Whether, judged at the box's corners, no divisor passes 0 and no input a special value.

    The search cannot tell: it knows only the rows on which every formula gives a number.
    """
    inputs = {column for derived in space.derived for column in derived.inputs}
    varying = [column for column in inputs if differs(*ends[:, column])]
    if len(varying) > _MOST_VARYING_INPUTS:
        return False
    rows = np.repeat(after[None], 2 ** len(varying), axis=0)
    rows[:, varying] = list(itertools.product(*ends[:, varying].T))
    before = np.repeat(before, len(rows), axis=0)
    rows = space.with_derived(before, rows)
    least, most, codes = rows.min(axis=0), rows.max(axis=0), space.limits.special
    if ((least < most) & (least <= codes) & (codes <= most))[:, list(inputs)].any():
        return False
    for derived in space.derived:
        recomputed = rows[space.is_recomputed(derived, before, rows)]
        for divisor in programs.divisors_of(derived.formula):
            values = programs.run(divisor, recomputed)
            if values.min(initial=0) < 0 < values.max(initial=0):
                return False
        if not np.isfinite(recomputed[:, derived.feature.index]).all():
            return False
    return True
