"""What differs between XGBoost and LightGBM. Neither is imported until the user brings it."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from copy import deepcopy
from inspect import signature
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from treecourse.arrays import Floats
from treecourse.errors import DataError, ModelError, OptionError, suggestion
from treecourse.files import FilePath, replacing
from treecourse.learn.inputs import place_of_class
from treecourse.models.live import library_errors


class Examples(NamedTuple):
    frame: pd.DataFrame
    labels: np.ndarray  # 0 and 1
    weight: Floats


class Library(ABC):
    """Makes models with the settings of the user's booster, which is left as it was."""

    name: str
    objectives: tuple[str, ...]  # those whose score is a log-odds
    constraint_keys: tuple[str, ...]  # the first is the scikit-learn wrapper's own spelling
    round_keys: tuple[str, ...]
    stopping_keys: tuple[str, ...]

    def __init__(self, booster: Any, classes: np.ndarray) -> None:
        self._kind, self.settings = type(booster), deepcopy(booster.get_params(deep=False))
        objective = self.settings.get("objective")
        if objective is not None and objective not in self.objectives:
            raise ModelError(
                f"The booster's objective must be {self.objectives[0]!r}, so that its scores can "
                f"be recalibrated, not {getattr(objective, '__name__', objective)!r}."
            )

    @property
    def stops_early(self) -> bool:
        return any(self.settings.get(key) for key in self.stopping_keys)

    def own_constraints(self, names: Sequence[str]) -> dict[int, int]:
        """The user's signs by column. A 0 counts only where it is given by name."""
        given = (self.settings.get(key) for key in self.constraint_keys)
        own: Any = next((value for value in given if value is not None), {})
        if isinstance(own, Mapping):
            for name in own.keys() - set(names):
                hint = suggestion(name, names)
                raise OptionError(f"monotone_constraints names no column {name!r}.{hint}")
            return {names.index(name): _sign(sign) for name, sign in own.items()}
        signs = re.findall(r"[^\s,()\[\]]+", own) if isinstance(own, str) else own
        if np.ndim(signs) != 1:
            raise OptionError(f"monotone_constraints takes a sign for each column, not {own!r}.")
        if len(signs) > len(names):
            raise OptionError(
                f"monotone_constraints has {len(signs)} entries, for {len(names)} columns."
            )
        return {place: _sign(sign) for place, sign in enumerate(signs) if _sign(sign)}

    def fit(self, examples: Examples, signs: Mapping[int, int], watched: Examples | None) -> Any:
        """A new model. With `watched` it stops early on those rows, and fixes later rounds."""
        settings = _without(self.settings, self.constraint_keys)
        if any(signs.values()):
            width = examples.frame.shape[1]
            settings[self.constraint_keys[0]] = tuple(signs.get(i, 0) for i in range(width))
        with library_errors(f"{self.name} could not fit"):
            model = self._fit(deepcopy(settings), examples, watched)
        if watched is not None:
            self._fix_rounds(self._best_rounds(model))
        return model

    def log_odds(self, model: Any, frame: pd.DataFrame, place: int) -> Floats:
        """Of the class at `place`."""
        with library_errors(f"{self.name} could not predict"):
            second = self._log_odds(model, frame).astype(np.float64)
        return second if place else -second

    @abstractmethod
    def rescale(self, model: Any, slope: float, shift: float) -> None:
        """Rewrite the model's leaves so that class 1's log-odds x become slope * x + shift."""

    @abstractmethod
    def _fit(
        self, settings: dict[str, Any], examples: Examples, watched: Examples | None
    ) -> Any: ...

    @abstractmethod
    def _log_odds(self, model: Any, frame: pd.DataFrame) -> np.ndarray: ...

    @abstractmethod
    def _best_rounds(self, model: Any) -> int: ...

    def _fix_rounds(self, rounds: int) -> None:
        self.settings = _without(self.settings, self.round_keys + self.stopping_keys)
        self.settings["n_estimators"] = rounds


