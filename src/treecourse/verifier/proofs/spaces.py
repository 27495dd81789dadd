"""A person's plans as the case describes them: the moves, the followers and the demands."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from graphlib import TopologicalSorter
from typing import Any

from treecourse.verifier.case_format import Case, PolicyFile
from treecourse.verifier.claims import Wrong, require
from treecourse.verifier.expressions import Expression, PolicyCondition
from treecourse.verifier.facts import Columns
from treecourse.verifier.plan_checks import applies, unrounded_formulas
from treecourse.verifier.proofs import demands
from treecourse.verifier.proofs.boxes import (
    FAILS,
    HOLDS,
    OPEN,
    Allowance,
    Box,
    Demand,
    Dimension,
    Piece,
    Pieces,
    PlanSpace,
)
from treecourse.verifier.proofs.formulas import Possible, RangeReading
from treecourse.verifier.proofs.layout import SavedComputed
from treecourse.verifier.proofs.limits import check_time
from treecourse.verifier.proofs.ranges import hull
from treecourse.verifier.proofs.variables import FOLLOWER, moves_of, quantity, sides_of

_GAP = Piece(math.nan, math.nan)
_ANY_TRUTH = tuple(Piece(position, position) for position in (FAILS, OPEN, HOLDS))


def plan_space(case: Case, computed: list[SavedComputed], allowance: Allowance | None) -> PlanSpace:
    """With no allowance, all the rows that the person may come back with."""
    return _SpaceReader(case, computed, allowance).space


class _SpaceReader:
    def __init__(
        self, case: Case, computed: list[SavedComputed], allowance: Allowance | None
    ) -> None:
        assert case.plan is not None
        options, columns = case.plan.options, Columns(case)
        columns.check_row(case.row)
        within = allowance or Allowance("changes", math.inf)
        self.space = space = PlanSpace(case.row, columns, list(columns), within)
        space.moves += map(self._add, moves_of(case, columns, within, as_recorded=not allowance))
        most = options.max_changes if allowance else None
        space.max_changes = len(space.moves) if most is None else most
        self._add_formulas(case)
        self._add_requirements(case)
        space.ruled = {number for demand in space.demands for number in demand.reads}
        policy = case.policy.file if case.policy else PolicyFile()
        space.frozen = self._protected_clocks(case, policy)
        space.views = [{} for _ in range(1 + bool(space.frozen))]
        self._add_followers(computed, policy)
        first = len(columns) + len(computed)
        space.segments = [[v[first + k] for k in range(len(policy.cutoffs))] for v in space.views]
        space.root = {number: axis.pieces for number, axis in space.axes.items()}
        space.root |= space.wanted if allowance else {}
        space.watched = {number for demand in space.demands for number in demand.reads}
        space.watched.update(space.moves if options.steady else ())

    def _add(self, axis: Dimension) -> int:
        number = min(map(self.space.names.index, axis.names))
        require(self.space.axis_of.keys().isdisjoint(axis.names), "a column is moved in two ways")
        self.space.axes[number] = axis
        self.space.axis_of |= dict.fromkeys(axis.names, number)
        return number

    def _demand(self, names: set[str], test: Callable[..., Any], *follower: int) -> None:
        """`test` is given the rows that are possible, and then the follower's pieces."""
        check_time()
        names = names.intersection(self.space.axis_of)
        reads = sorted({self.space.axis_of[name] for name in names})

        @cache
        def on_pieces(*pieces: Pieces) -> Any:
            check_time()
            rows = self._possible(names, dict(zip(reads, pieces, strict=False)))
            return test(rows, *pieces[len(reads) :])

        self.space.demands.append(Demand((*reads, *follower), on_pieces, *follower))

    def _possible(self, names: set[str], box: Box) -> Possible:
        rows = Possible(dict(self.space.row), {}, set())
        for name in names:
            facts, number = self.space.columns[name], self.space.axis_of[name]
            ends = {
                self.space.axes[number].values(end)[name] for one in box[number] for end in one[:2]
            }
            if self.space.row[name] not in ends:
                rows.changed.add(name)
            if len(ends) == 1:
                rows.row[name] = ends.pop()
            else:
                numbers = [end for end in ends if facts.is_known(end) or facts.is_infinite(end)]
                rows.open[name] = hull(map(facts.encoded, numbers), len(numbers) < len(ends))
        return rows

    def _add_formulas(self, case: Case) -> None:
        row, columns, unrounded = (
            self.space.row,
            self.space.columns,
            unrounded_formulas(case, self.space.columns),
        )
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
        given = self.space.columns, self.space.row, unrounded_formulas(case, self.space.columns)
        for one in case.actions.rules:
            if one.require is None:
                continue
            rule = RangeReading(text := Expression(one.require, *given))
            when = None if one.when is None else RangeReading(Expression(one.when, *given))
            applied = applies(when.expression if when else None, self.space.row)
            for part in text.parts(text.root):
                allowed = text.breach(part, self.space.row)[1] * applied
                names = rule.names(part) | (when.names(when.expression.root) if when else set())
                self._demand(names, partial(demands.may_keep_rule, rule, when, part, allowed))

    def _protected_clocks(self, case: Case, policy: PolicyFile) -> set[str]:
        """Also those that a protected feature is derived from."""
        columns, time, protected = self.space.columns, case.actions.time, set()
        for name in policy.protected:
            with suppress(Wrong):  # neither the model nor a rule reads it
                protected.add(columns.named(name).name)
        formulas = {columns.named(r.derive).name: r.formula for r in case.actions.rules if r.derive}
        for name in filter(protected.__contains__, reversed(self.space.axis_of)):
            if formula := formulas.get(name):
                protected.update(one.name for one in Expression(formula, columns).columns)
        clocks = (*time.per_month, *time.per_year) if time else ()
        return protected & {columns.named(name).name for name in clocks}

    def _add_followers(self, computed: list[SavedComputed], policy: PolicyFile) -> None:
        found: list[tuple[set[str], Callable[..., Pieces], Pieces, Pieces]] = []
        for one in computed:
            reads = (line.split() for line in one.program)
            names = {self.space.names[int(words[1])] for words in reads if words[0] == "value"}
            ends = sorted([(one.low, one.high), *((float(e), float(e)) for e in one.infinities)])
            scorable = (_GAP,) * one.allows_missing + tuple(Piece(*pair) for pair in ends)
            follow = partial(demands.computed_values, one.program, [*self.space.columns.values()])
            found.append((names, follow, (_GAP, Piece(-math.inf, math.inf)), scorable))
        for entries, wanted in (policy.cutoffs, _ANY_TRUTH), (policy.declines, _ANY_TRUTH[:1]):
            for when in (
                RangeReading(PolicyCondition(one.when, self.space.columns)) for one in entries
            ):
                follow = partial(demands.condition_values, when)
                found.append((when.names(when.expression.root), follow, _ANY_TRUTH, wanted))
        for number, (names, test, pieces, wanted) in enumerate(found, len(self.space.names)):
            for place, view in enumerate(self.space.views):
                view[number] = own = number + place * len(found) * bool(names & self.space.frozen)
                if own not in self.space.axes:
                    self.space.axes[own], self.space.wanted[own] = (
                        replace(FOLLOWER, pieces=pieces),
                        wanted,
                    )
                    self._demand(names - self.space.frozen if place else names, test, own)
