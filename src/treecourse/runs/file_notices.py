"""Notices for a file of applicants, in a new folder that appears whole or not at all."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from treecourse.advice.advisor import Advisor
from treecourse.advice.options import SearchOptions
from treecourse.advice.refitting import with_exact_tables
from treecourse.report.notice_layout import notice_page, notice_text
from treecourse.report.user_templates import TemplateFault, UserTemplate
from treecourse.results.notice import Notice, facts_of
from treecourse.runs.applicant_file import checked_as_a_whole, file_stems, ids_of, label_rows
from treecourse.runs.notice_runs import NoticeOptions, notice_many
from treecourse.runs.options import RunOptions
from treecourse.runs.resumable import answered
from treecourse.tables.reading.table import Table

INDEX = "index.csv"
_ROWS_AT_A_TIME = 2000  # whose notices are in memory together


@dataclass(frozen=True)
class NoticeWriter:
    """From a piece of the table to its lines of the index.

    What can be sent goes in "ready" and "held", and the lender's own records in "data" and "cases".
    Without a folder, the lines hold each notice's `text` instead.
    """

    advisor: Advisor
    search: SearchOptions
    asked: NoticeOptions
    fields: Mapping[str, str]
    columns: Mapping[str, str]
    template: UserTemplate
    formats: Sequence[str]
    folder: Path | None
    id_column: str | None
    n_rows: int  # of the whole table
    n_jobs: int

    def __call__(self, rows: pd.DataFrame) -> pd.DataFrame:
        asked = self.search, self.asked, self.fields, self.columns, self.n_jobs, False
        notices = with_exact_tables(self.advisor, notice_many, self.advisor, rows, *asked)
        lines, results = notices.to_frame(), list[str | None]()
        stems = file_stems(rows, self.id_column, self.n_rows)
        for position, stem, notice in zip(rows.index, stems, notices, strict=True):
            try:
                is_due = notice.status in ("ready", "held")
                results.append(self._written(notice, stem) if is_due else None)
            except TemplateFault as error:
                lines.loc[position, ["status", "message"]] = "error", str(error)
                results.append(None)
        lines.insert(1, "file" if self.folder else "text", pd.array(results, "string"))
        return label_rows(lines, self.id_column, ids_of(rows, self.id_column))

    def _written(self, notice: Notice, stem: str) -> str:
        facts = facts_of(notice)
        if self.folder is None:
            return notice_text(self.template, facts)
        makers: dict[str, tuple[str, Callable[[], str]]] = {
            "text": (f"{notice.status}/{stem}.txt", lambda: notice_text(self.template, facts)),
            "html": (f"{notice.status}/{stem}.html", lambda: notice_page(self.template, facts)),
            "json": (f"data/{stem}.json", lambda: json.dumps(notice.to_dict()) + "\n"),
        }
        texts = {makers[one][0]: makers[one][1]() for one in self.formats if one in makers}
        for name, text in texts.items():
            self._place(name).write_bytes(text.encode(errors="replace"))
        if "case" in self.formats:
            notice.save(self._place(f"cases/{stem}.json"))
        return next(iter(texts), f"cases/{stem}.json")

    def _place(self, name: str) -> Path:
        assert self.folder is not None
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        return path


@contextmanager
def notice_file(writer: NoticeWriter, table: Table) -> Iterator[Iterator[pd.DataFrame]]:
    """Yield the lines of the index. Each piece's notices are written as its lines are asked for."""
    with (
        checked_as_a_whole(writer.advisor.space, table, _ROWS_AT_A_TIME),
        answered(table, writer, None, RunOptions({}, chunk_rows=_ROWS_AT_A_TIME)) as frames,
    ):
        yield frames
