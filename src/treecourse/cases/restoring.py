"""An advisor made from a case file and a model, without the reference table."""

import math
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from typing import Any

import numpy as np
import pandas as pd

from treecourse.actions.binding import bind
from treecourse.actions.costs import Scale
from treecourse.actions.file import Actions
from treecourse.actions.moves import Choice, Move, Quantity
from treecourse.actions.space import ActionSpace
from treecourse.advice.advisor import Advisor
from treecourse.arrays import floats
from treecourse.cases.probed_inputs import with_probed_inputs
from treecourse.columns import INFINITIES, Column
from treecourse.errors import OptionError
from treecourse.models.decision import Decision
from treecourse.models.loading import load_decision
from treecourse.models.options import ModelOptions
from treecourse.models.policy.binding import bound_policy
from treecourse.models.policy.file import Policy, read_policy
from treecourse.notes import muted
from treecourse.tables.names import match_name
from treecourse.verifier import case_format as layout
from treecourse.verifier.claims import require
from treecourse.verifier.validation import without_defaults


def restore_decision(case: layout.Case, model: Any, options: ModelOptions | None) -> Decision:
    columns, saved = case.columns[: case.model.n_columns], case.model
    policy = read_policy(without_defaults(case.policy.file)) if case.policy else None
    goal = saved.desired, saved.desired_position, saved.threshold
    return read_model(model, options, columns, *goal, case.probed, policy)


def read_model(
    model: Any,
    options: ModelOptions | None,
    columns: list[layout.SavedColumn],
    desired: Any,
    desired_position: int,
    threshold: float | None,
    probed: layout.SavedProbing | None = None,
    policy: Policy | None = None,
) -> Decision:
    """The model, read against a table that holds the saved levels and nothing else."""
    cells = {column.name: _levels(column) or [math.nan] for column in columns}
    table = _frame(cells, {column.name for column in columns if column.is_category})
    listed = {column.name: _levels(column) for column in columns if column.levels}
    inputs, also = with_probed_inputs(table, probed.inputs if probed else [])
    table = inputs[[name for name in inputs if name in cells]]  # the steps drop the others
    known: dict[str, Any] = {"also": also, "step_inputs": inputs, "listed": listed}
    load = partial(load_decision, model, table, options=options, policy=policy, **known)
    with muted():
        try:
            return load(desired=desired, threshold=threshold)
        except OptionError:  # a model's file may have lost the labels of its classes
            return load(desired=desired_position, threshold=threshold)


def restore_advisor(case: layout.Case, decision: Decision) -> Advisor:
    """Its reference is a stand-in: good for ranges and costs, not for distances or comparators."""
    columns = [*decision.columns, *map(column_of, case.columns[len(decision.columns) :])]
    actions = without_defaults(case.actions)
    for name, measured in case.reference.items():
        if measured.step is not None:
            actions["features"].setdefault(name, {}).setdefault("step", measured.step)
    table = _frame(_stand_ins(case, columns), set())
    with muted():
        space = bind(Actions.from_dict(actions), columns, table)
    if (saved := case.policy) is not None:
        policy = read_policy(without_defaults(saved.file))
        has_cutoff = policy.spec.cutoff is None or policy.threshold(None) == decision.threshold
        require(has_cutoff, "the threshold is not the policy's cutoff")
        n_columns = max(saved.n_columns, len(decision.columns))
        policy.check_fits(decision.is_regression)
        decision = replace(decision, policy=bound_policy(policy, space, n_columns))
    return Advisor(space if case.plan is None else _priced(space, case), decision, table)


def column_of(saved: layout.SavedColumn) -> Column:
    return Column(
        saved.name,
        None if saved.levels is None else tuple(saved.levels),
        saved.allows_missing,
        saved.allows_unseen,
        -math.inf if saved.low is None else saved.low,
        math.inf if saved.high is None else saved.high,
        INFINITIES,  # the model has its own say on the columns that it reads
        named_levels=tuple(saved.named_levels),
    )


def _levels(column: layout.SavedColumn) -> list[Any]:
    return [level for level in column.levels or () if level not in column.named_levels]


def _frame(cells: dict[str, list[Any]], categories: set[str]) -> pd.DataFrame:
    size = max(map(len, cells.values()), default=1)
    table = pd.DataFrame({name: list(islice(cycle(own), size)) for name, own in cells.items()})
    for name in categories:
        table[name] = pd.Categorical(table[name], table[name].dropna().unique())
    return table


def _stand_ins(case: layout.Case, columns: list[Column]) -> dict[str, list[Any]]:
    """For each column, a few values that have the reference's range."""
    cells: dict[str, list[Any]] = {}
    for column in columns:
        measured = case.reference.get(column.name, layout.Measured())
        declared = case.actions.features.get(column.name, layout.SavedFeature())
        ends = [end for end in (measured.min, measured.max) if end is not None]
        levels = list(declared.levels or column.levels or ())[:1]
        filler = math.nan if column.allows_missing else min(max(0.0, column.low), column.high)
        cells[column.name] = measured.seen or ends or levels or [filler]
    for rule in case.actions.rules:
        for place, name in enumerate(rule.one_hot or rule.thermometer or ()):
            cells[match_name(name, cells) or name] = [float(place == 0)]  # a legal state
    return cells


def _priced(space: ActionSpace, case: layout.Case) -> ActionSpace:
    """With the saved cost tables in place of the stand-in's."""
    moves: list[Move] = []
    for move in space.moves:
        feature = space.features[move.columns[0]]
        if isinstance(move, Quantity):
            object.__setattr__(feature, "scale", _scale(case, feature.name))  # a cached property
            if case.plan is not None and case.plan.options.steady:
                unit = case.reference[feature.name].unit
                require(unit is not None, f"there is no unit for {feature.name!r}")
                object.__setattr__(feature, "recording_unit", unit)
        elif isinstance(move, Choice) and move.scale is not None:
            move = replace(move, scale=_scale(case, feature.name))
        moves.append(move)
    return replace(space, moves=tuple(moves))


def _scale(case: layout.Case, name: str) -> Scale:
    table = case.reference.get(name, layout.Measured()).cost_table
    require(table is not None, f"there is no cost table for {name!r}")
    assert table is not None and case.plan is not None
    options = case.plan.options
    needs_percentiles = "percentile" in options.cost or not isinstance(options.steady, bool)
    if not table.values and not needs_percentiles:
        return replace(Scale.of(np.zeros(0)), median=table.median, deviation=table.deviation)
    values, shares = floats(table.values), floats(table.share_below)
    is_table = len(shares) == len(values) + 1 > 1 and (np.diff(values) > 0).all()
    is_table = is_table and (np.diff(shares) >= 0).all() and 0 <= shares[0] <= shares[-1] <= 1
    require(is_table, f"the percentiles of {name!r} do not rise from 0 to 1")
    return Scale(values, shares, table.median, table.deviation)
