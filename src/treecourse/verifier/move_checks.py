"""Whether one step keeps to the actions, and what it costs."""

import math
from collections.abc import Callable, Iterable
from typing import Any

from treecourse.verifier.case_format import Level, Row, Rule, Time, Transitions
from treecourse.verifier.claims import Wrong, require
from treecourse.verifier.facts import Columns, Facts

_ROUNDING = 4e-15


class SingleMove:
    """A change to one feature."""

    def __init__(self, facts: Facts, before: Row, after: Row) -> None:
        self.facts, self.old, self.new = facts, before[facts.name], after[facts.name]
        self.months = None
        declared = facts.declared
        limits = declared.min, declared.max, declared.step, declared.min_change, declared.max_change
        is_bare = all(limit is None for limit in (*limits, declared.max_change_percent))
        self.is_category = bool(
            facts.is_text
            or declared.levels
            or declared.transitions is not None
            or (facts.column.levels is not None and facts.change == "any" and is_bare)
        )

    def check(self) -> None:
        facts, declared = self.facts, self.facts.declared
        _check_movable(facts, self.old, self.new)
        if declared.allowed is not None:
            is_allowed = self.new in facts.levels(declared.allowed)
            require(is_allowed, f"{facts.name!r} may not become {self.new!r}")
        if self.is_category:
            self._check_category()
        else:
            self._check_quantity(facts.number(self.new))

    def cost(self, cost: str) -> float:
        facts, order = self.facts, self.facts.order or []
        if cost == "changes":
            return facts.declared.weight
        size = _jump(cost, facts.declared.cost)
        if not self.is_category and facts.is_known(self.old):
            size = facts.shift(facts.number(self.old), facts.number(self.new), cost)
        elif self.old in order and self.new in order and facts.declared.cost is None:
            size = facts.shift(order.index(self.old), order.index(self.new), cost)
        return facts.declared.weight * size

    def _check_category(self) -> None:
        facts, declared, name = self.facts, self.facts.declared, repr(self.facts.name)
        require(self.new in facts.states, f"{name} has no level {self.new!r}")
        _check_transition(name, declared.transitions, self.old, self.new, facts.level)
        if not facts.is_text:
            _check_range(facts, facts.number(self.new), declared.min, declared.max)
        order = facts.order or []
        if self.old in order and self.new in order:
            _check_distance(facts, order.index(self.old), order.index(self.new))
        else:
            is_free = facts.change == "any" or (bool(order) and declared.fillable)
            require(is_free, f"{name} has no order in which to leave {self.old!r}")

    def _check_quantity(self, new: float) -> None:
        facts, declared, measured = self.facts, self.facts.declared, self.facts.measured
        is_listed = declared.allowed is not None or facts.column.levels is not None
        low, high, step = declared.min, declared.max, declared.step
        if not is_listed:
            low = measured.min if low is None else low
            high = measured.max if high is None else high
            step = step or measured.step
            require(None not in (low, high, step), f"{facts.name!r} has no range or no step")
        elif declared.allowed is None:
            require(new in (facts.column.levels or ()), f"{facts.name!r} has no level {new!r}")
        _check_range(facts, new, low, high)
        _check_step(facts, new, step)
        if facts.is_known(self.old):
            _check_distance(facts, facts.number(self.old), new)


