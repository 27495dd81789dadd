"""Turning parsed rules and formulas into programs.

A requirement becomes its breach: 0 where it holds, else by how much it fails. A plan may not
raise the breach, which both enforces the rule and answers a person who already breaks it.
The allowance for rounding is worked out from each row's own terms.
"""

from collections.abc import Callable
from dataclasses import dataclass

from treecourse.actions import programs
from treecourse.actions.features import Feature
from treecourse.actions.formulas import FormulaCompiler, Term, finite_or_0, has_sum
from treecourse.actions.grammar import COMPARISONS, ExpressionError, Node
from treecourse.actions.programs import (
    ROUNDING,
    TINY,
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

_STRICT = ("<", ">")
_PLAIN = {"number", "name", "+", "-", "*", "abs", "min", "max"}  # these give numbers for numbers
_WORST = constant(1e300)  # the breach of a comparison that is undefined, or fails by infinity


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
        self._formulas = FormulaCompiler(feature_named)
        # By derived column: what rounding can leave of its formula's terms.
        self.traces: dict[int, Program] = {}

    def formula(self, column: int, node: Node, decimals: int | None) -> Program:
        term = self._formulas.number(node)
        program, inputs = term.program, programs.columns_of(term.program)
        if column in inputs:
            raise ExpressionError(
                "the formula reads the feature that it derives; write before(name) for its "
                "value before the plan"
            )
        if "before" in node.kinds() and not inputs:
            raise ExpressionError("the formula reads only earlier values, so no plan recomputes it")
        if decimals is not None:
            scale = constant(10.0 ** abs(decimals))
            grow, shrink = (Op.MULTIPLY, Op.DIVIDE) if decimals >= 0 else (Op.DIVIDE, Op.MULTIPLY)
            program = apply(shrink, apply(Op.ROUND, apply(grow, program, scale)), scale)
        elif has_sum(node):
            self.traces[column] = self._trace(node)
        return Term.of(program, term).or_else(programs.own(column))

    def requirements(
        self, require: Node, when: Node | None, text: str, position: int
    ) -> list[Requirement]:
        """One requirement for each part that `and` joins, so that none may get worse."""
        if require.kind == "and":
            parts = (self.requirements(part, when, text, position) for part in require.operands)
            return [requirement for part in parts for requirement in part]
        has_size = require.kind in COMPARISONS and require.kind != "!="
        if has_size and not self._formulas.is_on_cells(require):
            sides = self._breach_by_size(require)
        else:
            sides = [self._formulas.truth(Node("not", (require,)), self._holds)] * 2
        if when is not None:
            applies = self._formulas.truth(when, self._holds)
            sides = [
                Term.of(apply(Op.MULTIPLY, applies.program, side.program), applies, side)
                for side in sides
            ]
        breach, allowance = (side.or_else(constant(0)) for side in sides)
        return [Requirement(text, position, breach, allowance)]

    def _trace(self, node: Node) -> Program:
        """Of the person's own terms, unless a divisor or a branch can change their scale."""
        if node.kinds() <= _PLAIN:
            size = self._formulas.size(node)
            own = (one._replace(op=Op.BEFORE) if one.op == Op.COLUMN else one for one in size)
            return rounding_in(tuple(own))
        size = finite_or_0(self._formulas.size(node, guarded=True))
        return rounding_in(Term.of(size, self._formulas.number(node, True)).or_else(constant(0)))

    def _holds(self, comparison: Node, guarded: bool) -> Term:
        excess, rounding = self._excess(comparison, guarded)
        return Term(negation(_fails(comparison, excess.program, rounding)), excess.gaps)

    def _breach_by_size(self, comparison: Node) -> list[Term]:
        """The least that the breach can be after rounding, and the most."""
        term, rounding = self._excess(comparison, guarded=False)
        excess = term.program
        fails = _fails(comparison, excess, rounding)
        most = apply(Op.ADD, apply(Op.MULTIPLY, excess, constant(1 + ROUNDING)), rounding)
        floor = constant(0)
        if comparison.kind in _STRICT:  # a tie breaks it, by next to nothing
            floor = apply(Op.MULTIPLY, fails, constant(TINY))
        least = apply(Op.MAX, apply(Op.SUBTRACT, excess, rounding), floor)
        most = apply(Op.MULTIPLY, fails, apply(Op.MAX, most, constant(TINY)))
        return [Term(least, term.gaps), Term(most, term.gaps)]

    def _excess(self, comparison: Node, guarded: bool) -> tuple[Term, Program]:
        """How far a comparison's sides are on the wrong side of a tie, and the rounding in that."""
        left, right = comparison.operands[:: -1 if comparison.kind in (">", ">=") else 1]
        terms = [self._formulas.number(side, guarded) for side in (left, right)]
        excess = apply(Op.SUBTRACT, *(term.program for term in terms))
        for side in (left, right):
            if side.kind == "name" and (trace := self.traces.get(self._feature(side.text).index)):
                excess = without_trace(excess, trace)
        if comparison.kind == "==":
            excess = apply(Op.ABS, excess)
        may_overflow = not left.kinds() | right.kinds() <= _PLAIN or any(
            self._feature(name).column.infinities for name in comparison.names()
        )
        if may_overflow:
            excess = _at_most_worst(excess)
        # Near a tie both sides are as large, so one will do unless terms cancel in a sum.
        sides = [side for side in (left, right) if has_sum(side)]
        sides = sides or [left if left.kind == "number" else right]
        if sides[0].kind == "number":
            return Term.of(excess, *terms), constant(ROUNDING * abs(sides[0].number) + TINY)
        size = fold(Op.ADD, [self._formulas.size(side, guarded) for side in sides])
        return Term.of(excess, *terms), rounding_in(_at_most_worst(size) if may_overflow else size)


def _at_most_worst(amount: Program) -> Program:
    return apply(Op.FILL, apply(Op.MIN, amount, _WORST), _WORST)


def _fails(comparison: Node, excess: Program, rounding: Program) -> Program:
    if comparison.kind in _STRICT:
        return apply(Op.POSITIVE, apply(Op.ADD, excess, rounding))
    return exceeds(excess, rounding)
