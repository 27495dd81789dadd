"""What can be asked of the search, and what it answers."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treecourse.actions.costs import Cost
from treecourse.arrays import Bools, Floats, Longs


class Aim(IntEnum):
    CHEAPEST = 0
    ANY = 1  # stop at the first plan, as FEASIBLE; it may hold needless steps
    HIGHEST = 2  # the legal row whose worst score is furthest above its cutoff, accepted or not


class Status(IntEnum):
    ACCEPTED = 0
    OPTIMAL = 1
    FEASIBLE = 2
    IMPOSSIBLE = 3
    UNKNOWN = 4
    ERROR = 5


@dataclass(frozen=True)
class Query:
    aim: Aim = Aim.CHEAPEST
    cost: Cost = "percentile"
    budget: float | None = None
    max_changes: int | None = None
    time_limit: float | None = 10.0  # seconds a row
    deadline: float | None = None  # for the whole batch, on the clock of `time.monotonic`
    work_limit: float | None = None  # a repeatable limit a row; 1e9 is roughly a second
    break_ties: bool = True
    excluded: Any = None  # boxes that no plan may lie in: see `exclusions`
    referee: Any = None  # a `Referee`, which must approve the plan


class Windows(NamedTuple):
    """Where each cell may end up, as [rows, columns]."""

    low: Floats  # the range of a new value
    high: Floats
    may_stay: Bools

    def take(self, places: Any) -> "Windows":
        return Windows(self.low[places], self.high[places], self.may_stay[places])


class Answers(NamedTuple):
    """One entry per row."""

    status: NDArray[np.int8]
    rows: Floats  # after the plan; unchanged where there is none
    cost: Floats  # NaN without a plan
    lower_bound: Floats  # inf where impossible
    work: Longs

    @property
    def has_plan(self) -> Bools:
        return (self.status == Status.OPTIMAL.value) | (self.status == Status.FEASIBLE.value)

    @classmethod
    def accepted(cls, rows: Floats) -> "Answers":
        """Every row ACCEPTED, to be overwritten with `put`."""
        count = len(rows)
        status = np.full(count, Status.ACCEPTED, np.int8)
        return cls(status, rows.copy(), np.zeros(count), np.zeros(count), np.zeros(count, np.int64))

    def take(self, places: Any) -> "Answers":
        return Answers(*(part[places] for part in self))

    def put(self, places: Any, others: "Answers") -> None:
        for name in self._fields:
            getattr(self, name)[places] = getattr(others, name)
