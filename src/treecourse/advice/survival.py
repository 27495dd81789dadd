"""Cheap plans that should survive retraining.

The exact search gives the cheapest plan of all, and so every proof. Where that plan would not last,
it is the start of a local search, whose result is FEASIBLE, or UNKNOWN if it finds nothing.
"""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treecourse.actions.costs import DISTANCE_TOLERANCE
from treecourse.advice.advisor import Advisor
from treecourse.advice.durability import DurabilitySearch
from treecourse.advice.options import SearchOptions
from treecourse.arrays import Floats
from treecourse.errors import OptionError
from treecourse.models.replicas import Replicas
from treecourse.notes import warn
from treecourse.search.engine import Progress, thread_count
from treecourse.search.query import Aim, Answers, Status

# The exact search for one row, under other options and by a deadline.
Exact = Callable[[Floats, SearchOptions, float], Answers]
# By the bytes of a row for which no plan lasts, the row after its most durable plan.
Nearest = dict[bytes, Floats]

_MARGINS = (1.0, 2.0, 3.0, 4.5)  # of further starts, in units of the replicas' noise
_WORK_A_START = 1e8
_LATER_ROUNDS = 3
_MOST_CHECKED = 24  # candidates for steadiness, each a search of its own
_ENOUGH_REPLICAS = 20


class Durable(NamedTuple):
    row: Floats
    lasts: bool  # otherwise it is only the most durable that was found


def replicas_for(advisor: Advisor) -> Replicas:
    """The advisor's, if they can serve a search."""
    replicas = advisor.replicas
    if replicas is None:
        raise OptionError(
            "survival needs replicas of the model: Explainer(..., replicas=tc.retrain(model, X, y))"
            ", or --replicas with the folder that `treecourse retrain` writes."
        )
    if not replicas.choosing:
        raise OptionError("survival needs two replicas or more: some choose, and others measure.")
    if len(replicas.every) < _ENOUGH_REPLICAS:
        warn(
            f"With only {len(replicas.every)} replicas, survival is a rough estimate, and plans "
            f"cost more to make up for it. Give at least {_ENOUGH_REPLICAS}."
        )
    return replicas


def first_options(options: SearchOptions) -> SearchOptions:
    """For the cheapest plan of all, which leaves half the time for the rest."""
    half = options.time_limit and options.time_limit / 2
    return replace(options, survival=None, aim=Aim.CHEAPEST, time_limit=half)


class SurvivalSearch:
    def __init__(
        self,
        advisor: Advisor,
        options: SearchOptions,
        exact: Exact,
        barred: tuple[frozenset[int], ...] = (),
        deadline: float | None = None,
    ) -> None:
        self.advisor, self.options, self.exact, self.barred = advisor, options, exact, barred
        self.replicas = replicas_for(advisor)
        self.decision = advisor.decision.with_margin(options.margin)
        self.deadline = np.inf if deadline is None else deadline

    def make_lasting(
        self, rows: Floats, answers: Answers, n_jobs: int | None, progress: Progress | None
    ) -> Nearest:
        """Replace each of the cheapest plans in `answers` that would not last."""
        planned, nearest = np.flatnonzero(answers.has_plan), Nearest()
        if progress:
            progress(len(rows) - len(planned))
        threads, pool = thread_count(n_jobs), ThreadPoolExecutor(thread_count(n_jobs))
        each = pool.map if min(threads, len(planned)) > 1 else map
        try:
            found = each(self.durable, rows[planned], answers.rows[planned])
            for place, (after, lasts) in zip(planned, found, strict=True):
                if not lasts:
                    nearest[rows[place].tobytes()] = after.copy()
                    answers.status[place], answers.cost[place] = Status.UNKNOWN, np.nan
                    answers.rows[place] = rows[place]
                elif not np.array_equal(after, answers.rows[place], equal_nan=True):
                    cost = self.advisor.space.cost(rows[[place]], after[None], self.options.cost)[0]
                    answers.status[place], answers.cost[place] = Status.FEASIBLE, cost
                    answers.rows[place] = after
                    answers.lower_bound[place] = min(answers.lower_bound[place], cost)
                if progress:
                    progress(1)
        finally:
            pool.shutdown(cancel_futures=True)
        return nearest

    def durable(self, row: Floats, cheapest: Floats) -> Durable:
        options = self.options
        deadline = min(self.deadline, time.monotonic() + (options.time_limit or np.inf) / 2)
        search = DurabilitySearch(
            self.advisor.space, self.decision, self.replicas, row, options, self.barred
        )
        search.add(cheapest[None])
        if len(search.lasting().rows):
            return Durable(cheapest, True)
        search.improve(deadline)
        starts = [cheapest]  # these are known to be steady and near enough, if that is asked
        if options.steady or options.max_distance is not None or not len(search.lasting().rows):
            starts += self._with_margins(row, deadline)
            search.add(np.array(starts))
            search.improve(deadline, _LATER_ROUNDS)
        after = self._first_fit(row, search.lasting().rows, starts, deadline)
        if after is not None:
            return Durable(after, True)
        after = self._first_fit(row, search.by_durability().rows, starts, deadline)
        return Durable(cheapest if after is None else after, False)

    def _with_margins(self, row: Floats, deadline: float) -> list[Floats]:
        """Exact plans, which get past rules that bar every single move."""
        asked, found = replace(first_options(self.options), work_limit=_WORK_A_START), []
        for size in _MARGINS:
            margin = self.options.margin + size * self.replicas.noise
            try:
                answer = self.exact(row, replace(asked, margin=margin), deadline)
            except OptionError:  # the model has no cutoff that a margin could be added to
                break
            if not answer.has_plan[0]:
                break
            found.append(answer.rows[0])
        return found

    def _first_fit(
        self, row: Floats, plans: Floats, starts: list[Floats], deadline: float
    ) -> Floats | None:
        """The first that is near enough and steady, of those that there is time to check."""
        options, known = self.options, {start.tobytes() for start in starts}
        is_start = np.array([plan.tobytes() in known for plan in plans], bool)
        if options.max_distance is not None and len(plans):
            distance = self.advisor.neighbours.distance(plans, deadline=deadline)
            fits = is_start | (distance <= options.max_distance + DISTANCE_TOLERANCE)
            plans, is_start = plans[fits], is_start[fits]
        checked = set((np.geomspace(1, len(plans) + 1, _MOST_CHECKED) - 1).astype(int).tolist())
        for place, plan in enumerate(plans):
            if is_start[place] or not options.steady:
                return plan
            if place in checked and time.monotonic() < deadline:
                steadiness = self.advisor.steadiness(options.margin)
                if steadiness.is_steady(row, plan, options.reach, deadline):
                    return plan
        return None
