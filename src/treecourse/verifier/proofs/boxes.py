"""Boxes, which are sets of plans, and the reasoning that finds one to hold no allowed plan.

A box gives the positions left to each variable. Derived features, computed columns and the
policy's conditions are variables too, which *follow* the moves. Each variable has a number: that
of its first column, then come the computed columns, the segments and the knock-outs.
"""

import ast
import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, partial
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

from treecourse.verifier.arithmetic import FUNCTIONS
from treecourse.verifier.case_format import Case, Rule
from treecourse.verifier.claims import Wrong
from treecourse.verifier.expressions import Expression, PolicyCondition
from treecourse.verifier.facts import Columns, Facts
from treecourse.verifier.move_checks import check_derived
from treecourse.verifier.plan_checks import applies, unrounded_formulas
from treecourse.verifier.proofs.formulas import Possible, RangeReading, most_trace, run_program
from treecourse.verifier.proofs.layout import SavedComputed
from treecourse.verifier.proofs.ranges import Extent, hull, over, union
from treecourse.verifier.proofs.variables import (
    GAP,
    Allowance,
    Dimension,
    Piece,
    Pieces,
    moves_of,
    quantity,
    sides_of,
)

Box = dict[int, Pieces]

FAILS, OPEN, HOLDS = 0.0, 1.0, 2.0  # the positions of a policy's condition
_POSITIONS = {False: FAILS, None: OPEN, True: HOLDS}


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
    """One person's plans. For `witnesses`, the rows that they may end up at, declined or not."""

    def __init__(
        self,
        case: Case,
        computed: list[SavedComputed],
        allowance: Allowance,
        witnesses: bool = False,
    ) -> None:
        assert case.plan is not None
        self.row, self.columns, self.allowance = case.row, Columns(case), allowance
        self.columns.check_row(case.row)
        self.names, self.max_changes = list(self.columns), case.plan.options.max_changes
        self.axes: dict[int, Dimension] = {}
        self.axis_of: dict[str, int] = {}
        for axis in moves_of(case, self.columns, allowance, witnesses):
            self._add(axis)
        self.moves = list(self.axes)
        if witnesses or self.max_changes is None:
            self.max_changes = len(self.moves)
        self.demands: list[Demand] = []
        self._add_rules(case)
        self.ruled = {number for demand in self.demands for number in demand.reads}
        self.frozen = self._protected_clocks(case)
        policy = case.policy.file if case.policy else None
        conditions = [one.when for one in (*policy.cutoffs, *policy.declines)] if policy else []
        n_segments, n_raw = len(policy.cutoffs) if policy else 0, len(self.names)
        # By view, and then by the number that it has in the first: the variable that follows.
        self.views: list[dict[int, int]] = [{} for _ in range(1 + bool(self.frozen))]
        for number, one in enumerate([*computed, *conditions], n_raw):
            is_knock_out = number >= n_raw + len(computed) + n_segments
            self._add_follower(
                number, one, len(computed) + len(conditions), is_knock_out and not witnesses
            )
        first = n_raw + len(computed)
        self.segments = [[view[first + k] for k in range(n_segments)] for view in self.views]
        self.knock_outs = {
            view[first + k] for view in self.views for k in range(n_segments, len(conditions))
        }
        is_steady = bool(case.plan.options.steady)
        self._watched = {n for one in self.demands for n in one.reads} | set(self.moves * is_steady)

    @property
    def root(self) -> Box:
        return {number: axis.pieces for number, axis in self.axes.items()}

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
        return self.allowance.total - cost, (self.max_changes or 0) - changes

    def narrowed(self, box: Box) -> Box:
        """A box with the same allowed plans. Raises EmptyBox if it finds that there are none."""
        if not all(box.values()) or min(spare := self.spare(box)) < 0:
            raise EmptyBox(None)
        for demand in self.demands:
            if not demand.of(box):
                raise EmptyBox(demand)
        box = dict(box)
        for number in self.moves:
            if spare[1] == 0:
                box[number] = tuple(piece for piece in box[number] if piece.stays) or box[number]
            if number in self._watched:
                most = spare[0] + min(piece.cost for piece in box[number])
                box[number] = self.axes[number].affordable(box[number], most)
        for demand in self.demands:
            if not (found := demand.of(box)):
                raise EmptyBox(demand)
            if demand.follower is not None:
                box[demand.follower] = found
        return box

    def encoded(self, name: str, value: Any) -> float:
        """A value as the trees read it."""
        facts = self.columns[name]
        if value is None or not facts.is_text:
            return math.nan if value is None else float(value)
        return float(facts.codes.get(value, -1))

    def _add(self, axis: Dimension) -> int:
        number = min(map(self.names.index, axis.names))
        if any(name in self.axis_of for name in axis.names):
            raise Wrong(f"{self.names[number]!r} is moved in two ways")
        self.axes[number] = axis
        self.axis_of |= dict.fromkeys(axis.names, number)
        return number

    def _demand(
        self, names: Iterable[str], test: Callable[..., Any], follower: int | None = None
    ) -> None:
        """`test` is given the rows that are possible, and then the follower's pieces."""
        names = {name for name in names if name in self.axis_of}
        reads = sorted({self.axis_of[name] for name in names})

        def on_pieces(*pieces: Pieces) -> Any:
            return test(
                self._possible(names, dict(zip(reads, pieces, strict=False))), *pieces[len(reads) :]
            )

        last = [] if follower is None else [follower]
        self.demands.append(Demand((*reads, *last), cache(on_pieces), follower))

    def _possible(self, names: set[str], box: Box) -> Possible:
        rows = Possible(dict(self.row), {}, set())
        for name in names:
            facts, axis = self.columns[name], self.axes[self.axis_of[name]]
            pieces = box[self.axis_of[name]]
            ends = {axis.values(end)[name] for piece in pieces for end in (piece.low, piece.high)}
            rows.changed.update([name] * (self.row[name] not in ends))
            if len(ends) == 1:
                rows.row[name] = ends.pop()
            else:
                numbers = [end for end in ends if facts.is_known(end) or facts.is_infinite(end)]
                rows.open[name] = hull(
                    (self.encoded(name, n) for n in numbers), len(numbers) < len(ends)
                )
        return rows

    def _add_rules(self, case: Case) -> None:
        row, columns, unrounded = self.row, self.columns, unrounded_formulas(case, self.columns)
        rules = {
            columns.named(rule.derive).name: rule for rule in case.actions.rules if rule.derive
        }
        formulas = {
            name: Expression(rule.formula or "", columns, row) for name, rule in rules.items()
        }
        inputs = {name: {one.name for one in formula.columns} for name, formula in formulas.items()}
        for name in filter(rules.__contains__, TopologicalSorter(inputs).static_order()):
            facts = columns[name]
            number = self._add(quantity(facts, row, sides_of(facts, row)))
            follow = partial(
                self._derived, facts, rules[name], RangeReading(formulas[name]), inputs[name]
            )
            self._demand(inputs[name], follow, number)
            if marks := _marks(facts, row[name]):
                keeps = partial(self._may_keep_limits, facts, unrounded.get(name), marks)
                self._demand({name, *inputs[name]}, keeps)
        for rule in case.actions.rules:
            if rule.require is not None:
                self._add_requirement(
                    *(
                        t and RangeReading(Expression(t, columns, row, unrounded))
                        for t in (rule.require, rule.when)
                    )
                )

    def _add_requirement(self, rule: Any, when: Any) -> None:
        """A plan may not break a rule, nor go further against one that was broken already."""

        def may_hold(part: ast.expr, allowed: float, rows: Possible) -> bool:
            if when and when.truths(when.expression.root, rows, False, False) != {True}:
                return True
            return bool(rule.least_breach(part, rows) <= allowed)

        applied = applies(when and when.expression, self.row)
        for part in rule.expression.parts(rule.expression.root):
            allowed = rule.expression.breach(part, self.row)[1] * applied
            names = rule.names(part) | (when.names(when.expression.root) if when else set())
            self._demand(names, partial(may_hold, part, allowed))

    def _derived(
        self,
        facts: Facts,
        rule: Rule,
        formula: RangeReading,
        inputs: set[str],
        rows: Possible,
        pieces: Pieces,
    ) -> Pieces:
        """It keeps its value unless an input changes, and also where the formula meets a gap."""
        old, axis = self.row[facts.name], self.axes[self.axis_of[facts.name]]
        may_change = rows.changed or rows.open
        value = formula.number(formula.expression.root, rows) if may_change else Extent()
        may_stay = not rows.changed or value.gap
        may_stay |= value.nan and old is None and formula.expression.reads_gaps
        held = [
            rows.open.get(name) or hull([self.encoded(name, rows.row[name])]) for name in inputs
        ]
        if any(one.holds(end) for one in held for end in (-math.inf, math.inf)):
            may_stay |= value.nan or value.holds(-math.inf) or value.holds(math.inf)
        if rule.decimals is not None:
            value = over(partial(_rounded, rule.decimals), value)
        may_stay |= value.holds(self.encoded(facts.name, old))
        inside = [piece for piece in axis.within(pieces, value.low, value.high) if not piece.stays]
        inside += [piece for piece in pieces if piece.stays and may_stay]
        return tuple(sorted(inside, key=lambda piece: (not math.isnan(piece.low), piece.low)))

    def _may_keep_limits(
        self, facts: Facts, formula: Expression | None, marks: list[float], rows: Possible
    ) -> bool:
        """A derived feature's own limits, whose verdict is the same all between two marks."""
        if facts.name not in rows.changed:
            return True
        held = rows.open.get(facts.name) or hull([facts.number(rows.row[facts.name])])
        trace = 0.0
        if rows.open:
            near = (most_trace(formula, rows) if formula else 0.0) + 1e-13 * max(map(abs, marks))
            if any(held.low - near <= mark <= held.high + near for mark in marks):
                return True
        elif formula:
            trace = formula.trace(rows.row)
        try:
            check_derived(facts, self.row[facts.name], held.low, trace)
        except Wrong:
            return held.low < held.high and not facts.is_known(held.low)
        return True

    def _protected_clocks(self, case: Case) -> set[str]:
        """No plan may count on these, so it must also pass in a second view, where they stand."""
        names, time = set(), case.actions.time
        for name in case.policy.file.protected if case.policy and time else ():
            with suppress(Wrong):  # neither the model nor a rule reads it
                names.add(self.columns.named(name).name)
        for rule in case.actions.rules * len(case.actions.rules) * bool(names):
            if rule.derive and self.columns.named(rule.derive).name in names:
                names.update(
                    one.name for one in Expression(rule.formula or "", self.columns).columns
                )
        clocks = (*time.per_month, *time.per_year) if time else ()
        return names & {self.columns.named(name).name for name in clocks}

    def _add_follower(
        self, number: int, one: SavedComputed | str, count: int, must_fail: bool
    ) -> None:
        pieces: Pieces
        if isinstance(one, str):
            condition = RangeReading(PolicyCondition(one, self.columns))
            names, follow = (
                condition.names(condition.expression.root),
                partial(_truths_of, condition),
            )
            pieces = tuple(Piece(at, at) for at in ([FAILS] if must_fail else [FAILS, OPEN, HOLDS]))
        else:
            names = {
                self.names[int(line.split()[1])]
                for line in one.program
                if line.split()[0] == "value"
            }
            follow = partial(self._computed, one.program)
            ends = sorted(
                [(float(end), float(end)) for end in one.infinities] + [(one.low, one.high)]
            )
            pieces = (GAP,) * one.allows_missing + tuple(Piece(*pair) for pair in ends)
        for place, view in enumerate(self.views):
            view[number] = own = number + place * count * bool(names & self.frozen)
            if own not in self.axes:
                self.axes[own] = Dimension((), math.nan, lambda position: {}, pieces)
                self._demand(names - self.frozen if place else names, follow, own)

    def _computed(self, program: list[str], rows: Possible, pieces: Pieces) -> Pieces:
        def read(column: int) -> Extent:
            name = self.names[column]
            held, own = rows.open.get(name), hull([self.encoded(name, rows.row[name])])
            return own if held is None else union([held._replace(gap=False), *[own] * held.gap])

        value = run_program(program, read)
        gaps = [piece for piece in pieces if math.isnan(piece.low) and value.nan]
        return (*gaps, *Dimension((), math.nan, dict).within(pieces, value.low, value.high))


def _truths_of(condition: RangeReading, rows: Possible, pieces: Pieces) -> Pieces:
    truths = condition.truths(condition.expression.root, rows, False, True)
    return tuple(piece for piece in pieces if piece.low in map(_POSITIONS.get, truths))


def _rounded(decimals: int, value: float) -> float:
    scale, whole = 10.0 ** abs(decimals), FUNCTIONS["round", 1]
    return whole(value * scale) / scale if decimals >= 0 else whole(value / scale) * scale


def _marks(facts: Facts, old: Any) -> list[float]:
    """The values at which a derived feature's limits can change their verdict, if it has any."""
    declared, own = facts.declared, facts.number(old) if facts.is_known(old) else 0.0
    percent = declared.max_change_percent
    reaches = declared.min_change, declared.max_change, percent and percent / 100 * abs(own)
    marks = [own + way * reach for reach in reaches if reach is not None for way in (-1, 1)]
    listed = (declared.allowed, declared.levels, *(declared.transitions or {}).values())
    ends = [declared.min, declared.max, *(facts.find_level(x) for one in listed for x in one or ())]
    marks += (end for end in ends if isinstance(end, float))
    has_lists = declared.allowed is not None or declared.transitions is not None
    return [own, *marks] if marks or has_lists else []
