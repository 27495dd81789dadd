"""A scaler or an encoder that was saved apart from its model.

A step fitted on some named columns acts on those alone. One fitted on an array acts on all the
model's columns, or else on those of the step before it.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from treecourse.arrays import Bools, Floats
from treecourse.errors import OptionError
from treecourse.models.imported import ImportedModel
from treecourse.models.importers.file_types import read_model_file
from treecourse.models.live import Predictor
from treecourse.models.options import ModelOptions
from treecourse.models.pipelines.running import series_of, step_name, transformed, width_of
from treecourse.models.pipelines.tracing import input_names, with_steps
from treecourse.notes import warn


@dataclass(frozen=True, eq=False, kw_only=True)
class _AfterSteps(Predictor):
    """Its `model` is another predictor, which gets what the steps give."""

    steps: tuple[Any, ...]

    def own_names(self) -> Any:
        return self.labels

    def picks(self, data: Any, position: int) -> Bools:
        return self.model.picks(self._prepared(data), position)

    def probabilities(self, data: Any) -> Floats:
        return self.model.probabilities(self._prepared(data))

    def predictions(self, data: Any) -> Floats:
        return self.model.predictions(self._prepared(data))

    def _prepared(self, data: Any) -> Any:
        return _run(self.steps, data, self.model.labels)


@dataclass(frozen=True, eq=False)
class _OwnColumns:
    """A step for some of the columns, as in `X[names] = step.transform(X[names])`."""

    step: Any
    reads: tuple[str, ...]
    gives: tuple[str, ...]
    is_flat: bool = False  # it takes one column as a Series, as LabelEncoder does


@dataclass(frozen=True, eq=False)
class _ByName:
    """Runs steps on their own columns, and hands the model its columns in its order."""

    parts: tuple[_OwnColumns, ...]
    order: tuple[str, ...] | None
    feature_names_in_: tuple[str, ...] | None

    @property
    def step_name(self) -> str:
        return " and ".join(dict.fromkeys(step_name(part.step) for part in self.parts))

    def transform(self, table: pd.DataFrame) -> pd.DataFrame:
        for step, reads, gives, is_flat in (vars(part).values() for part in self.parts):
            output = step.transform(table[reads[0] if is_flat else list(reads)])
            names, series = gives or reads, series_of(output)
            if width_of(output) != len(names):
                raise ValueError("it does not name the columns that it gives")
            new = {name: series(place).set_axis(table.index) for place, name in enumerate(names)}
            kept = {name: own for name, own in table.items() if name in new or name not in reads}
            table = pd.DataFrame(kept | new)
        if self.order is None:
            return table
        label_of = {label.replace(" ", "_"): label for label in table}  # as LightGBM keeps them
        return table[[label_of.get(name, name) for name in self.order]]


def with_saved_steps(model: ImportedModel, options: ModelOptions) -> ImportedModel:
    """The model as it looks from before `options.steps`."""
    return _behind(_steps_before(model, options), model)


def after_saved_steps(model: ImportedModel, options: ModelOptions, table: pd.DataFrame) -> Any:
    """What the model gets for these raw rows."""
    return _run(_steps_before(model, options), table, model.names)


def _steps_before(model: ImportedModel, options: ModelOptions) -> list[Any]:
    steps = [_loaded(one, options) for one in options.steps or ()]
    if any(isinstance(one, Mapping) for one in steps) or not _feed_whole_model(steps, model):
        end = len(steps)
        while end > 1 and _takes_all(steps[end - 1], model):
            end -= 1
        return [_by_name(steps[:end], model, options), *steps[end:]]
    return steps


def _run(steps: Sequence[Any], data: Any, labels: Any) -> Any:
    for step in steps:
        data = transformed(step, data)
    if labels is None or hasattr(data, "tocsr"):
        return data
    return pd.DataFrame(data).set_axis(labels, axis=1)


def _behind(steps: Sequence[Any], model: ImportedModel) -> ImportedModel:
    whole, inner = with_steps(steps, model), model.predictor
    predictor = inner and _AfterSteps(inner, whole.names, steps=tuple(steps))
    return replace(
        whole,
        predictor=predictor,
        notes=(*model.notes, "after steps saved apart"),
        takes_offset=model.takes_offset and inner is None,
        has_saved_steps=True,
        parts=tuple(_behind(steps, part) for part in model.parts),
    )


def _loaded(given: Any, options: ModelOptions) -> Any:
    is_path = isinstance(given, str | os.PathLike)
    step = read_model_file(given, options) if is_path else given
    parts = step.values() if isinstance(step, Mapping) else [step]
    if not parts or not all(hasattr(p, "transform") and not isinstance(p, type) for p in parts):
        what = os.fspath(given) if is_path else f"A {type(given).__name__}"
        raise OptionError(
            f"{what} is not a preprocessing step. steps takes fitted objects with a `transform` "
            "method, or a dictionary of them by column."
        )
    return step


def _output_names(step: Any) -> tuple[str, ...]:
    try:
        return tuple(map(str, step.get_feature_names_out()))
    except (AttributeError, ValueError):  # it has no such method, or a part of it has none
        return ()


def _feed_whole_model(steps: Sequence[Any], model: ImportedModel) -> bool:
    """Whether the last step gives all the model's columns, in the model's order."""
    gives = _output_names(steps[-1]) or input_names(steps[-1])
    if not gives or not all(map(input_names, steps[:1])):
        return True
    is_reordered = set(gives) == set(model.names or ()) and gives != model.names
    first = _output_names(steps[0])
    is_chain = len(steps) == 1 or len(first) in (0, getattr(steps[1], "n_features_in_", len(first)))
    return len(gives) == model.width and is_chain and not is_reordered


def _takes_all(step: Any, model: ImportedModel) -> bool:
    return not input_names(step) and getattr(step, "n_features_in_", None) == model.width


def _by_name(steps: Sequence[Any], model: ImportedModel, options: ModelOptions) -> _ByName:
    parts: list[_OwnColumns] = []
    for step in steps:
        if isinstance(step, Mapping):
            parts += [
                _OwnColumns(
                    one,
                    (str(name),),
                    _output_names(one) * bool(input_names(one)),
                    not hasattr(one, "n_features_in_"),
                )
                for name, one in step.items()
            ]
        elif names := input_names(step):
            parts.append(_OwnColumns(step, names, _output_names(step)))
        elif parts and len(last := parts[-1].gives) == getattr(step, "n_features_in_", None):
            parts.append(_OwnColumns(step, last, last))  # it was fitted on that step's array
        else:
            raise OptionError(
                f"The step {step_name(step)} does not record which columns it takes. Give it in "
                "a dictionary by column, or put the steps in a ColumnTransformer."
            )
    whole = (part.gives for part in reversed(parts) if len(part.gives) == model.width)
    if (order := model.names or next(whole, None)) is None and not options.feature_names:
        warn(
            "Neither the model nor a step names all the model's columns, so they are taken to be "
            "in the reference's order. If they are not, give their names with --feature-names."
        )
    if order is None:
        return _ByName(tuple(parts), None, None)
    inputs = order
    for part in reversed(parts):
        gives = {name.replace(" ", "_") for name in part.gives or part.reads}
        others = (name for name in inputs if name.replace(" ", "_") not in gives)
        inputs = tuple(dict.fromkeys([*others, *part.reads]))
    return _ByName(tuple(parts), order, inputs)
