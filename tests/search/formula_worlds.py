"""Loan books with random formulas and rules, each as text and as a plain function of two rows.

The functions follow the manual. Nothing here uses treecourse.
"""

import math
import operator
from typing import NamedTuple

import numpy as np

from tests.search.enumeration import is_known
from tests.search.worlds import GRADES, SPECIAL, make_world

TAKE_INFINITY = ("lightgbm", "histogram")


class Gap(Exception):
    pass


class Piece(NamedTuple):
    text: str
    of: object  # (before, after) -> a number or a truth; raises Gap
    reads: frozenset = frozenset()  # the columns read after the plan


def piece(text, of, *parts):
    reads = frozenset().union(*(part.reads for part in parts))
    return Piece(text.format(*(part.text for part in parts)), of, reads)


def like(numpy_function, c_function):
    """NumPy's answer where that is no finite number, else the C library's, to the last digit."""

    def function(*values):
        with np.errstate(all="ignore"):
            rough = float(numpy_function(*(value + 0.0 for value in values)))
        is_plain = math.isfinite(rough) and c_function and all(map(math.isfinite, values))
        return c_function(*values) if is_plain else rough

    return function


FUNCTIONS = {
    f"{name}({{}})": like(getattr(np, name), getattr(math, name))
    for name in ("log", "log1p", "log2", "log10", "exp", "expm1", "sqrt")
} | {
    **{
        f"{name}({{}})": like(getattr(np, name), None) for name in ("floor", "ceil", "round", "abs")
    },
    "({}) ** 2": lambda x: x * x,
    "({}) ** 3": lambda x: like(np.power, math.pow)(x, 3),
    "({}) ** -1": lambda x: like(np.power, math.pow)(x, -1),
    "-1.5 ** ({})": lambda x: -like(np.power, math.pow)(1.5, x),
    "clip({}, 0.5, 3)": lambda x: float(np.clip(x, 0.5, 3)),
    "bands({}, [0, 1, 2.5], [3, -1, 2, 0])": lambda x: (
        x if x != x else 3 if x <= 0 else -1 if x <= 1 else 2 if x <= 2.5 else 0
    ),
    "({} + {})": operator.add,
    "({} - {})": operator.sub,
    "({} * {})": operator.mul,
    "({} / {})": like(np.divide, None),
    "(({}) ** ({}))": lambda x, y: x * x if y == 2 else like(np.power, math.pow)(x, y),
    "min({}, {})": like(np.minimum, None),
    "max({}, {})": like(np.maximum, None),
}
SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def attempt(one, *rows, otherwise=None):
    try:
        return one.of(*rows)
    except Gap:
        return otherwise


def same(a, b):
    return a == b or (a != a and b != b)


class Writer:
    def __init__(self, rng, names, has_grade):
        self.rng, self.names, self.has_grade = rng, names, has_grade

    def pick(self, choices):
        return list(choices)[self.rng.integers(len(choices))]

    def cell(self, name):
        if self.rng.random() < 0.15:
            return Piece(f"before({name})", lambda old, new: old[name])
        return Piece(name, lambda old, new: new[name], frozenset([name]))

    def quantity(self):
        name = self.pick(self.names)
        cell, unit = self.cell(name), {"income": 200, "months": 4}.get(name)

        def of(*rows):
            if not is_known(cell.of(*rows)):
                raise Gap
            return float(cell.of(*rows)) / (unit or 1)

        return piece(f"({{}} / {unit})" if unit else "{}", of, cell)

    def number(self, depth):
        kind = self.rng.random()
        if depth <= 0:
            return self.quantity() if kind < 0.85 else self.lookup()
        a, b = self.number(depth - 1), self.number(depth - 1 - self.rng.integers(2))
        if kind < 0.15:
            test = self.condition(depth - 1, lazy="exact")
            return piece("if({}, {}, {})", lambda *r: (a if test.of(*r) else b).of(*r), test, a, b)
        if kind < 0.27:

            def of(*rows):
                value = attempt(a, *rows, otherwise=math.nan)
                return b.of(*rows) if value != value else value

            return piece("default({}, {})", of, a, b)
        text = self.pick([one for one in FUNCTIONS if one.count("{}") == 1 + (kind < 0.65)])
        parts = (a, b)[: text.count("{}")]
        return piece(text, lambda *r: FUNCTIONS[text](*[one.of(*r) for one in parts]), *parts)

    def lookup(self):
        if self.has_grade and self.rng.random() < 0.5:
            key, table = self.cell("grade"), {"low": 2.5, "good": -1}
        else:
            key, table = self.cell("cards"), {SPECIAL: 3, 0: 1.5, 2: -2, 5: 4}
        text = f"lookup({{}}, {{{table}}}, 0.5)"
        return piece(text, lambda *r: float(table.get(key.of(*r), 0.5)), key)

    def condition(self, depth, lazy):
        kind = self.rng.random()
        if depth > 0 and kind < 0.4:
            return self.joined(self.condition(0, lazy), self.condition(0, lazy), lazy)
        if kind < 0.55:
            name = self.pick([*self.names[:3], *["grade"] * self.has_grade])
            return Piece(
                f"{name} != before({name})",
                lambda a, b: not same(a[name], b[name]),
                frozenset([name]),
            )
        if kind < 0.62 and self.has_grade:
            cell = self.cell("grade")
            return piece("{} in ['low', 'good']", lambda *r: cell.of(*r) != GRADES[1], cell)
        value, sign = self.number(depth), self.pick(SIGNS)
        # Only `if` compares exactly, so only it is tried on ties.
        bound = self.pick([0.5, 1, 2]) + (0 if lazy == "exact" else 0.01237)
        test = piece(f"{{}} {sign} {bound}", lambda *r: SIGNS[sign](value.of(*r), bound), value)
        if kind < 0.75:
            cell = self.cell(self.pick(self.names))
            gap = piece("missing({})", lambda *r: not is_known(cell.of(*r)), cell)
            return self.joined(gap, test, lazy=True)
        return test

    def joined(self, a, b, lazy):
        word = self.pick(["and", "or"])

        def of(*rows):
            truths = [attempt(part, *rows) for part in (a, b)]
            is_settled = (word == "or") in truths
            if None in truths and not (
                is_settled and (lazy or any(one.text.startswith("(missing") for one in (a, b)))
            ):
                raise Gap
            return is_settled == (word == "or")

        return piece(f"({{}} {word} {{}})", of, a, b)


