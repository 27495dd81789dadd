"""interpret's explainable boosting machines, which add one table of scores for each term."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from treecourse.arrays import Floats, Longs, floats
from treecourse.columns import Level
from treecourse.errors import ModelError
from treecourse.models import links
from treecourse.models.decision_rules import Binary, DecisionRule, Regression, Softmax
from treecourse.models.float_boundaries import below
from treecourse.models.imported import ImportedModel, KnownLabels, plain_chains, plain_values
from treecourse.models.live import Predictor
from treecourse.models.options import ModelOptions
from treecourse.models.pipelines.steps import Lookup, Step
from treecourse.models.terms import StepTable, cuts_between_codes, sums_of_terms
from treecourse.tables.schema import describe_column

_MISSING_BIN, _UNSEEN_BIN = 0, -1
_RULES: dict[str, DecisionRule] = {
    "logit": Binary(links.LogisticByScore()),
    "mlogit": Softmax(),
    "identity": Regression(),
    "log": Regression(links.exp),
}


def from_object(model: Any, options: ModelOptions) -> ImportedModel:
    name = type(model).__name__
    if not hasattr(model, "term_scores_"):
        if hasattr(model, "outer_bags"):
            raise ModelError(f"The {name} has not been fitted.")
        raise ModelError(f"Of interpret's models, only boosting machines are read, not a {name}.")
    if model.link_ not in _RULES:
        raise ModelError(
            f"The {name} has the link {model.link_!r}; treecourse reads {', '.join(_RULES)}."
        )
    rule, names = _RULES[model.link_], tuple(map(str, model.feature_names_in_))
    labels = {
        feature: list(dict.fromkeys(label for own in levels for label in own))
        for feature, levels in enumerate(model.bins_)
        if levels and isinstance(levels[0], dict)
    }
    terms = [
        _term(model, features, floats(scores), labels)
        for features, scores in zip(model.term_features_, model.term_scores_, strict=True)
    ]
    is_unnamed = names == tuple(f"feature_{place:04}" for place in range(len(names)))
    return ImportedModel(
        library="ExplainableBoosting",
        names=None if is_unnamed else names,
        width=len(names),
        chains=plain_chains(len(names)),
        labeller=partial(_label_steps, labels),
        sums=sums_of_terms(terms, np.ravel(model.intercept_)),
        tree_word="term",
        rule=rule,
        classes=None if isinstance(rule, Regression) else plain_values(model.classes_),
        predictor=Predictor(model, None if is_unnamed else names),
    )


def _term(
    model: Any, features: Sequence[int], scores: Floats, labels: dict[int, list[str]]
) -> StepTable:
    cuts, places = [], list[Longs]()
    for feature in features:
        levels = model.bins_[feature]
        bins = levels[min(len(levels), len(features)) - 1]  # pairs have coarser bins
        if feature in labels:  # the code after the labels' is for an unseen one
            own = [*(bins.get(label, _UNSEEN_BIN) for label in labels[feature]), _UNSEEN_BIN]
            cuts.append(cuts_between_codes(len(own)))
        else:  # a bin starts at its cut
            own = list(range(1, len(bins) + 2))
            cuts.append(below(bins))
        places.append(np.array([*own, _MISSING_BIN]))
    values = scores[np.ix_(*places)].reshape(*map(len, places), -1)
    return StepTable(tuple(map(int, features)), tuple(cuts), values)


def _label_steps(labels: dict[int, list[str]], evidence: Sequence[KnownLabels]) -> dict[int, Step]:
    """interpret keeps every label as text, also those of a column of numbers."""
    steps: dict[int, Step] = {}
    for feature, texts in labels.items():
        name, cells, given = evidence[feature]
        own: Sequence[Level] = texts
        with suppress(ValueError):
            if given or cells is None or not describe_column(name, cells).is_text:
                own = [int(n) if n.is_integer() else n for n in map(float, texts)]
        if given and own is not texts and any(isinstance(label, str) for label in given):
            codes = [own.index(code) if code in own else len(own) for code in range(len(given))]
            places = {label: place for place, label in enumerate(given)}
            originals = np.arange(len(given), dtype=float)
            steps[feature] = Lookup(
                places, floats(codes), None, np.nan, "object", originals=originals
            )
        else:
            steps[feature] = Lookup.of_codes(own, float(len(own)), None)
    return steps