class XGBoost(Library):
    name = "XGBoost"
    objectives = ("binary:logistic", "reg:logistic")
    constraint_keys = ("monotone_constraints",)
    round_keys = ("n_estimators",)
    stopping_keys = ("early_stopping_rounds",)

    @property
    def stops_early(self) -> bool:
        return super().stops_early or any(map(is_stopper, self.settings.get("callbacks") or ()))

    def rescale(self, model: Any, slope: float, shift: float) -> None:
        booster = model.get_booster()
        document = json.loads(booster.save_raw("json"))
        ensemble = document["learner"]["gradient_booster"]
        for tree in ensemble.get("gbtree", ensemble)["model"]["trees"]:
            values = np.array(tree["split_conditions"], np.float64)  # at a leaf, its value
            values[np.array(tree["left_children"]) == -1] *= slope
            tree["split_conditions"] = values.tolist()
            tree["base_weights"] = [slope * weight for weight in tree["base_weights"]]
        settings = document["learner"]["learner_model_param"]
        old = settings["base_score"].strip("[]")
        new = float(expit(slope * logit(float(old)) + shift))
        settings["base_score"] = settings["base_score"].replace(old, f"{new:.9E}")
        booster.load_model(bytearray(json.dumps(document, ensure_ascii=False).encode()))
        booster.set_param("base_score", new)  # XGBoost 1 prefers its settings to the loaded model
        if model.base_score is not None:  # or a later set_params would put the old one back
            model.base_score = new

    def _fit(self, settings: dict[str, Any], examples: Examples, watched: Examples | None) -> Any:
        for name, cells in examples.frame.select_dtypes("category").items():
            settings["enable_categorical"] = True
            # XGBoost 1's own choice of method cannot split categories.
            settings["tree_method"] = settings.get("tree_method") or "hist"
            if cells.cat.categories.inferred_type not in ("string", "integer"):
                raise DataError(f"the categories of {name!r} must be all text, or all integers.")
        options: dict[str, Any] = {"sample_weight": examples.weight, "verbose": False}
        if watched is not None:
            options |= {"eval_set": [watched[:2]], "sample_weight_eval_set": [watched.weight]}
        return self._kind(**settings).fit(examples.frame, examples.labels, **options)

    def _log_odds(self, model: Any, frame: pd.DataFrame) -> np.ndarray:
        return model.predict(frame, output_margin=True)

    def _best_rounds(self, model: Any) -> int:
        return int(model.best_iteration) + 1

    def _fix_rounds(self, rounds: int) -> None:
        super()._fix_rounds(rounds)
        others = [one for one in self.settings.get("callbacks") or () if not is_stopper(one)]
        self.settings["callbacks"] = others or None


