"""A batch of answers."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast, overload
from weakref import WeakValueDictionary

import numpy as np
import pandas as pd

from treecourse.advice.advisor import Advisor
from treecourse.advice.blockers import obstacles
from treecourse.advice.options import SearchOptions
from treecourse.advice.survival import Nearest
from treecourse.arrays import Floats
from treecourse.models.policy.standing import stated_cutoffs
from treecourse.pickles import renaming_fields
from treecourse.printing import beside, cost_text
from treecourse.report.plan_text import cutoffs_of, probability_text
from treecourse.results import plan_table as parts
from treecourse.results.edited_rows import edited_frame
from treecourse.results.plan import Plan, PlanInputs, StatusName
from treecourse.search.query import Answers, Status
from treecourse.tables.json_values import result_dict

STATUS_NAMES = tuple(cast(StatusName, status.name.lower()) for status in Status)
_ROWS_SHOWN = 10


@dataclass(frozen=True, eq=False, repr=False)
class Plans(Sequence[Plan]):
    """One plan per row, in the order given."""

    _advisor: Advisor
    _options: SearchOptions
    _method: str
    _given: pd.DataFrame
    _before: Floats
    _answers: Answers
    _probabilities: Floats  # [rows, 2] before and after
    _messages: np.ndarray
    _n_jobs: int | None
    notes: tuple[str, ...] = ()
    _nearest: Nearest | None = None

    def __len__(self) -> int:
        return len(self._before)

    @overload
    def __getitem__(self, index: int) -> Plan: ...
    @overload
    def __getitem__(self, index: slice) -> "Plans": ...
    def __getitem__(self, index: int | slice) -> "Plan | Plans":
        if isinstance(index, slice):
            return replace(
                self,
                _given=self._given.iloc[index],
                _before=self._before[index],
                _answers=self._answers.take(index),
                _probabilities=self._probabilities[index],
                _messages=self._messages[index],
            )
        row = range(len(self))[index]
        rows = self._before[row], self._answers.rows[row], self._given, row
        nearest = (self._nearest or {}).get(self._before[row].tobytes())
        case = PlanInputs(self._advisor, self._options, self._method, *rows, nearest)
        said = self._messages[row], self.notes
        plan = make_plan(case, self._answers, row, self._probabilities[row], *said)
        return self._in_use.setdefault(row, plan)

    @cached_property
    def _in_use(self) -> "WeakValueDictionary[int, Plan]":
        """Plans are made on demand, and one that is still held is handed out again."""
        return WeakValueDictionary()

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_in_use"}

    __setstate__ = renaming_fields(_request="_options")

    @property
    def counts(self) -> dict[str, int]:
        """How many rows have each status."""
        counts = np.bincount(self._answers.status, minlength=len(Status))
        return dict(zip(STATUS_NAMES, counts.tolist(), strict=True))

    @property
    def rows(self) -> pd.DataFrame:
        """The table as it was given, with each plan's changes made."""
        schema = self._advisor.space.schema
        return edited_frame(schema, self._given, self._before, self._answers.rows)

    def to_frame(
        self,
        *,
        safe_ranges: bool = False,
        why_not: bool = False,
        distance: bool = False,
        steady: bool = False,
    ) -> pd.DataFrame:
        """One row per applicant, under the table's own index. Each option adds its columns.

        - safe_ranges: `safe_from_<feature>` and `safe_to_<feature>`.
        - why_not: `best_probability`, `best_is_proved`, `blocking_limits` and `undecided_limits`.
        - distance, steady: a column of that name. A search for steady plans adds `steady` too.

        Waiting adds `wait_months`, and replicas add `survival`. A search for `survival` adds
        `most_durable_plan`, `_cost` and `_survival`. A policy adds `points_before`, `points`,
        `cutoff_before`, `cutoff` and `declined_by`, where it has such things.
        """
        advisor, answers, planned = self._advisor, self._answers, self._answers.has_plan
        needs_plans = safe_ranges or steady or self._options.steady
        plans = [self[row] for row in np.flatnonzero(planned).tolist()] if needs_plans else []
        texts = [parts.plan_cell(plan, safe_ranges) for plan in plans] or parts.plain_cells(
            advisor.space, self._before[planned], answers.rows[planned]
        )
        table = {
            "status": pd.array(np.array(STATUS_NAMES, object)[answers.status], "string"),
            "cost": answers.cost,
            "lower_bound": answers.lower_bound,
            "probability_before": self._probabilities[:, 0],
            "probability": self._probabilities[:, 1],
            **parts.policy_columns(advisor.decision, self._before, answers, self._probabilities),
            **parts.count_columns(advisor.space, self._before, answers),
            "plan": parts.column(texts, "string", planned),
        }
        if distance:
            distances = advisor.neighbours.distance(answers.rows[planned])
            table["distance"] = parts.column(distances, "float64", planned)
        if steady or self._options.steady:
            table["steady"] = parts.column([plan.steady for plan in plans], "boolean", planned)
        if advisor.replicas is not None:
            shares = advisor.replicas.survival(answers.rows[planned], bool(self._options.survival))
            table["survival"] = parts.column(shares, "float64", planned)
        if self._options.survival:
            unknown = answers.status == Status.UNKNOWN
            nearest = [self[row].most_durable for row in np.flatnonzero(unknown).tolist()]
            table |= parts.most_durable_columns(nearest, unknown)
        if why_not:
            stuck = answers.status == Status.IMPOSSIBLE
            found = obstacles(advisor, self._before[stuck], self._options, self._n_jobs)
            table |= parts.why_not_columns(found, stuck)
            if scale := advisor.decision.scale:
                table["best_points"] = scale.points_for(table["best_probability"])
        table["message"] = pd.array(self._messages, "string")
        table |= parts.new_value_columns(advisor.space, answers)
        if safe_ranges:
            table |= parts.safe_range_columns(advisor.space, plans, planned)
        table["format_version"] = np.full(len(self), parts.FORMAT_VERSION)
        return pd.DataFrame(table, index=self._given.index)

    def to_dict(
        self,
        *,
        safe_ranges: bool = False,
        why_not: bool = False,
        distance: bool = False,
        steady: bool = False,
    ) -> dict[str, Any]:
        """As strict JSON: the table's index labels, and each plan's own `to_dict`."""
        plans = [
            plan.to_dict(safe_ranges=safe_ranges, why_not=why_not, distance=distance, steady=steady)
            for plan in self
        ]
        fields = {"counts": self.counts, "index": self._given.index.tolist()}
        return result_dict("plans", fields, self.notes) | {"plans": plans}

    def __repr__(self) -> str:
        counts = ", ".join(f"{count:,} {name}" for name, count in self.counts.items() if count)
        return f"<Plans: {counts or 'none'}>"

    def _repr_html_(self) -> str:
        score = "probability" if self._advisor.decision.scale is None else "points"
        shown = (
            self[:_ROWS_SHOWN].to_frame().filter(["status", "declined_by", "cost", score, "plan"])
        )
        options = self._options
        cutoffs = cutoffs_of(self._advisor.decision, options.margin)
        formats = {
            "cost": lambda cost: cost_text(cost, options.budget),
            "probability": lambda value: probability_text(value, cutoffs),
            "points": lambda value: beside(
                value, stated_cutoffs(self._advisor.decision).tolist(), 1
            ),
        }
        with pd.option_context("display.max_colwidth", None):
            table = shown.to_html(escape=True, na_rep="", formatters=formats)
        return f"<p>{html.escape(repr(self)[1:-1])}</p>{table}"


def make_plan(
    case: PlanInputs,
    answers: Answers,
    row: int,
    probabilities: Floats,
    message: str | None = None,
    notes: tuple[str, ...] = (),
) -> Plan:
    figures = answers.cost[row], answers.lower_bound[row], probabilities[1], probabilities[0]
    cost, bound, after, before = (None if np.isnan(one) else float(one) for one in figures)
    return Plan(STATUS_NAMES[answers.status[row]], cost, bound, after, before, message, case, notes)
