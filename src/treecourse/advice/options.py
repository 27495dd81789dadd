"""What is asked of a search. Plans, audits, the learners and the commands all ask with this."""

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from treecourse.actions.costs import Cost, checked_cost
from treecourse.checks import checked_count, checked_limit, checked_number
from treecourse.errors import OptionError, suggestion
from treecourse.search.query import Aim

COACH_METHODS = ("coach", "coach-once", "coach-arbitrary")
METHODS = ("exact", *COACH_METHODS)

_LIMITS = ("budget", "max_changes", "time_limit", "max_distance")


@dataclass(frozen=True)
class SearchOptions:
    cost: Cost = "percentile"
    budget: float | None = None
    max_changes: int | None = None
    time_limit: float | None = 10.0  # seconds a row
    margin: float = 0.0
    max_distance: float | None = None
    method: str = "exact"
    steady: bool | float = field(default=False, kw_only=True)  # or how far, in percentiles
    survival: float | None = field(default=None, kw_only=True)  # a share of retrainings
    # The rest are for our own questions; users never set them.
    aim: Aim = Aim.CHEAPEST
    work_limit: float | None = None  # a row, the same on every machine; 1e9 is roughly a second
    break_ties: bool = True

    def __post_init__(self) -> None:
        checked_cost(self.cost)
        checked = {name: checked_limit(name, getattr(self, name)) for name in _LIMITS}
        if checked["time_limit"] == 0:
            raise OptionError("time_limit must be above 0 seconds, or None for no limit.")
        if checked["max_changes"] is not None:
            checked["max_changes"] = checked_count("max_changes", self.max_changes, 0)
        checked["margin"] = 0.0 if self.margin is None else checked_number("margin", self.margin)
        if self.method not in METHODS:
            known, hint = ", ".join(map(repr, METHODS)), suggestion(self.method, METHODS)
            raise OptionError(f"method must be one of {known}, not {self.method!r}.{hint}")
        checked["steady"] = _checked_steady(self.steady)
        if checked["steady"] and self.method in COACH_METHODS:
            raise OptionError(f"Steady plans need the exact search, not method={self.method!r}.")
        checked["survival"] = _checked_survival(self.survival)
        if checked["survival"] and self.method in COACH_METHODS:
            raise OptionError(f"survival needs the exact search, not method={self.method!r}.")
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @property
    def reach(self) -> float:
        """How far beyond a plan, in percentiles, steadiness is asked or judged."""
        return math.inf if isinstance(self.steady, bool) else self.steady

    @property
    def is_lasting(self) -> bool:
        """Whether more is asked of a plan than that it is accepted today, exactly as it stands."""
        return self != self.plain()

    def plain(self) -> "SearchOptions":
        """The same limits, without the demand that a plan lasts."""
        return replace(self, steady=False, survival=None)

    def to_dict(self) -> dict[str, Any]:
        """The cost and the limits, as case files and audits record them."""
        names = "cost", "budget", "max_changes", "time_limit", "margin", "max_distance"
        fields = {name: getattr(self, name) for name in names}
        return fields | {
            name: one for name in ("steady", "survival") if (one := getattr(self, name))
        }


def _checked_survival(value: Any) -> float | None:
    with suppress(OptionError):
        if value is None or (share := checked_number("survival", value, 0, 1)) > 0:
            return None if value is None else share
    raise OptionError(
        f"survival must be a share above 0 and at most 1, such as 0.8, not {value!r:.40}."
    )


def _checked_steady(value: Any) -> bool | float:
    if value is None or isinstance(value, bool | np.bool_):
        return bool(value)
    with suppress(OptionError):
        if (reach := checked_number("steady", value, 0, 1)) > 0:
            return True if reach == 1 else reach
    raise OptionError(
        "steady must be True, False, or how much further in percentiles, above 0 and at most 1 "
        f"(such as 0.2), not {value!r:.40}."
    )
