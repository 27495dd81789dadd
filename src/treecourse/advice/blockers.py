"""A useful "no": how near a person can get, and which single limits stand in the way."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treecourse.actions.binding import rebind
from treecourse.actions.editing import with_keys
from treecourse.actions.features import Feature
from treecourse.actions.file import Actions
from treecourse.actions.grammar import ExpressionError
from treecourse.actions.grid import default_step, finest_step, is_whole
from treecourse.actions.moves import Quantity
from treecourse.actions.space import ActionSpace
from treecourse.actions.spans import affordable
from treecourse.actions.spec import MAX_MONTHS, FeatureSpec
from treecourse.advice.advisor import Advisor
from treecourse.advice.options import SearchOptions
from treecourse.advice.solving import solve
from treecourse.arrays import Bools, Floats, bools
from treecourse.errors import ActionsError
from treecourse.models.given_formulas import held_columns
from treecourse.search.query import Aim, Status

LIFTED_HORIZON = 120  # months, or twice the declared horizon if that is longer

# Every limit gets a short search before any gets a longer one, so a hard one holds up no other.
_SHARES_OF_THE_TIME = (1 / 256, 1 / 32, 1 / 4, 1)
# Lifted limits are kept for the next person while their tables hold this many numbers in all.
_MOST_KEPT = 4_000_000
_RANGE_KEYS = "change", "min", "max", "max_change", "max_change_percent"
_GAP_IS_KEPT = "a missing or special value is kept"

# Called when its turn comes, so that one is held at a time.
Lift = Callable[[], ActionSpace | Advisor]


@dataclass(frozen=True)
class Limit:
    subject: str  # a feature, a group of dummies, a rule, a knock-out, "time" or "plan"
    key: str  # as in the action file, the policy or the options
    text: str


class Obstacles(NamedTuple):
    best_probability: float  # of a legal row
    is_best_proved: bool
    blocking: tuple[Limit, ...]
    undecided: tuple[Limit, ...]


def obstacles(
    advisor: Advisor, rows: Floats, options: SearchOptions, n_jobs: int | None
) -> list[Obstacles]:
    if not len(rows):
        return []
    decision = advisor.without_conditions.decision
    deadline = advisor.deadline(options, len(rows), n_jobs)
    half = options.time_limit and options.time_limit / 2  # the rest is for the limits
    highest = replace(options, aim=Aim.HIGHEST, margin=0.0, time_limit=half)
    best = solve(advisor.without_conditions, rows, None, highest, n_jobs=n_jobs)
    # Under several forests the search raises the worst score, which is not quite the probability.
    # Nor is a vote, if other trees give the probability.
    is_proved = (best.status == Status.OPTIMAL) & (len(decision.forests) == 1)
    is_proved &= decision.members[0].rule.layers == 1
    statuses = lift_each(advisor, rows, options, deadline, n_jobs)

    def limits(row: int, status: Status) -> tuple[Limit, ...]:
        return tuple(limit for limit, found in statuses.items() if found[row] == status)

    return [
        Obstacles(
            float(probability),
            bool(is_proved[row]),
            limits(row, Status.FEASIBLE),
            limits(row, Status.UNKNOWN),
        )
        for row, probability in enumerate(decision.probability(best.rows))
    ]


def lift_each(
    advisor: Advisor, rows: Floats, options: SearchOptions, deadline: float, n_jobs: int | None = 1
) -> dict[Limit, NDArray[np.int8]]:
    """For each limit, every row's status with that one limit gone: FEASIBLE where a way opens.

    The rows must be impossible with every limit in place.
    """
    options = replace(options, survival=None)  # its proofs are about any plan
    gaps = bools(~advisor.space.limits.is_known(rows).all(axis=0))
    cases: dict[Limit, tuple[Lift | None, SearchOptions]] = {
        limit: (None, asked) for limit, asked in _lifted_options(options)
    }
    lifts = *_lifted_policies(advisor), *_lifted_spaces(advisor, gaps)
    cases |= {limit: (lift, options) for limit, lift in lifts}
    statuses = {limit: np.full(len(rows), Status.UNKNOWN, np.int8) for limit in cases}
    fits = len(cases) * _table_size(advisor, options) <= _MOST_KEPT
    kept = advisor.lifted if fits and not advisor.limits else None  # those seldom come again
    for seconds in _rounds(options):
        for limit, status in list(statuses.items()):
            (lift, asked), pending = cases[limit], np.flatnonzero(status == Status.UNKNOWN)
            if not len(pending) or time.monotonic() > deadline:
                continue
            try:
                whose = advisor.lifted.get(limit) or (lift() if lift else advisor)
            except (ActionsError, ExpressionError):  # as for a column with no usable values
                del statuses[limit]
                continue
            if isinstance(whose, ActionSpace):
                whose = advisor.with_space(whose)
            if lift and kept is not None:
                kept[limit] = whose
            if limit.key in _RANGE_KEYS and not options.steady:
                same = _gains_no_value(advisor.space, whose.space, limit, rows[pending], options)
                status[pending[same]], pending = Status.IMPOSSIBLE, pending[~same]
            asked = replace(asked, aim=Aim.ANY, time_limit=seconds)
            found = solve(whose, rows[pending], None, asked, deadline=deadline, n_jobs=n_jobs)
            opens = found.has_plan | (found.status == Status.ACCEPTED)  # as without a knock-out
            status[pending] = np.where(opens, Status.FEASIBLE, found.status)
            del whose  # before the next is made
    return statuses


def _gains_no_value(
    space: ActionSpace, lifted: ActionSpace, limit: Limit, rows: Floats, options: SearchOptions
) -> Bools:
    """Where a number's wider range holds no new value within the budget, so no search is due."""
    old, new = ({move.name: move for move in one.moves} for one in (space, lifted))
    move, earlier = new.get(limit.subject), old.get(limit.subject, new.get(limit.subject))
    if not (
        isinstance(move, Quantity)
        and isinstance(earlier, Quantity)
        and move.grid.listed is earlier.grid.listed is None
        and lifted.features[move.feature.index] is not space.features[move.feature.index]
    ):
        return np.zeros(len(rows), bool)
    index, budget = move.feature.index, np.inf if options.budget is None else options.budget
    own = rows[:, index]
    low, high, least, most = (
        ends[:, index] for one in (space, lifted) for ends in one.limits.bounds(rows)
    )
    was_open = (low <= own) & (own <= high)
    low, high = np.where(was_open, low, own), np.where(was_open, high, own)
    same = move.feature.is_known(own) & (move.grid.step == earlier.grid.step)
    for edge, way, outward in ((low, -1, move.grid.at_most), (high, 1, move.grid.at_least)):
        after = rows.copy()
        after[:, index] = nearest = outward(np.nextafter(edge, way * np.inf))
        is_inside = nearest >= least if way < 0 else nearest <= most
        same &= ~(is_inside & affordable(move.cost(rows, after, options.cost), budget))
    return same


