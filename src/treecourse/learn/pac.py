"""The RACT paper's guarantee: a bound on the true recourse risk from the training rows alone.

With probability 1 - alpha, the risk is at most the training risk + sqrt((ln|H| - ln alpha) / 2N),
with cuts and percentiles taken as fixed. A split has twice as many tests as there are bins. With
weights, N is sum(w)^2 / sum(w^2). Past about N / 5 splits the bound says nothing.
"""

import math
from dataclasses import dataclass

from treecourse.binomial import check_confidence
from treecourse.printing import percent


def log_hypotheses(n_splits: int, n_tests: int) -> float:
    """ln|H| for trees with this many splits, each taking one of `n_tests` tests.

    There are Catalan(k) shapes, n_tests^k ways to fill the splits and 2^(k + 1) to label leaves.
    The size was not fixed in advance, so each size k gets 1 / ((k + 1)(k + 2)) of the doubt, which
    adds up to 1 and multiplies |H| by (k + 1)(k + 2).
    """
    k = n_splits
    shapes = math.lgamma(2 * k + 1) - math.lgamma(k + 1) - math.lgamma(k + 2)
    return shapes + k * math.log(n_tests) + (k + 1) * math.log(2) + math.log((k + 1) * (k + 2))


@dataclass(frozen=True, repr=False)
class PacBound:
    training_risk: float
    log_hypotheses: float
    rows: float  # with weights, (sum of weights)^2 / (sum of squared weights)
    confidence: float

    def __post_init__(self) -> None:
        check_confidence(self.confidence)

    @property
    def slack(self) -> float:
        return math.sqrt((self.log_hypotheses - math.log1p(-self.confidence)) / (2 * self.rows))

    @property
    def limit(self) -> float:
        return min(self.training_risk + self.slack, 1.0)

    @property
    def is_vacuous(self) -> bool:
        return self.limit == 1

    def __repr__(self) -> str:
        working = (
            f"training risk {percent(self.training_risk)} + {percent(self.slack)}, "
            f"from ln|H| = {self.log_hypotheses:,.0f} and {self.rows:,.0f} rows"
        )
        if self.is_vacuous:
            return f"PAC bound: vacuous, it allows any risk ({working})"
        level = f"{100 * self.confidence:g}%"
        return f"PAC bound: risk at most {percent(self.limit)} with {level} confidence ({working})"
