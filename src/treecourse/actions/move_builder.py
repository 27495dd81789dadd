"""Making moves, and opening their columns' limits, from the entries of an action file."""

from collections.abc import Callable, Sequence

import numpy as np

from treecourse.actions.costs import Scale
from treecourse.actions.features import Feature
from treecourse.actions.grammar import ExpressionError
from treecourse.actions.grid import MAX_STEPS, Grid, finest_step
from treecourse.actions.limits import Limits
from treecourse.actions.moves import Choice, Clock, Move, Quantity, Waiting
from treecourse.actions.spec import RuleSpec, TimeSpec, Transitions
from treecourse.arrays import Bools, Floats, floats
from treecourse.columns import Level
from treecourse.errors import suggestion
from treecourse.notes import warn
from treecourse.printing import percent

MAX_LEVELS = 2000

_NUMERIC_KEYS = ("min", "max", "step", "max_change_percent")
_DISTANCE_KEYS = ("min_change", "max_change")
_NO_DUMMY = "none"


class MoveBuilder:
    def __init__(self, limits: Limits, feature_named: Callable[[str], Feature]) -> None:
        self._limits = limits
        self._feature = feature_named

    def check(self, feature: Feature) -> None:
        """Refuse keys that make no sense for this column, changeable or not."""
        spec, is_text = feature.spec, feature.column.is_text
        for key in _NUMERIC_KEYS:
            if is_text and getattr(spec, key) is not None:
                raise ExpressionError(f"`{key}` is for numbers, and this column holds text")
        for level in spec.allowed or ():
            feature.code(level)
        if feature.order is not None and feature.change != "fixed":
            strays = feature.known[np.isnan(feature.rank(feature.known))]
            strays = strays[strays >= 0] if is_text else strays
            if len(strays):
                name = _level_name(feature, strays[0])
                raise ExpressionError(
                    f"the reference holds {name!r}, which is not in `levels`; add it there or "
                    "to `special`"
                )

    def single(self, feature: Feature) -> Move:
        spec, column = feature.spec, feature.column
        has_limits = any(getattr(spec, key) is not None for key in _NUMERIC_KEYS + _DISTANCE_KEYS)
        is_unordered = column.levels is not None and feature.change == "any" and not has_limits
        if column.is_text or is_unordered or spec.levels or spec.transitions is not None:
            return self._category(feature)
        return self._quantity(feature)

    def group(self, rule: RuleSpec) -> Choice | None:
        members = [self._feature(name) for name in rule.one_hot or rule.thermometer or ()]
        for member in members:
            if member.column.is_text or not np.isin(member.known, (0, 1)).all():
                raise ExpressionError(f"{member.name!r} holds values other than 0 and 1")
        _check_level_count(len(members))
        states, names = group_states(rule, members)
        ranks = _ranks_in_reference(members, states, rule)
        allowed = _transitions(rule.transitions, len(states), lambda name: _place_of(name, names))
        movable = [member for member in members if member.change != "fixed"]
        for member in movable:
            self._open(member, *member.spec.range_or(0, 1))
            self._direct(member)
        if not movable:
            return None
        name = group_name(members)
        costs = [member.spec.cost for member in members if member.spec.cost is not None]
        return Choice(
            name=name,
            label=rule.label or name,
            columns=[member.index for member in members],
            states=floats(states),
            state_names=tuple(names),
            allowed=allowed,
            scale=Scale.of(ranks) if rule.thermometer else None,
            weight=max(member.spec.weight for member in members),
            declared_cost=max(costs, default=None) if rule.cost is None else rule.cost,
        )

    def waiting(self, time: TimeSpec) -> Waiting:
        rates = [(name, rate, 1) for name, rate in time.per_month.items()]
        rates += [(name, rate, 12) for name, rate in time.per_year.items()]
        clocks = tuple(Clock(self._feature(name), rate, period) for name, rate, period in rates)
        for clock in clocks:
            if clock.feature.column.is_text:
                raise ExpressionError(f"{clock.feature.name!r} holds text, so it is not a clock")
            self._open(clock.feature, -np.inf, np.inf)
        return Waiting(clocks, time.max_months, time.cost_per_month)

    def _quantity(self, feature: Feature) -> Quantity:
        spec, known = feature.spec, feature.known
        if not len(known):
            raise ExpressionError("the reference has no usable value of it, to measure costs by")
        if spec.cost is not None and not spec.fillable:
            raise ExpressionError("`cost` is for categories; scale a number's cost with `weight`")
        grid = Grid.of_step(spec.step or feature.default_step)
        least, most = float(known.min()), float(known.max())
        if spec.allowed is not None or feature.column.levels is not None:
            listed = self._targets(feature)
            grid = Grid(listed=listed[grid.holds(listed)] if spec.step else listed)
            least, most = listed.min(initial=least), listed.max(initial=most)
        low, high = spec.range_or(least, most)
        if grid.listed is None and max(abs(low), abs(high)) / grid.step > MAX_STEPS:
            grid = _coarser_grid(feature, grid.step, low, high)
        self._open(feature, low, high)
        self._direct(feature)
        self._limits.min_change[feature.index] = spec.min_change or 0.0
        if spec.max_change is not None:
            self._limits.max_change[feature.index] = spec.max_change
        if spec.max_change_percent is not None:
            self._limits.max_change_share[feature.index] = spec.max_change_percent / 100
        return Quantity(feature, grid)

    def _category(self, feature: Feature) -> Choice:
        spec, column, order = feature.spec, feature.column, feature.order
        distances = [key for key in _DISTANCE_KEYS if getattr(spec, key) is not None]
        if order is None and (feature.change != "any" or distances):
            raise ExpressionError(
                "its levels have no order: list them from low to high in `levels`, or use "
                f'change = "any" without `{min(distances, default="max_change")}`'
            )
        for key in ("step", "max_change_percent"):
            if getattr(spec, key) is not None:
                raise ExpressionError(f"`{key}` does not go with `levels` or `transitions`")
        every = column.codes if column.levels is not None else np.unique(feature.known)
        codes = floats(every if order is None else order)
        _check_level_count(len(codes))
        names = [_level_name(feature, code) for code in codes]
        allowed = _transitions(
            spec.transitions,
            len(codes),
            lambda level: _place_of(_level_name(feature, feature.code(level)), names),
        )
        allowed &= np.isin(codes, self._targets(feature, codes))
        if order is not None:
            allowed[:-1] &= _steps_allowed(feature, len(codes))
            allowed[-1] &= feature.change == "any" or spec.fillable
        self._open(feature, *spec.range_or(-np.inf, np.inf))
        return Choice(
            name=feature.name,
            label=feature.label,
            columns=[feature.index],
            states=codes.reshape(-1, 1),
            state_names=tuple(names),
            allowed=allowed,
            scale=None if order is None else feature.scale,
            weight=spec.weight,
            declared_cost=spec.cost,
        )

    def _targets(self, feature: Feature, otherwise: Floats | None = None) -> Floats:
        """The listed values that may be advised, ascending."""
        column, allowed = feature.column, feature.spec.allowed
        if allowed is not None:
            codes = floats([feature.code(level) for level in allowed])
        else:
            codes = column.codes if otherwise is None else otherwise
        if column.levels is not None and not column.allows_unseen:
            codes = codes[np.isin(codes, column.codes)]
        codes = codes[~np.isin(codes, [feature.code(level) for level in column.named_levels])]
        return np.unique(codes[feature.is_known(codes)])

    def _open(self, feature: Feature, low: float, high: float) -> None:
        self._limits.low[feature.index] = max(low, feature.column.low)
        self._limits.high[feature.index] = min(high, feature.column.high)

    def _direct(self, feature: Feature) -> None:
        self._limits.may_rise[feature.index] = feature.change != "decrease"
        self._limits.may_fall[feature.index] = feature.change != "increase"


