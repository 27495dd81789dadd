"""How far each step of a plan can be overshot or undershot, all at once, and still be accepted."""

import time
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import le
from typing import NamedTuple

import numpy as np

from treecourse.actions.checker import breaks_a_rule
from treecourse.actions.grid import Grid
from treecourse.actions.moves import Quantity, Waiting
from treecourse.actions.space import differs
from treecourse.advice.advisor import Advisor
from treecourse.arrays import Floats, floats
from treecourse.search.allocation import operands_for
from treecourse.search.kernel.rules_in_box import rules_hold_in_box
from treecourse.search.kernel.workspace import FIELD
from treecourse.search.query import Aim, Query, Status, Windows

# A box that is not proved safe within this work counts as unsafe, so ranges are repeatable.
_REFUTE = Query(Aim.ANY, time_limit=None, work_limit=2e8)
_MOST_HALVINGS = 8  # of a box on whose ranges the rules cannot be judged at once
_CELLS_SCORED = 1, 12, 48  # along one end: the first so many, and more while all are accepted

Box = dict[int, tuple[float, float]]  # by move, a range of values, or of months for waiting


class SafeRange(NamedTuple):
    low: float
    high: float
    is_exact: bool  # one value, and the next on either side is rejected or breaks a rule


@dataclass
class _End:
    """One end of one step's range, on its way out along the values where a tree can change."""

    move: int
    side: int  # 0 for the low end
    stops: Floats  # those not yet known to be safe or unsafe, nearest first
    stride: int = 1
    unsafe: float = np.nan  # the nearest stop that failed


def safe_ranges(
    advisor: Advisor,
    before: Floats,
    after: Floats,
    time_limit: float | None,
    only_beyond: bool = False,
) -> dict[int, SafeRange]:
    """By move, a range of values. Every row in their box is accepted and keeps to the rules.

    The ends take turns to widen, those beyond the plan before those short of it, until none can or
    the time is up. With `only_beyond`, no range falls short of the plan.
    """
    return _Widening(advisor, before, after).ranges(time_limit, only_beyond)


