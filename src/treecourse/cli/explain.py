"""`treecourse explain`"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

from typer import Exit

from treecourse.cli import options
from treecourse.cli.flag_values import build_explainer, check_outputs, run_options, search_options
from treecourse.cli.options import Applicants, Reading, RunFlags, SearchFlags, Setup, option, switch
from treecourse.cli.terminal import ERRORS_SHOWN, ExitStatus, say
from treecourse.printing import counted, remark

if TYPE_CHECKING:
    import pandas as pd


class Method(StrEnum):
    EXACT = "exact"
    COACH = "coach"
    COACH_ONCE = "coach-once"
    COACH_ARBITRARY = "coach-arbitrary"


@dataclass(frozen=True, kw_only=True)
class PlanSearchFlags(SearchFlags):
    method: Method = option(
        None, "coach copies a plan from a real accepted applicant.", default=Method.EXACT
    )


@dataclass(frozen=True, kw_only=True)
class Details:
    """What to give for each applicant, besides the plan."""

    id: options.IdColumn = None
    alternatives: int = option(
        "K", "Give the K cheapest plans over different features.", default=1, min=1, max=100
    )
    safe_ranges: bool | None = switch(
        "--safe-ranges/--no-safe-ranges",
        "Give the range in which each step works. Default: when printing up to 20.",
        default=None,
    )
    why_not: bool | None = switch(
        "--why-not/--no-why-not",
        "Say what blocks an impossible case. Default: when printing up to 20.",
        default=None,
    )
    save_cases: Path | None = option("FOLDER", "Save each rejected case, to verify later.")
    proofs: bool = switch("--proofs", "Save each case with its proof, which reveals the trees.")


def command(
    setup: Setup,
    applicants: Applicants,
    search: PlanSearchFlags,
    details: Details,
    reading: Reading,
    out: str | None = option("FILE", "Write a table of plans; - for stdout.", "--out", "-o"),
    format: str | None = option(
        "NAME",
        "csv, csv-semicolon (decimal commas), tsv, xlsx, parquet or jsonl. Default: by name.",
    ),
    also_model: list[Path] | None = option("FILE", "Another model that must accept. Repeatable."),
    *,
    running: RunFlags,
) -> None:
    """Find each rejected applicant's cheapest plan, or prove that there is none.

    Prints the plans in plain words, or with --out writes one row per applicant. A run that writes
    to a file and is stopped goes on where it was when the same command is given again.
    """
    from treecourse.explainer import advisor_of
    from treecourse.runs.applicant_file import open_applicants
    from treecourse.runs.file_plans import plan_file
    from treecourse.tables.writing import STANDARD_OUTPUT, output_format, write_table

    out = STANDARD_OUTPUT if format and out is None else out
    check_outputs([out], setup, [applicants], also_model or ())
    output_format(out or STANDARD_OUTPUT, format)
    asked, tally = search_options(search), StatusCounts()
    cases = details.save_cases and str(details.save_cases.resolve())
    given = {**vars(search), **vars(details), "save_cases": cases, "also_model": also_model}
    run = run_options(running, setup, reading, **given)
    advisor = advisor_of(
        build_explainer(setup, reading, also_model or (), search.replicas, search.limit)
    )
    with open_applicants(applicants, [advisor], details.id, **vars(reading)) as table:
        output_format(out or STANDARD_OUTPUT, format, table.n_rows)
        with plan_file(advisor, table, asked, run, out, **vars(details)) as frames:
            if out is None:
                tally.print_words(frames)
            else:
                write_table(tally.counting(frames), out, format=format)
    tally.summarise(out)
    if tally.counts["error"]:
        raise Exit(ExitStatus.ROW_ERRORS)


class StatusCounts:
    """Counts the statuses of results as they pass."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._errors: list[str] = []

    def counting(self, frames: Iterable["pd.DataFrame"]) -> Iterator["pd.DataFrame"]:
        for frame in frames:
            self.counts.update(frame["status"].value_counts().to_dict())
            if "message" in frame:
                messages = frame["message"][frame["status"] == "error"]
                for position, message in messages[: ERRORS_SHOWN - len(self._errors)].items():
                    self._errors.append(f"Row {position + 1}: {message}")
            yield frame

    def print_words(self, frames: Iterable["pd.DataFrame"]) -> None:
        """One applicant after another, with room around those that take several lines."""
        previous = ""
        for frame in self.counting(frames):
            for text in frame["text"]:
                if previous and "\n" in previous + text:
                    say()
                say(text)
                previous = text

    def summarise(self, out: str | None) -> None:
        from treecourse.results.batch import STATUS_NAMES

        total = self.counts.total()
        parts = [f"{self.counts[name]:,} {name}" for name in STATUS_NAMES if self.counts[name]]
        summary = counted(total, "applicant") + (f": {', '.join(parts)}." if parts else ".")
        for error in self._errors:
            remark(error)
        if out not in (None, "-"):
            remark(f"Wrote {out}. {summary}")
        elif total != 1:
            remark("\n" * (out is None and total > 0) + summary)
