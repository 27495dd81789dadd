"""What a rule, a formula or a computed column can come to over many rows.

Each answer holds everything that can happen, and perhaps more. A part that reads only settled
columns goes by the reading that checks a plan, so for one row the answer is exact.
"""

import ast
import math
from bisect import bisect_left
from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

from treecourse.verifier.case_format import Row
from treecourse.verifier.claims import Wrong, require
from treecourse.verifier.expressions import (
    ROUNDING,
    TINY,
    WORST,
    Expression,
    NotAQuantity,
    PolicyCondition,
    tests_for_a_gap,
)
from treecourse.verifier.facts import Facts
from treecourse.verifier.proofs.ranges import OPERATIONS, Extent, hull, operate, over, union

Truths = set[bool | None]  # None where a gap leaves a condition open

_NAMES: dict[type, str] = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply"}
_NAMES |= {ast.Div: "divide", ast.Pow: "power"}
_ARITY = dict(OPERATIONS.keys())


class Possible(NamedTuple):
    """Many rows: `row` holds the settled columns, and `open` the quantities in the others."""

    row: Row
    open: dict[str, Extent]
    changed: set[str]  # the columns that cannot hold the person's own value


class RangeReading:
    def __init__(self, expression: Expression) -> None:
        self.expression, self._is_exact = expression, isinstance(expression, PolicyCondition)
        self._names: dict[ast.expr, set[str]] = {}

    def names(self, node: ast.expr) -> set[str]:
        """The columns that it reads, with those behind a derived one whose rounding counts."""
        if node not in self._names:
            found = {facts.name for facts in self.expression.columns_in(node)}
            formulas = filter(None, map(self.expression.formulas.get, found))
            self._names[node] = found | {facts.name for one in formulas for facts in one.columns}
        return self._names[node]

    def is_settled(self, node: ast.expr, rows: Possible) -> bool:
        return self.names(node).isdisjoint(rows.open)

    def number(self, node: ast.expr, rows: Possible) -> Extent:
        if isinstance(facts := self.expression.atom(node), Facts) and facts.name in rows.open:
            return rows.open[facts.name]
        if isinstance(node, ast.Name) or self.is_settled(node, rows):
            try:
                return hull([self.expression.number(node, rows.row)])
            except NotAQuantity:
                return Extent(gap=True)
        match node:
            case ast.UnaryOp(ast.USub(), operand):
                return over(lambda value: 0.0 - value, self.number(operand, rows))
            case ast.BinOp(left, sign, right) if type(sign) in _NAMES:
                sides = self.number(left, rows), self.number(right, rows)
                return operate(_NAMES[type(sign)], *sides)
            case ast.Call(ast.Name(name), given) if (name, len(given)) in OPERATIONS:
                return operate(name, *(self.number(one, rows) for one in given))
            case ast.Call(ast.Name("choose"), [condition, then, otherwise]):
                truths = self.truths(condition, rows, exact=True, lazy=True)
                taken = (then if truth else otherwise for truth in truths - {None})
                return union([Extent(gap=None in truths), *(self.number(n, rows) for n in taken)])
            case ast.Call(ast.Name("default"), [wanted, otherwise]):
                first = self.number(wanted, rows)
                second = self.number(otherwise, rows) if first.nan or first.gap else Extent()
                return union([Extent(first.low, first.high), second])
            case ast.Call(ast.Name("lookup"), [key, ast.Dict(levels, values), otherwise]):
                held, atoms = (
                    self.number(key, rows),
                    [n and self.expression.atom(n) for n in levels],
                )
                is_text = any(one.is_text for one in self.expression.columns_in(key))
                taken = (
                    value
                    for level, value in zip(atoms, values, strict=True)
                    if is_text or held.gap or not isinstance(level, float) or held.holds(level)
                )
                return union(self.number(one, rows) for one in (otherwise, *taken))
            case ast.Call(ast.Name("bands"), [subject, ast.List(edges), ast.List(values)]):
                held = self.number(subject, rows)
                cuts = [self.expression.number(edge, rows.row) for edge in edges]
                require(not any(map(self.names, edges)), "the edges of bands are not numbers")
                inside = values[bisect_left(cuts, held.low) : bisect_left(cuts, held.high) + 1]
                rest = Extent(nan=held.nan, gap=held.gap)
                return union([rest, *(self.number(one, rows) for one in inside)])
        raise Wrong("an expression cannot be read")

    def truths(self, node: ast.expr, rows: Possible, exact: bool, lazy: bool) -> Truths:
        if self.is_settled(node, rows):
            return _truth_of(self.expression.is_true, node, rows.row, exact, lazy)
        match node:
            case ast.BoolOp(sign, parts):
                lazy = lazy or tests_for_a_gap(node)
                each = [self.truths(part, rows, exact, lazy) for part in parts]
                return _joined(each, isinstance(sign, ast.And), lazy)
            case ast.UnaryOp(ast.Not(), operand):
                return _negated(self.truths(operand, rows, exact, lazy))
            case ast.Call(ast.Name("missing"), [subject]):
                held = self.number(subject, rows)
                return _either(held.nan or held.gap, held.low <= held.high)
            case ast.Compare(subject, [ast.In() | ast.NotIn() as within], [ast.List(choices)]):
                each = [self._compared(subject, ast.Eq, one, rows, exact) for one in choices]
                found = _joined(each, False, lazy)
                return found if isinstance(within, ast.In) else _negated(found)
            case ast.Compare(first, signs, others):
                links = zip(pairwise([first, *others]), map(type, signs), strict=True)
                each = [self._compared(a, kind, b, rows, exact) for (a, b), kind in links]
                return _joined(each, True, lazy)
        raise Wrong("a condition cannot be read")

    def least_breach(self, part: ast.expr, rows: Possible) -> float:
        """For one of the parts that `and` joins in a rule."""
        if self.is_settled(part, rows):
            return self.expression.breach(part, rows.row)[0]
        if not (isinstance(part, ast.Compare) and self.expression.has_size(part, rows.row)):
            return float(self.truths(part, rows, False, False) == {False})
        left, right = part.left, part.comparators[0]
        excess = self._excess(left, type(part.ops[0]), right, rows)
        if excess.gap or excess.low <= 0:
            return 0.0
        return max(min(excess.low, WORST) - self._rounding(left, right, rows), 0.0)

    def size(self, node: ast.expr, rows: Possible) -> float:
        """At least the size of the terms, which rounding is measured against."""
        held = self.number(node, rows)
        sizes = [max(-held.low, held.high, 0.0)]
        match node:
            case ast.BinOp(left, ast.Div(), right):
                divisor = operate("abs", self.number(right, rows)).low
                sizes.append(self.size(left, rows) / divisor if divisor else math.inf)
            case ast.BinOp(left, ast.Mult(), right):
                sizes.append(self.size(left, rows) * self.size(right, rows))
            case ast.BinOp(left, ast.Add() | ast.Sub(), right):
                sizes.append(self.size(left, rows) + self.size(right, rows))
            case ast.UnaryOp(_, operand):
                sizes.append(self.size(operand, rows))
            case ast.Call(ast.Name("abs" | "min" | "max" | "clip" | "default"), given):
                sizes += (self.size(one, rows) for one in given)
            case ast.Call(ast.Name("choose"), given):
                sizes += (self.size(one, rows) for one in given[1:])
        return math.inf if held.nan or any(map(math.isnan, sizes)) else max(sizes)

    def _compared(
        self, left: ast.expr, sign: type, right: ast.expr, rows: Possible, exact: bool
    ) -> Truths:
        if sign is ast.NotEq:
            return _negated(self._compared(left, ast.Eq, right, rows, exact))
        if self.is_settled(left, rows) and self.is_settled(right, rows):
            return _truth_of(self.expression.compare, left, sign, right, rows.row, exact)
        if self.expression.is_on_cells(left, sign, right, rows.row):
            return {True, False, None}
        excess, is_exact = self._excess(left, sign, right, rows), exact or self._is_exact
        if excess.nan or (excess.gap and sign is ast.Eq):  # as with infinities, or a special code
            return {True, False, None}
        if is_exact and sign in (ast.Lt, ast.Gt):
            found = _either(excess.low < 0, excess.high >= 0)
        elif is_exact:
            found = _either(excess.low <= 0, excess.high > 0)
        else:
            rounding = self._rounding(left, right, rows)
            may_fail = excess.high > (-rounding if sign in (ast.Lt, ast.Gt) else 0)
            found = _either(excess.low <= rounding, may_fail)
        return found | {None} if excess.gap else found

    def _excess(self, left: ast.expr, sign: type, right: ast.expr, rows: Possible) -> Extent:
        """How far the sides are on the wrong side of a tie."""
        sides = (right, left) if sign in (ast.Gt, ast.GtE) else (left, right)
        lead = operate("subtract", *(self.number(side, rows) for side in sides))
        return operate("abs", lead) if sign is ast.Eq else lead

    def _rounding(self, left: ast.expr, right: ast.expr, rows: Possible) -> float:
        """At least what a comparison allows for rounding, and for a derived column's trace."""
        size = self.size(left, rows) + self.size(right, rows)
        for atom in map(self.expression.atom, (left, right)):
            if isinstance(atom, Facts) and (formula := self.expression.formulas.get(atom.name)):
                size += most_trace(formula, rows) / ROUNDING
        return 1.01 * ROUNDING * size + TINY


