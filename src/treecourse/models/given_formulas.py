"""Formulas from the action file, for the outputs of steps that could not be traced."""

from dataclasses import replace

import numpy as np

from treecourse.actions import programs
from treecourse.actions.computed import Computed, with_reads
from treecourse.actions.file import Actions
from treecourse.actions.programs import Program
from treecourse.actions.space import ActionSpace
from treecourse.arrays import Bools, Floats
from treecourse.errors import ModelError
from treecourse.models.averaging import Averaged
from treecourse.models.decision import Decision
from treecourse.models.sums import Sums
from treecourse.tables.names import listing

_ROWS = 300  # of each kind
ROUNDING = 1e-9  # allows another order of operations, and another library's logarithm


def is_near(ours: Floats, theirs: Floats, rounding: float = ROUNDING) -> Bools:
    """Terms that cancel leave an error in proportion to the column's usual size."""
    sizes = np.abs(theirs[np.isfinite(theirs)])
    usual = min(float(np.median(sizes)), 1e6) if len(sizes) else 0.0
    return np.isclose(ours, theirs, rounding, rounding * usual + 1e-15, equal_nan=True)


def with_given_formulas(decision: Decision, space: ActionSpace) -> Decision:
    """The decision with a formula for every computed column that a plan can change."""
    computed = (one for forest in decision.forests for one in forest.computed.columns)
    if not any(_needs_formula(one, space) for one in computed):
        return decision
    rows, formulas = _trial_rows(space), _formulas(space, len(decision.columns))

    def completed(sums: Sums) -> Sums:
        columns = (
            replace(one, program=_matching(one, formulas, space, rows))
            if _needs_formula(one, space)
            else one
            for one in sums.computed.columns
        )
        return replace(sums, computed=replace(sums.computed, columns=tuple(columns)))

    members = []
    for member in decision.members:
        if isinstance(rule := member.rule, Averaged):
            rule = replace(rule, members=tuple(map(completed, rule.members)))
        members.append(replace(member, sums=completed(member.sums), rule=rule))
    return replace(decision, members=tuple(members))


def formulas_wanted(decision: Decision, actions: Actions) -> list[str]:
    """The derived features that may be there only to give a step's formula."""
    computed = [one for forest in decision.forests for one in forest.computed.columns]
    names = [one.column.name for one in computed]
    if any(one.untraced for one in computed):
        names += [rule.derive for rule in actions.spec.rules if rule.derive is not None]
    return names


def held_columns(decision: Decision, space: ActionSpace) -> set[int]:
    """The columns that must stay fixed, since a step without a formula reads them."""
    computed = (one for forest in decision.forests for one in forest.computed.columns)
    held = {column for one in computed if not one.program for column in one.reads}
    for derived in reversed(space.derived):
        held.update(derived.inputs if derived.feature.index in held else ())
    return held


def _needs_formula(one: Computed, space: ActionSpace) -> bool:
    return not one.program and bool(space.changeable[one.reads].any())


def _formulas(space: ActionSpace, n_raw: int) -> dict[str, Program]:
    """Of each derived feature, over the model's own columns."""
    found: dict[int, Program] = {}
    for derived in space.derived:
        if derived.feature.index >= n_raw and not programs.looks_back(derived.formula):
            formula = with_reads(derived.formula, lambda i: found.get(i, programs.value(i)))
            if all(column < n_raw for column in programs.columns_of(formula)):
                found[derived.feature.index] = formula
    return {space.features[index].name: formula for index, formula in found.items()}


def _trial_rows(space: ActionSpace) -> Floats:
    """Reference rows, rows of values drawn apart, and such rows with gaps, zeros and far values."""
    random, reference = np.random.default_rng(0), space.reference
    own = reference[np.unique(np.linspace(0, len(reference) - 1, _ROWS).astype(int))]
    drawn = np.column_stack([random.choice(cells, 3 * _ROWS) for cells in reference.T])
    for feature, cells in zip(space.features, drawn[_ROWS:].T, strict=True):
        column, count = feature.column, len(cells)
        if column.levels is None:
            odd = cells * random.choice([0, 0.1, 0.5, 2, 10], count)
            odd = np.clip(np.nan_to_num(odd), column.low, column.high)
        else:
            odd = random.choice(column.codes, count)
        odd[random.random(count) < 0.3 * column.allows_missing] = np.nan
        cells[:] = np.where(random.random(count) < 0.4, odd, cells)
    return np.vstack([own, drawn])


def _matching(
    one: Computed, formulas: dict[str, Program], space: ActionSpace, rows: Floats
) -> Program:
    """The formula that gives the step's own values, whatever its name."""
    assert one.untraced is not None
    theirs, nearest, fewest = one.run(rows), "", len(rows) / 2
    for name, formula in formulas.items():
        ours = programs.run(formula, rows)
        wrong = ~is_near(ours, theirs) & (one.can_score(ours) | one.can_score(theirs))
        if not wrong.any() and one.can_score(theirs).any():
            return formula
        if 0 < wrong.sum() < fewest or (name == one.column.name and wrong.any()):
            row, fewest = int(wrong.argmax()), wrong.sum()
            decoded = ((i, space.schema.decode_value(i, rows[row, i])) for i in one.reads[:8])
            cells = ", ".join(f"{space.features[i].name} = {value!r}" for i, value in decoded)
            nearest = (
                f" The formula for {name!r} gives {ours[row]:.10g} where the step gives "
                f"{theirs[row]:.10g}, at {cells}."
            )
    moving = [space.features[index].name for index in one.reads if space.changeable[index]]
    raise ModelError(
        f"The pipeline step {one.step} mixes columns into {one.column.name!r}, and cannot be "
        f"traced: {one.untraced.why}. Give that output's formula, over the table's columns, in a "
        f"`derive` rule of the action file, or make {listing(moving)} fixed.{nearest}"
    )
