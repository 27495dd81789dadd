"""Who is stuck: rules that are found on some of the rejected, and counted on others."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from treecourse.actions.changes import plain_value
from treecourse.actions.space import ActionSpace
from treecourse.advice.advisor import Advisor
from treecourse.advice.blockers import Limit
from treecourse.arrays import Bools, Floats
from treecourse.audit.counts import Outcome
from treecourse.audit.people import People, most_people
from treecourse.audit.record import Criterion, Figures, Segments, StuckSegment
from treecourse.audit.samples import Lifted
from treecourse.audit.scope import Scope, work_for
from treecourse.audit.segment_proofs import nobody_has_a_plan
from treecourse.audit.segment_rules import LEAST_ROWS, MOST_RULES, Rule, RuleFinder, covered
from treecourse.binomial import interval
from treecourse.models.policy.protection import with_sources
from treecourse.search.query import Status

_LEAST_STUCK = 0.8  # of the rejected in a segment; most will do if that is twice the rest's share
_MOSTLY = 0.5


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
    from scipy.special import gammaln

    space, wanted = advisor.space, first.outcomes == Outcome.WITHOUT_RECOURSE
    if wanted.sum() < LEAST_ROWS or wanted.all():
        return []
    read = with_sources(space, set().union(*(f.columns_read for f in advisor.decision.deciding)))
    features = [one for one in space.features if one.index in read or space.requirements]
    finder = RuleFinder(features, first.rows, wanted, advisor.decision.cuts)
    is_stuck, is_left = rest.outcomes == Outcome.WITHOUT_RECOURSE, np.ones(len(rest.keys), bool)

    def ways(total: int, chosen: Floats | int) -> Floats:
        return np.asarray(gammaln(total + 1) - gammaln(chosen + 1) - gammaln(total - chosen + 1))

    def chance(inside: Bools) -> float:
        """Of as many stuck in a random set of that size: Fisher's exact test."""
        total, stuck, size = (int(one.sum()) for one in (is_left, is_left & is_stuck, inside))
        counts = np.arange((inside & is_stuck).sum(), min(stuck, size) + 1.0)
        terms = ways(stuck, counts) + ways(total - stuck, size - counts) - ways(total, size)
        return float(np.exp(terms).sum())

    rules, is_rejected = [], rest.outcomes != Outcome.ACCEPTED
    for rule in finder.rules():
        inside = covered(space.features, rule, rest.rows) & is_left
        count, stuck = (inside & is_rejected).sum(), is_stuck[inside].sum()
        outside = is_left & is_rejected & ~inside
        elsewhere = is_stuck[outside].sum() / max(outside.sum(), 1)
        least = max(LEAST_ROWS, count * min(max(2 * elsewhere, _MOSTLY), _LEAST_STUCK))
        if stuck >= least and chance(inside) * MOST_RULES <= 1 - scope.confidence:
            rules.append(rule)
            is_left &= ~inside
    return rules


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
