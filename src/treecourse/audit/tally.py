"""Findings added up, in memory that does not grow with the rows and in any order."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from treecourse.arrays import Floats
from treecourse.audit.counts import Outcome
from treecourse.audit.digests import digest_sums
from treecourse.audit.findings import PREFIXES, SAMPLED, sample_keys
from treecourse.audit.lasting import Drawn, draw_keys
from treecourse.audit.people import People
from treecourse.audit.policy_figures import count_declined
from treecourse.audit.rounding import rounded_up
from treecourse.audit.scope import Scope

EVERYONE = -1  # in place of a grouping's number

_COST_DIGITS = 3
_ERRORS_KEPT = 5


@dataclass
class ModelTally:
    outcomes: Counter[Any] = field(default_factory=Counter)  # by grouping, group, outcome
    any_outcomes: Counter[Any] = field(default_factory=Counter)  # the same, if any plan counts
    efforts: Counter[Any] = field(default_factory=Counter)  # by grouping, group, cost
    costs: Counter[Any] = field(default_factory=Counter)  # of every plan, beyond the budget too
    bounds: Counter[Any] = field(default_factory=Counter)
    moves: Counter[Any] = field(default_factory=Counter)
    declined: Counter[Any] = field(default_factory=Counter)  # see `count_declined`
    digests: Counter[Any] = field(default_factory=Counter)  # by grouping and group
    drawn: list[Drawn] = field(default_factory=list)
    people: People | None = None
    proved: int = 0
    errors: list[tuple[int, str]] = field(default_factory=list)
    samples: dict[Outcome, list[tuple[int, bytes]]] = field(default_factory=dict)  # by key

    @classmethod
    def of(cls, findings: pd.DataFrame, prefix: str, scope: Scope) -> "ModelTally":
        tally, outcomes = cls(), findings[f"{prefix}outcome"].to_numpy()
        groups = dict(enumerate(findings.filter(regex="^group_").to_numpy().T))
        groups[EVERYONE] = np.zeros(len(findings), np.int32)
        for grouping, codes in groups.items():
            tally.outcomes.update(_count_pairs(codes, outcomes, grouping))
            if (others := findings.get(f"{prefix}any_outcome")) is not None:
                tally.any_outcomes.update(_count_pairs(codes, others.to_numpy(), grouping))
        tally.declined = count_declined(findings, prefix, groups)
        tally.digests = digest_sums(findings[f"{prefix}digest"].tolist(), groups)
        if (rows := findings.get(f"{prefix}drawn")) is not None:
            places = np.flatnonzero(rows.notna())
            positions = findings.index.to_numpy()[places]
            members = ([(n, code) for code in own[places].tolist()] for n, own in groups.items())
            parts = positions.tolist(), outcomes[places].tolist(), zip(*members, strict=True)
            tally.drawn = list(map(Drawn, draw_keys(positions, scope.seed), *parts, rows.dropna()))
        messages = findings[f"{prefix}message"][outcomes == Outcome.ERROR]
        tally.errors = list(messages.iloc[:_ERRORS_KEPT].items())
        if scope.decide_only:
            return tally
        helped = outcomes == Outcome.WITH_RECOURSE
        rejected = ~np.isin(outcomes, (Outcome.ACCEPTED, Outcome.ERROR))
        costs = rounded_up(findings[f"{prefix}cost"].to_numpy(), _COST_DIGITS)
        bounds = rounded_up(findings[f"{prefix}lower_bound"].to_numpy(), _COST_DIGITS)
        for grouping, codes in groups.items():
            tally.efforts.update(_count_pairs(codes[helped], costs[helped], grouping))
        tally.costs, tally.bounds = (_count_finite(one[rejected]) for one in (costs, bounds))
        moves = findings.filter(regex=f"^{prefix}move_").sum().tolist()
        tally.moves = Counter(dict(enumerate(moves)))
        tally.proved = int(findings[f"{prefix}proved"].sum())
        if (seen := findings[f"{prefix}seen"]).notna().any():
            keys = sample_keys(seen.index.to_numpy(), scope.seed)
            tally.people = People.of(seen, keys, outcomes)
        for outcome in SAMPLED:
            kept = findings[f"{prefix}kept"][outcomes == outcome].dropna()
            keys = sample_keys(kept.index.to_numpy(), scope.seed).tolist()
            tally.samples[outcome] = sorted(zip(keys, kept, strict=True))
        return tally

    def merge(self, other: "ModelTally", scope: Scope) -> None:
        for name in ("outcomes", "any_outcomes", "efforts", "costs", "bounds", "moves", "declined"):
            getattr(self, name).update(getattr(other, name))
        self.digests.update(other.digests)
        self.drawn = sorted(self.drawn + other.drawn)[: scope.sample]
        if other.people:
            self.people = other.people.merged(self.people, scope)
        self.proved += other.proved
        self.errors = sorted(self.errors + other.errors)[:_ERRORS_KEPT]
        for outcome, rows in other.samples.items():
            self.samples[outcome] = sorted(self.samples.get(outcome, []) + rows)[: scope.sample]

    def sample(self, outcome: Outcome) -> Floats:
        """The sampled rows, after their plans."""
        return np.array([np.frombuffer(row, "<f8") for _, row in self.samples[outcome]])


class AuditTally:
    def __init__(self, scope: Scope, n_models: int) -> None:
        self.scope = scope
        self.models = [ModelTally() for _ in range(n_models)]
        self.transitions: Counter[Any] = Counter()  # by the baseline's outcome and the model's

    def add(self, findings: pd.DataFrame) -> None:
        for prefix, model in zip(PREFIXES, self.models, strict=False):
            model.merge(ModelTally.of(findings, prefix, self.scope), self.scope)
        if len(self.models) > 1:
            pairs = findings["baseline_outcome"].to_numpy(), findings["outcome"].to_numpy()
            self.transitions.update(_count_pairs(*pairs))

    def merge(self, other: "AuditTally") -> None:
        for own, theirs in zip(self.models, other.models, strict=True):
            own.merge(theirs, self.scope)
        self.transitions.update(other.transitions)


def _count_pairs(first: np.ndarray, second: np.ndarray, *lead: int) -> dict[Any, int]:
    values, which = np.unique(second, return_inverse=True)
    keys, counts = np.unique(first.astype(np.int64) * len(values) + which, return_counts=True)
    firsts, places = np.divmod(keys, max(len(values), 1))
    found = zip(firsts.tolist(), values[places].tolist(), counts.tolist(), strict=True)
    return {(*lead, one, other): count for one, other, count in found}


def _count_finite(values: Floats) -> Counter[Any]:
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    return Counter(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))
