"""The table of plans. Its columns and types depend on the actions and options, never the rows."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from treecourse.actions.moves import Quantity, Waiting
from treecourse.actions.space import ActionSpace
from treecourse.advice.blockers import Obstacles
from treecourse.arrays import Bools, Floats
from treecourse.models.decision import Decision
from treecourse.models.policy.standing import cutoffs_for
from treecourse.report.plan_text import step_with_range
from treecourse.report.step_text import step_text
from treecourse.results.plan import Plan
from treecourse.search.query import Answers, Status

FORMAT_VERSION = 1
# Any other column of a saved table is the user's, as its ids are.
OWN_COLUMN = re.compile(
    r"(status|cost|plan|survival)(_\d+)?|(probability|points|cutoff)(_before)?|lower_bound|steady"
    r"|declined_by|n_changes|wait_months|distance|message|case|format_version"
    r"|(new|safe_from|safe_to|most_durable|best)_.*|(blocking|undecided)_limits"
)

Columns = dict[str, Any]


def column(values: Any, dtype: str, filled: Bools) -> Any:
    """The values in the rows that are `filled`, and gaps in the others."""
    cells = np.full(len(filled), np.nan if dtype == "float64" else None)
    cells[filled] = values
    return pd.array(cells, dtype=dtype)


def count_columns(space: ActionSpace, rows: Floats, answers: Answers) -> Columns:
    before, after = rows[answers.has_plan], answers.rows[answers.has_plan]
    counts = {"n_changes": space.moves_made(before, after).sum(axis=1)}
    if space.waiting is not None:
        counts["wait_months"] = space.waiting.months(before, after)
    columns = {name: column(values, "Int64", answers.has_plan) for name, values in counts.items()}
    for cells in columns.values():
        cells[answers.status == Status.ACCEPTED] = 0
    return columns


def policy_columns(
    decision: Decision, rows: Floats, answers: Answers, probabilities: Floats
) -> Columns:
    """Only those that the policy gives a meaning. `probabilities` is [rows, 2] before and after."""
    policy, readable, columns = decision.policy, answers.status != Status.ERROR, {}
    if decision.scale is not None:
        columns["points_before"], columns["points"] = decision.scale.points_for(probabilities).T
    if policy and policy.segments:
        for name, own in (("cutoff_before", rows), ("cutoff", answers.rows)):
            columns[name] = np.where(readable, cutoffs_for(decision, own), np.nan)
    if policy and policy.knock_outs:
        names = policy.names_of(policy.declined(rows[readable]))
        columns["declined_by"] = column(names, "string", readable)
    return columns


def plan_cell(plan: Plan, with_ranges: bool) -> str:
    if not with_ranges:
        return "; ".join(plan.steps)
    return "; ".join(map(step_with_range, plan.to_dict(safe_ranges=True)["steps"]))


def plain_cells(space: ActionSpace, before: Floats, after: Floats) -> list[str]:
    """What `plan_cell` gives where nothing follows a step. Each distinct step is worded once."""
    steps: list[list[str]] = [[] for _ in before]
    for move, made in zip(space.moves, space.moves_made(before, after).T, strict=True):
        rows, texts = np.flatnonzero(made), dict[bytes, str]()
        ends = np.hstack([before[:, move.columns][rows], after[:, move.columns][rows]])
        for row, key in zip(rows.tolist(), map(np.ndarray.tobytes, ends), strict=True):
            if key not in texts:
                texts[key] = step_text(space, move, before[row], after[row])
            steps[row].append(texts[key])
    return list(map("; ".join, steps))


def most_durable_columns(plans: Sequence[Plan | None], unknown: Bools) -> Columns:
    texts = [plan and plan_cell(plan, with_ranges=False) for plan in plans]
    columns = {"most_durable_plan": column(texts, "string", unknown)}
    for name in ("cost", "survival"):
        figures = [plan and getattr(plan, name) for plan in plans]
        columns[f"most_durable_{name}"] = column(figures, "float64", unknown)
    return columns


def why_not_columns(found: Sequence[Obstacles], stuck: Bools) -> Columns:
    columns = {
        "best_probability": column([one.best_probability for one in found], "float64", stuck),
        "best_is_proved": column([one.is_best_proved for one in found], "boolean", stuck),
    }
    for kind in ("blocking", "undecided"):
        texts = ["; ".join(limit.text for limit in getattr(one, kind)) for one in found]
        columns[f"{kind}_limits"] = column(texts, "string", stuck)
    return columns


def new_value_columns(space: ActionSpace, answers: Answers) -> Columns:
    planned, columns = answers.has_plan, {}
    decoded = space.schema.decode(answers.rows[planned])
    for index in np.flatnonzero(space.changeable).tolist():
        feature = space.features[index]
        dtype = "string" if feature.column.is_text else "float64"
        columns[f"new_{feature.name}"] = column(decoded.iloc[:, index].to_numpy(), dtype, planned)
    return columns


def safe_range_columns(space: ActionSpace, plans: Sequence[Plan], planned: Bools) -> Columns:
    ranges, columns = [plan.safe_ranges for plan in plans], {}
    for move in space.moves:
        if isinstance(move, Waiting) or (isinstance(move, Quantity) and move.is_amount):
            for side, word in enumerate(("safe_from", "safe_to")):
                ends = [own[move.name][side] if move.name in own else None for own in ranges]
                columns[f"{word}_{move.name}"] = column(ends, "float64", planned)
    return columns
