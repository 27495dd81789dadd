"""Working out rules and formulas for one row.

Every name and literal is swapped for a placeholder, Python's parser gives the tree, and the tree is
walked here. Nothing is run.
"""

import ast
import math
import operator
import re
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

from treecourse.verifier.arithmetic import FUNCTIONS, divide, power
from treecourse.verifier.case_format import Level, Row
from treecourse.verifier.claims import Wrong, require
from treecourse.verifier.facts import Columns, Facts

_MAX_PIECES = 500
ROUNDING = 4e-15  # of the row's own terms
TINY = 1e-280
WORST = 1e300  # the breach of a comparison that is undefined, or fails by infinity
_CALL = "(?:{})\\s*\\(".format(
    "|".join([*(name for name, _ in FUNCTIONS), "if|default|missing|lookup|bands|before"])
)
_PIECE = re.compile(
    r"""`[^`]+`|"[^"]*"|'[^']*'|(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?!\w)"""
    rf"|{_CALL}|\w+(?:\.\w+)*|[<>=!]=|\*\*|\S"
)
_SYNTAX = re.compile(rf"and|or|not|in|{_CALL}|[<>=!]=|\*\*|[-+*/<>(),:{{}}\[\]]")
_NUMBER = re.compile(r"(\d+(_\d+)*\.?\d*|\.\d+)([eE][-+]?\d+)?")
_MIRROR: dict[type, type] = {ast.Lt: ast.Gt, ast.LtE: ast.GtE, ast.Gt: ast.Lt, ast.GtE: ast.LtE}
_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: divide,
    ast.Pow: power,
    ast.Eq: operator.eq,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


class NotAQuantity(Exception):
    """An expression does arithmetic on a missing or special value."""


