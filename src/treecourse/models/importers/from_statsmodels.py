"""The results of statsmodels' logistic regressions."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from treecourse.arrays import floats
from treecourse.errors import ModelError
from treecourse.models import links
from treecourse.models.decision_rules import Binary
from treecourse.models.imported import ImportedModel
from treecourse.models.importers.linear_models import linear_model
from treecourse.models.live import BoosterPredictor
from treecourse.models.options import ModelOptions

_CONSTANTS = ("const", "Intercept")


@dataclass(frozen=True, eq=False)
class _WithConstant(BoosterPredictor):
    """statsmodels wants the intercept as a column of ones."""

    place: int | None = None

    def outputs(self, data: Any) -> np.ndarray:
        rows = floats(data) if self.place is None else np.insert(floats(data), self.place, 1, 1)
        return floats(self.model.predict(rows, transform=False))


def from_object(results: Any, options: ModelOptions) -> ImportedModel:
    if not (hasattr(results, "params") and hasattr(results, "model")):
        raise ModelError(f"Give the results of fit(), not the {type(results).__name__} itself.")
    model, name = results.model, type(results.model).__name__
    family = getattr(model, "family", None)
    kinds = name, type(family).__name__, type(getattr(family, "link", None)).__name__
    if name != "Logit" and kinds != ("GLM", "Binomial", "Logit"):
        raise ModelError(
            f"This {name} of statsmodels is not a logistic regression. treecourse reads Logit, "
            "and GLM with the Binomial family and its logit link."
        )
    if any(getattr(model, key, None) is not None for key in ("offset", "exposure")):
        raise ModelError(f"The {name} was fitted with an offset. Fit it without one.")
    names, weights = list(map(str, model.exog_names)), floats(results.params).tolist()
    if hasattr(model, "formula") and (made := [n for n in names if not n.isidentifier()]):
        raise ModelError(
            f"The {name}'s formula makes the column {made[0]!r}. Make such columns in the table, "
            "and fit it on those."
        )
    place = next((place for place, own in enumerate(names) if own in _CONSTANTS), None)
    intercept = 0.0 if place is None else weights.pop(place)
    names = [own for k, own in enumerate(names) if k != place]
    is_unnamed = type(model.data).__name__ == "ModelData" and re.fullmatch(r"x\d+", names[0])
    predictor = _WithConstant(results, None if is_unnamed else tuple(names), place=place)
    rule = Binary(links.Logistic())
    return linear_model(f"statsmodels {name}", weights, intercept, rule, (0, 1), predictor)
