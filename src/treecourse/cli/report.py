"""`treecourse report`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from treecourse.cli import options
from treecourse.cli.options import Applicants, CostName, Reading, Setup
from treecourse.cli.terminal import say
from treecourse.errors import DataError, OptionError
from treecourse.printing import remark

if TYPE_CHECKING:
    import pandas as pd

    from treecourse.tables.reading.table import Table


def _show_template(wanted: bool) -> None:
    if wanted:
        from treecourse.report.letter import default_template

        say(default_template().rstrip())
        raise Exit


def command(
    setup: Setup,
    applicants: Applicants,
    reading: Reading,
    applicant: Annotated[
        str | None,
        Option("--applicant", metavar="WHO", help="A value of --id, or else a row number from 1."),
    ] = None,
    id: options.IdColumn = None,
    name: Annotated[
        str | None, Option("--name", metavar="TEXT", help="What to call them. Default: their id.")
    ] = None,
    out: Annotated[
        str | None, Option("--out", "-o", metavar="FILE", help="Write the page, as HTML.")
    ] = None,
    letter: Annotated[
        str | None, Option("--letter", metavar="FILE", help="Write the letter, as text.")
    ] = None,
    template: Annotated[
        Path | None, Option("--template", metavar="FILE", help="Your own Jinja template for it.")
    ] = None,
    show_template: Annotated[
        bool,
        Option(
            "--show-template",
            callback=_show_template,
            is_eager=True,
            help="Print the built-in template and exit.",
        ),
    ] = False,
    plans: Annotated[
        int, Option("--plans", metavar="K", min=1, max=100, help="The most plans to give.")
    ] = 3,
    reasons: Annotated[
        int, Option("--reasons", metavar="K", min=1, help="The most reasons to give.")
    ] = 4,
    cost: options.Cost = CostName.PERCENTILE,
    budget: options.Budget = None,
    max_changes: options.MaxChanges = None,
    time_limit: options.TimeLimit = 10.0,
    margin: options.Margin = 0.0,
    max_distance: options.MaxDistance = None,
) -> None:
    """Write one applicant's page and letter: the decision, its reasons and the ways out.

    Without --out or --letter, prints the letter. For a whole portfolio, see: treecourse audit
    """
    from treecourse.cli.loading import build_explainer, check_outputs, open_applicants
    from treecourse.files import write_text
    from treecourse.tables.names import locate_columns

    if out is not None and not out.lower().endswith((".html", ".htm")):
        raise OptionError(f"--out takes a name ending in .html, not {out}.")
    check_outputs([out, letter], setup, [applicants], [template])
    explainer = build_explainer(setup, reading)
    with open_applicants(applicants, reading, explainer, [id]) as table:
        locate_columns(explainer.schema.names, table.labels, table.name)
        row = _by_id(table, id, applicant) if id and applicant else _by_number(table, applicant)
    report = explainer.report(
        row,
        cost.value,
        budget,
        max_changes,
        time_limit,
        margin=margin,
        max_distance=max_distance,
        name=name or (applicant if id else None),
        plans=plans,
        reasons=reasons,
    )
    text = report.letter(template)
    if out is not None:
        report.save_html(out)
    if letter not in (None, "-"):
        write_text(str(letter), text)
    elif letter or out is None:
        say(text.rstrip())
    if written := [path for path in (out, letter) if path not in (None, "-")]:
        remark(f"Wrote {', '.join(map(str, written))}.")


def _by_number(table: "Table", wanted: str | None) -> "pd.DataFrame":
    if not table.n_rows:
        raise DataError(f"There are no applicants in {table.name}.")
    if wanted is None and table.n_rows > 1:
        raise OptionError(f"{table.name} has {table.n_rows:,} rows. Choose one with --applicant.")
    text = (wanted or "1").strip()
    if not (text.isdecimal() and len(text) < 19 and 1 <= int(text) <= table.n_rows):
        raise OptionError(
            f"Without --id, --applicant is a row number from 1 to {table.n_rows}, not {wanted!r}."
        )
    return next(table.chunks(1, int(text) - 1))


def _by_id(table: "Table", column: str, wanted: str) -> "pd.DataFrame":
    from treecourse.tables.names import locate_columns

    [place] = locate_columns([column], table.labels, table.name)
    found, count = None, 0
    for chunk in table.chunks(options.CHUNK_ROWS):
        matches = chunk[chunk.iloc[:, place].astype("string").str.strip().isin([wanted.strip()])]
        found, count = matches if len(matches) else found, count + len(matches)
    if found is None or count > 1:
        many = f"{count:,} rows of {table.name} have" if count else f"No row of {table.name} has"
        raise DataError(f"{many} the {column} {wanted!r}.")
    return found
