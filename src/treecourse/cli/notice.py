"""`treecourse notice`"""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any

from typer import Exit

from treecourse.cli import options
from treecourse.cli.flag_values import build_explainer, check_outputs, search_options, split_list
from treecourse.cli.options import Applicants, Reading, SearchFlags, Setup, option, switch
from treecourse.cli.terminal import ERRORS_SHOWN, ExitStatus, say
from treecourse.errors import OptionError
from treecourse.printing import counted, remark

if TYPE_CHECKING:
    import pandas as pd


class Style(StrEnum):
    US = "us"
    EU = "eu"


class AgainstName(StrEnum):
    CUTOFF = "cutoff"
    EVERYONE = "everyone"
    ALL = "all"


class Format(StrEnum):
    TEXT = "text"
    HTML = "html"
    JSON = "json"
    CASE = "case"


@dataclass(frozen=True, kw_only=True)
class AdviceFlags(SearchFlags):
    steady: bool = switch(
        "--steady/--no-steady", "Advise only what stays accepted if the person goes further.", True
    )


@dataclass(frozen=True, kw_only=True)
class Contents:
    style: Style = option(None, "eu adds what each detail alone would have done.", default=Style.US)
    field: list[str] | None = option(
        "NAME=TEXT", "A field for everyone, such as date=2026-03-01. Repeatable."
    )
    field_column: list[str] | None = option(
        "NAME=COLUMN", "A field from the table, such as name=customer. Repeatable."
    )
    reasons: int = option("K", "The most reasons; every knock-out is given.", default=4, min=1)
    against: AgainstName = option(
        None,
        "Compare with those just accepted, with every applicant, or with all accepted ones.",
        default=AgainstName.CUTOFF,
    )
    skip_doubtful: bool = switch(
        "--skip-doubtful", "Leave out a reason that may be untrue, instead of holding the notice."
    )
    score_range: str | None = option("LOW,HIGH", "Of your scale. Default: the reference's.")
    offer: str | None = option("FEATURE", "Offer the largest accepted value of this amount.")
    offer_by: str | None = option("FEATURE", "Make an offer for each value of this term.")
    template: Path | None = option("FILE", "Your own Jinja template.")


def _show_template(style: Style | None) -> None:
    if style:
        from treecourse.report.notice_layout import notice_template

        say(notice_template(None, style).source.rstrip())
        raise Exit


def command(
    setup: Setup,
    applicants: Applicants,
    reading: Reading,
    out: Path | None = option("FOLDER", "A new or empty folder to write.", "--out", "-o"),
    format: list[Format] | None = option(
        None, "What to write for each; case is for verify. Repeatable. Default: text and html."
    ),
    id: options.IdColumn = None,
    *,
    contents: Contents,
    show_template: Style | None = option(
        None, "Print a built-in template and exit.", callback=_show_template, is_eager=True
    ),
    also_model: list[Path] | None = option("FILE", "Another model that must accept. Repeatable."),
    search: AdviceFlags,
    jobs: options.Jobs = -1,
) -> None:
    """Write a notice for each rejected applicant: the reasons, the score and a way out.

    With --out, those that can be sent go in ready/, those that need a person first in held/, and
    index.csv says why. Without it, the notices are printed, and the flags go to standard error.
    """
    from treecourse.explainer import advisor_of
    from treecourse.files import new_folder
    from treecourse.report.notice_layout import notice_template
    from treecourse.runs.applicant_file import open_applicants
    from treecourse.runs.file_notices import INDEX, NoticeWriter, notice_file
    from treecourse.runs.notice_runs import NoticeOptions, checked_fields
    from treecourse.tables.writing import write_table

    check_outputs([], setup, [applicants])
    fields = checked_fields(_pairs("--field", "NAME=TEXT", contents.field))
    columns = _pairs("--field-column", "NAME=COLUMN", contents.field_column)
    kinds: tuple[str, Any, int] = contents.style.value, contents.against.value, contents.reasons
    offer = contents.offer, contents.offer_by
    asked = NoticeOptions(*kinds, _range(contents.score_range), *offer, contents.skip_doubtful)
    template = notice_template(contents.template, asked.style)
    template.compiled()
    formats = [one.value for one in format or ()] or ["text"] * (not template.is_html) + ["html"]
    if template.is_html and (out is None or "text" in formats):
        raise OptionError(f"{template.name} gives only HTML, so give --out, and no --format text.")
    if format and out is None:
        raise OptionError("--format goes with --out.")
    tally, advice = _NoticeCounts(), search_options(search)
    with nullcontext() if out is None else new_folder(out) as folder:
        explainer = build_explainer(setup, reading, also_model or (), search.replicas, search.limit)
        advisor, as_text = advisor_of(explainer), [*columns.values()]
        with open_applicants(applicants, [advisor], id, as_text, **vars(reading)) as table:
            parts = advisor, advice, asked, fields, columns, template, formats, folder
            with notice_file(NoticeWriter(*parts, id, table.n_rows, jobs), table) as frames:
                if folder is None:
                    tally.print_notices(frames)
                else:
                    write_table(tally.counting(frames), folder / INDEX)
    tally.summarise(None if out is None else out / INDEX)
    if tally.counts["error"]:
        raise Exit(ExitStatus.ROW_ERRORS)


def _pairs(flag: str, form: str, items: list[str] | None) -> dict[str, str]:
    pairs = {}
    for item in items or ():
        name, equals, value = (part.strip() for part in item.partition("="))
        if not (name and equals and value):
            raise OptionError(f"{flag} takes {form}, not {item!r:.60}.")
        if name in pairs:
            raise OptionError(f"{flag} gives {name!r} twice.")
        pairs[name] = value
    return pairs


def _range(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        low, high = map(float, split_list(text))
    except ValueError:
        raise OptionError(f"--score-range takes LOW,HIGH, as 300,850, not {text!r:.40}.") from None
    return low, high


class _NoticeCounts:
    def __init__(self) -> None:
        self.counts, self._flagged, self._errors = Counter[str](), 0, list[str]()

    def counting(self, frames: Iterable["pd.DataFrame"]) -> Iterator["pd.DataFrame"]:
        for frame in frames:
            self.counts.update(frame["status"].tolist())
            self._flagged += int(frame["flags"].notna().sum())
            errors = frame["message"].dropna().head(ERRORS_SHOWN - len(self._errors))
            self._errors += [f"Row {place + 1}: {text}" for place, text in errors.items()]
            yield frame

    def print_notices(self, frames: Iterable["pd.DataFrame"]) -> None:
        for frame in self.counting(frames):
            due = frame[frame["text"].notna()].fillna({"flags": ""})
            for place, status, flags, text in due[["status", "flags", "text"]].itertuples():
                remark(f"Row {place + 1} is {status}. {flags}".rstrip())
                say(text)

    def summarise(self, index: Path | None) -> None:
        names = "ready", "held", "accepted", "error"
        parts = ", ".join(f"{self.counts[name]:,} {name}" for name in names if self.counts[name])
        for error in self._errors:
            remark(error)
        summary = counted(self.counts.total(), "applicant") + (f": {parts}." if parts else ".")
        if index is not None:
            flagged = f" {index} gives the flags on {counted(self._flagged, 'notice')}."
            summary = f"Wrote {index.parent}. {summary}" + flagged * bool(self._flagged)
        remark(summary)
