"""The work of `treecourse audit`: a file in chunks, to a record and its outputs."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from treecourse.advice.options import SearchOptions
from treecourse.audit.assembling import assemble
from treecourse.audit.findings import RowAuditor, per_person
from treecourse.audit.groups import take_census
from treecourse.audit.record import Record, as_json
from treecourse.audit.scope import Scope
from treecourse.audit.tally import AuditTally
from treecourse.cli.audit import Outputs, Question, Running
from treecourse.cli.loading import (
    build_explainer,
    check_outputs,
    note_contradictions,
    open_applicants,
    split_list,
)
from treecourse.cli.options import Reading, Setup
from treecourse.cli.terminal import say
from treecourse.errors import OptionError
from treecourse.explainer import Explainer
from treecourse.printing import remark
from treecourse.results.audit import Audit
from treecourse.runs.audit_runs import auditor_for, named_columns, no_rows
from treecourse.runs.dask_tasks import on_cluster
from treecourse.runs.output_lock import locked
from treecourse.runs.resumable import answered, run_settings
from treecourse.search.engine import thread_count
from treecourse.tables.names import locate_columns
from treecourse.tables.reading.table import Table
from treecourse.tables.writing import STANDARD_OUTPUT, output_format, write_table

_PAGES = (".html", ".htm")


def audit_table(
    setup: Setup,
    applicants: str,
    question: Question,
    outputs: Outputs,
    running: Running,
    reading: Reading,
) -> Record:
    scope, bands, groups = _scope(question), _bands(question), question.group or []
    files = _checked_files(outputs, setup, applicants, question)
    jobs = thread_count(running.jobs)
    explainers = _explainers(setup, reading, question)
    advisors = tuple(explainer._advisor for explainer in explainers)
    with (
        open_applicants(applicants, reading, explainers[0], [outputs.id], groups) as opened,
        ExitStack() as locks,
    ):
        for name in files[1:]:  # the first is locked with its checkpoint
            locks.enter_context(locked(name))
        table = _checked_table(opened, explainers, groups, outputs)
        note_contradictions(explainers[0], table, running.chunk_rows)
        chunks = table.chunks(running.chunk_rows) if groups else ()
        censuses = (take_census(named_columns(chunk, groups)) for chunk in chunks)
        auditor = auditor_for(
            advisors, scope, censuses, bands=bands, cross=question.cross, n_jobs=jobs
        )
        worker = replace(auditor, n_jobs=1) if running.scheduler else auditor
        tally = AuditTally(scope, len(advisors))
        with (
            on_cluster(partial(_findings, worker, groups, outputs.id), running.scheduler) as answer,
            answered(
                table,
                answer,
                output=files[0] if files else None,
                settings=run_settings(setup, reading, **vars(question), id=outputs.id)
                if files
                else {},
                chunk_rows=running.chunk_rows,
                restart=running.restart,
            ) as frames,
        ):
            _add_up(frames, tally, auditor, outputs)
            record = assemble(tally, auditor)
            _write(Audit(record), outputs)
    if STANDARD_OUTPUT not in (*(outputs.out or ()), outputs.rows):
        say(Audit(record))
    if files:
        remark(f"\nWrote {', '.join(files)}.")
    return record


def _scope(asked: Question) -> Scope:
    limits = asked.budget, asked.max_changes, asked.time_limit, asked.margin, asked.max_distance
    request = SearchOptions(asked.cost.value, *limits)
    return Scope(
        request, asked.decide_only, asked.confidence, asked.small_group, asked.sample, asked.seed
    )


def _bands(question: Question) -> dict[str, list[float]]:
    bands = {}
    for item in question.bands or ():
        name, _, edges = item.rpartition("=")
        try:
            bands[name.strip()] = [float(edge) for edge in split_list(edges)]
        except ValueError:
            name = ""
        if not name:
            raise OptionError(f"--bands takes COLUMN=30,45,60, not {item!r}.")
    return bands


def _checked_files(outputs: Outputs, setup: Setup, applicants: str, asked: Question) -> list[str]:
    """The files to be written, refused now if they could not be after the long work."""
    for out in outputs.out or ():
        if out != STANDARD_OUTPUT and Path(out).suffix.lower() not in (*_PAGES, ".json"):
            raise OptionError(
                f"--out takes a name ending in .html or .json, not {out}. "
                "For a table with a row per person, give --rows."
            )
    names = [*(outputs.out or ()), *filter(None, [outputs.rows])]
    check_outputs(names, setup, [applicants], [asked.baseline, asked.baseline_actions])
    return [name for name in names if name != STANDARD_OUTPUT]


def _explainers(setup: Setup, reading: Reading, question: Question) -> list[Explainer]:
    given: dict[str, Any] = {
        "model": question.baseline,
        "actions": question.baseline_actions,
        "threshold": question.baseline_threshold,
    }
    differences = {name: value for name, value in given.items() if value is not None}
    if not differences:
        return [build_explainer(setup, reading)]
    if setup.reference == "-":
        raise OptionError("With a baseline, the reference must be a file.")
    baseline = replace(setup, **differences, rounds=None if question.baseline else setup.rounds)
    return [build_explainer(one, reading) for one in (setup, baseline)]


def _checked_table(
    table: Table, explainers: list[Explainer], groups: list[str], outputs: Outputs
) -> Table:
    columns = {one.name: one for other in explainers[::-1] for one in other.schema.columns}
    locate_columns(list(columns), table.labels, table.name)
    locate_columns(list(dict.fromkeys(groups)), table.labels, table.name)
    if len(set(groups)) < len(groups):
        raise OptionError("A column is named twice with --group.")
    if not table.n_rows:
        raise no_rows(table.name)
    if outputs.rows is not None:
        output_format(outputs.rows, None, table.n_rows)
    is_enough = len(columns) == len(explainers[0].schema.columns)
    return table if is_enough else table.knowing(columns=list(columns.values()))


def _findings(
    auditor: RowAuditor, groups: list[str], id_column: str | None, rows: pd.DataFrame
) -> pd.DataFrame:
    findings = auditor(rows, named_columns(rows, groups), int(rows.index[0]))
    if id_column is not None:
        findings["id"] = named_columns(rows, [id_column]).iloc[:, 0].astype("string")
    return findings


def _add_up(
    frames: Iterable[pd.DataFrame], tally: AuditTally, auditor: RowAuditor, outputs: Outputs
) -> None:
    def people() -> Iterator[pd.DataFrame]:
        for findings in frames:
            tally.add(findings)
            table = per_person(findings, auditor.groups)
            label = f"applicant_{outputs.id}" if outputs.id in table else outputs.id or "row"
            table.insert(0, label, findings["id"] if outputs.id else findings.index + 1)
            yield table

    if outputs.rows is not None:
        write_table(people(), outputs.rows)
    else:
        for findings in frames:
            tally.add(findings)


def _write(audit: Audit, outputs: Outputs) -> None:
    for out in outputs.out or ():
        if out == STANDARD_OUTPUT:
            say(as_json(audit._record).rstrip())
        elif Path(out).suffix.lower() in _PAGES:
            audit.save_html(out, title=outputs.title)
        else:
            audit.save_json(out)
