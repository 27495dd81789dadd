"""Checking a proof: its splits cover every plan, and each box that it closes is rightly closed."""

import math
from functools import cached_property

from treecourse.verifier.case_format import Case, SavedPlan
from treecourse.verifier.claims import Wrong, require
from treecourse.verifier.facts import Columns
from treecourse.verifier.proofs.boxes import Allowance, Box, EmptyBox
from treecourse.verifier.proofs.layout import SavedProof
from treecourse.verifier.proofs.limits import check_time, time_limited
from treecourse.verifier.proofs.scores import Grove, LeavesInBox, Tolls, Total
from treecourse.verifier.proofs.spaces import plan_space
from treecourse.verifier.proofs.verdicts import Verdicts

_CHEAPER = 1e-9  # a plan counts as cheaper only by this share
_OVER_BUDGET = 1e-11  # and as within a budget up to this share above it


def makes_a_claim(plan: SavedPlan | None) -> bool:
    return plan is not None and (plan.status in ("optimal", "impossible") or bool(plan.lower_bound))


def claimed_allowance(case: Case) -> Allowance:
    """The claim is that no allowed plan within this is accepted."""
    assert case.plan is not None
    plan, options = case.plan, case.plan.options
    limit = math.inf if options.budget is None else options.budget * (1 + _OVER_BUDGET)
    limit = min(limit, _bound(plan) * (1 - _CHEAPER))
    weights = (facts.declared.weight for facts in Columns(case).values())
    is_whole = options.cost == "changes" and all(weight % 1 == 0 for weight in weights)
    return Allowance(options.cost, limit // 1 if is_whole and limit < math.inf else limit)


class ProofChecks:
    def __init__(self, case: Case, proof: SavedProof, groves: list[Grove] | None = None) -> None:
        assert case.plan is not None
        self._case, self._plan, self._proof = case, case.plan, proof
        self.space = plan_space(case, proof.computed, claimed_allowance(case))
        for moves in proof.barred:
            require(moves and set(moves) <= set(self.space.moves), "it bars what is no move")
            self.space.bar(moves)
        groves = groves or [Grove(score.trees) for score in proof.scores]
        totals = list(map(Total, proof.scores, groves))
        self.goals = [(total, view) for view in range(len(self.space.views)) for total in totals]

    def check(self) -> None:
        self._check_plan()
        pending = [self.space.root] if _bound(self._plan) > 0 else []  # nothing costs less than 0
        for number, step in enumerate(self._proof.steps, 1):
            check_time()
            try:
                require(pending, "no box is left for it")
                pending += self._take(step, pending.pop())
            except Wrong as fault:
                raise Wrong(f"step {number}: {fault}") from None
        require(not pending, "its steps leave some plans out")

    def _take(self, step: str, box: Box) -> list[Box]:
        """The boxes that a step leaves open, the next one last."""
        (kind, *words), *parts = (part.split() for part in step.split(";"))
        try:
            box = self.space.narrowed(box)
        except EmptyBox:
            return [box, box] if kind == "split" else []
        if kind == "split":
            number, low, high = int(words[0]), float(words[1]), float(words[2])
            require(low <= high, "its range is empty")
            return self.space.split(box, number, low, high)
        if kind == "beyond":
            steady = self._plan.options.steady
            require(steady, "the claim is not about steady plans")
            ranges = {int(number): list(map(float, ends)) for number, *ends in parts}
            self.verdicts.check_witnesses(box, ranges, math.inf if steady is True else steady)
            return []
        require(kind in ("bound", "tally"), "the box may hold an allowed plan")
        require(int(words[0]) >= 0, "there is no such goal")
        leaves = LeavesInBox(self.space, *self.goals[int(words[0])], box)
        if kind == "tally":
            require(leaves.fails_as_tallied(), "the best leaves reach the cutoff")
            return []
        bundles: dict[tuple[int, ...], Tolls] = {}
        for trees, variable, *tolls in parts:
            own = bundles.setdefault(tuple(map(int, trees.split("+"))), {})
            own[int(variable)] = list(map(float, tolls))
        unit, *prices = map(float, words[1:])
        require(leaves.falls_short(unit, prices, bundles), "the bound reaches the cutoff")
        return []

    def _check_plan(self) -> None:
        plan, barred, after = self._plan, self._proof.barred, self._case.other.values
        is_alternative = plan.method == "alternatives" and plan.status != "impossible"
        require(is_alternative or not barred, "only an alternative may bar plans")
        if plan.status in ("optimal", "feasible"):
            made = self.verdicts.moves_of_plan(after or {})
            require(not any(map(made.issuperset, barred)), "it bars the plan itself")

    @cached_property
    def verdicts(self) -> Verdicts:
        return Verdicts(plan_space(self._case, self._proof.computed, None), self.goals)


def check_proof(case: Case, proof: SavedProof, time_limit: float | None) -> None:
    require(makes_a_claim(case.plan), "the case claims nothing that needs one")
    try:
        with time_limited(time_limit):
            ProofChecks(case, proof).check()
    except (ValueError, LookupError):
        raise Wrong("a step, a tree or a program in it cannot be read") from None


def _bound(plan: SavedPlan) -> float:
    """What the plan says that every accepted plan costs at least."""
    if plan.status == "impossible":
        return math.inf
    optimum = plan.cost if plan.status == "optimal" else None
    return max(plan.lower_bound or 0.0, optimum or 0.0, 0.0)
