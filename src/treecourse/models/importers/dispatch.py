"""Choosing the importer for an object or a file. Each is loaded only when it is needed."""

import os
from importlib import import_module
from typing import Any

from treecourse.errors import ModelError
from treecourse.models.imported import ImportedModel
from treecourse.models.importers import mlflow_folder, native
from treecourse.models.importers.node_arrays import reading
from treecourse.models.options import ModelOptions

# scikit-learn comes last, since the others' classes inherit from its own.
_LIBRARIES = (
    *("xgboost", "lightgbm", "catboost", "interpret", "optbinning", "statsmodels", "sklearn"),
)


def import_model(model: Any, options: ModelOptions) -> ImportedModel:
    if isinstance(model, ImportedModel):
        return model
    if isinstance(model, str | os.PathLike):
        from treecourse.models.importers.file_types import read_model_file

        return import_model(read_model_file(mlflow_folder.model_file(model), options), options)
    if isinstance(model, type):
        raise ModelError(f"Give a fitted {model.__name__}, not the class itself.")
    owner = None
    if hasattr(type(model), "__treecourse_model__"):
        owner, model = model, model.__treecourse_model__()
        if not isinstance(model, native.VotingForest):
            return import_model(model, options)
    with reading(f"The {type(model).__name__}"):
        if isinstance(model, native.VotingForest):
            return native.from_voting_forest(model, owner)
        homes = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
        if "mlflow" in homes:
            return import_model(mlflow_folder.model_inside(model), options)
        for library in _LIBRARIES:
            if library in homes:
                importer = import_module(f"treecourse.models.importers.from_{library}")
                return importer.from_object(model, options)
    raise unsupported(model)


def unsupported(model: Any) -> ModelError:
    return ModelError(
        f"A {type(model).__name__} is not a tree model that treecourse reads. It reads XGBoost, "
        "LightGBM and CatBoost models, scikit-learn's trees, forests and boosting, explainable "
        "boosting machines, scorecards, logistic regression on binned columns, and pipelines that "
        "end in one of these."
    )
