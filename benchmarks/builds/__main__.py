"""Whether each build gets in, how soon, what is proved, and whether the lender accepts it."""

import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

import treecourse as tc
from benchmarks import datasets
from benchmarks.builds import hmeq, south_german, taiwan
from benchmarks.builds.bare import bare_problem
from benchmarks.builds.build import Build
from benchmarks.timing import count_proved, verdict

TABLES = {"hmeq": hmeq.BUILDS, "south_german": south_german.BUILDS, "taiwan": taiwan.BUILDS}
ROWS, MOST_SECONDS, MOST_TIMES_AS_LONG = 100, 10, 3


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    began = time.process_time()
    return work(), time.process_time() - began


def searched(explainer: tc.Explainer, rows: pd.DataFrame) -> tuple[Any, float]:
    """The plans, and CPU milliseconds for each row that needed a search."""
    explainer.recourse_many(rows[:2], time_limit=0.1)  # loads the compiled search
    plans, seconds = timed(lambda: explainer.recourse_many(rows, n_jobs=1, progress=False))
    return plans, 1000 * seconds / sum(plan.status != "accepted" for plan in plans)


def measure(build: Build, actions: tc.Actions, train: pd.DataFrame, test: pd.DataFrame) -> dict:
    try:
        explainer, seconds = timed(lambda: build.explainer(actions, train))
    except tc.TreecourseError as error:
        print(f"Refused: {error}")
        return {}
    accepted = build.accepts(test)
    rows = test[~accepted].head(ROWS)
    plans, ours = searched(explainer, rows)
    planned = plans.rows[[plan.has_plan for plan in plans]].astype(train.dtypes)
    found = {
        "build s": seconds,
        "misjudged": (explainer.accepts(test) != accepted).sum(),
        "rows": len(rows),
        "proved": count_proved(plans),
        "plans": len(planned),
        "rejected": (~build.accepts(planned)).sum(),
        "ms a row": ours,
    }
    if bare := bare_problem(build, actions, train, rows):
        plans, theirs = searched(*bare)
        count = sum(plan.has_plan for plan in plans)
        found |= {"bare plans": count, "bare ms": theirs, "ratio": ours / theirs}
    return found


def report(results: pd.DataFrame) -> None:
    print(results.round(2).convert_dtypes().to_string())
    total = results.sum().astype(int)
    print(f"{results.rows.count()} of {len(results)} builds get in.")
    print(f"{total.proved} of {total.rows} answers are proved.")
    print(f"{total.misjudged} test rows get another verdict than the lender's.")
    print(f"The lender rejects {total.rejected} of {total.plans}: {verdict(not total.rejected)}")
    print(f"Built in under {MOST_SECONDS} s: {verdict(results['build s'].max() < MOST_SECONDS)}")
    if "ratio" in results:
        is_met = results.ratio.max() <= MOST_TIMES_AS_LONG
        print(f"At most {MOST_TIMES_AS_LONG} times as long as bare: {verdict(is_met)}")


def main() -> None:
    parser = datasets.argument_parser(__doc__)
    parser.add_argument("--only", default="", help="run the builds with this text in their name")
    arguments, results = parser.parse_args(), {}
    warnings.simplefilter("ignore")
    for table, builds in TABLES.items():
        data = datasets.load(arguments.data, table)
        as_text = dict.fromkeys(data.X.select_dtypes("category"), "str")
        train, test, labels, _ = data.split()
        train, test = train.astype(as_text), test.astype(as_text)
        for fit in builds:
            if arguments.only in (name := f"{table}.{fit.__name__}"):
                with tempfile.TemporaryDirectory() as folder:
                    build = fit(train, labels, Path(folder))
                    results[name] = measure(build, data.actions, train, test)
    report(pd.DataFrame(results.values(), list(results)))


if __name__ == "__main__":
    main()
