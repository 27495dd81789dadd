"""Boxes, which are sets of plans, and the reasoning that finds one to hold no allowed plan.

A box gives the positions left to each variable. Derived features, computed columns and the
policy's conditions are variables too, which *follow* the moves. Each variable has a number: that
of its first column, then come the computed columns, the segments and the knock-outs.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

from treecourse.verifier.case_format import Case, PolicyFile
from treecourse.verifier.claims import Wrong, require
from treecourse.verifier.expressions import Expression, PolicyCondition
from treecourse.verifier.facts import Columns
from treecourse.verifier.plan_checks import applies, unrounded_formulas
from treecourse.verifier.proofs import demands
from treecourse.verifier.proofs.demands import FAILS, HOLDS, OPEN
from treecourse.verifier.proofs.formulas import Possible, RangeReading
from treecourse.verifier.proofs.layout import SavedComputed
from treecourse.verifier.proofs.ranges import hull
from treecourse.verifier.proofs.variables import (
    FOLLOWER,
    Allowance,
    Dimension,
    Piece,
    Pieces,
    moves_of,
    quantity,
    sides_of,
)

Box = dict[int, Pieces]

_GAP = Piece(math.nan, math.nan)
_ANY_TRUTH = tuple(Piece(position, position) for position in (FAILS, OPEN, HOLDS))


class Demand(NamedTuple):
    """What every allowed plan meets. Given the pieces of the variables that it reads, `test` says
    whether a plan may; for one that a variable follows, it gives what is left of that variable."""

    reads: tuple[int, ...]
    test: Callable[..., Any]
    follower: int | None = None  # it is then the last of `reads`

    def of(self, box: Box) -> Any:
        return self.test(*(box[number] for number in self.reads))


class EmptyBox(Exception):
    """Its argument is the demand that no plan meets, or None for the limits on cost and changes."""


class PlanSpace:
    """One person's plans. With no allowance, all the rows that they may come back with."""

    def __init__(
        self, case: Case, computed: list[SavedComputed], allowance: Allowance | None
    ) -> None:
        assert case.plan is not None
        options, self.row, self.columns = case.plan.options, case.row, Columns(case)
        self.columns.check_row(case.row)
        self.names, self.allowance = list(self.columns), allowance or Allowance("changes", math.inf)
        self.axes: dict[int, Dimension] = {}
        self.axis_of: dict[str, int] = {}  # by column
        self.demands: list[Demand] = []
        moves = moves_of(case, self.columns, self.allowance, as_recorded=allowance is None)
        self.moves = [self._add(axis) for axis in moves]
        is_limited = allowance is not None and options.max_changes is not None
        self.max_changes = options.max_changes or 0 if is_limited else len(self.moves)
        self._add_formulas(case)
        self._add_requirements(case)
        self.ruled = {number for demand in self.demands for number in demand.reads}
        # No plan may count on a protected clock. So it must also pass in a second *view*, in which
        # those stand still. Each view gives the variable that stands for each follower.
        policy = case.policy.file if case.policy else PolicyFile()
        self.frozen = self._protected_clocks(case, policy)
        self.views: list[dict[int, int]] = [{} for _ in range(1 + bool(self.frozen))]
        self.wanted: Box = {}  # the positions that an accepted row has, by follower
        self._add_followers(computed, policy)
        first = len(self.names) + len(computed)
        self.segments = [[v[first + k] for k in range(len(policy.cutoffs))] for v in self.views]
        self.root = {number: axis.pieces for number, axis in self.axes.items()}
        self.root |= self.wanted if allowance else {}
        self._watched = {number for demand in self.demands for number in demand.reads}
        self._watched.update(self.moves if options.steady else ())

    def bar(self, moves: list[int]) -> None:
        """Leave out the plans that make all these moves."""
        self.demands.append(Demand(tuple(moves), lambda *own: any(p.stays for o in own for p in o)))

    def split(self, box: Box, number: int, low: float, high: float) -> list[Box]:
        """The plans with this variable outside the range, and those with it inside."""
        axis, pieces = self.axes[number], box[number]
        return [box | {number: side(pieces, low, high)} for side in (axis.without, axis.within)]

    def spare(self, box: Box) -> tuple[int, int]:
        """The cost and the changes that are left with each move at its cheapest."""
        cost = sum(min(piece.cost for piece in box[number]) for number in self.moves)
        changes = sum(not any(piece.stays for piece in box[number]) for number in self.moves)
        return self.allowance.total - cost, self.max_changes - changes

    def narrowed(self, box: Box) -> Box:
        """A box with the same allowed plans. Raises EmptyBox if it finds that there are none."""
        if not all(box.values()) or min(spare := self.spare(box)) < 0:
            raise EmptyBox(None)
        box = dict(box)
        for number in self.moves:
            if spare[1] == 0:
                box[number] = tuple(piece for piece in box[number] if piece.stays) or box[number]
            if number in self._watched:  # the others' costs matter only in a bound
                most = spare[0] + min(piece.cost for piece in box[number])
                box[number] = self.axes[number].affordable(box[number], most)
        for demand in self.demands:
            if not (found := demand.of(box)):
                raise EmptyBox(demand)
            if demand.follower is not None:
                box[demand.follower] = found
        return box

    def _add(self, axis: Dimension) -> int:
        number = min(map(self.names.index, axis.names))
        require(self.axis_of.keys().isdisjoint(axis.names), "a column is moved in two ways")
        self.axes[number] = axis
        self.axis_of |= dict.fromkeys(axis.names, number)
        return number

    def _demand(self, names: set[str], test: Callable[..., Any], *follower: int) -> None:
        """`test` is given the rows that are possible, and then the follower's pieces."""
        names = names.intersection(self.axis_of)
        reads = sorted({self.axis_of[name] for name in names})

        @cache
        def on_pieces(*pieces: Pieces) -> Any:
            rows = self._possible(names, dict(zip(reads, pieces, strict=False)))
            return test(rows, *pieces[len(reads) :])

        self.demands.append(Demand((*reads, *follower), on_pieces, *follower))

    def _possible(self, names: set[str], box: Box) -> Possible:
        rows = Possible(dict(self.row), {}, set())
        for name in names:
            facts, number = self.columns[name], self.axis_of[name]
            ends = {self.axes[number].values(end)[name] for one in box[number] for end in one[:2]}
            if self.row[name] not in ends:
                rows.changed.add(name)
            if len(ends) == 1:
                rows.row[name] = ends.pop()
            else:
                numbers = [end for end in ends if facts.is_known(end) or facts.is_infinite(end)]
                rows.open[name] = hull(map(facts.encoded, numbers), len(numbers) < len(ends))
        return rows

    def _add_formulas(self, case: Case) -> None:
        row, columns, unrounded = self.row, self.columns, unrounded_formulas(case, self.columns)
        rules = {columns.named(one.derive).name: one for one in case.actions.rules if one.derive}
        formulas = {name: Expression(r.formula or "", columns, row) for name, r in rules.items()}
        inputs = {name: {one.name for one in formula.columns} for name, formula in formulas.items()}
        for name in filter(rules.__contains__, TopologicalSorter(inputs).static_order()):
            facts, old, formula = columns[name], row[name], RangeReading(formulas[name])
            number = self._add(quantity(facts, row, sides_of(facts, row)))
            follow = partial(demands.derived_values, facts, old, rules[name], formula)
            self._demand(inputs[name], follow, number)
            if marks := demands.marks_of(facts, old):
                keeps = partial(demands.may_keep_limits, facts, old, unrounded.get(name), marks)
                self._demand({name, *inputs[name]}, keeps)

    def _add_requirements(self, case: Case) -> None:
        """A plan may not break a rule, nor go further against one that was broken already."""
        given = self.columns, self.row, unrounded_formulas(case, self.columns)
        for one in case.actions.rules:
            if one.require is None:
                continue
            rule = RangeReading(text := Expression(one.require, *given))
            when = None if one.when is None else RangeReading(Expression(one.when, *given))
            applied = applies(when.expression if when else None, self.row)
            for part in text.parts(text.root):
                allowed = text.breach(part, self.row)[1] * applied
                names = rule.names(part) | (when.names(when.expression.root) if when else set())
                self._demand(names, partial(demands.may_keep_rule, rule, when, part, allowed))

    def _protected_clocks(self, case: Case, policy: PolicyFile) -> set[str]:
        """Also those that a protected feature is derived from."""
        columns, time, protected = self.columns, case.actions.time, set()
        for name in policy.protected:
            with suppress(Wrong):  # neither the model nor a rule reads it
                protected.add(columns.named(name).name)
        formulas = {columns.named(r.derive).name: r.formula for r in case.actions.rules if r.derive}
        for name in filter(protected.__contains__, reversed(self.axis_of)):
            if formula := formulas.get(name):
                protected.update(one.name for one in Expression(formula, columns).columns)
        clocks = (*time.per_month, *time.per_year) if time else ()
        return protected & {columns.named(name).name for name in clocks}

    def _add_followers(self, computed: list[SavedComputed], policy: PolicyFile) -> None:
        found: list[tuple[set[str], Callable[..., Pieces], Pieces, Pieces]] = []
        for one in computed:
            reads = (line.split() for line in one.program)
            names = {self.names[int(words[1])] for words in reads if words[0] == "value"}
            ends = sorted([(one.low, one.high), *((float(e), float(e)) for e in one.infinities)])
            scorable = (_GAP,) * one.allows_missing + tuple(Piece(*pair) for pair in ends)
            follow = partial(demands.computed_values, one.program, [*self.columns.values()])
            found.append((names, follow, (_GAP, Piece(-math.inf, math.inf)), scorable))
        for entries, wanted in (policy.cutoffs, _ANY_TRUTH), (policy.declines, _ANY_TRUTH[:1]):
            for when in (RangeReading(PolicyCondition(one.when, self.columns)) for one in entries):
                follow = partial(demands.condition_values, when)
                found.append((when.names(when.expression.root), follow, _ANY_TRUTH, wanted))
        for number, (names, test, pieces, wanted) in enumerate(found, len(self.names)):
            for place, view in enumerate(self.views):
                view[number] = own = number + place * len(found) * bool(names & self.frozen)
                if own not in self.axes:
                    self.axes[own], self.wanted[own] = replace(FOLLOWER, pieces=pieces), wanted
                    self._demand(names - self.frozen if place else names, test, own)