def _coarser_grid(feature: Feature, step: float, low: float, high: float) -> Grid:
    """For a range that has too many steps to count, as when it ends at a huge code."""
    advice = "set `step`, or narrow the range with `min`, `max` or `special`"
    if feature.spec.step:
        raise ExpressionError(f"a step of {step:g} is too fine for its range; {advice}")
    step = finest_step(low, high)
    warn(
        f"{feature.name!r} ranges from {low:g} to {high:g}, which allows no step finer than "
        f"{step:g}. That is coarse for most of its values: {advice}."
    )
    return Grid.of_step(step)


def _check_level_count(count: int) -> None:
    if count > MAX_LEVELS:
        raise ExpressionError(f"it has {count:,} levels; a changeable one may have {MAX_LEVELS:,}")


def _level_name(feature: Feature, code: float) -> str:
    levels = feature.column.levels
    return str(levels[int(code)]) if levels and feature.column.is_text else f"{code:.15g}"


def _place_of(name: Level, names: list[str]) -> int:
    if name not in names:
        raise ExpressionError(f"`transitions` names no level {name!r}.{suggestion(name, names)}")
    return names.index(str(name))


def _transitions(
    transitions: Transitions | None, count: int, place_of: Callable[[Level], int]
) -> Bools:
    allowed = np.full((count + 1, count), transitions is None)
    for source, targets in (transitions or {}).items():
        allowed[place_of(source), [place_of(target) for target in targets]] = True
    return allowed


