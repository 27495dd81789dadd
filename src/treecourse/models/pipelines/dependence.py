"""Which inputs each output of an unknown step reads, and whether it reads anything else."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from treecourse.arrays import Bools, Longs, floats
from treecourse.errors import ModelError
from treecourse.models.pipelines.running import (
    StepFailure,
    cells_of,
    rows_of,
    series_of,
    step_name,
    transformed,
    width_of,
)
from treecourse.models.pipelines.steps import Cells

_CELLS_PER_CALL = 2**21
_ROWS_TRIED_ALONE = 3
_EXTREMES_TRIED_ALONE = 24
_ROUNDING = 1e-6  # a matrix product in float32 rounds by the size of the batch


def check_row_by_row(step: Any, given: Any, output: Any) -> None:
    """Refuse a step whose answer for a row is not settled by that row."""
    name, expected = step_name(step), columns_of(output)
    if not _agree(expected, columns_of(transformed(step, given))):
        raise ModelError(
            f"The pipeline step {name} is random: it gave two answers for the same rows, so no "
            "plan can be proved. Make it add noise only in fit_transform, or pass the pipeline "
            "without it."
        )
    for rows in _batches(given):
        with suppress(StepFailure):  # as when a lone gap has no type
            found = columns_of(transformed(step, rows_of(given, rows)))
            if not _agree([cells[rows] for cells in expected], found):
                raise ModelError(
                    f"The pipeline step {name} reads other rows: its answer for an applicant "
                    "depends on the batch, or on the place in it, so no plan can be proved. Have "
                    "it learn its means, ranks or categories in fit and only apply them in "
                    "transform, as SimpleImputer, QuantileTransformer and OneHotEncoder do."
                )


def _batches(given: Any) -> Iterator[Longs]:
    """All rows in another order, parts of them, and single ones: with gaps, or extreme."""
    n_rows, random = given.shape[0], np.random.default_rng(0)
    yield random.permutation(n_rows)
    yield np.arange(n_rows // 4 + 1)
    yield random.integers(n_rows, size=7)
    columns = columns_of(given)
    numbers = [cells for cells in columns if cells.dtype != object and not np.isnan(cells).all()]
    extremes = np.unique([end(cells) for cells in numbers for end in (np.nanargmin, np.nanargmax)])
    yield from random.permutation(extremes)[:_EXTREMES_TRIED_ALONE, None]
    n_gaps = sum(pd.isna(cells).astype(int) for cells in columns)
    yield from np.argsort(n_gaps, kind="stable")[[0, *range(1 - _ROWS_TRIED_ALONE, 0)], None]


def groups_read(step: Any, given: Any, output: Any, groups: Sequence[Sequence[int]]) -> Bools:
    """[outputs, groups]: whether an output moves when a group of inputs is another row's."""
    n_rows, expected = given.shape[0], columns_of(output)
    reads = np.zeros((len(expected), len(groups)), bool)
    size = max(1, _CELLS_PER_CALL // (n_rows * max(width_of(given), len(expected))))
    for first in range(0, len(groups), size):
        some = groups[first : first + size]
        found = columns_of(transformed(step, _exchanged(given, some)))
        for place, (before, after) in enumerate(zip(expected, found, strict=True)):
            moved = differ(np.tile(before, len(some)), after, 1e-12).reshape(len(some), n_rows)
            reads[place, first : first + size] = moved.any(axis=1)
    return reads


def _exchanged(given: Any, groups: Sequence[Sequence[int]]) -> Any:
    """A copy of the rows for each group, with that group's columns shuffled."""
    if hasattr(given, "tocsr"):
        return type(given.tocsr())(_exchanged(given.toarray(), groups))
    n_rows = given.shape[0]
    shuffled = np.random.default_rng(0).permutation(n_rows)
    rows = np.tile(np.arange(n_rows)[:, None], (len(groups), width_of(given)))
    for number, places in enumerate(groups):
        rows[number * n_rows : (number + 1) * n_rows, places] = shuffled[:, None]
    if len(given.shape) == 1:
        return rows_of(given, rows[:, 0])
    if isinstance(given, np.ndarray):
        return np.take_along_axis(given, rows, axis=0)
    if isinstance(given, pd.DataFrame):
        columns = (rows_of(given.iloc[:, place], own) for place, own in enumerate(rows.T))
        return pd.concat(columns, axis=1).set_axis(given.columns, axis=1)
    return type(given)([given.to_series(place).gather(own) for place, own in enumerate(rows.T)])


def columns_of(table: Any) -> list[Cells]:
    series = series_of(table)
    return [cells_of(series(place)) for place in range(width_of(table))]


def differ(one: Cells, other: Cells, tolerance: float = 0.0) -> Bools:
    if object in (one.dtype, other.dtype):
        return np.asarray(one != other) & ~(pd.isna(one) & pd.isna(other))
    return ~np.isclose(floats(one), floats(other), tolerance, tolerance, equal_nan=True)


def _agree(ones: Sequence[Cells], others: Sequence[Cells]) -> bool:
    return len(ones) == len(others) and not any(
        differ(one, other, _ROUNDING).any() for one, other in zip(ones, others, strict=True)
    )
