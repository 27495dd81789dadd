"""`treecourse report`"""

from pathlib import Path

from typer import Exit, Option

from treecourse.cli import options
from treecourse.cli.flag_values import build_explainer, check_outputs, search_options
from treecourse.cli.options import Applicants, Reading, SearchFlags, Setup, option
from treecourse.cli.terminal import say
from treecourse.errors import OptionError
from treecourse.printing import remark


def _show_template(wanted: bool) -> None:
    if wanted:
        from treecourse.report.user_templates import built_in_source

        say(built_in_source("letter.txt").rstrip())
        raise Exit


def command(
    setup: Setup,
    applicants: Applicants,
    reading: Reading,
    applicant: str | None = option("WHO", "A value of --id, or else a row number from 1."),
    id: options.IdColumn = None,
    name: str | None = option("TEXT", "What to call them. Default: their id."),
    out: str | None = option("FILE", "Write the page, as HTML.", "--out", "-o"),
    letter: str | None = option("FILE", "Write the letter, as text."),
    template: Path | None = option("FILE", "Your own Jinja template for it."),
    show_template: bool = Option(
        False,
        "--show-template",
        callback=_show_template,
        is_eager=True,
        help="Print the built-in template and exit.",
    ),
    plans: int = option("K", "The most plans to give.", default=3, min=1, max=100),
    reasons: int = option("K", "The most reasons to give.", default=4, min=1),
    *,
    search: SearchFlags,
) -> None:
    """Write one applicant's page and letter: the decision, its reasons and the ways out.

    Without --out or --letter, prints the letter. For a whole portfolio, see: treecourse audit
    """
    from treecourse.explainer import advisor_of
    from treecourse.files import write_text
    from treecourse.runs.applicant_file import find_applicant, open_applicants

    if out is not None and not out.lower().endswith((".html", ".htm")):
        raise OptionError(f"--out takes a name ending in .html, not {out}.")
    check_outputs([out, letter], setup, [applicants], [template])
    explainer = build_explainer(setup, reading, replicas=search.replicas, limits=search.limit)
    with open_applicants(applicants, [advisor_of(explainer)], id, **vars(reading)) as table:
        row = find_applicant(table, id, applicant)
    report = explainer.report(
        row,
        **search_options(search).to_dict(),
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
