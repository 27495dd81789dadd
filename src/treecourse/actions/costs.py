"""The four costs, and the scales from the reference that they are measured on."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from treecourse.actions.bulk import bulk_of
from treecourse.arrays import Floats
from treecourse.errors import OptionError, suggestion

Cost = Literal["percentile", "max-percentile", "mad", "changes"]
COSTS: tuple[Cost, ...] = get_args(Cost)

# A move with no size (to another category, or out of a missing value) costs what flipping a
# yes/no column does in percentiles, and one typical deviation under "mad".
JUMP_PERCENTILE = 0.5
JUMP_MAD = 1.0

# Costs this close, relative to their size, differ only by rounding. A shift of one row in a million
# is the difference of two shares near 1, so it has ten digits.
COST_TOLERANCE = 1e-10
DISTANCE_TOLERANCE = 1e-12  # in percentiles, which have no unit


def with_rounding(budget: Any) -> Any:
    """The most that counts as within a budget. The search compiles this same function."""
    return budget * (1 + COST_TOLERANCE)


def for_ranking(costs: Floats) -> Floats:
    """Costs cut to the digits that count, so that ties are ties whatever their size."""
    mantissa, exponent = np.frexp(costs)
    return np.ldexp(mantissa.round(10), exponent)


def checked_cost(cost: object) -> Cost:
    if not isinstance(cost, str) or cost not in COSTS:
        raise OptionError(
            f"cost must be one of {', '.join(map(repr, COSTS))}, not {cost!r}."
            + suggestion(cost, COSTS)
        )
    return cost


def jump_cost(cost: Cost, declared: float | None) -> float:
    """The unweighted cost of a move that has no size."""
    if cost == "changes":
        return 1.0
    if declared is not None:
        return declared
    return JUMP_MAD if cost == "mad" else JUMP_PERCENTILE


def total(terms: Floats, cost: Cost) -> Floats:
    """A plan's cost from its terms, one row a plan."""
    return terms.max(axis=1, initial=0.0) if cost == "max-percentile" else terms.sum(axis=1)


def percentile_among(share_below: Floats, below: Any, up_to: Any) -> Any:
    """The share of the reference below a value, plus half the share equal to it.

    `below` and `up_to` count the knots that are less, and those that are no greater. For arrays or
    single numbers: the search compiles this same function.
    """
    return (share_below[below] + share_below[up_to]) / 2


@dataclass(frozen=True, eq=False)
class Scale:
    """How one column of the reference is spread, missing and special values left out."""

    knots: Floats  # the distinct values, ascending
    share_below: Floats  # [knots + 1] the share of values below each knot, then 1
    median: float
    deviation: float  # the divisor of the "mad" cost

    @classmethod
    def of(cls, values: Floats) -> "Scale":
        if not len(values):
            return cls(np.zeros(1), np.zeros(2), 0.0, 1.0)
        knots, counts = np.unique(values, return_counts=True)
        median = float(np.median(values))
        deviation = float(np.median(np.abs(values - median)))
        deviation = deviation or float(np.abs(bulk_of(values) - median).mean()) or 1.0
        return cls(knots, np.append(0, np.cumsum(counts)) / len(values), median, deviation)

    def percentile(self, values: ArrayLike) -> Floats:
        place, values = self.knots.searchsorted, np.asarray(values, float)
        return percentile_among(self.share_below, place(values), place(values, "right"))

    def shift(self, before: Floats, after: Floats, cost: Cost) -> Floats:
        """The unweighted cost of moving between two quantities."""
        if cost == "changes":
            return (before != after).astype(float)
        if cost == "mad":
            return np.abs(after - before) / self.deviation
        return np.abs(self.percentile(after) - self.percentile(before))
