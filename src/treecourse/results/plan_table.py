"""The table of plans. Its columns and types depend on the actions and options, never the rows."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from treecourse.actions.moves import Quantity, Waiting
from treecourse.advice.why_not import why_not
from treecourse.report import plan_text
from treecourse.search.query import Status

if TYPE_CHECKING:
    from treecourse.results.batch import Plans
    from treecourse.results.plan import Plan

FORMAT_VERSION = 1


def plan_table(
    plans: "Plans", with_ranges: bool, with_why_not: bool, with_distance: bool
) -> pd.DataFrame:
    answers, space = plans._answers, plans._advisor.space
    planned = np.flatnonzero(answers.has_plan)
    before, after = plans._before[planned], answers.rows[planned]
    each = [plans[row] for row in planned.tolist()]

    def column(values: Any, dtype: str, rows: np.ndarray = planned) -> Any:
        cells = np.full(len(plans), None, object)
        cells[rows] = values
        return pd.array(cells, dtype=dtype)

    def counted(values: Any) -> Any:
        cells = column(values, "Int64")
        cells[answers.status == Status.ACCEPTED] = 0
        return cells

    names = np.array([status.name.lower() for status in Status], object)
    table = {
        "status": pd.array(names[answers.status], "string"),
        "cost": answers.cost,
        "lower_bound": answers.lower_bound,
        "probability_before": plans._probabilities[:, 0],
        "probability": plans._probabilities[:, 1],
        "n_changes": counted(space.moves_made(before, after).sum(axis=1)),
    }
    if space.waiting is not None:
        table["wait_months"] = counted(space.waiting.months(before, after))
    table["plan"] = column(["; ".join(plan_text.steps(one, with_ranges)) for one in each], "string")
    if with_distance:
        table["distance"] = column(plans._advisor.neighbours.distance(after), "float64")
    if with_why_not:
        stuck = np.flatnonzero(answers.status == Status.IMPOSSIBLE)
        reasons = why_not(plans._advisor, plans._before[stuck], plans._options, plans._n_jobs)
        table["best_probability"] = column([r.best_probability for r in reasons], "float64", stuck)
        table["best_is_proved"] = column([r.is_best_proved for r in reasons], "boolean", stuck)
        for name, kind in (("blocking_limits", "blocking"), ("undecided_limits", "undecided")):
            texts = ["; ".join(limit.text for limit in getattr(r, kind)) for r in reasons]
            table[name] = column(texts, "string", stuck)
    table["message"] = pd.array(plans._messages, "string")
    decoded = space.schema.decode(after)
    for index in np.flatnonzero(space.changeable).tolist():
        feature = space.features[index]
        dtype = "string" if feature.column.is_text else "float64"
        table[f"new_{feature.name}"] = column(decoded.iloc[:, index].to_numpy(), dtype)
    if with_ranges:
        table |= {name: column(ends, "float64") for name, ends in _range_ends(plans, each).items()}
    table["format_version"] = np.full(len(plans), FORMAT_VERSION)
    return pd.DataFrame(table, index=plans._given.index)


def _range_ends(plans: "Plans", each: list["Plan"]) -> dict[str, list[float | None]]:
    ends = {}
    for place, move in enumerate(plans._advisor.space.moves):
        if isinstance(move, Waiting) or (isinstance(move, Quantity) and move.is_amount):
            for side, word in enumerate(("safe_from", "safe_to")):
                ends[f"{word}_{move.name}"] = [
                    plan._ranges[place][side] if place in plan._ranges else None for plan in each
                ]
    return ends
