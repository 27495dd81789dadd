"""How to fit a model again: from an estimator, a bare booster or a file."""

import json
import os
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from treecourse.errors import ModelError, OptionError
from treecourse.learn.boosting.libraries import LightGBM, XGBoost, is_stopper
from treecourse.models.imported import ImportedModel
from treecourse.models.importers.file_types import read_model_file
from treecourse.models.options import ModelOptions
from treecourse.notes import warn

# Takes rows, labels, a seed and the arguments of `fit`, and gives a fitted model.
Recipe = Callable[[Any, np.ndarray, int, dict[str, Any]], Any]
Settings = Mapping[str, Any]

_OWN_REPLICAS = "Fit the replicas yourself, and give them as a list."
_CATBOOST_STOPPING = ("early_stopping_rounds", "od_type", "od_wait", "od_pval", "use_best_model")
_CATBOOST_ROUNDS = ("iterations", "n_estimators", "num_boost_round", "num_trees")
_LIGHTGBM_SEEDS = ("bagging_seed", "feature_fraction_seed", "drop_seed", "extra_seed")


def opened(model: Any, params: Settings | None, options: ModelOptions) -> Any:
    """A file as its library's own object."""
    if not isinstance(model, str | os.PathLike):
        return model
    stored, path = read_model_file(model, options), os.fspath(model)
    if not isinstance(stored, ImportedModel):
        return stored
    with open(path, "rb") as file:
        data = file.read()
    try:
        if stored.library == "XGBoost":
            if params is None:
                raise OptionError(
                    f"{path} does not record the settings that it was trained with, as no XGBoost "
                    "file does. Give them: --param max_depth=4 or params={'max_depth': 4}."
                )
            import xgboost

            return xgboost.Booster(model_file=bytearray(data))
        if stored.library == "LightGBM":
            import lightgbm

            return lightgbm.Booster(model_str=data.decode("utf-8-sig"))
        if stored.library == "CatBoost":
            import catboost

            kind = (
                catboost.CatBoostRegressor
                if stored.classes is None
                else catboost.CatBoostClassifier
            )
            return kind().load_model(path, "cbm" if data.startswith(b"CBM1") else "json")
    except ImportError as error:
        raise ModelError(f"Refitting {path} needs {error.name}, which is not installed.") from None
    raise ModelError(
        f"{path} holds trees, but not how they were grown. Give the fitted estimator instead."
    )


def recipe_for(model: Any, params: Settings | None, options: ModelOptions) -> Recipe:
    """`params` are laid over the model's own settings."""
    if _library(model) == "xgboost" and hasattr(model, "save_config"):
        return _xgboost_recipe(model, params, options)
    if _library(model) == "lightgbm" and hasattr(model, "model_to_string"):
        return _lightgbm_recipe(model, params or {}, options)
    if not (hasattr(model, "fit") and hasattr(model, "get_params")):
        raise ModelError(f"A {type(model).__name__} cannot be refitted. {_OWN_REPLICAS}")
    for part in (model, *model.get_params().values()):
        is_frozen = type(part).__name__ == "FrozenEstimator" and hasattr(part, "predict")
        if is_frozen or str(getattr(part, "cv", "")) == "prefit":
            raise ModelError(
                f"The {type(model).__name__} holds a model that was fitted beforehand, which a "
                f"refit would leave as it is. {_OWN_REPLICAS}"
            )
    return lambda X, y, seed, given: _refit(model, params or {}, X, y, seed, given)


def _library(model: Any) -> str | None:
    homes = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    return next((name for name in ("xgboost", "lightgbm", "catboost") if name in homes), None)


