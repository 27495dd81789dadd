"""The small grammar of rules and formulas. Nothing is ever evaluated as Python.

condition  = conjunction { "or" conjunction }
conjunction = negation { "and" negation }
negation   = "not" negation | sum ["not"] "in" "[" sum { "," sum } "]" | sum { COMPARISON sum }
sum        = product { ("+" | "-") product }
product    = factor { ("*" | "/") factor }
factor     = "-" factor | atom [ "**" factor ]
atom       = NUMBER | TEXT | NAME | `NAME` | FUNCTION "(" part { "," part } ")" | "(" condition ")"
part       = condition | "[" sum { "," sum } "]" | "{" sum ":" sum { "," sum ":" sum } "}"

A word is a function only before "(", so a column may be named `log` or `before`.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from treecourse.errors import suggestion

MAX_LENGTH = 4000
MAX_TOKENS = 500
MAX_NESTING = 30

COMPARISONS = ("<=", ">=", "==", "!=", "<", ">")
# Each function's parts, as they are shown after a mistake.
FUNCTIONS = {
    **dict.fromkeys(("abs", "round", "floor", "ceil", "sqrt", "exp", "expm1"), ("x",)),
    **dict.fromkeys(("log", "log1p", "log2", "log10", "missing"), ("x",)),
    **dict.fromkeys(("min", "max"), ("x", "y")),
    "clip": ("x", "low", "high"),
    "if": ("condition", "then", "otherwise"),
    "default": ("x", "otherwise"),
    "lookup": ("x", "{level: number}", "otherwise"),
    "bands": ("x", "[edges]", "[values]"),
    "before": ("name",),
}
_HINTS = {"=": "write == to compare", "^": "write ** for a power"}
_KEYWORDS = ("and", "or", "not", "in")
_TOKEN = re.compile(
    r"""\s*(?:
      (?P<number>(?:\d+(?:_\d+)*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?!\w))
    | (?P<word>\w+(?:\.\w+)*)
    | `(?P<name>[^`]+)`
    | (?P<text>"[^"]*"|'[^']*')
    | (?P<symbol><=|>=|==|!=|\*\*|[-+*/<>(),:{}\[\]])
    )""",
    re.VERBOSE,
)


class ExpressionError(Exception):
    """A fault in one expression; whoever catches it adds the file and the rule."""


@dataclass(frozen=True)
class Node:
    kind: str  # "number", "text", "name", an operator, a function, or "[" or "{"
    operands: tuple["Node", ...] = ()
    number: float = 0.0
    text: str = ""

    def names(self) -> list[str]:
        own = [self.text] if self.kind == "name" else []
        return own + [name for operand in self.operands for name in operand.names()]

    def kinds(self) -> set[str]:
        return {self.kind}.union(*map(Node.kinds, self.operands))


@lru_cache(1024)  # a call's limits bind the same rules again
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
            hint = _HINTS.get(character, "put odd names in `backticks`")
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
        return self._joined("or", lambda: self._joined("and", self._negation))

    def unexpected(self) -> ExpressionError:
        if not self.tokens:
            return ExpressionError("it ends too early")
        token = self.tokens[-1]
        hint = "; put a name with spaces in `backticks`" if token.kind == "name" else ""
        if (token.kind, token.text) == ("name", "if"):
            hint = "; write if(condition, then, otherwise)"
        return ExpressionError(f"{token.text!r} is not expected there{hint}")

    def _negation(self) -> Node:
        if self._take("not"):
            return Node("not", (self._nested(self._negation),))
        left = self._sum()
        negated = self._take("not")
        if negated or self._peek() == "in":
            self._expect("in")
            member = Node("in", (left, *self._list("[", "]", self._sum)))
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
        atom = self._atom()
        return Node("**", (atom, self._nested(self._factor))) if self._take("**") else atom

    def _atom(self) -> Node:
        if self._take("("):
            node = self._nested(self.condition)
            self._expect(")")
            return node
        if self._peek() not in ("number", "text", "name"):
            raise self.unexpected()
        token = self.tokens.pop()
        return self._call(token.text) if token.kind == "name" and self._peek() == "(" else token

    def _call(self, name: str) -> Node:
        if name not in FUNCTIONS:
            known = ", ".join(sorted(FUNCTIONS))
            hint = suggestion(name, FUNCTIONS)
            raise ExpressionError(f"the only functions are {known}, not {name!r}.{hint}")
        parts, wanted = self._list("(", ")", self._part), FUNCTIONS[name]
        brackets = [part.kind if part.kind in ("[", "{") else "" for part in parts]
        fits = brackets == [part[0] if part[0] in "[{" else "" for part in wanted]
        if not fits or (name == "before" and parts[0].kind != "name"):
            raise ExpressionError(f"{name} is written {name}({', '.join(wanted)})")
        if name == "clip":
            return Node("min", (Node("max", parts[:2]), parts[2]))
        return Node(name, parts)

    def _part(self) -> Node:
        if self._peek() == "[":
            return Node("[", self._list("[", "]", self._sum))
        if self._peek() == "{":
            entries = self._list("{", "}", self._entry)
            return Node("{", tuple(half for entry in entries for half in entry.operands))
        return self.condition()

    def _entry(self) -> Node:
        key = self._sum()
        self._expect(":")
        return Node(":", (key, self._sum()))

    def _list(self, opening: str, closing: str, item: Callable[[], Node]) -> tuple[Node, ...]:
        self._expect(opening)
        items = [self._nested(item)]
        while self._take(","):
            items.append(self._nested(item))
        self._expect(closing)
        return tuple(items)

    def _joined(self, word: str, part: Callable[[], Node]) -> Node:
        parts = [part()]
        while self._take(word):
            parts.append(part())
        return Node(word, tuple(parts)) if len(parts) > 1 else parts[0]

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
