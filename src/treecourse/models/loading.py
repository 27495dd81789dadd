"""From what the user calls a model to a `Decision`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from treecourse.columns import Column, Level
from treecourse.errors import ModelError, OptionError, suggestion
from treecourse.models.averaging import Averaged
from treecourse.models.decision import Decision, ModelDecision
from treecourse.models.decision_rules import Goal
from treecourse.models.desired_outcome import as_desired, read_goal
from treecourse.models.imported import ImportedModel
from treecourse.models.importers.dispatch import import_model
from treecourse.models.input_matching import MatchedModel, own_names
from treecourse.models.linear_terms import with_linear_terms
from treecourse.models.live import InputFormat, LiveModel
from treecourse.models.mismatch import warn_of_hidden_gaps, warn_of_other_units
from treecourse.models.missing_code import BOOSTERS, warn_of_shared_code, with_missing_code
from treecourse.models.offsets import match_with_offset
from treecourse.models.options import ModelOptions
from treecourse.models.pipelines.combining import computed_columns
from treecourse.models.pipelines.folding import fold
from treecourse.models.pipelines.held_types import is_narrow
from treecourse.models.pipelines.raw_columns import input_format, raw_column
from treecourse.models.pipelines.steps import Cells, Chain, raw_chains, rebased
from treecourse.models.policy.file import Policy
from treecourse.models.sums import Sums
from treecourse.tables import names as spelling
from treecourse.trees import Trees


def load_decision(
    model: Any,
    reference: pd.DataFrame,
    desired: Any,
    threshold: float | None = None,
    options: ModelOptions | None = None,
    *,
    also: Mapping[str, Cells] | None = None,
    listed: Mapping[str, Sequence[Level]] | None = None,
    step_inputs: pd.DataFrame | None = None,
    policy: Policy | None = None,
) -> Decision:
    """`model` is a fitted object, a path, or a list of these that must all accept a row.

    `also` holds values of some columns on which probed steps are tried, beside the usual ones.
    `step_inputs` is what they are run on, if it is not the reference.
    `listed` holds all the values of some columns, for a model that is linear in them.
    The columns gain the categories that `policy` names. It is bound to them later.
    """
    options = _checked(options)
    models = [as_desired(one, desired) for one in import_models(model, options)]
    goals = [read_goal(one, desired, threshold, options) for one in models]
    if len({one.classes is None for one in models}) > 1:
        raise ModelError("The models must all be classifiers, or all be regressors.")
    matches = _match_all(models, reference, options, also, listed, step_inputs)
    columns = _columns(matches)
    columns = columns if policy is None else tuple(map(policy.with_named_levels, columns))
    _check_categories(columns, options)
    own_goals = [
        Goal(1, None) if one.parts else goal
        for one, (goal, _) in zip(models, goals, strict=True)
        for _ in one.parts or [one]
    ]
    singles = [_model_decision(*pair, columns) for pair in zip(matches, own_goals, strict=True)]
    waiting = zip(matches, singles, strict=True)
    members = [
        _averaged_decision(one, [next(waiting) for _ in one.parts], goal)
        if one.parts
        else next(waiting)[1]
        for one, (goal, _) in zip(models, goals, strict=True)
    ]
    for matched, member in zip(matches, singles, strict=True):
        warn_of_other_units(matched, member.sums.trees, columns)
        if options.missing is None:
            warn_of_hidden_gaps(matched)
    if options.missing is not None:
        warn_of_shared_code(matches, options.missing)
    return Decision(columns, tuple(members), goals[0][1])


def raw_trees(
    model: Any, reference: pd.DataFrame, options: ModelOptions | None = None
) -> tuple[tuple[Column, ...], list[Trees]]:
    """The raw columns, and each model's trees over them, whichever class is desired."""
    options = _checked(options)
    matches = _match_all(import_models(model, options), reference, replace(options, missing=None))
    columns = _columns(matches)
    return columns, [_folded(matched, columns).trees for matched in matches]


def feature_names(model: Any, options: ModelOptions | None = None) -> list[str] | None:
    """The raw columns that the models read, or None if one of them has no names."""
    options = _checked(options)
    united: list[str] = []
    for one in import_models(model, options):
        if (names := own_names(one, options)) is None:
            return None
        names += [options.offset] if isinstance(options.offset, str) else []
        known = set(map(spelling.loose, united))
        united += [name for name in dict.fromkeys(names) if spelling.loose(name) not in known]
    return united


def _checked(options: ModelOptions | None) -> ModelOptions:
    if options is not None and not isinstance(options, ModelOptions):
        raise OptionError(f"model_options must be a ModelOptions, not a {type(options).__name__}.")
    return options or ModelOptions()


def import_models(model: Any, options: ModelOptions | None = None) -> list[ImportedModel]:
    """What can stand in for `model` in the functions above, so that a file is read only once."""
    options = _checked(options)
    given = model if isinstance(model, list | tuple) else [model]
    if not given:
        raise ModelError("The list of models is empty.")
    models = [import_model(one, options) for one in given]
    if options.steps:
        from treecourse.models.pipelines.saved_steps import with_saved_steps

        models = [one if one.has_saved_steps else with_saved_steps(one, options) for one in models]
    if options.float32 and not any(part.pending for one in models for part in one.parts or [one]):
        raise OptionError("float32 applies to pipelines, and to models with steps saved apart.")
    if options.rounds is not None and not any(one.takes_rounds for one in models):
        raise OptionError("rounds applies to XGBoost, LightGBM and CatBoost models only.")
    if options.missing is not None and not any(one.library in BOOSTERS for one in models):
        raise OptionError(f"missing applies to these models only: {', '.join(BOOSTERS)}.")
    return models


