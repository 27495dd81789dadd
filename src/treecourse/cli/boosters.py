"""What `treecourse train` does differently for XGBoost and LightGBM."""

import json
import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import typer

from treecourse.cli.terminal import ExitStatus, say
from treecourse.errors import OptionError, suggestion

CLASSES = {"xgboost": "XGBClassifier", "lightgbm": "LGBMClassifier"}
SETTINGS = {
    "n_estimators": "booster__n_estimators",
    "max_depth": "booster__max_depth",
    "min_samples_leaf": "booster__min_child_samples",
}

_DEFAULTS = {"n_estimators": 100, "max_depth": 4, "learning_rate": 0.1}


def maker(library: str, seed: int, jobs: int) -> Callable[..., Any]:
    from treecourse.learn.boosting.estimator import RecourseBoostingClassifier
    from treecourse.search.engine import thread_count

    try:
        kind = getattr(import_module(library), CLASSES[library])
    except ImportError:
        raise OptionError(f"--kind {library} needs that library: pip install {library}") from None
    booster = kind(**_DEFAULTS, random_state=seed % 2**31, n_jobs=thread_count(jobs))
    return partial(RecourseBoostingClassifier, booster)


def apply_settings(booster: Any, texts: list[str]) -> None:
    settings = dict(map(_read_setting, texts))
    if type(booster).__name__ == CLASSES["lightgbm"]:  # XGBoost warns of unknown names itself
        from lightgbm.basic import _ConfigAliases

        known = set(booster.get_params()).union(*_ConfigAliases._get_all_param_aliases().values())
        for name in settings.keys() - known:
            raise OptionError(f"LightGBM has no setting {name!r}.{suggestion(name, known)}")
    booster.set_params(**settings)


def _read_setting(text: str) -> tuple[str, Any]:
    """A value is JSON where it can be, and else text."""
    name, _, value = (part.strip() for part in text.partition("="))
    if not name.isidentifier() or not value:
        raise OptionError(f"--param takes NAME=VALUE, such as subsample=0.8, not {text!r}.")
    try:
        return name, json.loads({"True": "true", "False": "false"}.get(value, value))
    except (ValueError, RecursionError):
        return name, value


def fit_and_compare(estimator: Any, X: Any, labels: Any, split: Any) -> tuple[Any, str]:
    train, test = split
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The goal of a risk")  # the report says it
        model = estimator.fit(X.iloc[train], labels[train])
    comparison = model.compare(X.iloc[test], labels[test], reference=X.iloc[train])
    return model, f"{model.report_.training_text()}\n\n{comparison}"


def finish(model: Any) -> None:
    """Say what the library's file does not hold, and fail if the goal was missed."""
    from treecourse.learn.boosting.libraries import missing_code

    flags = f"--desired {model.classes_.tolist().index(model.desired_)}"
    if model.threshold is not None:
        flags += f" --threshold {model.threshold!r}"
    if (missing := missing_code(model.estimator_)) is not None:
        flags += f" --missing {missing!r}"
    say(f"It is the library's own file, with classes 0 and 1. Explain it with {flags}.")
    if model.report_.goal is not None and not model.report_.goal.met:
        raise typer.Exit(ExitStatus.CHECK_FAILED)
