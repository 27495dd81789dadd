"""`treecourse audit`"""

from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any

from typer import Exit

from treecourse.cli import options
from treecourse.cli.flag_values import (
    build_explainer,
    check_outputs,
    run_options,
    search_options,
    split_list,
)
from treecourse.cli.options import Applicants, Reading, RunFlags, SearchFlags, Setup, option, switch
from treecourse.cli.terminal import ExitStatus, say
from treecourse.errors import OptionError
from treecourse.printing import remark

if TYPE_CHECKING:
    from treecourse.explainer import Explainer


class GateMeasure(StrEnum):
    REJECTED = "rejected"
    RATIO = "ratio"


@dataclass(frozen=True, kw_only=True)
class GroupFlags:
    group: list[str] | None = option(
        "COLUMN", "Compare this column's groups. Repeatable.", "--group", "-g"
    )
    bands: list[str] | None = option(
        "COLUMN=30,45,...",
        "Where to cut a numeric group column. Default: at its quartiles. Repeatable.",
    )
    cross: bool = switch("--cross", "Also compare the combinations of the group columns.")


@dataclass(frozen=True, kw_only=True)
class AuditFlags(SearchFlags, GroupFlags):
    """Everything that the figures depend on, besides the files."""

    cost: options.Cost = options.CostName.MAX_PERCENTILE
    budget: float = option("COST", "The most a plan may cost; inf for no limit.", default=0.3)
    decide_only: bool = switch(
        "--decide-only", "Only decide who has recourse, which is much faster."
    )
    baseline: Path | None = option("MODEL", "Compare with this model on the same people.")
    baseline_actions: Path | None = option("FILE", "Its action file. Default: --actions.")
    baseline_threshold: float | None = option("P", "Its cutoff. Default: --threshold.")
    baseline_policy: Path | None = option("FILE", "Its policy. Default: --policy.")
    baseline_replicas: list[Path] | None = option("PATH", "Its replicas, for --survival.")
    confidence: float = option("P", "The level of the intervals.", default=0.95)
    small_group: int = option("N", "Flag groups with fewer rejected people.", default=30)
    sample: int = option("N", "The most people in any seeded sample.", default=1000)
    seed: int = option("N", "Decides who is in that sample.", default=0)


@dataclass(frozen=True, kw_only=True)
class LastTime:
    previous: Path | None = option("PATH", "Last time's audit to compare with: its JSON or folder.")
    plans: Path | None = option("TABLE", "Last time's plans: count those that are still honoured.")
    issued_to: Path | None = option("TABLE", "The applicants of those plans. Default: today's.")


@dataclass(frozen=True, kw_only=True)
class Outputs:
    out: list[str] | None = option(
        "FILE",
        "The report (.html) or the figures (.json; - for stdout). Repeatable.",
        "--out",
        "-o",
    )
    rows: str | None = option("FILE", "Write a table of each person's outcome.")
    folder: Path | None = option(
        "FOLDER", "Write the report, the JSON, the outcomes and a sample of proofs, for verify."
    )
    date: str | None = option("YYYY-MM-DD", "The audit's date. Default: today.")
    id: options.IdColumn = None
    title: str = option("TEXT", "The report's heading.", default="Recourse audit")


