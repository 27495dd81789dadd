"""What the search benchmarks share: their models, rows and stopwatch."""

import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

import treecourse as tc


def booster(X: pd.DataFrame, y: pd.Series, trees: int, depth: int) -> Any:
    from xgboost import XGBClassifier

    model = XGBClassifier(n_estimators=trees, max_depth=depth, learning_rate=0.1, n_jobs=1)
    return model.fit(X, y)


def rejected(ex: tc.Explainer, X: pd.DataFrame, count: int) -> pd.DataFrame:
    return X[~ex.accepts(X)].head(count)


def timed(call, *arguments, **options):
    """The CPU seconds of one call, and its result."""
    start = time.process_time()
    result = call(*arguments, **options)
    return time.process_time() - start, result


def time_each(answer: Callable[[Any], Any], rows: Iterable[Any]) -> tuple[list[Any], np.ndarray]:
    """Each row's result and its CPU seconds."""
    results, seconds = [], []
    for row in rows:
        start = time.process_time()
        results.append(answer(row))
        seconds.append(time.process_time() - start)
    return results, np.array(seconds)


def time_plans(ex: tc.Explainer, rows: pd.DataFrame, **options: Any) -> tuple[list, np.ndarray]:
    """`Explainer.recourse` row by row, after one call that loads the compiled search."""
    ex.recourse(rows.iloc[0], **(options | {"time_limit": 0.01}))
    return time_each(lambda row: ex.recourse(row, **options), [row for _, row in rows.iterrows()])


def count_proved(plans: list[tc.Plan]) -> int:
    return sum(plan.status in ("optimal", "impossible") for plan in plans)


def verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"
