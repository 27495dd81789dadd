"""A ledger as steps from the other side's score to the applicant's."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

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


class Entry(NamedTuple):
    label: str
    contribution: float  # to the gap, so a positive one counts against the applicant
    changeable: bool
    passes_with_time: bool


def ledger_waterfall(ledger: Data) -> Plot:
    entries = [_entry(one["label"], one) for one in ledger["by_feature"]]
    ends = "The other row", "This row"
    return _waterfall(entries, ledger["score"], ledger["cutoff"], ledger["unit"], *ends)


def reasons_waterfall(reasons: Data, cutoff: float) -> Plot:
    entries = [_entry(f"{one['label']}: {one['value_text']}", one) for one in reasons["by_feature"]]
    ends = "Those just accepted", "This applicant"
    return _waterfall(entries, reasons["score"], cutoff, reasons["unit"], *ends)


def _entry(label: str, feature: Data) -> Entry:
    return Entry(label, feature["contribution"], feature["changeable"], feature["passes_with_time"])


def _waterfall(
    entries: Sequence[Entry], score: float, cutoff: float, unit: str, other: str, own: str
) -> Plot:
    """`other` and `own` name the two ends, and `score` is the applicant's."""
    steps = _steps(entries)
    start = score + math.fsum(entry.contribution for entry in entries)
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


def _steps(entries: Sequence[Entry]) -> list[tuple[str, float, str]]:
    ranked = sorted((e for e in entries if e.contribution), key=lambda e: -abs(e.contribution))
    count = len(ranked) if len(ranked) <= _MOST_STEPS + 1 else _MOST_STEPS
    steps = [
        (label, -amount, BLUE if amount < 0 else AMBER if passes else RED if changeable else MUTED)
        for label, amount, changeable, passes in sorted(
            ranked[:count], key=lambda e: -e.contribution
        )
    ]
    if rest := ranked[count:]:
        steps.append((f"{len(rest)} others", -math.fsum(e.contribution for e in rest), PALE))
    return steps


def _number(value: float, sign: str = "", least_digits: int = 0) -> str:
    digits = 0 if abs(value) >= 1000 else 2 if abs(value) >= 0.01 else 3
    return f"{value:{sign},.{max(digits, least_digits)}f}".replace("-", "\u2212")
