"""From users' rows to confirmed plans."""

import time
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from treecourse.actions.contradictions import check_derived
from treecourse.actions.empty_columns import check_filled
from treecourse.advice.advisor import Advisor, Given
from treecourse.advice.alternatives import alternatives
from treecourse.advice.coach import planner as coach
from treecourse.advice.options import SearchOptions
from treecourse.arrays import Floats
from treecourse.errors import OptionError, suggestion
from treecourse.models.raw_rows import RawRows
from treecourse.printing import progress_bar
from treecourse.results.batch import Plans, make_plan
from treecourse.results.edited_rows import edited_row
from treecourse.results.plan import Plan, PlanInputs
from treecourse.search.engine import Progress, thread_count
from treecourse.search.query import Answers, Status
from treecourse.tables.frames import as_row

METHODS = ("exact", *coach.METHODS)


def plan_one(advisor: Advisor, row: Any, request: SearchOptions, method: str) -> Plan:
    row = as_row(row, "the row", advisor.space.schema.names)
    before = advisor.space.schema.encode_row(row)[None]
    check_derived(advisor.space, before)
    # Only a live model reads the row itself.
    like = RawRows.of_row(advisor.decision.columns if advisor.decision.is_live else (), row)
    answers = _answer(advisor, before, request, method, like, 1, None)
    given = dict(row) if isinstance(row, Mapping) else copy(row)
    case = PlanInputs(advisor, request, method, before[0], answers.rows[0], given)
    return make_plan(case, answers, 0, _probabilities(advisor, before, answers)[0])


def plan_many(
    advisor: Advisor,
    table: Any,
    request: SearchOptions,
    method: str,
    n_jobs: int | None,
    progress: bool,
) -> Plans:
    thread_count(n_jobs)
    given = advisor.space.schema.frame(table).copy()
    before, errors = advisor.space.schema.encode(given)
    check_derived(advisor.space, before, errors)
    check_filled(advisor.space, before, errors)
    messages = np.full(len(before), None, object)
    messages[list(errors)] = list(errors.values())
    readable = np.delete(np.arange(len(before)), list(errors))
    rows = before[readable]
    like = given.iloc[readable] if errors else given
    with progress_bar(len(rows), progress) as advance:
        found = _answer(advisor, rows, request, method, like, n_jobs, advance)

    answers, probabilities = Answers.accepted(before), np.full((len(before), 2), np.nan)
    answers.status[:], answers.cost[:], answers.lower_bound[:] = Status.ERROR, np.nan, np.nan
    answers.put(readable, found)
    probabilities[readable] = _probabilities(advisor, rows, found)
    return Plans(advisor, request, method, given, before, answers, probabilities, messages, n_jobs)


def plan_alternatives(advisor: Advisor, row: Any, request: SearchOptions, count: int) -> Plans:
    row = as_row(row, "the row", advisor.space.schema.names)
    encoded = advisor.space.schema.encode_row(row)
    check_derived(advisor.space, encoded[None])
    answers = alternatives(advisor, encoded, request, count)
    size = len(answers.status)
    before = np.repeat(encoded[None], size, axis=0)
    given = _row_as_frame(advisor, row).iloc[[0] * size].set_axis(range(1, size + 1))
    answers = advisor.confirmed(before, answers, request, given, retry=False)
    probabilities, messages = _probabilities(advisor, before, answers), np.full(size, None, object)
    return Plans(
        advisor, request, "alternatives", given, before, answers, probabilities, messages, 1
    )


def realism_tradeoff(
    advisor: Advisor, row: Any, request: SearchOptions, distances: Sequence[float] | None
) -> pd.DataFrame:
    if not isinstance(distances, Iterable | None):
        raise OptionError(f"distances must be a list of numbers, not {distances!r}.")
    deadline = advisor.deadline(request)
    free = plan_one(advisor, row, request, "exact")
    if distances is None:
        steps = np.linspace(1, 0, 10, endpoint=False)[1:]
        distances = np.unique((steps * (free.distance or 0)).round(3))[::-1].tolist()
        distances = distances if free.has_plan else []
    lines, waiting = {np.inf: _tradeoff_line(free)}, list(distances)
    for place, limit in enumerate(waiting):
        share = max(deadline - time.monotonic(), 1e-9) / (len(waiting) - place)
        asked = replace(request, max_distance=limit, time_limit=request.time_limit and share)
        lines[limit] = _tradeoff_line(plan_one(advisor, row, asked, "exact"))
    names = ["max_distance", "status", "cost", "distance", "n_changes", "plan"]
    table = pd.DataFrame([(limit, *line) for limit, line in lines.items()], columns=names)
    return table.astype({"cost": float, "distance": float})


def _tradeoff_line(plan: Plan) -> tuple[object, ...]:
    return plan.status, plan.cost, plan.distance, plan.n_changes, "; ".join(plan.steps)


def _answer(
    advisor: Advisor,
    rows: Floats,
    request: SearchOptions,
    method: str,
    like: Given,
    n_jobs: int | None,
    progress: Progress | None,
) -> Answers:
    if method not in METHODS:
        known = ", ".join(map(repr, METHODS))
        hint = suggestion(method, METHODS)
        raise OptionError(f"method must be one of {known}, not {method!r}.{hint}")
    if method in coach.METHODS:
        found = coach.solve(advisor, rows, request, method, progress)
        return advisor.confirmed(rows, found, request, like, retry=False)
    deadline = advisor.deadline(request, len(rows), n_jobs)
    found = advisor.solve(rows, request, n_jobs=n_jobs, progress=progress)
    return advisor.confirmed(rows, found, request, like, deadline=deadline)


def _probabilities(advisor: Advisor, before: Floats, answers: Answers) -> Floats:
    """[rows, 2] before and after."""
    planned = answers.has_plan
    scored = advisor.decision.probability(np.vstack([before, answers.rows[planned]]))
    both = np.repeat(scored[: len(before), None], 2, axis=1)
    both[planned, 1] = scored[len(before) :]
    return both


def _row_as_frame(advisor: Advisor, row: Any) -> pd.DataFrame:
    if isinstance(row, pd.DataFrame):
        return row
    return pd.DataFrame([edited_row(advisor.space.schema, row, {})])
