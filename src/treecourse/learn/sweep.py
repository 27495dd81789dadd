"""Held-out figures over a range of recourse weights, for any estimator that takes one."""

import time
from collections.abc import Iterable, Iterator
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import StratifiedShuffleSplit, check_cv

from treecourse.checks import checked_number
from treecourse.errors import DataError, OptionError
from treecourse.learn import inputs
from treecourse.learn.boosting.sample import with_categories
from treecourse.learn.evaluation import Evaluation, evaluate, figures_for, innermost

WEIGHTS = (0.0, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)

Split = tuple[np.ndarray, np.ndarray]  # the places of the training rows and of the held-out ones


def splits(X: pd.DataFrame, labels: np.ndarray, cv: Any, seed: int = 0) -> list[Split]:
    """`cv` is a share of rows to hold out, or else a count of folds or a splitter."""
    if isinstance(cv, Real) and 0 < float(cv) < 1:
        cv = StratifiedShuffleSplit(1, test_size=float(cv), random_state=seed)
    try:
        found = list(check_cv(cv, labels, classifier=True).split(X, labels))
    except ValueError as error:
        raise DataError(f"Cannot hold out rows: {error}") from None
    if not found:
        raise OptionError("cv gives no split.")
    return found


def fit_and_evaluate(
    estimator: Any, X: pd.DataFrame, labels: np.ndarray, split: Split, **options: Any
) -> tuple[Any, Evaluation, float]:
    """A copy fitted to the training rows, its held-out figures, and the seconds of the fit."""
    train, test = split
    reference, began = X.iloc[train], time.perf_counter()
    model = clone(estimator).fit(reference, labels[train])
    seconds = time.perf_counter() - began
    found = evaluate(model, X.iloc[test], labels[test], reference=reference, **options)
    return model, found, seconds


def sweep(
    estimator: Any, X: Any, y: Any, weights: Iterable[float], cv: Any, **options: Any
) -> pd.DataFrame:
    """One row for each weight: the figures' means over the splits, and all undecided rows."""
    figures = figures_for("trade_off", options)
    estimator = clone(estimator, safe=False)
    learner = innermost(estimator)
    if isinstance(learner, type) or "recourse_weight" not in getattr(learner, "get_params", dict)():
        raise OptionError(f"A {type(learner).__name__} has no recourse_weight to vary.")
    if isinstance(weights, str) or not isinstance(weights, Iterable):
        raise OptionError(f"weights must be a list of numbers, not {weights!r}.")
    weights = sorted({checked_number("Each weight", weight) for weight in weights})
    if not weights:
        raise OptionError("Give at least one weight.")
    X, is_booster = inputs.as_table(X), hasattr(learner, "booster")
    if is_booster:
        learner.set_params(max_risk=None)  # the goal would choose the weight itself
    if learner is estimator:  # a pipeline's steps get the table as it is
        X = with_categories(X)
    labels = inputs.read_labels(y, len(X))
    parts = splits(X, labels, cv)

    def runs() -> Iterator[dict[str, float]]:
        for part in parts:
            own = dict(options)
            for weight in weights:
                learner.set_params(recourse_weight=weight)
                _, found, seconds = fit_and_evaluate(estimator, X, labels, part, **own)
                if is_booster and options.get("threshold") is None:  # its cutoff moves freely
                    own.setdefault("acceptance_rate", found.acceptance_rate)
                yield {"recourse_weight": weight, "fit_seconds": seconds} | found.to_dict()

    totals = dict.fromkeys(figures, "mean") | {"unknown": "sum", "fit_seconds": "mean"}
    return pd.DataFrame(runs()).groupby("recourse_weight", as_index=False).agg(totals)
