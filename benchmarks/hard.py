"""Searches that are hard to prove, on one thread, with two seconds a row.

python -m benchmarks.hard --data FOLDER
"""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

import treecourse as tc
from benchmarks import datasets
from benchmarks.timing import booster, count_proved, rejected, time_plans, verdict

SECONDS = 2.0
HELOC_ACTIONS = Path(__file__).parents[1] / "examples" / "heloc.toml"


def mean_gap(plans: list[tc.Plan]) -> float:
    gaps = [1 - plan.lower_bound / plan.cost for plan in plans if plan.status == "feasible"]
    return float(np.mean(gaps)) if gaps else 0.0


def run(title: str, ex: tc.Explainer, rows: pd.DataFrame, **options) -> tuple[list, np.ndarray]:
    plans, seconds = time_plans(ex, rows, time_limit=SECONDS, **options)
    gap, undecided = mean_gap(plans), sum(plan.status == "unknown" for plan in plans)
    print(
        f"{title}: {count_proved(plans)} of {len(rows)} proved, {undecided} undecided; "
        f"median {1e3 * np.median(seconds):.1f} ms, slowest {1e3 * seconds.max():.0f} ms"
        + (f"; mean gap of the unproved {gap:.0%}" if gap else ""),
        flush=True,
    )
    return plans, seconds


def boosters(data: datasets.Dataset, count: int) -> dict[str, bool]:
    X, X_test, y, _ = data.split()
    checks = {}
    for trees, threshold in ((300, 0.9), (1000, None)):
        ex = tc.Explainer(booster(X, y, trees, 6), data.actions, X, 0, threshold)
        title = f"XGBoost {trees} x 6, cutoff {threshold or 0.5}, mad"
        plans, _ = run(title, ex, rejected(ex, X_test, count), cost="mad")
        checks[f"{title}: all proved"] = count_proved(plans) == len(plans)
    return checks


def tail(data: datasets.Dataset, count: int) -> dict[str, bool]:
    from catboost import CatBoostClassifier

    X, X_test, y, _ = data.split()
    samples = [X.sample(frac=0.8, random_state=seed) for seed in range(6)]
    catboost = CatBoostClassifier(verbose=0, thread_count=1, allow_writing_files=False)
    models = {
        "Default CatBoost, cutoff 0.8": (catboost.fit(X, y), 0.8),
        "Default forest": (RandomForestClassifier(random_state=0).fit(X, y), None),
        "Six XGBoost 200 x 5": ([booster(one, y[one.index], 200, 5) for one in samples], None),
    }
    checks = {}
    for title, (model, threshold) in models.items():
        ex = tc.Explainer(model, data.actions, X, 0, threshold)
        plans, _ = run(f"{title}, percentile", ex, rejected(ex, X_test, count), cost="percentile")
        checks[f"{title}: 98% proved"] = count_proved(plans) >= 0.98 * len(plans)
    return checks


def forest(data: datasets.Dataset, count: int) -> dict[str, bool]:
    X, X_test, y, _ = data.split()
    model = RandomForestClassifier(200, max_depth=16, random_state=0).fit(X, y)
    ex = tc.Explainer(model, data.actions, X, desired=0)
    rows = rejected(ex, X_test, count)
    plans, _ = run(
        "Forest 200 x 16, max-percentile 0.3", ex, rows, cost="max-percentile", budget=0.3
    )
    undecided = np.mean([plan.status == "unknown" for plan in plans])
    plans, _ = run("Forest 200 x 16, cheapest percentile", ex, rows, cost="percentile")
    return {
        "Forest within 0.3: at most 2% undecided": undecided <= 0.02,
        "Forest 200 x 16: 95% proved": count_proved(plans) >= 0.95 * len(plans),
        "Forest 200 x 16: a gap under 15% on the rest": mean_gap(plans) < 0.15,
    }


def heloc(data: datasets.Dataset, count: int) -> dict[str, bool]:
    X, X_test, y, _ = data.split()
    model = booster(X, y, 300, 6)
    plain, ruled = (tc.Explainer(model, actions, X, 0) for actions in (data.actions, HELOC_ACTIONS))
    rows = rejected(plain, X_test, count)
    _, without = run("HELOC 300 x 6, no rules", plain, rows)
    plans, seconds = run("HELOC 300 x 6, time and rules", ruled, rows)
    ratio = np.median(seconds) / np.median(without)
    return {
        "HELOC with rules: all proved": count_proved(plans) == len(plans),
        f"HELOC with rules: median within 5 times that without ({ratio:.1f})": ratio <= 5,
    }


def wide(count: int) -> None:
    X, y = make_classification(
        20_000, 120, n_informative=30, n_redundant=20, flip_y=0.1, random_state=0
    )
    X = pd.DataFrame(X.round(2)).add_prefix("x")
    actions = {"default": "fixed", "features": dict.fromkeys(X.columns[:50], "any")}
    ex = tc.Explainer(booster(X[:15_000], y[:15_000], 300, 6), actions, X[:15_000], desired=0)
    title = "Synthetic 300 x 6, 120 features, 50 changeable, mad"
    run(title, ex, rejected(ex, X[15_000:], count), cost="mad")


def main() -> int:
    parser = datasets.argument_parser(__doc__)
    parser.add_argument("--rows", type=int, default=100)
    options = parser.parse_args()
    fico = datasets.load(options.data, "fico")
    checks = boosters(fico, options.rows) | tail(fico, options.rows) | forest(fico, options.rows)
    checks |= heloc(datasets.load(options.data, "heloc"), options.rows)
    wide(options.rows)
    for text, is_met in checks.items():
        print(f"  {verdict(is_met)}: {text}")
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    raise SystemExit(main())
