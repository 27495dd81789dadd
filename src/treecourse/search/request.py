"""A user's options for a plan, checked."""

import math
from dataclasses import dataclass
from numbers import Real

from treecourse.actions.costs import Cost, checked_cost
from treecourse.errors import OptionError
from treecourse.search.query import Aim, Query


@dataclass(frozen=True)
class Request:
    cost: Cost = "percentile"
    budget: float | None = None
    max_changes: int | None = None
    time_limit: float | None = 10.0
    margin: float = 0.0
    max_distance: float | None = None

    def __post_init__(self) -> None:
        checked_cost(self.cost)
        for name in ("budget", "max_changes", "time_limit", "margin", "max_distance"):
            object.__setattr__(self, name, _not_negative(name, getattr(self, name)))
        if self.time_limit == 0:
            raise OptionError("time_limit must be above 0 seconds, or None for no limit.")
        if self.max_changes is not None:
            object.__setattr__(self, "max_changes", checked_count("max_changes", self.max_changes))
        object.__setattr__(self, "margin", self.margin or 0.0)

    def query(self, aim: Aim = Aim.CHEAPEST) -> Query:
        return Query(aim, self.cost, self.budget, self.max_changes, self.time_limit)


def checked_count(name: str, value: object, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, Real) or float(value) % 1 or value < least:
        raise OptionError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(float(value))


def _not_negative(name: str, value: object) -> float | None:
    """None for no limit."""
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Real) or not float(value) >= 0:
        raise OptionError(f"{name} must be a number of at least 0, not {value!r}.")
    if math.isinf(value) and name == "margin":
        raise OptionError("margin must be a finite number.")
    return None if math.isinf(value) else float(value)
