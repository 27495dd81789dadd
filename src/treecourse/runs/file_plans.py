"""Plans for a file of applicants, with alternatives and saved cases, as a table or in words."""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from treecourse.advice.advisor import Advisor
from treecourse.advice.options import SearchOptions
from treecourse.advice.refitting import exact_on_rows
from treecourse.errors import OptionError
from treecourse.files import FilePath, file_errors
from treecourse.report.plan_text import alternative_text
from treecourse.results.batch import Plans
from treecourse.results.plan import Plan
from treecourse.runs.advice_runs import plan_alternatives, plan_many
from treecourse.runs.applicant_file import checked_as_a_whole, file_stems, ids_of, label_rows
from treecourse.runs.options import RunOptions
from treecourse.runs.resumable import answered
from treecourse.tables.names import tidy
from treecourse.tables.reading.table import Table

_MOST_TOLD_IN_FULL = 20
_ALTERNATIVE_TYPES = {"status": "string", "cost": "float64", "plan": "string"}


@contextmanager
def plan_file(
    advisor: Advisor,
    table: Table,
    options: SearchOptions,
    run: RunOptions,
    output: FilePath | None,
    *,
    id: str | None = None,
    alternatives: int = 1,
    safe_ranges: bool | None = None,
    why_not: bool | None = None,
    save_cases: Path | None = None,
    proofs: bool = False,
) -> Iterator[Iterator[pd.DataFrame]]:
    """Yield the frames to write to `output` inside the block, with a row for each applicant.

    Without an output they hold a `status` and a `text`, and for a short table `safe_ranges` and
    `why_not` are on by default.
    """
    if run.scheduler is not None and save_cases is not None:
        raise OptionError("--save-cases writes on this machine, so it cannot go with --scheduler.")
    if proofs and save_cases is None:
        raise OptionError("--proofs goes with --save-cases FOLDER.")
    if alternatives > 1 and options.method != "exact":
        raise OptionError("--alternatives goes with the exact search, not with --method coach.")
    in_full = output is None and table.n_rows <= _MOST_TOLD_IN_FULL
    asked = {"safe_ranges": safe_ranges, "why_not": why_not}
    shown = {name: in_full if given is None else given for name, given in asked.items()}
    advisor = exact_on_rows(advisor, table.chunks(run.chunk_rows))
    planner = _PiecePlanner(
        advisor,
        options,
        run.jobs_a_chunk,
        id,
        alternatives,
        shown,
        save_cases,
        proofs,
        table.n_rows,
    )
    with (
        checked_as_a_whole(advisor.space, table, run.chunk_rows),
        answered(table, planner.words if output is None else planner.table, output, run) as frames,
    ):
        yield frames


@dataclass(frozen=True)
class _PiecePlanner:
    """From a piece of the table to its results, here or on a cluster."""

    advisor: Advisor
    options: SearchOptions
    n_jobs: int
    id_column: str | None
    n_plans: int
    shown: dict[str, bool]
    case_folder: Path | None
    proofs: bool
    n_rows: int  # of the whole table

    def table(self, rows: pd.DataFrame) -> pd.DataFrame:
        plans = plan_many(self.advisor, rows, self.options, self.n_jobs, False)
        results = plans.to_frame(**self.shown, distance=self.options.max_distance is not None)
        more = self._alternative_columns(rows, plans)
        if self.case_folder is not None:
            more["case"] = pd.array(self._save_cases(self.case_folder, rows, plans), "string")
        results = pd.concat([results, pd.DataFrame(more, rows.index)], axis=1)
        return label_rows(results, self.id_column, ids_of(rows, self.id_column))

    def words(self, rows: pd.DataFrame) -> pd.DataFrame:
        plans, texts = plan_many(self.advisor, rows, self.options, self.n_jobs, False), []
        if self.case_folder is not None:
            self._save_cases(self.case_folder, rows, plans)
        steady = self.n_rows <= _MOST_TOLD_IN_FULL
        for place, (plan, own) in enumerate(zip(plans, self._ids(rows), strict=True)):
            text = plan.describe(**self.shown, steady=steady)
            lines = [f"{own or f'Row {rows.index[place] + 1}'}: {text}"]
            for number, other in enumerate(self._alternatives(rows, place, plan), 2):
                data = other.to_dict(safe_ranges=self.shown["safe_ranges"], steady=steady)
                lines.append(alternative_text(data, number))
            texts.append(textwrap.indent("\n".join(lines), "  ").strip())
        return pd.DataFrame({"status": [plan.status for plan in plans], "text": texts})

    def _ids(self, rows: pd.DataFrame) -> list[str]:
        ids = ids_of(rows, self.id_column)
        return [""] * len(rows) if ids is None else [tidy(own) for own in ids.fillna("")]

    def _alternatives(self, rows: pd.DataFrame, place: int, plan: Plan) -> list[Plan]:
        if self.n_plans == 1 or not plan.has_plan:
            return []
        found = plan_alternatives(self.advisor, rows.iloc[[place]], self.options, self.n_plans)
        others = [other for other in found if other.changes.keys() != plan.changes.keys()]
        return others[: self.n_plans - 1]

    def _alternative_columns(self, rows: pd.DataFrame, plans: Plans) -> dict[str, Any]:
        numbers = range(2, self.n_plans + 1)
        types = _ALTERNATIVE_TYPES | ({"survival": "float64"} if self.advisor.replicas else {})
        kinds = {f"{name}_{n}": kind for n in numbers for name, kind in types.items()}
        cells: dict[str, list[Any]] = {name: [None] * len(rows) for name in kinds}
        for place, plan in enumerate(plans if numbers else ()):
            for number, other in enumerate(self._alternatives(rows, place, plan), 2):
                cells[f"status_{number}"][place] = other.status
                cells[f"cost_{number}"][place] = other.cost
                cells[f"plan_{number}"][place] = "; ".join(other.steps) or None
                if self.advisor.replicas:
                    cells[f"survival_{number}"][place] = other.survival
        return {name: pd.array(cells[name], kind) for name, kind in kinds.items()}

    def _save_cases(self, folder: Path, rows: pd.DataFrame, plans: Plans) -> list[str | None]:
        names = list[str | None]()
        with file_errors("write", folder):
            folder.mkdir(parents=True, exist_ok=True)
        for stem, plan in zip(file_stems(rows, self.id_column, self.n_rows), plans, strict=True):
            names.append(None if plan.status in ("accepted", "error") else f"{stem}.json")
            if name := names[-1]:
                plan.save(folder / name, proof=self.proofs)
        return names
