"""A points scale: so many points at given odds, and so many more for each doubling."""

import math

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict

from treecourse.actions.spec import Number, Positive
from treecourse.arrays import Floats, floats
from treecourse.models.float_boundaries import last_holding

POINTS = "points"  # as a ledger's unit

# NumPy's own logarithm differs in the last bit between processors, and a fingerprint must not.
_log = np.vectorize(lambda odds: math.log(odds) if odds else -math.inf, otypes=[float])


class OwnPoints:
    """The scale of a scorecard that is read in its own points."""

    def points_for(self, scores: ArrayLike) -> Floats:
        return floats(scores)


class PointsScale(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    points: Number
    odds: Positive  # of the desired outcome
    double: Positive

    @property
    def per_log_odds(self) -> float:
        return self.double / math.log(2)

    @property
    def at_even_odds(self) -> float:
        return self.points - self.per_log_odds * math.log(self.odds)

    def points_for(self, probabilities: ArrayLike) -> Floats:
        """Infinite at a probability of 0 or 1."""
        chance = np.clip(floats(probabilities), 0.0, 1.0)
        with np.errstate(all="ignore"):
            return self.points + self.per_log_odds * _log(chance / (1 - chance) / self.odds)

    def probability_for(self, points: float) -> float:
        """The least that reaches the points, so that both scales decide every row alike."""
        short = last_holding(lambda chance: self.points_for(chance) < points, [0.0], [1.0])
        return math.nextafter(short[0], 1.0)
