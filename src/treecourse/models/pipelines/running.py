"""Running a pipeline's own steps on rows that we make up."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from treecourse.arrays import Longs, floats
from treecourse.columns import as_level
from treecourse.errors import ModelError
from treecourse.models.pipelines.held_types import HeldType
from treecourse.models.pipelines.steps import Cells
from treecourse.notes import silenced

_NUMBERS = ("floating", "integer", "mixed-integer-float", "boolean", "decimal", "empty")


class StepFailure(ModelError):
    """A step raised an error on the rows that it was given."""


def step_name(step: Any) -> str:
    function = getattr(step, "func", None)
    if not callable(function):
        return str(getattr(step, "step_name", type(step).__name__))
    function = getattr(function, "func", function)  # of a partial
    return f"{type(step).__name__}({getattr(function, '__name__', type(function).__name__)})"


def transformed(step: Any, table: Any) -> Any:
    """The step gets a copy, since it may write into its input."""
    try:
        with silenced(), np.errstate(all="ignore"):
            output = step.transform(table.clone() if hasattr(table, "clone") else table.copy())
        if not hasattr(output, "shape"):
            output = np.asarray(output)
        n_rows = output.shape[0]
    except Exception as error:  # a user's own code can raise anything
        cause = " ".join(str(error).split())[:300]
        raise StepFailure(
            f"The pipeline step {step_name(step)} raised {type(error).__name__}: {cause}"
        ) from error
    if n_rows != table.shape[0]:
        raise StepFailure(f"The pipeline step {step_name(step)} drops or adds rows.")
    return output


def width_of(table: Any) -> int:
    return table.shape[1] if len(table.shape) > 1 else 1


def rows_of(table: Any, rows: Longs) -> Any:
    if isinstance(table, pd.DataFrame | pd.Series):
        return table.iloc[rows].reset_index(drop=True)
    return table.tocsr()[rows] if hasattr(table, "tocsr") else table[rows]


def series_of(table: Any) -> Callable[[int], pd.Series]:
    """Gives each column of a frame, an array or a sparse matrix."""
    if hasattr(table, "tocsc"):
        matrix = table.tocsc()
        return lambda place: pd.Series(matrix[:, [place]].toarray()[:, 0])
    if isinstance(table, pd.DataFrame | pd.Series):
        frame = pd.DataFrame(table)
        return lambda place: frame.iloc[:, place]
    if hasattr(table, "to_series"):  # Polars
        return lambda place: pd.Series(table.to_series(place).to_numpy())
    array = np.asarray(table).reshape(table.shape[0], -1)
    return lambda place: pd.Series(array[:, place], copy=False)


def cells_of(series: pd.Series) -> Cells:
    """Float64 numbers or else labels, with NaN for a gap."""
    if series.dtype.kind in "iufb":
        return series.to_numpy(np.float64, na_value=math.nan)
    places, found = pd.factorize(series)
    labels = np.array([*map(as_level, found.tolist()), math.nan], object)
    is_numeric = pd.api.types.infer_dtype(labels[:-1]) in _NUMBERS
    return (floats(labels) if is_numeric else labels)[places]


@dataclass(frozen=True, eq=False)
class Preprocessing:
    """The steps before a model, and reference rows that fill the columns not being varied."""

    steps: tuple[Any, ...]
    labels: tuple[Any, ...] | None  # None if it takes arrays
    types: tuple[HeldType, ...]
    base: tuple[Cells, ...]  # by input

    def table(self, varied: Mapping[int, Cells]) -> Any:
        """As long as the longest of the varied columns. The others repeat."""
        n_rows = max(map(len, varied.values()), default=len(self.base[0]))
        columns = {}
        for place, held in enumerate(self.types):
            own = held(varied[place]) if place in varied else self._held_base[place]
            columns[place] = (
                own if len(own) == n_rows else rows_of(own, np.arange(n_rows) % len(own))
            )
        frame = pd.DataFrame(columns, copy=False)
        return frame.to_numpy() if self.labels is None else frame.set_axis(self.labels, axis=1)

    def from_row(self, first: int) -> "Preprocessing":
        """The same, with the reference rows in another turn."""
        base = tuple(np.roll(cells, -first) for cells in self.base)
        return replace(self, base=base) if first else self

    def output(self, varied: Mapping[int, Cells]) -> Any:
        table = self.table(varied)
        for step in self.steps:
            table = transformed(step, table)
        return table

    def refused(self, trials: Sequence[tuple[int, Cells]]) -> list[bool]:
        """For each input and values for it, whether the steps raise. Few calls if few do."""
        if not trials:
            return []
        ends = np.cumsum([len(cells) for _, cells in trials])
        varied = {place: np.resize(self.base[place], ends[-1]) for place, _ in trials}
        for (place, cells), end in zip(trials, ends, strict=True):
            varied[place][end - len(cells) : end] = cells
        if self.takes(varied):
            return [False] * len(trials)
        if len(trials) == 1:
            return [True]
        size = 1 if len(trials) <= 8 else -(-len(trials) // 4)
        groups = (trials[first : first + size] for first in range(0, len(trials), size))
        return [answer for group in groups for answer in self.refused(group)]

    def takes(self, varied: Mapping[int, Cells]) -> bool:
        try:
            return width_of(self.output(varied)) == self.width
        except (StepFailure, ValueError, TypeError):  # or the column's type cannot hold the value
            return False

    @cached_property
    def width(self) -> int:
        return width_of(self.output({}))

    @property
    def widest(self) -> int:
        return max(len(self.types), self.width)

    @cached_property
    def _held_base(self) -> list[pd.Series]:
        return [held(cells) for held, cells in zip(self.types, self.base, strict=True)]
