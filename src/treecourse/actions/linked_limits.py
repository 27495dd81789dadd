"""The keys under [features] of a column that moves with others: derived, a clock or a dummy.

Such a column's new value is not chosen on its own, so each limit on it becomes a requirement.
"""

from collections.abc import Iterable, Iterator
from typing import Literal

from treecourse.actions.features import Feature
from treecourse.actions.grid import Grid
from treecourse.actions.programs import (
    ROUNDING,
    Instruction,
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
from treecourse.actions.rules import Requirement
from treecourse.arrays import floats
from treecourse.columns import Level

Link = Literal["derived", "a clock", "in a group"]

_NO_COST = {
    "derived": "it costs nothing",
    "a clock": "waiting is priced by `cost_per_month`",
}
_NO_STEP = {
    "derived": "its formula gives its value; round that with `decimals`",
    "a clock": "its rate gives its value",
}


def requirements_of(feature: Feature, link: Link, trace: Program | None) -> Iterator[Requirement]:
    new, old = (Instruction(Op.COLUMN, feature.index),), (Instruction(Op.BEFORE, feature.index),)
    changes = negation(_is_near(new, old))
    for key, text, is_broken in _limits(feature, link, new, old, trace):
        breach = apply(Op.MULTIPLY, changes, is_broken)
        yield Requirement(
            f"{feature.label}: {text}", None, breach, constant(0), (feature.name, key)
        )


def idle_keys(feature: Feature, link: Link) -> Iterator[tuple[str, str]]:
    """Each key that is given but can mean nothing on this column, and why."""
    spec = feature.spec
    if not _are_transitions_numbers(feature):
        yield "transitions", "its values are numbers, not names"
    if link == "in a group":
        if spec.levels is not None:
            yield "levels", "the rule gives the group's levels"
        return
    if spec.weight != 1:
        yield "weight", _NO_COST[link]
    if spec.cost is not None:
        yield "cost", _NO_COST[link]
    if spec.step is not None and not Grid.of_step(spec.step).holds(feature.known).all():
        yield "step", _NO_STEP[link]
    if spec.fillable:
        yield "fillable", "it is never filled in directly"


def _limits(
    feature: Feature, link: Link, new: Program, old: Program, trace: Program | None
) -> Iterator[tuple[str, str, Program]]:
    """Each key, its meaning, and a program that gives 1 where a changed value breaks it."""
    spec, levels = feature.spec, None if link == "in a group" else feature.spec.levels

    def is_among(value: Program, listed: Iterable[Level]) -> Program:
        tests = [_is_near(value, constant(feature.code(level))) for level in listed]
        return fold(Op.MAX, [constant(0), *tests])

    def rank(value: Program) -> Program:
        ranks = enumerate(levels or ())
        return fold(
            Op.ADD, [apply(Op.MULTIPLY, constant(k), is_among(value, [v])) for k, v in ranks]
        )

    def is_above(left: Program, right: Program) -> Program:
        lead = apply(Op.SUBTRACT, left, right)
        return apply(Op.POSITIVE, without_trace(lead, trace) if trace else lead)

    if link == "derived":  # a clock stops at these, and a dummy's are in `Limits`
        if spec.min is not None:
            least = constant(spec.min - ROUNDING * abs(spec.min))
            yield "min", f"may not go below {spec.min:.10g}", is_above(least, new)
        if spec.max is not None:
            most = constant(spec.max + ROUNDING * abs(spec.max))
            yield "max", f"may not go above {spec.max:.10g}", is_above(new, most)
    if spec.min_change:
        text, least = f"must change by at least {spec.min_change:.10g}", constant(spec.min_change)
        too_near = _is_short_of(new, old, least)
        if levels:
            too_near = apply(
                Op.MULTIPLY, is_among(old, levels), _is_short_of(rank(new), rank(old), least)
            )
        yield "min_change", f"{text}, if at all", too_near
    if spec.max_change is not None:
        text, reach = f"may change by at most {spec.max_change:.10g}", constant(spec.max_change)
        too_far = _is_beyond(new, old, reach)
        if levels:
            too_far = apply(
                Op.MULTIPLY, is_among(old, levels), _is_beyond(rank(new), rank(old), reach)
            )
        yield "max_change", text, too_far
    if spec.max_change_percent is not None:
        text = f"may change by at most {spec.max_change_percent:.10g}% of its value"
        reach = apply(Op.MULTIPLY, apply(Op.ABS, old), constant(spec.max_change_percent / 100))
        yield "max_change_percent", text, _is_beyond(new, old, reach)
    if spec.allowed is not None:
        yield "allowed", "only the listed values", negation(is_among(new, spec.allowed))
    if levels:
        yield "levels", "only the listed levels", negation(is_among(new, levels))
    if spec.transitions is not None and _are_transitions_numbers(feature):
        ways = [
            apply(Op.MIN, is_among(old, [source]), is_among(new, targets))
            for source, targets in spec.transitions.items()
        ]
        yield (
            "transitions",
            "only the listed transitions",
            negation(fold(Op.MAX, [constant(0), *ways])),
        )
    if link == "in a group" and spec.step and not Grid.of_step(spec.step).holds(floats([1]))[0]:
        yield "step", f"only multiples of {spec.step:.10g}", exceeds(new, constant(0))


def _are_transitions_numbers(feature: Feature) -> bool:
    ways = (feature.spec.transitions or {}).items()
    return all(feature.find_code(one) is not None for old, new in ways for one in (old, *new))


def _distance(value: Program, other: Program) -> Program:
    return apply(Op.ABS, apply(Op.SUBTRACT, value, other))


def _is_near(value: Program, other: Program) -> Program:
    """0 where either is NaN."""
    return exceeds(rounding_in(apply(Op.ABS, other)), _distance(value, other))


def _is_short_of(new: Program, old: Program, least: Program) -> Program:
    """0 where `old` is NaN."""
    rounding = rounding_in(apply(Op.ADD, least, apply(Op.ABS, old)))
    return exceeds(apply(Op.SUBTRACT, least, rounding), _distance(new, old))


def _is_beyond(new: Program, old: Program, reach: Program) -> Program:
    """0 where `old` is NaN."""
    rounding = rounding_in(apply(Op.ADD, reach, apply(Op.ABS, old)))
    return exceeds(_distance(new, old), apply(Op.ADD, reach, rounding))