def _steps_allowed(feature: Feature, count: int) -> Bools:
    steps = np.arange(count)[None, :] - np.arange(count)[:, None]
    limit = count if feature.spec.max_change is None else feature.spec.max_change
    most_down = 0 if feature.change == "increase" else limit
    most_up = 0 if feature.change == "decrease" else limit
    is_enough = (np.abs(steps) >= (feature.spec.min_change or 0)) | (steps == 0)
    return (-most_down <= steps) & (steps <= most_up) & is_enough


def _ranks_in_reference(members: Sequence[Feature], states: Floats, rule: RuleSpec) -> Floats:
    """How many dummies are on in each reference row that is in a legal state."""
    rows = np.column_stack([member.reference for member in members])
    rows = rows[np.isin(rows, (0, 1)).all(axis=1)]
    ones = rows.sum(axis=1)
    if rule.thermometer:
        legal = (rows == states[ones.astype(int)]).all(axis=1)
        advice = "list the dummies from the first that turns on to the last"
    else:
        legal = (ones == 1) | ((ones == 0) & rule.optional)
        advice = "set optional = true if a level was dropped, else check the list"
    if len(rows) and legal.mean() < 0.5:
        raise ExpressionError(
            f"{percent(1 - legal.mean(), 0)} of the reference breaks it; {advice}"
        )
    return ones[legal]


def group_states(rule: RuleSpec, members: Sequence[Feature]) -> tuple[Floats, list[str]]:
    """[states, dummies] and the name of each state."""
    names, count = [member.name for member in members], len(members)
    if rule.thermometer:
        return np.tri(count + 1, count, -1), [_NO_DUMMY, *names]
    if rule.optional:
        return np.eye(count + 1, count), [*names, _NO_DUMMY]
    return np.eye(count), names


def group_name(members: Sequence[Feature]) -> str:
    """What the dummies' names share up to a separator, as in housing_own and housing_rent."""
    names = [member.name for member in members]
    first, last = min(names), max(names)
    shared = next(first[:n] for n in range(len(first), -1, -1) if last.startswith(first[:n]))
    end = max(shared.rfind(separator) for separator in "_:=. ")
    return shared[:end].rstrip("_:=. ") if end > 0 and len(names) > 1 else " / ".join(names)
