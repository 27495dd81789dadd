"""What the demo shows of its loan book: a few telling applicants, an audit, pages and notices."""

from pathlib import Path

import pandas as pd

from treecourse.demo.book import TARGET
from treecourse.demo.training import FEATURES, look_alike
from treecourse.explainer import Explainer
from treecourse.learn.retraining.recipes import with_text_as_categories
from treecourse.report.notice_facts import STYLES
from treecourse.results.audit import Audit
from treecourse.results.batch import Plans
from treecourse.results.notice import Notice
from treecourse.results.plan import Plan
from treecourse.runs.retraining_runs import retrain
from treecourse.tables.reading.opening import read_table

REPLICAS = 20
_FIELDS = {
    "date": "1 March 2026",
    "lender": "Example Bank",
    "address": "1 Example Street, Exampletown",
    "contact": "decisions@example.org",
    "agency": "the Example Authority, 2 Example Street, Exampletown",
}


def example_rows(plans: Plans) -> list[int]:
    """A short plan, one that waits, and an impossible case that only just fails."""
    solved = [place for place, plan in enumerate(plans) if plan.status == "optimal"]
    stuck = [place for place, plan in enumerate(plans) if plan.status == "impossible"]
    short = [place for place in solved if plans[place].n_changes == 2]
    waiting = [place for place in solved if plans[place].wait_months and place not in short]
    stuck.sort(key=lambda place: -(plans[place].probability or 0))
    return [*short[:1], *sorted(waiting, key=lambda place: plans[place].n_changes)[:1], *stuck[:1]]


def cheapest_and_lasting(folder: Path, applicant: pd.DataFrame) -> tuple[Plan, Plan]:
    past = read_table(folder / "train.csv")
    X = with_text_as_categories(past[list(FEATURES)])
    replicas = retrain(look_alike(), X, past[TARGET], REPLICAS)
    explainer = Explainer(
        folder / "model.json", folder / "actions.toml", past, 0, replicas=replicas
    )
    return explainer.recourse(applicant), explainer.recourse(applicant, steady=True, survival=0.8)


def write_notices(folder: Path, applicants: pd.DataFrame) -> tuple[str, Notice]:
    """Write notice-us.html and notice-eu.html for someone with a knock-out, reasons and a plan."""
    files = folder / "model.json", folder / "actions.toml", folder / "train.csv"
    explainer = Explainer(*files, 0, policy=folder / "policy.toml")
    place = next(
        place
        for place, one in enumerate(explainer.notices(applicants, progress=False))
        if one.plan.has_plan and len(one.reasons) > 1 and one.reasons[0].is_knock_out
    )
    row, who = applicants.iloc[[place]], applicants["id"].iloc[place]
    for style in STYLES:
        fields = _FIELDS | {"reference": who}
        notice = explainer.notice(row, fields, style=style, offer="loan_amount")
        notice.save_html(folder / f"notice-{style}.html")
    return who, notice


def write_pages(explainer: Explainer, applicant: pd.DataFrame, folder: Path) -> Audit:
    """Write report.html, which audits the past loans, and applicant.html."""
    past = read_table(folder / "train.csv")
    audit = explainer.audit(past, ["region", "age"], bands={"age": [30, 40, 50]})
    audit.save_html(folder / "report.html")
    explainer.report(applicant, name=applicant["id"].item()).save_html(folder / "applicant.html")
    return audit
