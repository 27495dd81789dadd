"""The small grammar of rules and formulas. Nothing is ever evaluated as Python.

condition  = conjunction { "or" conjunction }
conjunction = negation { "and" negation }
negation   = "not" negation | sum ["not"] "in" "[" sum { "," sum } "]" | sum { COMPARISON sum }
sum        = product { ("+" | "-") product }
product    = factor { ("*" | "/") factor }
factor     = NUMBER | TEXT | NAME | `NAME` | "-" factor | FUNCTION "(" sums ")" | "(" condition ")"
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

MAX_LENGTH = 4000
MAX_TOKENS = 500
MAX_NESTING = 30

COMPARISONS = ("<=", ">=", "==", "!=", "<", ">")
_FUNCTIONS = {"abs": 1, "min": 2, "max": 2}
_KEYWORDS = ("and", "or", "not", "in")
_TOKEN = re.compile(
    r"""\s*(?:
      (?P<number>(?:\d+(?:_\d+)*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?!\w))
    | (?P<word>\w+(?:\.\w+)*)
    | `(?P<name>[^`]+)`
    | (?P<text>"[^"]*"|'[^']*')
    | (?P<symbol><=|>=|==|!=|[-+*/<>(),\[\]])
    )""",
    re.VERBOSE,
)


class ExpressionError(Exception):
    """A fault in one expression; whoever catches it adds the file and the rule."""


@dataclass(frozen=True)
class Node:
    kind: str  # "number", "text", "name", an operator or a function
    operands: tuple["Node", ...] = ()
    number: float = 0.0
    text: str = ""

    def names(self) -> list[str]:
        own = [self.text] if self.kind == "name" else []
        return own + [name for operand in self.operands for name in operand.names()]


def parse(expression: str) -> Node:
    if len(expression) > MAX_LENGTH:
        raise ExpressionError(f"it is longer than the limit of {MAX_LENGTH:,} characters")
    parser = _Parser(_tokens(expression.strip()))
    node = parser.condition()
    if parser.tokens:
        raise parser.unexpected()
    return node


def _tokens(expression: str) -> list[Node]:
    tokens, position = [], 0
    while position < len(expression):
        found = _TOKEN.match(expression, position)
        if not found:
            character = expression[position:].lstrip()[0]
            hint = "write == to compare" if character == "=" else "put odd names in `backticks`"
            raise ExpressionError(f"{character!r} is not understood; {hint}")
        kind = str(found.lastgroup)
        tokens.append(_token(kind, found[kind]))
        position = found.end()
    if len(tokens) > MAX_TOKENS:
        raise ExpressionError(f"it has more than the limit of {MAX_TOKENS} terms and signs")
    return tokens[::-1]


def _token(kind: str, text: str) -> Node:
    if kind == "number":
        if not math.isfinite(float(text)):
            raise ExpressionError(f"{text} is too large")
        return Node("number", number=float(text), text=text)
    if kind == "text":
        return Node("text", text=text[1:-1])
    if kind == "symbol" or (kind == "word" and text in _KEYWORDS):
        return Node(text, text=text)
    if kind == "word" and text.lower() in ("true", "false"):
        return Node("number", number=float(text.lower() == "true"), text=text)
    return Node("name", text=text)


class _Parser:
    def __init__(self, tokens: list[Node]) -> None:
        self.tokens = tokens  # the next one last
        self.depth = 0

    def condition(self) -> Node:
        return self._chain(("or",), lambda: self._chain(("and",), self._negation))

    def unexpected(self) -> ExpressionError:
        if not self.tokens:
            return ExpressionError("it ends too early")
        token = self.tokens[-1]
        hint = "; put a name with spaces in `backticks`" if token.kind == "name" else ""
        return ExpressionError(f"{token.text!r} is not expected there{hint}")

    def _negation(self) -> Node:
        if self._take("not"):
            return Node("not", (self._nested(self._negation),))
        left = self._sum()
        negated = self._take("not")
        if negated or self._peek() == "in":
            self._expect("in")
            member = Node("in", (left, *self._list("[", "]")))
            return Node("not", (member,)) if negated else member
        links = []
        while sign := self._take(*COMPARISONS):
            right = self._sum()
            links.append(Node(sign, (left, right)))
            left = right
        return Node("and", tuple(links)) if len(links) > 1 else links[0] if links else left

    def _sum(self) -> Node:
        return self._chain(("+", "-"), lambda: self._chain(("*", "/"), self._factor))

    def _factor(self) -> Node:
        if self._take("-"):
            operand = self._nested(self._factor)
            if operand.kind == "number":
                return Node("number", number=-operand.number, text="-" + operand.text)
            return Node("-", (Node("number"), operand))
        if self._take("("):
            node = self._nested(self.condition)
            self._expect(")")
            return node
        if self._peek() not in ("number", "text", "name"):
            raise self.unexpected()
        token = self.tokens.pop()
        if token.kind != "name" or self._peek() != "(":
            return token
        if token.text not in _FUNCTIONS:
            raise ExpressionError(f"the only functions are abs, min and max, not {token.text!r}")
        operands = self._list("(", ")")
        if len(operands) != _FUNCTIONS[token.text]:
            raise ExpressionError(f"{token.text} takes {_FUNCTIONS[token.text]} value(s)")
        return Node(token.text, operands)

    def _list(self, opening: str, closing: str) -> tuple[Node, ...]:
        self._expect(opening)
        items = [self._nested(self._sum)]
        while self._take(","):
            items.append(self._nested(self._sum))
        self._expect(closing)
        return tuple(items)

    def _chain(self, signs: tuple[str, ...], operand: Callable[[], Node]) -> Node:
        node = operand()
        while sign := self._take(*signs):
            node = Node(sign, (node, operand()))
        return node

    def _nested(self, part: Callable[[], Node]) -> Node:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise ExpressionError(f"it is nested deeper than the limit of {MAX_NESTING}")
        node = part()
        self.depth -= 1
        return node

    def _peek(self) -> str:
        return self.tokens[-1].kind if self.tokens else ""

    def _take(self, *kinds: str) -> str:
        return self.tokens.pop().kind if self._peek() in kinds else ""

    def _expect(self, kind: str) -> None:
        if not self._take(kind):
            raise self.unexpected()
