"""Checking a case against the lender's policy that it holds."""

import hashlib
import json
import math

from treecourse.verifier.case_format import Case, Row, SavedPolicy
from treecourse.verifier.claims import Wrong, require
from treecourse.verifier.expressions import PolicyCondition
from treecourse.verifier.facts import Columns
from treecourse.verifier.validation import without_defaults

_ROUNDING = 1e-9
_FLOAT32_ROUNDING = 1e-6
_WITH_PLAN = ("optimal", "feasible")


class PolicyChecks:
    def __init__(self, case: Case, policy: SavedPolicy) -> None:
        self.case, self.policy, self.file = case, policy, policy.file

    def knock_outs(self) -> None:
        text = json.dumps(without_defaults(self.file), sort_keys=True)
        is_same = hashlib.sha256(text.encode()).hexdigest() == self.policy.fingerprint
        require(is_same, "the policy does not have the fingerprint given")
        found, stated = self._declining(self.case.row), self.policy.declined_by
        require(found == stated, f"the knock-outs that apply are {found}, not {stated}")
        plan, other = self.case.plan, self.case.other
        is_accepted = plan is not None and plan.status in ("accepted", *_WITH_PLAN)
        if other.values is not None and (is_accepted or other.kind == "comparator"):
            for number in self._declining(other.values):
                when = self.file.declines[number - 1].when
                raise Wrong(f"a row that is said to be accepted does not clear {when!r}")

    def cutoffs(self) -> None:
        """Compared as probabilities, since float32 blurs the points of a very high cutoff."""
        cutoff, stated = self.file.cutoff, self.case.model.threshold
        is_same = cutoff is None or _is_close(stated, self._threshold(cutoff), _ROUNDING)
        require(is_same, f"the threshold {stated!r} is not the policy's cutoff")
        if self.file.scale is not None and self.case.ledger.unit == "points":
            leads = self._leads(self.case.row, self._threshold(float(self.case.ledger.cutoff)))
            is_same = None in leads or abs(min(lead or 0.0 for lead in leads)) < _FLOAT32_ROUNDING
            require(is_same, "the ledger's cutoff is not the one in force for this row")

    def protected(self) -> None:
        """Time may move a protected clock, but no step is about one, nor outgrows a knock-out."""
        columns, plan = Columns(self.case), self.case.plan
        unaged = dict(self.case.other.values or {})
        asked = {n for step in plan.steps if not step.months for n in step.features} if plan else ()
        for name in self.file.protected:
            try:
                name = columns.named(name).name
            except Wrong:  # neither the model nor a rule reads it
                continue
            require(name not in asked, f"a step changes {name!r}, which is protected")
            unaged[name] = self.case.row[name]
        if plan is not None and plan.status in _WITH_PLAN and self.case.other.values != unaged:
            require(not self._declining(unaged), "it counts on waiting to move a protected feature")

    def scores(self) -> None:
        """The plan's probabilities against the cutoffs in force. The model vouches for those."""
        plan, after = self.case.plan, self.case.other.values
        assert plan is not None
        stated = plan.points_before, plan.points
        for points, probability in zip(
            stated, (plan.probability_before, plan.probability), strict=True
        ):
            found = self._points(probability)
            is_same = points is None if found is None else _is_close(points, found)
            require(is_same, f"the points are given as {points!r}, but come to {found!r}")
        leads = self._leads(self.case.row, plan.probability_before)
        if plan.status != "accepted" and not self.policy.declined_by and None not in leads:
            is_short = any(lead is not None and lead < _ROUNDING for lead in leads)
            require(is_short, "the row is said to be rejected, but meets the policy")
        if after is not None and plan.status in ("accepted", *_WITH_PLAN):
            margin = plan.options.margin * (plan.status != "accepted")
            for lead in self._leads(after, plan.probability):
                is_enough = lead is None or lead >= margin - _ROUNDING
                require(is_enough, "a row that is said to be accepted falls short of its cutoff")

    def _declining(self, row: Row) -> list[int]:
        """Numbered from 1. One that a gap leaves open declines too."""
        numbered = enumerate(self.file.declines, 1)
        return [number for number, one in numbered if self._truth(one.when, row) is not False]

    def _leads(self, row: Row, probability: float) -> list[float | None]:
        """Over each cutoff in force; None for the model's own rule."""
        thresholds: list[float | None] = []
        for segment in self.file.cutoffs:
            if (holds := self._truth(segment.when, row)) is not False:
                thresholds.append(self._threshold(segment.cutoff))
            if holds:
                break
        else:
            cutoff = self.file.cutoff
            thresholds.append(
                self.case.model.threshold if cutoff is None else self._threshold(cutoff)
            )
        sign = -1 if self.policy.lower_is_better else 1
        return [None if one is None else sign * (probability - one) for one in thresholds]

    def _truth(self, text: str, row: Row) -> bool | None:
        columns = Columns(self.case)
        columns.check_row(row)
        return PolicyCondition(text, columns).truth(row)

    def _threshold(self, cutoff: float) -> float:
        if (scale := self.file.scale) is None:
            return cutoff
        halvings = min((scale.points - cutoff) / scale.double, 1000)
        return scale.odds / (scale.odds + 2**halvings)

    def _points(self, probability: float) -> float | None:
        if (scale := self.file.scale) is None:  # a scorecard has its own
            return probability if self.case.ledger.unit == "points" else None
        if not 0 < probability < 1:
            return math.inf if probability > 0 else -math.inf
        doublings = math.log2(probability) - math.log2(1 - probability) - math.log2(scale.odds)
        return scale.points + scale.double * doublings


def _is_close(stated: float | str | None, found: float, within: float = 1e-6) -> bool:
    return stated is not None and math.isclose(float(stated), found, rel_tol=1e-9, abs_tol=within)