def make_formula_world(seed, kind):
    """The world, and the function that completes a plan for `every_plan`."""
    rng = np.random.default_rng(seed)
    world = make_world(seed, kind, ["time"] * (seed % 4 == 0))
    X, names, formulas = world.X, ["cards", "debt", "income", "months"], {}
    if kind in TAKE_INFINITY:
        X["load"] = X.debt / X.cards.where(X.cards >= 0)
        names.append("load")
        formulas["load"] = Piece("debt / cards", _load, frozenset(["debt", "cards"]))
    writer = Writer(rng, names, "grade" in X)
    people = X.to_dict("records")
    while True:
        formula = writer.number(rng.integers(1, 4))
        values = np.array([attempt(formula, row, row, otherwise=np.nan) for row in people], float)
        is_usable = (np.abs(values) < 1e6) & (values != SPECIAL)
        if formula.reads and is_usable.mean() > 0.6 and len(set(values[is_usable])) > 2:
            break
    formulas["ratio"] = formula
    X["ratio"] = np.where(is_usable, values, 0.25 if kind == "boosting" else np.nan)
    world.y ^= (X.ratio > X.ratio.median()).to_numpy() & (rng.random(len(X)) < 0.8)
    world.models.clear()
    world.fit(seed)
    world.actions["rules"] += [{"derive": k, "formula": one.text} for k, one in formulas.items()]
    writer.names = [*names, "ratio"]
    rules = [_rule(writer, world) for _ in range(rng.integers(3))]

    def follow(world, before, after):
        for name, formula in formulas.items():
            after[name] = _recomputed(world, name, formula, before, after)
            if after[name] is None:
                return None
        is_worse = (rule(before, after) > rule(before, before) * (1 + 1e-13) for rule in rules)
        return None if any(is_worse) else after

    return world, follow


def _load(before, after):
    if not (is_known(after["debt"]) and is_known(after["cards"])):
        raise Gap
    return FUNCTIONS["({} / {})"](after["debt"], after["cards"])


def _recomputed(world, name, formula, before, after):
    """None where the plan would give it no usable value."""
    own, value = before[name], attempt(formula, before, after)
    if value is None or all(same(before[one], after[one]) for one in formula.reads):
        return own
    if not math.isfinite(value) and any(after[one] in (np.inf, -np.inf) for one in formula.reads):
        return own
    if same(value, own):
        reads_gaps = any(
            word + "(" in formula.text for word in ("if", "default", "lookup", "before")
        )
        return own if value == value or reads_gaps else None
    largest = 1e300 if world.kind in TAKE_INFINITY else 3.4e38
    return value if abs(value) < largest and value != SPECIAL else None


def _rule(writer, world):
    """Adds a rule to the action file, and gives its breach."""
    rule, when = {}, Piece("", lambda *rows: True)
    if writer.rng.random() < 0.5:
        when = writer.condition(writer.rng.integers(2), lazy=False)
        rule["when"] = when.text
    if writer.rng.random() < 0.3:
        test = writer.condition(1, lazy=False)
        breach = piece("not ({})", lambda *rows: float(test.of(*rows)), test)
    else:
        value, bound = writer.number(writer.rng.integers(3)), writer.pick([0.51237, 2.01237])

        def excess(*rows):
            over = value.of(*rows) - bound
            return max(over, 0) if over < 1e300 else 1e300

        breach = piece(f"{{}} <= {bound}", excess, value)
    world.actions["rules"].append(rule | {"require": breach.text})
    both = Piece("", lambda *rows: when.of(*rows) * breach.of(*rows))
    return lambda *rows: attempt(both, *rows, otherwise=0)
