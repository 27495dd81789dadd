"""A useful "no": how near a person can get, and what stands in the way."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treecourse.advice.advisor import Advisor
from treecourse.advice.blockers import Limit, lift_each
from treecourse.advice.options import SearchOptions
from treecourse.advice.solving import solve
from treecourse.arrays import Floats
from treecourse.search.query import Aim, Status


class Obstacles(NamedTuple):
    best_probability: float  # of a legal row
    is_best_proved: bool
    blocking: tuple[Limit, ...]
    undecided: tuple[Limit, ...]


def obstacles(
    advisor: Advisor, rows: Floats, options: SearchOptions, n_jobs: int | None
) -> list[Obstacles]:
    if not len(rows):
        return []
    decision = advisor.decision
    deadline = advisor.deadline(options, len(rows), n_jobs)
    half = options.time_limit and options.time_limit / 2  # the rest is for the limits
    highest = replace(options, aim=Aim.HIGHEST, margin=0.0, time_limit=half)
    best = solve(advisor, rows, None, highest, n_jobs=n_jobs)
    # Under several forests the search raises the worst score, which is not quite the probability.
    is_proved = (best.status == Status.OPTIMAL) & (len(decision.forests) == 1)
    statuses = lift_each(advisor, rows, options, deadline, n_jobs)
    table = np.array(list(statuses.values())).reshape(len(statuses), len(rows))

    def limits(row: int, status: Status) -> tuple[Limit, ...]:
        pairs = zip(statuses, table[:, row], strict=True)
        return tuple(limit for limit, found in pairs if found == status)

    return [
        Obstacles(
            float(probability),
            bool(is_proved[row]),
            limits(row, Status.FEASIBLE),
            limits(row, Status.UNKNOWN),
        )
        for row, probability in enumerate(decision.probability(best.rows))
    ]
