"""`treecourse explain`"""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from treecourse.cli import options
from treecourse.cli.options import Applicants, CostName, Reading, Setup
from treecourse.cli.terminal import ExitStatus
from treecourse.errors import OptionError


class Method(StrEnum):
    EXACT = "exact"
    COACH = "coach"
    COACH_ONCE = "coach-once"
    COACH_ARBITRARY = "coach-arbitrary"


@dataclass(frozen=True, kw_only=True)
class Search:
    """The arguments of `Explainer.recourse`."""

    cost: options.Cost = CostName.PERCENTILE
    budget: options.Budget = None
    max_changes: options.MaxChanges = None
    time_limit: options.TimeLimit = 10.0
    margin: options.Margin = 0.0
    max_distance: options.MaxDistance = None
    method: Annotated[
        Method, Option("--method", help="coach copies a plan from a real accepted applicant.")
    ] = Method.EXACT


@dataclass(frozen=True, kw_only=True)
class Details:
    """What to give for each applicant, besides the plan."""

    id: options.IdColumn = None
    alternatives: Annotated[
        int,
        Option(
            "--alternatives",
            metavar="K",
            min=1,
            max=100,
            help="Give the K cheapest plans over different features.",
        ),
    ] = 1
    safe_ranges: Annotated[
        bool | None,
        Option(
            "--safe-ranges/--no-safe-ranges",
            help="Give the range in which each step works. Default: when printing up to 20.",
        ),
    ] = None
    why_not: Annotated[
        bool | None,
        Option(
            "--why-not/--no-why-not",
            help="Say what blocks an impossible case. Default: when printing up to 20.",
        ),
    ] = None
    save_cases: Annotated[
        Path | None,
        Option("--save-cases", metavar="FOLDER", help="Save each rejected case, to verify later."),
    ] = None


def command(
    setup: Setup,
    applicants: Applicants,
    search: Search,
    details: Details,
    reading: Reading,
    out: Annotated[
        str | None,
        Option("--out", "-o", metavar="FILE", help="Write a table of plans; - for stdout."),
    ] = None,
    format: options.OutputFormat = None,
    also_model: Annotated[
        list[Path] | None,
        Option("--also-model", metavar="FILE", help="Another model that must accept. Repeatable."),
    ] = None,
    jobs: options.Jobs = -1,
    scheduler: options.Scheduler = None,
    chunk_rows: options.ChunkRows = options.CHUNK_ROWS,
    restart: options.Restart = False,
) -> None:
    """Find each rejected applicant's cheapest plan, or prove that there is none.

    Prints the plans in plain words, or with --out writes one row per applicant. A run that writes
    to a file and is stopped goes on where it was when the same command is given again.
    """
    from treecourse.cli.advising import Adviser, StatusCounts
    from treecourse.cli.loading import (
        build_explainer,
        check_outputs,
        note_contradictions,
        open_applicants,
    )
    from treecourse.runs.dask_tasks import on_cluster
    from treecourse.runs.resumable import answered, run_settings
    from treecourse.tables.writing import STANDARD_OUTPUT, output_format, write_table

    out = STANDARD_OUTPUT if format and out is None else out
    _check(search, details, scheduler)
    check_outputs([out], setup, [applicants], also_model or ())
    output_format(out or STANDARD_OUTPUT, format)
    explainer, tally = build_explainer(setup, reading, also_model or ()), StatusCounts()
    with open_applicants(applicants, reading, explainer, [details.id]) as table:
        output_format(out or STANDARD_OUTPUT, format, table.n_rows)
        threads = jobs if scheduler is None else 1  # a cluster brings its own
        adviser = Adviser(explainer, search, details, threads, table, in_words=out is None)
        note_contradictions(explainer, table, chunk_rows)
        cases = details.save_cases and str(details.save_cases.resolve())
        given = {**vars(search), **vars(details), "save_cases": cases, "also_model": also_model}
        settings = {} if out is None else run_settings(setup, reading, **given)
        with (
            on_cluster(adviser.words if out is None else adviser.table, scheduler) as answer,
            answered(
                table, answer, output=out, settings=settings, chunk_rows=chunk_rows, restart=restart
            ) as frames,
        ):
            if out is None:
                tally.print_words(frames)
            else:
                write_table(tally.counting(frames), out, format=format)
    tally.summarise(out)
    if tally.counts["error"]:
        raise Exit(ExitStatus.ROW_ERRORS)


def _check(search: Search, details: Details, scheduler: str | None) -> None:
    if scheduler is not None and details.save_cases is not None:
        raise OptionError("--save-cases writes on this machine, so it cannot go with --scheduler.")
    if details.alternatives > 1 and search.method != Method.EXACT:
        raise OptionError("--alternatives goes with the exact search, not with --method coach.")