class _Widening:
    def __init__(self, advisor: Advisor, before: Floats, after: Floats) -> None:
        self.advisor, self.space, self.before, self.after = advisor, advisor.space, before, after
        engine = advisor.engine()
        self.variables, self.cells = (
            engine.layout.problem("percentile").variables,
            engine.layout.cells,
        )
        self.in_rules = self.variables.table["in_rules"]
        self.derived = [one.feature.index for one in self.space.derived]
        self.windows = engine.windows(before[None]) if self.derived else None
        self.is_known = self.space.limits.is_known(before)
        self.nearest = self.space.limits.nearest(before[None])
        self.rules, self.query = engine.layout.action_rules, _REFUTE
        self.moves: dict[int, Quantity | Waiting] = {}
        self.plan: Box = {}
        for place in np.flatnonzero(self.space.moves_made(before[None], after[None])).tolist():
            move = self.space.moves[place]
            if isinstance(move, Waiting):
                value = float(move.months(before[None], after[None])[0])
            elif isinstance(move, Quantity) and move.is_amount:
                value = float(after[move.feature.index])
            else:
                continue
            self.moves[place], self.plan[place] = move, (value, value)
        self.box = dict(self.plan)
        self.columns = [column for move in self.moves.values() for column in move.columns]
        self.rejected: list[list[float]] = []  # in those columns; no safe box holds one of them

    def ranges(self, time_limit: float | None, only_beyond: bool) -> dict[int, SafeRange]:
        if not self.box:
            return {}
        self._keeps_to_rules(self.box)  # compiles, which the clock does not count
        if time_limit is not None:
            self.query = replace(_REFUTE, deadline=time.monotonic() + time_limit)
        beyond, short = zip(*map(self._ends, self.box), strict=True)
        for ends in [beyond] if only_beyond else [beyond, short]:
            self._widen([end for end in ends if len(end.stops)])
        return {
            place: SafeRange(low, high, low == high and self._is_exact(place))
            for place, (low, high) in self.box.items()
        }

    def _ends(self, place: int) -> tuple[_End, _End]:
        """The end beyond the plan, and the end short of it, which must still be a step."""
        move, value = self.moves[place], self.plan[place][0]
        if isinstance(move, Waiting):
            months = np.arange(move.max_months + 1)
            clocks = move.after(np.tile(self.before, (len(months), 1)), months)
            stops = floats(months[differs(clocks, clocks[0]).any(axis=1)])
            return _End(place, 1, stops[stops > value]), _End(place, 0, stops[stops < value][::-1])
        index, grid, limits = move.feature.index, move.grid, self.space.limits
        own, low, high = self.before[index], limits.low[index], limits.high[index]
        is_lowered = value < own
        if self.is_known[index]:
            below, above = (ends[0, index] for ends in self.nearest)
            last = np.nextafter(own, value)
            last = min(last, below) if is_lowered else max(last, above)
            low, high = (low, min(high, last)) if is_lowered else (max(low, last), high)
        cells = self.cells[place]
        marks = [cells["low"], cells["high"], grid.at_least([low]), grid.at_most([high])]
        stops = np.unique(np.concatenate(marks))
        stops = stops[(low <= stops) & (stops <= high) & move.feature.is_known(stops)]
        down, up = _End(place, 0, stops[stops < value][::-1]), _End(place, 1, stops[stops > value])
        return (down, up) if is_lowered else (up, down)

    def _widen(self, ends: list[_End]) -> None:
        counts = zip(ends, self._look_ahead(ends), strict=True)
        hopeful = [(end, end.stops[count - 1]) for end, count in counts if count]
        if not hopeful or self._tried(hopeful):
            return
        while ends := [end for end in ends if len(end.stops) or self._halves_gap(end)]:
            if self.query.deadline is not None and time.monotonic() > self.query.deadline:
                return
            for end in ends:
                at = min(end.stride, len(end.stops)) - 1
                if self._tried([(end, end.stops[at])]):
                    end.stops, end.stride = end.stops[at + 1 :], 2 * end.stride
                else:
                    end.unsafe, end.stops, end.stride = end.stops[at], end.stops[:at], at // 2 or 1

    def _look_ahead(self, ends: list[_End]) -> list[int]:
        """For each end, how many stops come before one that is seen to be rejected on its own.

        To score a row takes a twentieth of the time of a search.
        """
        counts, entering = [len(end.stops) for end in ends], {}
        for number, end in enumerate(ends):
            if isinstance(self.moves[end.move], Quantity) and not self.in_rules[end.move]:
                cells = self.cells[end.move]["high"].searchsorted(end.stops).tolist()
                entering[number] = [
                    0,
                    *(at for at, (a, b) in enumerate(pairwise(cells), 1) if a != b),
                ]
        for first, last in pairwise((0, *_CELLS_SCORED)):
            tried = [(number, at) for number, own in entering.items() for at in own[first:last]]
            if not tried:
                break
            rows = np.repeat(self.after[None], len(tried), axis=0)
            for row, (number, at) in zip(rows, tried, strict=True):
                row[self.moves[ends[number].move].columns[0]] = ends[number].stops[at]
            for place in (~self.advisor.decision.accepts(rows)).nonzero()[0].tolist():
                number, at = tried[place]
                if entering.pop(number, None):
                    counts[number] = at
                    self.rejected.append(rows[place, self.columns].tolist())
        return counts

    def _halves_gap(self, end: _End) -> bool:
        """A rule or a derived feature can turn between two stops, so add one there if any fits."""
        move = self.moves[end.move]
        if np.isnan(end.unsafe) or not self.in_rules[end.move]:
            return False
        low, high = sorted((self.box[end.move][end.side], end.unsafe))
        grid, middle = _grid_of(move), low / 2 + high / 2
        near = floats([grid.at_most(middle), grid.at_least(middle)])
        end.stops = near[(low < near) & (near < high)][:1]
        return bool(len(end.stops))

    def _tried(self, stops: list[tuple[_End, float]]) -> bool:
        """Move these ends to these stops, if the box is then still safe."""
        box = dict(self.box)
        for end, stop in stops:
            low, high = box[end.move]
            box[end.move] = (low, float(stop)) if end.side else (float(stop), high)
        if not (self._keeps_to_rules(box) and self._is_accepted(box)):
            return False
        self.box = box
        return True

    def _is_exact(self, place: int) -> bool:
        grid, value = _grid_of(self.moves[place]), self.plan[place][0]
        below = float(grid.at_most(np.nextafter(value, -np.inf)))
        above = float(grid.at_least(np.nextafter(value, np.inf)))
        boxes = (self.plan | {place: (one, one)} for one in (below, above) if np.isfinite(one))
        before = self.before[None]
        for box in boxes:
            row = self.space.with_derived(before, self._corners(box)[:1])
            if not breaks_a_rule(self.space, before, row) and self.advisor.decision.accepts(row)[0]:
                return False
        return True

    def _corners(self, box: Box) -> Floats:
        """[2, columns] the least and the greatest value of each column that is not derived."""
        corners = np.array([self.after, self.after])
        for place, bounds in box.items():
            move = self.moves[place]
            if isinstance(move, Waiting):
                months = np.array(bounds, np.int64)
                corners[:, move.columns] = np.sort(
                    move.after(np.tile(self.before, (2, 1)), months), 0
                )
            else:
                corners[:, move.feature.index] = bounds
        return corners

    def _windows(self, box: Box) -> Windows:
        low, high = self._corners(box)[:, None]
        may_stay = np.isnan(low) | ((low <= self.before) & (self.before <= high))
        windows = Windows(low, high, may_stay)
        if self.windows is not None:
            for narrow, wide in zip(windows, self.windows, strict=True):
                narrow[:, self.derived] = wide[:, self.derived]
        return windows

    def _keeps_to_rules(self, box: Box, halvings: int = _MOST_HALVINGS) -> bool:
        rules, variables = self.rules, self.variables
        if not len(rules.table):
            return True
        low, high, _ = self._windows(box)
        fixed = [index for index in self.derived if not self.space.changeable[index]]
        low[0, fixed] = high[0, fixed] = self.before[fixed]
        fields, operands = np.zeros(len(self.before), FIELD), operands_for(rules)
        ranges = variables.special, floats(self.before), low[0], high[0]
        if rules_hold_in_box(rules, *ranges, fields, np.zeros(len(rules.table)), operands):
            return True
        # A rule that reads a value twice is judged more closely on narrower ranges.
        open_moves = [place for place, (a, b) in box.items() if a < b and self.in_rules[place]]
        if not (halvings and open_moves):
            return False
        place = open_moves[halvings % len(open_moves)]
        first, last = box[place]
        middle = first / 2 + last / 2
        halves = (first, middle), (middle, last)
        if isinstance(self.moves[place], Waiting):
            halves = (first, middle // 1), (middle // 1 + 1, last)
        return all(self._keeps_to_rules(box | {place: half}, halvings - 1) for half in halves)

    def _is_accepted(self, box: Box) -> bool:
        low, high, may_stay = self._windows(box)
        least, most = low[0, self.columns].tolist(), high[0, self.columns].tolist()
        if any(all(map(le, least, row)) and all(map(le, row, most)) for row in self.rejected):
            return False
        windows = Windows(np.fmin(low, np.inf), np.fmax(high, -np.inf), may_stay)  # a gap stays
        for refuter in self.advisor.refuters:
            answer = refuter.solve(self.before[None], self.query, windows=windows)
            if int(answer.status[0]) != Status.IMPOSSIBLE:
                self.rejected += answer.rows[answer.has_plan][:, self.columns].tolist()
                return False
        return True


def _grid_of(move: Quantity | Waiting) -> Grid:
    return move.grid if isinstance(move, Quantity) else Grid()
