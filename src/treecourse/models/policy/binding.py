"""Binding a policy, with the actions, to a decision's models and a reference table."""

from dataclasses import replace

import pandas as pd

from treecourse.actions.binding import bind
from treecourse.actions.features import Feature
from treecourse.actions.file import Actions
from treecourse.actions.grammar import ExpressionError
from treecourse.actions.space import ActionSpace
from treecourse.columns import INFINITIES, Column
from treecourse.errors import suggestion
from treecourse.models.decision import Decision
from treecourse.models.policy import protection
from treecourse.models.policy.bound import BoundPolicy, KnockOut, Segment
from treecourse.models.policy.conditions import Condition, ConditionCompiler
from treecourse.models.policy.file import Policy, ReasonSpec
from treecourse.notes import muted, warn
from treecourse.tables.names import match_name
from treecourse.tables.schema import describe_column


def bind_with_policy(
    actions: Actions, decision: Decision, table: pd.DataFrame, policy: Policy
) -> tuple[ActionSpace, Decision]:
    """The decision must have been loaded with `policy.threshold`."""
    labels = {str(label): label for label in table.columns}
    columns = {column.name: column for column in decision.columns}
    for place, spelling in policy.names_read():
        with policy.at(place):
            name = _resolve(spelling, [*columns], [*labels])
        if name not in columns:
            columns[name] = _own_column(policy, name, table[labels[name]])
    names = protection.protected_names(policy, columns, labels)
    space = bind(protection.with_fixed(actions, names, policy.source), [*columns.values()], table)
    bound = bound_policy(policy, space, len(columns))
    computed = [one.column.name for f in decision.forests for one in f.computed.lines.columns]
    bound = replace(bound, reason_of=_reason_of(policy, space, [*labels, *computed]))
    protected = [feature.index for feature in space.features if feature.name in names]
    scored = {column for forest in decision.forests for column in forest.columns_read}
    protection.check_unmoved(policy, space, protected)
    protection.warn_of_dummies(policy, space, names)
    protection.warn_if_read(policy, space, protected, scored)
    read = scored.union(*(condition.columns for condition in bound.conditions))
    if timeless := protection.without_waiting(policy, space, protected, read):
        with muted():
            space = bind(timeless, space.schema.columns, table)
        bound = replace(bound, protected_clocks=())
    _warn_of_open_conditions(bound, space)
    _warn_of_new_levels(policy, space)
    decision = replace(decision, policy=bound)
    _ = decision.forests  # made here, so that what cannot be searched is refused now
    return space, decision


def bound_policy(policy: Policy, space: ActionSpace, n_columns: int) -> BoundPolicy:
    """For a space whose first `n_columns` hold all that the models and the conditions read."""
    names = list(space.schema.names)

    def feature(name: str) -> Feature:
        return space.features[names.index(_resolve(name, names[:n_columns], []))]

    def compiled(key: str) -> list[Condition]:
        conditions = []
        for place, node in policy.conditions(key):
            with policy.at(place):
                if not node.names():
                    raise ExpressionError("it reads no column")
                conditions.append(ConditionCompiler(feature).condition(node))
        return conditions

    spec, columns = policy.spec, tuple[Column, ...](space.schema.columns[:n_columns])
    knock_outs = tuple(map(KnockOut, spec.declines, compiled("declines")))
    thresholds = [policy.threshold_for(segment.cutoff) for segment in spec.cutoffs]
    segments = tuple(map(Segment, spec.cutoffs, compiled("cutoffs"), thresholds))
    found = filter(None, (match_name(name, names) for name in spec.protected))
    protected = frozenset(names[c] for c in protection.with_sources(space, map(names.index, found)))
    clocks = tuple(
        c for c in (space.waiting.columns if space.waiting else ()) if names[c] in protected
    )
    return BoundPolicy(policy, columns, knock_outs, segments, protected, clocks, {})


def _own_column(policy: Policy, name: str, cells: pd.Series) -> Column:
    """One that no model reads. If it is empty, only the policy tells that it holds text."""
    column, named = describe_column(name, cells), tuple(dict.fromkeys(policy.levels_named(name)))
    if named and cells.isna().all():
        return Column(name, named, named_levels=named)
    return replace(policy.with_named_levels(column), infinities=INFINITIES)


def _resolve(name: str, columns: list[str], labels: list[str]) -> str:
    found = match_name(name, columns) or match_name(name, labels)
    if found is None:
        hint = suggestion(name, columns + labels)
        raise ExpressionError(f"neither the model nor the reference has {name!r}.{hint}")
    return found


def _reason_of(policy: Policy, space: ActionSpace, labels: list[str]) -> dict[str, ReasonSpec]:
    """A derived feature that no reason lists has the reason of its inputs, if they share one."""
    reasons: dict[str, ReasonSpec] = {}
    for number, reason in enumerate(policy.spec.reasons, 1):
        with policy.at(f"reasons {number}, features"):
            for name in (_resolve(one, [*space.schema.names], labels) for one in reason.features):
                if reasons.setdefault(name, reason) != reason:
                    raise ExpressionError(f"{name!r} is already under {reasons[name].code!r}")
    for derived in space.derived:
        shared = {reasons.get(space.features[column].name) for column in derived.inputs}
        if len(shared) == 1 and (only := shared.pop()):
            reasons.setdefault(derived.feature.name, only)
    return reasons


def _warn_of_new_levels(policy: Policy, space: ActionSpace) -> None:
    for feature in space.features:
        named = feature.column.named_levels
        known = [level for level in feature.column.levels or () if level not in named]
        for level in named:
            if feature.code(level) not in feature.reference:
                warn(
                    f"In {policy.source}, neither the model nor the reference has {level!r} in "
                    f"{feature.name!r}, so it is taken as a further category."
                    + suggestion(level, known)
                )


def _warn_of_open_conditions(policy: BoundPolicy, space: ActionSpace) -> None:
    entries: list[tuple[KnockOut | Segment, str]] = [
        *((one, "are declined") for one in policy.knock_outs),
        *((one, "must reach its cutoff too") for one in policy.segments),
    ]
    for entry, outcome in entries:
        if count := int(entry.condition.is_open(space.reference).sum()):
            warn(
                f"In {policy.file.source}, a missing value or a special code leaves "
                f"{entry.spec.when!r} open for {count:,} of {len(space.reference):,} reference "
                f"rows, and such people {outcome}. To spare them, say so in the condition: "
                "`not missing(x) and ...`, or `x != CODE and ...`."
            )