class Expression:
    """`before` is the row before the plan. `formulas` are those whose rounding can leave a trace,
    by the column that they derive."""

    def __init__(
        self,
        text: str,
        columns: Columns,
        before: Row | None = None,
        formulas: Mapping[str, "Expression"] | None = None,
    ) -> None:
        self._before, self.formulas = before, formulas or {}
        self._unreadable = Wrong(f"the expression {text!r:.100} cannot be read")
        self._atoms: dict[str, Facts | Level] = {}
        pieces = _PIECE.findall(text)
        require(len(pieces) <= _MAX_PIECES, "an expression is too long")
        source = " ".join(self._placeholder(piece, columns) for piece in pieces)
        try:
            self.root = ast.parse(source, mode="eval").body
        except (SyntaxError, RecursionError, MemoryError):
            raise self._unreadable from None
        calls = [node for node in ast.walk(self.root) if isinstance(node, ast.Call)]
        self._functions = {getattr(call.func, "id", "") for call in calls}

    @property
    def columns(self) -> list[Facts]:
        return self.columns_in(self.root)

    def columns_in(self, part: ast.expr) -> list[Facts]:
        """Those read after the plan."""
        nodes = list(ast.walk(part))
        earlier = {arg for node in nodes if _is_call(node, "before") for arg in ast.walk(node)}
        atoms = (self.atom(n) for n in nodes if isinstance(n, ast.Name) and n not in earlier)
        return [atom for atom in atoms if isinstance(atom, Facts)]

    @property
    def reads_gaps(self) -> bool:
        return bool(self._functions & {"choose", "default", "lookup", "before"})

    @cached_property
    def is_plain(self) -> bool:
        """Whether it has no divisor and no branch."""
        signs = {type(node) for node in ast.walk(self.root)}
        return self._functions <= {"abs", "min", "max", "clip"} and not signs & {ast.Div, ast.Pow}

    def value(self, row: Row) -> float:
        return self.number(self.root, row)

    def trace(self, row: Row) -> float:
        """What rounding can leave of a formula's terms: the person's own, or this row's where a
        divisor or a branch can change their scale."""
        if self.is_plain:
            row = self._before or row
        try:
            size = self._size(self.root, row) if self.has_sum(self.root) else 0.0
        except NotAQuantity:
            return 0.0
        return ROUNDING * size if math.isfinite(size) else 0.0

    def holds(self, row: Row) -> bool:
        return self.is_true(self.root, row)

    def breach(self, part: ast.expr, row: Row) -> tuple[float, float]:
        """For a part that `and` joins: the least and the most that the row fails it by."""
        try:
            if isinstance(part, ast.Compare) and self.has_size(part, row):
                return self._shortfall(part.left, type(part.ops[0]), part.comparators[0], row)
            broken = float(not self.is_true(part, row))
        except NotAQuantity:
            broken = 0.0
        return broken, broken

    def has_size(self, part: ast.Compare, row: Row) -> bool:
        """Whether it can fail by more or by less."""
        left, sign, right = part.left, type(part.ops[0]), part.comparators[0]
        return sign in (ast.Eq, *_MIRROR) and not self.is_on_cells(left, sign, right, row)

    def _placeholder(self, piece: str, columns: Columns) -> str:
        if _SYNTAX.fullmatch(piece):
            return "choose(" if piece.startswith("if") else piece
        name = f"atom{len(self._atoms)}"
        if piece[0] in "\"'":
            self._atoms[name] = piece[1:-1]
        elif piece.lower() in ("true", "false"):
            self._atoms[name] = float(piece.lower() == "true")
        else:
            is_number = _NUMBER.fullmatch(piece)
            self._atoms[name] = float(piece) if is_number else columns.named(piece.strip("`"))
        return name

    def atom(self, node: ast.expr) -> Facts | Level | None:
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            operand = self.atom(node.operand)
            return -operand if isinstance(operand, float) else None
        return self._atoms.get(node.id) if isinstance(node, ast.Name) else None

    def _cell(self, node: ast.expr, row: Row) -> tuple[Facts, Level | None] | None:
        """For a name, or `before` of one: its column, and what that holds."""
        match node:
            case ast.Call(ast.Name("before"), [ast.Name() as name]) if self._before is not None:
                node, row = name, self._before
        atom = self.atom(node)
        return (atom, row[atom.name]) if isinstance(atom, Facts) else None

    def parts(self, node: ast.expr) -> list[ast.expr]:
        if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
            return [part for operand in node.values for part in self.parts(operand)]
        if isinstance(node, ast.Compare):
            links = zip(pairwise([node.left, *node.comparators]), node.ops, strict=True)
            return [ast.Compare(left, [sign], [right]) for (left, right), sign in links]
        return [node]

    def is_true(self, node: ast.expr, row: Row, exact: bool = False, lazy: bool = False) -> bool:
        """Where it is `lazy`, one part can settle `and` or `or` although another reads a gap."""
        match node:
            case ast.BoolOp(sign, parts):
                lazy = lazy or tests_for_a_gap(node)
                tests = [partial(self.is_true, part, row, exact, lazy) for part in parts]
                return _joined(tests, isinstance(sign, ast.And), lazy)
            case ast.UnaryOp(ast.Not(), operand):
                return not self.is_true(operand, row, exact, lazy)
            case ast.Call(ast.Name("missing"), [subject]):
                if cell := self._cell(subject, row):
                    return _is_gap(*cell)
                return math.isnan(self._number_or_nan(subject, row))
            case ast.Compare(subject, [ast.In() | ast.NotIn() as within], [ast.List(choices)]):
                tests = [partial(self.compare, subject, ast.Eq, c, row, exact) for c in choices]
                return _joined(tests, False, lazy) == isinstance(within, ast.In)
            case ast.Compare(first, signs, others):
                links = zip(pairwise([first, *others]), map(type, signs), strict=True)
                tests = [partial(self.compare, a, kind, b, row, exact) for (a, b), kind in links]
                return _joined(tests, True, lazy)
        raise self._unreadable

    def compare(self, left: ast.expr, sign: type, right: ast.expr, row: Row, exact: bool) -> bool:
        if sign is ast.NotEq:
            return not self.compare(left, ast.Eq, right, row, exact)
        if sign not in _OPERATORS:
            raise self._unreadable
        cell, other, level = self._cell(left, row), self._cell(right, row), self.atom(right)
        if other and not cell:
            return self.compare(right, _MIRROR.get(sign, sign), left, row, exact)
        is_on_cells = self.is_on_cells(left, sign, right, row)
        if cell and isinstance(level, str | float) and (sign is ast.Eq or is_on_cells):
            return cell[1] in _levels_that(cell[0], sign, cell[0].level(level))
        if cell and other and is_on_cells and cell[0] is other[0]:
            return _compare_then_and_now(cell[0], cell[1], sign, other[1])
        if exact:
            return bool(_OPERATORS[sign](self.number(left, row), self.number(right, row)))
        return self._shortfall(left, sign, right, row) == (0, 0)

    def is_on_cells(self, left: ast.expr, sign: type, right: ast.expr, row: Row) -> bool:
        """Whether the sides are read as they stand: text, or a test for any change."""
        read = [cell[0] for side in (left, right) if (cell := self._cell(side, row))]
        is_then_and_now = len(read) == 2 and read[0] is read[1] and type(left) is not type(right)
        has_text = any(isinstance(self.atom(side), str) for side in (left, right))
        return has_text or any(one.is_text for one in read) or (is_then_and_now and sign is ast.Eq)

    def _shortfall(
        self, left: ast.expr, sign: type, right: ast.expr, row: Row
    ) -> tuple[float, float]:
        lead = self.number(left, row) - self.number(right, row)
        for atom in map(self.atom, (left, right)):
            formula = self.formulas.get(atom.name) if isinstance(atom, Facts) else None
            if formula and abs(lead) < formula.trace(row):
                lead = 0.0
        size = self._size(left, row) + self._size(right, row)
        rounding = ROUNDING * (size if size < WORST else WORST) + TINY
        excess = abs(lead) if sign is ast.Eq else lead if sign in (ast.Lt, ast.LtE) else -lead
        excess = excess if excess < WORST else WORST
        if excess <= (-rounding if sign in (ast.Lt, ast.Gt) else rounding):
            return 0.0, 0.0
        return max(excess - rounding, TINY), max(excess + rounding, TINY)

    def number(self, node: ast.expr, row: Row) -> float:
        if isinstance(atom := self.atom(node), float):
            return atom
        if cell := self._cell(node, row):
            if _is_gap(*cell):
                raise NotAQuantity
            return _as_number(*cell)
        match node:
            case ast.UnaryOp(ast.USub(), operand):
                return 0.0 - self.number(operand, row)
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](self.number(left, row), self.number(right, row))
            case ast.Call(ast.Name(name), given) if (name, len(given)) in FUNCTIONS:
                return FUNCTIONS[name, len(given)](*(self.number(one, row) for one in given))
            case ast.Call(ast.Name("lookup"), [key, ast.Dict(levels, values), otherwise]):
                place = self._place_of(key, levels, row)
                return self.number(otherwise if place is None else values[place], row)
            case ast.Call(ast.Name("bands"), [subject, ast.List(edges), ast.List(values)]):
                if len(values) != len(edges) + 1:
                    raise self._unreadable
                number = self.number(subject, row)
                place = bisect_left([self.number(edge, row) for edge in edges], number)
                return number if math.isnan(number) else self.number(values[place], row)
            case ast.Call(ast.Name("default"), [wanted, otherwise]):
                number = self._number_or_nan(wanted, row)
                return self.number(otherwise, row) if math.isnan(number) else number
        return self.number(self._branch(node, row), row)

    def _number_or_nan(self, node: ast.expr, row: Row) -> float:
        try:
            return self.number(node, row)
        except NotAQuantity:
            return math.nan

    def _branch(self, node: ast.expr, row: Row) -> ast.expr:
        match node:
            case ast.Call(ast.Name("choose"), [condition, then, otherwise]):
                return then if self.is_true(condition, row, exact=True, lazy=True) else otherwise
            case ast.Call(ast.Name("default"), [wanted, otherwise]):
                return otherwise if math.isnan(self._number_or_nan(wanted, row)) else wanted
        raise self._unreadable

    def _place_of(self, key: ast.expr, levels: Sequence[ast.expr | None], row: Row) -> int | None:
        cell = self._cell(key, row)
        held = cell[1] if cell else self._number_or_nan(key, row)
        for place, node in enumerate(levels):
            level = node and self.atom(node)
            if not isinstance(level, str | float):
                raise self._unreadable
            if held == (cell[0].level(level) if cell else level):
                return place
        return None

    def has_sum(self, node: ast.expr) -> bool:
        """Whether terms can cancel on the way to its value."""
        match node:
            case ast.BinOp(_, ast.Add() | ast.Sub()) | ast.UnaryOp(ast.USub()):
                return self.atom(node) is None
            case ast.BinOp(left, ast.Mult() | ast.Div() as sign, right):
                return self.has_sum(left) or (isinstance(sign, ast.Mult) and self.has_sum(right))
            case ast.Call(ast.Name("abs" | "min" | "max" | "clip" | "default" | "choose"), given):
                return any(map(self.has_sum, given))
        return False

    def _size(self, node: ast.expr, row: Row) -> float:
        """How large a value's terms are before any cancel, which rounding is measured against."""
        value = self.number(node, row)
        match node:
            case ast.BinOp(left, ast.Div(), right):
                return divide(self._size(left, row), abs(self.number(right, row)))
            case ast.BinOp(left, ast.Mult(), right):
                return self._size(left, row) * self._size(right, row)
            case ast.BinOp(left, ast.Add() | ast.Sub(), right):
                return self._size(left, row) + self._size(right, row)
            case ast.UnaryOp(_, operand):
                return self._size(operand, row)
            case ast.Call(ast.Name("default" | "choose")):
                return self._size(self._branch(node, row), row)
            case ast.Call(ast.Name("abs" | "min" | "max" | "clip"), given):
                taken = [one for one in given if abs(self.number(one, row)) == abs(value)]
                return max((self._size(one, row) for one in taken), default=0.0)
        return abs(value)


