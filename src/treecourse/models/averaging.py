"""The decision of a model that averages its members' probabilities."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from treecourse.arrays import Bools, Floats, floats
from treecourse.blend import Blend, BlendPart, fields_of
from treecourse.forest import Forest
from treecourse.models.decision_rules import Binary, Goal, Shares
from treecourse.models.float_boundaries import last_holding
from treecourse.models.links import Link, Reals
from treecourse.models.sums import Sums
from treecourse.trees import LEAF

_FIRST_KNOTS, _REFINEMENTS = 1025, 4
_TALLEST_STEP = 1e-4  # of a member's probability, between two knots
_SLOPE_WINDOW = 0.15  # of probability, on each side of the cutoff


@dataclass(frozen=True, eq=False)
class Mean:
    """A weighted mean of two-class probabilities, nested as the library nests it."""

    terms: tuple["Mean | Binary | Shares", ...]
    weights: tuple[Any, ...] | None = None  # as the library holds them: they set the precision
    in_float64: bool = False

    def probabilities(self, members: Iterator[Sums], rows: Floats) -> Reals:
        """[rows, 2]. `members` gives the sums of each rule in turn."""
        found: list[Reals] = []
        for term in self.terms:
            if isinstance(term, Mean):
                found.append(term.probabilities(members, rows))
                continue
            sums = next(members)
            if isinstance(term, Shares):
                found.append(np.column_stack([sums.score(rows, 0), sums.score(rows, 1)]))
            else:
                found.append(term.link.probabilities(sums.score(rows, term.output)))
        stacked = np.asarray(found, np.float64 if self.in_float64 else None)
        return np.average(stacked, axis=0, weights=self.weights) if len(rows) else stacked[0]

    def weighted_rules(self, weight: float = 1.0) -> Iterator[tuple[Binary, float]]:
        """Each member's rule, and its weight in the whole."""
        own = floats(self.weights or [1.0] * len(self.terms))
        for term, share in zip(self.terms, weight * own / own.sum(), strict=True):
            if isinstance(term, Mean):
                yield from term.weighted_rules(share)
            else:
                yield term.of_class(1) if isinstance(term, Shares) else term, float(share)


class MeanLink(Link):
    """The scores are the two mean probabilities, as [rows, 2]."""

    def probabilities(self, scores: Floats) -> Reals:
        return scores


@dataclass(frozen=True, eq=False, kw_only=True)
class Averaged(Binary):
    """`link` reads the mean, as a threshold or one calibration around it does.

    It scores `members`, and not the sums that its methods are given.
    """

    mean: Mean
    members: tuple[Sums, ...] = ()  # over the raw columns, once those are known

    def means(self, rows: Floats) -> Any:
        return self.mean.probabilities(iter(self.members), rows)

    def probability(self, sums: Sums, rows: Floats, position: int) -> Floats:
        return floats(self.link.probabilities(self.means(rows))[:, position])

    def forests(self, sums: Sums, goal: Goal) -> list[Forest]:
        # A calibration around the mean could fall as the mean rises.
        low, high = self.link.probabilities(_pairs(floats([0, 1]), 1))[:, goal.position]
        side = goal.position if low == high else int(high > low)
        verdict = _MeanVerdict(self, goal, side)

        def fails(means: Floats) -> Bools:
            pairs = _pairs(means.ravel(), side)
            return ~self.accepts(sums, goal, pairs).reshape(means.shape)

        self.require_steady(sums, goal, fails(np.linspace(0, 1, 50_001)))
        at_least, at_most = fails(floats([0, 1]))
        cutoff = math.inf if at_most else -math.inf
        if at_least and not at_most:
            cutoff = math.nextafter(last_holding(fails, [0.0], [1.0])[0], math.inf)
        parts = [member.part(side, cutoff) for member in self._curves]
        return [Blend.of(parts, verdict, cutoff)]

    @cached_property
    def _curves(self) -> list["_Member"]:
        pairs = zip(self.members, self.mean.weighted_rules(), strict=True)
        return [_Member(sums, rule, weight) for sums, (rule, weight) in pairs]


