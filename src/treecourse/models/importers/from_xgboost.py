"""XGBoost: wrappers, boosters, and their JSON and UBJ documents."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from treecourse.arrays import Bools, Floats, Longs, floats, offsets
from treecourse.errors import ModelError, OptionError
from treecourse.models import links
from treecourse.models.decision_rules import Binary, DecisionRule, Regression, Softmax
from treecourse.models.float_boundaries import (
    above,
    as_float32,
    cut_for_float32_at_most,
    cut_for_float32_under,
)
from treecourse.models.imported import ImportedModel, checked_rounds, plain_chains, plain_values
from treecourse.models.importers import ubjson
from treecourse.models.importers.node_arrays import (
    Damaged,
    NodeArrays,
    assemble,
    real_numbers,
    set_cuts,
    whole_numbers,
)
from treecourse.models.importers.xgboost_labels import XGBoostLabeller
from treecourse.models.live import BoosterPredictor, Predictor
from treecourse.models.options import ModelOptions
from treecourse.models.pipelines.steps import Blank, Step, float32_domain
from treecourse.models.sums import by_output, make_sums
from treecourse.notes import warn
from treecourse.trees import Trees

_LEAST_BASE_PROBABILITY = np.float32(1e-6)
_LOGISTIC = {"binary:logistic", "reg:logistic"}
_EXPONENTIAL = {"count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft"}
_MULTICLASS = {"multi:softprob", "multi:softmax"}
_PLAIN = {
    *("reg:squarederror", "reg:linear", "reg:squaredlogerror", "reg:pseudohubererror"),
    *("reg:absoluteerror", "reg:quantileerror", "rank:pairwise", "rank:ndcg", "rank:map"),
    "reg:expectileerror",
}
_AS_A_SCORE = (
    " Its output is a score, not a probability: pass model.get_booster(), with desired as 'high' "
    "or 'low' and the score to reach as the threshold (predict turns at 0.5)."
)


@dataclass(frozen=True, eq=False)
class _Booster(BoosterPredictor):
    objective: str = ""

    def outputs(self, data: Any) -> np.ndarray:
        arguments = {**self.arguments, "validate_features": False}
        if self.objective not in ("multi:softmax", "binary:logitraw"):
            return self.model.inplace_predict(data, **arguments)
        scores = self.model.inplace_predict(data, predict_type="margin", **arguments)
        return links.softmax(scores) if scores.ndim == 2 else links.sigmoid(floats(scores))

    def picks(self, data: Any, position: int) -> Bools:
        if self.objective != "binary:logitraw":
            return super().picks(data, position)
        scores = self.model.inplace_predict(data, **self.arguments, validate_features=False)
        return (scores > 0.5) == bool(position)


class _RawScores(Predictor):
    """With `binary:logitraw`, predict_proba gives scores."""

    def probabilities(self, data: Any) -> Floats:
        return floats(links.Logistic().probabilities(super().probabilities(data)[:, 1]))


class _LikeliestClass(Predictor):
    """With `multi:softprob` and two classes, predict gives a flag for each class."""

    def picks(self, data: Any, position: int) -> Bools:
        predicted = np.asarray(self.model.predict(data, **self.arguments))
        if predicted.ndim == 2:
            return predicted.argmax(axis=1) == position
        return predicted == self.model.classes_[position]


_PREDICTORS = {"binary:logitraw": _RawScores, "multi:softprob": _LikeliestClass}


def from_object(model: Any, options: ModelOptions) -> ImportedModel:
    if hasattr(model, "get_booster"):
        return _from_wrapper(model, options)
    if not hasattr(model, "save_raw"):
        raise ModelError(f"A {type(model).__name__} is not an XGBoost model.")
    document = _document_of(model)
    learner = document["learner"]
    rounds = options.rounds or _default_rounds(learner, stop_at_best=False)
    missing = math.nan if options.missing is None else float(options.missing)
    imported = _imported(document, rounds, missing, None)
    arguments = {"iteration_range": (0, rounds or 0), "missing": missing}
    return replace(
        imported,
        predictor=_Booster(model, None, arguments, learner["objective"]["name"]),
        may_hide_missing=options.missing is None,
    )


def _from_wrapper(model: Any, options: ModelOptions) -> ImportedModel:
    if not model.__sklearn_is_fitted__():
        raise ModelError(f"The {type(model).__name__} has not been fitted.")
    document = _document_of(model.get_booster())
    missing = math.nan if model.missing is None else float(model.missing)
    if not math.isnan(missing) and options.missing not in (None, missing):
        raise OptionError(f"missing is {options.missing}, but the model's own is {missing}.")
    rounds = options.rounds or _best_rounds(document["learner"])
    kind = "classifier" if hasattr(model, "predict_proba") else "regressor"
    imported = _imported(document, rounds, missing, kind)
    # An array is quickest, but a subclass may take nothing else than the table it was fitted on.
    is_subclass = not type(model).__module__.startswith("xgboost.")
    arguments: dict[str, Any] = {} if is_subclass else {"validate_features": False}
    if options.rounds is not None:
        arguments["iteration_range"] = (0, rounds)
    predictor_type = _PREDICTORS.get(document["learner"]["objective"]["name"], Predictor)
    predictor = predictor_type(model, imported.names if is_subclass else None, arguments)
    classes = plain_values(model.classes_) if kind == "classifier" else None
    return replace(imported, predictor=predictor, classes=classes)


def _document_of(booster: Any) -> dict[str, Any]:
    try:
        return ubjson.loads(bytes(booster.save_raw("ubj")))
    except ValueError as error:
        raise ModelError("The XGBoost booster has not been trained, or cannot be saved.") from error


def from_saved(document: dict[str, Any], options: ModelOptions) -> ImportedModel:
    learner = document["learner"]
    if "gradient_booster" in learner and "learner_train_param" in learner:
        raise ModelError("The file holds XGBoost's settings, not its trees. Use save_model.")
    wrapper = json.loads(learner.get("attributes", {}).get("scikit_learn", "{}"))
    rounds = options.rounds or _default_rounds(learner, stop_at_best=bool(wrapper))
    missing = wrapper.get("missing") if options.missing is None else options.missing
    code = math.nan if missing is None else float(missing)
    imported = _imported(document, rounds, code, wrapper.get("_estimator_type"))
    if imported.classes is not None and wrapper.get("classes_"):
        imported = replace(imported, classes=tuple(wrapper["classes_"]))
    return replace(imported, may_hide_missing=missing is None)


def _best_rounds(learner: dict[str, Any]) -> int | None:
    best = learner.get("attributes", {}).get("best_iteration")
    if best is not None and not 0 <= int(best) < len(_round_starts(learner)) - 1:
        raise Damaged("its best round is not one of its rounds")
    return None if best is None else int(best) + 1


def _default_rounds(learner: dict[str, Any], stop_at_best: bool) -> int | None:
    best, total = _best_rounds(learner), len(_round_starts(learner)) - 1
    if best is not None and best < total:
        used, other, user = (
            (best, total, "the scikit-learn wrapper that saved it")
            if stop_at_best
            else (total, best, "Booster.predict")
        )
        warn(
            f"The XGBoost model has {total} rounds and was best after {best}. Like {user}, "
            f"treecourse uses {used}. For the other reading, give --rounds {other} or "
            f"ModelOptions(rounds={other})."
        )
    return best if stop_at_best else None


def _ensemble(learner: dict[str, Any]) -> dict[str, Any]:
    booster = learner["gradient_booster"]
    if booster["name"] not in ("gbtree", "dart"):
        raise ModelError(f"XGBoost's {str(booster['name'])[:30]} booster is not a tree model.")
    return booster.get("gbtree", booster)["model"]


def _n_outputs(learner: dict[str, Any]) -> int:
    return max(1, int(learner["learner_model_param"]["num_class"]))


def _round_starts(learner: dict[str, Any]) -> Longs:
    """The first tree of each round, and then the number of trees."""
    ensemble = _ensemble(learner)
    settings, n_trees = ensemble["gbtree_model_param"], len(ensemble["trees"])
    if not int(settings["num_trees"]) == n_trees == len(ensemble["tree_info"]):
        raise Damaged(f"it has {n_trees} trees, but announces another number")
    if "iteration_indptr" in ensemble:
        starts = whole_numbers(ensemble["iteration_indptr"])
    else:
        per_round = _n_outputs(learner) * int(settings.get("num_parallel_tree", 1))
        starts = np.arange(0, n_trees + 1, per_round)
    if starts[0] != 0 or starts[-1] != n_trees or (np.diff(starts) < 0).any():
        raise Damaged("its rounds do not match its trees")
    return starts


def _imported(
    document: dict[str, Any], rounds: int | None, missing: float, kind: str | None
) -> ImportedModel:
    learner = document["learner"]
    ensemble, settings = _ensemble(learner), learner["learner_model_param"]
    if int(settings.get("num_target", 1)) > 1:
        raise ModelError("The XGBoost model predicts several targets; treecourse needs one.")
    starts = _round_starts(learner)
    n_trees = starts[-1 if rounds is None else checked_rounds(rounds, len(starts) - 1)]
    entries = ensemble["trees"][:n_trees]
    width, n_outputs = int(settings["num_feature"]), _n_outputs(learner)
    nodes, values, members = _nodes(entries)
    trees, kept = assemble(nodes, width)
    objective = learner["objective"]["name"]
    rule = _decision_rule(objective, kind, n_outputs)
    start = _start(settings["base_score"], objective, document["version"])
    leaf = by_output(
        trees, floats(values[kept]), whole_numbers(ensemble["tree_info"])[:n_trees], n_outputs
    )
    leaf = _weighted(leaf, start, learner, np.diff(trees.start))
    names = learner.get("feature_names")
    return ImportedModel(
        library="XGBoost",
        names=tuple(map(str, names)) if names else None,
        width=width,
        chains=plain_chains(width),
        labeller=XGBoostLabeller.read(document, ensemble, nodes.column[members[0]], members[1]),
        last_steps=_last_steps(missing),
        sums=make_sums(trees, leaf, start, in_float32=True),
        rule=rule,
        classes=None if isinstance(rule, Regression) else tuple(range(max(2, n_outputs))),
        takes_rounds=True,
        # Given a base margin, dart's two ways to predict disagree with each other.
        takes_offset=not len(_dart_weights(learner["gradient_booster"])),
        trained_with_gaps=_trained_with_gaps(trees),
    )


def _trained_with_gaps(trees: Trees) -> frozenset[int]:
    """Without gaps to learn from, every split of a feature sends them the same way."""
    is_split, left = ~np.isnan(trees.threshold), trees.missing_left
    both = np.intersect1d(trees.column[is_split & left], trees.column[is_split & ~left])
    return frozenset(both.tolist())


def _last_steps(missing: float) -> tuple[Step, ...]:
    if math.isnan(missing):
        return (float32_domain(),)
    low, high = above(cut_for_float32_under(missing)), cut_for_float32_at_most(as_float32(missing))
    return float32_domain(), Blank(float(low), float(high))


def _decision_rule(objective: str, kind: str | None, n_outputs: int) -> DecisionRule:
    if (objective in _MULTICLASS) != (n_outputs > 1):
        raise Damaged("its objective does not match its number of classes")
    if objective in _MULTICLASS and kind != "regressor":
        return Softmax()
    if objective in _LOGISTIC:
        is_regressor = kind == "regressor"
        return (
            Regression(links.float32_sigmoid) if is_regressor else Binary(links.Float32Logistic())
        )
    if objective == "binary:logitraw":
        return Regression() if kind == "regressor" else Binary(links.LogisticByScore(border=0.5))
    if objective == "binary:hinge" and kind != "regressor":
        return Binary(links.Hinge(), "raw score")
    if kind != "classifier" and objective in _PLAIN | _EXPONENTIAL:
        return Regression(links.float32_exp if objective in _EXPONENTIAL else links.identity)
    raise ModelError(
        f"The XGBoost objective {str(objective)[:40]!r} is not supported in a {kind or 'model'}."
        + _AS_A_SCORE * (objective in _PLAIN | _EXPONENTIAL)
    )


def _start(base_score: str, objective: str, version: Any) -> Floats:
    base = as_float32([float(part) for part in base_score.strip("[]").split(",")])
    if objective in _LOGISTIC and list(version) >= [3, 2]:
        base = np.clip(base, _LEAST_BASE_PROBABILITY, np.float32(1) - _LEAST_BASE_PROBABILITY)
    with np.errstate(all="ignore"):
        # Until 1.3 the base score of logitraw was a probability too.
        if objective in _LOGISTIC or (objective == "binary:logitraw" and list(version) < [1, 3]):
            return floats(-as_float32(np.log(floats(1 / base - 1))))
        return floats(as_float32(np.log(floats(base))) if objective in _EXPONENTIAL else base)


def _dart_weights(booster: dict[str, Any]) -> Any:
    is_dart = booster["name"] == "dart"
    return booster["weight_drop"] if is_dart else booster["model"].get("weight_drop", ())


def _weighted(leaf: Floats, start: Floats, learner: dict[str, Any], sizes: Any) -> Floats:
    """The leaves times dart's weights, rounded as in-place prediction rounds them."""
    booster = learner["gradient_booster"]
    weights = _dart_weights(booster)
    if booster["name"] != "dart" and not len(weights):
        return leaf
    if len(weights) != len(_ensemble(learner)["trees"]):
        raise Damaged("its dart weights do not match its trees")
    values, base = as_float32(leaf), as_float32(start)[:, None]
    with np.errstate(all="ignore"):
        if booster["name"] == "dart":
            values = (values + base) - base
        return floats(values * np.repeat(as_float32(real_numbers(weights))[: len(sizes)], sizes))


