"""The one way from rows to answers.

Every plan has passed the action checker, and a model object's own `predict` on the user's own row.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np
import pandas as pd

from treecourse.advice.advisor import Advisor
from treecourse.advice.coach.planner import copy_plans
from treecourse.advice.options import COACH_METHODS, SearchOptions
from treecourse.advice.realism import solve_near
from treecourse.advice.steady_search import solve_steady
from treecourse.advice.survival import Nearest, SurvivalSearch, first_options
from treecourse.arrays import Bools, Floats
from treecourse.models.raw_rows import RawRows
from treecourse.notes import warn
from treecourse.search.engine import Progress
from treecourse.search.exclusions import barring
from treecourse.search.query import Aim, Answers, Query, Status

GivenRows: TypeAlias = pd.DataFrame | RawRows

_SAFETY_MARGIN = 1e-5  # above the rounding of any float32 probability


def solve(
    advisor: Advisor,
    rows: Floats,
    given: GivenRows | None,
    options: SearchOptions,
    *,
    barred: tuple[frozenset[int], ...] = (),
    deadline: float | None = None,
    n_jobs: int | None = 1,
    progress: Progress | None = None,
    nearest: Nearest | None = None,
) -> Answers:
    """Answer each encoded row, by `deadline` or else within the options' time.

    `given` holds the same rows as the user gave them. It is None only where no plan is handed on,
    as when a limit is lifted, or where the caller asks `accepts` itself; the trees alone then
    decide. No plan makes all the moves of one of the sets in `barred`. Where no plan lasts as
    `survival` asks, the most durable goes into `nearest`, not yet put to a model object.
    """
    if options.method in COACH_METHODS:
        answers = copy_plans(advisor, rows, options, progress)
        _withdraw_rejected(advisor, rows, given, answers)
        return answers
    if options.survival and options.aim != Aim.HIGHEST:
        search = _survival_search(advisor, options, barred, deadline)
        first = first_options(options)
        answers = solve(
            advisor, rows, given, first, barred=barred, deadline=deadline, n_jobs=n_jobs
        )
        missed = search.make_lasting(rows, answers, n_jobs, progress)
        if nearest is not None and not barred:
            nearest |= missed
        _withdraw_rejected(advisor, rows, given, answers)
        return answers
    # The highest score within reach is the same question with or without steadiness.
    has_referee = options.steady and options.aim != Aim.HIGHEST
    query = Query(
        aim=options.aim,
        cost=options.cost,
        budget=options.budget,
        max_changes=options.max_changes,
        time_limit=options.time_limit,
        deadline=deadline,
        work_limit=options.work_limit,
        break_ties=options.break_ties,
        excluded=barring(barred, len(advisor.space.moves)) if barred else None,
        referee=advisor.steadiness(options.margin).referee(options.reach) if has_referee else None,
    )
    last_moment = advisor.deadline(options, len(rows), n_jobs) if deadline is None else deadline
    answers = _search(advisor, rows, options, query, n_jobs, progress)
    failed = _withdraw_rejected(advisor, rows, given, answers)
    if given is not None and len(failed):
        # The cheapest plan with a little room stands in, without its proof.
        safer = replace(options, margin=options.margin + _SAFETY_MARGIN)
        query = replace(query, deadline=last_moment)
        if options.max_distance is None:  # also for those whom the trees accept as they are
            again = advisor.engine(safer.margin).solve(rows[failed], query)
        else:
            again = _search(advisor, rows[failed], safer, query, 1, None)
        works = again.has_plan & accepts(advisor, rows[failed], again.rows, given.take(failed))
        again.status[:], again.lower_bound[:] = Status.FEASIBLE, answers.lower_bound[failed]
        answers.put(failed[works], again.take(works))
    return answers


def _survival_search(
    advisor: Advisor,
    options: SearchOptions,
    barred: tuple[frozenset[int], ...],
    deadline: float | None,
) -> SurvivalSearch:
    def exact(row: Floats, asked: SearchOptions, by: float) -> Answers:
        return solve(advisor, row[None], None, asked, barred=barred, deadline=by)

    return SurvivalSearch(advisor, options, exact, barred, deadline)


def accepts(advisor: Advisor, before: Floats, after: Floats, given: GivenRows) -> Bools:
    """The verdict on `after`. A model object gets the user's rows, with just the changes."""
    if not advisor.decision.is_live:
        return advisor.decision.accepts(after)
    raw = RawRows.of(advisor.decision.columns, given)
    return advisor.decision.live_accepts_with_policy(raw.edited(before, after), after)


def is_steady(
    advisor: Advisor, before: Floats, after: Floats, options: SearchOptions
) -> bool | None:
    """Whether a plan stays accepted further on, as far as the options say. None if time ran out."""
    steadiness = advisor.steadiness()
    deadline = time.monotonic() + (options.time_limit or np.inf)
    return steadiness.is_steady(before, after, options.reach, deadline)


def _search(
    advisor: Advisor,
    rows: Floats,
    options: SearchOptions,
    query: Query,
    n_jobs: int | None,
    progress: Progress | None,
) -> Answers:
    engine = advisor.engine(options.margin)
    search: Callable[..., Answers] = engine.solve
    if query.referee:
        search = partial(solve_steady, engine, advisor.steadiness(options.margin), options.reach)
    if len(rows) == 1 and not options.margin and options.max_distance is None:
        return search(rows, query, n_jobs=n_jobs, progress=progress)
    # A margin or a distance is asked of plans, not of those who are accepted already. And rows are
    # scored three times as fast together as the search scores them one by one.
    answers = Answers.accepted(rows)
    pending = np.flatnonzero((query.aim == Aim.HIGHEST) | ~advisor.decision.accepts(rows))
    if progress:
        progress(len(rows) - len(pending))
    if options.max_distance is None:
        answers.put(pending, search(rows[pending], query, n_jobs=n_jobs, progress=progress))
        return answers
    for row in pending:
        near = advisor.neighbours, options.max_distance
        answers.put([row], solve_near(engine, rows[row], query, *near, n_jobs))
        if progress:
            progress(1)
    return answers


def _withdraw_rejected(
    advisor: Advisor, rows: Floats, given: GivenRows | None, answers: Answers
) -> np.ndarray:
    """Make UNKNOWN every answer that the model itself turns down, and return their places."""
    claims = (answers.has_plan | (answers.status == Status.ACCEPTED.value)).nonzero()[0]
    if given is None or not len(claims):
        return claims[:0]
    own = given if len(claims) == len(rows) else given.take(claims)
    failed = claims[~accepts(advisor, rows[claims], answers.rows[claims], own)]
    if len(failed):
        warn(
            f"The model's own predict turned down {len(failed)} row(s) that its trees accept, "
            "most likely by rounding at the cutoff. They are 'feasible' or 'unknown' instead."
        )
        answers.status[failed], answers.cost[failed] = Status.UNKNOWN, np.nan
        answers.rows[failed] = rows[failed]
    return failed
