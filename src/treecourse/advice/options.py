"""A user's options for a plan, checked."""

from dataclasses import dataclass

from treecourse.actions.costs import Cost, checked_cost
from treecourse.checks import checked_count, checked_limit, checked_number
from treecourse.errors import OptionError
from treecourse.search.query import Aim, Query


@dataclass(frozen=True)
class SearchOptions:
    cost: Cost = "percentile"
    budget: float | None = None
    max_changes: int | None = None
    time_limit: float | None = 10.0
    margin: float = 0.0
    max_distance: float | None = None

    def __post_init__(self) -> None:
        checked_cost(self.cost)
        checked = {
            name: checked_limit(name, getattr(self, name))
            for name in ("budget", "max_changes", "time_limit", "max_distance")
        }
        if checked["time_limit"] == 0:
            raise OptionError("time_limit must be above 0 seconds, or None for no limit.")
        if checked["max_changes"] is not None:
            checked["max_changes"] = checked_count("max_changes", self.max_changes, 0)
        checked["margin"] = 0.0 if self.margin is None else checked_number("margin", self.margin)
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def query(self, aim: Aim = Aim.CHEAPEST) -> Query:
        return Query(aim, self.cost, self.budget, self.max_changes, self.time_limit)
