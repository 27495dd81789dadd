"""A raw input column, and how its values stand in a float64 matrix.

A number stands for itself (True is 1), also where it labels a category. A text level stands as its
position in `Column.levels`, and any other text as `UNSEEN`. A missing value is NaN.
"""

import math
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from treecourse.arrays import Floats, builtin, floats

Level = str | int | float | bool

UNSEEN = -1.0
INFINITIES = (-math.inf, math.inf)


def as_level(cell: Any) -> Level:
    """Intervals, dates and the like go by their text."""
    cell = builtin(cell)
    if isinstance(cell, Level):
        return cell
    return float(cell) if hasattr(cell, "__float__") else str(cell)


@dataclass(frozen=True)
class Column:
    name: str
    levels: tuple[Level, ...] | None = None  # None for a quantity
    allows_missing: bool = True  # whether the model can score a missing value
    allows_unseen: bool = True  # whether it can score a category outside `levels`
    low: float = -math.inf  # the range of finite numbers that it can score
    high: float = math.inf
    # Those that it can score. They are never advised, so they are no part of a model's identity.
    infinities: tuple[float, ...] = field(default=(), compare=False)
    is_offset: bool = field(default=False, compare=False)  # it is added to the score
    # Of the probed steps that read it. Each can say which values its tables would get wrong.
    probes: tuple[Any, ...] = field(default=(), compare=False, repr=False)
    # The last of `levels`, which only a policy names. They score as unseen, and are never advised.
    named_levels: tuple[str, ...] = field(default=(), compare=False)

    def identity(self) -> dict[str, Any]:
        """The fields that fingerprints and case files record."""
        return {one.name: getattr(self, one.name) for one in fields(self) if one.compare}

    @cached_property
    def is_text(self) -> bool:
        return self.levels is not None and any(isinstance(level, str) for level in self.levels)

    @cached_property
    def codes(self) -> Floats:
        """What stands in the matrix for each level."""
        levels = self.levels or ()
        return floats(np.arange(len(levels)) if self.is_text else levels)