class GroupMove:
    """A change of state among dummies."""

    def __init__(self, rule: Rule, members: list[Facts], before: Row, after: Row) -> None:
        self.rule, self.members, self.before, self.after = rule, members, before, after
        self.months = None
        self._name = f"the group of {members[0].name!r}"

    def check(self) -> None:
        for member in self.members:
            old, new = self.before[member.name], self.after[member.name]
            if old != new:
                _check_movable(member, old, new)
                _check_range(member, member.number(new), member.declared.min, member.declared.max)
                if member.is_known(old):
                    _check_direction(member, member.number(old), member.number(new))
                check_linked(member, old, member.number(new), None)
                _check_step(member, member.number(new), member.declared.step)
        old, new = self._state(self.before), self._state(self.after)
        require(new is not None, f"{self._name} is not left at one legal level")
        _check_transition(self._name, self.rule.transitions, old, new, str)

    def cost(self, cost: str) -> float:
        costs = [one.declared.cost for one in self.members if one.declared.cost is not None]
        declared = max(costs, default=None) if self.rule.cost is None else self.rule.cost
        size = _jump(cost, declared)
        if self.rule.thermometer and declared is None and cost != "changes":
            old, new = self._state(self.before), self._state(self.after)
            if isinstance(old, int) and isinstance(new, int):
                size = self.members[0].shift(old, new, cost)
        return max(member.declared.weight for member in self.members) * size

    def _state(self, row: Row) -> int | str | None:
        """How many are on in a thermometer, or which is in a one-hot group; None if illegal."""
        values = [row[member.name] for member in self.members]
        ones = values.count(1)
        if ones + values.count(0) < len(values):
            return None
        if self.rule.thermometer:
            return ones if values[:ones] == [1] * ones else None
        if ones == 1:
            return self.members[values.index(1)].name
        return "none" if ones == 0 and self.rule.optional else None