def most_trace(formula: Expression, rows: Possible) -> float:
    if formula.is_plain or not formula.has_sum(formula.root):
        return formula.trace(rows.row)  # which then does not depend on the row
    return ROUNDING * RangeReading(formula).size(formula.root, rows)


def run_program(program: list[str], read: Callable[[int], Extent]) -> Extent:
    """A computed column. `read` gives a raw column as the trees read it."""
    stack: list[Extent] = []
    for name, *numbers in (line.split() for line in program):
        table = list(map(float, numbers))
        if name == "constant":
            stack.append(hull(table[:1]))
        elif name == "value":
            stack.append(read(int(numbers[0])))
        elif name == "band":
            edges = sorted(table)
            stack.append(over(lambda x, e=edges: x if x != x else bisect_left(e, x), stack.pop()))
        elif name == "lookup":
            stack.append(_looked_up([stack.pop() for _ in range(int(table[0]))][::-1], table[1:]))
        else:
            stack.append(operate(name, *[stack.pop() for _ in range(_ARITY[name])][::-1]))
    return stack.pop()


def _looked_up(keys: list[Extent], table: list[float]) -> Extent:
    """The table is a default, then each entry's keys and value. Keys are rounded down."""
    keys, width = [operate("floor", key) for key in keys], len(keys) + 1
    entries = {
        tuple(table[at : at + width - 1]): table[at + width - 1]
        for at in range(1, len(table), width)
    }
    found = [value for key, value in entries.items() if all(map(Extent.holds, keys, key))]
    require(all(one % 1 == 0 for key in entries for one in key), "a lookup's keys are not whole")
    n_keys = math.prod(key.high - key.low + 1 for key in keys)
    is_covered = len(found) == n_keys and not any(key.nan for key in keys)
    return hull(found if is_covered else [*found, table[0]])


def _truth_of(test: Callable[..., bool], *arguments: object) -> Truths:
    try:
        return {test(*arguments)}
    except NotAQuantity:
        return {None}


def _either(may_hold: bool, may_fail: bool) -> Truths:
    return {truth for truth, may in ((True, may_hold), (False, may_fail)) if may}


def _negated(truths: Truths) -> Truths:
    return {None if truth is None else not truth for truth in truths}


def _joined(parts: list[Truths], needs_all: bool, lazy: bool) -> Truths:
    def both(a: bool | None, b: bool | None) -> bool | None:
        is_settled = (not needs_all) in (a, b)
        return None if None in (a, b) and not (lazy and is_settled) else is_settled != needs_all

    return reduce(lambda left, right: {both(a, b) for a in left for b in right}, parts, {needs_all})
