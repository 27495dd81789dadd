"""Which single limit, if it were lifted, would open a way."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from treecourse.actions.binding import rebind
from treecourse.actions.features import Feature
from treecourse.actions.file import Actions
from treecourse.actions.spec import MAX_MONTHS, FeatureSpec, FileSpec
from treecourse.arrays import Bools, Floats
from treecourse.errors import ActionsError
from treecourse.search.advisor import Advisor
from treecourse.search.query import Aim, Status
from treecourse.search.request import Request

LIFTED_HORIZON = 120  # months, or twice the declared horizon if that is longer


@dataclass(frozen=True)
class Limit:
    subject: str  # a feature, a group of dummies, a rule, "time" or "plan"
    key: str  # as in the action file or the options
    text: str


_LIFTED: "WeakKeyDictionary[Advisor, list[tuple[Limit, Advisor]]]" = WeakKeyDictionary()


def lift_each(
    advisor: Advisor, rows: Floats, request: Request, n_jobs: int | None = 1
) -> dict[Limit, NDArray[np.int8]]:
    """For each limit, every row's status with that one limit gone: FEASIBLE where a way opens."""
    space = advisor.space
    usual_gaps = np.array([len(f.known) < len(f.reference) for f in space.features])
    gaps = usual_gaps | ~space.limits.is_known(rows).all(axis=0)
    if advisor not in _LIFTED:
        _LIFTED[advisor] = list(_lifted_advisors(advisor, usual_gaps))
    others = _LIFTED[advisor] if (gaps == usual_gaps).all() else _lifted_advisors(advisor, gaps)
    cases = [(limit, advisor, lifted) for limit, lifted in _lifted_requests(request)]
    cases += [(limit, lifted, request) for limit, lifted in others]
    statuses = {}
    for limit, whose, asked in cases:
        found = whose.solve(rows, asked, asked.query(Aim.ANY), n_jobs=n_jobs)
        statuses[limit] = np.where(found.has_plan, Status.FEASIBLE, found.status).astype(np.int8)
    return statuses


def _lifted_requests(request: Request) -> Iterator[tuple[Limit, Request]]:
    texts = {
        "budget": "The budget of {:.10g}",
        "max_changes": "The limit of {:.10g} on the number of changes",
        "max_distance": "The distance of {:.10g} from accepted applicants",
        "margin": "The margin of {:.10g}",
    }
    for key, text in texts.items():
        value = getattr(request, key)
        if value is not None and (value or key != "margin"):
            without: dict[str, Any] = {key: None}
            yield Limit("plan", key, text.format(value)), replace(request, **without)


def _lifted_advisors(advisor: Advisor, gaps: Bools) -> Iterator[tuple[Limit, Advisor]]:
    """`gaps` marks the columns in which a value may be missing or special."""
    source = advisor.space.actions.source
    for limit, spec in _lifted_files(advisor, gaps):
        try:
            space = rebind(advisor.space, Actions(spec, source), advisor.table)
        except ActionsError:  # the column cannot be made changeable, as with no usable values
            continue
        yield limit, advisor.with_space(space)


def _lifted_files(advisor: Advisor, gaps: Bools) -> Iterator[tuple[Limit, FileSpec]]:
    space, file = advisor.space, advisor.space.actions.spec
    specs = {f.name: f.spec.model_copy(update={"change": f.change}) for f in space.features}

    def with_features(features: list[Feature], **keys: Any) -> FileSpec:
        changed = {f.name: specs[f.name].model_copy(update=keys) for f in features}
        return file.model_copy(update={"features": specs | changed})

    follows = {derived.feature.index for derived in space.derived}
    follows |= set(space.waiting.columns if space.waiting else ())
    is_read = {
        int(c) for forest in advisor.decision.forests for c in np.unique(forest.trees.column)
    }
    for position, rule in enumerate(file.rules):
        names = rule.one_hot or rule.thermometer or ()
        members = [space.features[space.schema.index(name)] for name in names]
        follows |= {member.index for member in members}
        subject = rule.label or " / ".join(names) or str(rule.require)
        others = (*file.rules[:position], *file.rules[position + 1 :])
        if any(member.change != "any" for member in members):
            state = "fixed" if all(m.change == "fixed" for m in members) else "partly fixed"
            limit = Limit(subject, "change", f"{subject}: {state}")
            yield limit, with_features(members, change="any")
        if rule.transitions is not None:
            freed = (*others, rule.model_copy(update={"transitions": None}))
            limit = Limit(subject, "transitions", f"{subject}: only the listed transitions")
            yield limit, file.model_copy(update={"rules": freed})
        if rule.require is not None:
            text = next(one.text for one in space.requirements if one.position == position)
            yield (
                Limit(text, "require", f"The rule: {text}"),
                file.model_copy(update={"rules": others}),
            )
    for feature in space.features:
        matters = feature.index in is_read or bool(space.derived or space.requirements)
        if feature.index not in follows and matters:
            for key, text, lifted in _limits_of(feature, specs[feature.name], gaps[feature.index]):
                limit = Limit(feature.name, key, f"{feature.label}: {text}")
                yield limit, with_features([feature], **{key: lifted})
    for clock in space.waiting.clocks if space.waiting else ():
        feature, key = clock.feature, "max" if clock.rate > 0 else "min"
        if (stop := getattr(feature.spec, key)) is not None:
            text = f"{feature.label}: stops at {stop:.10g}{_unit_of(key, feature.spec)}"
            yield Limit(feature.name, key, text), with_features([feature], **{key: None})
    if file.time is not None and file.time.max_months < MAX_MONTHS:
        months = min(max(LIFTED_HORIZON, 2 * file.time.max_months), MAX_MONTHS)
        text = f"Waiting: at most {file.time.max_months} months (up to {months} were tried)"
        time = file.time.model_copy(update={"max_months": months})
        yield Limit("time", "max_months", text), file.model_copy(update={"time": time})


def _limits_of(
    feature: Feature, spec: FeatureSpec, has_gaps: bool
) -> Iterator[tuple[str, str, object]]:
    """Each key that limits a feature, in words, with the value that lifts it."""
    if feature.change == "fixed":
        yield "change", "fixed", "any"
        return
    if feature.change != "any":
        yield "change", f"may only {feature.change}", "any"
    texts = {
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
        yield "fillable", "a missing or special value is kept", True


def _unit_of(key: str, spec: FeatureSpec) -> str:
    if key == "max_change" and (spec.levels or spec.unit == "%"):
        return (" level" if spec.levels else " point") + "s" * (spec.max_change != 1)
    if key not in ("max_change", "min", "max") or not spec.unit:
        return ""
    return spec.unit if spec.unit == "%" else f" {spec.unit}"
