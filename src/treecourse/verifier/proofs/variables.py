"""What the person can do, and at what cost, worked out from the actions and the cost tables."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from fractions import Fraction
from functools import cache, partial
from typing import Any

from treecourse.verifier.case_format import Case, Level, Row
from treecourse.verifier.claims import Wrong, passes, require
from treecourse.verifier.expressions import ROUNDING
from treecourse.verifier.facts import Columns, Facts
from treecourse.verifier.move_checks import GroupMove, SingleMove, WaitMove
from treecourse.verifier.proofs.boxes import (
    Allowance,
    Dimension,
    Piece,
    Pieces,
    just_above,
    just_below,
)
from treecourse.verifier.proofs.limits import check_time

_MOST_STEPS = 1e14  # from zero, so that every multiple of a step is a float of its own
_MOST_STATES = 2001


FOLLOWER = Dimension((), math.nan, lambda position: {})


def quantity(
    facts: Facts, row: Row, ranges: Iterable[tuple[float, float]], **parts: Any
) -> Dimension:
    """A number that may stay, or go to any value in the ranges that is no special code."""
    old = row[facts.name]
    own = facts.number(old) if facts.is_known(old) else math.nan
    axis = Dimension((facts.name,), own, lambda at: {facts.name: old if at != at else at}, **parts)
    least, most = facts.scorable
    pieces = tuple(filter(None, (axis.piece(max(a, least), min(b, most)) for a, b in ranges)))
    for code in facts.special:
        pieces = axis.without(pieces, code, code) if isinstance(code, float) else pieces
    return _with_pieces(axis, pieces)


def sides_of(facts: Facts, row: Row, shortest: float = 0.0) -> list[tuple[float, float]]:
    """Below the person's own value and above it, or everywhere if they have none."""
    if not facts.is_known(row[facts.name]):
        return [(-math.inf, math.inf)]
    own = facts.number(row[facts.name])
    below, above = min(just_below(own), own - shortest), max(just_above(own), own + shortest)
    return [(-math.inf, below), (above, math.inf)]


def moves_of(
    case: Case, columns: Columns, allowance: Allowance, as_recorded: bool
) -> Iterator[Dimension]:
    """With `as_recorded`, numbers take every value that a person may come back with."""
    actions, row = case.actions, case.row
    taken = {columns.named(rule.derive).name for rule in actions.rules if rule.derive}
    for rule in actions.rules:
        if members := [columns.named(name) for name in rule.one_hot or rule.thermometer or ()]:
            require(len(members) < _MOST_STATES, "a group is too large")
            names, count = [member.name for member in members], len(members)
            is_on = (lambda at, state: at < state) if rule.thermometer else int.__eq__
            states: dict[int, Row] = {
                state: {name: float(is_on(at, state)) for at, name in enumerate(names)}
                for state in range(count + bool(rule.thermometer or rule.optional))
            }
            taken.update(names)
            distance = partial(members[0].shift, cost="percentile") if rule.thermometer else None
            group = _by_row(partial(GroupMove, rule, members, row))
            yield _listed(members, row, states, group, allowance, distance)
    if (time := actions.time) is not None:
        wait = WaitMove(time, columns, row, row)
        waits = {months: wait.clocks_after(months) for months in range(time.max_months + 1)}
        states = {k: held for k, held in waits.items() if held != waits.get(k - 1)}
        clocks = [clock for clock, _, _ in wait.clocks]
        taken.update(clock.name for clock in clocks)
        move, rate = partial(WaitMove, time, columns, row), time.cost_per_month
        yield _listed(clocks, row, states, move, allowance, lambda a, b: abs(a - b) * rate)
    for name, facts in columns.items():
        if name not in taken and facts.change != "fixed":
            yield _single(facts, row, allowance, as_recorded)


def _among_levels(facts: Facts, row: Row, allowance: Allowance, is_category: bool) -> Dimension:
    """A category, or a number that takes listed values."""
    column, name, old = facts.column, facts.name, row[facts.name]
    if is_category:
        require(len(facts.states) < _MOST_STATES, f"{name!r} has too many levels")
        levels: dict[float, Any] = dict(enumerate(facts.states))
    else:
        listed = [*facts.levels(facts.declared.allowed or column.levels or ()), old]
        levels = {facts.number(level): level for level in listed if facts.is_known(level)}
    scorable = levels.values() if column.allows_unseen or not column.levels else column.levels
    kept = {*scorable, old}
    states: dict[float, Row] = {at: {name: level} for at, level in levels.items() if level in kept}
    distance = partial(facts.shift, cost="percentile") if facts.order or not is_category else None
    move = _by_row(partial(SingleMove, facts, row))
    return _listed([facts], row, states, move, allowance, distance)


