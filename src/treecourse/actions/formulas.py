"""Turning parsed arithmetic and conditions into programs.

A gap is a missing value or a special code. A program lapses as a whole on a gap in a column that
it always needs. A column is *guarded* where it may not be needed, as in a branch of `if`: it is
then read as it is, and a second program says whether the result rests on a gap.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from treecourse.actions import programs
from treecourse.actions.features import Feature
from treecourse.actions.grammar import COMPARISONS, FUNCTIONS, ExpressionError, Node
from treecourse.actions.programs import (
    Op,
    Program,
    apply,
    constant,
    exceeds,
    fold,
    negation,
    rounding_in,
)

MAX_OPERATIONS = 20_000

_OPS = {"+": Op.ADD, "-": Op.SUBTRACT, "*": Op.MULTIPLY, "/": Op.DIVIDE, "**": Op.POWER}
_OPS |= {name: Op[name.upper()] for name in FUNCTIONS if name.upper() in Op.__members__}
_MIRRORED = {"<": ">", ">": "<", "<=": ">=", ">=": "<=", "==": "==", "!=": "!="}
_CELLS = ("name", "before")
_LITERALS = ("number", "text")
_NAN = constant(math.nan)


@dataclass(frozen=True)
class Term:
    program: Program
    gaps: tuple[Program, ...] = ()  # where one of these gives 1, the program's result is void

    def __post_init__(self) -> None:
        if len(self.program) + sum(map(len, self.gaps)) > MAX_OPERATIONS:
            raise ExpressionError(
                f"it takes more than the limit of {MAX_OPERATIONS:,} operations; make a part of "
                "it a derived feature"
            )

    @classmethod
    def of(cls, program: Program, *parts: "Term") -> "Term":
        """A result that has a gap wherever one of its parts has."""
        return cls(program, tuple(dict.fromkeys(gap for part in parts for gap in part.gaps)))

    @property
    def is_gap(self) -> Program:
        return fold(Op.MAX, self.gaps or [constant(0)])

    def or_else(self, in_a_gap: Program) -> Program:
        return apply(Op.WHERE, self.is_gap, in_a_gap, self.program) if self.gaps else self.program


Comparer = Callable[[Node, bool], Term]  # of two numbers; told whether they are guarded


class FormulaCompiler:
    def __init__(self, feature_named: Callable[[str], Feature]) -> None:
        self._feature = feature_named

    def value(self, node: Node) -> Program:
        """A program that never lapses, and gives NaN for a gap."""
        return self.number(node, guarded=True).or_else(_NAN)

    def number(self, node: Node, guarded: bool = False) -> Term:
        match node.kind:
            case "number":
                return Term(constant(node.number))
            case "name" | "before":
                return self._quantity(node, guarded)
            case "text":
                raise ExpressionError(f"{node.text!r} is in quotes; put a name in `backticks`")
            case "if":
                return self._choice(*node.operands)
            case "default":
                return self._default(*node.operands)
            case "lookup":
                return Term(self._lookup(*node.operands))
            case "bands":
                return self._bands(self.number(node.operands[0], guarded), *node.operands[1:])
            case kind if kind not in _OPS and kind != "ceil":
                raise ExpressionError(
                    f"a number is needed where {kind!r} gives true or false; "
                    "write if(condition, 1, 0)"
                )
        parts = list(map(partial(self.number, guarded=guarded), node.operands))
        operation = programs.ceiling if node.kind == "ceil" else partial(apply, _OPS[node.kind])
        return Term.of(operation(*(part.program for part in parts)), *parts)

    def truth(self, node: Node, compare: Comparer, guarded: bool = False) -> Term:
        """1 or 0. Where it is guarded, one side can settle `and` or `or` despite a gap."""
        if node.kind in ("and", "or"):
            guarded = guarded or _tests_for_a_gap(node)
            parts = [self.truth(part, compare, guarded) for part in node.operands]
            return _joined(node.kind == "and", parts, guarded)
        if node.kind == "not":
            term = self.truth(node.operands[0], compare, guarded)
            return Term(negation(term.program), term.gaps)
        if node.kind == "in":
            subject, *choices = node.operands
            tests = [self.truth(Node("==", (subject, one)), compare, guarded) for one in choices]
            return _joined(False, tests, guarded)
        if node.kind == "missing":
            return Term(self.is_missing(node.operands[0]))
        if node.kind not in COMPARISONS:
            raise ExpressionError("a comparison is needed, such as a <= b or flag == 1")
        left, right = node.operands
        if node.kind == "!=":
            return self.truth(Node("not", (Node("==", node.operands),)), compare, guarded)
        if left.kind not in _CELLS and right.kind in _CELLS:
            return self.truth(Node(_MIRRORED[node.kind], (right, left)), compare, guarded)
        is_level = left.kind in _CELLS and right.kind == "number" and node.kind == "=="
        if is_level or self.is_on_cells(node):
            return Term(self._cell_test(node))
        return compare(node, guarded)

    def is_on_cells(self, comparison: Node) -> bool:
        """Whether it reads its sides as they stand: text, or a test for any change."""
        if comparison.kind in ("==", "!=") and self._is_then_and_now(*comparison.operands):
            return True
        return any(side.kind == "text" or self._holds_text(side) for side in comparison.operands)

    def size(self, node: Node, guarded: bool = False) -> Program:
        """How large a value's terms are before any of them cancel."""
        size = partial(self.size, guarded=guarded)
        if not has_sum(node):
            return apply(Op.ABS, self.number(node, guarded).program)
        first, *others = node.operands
        if node.kind in ("min", "max"):  # a bound far away must not count
            sums = map(finite_or_0, map(size, filter(has_sum, node.operands)))
            return fold(Op.MAX, [apply(Op.ABS, self.number(node, guarded).program), *sums])
        if node.kind in ("if", "default"):
            test = Node("not", (Node("missing", (first,)),)) if node.kind == "default" else first
            branches = (self.size(branch, guarded=True) for branch in node.operands[-2:])
            return apply(Op.WHERE, self.truth(test, self._exactly, True).program, *branches)
        if node.kind == "/":
            divisor = self.number(others[0], guarded).program
            return apply(Op.DIVIDE, size(first), apply(Op.ABS, divisor))
        return apply(Op.ADD if node.kind == "-" else _OPS[node.kind], *map(size, node.operands))

    def _quantity(self, node: Node, guarded: bool) -> Term:
        feature = self._feature_in(node)
        if feature.column.is_text:
            raise ExpressionError(f"{feature.name!r} holds text, not numbers")
        if node.kind == "name" and not guarded:
            return Term(programs.quantity(feature.index))
        return Term(self._cell(node), (self.is_missing(node),))

    def _choice(self, condition: Node, then: Node, otherwise: Node) -> Term:
        test = self.truth(condition, self._exactly, guarded=True)
        first, second = self.number(then, guarded=True), self.number(otherwise, guarded=True)
        gaps = test.gaps
        if first.gaps or second.gaps:
            gaps += (apply(Op.WHERE, test.program, first.is_gap, second.is_gap),)
        return Term(apply(Op.WHERE, test.program, first.program, second.program), gaps)

    def _default(self, wanted: Node, otherwise: Node) -> Term:
        first, second = self.value(wanted), self.number(otherwise, guarded=True)
        is_gap = apply(Op.MIN, apply(Op.IS_MISSING, first), second.is_gap)
        return Term(apply(Op.FILL, first, second.program), (is_gap,) if second.gaps else ())

    def _lookup(self, key: Node, table: Node, default: Node) -> Program:
        if default.kind != "number":
            raise ExpressionError("the last part of lookup is a number, for anything not listed")
        values: dict[float, float] = {}
        for level, value in zip(table.operands[::2], table.operands[1::2], strict=True):
            if level.kind not in _LITERALS or value.kind != "number":
                raise ExpressionError("a lookup lists levels and numbers, as in {'car': 0.2}")
            if key.kind not in _CELLS and level.kind == "text":
                raise ExpressionError(f"only a category can be looked up by {level.text!r}")
            code = self._code(key, level) if key.kind in _CELLS else level.number
            if code in values:
                raise ExpressionError(f"{level.text!r} is listed twice")
            values[code] = value.number
        if self._holds_text(key):
            codes = list(values)
            return programs.lookup([self._cell(key)], codes, [*values.values()], default.number)
        number = self._cell(key) if key.kind in _CELLS else self.value(key)
        return programs.mapped(number, values, default.number)

    def _bands(self, term: Term, edges: Node, values: Node) -> Term:
        if any(one.kind != "number" for one in (*edges.operands, *values.operands)):
            raise ExpressionError("the edges and values of bands are plain numbers")
        cuts, results = ([one.number for one in listed.operands] for listed in (edges, values))
        if any(low >= high for low, high in pairwise(cuts)):
            raise ExpressionError("the edges of bands must rise")
        if len(results) != len(cuts) + 1:
            raise ExpressionError(
                f"{len(cuts)} edge(s) make {len(cuts) + 1} bands, but {len(results)} value(s) "
                "are given"
            )
        return Term(programs.bands(term.program, cuts, results), term.gaps)

    def _exactly(self, comparison: Node, guarded: bool) -> Term:
        left, right = (self.number(side, guarded) for side in comparison.operands)
        return Term.of(_compared(left.program, comparison.kind, right.program), left, right)

    def is_missing(self, node: Node) -> Program:
        if node.kind not in _CELLS:
            return apply(Op.IS_MISSING, self.value(node))
        codes = [self._equals(node, code) for code in self._feature_in(node).special]
        return fold(Op.MAX, [apply(Op.IS_MISSING, self._cell(node)), *codes])

    def _cell_test(self, comparison: Node) -> Program:
        subject, other = comparison.operands
        if self._is_then_and_now(subject, other):
            return self._change_test(subject, comparison.kind, other)
        if subject.kind not in _CELLS or other.kind not in _LITERALS:
            raise ExpressionError(
                "a category is compared with one of its levels, in quotes, or with its own before()"
            )
        feature, code = self._feature_in(subject), self._code(subject, other)
        if comparison.kind == "==":
            return self._equals(subject, code)
        if feature.order is None or code not in feature.order:
            raise ExpressionError(f"{feature.name!r} needs `levels` to be compared by order")
        order = feature.order[:: 1 if comparison.kind[0] == "<" else -1]
        codes = order[: order.index(code) + comparison.kind.endswith("=")]
        return fold(Op.MAX, [constant(0), *(self._equals(subject, one) for one in codes)])

    def _change_test(self, left: Node, sign: str, right: Node) -> Program:
        feature, sides = self._feature_in(left), (self._cell(left), self._cell(right))
        if sign == "==":
            both_missing = apply(Op.MIN, *(apply(Op.IS_MISSING, side) for side in sides))
            rounding = rounding_in(finite_or_0(apply(Op.ABS, programs.own(feature.index))))
            is_near = exceeds(rounding, apply(Op.ABS, apply(Op.SUBTRACT, *sides)))
            return fold(Op.MAX, [apply(Op.SAME, *sides), is_near, both_missing])
        if feature.order is None:
            raise ExpressionError(f"{feature.name!r} needs `levels` to be compared by order")
        ranks = range(len(feature.order))
        first, second = (programs.lookup([side], feature.order, ranks, math.nan) for side in sides)
        return _compared(first, sign, second)

    def _is_then_and_now(self, left: Node, right: Node) -> bool:
        is_pair = {left.kind, right.kind} == set(_CELLS)
        return is_pair and self._feature_in(left).index == self._feature_in(right).index

    def _holds_text(self, node: Node) -> bool:
        return node.kind in _CELLS and self._feature_in(node).column.is_text

    def _feature_in(self, cell: Node) -> Feature:
        return self._feature(cell.names()[0])

    def _cell(self, cell: Node) -> Program:
        read = programs.value if cell.kind == "name" else programs.own
        return read(self._feature_in(cell).index)

    def _code(self, cell: Node, level: Node) -> float:
        is_text = level.kind == "text" or self._holds_text(cell)
        return self._feature_in(cell).code(level.text) if is_text else level.number

    def _equals(self, cell: Node, code: float) -> Program:
        if cell.kind == "name":
            return programs.equals(self._feature_in(cell).index, code)
        return apply(Op.SAME, self._cell(cell), constant(code))


