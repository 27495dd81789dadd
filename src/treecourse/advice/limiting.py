"""Limits for one call: entries as under [features], laid over the action file's key by key."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from treecourse.actions.binding import rebind
from treecourse.actions.file import Actions, read_entries, read_time
from treecourse.actions.space import ActionSpace
from treecourse.advice.advisor import Advisor
from treecourse.errors import ActionsError, OptionError, suggestion
from treecourse.models.decision import Decision
from treecourse.models.plan_values import check_followed, plan_runs
from treecourse.models.policy.binding import bind_with_policy
from treecourse.models.policy.protection import check_unmoved
from treecourse.notes import collected, muted, warn
from treecourse.tables.names import match_name

Entries = dict[str, dict[str, Any]]

TIME = "[time]"  # among the limits, in place of a feature's name
TIME_KEYS = ("max_months", "cost_per_month")

# These say what a column's values mean, so costs, realism and the policy's conditions follow them.
_MEANINGS = {"special", "levels"}


def limited(advisor: Advisor, limits: Any) -> Advisor:
    """The advisor that the action file would give if it were rewritten with these entries."""
    if limits is None or not (entries := _entries(advisor, limits)):
        return advisor

    def build() -> tuple[Advisor, list[str]]:
        with collected() as notes:
            return _under(advisor, entries), notes

    key = json.dumps(entries, sort_keys=True)
    with collected() as said:
        other, notes = advisor.kept(key, build)
    for note in (note for note in notes if note not in said):
        warn(note)
    return other


def _entries(advisor: Advisor, limits: Any) -> Entries:
    """Under the columns' own names, in JSON's types. A key set to None takes the file's away."""
    if not isinstance(limits, Mapping):
        raise OptionError(
            'limits must be a dictionary, such as {"income": "fixed", "amount": {"min": 5000}}, '
            f"not {limits!r:.40}."
        )
    names, entries = advisor.space.schema.names, Entries()
    features = {name: entry for name, entry in limits.items() if name != TIME}
    for spelling, spec in read_entries(features, "the limits").items():
        if (name := match_name(spelling, names)) is None:
            if match_name(spelling, advisor.table.columns) is not None:
                warn(f"The limits on {spelling!r} have no effect, since nothing reads it.")
                continue
            hint = suggestion(spelling, names)
            raise ActionsError(f"In the limits, there is no feature {spelling!r:.60}.{hint}")
        if name in entries:
            raise ActionsError(f"In the limits, {name!r} is named twice.")
        entries[name] = spec.model_dump(mode="json", exclude_unset=True)
        if spec.change == "fixed" and _follows_others(advisor.space, name):
            entries[name] = _held(advisor.space, name) | entries[name]
    if TIME in limits:
        entries[TIME] = _time_entry(advisor.space, limits[TIME])
    return {name: entry for name, entry in entries.items() if entry}


def _time_entry(space: ActionSpace, entry: Any) -> dict[str, Any]:
    if not isinstance(entry, Mapping) or entry.keys() - TIME_KEYS:
        raise ActionsError(f"In the limits, {TIME} takes only {' and '.join(TIME_KEYS)}.")
    if (own := space.actions.spec.time) is None:
        warn(f"The limits on {TIME} have no effect, since no plan waits.")
        return {}
    whole = read_time(own.model_dump() | dict(entry), "the limits")
    return {key: getattr(whole, key) for key in entry}


def _follows_others(space: ActionSpace, name: str) -> bool:
    derived = [one.feature.index for one in space.derived]
    return space.schema.index(name) in [*derived, *(space.waiting.columns if space.waiting else ())]


def _held(space: ActionSpace, name: str) -> dict[str, Any]:
    """In a file, clocks and derived features are "fixed" and still move. Here it must hold them."""
    has_least = space.features[space.schema.index(name)].spec.min_change
    return {"max_change": 0.0} | ({"min_change": None} if has_least else {})


def _under(advisor: Advisor, entries: Entries) -> Advisor:
    policy, actions = advisor.decision.policy, _laid_over(advisor.space, entries)
    for name in policy.protected & entries.keys() if policy else ():
        if entries[name].get("change", "fixed") != "fixed":
            raise ActionsError(f"The limits cannot free {name!r}, which the policy protects.")
    space = rebind(advisor.space, actions, advisor.table)
    if policy is not None:
        check_unmoved(policy.file, space, map(space.schema.index, policy.protected))
    if (base := advisor.exact_on(plan_runs(space))) is not advisor:
        with muted():
            space = rebind(base.space, _laid_over(base.space, entries), base.table)
        check_followed(space)
    replicas = base.replicas
    if any(_MEANINGS & entry.keys() for entry in entries.values()):
        other = Advisor(space, _read_again(base.decision, space, base), base.table)
        if replicas is not None:
            every = (
                replace(r, decision=_read_again(r.decision, space, base)) for r in replicas.every
            )
            replicas = replace(replicas, every=tuple(every))
    else:
        other = base.with_space(space)
    other.replicas = replicas
    other.limits = advisor.limits | {  # a server's own, and then a request's
        name: advisor.limits.get(name, {}) | entry for name, entry in entries.items()
    }
    if (rebuilt := base.rebuilt) is not None:
        other.rebuilt = lambda more: _under(rebuilt(more), entries)
    return other


def _laid_over(space: ActionSpace, entries: Entries) -> Actions:
    actions, names = space.actions, space.schema.names
    features, time = dict(actions.spec.features), actions.spec.time
    spellings = {match_name(key, names): key for key in features.keys() - names}
    merged = {}
    for name, entry in entries.items():
        if name == TIME:
            time = time and time.model_copy(update=entry)
            continue
        key = spellings.get(name, name)
        own = features[key].model_dump(exclude_defaults=True) if key in features else {}
        merged[key] = own | entry
    source = f"{actions.source} with the limits"
    features |= read_entries(merged, source)
    return Actions(actions.spec.model_copy(update={"features": features, "time": time}), source)


def _read_again(decision: Decision, space: ActionSpace, advisor: Advisor) -> Decision:
    if decision.policy is None:
        return decision
    bare, policy = replace(decision, policy=None), decision.policy.file
    return bind_with_policy(space.actions, bare, advisor.table, policy)[1]