def _refit(
    model: Any, params: Settings, X: Any, y: np.ndarray, seed: int, given: dict[str, Any]
) -> Any:
    watches = any(key.endswith(("eval_set", "eval_X")) for key in given)
    fresh, arguments, prefix = _unfitted(model, watches)
    seeds = (key for key in fresh.get_params() if key.rpartition("__")[2] == "random_state")
    fresh.set_params(**dict.fromkeys(seeds, seed) | dict(params))
    arguments |= {key: value for key, value in given.items() if "__" not in key}
    addressed = {key: value for key, value in given.items() if "__" in key}
    if not prefix and _library(fresh):
        X = with_text_as_categories(X, keep_text=_library(fresh) == "catboost")
    fresh.fit(X, y, **{prefix + key: value for key, value in arguments.items()} | addressed)
    return fresh


def _unfitted(model: Any, watches: bool) -> tuple[Any, dict[str, Any], str]:
    """A copy, what its last step's `fit` must be told again, and the prefix that reaches that.

    A booster that stopped early gets the rounds that it kept, unless it `watches` rows again.
    """
    model = getattr(model, "best_estimator_", model)  # a search's choice is not made again
    if isinstance(model, Pipeline):
        *first, (name, last) = model.steps
        last, arguments, prefix = _unfitted(last, watches)
        fresh = type(model)([*((n, clone(step, safe=False)) for n, step in first), (name, last)])
        return fresh, arguments, f"{name}__{prefix}"
    library = _library(model)
    if library == "catboost":
        return _unfitted_catboost(model, watches), {}, ""
    fresh, arguments = clone(model), dict[str, Any]()
    if library == "xgboost":
        arguments["verbose"] = False
        if not watches and model.__sklearn_is_fitted__():
            others = [one for one in fresh.callbacks or () if not is_stopper(one)]
            fresh.set_params(early_stopping_rounds=None, callbacks=others or None)
            if "RF" not in type(model).__name__:  # a random forest has one round
                fresh.set_params(n_estimators=_xgboost_rounds(model.get_booster()))
    elif library == "lightgbm" and model.__sklearn_is_fitted__():
        if listed := model.booster_.params.get("categorical_column"):
            arguments["categorical_feature"] = listed
        if not watches:
            keys = fresh.get_params().keys()
            fresh.set_params(**dict.fromkeys(keys & set(LightGBM.stopping_keys)))
            if model.best_iteration_:
                rounds = keys & set(LightGBM.round_keys)
                fresh.set_params(**dict.fromkeys(rounds, model.best_iteration_))
    return fresh, arguments, ""


def _unfitted_catboost(model: Any, watches: bool) -> Any:
    settings = deepcopy(model.get_params())
    for key in (
        "verbose",
        "silent",
        "logging_level",
        "verbose_eval",
        "random_seed",
        "metric_period",
    ):
        settings.pop(key, None)
    settings |= {"verbose": False, "allow_writing_files": False, "random_state": 0}
    if model.is_fitted():
        settings["cat_features"] = model.get_cat_feature_indices()
        if not watches:
            # By default its rate follows from the rounds, so that is fixed along with them.
            for key in (*_CATBOOST_STOPPING, *_CATBOOST_ROUNDS, "eta"):
                settings.pop(key, None)
            settings |= {"iterations": model.tree_count_, "learning_rate": model.learning_rate_}
    return type(model)(settings) if type(model).__name__ == "CatBoost" else type(model)(**settings)


def with_text_as_categories(X: Any, keep_text: bool = False) -> Any:
    """The boosters take text only as pandas categories."""
    if keep_text or not isinstance(X, pd.DataFrame):
        return X
    return X.astype({name: "category" for name, kind in X.dtypes.items() if kind.kind in "OUT"})


def _xgboost_rounds(booster: Any) -> int:
    best = booster.attr("best_iteration")
    return int(booster.num_boosted_rounds() if best is None else int(best) + 1)