def has_sum(node: Node) -> bool:
    """Whether terms can cancel on the way to its value."""
    if node.kind in ("+", "-"):
        return True
    passed_on = {"/": node.operands[:1], "if": node.operands[1:]}
    passed_on |= dict.fromkeys(("*", "abs", "min", "max", "default"), node.operands)
    return any(map(has_sum, passed_on.get(node.kind, ())))


def finite_or_0(size: Program) -> Program:
    return apply(Op.WHERE, apply(Op.LESS, size, constant(math.inf)), size, constant(0))


def _tests_for_a_gap(node: Node) -> bool:
    is_logic = node.kind in ("and", "or", "not")
    return node.kind == "missing" or (is_logic and any(map(_tests_for_a_gap, node.operands)))


def _joined(needs_all: bool, parts: Sequence[Term], guarded: bool) -> Term:
    op = Op.MIN if needs_all else Op.MAX
    whole = Term.of(fold(op, [part.program for part in parts]), *parts)
    if not (guarded and whole.gaps):
        return whole
    truth = fold(op, [part.or_else(constant(needs_all)) for part in parts])
    return Term(truth, (apply(Op.MIN, whole.is_gap, truth if needs_all else negation(truth)),))


def _compared(left: Program, sign: str, right: Program) -> Program:
    op = Op.SAME if sign == "==" else Op.AT_MOST if "=" in sign else Op.LESS
    return apply(op, right, left) if ">" in sign else apply(op, left, right)
