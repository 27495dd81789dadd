"""Working out rules and formulas for one row.

Every name and literal is swapped for a placeholder, Python's parser gives the tree, and the tree is
walked here. Nothing is run.
"""

import ast
import math
import operator
import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

from treecourse.verifier.case_format import Level, Row
from treecourse.verifier.claims import Wrong, require
from treecourse.verifier.facts import Columns, Facts

_MAX_PIECES = 500
_ROUNDING = 4e-15  # of the row's own terms
_TINY = 1e-280
_PIECE = re.compile(
    r"""`[^`]+`|"[^"]*"|'[^']*'|(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?!\w)"""
    r"|(?:abs|min|max)\s*\(|\w+(?:\.\w+)*|[<>=!]=|\S"
)
_SYNTAX = re.compile(r"and|or|not|in|(abs|min|max)\s*\(|[<>=!]=|[-+*/<>(),\[\]]")
_NUMBER = re.compile(r"(\d+(_\d+)*\.?\d*|\.\d+)([eE][-+]?\d+)?")
_MIRROR: dict[type, type] = {ast.Lt: ast.Gt, ast.LtE: ast.GtE, ast.Gt: ast.Lt, ast.GtE: ast.LtE}
_ARITHMETIC: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: lambda a, b: a / b if b else a * math.copysign(math.inf, b),
}
_FUNCTIONS: dict[tuple[str, int], Any] = {("abs", 1): abs, ("min", 2): min, ("max", 2): max}


class NotAQuantity(Exception):
    """An expression does arithmetic on a missing or special value."""


