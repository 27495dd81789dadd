"""Who is accepted: one or several models, a desired class, a cutoff and the lender's policy."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd

from treecourse.actions.computed import Computed
from treecourse.arrays import Bools, Floats, bools, floats
from treecourse.blend import Blend
from treecourse.checks import checked_number
from treecourse.columns import Column
from treecourse.errors import DataError, ModelError, OptionError
from treecourse.forest import Forest
from treecourse.models.decision_rules import DecisionRule, Goal, Regression
from treecourse.models.live import LiveModel, library_errors
from treecourse.models.policy.bound import BoundPolicy
from treecourse.models.policy.forests import knock_out_forest, with_segments, without_ageing
from treecourse.models.policy.scale import POINTS, OwnPoints, PointsScale
from treecourse.models.raw_rows import RawRows
from treecourse.models.sums import Sums
from treecourse.pickles import former_names, renaming_fields

_PROBABILITY_TOLERANCE = 1e-5
_NOT_AS_READ = (
    "It may override predict, come from a library version that treecourse does not know, or have "
    "been fitted on other column types or categories than the rows have."
)


@dataclass(frozen=True, eq=False)
class ModelDecision:
    """One model over the raw columns, and what is asked of it."""

    description: str
    sums: Sums
    rule: DecisionRule
    goal: Goal
    live: LiveModel | None
    forests: tuple[Forest, ...] = field(init=False)

    __setstate__ = renaming_fields(head="rule")

    def __post_init__(self) -> None:
        object.__setattr__(self, "forests", tuple(self.rule.forests(self.sums, self.goal)))

    def accepts(self, rows: Floats) -> Bools:
        return _passes_all(self.forests, rows)

    def probability(self, rows: Floats) -> Floats:
        return self.rule.probability(self.sums, rows, self.goal.position)

    def live_accepts(self, live: LiveModel, raw: RawRows) -> Bools:
        return np.asarray(self.live_verdicts(live, raw, [self.goal])[0])

    def live_verdicts(self, live: LiveModel, raw: RawRows, goals: Sequence[Goal]) -> Bools:
        """[goals, rows] for goals that differ only in their cutoffs."""
        if raw.narrow_types:
            with suppress(ModelError):  # it takes no such types, so it is never given them
                return self._live_verdicts(live, raw, goals)
            raw = raw.widened()
        return self._live_verdicts(live, raw, goals)

    def _live_verdicts(self, live: LiveModel, raw: RawRows, goals: Sequence[Goal]) -> Bools:
        verdicts, probability = np.ones((len(goals), len(raw)), bool), None
        for goal, accepted in zip(goals, verdicts, strict=True):
            if goal.threshold is None:
                with self._predicting():
                    accepted &= live.predictor.picks(live.restore(raw), goal.position)
            if (target := self.rule.target(self.sums, goal)) is not None:
                if probability is None:
                    probability = self._live_probability(live, raw)
                accepted &= self.rule.reaches(probability, target, goal.position)
        return verdicts

    def check_against(self, live: LiveModel, raw: RawRows, rows: Floats) -> None:
        ours, theirs = self.probability(rows), self._live_probability(live, raw)
        size = float(np.abs(ours).max()) if isinstance(self.rule, Regression) else 1.0
        apart = ~(np.abs(ours - theirs) <= _PROBABILITY_TOLERANCE * size)
        if apart.any():
            row = int(apart.argmax())
            raise ModelError(
                f"The model ({self.description}) disagrees with its own trees on {apart.sum()} of "
                f"{len(rows)} rows: it gives {theirs[row]:.6g} where they give {ours[row]:.6g}. "
                + _NOT_AS_READ
            )
        apart = self.accepts(rows) != self.live_accepts(live, raw)
        for forest in self.forests:  # a library that adds on several threads rounds as it likes
            apart[apart] = np.abs(forest.score(rows[apart]) - forest.cutoff) > forest.slack
        if apart.any():
            raise ModelError(
                f"The model ({self.description}) decides {apart.sum()} of {len(rows)} rows "
                f"otherwise than its own trees do. {_NOT_AS_READ} If it applies a cutoff of its "
                "own, give that as the threshold."
            )

    def _live_probability(self, live: LiveModel, raw: RawRows) -> Floats:
        with self._predicting():
            data = live.restore(raw)
            if isinstance(self.rule, Regression):
                return live.predictor.predictions(data)
            return live.predictor.probabilities(data)[:, self.goal.position]

    def _predicting(self) -> AbstractContextManager[None]:
        return library_errors(f"The model ({self.description}) could not predict")


@dataclass(frozen=True, eq=False, repr=False)
class Decision:
    """A row is accepted when it passes every forest. Methods take encoded matrices."""

    columns: tuple[Column, ...]
    members: tuple[ModelDecision, ...]
    desired: Any  # the model's own label, or "high" or "low"
    policy: BoundPolicy | None = None  # its general cutoff is in the members' goals

    __setstate__ = renaming_fields(judges="members")

    def __repr__(self) -> str:
        return f"Decision({self.description}; desired={self.desired!r}, threshold={self.threshold})"

    @cached_property
    def forests(self) -> tuple[Forest, ...]:
        """All that a plan must pass. Time moves a protected clock, but no plan may count on it."""
        if (policy := self.policy) is None:
            return self.deciding
        ageing = (f for f in self.deciding if f.columns_read.intersection(policy.protected_clocks))
        return *self.deciding, *(without_ageing(policy, forest) for forest in ageing)

    @cached_property
    def deciding(self) -> tuple[Forest, ...]:
        """All that a row must pass as it stands."""
        if self.policy is None or not self.policy.knock_outs:
            return self.score_forests
        return *self.score_forests, knock_out_forest(self.policy)

    @cached_property
    def cuts(self) -> dict[int | Computed, Floats]:
        """By raw or computed column, the values at which any deciding tree splits it, ascending."""
        found: dict[int | Computed, Floats] = {}
        for forest in self.deciding:
            trees, computed = forest.trees, forest.computed
            columns = np.repeat(trees.column, np.diff(trees.cut_start))
            keys = dict(enumerate(computed.over_raw, computed.first))
            for column in {*np.unique(columns).tolist(), *keys}:
                key = keys.get(column, column)
                found[key] = np.union1d(found.get(key, ()), trees.cuts[columns == column])
        return found

    @cached_property
    def score_forests(self) -> tuple[Forest, ...]:
        """The models' forests, each of which asks for the cutoff of the row's own segment."""
        *_, general = by_cutoff = [
            tuple(forest for member in members for forest in member.forests)
            for members in self.members_by_cutoff
        ]
        if self.policy is None or not self.policy.segments:
            return general
        return tuple(with_segments(self.policy, alike) for alike in zip(*by_cutoff, strict=False))

    @cached_property
    def members_by_cutoff(self) -> list[tuple[ModelDecision, ...]]:
        """The models at each segment's cutoff, and then at the general one."""
        at_segments = (
            tuple(replace(m, goal=replace(m.goal, threshold=one.threshold)) for m in self.members)
            for one in (self.policy.segments if self.policy else ())
        )
        return [*at_segments, self.members]

    @property
    def all_columns(self) -> tuple[Column, ...]:
        """The models' `columns`, then any that only the policy reads."""
        return self.columns if self.policy is None else self.policy.columns

    @property
    def scale(self) -> PointsScale | OwnPoints | None:
        if self.score_unit == POINTS:
            return OwnPoints()
        return None if self.policy is None else self.policy.scale

    @property
    def threshold(self) -> float | None:
        return self.members[0].goal.threshold

    @property
    def margin(self) -> float:
        return self.members[0].goal.margin

    @property
    def is_regression(self) -> bool:
        return isinstance(self.members[0].rule, Regression)

    @property
    def is_live(self) -> bool:
        return any(member.live is not None for member in self.members)

    @property
    def description(self) -> str:
        return " and ".join(member.description for member in self.members)

    @property
    def score_unit(self) -> str:
        units = {member.rule.unit for member in self.members}
        return units.pop() if len(units) == 1 else "score"

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the columns, trees and cutoffs. Not of class labels, which files lose."""
        columns = [list(column.identity().values()) for column in self.columns]
        digest = hashlib.sha256(json.dumps(columns).encode())
        for forest in self.forests:
            tally = forest.tally
            numbers = [tally.own_start, tally.rival_start, tally.floor, tally.divisor]
            rival = np.empty(0) if tally.rival is None else tally.rival
            for array in (*forest.trees[:-1], tally.own, rival, [*numbers, tally.in_float32]):
                digest.update(len(array).to_bytes(8, "little"))
                digest.update((np.asarray(array, np.float64) + 0.0).astype("<f8").tobytes())
            if isinstance(forest, Blend):
                digest.update(json.dumps(forest.identity()).encode())
            if forest.offset is not None:
                digest.update(json.dumps(list(vars(forest.offset).values())).encode())
            if forest.computed:
                digest.update(forest.computed.digest())
        if self.policy is not None:
            digest.update(self.policy.file.fingerprint.encode())
        return digest.hexdigest()

    def accepts(self, X: Floats) -> Bools:
        return _passes_all(self.deciding, self._rows(X))

    def accepts_plans(self, before: Floats, after: Floats) -> Bools:
        """What `forests` ask of a plan, for plans that are made without the search."""
        accepted = self.accepts(after)
        if self.policy is None or not (clocks := list(self.policy.protected_clocks)):
            return accepted
        younger = after.copy()
        younger[:, clocks] = before[:, clocks]
        return accepted & self.accepts(younger)

    def scores_pass(self, X: Floats) -> Bools:
        """Whether each row would be accepted if there were no knock-outs."""
        return _passes_all(self.score_forests, self._rows(X))

    def probability(self, X: Floats) -> Floats:
        """P(desired), or a regressor's prediction; of several models, the least favourable."""
        rows = self._rows(X)
        worst = np.maximum if self.is_regression and self.desired == "low" else np.minimum
        return worst.reduce([member.probability(rows) for member in self.members])

    def with_margin(self, margin: float) -> "Decision":
        """A stricter decision, which wants the probability to clear the cutoff by `margin`."""
        margin = checked_number("margin", margin)
        if margin == self.margin:
            return self
        if isinstance(self.scale, PointsScale) and margin >= 1:
            raise OptionError(f"margin is a probability, also with a points scale, not {margin:g}.")
        members = (replace(one, goal=replace(one.goal, margin=margin)) for one in self.members)
        return replace(self, members=tuple(members))

    def live_accepts(self, given: pd.DataFrame | RawRows) -> Bools:
        """Whether every live model accepts each of the user's own rows. Files have no say."""
        accepted = np.ones(len(given), bool)
        for member, live, raw in self._consulted(given):
            accepted &= member.live_accepts(live, raw)
        return accepted

    def live_accepts_with_policy(self, raw: RawRows, X: Floats) -> Bools:
        """Like `live_accepts`, at each row's own cutoff and with the knock-outs, which read X."""
        if self.policy is None:
            return self.live_accepts(raw)
        accepted = ~bools(self.policy.declined(X).any(axis=1))
        rows = np.flatnonzero(accepted)
        is_due = self.policy.cutoffs_in_force(X).T[:, rows]
        places = np.flatnonzero(is_due.any(axis=1))
        for member, live, own in self._consulted(raw.take(rows)):
            number = self.members.index(member)
            goals = [self.members_by_cutoff[place][number].goal for place in places]
            accepted[rows] &= (member.live_verdicts(live, own, goals) | ~is_due[places]).all(axis=0)
        return accepted

    def check_against_live(self, given: pd.DataFrame | RawRows, X: Floats) -> None:
        """Raise ModelError unless the live models score the user's rows as the forests score X."""
        for member, live, raw in self._consulted(given):
            member.check_against(live, raw.widened(), self._rows(X))

    def _consulted(
        self, given: pd.DataFrame | RawRows
    ) -> list[tuple[ModelDecision, LiveModel, RawRows]]:
        if not (self.is_live and len(given)):
            return []
        raw = RawRows.of(self.columns, given)
        return [(member, member.live, raw) for member in self.members if member.live is not None]

    def _rows(self, X: Floats) -> Floats:
        rows, width = floats(X), len(self.all_columns)
        if rows.ndim != 2 or rows.shape[1] < width:
            raise DataError(f"Expected rows of {width} values, not shape {rows.shape}.")
        return rows


def _passes_all(forests: tuple[Forest, ...], rows: Floats) -> Bools:
    return reduce(np.logical_and, [forest.passes(rows) for forest in forests])


__getattr__ = former_names(__name__)
