"""`treecourse demo`"""

import shlex
import textwrap
from pathlib import Path
from typing import Annotated

from typer import Argument

from treecourse.cli.options import switch
from treecourse.cli.settings import FILE_NAME, write_settings
from treecourse.cli.terminal import say
from treecourse.errors import OptionError
from treecourse.printing import remark


def command(
    folder: Annotated[Path, Argument(metavar="[FOLDER]", help="Where the files go.")] = Path(
        "treecourse-demo"
    ),
    force: bool = switch("--force", "Replace files that you have edited."),
) -> None:
    """Make a synthetic loan book and a model, advise a few applicants and audit the rest."""
    from treecourse.audit.counts import count_recourse
    from treecourse.demo import tour
    from treecourse.demo.files import edited_file, write_demo_files
    from treecourse.explainer import Explainer
    from treecourse.search.query import Status
    from treecourse.tables.reading.opening import read_table

    if not force and (path := edited_file(folder)):
        raise OptionError(
            f"{path} is not as the demo writes it. Name another folder, or give --force "
            "to replace it."
        )
    write_demo_files(folder)
    if force or not (folder / FILE_NAME).exists():
        write_demo_settings(folder)
    say(f"Wrote a synthetic loan book to {folder}. No row describes a real person.")
    say("  train.csv       past loans, and which of them defaulted")
    say("  model.json      boosted trees trained on them, in XGBoost's format")
    say("  settings.json   the settings that they were trained with")
    say("  applicants.csv  new applicants")
    say("  actions.toml    what a person can change within a year")
    say("  policy.toml     the lender's scale, cutoff, knock-out and reason codes")
    say("  treecourse.toml names these files, so that commands need not")
    remark("\nSearching. The first search after installing compiles its code, which takes a while.")

    explainer = Explainer(folder / "model.json", folder / "actions.toml", folder / "train.csv", 0)
    applicants = read_table(folder / "applicants.csv")
    plans = explainer.recourse_many(applicants)
    counts = count_recourse([Status[plan.status.upper()] for plan in plans])
    say(
        f"\nThe model rejects {counts.rejected} of {counts.rows} applicants. "
        f"It is proved that {counts.with_recourse} have a way to be accepted, "
        f"and that {counts.without_recourse} have none."
    )
    examples = tour.example_rows(plans)
    for place in examples:
        text = textwrap.indent(plans[place].describe(), "  ").strip()
        say(f"\n{applicants['id'][place]}: {text}")
    cheapest, lasting = tour.cheapest_and_lasting(folder, applicants.iloc[examples[:1]])
    who = applicants["id"][examples[0]]
    say(
        f"\nModels get retrained. Of {tour.REPLICAS} look-alikes, each fitted to a random 80% of "
        f"the past loans, {round(tour.REPLICAS * (cheapest.survival or 0))} accept {who}'s "
        "cheapest plan. This one is meant to last:"
    )
    say(f"\n{who}: {textwrap.indent(str(lasting), '  ').strip()}")
    audit = tour.write_pages(explainer, applicants.iloc[examples[:1]], folder)
    say("\nAn audit of the past loans, with a budget on effort:")
    say(f"  {audit.finding}")
    say(f"  The report:           {folder / 'report.html'}")
    say(f"  One applicant's page: {folder / 'applicant.html'}")
    who, notice = tour.write_notices(folder, applicants)
    say(f"\nUnder the policy, {who}'s notice gives these reasons:")
    for reason in notice.reasons:
        say(f"  {reason.code}  {reason.text}")
    say(f"  To print: {folder / 'notice-us.html'}, or notice-eu.html beside it")
    say(f"\n{_next_steps(folder)}")


def write_demo_settings(folder: Path) -> None:
    """Only the screen is under the policy, so that commands give the plans that the demo prints."""
    names = {"model": "model.json", "actions": "actions.toml", "reference": "train.csv"}
    files = {key: folder / name for key, name in names.items()}
    screen = {"policy": folder / "policy.toml", "applicants": folder / "applicants.csv"}
    write_settings(folder, files | {"desired": 0}, screen | {"id": "id", "offer": "loan_amount"})


def _next_steps(folder: Path) -> str:
    return (
        "To try next, perhaps after editing actions.toml or policy.toml:\n"
        f"  cd {shlex.quote(str(folder))}\n"
        "  treecourse explain applicants.csv --id id --out plans.csv\n"
        "  treecourse audit applicants.csv --group region\n"
        "  treecourse notice applicants.csv --policy policy.toml --id id --out notices\n"
        "For the loan officer's screen, run there: treecourse serve\n"
        "For your own data, start with: treecourse init TABLE"
    )
