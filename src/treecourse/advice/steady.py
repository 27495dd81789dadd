"""Steady plans, which stay accepted however much further the person goes.

A row lies *beyond* a plan when it is legal, moves exactly what the plan moves, and has each step at
the plan's position or further the same way, within the reach. A plan is steady when no rejected
row lies beyond it; one on which a pipeline raises counts as rejected. The search for the cheapest
plan puts each plan that it would keep to a referee:

1. A second search, on the flipped forests, looks for a rejected row beyond the plan. If it proves
   that there is none, the plan is approved.
2. Otherwise that row is pushed further out while it stays legal and rejected, and the box of all
   the plans that it lies beyond is excluded. The plan is among them.
3. If the row stays legal and rejected however a few steps are dropped or added, the box takes in
   the plans short of those variants too. That spares meeting each set of moves on its own.

Whether a row is legal depends on the person alone, never on the plan. So under any rules a box
holds only unsteady plans, and its rejected rows are the proof. Hence no steady plan is ever
excluded, and the first search's bounds and proofs hold for steady plans.
"""

from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from treecourse.actions.checker import is_legal
from treecourse.actions.moves import Choice, Move, Quantity
from treecourse.actions.space import differs
from treecourse.advice.further import (
    Stretch,
    as_recorded,
    at_positions,
    longest_steps,
    position_of,
    reached,
    stretches,
)
from treecourse.arrays import Bools, Floats, bools, floats
from treecourse.search.computed_variables import unscorable_forests
from treecourse.search.engine import Engine
from treecourse.search.exclusions import Referee, Ruling, whole_boxes
from treecourse.search.kernel.problem import Records
from treecourse.search.query import Aim, Query, Status, Windows

_WORK_A_RULING = 1e6  # for what happens outside the kernel
_STOPS_AT_ONCE = 12
_PEOPLE_AT_ONCE = 256  # one for each thread
_MOST_OPTIONAL = 6  # each doubles the rows to score
# [mixes, steps] every subset of the optional steps. The first 2**k mix only the first k.
_MIXES = (np.arange(2**_MOST_OPTIONAL)[:, None] >> np.arange(_MOST_OPTIONAL)) % 2 == 1


class Refutation(NamedTuple):
    is_steady: bool | None  # None if time ran out
    refuter: Engine | None  # whose forest rejects the row
    row: Floats | None
    work: float