def _match_all(
    models: list[ImportedModel],
    reference: pd.DataFrame,
    options: ModelOptions,
    also: Mapping[str, Cells] | None = None,
    listed: Mapping[str, Sequence[Level]] | None = None,
    step_inputs: pd.DataFrame | None = None,
) -> list[MatchedModel]:
    models = [part for one in models for part in one.parts or [one]]
    if any(one.pending for one in models):  # only then is scikit-learn loaded
        from treecourse.models.pipelines.probing import follow, with_tables

        inputs = reference if step_inputs is None else step_inputs
        models = [follow(one, inputs, options, also or {}) for one in models]
    matches = _same_spelling([match_with_offset(one, reference, options) for one in models])
    matches = [with_tables(one, also or {}) if one.model.probing else one for one in matches]
    matches = with_linear_terms(matches, options, listed or {})
    return [with_missing_code(matched, options.missing) for matched in matches]


def _same_spelling(matches: list[MatchedModel]) -> list[MatchedModel]:
    """Inputs that matched the same column of the reference take the first model's name for it."""
    first: dict[Any, str | None] = {}
    renamed = []
    for matched in matches:
        pairs = zip(matched.names, matched.cells, strict=True)
        names = [None if cells is None else first.setdefault(cells.name, n) for n, cells in pairs]
        renamed.append(replace(matched, names=tuple(names)))
    return renamed


def _chains_by_input(matched: MatchedModel) -> list[list[Chain]]:
    chains: list[list[Chain]] = [[] for _ in matched.names]
    for chain in raw_chains([*matched.chains, *matched.model.unread]):
        chains[chain.column].append(chain)
    return chains


def _columns(matches: Sequence[MatchedModel]) -> tuple[Column, ...]:
    found: dict[str, tuple[pd.Series, list[Chain]]] = {}
    for matched in matches:
        for name, cells, chains in zip(
            matched.names, matched.cells, _chains_by_input(matched), strict=True
        ):
            if name is not None:
                found.setdefault(name, (cells, []))[1].extend(chains)
    probes = [matched.probe for matched in matches if matched.probe]
    columns = (
        replace(raw_column(name, *own), probes=tuple(p for p in probes if name in p.names))
        for name, own in found.items()
    )
    offset = matches[0].model.sums.offset
    marked = matches[0].names[offset.column] if offset else None
    return tuple(replace(one, is_offset=True) if one.name == marked else one for one in columns)


def _check_categories(columns: Sequence[Column], options: ModelOptions) -> None:
    names = [column.name for column in columns]
    for name in options.categories or ():
        if spelling.match_name(name, names) is None:
            raise OptionError(
                f"categories names {name!r}, which the model does not read."
                + suggestion(name, names)
            )


def _folded(matched: MatchedModel, columns: tuple[Column, ...]) -> Sums:
    """The model's sums over the raw columns, and over those that its steps compute from them."""
    place: dict[str | None, int] = {column.name: index for index, column in enumerate(columns)}
    sums, count = matched.model.sums, len(matched.chains)
    placed = rebased(
        [*matched.chains, *(chain for chain in matched.model.unread if chain.source)],
        lambda chain: Chain(place[matched.names[chain.column]], chain.steps),
    )
    computed, chains = computed_columns(placed[:count], placed[count:], columns)
    read = [*columns, *(one.column for one in computed.columns)]
    return replace(sums, trees=fold(sums.trees, chains, read), computed=computed)


def _averaged_decision(
    model: ImportedModel, found: Sequence[tuple[MatchedModel, ModelDecision]], goal: Goal
) -> ModelDecision:
    assert isinstance(model.rule, Averaged) and model.predictor is not None
    parts, known = [part for _, part in found], {n for part in model.parts for n in part.notes}
    learnt = dict.fromkeys(n for one, _ in found for n in one.model.notes if n not in known)
    description = ", ".join([model.description, *learnt])  # such as the steps that were probed
    rule = replace(model.rule, members=tuple(part.sums for part in parts))
    live = LiveModel.shared(model.predictor, [part.live for part in parts if part.live])
    return ModelDecision(description, parts[0].sums, rule, goal, live)


def _in_float64(matched: MatchedModel) -> frozenset[str]:
    """The columns on which steps compute, and which we take them to be fed in float64."""
    probing = matched.model.probing
    places = {chain.column for chain in raw_chains(matched.chains) if chain.computes}
    if probing is not None:
        types = probing.preprocessing.types
        places = {place for place in places | probing.touched if not is_narrow(types[place].dtype)}
    return frozenset(filter(None, (matched.names[place] for place in places)))


def _model_decision(
    matched: MatchedModel, goal: Goal, columns: tuple[Column, ...]
) -> ModelDecision:
    model = matched.model
    place = {column.name: index for index, column in enumerate(columns)}
    sums = _folded(matched, columns)
    if sums.offset is not None:
        column = next(index for index, one in enumerate(columns) if one.is_offset)
        sums = replace(sums, offset=replace(sums.offset, column=column))
    live = None
    if model.predictor is not None:
        inputs = zip(matched.names, _chains_by_input(matched), strict=True)
        formats = [
            InputFormat(None) if n is None else input_format(columns[place[n]], own)
            for n, own in inputs
        ]
        if (probing := model.probing) is not None:
            for index in probing.touched:
                held_type = probing.preprocessing.types[index]
                formats[index] = InputFormat(matched.names[index], held=held_type)
        held = tuple(
            (name, cells.dtype)
            for name, cells in zip(matched.names, matched.cells, strict=True)
            if name and cells is not None and isinstance(cells.dtype, pd.CategoricalDtype)
        )
        live = LiveModel(model.predictor, tuple(formats), held, _in_float64(matched))
    return ModelDecision(model.description, sums, model.rule, goal, live)