def _single(facts: Facts, row: Row, allowance: Allowance, as_recorded: bool) -> Dimension:
    declared, name, move = facts.declared, facts.name, partial(SingleMove, facts, row)
    is_category = move(row).is_category
    if is_category or declared.allowed is not None or facts.column.levels is not None:
        return _among_levels(facts, row, allowance, is_category)
    low = facts.measured.min if declared.min is None else declared.min
    high = facts.measured.max if declared.max is None else declared.max
    step = declared.step or facts.measured.step
    if low is None or high is None or step is None or max(-low, high) / step > _MOST_STEPS:
        raise Wrong(f"{name!r} has no range, or no step that fits it")
    shortest, old = 0.0, row[name]
    if facts.is_known(old):
        own, percent = facts.number(old), declared.max_change_percent
        limits = declared.max_change, None if percent is None else percent / 100 * abs(own)
        reach = min((limit for limit in limits if limit is not None), default=math.inf)
        reach, least = reach + ROUNDING * (reach + abs(own)), declared.min_change or 0.0
        shortest = least - ROUNDING * (least + abs(own))
        low = max(low, own if facts.change == "increase" else own - reach)
        high = min(high, own if facts.change == "decrease" else own + reach)
    elif not declared.fillable:
        low, high = math.inf, -math.inf
    ranges = [(max(a, low), min(b, high)) for a, b in sides_of(facts, row, shortest)]
    price = cache(lambda value: allowance.units(move({name: value}).cost(allowance.cost)))
    grid = _recorded(step, facts.measured.unit, max(-low, high)) if as_recorded else _decimal(step)
    distance = partial(facts.shift, cost="percentile")
    return quantity(facts, row, ranges, step=grid, price=price, distance=distance)


def _by_row(move: Callable[[Row], Any]) -> Callable[[Row, Any], Any]:
    return lambda held, position: move(held)


def _listed(
    members: list[Facts],
    row: Row,
    states: dict[Any, Row],
    move: Callable[[Row, Any], SingleMove | GroupMove | WaitMove],
    allowance: Allowance,
    distance: Callable[[float, float], float] | None,
) -> Dimension:
    """The states that the reading of a single plan lets the person take."""
    old = {one.name: row[one.name] for one in members}
    own = next((float(place) for place, held in states.items() if held == old), math.nan)
    pieces = []
    for place, held in sorted(states.items()):
        new = [(one, held[one.name]) for one in members if held[one.name] != old[one.name]]
        check_time()
        is_scorable = new and all(_is_scorable(one, value) for one, value in new)
        if is_scorable and passes((step := move(held, place)).check):
            cost = allowance.units(step.cost(allowance.cost))
            pieces.append(Piece(float(place), float(place), cost))
    axis = Dimension(tuple(old), own, lambda place: states.get(place, old), distance=distance)
    return _with_pieces(axis, tuple(pieces))


def _is_scorable(facts: Facts, value: Level | None) -> bool:
    return facts.is_text or facts.scorable[0] <= facts.number(value) <= facts.scorable[1]


def _with_pieces(axis: Dimension, moving: Pieces) -> Dimension:
    stay = Piece(axis.own, axis.own, 0, True)
    pieces = (stay, *moving) if math.isnan(axis.own) else tuple(sorted((stay, *moving)))
    return replace(axis, pieces=pieces)


def _decimal(step: float) -> Fraction:
    decimal = Fraction(repr(step))
    return decimal if max(decimal.numerator, decimal.denominator) <= 2**53 else Fraction(step)


def _recorded(step: float, unit: float | None, size: float) -> Fraction | None:
    """The largest unit that divides the step and the reference; None if any number will do."""
    a, b = _decimal(step), _decimal(unit or 0.0)
    common = math.gcd(a.numerator * b.denominator, b.numerator * a.denominator)
    found = Fraction(common, a.denominator * b.denominator)
    return found if unit and size / found <= _MOST_STEPS else None
