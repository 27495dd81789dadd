"""An action file bound to a model's columns and a reference table."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treecourse.actions import programs
from treecourse.actions.costs import Cost, total
from treecourse.actions.features import Feature
from treecourse.actions.file import Actions
from treecourse.actions.limits import Limits
from treecourse.actions.moves import Derived, Move, Waiting
from treecourse.actions.rules import Requirement
from treecourse.arrays import Bools, Floats
from treecourse.tables.schema import Schema


def differs(before: Floats, after: Floats) -> Bools:
    """Cell by cell, with a missing value equal to another."""
    return (before != after) & ~(np.isnan(before) & np.isnan(after))


@dataclass(frozen=True, eq=False)
class ActionSpace:
    """Made by `binding.bind`. Its methods take encoded rows, one person a row."""

    actions: Actions
    schema: Schema  # the model's columns, then any others that the rules read
    reference: Floats  # encoded
    features: tuple[Feature, ...]  # one per column
    moves: tuple[Move, ...]
    limits: Limits
    derived: tuple[Derived, ...]  # each after those that it reads
    requirements: tuple[Requirement, ...]

    @property
    def waiting(self) -> Waiting | None:
        return next((move for move in self.moves if isinstance(move, Waiting)), None)

    @cached_property
    def move_of_column(self) -> dict[int, int]:
        return {column: place for place, move in enumerate(self.moves) for column in move.columns}

    @cached_property
    def changeable(self) -> Bools:
        """Per column, whether a plan can alter it: directly, by waiting or through a formula."""
        changeable = self.limits.low <= self.limits.high
        for derived in self.derived:
            changeable[derived.feature.index] = changeable[derived.inputs].any()
        return changeable

    def moves_made(self, before: Floats, after: Floats) -> Bools:
        """[rows, moves]"""
        return differs(before, after) @ self.columns_by_move

    def cost_terms(self, before: Floats, after: Floats, cost: Cost) -> Floats:
        """[rows, moves] the weighted cost of each move made."""
        made = self.moves_made(before, after)
        terms = np.zeros(made.shape)
        for place in np.flatnonzero(made.any(axis=0)).tolist():
            rows = made[:, place] if len(made) > 1 else slice(None)
            terms[rows, place] = self.moves[place].cost(before[rows], after[rows], cost)
        return terms

    def cost(self, before: Floats, after: Floats, cost: Cost) -> Floats:
        return total(self.cost_terms(before, after, cost), cost)

    def with_derived(self, before: Floats, after: Floats) -> Floats:
        """`after`, with each derived column recomputed where that is due."""
        after = after.copy()
        for derived in self.derived:
            index, due = derived.feature.index, self.is_recomputed(derived, before, after)
            after[:, index] = np.where(
                due, programs.run(derived.formula, after, before), before[:, index]
            )
        return after

    def is_recomputed(self, derived: Derived, before: Floats, after: Floats) -> Bools:
        moved = differs(before[:, derived.inputs], after[:, derived.inputs]).any(axis=1)
        due = moved & programs.applies(derived.formula, after, self.limits.special)
        reads_infinity = np.isinf(after[:, derived.inputs]).any(axis=1)
        if reads_infinity.any():  # it is left alone unless the formula makes a number of that
            due &= ~reads_infinity | np.isfinite(programs.run(derived.formula, after, before))
        return np.asarray(due)

    def breaks(self, requirement: Requirement, before: Floats, after: Floats) -> Bools:
        """Whether each plan breaks the requirement, or goes further against it than before."""
        allowance = self._run_where_known(requirement.allowance, before, before)
        return ~(self._run_where_known(requirement.breach, after, before) <= allowance)

    def _run_where_known(self, program: programs.Program, rows: Floats, before: Floats) -> Floats:
        """0 where a quantity that the program reads is missing or special."""
        applies = programs.applies(program, rows, self.limits.special)
        return np.where(applies, programs.run(program, rows, before, self.limits.special), 0.0)

    @cached_property
    def columns_by_move(self) -> Bools:
        """[columns, moves]"""
        table = np.zeros((len(self.features), len(self.moves)), bool)
        for column, place in self.move_of_column.items():
            table[column, place] = True
        return table
