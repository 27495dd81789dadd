"""A number that stands for a missing value, for a booster that does not know it itself.

It serves every XGBoost, LightGBM, CatBoost and HistGradientBoosting model given. An object gets NaN
for the code in each numeric column, before any pipeline step, unless it is XGBoost with that
`missing=` itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from treecourse.arrays import Bools, Floats
from treecourse.models.float_boundaries import as_float32
from treecourse.models.input_matching import MatchedModel
from treecourse.models.live import Predictor
from treecourse.models.pipelines.steps import Blank, Codes, Lookup, raw_chains, with_first_steps
from treecourse.notes import warn
from treecourse.tables.names import listing
from treecourse.trees import LEAF

BOOSTERS = ("XGBoost", "LightGBM", "CatBoost", "HistGradientBoosting")


@dataclass(frozen=True, eq=False, kw_only=True)
class _Blanking(Predictor):
    """Its `model` is another predictor, which gets NaN in place of the code."""

    blank: Blank
    places: tuple[int, ...]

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
            return np.where(is_number & self._is_code(data), np.nan, data)
        data = data.copy()
        for place in self.places:
            cells = data.iloc[:, place]
            if (is_code := self._is_code(cells)).any():
                data.isetitem(place, cells.mask(is_code))
        return data

    def _is_code(self, cells: Any) -> Bools:
        values = np.asarray(cells, np.float64)
        return (values >= self.blank.low) & (values <= self.blank.high)


def warn_of_shared_code(matches: Sequence[MatchedModel], code: float) -> None:
    """Beside XGBoost, which is told of the code, another booster may have read it as a number."""
    if not any(matched.model.library == "XGBoost" for matched in matches):
        return
    for matched in (matched for matched in matches if matched.model.library in BOOSTERS[1:]):
        with_gaps = {matched.chains[feature].column for feature in matched.model.trained_with_gaps}
        features = set(matched.model.sums.trees.column.tolist()) - {LEAF}
        split = {chain.column for chain in raw_chains(matched.chains[one] for one in features)}
        names = [
            matched.names[place]
            for place in sorted(split - with_gaps)
            if (cells := matched.cells[place]) is not None and (cells == code).any()
        ]
        if names:
            warn(
                f"missing={code:.15g} applies to every booster, but one "
                f"({matched.model.description}) shows no missing values of {listing(names)} in "
                "training. If it reads the code as a number, leave missing out and give XGBoost "
                "as an object with its own `missing=`."
            )


def with_missing_code(matched: MatchedModel, code: float | None) -> MatchedModel:
    """The code becomes a gap in every column of numbers, before any step of a pipeline."""
    model = matched.model
    knows_it = any(isinstance(step, Blank) for step in model.last_steps)
    if code is None or np.isnan(code) or knows_it or model.library not in BOOSTERS:
        return matched
    numbers = {chain.column for chain in raw_chains(matched.chains)} - {
        chain.column
        for chain in raw_chains([*matched.chains, *model.unread])
        if any(isinstance(step, Lookup | Codes) for step in chain.steps)
    }
    # A table of float32 holds the code rounded, as 100000000 for 99999999.
    blank = Blank(*sorted([float(code), float(as_float32(code))]))
    chains, unread = with_first_steps(matched.chains, model.unread, dict.fromkeys(numbers, blank))
    inner = model.predictor
    places = tuple(sorted(numbers))
    predictor = inner and _Blanking(inner, inner.labels, blank=blank, places=places)
    model = replace(model, unread=unread, predictor=predictor)
    return replace(matched, model=model, chains=chains)
