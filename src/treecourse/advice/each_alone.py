"""For each feature, the nearest value at which it alone would have changed the decision.

This explains a decision and is not advice: fixed and protected features count, and no direction,
limit or rule of the action file applies. Derived features follow their inputs.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from treecourse.actions.changes import plain_value
from treecourse.actions.features import Feature, common_unit
from treecourse.actions.grid import Grid, finest_step
from treecourse.actions.move_builder import group_name, group_states
from treecourse.actions.space import ActionSpace, differs
from treecourse.advice.advisor import Advisor
from treecourse.advice.solving import GivenRows
from treecourse.advice.sweeping import Sweep, can_be_scored, confirmed, rows_with
from treecourse.arrays import Bools, Floats, floats, offsets
from treecourse.columns import Level
from treecourse.models.plan_values import GridRun

STEPS_TRIED = 50_000  # each way, where a formula reads the feature; then ten times coarser ones
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class Alone(NamedTuple):
    """One feature, or one group of dummies. A value is None where there is none."""

    name: str
    label: str
    columns: list[int]
    value: Level  # the person's own
    nearest: Level | None
    below: Level | None  # the nearest on each side, of a number, a date or ordered levels
    above: Level | None
    levels: tuple[Level, ...]  # every category or special code that changes the decision
    tried: tuple[float, float] | None  # a number's range
    step: float | None  # no multiple of it that is nearer changes the decision


class _Candidates(NamedTuple):
    """The values to try for one entry."""

    name: str
    label: str
    columns: list[int]
    values: Floats  # [values, columns], in their order and with codes last
    positions: Floats  # a number or a rank; NaN for what has no place in an order
    own: float  # the person's position
    own_name: Level
    names: list[Level] | None = None  # of a group's states
    steps: Floats | None = None  # for a number, that of the grid on which each value was found


def each_alone(advisor: Advisor, row: Floats, given: GivenRows | None) -> list[Alone]:
    """In the order of the columns, without derived features and those that nothing reads."""
    grids = {f.index: _grid(f, row) for f in advisor.space.features if not f.is_category}
    advisor = advisor.exact_on([run for run in grids.values() if run])
    space, axes = (
        advisor.space,
        sorted(_candidates(advisor, row, grids), key=lambda one: one.columns[0]),
    )
    rows = np.vstack([row, *(rows_with(space, row, row, a.columns, a.values) for a in axes)])
    usable = can_be_scored(advisor, row, rows) & differs(row, rows).any(axis=1)
    starts = 1 + offsets([len(axis.values) for axis in axes])

    def choose(accepted: Bools) -> tuple[list[Alone], list[int]]:
        flips, found, places = usable & (accepted != accepted[0]), [], [0]
        for axis, (first, end) in zip(axes, pairwise(starts.tolist()), strict=True):
            entry, used = _entry(space, axis, np.flatnonzero(flips[first:end]))
            found.append(entry)
            places += [first + place for place in used]
        return found, places

    return confirmed(advisor, row, given, rows, choose)


def _entry(space: ActionSpace, axis: _Candidates, flips: np.ndarray) -> tuple[Alone, list[int]]:
    """With the places of the values that it names."""
    feature, positions = space.features[axis.columns[0]], axis.positions[flips]
    below, above = flips[positions < axis.own][-1:], flips[positions > axis.own][:1]
    levels = flips if axis.steps is None else flips[np.isnan(positions)]
    nearest = levels[:0]
    if not np.isnan(positions).all():  # a person without a value starts from the usual one
        start = axis.own
        if np.isnan(start):
            start = 0.0 if axis.names else feature.scale.median
        nearest = flips[[np.nanargmin(np.abs(positions - start))]]
    elif len(levels):  # none is nearer than another, so the most common stands for them
        cells = space.reference[:, axis.columns]
        nearest = levels[
            [np.argmax([(cells == axis.values[at]).all(axis=1).sum() for at in levels])]
        ]

    def named(places: np.ndarray) -> list[Level]:
        if axis.names:
            return [axis.names[at] for at in places]
        return [plain_value(space, feature.index, axis.values[at, 0]) for at in places]

    tried = step = None
    if axis.steps is not None and len(numbers := np.flatnonzero(~np.isnan(axis.positions))):
        tried = float(axis.positions[numbers[0]]), float(axis.positions[numbers[-1]])
        step = float(
            axis.steps[np.intersect1d(nearest, numbers)].max(initial=0) or axis.steps.max()
        )
    first, second, third = (next(iter(named(one)), None) for one in (nearest, below, above))
    heading = axis.name, axis.label, axis.columns, axis.own_name
    entry = Alone(*heading, first, second, third, tuple(named(levels)), tried, step)
    return entry, [*nearest, *below, *above, *levels]


def _candidates(
    advisor: Advisor, row: Floats, grids: dict[int, GridRun | None]
) -> Iterator[_Candidates]:
    space, decision = advisor.space, advisor.decision
    read = set(range(len(decision.columns))).union(*(f.columns_read for f in decision.deciding))
    for derived in reversed(space.derived):
        read.update(derived.inputs if derived.feature.index in read else ())
    read -= {derived.feature.index for derived in space.derived}
    for rule in space.actions.spec.rules:
        members = [
            space.features[space.schema.index(n)] for n in rule.one_hot or rule.thermometer or ()
        ]
        if read.intersection(columns := [member.index for member in members]):
            read -= set(columns)
            (states, names), name = group_states(rule, members), group_name(members)
            own = np.append(np.flatnonzero((states == row[columns]).all(axis=1)), -1)[0]
            ranks = floats(np.arange(len(states)) * (1 if rule.thermometer else np.nan))
            rank, own_name = np.append(ranks, np.nan)[own], [*names, "no listed level"][own]
            yield _Candidates(
                name, rule.label or name, columns, states, ranks, rank, own_name, [*names]
            )
    for feature in (space.features[index] for index in read):
        own, steps = row[[feature.index]], None
        if not feature.is_category:
            values, steps = _numbers(advisor, feature, row, grids[feature.index])
            position = np.where(feature.is_known(own), own, np.nan)
            positions = np.append(values, np.full(len(feature.special), np.nan))
            values = np.append(values, feature.special)
        else:
            known = [*(feature.order or ()), *feature.column.codes, *feature.special]
            values = floats(list(dict.fromkeys(known)))
            values = values[~np.isin(values, _applicants_labels(feature))]
            position, positions = np.split(_ranks(feature, np.append(own, values)), [1])
        can_score = _can_score(feature, values)
        values, positions = values[can_score, None], positions[can_score]
        if steps is not None:
            steps = np.pad(steps, (0, len(feature.special)))[can_score]
        own_name = plain_value(space, feature.index, own[0])
        heading = feature.name, feature.label, [feature.index]
        yield _Candidates(*heading, values, positions, position[0], own_name, steps=steps)


def _applicants_labels(feature: Feature) -> list[float]:
    """Those that a batch brought in. An answer must neither show them nor depend on the batch."""
    column = feature.column
    added = (probe.also.get(feature.name, ()) for probe in column.probes if column.is_text)
    codes = {feature.find_code(label) for labels in added for label in labels}
    return [code for code in codes if code is not None and code not in feature.reference]


def _ranks(feature: Feature, codes: Floats) -> Floats:
    """By the action file's order, or else by date if the first of them, the person's, is one."""
    labels = feature.column.levels or ()
    is_named = feature.column.is_text and feature.order is None and codes[0] >= 0
    if not (is_named and _DATE.match(str(labels[int(codes[0])]))):
        return feature.rank(codes)
    dates = pd.to_datetime([*map(str, labels)], format="ISO8601", errors="coerce", utc=True)
    return floats((dates - dates.min()).total_seconds())[codes.astype(np.int64)]


def _can_score(feature: Feature, values: Floats) -> Bools:
    column = feature.column
    is_listed = column.levels is None or column.allows_unseen or np.isin(values, column.codes)
    return np.asarray((column.low <= values) & (values <= column.high) & is_listed)


def _centre(feature: Feature, row: Floats) -> float:
    own = row[[feature.index]]
    return float(own[0] if feature.is_known(own)[0] else feature.scale.median)


def _grid(feature: Feature, row: Floats) -> GridRun | None:
    """The unit in which it is recorded, over all that the reference, the file and the row span."""
    if not len(feature.known):
        return None
    spec, knots, centre = feature.spec, feature.scale.knots, _centre(feature, row)
    ends = [knots[0], knots[-1], *spec.range_or(knots[0], knots[-1]), centre]
    low, high = float(min(ends)), float(max(ends))
    step = feature.recording_unit or feature.default_step
    step = max(step, float(f"{min(feature.default_step / 10, 1):.1g}"))  # a ratio has any digits
    step = common_unit(floats([step, spec.step or step])) or step
    step = max(step, finest_step(centre, centre))
    return GridRun(feature.name, Grid.of_step(step), low, high)


def _numbers(
    advisor: Advisor, feature: Feature, row: Floats, whole: GridRun | None
) -> tuple[Floats, Floats]:
    """Both ends of every run, ascending, and the step of the grid on which each was found."""
    if whole is None:
        return floats([]), floats([])
    sweep, grid = Sweep(advisor, feature, with_rules=False), whole.grid
    centre = _centre(feature, row)
    found, steps, done = list[Floats](), list[Floats](), 0.0
    while not found or done < max(centre - whole.low, whole.high - centre):
        reach = STEPS_TRIED * grid.step if sweep.tries_every_value else np.inf
        for low, high in (centre - reach, centre - done), (centre + done, centre + reach):
            ends = sweep.runs(row, row, grid, max(low, whole.low), min(high, whole.high))
            found.append(np.concatenate(ends))
            steps.append(np.full(len(found[-1]), grid.step))
        grid, done = Grid.of_step(float(f"{10 * grid.step:.14g}")), reach
    values, first = np.unique(np.concatenate(found), return_index=True)
    return values, np.concatenate(steps)[first]
