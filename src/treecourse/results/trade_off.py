"""The calls on recourse-aware estimators that also draw."""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from treecourse.errors import OptionError
from treecourse.files import FilePath
from treecourse.learn.evaluation import ANY_PLAN, PERCENT, RATIO, shown
from treecourse.learn.sweep import WEIGHTS, sweep
from treecourse.notes import collected
from treecourse.report.canvas import check_figure_path, new_figure, save_figure, show
from treecourse.report.trade_off_plot import SIZE, draw_trade_off
from treecourse.report.tree_plot import tree_plot
from treecourse.tables.json_values import result_dict

MOST_PLOTTED_NODES = 512

_HEADINGS = {
    "recourse_weight": ("Weight", "g"),
    "accuracy": ("Accuracy", RATIO),
    "auc": ("AUC", RATIO),
    "acceptance_rate": ("Accepted", PERCENT),
    "rejected_with_recourse": ("Rejected with recourse", PERCENT),
    "recourse_ratio": ("Recourse ratio", PERCENT),
    "unknown": ("Undecided", ",.0f"),
}
_STEADY_HEADINGS = {
    **dict(list(_HEADINGS.items())[:4]),
    ANY_PLAN: ("Rejected with a plan", PERCENT),
    "rejected_with_recourse": ("A steady one", PERCENT),
    "recourse_ratio": ("Steady ratio", PERCENT),
    "unknown": _HEADINGS["unknown"],
}


@dataclass(frozen=True, eq=False, repr=False)
class TradeOff:
    """Held-out figures for each recourse weight. A notebook shows it as its plot."""

    _table: pd.DataFrame
    notes: tuple[str, ...] = ()

    def to_frame(self) -> pd.DataFrame:
        return self._table.copy()

    def to_dict(self) -> dict[str, Any]:
        """As strict JSON, with the rows of `to_frame` under "weights"."""
        return result_dict("trade-off", {"weights": self._table.to_dict("records")}, self.notes)

    def plot(self, path: FilePath | None = None) -> Figure:
        """Accuracy and AUC against recourse: saved to `path`, or else as a pyplot figure."""
        figure = new_figure(SIZE, is_shown=path is None)
        draw_trade_off(figure, self._table)
        if path is not None:
            save_figure(figure, path)
        return figure

    def __repr__(self) -> str:
        headings = _STEADY_HEADINGS if ANY_PLAN in self._table else _HEADINGS
        columns = {
            heading: [shown(value, form) for value in self._table[key]]
            for key, (heading, form) in headings.items()
        }
        widths = {heading: len(heading) + 1 for heading in columns} | {"AUC": 6, "Weight": 6}
        return pd.DataFrame(columns).to_string(index=False, col_space=widths)

    def _repr_png_(self) -> bytes:
        figure, image = new_figure(SIZE, is_shown=False), io.BytesIO()
        draw_trade_off(figure, self._table)
        figure.savefig(image, format="png")
        return image.getvalue()


def trade_off(
    estimator: Any,
    X: Any,
    y: Any,
    weights: Iterable[float] = WEIGHTS,
    *,
    cv: Any = 0.25,
    plot: FilePath | None = None,
    **options: Any,
) -> TradeOff:
    """Fit a copy of the estimator for each recourse weight, and measure it on held-out rows.

    `cv` is the share of rows to hold out, a number of folds or a scikit-learn splitter. `plot` is
    a file for the plot. `options` go to `evaluate`.

    Boosters are compared at the acceptance rate of the lightest weight, ignoring `max_risk`.
    """
    if plot is not None:
        check_figure_path(plot)
    with collected() as notes:
        table = sweep(estimator, X, y, weights, cv, **options)
    result = TradeOff(table, tuple(notes))
    if plot is not None:
        result.plot(plot)
    return result


def plot_tree(tree: Any, path: FilePath | None = None, *, max_depth: int | None = 4) -> Figure:
    """Draw a fitted `RecourseTreeClassifier`: saved to `path`, or else as a pyplot figure."""
    if not hasattr(tree, "__treecourse_outline__"):
        raise OptionError(f"plot_tree draws a RecourseTreeClassifier, not a {type(tree).__name__}.")
    outline = tree.__treecourse_outline__(max_depth)
    if len(outline) > MOST_PLOTTED_NODES:
        raise OptionError(
            f"That is {len(outline):,} nodes, and a plot holds {MOST_PLOTTED_NODES}. "
            "Lower max_depth, or print the tree's rules()."
        )
    return show(tree_plot(outline), path, None)
