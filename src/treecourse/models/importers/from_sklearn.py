"""scikit-learn's estimators, by class. A subclass is read as its nearest known ancestor."""

from collections.abc import Callable
from typing import Any

from treecourse.errors import ModelError
from treecourse.models.imported import ImportedModel
from treecourse.models.importers import (
    linear_models,
    sklearn_averages,
    sklearn_trees,
    sklearn_wrappers,
)
from treecourse.models.importers.dispatch import import_model, unsupported
from treecourse.models.options import ModelOptions
from treecourse.models.pipelines import tracing

_TREE_MODELS: dict[str, Callable[[Any], ImportedModel]] = {
    "BaseDecisionTree": sklearn_trees.from_forest,
    "ForestClassifier": sklearn_trees.from_forest,
    "ForestRegressor": sklearn_trees.from_forest,
    "BaggingRegressor": sklearn_trees.from_forest,
    "AdaBoostClassifier": sklearn_trees.from_adaboost,
    "BaseGradientBoosting": sklearn_trees.from_gradient_boosting,
    "BaseHistGradientBoosting": sklearn_trees.from_histogram_boosting,
    "LogisticRegression": linear_models.from_classifier,
    "SGDClassifier": linear_models.from_classifier,
    "LinearRegression": linear_models.from_regressor,
    "Ridge": linear_models.from_regressor,
    "ElasticNet": linear_models.from_regressor,
    "HuberRegressor": linear_models.from_regressor,
}
_WRAPPERS: dict[str, Callable[[Any, ModelOptions], ImportedModel]] = {
    "Pipeline": tracing.from_pipeline,
    "RFE": tracing.from_feature_elimination,
    "BaseSearchCV": sklearn_wrappers.from_search,
    "FrozenEstimator": lambda model, options: import_model(model.estimator, options),
    "CalibratedClassifierCV": sklearn_averages.from_calibrated,
    "VotingClassifier": sklearn_averages.from_voting,
    "BaggingClassifier": sklearn_averages.from_bagging,
    "BaseThresholdClassifier": sklearn_wrappers.from_thresholded,
}
_LIST_THEM = (
    "blends its members' outputs, which is not a sum of trees. Pass the members as a list, to "
    "ask that each of them accept."
)
_REFUSALS = {
    "_BaseVoting": _LIST_THEM,
    "_BaseStacking": _LIST_THEM,
    "AdaBoostRegressor": "takes a weighted median, which is not a sum of trees.",
    "TransformedTargetRegressor": (
        "is not supported. Pass its regressor_, with the threshold on the transformed scale."
    ),
}


def from_object(model: Any, options: ModelOptions) -> ImportedModel:
    for kind in type(model).__mro__:
        name = kind.__name__ if kind.__module__.startswith("sklearn.") else ""
        if name in _REFUSALS:
            raise ModelError(f"{type(model).__name__} {_REFUSALS[name]}")
        if name in _TREE_MODELS:
            tracing.require_fitted(model, type(model).__name__)
            return _TREE_MODELS[name](model)
        if name in _WRAPPERS:
            if name not in ("Pipeline", "BaseThresholdClassifier"):  # these leave it to their parts
                tracing.require_fitted(model, type(model).__name__)
            return _WRAPPERS[name](model, options)
    raise unsupported(model)