class WaitMove:
    """`months` is the shortest wait that explains the clocks, which is found if it is not given."""

    def __init__(
        self, time: Time, columns: Columns, before: Row, after: Row, months: int | None = None
    ) -> None:
        self.time, self.before, self.after = time, before, after
        self.clocks = [(columns.named(name), rate, 1) for name, rate in time.per_month.items()]
        self.clocks += [(columns.named(name), rate, 12) for name, rate in time.per_year.items()]
        waits = range(time.max_months + 1)
        self.months = months if months is not None else next(filter(self._explains, waits), None)

    def check(self) -> None:
        require(self.months is not None, "no wait within the horizon moves the clocks like that")
        for facts, _, _ in self.clocks:
            old, new = self.before[facts.name], self.after[facts.name]
            if old != new:
                require(facts.is_known(new), f"{facts.name!r} is set to a special value")
                check_linked(facts, old, facts.number(new), facts.order)

    def cost(self, cost: str) -> float:
        require(self.months is not None, "the wait has no length")
        return 1.0 if cost == "changes" else (self.months or 0) * self.time.cost_per_month

    def clocks_after(self, months: int) -> Row:
        row: Row = {}
        for facts, rate, period in self.clocks:
            row[facts.name] = old = self.before[facts.name]
            if facts.is_known(old):
                start, low, high = facts.number(old), facts.declared.min, facts.declared.max
                due = start + rate * (months // period)
                due = due if low is None else max(due, min(low, start))
                row[facts.name] = due if high is None else min(due, max(high, start))
        return row

    def _explains(self, months: int) -> bool:
        due = self.clocks_after(months).items()
        return all(self.after[name] == one or _is_near(self.after[name], one) for name, one in due)


def check_derived(facts: Facts, old: Level | None, new: float, trace: float) -> None:
    require(facts.is_known(new), f"{facts.name!r} is set to a special value")
    if not _is_near(new, old):
        low, high = facts.declared.min, facts.declared.max
        ends = (None if end is None or _is_near(new, end, trace) else end for end in (low, high))
        _check_range(facts, new, *ends)
        check_linked(facts, old, new, facts.order)


def check_linked(facts: Facts, old: Level | None, new: float, order: list[Level] | None) -> None:
    """The keys of a feature that moves with others: derived, a clock or a dummy."""
    declared, name = facts.declared, repr(facts.name)

    def as_listed(value: Level | None, listed: Iterable[Level]) -> Level | None:
        return next((one for one in facts.levels(listed) if _is_near(value, one)), None)

    for listed in (declared.allowed, order or None):
        is_listed = listed is None or as_listed(new, listed) is not None
        require(is_listed, f"{name} may not become {new!r}")
    ways = (declared.transitions or {}).items()
    named = [facts.find_level(one) for start, own in ways for one in (start, *own)]
    if declared.transitions is not None and None not in named:  # with names, it has no effect
        targets = [to for start, own in ways if _is_near(old, facts.level(start)) for to in own]
        is_listed = facts.is_known(old) and as_listed(new, targets) is not None
        require(is_listed, f"{name} may not go from {old!r} to {new!r}")
    if not facts.is_known(old):
        return
    start, percent = facts.number(old), declared.max_change_percent
    _check_reach(facts, start, new, None if percent is None else percent / 100 * abs(start))
    if not order:
        _check_far_enough(facts, start, new)
        _check_reach(facts, start, new, declared.max_change)
        return
    first, last = as_listed(old, order), as_listed(new, order)
    if first is not None and last is not None:
        _check_far_enough(facts, order.index(first), order.index(last))
        _check_reach(facts, order.index(first), order.index(last), declared.max_change)


def _is_near(value: Level | None, other: Level | None, trace: float = 0.0) -> bool:
    if not (isinstance(value, int | float) and isinstance(other, int | float)):
        return False
    return math.isclose(value, other, rel_tol=_ROUNDING, abs_tol=trace)


def _jump(cost: str, declared: float | None) -> float:
    if cost == "changes":
        return 1.0
    return declared if declared is not None else 1.0 if cost == "mad" else 0.5


def _check_movable(facts: Facts, old: Level | None, new: Level | None) -> None:
    name = repr(facts.name)
    require(facts.change != "fixed", f"{name} cannot be changed")
    require(facts.is_known(new), f"{name} is set to a missing or special value")
    may_leave = facts.is_known(old) or facts.declared.fillable
    require(may_leave, f"{name} must keep its missing or special value")


def _check_range(facts: Facts, new: float, low: float | None, high: float | None) -> None:
    for least, most in ((low, high), (facts.column.low, facts.column.high)):
        if (least is not None and new < least) or (most is not None and new > most):
            raise Wrong(f"{facts.name!r} becomes {new!r}, outside its range")


def _check_step(facts: Facts, new: float, step: float | None) -> None:
    on_grid = step is None or math.isclose(round(new / step) * step, new, rel_tol=1e-15)
    require(on_grid, f"{facts.name!r} becomes {new!r}, which is no multiple of {step!r}")


def _check_direction(facts: Facts, old: float, new: float) -> None:
    is_backwards = facts.change == ("decrease" if new > old else "increase")
    require(not is_backwards, f"{facts.name!r} may only {facts.change}")


def _check_distance(facts: Facts, old: float, new: float) -> None:
    _check_direction(facts, old, new)
    _check_far_enough(facts, old, new)
    most, percent = facts.declared.max_change, facts.declared.max_change_percent
    for limit in (most, None if percent is None else percent / 100 * abs(old)):
        _check_reach(facts, old, new, limit)


def _check_far_enough(facts: Facts, old: float, new: float) -> None:
    least = facts.declared.min_change
    if least and abs(new - old) < least - 2 * _ROUNDING * (least + abs(old)):
        raise Wrong(f"{facts.name!r} changes by less than its min_change of {least:g}")


def _check_reach(facts: Facts, old: float, new: float, limit: float | None) -> None:
    if limit is not None and abs(new - old) > limit + 2 * _ROUNDING * (limit + abs(old)):
        raise Wrong(f"{facts.name!r} changes by more than its limit of {limit:g}")


def _check_transition(
    name: str, transitions: Transitions | None, old: Any, new: Any, read: Callable[[Level], Level]
) -> None:
    if transitions is not None:
        listed = {(read(a), read(b)) for a, targets in transitions.items() for b in targets}
        require((old, new) in listed, f"{name} may not go from {old!r} to {new!r}")
