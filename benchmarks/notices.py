"""What notices cost beside their plans, and how often the first reason outlasts a refit."""

import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import treecourse as tc
from benchmarks import datasets
from benchmarks.timing import booster, rejected, verdict
from treecourse.cli.app import run
from treecourse.demo.book import loan_book
from treecourse.demo.files import write_demo_files

NOTICES, MOST_TIMES_AS_LONG = 10_000, 5
REFITS, PEOPLE = 10, 500
FIELDS = {"date": "2026-03-01", "lender": "A Bank", "address": "1 Road", "agency": "An Agency"}
# Each column of heloc goes to the first reason that has a part of its name.
HELOC_REASONS = {
    "Outside estimate": ["External"],
    "Late payments": ["Delq", "Derog"],
    "Recent inquiries": ["Inq"],
    "Balances": ["Burden", "Balance", "Utilization"],
    "Length of history": ["MSince", "MInFile"],
    "Accounts": ["Trades"],
}


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def cost(folder: Path, count: int) -> None:
    """On the demo, whose small model makes plans cheap and so the ratio high."""
    write_demo_files(folder)
    model, actions, past, policy, table = (
        str(folder / name)
        for name in ("model.json", "actions.toml", "train.csv", "policy.toml", "rejected.csv")
    )
    ex = tc.Explainer(model, actions, past, 0, policy=policy)
    rows = rejected(ex, loan_book(5 * count, 1), count)
    rows.to_csv(table, index=False)
    ex.notices(rows.head(20), FIELDS)
    quietly = {"n_jobs": 1, "progress": False}
    command = ["notice", model, table, "--actions", actions, "--reference", past, "--desired", "0"]
    command += ["--policy", policy, "--id", "id", "--jobs", "1", "--out", str(folder / "notices")]
    command += [part for key, text in FIELDS.items() for part in ("--field", f"{key}={text}")]
    works = {
        "Steady plans": lambda: ex.recourse_many(rows, steady=True, **quietly),
        "Cheapest plans": lambda: ex.recourse_many(rows, **quietly),
        "Notices as text": lambda: [one.text() for one in ex.notices(rows, FIELDS, **quietly)],
        "The command: text and HTML files": lambda: run(command),
    }
    seconds = {name: cpu_seconds(work) for name, work in works.items()}
    ratios = {name: own / seconds["Steady plans"] for name, own in seconds.items()}
    print(f"| {len(rows):,} rejected rows | CPU seconds | To the steady plans |\n|---|---|---|")
    for name, own in seconds.items():
        print(f"| {name} | {own:.1f} | {ratios[name]:.2f} |")
    is_met = max(ratios.values()) <= MOST_TIMES_AS_LONG
    print(f"At most {MOST_TIMES_AS_LONG} times their plans: {verdict(is_met)}")


def heloc_policy(names: list[str]) -> dict:
    groups: dict[str, list[str]] = {}
    for name in names:
        text = next(t for t, parts in HELOC_REASONS.items() if any(p in name for p in parts))
        groups.setdefault(text, []).append(name)
    return {"reasons": [{"code": t, "text": t, "features": own} for t, own in groups.items()]}


def stability(folder: Path) -> None:
    """Over the people whom both the model and a refit reject."""
    data = datasets.load(folder, "heloc")
    train, test, labels, _ = data.split()
    model = booster(train, labels, 200, 5)
    models = [model, *tc.retrain(model, train, labels, REFITS)]
    print("| Reasons | Against | Same first reason | It stays among the four |\n|---|---|---|---|")
    for name, policy in (("Single features", None), ("Six groups", heloc_policy([*train]))):
        explainers = [tc.Explainer(one, data.actions, train, 0, policy=policy) for one in models]
        rows = rejected(explainers[0], test, PEOPLE)
        for against in ("cutoff", "everyone"):
            first, *refits = (_reasons(ex, rows, against) for ex in explainers)
            pairs = [(a, b) for own in refits for a, b in zip(first, own, strict=True) if a and b]
            same, kept = np.mean([(a[0] == b[0], a[0] in b) for a, b in pairs], axis=0)
            print(f"| {name} | {against} | {same:.0%} | {kept:.0%} |")


def _reasons(ex: tc.Explainer, rows: pd.DataFrame, against: str) -> list[list[tuple]]:
    notices = ex.notices(rows, against=against, steady=False, max_changes=0, progress=False)
    return [[reason.features for reason in notice.reasons] for notice in notices]


def main() -> None:
    parser = datasets.argument_parser(__doc__)
    parser.add_argument("--only", choices=["cost", "stability"])
    parser.add_argument("--notices", type=int, default=NOTICES)
    given = parser.parse_args()
    warnings.simplefilter("ignore", tc.TreecourseWarning)
    if given.only != "stability":
        with tempfile.TemporaryDirectory() as folder:
            cost(Path(folder), given.notices)
    if given.only != "cost":
        stability(given.data)


if __name__ == "__main__":
    main()