class PolicyCondition(Expression):
    """Unlike in a rule, a gap leaves every comparison open, also one with a level."""

    def truth(self, row: Row) -> bool | None:
        try:
            return self.is_true(self.root, row, lazy=True)
        except NotAQuantity:
            return None

    def compare(self, left: ast.expr, sign: type, right: ast.expr, row: Row, exact: bool) -> bool:
        if not exact:  # it is exact only inside a formula's `if`, which has its own rules
            for side, other in ((left, right), (right, left)):
                if self._is_open(side, sign, other, row):
                    raise NotAQuantity
        return super().compare(left, sign, right, row, True)

    def _is_open(self, side: ast.expr, sign: type, other: ast.expr, row: Row) -> bool:
        cell, level = self._cell(side, row), self.atom(other)
        if cell is None:
            return not isinstance(self.atom(side), str) and math.isnan(self.number(side, row))
        (facts, value), is_equality = cell, sign in (ast.Eq, ast.NotEq)
        if is_equality and isinstance(level, str | float) and facts.level(level) in facts.special:
            return value is None
        is_unranked = facts.is_text and not is_equality and value not in (facts.order or ())
        return value is None or value in facts.special or is_unranked


def _is_call(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "id", "") == name


def tests_for_a_gap(node: ast.expr) -> bool:
    match node:
        case ast.BoolOp(_, parts):
            return any(map(tests_for_a_gap, parts))
        case ast.UnaryOp(ast.Not(), operand):
            return tests_for_a_gap(operand)
    return _is_call(node, "missing")


