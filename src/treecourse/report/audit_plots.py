"""The plots of an audit. Each function gives None where the audit has nothing to draw."""

from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.ticker import MaxNLocator, PercentFormatter

from treecourse.audit.counts import fraction
from treecourse.audit.record import Figures, Group, Record, Spread
from treecourse.errors import OptionError, suggestion
from treecourse.printing import in_full, percent
from treecourse.report import canvas
from treecourse.report.audit_findings import OUTCOME_LABELS
from treecourse.report.canvas import AMBER, BLUE, FULL, HALF, INK, MUTED, PALE, RED, Plot, short

MOST_GROUP_ROWS = 30
MOST_BARS = 8

_COLOURS = {"accepted": PALE, "with_recourse": BLUE, "without_recourse": RED, "unknown": AMBER}
_SHARE_LABEL = "Rejected people with recourse"


def outcomes(record: Record) -> Plot | None:
    bars = {"This model": record.summary}
    if record.baseline is not None:
        bars["Baseline"] = record.baseline.summary

    def draw(axes: Any) -> None:
        for row, figures in enumerate(bars.values()):
            _stack(axes, row, figures, bars.values())
        canvas.tidy_axes(axes, None)
        canvas.name_rows(axes, list(bars))
        axes.set(xlim=(0, 1), xticks=[], yticks=range(len(bars)) if len(bars) > 1 else [])
        axes.spines["bottom"].set_visible(False)
        canvas.legend(axes, loc="upper left", bbox_to_anchor=(0, 0))

    has_rows = record.summary.rows > record.summary.errors
    size = (FULL, 0.36 + 0.44 * len(bars))
    return Plot(draw, size, "All applicants by outcome") if has_rows else None


def _stack(axes: Any, row: int, figures: Figures, every: Any) -> None:
    left = 0.0
    for name, colour in _COLOURS.items():
        count = getattr(figures, name)
        width = count / max(figures.rows - figures.errors, 1)
        is_named = not row and any(getattr(one, name) for one in every)
        label = OUTCOME_LABELS[name] if is_named else None
        axes.barh(row, width, 0.86, left, color=colour, label=label)
        if width > 0.0115 * (len(f"{count:,}") + 1):
            ink = "white" if colour in (BLUE, RED) else INK
            canvas.write(axes, f"{count:,}", left + width / 2, row, 0, ha="center", color=ink)
        left += width


def groups(record: Record) -> Plot | None:
    rows: list[Group | str] = []
    for column, own in record.groups_by_column().items():
        if shown := [group for group in own if group.rejected]:
            rows += [column, *shown]
    rows = rows[:MOST_GROUP_ROWS]

    def draw(axes: Any) -> None:
        axes.axvline(record.summary.rejected_with_recourse, color=MUTED, ls=":", lw=1)
        for place, row in enumerate(rows):
            if isinstance(row, Group):
                _interval(axes, place, row, record.settings.confidence)
        canvas.tidy_axes(axes, "x", _SHARE_LABEL)
        canvas.name_rows(axes, [short(r if isinstance(r, str) else r.group, 22) for r in rows])
        for row, label in zip(rows, axes.get_yticklabels(), strict=True):
            label.set_fontweight("bold" if isinstance(row, str) else "normal")
        axes.set(xlim=(-0.03, 1.03), xticks=[0, 0.25, 0.5, 0.75, 1])
        axes.xaxis.set_major_formatter(PercentFormatter(1))

    size = (HALF, max(0.6 + 0.21 * len(rows), 2.7))
    return Plot(draw, size, "Recourse by group, with confidence intervals") if rows else None


def _interval(axes: Any, place: int, group: Group, confidence: float) -> None:
    part = fraction(group, "rejected_with_recourse")
    low, high = part.interval(confidence)
    axes.plot([low, high], [place] * 2, color=BLUE, lw=1.4)
    if part.open:
        axes.plot([part.low, part.high], [place] * 2, color=AMBER, lw=5, solid_capstyle="butt")
    axes.plot(part.low, place, "o", ms=5.5, color=BLUE, mfc="white" if group.small else BLUE)
    canvas.write(axes, percent(part.low, 0), 1.03, place, 26, ha="right", annotation_clip=False)


def curve(record: Record) -> Plot | None:
    def draw(axes: Any) -> None:
        if record.baseline is not None:
            _line(axes, record.baseline, MUTED, "Baseline")
        _line(axes, record, BLUE, "This model")
        budget, share = record.settings.budget, record.summary.rejected_with_recourse or 0.0
        if budget is not None:
            axes.plot([budget] * 2, [0, share], color=INK, ls=":", lw=1)
            axes.plot(budget, share, "o", color=BLUE, ms=6, mec="white", clip_on=False, zorder=5)
            # The curve only rises, so there is room below the point and to its right.
            dx, dy = (6, -16) if share > 0.2 else (-6, 16)
            text = f"{percent(share)}\nat {in_full(budget)}"
            canvas.write(axes, text, budget, share, dx, dy, fontweight="bold")
        canvas.tidy_axes(axes, "y", f"Budget ({record.settings.cost})")
        axes.set(ylim=(0, 1.03), xlim=(0, record.curve[-2].budget), yticks=[0, 0.25, 0.5, 0.75, 1])
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        _round_ticks(axes, record)
        if record.baseline is not None:
            canvas.legend(axes)

    description = "Share of rejected people with recourse, by budget"
    return Plot(draw, (HALF, 2.7), description) if len(record.curve) > 1 else None


