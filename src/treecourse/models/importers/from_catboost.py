"""CatBoost: objects, JSON and, through the library, .cbm files."""

import json
import math
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from treecourse.arrays import Floats, floats
from treecourse.errors import ModelError
from treecourse.models import links
from treecourse.models.decision_rules import (
    Binary,
    DecisionRule,
    OneVersusRest,
    Regression,
    Softmax,
)
from treecourse.models.imported import ImportedModel, checked_rounds, plain_values
from treecourse.models.importers.catboost_labels import CatBoostLabeller
from treecourse.models.importers.catboost_trees import Features, read_nodes
from treecourse.models.importers.diagrams import with_diagrams
from treecourse.models.importers.node_arrays import Damaged, assemble, real_numbers, whole_numbers
from treecourse.models.live import BoosterPredictor, Predictor
from treecourse.models.options import ModelOptions
from treecourse.models.pipelines.steps import Chain
from treecourse.models.sums import Sums, make_sums
from treecourse.trees import Trees

_OWN_LOSS = "PythonUserDefinedPerObject"
_BINARY = {"Logloss", "CrossEntropy", "Focal"}
_EXPONENTIAL = {"Poisson", "Tweedie"}
_PLAIN = {
    *("RMSE", "MAE", "MAPE", "Quantile", "Expectile", "Huber", "Lq", "LogCosh", "FairLoss"),
    *("YetiRank", "YetiRankPairwise", "PairLogit", "PairLogitPairwise", "QueryRMSE"),
    *("QuerySoftMax", "LambdaMart", "StochasticRank", "StochasticFilter", "GroupQuantile"),
    *("LogLinQuantile", "Cox", _OWN_LOSS),
}


class _Generic(BoosterPredictor):
    """The `CatBoost` class, which must be told what to predict."""

    def picks(self, data: Any, position: int) -> Any:
        predicted = self.model.predict(data, **{**self.arguments, "prediction_type": "Class"})
        return np.ravel(predicted) == (list(self.model.classes_) or [0, 1])[position]


@dataclass(frozen=True, eq=False)
class _FewerClasses(Predictor):
    """A model that was told of classes which its data lacked. It has no trees for those."""

    places: tuple[int, ...] = ()  # of the others, among `classes_`

    def picks(self, data: Any, position: int) -> Any:
        predicted = self.model.predict(data, **{**self.arguments, "prediction_type": "Class"})
        return np.ravel(predicted) == self.model.classes_[self.places[position]]

    def probabilities(self, data: Any) -> Floats:
        every = self.model.predict(data, **{**self.arguments, "prediction_type": "Probability"})
        return floats(every)[:, self.places]


def from_object(model: Any, options: ModelOptions) -> ImportedModel:
    if not hasattr(model, "is_fitted"):
        raise ModelError(f"A {type(model).__name__} is not a CatBoost model.")
    if not model.is_fitted():
        raise ModelError(f"The {type(model).__name__} has not been fitted.")
    imported = from_document(_document_of(model), options, hasattr(model, "predict_proba"))
    arguments: dict[str, Any] = {} if options.rounds is None else {"ntree_end": options.rounds}
    is_subclass = not type(model).__module__.startswith("catboost.")  # it may read by name
    labels = imported.names if is_subclass or model.get_cat_feature_indices() else None
    predictor = Predictor(model, labels, arguments)
    is_generic = not hasattr(model, "score")  # neither a classifier, a regressor nor a ranker
    if is_generic or (imported.classes and not len(model.classes_)):
        kind = "Probability"
        if isinstance(imported.rule, Regression):
            kind = "Exponent" if imported.rule.link is links.exp else "RawFormulaVal"
        predictor = _Generic(model, labels, {**arguments, "prediction_type": kind})
    classes = imported.classes and (plain_values(model.classes_) or imported.classes)
    if classes and imported.classes and len(classes) > len(imported.classes):
        places = tuple(map(classes.index, imported.classes))
        predictor, classes = _FewerClasses(model, labels, arguments, places), imported.classes
    return replace(imported, predictor=predictor, classes=classes)


def from_binary_file(path: str, options: ModelOptions) -> ImportedModel:
    try:
        import catboost
    except ImportError:
        raise ModelError(
            f"Reading {path} needs CatBoost (pip install catboost). A model saved with "
            'save_model("model.json", format="json") loads without it.'
        ) from None
    try:
        model = catboost.CatBoost().load_model(path)
    except catboost.CatBoostError as error:
        raise Damaged("CatBoost cannot load it") from error
    return from_document(_document_of(model), options)


