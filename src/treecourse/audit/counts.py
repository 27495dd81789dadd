"""Counting who has recourse, and the shares, gaps and changes that follow from the counts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from treecourse.audit.record import BaselineChange, Figures, Gap, Group
from treecourse.binomial import interval

Measure = Literal["rejected_with_recourse", "recourse_ratio"]
MEASURES: tuple[Measure, ...] = ("rejected_with_recourse", "recourse_ratio")


class Outcome(IntEnum):
    ACCEPTED = 0
    WITH_RECOURSE = 1
    WITHOUT_RECOURSE = 2
    UNKNOWN = 3
    ERROR = 4


OUTCOME_NAMES = tuple(outcome.name.lower() for outcome in Outcome)
_OUTCOME_OF_STATUS = np.array([0, 1, 1, 2, 3, 4], np.int8)  # optimal and feasible are alike


@dataclass(frozen=True)
class RecourseCounts:
    """Of the rows that could be read. A share counts the proved cases only."""

    accepted: int
    with_recourse: int  # rejected, with a plan within the budget
    without_recourse: int  # rejected, with a proof that there is none
    unknown: int

    @property
    def rejected(self) -> int:
        return self.with_recourse + self.without_recourse + self.unknown

    @property
    def rows(self) -> int:
        return self.accepted + self.rejected

    @property
    def acceptance_rate(self) -> float:
        return self.accepted / self.rows

    @property
    def recourse_ratio(self) -> float:
        """The share of rows that are accepted or have a plan."""
        return fraction(self, "recourse_ratio").low

    @property
    def rejected_with_recourse(self) -> float:
        """The share of rejected rows that have a plan; NaN if none is rejected."""
        return fraction(self, "rejected_with_recourse").low


class Fraction(NamedTuple):
    proved: int
    open: int  # undecided, so they could go either way
    total: int

    @property
    def low(self) -> float:
        return self.proved / self.total if self.total else math.nan

    @property
    def high(self) -> float:
        return (self.proved + self.open) / self.total

    def interval(self, confidence: float) -> tuple[float, float]:
        """Wide enough for the open rows to fall either way."""
        return (
            interval(self.proved, self.total, confidence)[0],
            interval(self.proved + self.open, self.total, confidence)[1],
        )


def fraction(figures: RecourseCounts | Figures, measure: Measure, errors: int = 0) -> Fraction:
    """`errors` is how many rows that could not be scored to count as open."""
    accepted = figures.accepted if measure == "recourse_ratio" else 0
    total = accepted + figures.rejected + errors
    return Fraction(accepted + figures.with_recourse, figures.unknown + errors, total)


def outcomes_of(statuses: ArrayLike) -> np.ndarray:
    return _OUTCOME_OF_STATUS.take(np.asarray(statuses, np.intp))


def count_recourse(statuses: ArrayLike) -> RecourseCounts:
    counts = np.bincount(outcomes_of(statuses), minlength=len(Outcome)).tolist()
    return RecourseCounts(*counts[: Outcome.ERROR])


def figures_of(counts: Sequence[int], median_cost: float | None, confidence: float) -> Figures:
    """`counts` has one entry per `Outcome`."""
    readable = RecourseCounts(*counts[: Outcome.ERROR])
    shares: dict[str, Any] = {}
    for measure in MEASURES:
        part = fraction(readable, measure)
        values = (part.low, part.high, *part.interval(confidence)) if part.total else (None,) * 4
        names = (measure + ending for ending in ("", "_max", "_ci_low", "_ci_high"))
        shares |= zip(names, values, strict=True)
    return Figures(
        rows=sum(counts),
        **vars(readable),
        rejected=readable.rejected,
        errors=counts[Outcome.ERROR],
        acceptance_rate=readable.acceptance_rate if readable.rows else None,
        median_cost=median_cost,
        **shares,
    )


def widest(ranges: Sequence[tuple[float, float]]) -> tuple[float, int, int]:
    """The greatest gap that two of these ranges allow, and which is above and which below."""
    places = range(len(ranges))
    tops = sorted(places, key=lambda place: -ranges[place][1])[:2]
    bottoms = sorted(places, key=lambda place: ranges[place][0])[:2]
    pairs = [(ranges[a][1] - ranges[b][0], a, b) for a in tops for b in bottoms if a != b]
    return max(pairs, key=lambda pair: pair[0])


def gap_between(groups: Sequence[Group], measure: Measure, confidence: float) -> Gap | None:
    """Over the groups that are not small, unless there are fewer than two of those."""
    usable = [group for group in groups if fraction(group, measure).total]
    large = [group for group in usable if not group.small]
    compared = large if len(large) > 1 else usable
    if len(compared) < 2:
        return None
    parts = [fraction(group, measure) for group in compared]
    gap, highest, lowest = widest([(part.low, part.low) for part in parts])
    ci_low, ci_high = _gap_interval(parts, confidence)
    return Gap(
        column=compared[0].column,
        measure=measure,
        highest=compared[highest].group,
        lowest=compared[lowest].group,
        gap=gap,
        gap_min=max(max(p.low for p in parts) - min(p.high for p in parts), 0.0),
        gap_max=widest([(part.low, part.high) for part in parts])[0],
        ci_low=ci_low,
        ci_high=ci_high,
        small=len(large) < 2,
    )


def _gap_interval(parts: Sequence[Fraction], confidence: float) -> tuple[float, float]:
    """Newcombe's square-and-add interval for each pair, on the exact limits of its two shares.

    The two ends of the gap were picked after looking, so all pairs share the error rate.
    """
    each = 1 - (1 - confidence) / math.comb(len(parts), 2)
    low, high, least, most = np.array([(p.low, p.high, *p.interval(each)) for p in parts]).T
    pairs = ~np.eye(len(parts), dtype=bool)
    lower = low[:, None] - high - np.hypot((low - least)[:, None], most - high)
    return max(float(lower[pairs].max()), 0.0), min(-float(lower[pairs].min()), 1.0)


def change_between(transitions: Mapping[tuple[int, int], int], confidence: float) -> BaselineChange:
    """The same people under two models. Only those whose outcome differs move the ratio."""
    out = (Outcome.ACCEPTED, Outcome.WITH_RECOURSE)
    stuck, unknown = (Outcome.WITHOUT_RECOURSE,), (Outcome.UNKNOWN,)

    def people(before: Sequence[Outcome], now: Sequence[Outcome]) -> int:
        return sum(transitions.get((one, other), 0) for one in before for other in now)

    total = people(out + stuck + unknown, out + stuck + unknown)
    gained, lost = people(stuck, out), people(out, stuck)
    gains = Fraction(gained, people(stuck + unknown, out + unknown) - gained, total)
    losses = Fraction(lost, people(out + unknown, stuck + unknown) - lost, total)
    (least_gain, most_gain), (least_loss, most_loss) = (
        part.interval((1 + confidence) / 2) for part in (gains, losses)
    )
    return BaselineChange(
        transitions={
            before: {now: transitions.get((a, b), 0) for b, now in enumerate(OUTCOME_NAMES)}
            for a, before in enumerate(OUTCOME_NAMES)
        },
        rows=total,
        gained=gained,
        lost=lost,
        recourse_ratio_change_min=(gained - lost - losses.open) / total if total else -1.0,
        recourse_ratio_change_max=(gained + gains.open - lost) / total if total else 1.0,
        ci_low=least_gain - most_loss,
        ci_high=most_gain - least_loss,
    )
