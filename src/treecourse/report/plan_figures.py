"""A plan's probability and cost, with enough digits to agree with its verdict."""

from collections.abc import Iterable
from contextlib import suppress
from decimal import ROUND_FLOOR, Context

from treecourse.errors import OptionError
from treecourse.models.decision import Decision
from treecourse.printing import beside


def cutoffs_of(decision: Decision, margin: float) -> tuple[float, ...]:
    """The probabilities or predictions at which a verdict turns, without the margin and with it."""
    cutoffs = []
    for member in decision.members:
        if member.goal.threshold is not None:
            cutoffs.append(member.goal.threshold)
            continue
        with suppress(OptionError):  # a multiclass model picks the likeliest class, with no cutoff
            cutoffs.append(member.rule.cut(member.sums, member.goal.position))
    shift = -margin if decision.is_regression and decision.desired == "low" else margin
    return (*cutoffs, *(round(cutoff + shift, 12) for cutoff in cutoffs if margin))


def measure_of(decision: Decision) -> str:
    return "prediction" if decision.is_regression else "probability"


def probability_text(value: float | str, cutoffs: Iterable[float | str]) -> str:
    """The figures may come from JSON, where infinity is text."""
    return beside(float(value), [float(cutoff) for cutoff in cutoffs])


def lower_bound_text(bound: float) -> str:
    """Rounded down, so that it stays a bound."""
    rounded = Context(prec=3, rounding=ROUND_FLOOR).create_decimal(f"{bound:.12g}")
    return f"{float(rounded):g}"
