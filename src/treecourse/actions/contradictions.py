"""Applicants whose derived value is not what its formula gives.

Such a row is scored as it stands, but the smallest change to an input recomputes the value. Its
verdict is then doubtful, and its plan may be absurdly cheap.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from treecourse.actions import programs
from treecourse.actions.moves import Derived
from treecourse.actions.space import ActionSpace
from treecourse.arrays import Bools, Floats
from treecourse.errors import TreecourseWarning
from treecourse.notes import warn

_RELATIVE_ROUNDING = 1e-4  # float32, or five significant digits
_REFERENCE_ROWS = 1000
_UNITS = 10.0 ** -np.arange(9)
# A value counts as rounded to whole numbers from 100 on, and to one decimal from 1 on.
_LEAST_ROUNDED = np.array([100, 1, *[0] * 7])


class ContradictionWarning(TreecourseWarning):
    """A derived value that its formula does not give."""


class Contradiction(NamedTuple):
    feature: str
    formula: str
    n_rows: int
    row: int  # the first of them, with its two values
    stored: float
    computed: float


class Checked(NamedTuple):
    """What a chunk of a table showed."""

    n_rows: int
    found: list[Contradiction]


def check_derived(
    space: ActionSpace, rows: Floats, unreadable: Iterable[int] = (), what: str = "the applicants"
) -> None:
    """Warn of contradictions in these encoded rows."""
    if space.derived:
        warn_of_contradictions([_check(space, rows, unreadable)], what)


def check_chunk(space: ActionSpace, table: pd.DataFrame) -> Checked:
    if not space.derived:
        return Checked(len(table), [])
    return _check(space, *space.schema.encode(table))


def _check(space: ActionSpace, rows: Floats, unreadable: Iterable[int]) -> Checked:
    found = []
    for derived in space.derived:
        stored, computed = rows[:, derived.feature.index], programs.run(derived.formula, rows)
        if (stored == computed).all():
            continue
        wrong = _contradicts(space, derived, rows, computed)
        wrong[list(unreadable)] = False
        if wrong.any():
            row = int(wrong.argmax())
            first = row, float(stored[row]), float(computed[row])
            name = derived.feature.name
            found.append(Contradiction(name, derived.text, int(wrong.sum()), *first))
    return Checked(len(rows), found)


def warn_of_contradictions(chunks: Iterable[Checked], what: str = "the applicants") -> None:
    """One warning per feature for a whole table, from all its chunks in order."""
    totals: dict[str, Contradiction] = {}
    n_rows = 0
    for length, found in chunks:
        for one in found:
            first = totals.get(one.feature) or one._replace(n_rows=0, row=n_rows + one.row)
            totals[one.feature] = first._replace(n_rows=first.n_rows + one.n_rows)
        n_rows += length
    for one in totals.values():
        stored = "missing" if np.isnan(one.stored) else f"{one.stored:.7g}"
        fact = f"{one.feature} is {stored}, but {one.formula} gives {one.computed:.7g}."
        if n_rows > 1:
            fact = (
                f"In {what}, {one.feature} contradicts its formula in {one.n_rows:,} of "
                f"{n_rows:,} rows. In row {one.row + 1}, {fact}"
            )
        advice = "The given value is scored, while plans use the formula. Correct one of the two."
        warn(f"{fact} {advice}", ContradictionWarning)


def _contradicts(space: ActionSpace, derived: Derived, rows: Floats, computed: Floats) -> Bools:
    stored = rows[:, derived.feature.index]
    wrong = np.isfinite(computed) & programs.applies(derived.formula, rows, space.limits.special)
    wrong &= derived.feature.is_known(stored) | np.isnan(stored)  # a declared code is no value
    with np.errstate(invalid="ignore"):
        excess = np.abs(stored - computed) - _RELATIVE_ROUNDING * np.abs(computed) - 1e-12
    wrong &= ~(excess <= _declared_unit(space, derived))
    if wrong.any():
        wrong[wrong] = ~(excess[wrong] <= _own_rounding(stored[wrong]))
    if wrong.any():
        wrong &= ~(excess <= _reference_rounding(space, derived))
    return wrong


def _declared_unit(space: ActionSpace, derived: Derived) -> float:
    """A whole unit of the rule's `decimals`, since programs round a half either way."""
    rules = (rule for rule in space.actions.spec.rules if rule.formula == derived.text)
    return max((10.0**-rule.decimals for rule in rules if rule.decimals is not None), default=0.0)


def _own_rounding(stored: Floats) -> Floats:
    """Half of the last decimal that each value shows."""
    fits = _is_multiple(stored) & (np.abs(stored)[:, None] >= _LEAST_ROUNDED)
    return (fits * _UNITS).max(axis=1) / 2


def _reference_rounding(space: ActionSpace, derived: Derived) -> float:
    """How far the reference's own rounding goes: nowhere, half a unit, or a whole one if cut."""
    rows = space.reference[:_REFERENCE_ROWS]
    index = derived.feature.index
    rows = rows[space.limits.is_known(rows)[:, [*derived.needed, index]].all(axis=1)]
    unit = (_is_multiple(rows[:, index]).all(axis=0) * _UNITS).max()
    gaps = np.abs(rows[:, index] - programs.run(derived.formula, rows))
    widest = gaps[gaps < unit * (1 - 1e-6)].max(initial=0.0)
    return float(np.ceil(2 * widest / unit - 1e-3) * unit / 2) if unit else 0.0


def _is_multiple(values: Floats) -> Bools:
    """[values, units], also where a value went through float32."""
    counts = values[:, None] / _UNITS
    return np.isclose(counts, np.rint(counts), rtol=2e-7, atol=0)