def _xgboost_recipe(booster: Any, params: Settings | None, options: ModelOptions) -> Recipe:
    import xgboost

    learner = json.loads(booster.save_config())["learner"]
    method, objective = learner["gradient_booster"], learner["objective"]
    trees = method.get("gbtree", method)
    settings = trees["tree_train_param"] | method.get("dart_train_param", {})
    if params is None and (settings["eta"][:4], settings["max_depth"]) == ("0.30", "6"):
        warn(
            "The booster's rate and depth are XGBoost's defaults, as they are for any booster "
            "loaded from a file. If it was trained with others, give them as params."
        )
    for own in objective.values():
        settings |= own if isinstance(own, dict) else {}
    settings |= {
        "booster": method["name"],
        "objective": objective["name"],
        "tree_method": trees["gbtree_train_param"]["tree_method"],
        "num_parallel_tree": trees["gbtree_model_param"]["num_parallel_tree"],
        "nthread": learner["generic_param"]["nthread"],
    }
    given = dict(params or {})
    rounds = [given.pop(key) for key in (*XGBoost.round_keys, "num_boost_round") if key in given]
    # Under its second name, a stored setting would override the one that is given.
    for pair in (
        "eta learning_rate",
        "gamma min_split_loss",
        "alpha reg_alpha",
        "lambda reg_lambda",
    ):
        first, second = pair.split()
        del settings[second]
        settings[first] = given.pop(second, settings[first])
    settings = {key: value for key, value in settings.items() if value not in ("", "()")} | given
    count = rounds[0] if rounds else options.rounds or _xgboost_rounds(booster)
    kinds = booster.feature_types or ()

    def fit(X: Any, y: np.ndarray, seed: int, arguments: dict[str, Any]) -> Any:
        X, arguments = with_text_as_categories(X), _renamed(arguments, sample_weight="weight")
        if isinstance(X, pd.DataFrame):
            coded = [name for name, kind in zip(X, kinds, strict=False) if kind == "c"]
            X = X.astype(dict.fromkeys(coded, "category"))
        else:
            arguments["feature_types"] = booster.feature_types
        rows = xgboost.DMatrix(X, y, missing=options.missing, enable_categorical=True, **arguments)
        return xgboost.train(settings | {"seed": seed}, rows, count)

    return fit


def _lightgbm_recipe(booster: Any, params: Settings, options: ModelOptions) -> Recipe:
    import lightgbm

    settings = dict(booster.params)
    if callable(settings.get("objective")) or settings.get("objective") in ("custom", "none"):
        settings.pop("objective")
        if "objective" not in params:
            raise ModelError("The booster has an objective of your own. Give it in params.")
    coded = [
        place
        for place, kind in enumerate(_feature_infos(booster.model_to_string(1)))
        if kind != "none" and not kind.startswith("[")
    ]
    unwanted = *LightGBM.stopping_keys, *LightGBM.round_keys, *_LIGHTGBM_SEEDS, "random_state"
    for key in (*unwanted, "categorical_column", "categorical_feature", "verbose"):
        settings.pop(key, None)
    ignored = params.keys() - settings.keys() - {*LightGBM.round_keys, "objective"}
    if ignored and "max_bin" in settings and "boosting" in settings:
        # A file lists every setting by its main name, which overrides any alias.
        raise OptionError(f"Give {min(ignored)!r} by LightGBM's main name for it, not an alias.")
    best = booster.best_iteration
    count = options.rounds or (best if best > 0 else booster.current_iteration())

    def fit(X: Any, y: np.ndarray, seed: int, arguments: dict[str, Any]) -> Any:
        arguments = _renamed(arguments, sample_weight="weight")
        X = with_text_as_categories(X)
        rows = lightgbm.Dataset(X, y, categorical_feature=coded or "auto", **arguments)
        return lightgbm.train(
            settings | {"verbosity": -1, "seed": seed} | dict(params), rows, count
        )

    return fit


def _feature_infos(text: str) -> list[str]:
    """For each feature, a range in brackets, or else its categories."""
    return text.partition("\nfeature_infos=")[2].partition("\n")[0].split()


def _renamed(arguments: dict[str, Any], **names: str) -> dict[str, Any]:
    return {names.get(key, key): value for key, value in arguments.items()}
