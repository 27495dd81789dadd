"""What an audit is asked, checked."""

from dataclasses import dataclass, replace

from treecourse.advice.options import SearchOptions
from treecourse.binomial import check_confidence
from treecourse.checks import checked_count

_WORK_FOR_A_SIDE_QUESTION = 2e7  # about 20 ms, and the same on every machine


@dataclass(frozen=True)
class Scope:
    options: SearchOptions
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


def with_little_work(options: SearchOptions) -> SearchOptions:
    """For a question beyond the audit's own, which may stay undecided."""
    return replace(options, work_limit=_WORK_FOR_A_SIDE_QUESTION, break_ties=False)


def work_for(n_rows: int) -> float:
    """For one kind of question about anybody at all. A larger audit can afford more."""
    return min(max(3e3 * n_rows, 3 * _WORK_FOR_A_SIDE_QUESTION), 2e9)
