"""One applicant's answer."""

import html
from collections.abc import Container, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from treecourse.actions.changes import Change, changes_between
from treecourse.actions.moves import Waiting
from treecourse.advice.advisor import Advisor
from treecourse.advice.blockers import Limit, obstacles
from treecourse.advice.further import Furthest, furthest_steps
from treecourse.advice.options import SearchOptions
from treecourse.advice.safe_ranges import SafeRange, safe_ranges
from treecourse.advice.solving import accepts, is_steady
from treecourse.arrays import Floats
from treecourse.errors import OptionError
from treecourse.files import FilePath
from treecourse.ledger.contrast import Contrast
from treecourse.models.pipelines.probe import probed_steps
from treecourse.models.policy.standing import Decline, declines_of, points_of, standing
from treecourse.models.raw_rows import RawRows
from treecourse.report.plan_text import cutoffs_of, measure_of, plan_text, why_not_lines
from treecourse.report.step_text import (
    change_text,
    further_text,
    position_text,
    range_text,
    step_text,
)
from treecourse.results.edited_rows import edited_row
from treecourse.results.ledger import Ledger, names_a_table
from treecourse.tables.json_values import result_dict

StatusName = Literal["accepted", "optimal", "feasible", "impossible", "unknown", "error"]


class PlanInputs(NamedTuple):
    """What a plan was made from."""

    advisor: Advisor
    options: SearchOptions
    method: str
    before: Floats  # encoded
    after: Floats
    given: Any  # the row as the user gave it, or a frame of which it is row `position`
    position: int | None = None
    nearest: Floats | None = None  # after the most durable plan, where none lasts

    def raw_row(self) -> RawRows:
        row = self.given if self.position is None else self.given.iloc[[self.position]]
        return RawRows.of_row(self.advisor.decision.columns, row)