def _nodes(entries: list[dict[str, Any]]) -> tuple[NodeArrays, Any, tuple[Longs, Longs]]:
    """The nodes, their leaf values, and the (node, code) pairs of their categories."""
    if any(int(entry["tree_param"].get("size_leaf_vector", 0)) > 1 for entry in entries):
        raise ModelError(
            "XGBoost trees with a vector in each leaf are not supported. Train with "
            "multi_strategy='one_output_per_tree'."
        )
    sizes = np.array([int(entry["tree_param"]["num_nodes"]) for entry in entries], np.int64)

    def joined(key: str, convert: Callable[[Any], Any] = whole_numbers) -> Any:
        parts = [entry[key] for entry in entries]
        if [len(part) for part in parts] != sizes.tolist():
            raise Damaged(f"the {key} of a tree do not match its number of nodes")
        is_binary = bool(parts) and isinstance(parts[0], np.ndarray)
        return convert(np.concatenate(parts) if is_binary else list(chain.from_iterable(parts)))

    left, values = joined("left_children"), as_float32(joined("split_conditions", real_numbers))
    right, is_leaf = joined("right_children"), left == -1
    if (is_leaf & (right != -1)).any():
        raise Damaged("a node has only one child")
    has_types = any(len(entry.get("split_type", ())) for entry in entries)
    types = joined("split_type") if has_types else np.zeros(len(left), np.int64)
    members = _members(entries, sizes, types)
    numeric = np.flatnonzero((types == 0) & ~is_leaf)
    set_node, cuts = set_cuts(*members, cut_for_float32_under)
    nodes = NodeArrays(
        sizes,
        is_leaf,
        joined("split_indices"),
        left,
        right,
        joined("default_left") != 0,
        np.concatenate([numeric, set_node]),
        np.concatenate([cut_for_float32_under(values[numeric]), cuts]),
    )
    return nodes, values, members


def _members(entries: list[dict[str, Any]], sizes: Longs, types: Longs) -> tuple[Longs, Longs]:
    if ((types != 0) & (types != 1)).any():
        raise Damaged("a split is of an unknown type")
    nodes, codes, listed = ([np.empty(0, np.int64)] for _ in range(3))
    for entry, root, size in zip(entries, offsets(sizes), sizes, strict=False):
        if not len(entry.get("categories_nodes", ())):
            continue
        own, first, count, flat = (
            whole_numbers(entry[f"categories{suffix}"])
            for suffix in ("_nodes", "_segments", "_sizes", "")
        )
        fits = 0 <= count.min() <= count.max() <= len(flat) == count.sum()
        if not (
            fits
            and np.array_equal(first, offsets(count)[:-1])
            and 0 <= own.min() <= own.max() < size
        ):
            raise Damaged("the categories of a tree do not match its nodes")
        listed.append(own + root)
        nodes.append(np.repeat(own + root, count))
        codes.append(flat)
    if not np.array_equal(np.sort(np.concatenate(listed)), np.flatnonzero(types == 1)):
        raise Damaged("the categories of a tree do not match its splits")
    return np.concatenate(nodes), np.concatenate(codes)
