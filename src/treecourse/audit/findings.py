"""What the search finds for each row. A row's findings do not depend on its chunk."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from treecourse.actions.costs import with_rounding
from treecourse.advice.advisor import Advisor
from treecourse.advice.solving import solve
from treecourse.arrays import Floats, Longs
from treecourse.audit.counts import OUTCOME_NAMES, Outcome, outcomes_of
from treecourse.audit.digests import row_digests
from treecourse.audit.groups import Groups
from treecourse.audit.lasting import draw_keys
from treecourse.audit.people import as_seen
from treecourse.audit.policy_figures import policy_findings
from treecourse.audit.scope import Scope, with_little_work
from treecourse.search.engine import Progress
from treecourse.search.query import Aim, Answers, Status

SAMPLED = (Outcome.WITH_RECOURSE, Outcome.WITHOUT_RECOURSE)
PREFIXES = ("", "baseline_")


@dataclass(frozen=True)
class RowAuditor:
    """Turns a chunk into findings: a frame that can be saved, and tallied later or elsewhere.

    For each model it has `outcome` and `message`, and where only lasting plans count,
    `any_outcome` for any plan. Unless the audit only decides, it also has
    `cost` and `lower_bound` (beyond the budget too), `proved`, a flag `move_N` per move, and in
    `kept` the rows that may end up in a sample. `drawn` is the same for the sample of all the
    rejected, before any plan, `seen` for that of `People`, and `digest` stands for the row.
    """

    advisors: tuple[Advisor, ...]  # the audited model, then any baseline
    scope: Scope
    groups: Groups
    n_jobs: int | None = 1
    keeps_plans: bool = False  # as whole rows, in the columns `new_NAME`

    def __call__(
        self,
        rows: pd.DataFrame,
        groups: pd.DataFrame,
        first: int,
        progress: Progress | None = None,
    ) -> pd.DataFrame:
        """`first` is the position of the chunk in the whole table."""
        positions = pd.RangeIndex(first, first + len(rows))
        codes = self.groups.codes(groups)
        columns = {f"group_{number}": code.astype(np.int32) for number, code in enumerate(codes)}
        for prefix, advisor in zip(PREFIXES, self.advisors, strict=False):
            found = self._examine(advisor, rows, positions.to_numpy(), progress)
            columns |= {prefix + name: cells for name, cells in found.items()}
        return pd.DataFrame(columns, positions)

    def _examine(
        self, advisor: Advisor, table: pd.DataFrame, positions: Longs, progress: Progress | None
    ) -> dict[str, Any]:
        before, errors = advisor.space.schema.encode(table)
        readable, options = np.delete(np.arange(len(before)), list(errors)), self.scope.options
        if errors and progress:
            progress(len(errors))
        rows, like = before[readable], table.iloc[readable] if errors else table
        asked = replace(options, aim=Aim.ANY if self.scope.decide_only else Aim.CHEAPEST)
        deadline = advisor.deadline(options, len(rows), self.n_jobs)
        found = solve(advisor, rows, like, asked, n_jobs=self.n_jobs, progress=progress)

        def spread(values: np.ndarray, blank: Any) -> np.ndarray:
            cells = np.full(len(before), blank, values.dtype)
            cells[readable] = values
            return cells

        outcomes, messages = outcomes_of(found.status), np.full(len(before), None, object)
        messages[list(errors)] = list(errors.values())
        columns = {
            "outcome": spread(outcomes, Outcome.ERROR),
            "message": pd.array(messages, "string"),
            "digest": row_digests(before, positions),
        }
        if self.keeps_plans or not self.scope.decide_only:
            columns["drawn"] = spread(self._drawn(rows, outcomes, positions[readable]), None)
        if self.keeps_plans and advisor is self.advisors[0]:
            columns |= _planned_rows(advisor, found, like, spread(found.has_plan, False))
        for name, cells in policy_findings(advisor.decision, rows).items():
            is_text = cells.dtype == object
            columns[name] = pd.array(spread(cells, None), "string") if is_text else spread(cells, 0)
        if options.is_lasting:
            columns["any_outcome"] = spread(
                self._with_any(advisor, rows, found, like), Outcome.ERROR
            )
        if self.scope.decide_only:
            return columns
        cost, bound = self._costs_beyond_budget(advisor, rows, found, like, deadline)
        moves = advisor.space.moves_made(rows, found.rows)
        keys = sample_keys(positions[readable], self.scope.seed)
        return columns | {
            "seen": spread(as_seen(rows, keys, outcomes, self.scope), None),
            "cost": spread(cost, np.nan),
            "lower_bound": spread(bound, np.nan),
            "proved": spread(found.status == Status.OPTIMAL, False),
            "kept": spread(self._kept(found.rows, outcomes, positions[readable]), None),
            **{f"move_{number}": spread(made, False) for number, made in enumerate(moves.T)},
        }

    def _with_any(
        self, advisor: Advisor, rows: Floats, found: Answers, like: pd.DataFrame
    ) -> np.ndarray:
        """The outcomes if any plan counts. A lasting plan is one, so only the rest are searched."""
        outcomes = outcomes_of(found.status)
        rest = np.flatnonzero(np.isin(outcomes, (Outcome.WITHOUT_RECOURSE, Outcome.UNKNOWN)))
        asked = replace(self.scope.options.plain(), aim=Aim.ANY)
        more = solve(advisor, rows[rest], like.iloc[rest], asked, n_jobs=self.n_jobs)
        outcomes[rest] = outcomes_of(more.status)
        return outcomes

    def _costs_beyond_budget(
        self, advisor: Advisor, rows: Floats, found: Answers, like: pd.DataFrame, deadline: float
    ) -> tuple[Floats, Floats]:
        cost, bound, options = found.cost.copy(), found.lower_bound.copy(), self.scope.options
        stuck = np.flatnonzero(found.status == Status.IMPOSSIBLE)
        if options.budget is not None and len(stuck):
            unlimited, given = replace(with_little_work(options), budget=None), like.iloc[stuck]
            more = solve(
                advisor, rows[stuck], given, unlimited, deadline=deadline, n_jobs=self.n_jobs
            )
            cost[stuck] = more.cost
            beyond = np.nextafter(with_rounding(options.budget), np.inf)
            bound[stuck] = np.maximum(more.lower_bound, beyond)
        return cost, bound

    def _kept(self, after: Floats, outcomes: np.ndarray, positions: Longs) -> np.ndarray:
        """The rows with this chunk's lowest keys. No other can be among the table's lowest."""
        kept = np.full(len(after), None, object)
        for outcome in SAMPLED:
            places = np.flatnonzero(outcomes == outcome)
            order = np.argsort(sample_keys(positions[places], self.scope.seed))
            for place in places[order[: self.scope.sample]]:
                kept[place] = after[place].astype("<f8").tobytes()
        return kept

    def _drawn(self, rows: Floats, outcomes: np.ndarray, positions: Longs) -> np.ndarray:
        drawn, places = np.full(len(rows), None, object), np.flatnonzero(outcomes)
        keys = draw_keys(positions[places], self.scope.seed)
        for _, place in sorted(zip(keys, places.tolist(), strict=True))[: self.scope.sample]:
            drawn[place] = rows[place].astype("<f8").tobytes()
        return drawn


def _planned_rows(
    advisor: Advisor, found: Answers, like: pd.DataFrame, planned: np.ndarray
) -> dict[str, Any]:
    schema, columns = advisor.space.schema, {}
    rows = schema.decode(found.rows[found.has_plan], like[found.has_plan])
    for column in schema.columns:
        cells = np.full(len(planned), None, object)
        cells[planned] = rows[column.name].to_numpy(object)
        columns[f"new_{column.name}"] = pd.array(cells, "string" if column.is_text else "float64")
    return columns


def sample_keys(positions: Longs, seed: int) -> np.ndarray:
    """A distinct random key for each position, by SplitMix64. A sample is the lowest keys."""
    start = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    keys = start + positions.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
    return keys


def per_person(findings: pd.DataFrame, groups: Groups) -> pd.DataFrame:
    """The findings as users see them, with any `id` that was added to them."""
    table: dict[str, Any] = {"id": findings["id"]} if "id" in findings else {}
    for prefix in PREFIXES:
        for name in (f"{prefix}outcome", f"{prefix}any_outcome"):
            if name in findings:
                table[name] = pd.array(np.array(OUTCOME_NAMES, object)[findings[name]], "string")
        for name in ("cost", "lower_bound", "declined_by", "message"):
            if prefix + name in findings:
                table[prefix + name] = findings[prefix + name].array
    for number, one in enumerate(groups.columns):
        labels = np.array(one.labels, object)[findings[f"group_{number}"]]
        table[f"group_{one.name}"] = pd.array(labels, "string")
    return pd.DataFrame(table, findings.index)


def saved_outcomes(findings: pd.DataFrame, auditor: RowAuditor) -> pd.DataFrame:
    """For the audit's folder: all that its counts are made of, and each plan as a whole row."""
    more: dict[str, Any] = {}
    for prefix, advisor in zip(PREFIXES, auditor.advisors, strict=False):
        names = {f"move_{n}": f"uses_{move.name}" for n, move in enumerate(advisor.space.moves)}
        declines = advisor.decision.policy.knock_outs if advisor.decision.policy else ()
        names |= {f"declined_{n}": f"knock_out_{n + 1}" for n in range(len(declines))}
        for own, name in ({"proved": "proved", "score_passes": "score_passes"} | names).items():
            if prefix + own in findings:
                more[prefix + name] = findings[prefix + own].astype(np.int8)
        more[f"{prefix}digest"] = [digest.hex() for digest in findings[f"{prefix}digest"]]
    parts = per_person(findings, auditor.groups), pd.DataFrame(more, findings.index)
    table = pd.concat([*parts, findings.filter(regex="^new_")], axis=1)
    table.insert(0, "row", findings.index + 1)
    return table
