"""Writing the proof of a plan's claim, in a second pass of the kernel under the claimed budget.

The kernel gives every bound, and every split that the trees need. The boxes are the checker's
own, so that each step that rests on a rule is one that the checker can follow.
"""

import math
import time
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from treecourse.actions.moves import Choice, Derived, Quantity
from treecourse.advice.advisor import Advisor
from treecourse.advice.options import SearchOptions
from treecourse.advice.solving import solve
from treecourse.arrays import Floats
from treecourse.cancelling import check_cancelled
from treecourse.cases.proof_cuts import Cut, RuleCuts
from treecourse.cases.proof_model import NoProof, ProofModel, number_text
from treecourse.cases.proof_witnesses import Unsteady
from treecourse.notes import warn
from treecourse.search.computed_variables import FAR, Coding
from treecourse.search.exclusions import Ruling, barring, whole_boxes
from treecourse.search.kernel.problem import NONE
from treecourse.search.node_bounds import ROOT, Bounded, Kept, NodeBounds
from treecourse.search.query import Aim, Query, Status
from treecourse.tables.json_values import Data
from treecourse.verifier.case_format import Case
from treecourse.verifier.claims import Wrong
from treecourse.verifier.proofs.boxes import Box, EmptyBox, Pieces
from treecourse.verifier.proofs.layout import SavedComputed, SavedProof, SavedScore
from treecourse.verifier.proofs.limits import MOST_DEPTH, MOST_STEPS
from treecourse.verifier.proofs.scores import LeavesInBox
from treecourse.verifier.proofs.steps import (
    ProofChecks,
    claimed_allowance,
    makes_a_claim,
)
from treecourse.verifier.validation import validate

_TIMES_THE_SEARCH = 10  # a proof's time limit
_MOST_CHARACTERS = 128 * 2**20
_KERNEL_ROUNDING = 1e-11  # of a score's size
_ROUNDS = 8  # of cutting off what the rules forbid, before each bound
_OUT_OF_TIME = "it would take more than ten times the time limit"


def proof_part(content: Data, advisor: Advisor, row: Floats, after: Floats) -> dict[str, Any]:
    """The key `proof` for a case, unless its plan claims nothing or a note says why it has none."""
    ledger = content["ledger"] | {"by_feature": [], "by_tree": []}  # slow to read, and of no use
    case = validate(Case, {**content, "ledger": ledger, "digest": ""})
    try:
        return {"proof": _proof_of(case, advisor, row, after)} if makes_a_claim(case.plan) else {}
    except (NoProof, Wrong, OverflowError) as reason:
        warn(f"A case is saved without a proof: {reason}.")
        return {}


def _proof_of(case: Case, advisor: Advisor, row: Floats, after: Floats) -> dict[str, Any]:
    assert case.plan is not None
    options = SearchOptions(**vars(case.plan.options))
    model, limit = ProofModel.of(advisor, options.margin), claimed_allowance(case).limit
    proof: dict[str, Any] = model.data(row) | {"barred": [], "steps": []}
    if case.plan.status == "optimal" and not case.plan.cost:
        return proof
    model.engine.compile(options.cost)
    deadline = time.monotonic() + _TIMES_THE_SEARCH * (options.time_limit or math.inf)
    options = replace(options, budget=limit, time_limit=None, survival=None, break_ties=False)
    barred: tuple[frozenset[int], ...] = ()
    if case.plan.method == "alternatives" and case.plan.status != "impossible":
        barred = _cheaper_sets(advisor, row, after, options, deadline)
    proof["barred"] = [sorted(min(advisor.space.moves[m].columns) for m in own) for own in barred]
    computed = [SavedComputed(**one) for one in proof["computed"]]
    scores = [SavedScore(**one) for one in proof["scores"]]
    checks = ProofChecks(case, SavedProof(computed, scores, proof["barred"], []), model.groves)
    query = Query(Aim.ANY, options.cost, options.budget, options.max_changes, None, deadline)
    unsteady = _unsteady(advisor, row, options, query, barred, checks) if options.steady else None
    try:
        with model.engine.node_bounds(
            row, query, [total.size for total, _ in checks.goals]
        ) as nodes:
            writer = _ProofWriter(
                checks, _Bounds(model, checks, nodes, row), unsteady, proof["barred"]
            )
            return proof | {"steps": writer.steps(deadline, _doubt(options))}
    except MemoryError:
        raise NoProof("it would take too much memory") from None


def _doubt(options: SearchOptions) -> NoProof:
    if options.max_distance is not None:
        return NoProof("the claim holds only within max_distance, which needs the reference")
    return NoProof(
        "the second pass met an allowed plan that the claim rules out. This is a bug in "
        "treecourse: please report it, with the case file"
    )


