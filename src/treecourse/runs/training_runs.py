"""From a table's file to a recourse-aware model of a named kind, measured against a plain one."""

import warnings
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from treecourse.actions.drafting.profiles import profile_columns
from treecourse.errors import DataError, OptionError, suggestion
from treecourse.files import FilePath
from treecourse.learn import inputs
from treecourse.learn.boosting.estimator import RecourseBoostingClassifier
from treecourse.learn.estimators import RecourseForestClassifier, RecourseTreeClassifier
from treecourse.learn.evaluation import labelled, side_by_side
from treecourse.learn.sweep import Split, fit_and_evaluate
from treecourse.notes import warn
from treecourse.search.engine import thread_count
from treecourse.tables.names import fold, locate_columns
from treecourse.tables.reading.formats import display_name
from treecourse.tables.reading.opening import read_table
from treecourse.tables.schema import Schema

BOOSTER_CLASSES = {"xgboost": "XGBClassifier", "lightgbm": "LGBMClassifier"}

_OWN_CLASSES = {"tree": RecourseTreeClassifier, "forest": RecourseForestClassifier}
_BOOSTER_DEFAULTS = {"n_estimators": 100, "max_depth": 4, "learning_rate": 0.1}
_BOOSTER_NAMES = {
    "n_estimators": "booster__n_estimators",
    "max_depth": "booster__max_depth",
    "min_samples_leaf": "booster__min_child_samples",
}


def read_training_table(
    path: FilePath,
    target: str,
    desired: str | None,
    id_column: str | None = None,
    dropped: Sequence[str] = (),
    **hints: Any,
) -> tuple[pd.DataFrame, np.ndarray]:
    """The features and the labels, checked while rows still have their places in the file."""
    name, unread = display_name(path), [*dropped] if id_column is None else [*dropped, id_column]
    table = read_table(path, needed=[target], text=unread, **hints)
    if not len(table):
        raise DataError(f"{name} has no rows below its header.")
    places = locate_columns([target, *unread], table.columns.tolist(), name)
    for place in set(range(table.shape[1])) - set(places[1:]):
        table.isetitem(place, _spelt_one_way(table.iloc[:, place]))
    X = table.iloc[:, [place for place in range(table.shape[1]) if place not in places]]
    if id_column is None:
        for profile in profile_columns(X):
            if profile.left_out == "looks like an id":
                warn(f"{profile.name!r} looks like an id, and is left out. See --id.")
                X = X.drop(columns=profile.name)
    labels = inputs.read_labels(table.iloc[:, places[0]], len(table))
    training = inputs.read_training(X, labels, None, "0" if desired is None else desired)
    inputs.encode(Schema(training.columns), training.frame, "the table")
    if desired is None:
        warn("class 0 is taken to mean accepted. To say so or otherwise, give --desired.")
    return X, labels


def _spelt_one_way(cells: pd.Series) -> pd.Series:
    """Labels that differ only in letter case or spaces are one level, in its commonest spelling."""
    if cells.dtype.kind != "O":
        return cells
    commonest: dict[str, str] = {}
    try:
        labels = [label for label in cells.value_counts().index if isinstance(label, str)]
    except (TypeError, NotImplementedError):  # nested values, which are refused by name later
        return cells
    spelling = {label: commonest.setdefault(fold(label), label) for label in labels}
    if len(commonest) == len(spelling):
        return cells
    return cells.astype(object).map(lambda cell: spelling.get(cell, cell))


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

    `options` go to `evaluate`. A booster needs only `steady`, as it measures under work limits.
    """
    if isinstance(estimator, RecourseBoostingClassifier):
        train, test = split
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The goal of a risk")  # the report says it
            model = estimator.fit(X.iloc[train], labels[train])
        comparison = model.compare(
            X.iloc[test], labels[test], reference=X.iloc[train], steady=options.get("steady", False)
        )
        return model, f"{model.report_.training_text()}\n\n{comparison}"
    model, found, _ = fit_and_evaluate(estimator, X, labels, split, **options)
    results = {"This model": labelled(found)}
    if estimator.recourse_weight or estimator.get_params().get("max_risk") is not None:
        plain = clone(estimator).set_params(recourse_weight=0)
        set_if_known(plain, "max_risk", None)
        results["Weight 0"] = labelled(fit_and_evaluate(plain, X, labels, split, **options)[1])
    parts = side_by_side("On held-out rows", results), found.unaffordable
    return model, "\n\n".join(filter(None, parts))
