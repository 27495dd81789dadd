"""Linear models. Their trees come later, from the steps before them: see `linear_terms`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from treecourse.arrays import floats
from treecourse.errors import ModelError
from treecourse.models import links
from treecourse.models.decision_rules import Binary, DecisionRule, Regression, Softmax
from treecourse.models.imported import ImportedModel, KnownLabels, plain_chains, plain_values
from treecourse.models.importers.node_arrays import Damaged
from treecourse.models.live import Predictor
from treecourse.models.pipelines.steps import Domain, Step
from treecourse.models.pipelines.tracing import input_names
from treecourse.models.terms import sums_of_terms


def linear_model(
    library: str,
    weights: ArrayLike,
    intercept: ArrayLike,
    rule: DecisionRule,
    classes: tuple[Any, ...] | None,
    predictor: Predictor,
) -> ImportedModel:
    weights = np.atleast_2d(floats(weights))
    if not np.isfinite(weights).all():
        raise Damaged("a coefficient is not a finite number")
    return ImportedModel(
        library=library,
        names=predictor.labels,
        width=weights.shape[1],
        chains=plain_chains(weights.shape[1]),
        labeller=_numbers_as_they_are,
        last_steps=(Domain(allows_missing=False),),
        sums=sums_of_terms([], np.broadcast_to(np.ravel(intercept), len(weights))),
        weights=weights,
        tree_word="term",
        rule=rule,
        classes=classes,
        predictor=predictor,
    )


def _numbers_as_they_are(evidence: Sequence[KnownLabels]) -> dict[int, Step]:
    """Values that are listed for a column of numbers are its own, not the labels of codes."""
    return {
        feature: Domain()
        for feature, (_, _, labels) in enumerate(evidence)
        if labels is not None and not any(isinstance(label, str) for label in labels)
    }


def from_classifier(model: Any) -> ImportedModel:
    """LogisticRegression, its CV form, or SGDClassifier."""
    name, classes, loss = type(model).__name__, plain_values(model.classes_), _loss_of(model)
    if loss != "log_loss":
        raise ModelError(
            f"The {name} has the loss {loss!r}, so its score is no log-odds. Fit it with "
            'loss="log_loss".'
        )
    is_one_versus_rest = hasattr(model, "loss") or _scheme(model) == "ovr"
    if len(classes) > 2 and is_one_versus_rest:
        raise ModelError(
            f"The {name} fits each of its {len(classes)} classes against the rest. Use a "
            "multinomial LogisticRegression."
        )
    rule: DecisionRule = Softmax() if len(classes) > 2 else Binary(links.LogisticByScore())
    if len(classes) == 2 and _scheme(model) == "multinomial":  # before scikit-learn 1.8
        rule = Binary(links.LogisticByScore(2.0), "half log-odds")
    return _from_estimator(model, rule, classes)


def from_regressor(model: Any) -> ImportedModel:
    if len(np.atleast_2d(model.coef_)) > 1:
        raise ModelError(
            f"The {type(model).__name__} predicts several targets; treecourse needs one."
        )
    return _from_estimator(model, Regression(), None)


def _loss_of(model: Any) -> str:
    return str(getattr(model, "loss", "log_loss"))


def _scheme(model: Any) -> str:
    scheme = str(getattr(model, "multi_class", "auto"))
    is_liblinear = getattr(model, "solver", None) == "liblinear"
    return "ovr" if is_liblinear else scheme


def _from_estimator(model: Any, rule: DecisionRule, classes: Any) -> ImportedModel:
    weights = model.coef_.toarray() if hasattr(model.coef_, "toarray") else model.coef_
    predictor = Predictor(model, input_names(model))
    return linear_model(type(model).__name__, weights, model.intercept_, rule, classes, predictor)
