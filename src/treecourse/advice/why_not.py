"""A useful "no": how near a person can get, and what stands in the way."""

from dataclasses import dataclass, replace

import numpy as np

from treecourse.advice.advisor import Advisor
from treecourse.advice.blockers import Limit, lift_each
from treecourse.advice.options import SearchOptions
from treecourse.advice.solving import solve
from treecourse.arrays import Floats
from treecourse.printing import beside
from treecourse.report.plan_figures import cutoffs_of
from treecourse.search.query import Aim, Status


@dataclass(frozen=True)
class WhyNot:
    """What a person without a plan can reach, and which limits block them.

    `best_probability` belongs to a legal row. `is_best_proved` says that no legal row does better.
    Lifting any one of `blocking` opens a way; for those in `undecided`, time ran out.
    """

    best_probability: float
    is_best_proved: bool
    blocking: tuple[Limit, ...]
    undecided: tuple[Limit, ...]
    _measure: str = "probability"
    _cutoffs: tuple[float, ...] = ()

    def __str__(self) -> str:
        best = "The best" if self.is_best_proved else "Of those tried, the best"
        figure = beside(self.best_probability, self._cutoffs)
        lines = [f"{best} {self._measure} within reach is {figure}."]
        if self.blocking:
            lines.append("Lifting any one of these limits would open a way:")
            lines += [f"  - {limit.text}" for limit in self.blocking]
        elif not self.undecided:
            lines.append("No single limit, if lifted, would open a way.")
        if self.undecided:
            lines.append("Time ran out on whether lifting these would:")
            lines += [f"  - {limit.text}" for limit in self.undecided]
        return "\n".join(lines)


def why_not(
    advisor: Advisor, rows: Floats, options: SearchOptions, n_jobs: int | None
) -> list[WhyNot]:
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
        WhyNot(
            float(probability),
            bool(is_proved[row]),
            limits(row, Status.FEASIBLE),
            limits(row, Status.UNKNOWN),
            "prediction" if decision.is_regression else "probability",
            cutoffs_of(decision, options.margin),
        )
        for row, probability in enumerate(decision.probability(best.rows))
    ]
