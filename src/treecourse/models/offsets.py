"""An offset to a booster's score: XGBoost's base_margin, LightGBM's init_score, CatBoost's
baseline. XGBoost starts its sum from it, in place of the base score. The others add it last."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from treecourse.arrays import Bools, Floats, floats
from treecourse.errors import OptionError
from treecourse.forest import Offset
from treecourse.models.decision_rules import Binary, Regression
from treecourse.models.float_boundaries import as_float32
from treecourse.models.imported import ImportedModel
from treecourse.models.input_matching import MatchedModel, match_inputs
from treecourse.models.live import Predictor
from treecourse.models.options import LARGEST_OFFSET, ModelOptions
from treecourse.models.pipelines.steps import Chain, Domain
from treecourse.tables.names import locate_columns

_ROUND_TO_FLOAT32 = ("XGBoost", "CatBoost")
_RAW_SCORES = {"LightGBM": {"raw_score": True}, "CatBoost": {"prediction_type": "RawFormulaVal"}}


@dataclass(frozen=True, eq=False)
class _WithOffset(Predictor):
    """Wraps an `ImportedModel`. Without a `constant`, the data's last column is the offset."""

    constant: float | None = None

    def picks(self, data: Any, position: int) -> Bools:
        if self.model.library == "XGBoost":
            predictor, inputs = self._with_base_margin(data)
            return predictor.picks(inputs, position)
        return self.model.rule.link.picks_second(self._scores(data)) == bool(position)

    def probabilities(self, data: Any) -> Floats:
        if self.model.library == "XGBoost":
            predictor, inputs = self._with_base_margin(data)
            return predictor.probabilities(inputs)
        return floats(self.model.rule.link.probabilities(self._scores(data)))

    def predictions(self, data: Any) -> Floats:
        if self.model.library == "XGBoost":
            predictor, inputs = self._with_base_margin(data)
            return predictor.predictions(inputs)
        return floats(self.model.rule.link(self._scores(data)))

    def _split(self, data: Any) -> tuple[Any, Floats]:
        if self.constant is not None:
            return data, np.full(len(data), self.constant)
        cells = data.iloc if isinstance(data, pd.DataFrame) else data
        return cells[:, :-1], _as_stored(self.model, cells[:, -1])

    def _with_base_margin(self, data: Any) -> tuple[Predictor, Any]:
        inner, (inputs, offsets) = self.model.predictor, self._split(data)
        return replace(inner, arguments={**inner.arguments, "base_margin": offsets}), inputs

    def _scores(self, data: Any) -> Floats:
        inner, (inputs, offsets) = self.model.predictor, self._split(data)
        raw = inner.model.predict(inputs, **inner.arguments | _RAW_SCORES[self.model.library])
        return floats(np.ravel(raw)) / self.model.sums.divisor + offsets


def match_with_offset(
    model: ImportedModel, reference: pd.DataFrame, options: ModelOptions
) -> MatchedModel:
    """Like `match_inputs`. An offset's column becomes a last input, which no tree reads."""
    offset = options.offset
    if offset is None:
        return match_inputs(model, reference, options)
    if not (model.takes_offset and isinstance(model.rule, Binary | Regression)):
        raise OptionError(
            f"offset does not apply to this model ({model.description}). It needs XGBoost other "
            "than dart, LightGBM or CatBoost, with two classes or one number to predict, and no "
            "wrapper for calibration or a threshold."
        )
    if not isinstance(offset, str):
        model = _with_constant(model, float(_as_stored(model, [offset])[0]))
        return match_inputs(model, reference, options)
    (place,) = locate_columns([offset], reference.columns.tolist(), "the reference")
    cells = reference.iloc[:, place]
    if model.names is None and reference.shape[1] == model.width + 1:  # it goes by position
        reference = reference.drop(columns=cells.name)
    matched = match_inputs(model, reference, options)
    names = (*matched.names, offset)
    return MatchedModel(_with_column(model, offset), names, (*matched.cells, cells), matched.chains)


def _as_stored(model: ImportedModel, offsets: Any) -> Floats:
    return floats(as_float32(offsets) if model.library in _ROUND_TO_FLOAT32 else offsets)


def _bare(model: ImportedModel) -> ImportedModel:
    """Without its preprocessing steps, which `_WithOffset` never reads and pickle cannot store."""
    return replace(
        model, chains=(), unread=(), labeller=None, last_steps=(), pending=None, probing=None
    )


def _with_constant(model: ImportedModel, offset: float) -> ImportedModel:
    if model.library == "XGBoost":
        sums = replace(model.sums, start=floats([offset]))
    else:
        sums = replace(model.sums, shift=model.sums.shift + offset)
    predictor = model.predictor and _WithOffset(
        _bare(model), model.predictor.labels, constant=offset
    )
    return replace(
        model, sums=sums, predictor=predictor, notes=(*model.notes, f"offset {offset:g}")
    )


def _with_column(model: ImportedModel, name: str) -> ImportedModel:
    sums, is_first = model.sums, model.library == "XGBoost"
    in_float32 = model.library in _ROUND_TO_FLOAT32
    offset = Offset(model.width, in_float32, is_first, sums.divisor / sums.scale)
    labels = model.predictor and model.predictor.labels
    guard = Chain(model.width, (Domain(False, -LARGEST_OFFSET, LARGEST_OFFSET),))
    return replace(
        model,
        sums=replace(sums, start=np.zeros(1) if is_first else sums.start, offset=offset),
        unread=(*model.unread, guard),
        predictor=model.predictor
        and _WithOffset(_bare(model), (*labels, f"offset: {name}") if labels else None),
        notes=(*model.notes, f"offset from {name!r}"),
    )
