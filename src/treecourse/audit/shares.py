"""From counts to shares, gaps and changes, with the unknown rows kept as a range."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from treecourse.audit.counts import (
    MEASURES,
    OUTCOME_NAMES,
    Fraction,
    Measure,
    Outcome,
    RecourseCounts,
    fraction,
)
from treecourse.audit.record import BaselineChange, Figures, Gap, Group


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
