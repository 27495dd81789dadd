"""The public API and the command beside release 0.1, with XGBoost 300 x 6 on one thread.

python -m benchmarks.latency --data FOLDER [--against COMMIT] [--only recourse letter ...]

Each source tree runs in a process of its own. They take turns, so that a busy machine slows both,
and their answers are compared. Times are CPU time, the best of a few turns.
"""

import json
import math
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from unittest.mock import patch

import pandas as pd
from xgboost import XGBClassifier

import treecourse as tc
from benchmarks import datasets
from benchmarks.timing import booster, rejected, timed, verdict

ROOT = Path(__file__).parents[1]
TUNED_ON = 200  # the first rejected rows, which are left out
TIMES_FASTER = {"recourse": 3, "recourse_many": 3, "letter": 3, "start": 1, "compile": 1}
TIMES_PREDICT = 15  # for the full audit


@cache
def loaded(folder: Path, name: str, from_file: bool = False) -> tuple:
    """The explainer, its model, and the rows to answer."""
    warnings.simplefilter("ignore")
    data, model = datasets.load(folder / "tables", name), XGBClassifier(n_jobs=1)
    model.load_model(path := folder / f"{name}.json")
    X, X_test, _, _ = data.split()
    ex = tc.Explainer(path if from_file else model, data.actions, X, desired=0)
    if name == "taiwan":
        return ex, model, datasets.portfolio(data.X, 100_000)
    return ex, model, rejected(ex, X_test, len(X_test))[TUNED_ON:]


def one_by_one(folder: Path, from_file: bool = False) -> tuple:
    ex, _, table = loaded(folder, "heloc", from_file)
    rows = [row for _, row in table[:300].iterrows()]
    seconds, plans = timed(lambda: list(map(ex.recourse, rows)))
    return seconds / len(rows), [(plan.status, plan.cost, plan.steps) for plan in plans]


def from_a_file(folder: Path) -> tuple:
    """With no model object, there is no `predict` to ask."""
    return one_by_one(folder, from_file=True)


def as_a_frame(folder: Path) -> tuple:
    ex, _, rows = loaded(folder, "heloc")
    seconds, frame = timed(lambda: ex.recourse_many(rows, n_jobs=1).to_frame())
    return seconds / len(rows), frame[["status", "cost", "probability", "plan"]].values.tolist()


def letters(folder: Path) -> tuple:
    ex, _, table = loaded(folder, "heloc")
    rows = [row for _, row in table[:40].iterrows()]
    seconds, written = timed(lambda: [(r, r.letter()) for r in map(ex.report, rows)])
    plans = [[(plan.cost, dict(plan.safe_ranges)) for plan in one.plans] for one, _ in written]
    return seconds / len(rows), plans


def full_audit(folder: Path) -> tuple:
    """In units of the time that `predict` takes."""
    ex, model, rows = loaded(folder, "taiwan")
    options = {"budget": 0.2, "n_jobs": 1, "progress": False}
    ex.audit(rows[:200], **options)
    seconds, found = timed(ex.audit, rows, ["SEX", "AGE"], **options)
    predict = min(timed(model.predict, rows)[0] for _ in range(3))
    found.save_json(path := folder / f"audit-{os.getpid()}.json")
    record = json.loads(path.read_text())
    # Left out: which of two equally good plans is counted, and limits that only one release lifts.
    del record["effort"]["mean_changes"]
    limits = record["blockers"]["limits"]
    record["blockers"] = {one["text"]: (one["opens"], one["undecided"]) for one in limits}
    parts = "summary", "groups", "curve", "effort", "realism", "blockers"
    return seconds / predict, [record[part] for part in parts]


def explain(folder: Path, numba_cache: Path | None = None) -> tuple:
    """`treecourse explain` on one row, as a process."""
    command = [
        *(sys.executable, "-m", "treecourse", "explain", "heloc.json", "one.csv", "--desired", "0"),
        *("--actions", datasets.ACTIONS / "heloc.toml", "--reference", "train.csv"),
        *("--out", "plans.csv"),
    ]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    if numba_cache:
        environment["NUMBA_CACHE_DIR"] = str(numba_cache)
        environment.pop("NUMBA_CACHE_LOCATOR_CLASSES", None)  # which would overrule it
    start = sum(os.times()[2:4])
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    return sum(os.times()[2:4]) - start, pd.read_csv(folder / "plans.csv")["cost"].tolist()


def first_explain(folder: Path) -> tuple:
    with tempfile.TemporaryDirectory() as empty:
        return explain(folder, Path(empty))


