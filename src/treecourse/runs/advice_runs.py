"""From users' rows to plans, ledgers and reasons."""

import time
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from treecourse.actions.contradictions import check_derived
from treecourse.actions.empty_columns import check_filled
from treecourse.actions.space import ActionSpace
from treecourse.advice.advisor import Advisor
from treecourse.advice.alternatives import alternatives
from treecourse.advice.options import SearchOptions
from treecourse.advice.solving import solve
from treecourse.advice.survival import Nearest
from treecourse.arrays import Floats
from treecourse.checks import checked_count
from treecourse.errors import OptionError
from treecourse.ledger.contrast import Contrast
from treecourse.ledger.reasons import Against, mean_ledger
from treecourse.models.policy.standing import declines_of
from treecourse.models.raw_rows import RawRows
from treecourse.results.batch import Plans, make_plan
from treecourse.results.edited_rows import copies_of
from treecourse.results.ledger import Ledger
from treecourse.results.plan import Plan, PlanInputs
from treecourse.results.reasons import Reasons
from treecourse.runs.progress import progress_bar
from treecourse.search.engine import thread_count
from treecourse.search.query import Answers, Status
from treecourse.tables.frames import Row


def checked_row(space: ActionSpace, row: Any, what: str = "the row") -> Floats:
    """The row encoded, with a note if a derived value contradicts its formula."""
    values = space.schema.encode_row(row, what)
    check_derived(space, values[None])
    return values


def plan_one(advisor: Advisor, row: Any, options: SearchOptions) -> Plan:
    row = advisor.space.schema.row(row)
    before, nearest = checked_row(advisor.space, row)[None], Nearest()
    answers = solve(advisor, before, _raw_row(advisor, row), options, nearest=nearest)
    given = dict(row) if isinstance(row, Mapping) else copy(row)
    rows = before[0], answers.rows[0], given, None, nearest.get(before.tobytes())
    case = PlanInputs(advisor, options, options.method, *rows)
    return make_plan(case, answers, 0, _probabilities(advisor, before, answers)[0])


def plan_many(
    advisor: Advisor, table: Any, options: SearchOptions, n_jobs: int | None, progress: bool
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
    nearest = Nearest()
    with progress_bar(len(rows), progress) as bar:
        found = solve(advisor, rows, like, options, n_jobs=n_jobs, progress=bar, nearest=nearest)

    answers, probabilities = Answers.accepted(before), np.full((len(before), 2), np.nan)
    answers.status[:], answers.cost[:], answers.lower_bound[:] = Status.ERROR, np.nan, np.nan
    answers.put(readable, found)
    probabilities[readable] = _probabilities(advisor, rows, found)
    cells = given, before, answers, probabilities, messages
    return Plans(advisor, options, options.method, *cells, n_jobs, _nearest=nearest)


def plan_alternatives(advisor: Advisor, row: Any, options: SearchOptions, count: int) -> Plans:
    row = advisor.space.schema.row(row)
    encoded, nearest = checked_row(advisor.space, row), Nearest()
    own = row if isinstance(row, pd.DataFrame) else _raw_row(advisor, row)
    answers = alternatives(advisor, encoded, own, options, count, nearest)
    size = len(answers.status)
    before = np.repeat(encoded[None], size, axis=0)
    given = copies_of(advisor.space.schema, row, pd.RangeIndex(1, size + 1))
    probabilities, messages = _probabilities(advisor, before, answers), np.full(size, None, object)
    cells = given, before, answers, probabilities, messages
    return Plans(advisor, options, "alternatives", *cells, 1, _nearest=nearest)


def realism_tradeoff(
    advisor: Advisor, row: Any, options: SearchOptions, distances: Sequence[float] | None
) -> pd.DataFrame:
    if not isinstance(distances, Iterable | None):
        raise OptionError(f"distances must be a list of numbers, not {distances!r}.")
    deadline = advisor.deadline(options)
    free = plan_one(advisor, row, options)
    if distances is None:
        steps = np.linspace(1, 0, 10, endpoint=False)[1:]
        distances = np.unique((steps * (free.distance or 0)).round(3))[::-1].tolist()
        distances = distances if free.has_plan else []
    plans, waiting = {np.inf: free}, list(distances)
    for place, limit in enumerate(waiting):
        share = max(deadline - time.monotonic(), 1e-9) / (len(waiting) - place)
        asked = replace(options, max_distance=limit, time_limit=options.time_limit and share)
        plans[limit] = plan_one(advisor, row, asked)
    lines = [
        (limit, plan.status, plan.cost, plan.distance, plan.n_changes, "; ".join(plan.steps))
        for limit, plan in plans.items()
    ]
    names = ["max_distance", "status", "cost", "distance", "n_changes", "plan"]
    return pd.DataFrame(lines, columns=names).astype({"cost": float, "distance": float})


def contrast(advisor: Advisor, row: Any, other: Any, score: int | None, reveal: bool) -> Ledger:
    pool, own = advisor.comparators, checked_row(advisor.space, row)
    chosen, position = pool.score_for(own, score), None
    if isinstance(other, Plan):
        if other.row is None:
            raise OptionError(f"A plan with the status {other.status!r} has no row to contrast.")
        other, reveal = other.row, True
    if other is None:
        pool.require_some()
        position = int(pool.positions[pool.ranked(own, chosen)[0]])
        theirs = advisor.space.reference[position]
    else:
        theirs = checked_row(advisor.space, other, "the other row")
    return Ledger(advisor, Contrast.between(chosen, own, theirs), position, reveal)


def reasons(advisor: Advisor, row: Any, k: int, against: Against, score: int | None) -> Reasons:
    most, pool = checked_count("k", k, 1), advisor.comparators
    own = checked_row(advisor.space, row)
    chosen = pool.score_for(own, score)
    ledger = mean_ledger(pool, own, chosen, against)
    space, decision = advisor.space, advisor.decision
    declines, passes = declines_of(decision, space, own), bool(decision.scores_pass(own[None])[0])
    return Reasons(
        *(space, own, ledger, most, passes and not declines, against, chosen.name, chosen.unit),
        declines=declines,
        is_declined_alone=passes and bool(declines),
        _has_scale=decision.scale is not None,
        _protected=decision.policy.protected if decision.policy else frozenset(),
    )


def leaf_vectors(advisor: Advisor, rows: Floats, given: Any, score: int) -> pd.DataFrame:
    chosen = advisor.comparators.score_for(rows[:0], checked_count("score", score, 0))
    index = given.index if isinstance(given, pd.DataFrame) else None
    bias, by_tree = chosen.terms(rows)
    table = pd.DataFrame(by_tree, index, chosen.tree_numbers)
    table.insert(0, "bias", bias)
    return table


def _raw_row(advisor: Advisor, row: Row) -> RawRows:
    """Only a live model reads the row itself."""
    return RawRows.of_row(advisor.decision.columns if advisor.decision.is_live else (), row)


def _probabilities(advisor: Advisor, before: Floats, answers: Answers) -> Floats:
    """[rows, 2] before and after."""
    planned = answers.has_plan
    scored = advisor.decision.probability(np.vstack([before, answers.rows[planned]]))
    both = np.repeat(scored[: len(before), None], 2, axis=1)
    both[planned, 1] = scored[len(before) :]
    return both
