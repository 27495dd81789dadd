"""Turning parsed rules and formulas into programs.

A requirement becomes its breach: 0 where it holds, else by how much it fails. A plan may not
raise the breach, which both enforces the rule and answers a person who already breaks it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

from treecourse.actions.features import Feature
from treecourse.actions.grammar import COMPARISONS, ExpressionError, Node
from treecourse.actions.programs import Instruction, Op, Program, apply, constant

_ARITHMETIC = {
    "+": Op.ADD,
    "-": Op.SUBTRACT,
    "*": Op.MULTIPLY,
    "/": Op.DIVIDE,
    "min": Op.MIN,
    "max": Op.MAX,
    "abs": Op.ABS,
}
_MIRRORED = {"<": ">", ">": "<", "<=": ">=", ">=": "<=", "==": "==", "!=": "!="}
_ROUNDING = 1e-13  # of the size of the terms, so that 0.1 + 0.2 <= 0.3 holds


@dataclass(frozen=True)
class Requirement:
    text: str
    position: int  # among the action file's rules
    breach: Program
    tolerance: float


class RuleCompiler:
    def __init__(self, feature_named: Callable[[str], Feature]) -> None:
        self._feature = feature_named

    def formula(self, node: Node, decimals: int | None) -> Program:
        program = self._number(node)
        if decimals is None:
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
            excess, tolerance = self._excess(require)
            breach = apply(Op.MAX, excess, constant(0))
        else:
            breach, tolerance = _not(self._truth(require)), 0.5
        if when is not None:
            breach = apply(Op.MULTIPLY, self._truth(when), breach)
        return [Requirement(text, position, breach, tolerance)]

    def _excess(self, comparison: Node) -> tuple[Program, float]:
        """A program that is above the tolerance exactly where the comparison fails."""
        left, right = comparison.operands[:: -1 if comparison.kind in (">", ">=") else 1]
        difference = apply(Op.SUBTRACT, self._number(left), self._number(right))
        tolerance = _ROUNDING * max(self._size(left) + self._size(right), 1e-280)
        if comparison.kind in ("==", "!="):
            return apply(Op.ABS, difference), tolerance
        if comparison.kind in ("<", ">"):
            return apply(Op.ADD, difference, constant(2 * tolerance)), tolerance
        return difference, tolerance

    def _truth(self, node: Node) -> Program:
        if node.kind in ("and", "or"):
            op = Op.MIN if node.kind == "and" else Op.MAX
            return _fold(op, [self._truth(operand) for operand in node.operands])
        if node.kind == "not":
            return _not(self._truth(node.operands[0]))
        if node.kind == "in":
            subject, *choices = node.operands
            return _fold(Op.MAX, [self._truth(Node("==", (subject, one))) for one in choices])
        if node.kind not in COMPARISONS:
            raise ExpressionError("a comparison is needed, such as a <= b or flag == 1")
        left, right = node.operands
        if left.kind != "name" and right.kind == "name":
            return self._truth(Node(_MIRRORED[node.kind], (right, left)))
        is_lookup = left.kind == "name" and right.kind == "number" and node.kind in ("==", "!=")
        if is_lookup or self._is_on_text(node):
            return self._level_test(node)
        excess, tolerance = self._excess(node)
        fails = apply(Op.POSITIVE, apply(Op.SUBTRACT, excess, constant(tolerance)))
        return fails if node.kind == "!=" else _not(fails)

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
            return equals if comparison.kind == "==" else _not(equals)
        if feature.order is None or code not in feature.order:
            raise ExpressionError(f"{feature.name!r} needs `levels` to be compared by order")
        order = feature.order[:: 1 if comparison.kind[0] == "<" else -1]
        codes = order[: order.index(code) + comparison.kind.endswith("=")]
        tests = [(Instruction(Op.EQUALS, feature.index, one),) for one in codes]
        return _fold(Op.MAX, [constant(0), *tests])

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

    def _size(self, node: Node) -> float:
        """How large a side of a comparison gets, to scale the allowance for rounding."""
        if node.kind == "number":
            return abs(node.number)
        if node.kind == "name":
            return self._feature(node.text).magnitude
        sizes = [self._size(operand) for operand in node.operands]
        if node.kind == "/":
            if node.operands[1].kind != "number" or sizes[1] == 0:
                raise ExpressionError(
                    "a rule may only divide by a number other than 0; multiply both sides "
                    "instead, or make the ratio a derived feature"
                )
            return sizes[0] / sizes[1]
        return sizes[0] * sizes[1] if node.kind == "*" else sum(sizes)


def _not(truth: Program) -> Program:
    return apply(Op.SUBTRACT, constant(1), truth)


def _fold(op: Op, programs: Sequence[Program]) -> Program:
    return reduce(lambda left, right: apply(op, left, right), programs)