# name: (the work, its turns, the unit, how many of them make 1)
WORK = {
    "recourse": (one_by_one, 9, "ms a row", 1e3),
    "from_file": (from_a_file, 9, "ms a row", 1e3),
    "recourse_many": (as_a_frame, 3, "ms a row", 1e3),
    "letter": (letters, 9, "ms a row", 1e3),
    "audit": (full_audit, 1, "times predict", 1),
    "start": (explain, 5, "s", 1),
    "compile": (first_explain, 1, "s", 1),
}


def agree(old, new) -> bool:
    """Up to rounding. A later release may have added keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        return all(key in new and agree(old[key], new[key]) for key in old)
    if isinstance(old, list | tuple) and isinstance(new, list | tuple):
        return len(old) == len(new) and all(map(agree, old, new))
    if isinstance(old, float) and isinstance(new, float) and not math.isnan(old):
        return math.isclose(old, new, rel_tol=1e-9)
    return repr(old) == repr(new)


def process_for(source: Path) -> ProcessPoolExecutor:
    """A worker that imports treecourse from this folder."""
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with patch.object(sys, "path", [str(source), *sys.path]):
        assert pool.submit(imported_from).result() == source
    return pool


def imported_from() -> Path:
    return Path(tc.__file__).parents[1]


def prepare(folder: Path, tables: Path, names: list[str], commit: str) -> None:
    archive = subprocess.check_output(["git", "archive", commit, "src"], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    (folder / "tables").symlink_to(tables.resolve())
    for name in names:
        X, X_test, y, _ = datasets.load(tables, name).split()
        (model := booster(X, y, 300, 6)).save_model(folder / f"{name}.json")
        if name == "heloc":
            X.to_csv(folder / "train.csv", index=False)
            X_test[model.predict(X_test) == 1].head(1).to_csv(folder / "one.csv", index=False)


def compare(name: str, folder: Path, trees: list[ProcessPoolExecutor]) -> bool:
    work, turns, unit, scale = WORK[name]
    runs = [[tree.submit(work, folder).result() for tree in trees] for _ in range(turns)]
    old, new = (scale * min(figure for figure, _ in own) for own in zip(*runs, strict=True))
    same = [agree(*pair) for pair in zip(*(answers for _, answers in runs[0]), strict=True)]
    checks = {f"{sum(same):,} of {len(same):,} answers the same": all(same)}
    if name in TIMES_FASTER:
        checks[f"{TIMES_FASTER[name]} times as fast"] = old >= TIMES_FASTER[name] * new
    if name == "audit":
        checks[f"{TIMES_PREDICT} times predict"] = new <= TIMES_PREDICT
    print(f"{name}: {old:.3g}, now {new:.3g} {unit}; {old / new:.2f} times as fast", flush=True)
    for text, is_met in checks.items():
        print(f"  {verdict(is_met)}: {text}")
    return all(checks.values())


def two_threads(data: datasets.Dataset) -> bool:
    """This tree alone, by the clock."""
    X, X_test, y, _ = data.split()
    ex = tc.Explainer(booster(X, y, 300, 6), data.actions, X, desired=0)
    rows, seconds = rejected(ex, X_test, 400), {1: math.inf, 2: math.inf}
    for n_jobs in (1, 2) * 3:
        start = time.perf_counter()
        ex.recourse_many(rows, "mad", n_jobs=n_jobs)
        seconds[n_jobs] = min(seconds[n_jobs], time.perf_counter() - start)
    gain = seconds[1] / seconds[2]
    print(f"threads: {seconds[1]:.2f} s for 400 fico rows on one, {gain:.2f} times as fast on two")
    print(f"  {verdict(gain >= 1.7)}: 1.7 times as fast")
    return gain >= 1.7


def main() -> int:
    parser = datasets.argument_parser(__doc__)
    parser.add_argument("--against", default="3ddaa08", help="the commit to compare with")
    parser.add_argument("--only", nargs="+", choices=[*WORK, "threads"], default=[*WORK, "threads"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tables = ["heloc", "taiwan"] if "audit" in options.only else ["heloc"]
        prepare(folder, options.data, tables, options.against)
        with process_for(folder / "src") as old, process_for(ROOT / "src") as new:
            met = [compare(one, folder, [old, new]) for one in options.only if one in WORK]
    if "threads" in options.only:
        met.append(two_threads(datasets.load(options.data, "fico")))
    return 0 if all(met) else 1


if __name__ == "__main__":
    raise SystemExit(main())
