"""The range in which each column's new value must lie, person by person."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from treecourse.actions.features import Feature, is_known
from treecourse.actions.programs import ROUNDING
from treecourse.arrays import Bools, Floats


@dataclass(frozen=True, eq=False)
class Limits:
    """One entry per column. A column that nothing may move has low > high."""

    low: Floats
    high: Floats
    may_rise: Bools
    may_fall: Bools
    min_change: Floats
    max_change: Floats
    max_change_share: Floats
    fillable: Bools
    special: Floats  # [codes, columns], padded with NaN

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An earlier release's pickles have no `min_change`."""
        vars(self).update({"min_change": np.zeros(len(state["low"]))} | state)

    @classmethod
    def closed(cls, features: Sequence[Feature]) -> "Limits":
        count = len(features)
        special = np.full((max((len(f.special) for f in features), default=0), count), np.nan)
        for feature in features:
            special[: len(feature.special), feature.index] = feature.special
        return cls(
            low=np.full(count, np.inf),
            high=np.full(count, -np.inf),
            may_rise=np.ones(count, bool),
            may_fall=np.ones(count, bool),
            min_change=np.zeros(count),
            max_change=np.full(count, np.inf),
            max_change_share=np.full(count, np.inf),
            fillable=np.array([feature.spec.fillable for feature in features], bool),
            special=special,
        )

    def take_from(self, other: "Limits", columns: list[int]) -> None:
        for name in (one.name for one in fields(self) if one.name != "special"):
            getattr(self, name)[columns] = getattr(other, name)[columns]

    def is_known(self, rows: Floats) -> Bools:
        return is_known(rows, self.special)

    def reach(self, rows: Floats) -> Floats:
        """How far each value may move, either way."""
        size, reach = np.abs(rows), self.max_change
        if min(self.max_change_share.tolist(), default=np.inf) < np.inf:
            with np.errstate(invalid="ignore"):  # no limit times a value of 0 is still no limit
                reach = np.fmin(reach, self.max_change_share * size)
        return reach + ROUNDING * (reach + size)  # so that 0.3 is within 0.2 of 0.1

    def nearest(self, rows: Floats) -> tuple[Floats, Floats]:
        """No new value may lie strictly between these two: it would be too small a change."""
        known = self.is_known(rows)
        own = np.where(known, rows, 0.0)
        shortest = np.maximum(self.min_change - ROUNDING * (self.min_change + np.abs(own)), 0.0)
        return np.where(known, own - shortest, np.inf), np.where(known, own + shortest, -np.inf)

    def bounds(self, rows: Floats) -> tuple[Floats, Floats]:
        """The least and greatest new value in each cell. Keeping one's value is allowed anyway."""
        reach, known = self.reach(rows), self.is_known(rows)
        rows = np.where(known, rows, np.nan)  # so that infinity is not taken from infinity
        low = np.maximum(self.low, np.where(self.may_fall, rows - reach, rows))
        high = np.minimum(self.high, np.where(self.may_rise, rows + reach, rows))
        return (
            np.where(known, low, np.where(self.fillable, self.low, np.inf)),
            np.where(known, high, np.where(self.fillable, self.high, -np.inf)),
        )
