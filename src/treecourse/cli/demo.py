"""`treecourse demo`"""

import shlex
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from treecourse.cli.terminal import say
from treecourse.errors import OptionError
from treecourse.printing import remark

if TYPE_CHECKING:
    import pandas as pd

    from treecourse.explainer import Explainer
    from treecourse.results.batch import Plans


def command(
    folder: Annotated[Path, Argument(metavar="[FOLDER]", help="Where the files go.")] = Path(
        "treecourse-demo"
    ),
    force: Annotated[bool, Option("--force", help="Replace files that you have edited.")] = False,
) -> None:
    """Make a synthetic loan book and a model, advise a few applicants and audit the rest."""
    from treecourse.demo.files import write_demo_files
    from treecourse.explainer import Explainer
    from treecourse.tables.reading.opening import read_table

    if not force:
        _refuse_losing_edits(folder)
    write_demo_files(folder)
    say(f"Wrote a synthetic loan book to {folder}. No row describes a real person.")
    say("  train.csv       past loans, and which of them defaulted")
    say("  model.json      boosted trees trained on them, in XGBoost's format")
    say("  applicants.csv  new applicants")
    say("  actions.toml    what a person can change within a year")
    remark("\nSearching. The first search after installing compiles its code, which takes a while.")

    explainer = Explainer(folder / "model.json", folder / "actions.toml", folder / "train.csv", 0)
    applicants = read_table(folder / "applicants.csv")
    plans = explainer.recourse_many(applicants)
    counts = plans.counts
    say(
        f"\nThe model rejects {len(plans) - counts['accepted']} of {len(plans)} applicants. "
        f"It is proved that {counts['optimal'] + counts['feasible']} have a way to be accepted, "
        f"and that {counts['impossible']} have none."
    )
    for place in _examples(plans):
        first, _, rest = plans[place].describe().partition("\n")
        say(f"\n{applicants['id'][place]}: {first}\n{textwrap.indent(rest, '  ')}")
    _write_reports(explainer, applicants.iloc[_examples(plans)[:1]], folder)
    say(f"\n{_next_steps(folder)}")


def _write_reports(explainer: "Explainer", applicant: "pd.DataFrame", folder: Path) -> None:
    from treecourse.tables.reading.opening import read_table

    past = read_table(folder / "train.csv")
    audit = explainer.audit(past, ["region", "age"], bands={"age": [30, 40, 50]})
    audit.save_html(folder / "report.html")
    report = explainer.report(applicant, name=applicant["id"].item())
    report.save_html(folder / "applicant.html")
    say("\nAn audit of the past loans, with a budget on effort:")
    say(f"  {audit.finding}")
    say(f"  The report:           {folder / 'report.html'}")
    say(f"  One applicant's page: {folder / 'applicant.html'}")


def _refuse_losing_edits(folder: Path) -> None:
    from treecourse.demo.files import demo_files
    from treecourse.files import file_errors

    for name, text in demo_files().items():
        with file_errors("read", path := folder / name):
            if path.is_file() and path.read_bytes() != text.encode():
                raise OptionError(
                    f"{path} is not as the demo writes it. Name another folder, or give --force "
                    "to replace it."
                )


def _examples(plans: "Plans") -> list[int]:
    """A short plan, one that waits, and an impossible case that only just fails."""
    solved = [place for place, plan in enumerate(plans) if plan.status == "optimal"]
    stuck = [place for place, plan in enumerate(plans) if plan.status == "impossible"]
    short = [place for place in solved if plans[place].n_changes == 2]
    waiting = [place for place in solved if plans[place].wait_months and place not in short]
    stuck.sort(key=lambda place: -(plans[place].probability or 0))
    return [*short[:1], *sorted(waiting, key=lambda place: plans[place].n_changes)[:1], *stuck[:1]]


def _next_steps(folder: Path) -> str:
    inputs = "model.json applicants.csv --actions actions.toml --reference train.csv --desired 0"
    return (
        "To try next, perhaps after editing actions.toml:\n"
        f"  cd {shlex.quote(str(folder))}\n"
        f"  treecourse explain {inputs} --id id --out plans.csv\n"
        f"  treecourse audit {inputs} --group region\n"
        "For your own data, start with: treecourse init TABLE"
    )
