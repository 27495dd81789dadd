"""`treecourse judge`"""

from typing import Annotated

from typer import Argument, Exit

from treecourse.cli import options
from treecourse.cli.flag_values import build_explainer, check_outputs, steady_of
from treecourse.cli.options import Applicants, Reading, SearchFlags, Setup, option
from treecourse.cli.terminal import ERRORS_SHOWN, ExitStatus, say
from treecourse.errors import OptionError
from treecourse.printing import remark


def command(
    setup: Setup,
    applicants: Applicants,
    edited: Annotated[
        str, Argument(metavar="EDITED", help="The applicants' rows as some advice would have them.")
    ],
    reading: Reading,
    id: str | None = option("COLUMN", "Says whose each edited row is. Default: by order."),
    cost: options.Cost = SearchFlags.cost,
    time_limit: options.TimeLimit = SearchFlags.time_limit,
    limit: options.Limit = None,
    steady: options.Steady = False,
    steady_within: options.SteadyWithin = None,
    out: str | None = option("FILE", "Write the figures as JSON.", "--out", "-o"),
    rows: str | None = option("FILE", "Write a table with each row's verdict."),
    jobs: options.Jobs = -1,
) -> None:
    """Measure another tool's advice: does it work, is it allowed, and what does it cost?"""
    from treecourse.explainer import advisor_of
    from treecourse.runs.applicant_file import ids_of, label_rows, open_applicants
    from treecourse.tables.writing import STANDARD_OUTPUT, output_format, write_table

    if out is not None and not out.lower().endswith(".json"):
        raise OptionError(
            f"--out takes a name ending in .json, not {out}. For a table, use --rows."
        )
    if rows is not None:
        output_format(rows)
    check_outputs([out, rows], setup, [applicants, edited])
    explainer, tables = build_explainer(setup, reading, limits=limit), []
    for path in (applicants, edited):
        with open_applicants(path, [advisor_of(explainer)], id, **vars(reading)) as table:
            tables.append(table.whole())
    judgement = explainer.judge(
        tables[0],
        tables[1],
        cost.value,
        time_limit,
        on=id,
        steady=steady_of(steady, steady_within),
        n_jobs=jobs,
    )
    if out is not None:
        judgement.save_json(out)
    if rows is not None:
        write_table(label_rows(judgement.to_frame(), id, ids_of(tables[1], id)), rows)
    if rows != STANDARD_OUTPUT:
        say(judgement)
    if judgement.summary["errors"]:
        for name, table in zip(("Applicant", "Edited"), tables, strict=True):
            for row, message in list(explainer.schema.encode(table).errors.items())[:ERRORS_SHOWN]:
                remark(f"{name} row {row + 1}: {message}")
        raise Exit(ExitStatus.ROW_ERRORS)