class LightGBM(Library):
    name = "LightGBM"
    objectives = ("binary", "cross_entropy", "xentropy")
    constraint_keys = ("monotone_constraints", "monotone_constraint", "mc", "monotonic_cst")
    round_keys = (
        *("n_estimators", "num_iterations", "num_iteration", "n_iter", "num_tree", "num_trees"),
        *("num_round", "num_rounds", "nrounds", "num_boost_round", "max_iter"),
    )
    stopping_keys = (
        *("early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change"),
    )

    def __init__(self, booster: Any, classes: np.ndarray) -> None:
        super().__init__(booster, classes)
        if not self.settings.keys() & {"verbose", "verbosity"}:
            self.settings["verbose"] = -1
        if isinstance(by_class := self.settings.get("class_weight"), Mapping):
            self.settings["class_weight"] = {
                _place_of_weighted(label, classes): weight for label, weight in by_class.items()
            }

    def rescale(self, model: Any, slope: float, shift: float) -> None:
        text = model.booster_.model_to_string()
        shift /= _steepness(text)
        is_average = "\naverage_output\n" in text
        head, *trees = re.sub(r"(?m)^tree_sizes=.*\n", "", text).split("\nTree=")
        for place, tree in enumerate(trees):  # the first tree holds the intercept
            trees[place] = _rescaled_tree(tree, slope, shift if is_average or not place else 0.0)
        model.booster_.model_from_string("\nTree=".join([head, *trees]))

    def _fit(self, settings: dict[str, Any], examples: Examples, watched: Examples | None) -> Any:
        model = self._kind(**settings)
        options: dict[str, Any] = {"sample_weight": examples.weight}
        if watched is not None:
            options["eval_sample_weight"] = [watched.weight]
            if "eval_X" in signature(model.fit).parameters:
                options |= {"eval_X": watched.frame, "eval_y": watched.labels}
            else:
                options["eval_set"] = [watched[:2]]
        return model.fit(examples.frame, examples.labels, **options)

    def _log_odds(self, model: Any, frame: pd.DataFrame) -> np.ndarray:
        # Its raw score is not the log-odds under `sigmoid=` or as a random forest.
        return logit(np.clip(model.predict_proba(frame)[:, 1], 1e-15, 1 - 1e-15))

    def _best_rounds(self, model: Any) -> int:
        return int(model.best_iteration_ or model.n_estimators_)


def library_of(booster: Any, classes: np.ndarray) -> Library:
    kinds = {kind.__name__ for kind in type(booster).__mro__}
    if "XGBClassifier" in kinds:
        return XGBoost(booster, classes)
    if "LGBMClassifier" in kinds:
        return LightGBM(booster, classes)
    found = "a class" if isinstance(booster, type) else f"a {type(booster).__name__}"
    raise ModelError(f"booster must be an XGBClassifier() or an LGBMClassifier(), not {found}.")


def save_model(model: Any, path: FilePath) -> None:
    """The library's own file: text for LightGBM; for XGBoost, UBJ if so named, else JSON."""
    if hasattr(model, "booster_"):
        data = model.booster_.model_to_string().encode()
    else:
        # XGBoost's own note of the wrapper says to stop at the best round. It omits `missing=`.
        wrapper: dict[str, Any] = {"_estimator_type": "classifier"}
        if (missing := missing_code(model)) is not None:
            wrapper["missing"] = missing
        booster = model.get_booster().copy()
        booster.set_attr(scikit_learn=json.dumps(wrapper))
        data = booster.save_raw("ubj" if Path(path).suffix == ".ubj" else "json")
    with replacing(path) as temporary:
        temporary.write_bytes(data)


def missing_code(model: Any) -> float | None:
    """The number that an XGBoost model reads as missing, beside NaN."""
    missing = None if hasattr(model, "booster_") else model.missing
    return None if missing is None or pd.isna(missing) else float(missing)


def _without(settings: dict[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in keys}


def _sign(given: Any) -> int:
    for sign in (-1, 0, 1):
        if given in (sign, str(sign), f"{sign:+}"):
            return sign
    raise OptionError(f"A monotone constraint is -1, 0 or 1, not {given!r}.")


def is_stopper(callback: Any) -> bool:
    return any(kind.__name__ == "EarlyStopping" for kind in type(callback).__mro__)


def _place_of_weighted(label: Any, classes: np.ndarray) -> int:
    try:
        return place_of_class(label, classes)
    except OptionError:
        raise OptionError(f"class_weight names {label!r}, which is not a class.") from None


def _steepness(text: str) -> float:
    found = re.search(r"(?m)^objective=binary sigmoid:(\S+)", text)
    return float(found[1]) if found else 1.0


def _rescaled_tree(tree: str, slope: float, shift: float) -> str:
    def line(found: re.Match[str]) -> str:
        return found[1] + " ".join(repr(slope * float(v) + shift) for v in found[2].split())

    return re.sub(r"(?m)^((?:leaf|internal)_value=)(.*)$", line, tree)
