"""Who has a steady plan, in a seeded sample of those with any. It is too dear to ask of all."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from treecourse.advice.advisor import Advisor
from treecourse.advice.solving import solve
from treecourse.arrays import Floats, Longs
from treecourse.audit.counts import Fraction, Outcome, outcomes_of
from treecourse.audit.record import Lasting
from treecourse.audit.scope import Scope, with_little_work
from treecourse.search.query import Aim

_FEWEST, _ONE_IN = 30, 40


class Drawn(NamedTuple):
    """A rejected person. A sample is those with the lowest keys."""

    key: bytes
    position: int
    outcome: int
    groups: tuple[tuple[int, int], ...]  # each a grouping and a code
    row: bytes

    @property
    def values(self) -> Floats:
        return np.frombuffer(self.row, "<f8")


def draw_keys(positions: Longs, seed: int) -> list[bytes]:
    """Simple enough for a checker to draw the sample again, and see that nobody chose it."""
    return [hashlib.sha256(b"%d %d" % (seed, n + 1)).digest() for n in positions.tolist()]


def steady_outcomes(
    advisor: Advisor, drawn: Sequence[Drawn], rejected: int, scope: Scope, n_jobs: int | None
) -> dict[Drawn, Outcome]:
    """The sample grows with the audit, so that it stays a small part of its time."""
    people = [one for one in drawn if one.outcome == Outcome.WITH_RECOURSE]
    if not (people := people[: max(rejected // _ONE_IN, _FEWEST)]):
        return {}
    asked = replace(with_little_work(scope.options), steady=True, aim=Aim.ANY)
    found = solve(advisor, np.array([one.values for one in people]), None, asked, n_jobs=n_jobs)
    return dict(zip(people, map(Outcome, outcomes_of(found.status)), strict=True))


def lasting_figures(
    found: Mapping[Drawn, Outcome], named: Mapping[Any, tuple[Any, Any]], confidence: float
) -> tuple[Lasting, ...]:
    """`named` gives the column and name for each grouping and code, everyone's first."""
    counts = Counter((key, outcome) for one, outcome in found.items() for key in one.groups)
    lines = []
    for key, (column, group) in named.items():
        steady, stuck, unknown = (counts[key, Outcome(number)] for number in (1, 2, 3))
        if (part := Fraction(steady, unknown, steady + stuck + unknown)).total:
            low, high = part.interval(confidence)
            lines.append(
                Lasting(
                    column=column,
                    group=group,
                    examined=part.total,
                    with_recourse=steady,
                    unknown=unknown,
                    share=part.low,
                    share_max=part.high,
                    ci_low=low,
                    ci_high=high,
                )
            )
    return tuple(lines)