def _pairs(means: Floats, side: int) -> Floats:
    return np.column_stack([1 - means, means] if side else [means, 1 - means])


@dataclass(frozen=True, eq=False)
class _MeanVerdict:
    rule: Averaged
    goal: Goal
    side: int  # the class whose mean probability must be high

    def mean(self, rows: Floats) -> Floats:
        return floats(self.rule.means(rows)[:, self.side])

    def accepts(self, rows: Floats) -> Bools:
        return self.rule.accepts(self.rule.members[0], self.goal, self.rule.means(rows))


@dataclass(frozen=True, eq=False)
class _Member:
    sums: Sums
    rule: Binary
    weight: float

    def probabilities(self, totals: Floats) -> Floats:
        return floats(self.rule.link.probabilities(self.scores(totals)))

    def scores(self, totals: Floats) -> Floats:
        return self.sums.scale * (totals / self.sums.divisor) + self.sums.shift

    @cached_property
    def table(self) -> tuple[Floats, Floats]:
        """Ascending totals over all that the trees can give, and the probabilities at them."""
        trees, leaf = self.sums.trees, self.sums.leaf[self.rule.output]
        leaf, start = (
            np.where(trees.column == LEAF, leaf, np.nan),
            self.sums.start[self.rule.output],
        )
        low, high = (way.reduceat(leaf, trees.start[:-1]).sum() for way in (np.fmin, np.fmax))
        room = 0.01 * (abs(start) + abs(low) + abs(high)) or 1.0
        totals = start + np.linspace(low - room, high + room, _FIRST_KNOTS)
        for _ in range(_REFINEMENTS):
            rises = np.abs(np.diff(self.probabilities(totals)[:, 1]))
            if rises.max() <= _TALLEST_STEP:
                break
            pieces = np.clip(np.ceil(rises / _TALLEST_STEP), 1, 32)
            ends = np.append(0, np.cumsum(pieces))
            totals = np.unique(np.interp(np.arange(ends[-1] + 1), ends, totals))
        return totals, self.probabilities(totals)

    def part(self, side: int, cutoff: float) -> BlendPart:
        totals, both = self.table
        sign = 1 if both[-1, side] >= both[0, side] else -1
        scores, own = sign * self.scores(totals)[::sign], both[::sign, side]
        slope = max(self.weight, 1e-9) * _slope_near(cutoff, scores, own)
        forest = self.sums.forest(self.rule.output, -math.inf, sign=sign)
        blur = slope * forest.slack * max(self.sums.scale, 1.0)
        if len(self.sums.leaf) == 2:  # the other class's share is added apart, and rounds apart
            forest = replace(forest, tally=replace(forest.tally, rival=self.sums.leaf[0]))
        scaled = replace(forest, value=slope * forest.value, bias=slope * forest.bias)
        return BlendPart(
            **fields_of(scaled),
            curve=_ShareCurve(self, sign, side),
            knots=slope * scores,
            heights=self.weight * own,
            blur=blur,
        )


@dataclass(frozen=True, eq=False)
class _ShareCurve:
    member: _Member
    sign: int
    side: int

    def __call__(self, totals: Floats) -> Floats:
        return self.member.weight * self.member.probabilities(self.sign * totals)[:, self.side]


def _slope_near(cutoff: float, scores: Floats, probabilities: Floats) -> float:
    """How fast a member's probability rises around the cutoff. Any positive number is safe."""
    rising = np.maximum.accumulate(probabilities)
    least, span = rising[0], rising[-1] - rising[0]
    middle = np.clip(cutoff, least + 0.03 * span, least + 0.97 * span)
    window = min(_SLOPE_WINDOW, (middle - least) / 2, (least + span - middle) / 2)
    first = max(int(np.searchsorted(rising, middle - window)) - 1, 0)
    last = min(int(np.searchsorted(rising, middle + window, "right")), len(rising) - 1)
    slope = max(rising[last] - rising[first], 1e-9) / (scores[last] - scores[first])
    return float(f"{slope:.3g}")  # alike on every machine
