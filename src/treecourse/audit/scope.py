"""What an audit is asked, checked."""

from dataclasses import dataclass, replace

from treecourse.advice.options import SearchOptions
from treecourse.binomial import check_confidence
from treecourse.checks import checked_count
from treecourse.search.query import Aim, Query

_WORK_FOR_A_SIDE_QUESTION = 2e7  # about 20 ms, and the same on every machine


@dataclass(frozen=True)
class Scope:
    request: SearchOptions
    decide_only: bool = False
    confidence: float = 0.95
    small_group: int = 30
    sample: int = 1000
    seed: int = 0

    def __post_init__(self) -> None:
        check_confidence(self.confidence)
        for name, least in (("small_group", 0), ("sample", 1), ("seed", 0)):
            count = checked_count(name, getattr(self, name), least)
            object.__setattr__(self, name, min(count, 2**62))


class SideRequest(SearchOptions):
    """A question beyond the audit's own, which gets little work and may stay undecided."""

    def query(self, aim: Aim = Aim.CHEAPEST) -> Query:
        return replace(super().query(aim), work_limit=_WORK_FOR_A_SIDE_QUESTION, break_ties=False)
