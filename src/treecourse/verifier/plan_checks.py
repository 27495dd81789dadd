"""Checking a saved plan against its actions, its cost tables and its own status."""

import math
from functools import cached_property

from treecourse.verifier.case_format import Case, Row, Rule, SavedPlan
from treecourse.verifier.claims import Wrong, require
from treecourse.verifier.expressions import Expression, NotAQuantity
from treecourse.verifier.facts import Columns
from treecourse.verifier.move_checks import GroupMove, SingleMove, WaitMove, check_derived

Move = SingleMove | GroupMove | WaitMove

_COST_ROUNDING = 2e-10


class PlanChecks:
    def __init__(self, case: Case, plan: SavedPlan) -> None:
        self.case, self.plan, self.before = case, plan, case.row

    def changes(self) -> None:
        after = self._after
        found = {name: (self.before[name], after[name]) for name in self._changed}
        stated = {name: (one.before, one.after) for name, one in self.plan.changes.items()}
        for name in sorted(found.keys() | stated.keys()):
            same = found.get(name) == stated.get(name)
            require(same, f"the change of {name!r} is not the difference between the two rows")
        steps = {frozenset(step.features): step.months for step in self.plan.steps}
        made = {names: move.months for names, move in self._moves.items()}
        is_complete = len(steps) == len(self.plan.steps) and steps == made
        require(is_complete, "the steps are not those that the changes make up")

    def actions(self) -> None:
        for move in self._moves.values():
            move.check()
        for rule in self.case.actions.rules:
            if rule.derive is not None:
                self._check_formula(rule.derive, rule)
            if rule.require is not None:
                self._check_requirement(rule.require, rule.when)

    def cost(self) -> None:
        plan, options = self.plan, self.plan.options
        costs = {names: move.cost(options.cost) for names, move in self._moves.items()}
        for step in plan.steps:
            found = costs.get(frozenset(step.features), math.nan)
            _close(f"the cost of changing {step.features!r}", step.cost, found)
        terms = [0.0, *costs.values()]
        total = max(terms) if options.cost == "max-percentile" else math.fsum(terms)
        _close("the cost", plan.cost or 0.0, total)
        if options.budget is not None:
            is_within = total <= options.budget * (1 + _COST_ROUNDING)
            require(is_within, f"the cost is over the budget of {options.budget!r}")
        if options.max_changes is not None:
            is_within = len(costs) <= options.max_changes
            require(is_within, f"there are more than {options.max_changes} steps")

    def status(self) -> None:
        plan, status = self.plan, self.plan.status
        cost, bound = plan.cost, plan.lower_bound
        has_steps = status in ("optimal", "feasible")
        require(bool(self._changed) == has_steps, f"the steps do not fit the status {status!r}")
        fits = {
            "accepted": cost == bound == 0,
            "optimal": cost is not None and bound == cost,
            "feasible": cost is not None and bound is not None and 0 <= bound <= cost,
            "impossible": cost is None and bound is None,
            "unknown": cost is None and bound is not None and bound >= 0,
        }
        require(fits[status], f"the cost and the lower bound do not fit the status {status!r}")
        is_proof = status in ("optimal", "impossible")
        require(not (is_proof and "coach" in plan.method), f"{plan.method!r} proves nothing")
        is_same = plan.probability == plan.probability_before
        require(has_steps or is_same, "the probability changes without a step")

    @cached_property
    def _columns(self) -> Columns:
        return Columns(self.case)

    @cached_property
    def _after(self) -> Row:
        after = self.case.other.values
        if after is None:
            raise Wrong("the planned row is not there")
        self._columns.check_row(self.before)
        self._columns.check_row(after)
        return after

    @cached_property
    def _changed(self) -> set[str]:
        return {name for name, new in self._after.items() if self.before[name] != new}

    @cached_property
    def _moves(self) -> dict[frozenset[str], Move]:
        """Each move made, by the features that it changes."""
        actions, columns, rows = self.case.actions, self._columns, (self.before, self._after)
        joint: list[tuple[set[str], Move]] = []
        for rule in actions.rules:
            if members := [columns.named(name) for name in rule.one_hot or rule.thermometer or ()]:
                joint.append(({one.name for one in members}, GroupMove(rule, members, *rows)))
        if actions.time is not None:
            wait = WaitMove(actions.time, columns, *rows)
            joint.append(({clock.name for clock, _, _ in wait.clocks}, wait))
        derived = {columns.named(rule.derive).name for rule in actions.rules if rule.derive}
        lone = sorted(self._changed.difference(derived, *(names for names, _ in joint)))
        joint += [({name}, SingleMove(columns[name], *rows)) for name in lone]
        changed = self._changed
        return {frozenset(names & changed): move for names, move in joint if names & changed}

    def _check_formula(self, name: str, rule: Rule) -> None:
        facts, after = self._columns.named(name), self._after
        formula = Expression(rule.formula or "", self._columns, self.before)
        value = self._recomputed(formula)
        if value is None:
            require(facts.name not in self._changed, f"{name!r} changes without its inputs")
            return
        old, is_kept = self.before[facts.name], facts.name not in self._changed
        stays_missing = math.isnan(value) and old is None and formula.reads_gaps
        if is_kept and (stays_missing or (math.isinf(value) and old == str(value))):
            return
        require(math.isfinite(value), f"{name!r} has no usable value")
        if rule.decimals is not None:
            scale = 10.0 ** abs(rule.decimals)
            is_fine = rule.decimals >= 0
            value = round(value * scale) / scale if is_fine else round(value / scale) * scale
        follows = math.isclose(facts.number(after[facts.name]), value, rel_tol=1e-9)
        require(follows, f"{name!r} should be {value!r} by its formula")
        if facts.name in self._changed:
            trace = formula.trace(after) if rule.decimals is None else 0.0
            check_derived(facts, old, facts.number(after[facts.name]), trace)

    def _recomputed(self, formula: Expression) -> float | None:
        """None where the formula leaves its feature alone."""
        if not any(one.name in self._changed for one in formula.columns):
            return None
        try:
            value = formula.value(self._after)
        except NotAQuantity:
            return None
        reads_infinity = any(one.is_infinite(self._after[one.name]) for one in formula.columns)
        return None if reads_infinity and not math.isfinite(value) else value

    def _check_requirement(self, text: str, condition: str | None) -> None:
        """A plan may not break a rule, nor go further against one that was broken already."""
        given = self._columns, self.before, unrounded_formulas(self.case, self._columns)
        rule = Expression(text, *given)
        when = None if condition is None else Expression(condition, *given)
        for part in rule.parts(rule.root) if applies(when, self._after) else ():
            allowed = rule.breach(part, self.before)[1] * applies(when, self.before)
            require(rule.breach(part, self._after)[0] <= allowed, f"the rule {text!r} is broken")


def unrounded_formulas(case: Case, columns: Columns) -> dict[str, Expression]:
    return {
        columns.named(rule.derive).name: Expression(rule.formula, columns, case.row)
        for rule in case.actions.rules
        if rule.derive and rule.formula and rule.decimals is None
    }


def applies(when: Expression | None, row: Row) -> bool:
    try:
        return when is None or when.holds(row)
    except NotAQuantity:
        return False


def _close(what: str, stated: float, found: float) -> None:
    is_close = math.isclose(stated, found, rel_tol=1e-12)
    require(is_close, f"{what} is given as {stated!r}, but comes to {found!r}")
