"""Turning parsed rules and formulas into programs.

A requirement becomes its breach: 0 where it holds, else by how much it fails. A plan may not
raise the breach, which both enforces the rule and answers a person who already breaks it.
The allowance for rounding is worked out from each row's own terms.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from treecourse.actions.features import Feature
from treecourse.actions.grammar import COMPARISONS, ExpressionError, Node
from treecourse.actions.programs import (
    ROUNDING,
    TINY,
    Instruction,
    Op,
    Program,
    apply,
    constant,
    exceeds,
    fold,
    negation,
    rounding_in,
    without_trace,
)
from treecourse.notes import warn

_ARITHMETIC = {
    "+": Op.ADD,
    "-": Op.SUBTRACT,
    "*": Op.MULTIPLY,
    "/": Op.DIVIDE,
    "min": Op.MIN,
    "max": Op.MAX,
    "abs": Op.ABS,
}
_STRICT = ("<", ">")
_MIRRORED = {"<": ">", ">": "<", "<=": ">=", ">=": "<=", "==": "==", "!=": "!="}


@dataclass(frozen=True)
class Requirement:
    """A plan keeps to it when `breach` after the plan is at most `allowance` before it."""

    text: str
    position: int | None  # among the action file's rules; None for a key under [features]
    breach: Program
    allowance: Program
    key: tuple[str, str] | None = None  # the feature and its key, where it comes from one


class RuleCompiler:
    def __init__(self, feature_named: Callable[[str], Feature]) -> None:
        self._feature = feature_named
        # By derived column: what rounding can leave of terms as large as the person's own.
        self.traces: dict[int, Program] = {}

    def formula(self, column: int, node: Node, decimals: int | None) -> Program:
        program = self._number(node)
        if decimals is None:
            if _has_sum(node) and all(one.op != Op.DIVIDE for one in program):
                self.traces[column] = tuple(
                    one._replace(op=Op.BEFORE) if one.op == Op.COLUMN else one
                    for one in rounding_in(self._size(node))
                )
            return program
        scale = constant(10.0 ** abs(decimals))
        grow, shrink = (Op.MULTIPLY, Op.DIVIDE) if decimals >= 0 else (Op.DIVIDE, Op.MULTIPLY)
        return apply(shrink, apply(Op.ROUND, apply(grow, program, scale)), scale)

    def requirements(
        self, require: Node, when: Node | None, text: str, position: int
    ) -> list[Requirement]:
        """One requirement for each part that `and` joins, so that none may get worse."""
        if require.kind == "and":
            parts = (self.requirements(part, when, text, position) for part in require.operands)
            return [requirement for part in parts for requirement in part]
        if require.kind in COMPARISONS and require.kind != "!=" and not self._is_on_text(require):
            breach, allowance = self._breach_by_size(require)
        else:
            breach = allowance = negation(self._truth(require))
        if when is not None:
            applies = self._truth(when)
            breach, allowance = (apply(Op.MULTIPLY, applies, one) for one in (breach, allowance))
        return [Requirement(text, position, breach, allowance)]

    def _breach_by_size(self, comparison: Node) -> tuple[Program, Program]:
        """The least that the breach can be after rounding, and the most."""
        excess, rounding = self._excess(comparison)
        fails = _fails(comparison, excess, rounding)
        most = apply(Op.ADD, apply(Op.MULTIPLY, excess, constant(1 + ROUNDING)), rounding)
        floor = constant(0)
        if comparison.kind in _STRICT:  # a tie breaks it, by next to nothing
            floor = apply(Op.MULTIPLY, fails, constant(TINY))
        least = apply(Op.MAX, apply(Op.SUBTRACT, excess, rounding), floor)
        return least, apply(Op.MULTIPLY, fails, apply(Op.MAX, most, constant(TINY)))

    def _excess(self, comparison: Node) -> tuple[Program, Program]:
        """How far a comparison's sides are on the wrong side of a tie, and the rounding in that."""
        left, right = comparison.operands[:: -1 if comparison.kind in (">", ">=") else 1]
        excess = apply(Op.SUBTRACT, self._number(left), self._number(right))
        _check_divisors(comparison)
        for side in (left, right):
            if side.kind == "name" and (trace := self.traces.get(self._feature(side.text).index)):
                excess = without_trace(excess, trace)
        if comparison.kind in ("==", "!="):
            excess = apply(Op.ABS, excess)
        # Near a tie both sides are as large, so one will do unless terms cancel in a sum.
        sides = [side for side in (left, right) if _has_sum(side)]
        sides = sides or [left if left.kind == "number" else right]
        if sides[0].kind == "number":
            return excess, constant(ROUNDING * abs(sides[0].number) + TINY)
        return excess, rounding_in(fold(Op.ADD, [self._size(side) for side in sides]))

    def _truth(self, node: Node) -> Program:
        if node.kind in ("and", "or"):
            op = Op.MIN if node.kind == "and" else Op.MAX
            return fold(op, [self._truth(operand) for operand in node.operands])
        if node.kind == "not":
            return negation(self._truth(node.operands[0]))
        if node.kind == "in":
            subject, *choices = node.operands
            return fold(Op.MAX, [self._truth(Node("==", (subject, one))) for one in choices])
        if node.kind not in COMPARISONS:
            raise ExpressionError("a comparison is needed, such as a <= b or flag == 1")
        left, right = node.operands
        if left.kind != "name" and right.kind == "name":
            return self._truth(Node(_MIRRORED[node.kind], (right, left)))
        is_lookup = left.kind == "name" and right.kind == "number" and node.kind in ("==", "!=")
        if is_lookup or self._is_on_text(node):
            return self._level_test(node)
        self._warn_of_infinities(node)
        fails = _fails(node, *self._excess(node))
        return fails if node.kind == "!=" else negation(fails)

    def _warn_of_infinities(self, comparison: Node) -> None:
        for feature in map(self._feature, comparison.names()):
            if np.isinf(feature.reference).any():
                warn(
                    f"{feature.name!r} is infinite for some people, and a rule whose condition "
                    "compares it does not apply to them. To cover them, let the rule read a "
                    "column that holds a large finite number there."
                )

    def _is_on_text(self, comparison: Node) -> bool:
        return any(
            side.kind == "text" or (side.kind == "name" and self._feature(side.text).column.is_text)
            for side in comparison.operands
        )

    def _level_test(self, comparison: Node) -> Program:
        subject, level = comparison.operands
        if subject.kind != "name" or level.kind not in ("text", "number"):
            raise ExpressionError("a category is compared with one of its levels, in quotes")
        feature = self._feature(subject.text)
        is_text = level.kind == "text" or feature.column.is_text
        code = feature.code(level.text) if is_text else level.number
        if comparison.kind in ("==", "!="):
            equals = (Instruction(Op.EQUALS, feature.index, code),)
            return equals if comparison.kind == "==" else negation(equals)
        if feature.order is None or code not in feature.order:
            raise ExpressionError(f"{feature.name!r} needs `levels` to be compared by order")
        order = feature.order[:: 1 if comparison.kind[0] == "<" else -1]
        codes = order[: order.index(code) + comparison.kind.endswith("=")]
        tests = [(Instruction(Op.EQUALS, feature.index, one),) for one in codes]
        return fold(Op.MAX, [constant(0), *tests])

    def _number(self, node: Node) -> Program:
        if node.kind == "number":
            return constant(node.number)
        if node.kind == "name":
            feature = self._feature(node.text)
            if feature.column.is_text:
                raise ExpressionError(f"{feature.name!r} holds text, not numbers")
            return (Instruction(Op.COLUMN, feature.index),)
        if node.kind == "text":
            raise ExpressionError(f"{node.text!r} is in quotes; put a name in `backticks`")
        if node.kind not in _ARITHMETIC:
            raise ExpressionError(f"a number is needed where {node.kind!r} gives true or false")
        return apply(_ARITHMETIC[node.kind], *map(self._number, node.operands))

    def _size(self, node: Node) -> Program:
        """How large a value's terms are before any of them cancel."""
        whole = apply(Op.ABS, self._number(node))
        if not _has_sum(node):
            return whole
        if node.kind in ("min", "max"):  # a bound far away must not count
            return fold(Op.MAX, [whole, *map(self._size, filter(_has_sum, node.operands))])
        op = Op.ADD if node.kind == "-" else _ARITHMETIC[node.kind]
        return apply(op, *map(self._size, node.operands))


def _fails(comparison: Node, excess: Program, rounding: Program) -> Program:
    if comparison.kind in _STRICT:
        return apply(Op.POSITIVE, apply(Op.ADD, excess, rounding))
    return exceeds(excess, rounding)


def _has_sum(node: Node) -> bool:
    return node.kind in ("+", "-") or any(map(_has_sum, node.operands))


def _check_divisors(node: Node) -> None:
    if node.kind == "/" and (node.operands[1].kind != "number" or not node.operands[1].number):
        raise ExpressionError(
            "a rule may only divide by a number other than 0; multiply both sides "
            "instead, or make the ratio a derived feature"
        )
    for operand in node.operands:
        _check_divisors(operand)
