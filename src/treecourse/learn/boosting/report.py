"""What a fit did to the booster, and at what price."""

from collections.abc import Mapping
from dataclasses import dataclass

from treecourse.learn.boosting.calibration import Calibration
from treecourse.learn.boosting.comparison import Comparison
from treecourse.learn.boosting.monotone import Constraint
from treecourse.learn.boosting.printing import Printed, paragraph, section
from treecourse.learn.boosting.risk_target import RiskTarget
from treecourse.learn.evaluation import side_by_side
from treecourse.printing import percent

_EFFECTS = {1: "higher never hurts", -1: "lower never hurts", 0: "free"}
_SOURCES = {
    "booster": "the booster's own setting",
    "action": "the action's direction",
    "trend": "the plain model's trend",
}


@dataclass(frozen=True, repr=False)
class Report(Printed):
    """Every figure is from real rows that no tree was grown on."""

    recourse_weight: float
    added_points: int
    dropped_points: int  # as too far from real people
    max_distance: float | None
    constraints: Mapping[str, Constraint]
    plain_calibration: Calibration
    calibration_before: Calibration
    calibration_after: Calibration  # cross-fitted, so that no row is scored by a line fitted to it
    comparison: Comparison
    goal: RiskTarget | None
    unaffordable: str | None = None  # a sentence on the actions that the budget rules out

    def __repr__(self) -> str:
        return f"{self.training_text()}\n\n{self.comparison}"

    def training_text(self) -> str:
        """All but the comparison."""
        parts = [paragraph(self._points())] + ([repr(self.goal)] if self.goal else [])
        if self.unaffordable:
            parts.append(paragraph(self.unaffordable))
        if self.constraints:
            lines = {
                name: f"{_EFFECTS[sign]:<18}  from {_SOURCES[source]}"
                for name, (sign, source) in self.constraints.items()
            }
            parts.append(section("Monotone constraints", lines))
        stages = {
            "Plain": _labelled(self.plain_calibration),
            "Before": _labelled(self.calibration_before),
            "After": _labelled(self.calibration_after),
        }
        return "\n\n".join([*parts, side_by_side("Recalibration", stages)])

    def _points(self) -> str:
        text = f"Added {self.added_points:,} points at weight {self.recourse_weight:g}."
        if self.dropped_points:
            text += (
                f" Left out {self.dropped_points:,} that were over {self.max_distance:.2f} from "
                "any real person with the desired outcome."
            )
        return text


def _labelled(found: Calibration) -> dict[str, str]:
    return {
        "Desired outcome, predicted": percent(found.predicted),
        "Desired outcome, observed": percent(found.observed),
        "Calibration error": f"{found.error:.3f}",
        "Brier score": f"{found.brier:.4f}",
        "Log loss": f"{found.log_loss:.4f}",
    }
