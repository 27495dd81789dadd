"""From a finished tally to the audit's record."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from treecourse.actions.costs import with_rounding
from treecourse.advice.advisor import Advisor
from treecourse.arrays import Floats
from treecourse.audit.behaviour import behaviour_of
from treecourse.audit.counts import (
    MEASURES,
    OUTCOME_NAMES,
    Outcome,
    change_between,
    figures_of,
    gap_between,
)
from treecourse.audit.declared import declared_actions, model_facts
from treecourse.audit.differences import with_differences
from treecourse.audit.digests import inputs_of, sum_text
from treecourse.audit.findings import RowAuditor
from treecourse.audit.impact import with_impact
from treecourse.audit.lasting import lasting_figures, steady_outcomes
from treecourse.audit.policy_figures import declined_figures
from treecourse.audit.record import (
    Effort,
    Figures,
    Group,
    Outcomes,
    Point,
    Record,
    RowError,
    Settings,
    Tallied,
    Use,
)
from treecourse.audit.rounding import quantile, round_steps
from treecourse.audit.samples import blockers_of, lift_limits, realism_of, spread_of
from treecourse.audit.scope import Scope
from treecourse.audit.segments import segments_of
from treecourse.audit.tally import EVERYONE, AuditTally, ModelTally
from treecourse.printing import release

_POINTS, _BINS = 50, 20


def assemble(tally: AuditTally, auditor: RowAuditor) -> Record:
    budgets = _budgets(tally)
    record, *others = (
        _record(advisor, own, auditor, budgets)
        for advisor, own in zip(auditor.advisors, tally.models, strict=True)
    )
    if not others:
        return record
    change = change_between(tally.transitions, auditor.scope.confidence)
    return record.model_copy(update={"baseline": others[0], "change": change})


def _record(
    advisor: Advisor, tally: ModelTally, auditor: RowAuditor, budgets: list[float]
) -> Record:
    scope, efforts = auditor.scope, dict[tuple[int, int], Counter[Any]]()
    for (grouping, code, cost), count in tally.efforts.items():
        efforts.setdefault((grouping, code), Counter())[cost] = count

    def figures(grouping: int, code: int) -> Figures:
        counts = [tally.outcomes[grouping, code, outcome] for outcome in Outcome]
        costs = efforts.get((grouping, code))
        median = quantile(*_sorted(costs), 0.5) if costs else None
        return figures_of(counts, median, scope.confidence)

    groups, gaps, seen = [], [], {key[:2] for key in tally.outcomes}
    named: dict[tuple[int, int], tuple[Any, Any]] = {(EVERYONE, 0): (None, None)}
    for grouping, (column, labels) in enumerate(auditor.groups.labels.items()):
        found = [(n, figures(grouping, c)) for c, n in enumerate(labels) if (grouping, c) in seen]
        own = [
            Group(**vars(one), column=column, group=name, small=one.rejected < scope.small_group)
            for name, one in found
        ]
        groups += with_impact(own, scope.confidence, scope.small_group)
        gaps += [gap_between(own, measure, scope.confidence) for measure in MEASURES]
        named |= {(grouping, c): (column, n) for c, n in enumerate(labels) if (grouping, c) in seen}
    summary = figures(EVERYONE, 0)
    depth: dict[str, Any] = {}
    sampled = len(tally.people.keys) if tally.people else 0
    deadline = advisor.deadline(scope.options, sampled, auditor.n_jobs)
    if summary.rejected and not scope.decide_only:
        planned, stuck = tally.sample(Outcome.WITH_RECOURSE), tally.sample(Outcome.WITHOUT_RECOURSE)
        depth = {
            "curve": _curve(tally, summary, budgets, scope.options.budget),
            "effort": _effort(tally, efforts.get((EVERYONE, 0)), scope),
            "features": _features(advisor, tally, summary.with_recourse),
            "realism": realism_of(advisor, planned, summary.with_recourse, scope.seed),
        }
        if len(stuck) and tally.people:
            lifted = lift_limits(advisor, stuck, scope.options, auditor.n_jobs)
            depth["blockers"] = blockers_of(lifted, summary.without_recourse)
            depth["segments"] = segments_of(advisor, tally.people, lifted, summary, scope, deadline)
    if tally.people:
        depth["behaviour"] = behaviour_of(
            advisor, tally.people, summary.rows, scope, auditor.n_jobs, deadline
        )
    steady = {}
    if summary.rejected and not (scope.decide_only or scope.options.is_lasting):
        steady = steady_outcomes(advisor, tally.drawn, summary.rejected, scope, auditor.n_jobs)
    tallied = tuple(
        Tallied(
            column=column,
            group=group,
            people={name: tally.outcomes[*key, n] for n, name in enumerate(OUTCOME_NAMES)},
            costs=_histogram(efforts.get(key, Counter())),
            digest=sum_text(tally.digests[key]),
        )
        for key, (column, group) in named.items()
    )
    if tally.any_outcomes:
        plain = replace(scope, options=scope.options.plain(), decide_only=True)
        counts = ModelTally(tally.any_outcomes, errors=tally.errors, digests=tally.digests)
        depth["any_plan"] = _record(advisor, counts, replace(auditor, scope=plain), budgets)
    replicas = advisor.replicas.fingerprint if advisor.replicas and scope.options.survival else None
    bands = {one.name: one.edges for one in auditor.groups.columns}
    given: dict[str, Any] = {
        "limits": advisor.limits,
        "bands": bands,
        "cross": auditor.groups.cross,
    }
    record = Record(
        release=release(),
        summary=summary,
        groups=tuple(groups),
        gaps=tuple(gap for gap in gaps if gap is not None),
        declines=declined_figures(advisor.decision, tally.declined, named),
        first_errors=tuple(RowError(row=row + 1, message=text) for row, text in tally.errors),
        settings=Settings(**scope.options.to_dict(), **vars(scope), **given, replicas=replicas),
        model=model_facts(advisor),
        actions=declared_actions(advisor.space, scope.options),
        lasting=lasting_figures(steady, named, scope.confidence),
        inputs=inputs_of(advisor, tallied),
        outcomes=Outcomes(
            groups=tallied,
            costs=_histogram(tally.costs),
            lower_bounds=_histogram(tally.bounds),
            steady={str(one.position + 1): OUTCOME_NAMES[found] for one, found in steady.items()},
        ),
        **depth,
    )
    return with_differences(record)


def _histogram(counts: Counter[Any]) -> dict[str, int]:
    return {repr(value + 0.0): counts[value] for value in sorted(counts)}


def _sorted(counts: Counter[Any]) -> tuple[Floats, Floats]:
    values = sorted(counts)
    return np.array(values, float), np.array([counts[value] for value in values], float)


def _steps(top: float, most: int, scope: Scope) -> list[float]:
    return round_steps(top, most, least_step=float(scope.options.cost == "changes"))


def _budgets(tally: AuditTally) -> list[float]:
    """Round budgets that reach nearly every plan. Costs rounded up compare with them exactly."""
    costs, asked = (
        sum((model.costs for model in tally.models), Counter()),
        tally.scope.options.budget,
    )
    top = quantile(*_sorted(costs), 0.99) if costs else 0.0
    return _steps(max(top, min(asked or 0.0, 1e9) * 1.25), _POINTS, tally.scope)


def _curve(
    tally: ModelTally, summary: Figures, budgets: list[float], asked: float | None
) -> tuple[Point, ...]:
    def within(counts: Counter[Any], budget: float) -> int:
        return sum(count for cost, count in counts.items() if cost <= with_rounding(budget))

    points = []
    for budget in sorted({*budgets, np.inf if asked is None else asked, np.inf}):
        proved, possible = within(tally.costs, budget), within(tally.bounds, budget)
        if budget == asked:  # which may have more digits than the tally keeps
            proved, possible = summary.with_recourse, summary.with_recourse + summary.unknown
        points.append(
            Point(
                budget=None if budget == np.inf else budget,
                with_recourse=proved,
                unknown=possible - proved,
                rejected_with_recourse=proved / summary.rejected,
                rejected_with_recourse_max=possible / summary.rejected,
            )
        )
    return tuple(points)


def _effort(tally: ModelTally, costs: Counter[Any] | None, scope: Scope) -> Effort | None:
    if not costs:
        return None
    values, counts = _sorted(costs)
    spread = spread_of(values, counts, _steps(quantile(values, counts, 0.995), _BINS, scope))
    changes = tally.moves.total() / spread.count
    return Effort(**vars(spread), proved_cheapest=tally.proved, mean_changes=changes)


def _features(advisor: Advisor, tally: ModelTally, n_plans: int) -> tuple[Use, ...]:
    uses = [
        Use(feature=move.name, label=move.label, plans=count, share=count / n_plans)
        for place, move in enumerate(advisor.space.moves)
        if (count := tally.moves[place])
    ]
    return tuple(sorted(uses, key=lambda use: -use.plans))
