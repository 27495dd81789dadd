"""The values that may be advised for a quantity."""

import math
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from treecourse.actions.bulk import bulk_of
from treecourse.arrays import Bools, Floats

MAX_STEPS = 10**14  # from zero, so that every multiple is a distinct float


def is_whole(values: Floats) -> bool:
    return bool(np.all(values == np.rint(values)))


def default_step(values: Floats) -> float:
    """1 for whole numbers, else the largest power of ten within a thousandth of their bulk."""
    if is_whole(values) or is_whole(values := bulk_of(values)):
        return 1.0
    spread = float(np.ptp(values)) or abs(float(values[0]))
    return float(f"1e{math.floor(math.log10(spread) + 1e-12) - 3}")


def finest_step(low: float, high: float) -> float:
    """The least power of ten whose multiples are distinct floats all through a range."""
    least = max(abs(low), abs(high), 1e-280) / MAX_STEPS
    return float(f"1e{math.ceil(math.log10(least) + 1e-12)}")


def multiple_at_least(values: Any, numerator: float, denominator: float) -> Any:
    """For an array or one number: the search compiles this same function."""
    k = np.rint(values * denominator / numerator)
    k = k + (k * numerator / denominator < values)
    return k * numerator / denominator + 0.0  # never -0.0


@dataclass(frozen=True, eq=False)
class Grid:
    """Whole multiples of a step, or else a list of values.

    A multiple is k * numerator / denominator, which is the float that its decimal form reads as:
    three steps of 0.1 are 0.3, so the printed value is the checked one.
    """

    numerator: float = 1.0
    denominator: float = 1.0
    listed: Floats | None = None  # ascending

    @classmethod
    def of_step(cls, step: float) -> "Grid":
        numerator, denominator = Decimal(repr(step)).as_integer_ratio()
        if max(numerator, denominator) > 2**53:
            return cls(step, 1.0)
        return cls(float(numerator), float(denominator))

    @property
    def step(self) -> float:
        return self.numerator / self.denominator

    def at_most(self, values: ArrayLike) -> Floats:
        """The largest grid value not above each value; -inf if there is none."""
        values = np.asarray(values, float)
        if self.listed is not None:
            padded = np.concatenate([[-np.inf], self.listed])
            return padded[np.searchsorted(self.listed, values, side="right")]
        return 0.0 - multiple_at_least(-values, self.numerator, self.denominator)

    def at_least(self, values: ArrayLike) -> Floats:
        """The smallest grid value not below each value; inf if there is none."""
        values = np.asarray(values, float)
        if self.listed is not None:
            return np.append(self.listed, np.inf)[np.searchsorted(self.listed, values)]
        return multiple_at_least(values, self.numerator, self.denominator)

    def holds(self, values: Floats) -> Bools:
        return self.at_most(values) == values
