"""A ledger as steps from the other side's score to the applicant's."""

import math
from collections.abc import Sequence
from typing import Any

from matplotlib.patches import Patch

from treecourse.printing import decimals_apart
from treecourse.report import canvas
from treecourse.report.canvas import AMBER, BLUE, FULL, INK, MUTED, PALE, RED, Plot, short
from treecourse.tables.json_values import Data

_MOST_STEPS = 9
_KINDS = {
    RED: "Counts against, can change",
    AMBER: "Counts against, passes with time",
    MUTED: "Counts against, fixed",
    BLUE: "In favour",
}


def ledger_waterfall(ledger: Data) -> Plot:
    return _waterfall(ledger, ledger["by_feature"], ledger["cutoff"], "The other row", "This row")


def reasons_waterfall(reasons: Data, cutoff: float) -> Plot:
    entries = [e | {"label": f"{e['label']}: {e['value_text']}"} for e in reasons["by_feature"]]
    return _waterfall(reasons, entries, cutoff, "Those just accepted", "This applicant")


def _waterfall(ledger: Data, entries: Sequence[Data], cutoff: float, other: str, own: str) -> Plot:
    """`other` and `own` name the two ends."""
    steps, score, unit = _steps(entries), ledger["score"], ledger["unit"]
    start = score + math.fsum(entry["contribution"] for entry in entries)
    decimals = decimals_apart([start, score], cutoff, 0)

    def draw(axes: Any) -> None:
        at = start
        for row, (_, amount, colour) in enumerate(steps, 1):
            axes.plot([at, at], [row - 1, row], color=PALE, lw=0.8, zorder=1)
            axes.barh(row, amount, 0.6, at, color=colour, zorder=2)
            canvas.write(axes, _number(amount, "+"), min(at, at + amount), row, -4)
            at += amount
        axes.plot([at, at], [len(steps), len(steps) + 1], color=PALE, lw=0.8, zorder=1)
        for row, value in ((0, start), (len(steps) + 1, score)):
            axes.plot(value, row, "D", color=INK, ms=6)
            canvas.write(
                axes, _number(value, least_digits=decimals), value, row, 8, fontweight="bold"
            )
        used = {colour for _, _, colour in steps}
        keys = [
            Patch(color=colour, label=text) for colour, text in _KINDS.items() if colour in used
        ]
        if math.isfinite(cutoff):
            keys.append(axes.axvline(cutoff, color=INK, ls=":", lw=1, label="Cutoff"))
        canvas.tidy_axes(axes, None, f"Score ({unit}); higher is better")
        canvas.name_rows(axes, [other, *(short(label, 50) for label, _, _ in steps), own])
        for end in (0, -1):
            axes.get_yticklabels()[end].set_fontweight("bold")
        axes.use_sticky_edges = False
        axes.margins(x=0.13)
        canvas.legend(axes, handles=keys, loc="lower right", bbox_to_anchor=(1, 1))

    return Plot(draw, (FULL, 1.3 + 0.235 * len(steps)), "The score gap, feature by feature")


def _steps(entries: Sequence[Data]) -> list[tuple[str, float, str]]:
    """A positive contribution to the gap counts against the applicant."""
    steps = [(e["label"], -e["contribution"], _colour(e)) for e in entries if e["contribution"]]
    steps.sort(key=lambda step: -abs(step[1]))
    count = len(steps) if len(steps) <= _MOST_STEPS + 1 else _MOST_STEPS
    shown, rest = sorted(steps[:count], key=lambda step: step[1]), steps[count:]
    return shown + [(f"{len(rest)} others", math.fsum(s[1] for s in rest), PALE)] * bool(rest)


def _colour(entry: Data) -> str:
    against = AMBER if entry["passes_with_time"] else RED if entry["changeable"] else MUTED
    return BLUE if entry["contribution"] < 0 else against


def _number(value: float, sign: str = "", least_digits: int = 0) -> str:
    digits = 0 if abs(value) >= 1000 else 2 if abs(value) >= 0.01 else 3
    return f"{value:{sign},.{max(digits, least_digits)}f}".replace("-", "\u2212")
