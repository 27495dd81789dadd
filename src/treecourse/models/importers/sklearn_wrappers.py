"""Calibration, tuned thresholds and searches around a tree model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from treecourse.arrays import Bools, Floats, floats
from treecourse.errors import ModelError, OptionError
from treecourse.models.decision_rules import Binary, Shares
from treecourse.models.imported import ImportedModel, plain_values
from treecourse.models.importers.dispatch import import_model
from treecourse.models.links import Link, Reals
from treecourse.models.live import Predictor
from treecourse.models.options import ModelOptions


@dataclass(frozen=True)
class _Response:
    """What a wrapper reads from the model inside it, for one class."""

    link: Link
    position: int
    score_factor: float | None  # from our score to decision_function; None reads predict_proba

    def __call__(self, scores: Floats) -> Reals:
        if self.score_factor is None:
            return self.link.probabilities(scores)[:, self.position]
        return scores * (self.score_factor if self.position else -self.score_factor)


@dataclass(frozen=True)
class _Calibrated(Link):
    response: _Response
    calibrator: Any

    @property
    def log_odds_per_score(self) -> float | None:
        """Platt's sigmoid is linear in a score, but not in a probability."""
        factor, slope = self.response.score_factor, getattr(self.calibrator, "a_", None)
        return None if factor is None or slope is None else abs(float(slope) * factor)

    @property
    def log_odds_at_zero(self) -> float:
        return -float(self.calibrator.b_)

    def probabilities(self, scores: Floats) -> Reals:
        if not len(scores):
            return np.empty((0, 2))
        read = self.response(scores)
        if not hasattr(self.calibrator, "beta_"):
            second = floats(self.calibrator.predict(read))
            return np.minimum(np.column_stack([1 - second, second]), 1.0)
        both = [read] if self.response.score_factor else [1 - read, read]  # temperature scaling
        return self.calibrator.predict(np.column_stack(both))

    def unsteady_scores(self, magnitude: float) -> Floats:
        # Interpolating between two equal values can wobble in the last bit.
        return magnitude * np.linspace(-1, 1, 50_001) ** 3


@dataclass(frozen=True)
class _Thresholded(Link):
    response: _Response
    threshold: Any  # as the wrapper holds it, since its type sets the comparison's precision

    @property
    def log_odds_per_score(self) -> float | None:
        return self.response.link.log_odds_per_score

    @property
    def log_odds_at_zero(self) -> float:
        return self.response.link.log_odds_at_zero

    def probabilities(self, scores: Floats) -> Reals:
        return self.response.link.probabilities(scores)

    def unsteady_scores(self, magnitude: float) -> Floats:
        return self.response.link.unsteady_scores(magnitude)

    def picks_second(self, scores: Floats) -> Bools:
        return (self.response(scores) >= self.threshold) == bool(self.response.position)

    def cut(self, position: int) -> float:
        if self.response.score_factor is None:
            return float(
                self.threshold if position == self.response.position else 1 - self.threshold
            )
        return float(self.probabilities(self.threshold / self.response(np.ones(1)))[0, position])


def from_search(model: Any, options: ModelOptions) -> ImportedModel:
    if not hasattr(model, "best_estimator_"):
        raise ModelError(f"The {type(model).__name__} kept no model. Fit it with refit=True.")
    return import_model(model.best_estimator_, options)


def without_thresholds(link: Link) -> Link:
    """The link that gives the probabilities, which a threshold leaves as they are."""
    return without_thresholds(link.response.link) if isinstance(link, _Thresholded) else link


def calibrated(model: Any, fold: Any, options: ModelOptions) -> ImportedModel:
    inner, rule = _inside(model, fold.estimator, 1, options)
    reads_score = hasattr(fold.estimator, "decision_function")
    link = _Calibrated(_response(inner, rule, 1, reads_score), fold.calibrators[0])
    unit = rule.unit if rule.unit.startswith("uncalibrated") else f"uncalibrated {rule.unit}"
    return _wrapped(model, inner, replace(rule, link=link, score_unit=unit), "calibrated")


def from_thresholded(model: Any, options: ModelOptions) -> ImportedModel:
    if hasattr(model, "threshold"):
        threshold, label = model.threshold, model.pos_label
    elif hasattr(model, "best_threshold_"):
        threshold, label = model.best_threshold_, model._curve_scorer._get_pos_label()
    else:
        raise ModelError(f"The {type(model).__name__} has not been fitted.")
    estimator = getattr(model, "estimator_", model.estimator)
    classes = list(getattr(estimator, "classes_", ()))
    position = classes.index(label) if label in classes else 1
    inner, rule = _inside(model, estimator, position, options)
    reads_score = model.response_method == "decision_function"
    if isinstance(threshold, str):  # "auto"
        threshold = 0.0 if reads_score else 0.5
    return with_threshold(model, replace(inner, rule=rule), position, threshold, reads_score)


def with_threshold(
    wrapper: Any, inner: ImportedModel, position: int, threshold: Any, reads_score: bool = False
) -> ImportedModel:
    """A binary model as read by a wrapper that picks the class at `position` from a threshold."""
    assert isinstance(inner.rule, Binary)
    link = _Thresholded(_response(inner, inner.rule, position, reads_score), threshold)
    return _wrapped(wrapper, inner, replace(inner.rule, link=link), f"threshold {threshold:.4g}")


def _inside(
    wrapper: Any, estimator: Any, position: int, options: ModelOptions
) -> tuple[ImportedModel, Binary]:
    name = type(wrapper).__name__
    if options.rounds is not None:
        raise OptionError(f"rounds cannot be changed inside a {name}.")
    inner = import_model(estimator, options)
    rule = inner.rule
    if isinstance(rule, Shares) and len(inner.sums.leaf) == 2:
        rule = rule.of_class(position)
    if not isinstance(rule, Binary) or type(inner.predictor) is not Predictor:
        raise ModelError(
            f"A {name} can be searched exactly only around a binary model with one score and "
            "ordinary probabilities."
        )
    return inner, rule


def _response(inner: ImportedModel, rule: Binary, position: int, reads_score: bool) -> _Response:
    if reads_score and inner.parts:
        raise ModelError(
            f"A wrapper reads the decision_function of an {inner.description}, which is not "
            "supported. Have it read predict_proba, or wrap each member instead."
        )
    # LightGBM's random forest gives the sum of its trees as its raw score, not their mean.
    factor = inner.sums.divisor if inner.library == "LightGBM" else 1.0
    return _Response(rule.link, position, factor if reads_score else None)


def _wrapped(wrapper: Any, inner: ImportedModel, rule: Binary, note: str) -> ImportedModel:
    assert inner.predictor is not None
    names = getattr(wrapper, "feature_names_in_", None)
    labels = inner.predictor.labels or (None if names is None else tuple(names))
    return replace(
        inner,
        rule=rule,
        classes=plain_values(getattr(wrapper, "classes_", inner.classes)),
        predictor=Predictor(wrapper, labels),
        notes=(*inner.notes, note),
        takes_offset=False,
    )
