"""Ledgers and reasons in words, from their plain data."""

import html
import math
from collections.abc import Sequence

from treecourse.ledger.tables import ALONE
from treecourse.models.policy.scale import POINTS
from treecourse.printing import decimals_apart, printable
from treecourse.report.policy_text import decline_lines, points_text
from treecourse.tables.json_values import Data

_FEATURES_PRINTED = 15
_GROUPS = {
    "cutoff": "accepted applicants just above the cutoff",
    "all": "accepted applicants",
    "everyone": "applicants, accepted or not",
}
_OFF_SCALE = "This is not in points, since this model's points are no sum over its trees."


def ledger_text(ledger: Data) -> str:
    return printable("\n".join([*_heading(ledger), *_table(ledger)]))


def reasons_text(reasons: Data) -> str:
    if reasons["is_accepted"]:
        return "Accepted, so there are no reasons for a rejection."
    declines = [*decline_lines(reasons.get("declines", ()))]
    if reasons.get("is_declined_alone"):
        return printable("\n".join(["The score passes, but the policy declines:", *declines]))
    gap, group = reasons["gap"], _GROUPS[reasons["against"]]
    heading = [
        *["Declined by policy, whatever the score:", *declines] * bool(declines),
        f"Principal reasons, against {reasons['n_compared']:,} {group}",
        f"The mean gap in {reasons['score_name']} is {_signed(gap, gap)} ({reasons['unit']}).",
        *[_OFF_SCALE] * reasons.get("is_off_scale", False),
    ]
    lines = [
        [
            f"{number:3}. {one['label']}",
            one["value_text"],
            _signed(one["contribution"], gap),
            _mark(one),
        ]
        for number, one in enumerate(reasons["reasons"], 1)
    ]
    rest = gap - sum(one["contribution"] for one in reasons["reasons"])
    lines.append(["     all other features", "", _signed(rest, gap), ""])
    return printable("\n".join([*heading, *_aligned(lines, [2])]))


def _points_lines(ledger: Data) -> list[str]:
    if "points" not in ledger:
        return []
    own, theirs = ledger["points"], ledger["other_points"]
    return [f"On the scale, that is {points_text(own, [theirs])} and {points_text(theirs, [own])}."]


def _heading(ledger: Data) -> list[str]:
    other = "an accepted comparator" if ledger["is_comparator"] else "the other row"
    if ledger["comparator"] is not None:
        other = f"reference row {ledger['comparator']}"
    is_in_points = ledger["unit"] == POINTS
    decimals = decimals_apart([ledger["score"], ledger["other_score"]], ledger["cutoff"], 3)
    own, theirs, cutoff, other_cutoff = (
        _signed(ledger.get(name, 0.0), ledger["gap"], decimals).lstrip("+" * is_in_points)
        for name in ("score", "other_score", "cutoff", "other_cutoff")
    )
    gap = _signed(ledger["gap"], ledger["gap"], decimals)
    elsewhere = f", against a cutoff of {other_cutoff}" * ("other_cutoff" in ledger)
    declines = [*decline_lines(ledger.get("declines", ()))]
    apart = sum(entry["trees"] for entry in ledger["by_feature"])
    return [
        f"Ledger of {ledger['score_name']} ({ledger['unit']}; cutoff {cutoff})",
        *[_OFF_SCALE] * ledger.get("is_off_scale", False),
        f"This row scores {own} and {other} {theirs}{elsewhere}.",
        *_points_lines(ledger),
        *["Whatever its score, the policy declines this row:", *declines] * bool(declines),
        f"The gap of {gap} lies in {apart:,} of {ledger['n_trees']:,} trees.",
    ]


def _table(ledger: Data) -> list[str]:
    entries = [entry for entry in ledger["by_feature"] if entry["trees"] or entry[ALONE]]
    if not entries:
        return []
    left_out = sorted(entries, key=lambda entry: -abs(entry["contribution"]))[_FEATURES_PRINTED:]
    gap, values = ledger["gap"], {"value_text": "this row"}
    if ledger["is_revealed"]:
        values["other_value_text"] = "other row"
    lines = [["", *values.values(), "share of gap", "if changed alone", ""]]
    for entry in entries:
        if entry not in left_out:
            amounts = _signed(entry["contribution"], gap), _signed(entry[ALONE], gap)
            lines.append([entry["label"], *(entry[key] for key in values), *amounts, _mark(entry)])
    sums = {"total": gap}
    if left_out:
        sums = {f"{len(left_out)} more": sum(entry["contribution"] for entry in left_out)} | sums
    blank = [""] * len(values)
    lines += [[name, *blank, _signed(one, gap), "", ""] for name, one in sums.items()]
    return ["", *_aligned(lines, (len(values) + 1, len(values) + 2))]


def _mark(entry: Data) -> str:
    if entry["passes_with_time"]:
        return "passes with time"
    return "" if entry["changeable"] else "cannot change"


def _signed(amount: float, size: float, least_decimals: int = 3) -> str:
    """With more decimals where the whole gap is small."""
    decimals = min(max(least_decimals, 2 - math.floor(math.log10(abs(size) or 1))), 12)
    return f"{amount:+z,.{decimals}f}"


def _aligned(lines: Sequence[Sequence[str]], right: Sequence[int]) -> list[str]:
    """Lines of cells as columns; those at the places in `right` hold numbers."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return [
        "  ".join(
            cell.rjust(width) if place in right else cell.ljust(width)
            for place, (cell, width) in enumerate(zip(line, widths, strict=True))
        ).rstrip()
        for line in lines
    ]


def as_html(text: str) -> str:
    return f"<pre>{html.escape(text)}</pre>"
