"""The work of `treecourse explain`: from a piece of the table to its rows of results."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator
from enum import Enum
from typing import Any

import pandas as pd

from treecourse.cli.explain import Details, Search
from treecourse.cli.terminal import say
from treecourse.explainer import Explainer
from treecourse.files import file_errors
from treecourse.printing import counted, remark
from treecourse.results.batch import STATUS_NAMES, Plans
from treecourse.results.plan import Plan
from treecourse.tables.names import locate_columns, tidy
from treecourse.tables.reading.table import Table
from treecourse.tables.writing import STANDARD_OUTPUT

_A_FEW = 20
_ERRORS_SHOWN = 3
_ALTERNATIVE_COLUMNS = {"status": "string", "cost": "float64", "plan": "string"}


class Adviser:
    def __init__(
        self,
        explainer: Explainer,
        search: Search,
        details: Details,
        jobs: int,
        table: Table,
        in_words: bool,
    ) -> None:
        self._explainer, self._details, self._jobs = explainer, details, jobs
        self._search: dict[str, Any] = {
            key: value.value if isinstance(value, Enum) else value
            for key, value in vars(search).items()
        }
        self._shown = {
            name: in_words and table.n_rows <= _A_FEW if given is None else given
            for name, given in (("safe_ranges", details.safe_ranges), ("why_not", details.why_not))
        }
        locate_columns(explainer.schema.names, table.labels, table.name)
        self._id_place = None
        if details.id is not None:
            [self._id_place] = locate_columns([details.id], table.labels, table.name)
        self._digits = len(str(table.n_rows))

    def table(self, rows: pd.DataFrame) -> pd.DataFrame:
        plans = self._plans(rows)
        results = plans.to_frame(**self._shown, distance=self._search["max_distance"] is not None)
        more = self._alternative_columns(rows, plans)
        if self._details.save_cases is not None:
            more["case"] = pd.array(self._save_cases(rows, plans), "string")
        results = pd.concat([results, pd.DataFrame(more, rows.index)], axis=1)
        if self._id_place is None:
            results.insert(0, "row", rows.index + 1)
        else:
            name = self._details.id
            label = f"applicant_{name}" if name in results else name
            results.insert(0, label, rows.iloc[:, self._id_place].astype("string"))
        return results

    def words(self, rows: pd.DataFrame) -> pd.DataFrame:
        plans, texts = self._plans(rows), []
        if self._details.save_cases is not None:
            self._save_cases(rows, plans)
        for place, (plan, own) in enumerate(zip(plans, self._ids(rows), strict=True)):
            lines = [f"{own or f'Row {rows.index[place] + 1}'}: {plan.describe(**self._shown)}"]
            for number, other in enumerate(self._alternatives(rows, place, plan), 2):
                lines.append(_alternative_text(number, other, self._shown["safe_ranges"]))
            texts.append("\n".join(lines))
        return pd.DataFrame({"status": [plan.status for plan in plans], "text": texts})

    def _plans(self, rows: pd.DataFrame) -> Plans:
        return self._explainer.recourse_many(
            rows, **self._search, n_jobs=self._jobs, progress=False
        )

    def _ids(self, rows: pd.DataFrame) -> list[str]:
        if self._id_place is None:
            return [""] * len(rows)
        return [tidy(own) for own in rows.iloc[:, self._id_place].fillna("")]

    def _alternatives(self, rows: pd.DataFrame, place: int, plan: Plan) -> list[Plan]:
        count = self._details.alternatives
        if count == 1 or not plan.has_plan:
            return []
        search = {key: value for key, value in self._search.items() if key != "method"}
        found = self._explainer.alternatives(rows.iloc[[place]], count, **search)
        return [other for other in found if other.changes.keys() != plan.changes.keys()][
            : count - 1
        ]

    def _alternative_columns(self, rows: pd.DataFrame, plans: Plans) -> dict[str, Any]:
        numbers = range(2, self._details.alternatives + 1)
        cells: dict[tuple[int, str], list[Any]] = {
            (number, name): [None] * len(rows)
            for number in numbers
            for name in _ALTERNATIVE_COLUMNS
        }
        for place, plan in enumerate(plans if numbers else ()):
            for number, other in enumerate(self._alternatives(rows, place, plan), 2):
                cells[number, "status"][place] = other.status
                cells[number, "cost"][place] = other.cost
                cells[number, "plan"][place] = "; ".join(other.steps) or None
        return {
            f"{name}_{number}": pd.array(column, _ALTERNATIVE_COLUMNS[name])
            for (number, name), column in cells.items()
        }

    def _save_cases(self, rows: pd.DataFrame, plans: Plans) -> list[str | None]:
        """Each name starts with the row's number, so that no two ids can claim one file."""
        folder, names = self._details.save_cases, list[str | None]()
        assert folder is not None
        with file_errors("write", folder):
            folder.mkdir(parents=True, exist_ok=True)
        for position, own, plan in zip(rows.index, self._ids(rows), plans, strict=True):
            parts = [f"{position + 1:0{self._digits}}", *re.findall("[A-Za-z0-9]+", own[:60])]
            is_rejected = plan.status not in ("accepted", "error")
            names.append("-".join(parts) + ".json" if is_rejected else None)
            if name := names[-1]:
                plan.save(folder / name)
        return names


def _alternative_text(number: int, plan: Plan, with_ranges: bool) -> str:
    if not plan.has_plan:
        return "The search for another plan ran out of time."
    _, body = plan.describe(safe_ranges=with_ranges, why_not=False).split("\n", 1)
    proof = "" if plan.status == "optimal" else ", not proved the next cheapest"
    return f"Or plan {number}{proof}:\n{body}"


class StatusCounts:
    """Counts the statuses of results as they pass."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._errors: list[str] = []

    def counting(self, frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for frame in frames:
            self.counts.update(frame["status"].value_counts().to_dict())
            if "message" in frame:
                messages = frame["message"][frame["status"] == "error"]
                for position, message in messages[: _ERRORS_SHOWN - len(self._errors)].items():
                    self._errors.append(f"Row {position + 1}: {message}")
            yield frame

    def print_words(self, frames: Iterable[pd.DataFrame]) -> None:
        """One applicant after another, with room around those that take several lines."""
        previous = ""
        for frame in self.counting(frames):
            for text in frame["text"]:
                first, _, rest = text.partition("\n")
                if previous and "\n" in previous + text:
                    say()
                say(f"{first}\n{textwrap.indent(rest, '  ')}".rstrip())
                previous = text

    def summarise(self, out: str | None) -> None:
        total = self.counts.total()
        parts = [f"{self.counts[name]:,} {name}" for name in STATUS_NAMES if self.counts[name]]
        summary = counted(total, "applicant") + (f": {', '.join(parts)}." if parts else ".")
        for error in self._errors:
            remark(error)
        if out not in (None, STANDARD_OUTPUT):
            remark(f"Wrote {out}. {summary}")
        elif total != 1:
            remark("\n" * (out is None and total > 0) + summary)
