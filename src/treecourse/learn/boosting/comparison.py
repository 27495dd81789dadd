"""The plain model against the recourse-aware one, on the same rows and accepting as many."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from treecourse.actions.space import ActionSpace
from treecourse.advice.advisor import Advisor
from treecourse.advice.options import SearchOptions
from treecourse.advice.solving import solve
from treecourse.arrays import Bools, Floats
from treecourse.audit.counts import count_recourse
from treecourse.binomial import interval
from treecourse.learn.boosting.printing import Printed, section
from treecourse.learn.boosting.sample import Sample
from treecourse.learn.evaluation import (
    RATIO,
    Evaluation,
    labelled,
    measure,
    shown,
    side_by_side,
    threshold_for,
)
from treecourse.models.decision import Decision
from treecourse.models.loading import load_decision
from treecourse.models.raw_rows import RawRows
from treecourse.printing import percent
from treecourse.search.query import Aim, Answers

TITLES = ("Plain", "This model")

_MOST_PLANS = 100
_WORK_TO_DECIDE, _WORK_TO_CHEAPEN = 1e9, 5e6


@dataclass(frozen=True)
class Side:
    """One model's figures. Those on plans are medians over up to 100 people who have one."""

    evaluation: Evaluation
    plan_cost: float
    plan_distance: float  # to the nearest training row that the model accepts


@dataclass(frozen=True)
class Switched:
    """People whose decision changed one way, and how many of them had the desired outcome."""

    people: int
    desired: int

    @property
    def desired_share(self) -> float:
        return self.desired / self.people if self.people else math.nan


@dataclass(frozen=True, repr=False)
class Comparison(Printed):
    plain: Side
    aware: Side
    now_accepted: Switched
    now_rejected: Switched

    def __repr__(self) -> str:
        sides = zip(TITLES, (self.plain, self.aware), strict=True)
        figures = side_by_side(
            "At equal acceptance", {title: _labelled(side) for title, side in sides}
        )
        confidence = self.aware.evaluation.confidence
        outcomes = {
            "Now accepted": _outcomes(self.now_accepted, confidence),
            "Now rejected": _outcomes(self.now_rejected, confidence),
        }
        return f"{figures}\n\n{section('Decisions that changed', outcomes)}"


@dataclass(frozen=True, eq=False)
class ModelComparer:
    """Measures models under work limits, so that the figures repeat."""

    space: ActionSpace
    table: pd.DataFrame
    budget: float
    confidence: float
    n_jobs: int | None
    steady: bool | float = False

    def stranded(self, decision: Decision, rows: Floats) -> int:
        answers = self._solve(Advisor(self.space, decision, self.table), rows, None, Aim.ANY)
        counts = count_recourse(answers.status)
        return counts.without_recourse + counts.unknown

    def compare(
        self, plain_model: Any, model: Any, place: int, threshold: float | None, sample: Sample
    ) -> Comparison:
        """The plain model gets the cutoff at which it accepts as many rows as `model`."""
        aware = load_decision(model, self.table, place, threshold)
        now = aware.accepts(sample.rows)
        chances = load_decision(plain_model, self.table, place).probability(sample.rows)
        cutoff = threshold_for(chances, float(now.mean()))
        plain = load_decision(plain_model, self.table, place, cutoff)
        was = plain.accepts(sample.rows)
        return Comparison(
            self._side(plain, sample),
            self._side(aware, sample),
            _switched(now & ~was, sample.desired),
            _switched(was & ~now, sample.desired),
        )

    def _side(self, decision: Decision, sample: Sample) -> Side:
        advisor = Advisor(self.space, decision, self.table)
        assert sample.given is not None  # only real rows are compared
        decision.check_against_live(sample.given, sample.rows)
        options = replace(self._options(Aim.ANY), steady=self.steady)
        found, has_plan = measure(
            advisor,
            sample.rows,
            sample.given,
            sample.desired,
            options,
            self.confidence,
            self.n_jobs,
        )
        order = np.random.default_rng(0).permutation(np.flatnonzero(has_plan))
        helped = order[:_MOST_PLANS]
        plans = self._solve(advisor, sample.rows[helped], sample.given.take(helped), Aim.CHEAPEST)
        plans = plans.take(plans.has_plan)
        if not len(plans.rows):
            return Side(found, math.nan, math.nan)
        distance = advisor.neighbours.distance(plans.rows)
        return Side(found, float(np.median(plans.cost)), float(np.median(distance)))

    def _solve(self, advisor: Advisor, rows: Floats, given: RawRows | None, aim: Aim) -> Answers:
        return solve(advisor, rows, given, self._options(aim), n_jobs=self.n_jobs)

    def _options(self, aim: Aim) -> SearchOptions:
        work = _WORK_TO_DECIDE if aim == Aim.ANY else _WORK_TO_CHEAPEN
        return SearchOptions("max-percentile", self.budget, None, None, aim=aim, work_limit=work)


def _switched(changed: Bools, desired: Bools) -> Switched:
    return Switched(int(changed.sum()), int(desired[changed].sum()))


def _labelled(side: Side) -> dict[str, str]:
    figures = {k: v for k, v in labelled(side.evaluation).items() if not k.startswith("Risk")}
    return figures | {
        "Median cost of a plan": shown(side.plan_cost, RATIO),
        "Its distance to real people": shown(side.plan_distance, RATIO),
    }


def _outcomes(group: Switched, confidence: float) -> str:
    if not group.people:
        return "nobody"
    low, high = interval(group.desired, group.people, confidence)
    return (
        f"{group.people:,}, of whom {percent(group.desired_share, 0)} had the desired outcome "
        f"({percent(low, 0)} to {percent(high, 0)})"
    )
