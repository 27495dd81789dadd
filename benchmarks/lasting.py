"""Plans that last, judged by refits that no search saw, beside one margin for all, treecf and DiCE.

pip install -e ".[benchmarks]"
python -m benchmarks.lasting --data FOLDER
"""

import time
import warnings
from bisect import bisect_left
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from xgboost import XGBClassifier

import treecourse as tc
from benchmarks import datasets
from benchmarks.peers import deviations, run_dice, run_treecf
from benchmarks.timing import booster, count_proved, rejected, verdict

ASKED, JUDGES = 0.8, 20
SET_ASIDE = 100  # the first rejected rows are for tuning the search, so no figure uses them
MOST_MS = {"survival": 250, "steady": 30}


def timed(ex: tc.Explainer, rows: pd.DataFrame, **options: Any) -> tuple[list[tc.Plan], np.ndarray]:
    """The plans, and each one's milliseconds of CPU time."""
    ex.recourse(rows.iloc[[0]], **options)
    plans, seconds = [], []
    for place in range(len(rows)):
        row, start = rows.iloc[place], time.process_time()
        plans.append(ex.recourse(row, **options))
        seconds.append(time.process_time() - start)
    return plans, 1e3 * np.array(seconds)


class Study:
    """One table's model, replicas, judges and rejected people."""

    def __init__(self, data: datasets.Dataset, count: int) -> None:
        self.data = data
        self.X, X_test, self.y, _ = data.split()
        self.model = XGBClassifier(
            n_estimators=200, max_depth=5, learning_rate=0.1, enable_categorical=True, n_jobs=1
        ).fit(self.X, self.y)
        replicas = tc.retrain(self.model, self.X, self.y, seed=1)
        self.judges = tc.retrain(self.model, self.X, self.y, JUDGES, seed=2)
        self.ex = tc.Explainer(self.model, data.actions, self.X, desired=0, replicas=replicas)
        self.rows = rejected(self.ex, X_test, SET_ASIDE + count)[SET_ASIDE:]

    def survival(self, edited: pd.DataFrame) -> float:
        edited = edited.astype(self.X.dtypes[self.X.dtypes == "category"].to_dict())
        return float(np.mean([judge.predict(edited) == 0 for judge in self.judges]))

    def line(self, plans: list[tc.Plan], ms: Any = np.nan) -> dict[str, float]:
        found = [plan for plan in plans if plan.has_plan]
        return {
            "plans": len(found),
            "survive": self.survival(pd.DataFrame([plan.row for plan in found])) if found else 1.0,
            "plan.survival": np.mean([plan.survival for plan in found] or np.nan),
            "mean cost": np.mean([plan.cost for plan in found] or np.nan),
            "median ms": np.median(ms),
            "slowest ms": np.max(ms),
        }

    def matching_margin(self, share: float) -> tuple[float, list[tc.Plan]]:
        """The margin whose plans survive as often, by bisection. The judges pick it."""

        @cache
        def plans_at(hundredths: int) -> list[tc.Plan]:
            options = {"margin": hundredths / 100, "n_jobs": 1, "progress": False}
            return list(self.ex.recourse_many(self.rows, **options))

        least = bisect_left(range(49), share, key=lambda at: self.line(plans_at(at))["survive"])
        return least / 100, plans_at(least)


