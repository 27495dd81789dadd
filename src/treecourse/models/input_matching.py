"""Tying a model's inputs to the reference's columns."""

import math
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

import pandas as pd

from treecourse.columns import Column, Level
from treecourse.errors import ModelError, OptionError
from treecourse.models.imported import ImportedModel, KnownLabels
from treecourse.models.options import ModelOptions
from treecourse.models.pipelines.markers import Output
from treecourse.models.pipelines.probe import Probe
from treecourse.models.pipelines.steps import (
    Chain,
    Fill,
    Flag,
    Labelled,
    Lookup,
    raw_chains,
    with_first_steps,
)
from treecourse.notes import warn
from treecourse.tables.cells import meaning
from treecourse.tables.names import find_columns, listing, locate_columns, match_name, tidy
from treecourse.tables.schema import describe_column

_MOST_LEVELS_OF_A_DROPPED_COLUMN = 256
_GIVE_NAMES = "--feature-names A,B,... or ModelOptions(feature_names=)"


@dataclass(frozen=True, eq=False)
class MatchedModel:
    """A model whose chains run all the way from named columns to its trees."""

    model: ImportedModel
    names: tuple[str | None, ...]  # None for an input that it drops and that we leave out
    cells: tuple[pd.Series | None, ...]  # each input's column in the reference
    chains: tuple[Chain, ...]
    probe: Probe | None = None


def own_names(model: ImportedModel, options: ModelOptions) -> list[str] | None:
    """The names of the model's inputs, from the model or else the options."""
    if options.feature_names is None:
        return None if model.names is None else list(model.names)
    given = [str(name) for name in options.feature_names]
    if model.width and len(given) != model.width:
        raise OptionError(
            f"There are {len(given)} feature names for the model's {model.width} columns."
        )
    if model.names is not None and any(
        match_name(name, [own]) is None for name, own in zip(given, model.names, strict=True)
    ):
        raise OptionError(
            f"The model has feature names of its own, and they differ: {listing(model.names)}."
        )
    return given


def match_inputs(
    model: ImportedModel, reference: pd.DataFrame, options: ModelOptions
) -> MatchedModel:
    names, places = _located(model, reference, options)
    cells = tuple(None if place is None else reference.iloc[:, place] for place in places)
    model = _with_numbering(model, names, cells, options)
    evidence = [_evidence(chain, names, cells, options) for chain in model.chains]
    steps = model.labeller(evidence) if model.labeller else {}
    for feature, known in enumerate(evidence):
        if known.labels is not None and feature not in steps:
            steps[feature] = Lookup.of_codes(known.labels, None, "code")
    chains = tuple(
        (chain.then(steps[feature]) if feature in steps else chain).then(*model.last_steps)
        for feature, chain in enumerate(model.chains)
    )
    kept = (None if place is None else name for name, place in zip(names, places, strict=True))
    return MatchedModel(model, tuple(kept), cells, chains)


def _located(
    model: ImportedModel, reference: pd.DataFrame, options: ModelOptions
) -> tuple[list[str], Sequence[int | None]]:
    """Each input's name and its place in the reference."""
    names, labels = own_names(model, options), reference.columns.tolist()
    is_array = labels == list(range(len(labels)))
    if names is None:
        return _names_by_position(model, labels, is_array), range(model.width)
    if is_array and len(labels) == model.width and not all(map(str.isdigit, names)):
        return names, range(model.width)
    if "LightGBM" in model.library:
        names = _without_stray_spaces(names, labels)
    if model.library == "XGBoost":  # it joins the levels of a two-level header with spaces
        joined = {" ".join(map(str, one)): tidy(one) for one in labels if isinstance(one, tuple)}
        names = [joined.get(name, name) for name in names]
    read = {chain.column for chain in raw_chains([*model.chains, *model.unread])}
    locate_columns([names[column] for column in sorted(read)], labels, "the reference")
    places = find_columns(names, labels, "the reference")
    for column, place in enumerate(places):
        if place is None:
            continue
        if tidy(labels[place]).replace(" ", "_") == names[column] and "LightGBM" in model.library:
            names[column] = tidy(labels[place])  # LightGBM saves spaces as underscores
        if column not in read:
            levels = describe_column(names[column], reference.iloc[:, place]).levels
            if len(levels or ()) > _MOST_LEVELS_OF_A_DROPPED_COLUMN:
                places[column] = None  # an identifier or free text
    return names, places