def _table_size(advisor: Advisor, options: SearchOptions) -> int:
    """Roughly how many numbers one lifted limit holds of its own."""
    problem = advisor.engine(options.margin).layout.problem(options.cost)
    return len(problem.model.value) + 2 * len(problem.variables.knots) + len(advisor.table)


def _rounds(options: SearchOptions) -> list[float | None]:
    """The seconds for one search in each round. With a limit on its work, one round will do."""
    if options.time_limit is None or options.work_limit is not None:
        return [options.time_limit]
    return [share * options.time_limit for share in _SHARES_OF_THE_TIME]


def _lifted_options(options: SearchOptions) -> Iterator[tuple[Limit, SearchOptions]]:
    texts = {
        "budget": "The budget of {:.10g}",
        "max_changes": "The limit of {:.10g} on the number of changes",
        "max_distance": "The distance of {:.10g} from accepted applicants",
        "margin": "The margin of {:.10g}",
    }
    for key, text in texts.items():
        value = getattr(options, key)
        if value is not None and (value or key != "margin"):
            without: dict[str, Any] = {key: None}
            yield Limit("plan", key, text.format(value)), replace(options, **without)
    if options.steady:
        limit = Limit("plan", "steady", "The demand that the plan be steady")
        yield limit, replace(options, steady=False)


