"""The plot of accuracy and AUC against recourse."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.ticker import MaxNLocator, PercentFormatter

SIZE = (12.0, 3.8)  # inches, for the three panels

_INK, _BLUE, _ORANGE, _GREY = "#333333", "#0072b2", "#d55e00", "#777777"
_SHARES = {
    "recourse_ratio": ("Recourse ratio", _BLUE, "o"),
    "rejected_with_recourse": ("Rejected people with recourse", _ORANGE, "s"),
    "acceptance_rate": ("Accepted", _GREY, "^"),
}
_STEADY_SHARES = _SHARES | {
    "recourse_ratio": ("Steady recourse ratio", _BLUE, "o"),
    "rejected_with_recourse": ("Rejected people with a steady plan", _ORANGE, "s"),
    "rejected_with_any_plan": ("Rejected people with any plan", "#009e73", "D"),
}
_CROWDED = 0.12  # of a panel's width and height


def draw_trade_off(figure: Any, table: Mapping[str, Sequence[float]]) -> None:
    """Draw three panels on a figure or subfigure. `table` has one entry per recourse weight."""
    panels = figure.subplots(1, 3)
    lines = _STEADY_SHARES if "rejected_with_any_plan" in table else _SHARES
    names = [f"{weight:g}" for weight in table["recourse_weight"]]
    for axes, key, title in ((panels[0], "accuracy", "Accuracy"), (panels[1], "auc", "AUC")):
        axes.plot(table["recourse_ratio"], table[key], "-", color=_BLUE, alpha=0.35)
        axes.plot(table["recourse_ratio"], table[key], "o", color=_BLUE)
        axes.set(xlabel=lines["recourse_ratio"][0], ylabel=title)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.margins(0.15)
        _name_points(axes, table["recourse_ratio"], table[key], names)
    shares = panels[2]
    for key, (label, colour, marker) in lines.items():
        shares.plot(range(len(names)), table[key], marker=marker, color=colour, label=label)
    shares.set_xticks(range(len(names)), names, rotation=45 * (len(names) > 8))
    shares.set(xlabel="Recourse weight λ", ylim=(-0.02, 1.04))
    shares.yaxis.set_major_formatter(PercentFormatter(1))
    shares.legend(frameon=False, fontsize="small")
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)


def _name_points(axes: Any, xs: Sequence[float], ys: Sequence[float], names: list[str]) -> None:
    """Label each point with its weight, unless that would cover an earlier label."""
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    taken: list[tuple[float, float]] = []
    for x, y, name in zip(xs, ys, names, strict=True):
        at = x / (right - left), y / (top - bottom)
        if all(abs(at[0] - a) > 1.5 * _CROWDED or abs(at[1] - b) > _CROWDED / 2 for a, b in taken):
            taken.append(at)
            offset = {"xytext": (5, 5), "textcoords": "offset points"}
            axes.annotate(f"λ {name}", (x, y), fontsize="small", color=_INK, **offset)
