"""Checking a case's remaining claims against the model: routing its rows, and searching again."""

import math
import time
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import numpy as np

from treecourse.advice.advisor import Advisor
from treecourse.advice.options import SearchOptions
from treecourse.advice.solving import solve
from treecourse.arrays import Floats, Ints, ints
from treecourse.cases.proof_model import NoProof, ProofModel
from treecourse.cases.restoring import column_of, restore_advisor, restore_decision
from treecourse.cases.writing import ledger_part, policy_part
from treecourse.errors import ActionsError, DataError, OptionError, PolicyError, TreecourseError
from treecourse.ledger.contrast import Contrast
from treecourse.ledger.scores import Score, scores_of
from treecourse.ledger.shared_nodes import sides_of, turnings_to
from treecourse.ledger.tables import ALONE, ledger_features, split_text
from treecourse.models.importers.dispatch import import_model
from treecourse.models.options import ModelOptions
from treecourse.search.query import Status
from treecourse.tables.json_values import strict
from treecourse.trees import LEAF
from treecourse.verifier import case_format as layout
from treecourse.verifier.claims import Claim, Undecided, Wrong, require, tested
from treecourse.verifier.facts import Columns

_COST_ROUNDING = 1e-9


class Replay:
    """Each public method tests the claim of its name."""

    def __init__(
        self, case: layout.Case, model: Any, options: ModelOptions | None, time_limit: float | None
    ) -> None:
        self._case, self._saved = case, asdict(case.ledger)
        self._time_limit = SearchOptions(time_limit=time_limit).time_limit
        self._options = options
        given = model if isinstance(model, list | tuple) else [model]
        self._model = [import_model(one, options or ModelOptions()) for one in given]

    def claims(self, claims: list[Claim]) -> Iterator[Claim]:
        first = tested(claims[0], self.model)
        yield first
        for claim in claims[1:]:
            if first.state == "failed":
                yield replace(claim, detail="needs the model that the case was made with")
            else:
                yield tested(claim, getattr(self, claim.name))

    def model(self) -> None:
        decision, saved = self._advisor.decision, self._case.model
        is_same = tuple(map(column_of, self._case.columns[: saved.n_columns])) == decision.columns
        require(is_same and saved.n_columns <= len(self._case.columns), "its columns differ")
        require(saved.n_scores == len(decision.score_forests), "it has another number of scores")
        position = decision.members[0].goal.position
        require(saved.desired_position == position, "its desired class has another position")
        self._compare("score_name", "unit", "cutoff", "cutoff_tolerance", "bias")
        _require_same("computed", self._saved["computed"], self._found.get("computed", {}))
        _require_same("other_cutoff", self._saved["other_cutoff"], self._found.get("other_cutoff"))
        if self._case.policy is not None:
            found = strict(policy_part(decision, self._rows[0]))
            for key in ("n_columns", "lower_is_better", "declined_by"):
                _require_same(key, getattr(self._case.policy, key), found[key])

    def leaves(self) -> None:
        self._compare_entries("by_tree", "tree", "leaf", "other_leaf", "leaf_value")

    def splits(self) -> None:
        keys = "other_leaf_value", "feature", "split", "split_holds_for"
        self._compare_entries("by_tree", "tree", *keys)

    def marks(self) -> None:
        self._compare_entries("by_feature", "feature", "changeable")
        self._compare("library_rounding")

    def effects(self) -> None:
        self._compare_entries("by_feature", "feature", ALONE)
        self._compare("other_library_rounding")

    def decision(self) -> None:
        plan, decision = self._plan, self._advisor.decision
        was_accepted = bool(decision.accepts(self._rows[:1])[0])
        verdict = "accepts" if was_accepted else "rejects"
        require(was_accepted == (plan.status == "accepted"), f"it {verdict} the row as it stands")
        if plan.status in ("optimal", "feasible"):
            try:
                stricter = decision.with_margin(plan.options.margin)
            except OptionError as error:
                raise Wrong(str(error)) from None
            works = stricter.accepts_plans(self._rows[:1], self._rows[1:])[0]
            require(works, "it rejects the planned row")
        stated = plan.probability_before, plan.probability
        for given, found in zip(stated, decision.probability(self._rows).tolist(), strict=True):
            is_close = math.isclose(given, found, rel_tol=1e-6)  # a float32 link may vary by a bit
            require(is_close, f"a probability is given as {given!r}, but is {found!r}")

    def steady(self) -> None:
        options = SearchOptions(steady=self._plan.options.steady)
        try:
            steadiness = self._advisor.steadiness(self._plan.options.margin)
        except OptionError as error:
            raise Wrong(str(error)) from None
        deadline = time.monotonic() + (self._time_limit or math.inf)
        is_steady = steadiness.is_steady(self._rows[0], self._rows[1], options.reach, deadline)
        if is_steady is None:
            raise Undecided("the search ran out of time; raise the time limit")
        require(is_steady, "it rejects a row that goes further")

    def proof(self) -> None:
        plan = self._plan
        bound = math.inf if plan.status == "impossible" else plan.lower_bound or 0.0
        if bound <= 0:
            return
        below = bound * (1 - _COST_ROUNDING)
        options = plan.options
        budget = min(below, math.inf if options.budget is None else options.budget)
        limits = budget, options.max_changes, self._time_limit, options.margin
        request = SearchOptions(options.cost, *limits, steady=options.steady, break_ties=False)
        cheaper = self._cost_of_a_plan(request)
        if cheaper is None:
            return
        if options.max_distance is not None:
            raise Undecided("it holds only within max_distance, which needs the reference table")
        # Nothing is listed before an "impossible", and no earlier plan bars a plan's own features.
        if plan.method == "alternatives" and plan.status != "impossible":
            unused = np.flatnonzero(~self._advisor.space.moves_made(*self._rows[:, None])[0])
            barred = tuple(frozenset([move]) for move in unused.tolist())
            cheaper = self._cost_of_a_plan(request, barred)
            if cheaper is None:
                raise Undecided(
                    "an alternative is cheapest only among plans unlike those before it"
                )
        raise Wrong(f"there is an allowed plan that costs {cheaper!r}")

    def proof_trees(self) -> None:
        assert self._case.proof is not None
        margin, saved = (
            self._case.plan.options.margin if self._case.plan else 0,
            asdict(self._case.proof),
        )
        try:
            found = ProofModel(self._advisor, margin).data(self._rows[0])
        except (NoProof, OptionError) as error:
            raise Wrong(str(error)) from None
        for key, own in found.items():
            require(len(own) == len(saved[key]), f"the model has another number of {key}")
            for stated, true in zip(saved[key], own, strict=True):
                for name in true:
                    require(stated[name] == true[name], f"they differ in {key}.{name}")
        # The model takes "Car" for its level "car", where the proof would take it for a new one.
        for (name, facts), code in zip(Columns(self._case).items(), self._rows[0], strict=True):
            read = facts.encoded(value := self._case.row[name])
            is_same = read == code or (math.isnan(read) and math.isnan(code))
            require(is_same, f"the model reads {value!r} in {name!r} otherwise than the proof")

    def _cost_of_a_plan(
        self, request: SearchOptions, barred: tuple[frozenset[int], ...] = ()
    ) -> float | None:
        """None if the search proves that there is none."""
        try:
            found = solve(self._advisor, self._rows[:1], None, request, barred=barred)
        except OptionError as error:
            raise Wrong(str(error)) from None
        if found.status[0] == Status.UNKNOWN:
            raise Undecided("the search ran out of time; raise the time limit")
        return None if found.status[0] == Status.IMPOSSIBLE else float(found.cost[0])

    @property
    def _plan(self) -> layout.SavedPlan:
        assert self._case.plan is not None
        return self._case.plan

    @cached_property
    def _advisor(self) -> Advisor:
        try:
            decision = restore_decision(self._case, self._model, self._options)
        except TreecourseError as error:
            raise Wrong(f"this model does not fit the case: {str(error)!r}") from None
        try:
            advisor = restore_advisor(self._case, decision)
            fingerprint = advisor.decision.fingerprint
        except (ActionsError, DataError) as error:
            raise Wrong(f"the saved actions do not fit it: {str(error)!r}") from None
        except (PolicyError, OptionError) as error:
            raise Wrong(f"the saved policy does not fit it: {str(error)!r}") from None
        require(
            fingerprint == self._case.model.fingerprint,
            "this is another model, or it was read with other options",
        )
        return advisor

    @cached_property
    def _rows(self) -> Floats:
        """Where the other row is hidden, the applicant's stands in for it."""
        rows = self._case.row, self._case.other.values or self._case.row
        try:
            return np.array([self._advisor.space.schema.encode_row(row) for row in rows])
        except DataError as error:
            raise Wrong(f"it cannot score a saved row: {str(error)!r}") from None

    @cached_property
    def _found(self) -> dict[str, Any]:
        """The ledger as the model gives it."""
        scores, saved = scores_of(self._advisor.decision), self._case.ledger
        require(saved.score_index < len(scores), "it has no such score")
        score, rows = scores[saved.score_index], self._rows.copy()
        if (offset := score.forest.offset) and self._case.other.values is None and saved.by_tree:
            entry = saved.by_tree[0 if offset.is_first else -1]
            near = entry.other_leaf_value / offset.sign  # in points, this can be one bit off
            tried = [near, *(math.nextafter(near, end) for end in (-math.inf, math.inf))]
            tried = [float(np.float32(near))] if offset.in_float32 else tried
            rows[1, offset.column] = min(
                tried, key=lambda x: offset.sign * x != entry.other_leaf_value
            )
        score = score.with_offset_as_tree(rows)
        trees, leaves, splits = score.forest.trees, score.leaves(rows), None
        require(len(saved.by_tree) == score.forest.n_trees, "it has another number of trees")
        if self._case.other.values is None:
            nodes = trees.start[:-1] + np.array([entry.other_leaf for entry in saved.by_tree])
            exist = (nodes < trees.start[1:]).all() and (trees.column[nodes] == LEAF).all()
            require(exist, "it has no such leaves as the other row is said to reach")
            leaves[1] = ints(nodes)
            if score.shares_nodes:
                splits = self._stated_splits(score, rows[0], leaves)
        contrast = Contrast(score, rows, leaves, splits)
        return strict(ledger_part(self._advisor, contrast, self._case.other.values is not None))

    def _stated_splits(self, score: Score, row: Floats, leaves: Ints) -> Ints:
        """Several splits can lead to a hidden row's leaf. Take the one stated, if it is one."""
        trees, entries = score.forest.trees, self._case.ledger.by_tree
        sides, splits = sides_of(trees, score.forest.inputs(row[None])[0]), leaves[0].copy()
        features = ledger_features(self._advisor.space, score.forest.computed.lines, score.n_raw)
        for tree in np.flatnonzero(leaves[0] != leaves[1]).tolist():
            for node in turnings_to(trees, sides, tree, int(leaves[1, tree])):
                splits[tree] = node
                feature = features[score.columns_at(ints([node])).item()]
                if split_text(trees, node, feature) == entries[tree].split:
                    break
        return splits

    def _compare(self, *keys: str) -> None:
        for key in keys:
            _require_same(key, self._saved[key], self._found[key])

    def _compare_entries(self, table: str, name: str, *keys: str) -> None:
        found = {entry[name]: entry for entry in self._found[table]}
        for entry in self._saved[table]:
            require(entry[name] in found, f"the model has no {name} {entry[name]!r}")
            for key in keys:
                _require_same(
                    f"{key} of {name} {entry[name]!r}", entry[key], found[entry[name]][key]
                )


def _require_same(what: str, stated: object, found: object) -> None:
    require(stated == found, f"{what} is given as {stated!r}, but is {found!r}")
