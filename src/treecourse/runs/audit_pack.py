"""What makes an audit evidence: its date, last time's audit and plans, and the folder."""

import datetime
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from treecourse.advice.advisor import Advisor
from treecourse.audit.assembling import assemble
from treecourse.audit.counts import Outcome
from treecourse.audit.differences import with_differences
from treecourse.audit.findings import RowAuditor, saved_outcomes
from treecourse.audit.record import Honoured, Record, is_edited, read_record, sealed
from treecourse.audit.since import with_previous
from treecourse.audit.tally import AuditTally
from treecourse.errors import DataError, OptionError
from treecourse.files import FilePath, file_digest, file_errors, new_folder, write_text
from treecourse.models.pipelines.probe import disputes_collected
from treecourse.notes import muted, warn
from treecourse.results.audit import Audit, record_of
from treecourse.runs.advice_runs import plan_many
from treecourse.runs.issued_plans import count_honoured
from treecourse.tables.writing import append_csv
from treecourse.verifier.audits.folder import FIGURES, MOST_PROOFS, OUTCOMES, PROOFS, REPORT, SUMS


@dataclass(frozen=True)
class PackOptions:
    """As the user gave them. None of them changes anyone's outcome."""

    date: Any = None
    previous: Any = None
    plans: Any = None
    issued_to: Any = None
    folder: FilePath | None = None
    title: str = "Recourse audit"


@dataclass(frozen=True)
class Pack:
    date: str
    previous: Record | None
    honoured: Honoured | None
    folder: Path | None  # the temporary one
    title: str

    def saving(self, auditor: RowAuditor, chunks: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        """The chunks of findings, whose outcomes are written to any folder as they pass."""
        if self.folder is None:
            yield from chunks
            return
        with file_errors("write", OUTCOMES), open(self.folder / OUTCOMES, "wb") as file:
            for findings in chunks:
                append_csv(saved_outcomes(findings, auditor), file)
                yield findings

    def finish(self, tally: AuditTally, auditor: RowAuditor, people: Any = None) -> Audit:
        record = assemble(tally, auditor)
        record = record.model_copy(update={"date": self.date, "honoured": self.honoured})
        if self.previous is not None:
            record = with_previous(record, self.previous, auditor.advisors[0].decision)
            record = with_differences(record)
        audit = Audit(sealed(record), people)
        if (folder := self.folder) is not None:
            audit.save_json(folder / FIGURES)
            audit.save_html(folder / REPORT, title=self.title)
            _write_proofs(folder / PROOFS, tally, auditor)
            files = sorted(path for path in folder.rglob("*") if path.is_file())
            sums = (f"{file_digest(one)}  {one.relative_to(folder).as_posix()}\n" for one in files)
            write_text(folder / SUMS, "".join(sums))
        return audit


@contextmanager
def packing(asked: PackOptions, advisor: Advisor, applicants: Any) -> Iterator[Pack]:
    """All that can be refused is refused first. A folder appears only once the block has ended."""
    date, previous, plans = _checked_date(asked.date), asked.previous, asked.plans
    if isinstance(previous, str | os.PathLike):
        is_folder = os.path.isdir(previous)
        plans = previous if is_folder and plans is None else plans
        previous = read_record(Path(previous, FIGURES) if is_folder else previous)
    elif isinstance(previous, Audit):
        previous = record_of(previous)
    elif previous is not None:
        kind = type(previous).__name__
        raise OptionError(f"previous takes an Audit, or its JSON file or folder, not a {kind}.")
    if previous is not None and is_edited(previous):
        raise DataError("The previous audit was edited after it was saved; verify says where.")
    if previous is not None and (previous.date or "") > date:
        warn(f"The previous audit is dated {previous.date}, which is after this one.")
    if plans is None and asked.issued_to is not None:
        raise OptionError("issued_to (--issued-to) goes with last time's plans.")
    if not isinstance(asked.folder, str | os.PathLike | None):
        raise OptionError(f"folder takes the path of a new folder, not {asked.folder!r:.40}.")
    with ExitStack() as stack:
        folder = None if asked.folder is None else stack.enter_context(new_folder(asked.folder))
        honoured = None
        if plans is not None:
            honoured = count_honoured(advisor, plans, asked.issued_to, applicants)
        yield Pack(date, previous, honoured, folder, asked.title)


def _checked_date(date: Any) -> str:
    try:
        text = date.isoformat()[:10] if isinstance(date, datetime.date) else date
        return str(datetime.date.today() if date is None else datetime.date.fromisoformat(text))
    except (TypeError, ValueError):
        raise OptionError(f"date takes a day such as 2026-03-31, not {date!r:.40}.") from None


def _write_proofs(folder: Path, tally: AuditTally, auditor: RowAuditor) -> None:
    """A case file for each of the first people drawn. The unknown have nothing to prove."""
    advisor, options = auditor.advisors[0], auditor.scope.options
    people = [one for one in tally.models[0].drawn[:MOST_PROOFS] if one.outcome != Outcome.UNKNOWN]
    folder.mkdir()
    if people:
        rows = advisor.space.schema.decode(np.array([one.values for one in people]))
        with muted(), disputes_collected():  # the audit has dealt with both
            plans = plan_many(advisor, rows, options, auditor.n_jobs, False)
        for person, plan in zip(people, plans, strict=True):
            if plan.status == "error":  # a label that the model never saw is not kept
                warn(f"Row {person.position + 1} is left out of the proofs: {plan.message}")
            else:
                plan.save(folder / f"row-{person.position + 1}.json", proof=True)
