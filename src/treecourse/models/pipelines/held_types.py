"""The type in which a pipeline is handed a column, where its steps can tell the difference.

With float32 or small integers, even known steps are probed, so that plans hold in those types.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from treecourse.arrays import LARGEST, Floats, builtin, floats
from treecourse.columns import Level, as_level
from treecourse.models.float_boundaries import LARGEST_FLOAT32
from treecourse.models.pipelines.steps import Cells
from treecourse.tables.schema import describe_column

_LARGEST_WHOLE = 2.0**53


@dataclass(frozen=True, eq=False)
class HeldType:
    """Turns labels or float64 numbers, with NaN for a gap, into a column like the reference's."""

    dtype: Any
    is_text: bool
    originals: dict[Level, Any]  # the dates, intervals or codes that labels stand for
    gap: Any
    filler: Any  # for a column that the pipeline wants and no tree reads

    @classmethod
    def of(cls, cells: pd.Series) -> "HeldType":
        is_text = describe_column(str(cells.name), cells).is_text
        known, gaps = cells.dropna(), cells[cells.isna()]
        labels = known.unique().tolist() if is_text else []
        if isinstance(cells.dtype, pd.CategoricalDtype):
            labels = cells.cat.categories.tolist()
        originals = {as_level(one): one for one in labels if not isinstance(builtin(one), Level)}
        gap = gaps.iloc[0] if len(gaps) and cells.dtype == object else math.nan
        filler = as_level(known.iloc[0]) if len(known) else math.nan
        return cls(cells.dtype, is_text, originals, gap, filler)

    @property
    def is_whole(self) -> bool:
        return self.dtype.kind in "iub"

    @property
    def range(self) -> tuple[float, float]:
        if self.dtype.kind == "b":
            return 0.0, 1.0
        if self.is_whole:
            ends = np.iinfo(str(self.dtype).lower().partition("[")[0])
            return max(float(ends.min), -_LARGEST_WHOLE), min(float(ends.max), _LARGEST_WHOLE)
        size = getattr(self.dtype, "itemsize", 8) if self.dtype.kind == "f" else 8
        largest = {2: float(np.finfo(np.float16).max), 4: LARGEST_FLOAT32}.get(size, LARGEST)
        return -largest, largest

    def rounded(self, numbers: Floats) -> Floats:
        return floats(self(numbers)) if self.dtype.kind in "iubf" else numbers

    def read(self, cells: pd.Series) -> Cells:
        if not self.is_text:
            return pd.to_numeric(
                cells.astype(object) if cells.dtype.kind == "O" else cells, "coerce"
            ).to_numpy(np.float64, na_value=math.nan)
        places, labels = pd.factorize(cells)
        return np.array([*map(as_level, labels.tolist()), math.nan], object)[places]

    def __call__(self, cells: Cells) -> pd.Series:
        if self.originals:
            cells = np.fromiter(map(self.originals.get, cells, cells), object, len(cells))
        if isinstance(self.dtype, pd.CategoricalDtype):
            return pd.Series(as_category(cells, self.dtype))
        if self.dtype == object:
            cells = cells.astype(object)
            cells[pd.isna(cells)] = self.gap
        elif self.is_whole:
            cells = np.rint(floats(cells))
        with np.errstate(over="ignore"):
            return pd.Series(cells, dtype=cells.dtype, copy=False).astype(self.dtype)


def is_narrow(dtype: Any) -> bool:
    """Whether a library may compute in float32 when it is given this type."""
    return dtype.kind in "iuf" and getattr(dtype, "itemsize", 8) <= (4 if dtype.kind == "f" else 2)


def as_category(cells: Cells, dtype: pd.CategoricalDtype) -> pd.Categorical:
    """A label outside the type is added to it, so that the model decides what it means."""
    values, known = cells.tolist(), dtype.categories.tolist()
    place_of = {label: place for place, label in enumerate(known)}
    if others := [cell for cell in dict.fromkeys(values) if cell == cell and cell not in place_of]:
        place_of |= {label: place for place, label in enumerate(others, len(known))}
        dtype = pd.CategoricalDtype(list(place_of), dtype.ordered)
    codes = np.array([place_of.get(cell, -1) for cell in values], np.int64)
    return pd.Categorical.from_codes(codes, dtype=dtype, validate=False)
