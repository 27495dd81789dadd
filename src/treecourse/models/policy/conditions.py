"""A policy's conditions, which hold, fail, or are left open by a gap.

A comparison is open where it reads a missing value or a special code. `and`, `or` and `not` then
follow Kleene's logic, as in SQL: "false and open" is false, and "not open" is open. Numbers compare
exactly, as they would in the lender's own code, with no allowance for rounding.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from treecourse.actions import programs
from treecourse.actions.features import Feature
from treecourse.actions.formulas import FormulaCompiler
from treecourse.actions.grammar import COMPARISONS, ExpressionError, Node
from treecourse.actions.programs import Op, Program, apply, constant, fold, negation
from treecourse.arrays import Bools, Floats
from treecourse.errors import suggestion

_MIRRORED = {"<": ">", ">": "<", "<=": ">=", ">=": "<="}


@dataclass(frozen=True)
class Condition:
    """Two programs that give 0 or 1. Where both give 0, it is open."""

    holds: Program
    fails: Program

    @property
    def columns(self) -> list[int]:
        return programs.columns_of(self.holds + self.fails)

    def may_hold(self, rows: Floats) -> Bools:
        return programs.run(self.fails, rows) == 0

    def surely_holds(self, rows: Floats) -> Bools:
        return programs.run(self.holds, rows) == 1

    def is_open(self, rows: Floats) -> Bools:
        return self.may_hold(rows) & ~self.surely_holds(rows)

    def negated(self) -> "Condition":
        return Condition(self.fails, self.holds)


class _LevelTest(NamedTuple):
    feature: Feature
    sign: str
    code: float


class ConditionCompiler:
    def __init__(self, feature_named: Callable[[str], Feature]) -> None:
        self._feature = feature_named
        self._formulas = FormulaCompiler(feature_named)

    def condition(self, node: Node) -> Condition:
        if "before" in node.kinds():
            raise ExpressionError("a policy judges the row as it stands, so it has no before()")
        if node.kind == "not":
            return self.condition(node.operands[0]).negated()
        if node.kind == "!=":
            return self.condition(Node("==", node.operands)).negated()
        if node.kind == "in":
            subject, *choices = node.operands
            return self.condition(Node("or", tuple(Node("==", (subject, c)) for c in choices)))
        if node.kind in ("and", "or"):
            parts = [self.condition(operand) for operand in node.operands]
            to_hold, to_fail = (Op.MIN, Op.MAX) if node.kind == "and" else (Op.MAX, Op.MIN)
            return Condition(
                fold(to_hold, [part.holds for part in parts]),
                fold(to_fail, [part.fails for part in parts]),
            )
        if node.kind == "missing":
            is_gap = self._formulas.is_missing(node.operands[0])
            return Condition(is_gap, negation(is_gap))
        if node.kind not in COMPARISONS:
            raise ExpressionError("a comparison is needed, such as a <= b or flag == 1")
        test = self._level_test(node)
        return self._on_numbers(node) if test is None else _on_levels(*test)

    def _on_numbers(self, comparison: Node) -> Condition:
        left, right = map(self._number, comparison.operands)
        if comparison.kind in (">", ">="):
            left, right = right, left
        if comparison.kind == "==":
            apart = apply(Op.MAX, apply(Op.LESS, left, right), apply(Op.LESS, right, left))
            return Condition(apply(Op.SAME, left, right), apart)
        own, other = (Op.AT_MOST, Op.LESS) if "=" in comparison.kind else (Op.LESS, Op.AT_MOST)
        return Condition(apply(own, left, right), apply(other, right, left))

    def _number(self, node: Node) -> Program:
        """NaN where a quantity is missing or special. Infinity is a number."""
        return self._formulas.value(node)

    def _level_test(self, comparison: Node) -> _LevelTest | None:
        """For a category against one of its levels, or a number against one of its codes."""
        sign, (subject, level) = comparison.kind, comparison.operands
        if subject.kind != "name":
            sign, subject, level = _MIRRORED.get(sign, sign), level, subject
        if subject.kind != "name" or level.kind not in ("text", "number"):
            return None
        feature = self._feature(subject.text)
        column = feature.column
        if column.is_text and not column.allows_unseen and feature.find_code(level.text) is None:
            hint = suggestion(level.text, column.levels or ())
            raise ExpressionError(
                f"the model cannot score {level.text!r} in {feature.name!r}, so such a row is an "
                f"error under any policy. Leave it out.{hint}"
            )
        if column.is_text or level.kind == "text":
            return _LevelTest(feature, sign, feature.code(level.text))
        is_code = sign == "==" and level.number in feature.special
        return _LevelTest(feature, sign, level.number) if is_code else None


def _on_levels(feature: Feature, sign: str, code: float) -> Condition:
    if sign == "==":
        equals, is_code = programs.equals(feature.index, code), code in feature.special
        is_open = _is_missing(feature) if is_code else _is_gap(feature)
        return Condition(equals, negation(apply(Op.MAX, equals, is_open)))
    if feature.order is None or code not in feature.order:
        raise ExpressionError(
            f"{feature.name!r} needs `levels` in the action file to be compared by order"
        )
    order = feature.order[:: 1 if sign[0] == "<" else -1]
    end = order.index(code) + sign.endswith("=")
    return Condition(_is_among(feature, order[:end]), _is_among(feature, order[end:]))


def _is_among(feature: Feature, codes: list[float]) -> Program:
    tests = [programs.equals(feature.index, one) for one in codes if one not in feature.special]
    return fold(Op.MAX, tests) if tests else constant(0)


def _is_missing(feature: Feature) -> Program:
    return apply(Op.IS_MISSING, programs.value(feature.index))


def _is_gap(feature: Feature) -> Program:
    codes = [programs.equals(feature.index, code) for code in feature.special]
    return fold(Op.MAX, [_is_missing(feature), *codes])
