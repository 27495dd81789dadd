"""Models that average their members' probabilities: calibration by folds, soft voting, bagging."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer

from treecourse.errors import ModelError, OptionError
from treecourse.models.averaging import Averaged, Mean, MeanLink
from treecourse.models.decision_rules import Binary, Shares
from treecourse.models.imported import ImportedModel, plain_values
from treecourse.models.importers import size_limits as limits
from treecourse.models.importers import sklearn_trees, sklearn_wrappers
from treecourse.models.importers.dispatch import import_model
from treecourse.models.links import Logistic
from treecourse.models.live import Predictor
from treecourse.models.options import ModelOptions
from treecourse.models.pipelines.tracing import input_names, with_steps_before

_MOST_MEMBERS = 200


def from_calibrated(model: Any, options: ModelOptions) -> ImportedModel:
    folds = model.calibrated_classifiers_
    members = [sklearn_wrappers.calibrated(model, fold, options) for fold in folds]
    if len(members) == 1:
        return members[0]
    if members[0].parts:
        raise ModelError(
            f"The {type(model).__name__} averages {len(folds)} calibrations, each of an average, "
            "which cannot be searched exactly. Fit it with ensemble=False, or calibrate each "
            "member inside the average."
        )
    return _averaged(model, members, options, in_float64=True)


def from_voting(model: Any, options: ModelOptions) -> ImportedModel:
    if model.voting != "soft":
        raise ModelError(
            f"The {type(model).__name__} counts hard votes, and so has no probability. Set "
            'voting="soft", or pass its members as a list, to ask that each of them accept.'
        )
    weights = model._weights_not_none
    if weights is not None and not (min(weights) >= 0 and 0 < sum(weights) < np.inf):
        raise ModelError(
            f"The weights of the {type(model).__name__} must be at least 0, and not all 0."
        )
    members = [import_model(member, options) for member in model.estimators_]
    return _averaged(model, members, options, weights)


def from_bagging(model: Any, options: ModelOptions) -> ImportedModel:
    if sklearn_trees.bags_trees(model):
        return sklearn_trees.from_forest(model)
    members, sample = [], np.zeros((1, model.n_features_in_))
    for member, features in zip(model.estimators_, model.estimators_features_, strict=True):
        selection = ColumnTransformer([("drawn", "passthrough", features.tolist())]).fit(sample)
        members.append(
            with_steps_before([selection], import_model(member, options), model, options)
        )
    return _averaged(model, members, options, in_float64=True)


def _averaged(
    model: Any,
    members: Sequence[ImportedModel],
    options: ModelOptions,
    weights: Sequence[Any] | None = None,
    in_float64: bool = False,
) -> ImportedModel:
    name, names = type(model).__name__, input_names(model)
    if options.rounds is not None:
        raise OptionError(f"rounds cannot be changed inside a {name}.")
    if options.offset is not None:
        raise OptionError(f"offset does not apply to a {name}, which averages several models.")
    if options.missing is not None and not np.isnan(options.missing):
        raise OptionError(
            f"missing does not apply to a {name}, which averages several models. Empty those "
            "cells in the tables instead."
        )
    terms = tuple(_term(name, member) for member in members)
    mean = Mean(terms, None if weights is None else tuple(weights), in_float64)
    # The mean applies each part's link. As a model by itself, a part is asked only for its trees.
    parts = [
        replace(_named(part, names), rule=Binary(Logistic()))
        for member in members
        for part in member.parts or [member]
    ]
    limits.within(len(parts), _MOST_MEMBERS, "models in one average")
    limits.within(sum(part.sums.n_trees for part in parts), limits.MAX_TREES, "trees")
    # An average takes its names from its first member, which need not tell them.
    wanted = (member.predictor.labels for member in members if member.predictor)
    labels = getattr(model, "feature_names_in_", next(filter(None, wanted), None))
    return replace(
        parts[0],
        parts=tuple(parts),
        rule=Averaged(MeanLink(), "probability", mean=mean),
        classes=plain_values(model.classes_),
        predictor=Predictor(model, None if labels is None else tuple(labels)),
        notes=("calibrated by folds",) * hasattr(model, "calibrated_classifiers_"),
        takes_offset=False,
    )


def _named(part: ImportedModel, names: tuple[str, ...] | None) -> ImportedModel:
    """The average has the user's own names, which a member may have lost or respelt."""
    return replace(part, names=names) if names and len(names) == part.width else part


def _term(name: str, member: ImportedModel) -> Mean | Binary | Shares:
    rule = member.rule
    if isinstance(rule, Averaged):
        if not isinstance(sklearn_wrappers.without_thresholds(rule.link), MeanLink):
            raise ModelError(
                f"A member of the {name} calibrates an average, which cannot be searched exactly "
                "inside another. Calibrate each of its models instead."
            )
        return rule.mean
    is_ordinary = type(member.predictor) is Predictor and len(member.classes or ()) == 2
    if not (is_ordinary and isinstance(rule, Binary | Shares)):
        raise ModelError(
            f"A {name} can be searched exactly only over binary models with one score and "
            f"ordinary probabilities, and one member ({member.description}) is not such a model."
        )
    return rule
