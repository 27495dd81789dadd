"""One tree in words: as plain data for a plot, and as indented rules."""

from typing import Any

import numpy as np

from treecourse.arrays import Bools
from treecourse.columns import Column
from treecourse.learn.nodes import Nodes
from treecourse.models.importers.native import VotingForest
from treecourse.printing import percent
from treecourse.tables.names import quoted
from treecourse.trees import LEAF, Trees

_MOST_LEVELS_SHOWN = 8


def outline(
    model: VotingForest, nodes: Nodes, has_gaps: Bools, max_depth: int
) -> list[dict[str, Any]]:
    """The nodes, each before its children and left before right.

    `feature` and `condition` say what leads to a node from its parent. `accepts` is None at a
    split, and `hidden` counts the leaves under a split at `max_depth`. Missing values are mentioned
    for the columns that have gaps. Any nodes that the model has beyond `nodes` only refine scores.
    """
    trees, entries = model.trees, list[dict[str, Any]]()
    leaves = (nodes.column == LEAF).astype(int)
    for node in range(len(leaves) - 1, 0, -1):
        leaves[nodes.parent[node]] += leaves[node]
    stack: list[tuple[int, int, int | None, str, str]] = [(0, 0, None, "", "")]
    while stack:
        node, depth, parent, feature, condition = stack.pop()
        is_leaf, weight = nodes.column[node] == LEAF, nodes.good[node] + nodes.bad[node]
        rows = f"{_number(round(weight, 2))} row" + "s" * bool(weight != 1)
        entries.append(
            {
                "depth": depth,
                "parent": parent,
                "feature": feature,
                "condition": condition,
                "accepts": bool(nodes.accepts[node]) if is_leaf else None,
                "support": f"{rows}, {percent(nodes.good[node] / weight, 0)} desired",
                "hidden": int(leaves[node]) if depth == max_depth and not is_leaf else 0,
            }
        )
        if not is_leaf and depth < max_depth:
            column = model.columns[trees.column[node]]
            for child, is_left in ((trees.right[node], False), (trees.left[node], True)):
                text = _condition(column, trees, node, is_left, has_gaps[trees.column[node]])
                stack.append((child, depth + 1, len(entries) - 1, _plain(column.name), text))
    return entries


def as_text(entries: list[dict[str, Any]]) -> str:
    lines = []
    for entry in entries[1:] or entries:
        test = f"if {entry['feature']} {entry['condition']}" if entry["depth"] else "always"
        line = f"{'    ' * (entry['depth'] - 1)}{test}:"
        if entry["hidden"]:
            line += f" ... {entry['hidden']:,} leaves"
        elif entry["accepts"] is not None:
            line += " accept" if entry["accepts"] else " reject"
        if entry["hidden"] or entry["accepts"] is not None:
            line += f"  ({entry['support']})"
        lines.append(line)
    return "\n".join(lines)


def _condition(column: Column, trees: Trees, node: int, is_left: bool, has_gaps: bool) -> str:
    cuts = trees.cuts[trees.cut_start[node] : trees.cut_start[node + 1]]
    takes_missing = trees.missing_left[node] == is_left
    if not len(cuts):
        return "is missing" if takes_missing else "is not missing"
    or_missing = " or missing" if takes_missing and has_gaps else ""
    if len(cuts) == 1 and np.isfinite(cuts[0]):
        return f"{'<=' if is_left else '>'} {_number(cuts[0])}{or_missing}"
    sides = zip(column.levels or (), np.searchsorted(cuts, column.codes) % 2 == 0, strict=True)
    levels = [level for level, goes_left in sides if goes_left == is_left]
    if not levels:
        return "is missing"
    shown = " or ".join(map(quoted, levels[:_MOST_LEVELS_SHOWN]))
    more = len(levels) - _MOST_LEVELS_SHOWN
    return f"is {shown}" + (f" or one of {more:,} more" if more > 0 else "") + or_missing


def _number(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def _plain(text: str) -> str:
    return text if text.isprintable() and text else quoted(text)