def _line(axes: Any, record: Record, colour: str, label: str) -> None:
    points = record.curve[:-1]
    budgets = [point.budget for point in points]
    proved = [point.rejected_with_recourse for point in points]
    step = "post" if record.settings.cost == "changes" else None
    axes.plot(budgets, proved, color=colour, lw=2, label=label, ds="steps-post" if step else None)
    if colour == BLUE:
        axes.fill_between(budgets, proved, color=BLUE, alpha=0.08, lw=0, step=step)
    if any(point.unknown for point in points):
        most = [point.rejected_with_recourse_max for point in points]
        shade = AMBER if colour == BLUE else PALE
        axes.fill_between(budgets, proved, most, color=shade, alpha=0.7, lw=0, step=step)


def _round_ticks(axes: Any, record: Record) -> None:
    is_count = record.settings.cost == "changes"
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=is_count))


def effort(record: Record) -> Plot | None:
    spread = record.effort
    if spread is None:
        return None

    def draw(axes: Any) -> None:
        is_count = record.settings.cost == "changes"
        _histogram(axes, spread, 0.5 * is_count)
        canvas.tidy_axes(axes, "y", f"Cost of the cheapest plan ({record.settings.cost})")
        _round_ticks(axes, record)

    return Plot(draw, (HALF, 2.3), "Costs of the cheapest plans")


def realism(record: Record) -> Plot | None:
    spread = record.realism
    if spread is None:
        return None

    def draw(axes: Any) -> None:
        _histogram(axes, spread, label="Plans")
        edges = [0.0, *(one.high for one in spread.real.bins)]
        heights = [one.count / spread.real.count for one in spread.real.bins]
        axes.stairs(heights, edges, color=INK, lw=1.2, label="Real accepted applicants")
        canvas.tidy_axes(axes, "y", "Distance to the nearest accepted applicant")
        canvas.legend(axes)

    return Plot(draw, (HALF, 2.3), "Distances of plans and of real applicants")


def _histogram(axes: Any, spread: Spread, shift: float = 0.0, label: str | None = None) -> None:
    width = spread.bins[0].high - spread.bins[0].low
    middles = [one.low + width * (0.5 + shift) for one in spread.bins]
    heights = [one.count / spread.count for one in spread.bins]
    axes.bar(middles, heights, 0.86 * width, color=BLUE, label=label)
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set_xlim(left=0)


def features(record: Record) -> Plot | None:
    bars = [(use.label, use.share, 0.0) for use in record.features]
    return _bars(bars, BLUE, "Share of plans that use each feature")


def blockers(record: Record) -> Plot | None:
    found = record.blockers
    if found is None:
        return None
    bars = [
        (
            one.text.capitalize() if one.subject in ("plan", "time") else one.text,
            one.share,
            one.undecided / found.count,
        )
        for one in found.limits
    ]
    return _bars(bars, RED, "Share of people without recourse whom each limit blocks")


def _bars(bars: Sequence[tuple[str, float, float]], colour: str, description: str) -> Plot | None:
    """Each bar is a label, a proved share and an undecided one."""
    bars = bars[:MOST_BARS]

    def draw(axes: Any) -> None:
        for row, (label, share, undecided) in enumerate(bars):
            axes.barh(row, 1, 0.26, color=canvas.RULE)
            axes.barh(row, share, 0.26, color=colour)
            axes.barh(row, undecided, 0.26, share, color=AMBER)
            canvas.write(
                axes, short(label, 66), 0, row, 0, 10, ha="left", parse_math=False, in_layout=False
            )
            canvas.write(axes, percent(share, 0), 1.13, row, 0)
        axes.set(xlim=(0, 1.13), ylim=(len(bars) - 0.7, -0.7))
        axes.set_axis_off()

    return Plot(draw, (HALF, 0.1 + 0.36 * len(bars)), description) if bars else None


PLOTS: dict[str, Callable[[Record], Plot | None]] = {
    plot.__name__: plot for plot in (outcomes, groups, curve, effort, realism, features, blockers)
}


def plot_named(record: Record, name: str) -> Plot:
    if not isinstance(name, str) or name not in PLOTS:
        known = ", ".join(map(repr, PLOTS))
        raise OptionError(f"The plots are {known}, not {name!r}.{suggestion(name, PLOTS)}")
    plot = PLOTS[name](record)
    if plot is None:
        cause = ": it was made with decide_only" if record.settings.decide_only else ""
        raise OptionError(f"This audit has nothing to draw for {name!r}{cause}.")
    return plot
