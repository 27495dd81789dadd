"""scikit-learn's trees, forests, bagging and boosting."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from treecourse.arrays import Floats, Longs, floats
from treecourse.errors import ModelError
from treecourse.models import links
from treecourse.models.decision_rules import Binary, DecisionRule, Regression, Shares, Softmax
from treecourse.models.float_boundaries import below, cut_for_float32_at_most
from treecourse.models.imported import ImportedModel, plain_chains, plain_values
from treecourse.models.importers.node_arrays import NodeArrays, assemble, bitset_members, set_cuts
from treecourse.models.live import Predictor
from treecourse.models.options import ModelOptions
from treecourse.models.pipelines.steps import float32_domain
from treecourse.models.pipelines.tracing import input_names, with_steps_before
from treecourse.models.sums import Sums, by_output, check_outputs, make_sums
from treecourse.trees import Trees


class _AdaBoostLink(links.LogisticByScore):
    def probabilities(self, scores: Floats) -> links.Reals:
        return links.softmax(np.column_stack([-scores, scores]) / 2)


def from_forest(model: Any) -> ImportedModel:
    """A single tree, a forest or bagged trees: the mean of their leaves."""
    members = [model] if hasattr(model, "tree_") else _members(model)
    trees, kept = _assembled(members, model)
    classes = _classes(model)
    if classes is None:
        leaf = _first_values(members)[kept]
    else:
        check_outputs(len(classes), len(kept))
        is_bagged = hasattr(model, "estimators_features_")
        leaf = np.concatenate([_shares(m, len(classes), is_bagged) for m in members])[kept].T
    unit = "probability" if len(members) == 1 else "share of votes"
    rule = Regression() if classes is None else Shares(score_unit=unit)
    return _float32_model(model, make_sums(trees, leaf, 0.0, divisor=len(members)), rule)


def bags_trees(model: Any) -> bool:
    members = map(_without_samplers, model.estimators_)
    return all(hasattr(member, "tree_") for member in members)


def _shares(member: Any, n_classes: int, is_bagged: bool) -> Floats:
    own = member.tree_.value[:, 0, :]
    if not is_bagged:
        return own
    shares = np.zeros((len(own), n_classes))  # a bag can lack a class
    shares[:, member.classes_.astype(np.int64)] = own
    return shares


def from_adaboost(model: Any) -> ImportedModel:
    members, n_classes = _members(model), len(_classes(model) or ())
    trees, kept = _assembled(members, model)
    check_outputs(n_classes, len(kept))
    votes = [member.classes_[member.tree_.value[:, 0, :].argmax(axis=1)] for member in members]
    chosen = np.concatenate(votes)[kept] == model.classes_[:, None]
    weight = np.repeat(model.estimator_weights_[: len(members)], np.diff(trees.start))
    leaf = np.where(chosen, weight, -1 / (n_classes - 1) * weight)
    rule: DecisionRule = Softmax(temperature=n_classes - 1)
    if n_classes == 2:
        leaf, rule = 2 * leaf[1], Binary(_AdaBoostLink())
    sums = make_sums(trees, leaf, 0.0, divisor=model.estimator_weights_.sum())
    return _float32_model(model, sums, rule)


def from_gradient_boosting(model: Any) -> ImportedModel:
    strategy = getattr(model.init_, "strategy", None) if _is_dummy(model.init_) else "varies"
    if model.init_ != "zero" and strategy in ("varies", "stratified", "uniform"):
        raise ModelError(
            f"The {type(model).__name__} starts from a {type(model.init_).__name__} (init=), whose "
            "score varies by row. Train it with the default init."
        )
    members, n_outputs = list(model.estimators_.ravel()), model.estimators_.shape[1]
    trees, kept = _assembled(members, model)
    values = model.learning_rate * _first_values(members)[kept]
    leaf = by_output(trees, values, np.arange(len(members)) % n_outputs, n_outputs)
    start = model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))[0]
    rule: DecisionRule = Softmax() if n_outputs > 1 else Regression()
    if n_outputs == 1 and _classes(model):
        steepness, unit = (
            (2.0, "half log-odds") if model.loss == "exponential" else (1.0, "log-odds")
        )
        rule = Binary(links.LogisticByScore(steepness, tie="second"), unit)
    return _float32_model(model, make_sums(trees, leaf, start), rule)


def _is_dummy(estimator: Any) -> bool:
    return type(estimator).__module__ == "sklearn.dummy"


def from_histogram_boosting(model: Any) -> ImportedModel:
    predictors = [predictor for one_round in model._predictors for predictor in one_round]
    table = np.concatenate([predictor.nodes for predictor in predictors])
    trees, kept = assemble(_histogram_nodes(predictors, table), model.n_features_in_)
    n_outputs = model.n_trees_per_iteration_
    leaf = by_output(trees, table["value"][kept], np.arange(len(predictors)) % n_outputs, n_outputs)
    sums = make_sums(trees, leaf, np.ravel(model._baseline_prediction))
    rule: DecisionRule
    if _classes(model):
        rule = Softmax() if n_outputs > 1 else Binary(links.LogisticByScore())
    else:
        rule = _histogram_regression(type(model._loss.link).__name__)
    imported = _model(model, sums, rule)
    if model._preprocessor is None:
        return imported
    return with_steps_before([model._preprocessor], imported, model, ModelOptions())


def _histogram_regression(link: str) -> DecisionRule:
    if link not in ("IdentityLink", "LogLink"):
        raise ModelError(f"A regression loss with a {link} is not supported.")
    return Regression(links.exp if link == "LogLink" else links.identity)


def _histogram_nodes(predictors: Sequence[Any], table: Any) -> NodeArrays:
    sizes = np.array([len(predictor.nodes) for predictor in predictors])
    is_leaf = table["is_leaf"] != 0
    is_set = (table["is_categorical"] != 0) & ~is_leaf
    tree, sets = np.repeat(np.arange(len(sizes)), sizes), np.flatnonzero(is_set)
    codes = [
        bitset_members(predictors[tree[node]].raw_left_cat_bitsets[table["bitset_idx"][node]])
        for node in sets
    ]
    owners = np.repeat(sets, [len(own) for own in codes]).astype(np.int64)
    set_node, cuts = set_cuts(owners, np.concatenate([sets[:0], *codes]), below)
    left, right = table["left"].astype(np.int64), table["right"].astype(np.int64)
    return NodeArrays(
        sizes,
        is_leaf,
        table["feature_idx"].astype(np.int64),
        np.where(is_set, right, left),  # scikit-learn sends a set left, and `set_cuts` right
        np.where(is_set, left, right),
        (table["missing_go_to_left"] != 0) != is_set,
        np.concatenate([np.flatnonzero(~is_set), set_node]),
        np.concatenate([table["num_threshold"][~is_set], cuts]),
    )


def _members(model: Any) -> list[Any]:
    members = [_without_samplers(member) for member in model.estimators_]
    for member in members:
        if not hasattr(member, "tree_"):
            raise ModelError(
                f"The {type(model).__name__} is made of {type(member).__name__} models; treecourse "
                "reads it only when they are single decision trees."
            )
    return members


def _without_samplers(member: Any) -> Any:
    steps = [step for _, step in getattr(member, "steps", ()) if not hasattr(step, "fit_resample")]
    return steps[0] if len(steps) == 1 else member


def _assembled(members: Sequence[Any], model: Any) -> tuple[Trees, Longs]:
    shapes = [member.tree_ for member in members]
    if any(shape.n_outputs > 1 for shape in shapes):
        raise ModelError(
            f"The {type(model).__name__} predicts several targets; treecourse needs one."
        )
    features = [shape.feature for shape in shapes]
    if subsets := getattr(model, "estimators_features_", None):
        features = [own[np.maximum(f, 0)] for own, f in zip(subsets, features, strict=True)]
    left, right, missing_left, threshold = (
        np.concatenate([getattr(shape, name) for shape in shapes])
        for name in ("children_left", "children_right", "missing_go_to_left", "threshold")
    )
    splits = np.flatnonzero(left != -1)
    nodes = NodeArrays(
        np.array([shape.node_count for shape in shapes]),
        left == -1,
        np.concatenate(features),
        left,
        right,
        missing_left != 0,
        splits,
        cut_for_float32_at_most(threshold[splits]),
    )
    return assemble(nodes, model.n_features_in_)


def _first_values(members: Sequence[Any]) -> Floats:
    return floats(np.concatenate([member.tree_.value[:, 0, 0] for member in members]))


def _classes(model: Any) -> tuple[Any, ...] | None:
    if not hasattr(model, "classes_"):
        return None
    if len(model.classes_) < 2:
        raise ModelError(f"The {type(model).__name__} was fitted on a single class.")
    return plain_values(model.classes_)


def _model(model: Any, sums: Sums, rule: DecisionRule) -> ImportedModel:
    names = input_names(model)
    return ImportedModel(
        library=type(model).__name__.removesuffix("Classifier").removesuffix("Regressor"),
        names=names,
        width=model.n_features_in_,
        chains=plain_chains(model.n_features_in_),
        sums=sums,
        rule=rule,
        classes=_classes(model),
        predictor=Predictor(model, names),
    )


def _float32_model(model: Any, sums: Sums, rule: DecisionRule) -> ImportedModel:
    return replace(_model(model, sums, rule), last_steps=(float32_domain(_scores_missing(model)),))


def _scores_missing(model: Any) -> bool:
    """Asked of the model, because the answer depends on its settings and the library's version."""
    row, names = np.full((1, model.n_features_in_), np.nan), input_names(model)
    try:
        model.predict(row if names is None else pd.DataFrame(row, columns=list(names)))
    except ValueError:
        return False
    return True
