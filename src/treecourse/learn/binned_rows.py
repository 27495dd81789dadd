"""The training rows and their reach, as bins in flat arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from treecourse.actions.moves import Quantity
from treecourse.actions.reach import MoveGroup, Reach, reach_of
from treecourse.actions.space import ActionSpace
from treecourse.actions.spans import Span, first_value
from treecourse.arrays import Bools, Floats, Ints, Longs, bools, ints, offsets
from treecourse.learn.bins import Binning, Bins, LevelBins, NumberBins

NONE = -1
_ROWS_AT_A_TIME = 16_384  # a group is several times larger before it is binned


class BinnedRows(NamedTuple):
    desired: Bools  # [rows] whether the label is the desired class
    bin: Bins  # [columns, rows]
    n_bins: Ints  # [columns]
    span: Ints  # [columns] the span that moves a column, or NONE
    span_low: Bins  # [spans, rows]; above span_high for a row that cannot move
    span_high: Bins
    gap_low: Bins  # [spans, rows]; a `min_change` shuts the bins strictly between these two
    gap_high: Bins
    open_above: Bins  # [spans, bins + 2] the nearest bin from here up that holds an allowed value
    open_below: Bins
    group: Ints  # [columns] the group that moves a column, or NONE
    group_start: Ints  # [groups + 1] into `group_columns`
    group_columns: Ints
    state_start: Longs  # [groups, rows] into `states`
    state_end: Longs
    states: Bins  # each state is one bin for each of its group's columns


def fit_binnings(
    space: ActionSpace, rows: Floats, desired: Bools, weight: Floats, max_bins: int
) -> list[Binning]:
    quantities = {move.feature.index for move in space.moves if isinstance(move, Quantity)}
    return [
        LevelBins.fit(feature, values, desired, weight, max_bins)
        if feature.column.levels and feature.index not in quantities
        else NumberBins.fit(values, max_bins)
        for feature, values in zip(space.features, rows.T, strict=True)
    ]


def make_problem(
    space: ActionSpace,
    budget: float | None,
    binnings: Sequence[Binning],
    rows: Floats,
    desired: Bools,
) -> tuple[BinnedRows, list[str]]:
    """The problem, and the rules that were thinned. Without a budget no row can move."""
    parts, thinned = [], list[str]()
    for start in range(0, len(rows), _ROWS_AT_A_TIME):
        some = slice(start, start + _ROWS_AT_A_TIME)
        reach = Reach((), (), ()) if budget is None else reach_of(space, rows[some], budget)
        parts.append(_binned(binnings, reach, rows[some], desired[some]))
        thinned += reach.thinned
    return _joined(parts), list(dict.fromkeys(thinned))


def _binned(binnings: Sequence[Binning], reach: Reach, rows: Floats, desired: Bools) -> BinnedRows:
    n_bins = ints([binning.count for binning in binnings])
    span_of, group_of = np.full((2, len(binnings)), NONE)
    low, high = np.empty((2, len(reach.spans), len(rows)), np.int16)
    gap_low, gap_high = np.zeros((2, len(reach.spans), len(rows)), np.int16)
    above, below = np.empty((2, len(reach.spans), n_bins.max() + 2), np.int16)
    for place, span in enumerate(reach.spans):
        binning = binnings[span.column]
        assert isinstance(binning, NumberBins)
        span_of[span.column], free = place, span.low <= span.high
        low[place] = np.where(free, binning.of(span.low), binning.count + 1)
        high[place] = np.where(free, binning.of(span.high), 0)
        if span.gap is not None:
            is_inside = free & (span.low <= span.gap[0]) & (span.gap[1] <= span.high)
            for bins, values in zip((gap_low, gap_high), span.gap, strict=True):
                bins[place, is_inside] = binning.of(values[is_inside])
        above[place], below[place] = _nearest_open(span, binning, above.shape[1])

    state_start, state_end = np.empty((2, len(reach.groups), len(rows)), np.int64)
    states = np.empty(0, np.int16)
    for place, group in enumerate(reach.groups):
        group_of[group.columns] = place
        start, binned = _binned_states(group, binnings)
        start = len(states) + start * len(group.columns)
        state_start[place], state_end[place] = start[group.kind], start[group.kind + 1]
        states = np.append(states, binned)

    return BinnedRows(
        desired=bools(desired),
        bin=np.array([one.of(values) for one, values in zip(binnings, rows.T, strict=True)]),
        n_bins=n_bins,
        span=ints(span_of),
        span_low=low,
        span_high=high,
        gap_low=gap_low,
        gap_high=gap_high,
        open_above=above,
        open_below=below,
        group=ints(group_of),
        group_start=offsets([len(group.columns) for group in reach.groups]),
        group_columns=ints([column for group in reach.groups for column in group.columns]),
        state_start=state_start,
        state_end=state_end,
        states=states,
    )


def _joined(parts: Sequence[BinnedRows]) -> BinnedRows:
    """One problem from those of consecutive rows."""
    before = np.cumsum([0, *(len(part.states) for part in parts[:-1])])
    parts = [
        part._replace(state_start=part.state_start + shift, state_end=part.state_end + shift)
        for part, shift in zip(parts, before, strict=True)
    ]
    growing = ["desired", "bin", "span_low", "span_high", "gap_low", "gap_high"]
    growing += ["state_start", "state_end", "states"]
    return parts[0]._replace(
        **{name: np.concatenate([getattr(p, name) for p in parts], axis=-1) for name in growing}
    )


def _nearest_open(span: Span, binning: NumberBins, size: int) -> tuple[Longs, Longs]:
    """A bin narrower than the step may hold no value that can be advised."""
    is_open = np.zeros(size, bool)
    is_open[binning.of(first_value(span.move, np.nextafter(binning.cuts, np.inf)))] = True
    is_open[1] = True  # a span that touches an outermost bin has its own end there
    bins = np.arange(size)
    above = np.minimum.accumulate(np.where(is_open, bins, size - 1)[::-1])[::-1]
    return above, np.maximum.accumulate(np.where(is_open, bins, 0))


def _binned_states(group: MoveGroup, binnings: Sequence[Binning]) -> tuple[Longs, Bins]:
    """The group's `start` and `states` in bins, without the states that bins cannot tell apart."""
    kinds = np.arange(len(group.start))
    kind = np.repeat(kinds[:-1], np.diff(group.start))
    bins = np.array([binnings[c].of(v) for c, v in zip(group.columns, group.states.T, strict=True)])
    bins = bins[:, np.lexsort([*bins, kind])]
    is_new = np.append(True, (np.diff(bins) != 0).any(axis=0) | (np.diff(kind) != 0))
    return np.searchsorted(kind[is_new], kinds), bins.T[is_new]
