"""Making the search of a blend exact, although the kernel's curves lie a little too high.

The kernel's best answer is the true one if the blend really passes it. Otherwise the members'
totals at that row are excluded, and the row is searched again.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from treecourse.actions.space import ActionSpace
from treecourse.arrays import Bools, Floats, floats
from treecourse.blend import Blend
from treecourse.forest import Forest
from treecourse.search.kernel.problem import Problem
from treecourse.search.kernel.workspace import Batch
from treecourse.search.query import Aim, Query, Status
from treecourse.trees import leaves_of

Search = Callable[[Problem, Query, Batch], None]

# After this many near misses the level is lifted, which finds a plan but proves nothing.
_MOST_MISSES = 64
_LIFTS = (2e-4, 2e-3, 2e-2, 0.2)
_LEAST_SHARE_LEFT = 0.1  # of a row's time and work, however much its first search took
_WORK_A_SECOND = 1e9
_CLAIMS = Status.ACCEPTED, Status.OPTIMAL, Status.FEASIBLE


def as_goals(forests: Sequence[Forest]) -> list[Forest]:
    """In the kernel's order. Blends go last, since the last goal picks the plans to try."""
    blends = [forest for forest in forests if isinstance(forest, Blend)]
    plain = [forest for forest in forests if not isinstance(forest, Blend)]
    return plain + [goal for blend in blends for goal in (*blend.parts, blend)]


class BlendChecks:
    def __init__(self, space: ActionSpace, goals: Sequence[Forest], search: Search) -> None:
        self._space, self._goals, self._search = space, goals, search
        self._blends = [goal for goal in goals if isinstance(goal, Blend)]

    def settle(self, problem: Problem, query: Query, batch: Batch) -> None:
        """Replace each answer in the batch that a blend turns down."""
        if not self._blends:
            return
        if query.aim == Aim.HIGHEST:  # another row may be higher by less than a step of the curves
            batch.status[batch.status == Status.OPTIMAL] = Status.FEASIBLE
            return
        for row in np.flatnonzero(self._are_wrong(batch)):
            self._search_again(problem, query, Batch._make(a[row : row + 1] for a in batch))

    def _are_wrong(self, batch: Batch) -> Bools:
        wrong = np.isin(batch.status, _CLAIMS)
        if wrong.any():
            passing = [blend.passes(self._as_read(blend, batch)[wrong]) for blend in self._blends]
            wrong[wrong] = ~np.all(passing, axis=0)
        return wrong

    def _as_read(self, blend: Blend, batch: Batch) -> Floats:
        rows = batch.after[:, : len(self._space.features)].copy()
        rows[:, blend.as_before] = batch.rows[:, blend.as_before]
        return rows

    def _search_again(self, problem: Problem, query: Query, one: Batch) -> None:
        work, bound = int(one.work[0]), 0.0
        if query.time_limit is not None:
            ends = time.monotonic() + _left(query.time_limit, work / _WORK_A_SECOND)
            query = replace(query, deadline=min(ends, query.deadline or np.inf))
        last_work = work + _left(np.inf if query.work_limit is None else query.work_limit, work)
        misses: list[Floats] = []
        lifts, lift, width = list(_LIFTS), 0.0, len(self._space.features)
        while True:
            if not lift:
                cost = self._space.cost(one.rows[:, :width], one.after[:, :width], query.cost)[0]
                proved = np.inf if one.status[0] == Status.OPTIMAL else one.lower_bound[0]
                bound = max(bound, np.fmin(proved, cost))
            misses.append(self._totals(one))
            was_cut_short = one.status[0] == Status.FEASIBLE and query.aim == Aim.CHEAPEST
            one.status[0], one.after[:] = Status.UNKNOWN, one.rows
            one.lower_bound[0] = one.work[0] = 0
            if work >= last_work or not lifts:
                break
            if lift or was_cut_short or len(misses) > _MOST_MISSES:
                lift = lifts.pop(0)
            goals = problem.model.goals.copy()
            goals["least_passing"][goals["n_parts"] > 0] += lift
            model = problem.model._replace(goals=goals, near_misses=floats(misses))
            asked = replace(query, work_limit=last_work - work)
            self._search(problem._replace(model=model), asked, one)
            work += int(one.work[0])
            if not self._are_wrong(one)[0]:
                break
        if lift:
            has_plan = one.status[0] in (Status.OPTIMAL, Status.FEASIBLE)
            one.status[0], one.lower_bound[0] = Status.FEASIBLE if has_plan else Status.UNKNOWN, 0
        one.lower_bound[0], one.work[0] = max(bound, one.lower_bound[0]), work

    def _totals(self, one: Batch) -> Floats:
        """[goals, 2] as the kernel adds them; 0 for a goal that is no part."""
        totals = np.zeros((len(self._goals), 2))
        for end, goal in enumerate(self._goals):
            if isinstance(goal, Blend):
                row = self._as_read(goal, one)
                for place, part in enumerate(goal.parts, end - len(goal.parts)):
                    totals[place] = part.totals(leaves_of(part.trees, part.inputs(row)))[0]
        return totals


def _left(limit: float, spent: float) -> float:
    return max(limit - spent, _LEAST_SHARE_LEFT * limit)