@dataclass(frozen=True)
class WhyNot:
    """What a person without a plan can reach, and which limits block them.

    `best_probability` belongs to a legal row. `is_best_proved` says that no legal row does better.
    Lifting any one of `blocking` opens a way; for those in `undecided`, time ran out.
    The best leaves a policy's knock-outs and segments aside; `best_points` needs its scale.

    Each feature's keys, every `require` rule, the longest wait and the options are lifted, one at a
    time. A `step` is refined, not removed. With several models or classes, or an average of
    probabilities, the best is never proved.
    """

    best_probability: float
    is_best_proved: bool
    blocking: tuple[Limit, ...]
    undecided: tuple[Limit, ...]
    _measure: str = "probability"
    _cutoffs: tuple[float, ...] = ()
    notes: tuple[str, ...] = field(default=(), repr=False, compare=False)
    best_points: float | None = None

    def to_dict(self) -> dict[str, Any]:
        """As strict JSON."""
        fields = {name.lstrip("_"): value for name, value in asdict(self).items()}
        if self.best_points is None:
            del fields["best_points"]
        return result_dict("why-not", fields, self.notes)

    def __str__(self) -> str:
        return "\n".join(why_not_lines(self.to_dict()))


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """What one applicant would have to change.

    `cost` is None without a plan. No allowed plan costs less than `lower_bound`. `probability` is
    that of the desired class after the plan, or as things stand where there is none. `message`
    gives the reason for the status "error", and `notes` repeats the warnings that bear on it.
    """

    status: StatusName
    cost: float | None
    lower_bound: float | None
    probability: float | None
    probability_before: float | None
    message: str | None
    _case: PlanInputs = field(repr=False)
    notes: tuple[str, ...] = ()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Cached values are worked out again, since another release may have stored them."""
        vars(self).update({key: state[key] for key in self.__dataclass_fields__ if key in state})

    @property
    def has_plan(self) -> bool:
        return self.status in ("optimal", "feasible")

    @property
    def points(self) -> float | None:
        """`probability` on the policy's scale; None without a scale."""
        return points_of(self._case.advisor.decision, self.probability)

    @property
    def points_before(self) -> float | None:
        return points_of(self._case.advisor.decision, self.probability_before)

    @property
    def declines(self) -> tuple[Decline, ...]:
        """The policy's knock-outs that decline the applicant as things stand."""
        advisor, row = self._case.advisor, self._case.before
        return () if self.status == "error" else declines_of(advisor.decision, advisor.space, row)

    @property
    def changes(self) -> Mapping[str, Change]:
        """Every feature whose value the plan alters."""
        return changes_between(self._case.advisor.space, self._case.before, self._case.after)

    @property
    def steps(self) -> tuple[str, ...]:
        """What to do, in words. A group of dummies, or a wait, is one step."""
        space, before, after = self._case.advisor.space, self._case.before, self._case.after
        texts = {
            place: step_text(space, space.moves[place], before, after) for place in self._moves
        }
        for place, (way, end, is_limit) in self._furthest.items():
            texts[place] += further_text(space, space.moves[place], way, None if is_limit else end)
        return tuple(texts.values())

    @property
    def n_changes(self) -> int:
        """The number of steps, which is what `max_changes` limits."""
        return len(self._moves)

    @property
    def wait_months(self) -> int:
        waiting, case = self._case.advisor.space.waiting, self._case
        if waiting is None or not self.has_plan:
            return 0
        return int(waiting.months(case.before[None], case.after[None])[0])

    @property
    def row(self) -> pd.Series | None:
        """The row after the changes, under its own labels; None without a plan."""
        if not self.has_plan and self.status != "accepted":
            return None
        case = self._case
        given = case.given if case.position is None else case.given.iloc[[case.position]]
        return edited_row(case.advisor.space.schema, given, self.changes)

    @property
    def safe_ranges(self) -> Mapping[str, tuple[float, float]]:
        """For each numeric step, a (low, high) range; "time" gives months.

        It is proved that the model accepts any values from these ranges, taken together, and that
        they keep to the rules.

        Derived features follow. A step says "exactly" where the next value on either side is
        rejected or breaks a rule.
        """
        moves = self._case.advisor.space.moves
        return {moves[place].name: (one.low, one.high) for place, one in self._ranges.items()}

    @cached_property
    def steady(self) -> bool | None:
        """Whether going further in the plan's steps is proved to be accepted too.

        That is as far as the search was asked, or else as far as the limits and rules allow. None
        without a plan, or if time ran out.
        """
        case = self._case
        if not self.has_plan:
            return None
        return bool(case.options.steady) or is_steady(
            case.advisor, case.before, case.after, case.options
        )

    @cached_property
    def survival(self) -> float | None:
        """An estimate: the share of replicas that accept the plan, of those that did not choose it.

        None without a plan, or without replicas.
        """
        case, replicas = self._case, self._case.advisor.replicas
        if replicas is None or not self.has_plan:
            return None
        return float(replicas.survival(case.after[None], bool(case.options.survival))[0])

    @cached_property
    def most_durable(self) -> "Plan | None":
        """Where no plan with the asked `survival` was found, the one that came nearest."""
        case = self._case
        if self.status != "unknown" or case.nearest is None:
            return None
        advisor, before, after = case.advisor, case.before[None], case.nearest[None]
        if not accepts(advisor, before, after, case.raw_row())[0]:
            return None
        cost = float(advisor.space.cost(before, after, case.options.cost)[0])
        return replace(
            self,
            status="feasible",
            cost=cost,
            lower_bound=min(self.lower_bound or 0.0, cost),
            probability=float(advisor.decision.probability(after)[0]),
            _case=case._replace(method="most-durable", after=case.nearest),
        )

    @cached_property
    def distance(self) -> float | None:
        """Realism: from the planned row to the nearest accepted reference row, in percentiles."""
        if not self.has_plan:
            return None
        return float(self._case.advisor.neighbours.distance(self._case.after[None])[0])

    @cached_property
    def why_not(self) -> WhyNot | None:
        """For "impossible": the best that can be reached, and the limits that block the way."""
        if self.status != "impossible":
            return None
        advisor, options = self._case.advisor, self._case.options
        [found] = obstacles(advisor, self._case.before[None], options, 1)
        cutoffs = cutoffs_of(advisor.decision, options.margin)
        points = points_of(advisor.decision, found.best_probability)
        return WhyNot(*found, measure_of(advisor.decision), cutoffs, self.notes, points)

    @cached_property
    def ledger(self) -> Ledger | None:
        """The exact account of what the plan does to the score; None without a plan."""
        if not self.has_plan:
            return None
        return Ledger(self._case.advisor, self._contrast, None, True, self.notes)

    def to_dict(
        self,
        *,
        safe_ranges: bool = False,
        why_not: bool = False,
        distance: bool = False,
        steady: bool = False,
    ) -> dict[str, Any]:
        """As strict JSON. Each option takes more searches, and adds its own key.

        It always holds `status`, `cost`, `lower_bound`, the probabilities, `message`, `changes`,
        `steps`, `method` and `options`. A policy's cutoff and knock-outs are under `policy`.
        """
        case, changes = self._case, self.changes
        space, decision = case.advisor.space, case.advisor.decision
        costs = space.cost_terms(case.before[None], case.after[None], case.options.cost)[0]
        fields: dict[str, Any] = {
            "status": self.status,
            "cost": self.cost,
            "lower_bound": None if self.status == "impossible" else self.lower_bound,
            "probability_before": self.probability_before,
            "probability": self.probability,
            "message": self.message,
            "changes": {
                name: vars(change) | {"text": change_text(space, name, case.before, case.after)}
                for name, change in changes.items()
            },
            "steps": self._step_dicts(changes, costs, safe_ranges) if self.has_plan else [],
            "derived": [one.feature.name for one in space.derived if one.feature.name in changes],
            "measure": measure_of(decision),
            "cutoffs": cutoffs_of(decision, case.options.margin),
            "method": case.method,
            "options": case.options.to_dict(),
        }
        if case.advisor.limits:
            fields["limits"] = case.advisor.limits
        if steps := probed_steps(decision.columns):
            fields["probed"] = steps
        if decision.policy is not None:
            fields |= {"points_before": self.points_before, "points": self.points}
            fields["policy"] = self._standings()
        if (replicas := case.advisor.replicas) is not None:
            count = len(replicas.measuring(bool(case.options.survival)))
            fields["survival"] = self.survival
            fields["replicas"] = {"count": count, "fingerprint": replicas.fingerprint}
        if case.options.survival:
            best = self.most_durable
            fields["most_durable"] = best and best.to_dict(safe_ranges=safe_ranges, steady=steady)
        if why_not:
            fields["why_not"] = self.why_not and self.why_not.to_dict()
        if distance:
            fields["distance"] = self.distance
        if steady or case.options.steady:
            fields["steady"] = self.steady
        return result_dict("plan", fields, self.notes)

    def to_case(self, *, proof: bool = False) -> dict[str, Any]:
        """What `save` writes, as strict JSON."""
        from treecourse.cases.writing import case_data

        return case_data(**self._case_parts(proof))

    def save(self, path: FilePath, *, proof: bool = False) -> None:
        """Write a case file for `verify`: the answer, its ledger, its actions and cost tables.

        With `proof`, it holds the proof of its status or lower bound, and so the model's trees.
        """
        from treecourse.cases.writing import write_case

        if names_a_table(path):
            raise OptionError("A plan is saved as .json. For a table, use plan.ledger.save.")
        write_case(path, **self._case_parts(proof))

    def describe(
        self, *, safe_ranges: bool = True, why_not: bool = True, steady: bool = True
    ) -> str:
        """The answer in plain words. Each option takes more searches."""
        return plan_text(self.to_dict(safe_ranges=safe_ranges, why_not=why_not, steady=steady))

    def __str__(self) -> str:
        return self.describe(safe_ranges=False, why_not=False)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return f'<div style="white-space: pre-wrap">{html.escape(str(self))}</div>'

    def _case_parts(self, proof: bool) -> dict[str, Any]:
        if self.status == "error":
            raise OptionError(f"A row with an error has no case to save: {self.message}")
        if not isinstance(proof, bool | np.bool_):
            raise OptionError(f"proof must be True or False, not {proof!r:.40}.")
        parts = {"advisor": self._case.advisor, "contrast": self._contrast, "kind": "plan"}
        return parts | {"plan": self.to_dict(), "proof": proof}

    def _standings(self) -> dict[str, Any] | None:
        if self.probability_before is None or self.probability is None:
            return None
        case, advisor = self._case, self._case.advisor
        before = standing(advisor.decision, advisor.space, case.before, self.probability_before)
        if not self.has_plan:
            return {"before": before, "after": None}
        after = standing(advisor.decision, advisor.space, case.after, self.probability)
        return {"before": before, "after": after}

    def _step_dicts(
        self, changed: Container[str], costs: Floats | None, with_ranges: bool
    ) -> list[dict[str, Any]]:
        space, steps = self._case.advisor.space, []
        for place, text in zip(self._moves, self.steps, strict=True):
            move = space.moves[place]
            names = [space.features[column].name for column in move.columns]
            step: dict[str, Any] = {"text": text, "features": [n for n in names if n in changed]}
            if costs is not None:
                step["cost"] = costs[place]
            if isinstance(move, Waiting):
                step["months"] = self.wait_months
            if further := self._furthest.get(place):
                text = position_text(space, move, further.end)
                step["furthest"] = {"text": text, "is_limit": further.is_limit}
            if with_ranges:
                safe = self._ranges.get(place)
                step["safe_range"] = safe and safe._asdict() | {
                    "text": range_text(space, move, *safe)
                }
            steps.append(step)
        return steps

    @cached_property
    def _contrast(self) -> Contrast:
        case = self._case
        score = case.advisor.comparators.score_for(case.before)
        return Contrast.between(score, case.before, case.after)

    @cached_property
    def _moves(self) -> list[int]:
        case = self._case
        made = case.advisor.space.moves_made(case.before[None], case.after[None])
        return np.flatnonzero(made).tolist()

    @cached_property
    def _furthest(self) -> dict[int, Furthest]:
        """For a plan that was asked to be steady, the steps that may be overshot."""
        case = self._case
        if not case.options.steady:
            return {}
        return furthest_steps(case.advisor.space, case.before, case.after, case.options.reach)

    @cached_property
    def _ranges(self) -> dict[int, SafeRange]:
        case = self._case
        # Doing less would be accepted today, but would give up the room that makes the plan last.
        only_beyond = bool(case.options.survival)
        return safe_ranges(
            case.advisor, case.before, case.after, case.options.time_limit, only_beyond
        )


def steps_of(plan: Plan) -> list[dict[str, Any]]:
    """For a notice: without costs, and with safe ranges only where no step says "or more"."""
    if plan._case.options.steady:
        return [{"safe_range": None} | one for one in plan._step_dicts(plan.changes, None, False)]
    return plan._step_dicts(plan.changes, None, True)


def inputs_of(plan: Plan) -> PlanInputs:
    """For the package's own use."""
    return plan._case
