"""Making a recourse-aware estimator of a named kind, and measuring it against a plain one."""

import warnings
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from treecourse.errors import OptionError, suggestion
from treecourse.learn.boosting.estimator import RecourseBoostingClassifier
from treecourse.learn.estimators import RecourseForestClassifier, RecourseTreeClassifier
from treecourse.learn.evaluation import labelled, side_by_side
from treecourse.learn.sweep import Split, fit_and_evaluate
from treecourse.search.engine import thread_count

BOOSTER_CLASSES = {"xgboost": "XGBClassifier", "lightgbm": "LGBMClassifier"}

_OWN_CLASSES = {"tree": RecourseTreeClassifier, "forest": RecourseForestClassifier}
_BOOSTER_DEFAULTS = {"n_estimators": 100, "max_depth": 4, "learning_rate": 0.1}
_BOOSTER_NAMES = {
    "n_estimators": "booster__n_estimators",
    "max_depth": "booster__max_depth",
    "min_samples_leaf": "booster__min_child_samples",
}


def new_estimator(kind: str, seed: int, n_jobs: int, **parameters: Any) -> Any:
    """`kind` is "tree", "forest", "xgboost" or "lightgbm"."""
    if kind in _OWN_CLASSES:
        estimator = _OWN_CLASSES[kind](**parameters, random_state=seed)
    else:
        try:
            make = getattr(import_module(kind), BOOSTER_CLASSES[kind])
        except ImportError:
            raise OptionError(f"--kind {kind} needs that library: pip install {kind}") from None
        booster = make(**_BOOSTER_DEFAULTS, random_state=seed % 2**31, n_jobs=thread_count(n_jobs))
        estimator = RecourseBoostingClassifier(booster, **parameters, random_state=seed)
    set_if_known(estimator, "n_jobs", n_jobs)
    return estimator


def set_if_known(estimator: Any, name: str, value: Any) -> bool:
    """Set a parameter by its name in a forest. False if this estimator has none like it."""
    if isinstance(estimator, RecourseBoostingClassifier):
        name = _BOOSTER_NAMES.get(name, name)
    if is_known := name in estimator.get_params():
        estimator.set_params(**{name: value})
    return is_known


def set_library_parameters(booster: Any, settings: Mapping[str, Any]) -> None:
    # XGBoost warns of unknown names itself.
    if type(booster).__name__ == BOOSTER_CLASSES["lightgbm"]:
        from lightgbm.basic import _ConfigAliases

        known = set(booster.get_params()).union(*_ConfigAliases._get_all_param_aliases().values())
        for name in settings.keys() - known:
            raise OptionError(f"LightGBM has no setting {name!r}.{suggestion(name, known)}")
    booster.set_params(**settings)


def fit_and_compare(
    estimator: Any, X: pd.DataFrame, labels: np.ndarray, split: Split, **options: Any
) -> tuple[Any, str]:
    """The fitted model, and its held-out figures beside those without a recourse weight.

    `options` go to `evaluate`. A booster does not need them, as it measures under work limits.
    """
    if isinstance(estimator, RecourseBoostingClassifier):
        train, test = split
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The goal of a risk")  # the report says it
            model = estimator.fit(X.iloc[train], labels[train])
        comparison = model.compare(X.iloc[test], labels[test], reference=X.iloc[train])
        return model, f"{model.report_.training_text()}\n\n{comparison}"
    model, found, _ = fit_and_evaluate(estimator, X, labels, split, **options)
    results = {"This model": labelled(found)}
    if estimator.recourse_weight or estimator.get_params().get("max_risk") is not None:
        plain = clone(estimator).set_params(recourse_weight=0)
        set_if_known(plain, "max_risk", None)
        results["Weight 0"] = labelled(fit_and_evaluate(plain, X, labels, split, **options)[1])
    parts = side_by_side("On held-out rows", results), found.unaffordable
    return model, "\n\n".join(filter(None, parts))