def _lifted_policies(advisor: Advisor) -> Iterator[tuple[Limit, Lift]]:
    if (policy := advisor.decision.policy) is None:
        return
    limits = []
    for spec, _ in policy.knock_outs:
        code, words = f" {spec.code}" * bool(spec.code), spec.text or spec.when
        limits.append(Limit(spec.name, "declines", f"The policy's knock-out{code}: {words}"))
    for limit in limits:  # those that read alike go together
        others = compress(policy.knock_outs, [one != limit for one in limits])
        yield limit, partial(advisor.with_policy, knock_outs=tuple(others))
    for segment, _, _ in policy.segments:
        rest = tuple(one for one in policy.segments if one.spec != segment)
        text = f"The policy's cutoff of {segment.cutoff:.10g} when {segment.when}"
        yield Limit(segment.when, "cutoffs", text), partial(advisor.with_policy, segments=rest)


def _lifted_spaces(advisor: Advisor, gaps: Bools) -> Iterator[tuple[Limit, Lift]]:
    """`gaps` marks the columns in which a value is missing or special."""
    space, file = advisor.space, advisor.space.actions.spec
    follows = {derived.feature.index for derived in space.derived}
    follows |= set(space.waiting.columns if space.waiting else ())
    protected = advisor.decision.policy.protected if advisor.decision.policy else frozenset()
    follows |= set(map(space.schema.index, protected))
    is_read = {column for forest in advisor.decision.forests for column in forest.columns_read}
    held = held_columns(advisor.decision, space)
    follows |= held
    for position, rule in enumerate(file.rules):
        names = rule.one_hot or rule.thermometer or ()
        members = [space.features[space.schema.index(name)] for name in names]
        follows |= {member.index for member in members}
        if any(member.index in held for member in members):
            continue
        subject = rule.label or " / ".join(names) or str(rule.require)
        if any(member.name in protected for member in members):
            continue
        if any(member.change != "any" for member in members):
            state = "fixed" if all(m.change == "fixed" for m in members) else "partly fixed"
            limit = Limit(subject, "change", f"{subject}: {state}")
            yield limit, partial(with_keys, space, members, rule, change="any")
        if rule.transitions is not None:
            freed = rule.model_copy(update={"transitions": None})
            limit = Limit(subject, "transitions", f"{subject}: only the listed transitions")
            yield limit, partial(with_keys, space, members, freed)
        if any(gaps[member.index] and not member.spec.fillable for member in members):
            limit = Limit(subject, "fillable", f"{subject}: {_GAP_IS_KEPT}")
            yield limit, partial(with_keys, space, members, rule, fillable=True)
        for member in members:
            for key, text, lifted in _limits_of(member, has_gaps=False):
                if key in ("min", "max"):  # its other keys are requirements
                    limit = Limit(member.name, key, f"{member.label}: {text}")
                    yield limit, partial(with_keys, space, [member], rule, **{key: lifted})
        if rule.require is not None:
            text = next(one.text for one in space.requirements if one.position == position)
            others = tuple(one for one in space.requirements if one.position != position)
            limit = Limit(text, "require", f"The rule: {text}")
            yield limit, partial(replace, space, requirements=others)
    for feature in space.features:
        matters = feature.index in is_read or bool(space.derived or space.requirements)
        if feature.index not in follows and matters and not feature.column.is_offset:
            keys = *_limits_of(feature, gaps[feature.index]), *_finer_step(space, feature)
            for key, text, lifted in keys:
                limit = Limit(feature.name, key, f"{feature.label}: {text}")
                yield limit, partial(with_keys, space, [feature], None, **{key: lifted})
    for requirement in space.requirements:
        if requirement.key is not None:
            others = tuple(one for one in space.requirements if one is not requirement)
            limit = Limit(*requirement.key, requirement.text)
            yield limit, partial(replace, space, requirements=others)
    for clock in space.waiting.clocks if space.waiting else ():
        feature, key = clock.feature, "max" if clock.rate > 0 else "min"
        if (stop := getattr(feature.spec, key)) is not None:
            text = f"{feature.label}: stops at {stop:.10g}{_unit_of(key, feature.spec)}"
            yield Limit(feature.name, key, text), partial(_without_key, advisor, feature, key)
    if file.time is not None and file.time.max_months < MAX_MONTHS:
        months = min(max(LIFTED_HORIZON, 2 * file.time.max_months), MAX_MONTHS)
        text = f"Waiting: at most {file.time.max_months} months (up to {months} were tried)"
        longer = file.time.model_copy(update={"max_months": months})
        yield Limit("time", "max_months", text), partial(_rebound, advisor, time=longer)


