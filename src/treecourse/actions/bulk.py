"""Telling the bulk of a column from the outliers and codes far outside it."""

import numpy as np

from treecourse.arrays import Floats

# In typical distances from the median. An ordinary skewed amount, such as an income, lies within.
_FARTHEST = 40


def bulk_of(values: Floats) -> Floats:
    """The values that are not far out, in their order. Infinite ones never count.

    Judging by rows finds rare outliers, and by distinct values a code that most rows hold.
    """
    values = values[np.isfinite(values)]
    values = _near_the_middle(values, values)
    return _near_the_middle(values, np.unique(values))


def _near_the_middle(values: Floats, among: Floats) -> Floats:
    if not len(among) or among.min() == among.max():
        return values
    middle = np.median(among)
    distance = np.abs(among - middle)
    typical = np.median(distance[distance > 0])  # in a column that is mostly 0, of the rest
    return values[np.abs(values - middle) <= _FARTHEST * typical]
