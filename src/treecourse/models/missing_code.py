"""A number that stands for a missing value, for a booster that does not know it itself."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from treecourse.arrays import Bools, Floats
from treecourse.models.binding import Bound
from treecourse.models.live import Predictor
from treecourse.models.model import Model, warn
from treecourse.models.steps import Blank, Codes, Lookup, Wire

BOOSTERS = ("XGBoost", "LightGBM", "CatBoost", "HistGradientBoosting")


@dataclass(frozen=True, eq=False)
class _Blanking(Predictor):
    """Its `model` is another predictor, which gets NaN in place of the code."""

    code: float = np.nan
    places: tuple[int, ...] = ()

    def own_names(self) -> Any:
        return self.model.own_names()

    def picks(self, data: Any, position: int) -> Bools:
        return self.model.picks(self._blanked(data), position)

    def probabilities(self, data: Any) -> Floats:
        return self.model.probabilities(self._blanked(data))

    def predictions(self, data: Any) -> Floats:
        return self.model.predictions(self._blanked(data))

    def _blanked(self, data: Any) -> Any:
        if not isinstance(data, pd.DataFrame):
            is_number = np.isin(np.arange(data.shape[1]), self.places)
            return np.where(is_number & (data == self.code), np.nan, data)
        data = data.copy()
        for place in self.places:
            cells = data.iloc[:, place]
            if (is_code := cells == self.code).any():
                data.isetitem(place, cells.mask(is_code))
        return data


def warn_of_shared_code(models: Sequence[Model], code: float) -> None:
    """Beside XGBoost, which is told of the code, another booster may have read it as a number."""
    others = [one for one in models if one.library in BOOSTERS[1:] and not one.trained_with_gaps]
    if others and not np.isnan(code) and any(one.library == "XGBoost" for one in models):
        warn(
            f"missing={code:.15g} applies to every booster, but one ({others[0].description}) "
            "shows no missing values in training. If it reads the code as a number, leave "
            "missing out and give XGBoost as an object with its own `missing=`."
        )


def with_missing_code(bound: Bound, code: float | None) -> Bound:
    """The code becomes a gap in every column of numbers, before any step of a pipeline."""
    model = bound.model
    knows_it = any(isinstance(step, Blank) for step in model.intake)
    if code is None or np.isnan(code) or knows_it or model.library not in BOOSTERS:
        return bound
    numbers = {wire.column for wire in bound.wires} - {
        wire.column
        for wire in (*bound.wires, *model.dead_ends)
        if any(isinstance(step, Lookup | Codes) for step in wire.steps)
    }
    blank = Blank(float(code), float(code))

    def blanked(wires: tuple[Wire, ...]) -> tuple[Wire, ...]:
        return tuple(Wire(w.column, (blank, *w.steps)) if w.column in numbers else w for w in wires)

    inner = model.predictor
    predictor = inner and _Blanking(inner, inner.labels, code=code, places=tuple(sorted(numbers)))
    model = replace(model, dead_ends=blanked(model.dead_ends), predictor=predictor)
    return replace(bound, model=model, wires=blanked(bound.wires))