class Expression:
    def __init__(
        self, text: str, columns: Columns, traces: Mapping[str, float] | None = None
    ) -> None:
        self._traces = traces or {}
        self._unreadable = Wrong(f"the expression {text!r:.100} cannot be read")
        self._atoms: dict[str, Facts | Level] = {}
        pieces = _PIECE.findall(text)
        require(len(pieces) <= _MAX_PIECES, "an expression is too long")
        source = " ".join(self._placeholder(piece, columns) for piece in pieces)
        try:
            self._root = ast.parse(source, mode="eval").body
        except (SyntaxError, RecursionError, MemoryError):
            raise self._unreadable from None

    @property
    def columns(self) -> list[Facts]:
        return [atom for atom in self._atoms.values() if isinstance(atom, Facts)]

    def value(self, row: Row) -> float:
        return self._number(self._root, row)

    def trace(self, row: Row) -> float:
        """What rounding can leave of this row's terms, in a formula with sums and no division."""
        signs = {type(node) for node in ast.walk(self._root)}
        if ast.Div in signs or not signs & {ast.Add, ast.Sub}:
            return 0.0
        try:
            return _ROUNDING * self._size(self._root, row)
        except NotAQuantity:
            return 0.0

    def holds(self, row: Row) -> bool:
        return self._truth(self._root, row)

    def breaches(self, row: Row) -> Iterator[tuple[float, float]]:
        """For each part that `and` joins: the least and the most that the row fails it by."""
        for part in self._parts(self._root):
            try:
                yield self._breach(part, row)
            except NotAQuantity:
                yield 0.0, 0.0

    def _placeholder(self, piece: str, columns: Columns) -> str:
        if _SYNTAX.fullmatch(piece):
            return piece
        name = f"atom{len(self._atoms)}"
        if piece[0] in "\"'":
            self._atoms[name] = piece[1:-1]
        elif piece.lower() in ("true", "false"):
            self._atoms[name] = float(piece.lower() == "true")
        else:
            is_number = _NUMBER.fullmatch(piece)
            self._atoms[name] = float(piece) if is_number else columns.named(piece.strip("`"))
        return name

    def _atom(self, node: ast.expr) -> Facts | Level | None:
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            operand = self._atom(node.operand)
            return -operand if isinstance(operand, float) else None
        return self._atoms.get(node.id) if isinstance(node, ast.Name) else None

    def _parts(self, node: ast.expr) -> list[ast.expr]:
        if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
            return [part for operand in node.values for part in self._parts(operand)]
        if isinstance(node, ast.Compare):
            links = zip(pairwise([node.left, *node.comparators]), node.ops, strict=True)
            return [ast.Compare(left, [sign], [right]) for (left, right), sign in links]
        return [node]

    def _breach(self, node: ast.expr, row: Row) -> tuple[float, float]:
        if isinstance(node, ast.Compare) and type(node.ops[0]) in (ast.Eq, *_MIRROR):
            left, right = node.left, node.comparators[0]
            if not self._has_text(left, right):
                return self._shortfall(left, type(node.ops[0]), right, row)
        broken = float(not self._truth(node, row))
        return broken, broken

    def _truth(self, node: ast.expr, row: Row) -> bool:
        if isinstance(node, ast.BoolOp):
            truths = [self._truth(operand, row) for operand in node.values]
            return all(truths) if isinstance(node.op, ast.And) else any(truths)
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return not self._truth(node.operand, row)
        if not isinstance(node, ast.Compare):
            raise self._unreadable
        links = zip(pairwise([node.left, *node.comparators]), node.ops, strict=True)
        truths = [self._compare(left, type(sign), right, row) for (left, right), sign in links]
        return all(truths)

    def _compare(self, left: ast.expr, sign: type, right: ast.expr, row: Row) -> bool:
        if sign in (ast.In, ast.NotIn):
            if not isinstance(right, ast.List):
                raise self._unreadable
            matches = [self._compare(left, ast.Eq, one, row) for one in right.elts]
            return any(matches) == (sign is ast.In)
        if sign is ast.NotEq:
            return not self._compare(left, ast.Eq, right, row)
        subject, level = self._atom(left), self._atom(right)
        if isinstance(level, Facts) and not isinstance(subject, Facts):
            return self._compare(right, _MIRROR.get(sign, sign), left, row)
        is_lookup = sign is ast.Eq or self._has_text(left, right)
        if is_lookup and isinstance(subject, Facts) and isinstance(level, str | float):
            return row[subject.name] in _levels_that(subject, sign, subject.level(level))
        return self._shortfall(left, sign, right, row) == (0, 0)

    def _has_text(self, *sides: ast.expr) -> bool:
        atoms = map(self._atom, sides)
        return any(a.is_text if isinstance(a, Facts) else isinstance(a, str) for a in atoms)

    def _shortfall(
        self, left: ast.expr, sign: type, right: ast.expr, row: Row
    ) -> tuple[float, float]:
        lead = self._number(left, row) - self._number(right, row)
        for atom in map(self._atom, (left, right)):
            if isinstance(atom, Facts) and abs(lead) < self._traces.get(atom.name, 0.0):
                lead = 0.0
        rounding = _ROUNDING * (self._size(left, row) + self._size(right, row)) + _TINY
        excess = abs(lead) if sign is ast.Eq else lead if sign in (ast.Lt, ast.LtE) else -lead
        if excess <= (-rounding if sign in (ast.Lt, ast.Gt) else rounding):
            return 0.0, 0.0
        return max(excess - rounding, _TINY), max(excess + rounding, _TINY)

    def _number(self, node: ast.expr, row: Row) -> float:
        atom = self._atom(node)
        if isinstance(atom, float):
            return atom
        if isinstance(atom, Facts):
            if not atom.is_known(row[atom.name]):
                raise NotAQuantity
            return atom.number(row[atom.name])
        match node:
            case ast.UnaryOp(ast.USub(), operand):
                return 0.0 - self._number(operand, row)
            case ast.BinOp(left, sign, right) if type(sign) in _ARITHMETIC:
                return _ARITHMETIC[type(sign)](self._number(left, row), self._number(right, row))
            case ast.Call(ast.Name(name), given) if (name, len(given)) in _FUNCTIONS:
                return _FUNCTIONS[name, len(given)](*(self._number(one, row) for one in given))
        raise self._unreadable

    def _size(self, node: ast.expr, row: Row) -> float:
        """How large a value's terms are before any cancel, which rounding is measured against."""
        value = self._number(node, row)
        match node:
            case ast.BinOp(left, sign, right):
                combine = _ARITHMETIC[ast.Add if isinstance(sign, ast.Sub) else type(sign)]
                return combine(self._size(left, row), self._size(right, row))
            case ast.UnaryOp(_, operand):
                return self._size(operand, row)
            case ast.Call(_, given):
                taken = [one for one in given if abs(self._number(one, row)) == abs(value)]
                return max((self._size(one, row) for one in taken), default=0.0)
        return abs(value)


def _levels_that(facts: Facts, sign: type, level: Level) -> list[Level]:
    if sign is ast.Eq:
        return [level]
    order = facts.order or []
    require(level in order, f"{facts.name!r} is compared by an order that lacks {level!r}")
    order = order if sign in (ast.Lt, ast.LtE) else order[::-1]
    return order[: order.index(level) + (sign in (ast.LtE, ast.GtE))]
