"""Counting who has recourse. Audits, held-out figures and summaries all count with this."""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from treecourse.audit.record import Figures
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
