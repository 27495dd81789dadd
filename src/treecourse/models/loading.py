"""From what the user calls a model to a `Decision`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from treecourse.columns import Column
from treecourse.errors import ModelError, OptionError, suggestion
from treecourse.models.decision import Decision, Judge
from treecourse.models.goals import read_goal
from treecourse.models.heads import Goal
from treecourse.models.imported import ImportedModel
from treecourse.models.importers.dispatch import import_model
from treecourse.models.input_matching import Bound, own_names
from treecourse.models.live import Feed, Live
from treecourse.models.mismatch import warn_of_hidden_gaps, warn_of_other_units
from treecourse.models.missing_code import BOOSTERS, warn_of_shared_code, with_missing_code
from treecourse.models.offsets import bind_with_offset
from treecourse.models.options import ModelOptions
from treecourse.models.pipelines.folding import fold
from treecourse.models.pipelines.raw_columns import feed_of, raw_column
from treecourse.models.pipelines.steps import Wire
from treecourse.tables import names as spelling
from treecourse.trees import Trees

_DEFAULTS = ModelOptions()


def load_decision(
    model: Any,
    reference: pd.DataFrame,
    desired: Any,
    threshold: float | None = None,
    options: ModelOptions | None = _DEFAULTS,
) -> Decision:
    """`model` is a fitted object, a path, or a list of these that must all accept a row."""
    options = _checked(options)
    models = import_models(model, options)
    goals = [read_goal(one, desired, threshold, options) for one in models]
    if len({one.classes is None for one in models}) > 1:
        raise ModelError("The models must all be classifiers, or all be regressors.")
    bounds = _bounds(models, reference, options)
    columns = _columns(bounds)
    _check_categories(columns, options)
    judges = [_judge(bound, goal, columns) for bound, (goal, _) in zip(bounds, goals, strict=True)]
    for bound, judge in zip(bounds, judges, strict=True):
        warn_of_other_units(bound, judge.sums.trees, columns)
        if options.missing is None:
            warn_of_hidden_gaps(bound)
    if options.missing is not None:
        warn_of_shared_code(bounds, options.missing)
    return Decision(columns, tuple(judges), goals[0][1])


def raw_trees(
    model: Any, reference: pd.DataFrame, options: ModelOptions | None = _DEFAULTS
) -> tuple[tuple[Column, ...], list[Trees]]:
    """The raw columns, and each model's trees over them, whichever class is desired."""
    options = _checked(options)
    bounds = _bounds(import_models(model, options), reference, replace(options, missing=None))
    columns = _columns(bounds)
    return columns, [_folded(bound, columns) for bound in bounds]


def feature_names(model: Any, options: ModelOptions | None = _DEFAULTS) -> list[str] | None:
    """The raw columns that the models read, or None if one of them has no names."""
    options = _checked(options)
    united: dict[str, str] = {}
    for one in import_models(model, options):
        if (names := own_names(one, options)) is None:
            return None
        names += [options.offset] if isinstance(options.offset, str) else []
        known = set(map(spelling.loose, united))
        united |= {name: name for name in names if spelling.loose(name) not in known}
    return list(united)


def _checked(options: ModelOptions | None) -> ModelOptions:
    if options is not None and not isinstance(options, ModelOptions):
        raise OptionError(f"model_options must be a ModelOptions, not a {type(options).__name__}.")
    return options or _DEFAULTS


def import_models(model: Any, options: ModelOptions | None = _DEFAULTS) -> list[ImportedModel]:
    """What can stand in for `model` in the functions above, so that a file is read only once."""
    options = _checked(options)
    given = model if isinstance(model, list | tuple) else [model]
    if not given:
        raise ModelError("The list of models is empty.")
    models = [import_model(one, options) for one in given]
    if options.rounds is not None and not any(one.takes_rounds for one in models):
        raise OptionError("rounds applies to XGBoost, LightGBM and CatBoost models only.")
    if options.missing is not None and not any(one.library in BOOSTERS for one in models):
        raise OptionError(f"missing applies to these models only: {', '.join(BOOSTERS)}.")
    return models


def _bounds(
    models: list[ImportedModel], reference: pd.DataFrame, options: ModelOptions
) -> list[Bound]:
    bounds = (bind_with_offset(one, reference, options) for one in models)
    return _same_spelling([with_missing_code(bound, options.missing) for bound in bounds])


def _same_spelling(bounds: list[Bound]) -> list[Bound]:
    """Inputs that matched the same column of the reference take the first model's name for it."""
    first: dict[Any, str | None] = {}
    renamed = []
    for bound in bounds:
        pairs = zip(bound.names, bound.cells, strict=True)
        names = [None if cells is None else first.setdefault(cells.name, n) for n, cells in pairs]
        renamed.append(replace(bound, names=tuple(names)))
    return renamed


def _wires_by_input(bound: Bound) -> list[list[Wire]]:
    wires: list[list[Wire]] = [[] for _ in bound.names]
    for wire in (*bound.wires, *bound.model.dead_ends):
        wires[wire.column].append(wire)
    return wires


def _columns(bounds: Sequence[Bound]) -> tuple[Column, ...]:
    found: dict[str, tuple[pd.Series, list[Wire]]] = {}
    for bound in bounds:
        for name, cells, wires in zip(
            bound.names, bound.cells, _wires_by_input(bound), strict=True
        ):
            if name is not None:
                found.setdefault(name, (cells, []))[1].extend(wires)
    columns = (raw_column(name, cells, wires) for name, (cells, wires) in found.items())
    offset = bounds[0].model.sums.offset
    marked = bounds[0].names[offset.column] if offset else None
    return tuple(replace(one, is_offset=True) if one.name == marked else one for one in columns)


def _check_categories(columns: Sequence[Column], options: ModelOptions) -> None:
    names = [column.name for column in columns]
    for name in options.categories or ():
        if spelling.match_name(name, names) is None:
            raise OptionError(
                f"categories names {name!r}, which the model does not read."
                + suggestion(name, names)
            )


def _folded(bound: Bound, columns: tuple[Column, ...]) -> Trees:
    place: dict[str | None, int] = {column.name: index for index, column in enumerate(columns)}
    wires = [Wire(place[bound.names[wire.column]], wire.steps) for wire in bound.wires]
    return fold(bound.model.sums.trees, wires, columns)


def _judge(bound: Bound, goal: Goal, columns: tuple[Column, ...]) -> Judge:
    model = bound.model
    place = {column.name: index for index, column in enumerate(columns)}
    sums = replace(model.sums, trees=_folded(bound, columns))
    if sums.offset is not None:
        column = next(index for index, one in enumerate(columns) if one.is_offset)
        sums = replace(sums, offset=replace(sums.offset, column=column))
    live = None
    if model.predictor is not None:
        inputs = zip(bound.names, _wires_by_input(bound), strict=True)
        feeds = (Feed(None) if n is None else feed_of(columns[place[n]], own) for n, own in inputs)
        held = tuple(
            (name, cells.dtype)
            for name, cells in zip(bound.names, bound.cells, strict=True)
            if name and cells is not None and isinstance(cells.dtype, pd.CategoricalDtype)
        )
        live = Live(model.predictor, tuple(feeds), held)
    return Judge(model.description, sums, model.head, goal, live)
