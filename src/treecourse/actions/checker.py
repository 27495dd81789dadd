"""A plain check that edited rows keep to the actions. It knows nothing of the search."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from treecourse.actions.moves import Choice, Quantity, Waiting
from treecourse.actions.programs import reads_gaps
from treecourse.actions.space import ActionSpace, differs
from treecourse.arrays import Bools, Floats


class Violation(NamedTuple):
    subject: str  # a feature, a group, "time" or the text of a rule
    problem: str
    rows: Bools


def violations(space: ActionSpace, before: Floats, after: Floats) -> list[Violation]:
    """Every way in which some row of `after` is not a legal edit of the same row of `before`."""
    found = [
        *_columns(space, before, after),
        *_moves(space, before, after),
        *_rules(space, before, after),
    ]
    return [violation for violation in found if np.count_nonzero(violation.rows)]


def is_legal(space: ActionSpace, before: Floats, after: Floats) -> Bools:
    legal = np.ones(len(before), bool)
    for violation in violations(space, before, after):
        legal &= ~violation.rows
    return legal


def breaks_a_rule(space: ActionSpace, before: Floats, after: Floats) -> bool:
    """Whether any row goes against a formula or a requirement, whatever the limits of its moves."""
    return any(violation.rows.any() for violation in _rules(space, before, after))


def _columns(space: ActionSpace, before: Floats, after: Floats) -> Iterator[Violation]:
    limits, changed = space.limits, differs(before, after)
    low, high = limits.bounds(before)
    wrong = changed & ~((low <= after) & (after <= high) & limits.is_known(after))
    is_small = np.zeros_like(changed)
    if limits.min_change.any():
        below, above = limits.nearest(before)
        is_small = changed & (below < after) & (after < above)
        wrong |= is_small
    if not np.count_nonzero(wrong):
        return
    derived = {one.feature.index for one in space.derived}
    for index in set(np.flatnonzero(wrong.any(axis=0))) - derived:
        feature, old, new = space.features[index], before[:, index], after[:, index]
        causes = {
            "cannot be changed": np.full(len(old), limits.low[index] > limits.high[index]),
            "is set to a missing or special value": ~feature.is_known(new),
            "must keep its missing or special value": ~feature.is_known(old)
            & ~limits.fillable[index],
            "may only decrease": feature.is_known(old) & (new > old) & ~limits.may_rise[index],
            "may only increase": feature.is_known(old) & (new < old) & ~limits.may_fall[index],
            "is outside its range": (new < limits.low[index]) | (new > limits.high[index]),
            "changes by less than its min_change": is_small[:, index],
            "changes by more than its limit": np.ones(len(old), bool),
        }
        unexplained = wrong[:, index]
        for problem, rows in causes.items():
            yield Violation(feature.name, problem, unexplained & rows)
            unexplained = unexplained & ~rows


def _moves(space: ActionSpace, before: Floats, after: Floats) -> Iterator[Violation]:
    made = space.moves_made(before, after)
    for place in np.flatnonzero(made.any(axis=0)).tolist():
        move, rows = space.moves[place], made[:, place]
        if isinstance(move, Quantity):
            new = after[:, move.feature.index]
            if not np.count_nonzero(off_grid := rows & ~move.grid.holds(new)):
                continue
            off_grid &= move.feature.is_known(new)
            problem = "is not a multiple of its step"
            listed = move.grid.listed is not None
            yield Violation(move.name, "is not allowed" if listed else problem, off_grid)
        elif isinstance(move, Choice):
            target = move.state_of(after)
            unlisted = target == len(move.states)
            allowed = move.allowed[move.state_of(before), np.where(unlisted, 0, target)]
            yield Violation(move.name, "is not set to one legal level", rows & unlisted)
            yield Violation(move.name, "may not go to that level", rows & ~unlisted & ~allowed)
        elif isinstance(move, Waiting):
            problem = "does not move every clock together within the horizon"
            yield Violation(move.name, problem, rows & (move.months(before, after) < 0))


def _rules(space: ActionSpace, before: Floats, after: Floats) -> Iterator[Violation]:
    expected = space.with_derived(before, after) if space.derived else after
    for derived in space.derived:
        feature, column = derived.feature, derived.feature.column
        new = after[:, feature.index]
        follows = np.isclose(new, expected[:, feature.index], rtol=1e-9, atol=0, equal_nan=True)
        usable = np.isfinite(new) & feature.is_known(new)
        usable &= (column.low <= new) & (new <= column.high)
        yield Violation(feature.name, f"does not follow from {derived.text}", ~follows)
        unusable = differs(before[:, feature.index], new) & ~usable
        if not reads_gaps(derived.formula):
            unusable |= np.isnan(new) & space.is_recomputed(derived, before, after)  # 0 / 0
        yield Violation(feature.name, "has no usable value", unusable)
    for requirement in space.requirements:
        yield Violation(requirement.text, "is broken", space.breaks(requirement, before, after))
