"""A drawing of one tree, with the root on the left so that names have room."""

import textwrap
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from treecourse.report.canvas import Plot

Outline = Sequence[Mapping[str, Any]]  # the nodes, each before its children

_COLUMN_INCHES, _ROW_INCHES = 2.1, 0.55
_LINE_LENGTH = 26
_FILLS = {True: "#cde6f5", False: "#fbdcc8", None: "#f2f2f2"}


def tree_plot(outline: Outline) -> Plot:
    columns = max(node["depth"] for node in outline) + 2
    size = columns * _COLUMN_INCHES, sum(map(_is_end, outline)) * _ROW_INCHES + 0.3
    return Plot(partial(_draw, outline), size, "The tree")


def _draw(outline: Outline, axes: Any) -> None:
    heights, last = _heights(outline), max(node["depth"] for node in outline) + 1
    for node, height in zip(outline, heights, strict=True):
        depth = node["depth"]
        if node["parent"] is not None:
            start = heights[node["parent"]]
            xs, ys = [depth - 1, depth - 0.5, depth - 0.5, depth], [start, start, height, height]
            axes.plot(xs, ys, color="#888888", linewidth=1)
        test = f"{node['feature']} {node['condition']}" if depth else "Everyone"
        lines = textwrap.wrap(test, _LINE_LENGTH, max_lines=3, placeholder=" ...")
        _box(axes, depth, height, "\n".join(lines), "white")
        if _is_end(node):
            axes.plot([depth, last], [height, height], ":", color="#888888", linewidth=1)
            _box(axes, last, height, _outcome(node), _FILLS[node["accepts"]])
    axes.set(xlim=(-0.3, last + 0.5), ylim=(max(heights) + 0.6, -0.6))
    axes.set_axis_off()


def _is_end(node: Mapping[str, Any]) -> bool:
    return node["accepts"] is not None or node["hidden"] > 0


def _heights(outline: Outline) -> list[float]:
    """The ends take a row each, and a split stands midway between its children."""
    ends = [place for place, node in enumerate(outline) if _is_end(node)]
    heights = [0.0] * len(outline)
    for row, place in enumerate(ends):
        heights[place] = row
    for place in range(len(outline) - 1, 0, -1):
        heights[outline[place]["parent"]] += heights[place] / 2
    return heights


def _outcome(node: Mapping[str, Any]) -> str:
    verdict = "Accept" if node["accepts"] else "Reject"
    title = f"{node['hidden']:,} more leaves" if node["hidden"] else verdict
    return f"{title}\n{node['support']}"


def _box(axes: Any, x: float, y: float, text: str, fill: str) -> None:
    box = {"boxstyle": "round,pad=0.3", "facecolor": fill, "edgecolor": "#888888"}
    axes.text(x, y, text, ha="center", va="center", fontsize=8, bbox=box, parse_math=False)
