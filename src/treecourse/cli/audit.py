"""`treecourse audit`"""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from treecourse.cli import options
from treecourse.cli.options import Applicants, CostName, Reading, Setup
from treecourse.cli.terminal import ExitStatus
from treecourse.printing import remark


class Measure(StrEnum):
    REJECTED = "rejected"
    RATIO = "ratio"


@dataclass(frozen=True, kw_only=True)
class Question:
    """Everything that the figures depend on, besides the files."""

    group: Annotated[
        list[str] | None,
        Option("--group", "-g", metavar="COLUMN", help="Compare this column's groups. Repeatable."),
    ] = None
    bands: Annotated[
        list[str] | None,
        Option(
            "--bands",
            metavar="COLUMN=30,45,...",
            help="Where to cut a numeric group column. Default: at its quartiles. Repeatable.",
        ),
    ] = None
    cross: Annotated[
        bool, Option("--cross", help="Also compare the combinations of the group columns.")
    ] = False
    cost: options.Cost = CostName.MAX_PERCENTILE
    budget: Annotated[
        float,
        Option("--budget", metavar="COST", help="The most a plan may cost; inf for no limit."),
    ] = 0.3
    max_changes: options.MaxChanges = None
    time_limit: options.TimeLimit = 10.0
    margin: options.Margin = 0.0
    max_distance: options.MaxDistance = None
    decide_only: Annotated[
        bool, Option("--decide-only", help="Only decide who has recourse, which is much faster.")
    ] = False
    baseline: Annotated[
        Path | None,
        Option("--baseline", metavar="MODEL", help="Compare with this model on the same people."),
    ] = None
    baseline_actions: Annotated[
        Path | None,
        Option("--baseline-actions", metavar="FILE", help="Its action file. Default: --actions."),
    ] = None
    baseline_threshold: Annotated[
        float | None,
        Option("--baseline-threshold", metavar="P", help="Its cutoff. Default: --threshold."),
    ] = None
    confidence: Annotated[
        float, Option("--confidence", metavar="P", help="The level of the intervals.")
    ] = 0.95
    small_group: Annotated[
        int, Option("--small-group", metavar="N", help="Flag groups with fewer rejected people.")
    ] = 30
    sample: Annotated[
        int,
        Option("--sample", metavar="N", help="People examined for realism and blocking limits."),
    ] = 1000
    seed: Annotated[int, Option("--seed", metavar="N", help="Decides who is in that sample.")] = 0


@dataclass(frozen=True, kw_only=True)
class Outputs:
    out: Annotated[
        list[str] | None,
        Option(
            "--out",
            "-o",
            metavar="FILE",
            help="The report (.html) or the figures (.json; - for stdout). Repeatable.",
        ),
    ] = None
    rows: Annotated[
        str | None, Option("--rows", metavar="FILE", help="Write a table of each person's outcome.")
    ] = None
    id: options.IdColumn = None
    title: Annotated[str, Option("--title", metavar="TEXT", help="The report's heading.")] = (
        "Recourse audit"
    )


@dataclass(frozen=True, kw_only=True)
class Running:
    jobs: options.Jobs = -1
    scheduler: options.Scheduler = None
    chunk_rows: options.ChunkRows = options.CHUNK_ROWS
    restart: options.Restart = False


def command(
    setup: Setup,
    applicants: Applicants,
    question: Question,
    outputs: Outputs,
    running: Running,
    reading: Reading,
    min_recourse: Annotated[
        float | None,
        Option("--min-recourse", metavar="SHARE", help="Exit with 1 if fewer have recourse."),
    ] = None,
    max_gap: Annotated[
        float | None,
        Option("--max-gap", metavar="SHARE", help="Exit with 1 if two groups differ by more."),
    ] = None,
    gate_on: Annotated[
        Measure,
        Option("--gate-on", help="What the gates read: the share of the rejected, or the ratio."),
    ] = Measure.REJECTED,
    skip_small: Annotated[
        bool, Option("--skip-small", help="Leave small groups out of --max-gap.")
    ] = False,
) -> None:
    """Prove who among the rejected has a way out and who has none, overall and by group.

    A run that writes to a file and is stopped goes on where it was when the same command is given
    again. The gates count unknown and unreadable rows against the model.
    """
    from treecourse.audit.counts import MEASURES
    from treecourse.audit.gates import Gates
    from treecourse.cli.auditing import audit_table
    from treecourse.errors import OptionError

    gates = Gates(min_recourse, max_gap, MEASURES[gate_on == Measure.RATIO], skip_small)
    if max_gap is not None and not question.group:
        raise OptionError("--max-gap compares groups. Name a column with --group.")
    record = audit_table(setup, applicants, question, outputs, running, reading)
    failures = gates.failures(record)
    for failure in failures:
        remark(f"Failed: {failure}")
    if failures:
        raise Exit(ExitStatus.CHECK_FAILED)
    if min_recourse is not None or max_gap is not None:
        remark("Every gate is passed.")
    if record.summary.errors or (record.baseline and record.baseline.summary.errors):
        raise Exit(ExitStatus.ROW_ERRORS)
