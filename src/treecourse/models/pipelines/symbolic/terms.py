"""One row's value as a formula, with NumPy's and pandas' operations on it.

Each operation is recorded in the order and the precision in which NumPy does it.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from treecourse.actions import programs
from treecourse.actions.programs import Op, Program, apply, constant, negation
from treecourse.arrays import LARGEST, builtin, floats

MAX_INSTRUCTIONS = 5000
_LONGEST_TEXT = 200
_MOST_PAIRS = 10_000
_BOOL, _FLOAT = np.dtype(bool), np.dtype(float)


class Untraceable(Exception):
    """What a step does that has no formula."""


@dataclass(frozen=True, eq=False)
class Symbol:
    program: Program
    dtype: np.dtype
    text: str
    labels: tuple[Any, ...] | None = None  # if given, the program's value is a place among them
    scalar: Any = None  # a constant as it was written, since Python's numbers have no precision
    lost: str = ""  # why there is no formula
    text_type: Any = object  # of the labels; under pandas' `str`, a test of a gap is False, not NaN
    categories: pd.Index | None = None  # of a pandas category, in the order of its codes
    sign_bit: Program = ()  # given if it can be -0.0, which a program would divide by as by 0.0
    unwrapped: Program = ()  # of arithmetic on small integers, before it overflows


def held_as(term: Symbol, dtype: Any) -> Symbol:
    if isinstance(dtype, pd.CategoricalDtype):
        term, dtype = replace(term, categories=dtype.categories), dtype.categories.dtype
    return replace(term, text_type=dtype) if isinstance(dtype, pd.StringDtype) else term


def lost(why: str) -> Symbol:
    """Whatever is made of it is lost too, but the step's other outputs are not."""
    return Symbol((), _FLOAT, "?", lost=why)


def term_of(value: Any) -> Symbol:
    if isinstance(value, Symbol):
        return value
    if value is None or value is pd.NA:
        value = math.nan
    if isinstance(builtin(value), int | float):
        return Symbol(constant(value), np.asarray(value).dtype, repr(builtin(value)), scalar=value)
    return Symbol(constant(0), np.dtype(object), repr(value), (value,), value)


def _made(program: Program, dtype: Any, text: str, *parts: Symbol, labels: Any = None) -> Symbol:
    if why := next((part.lost for part in parts if part.lost), ""):
        return lost(why)
    if len(program) > MAX_INSTRUCTIONS:
        return lost(f"its formula has more than {MAX_INSTRUCTIONS:,} operations")
    return Symbol(program, np.dtype(dtype), text[:_LONGEST_TEXT], labels)


def _is_true(x: Program) -> Program:
    return negation(apply(Op.SAME, x, constant(0)))


def _towards_zero(x: Program) -> Program:
    return apply(Op.WHERE, apply(Op.LESS, x, constant(0)), programs.ceiling(x), apply(Op.FLOOR, x))


def _power(base: Program, exponent: Program) -> Program:
    """NumPy takes two more short cuts than squaring."""
    if exponent == constant(0.5):
        return apply(Op.SQRT, base)
    if exponent == constant(-1):
        return apply(Op.DIVIDE, constant(1), base)
    return apply(Op.POWER, base, exponent)


def _quotient(a: Program, b: Program) -> Program:
    return apply(Op.FLOOR, apply(Op.DIVIDE, a, b))


def _skipping_gaps(op: Op, a: Program, b: Program) -> Program:
    return apply(op, apply(Op.FILL, a, b), apply(Op.FILL, b, a))