def _document_of(model: Any) -> dict[str, Any]:
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        raise ModelError("CatBoost's text and embedding features are not supported.")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        try:
            model.save_model(str(path), format="json")
        except Exception as error:
            raise ModelError(f"CatBoost cannot export this model: {str(error)[:200]}") from error
        return json.loads(path.read_bytes())


def from_document(
    document: dict[str, Any], options: ModelOptions, is_classifier: bool = False
) -> ImportedModel:
    features = Features(document)
    is_oblivious = "oblivious_trees" in document
    entries = document["oblivious_trees" if is_oblivious else "trees"]
    if options.rounds is not None:
        entries = entries[: checked_rounds(options.rounds, len(entries))]
    scale, bias = document.get("scale_and_bias", [1, 0])
    bias = real_numbers(bias if isinstance(bias, list) else [bias])
    nodes, values = read_nodes(entries, is_oblivious, features)
    trees, kept = assemble(nodes, features.first_diagram + len(features.diagrams))
    trees, origin = with_diagrams(trees, features.first_diagram, features.diagrams)
    sums = _sums(trees, values[kept[origin]].T, float(scale), bias)
    rule, classes = _decision_rule(document["model_info"], len(sums.leaf), is_classifier)
    return ImportedModel(
        library="CatBoost",
        names=features.names,
        width=features.width,
        chains=tuple(map(Chain, features.column_of)),
        labeller=CatBoostLabeller(features.tables),
        sums=sums,
        rule=rule,
        classes=classes,
        takes_rounds=True,
        takes_offset=True,
        trained_with_gaps=features.with_gaps,
    )


def _sums(trees: Trees, leaf: Floats, scale: float, bias: Floats) -> Sums:
    bias = np.broadcast_to(bias if len(bias) else 0.0, len(leaf))
    if scale < 0:
        leaf, scale = -leaf, -scale
    if (bias == bias[0]).all() or not scale:
        return make_sums(trees, leaf, 0.0, scale=scale, shift=bias[0])
    return make_sums(trees, leaf, floats(bias / scale), scale=scale)


def _section(info: dict[str, Any], key: str) -> dict[str, Any]:
    entry = info.get(key, {})
    return json.loads(entry) if isinstance(entry, str) else entry


def _decision_rule(
    info: dict[str, Any], n_outputs: int, is_classifier: bool
) -> tuple[DecisionRule, tuple[Any, ...] | None]:
    loss = _section(info, "loss_function") or _section(info, "params")["loss_function"]
    name = loss["type"]
    if name == _OWN_LOSS and is_classifier:  # a file does not say, and gives the raw score
        name = "Logloss"
    if n_outputs == 1 and name in _PLAIN | _EXPONENTIAL:
        return Regression(links.exp if name in _EXPONENTIAL else links.identity), None
    classes = _classes(
        _section(info, "class_params") or _section(info, "multiclass_params"), max(2, n_outputs)
    )
    if n_outputs == 1 and name in _BINARY:
        cut = float(info.get("binclass_probability_threshold", 0.5))
        if not 1e-300 < cut < 1:
            raise Damaged("its probability threshold is not between 0 and 1")
        return Binary(links.LogisticByScore(border=-math.log(1 / cut - 1))), classes
    if n_outputs > 1 and name in ("MultiClass", "MultiClassOneVsAll"):
        return Softmax() if name == "MultiClass" else OneVersusRest(), classes
    raise ModelError(f"The CatBoost loss function {str(name)[:40]!r} is not supported.")


def _classes(settings: dict[str, Any], n_classes: int) -> tuple[Any, ...]:
    """The label of each output. A class that the training data lacked has no output."""
    names = settings.get("class_names")
    places = whole_numbers(settings.get("class_to_label") or list(range(n_classes))).tolist()
    if len(places) != n_classes or min(places) < 0 or (names and max(places) >= len(names)):
        raise Damaged("its class labels do not match its outputs")
    labels = [names[place] for place in places] if names else places
    if settings.get("class_label_type") == "Boolean":
        return tuple(str(label).lower() in ("true", "1") for label in labels)
    return tuple(labels)
