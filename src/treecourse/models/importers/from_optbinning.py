"""optbinning's scorecards: as a classifier or regressor, and in their own points."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treecourse.arrays import LARGEST, Bools, Floats, floats
from treecourse.columns import as_level
from treecourse.errors import ModelError
from treecourse.models.decision_rules import Regression
from treecourse.models.float_boundaries import below
from treecourse.models.imported import ImportedModel
from treecourse.models.importers.dispatch import import_model, unsupported
from treecourse.models.live import Predictor
from treecourse.models.options import ModelOptions
from treecourse.models.pipelines.folding import UNSEEN_CELL
from treecourse.models.pipelines.steps import ANY_NUMBER, Cells, Chain, Lookup
from treecourse.models.terms import StepTable, cuts_between_codes, sums_of_terms


class ScorecardPoints(Regression):
    @property
    def unit(self) -> str:
        return "points"


class _ByEstimator(Predictor):
    def picks(self, data: Any, position: int) -> Bools:
        return np.asarray(self.model.predict(data) == self.model.estimator_.classes_[position])


class _ByPoints(Predictor):
    def predictions(self, data: Any) -> Floats:
        return floats(self.model.score(data))


class _Characteristic(NamedTuple):
    chain: Chain
    cuts: Floats
    samples: Cells  # a value from each place of its term: see `StepTable`
    special: tuple[float, ...]


def from_object(card: Any, options: ModelOptions) -> ImportedModel:
    if not hasattr(card, "binning_process"):
        raise unsupported(card)
    if getattr(card, "estimator_", None) is None:
        raise ModelError(f"The {type(card).__name__} has not been fitted.")
    linear, process = import_model(card.estimator_, options), card.binning_process_
    if linear.weights is None:
        raise unsupported(card.estimator_)
    names, chosen = tuple(process.variable_names), process.get_support(names=True).tolist()
    parts = [_characteristic(process.get_binned_variable(n), names.index(n)) for n in chosen]
    # The card's own transform says what each bin is worth, with its settings for gaps and codes.
    n_rows = max(len(part.samples) for part in parts)
    samples = {name: np.zeros(n_rows) for name in names}
    samples |= {n: np.resize(p.samples, n_rows) for n, p in zip(chosen, parts, strict=True)}
    rows = pd.DataFrame({n: pd.Series(own, dtype=own.dtype) for n, own in samples.items()})
    evidence = process.transform(rows, None, card._metric_special, card._metric_missing)
    bins, table = process.transform(rows, "indices", "empirical", "empirical"), card.table()
    points = [floats(table.Points[table.Variable == n])[bins[n].to_numpy(int)] for n in chosen]

    def terms(values: Floats) -> list[StepTable]:
        return [
            StepTable((k,), (p.cuts,), values[: len(p.samples), [k]]) for k, p in enumerate(parts)
        ]

    special = tuple((n, p.special) for n, p in zip(chosen, parts, strict=True) if p.special)
    model = replace(
        linear,
        library="Scorecard",
        names=tuple(map(str, names)),
        width=len(names),
        chains=tuple(part.chain for part in parts),
        labeller=None,
        last_steps=(ANY_NUMBER,),
        sums=sums_of_terms(terms(floats(evidence) * linear.weights), linear.sums.start),
        weights=None,
        tree_word="characteristic",
        predictor=_ByEstimator(card, names, special=special),
    )
    total = sums_of_terms(terms(np.column_stack(points)), [0.0])
    in_points = replace(
        model,
        sums=replace(total, shift=float(np.ravel(card.intercept_)[0])),
        rule=ScorecardPoints(),
        classes=None,
        predictor=_ByPoints(card, names, special=special),
    )
    return replace(model, in_points=in_points)


def _characteristic(binning: Any, place: int) -> _Characteristic:
    codes = binning.special_codes if binning.special_codes is not None else []
    groups = codes.values() if isinstance(codes, dict) else codes
    special = [code for own in groups for code in np.ravel(np.array(own, object)).tolist()]
    special = [as_level(code) for code in special if not pd.isna(code)]
    if binning.dtype == "numerical":
        numbers = floats([code for code in special if not isinstance(code, str)])
        cuts = np.unique(np.concatenate([below(binning.splits), below(numbers), numbers]))
        cuts = cuts[np.abs(cuts) < LARGEST]
        samples = np.append(cuts, [LARGEST, math.nan])
        return _Characteristic(Chain(place), cuts, samples, tuple(numbers.tolist()))
    known = {as_level(cell): cell for own in binning.splits for cell in own}
    known |= {code: code for code in special}
    originals = np.fromiter(known.values(), object, len(known))
    lookup = Lookup.of_codes(known, float(len(known)), None)
    if any(label != cell for label, cell in known.items()):  # such as intervals
        lookup = replace(lookup, form="object", originals=originals)
    samples = np.append(originals, np.array([UNSEEN_CELL, math.nan], object))
    return _Characteristic(Chain(place, (lookup,)), cuts_between_codes(len(known) + 1), samples, ())