_SAME_NAME = "ADD SUBTRACT MULTIPLY DIVIDE FLOOR SQRT LOG LOG2 LOG10 LOG1P EXP EXPM1 LESS"
# By the name of NumPy's ufunc.
_FORMULAS: dict[str, Callable[..., Program]] = {
    **{name.lower(): partial(apply, Op[name]) for name in _SAME_NAME.split()},
    **dict.fromkeys(("absolute", "fabs"), partial(apply, Op.ABS)),
    **dict.fromkeys(("power", "float_power"), _power),
    "positive": lambda x: x,
    "negative": lambda x: apply(Op.SUBTRACT, constant(0), x),
    "square": lambda x: _power(x, constant(2)),
    "reciprocal": lambda x: _power(x, constant(-1)),
    "sign": lambda x: programs.bands(x, [np.nextafter(0, -1), 0], [-1, 0, 1]),
    "rint": partial(apply, Op.ROUND),
    "ceil": programs.ceiling,
    "trunc": _towards_zero,
    "floor_divide": _quotient,
    "remainder": lambda a, b: apply(Op.SUBTRACT, a, apply(Op.MULTIPLY, _quotient(a, b), b)),
    "minimum": partial(apply, Op.MIN),
    "maximum": partial(apply, Op.MAX),
    "fmin": partial(_skipping_gaps, Op.MIN),
    "fmax": partial(_skipping_gaps, Op.MAX),
    "less_equal": partial(apply, Op.AT_MOST),
    "greater": lambda a, b: apply(Op.LESS, b, a),
    "greater_equal": lambda a, b: apply(Op.AT_MOST, b, a),
    "equal": partial(apply, Op.SAME),
    "not_equal": lambda a, b: negation(apply(Op.SAME, a, b)),
    "isnan": partial(apply, Op.IS_MISSING),
    "isinf": lambda x: apply(Op.LESS, constant(LARGEST), apply(Op.ABS, x)),
    "isfinite": lambda x: apply(Op.AT_MOST, apply(Op.ABS, x), constant(LARGEST)),
    "logical_and": lambda a, b: apply(Op.MIN, _is_true(a), _is_true(b)),
    "logical_or": lambda a, b: apply(Op.MAX, _is_true(a), _is_true(b)),
    "logical_xor": lambda a, b: negation(apply(Op.SAME, _is_true(a), _is_true(b))),
    "logical_not": lambda x: apply(Op.SAME, x, constant(0)),
}
_ON_BOOLS = {
    **dict.fromkeys(("bitwise_and", "multiply"), "logical_and"),
    **dict.fromkeys(("bitwise_or", "add"), "logical_or"),
    "bitwise_xor": "logical_xor",
    "invert": "logical_not",
}
_WRAPPING = ("add", "subtract", "multiply", "negative", "square", "power")
_SIGNS = {
    **{"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "power": "**"},
    **{"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="},
    **{"equal": "==", "not_equal": "!=", "logical_and": "and", "logical_or": "or"},
}


def operation(ufunc: np.ufunc, *values: Any) -> Symbol:
    terms, name = [term_of(value) for value in values], ufunc.__name__
    if any(term.labels is not None for term in terms):
        return _on_labels(ufunc, terms)
    if all(term.dtype == _BOOL for term in terms):
        name = _ON_BOOLS.get(name, name)
    if name not in _FORMULAS:
        return lost(f"it calls {name}")
    if name in ("floor_divide", "remainder") and not _is_whole(terms[1]):
        return lost(f"it calls {name} with a divisor that may not be whole")
    examples = [np.ones(1, t.dtype) if t.scalar is None else t.scalar for t in terms]
    with np.errstate(all="ignore"):
        dtype = np.asarray(ufunc(*examples)).dtype
    if np.float32 in (dtype, np.result_type(*examples)):
        terms = [cast(term, np.float32) for term in terms]
    program = _FORMULAS[name](*(term.program for term in terms))
    if name == "divide" and terms[1].sign_bit:
        size = apply(Op.DIVIDE, terms[0].program, apply(Op.ABS, terms[1].program))
        sign = apply(Op.WHERE, terms[1].sign_bit, constant(-1), constant(1))
        program = apply(Op.MULTIPLY, size, sign)
    texts = [term.text for term in terms]
    text = f"({f' {_SIGNS[name]} '.join(texts)})" if name in _SIGNS else _call_text(name, *terms)
    program = apply(Op.FLOAT32, program) if dtype == np.float32 else program
    result = _made(program, dtype, text, *terms)
    if name in _WRAPPING and dtype.kind in "iu" and dtype.itemsize <= 2 and not result.lost:
        return _wrapped(name, result, terms)
    has_sign = dtype.kind == "f" and not result.lost
    return replace(result, sign_bit=_sign_bit(name, terms)) if has_sign else result


def _wrapped(name: str, result: Symbol, terms: Sequence[Symbol]) -> Symbol:
    """Columns of small integers overflow. Wrapping once at the end gives the same as each time."""
    if not any(one.unwrapped or one.program[-1].op == Op.VALUE for one in terms):
        return result
    exact = _FORMULAS[name](
        *((one.unwrapped if one.dtype == result.dtype else ()) or one.program for one in terms)
    )
    lowest, size = constant(np.iinfo(result.dtype).min), constant(256**result.dtype.itemsize)
    turns = _quotient(apply(Op.SUBTRACT, exact, lowest), size)
    program = apply(Op.SUBTRACT, exact, apply(Op.MULTIPLY, turns, size))
    return replace(result, program=program, unwrapped=exact)


def _sign_bit(name: str, terms: Sequence[Symbol]) -> Program:
    """Only for an operation that can give -0.0."""
    signed = [term for term in terms if term.scalar is None or not term.scalar > 0]
    if name in ("multiply", "divide") and len(signed) < 2:
        if not any(term.sign_bit or term.scalar is not None for term in signed):
            return ()
    elif name not in ("multiply", "divide", "negative", "rint", "ceil", "trunc"):
        return ()
    bits = [term.sign_bit or apply(Op.LESS, term.program, constant(0)) for term in signed]
    bits += [constant(1)] * (name == "negative")
    return reduce(lambda a, b: negation(apply(Op.SAME, a, b)), bits) if bits else ()


def _is_whole(term: Symbol) -> bool:
    return term.dtype.kind in "iu" or (term.scalar is not None and term.scalar % 1 == 0)


def _call_text(name: str, *terms: Symbol) -> str:
    return f"{name}({', '.join(map(plain_text, terms))})"


def plain_text(term: Symbol) -> str:
    return term.text[1:-1] if term.text[0] + term.text[-1] == "()" else term.text


def _on_labels(ufunc: np.ufunc, terms: Sequence[Symbol]) -> Symbol:
    varying = [term for term in terms if term.scalar is None]
    if not varying or any(term.labels is None for term in varying):
        return lost(f"it calls {ufunc.__name__} on text and numbers")
    if len(varying) == 2:
        return _on_pairs(ufunc, *varying)

    def function(labels: pd.Series) -> Any:
        return ufunc(*(labels if term.scalar is None else term.scalar for term in terms))

    return by_label(varying[0], function, _call_text(ufunc.__name__, *terms))


def _on_pairs(ufunc: np.ufunc, a: Symbol, b: Symbol) -> Symbol:
    """As where two categories are joined into one: run on every pair of their labels and gaps."""
    firsts, seconds = _with_gap(a), _with_gap(b)
    if (count := len(firsts) * len(seconds)) > _MOST_PAIRS:
        return lost(f"it joins categories into more than {_MOST_PAIRS:,} pairs")
    first, second = (
        filled(replace(term, dtype=_FLOAT, labels=None), len(term.labels or ())) for term in (a, b)
    )
    pair = operation(np.add, operation(np.multiply, first, len(seconds)), second)
    rows, columns = np.divmod(np.arange(count), len(seconds))
    results = ufunc(firsts[rows].reset_index(drop=True), seconds[columns].reset_index(drop=True))
    results = results.iloc[[*range(count), -1]]
    return _table(pair, np.arange(count - 1) + 0.5, results, _call_text(ufunc.__name__, a, b))


def _with_gap(term: Symbol) -> pd.Series:
    return pd.Series([*(term.labels or ()), math.nan], dtype=term.text_type)


def by_label(term: Symbol, function: Callable[[pd.Series], Any], text: str | None = None) -> Symbol:
    """Any function of one category, found by running it on all of its labels and on a gap."""
    labels = _with_gap(term)
    try:
        results = pd.Series(function(labels))
    except (AttributeError, LookupError, TypeError, ValueError):  # it takes no gaps
        results = pd.Series(function(labels[:-1])).reindex(labels.index)
    return _table(term, np.arange(len(labels) - 2) + 0.5, results, text or term.text)


def _table(term: Symbol, edges: Any, results: pd.Series, text: str) -> Symbol:
    """`results` holds one value for each band, and then one for a gap."""
    held, results, labels = results.dtype, results.astype(object).infer_objects(), None
    dtype = results.dtype if results.dtype.kind in "biuf" else np.dtype(object)
    if dtype.kind == "O":
        codes, found = pd.factorize(results)
        results, labels = pd.Series(np.where(codes < 0, np.nan, codes)), tuple(found)
    *values, at_gap = floats(results)
    program = programs.bands(term.program, edges, values, at_gap)
    return held_as(_made(program, dtype, text, term, labels=labels), held)


def cast(value: Any, dtype: Any) -> Symbol:
    term = term_of(value)
    if term.labels is not None:
        return term if str(dtype) == "category" else by_label(term, lambda own: own.astype(dtype))
    if dtype is object or str(dtype) in ("object", "category"):
        return term
    if (plain := getattr(pd.api.types.pandas_dtype(dtype), "numpy_dtype", None)) is not None:
        dtype = plain if plain.kind == "f" else _FLOAT  # such as Int64, which keeps gaps
    dtype, program = np.dtype(dtype), term.program
    if dtype == term.dtype or term.lost:
        return term
    if dtype == _BOOL:
        program = _is_true(program)
    elif dtype == np.float32:
        program = apply(Op.FLOAT32, program)
    elif dtype.kind in "iu":
        program = _towards_zero(program) if term.dtype.kind == "f" else program
    elif dtype != _FLOAT:
        return lost(f"it casts numbers to {dtype}")
    return Symbol(program, dtype, term.text, sign_bit=term.sign_bit if dtype.kind == "f" else ())


def is_missing(term: Symbol) -> Symbol:
    return operation(np.isnan, replace(term, dtype=_FLOAT, labels=None))


def where(condition: Any, then: Any, otherwise: Any) -> Symbol:
    test, a, b = map(term_of, (condition, then, otherwise))
    text, labels, dtype = _call_text("where", test, a, b), None, np.dtype(object)
    if a.labels is None and b.labels is None:
        dtype = np.result_type(*(t.dtype if t.scalar is None else t.scalar for t in (a, b)))
        if dtype == np.float32:
            a, b = cast(a, dtype), cast(b, dtype)
    else:
        if any(t.labels is None and (t.scalar is None or t.scalar == t.scalar) for t in (a, b)):
            return lost("it mixes text and numbers in one column")
        labels = tuple(dict.fromkeys([*(a.labels or ()), *(b.labels or ())]))
        places = {label: place for place, label in enumerate(labels)}
        a, b = (by_label(t, lambda own: own.map(places)) if t.labels else t for t in (a, b))
    program = apply(Op.WHERE, test.program, a.program, b.program)
    return _made(program, dtype, text, test, a, b, labels=labels)


def filled(value: Any, default: Any) -> Symbol:
    term, other = term_of(value), term_of(default)
    if term.labels is not None or other.labels is not None:
        return where(is_missing(term), other, term)
    other = cast(other, np.float32) if term.dtype == np.float32 else other
    program = apply(Op.FILL, term.program, other.program)
    return _made(program, term.dtype, _call_text("fill", term, other), term, other)


def codes_of(term: Symbol) -> Symbol:
    if (categories := term.categories) is None:
        return lost("it uses the codes of a pandas category")
    if term.labels is not None:
        return by_label(term, categories.get_indexer)
    return mapped(term, {one: code for code, one in enumerate(categories)}, -1)


def rounded_as_in_python(term: Symbol, decimals: int) -> Symbol:
    """Python rounds the exact number. NumPy first rounds its multiple of ten, which may be a half.

    Dekker's product gives the error of that multiple, and so the side of the half.
    """
    if not 0 < decimals <= 10 or term.dtype != _FLOAT:
        return rounded(term, decimals)
    add, less, times = (partial(operation, one) for one in (np.add, np.subtract, np.multiply))
    scale, spread = 10.0**decimals, times(term, 2.0**27 + 1)
    grown, head = times(term, scale), less(spread, less(spread, term))
    error = add(less(times(head, scale), grown), times(less(term, head), scale))
    is_half = operation(np.equal, less(grown, operation(np.floor, grown)), 0.5)
    nudged = add(grown, where(is_half, times(operation(np.sign, error), 0.25), 0.0))
    result = operation(np.divide, operation(np.rint, nudged), scale)
    return replace(result, text=_call_text("round", term))


def rounded(term: Symbol, decimals: int = 0) -> Symbol:
    if not decimals or (term.dtype.kind != "f" and decimals > 0):
        return operation(np.rint, term) if term.dtype.kind == "f" else term
    grow, shrink = (np.multiply, np.divide) if decimals > 0 else (np.divide, np.multiply)
    scale = 10.0 ** abs(decimals)
    result = operation(shrink, operation(np.rint, operation(grow, term, scale)), scale)
    return replace(result, text=_call_text("round", term))


def clipped(term: Symbol, low: Any, high: Any, *, like_pandas: bool = False) -> Symbol:
    """pandas ignores a missing bound, and where bounds cross it does not let the upper one win."""
    ends = [term_of(bound) for bound in (low, high) if bound is not None]
    if like_pandas and not all(end.scalar is not None and end.scalar == end.scalar for end in ends):
        raised = term if low is None else where(operation(np.less, term, low), low, term)
        return raised if high is None else where(operation(np.greater, term, high), high, raised)
    if like_pandas and len(ends) == 2:
        low, high = sorted(end.scalar for end in ends)
    term = term if low is None else operation(np.maximum, term, low)
    return term if high is None else operation(np.minimum, term, high)


def is_among(term: Symbol, values: Iterable[Any]) -> Symbol:
    listed = list(values)
    if term.labels is not None:
        return by_label(term, lambda own: own.isin(listed))
    return cast(mapped(term, dict.fromkeys(listed, 1), 0), bool)


def mapped(term: Symbol, values: Any, default: Any = math.nan) -> Symbol:
    """For numbers. Each key is looked for exactly, and may be NaN."""
    entries = {key: value for key, value in values.items() if not isinstance(key, str)}
    keys = sorted(key for key in entries if not pd.isna(key))
    at_gap = next((value for key, value in entries.items() if pd.isna(key)), default)
    edges = np.column_stack([np.nextafter(floats(keys), -np.inf), keys]).ravel()
    lowest = entries.get(-math.inf, default)  # no edge is below it
    results = [lowest, *(one for key in keys for one in (entries[key], default)), at_gap]
    return _table(term, edges, pd.Series(results, dtype=object), _call_text("lookup", term))


def replaced(term: Symbol, values: dict[Any, Any]) -> Symbol:
    if term.labels is not None:
        return by_label(term, lambda own: own.replace(values))
    result = term
    for value in dict.fromkeys(values.values()):
        keys = [key for key, own in values.items() if own is value or own == value]
        result = where(is_among(term, keys), value, result)
    return replace(result, text=term.text)


def banded(term: Symbol, edges: Any, function: Callable[[Any], Any]) -> Symbol:
    """A function that is level between the edges, whichever way it closes its bands."""
    edges = floats(edges)
    cuts = np.unique([np.nextafter(edges, -np.inf), edges])
    results = function(np.append(cuts, [np.inf, np.nan]))
    return _table(term, cuts, pd.Series(results), _call_text("band", term))


def across(name: str, terms: Sequence[Symbol], *, skips_gaps: bool) -> Symbol:
    """A statistic of several columns of one row."""
    if name in ("min", "max"):
        ufuncs = (np.fmin, np.fmax) if skips_gaps else (np.minimum, np.maximum)
        result = reduce(partial(operation, ufuncs[name == "max"]), terms)
    elif name in ("any", "all"):
        truths = [filled(one, name == "all") if skips_gaps else one for one in terms]
        ufunc = np.logical_or if name == "any" else np.logical_and
        result = cast(reduce(partial(operation, ufunc), truths), bool)
    elif name in ("sum", "prod"):
        numbers = [cast(one, int) if one.dtype.kind in "biu" else one for one in terms]
        numbers = [filled(one, int(name == "prod")) if skips_gaps else one for one in numbers]
        result = reduce(partial(operation, np.add if name == "sum" else np.multiply), numbers)
    elif name == "count":
        result = across(
            "sum", [operation(np.invert, is_missing(t)) for t in terms], skips_gaps=False
        )
    elif name == "mean":
        total = across("sum", terms, skips_gaps=skips_gaps)
        count = across("count", terms, skips_gaps=False) if skips_gaps else len(terms)
        result = operation(np.divide, total, cast(count, np.result_type(total.dtype, 1.0)))
    else:
        return lost(f"it takes the {name} of several columns")
    return replace(result, text=_call_text(name, *terms)[:_LONGEST_TEXT])


def spread(name: str, terms: Sequence[Symbol], ddof: int, *, skips_gaps: bool) -> Symbol:
    """The "var" or the "std"."""
    mean = across("mean", terms, skips_gaps=skips_gaps)
    squares = [operation(np.square, operation(np.subtract, mean, one)) for one in terms]
    count = across("count", terms, skips_gaps=False) if skips_gaps else len(terms)
    free = operation(np.subtract, count, ddof)
    total = across("sum", squares, skips_gaps=skips_gaps)
    result = where(operation(np.greater, free, 0), operation(np.divide, total, free), math.nan)
    result = operation(np.sqrt, result) if name == "std" else result
    return replace(result, text=_call_text(name, *terms)[:_LONGEST_TEXT])
