"""Who is stuck: rules that are found on some of the rejected, and counted on others."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from treecourse.actions.changes import plain_value
from treecourse.actions.space import ActionSpace
from treecourse.advice.advisor import Advisor
from treecourse.advice.blockers import Limit
from treecourse.arrays import Bools, Floats
from treecourse.audit.counts import Fraction, Outcome
from treecourse.audit.differences import chance_as_low
from treecourse.audit.people import People, most_people
from treecourse.audit.record import Criterion, Figures, Segments, StuckSegment
from treecourse.audit.samples import Lifted
from treecourse.audit.scope import Scope, work_for
from treecourse.audit.segment_proofs import nobody_has_a_plan
from treecourse.audit.segment_rules import (
    LEAST_ROWS,
    LEAST_SHARE,
    MOST_RULES,
    Rule,
    RuleFinder,
    covered,
)
from treecourse.binomial import interval
from treecourse.models.policy.protection import with_sources
from treecourse.search.query import Status

_LEAST_STUCK = 0.8  # of the rejected in a segment; most will do if that is twice the rest's share
_MOSTLY = 0.5
_MOST_KNOCK_OUTS = 2  # of the rules


def segments_of(
    advisor: Advisor,
    people: People,
    lifted: Lifted,
    summary: Figures,
    scope: Scope,
    deadline: float,
) -> Segments:
    """For an audit in which somebody is stuck."""
    space, most = advisor.space, most_people(people.rows.shape[1], scope)
    rejected = people.take(people.outcomes != Outcome.ACCEPTED)
    size = min(len(rejected.keys) // 2, most // 4)
    first, rest = rejected.take(slice(size)), rejected.take(slice(size, None))
    rules = _confirmed(advisor, first, rest, scope)
    is_stuck = rest.outcomes == Outcome.WITHOUT_RECOURSE
    if not rules and is_stuck.mean() >= _LEAST_STUCK:  # they differ only from the accepted
        accepted = people.take(people.outcomes == Outcome.ACCEPTED)
        half = min(len(accepted.keys) // 2, size)
        sides = zip((first, rest), (slice(half), slice(half, None)), strict=True)
        first_too, rest_too = (own.joined(accepted.take(part)) for own, part in sides)
        rules = _confirmed(advisor, first_too, rest_too, scope)
    found, anywhere = [], np.zeros(len(is_stuck), bool)
    for rule in rules:
        inside = covered(space.features, rule, rest.rows)
        anywhere |= inside
        stuck, count = int((inside & is_stuck).sum()), int(inside.sum())
        unknown = int((rest.outcomes[inside] == Outcome.UNKNOWN).sum())
        outcomes = people.outcomes[covered(space.features, rule, people.rows)]
        may_be_proved = np.isin(outcomes, (Outcome.WITHOUT_RECOURSE, Outcome.UNKNOWN)).all()
        work = work_for(summary.rows) / MOST_RULES
        found.append(
            StuckSegment(
                conditions=tuple(_conditions(space, rule)),
                rejected=count,
                without_recourse=stuck,
                unknown=unknown,
                ci_low=interval(stuck, count, scope.confidence)[0],
                ci_high=interval(stuck + unknown, count, scope.confidence)[1],
                proved=bool(may_be_proved)
                and nobody_has_a_plan(advisor, rule, scope.options, work, deadline),
                **_blocker(advisor, rule, lifted),
            )
        )
    return Segments(
        found_on=size,
        counted_on=len(is_stuck),
        without_recourse=int(is_stuck.sum()),
        covered=int((anywhere & is_stuck).sum()),
        rules=tuple(sorted(found, key=lambda one: -one.without_recourse)),
    )


def _confirmed(advisor: Advisor, first: People, rest: People, scope: Scope) -> list[Rule]:
    """The rules for the stuck among `first` that hold up among `rest`, and add to the earlier."""
    is_stuck, is_left = rest.outcomes == Outcome.WITHOUT_RECOURSE, np.ones(len(rest.keys), bool)
    rules, is_rejected = [], rest.outcomes != Outcome.ACCEPTED

    def stuck_among(people: Bools) -> Fraction:
        return Fraction(int((people & is_stuck).sum()), 0, int(people.sum()))

    candidates = _candidates(advisor, first.rows, first.outcomes == Outcome.WITHOUT_RECOURSE)
    for rule in islice(candidates, MOST_RULES):
        inside = covered(advisor.space.features, rule, rest.rows) & is_left
        outside = is_left & ~inside
        own, others = stuck_among(inside & is_rejected), stuck_among(outside & is_rejected)
        share = min(max(2 * others.proved / max(others.total, 1), _MOSTLY), _LEAST_STUCK)
        chance = chance_as_low(stuck_among(outside), stuck_among(inside))
        is_most = own.proved >= max(LEAST_ROWS, share * own.total)
        if is_most and chance * MOST_RULES <= 1 - scope.confidence:
            rules.append(rule)
            is_left &= ~inside
    return rules


def _candidates(advisor: Advisor, rows: Floats, is_stuck: Bools) -> Iterator[Rule]:
    """Knock-outs that few can clear come first: a wider rule would hide a cause that is certain."""
    space, decision = advisor.space, advisor.decision
    read = with_sources(space, set().union(*(forest.columns_read for forest in decision.deciding)))
    features = [one for one in space.features if one.index in read or space.requirements]

    def rules_for(among: Bools, wanted: Bools) -> Iterator[Rule]:
        if LEAST_ROWS <= wanted[among].sum() < among.sum():
            yield from RuleFinder(features, rows[among], wanted[among], decision.cuts).rules()

    everyone = is_left = np.ones(len(rows), bool)
    declines = decision.policy.declined(rows).T if decision.policy else ()
    barring = [one for one in declines if is_stuck[one].sum() >= _LEAST_STUCK * one.sum()]
    for declined in sorted(barring, key=lambda one: -one.sum())[:_MOST_KNOCK_OUTS]:
        is_many = (declined & is_left).sum() >= LEAST_SHARE * is_stuck.sum()
        for rule in islice(rules_for(everyone, declined & is_many), 1):
            inside = covered(space.features, rule, rows)
            if inside[declined].mean() >= _LEAST_STUCK:
                is_left = is_left & ~inside
                yield rule
    yield from rules_for(is_left, is_stuck)


def _blocker(advisor: Advisor, rule: Rule, lifted: Lifted) -> dict[str, Any]:
    """A knock-out that declines nearly all of them, or the limit whose lifting helps the most."""
    space, policy = advisor.space, advisor.decision.policy
    inside = covered(space.features, rule, lifted.rows)
    opens = {
        limit: int((s[inside] == Status.FEASIBLE).sum()) for limit, s in lifted.statuses.items()
    }
    declines: dict[str, float] = {}
    if policy is not None and inside.any():
        shares = policy.declined(lifted.rows[inside]).mean(axis=0)
        for one, share in zip(policy.knock_outs, shares, strict=True):
            declines[one.spec.name] = max(share, declines.get(one.spec.name, 0.0))
    named = {space.features[column].name for column in rule}

    def rank(limit: Limit) -> tuple[bool, bool, int]:
        is_knock_out = limit.key == "declines" and declines.get(limit.subject, 0) >= _LEAST_STUCK
        is_own = limit.subject in named and opens[limit] > _MOSTLY * inside.sum()
        return is_knock_out, is_own, opens[limit]

    best = max(opens, key=rank, default=None)
    is_blocking = best is not None and any(rank(best))
    undecided = np.zeros(inside.sum(), bool)
    for limit, status in lifted.statuses.items():
        undecided |= (status[inside] == Status.UNKNOWN) & (limit == best or not is_blocking)
    counts = {"tried": int(inside.sum()), "undecided": int(undecided.sum())}
    if best is None or not is_blocking:
        return counts
    return counts | {"limit": best.text, "is_knock_out": rank(best)[0], "opens": opens[best]}


def _conditions(space: ActionSpace, rule: Rule) -> Iterator[Criterion]:
    for column, values in rule.items():
        feature, ends = space.features[column], (values.low, values.high)
        low, high = (end if values.has_range and np.isfinite(end) else None for end in ends)
        cells = {c: None if np.isnan(c) else plain_value(space, column, c) for c in values.others}
        yield Criterion(
            feature=feature.name,
            label=feature.label,
            unit=feature.spec.unit,
            min=low,
            max=high,
            values=tuple(cells.values()),
            codes=tuple(cell for code, cell in cells.items() if code in feature.special),
        )