def _without_stray_spaces(names: list[str], labels: Sequence[Hashable]) -> list[str]:
    """LightGBM saves a stray space as an underscore too, and a table's reader may trim it."""
    places = find_columns(names, labels, "the reference")
    spare = [tidy(label) for place, label in enumerate(labels) if place not in places]
    for column in (column for column, place in enumerate(places) if place is None):
        own = [label for label in spare if _words(label) == _words(names[column])]
        if len(own) == 1:
            names[column] = own[0]
            spare.remove(own[0])
    return names


def _words(name: str) -> list[str]:
    return name.replace("_", " ").split()


def _names_by_position(model: ImportedModel, labels: list[object], is_array: bool) -> list[str]:
    if len(labels) != model.width:
        raise ModelError(
            f"The model has no feature names and reads {model.width} columns, but the reference "
            f"has {len(labels)}. Name the model's columns in its own order ({_GIVE_NAMES}), or "
            "give a reference with just those columns."
        )
    names = [tidy(label) for label in labels]
    if len(set(names)) < len(names):
        raise ModelError("The model has no feature names, and the reference repeats a name.")
    if model.predictor is None and not is_array:
        warn(
            "The model file has no feature names, so it is taken to read the reference's columns "
            f"in their order: {listing(names)}. To say so or otherwise, use {_GIVE_NAMES}."
        )
    return names


def _with_numbering(
    model: ImportedModel, names: list[str], cells: Sequence[pd.Series | None], options: ModelOptions
) -> ImportedModel:
    """Text that was numbered before it entered a pipeline is numbered before its first step."""
    categories, numbering = options.categories or {}, {}
    for chain in raw_chains([*model.chains, *model.unread]) if categories else ():
        name, own = names[chain.column], cells[chain.column]
        key = match_name(name, categories)
        first = next((step for step in chain.steps if not isinstance(step, Fill | Flag)), None)
        if (
            chain.column in numbering
            or key is None
            or own is None
            or isinstance(first, Output | None)
        ):
            continue
        reads_text = isinstance(first, Lookup) and Column(name, first.levels).is_text
        if not reads_text and describe_column(name, own).is_text:
            numbering[chain.column] = Lookup.of_codes(categories[key], None, "code")
    chains, unread = with_first_steps(model.chains, model.unread, numbering)
    return replace(model, chains=chains, unread=unread)


def _evidence(
    chain: Chain, names: list[str], cells: Sequence[pd.Series | None], options: ModelOptions
) -> KnownLabels:
    if chain.source is not None:
        is_as_given = all(step.is_identity or isinstance(step, Labelled) for step in chain.steps)
        return KnownLabels(chain.source.name, chain.source.cells if is_as_given else None, None)
    name, own = names[chain.column], cells[chain.column]
    if chain.steps and isinstance(output := chain.steps[0], Output):
        return KnownLabels(name, output.cells, None)
    if own is None or not all(step.is_identity or step.keeps_labels for step in chain.steps):
        return KnownLabels(name, None, None)
    for step in chain.steps:
        if step.keeps_labels:
            own = pd.Series(step(own.to_numpy(object, na_value=math.nan)))
    categories = options.categories or {}
    key = match_name(name, categories) if categories else None
    return KnownLabels(name, own, None if key is None else _typed(categories[key], name, own))


def _typed(labels: Sequence[Level], name: str, cells: pd.Series) -> tuple[Level, ...]:
    """Labels from a command line are text, also those of a column of numbers."""
    numbers = [number for number in map(meaning, labels) if isinstance(number, Decimal)]
    is_padded = any(re.match(r"0\d", str(label)) for label in labels)
    if len(set(numbers)) < len(labels) or is_padded or describe_column(name, cells).is_text:
        return tuple(labels)
    return tuple(
        (int(number) if number == int(number) else float(number))
        if isinstance(label, str)
        else label
        for label, number in zip(labels, numbers, strict=True)
    )