class Steadiness:
    """For the plans of one engine. `like` is that of the engine whose tables it shares."""

    def __init__(self, engine: Engine, like: "Steadiness | None" = None) -> None:
        self._advised, limits = engine.space, engine.space.limits
        self._recorded: dict[Move, Move] = {
            move: (like and like._recorded.get(move))
            or as_recorded(move, limits.low[move.columns[0]], limits.high[move.columns[0]])
            for move in engine.space.moves
        }
        self._space = replace(engine.space, moves=tuple(self._recorded.values()))
        self._refuters: list[Engine]
        refuter_for = partial(Engine, self._space, prices=False)
        if like:
            self._refuters = [refuter_for(one.forests, like=one) for one in like._refuters]
        else:
            failing = [*(f.flipped() for f in engine.forests), *unscorable_forests(engine.forests)]
            self._refuters = [refuter_for([forest]) for forest in failing]
        for refuter in self._refuters:
            refuter.compile("percentile")
        self._in_rules: dict[Engine, list[bool]] = {  # by move
            one: one.layout.problem("percentile").variables.table["in_rules"].tolist()
            for one in self._refuters
        }
        self._is_movable = self._space.columns_by_move.any(axis=1)  # by column
        is_choice = bools([isinstance(move, Choice) for move in self._space.moves])
        self._is_ranged = self._space.columns_by_move @ ~is_choice  # numbers and clocks

    def referee(self, reach: float) -> Referee:
        @lru_cache(_PEOPLE_AT_ONCE)
        def longest_for(person: bytes) -> list[Stretch]:
            return list(longest_steps(self._space, np.frombuffer(person)))

        def rule(before: Floats, after: Floats, deadline: float, work: float) -> Ruling:
            steps = stretches(self._space, before, after, reach)
            is_steady, refuter, row, spent = self._refute(before, after, steps, deadline, work)
            if refuter is None or row is None:
                boxes = whole_boxes(0, len(self._space.moves))
            else:
                for step in steps:
                    row = self._pushed(refuter, before, row, step)
                longest = longest_for(before.tobytes())
                optional = self._optional(refuter, before, row, steps, longest)
                boxes = self._box(refuter, before, row, steps, optional, reach)
            return Ruling(bool(is_steady), boxes, spent + _WORK_A_RULING)

        return rule

    def is_steady(
        self, before: Floats, after: Floats, reach: float, deadline: float
    ) -> bool | None:
        """For a legal, accepted plan. None if time ran out."""
        steps = stretches(self._space, before, after, reach)
        return self._refute(before, after, steps, deadline, np.inf).is_steady

    def are_surely_steady(
        self, before: Floats, after: Floats, query: Query, n_jobs: int | None
    ) -> Bools:
        """For many plans at once, within the query's limits on time and work. False proves nothing.

        It searches more than lies beyond each plan: it ignores the reach, and frees each choice.
        """
        least = np.where(after > before, after, -np.inf)
        most = np.where(after < before, after, np.inf)
        windows, is_steady = self._windows(before, after, least, most), np.ones(len(before), bool)
        query = Query(
            Aim.ANY,
            time_limit=query.time_limit,
            deadline=query.deadline,
            work_limit=query.work_limit,
        )
        for refuter in self._refuters:
            own = windows.take(is_steady)
            found = refuter.solve(before[is_steady], query, n_jobs=n_jobs, windows=own)
            is_steady[is_steady] = found.status == Status.IMPOSSIBLE.value
        return is_steady

    def _refute(
        self, before: Floats, after: Floats, steps: list[Stretch], deadline: float, work: float
    ) -> Refutation:
        """Look for a rejected row beyond the plan."""
        corner = after
        for step in steps:
            move = self._space.moves[step.place]
            [corner] = at_positions(move, before, corner, floats([step.end]))
        rows = self._followed(before, corner[None])
        for refuter in self._refuters:  # the furthest row rules out the most, so it goes first
            if self._are_rejected(refuter, before, rows, True)[0]:
                return Refutation(False, refuter, rows[0], 0.0)
        windows, excluded = self._beyond(before, after, corner, steps)
        is_steady: bool | None = True
        spent = 0.0
        for refuter in self._refuters:
            query = Query(
                Aim.ANY,
                time_limit=None,
                deadline=deadline,
                work_limit=work - spent,
                excluded=excluded,
            )
            found = refuter.solve(before[None], query, windows=windows)
            spent += float(found.work[0])
            if found.has_plan[0]:
                return Refutation(False, refuter, found.rows[0], spent)
            if found.status[0] != Status.IMPOSSIBLE:
                is_steady = None
        return Refutation(is_steady, None, None, spent)

    def _beyond(
        self, before: Floats, after: Floats, corner: Floats, steps: list[Stretch]
    ) -> tuple[Windows, Records | None]:
        """What keeps a search to the rows beyond a plan, up to the furthest corner."""
        outside = []
        for step in steps:
            if isinstance(self._space.moves[step.place], Choice):
                first, last = sorted((step.start, step.end))
                boxes = whole_boxes(2, len(self._space.moves))
                boxes["high"][0, step.place], boxes["low"][1, step.place] = first - 1, last + 1
                outside.append(boxes)
        ends = np.minimum(after, corner), np.maximum(after, corner)
        windows = self._windows(before[None], after[None], *ends)
        return windows, np.concatenate(outside, dtype=outside[0].dtype) if outside else None

    def _windows(self, before: Floats, after: Floats, least: Floats, most: Floats) -> Windows:
        """For rows that make the same moves as each plan, to values from `least` to `most`.

        A choice may go to any state, since its columns need not rise with its states.
        """
        space = self._space
        low, high, _ = self._refuters[0].windows(before)
        low = np.where(self._is_ranged, np.fmax(low, least), low)
        high = np.where(self._is_ranged, np.fmin(high, most), high)
        is_still = ~space.moves_made(before, after) @ space.columns_by_move.T
        low[is_still], high[is_still] = np.inf, -np.inf
        return Windows(low, high, ~(self._is_movable & differs(before, after)))

    def _are_rejected(self, refuter: Engine, before: Floats, rows: Floats, check: bool) -> Bools:
        """Which rows the refuter's forest rejects and, with `check`, are legal too."""
        found = refuter.forests[0].passes(rows)
        if check and found.any():
            starts = np.repeat(before[None], found.sum(), axis=0)
            found[found] = is_legal(self._space, starts, rows[found])
        return found

    def _pushed(self, refuter: Engine, before: Floats, row: Floats, step: Stretch) -> Floats:
        """The rejected row with one step as far out as it is seen to stay legal and rejected."""
        move, in_rules = self._space.moves[step.place], self._in_rules[refuter][step.place]
        position, end = position_of(move, before, row), step.end
        while len(stops := self._stops(refuter, step, position, end)):
            rows = at_positions(move, before, row, stops)
            if in_rules:
                rows = self._followed(before, rows)
            rejected = np.flatnonzero(self._are_rejected(refuter, before, rows, in_rules))
            passed = rejected[-1] + 1 if len(rejected) else 0
            if passed:
                row, position = rows[passed - 1], stops[passed - 1]
            if passed == len(stops):
                break
            end = np.nextafter(stops[passed], position)
        return row

    def _stops(self, refuter: Engine, step: Stretch, position: float, end: float) -> Floats:
        """A few positions spread from after this one up to `end`, in that order."""
        way, move = step.direction, self._advised.moves[step.place]
        if not way or way * (end - position) <= 0:
            return np.zeros(0)
        if not isinstance(move, Quantity):
            assert step.states is not None
            stops = step.states
        elif self._in_rules[refuter][step.place]:
            spread = np.linspace(position, end, _STOPS_AT_ONCE)
            stops = move.grid.at_most(spread) if way > 0 else move.grid.at_least(spread)
            stops = np.unique(stops[move.feature.is_known(stops)])[::way]
        else:
            stops = refuter.layout.cells[step.place]["low" if way > 0 else "high"][::way]
        stops = stops[(way * position < way * stops) & (way * stops <= way * end)]
        return stops[:: -1 - len(stops) // _STOPS_AT_ONCE][::-1]

    def _box(
        self,
        refuter: Engine,
        before: Floats,
        row: Floats,
        steps: list[Stretch],
        optional: list[Stretch],
        reach: float,
    ) -> Records:
        """The plans that the rejected row lies beyond, or one of its variants does."""
        [box] = boxes = whole_boxes(1, len(self._space.moves))
        box["low"], box["high"] = np.inf, -np.inf
        for step in steps:
            position = position_of(self._space.moves[step.place], before, row)
            box[step.place] = *self._short_of(refuter, step, position, reach), False
        for step in optional:
            if box["stays"][step.place]:  # the plan does not take this step
                box[step.place] = *self._short_of(refuter, step, step.end, reach), True
            box["stays"][step.place] = True
        return boxes

    def _optional(
        self,
        refuter: Engine,
        before: Floats,
        row: Floats,
        steps: list[Stretch],
        longest: list[Stretch],
    ) -> list[Stretch]:
        """Steps to drop or to add in full, such that the row stays rejected under every mix."""
        forest, made = refuter.forests[0], {step.place for step in steps}
        options = [*steps, *(one for one in longest if one.place not in made)]
        alters = self._space.columns_by_move.T[[one.place for one in options]]
        edits = np.where(alters, floats([one.end for one in options])[:, None], row)
        edits[: len(steps)] = np.where(alters[: len(steps)], before, row)
        scores = forest.score(self._followed(before, edits))
        order = np.argsort(-scores, kind="stable")
        ranked = order[scores[order] >= forest.cutoff].tolist()
        # The best few nearly always hold together, so all their mixes are scored at once.
        n_known = 1  # of the mixes, those seen to be rejected
        while n_known < 2 ** len(chosen := _best_few(options, ranked)):
            with_all = row.copy()
            for at in chosen:
                np.copyto(with_all, edits[at], where=alters[at])
            mixes = _MIXES[n_known : 2 ** len(chosen), : len(chosen)]
            rows = self._followed(before, np.where(mixes @ alters[chosen], with_all, row))
            in_rules = any(self._in_rules[refuter][options[at].place] for at in chosen)
            is_rejected = self._are_rejected(refuter, before, rows, in_rules)
            if is_rejected.all():
                break
            spoiler = np.flatnonzero(mixes[is_rejected.argmin()])[-1]
            ranked.remove(chosen[spoiler])
            n_known = 2**spoiler
        return [options[at] for at in chosen]

    def _followed(self, before: Floats, rows: Floats) -> Floats:
        """With their derived columns."""
        if not self._space.derived:
            return rows
        return self._space.with_derived(np.repeat(before[None], len(rows), axis=0), rows)

    def _short_of(
        self, refuter: Engine, step: Stretch, position: float, reach: float
    ) -> tuple[float, float]:
        """The positions from which going further can end at this one, or in the same cell."""
        move, way, low, high = self._space.moves[step.place], step.direction, position, position
        if isinstance(move, Quantity) and not self._in_rules[refuter][step.place]:
            cells = refuter.layout.cells[step.place]
            cell = cells[np.searchsorted(cells["high"], position)]
            low, high = cell["low"], cell["high"]
        if way > 0:
            low = min(
                max(reached(move, low, -1, reach), np.nextafter(step.own, np.inf)), step.start
            )
        elif way < 0:
            high = max(
                min(reached(move, high, 1, reach), np.nextafter(step.own, -np.inf)), step.start
            )
        return low, high


def _best_few(options: list[Stretch], ranked: list[int]) -> list[int]:
    """The first of the ranked options, with one for each move at most."""
    best_of_move: dict[int, int] = {}
    for at in ranked:
        best_of_move.setdefault(options[at].place, at)
    return list(best_of_move.values())[:_MOST_OPTIONAL]
