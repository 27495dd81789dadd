"""Finding the lightest weight that meets `max_risk`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from treecourse.binomial import upper_limit
from treecourse.learn.boosting.printing import paragraph
from treecourse.printing import percent

WEIGHTS = (0.0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0)

T = TypeVar("T")


@dataclass(frozen=True, repr=False)
class RiskTarget:
    """Whether the share of people left without recourse is shown to be at most `max_risk`."""

    max_risk: float
    recourse_weight: float  # of the model that was kept
    stranded: int  # among `rows`, undecided ones included
    rows: int
    confidence: float

    @property
    def risk(self) -> float:
        return self.stranded / max(self.rows, 1)

    @property
    def risk_limit(self) -> float:
        """The exact upper limit on the true risk."""
        return self._limit(self.stranded)

    @property
    def met(self) -> bool:
        return self.risk_limit <= self.max_risk

    def _limit(self, stranded: int) -> float:
        # The doubt is shared among all the weights, so the limit holds for whichever is picked.
        return upper_limit(stranded, self.rows, 1 - (1 - self.confidence) / len(WEIGHTS))

    def __repr__(self) -> str:
        return paragraph(self.verdict)

    @property
    def verdict(self) -> str:
        risk, limit = (percent(one, 1, self.max_risk) for one in (self.risk, self.risk_limit))
        found = (
            f"weight {self.recourse_weight:g} leaves {self.stranded:,} of {self.rows:,} held-out "
            f"people ({risk}) without recourse, so the risk is at most "
            f"{limit} with {100 * self.confidence:g}% confidence."
        )
        goal = f"The goal of a risk of at most {100 * self.max_risk:.14g}%"
        if self.met:
            return f"{goal} is met: {found}"
        if self._limit(0) > self.max_risk:
            cause = f"No model could show it on only {self.rows:,} held-out rows"
        else:
            cause = f"No weight up to {WEIGHTS[-1]:g} shows it"
        return f"{goal} is NOT met. {cause}. The nearest model is kept: {found}"


def lightest(
    attempt: Callable[[float], tuple[T, int]], max_risk: float, rows: int, confidence: float
) -> tuple[T, RiskTarget]:
    """Try each weight, as risk need not fall steadily. `attempt` gives a model and its count."""
    nearest = None
    for weight in WEIGHTS:
        model, stranded = attempt(weight)
        if nearest is None or stranded < nearest[1].stranded:
            nearest = model, RiskTarget(max_risk, weight, stranded, rows, confidence)
        if nearest[1].met or not stranded:
            break
    assert nearest is not None
    return nearest
