"""Holding tables to the live steps, on the values that plans and applicants really have."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from treecourse.actions.grid import Grid
from treecourse.arrays import Bools, Floats
from treecourse.columns import Column
from treecourse.errors import ModelError
from treecourse.models.pipelines.running import Preprocessing
from treecourse.models.pipelines.steps import Cells, Step
from treecourse.models.pipelines.tables import REFUSED, Outlet, outputs_at, sides_of
from treecourse.models.pipelines.trials import Trials

_ROWS_BESIDE_A_VALUE = 5
_DISPUTES: ContextVar[dict[str, Cells] | None] = ContextVar("disputes", default=None)


@contextmanager
def disputes_collected() -> Iterator[dict[str, Cells]]:
    """Yield a dictionary that gains, by column, the values that are disputed inside the block."""
    found: dict[str, Cells] = {}
    token = _DISPUTES.set(found)
    try:
        yield found
    finally:
        _DISPUTES.reset(token)


def joined(one: Mapping[str, Cells], other: Mapping[str, Cells]) -> dict[str, Cells]:
    both = {name: np.append(one[name], other[name]) for name in one.keys() & other.keys()}
    return {**one, **other, **both}


class ProbedColumn(NamedTuple):
    place: int  # among the pipeline's inputs
    outlets: Sequence[Outlet]
    tables: Sequence[Step]  # one for each outlet
    tried: Cells  # values for which the tables are known to be right; numbers ascend

    def agrees(self, cells: Cells, found: Floats) -> Bools:
        listed = [np.where(table.rejects(cells), REFUSED, table(cells)) for table in self.tables]
        ours, theirs = (sides_of(self.outlets, own) for own in (np.array(listed).T, found))
        return np.asarray((ours == theirs).all(axis=1) | (ours == REFUSED).any(axis=1))


@dataclass(frozen=True, eq=False)
class Probe:
    """One model's probed steps, with its tables by the name of the raw column."""

    steps: tuple[str, ...]
    preprocessing: Preprocessing
    names: tuple[str, ...]  # of the inputs
    trials: Sequence[Trials]
    also: Mapping[str, Cells]  # values that were tried beside the trials
    columns: dict[str, ProbedColumn]
    # By column, grids from a low to a high end on which the tables have been found right.
    grids: dict[str, list[tuple[Grid, float, float]]] = field(default_factory=dict)
    runs_done: set[object] = field(default_factory=set)  # those, and grids tried in part

    def misjudged(
        self, values: Mapping[str, Cells], unknown: Mapping[str, Cells]
    ) -> Iterator[tuple[str, Cells, bool]]:
        """Applicants' values that the tables get wrong, and whether the steps take them at all.

        `unknown` holds labels that their columns lack. The steps may take them, as with dates.
        """
        new = {
            name: own
            for name, cells in unknown.items()
            if name in self.names and len(own := self._untried(name, cells))
        }
        for name, cells in (self.disputed(values) | new).items():
            cells, place = pd.unique(cells), self.names.index(name)
            raises = np.array(self.preprocessing.refused([(place, one) for one in cells[:, None]]))
            if name not in unknown:
                yield name, cells[raises], False
            yield name, cells[~raises], True
            if not raises.all() and (collected := _DISPUTES.get()) is not None:
                collected |= joined(collected, {name: cells[~raises]})

    def disputed(self, values: Mapping[str, Cells]) -> dict[str, Cells]:
        """Of these values, those for which the steps give something else than the tables."""
        untried = {
            name: own
            for name, cells in values.items()
            if name in self.columns and len(own := self._untried(name, cells))
        }
        wrong = {name: untried[name][~right] for name, right in self.agreeing(untried).items()}
        return {name: cells for name, cells in wrong.items() if len(cells)}

    def agreeing(self, values: Mapping[str, Cells]) -> dict[str, Bools]:
        """A lone value may raise only beside one row, as in `a / (b - c)`, so it gets others."""
        is_alone = sum(map(len, values.values())) == 1
        for first in range(_ROWS_BESIDE_A_VALUE if is_alone else 1):
            with suppress(ModelError, ValueError):
                return self._compared(self.preprocessing.from_row(first), values)
        return self._agreeing_by_halves(values)

    def _compared(self, runs: Preprocessing, values: Mapping[str, Cells]) -> dict[str, Bools]:
        columns = {name: self.columns[name] for name in values}
        outlets = {one.place: one.outlets for one in columns.values()}
        found = outputs_at(runs, outlets, {one.place: values[n] for n, one in columns.items()})
        return {
            name: one.agrees(values[name], found[one.place]) & self._fit_type(one, values[name])
            for name, one in columns.items()
        }

    def _agreeing_by_halves(self, values: Mapping[str, Cells]) -> dict[str, Bools]:
        """The steps raise on some of the values. Of very many, all count as disputed."""
        if len(values) > 1:
            return {name: self.agreeing({name: own})[name] for name, own in values.items()}
        ((name, cells),) = values.items()
        if not 1 < len(cells) <= 2**16:
            return {name: np.zeros(len(cells), bool)}
        back, distinct = pd.factorize(cells, use_na_sentinel=False)
        halves = (half for half in np.array_split(distinct, 2) if len(half))
        return {name: np.concatenate([self.agreeing({name: half})[name] for half in halves])[back]}

    def _fit_type(self, column: ProbedColumn, cells: Cells) -> Bools:
        if self.preprocessing.types[column.place].is_whole:
            return np.asarray(pd.isna(cells) | (cells == np.rint(cells)))
        return np.ones(len(cells), bool)

    def _untried(self, name: str, cells: Cells) -> Cells:
        if cells.dtype == object:
            labels = dict.fromkeys(cells[~pd.isna(cells)].tolist())
            known = set(self.trials[self.names.index(name)].levels.tolist()) if labels else ()
            return np.array([label for label in labels if label not in known], object)
        tried, cells = self.columns[name].tried, cells[np.isfinite(cells)]
        if len(tried):
            cells = cells[tried.take(tried.searchsorted(cells), mode="clip") != cells]
        for grid, low, high in self.grids.get(name, ()) if len(cells) else ():
            cells = cells[(cells < low) | (cells > high) | ~grid.holds(cells)]
        return cells


def probes_of(columns: Iterable[Column]) -> list[Probe]:
    return list(dict.fromkeys(probe for column in columns for probe in column.probes))


def probed_steps(columns: Iterable[Column]) -> list[str]:
    """The names of the steps that are known only by what they gave."""
    return list(dict.fromkeys(name for probe in probes_of(columns) for name in probe.steps))