def _joined(tests: Sequence[Callable[[], bool]], needs_all: bool, lazy: bool) -> bool:
    truths: set[bool | None] = set()
    for test in tests:
        try:
            truths.add(test())
        except NotAQuantity:
            truths.add(None)
    is_settled = (not needs_all) in truths
    if None in truths and not (lazy and is_settled):
        raise NotAQuantity
    return is_settled != needs_all


def _is_gap(facts: Facts, held: Level | None) -> bool:
    return not (facts.is_known(held) or facts.is_infinite(held))


def _as_number(facts: Facts, held: Level | None) -> float:
    return float(str(held)) if facts.is_infinite(held) else facts.number(held)


def _compare_then_and_now(facts: Facts, a: Level | None, sign: type, b: Level | None) -> bool:
    if sign is ast.Eq:
        if isinstance(a, int | float) and isinstance(b, int | float):
            return math.isclose(a, b, rel_tol=ROUNDING)
        return a == b
    ranks = {level: rank for rank, level in enumerate(facts.order or ())}
    return a in ranks and b in ranks and bool(_OPERATORS[sign](ranks[a], ranks[b]))


def _levels_that(facts: Facts, sign: type, level: Level) -> list[Level]:
    if sign is ast.Eq:
        return [level]
    order = facts.order or []
    require(level in order, f"{facts.name!r} is compared by an order that lacks {level!r}")
    order = order if sign in (ast.Lt, ast.LtE) else order[::-1]
    return order[: order.index(level) + (sign in (ast.LtE, ast.GtE))]
