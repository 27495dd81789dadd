"""Keeping protected features out of all advice, and saying where the decision reads them."""

from collections.abc import Collection, Iterable

import numpy as np

from treecourse.actions.file import Actions
from treecourse.actions.grammar import ExpressionError
from treecourse.actions.space import ActionSpace
from treecourse.actions.spec import FeatureSpec
from treecourse.errors import suggestion
from treecourse.models.policy.file import Policy
from treecourse.notes import warn
from treecourse.tables.names import listing, loose, match_name


def protected_names(policy: Policy, columns: Iterable[str], labels: Iterable[str]) -> list[str]:
    """Under the spelling of the model's `columns`, or else of the reference's `labels`."""
    columns, labels, names = list(columns), list(labels), []
    for name in policy.spec.protected:
        found = match_name(name, columns) or match_name(name, labels)
        if found is None:
            warn(
                f"In {policy.source}, protected: neither the model nor the reference has {name!r}, "
                f"so nothing is protected under that name.{suggestion(name, columns + labels)}"
            )
        else:
            names.append(found)
    return names


def with_fixed(actions: Actions, protected: Collection[str], source: str) -> Actions:
    """The actions with each protected feature fixed, whatever they said of it."""
    features, time = dict(actions.spec.features), actions.spec.time
    clocks = [*time.per_month, *time.per_year] if time else []
    for name in protected:
        key = match_name(name, features) or name
        spec = features.get(key, FeatureSpec())
        if spec.change not in (None, "fixed"):
            warn(f"In {actions.source}, {name!r} may change. It is fixed, as {source} protects it.")
        if match_name(name, clocks) is None:
            features[key] = spec.model_copy(update={"change": "fixed"})
    return Actions(actions.spec.model_copy(update={"features": features}), actions.source)


def with_sources(space: ActionSpace, columns: Iterable[int]) -> set[int]:
    """These columns, and all that the derived ones among them are made from."""
    found = set(columns)
    for derived in reversed(space.derived):
        if derived.feature.index in found:
            found.update(derived.inputs)
    return found


def warn_if_read(
    policy: Policy, space: ActionSpace, protected: Iterable[int], read: Collection[int]
) -> None:
    """`read` holds the columns that the model's trees split on."""
    for index in protected:
        feature = space.features[index]
        through = [
            space.features[c].name for c in sorted(read) if index in with_sources(space, [c])
        ]
        if through:
            how = "" if index in read else f" through {' and '.join(map(repr, through))}"
            warn(
                f"The model reads {feature.name!r}{how}, which {policy.source} protects. It is "
                "never advised, but it counts in the score and can be among the reasons."
            )


def warn_of_dummies(policy: Policy, space: ActionSpace, protected: Collection[str]) -> None:
    """`sex` does not protect `sex_male`, since only its name says what that stands for."""
    for name in policy.spec.protected:
        dummies = [
            feature.name
            for feature in space.features
            if feature.name not in protected
            and loose(feature.name).startswith((f"{loose(name)}_", f"{loose(name)}="))
            and np.isin(feature.known, (0, 1)).all()
        ]
        if dummies:
            warn(
                f"In {policy.source}, protected: {name!r} does not cover {listing(dummies)}. "
                "List each dummy that stands for it."
            )


def check_unmoved(policy: Policy, space: ActionSpace, protected: Iterable[int]) -> None:
    """A protected feature that is derived would change with its inputs."""
    clocks = space.waiting.columns if space.waiting else ()
    for index in protected:
        for source in sorted(with_sources(space, [index]) - {index, *clocks}):
            if source in space.move_of_column:
                with policy.at("protected"):
                    raise ExpressionError(
                        f"{space.features[index].name!r} is derived from "
                        f"{space.features[source].name!r}, which a plan may change. Protect it too"
                    )


def without_waiting(
    policy: Policy, space: ActionSpace, protected: Iterable[int], read: set[int]
) -> Actions | None:
    """The actions without waiting, if a plan could count on ageing and the search could not tell.

    It can tell where `read` holds the protected clock itself.
    """
    clocks = set(space.waiting.columns if space.waiting else ())
    hidden = with_sources(space, read & {d.feature.index for d in space.derived})
    moved = [c for c in protected if c in hidden and clocks & with_sources(space, [c])]
    if not moved:
        return None
    actions, name = space.actions, space.features[moved[0]].name
    warn(
        f"Waiting is never advised: it would move {name!r}, which {policy.source} protects, and "
        "the decision reads that in a derived feature. To advise waiting "
        f"as if {name!r} stood still, take it out of [time] in {actions.source}."
    )
    timeless = Actions(actions.spec.model_copy(update={"time": None}), actions.source)
    return with_fixed(timeless, [space.features[c].name for c in sorted(clocks)], policy.source)
