"""Finding out how a pipeline wants to be handed the reference: which columns, in which types."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from treecourse.errors import ModelError
from treecourse.models.imported import ImportedModel, PendingSteps
from treecourse.models.input_matching import own_names
from treecourse.models.options import ModelOptions
from treecourse.models.pipelines.constants import constants_in
from treecourse.models.pipelines.dependence import columns_of, differ
from treecourse.models.pipelines.held_types import HeldType, is_narrow
from treecourse.models.pipelines.running import Preprocessing, StepFailure, transformed, width_of
from treecourse.models.pipelines.steps import Cells
from treecourse.models.pipelines.tracing import input_names
from treecourse.tables.names import find_columns, match_name

_BASE_ROWS = 400


def inputs_in(
    model: ImportedModel, reference: pd.DataFrame, options: ModelOptions
) -> list[pd.Series] | None:
    """Each input's column, with zeros for one that is absent. None if the table cannot fit."""
    names, labels = own_names(model, options), reference.columns.tolist()
    if names is None or (labels == list(range(model.width)) and not all(map(str.isdigit, names))):
        own = [cells for label, cells in reference.items() if label != options.offset]
        return own if len(own) == model.width else None
    zeros = pd.Series(np.zeros(len(reference)))
    places = find_columns(names, labels, "the reference")
    return [zeros if place is None else reference.iloc[:, place] for place in places]


def with_inputs_found(
    model: ImportedModel, reference: pd.DataFrame, options: ModelOptions
) -> ImportedModel:
    """For a first step that does not record its inputs: the columns on which the steps work."""
    pending, predictor = model.pending, model.predictor
    assert pending is not None
    table = reference.drop(columns=[options.offset], errors="ignore").iloc[_spread(len(reference))]
    labels, failures = table.columns.tolist(), list[StepFailure]()

    def works(own: Sequence[Any], as_frame: bool) -> bool:
        rows = table[list(own)].reset_index(drop=True)
        try:
            output = rows if as_frame else rows.to_numpy()
            for step in pending.steps:
                output = transformed(step, output)
        except StepFailure as failure:
            failures.append(failure)
            return False
        if pending.names and isinstance(output, pd.DataFrame):
            return _plain(output.columns) == _plain(pending.names)
        return width_of(output) == pending.width

    if options.feature_names is not None:
        places = find_columns(list(map(str, options.feature_names)), labels, "the reference")
        choices = [[labels[place] for place in places if place is not None]]
    else:
        choices = list(_likely_inputs(pending, labels))
    is_named = labels != list(range(len(labels)))
    for as_frame in (True, False):
        found = next((own for own in choices if works(own, as_frame)), None)
        if found is None and as_frame and options.feature_names is None:
            short = ([label for label in labels if label != left] for left in labels)
            fitting = [own for own in short if works(own, as_frame)]  # as without the outcome
            found = fitting[0] if len(fitting) == 1 else None
        if found is not None:
            names = tuple(map(str, found)) if is_named and (as_frame or found != labels) else None
            predictor = predictor and replace(predictor, labels=tuple(found) if as_frame else None)
            return replace(model, names=names, width=len(found), predictor=predictor)
    raise ModelError(
        "The pipeline does not record which columns it takes, and it does not work on the "
        f"reference's. {f'{failures[0]} '.lstrip() if failures else ''}Name them in the order of "
        "training with --feature-names A,B,... or ModelOptions(feature_names=)."
    )


def _plain(names: Any) -> list[str]:
    return [str(name).replace(" ", "_") for name in names]  # as LightGBM keeps them


def _likely_inputs(pending: PendingSteps, labels: list[Any]) -> Iterator[list[Any]]:
    recorded = next(filter(None, [*map(input_names, pending.steps), pending.names]), ())
    label_of = dict(zip(_plain(labels), labels, strict=True))
    later = [label_of[name] for name in _plain(recorded) if name in label_of]
    held = {one for own in constants_in(pending.steps) for one in own if isinstance(one, str)}
    mentioned = [label for label in labels if label in held or label in later]
    yield from filter(None, [later, mentioned] if later else [labels, mentioned])
    yield from [labels] * bool(later)


def _spread(n_rows: int) -> np.ndarray:
    return np.unique(np.linspace(0, n_rows - 1, _BASE_ROWS).astype(int))


def preprocessing_for(
    model: ImportedModel, inputs: Sequence[pd.Series], options: ModelOptions
) -> tuple[Preprocessing, list[Cells]]:
    """The steps, ready to run, and each input's cells in the reference."""
    assert model.pending is not None
    labels = model.predictor.labels if model.predictor else model.names
    types = tuple(map(HeldType.of, inputs))
    reference = [held.read(cells) for held, cells in zip(types, inputs, strict=True)]
    base = tuple(cells[_spread(len(cells))] for cells in reference)
    runs = Preprocessing(model.pending.steps, labels, types, base)
    try:
        runs.output({})
    except StepFailure as failure:
        numbered = (
            _numbered(held, str(own.name), options) for held, own in zip(types, inputs, strict=True)
        )
        runs = replace(runs, types=tuple(numbered))
        if not runs.takes({}):
            raise ModelError(
                f"{failure} The reference must hold the columns as the pipeline is given them."
            ) from failure
    return _with_floats(runs), reference


def _numbered(held: HeldType, name: str, options: ModelOptions) -> HeldType:
    """For text that was numbered before it entered the pipeline."""
    categories = options.categories or {}
    if not held.is_text or (key := match_name(name, categories)) is None:
        return held
    codes = {label: code for code, label in enumerate(categories[key])}
    return replace(held, dtype=np.dtype(float), originals=codes)


def _with_floats(runs: Preprocessing) -> Preprocessing:
    """Whole numbers go as floats wherever that changes nothing, so that they can have gaps."""
    whole = [place for place, held in enumerate(runs.types) if held.is_whole]
    if not whole:
        return runs
    rows = {  # further out too, where small integers can overflow
        place: np.clip(np.r_[own, 2 * own, 2 * np.fmax.reduce(own)], *runs.types[place].range)
        for place, own in enumerate(runs.base)
        if place in whole and is_narrow(runs.types[place].dtype)
    }
    rows = rows if rows and runs.takes(rows) else {}
    expected = columns_of(runs.output(rows))

    def widened(own: Preprocessing, places: list[int], is_wide: bool) -> Preprocessing | None:
        types = list(own.types)
        for place in places:
            size = 8 if is_wide or not is_narrow(types[place].dtype) else 4
            types[place] = replace(types[place], dtype=np.dtype(f"f{size}"))
        other = replace(own, types=tuple(types))
        try:
            found = columns_of(other.output(rows))
        except StepFailure:
            return None
        is_same = len(found) == len(expected) and not any(map(np.any, map(differ, expected, found)))
        return other if is_same else None

    if found := widened(runs, whole, True) or widened(runs, whole, False):
        return found
    for place in whole:
        runs = widened(runs, [place], True) or widened(runs, [place], False) or runs
    return runs
