"""Running probed steps on the values that plans can take, which only the actions can say."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from treecourse.actions.grid import Grid
from treecourse.actions.moves import Choice, Quantity, Waiting
from treecourse.actions.space import ActionSpace
from treecourse.arrays import Floats
from treecourse.models.pipelines.probe import Probe, disputes_collected, probes_of
from treecourse.notes import warn
from treecourse.tables.names import listing

CELLS_AT_FIRST = 2**25  # rows times columns handed to the steps
CELLS_FOR_OTHER_LIMITS = 2**22

_ROWS_PER_ROUND = 2**16


class _Run(NamedTuple):
    """The values of a grid from `low` to `high`."""

    name: str
    grid: Grid
    low: float
    high: float

    @property
    def size(self) -> int:
        if self.grid.listed is not None:
            return len(self.grid.listed)
        return max(0, round((self.high - self.low) / self.grid.step) + 1)

    def values(self, most: int, part: slice = slice(None)) -> Floats:
        """Evenly thinned out if there are more than `most`."""
        if self.grid.listed is not None:
            return self.grid.listed[part]
        count = min(self.size, most)
        places = np.arange(*part.indices(count)) * ((self.size - 1) / max(count - 1, 1))
        return self.grid.at_most(self.low + (np.rint(places) + 0.25) * self.grid.step)

    @property
    def key(self) -> tuple[object, ...]:
        listed = None if self.grid.listed is None else self.grid.listed.tobytes()
        return self.name, self.grid.step, listed, self.low, self.high


def values_to_probe(space: ActionSpace, most_cells: int = CELLS_AT_FIRST) -> dict[str, Floats]:
    """All that plans can take in each column where the tables get any such value wrong."""
    wanted: dict[str, Floats] = {}
    for probe in probes_of(space.schema.columns):
        runs = [r for r in _runs(space) if r.name in probe.columns and r.key not in probe.runs_done]
        most = max(_ROWS_PER_ROUND, most_cells // probe.preprocessing.widest)
        with disputes_collected():  # apart from those of applicants
            wrong = _disputed(probe, runs, most)
        for run in runs:
            if run.name in wrong:
                wanted[run.name] = np.union1d(wanted.get(run.name, ()), run.values(most))
                continue
            probe.runs_done.add(run.key)
            if run.size <= most:
                probe.grids.setdefault(run.name, []).append((run.grid, run.low, run.high))
        thinned = [run.name for run in runs if run.size > most]
        if thinned and most_cells == CELLS_AT_FIRST:
            warn(
                f"{listing(thinned)} can take more than {most:,} values, so the pipeline's steps "
                "were run on that many, evenly spread. A step that singles out another value "
                "would be missed. To have every value tried, give a coarser `step`."
            )
    return wanted


def _disputed(probe: Probe, runs: list[_Run], most: int) -> set[str]:
    wrong: set[str] = set()
    for first in range(0, min(most, max((run.size for run in runs), default=0)), _ROWS_PER_ROUND):
        part = slice(first, first + _ROWS_PER_ROUND)
        values = {run.name: run.values(most, part) for run in runs if run.name not in wrong}
        wrong.update(probe.disputed(values))
    return wrong


def _runs(space: ActionSpace) -> Iterator[_Run]:
    for move in space.moves:
        if isinstance(move, Quantity):
            index = move.feature.index
            yield from _between(
                move.name, move.grid, space.limits.low[index], space.limits.high[index]
            )
        elif isinstance(move, Choice):
            for index, states in zip(move.columns, move.states.T, strict=True):
                if not (feature := space.features[index]).column.is_text:
                    yield _Run(feature.name, Grid(listed=np.unique(states)), -math.inf, math.inf)
        elif isinstance(move, Waiting):
            for clock in (
                clock for clock in move.clocks if len(clock.feature.known) and clock.rate
            ):
                known, gain = clock.feature.known, clock.rate * (move.max_months // clock.period)
                low, high = known.min() + min(gain, 0), known.max() + max(gain, 0)
                yield from _between(clock.feature.name, Grid.of_step(abs(clock.rate)), low, high)


def _between(name: str, grid: Grid, low: float, high: float) -> Iterator[_Run]:
    if low <= high:
        yield _Run(name, grid, float(grid.at_least(low)), float(grid.at_most(high)))
