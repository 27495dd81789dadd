"""Checking a proof: its splits cover every plan, and each box that it closes is rightly closed."""

import math
import time
from functools import cached_property
from itertools import accumulate, product
from typing import Any

from treecourse.verifier.case_format import Case, SavedPlan
from treecourse.verifier.claims import Undecided, Wrong, require
from treecourse.verifier.facts import Columns
from treecourse.verifier.proofs.boxes import FAILS, Box, EmptyBox, PlanSpace
from treecourse.verifier.proofs.layout import SavedProof
from treecourse.verifier.proofs.scores import Grove, LeavesInBox, Tolls, Total
from treecourse.verifier.proofs.variables import Allowance, Pieces

MOST_STEPS, MOST_DEPTH, MOST_NODES = 1_000_000, 1_000, 5_000_000
MOST_OPTIONAL = 8  # moves that a box with one set of witnesses may both make and leave

_CHEAPER = 1e-9  # a plan counts as cheaper only by this share
_OVER_BUDGET = 1e-11  # and as within a budget up to this share above it
_FURTHER = 1e-12  # in percentiles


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


def excess_of(proof: Any) -> str | None:
    """How a proof, as JSON gives it, is past a limit. Its layout is checked afterwards."""

    def texts(part: Any, key: str, kind: type = str) -> list[Any]:
        listed = part.get(key) if isinstance(part, dict) else None
        return [one for one in listed if isinstance(one, kind)] if isinstance(listed, list) else []

    steps = texts(proof, "steps")
    trees = (tree for score in texts(proof, "scores", dict) for tree in texts(score, "trees"))
    depths = accumulate(1 if step.startswith("split") else -1 for step in map(str.lstrip, steps))
    if len(steps) > MOST_STEPS:
        return f"more than {MOST_STEPS:,} steps"
    if sum(tree.count(";") + 1 for tree in trees) > MOST_NODES:
        return f"more than {MOST_NODES:,} nodes in its trees"
    return (
        f"more than {MOST_DEPTH:,} nested splits" if max(depths, default=0) > MOST_DEPTH else None
    )


