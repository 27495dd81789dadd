"""What `why_not` and `max_distance` take on wide and long references, in CPU time and memory.

python -m benchmarks.limits
"""

import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import numpy as np
import pandas as pd

import treecourse as tc
from benchmarks.timing import verdict

_TRAINING_ROWS = 3000


def make_explainer(n_rows: int, width: int, actions: dict) -> tuple[tc.Explainer, pd.DataFrame]:
    """Also 200 rows, from the lowest probability to the highest."""
    from lightgbm import LGBMClassifier

    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 100, (n_rows, width)).astype(float)).add_prefix("x")
    train = X[:_TRAINING_ROWS]
    score = (train.to_numpy() - 50) @ rng.normal(size=width)
    model = LGBMClassifier(
        n_estimators=300, num_leaves=15, max_bin=15, colsample_bytree=0.1, n_jobs=1, verbose=-1
    ).fit(train, score + rng.normal(0, 0.7 * score.std(), len(train)) > 0)
    ex = tc.Explainer(model, actions, X, True)
    return ex, X.iloc[np.argsort(ex.probability(X[:200]))]


def measured(action: Callable[[], Any]) -> tuple[Any, float, float]:
    """The result, its CPU seconds, and the process's peak memory over its peak before."""
    peak, began = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    result, seconds = action(), time.process_time() - began
    return result, seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / peak


def why_not(n_rows: int, width: int, changeable: int) -> tuple[str, bool]:
    features = {f"x{i}": {"change": "any", "max_change": 20} for i in range(changeable)}
    ex, rows = make_explainer(n_rows, width, {"default": "fixed", "features": features})
    plan = ex.recourse(rows.iloc[0], budget=0.02)
    why, seconds, memory = measured(lambda: plan.why_not)
    text = (
        f"why_not on {n_rows:,} rows of {width} features, {changeable} changeable: {seconds:.2f} s "
        f"and {memory:.2f} times the memory of one search, {len(why.undecided)} limits undecided"
    )
    return text, seconds < 2 and memory < 1.2 and not why.undecided


def max_distance(n_rows: int, width: int) -> tuple[str, bool]:
    ex, rows = make_explainer(n_rows, width, {"default": "any"})
    ex.recourse(rows.iloc[50], time_limit=1)
    plan, seconds, memory = measured(
        lambda: ex.recourse(rows.iloc[50], time_limit=1, max_distance=0.3)
    )
    text = (
        f"max_distance on {n_rows:,} rows of {width} features with a limit of 1 s: {plan.status} "
        f"after {seconds:.2f} s, and {memory:.2f} times the memory"
    )
    return text, seconds < 1.3 and memory < 1.2


def main() -> int:
    cases = [(why_not, 5000, 500, 200), (why_not, 10**6, 20, 10), (max_distance, 10**6, 50)]
    all_met = True
    # A process for each, since peak memory never falls.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        pool.submit(why_not, _TRAINING_ROWS, 20, 10).result()  # compiling would set the peak
        for case in cases:
            text, is_met = pool.submit(*case).result()
            print(f"  {verdict(is_met)}: {text}")
            all_met &= is_met
    return 0 if all_met else 1


if __name__ == "__main__":
    raise SystemExit(main())