def command(
    setup: Setup,
    applicants: Applicants,
    asked: AuditFlags,
    last_time: LastTime,
    outputs: Outputs,
    running: RunFlags,
    reading: Reading,
    min_recourse: float | None = option("SHARE", "Exit with 1 if fewer have recourse."),
    max_gap: float | None = option("SHARE", "Exit with 1 if two groups differ by more."),
    min_impact_ratio: float | None = option(
        "RATIO", "Exit with 1 if a group is accepted at less of the best group's rate."
    ),
    gate_on: GateMeasure = option(
        None,
        "What the gates read: the share of the rejected, or the ratio.",
        default=GateMeasure.REJECTED,
    ),
    skip_small: bool = switch("--skip-small", "Leave small groups out of the gates."),
) -> None:
    """Prove who among the rejected has a way out and who has none, overall and by group.

    A run that writes to a file and is stopped goes on where it was when the same command is given
    again. The gates count unknown and unreadable rows against the model.
    """
    from treecourse.audit.counts import MEASURES
    from treecourse.audit.gates import Gates
    from treecourse.audit.record import as_json
    from treecourse.audit.scope import Scope
    from treecourse.explainer import advisor_of
    from treecourse.results.audit import record_of
    from treecourse.runs.applicant_file import open_applicants
    from treecourse.runs.audit_pack import PackOptions
    from treecourse.runs.file_audit import PAGE_SUFFIXES, audit_file

    measure = MEASURES[gate_on == GateMeasure.RATIO]
    gates = Gates(min_recourse, max_gap, measure, skip_small, min_impact_ratio)
    for flag, value in (("--max-gap", max_gap), ("--min-impact-ratio", min_impact_ratio)):
        if value is not None and not asked.group:
            raise OptionError(f"{flag} compares groups. Name a column with --group.")
    statistics = asked.confidence, asked.small_group, asked.sample, asked.seed
    scope = Scope(search_options(asked), asked.decide_only, *statistics)
    bands, groups, outs = _bands(asked), asked.group or [], outputs.out or []
    reports = [out for out in outs if out != "-"]
    for out in reports:
        if Path(out).suffix.lower() not in (*PAGE_SUFFIXES, ".json"):
            raise OptionError(
                f"--out takes a name ending in .html or .json, not {out}. "
                "For a table with a row per person, give --rows."
            )
    names = [*outs, *filter(None, [outputs.rows])]
    baseline_files = asked.baseline, asked.baseline_actions, asked.baseline_policy
    check_outputs(names, setup, [applicants], [*baseline_files, *vars(last_time).values()])
    if (folder := outputs.folder) and any(
        Path(name).resolve().is_relative_to(folder.resolve()) for name in names if name != "-"
    ):
        raise OptionError("--out and --rows cannot write into --folder, which verify checks whole.")
    pack = PackOptions(outputs.date, **vars(last_time), folder=folder, title=outputs.title)
    own = {"id": outputs.id} | ({"folder": True} if folder else {})
    advisors = tuple(map(advisor_of, _explainers(setup, reading, asked)))
    with open_applicants(applicants, advisors, outputs.id, needed=groups, **vars(reading)) as table:
        audit = audit_file(
            advisors,
            table,
            scope,
            run_options(running, setup, reading, **vars(asked), **own),
            groups,
            bands=bands,
            cross=asked.cross,
            reports=reports,
            asked=pack,
            rows=outputs.rows,
            id_column=outputs.id,
        )
    record = record_of(audit)
    if outputs.rows != "-":
        say(as_json(record).rstrip() if "-" in outs else audit)
    if files := [name for name in names if name != "-"] + [str(folder)] * bool(folder):
        remark(f"\nWrote {', '.join(files)}.")

    failures = gates.failures(record)
    for failure in failures:
        remark(f"Failed: {failure}")
    if failures:
        raise Exit(ExitStatus.CHECK_FAILED)
    if any(gate is not None for gate in (min_recourse, max_gap, min_impact_ratio)):
        remark("Every gate is passed.")
    if record.summary.errors or (record.baseline and record.baseline.summary.errors):
        raise Exit(ExitStatus.ROW_ERRORS)


def _bands(asked: AuditFlags) -> dict[str, list[float]]:
    bands = {}
    for item in asked.bands or ():
        name, _, edges = item.rpartition("=")
        try:
            bands[name.strip()] = [float(edge) for edge in split_list(edges)]
        except ValueError:
            name = ""
        if not name:
            raise OptionError(f"--bands takes COLUMN=30,45,60, not {item!r}.")
    return bands


def _explainers(setup: Setup, reading: Reading, asked: AuditFlags) -> list["Explainer"]:
    given: dict[str, Any] = {
        "model": asked.baseline,
        "actions": asked.baseline_actions,
        "threshold": asked.baseline_threshold,
        "policy": asked.baseline_policy,
    }
    differences = {name: value for name, value in given.items() if value is not None}
    if (asked.replicas or asked.baseline_replicas) and not asked.survival:
        raise OptionError("An audit reads replicas only for --survival. Give that too.")
    if not differences:
        if asked.baseline_replicas:
            raise OptionError("--baseline-replicas goes with --baseline.")
        return [build_explainer(setup, reading, replicas=asked.replicas, limits=asked.limit)]
    earlier = asked.baseline_replicas or (None if asked.baseline else asked.replicas)
    if asked.survival and asked.baseline and not earlier:
        raise OptionError("With --survival, the baseline needs its own --baseline-replicas.")
    if setup.reference == "-":
        raise OptionError("With a baseline, the reference must be a file.")
    baseline = replace(setup, **differences, rounds=None if asked.baseline else setup.rounds)
    both = (setup, asked.replicas), (baseline, earlier)
    return [
        build_explainer(one, reading, replicas=replicas, limits=asked.limit)
        for one, replicas in both
    ]