class ProofChecks:
    def __init__(self, case: Case, proof: SavedProof, groves: list[Grove] | None = None) -> None:
        assert case.plan is not None
        self._case, self._plan, self._proof = case, case.plan, proof
        self.space = PlanSpace(case, proof.computed, claimed_allowance(case))
        for moves in proof.barred:
            require(moves and set(moves) <= set(self.space.moves), "it bars what is no move")
            self.space.bar(moves)
        groves = groves or [Grove(score.trees) for score in proof.scores]
        totals = list(map(Total, proof.scores, groves))
        self.goals = [(total, view) for view in range(len(self.space.views)) for total in totals]
        self._verdicts: dict[tuple[Pieces, ...], bool] = {}

    def check(self, deadline: float) -> None:
        self._check_plan()
        pending = [self.space.root] if _bound(self._plan) > 0 else []  # nothing costs less than 0
        for number, step in enumerate(self._proof.steps, 1):
            if time.monotonic() > deadline:
                raise Undecided("checking it ran out of time; raise the time limit")
            try:
                require(pending, "no box is left for it")
                pending += self.take(step, pending.pop())
            except Wrong as fault:
                raise Wrong(f"step {number}: {fault}") from None
        require(not pending, "its steps leave some plans out")

    def take(self, step: str, box: Box) -> list[Box]:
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
            self._check_witnesses(box, {int(n): (float(a), float(b)) for n, a, b in parts})
            return []
        require(kind in ("bound", "tally"), "the box may hold an allowed plan")
        require(int(words[0]) >= 0, "there is no such goal")
        reach = LeavesInBox(self.space, *self.goals[int(words[0])], box)
        if kind == "tally":
            require(reach.fails_as_tallied(), "the best leaves reach the cutoff")
            return []
        bundles: dict[tuple[int, ...], Tolls] = {}
        for trees, variable, *tolls in parts:
            own = bundles.setdefault(tuple(map(int, trees.split("+"))), {})
            own[int(variable)] = list(map(float, tolls))
        unit, *prices = map(float, words[1:])
        require(reach.falls_short(unit, prices, bundles), "the bound reaches the cutoff")
        return []

    def _check_plan(self) -> None:
        """These options and trees must let the plan itself through."""
        after, space = self._case.other.values, self.any_row
        is_alternative = self._plan.method == "alternatives" and self._plan.status != "impossible"
        require(is_alternative or not self._proof.barred, "only an alternative may bar plans")
        if self._plan.status not in ("optimal", "feasible"):
            return
        require(after is not None and after.keys() == space.row.keys(), "it has no planned row")
        box = space.root
        for number in space.moves:
            axis, held = (
                space.axes[number],
                {name: after[name] for name in space.axes[number].names},
            )
            found = tuple(piece for piece in box[number] if axis.values(piece.low) == held)
            if value := [
                one for one in held.values() if not found and isinstance(one, int | float)
            ]:
                found = axis.within(box[number], value[0], value[0])
            at = found[0].low if found else math.nan
            box[number] = found[:1] if math.isnan(at) else axis.within(found, at, at)
        require(self._is_rejected(box) is False, "its options and trees do not accept the plan")
        made = {number for number in space.moves if not box[number][0].stays}
        require(not any(map(made.issuperset, self._proof.barred)), "it bars the plan itself")

    def _check_witnesses(self, box: Box, ranges: dict[int, tuple[float, float]]) -> None:
        """Beyond each plan of the box lies a row within these ranges, which are all rejected."""
        steady, space = self._plan.options.steady, self.any_row
        require(steady, "the claim is not about steady plans")
        choices = []
        for number in space.moves:
            axis, own = space.axes[number], [tuple(p for p in box[number] if p.stays)]
            if moving := [piece for piece in box[number] if not piece.stays]:
                own.append(
                    tuple(p for p in axis.within(axis.pieces, *ranges[number]) if not p.stays)
                )
                require(own[1], "no allowed value lies in a witness's range")
                first, last = own[1][0].low, own[1][-1].high
                require(
                    first == last or number not in space.ruled, "a rule reads a witness's range"
                )
                for low, high, _, _ in moving:
                    has_order = axis.distance is not None and not math.isnan(axis.own)
                    rises, falls = has_order and low > axis.own, has_order and high < axis.own
                    require(
                        (first <= low or rises) and (high <= last or falls), "a witness falls short"
                    )
                    for plan, witness in [(low, first)] * (low < first) + [(high, last)] * (
                        high > last
                    ):
                        is_near = (
                            steady is True or axis.distance(plan, witness) <= steady + _FURTHER
                        )
                        require(is_near, "a witness is out of reach")
            choices.append([one for one in own if one])
        require(math.prod(map(len, choices)) <= 2**MOST_OPTIONAL, "it has too many witnesses")
        for choice in product(*choices):
            if choice not in self._verdicts:
                rows = space.root | dict(zip(space.moves, choice, strict=True))
                self._verdicts[choice] = bool(self._is_rejected(rows))
            require(self._verdicts[choice], "a witness is not allowed, or not rejected")

    def _is_rejected(self, rows: Box) -> bool | None:
        """Whether they all surely are; None if they are not allowed."""
        space = self.any_row
        try:
            rows = space.narrowed(rows)
        except EmptyBox:
            return None
        if any(rows[number][0].low != FAILS for number in space.knock_outs):
            return True
        return any(LeavesInBox(space, *goal, rows).fails_as_tallied() for goal in self.goals)

    @cached_property
    def any_row(self) -> PlanSpace:
        allowance = Allowance(self._plan.options.cost, math.inf)
        return PlanSpace(self._case, self._proof.computed, allowance, witnesses=True)


def check_proof(case: Case, proof: SavedProof, time_limit: float | None) -> None:
    require(makes_a_claim(case.plan), "the case claims nothing that needs one")
    deadline = time.monotonic() + (time_limit or math.inf)
    try:
        ProofChecks(case, proof).check(deadline)
    except (ValueError, LookupError):
        raise Wrong("a step, a tree or a program in it cannot be read") from None


def _bound(plan: SavedPlan) -> float:
    """What the plan says that every accepted plan costs at least."""
    cost = plan.cost if plan.status == "optimal" else 0.0
    return (
        math.inf if plan.status == "impossible" else max(plan.lower_bound or 0.0, cost or 0.0, 0.0)
    )
