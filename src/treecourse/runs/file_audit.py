"""Auditing a file of applicants in bounded memory, so that a killed run can go on."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from treecourse.advice.advisor import Advisor
from treecourse.advice.refitting import exact_on_rows
from treecourse.audit.findings import RowAuditor
from treecourse.audit.group_columns import named_columns
from treecourse.audit.groups import take_census
from treecourse.audit.scope import Scope
from treecourse.errors import OptionError, no_rows
from treecourse.files import FilePath
from treecourse.results.audit import Audit
from treecourse.runs.applicant_file import checked_as_a_whole, ids_of, label_rows
from treecourse.runs.audit_pack import PackOptions, packing
from treecourse.runs.audit_runs import Bands, add_up, auditor_for
from treecourse.runs.options import RunOptions
from treecourse.runs.output_lock import locked
from treecourse.runs.resumable import answered
from treecourse.search.engine import thread_count
from treecourse.tables.names import locate_columns
from treecourse.tables.reading.table import Table
from treecourse.tables.writing import STANDARD_OUTPUT, output_format, write_table

PAGE_SUFFIXES = (".html", ".htm")

_NO_PACK = PackOptions()


def audit_file(
    advisors: tuple[Advisor, ...],
    table: Table,
    scope: Scope,
    run: RunOptions,
    groups: Sequence[str] = (),
    *,
    bands: Bands = None,
    cross: bool = False,
    reports: Sequence[FilePath] = (),
    asked: PackOptions = _NO_PACK,
    rows: FilePath | None = None,
    id_column: str | None = None,
) -> Audit:
    """Write each of `reports`, as a page or as JSON by its name, and to `rows` each outcome.

    An unfinished run is kept beside the first of these files until all of them are written.
    """
    thread_count(run.jobs)
    locate_columns(list(dict.fromkeys(groups)), table.labels, table.name)
    if len(set(groups)) < len(groups):
        raise OptionError("A column is named twice with --group.")
    if not table.n_rows:
        raise no_rows(table.name)
    if rows is not None:
        output_format(rows, None, table.n_rows)
    files = [path for path in (*reports, rows) if path and path != STANDARD_OUTPUT]
    if asked.folder is not None:  # a name to keep its unfinished run under
        files.append(f"{Path(asked.folder).resolve()}.folder")
    with ExitStack() as stack:
        for name in files[1:]:  # the first is locked with its checkpoint
            stack.enter_context(locked(name))
        stack.enter_context(checked_as_a_whole(advisors[0].space, table, run.chunk_rows))
        advisors = tuple(exact_on_rows(one, table.chunks(run.chunk_rows)) for one in advisors)
        pack = stack.enter_context(packing(asked, advisors[0], table))
        chunks = table.chunks(run.chunk_rows) if groups else ()
        censuses = (take_census(named_columns(chunk, groups)) for chunk in chunks)
        auditor = auditor_for(
            advisors, scope, pack, censuses, bands=bands, cross=cross, n_jobs=run.jobs
        )
        answer = partial(_findings, replace(auditor, n_jobs=run.jobs_a_chunk), groups, id_column)
        findings = stack.enter_context(answered(table, answer, files[0] if files else None, run))
        write_people = None if rows is None else partial(_write_people, rows, id_column)
        audit = pack.finish(add_up(auditor, pack.saving(auditor, findings), write_people), auditor)
        for path in reports:
            if Path(path).suffix.lower() in PAGE_SUFFIXES:
                audit.save_html(path, title=asked.title)
            else:
                audit.save_json(path)
    return audit


def _findings(
    auditor: RowAuditor, groups: Sequence[str], id_column: str | None, rows: pd.DataFrame
) -> pd.DataFrame:
    findings = auditor(rows, named_columns(rows, groups), int(rows.index[0]))
    return findings if id_column is None else findings.assign(id=ids_of(rows, id_column))


def _write_people(path: FilePath, id_column: str | None, people: Iterator[pd.DataFrame]) -> None:
    frames = (label_rows(one, id_column, one.pop("id") if id_column else None) for one in people)
    write_table(frames, path)
