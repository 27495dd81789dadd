"""`treecourse what-if`"""

from treecourse.cli import options
from treecourse.cli.flag_values import build_explainer, check_outputs, search_options
from treecourse.cli.options import Applicants, Reading, SearchFlags, Setup, option, switch
from treecourse.cli.terminal import say
from treecourse.errors import OptionError
from treecourse.printing import printable, remark


def command(
    setup: Setup,
    applicants: Applicants,
    reading: Reading,
    applicant: str | None = option("WHO", "A value of --id, or else a row number from 1."),
    id: options.IdColumn = None,
    changes: list[str] | None = option(
        "NAME=VALUE", "Change their row first; derived features follow. Repeatable.", "--set"
    ),
    offers: str | None = option("FEATURE", "Give the largest accepted value of this amount."),
    by: str | None = option("FEATURE", "Give one offer for each value of this term."),
    each_alone: bool = switch(
        "--each-alone", "Give the nearest value at which each feature alone changes the decision."
    ),
    out: str | None = option("FILE", "Write the answer as a table; - for stdout.", "--out", "-o"),
    *,
    search: SearchFlags,
) -> None:
    """Answer the next question about one applicant: another row, an offer, or each feature alone.

    Without --offers or --each-alone, gives the cheapest plan from the changed row.
    """
    from treecourse.advice.options import SearchOptions
    from treecourse.explainer import advisor_of
    from treecourse.runs.applicant_file import find_applicant, open_applicants
    from treecourse.runs.what_if_runs import changed_row
    from treecourse.tables.writing import STANDARD_OUTPUT, output_format, write_table

    asked = search_options(search)
    if by and not offers:
        raise OptionError("--by goes with --offers, which names the amount.")
    if each_alone and (offers or search.limit):
        raise OptionError("--each-alone is not advice, so it goes without --offers and --limit.")
    if (offers or each_alone) and asked != SearchOptions():
        raise OptionError("Of the flags for plans, only --limit applies to --offers.")
    check_outputs([out], setup, [applicants])
    output_format(out or STANDARD_OUTPUT)
    edits = _edits(changes or [])
    ex = build_explainer(setup, reading, replicas=search.replicas, limits=search.limit)
    with open_applicants(applicants, [advisor_of(ex)], id, **vars(reading)) as table:
        row = changed_row(advisor_of(ex), find_applicant(table, id, applicant), edits)
    if offers:
        answer = ex.offers(row, offers, by).reset_index(drop=by is None)
    elif each_alone:
        answer = ex.each_alone(row).reset_index()
        answer["levels"] = ["; ".join(map(str, levels)) for levels in answer["levels"]]
        answer = answer.astype(dict.fromkeys(("value", "nearest", "below", "above"), "string"))
    elif out is None:
        return say(ex.recourse(row, **asked.to_dict()).describe())
    else:
        answer = ex.recourse_many(row.to_frame().T, **asked.to_dict()).to_frame()
    if out is None:
        return say(printable("\n".join(answer["text"])))
    write_table(answer, out)
    if out != STANDARD_OUTPUT:
        remark(f"Wrote {out}.")


def _edits(items: list[str]) -> dict[str, str]:
    edits = {}
    for item in items:
        name, _, value = (part.strip() for part in item.partition("="))
        if not name or "=" not in item or name in edits:
            raise OptionError(f"--set takes NAME=VALUE, once for each name, not {item!r}.")
        edits[name] = value
    return edits
