"""The grounds of a refusal in the lender's words, and what the lender must know of them."""

from collections.abc import Iterator
from dataclasses import dataclass

from treecourse.actions.features import Feature
from treecourse.ledger.grounds import Grounds
from treecourse.ledger.reason_groups import ReasonGroup
from treecourse.ledger.reasons import Against
from treecourse.report.policy_text import decline_words
from treecourse.tables.names import listing

# A column's name or a formula means nothing to an applicant, so it is never printed.
NO_WORDING = "[The lender's wording for this reason is missing]"
_SCORES_BETTER = "these values score better than those compared with."


@dataclass(frozen=True)
class StatedReason:
    """A reason as the applicant reads it. A knock-out has no `contribution` to the score's gap."""

    code: str | None
    text: str
    is_knock_out: bool
    features: tuple[str, ...]
    contribution: float | None
    remark: str = ""  # to print after the text, which alone may be untrue of a missing value


@dataclass(frozen=True)
class LenderFlag:
    """For the lender alone. One that `holds` the notice needs a person before it is sent."""

    kind: str
    text: str
    features: tuple[str, ...] = ()
    holds: bool = False

    def __str__(self) -> str:
        return self.text


def stated_reasons(grounds: Grounds) -> tuple[StatedReason, ...]:
    reasons = []
    for _, decline, features, _ in grounds.knock_outs:
        text = decline_words(vars(decline)) if decline.text else NO_WORDING
        reasons.append(StatedReason(decline.code, text, True, features, None))
    for place in grounds.principal:
        group, amount = grounds.groups[place], grounds.amounts[place]
        code = group.spec.code if group.spec else None
        remark = _remark(grounds.lacking[place])
        reasons.append(StatedReason(code, _words(group), False, group.features, amount, remark))
    return tuple(reasons)


def reason_flags(grounds: Grounds, asked: Against) -> Iterator[LenderFlag]:
    for number, decline, features, protected in grounds.knock_outs:
        what = f"The knock-out {decline.when!r}"
        if lacks := [key for key in ("code", "text") if getattr(decline, key) is None]:
            text = f"{what} has no {' or '.join(lacks)}. Complete declines {number} in the policy."
            yield LenderFlag("uncoded", text, features, True)
        if protected:
            yield _protected(what, protected)
    if grounds.score_passes:
        return
    principal = [grounds.groups[place] for place in grounds.principal]
    for place, group in zip(grounds.principal, principal, strict=True):
        what = f"A principal reason, {_name(group)},"
        if group.spec is None:
            text = f"{what} has no code. List it under [[reasons]] in the policy."
            yield LenderFlag("uncoded", text, group.features, True)
        if group.protected:
            yield _protected(what, group.protected)
        if place in grounds.helpful:
            text = f"{what} may be untrue: {_SCORES_BETTER}"
            if not set(grounds.principal) <= set(grounds.helpful):
                text += " A notice with skip_doubtful (--skip-doubtful) leaves it out."
            yield LenderFlag("doubtful", text, group.features, True)
    for group in (grounds.groups[place] for place in grounds.skipped):
        text = f"The reason {_name(group)} is left out: {_SCORES_BETTER}"
        yield LenderFlag("skipped", text, group.features)
    others = (g for g in grounds.groups if g.spec is None and g.is_scored and g not in principal)
    if names := tuple(name for group in others for name in group.features):
        text = f"The model scores {listing(names)}, which no reason of the policy lists."
        yield LenderFlag("uncoded", text, names)
    if max(grounds.amounts) <= 0:
        text = "The score falls short, but no group of features is below those compared with."
        yield LenderFlag("no_reason", text, (), True)
    elif grounds.against != asked:
        text = f"No group is below the mean of {asked!r}, so reasons are against the cutoff."
        yield LenderFlag("baseline", text)
    if grounds.n_short > 1:
        text = f"{grounds.n_short} scores fall short. The reasons are for {grounds.score.name}."
        yield LenderFlag("several_scores", text)


def _remark(lacking: tuple[Feature, ...]) -> str:
    if not lacking:
        return ""
    labels = [f'"{one.spec.label}"' for one in lacking if one.spec.label]
    what = " and ".join(labels) if len(labels) == len(lacking) else "one of the details behind it"
    return f"We give this reason mainly because we have no value for {what}."


def _name(group: ReasonGroup) -> str:
    return listing([group.spec.code] if group.spec else group.features)


def _words(group: ReasonGroup) -> str:
    if group.spec is not None:
        return group.spec.text
    return group.label if group.label and not group.protected else NO_WORDING


def _protected(what: str, names: tuple[str, ...]) -> LenderFlag:
    return LenderFlag(
        "protected", f"{what} rests on {listing(names)}, which is protected.", names, True
    )