def _cheaper_sets(
    advisor: Advisor, row: Floats, after: Floats, options: SearchOptions, deadline: float
) -> tuple[frozenset[int], ...]:
    """The moves of the cheaper plans, found as `alternatives` found them."""

    def moves_of(planned: Floats) -> frozenset[int]:
        return frozenset(
            np.flatnonzero(advisor.space.moves_made(row[None], planned[None])).tolist()
        )

    barred: tuple[frozenset[int], ...] = ()
    while True:
        found = solve(advisor, row[None], None, options, barred=barred, deadline=deadline)
        if found.status[0] == Status.IMPOSSIBLE:
            return barred
        if not found.has_plan[0]:
            raise NoProof(_OUT_OF_TIME)
        barred += (moves_of(found.rows[0]),)
        if barred[-1] <= moves_of(after):
            raise NoProof("a cheaper plan uses only this alternative's features")


def _unsteady(
    advisor: Advisor,
    row: Floats,
    options: SearchOptions,
    query: Query,
    barred: tuple[frozenset[int], ...],
    checks: ProofChecks,
) -> Unsteady:
    """Search once more, and keep the boxes that the referee excludes."""
    moves, referee = advisor.space.moves, advisor.steadiness(options.margin).referee(options.reach)
    boxes = [whole_boxes(0, len(moves))]

    def recording(*arguments: Any) -> Ruling:
        boxes.append((ruling := referee(*arguments)).boxes)
        return ruling

    query = replace(query, referee=recording, excluded=barring(barred, len(moves)))
    found = advisor.engine(options.margin).solve(row[None], query)
    if found.status[0] != Status.IMPOSSIBLE:
        raise _doubt(options) if found.has_plan[0] else NoProof(_OUT_OF_TIME)
    return Unsteady(np.concatenate(boxes), moves, checks.verdicts.rows, options.reach)


class _Pending(NamedTuple):
    box: Box
    depth: int  # of the kernel's node that holds it
    bounded: Box | None  # that node's own box; None at the root
    is_flat: bool  # the trees pass all over that node
    near: list[int]  # the excluded boxes that may meet it


class _ProofWriter:
    def __init__(
        self,
        checks: ProofChecks,
        bounds: "_Bounds",
        unsteady: Unsteady | None,
        barred: list[list[int]],
    ) -> None:
        self._space, self._bounds, self._unsteady, self._barred = (
            checks.space,
            bounds,
            unsteady,
            barred,
        )
        self._cuts = RuleCuts(checks.space, bounds.widths)
        self._steps: list[str] = []
        self._size = 0

    def steps(self, deadline: float, doubt: NoProof) -> list[str]:
        near = list(range(len(self._unsteady.boxes))) if self._unsteady else []
        pending = [_Pending(self._space.root, ROOT, None, False, near)]
        while pending:
            check_cancelled()
            if time.monotonic() > deadline:
                raise NoProof(_OUT_OF_TIME)
            is_large = self._size > _MOST_CHARACTERS or len(self._steps) > MOST_STEPS - MOST_DEPTH
            if is_large or len(pending) >= MOST_DEPTH - 1:
                raise NoProof("it would be larger than a case file may be")
            node, step = self._next(pending.pop())
            if step is None:
                raise doubt
            if isinstance(step, str):
                self._write(step)
            else:
                pending += (node._replace(box=box) for box in self._split(node.box, step))
        return self._steps

    def _next(self, node: _Pending) -> tuple[_Pending, str | Cut | None]:
        """The step that closes a node, or else where to split it."""
        try:
            box = self._shaved(node.box)
        except EmptyBox:
            return node, "empty"
        node, steady = node._replace(box=box), None
        if self._unsteady:
            node = node._replace(near=self._unsteady.near(box, node.near))
        cut = self._cuts.early(box, self._barred)
        if not node.is_flat:
            step = self._bounds.step(node.depth, node.bounded or {}, box)
            if isinstance(step, str):
                return node, step
            node = node._replace(depth=node.depth + 1, bounded=box, is_flat=not (step or cut))
            cut = cut or step
        if self._unsteady:
            steady = self._unsteady.step(box, node.near)
        return node, steady or cut or self._cuts.last(box)

    def _shaved(self, box: Box) -> Box:
        """The box as the checker will narrow it, once what the rules forbid is split off."""
        box = self._space.narrowed(box)
        for _ in range(_ROUNDS):
            if not (cuts := self._cuts.hopeless(box)):
                break
            for cut in cuts:
                rest, inside = self._space.split(box, *cut)
                if inside[cut.number] and self._is_empty(inside):
                    self._split(box, cut)
                    self._write("empty")
                    box = self._space.narrowed(rest)
        return box

    def _is_empty(self, box: Box) -> bool:
        try:
            self._space.narrowed(box)
        except EmptyBox:
            return True
        return False

    def _split(self, box: Box, cut: Cut) -> list[Box]:
        self._write(f"split {cut.number} {number_text(cut.low)} {number_text(cut.high)}")
        return self._space.split(box, *cut)

    def _write(self, step: str) -> None:
        self._steps.append(step)
        self._size += len(step)