def _without_key(advisor: Advisor, feature: Feature, key: str) -> ActionSpace:
    """For a feature that follows others, whose keys `with_keys` cannot reach."""
    specs = {one.name: one.spec for one in advisor.space.features}
    specs[feature.name] = feature.spec.model_copy(update={key: None})
    return _rebound(advisor, features=specs)


def _rebound(advisor: Advisor, **sections: Any) -> ActionSpace:
    actions = advisor.space.actions
    edited = Actions(actions.spec.model_copy(update=sections), actions.source)
    return rebind(advisor.space, edited, advisor.table)


def _finer_step(space: ActionSpace, feature: Feature) -> Iterator[tuple[str, str, object]]:
    """1 for whole numbers, else a hundredth of the step or of the default, whichever is finer."""
    place = space.move_of_column.get(feature.index)
    move = None if place is None else space.moves[place]
    if not isinstance(move, Quantity) or move.grid.listed is not None:
        return
    step, finer = move.grid.step, 1.0
    if not is_whole(feature.known):
        usual = min(step, default_step(feature.known)) if feature.spec.step else step
        finer = float(f"1e{math.floor(math.log10(usual) + 1e-12) - 2}")
    ends = space.limits.low[feature.index], space.limits.high[feature.index]
    if (finer := max(finer, finest_step(*ends))) < step:
        size = f"{step:.10g}{_unit_of('step', feature.spec)}"
        yield "step", f"only multiples of {size} (steps of {finer:.10g} were tried)", finer


def _limits_of(feature: Feature, has_gaps: bool) -> Iterator[tuple[str, str, object]]:
    """Each key that limits a feature, in words, with the value that lifts it."""
    spec = feature.spec
    if feature.change == "fixed":
        yield "change", "fixed", "any"
        return
    if feature.change != "any":
        yield "change", f"may only {feature.change}", "any"
    texts = {
        "min_change": "must change by at least {:.10g}",
        "max_change": "may change by at most {:.10g}",
        "max_change_percent": "may change by at most {:.10g}% of its value",
        "allowed": "only the listed values",
        "transitions": "only the listed transitions",
    }
    # Without its own, a feature takes the reference's range, which need not be any wider.
    if spec.min is not None and spec.min > feature.known.min(initial=np.inf):
        texts["min"] = "may not go below {:.10g}"
    if spec.max is not None and spec.max < feature.known.max(initial=-np.inf):
        texts["max"] = "may not go above {:.10g}"
    for key, text in texts.items():
        if getattr(spec, key) is not None:
            yield key, text.format(getattr(spec, key)) + _unit_of(key, spec), None
    if has_gaps and not spec.fillable:
        yield "fillable", _GAP_IS_KEPT, True


def _unit_of(key: str, spec: FeatureSpec) -> str:
    if key in ("min_change", "max_change") and (spec.levels or spec.unit == "%"):
        return (" level" if spec.levels else " point") + "s" * (getattr(spec, key) != 1)
    if key not in ("min_change", "max_change", "min", "max", "step") or not spec.unit:
        return ""
    return spec.unit if spec.unit == "%" else f" {spec.unit}"
