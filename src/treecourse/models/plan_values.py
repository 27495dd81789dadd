"""Running probed steps on the values that plans can take, which only the actions can say."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from treecourse.actions.grid import Grid
from treecourse.actions.moves import Choice, Quantity, Waiting
from treecourse.actions.space import ActionSpace
from treecourse.arrays import Floats
from treecourse.errors import ModelError
from treecourse.models.pipelines.probe import Probe, probes_of
from treecourse.notes import warn
from treecourse.tables.names import listing

CELLS_AT_FIRST = 2**25  # rows times columns handed to the steps
CELLS_FOR_OTHER_LIMITS = 2**22

_ROWS_PER_ROUND = 2**16
_MOST_RUNS_KEPT = 4096  # since each request to a server may bring limits of its own
_MOST_GRIDS_KEPT = 8  # a column


class GridRun(NamedTuple):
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


def runs_to_probe(probe: Probe, runs: Iterable[GridRun]) -> list[GridRun]:
    """Those on which the tables have not been tried yet, even as part of a longer run."""

    def is_within(run: GridRun, grid: Grid, low: float, high: float) -> bool:
        has_step = grid.listed is None and run.grid.listed is None and grid.step == run.grid.step
        return has_step and low <= run.low and run.high <= high

    return [
        run
        for run in runs
        if run.name in probe.columns
        and run.key not in probe.runs_done
        and not any(is_within(run, *done) for done in probe.grids.get(run.name, ()))
    ]


def values_to_probe(
    space: ActionSpace, most_cells: int = CELLS_AT_FIRST, only: list[GridRun] | None = None
) -> dict[str, Floats]:
    """All that plans can take in each column where the tables get any such value wrong."""
    wanted: dict[str, Floats] = {}
    for probe in probes_of(space.schema.columns):
        runs = runs_to_probe(probe, plan_runs(space) if only is None else only)
        most = max(_ROWS_PER_ROUND, most_cells // probe.preprocessing.widest)
        wrong = _disputed(probe, runs, most)
        for run in runs:
            if run.name in wrong:
                wanted[run.name] = np.union1d(wanted.get(run.name, ()), run.values(most))
                continue
            if len(probe.runs_done) < _MOST_RUNS_KEPT:
                probe.runs_done.add(run.key)
            if run.size <= most and len(probe.grids.setdefault(run.name, [])) < _MOST_GRIDS_KEPT:
                probe.grids[run.name].append((run.grid, run.low, run.high))
        thinned = [run.name for run in runs if run.size > most]
        if thinned and most_cells == CELLS_AT_FIRST:
            warn(
                f"{listing(thinned)} can take more than {most:,} values, so the pipeline's steps "
                "were run on that many, evenly spread. A step that singles out another value "
                "would be missed. To have every value tried, give a coarser `step`."
            )
    return wanted


def check_followed(space: ActionSpace) -> None:
    """For a space whose steps were probed again on the values that were wanted."""
    if wanted := values_to_probe(space):
        raise ModelError(
            f"The pipeline's steps cannot be followed on every value that {listing([*wanted])} "
            "may take: they raise on some, or take only whole numbers. Give `min`, `max`, "
            "`step` or `allowed` in the action file."
        )


def _disputed(probe: Probe, runs: list[GridRun], most: int) -> set[str]:
    wrong: set[str] = set()
    for first in range(0, min(most, max((run.size for run in runs), default=0)), _ROWS_PER_ROUND):
        part = slice(first, first + _ROWS_PER_ROUND)
        values = {run.name: run.values(most, part) for run in runs if run.name not in wrong}
        wrong.update(probe.disputed(values))
    return wrong


def plan_runs(space: ActionSpace) -> Iterator[GridRun]:
    for move in space.moves:
        if isinstance(move, Quantity):
            index = move.feature.index
            yield from _between(
                move.name, move.grid, space.limits.low[index], space.limits.high[index]
            )
        elif isinstance(move, Choice):
            for index, states in zip(move.columns, move.states.T, strict=True):
                if not (feature := space.features[index]).column.is_text:
                    yield GridRun(feature.name, Grid(listed=np.unique(states)), -math.inf, math.inf)
        elif isinstance(move, Waiting):
            for clock in (
                clock for clock in move.clocks if len(clock.feature.known) and clock.rate
            ):
                known, gain = clock.feature.known, clock.rate * (move.max_months // clock.period)
                low, high = known.min() + min(gain, 0), known.max() + max(gain, 0)
                yield from _between(clock.feature.name, Grid.of_step(abs(clock.rate)), low, high)


def _between(name: str, grid: Grid, low: float, high: float) -> Iterator[GridRun]:
    if low <= high:
        yield GridRun(name, grid, float(grid.at_least(low)), float(grid.at_most(high)))