class _Counterpart(NamedTuple):
    """Of one of the kernel's variables."""

    number: int  # in the proof
    has_gap_last: bool
    coding: Coding | None = None  # for a computed column
    own: float = math.nan  # its coded value


class _Bounds:
    """Between the proof's boxes and totals, and the kernel's options and scores."""

    def __init__(
        self, model: ProofModel, checks: ProofChecks, nodes: NodeBounds, row: Floats
    ) -> None:
        self._space, self._goals, self._nodes = checks.space, checks.goals, nodes
        layout = model.engine.layout
        coded, computed = layout.computed.rows(row[None])[0], {}
        for goal, forest in enumerate(model.engine.forests):
            view, place = divmod(goal, len(model.forests))
            for plain, one in zip(
                model.forests[place].computed.over_raw, forest.computed.over_raw, strict=False
            ):
                coding, number = (
                    layout.computed.coding(one),
                    self._space.views[view][model.columns[plain]],
                )
                computed[coding.column] = _Counterpart(
                    number, coding.gap > 0, coding, coded[coding.column]
                )
        self._counterparts = [
            computed.get(part.feature.index, _Counterpart(part.feature.index, False))
            if isinstance(part, Derived)
            else _Counterpart(min(part.columns), isinstance(part, Choice))
            for part in layout.parts
        ]
        numbers = (part for part in layout.parts if isinstance(part, Quantity))
        self.widths = {
            one.feature.index: one.feature.scale.deviation / one.weight for one in numbers
        }
        self._needs: dict[tuple[int, float], float] = {}

    def step(self, depth: int, before: Box, box: Box) -> str | Cut | None:
        """None if the trees pass all over the box."""
        kept = {
            variable: self._kept(one, box[one.number])
            for variable, one in enumerate(self._counterparts)
            if box[one.number] != before.get(one.number)
        }
        found = self._nodes.open(
            depth, kept, [self._need(goal, box) for goal in range(len(self._goals))]
        )
        if math.isnan(found.gap):
            raise NoProof(
                "the search and the checker read the actions differently. Please report it"
            )
        if found.gap < 0:
            return self._bound(found)
        if found.variable != NONE:
            return self._cut(self._counterparts[found.variable], found.cut)
        for goal, (total, view) in enumerate(self._goals):
            blur = total.rounding + self._rounding(goal)
            if (
                found.gap <= 3 * blur
                and LeavesInBox(self._space, total, view, box).fails_as_tallied()
            ):
                return f"tally {goal}"
        return None

    def _kept(self, one: _Counterpart, pieces: Pieces) -> Kept:
        if one.coding is not None:
            ranges = [
                (one.coding.of(piece.low), one.coding.of(piece.high), 0.0) for piece in pieces
            ]
            return Kept(any(low <= one.own <= high for low, high, _ in ranges), ranges)
        exponent = -self._space.allowance.exponent
        ranges = [
            (low, high, math.ldexp(cost, exponent))
            for low, high, cost, stays in pieces
            if not stays
        ]
        return Kept(len(ranges) < len(pieces), ranges)

    def _need(self, goal: int, box: Box) -> float:
        total, view = self._goals[goal]
        key = goal, total.floor_in(box, self._space.segments[view])
        if key not in self._needs:
            self._needs[key] = float(total.need(key[1])) - self._rounding(goal)
        return self._needs[key]

    def _rounding(self, goal: int) -> float:
        return _KERNEL_ROUNDING * self._goals[goal][0].size + 1e-300

    def _cut(self, one: _Counterpart, cut: float) -> Cut:
        if one.has_gap_last:
            return Cut(one.number, high=cut if cut < FAR else math.inf)
        return Cut(one.number, math.nextafter(cut, math.inf) if cut >= -FAR else -math.inf)

    def _bound(self, found: Bounded) -> str:
        """Tolls are rounded to a unit that takes at most half of the room below the need."""
        links, prices = list(self._nodes.tolls(found.goal)), self._nodes.prices(found.goal)
        room = min(self._rounding(found.goal) - found.gap, self._goals[found.goal][0].size + 1e-300)
        unit = 2.0 ** math.floor(math.log2(room / (2 * len(links) + 2)))
        parts = [" ".join(["bound", *map(number_text, (found.goal, unit, *prices))])]
        for trees, variable, tolls, cuts in links:
            if any(whole := [round(toll / unit) for toll in tolls]):
                one = self._counterparts[variable]
                words = [
                    "+".join(map(str, trees)),
                    one.number,
                    whole[-1 if one.has_gap_last else 0],
                    whole[0],
                ]
                for cut, toll in zip(cuts, whole[1:], strict=True):
                    if cut < -FAR:
                        words[3] = toll
                    elif cut < FAR and toll != words[-1]:
                        words += number_text(cut), toll
                parts.append(" ".join(map(str, words)))
        return ";".join(parts)