def compare(study: Study) -> dict[str, bool]:
    ex, rows, name = study.ex, study.rows, study.data.name
    asked: dict[str, dict[str, Any]] = {"cheapest": {}, f"survival={ASKED}": {"survival": ASKED}}
    if name != "fico":  # whose actions set no limit on how much further a person might go
        asked |= {"steady": {"steady": True}, "both": {"survival": ASKED, "steady": True}}
    runs = {label: timed(ex, rows, **options) for label, options in asked.items()}
    lines = {label: study.line(*run) for label, run in runs.items()}
    lasting, ours = runs[f"survival={ASKED}"][0], lines[f"survival={ASKED}"]
    margin, others = study.matching_margin(ours["survive"])
    lines[f"margin={margin}"] = study.line(others)
    print(f"\n{name}, XGBoost 200 x 5, {len(rows)} rejected rows")
    print(pd.DataFrame(lines).T.round(3).to_string())
    both = [(a.cost, b.cost) for a, b in zip(lasting, others, strict=True) if a.cost and b.cost]
    ratio, served = np.divide(*np.sum(both, axis=0)), lines[f"margin={margin}"]["plans"]
    slower = ours["median ms"] / lines["cheapest"]["median ms"]
    print(f"Over the {len(both)} people whom both serve, {ratio:.2f} of the margin's cost.")
    print(f"{slower:.0f} times the time of the plain search.")
    checks = {
        f"at least {ASKED:.0%} survive": ours["survive"] >= ASKED,
        "plan.survival is within 0.05": abs(ours["plan.survival"] - ours["survive"]) <= 0.05,
        "plans for 90% as many people as the margin": ours["plans"] >= 0.9 * served,
        f"a median of {MOST_MS['survival']} ms": ours["median ms"] <= MOST_MS["survival"],
    }
    if name == "fico":
        checks["at most 0.75 of the margin's cost"] = ratio <= 0.75
    return {f"{name}: {text}": is_met for text, is_met in checks.items()}


def beside_peers(study: Study, count: int) -> None:
    """On fico, whose actions they can express, and under the "mad" cost, which treecf minimises."""
    model, X, rows = study.model, study.X, study.rows.head(count)
    changeable = list(study.data.actions.to_dict()["features"])
    lasting = study.ex.recourse_many(rows, "mad", survival=ASKED, n_jobs=1, progress=False)
    runs = {
        f"treecourse, survival={ASKED}": lasting.rows,
        "treecf exact": run_treecf(model, X, changeable, rows, "exact")[0],
        "treecf genetic": run_treecf(model, X, changeable, rows, "genetic")[0],
        "DiCE random": run_dice(model, X, study.y, changeable, rows)[0],
    }
    print(
        f"\nfico, the first {len(rows)} of those rows\n{'':28}{'plans':>6}{'survive':>9}{'cost':>7}"
    )
    for name, edited in runs.items():
        edited = edited[edited.notna().all(axis=1) & (model.predict(edited) == 0)]
        cost = ((edited - rows.loc[edited.index]).abs() / deviations(X)).sum(axis=1).mean()
        print(f"{name:28}{len(edited):6}{study.survival(edited):9.2f}{cost:7.2f}")


def steady_times(data: datasets.Dataset, count: int) -> dict[str, bool]:
    X, X_test, y, _ = data.split()
    ex = tc.Explainer(booster(X, y, 300, 6), data.actions, X, desired=0)
    rows = rejected(ex, X_test, SET_ASIDE + count)[SET_ASIDE:]
    (cheapest, plain), (plans, each) = timed(ex, rows), timed(ex, rows, steady=True)
    plain, ms = np.median(plain), np.median(each)
    found = [plan for plan in cheapest if plan.has_plan]
    proved = count_proved([plan for plan, own in zip(plans, each, strict=True) if own <= 2000])
    print(
        f"\n{data.name}, XGBoost 300 x 6, {len(rows)} rejected rows: of {len(found)} cheapest "
        f"plans, {sum(bool(plan.steady) for plan in found)} are steady. "
        f"{sum(plan.has_plan for plan in plans)} people have a steady plan; {proved} answers "
        f"proved in 2 s; median {ms:.1f} ms, {ms / plain:.1f} times the plain search."
    )
    return {
        f"steady: a median of {MOST_MS['steady']} ms": ms <= MOST_MS["steady"],
        "steady: 98% proved in 2 s": proved >= 0.98 * len(rows),
    }


def main() -> int:
    parser = datasets.argument_parser(__doc__)
    parser.add_argument("--tables", nargs="*", default=["fico", "heloc", "hmeq"])
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--peer-rows", type=int, default=20)
    options, checks = parser.parse_args(), {}
    warnings.simplefilter("ignore")
    for name in options.tables:
        study = Study(datasets.load(options.data, name), options.rows)
        checks |= compare(study)
        if name == "fico" and options.peer_rows:
            beside_peers(study, options.peer_rows)
        if name == "heloc":
            checks |= steady_times(study.data, 2 * options.rows)
    print()
    for text, is_met in checks.items():
        print(f"{verdict(is_met)}: {text}")
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    raise SystemExit(main())
