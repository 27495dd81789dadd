"""What comes with the status "impossible"."""

from dataclasses import asdict, dataclass, field
from typing import Any

from treecourse.advice.blockers import Limit
from treecourse.report.plan_text import why_not_lines
from treecourse.tables.json_values import result_dict


@dataclass(frozen=True)
class WhyNot:
    """What a person without a plan can reach, and which limits block them.

    `best_probability` belongs to a legal row. `is_best_proved` says that no legal row does better.
    Lifting any one of `blocking` opens a way; for those in `undecided`, time ran out.
    """

    best_probability: float
    is_best_proved: bool
    blocking: tuple[Limit, ...]
    undecided: tuple[Limit, ...]
    _measure: str = "probability"
    _cutoffs: tuple[float, ...] = ()
    notes: tuple[str, ...] = field(default=(), repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """As strict JSON."""
        fields = {name.lstrip("_"): value for name, value in asdict(self).items()}
        return result_dict("why-not", fields, self.notes)

    def __str__(self) -> str:
        return "\n".join(why_not_lines(self.to_dict()))
