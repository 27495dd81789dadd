"""Arithmetic that gives infinity or NaN where Python would raise."""

import math
from collections.abc import Callable


def divide(a: float, b: float) -> float:
    return a / b if b else a * math.inf


def power(base: float, exponent: float) -> float:
    if exponent == 2:
        return base * base
    try:
        return math.pow(base + 0.0, exponent)
    except OverflowError:
        return -math.inf if base < 0 and exponent % 2 == 1 else math.inf
    except ValueError:
        return math.inf if base == 0 else math.nan


def least(a: float, b: float) -> float:
    return math.nan if math.isnan(a) or math.isnan(b) else min(a, b)


def greatest(a: float, b: float) -> float:
    return -least(-a, -b)


def _total(function: Callable[[float], float], pole: float = math.nan) -> Callable[[float], float]:
    def on_any_value(value: float) -> float:
        try:
            return float(function(value))
        except OverflowError:
            return math.copysign(math.inf, value)
        except ValueError:
            return -math.inf if value == pole else math.nan

    return on_any_value


FUNCTIONS: dict[tuple[str, int], Callable[..., float]] = {
    ("abs", 1): abs,
    ("min", 2): least,
    ("max", 2): greatest,
    ("clip", 3): lambda value, low, high: least(greatest(value, low), high),
    ("round", 1): _total(round),
    ("floor", 1): _total(math.floor),
    ("ceil", 1): _total(math.ceil),
    ("sqrt", 1): _total(math.sqrt),
    ("exp", 1): _total(math.exp),
    ("expm1", 1): _total(math.expm1),
    ("log", 1): _total(math.log, pole=0),
    ("log2", 1): _total(math.log2, pole=0),
    ("log10", 1): _total(math.log10, pole=0),
    ("log1p", 1): _total(math.log1p, pole=-1),
}
