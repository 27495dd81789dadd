"""Splits and tables of a ledger in words."""

import html
import math
from collections.abc import Sequence

import numpy as np

from treecourse.actions.features import Feature
from treecourse.arrays import Floats
from treecourse.trees import Trees

_MOST_LEVELS_LISTED = 8


def split_text(trees: Trees, node: int, feature: Feature) -> str:
    """The condition that sends a value left."""
    cuts = trees.cuts[trees.cut_start[node] : trees.cut_start[node + 1]]
    column = feature.column
    if column.levels is not None:
        goes_left = np.searchsorted(cuts, column.codes) % 2 == 0
        is_negated = goes_left.sum() > max(_MOST_LEVELS_LISTED, len(goes_left) / 2)
        levels = [str(column.levels[place]) for place in np.flatnonzero(goes_left != is_negated)]
        text = f"{column.name} {'not in' if is_negated else 'in'} {{{', '.join(levels)}}}"
    else:
        text = " or ".join(_ranges(cuts, column.name))
    return text + " or missing" * bool(trees.missing_left[node] and column.allows_missing)


def _ranges(cuts: Floats, name: str) -> list[str]:
    if not len(cuts):
        return [f"{name} is any number"]
    ends = cuts.tolist()
    ranges = [f"{name} <= {ends[0]!r}"]
    ranges += [f"{a!r} < {name} <= {b!r}" for a, b in zip(ends[1::2], ends[2::2], strict=False)]
    return ranges + [f"{name} > {ends[-1]!r}"] * (len(ends) % 2 == 0)


def change_mark(changeable: bool, passes_with_time: bool) -> str:
    return "passes with time" if passes_with_time else "" if changeable else "cannot change"


def signed(amount: float, size: float, least_decimals: int = 3) -> str:
    """With more decimals where the whole gap is small."""
    decimals = min(max(least_decimals, 2 - math.floor(math.log10(abs(size) or 1))), 12)
    return f"{amount:+z,.{decimals}f}"


def aligned(lines: Sequence[Sequence[str]], right: Sequence[int]) -> list[str]:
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
