"""What each supported scikit-learn transformer does to a single column.

Scalers repeat the library's arithmetic operation by operation. Curves and encoders are asked.
"""

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import impute, preprocessing
from sklearn.utils import check_array

from treecourse.arrays import LARGEST, Floats, builtin, floats, offsets
from treecourse.columns import Level, as_level
from treecourse.models.float_boundaries import above, below, cut_for_float32_at_most
from treecourse.models.imported import plain_values
from treecourse.models.importers import size_limits as limits
from treecourse.models.pipelines.folding import UNSEEN_CELL
from treecourse.models.pipelines.steps import (
    ANY_NUMBER,
    Bins,
    Blank,
    Chain,
    Curve,
    Domain,
    Fill,
    Flag,
    Lookup,
    Step,
    float32_domain,
)
from treecourse.notes import silenced, warn

# Monotone functions, with the lowest number for which each is defined.
_FUNCTIONS: dict[Any, float] = {
    np.log1p: -1.0,
    **dict.fromkeys((np.log, np.log2, np.log10, np.sqrt), 0.0),
    **dict.fromkeys((np.exp, np.expm1, np.cbrt, np.arcsinh, np.tanh, np.negative), -math.inf),
}
_MAX_ONE_HOT_COLUMNS = 10_000


class StepOutput(NamedTuple):
    """The columns between two steps."""

    chains: list[Chain]
    is_sparse: bool = False
    dropped: Sequence[Chain] = ()
    sample: Any = None  # rows as the next step is handed them, once there is a reference


class NotParsed(Exception):
    """What the step does can only be found out by running it."""


def _each(flow: StepOutput, steps_of: Callable[[int], Iterable[Step]]) -> StepOutput:
    chains = [chain.then(*steps_of(place)) for place, chain in enumerate(flow.chains)]
    return StepOutput(chains, flow.is_sparse)


def weighted(flow: StepOutput, weight: float) -> StepOutput:
    return _each(flow, lambda _: [Curve(lambda values: values * weight)])


def _centred(centre: Any, scale: Any, flow: StepOutput, place: int) -> list[Step]:
    """Subtract, then divide; a sparse matrix is multiplied by the reciprocal."""
    shift, size = 0.0 if centre is None else centre[place], 1.0 if scale is None else scale[place]
    if flow.is_sparse:
        return [Domain(), Curve(lambda values: values * (1 / size))]
    return [Domain(), Curve(lambda values: (values - shift) / size)]


def _clipped(scaler: Any, low: float, high: float) -> list[Step]:
    return [Curve(lambda values: np.clip(values, low, high))] * getattr(scaler, "clip", False)


def _standard(scaler: Any, flow: StepOutput) -> StepOutput:
    centre = scaler.mean_ if scaler.with_mean else None
    return _each(flow, partial(_centred, centre, scaler.scale_, flow))


def _robust(scaler: Any, flow: StepOutput) -> StepOutput:
    return _each(flow, partial(_centred, scaler.center_, scaler.scale_, flow))


def _max_abs(scaler: Any, flow: StepOutput) -> StepOutput:
    return _each(flow, lambda j: _centred(None, scaler.scale_, flow, j) + _clipped(scaler, -1, 1))


def _min_max(scaler: Any, flow: StepOutput) -> StepOutput:
    def steps(place: int) -> list[Step]:
        line = Curve(lambda values: values * scaler.scale_[place] + scaler.min_[place])
        return [Domain(), line, *_clipped(scaler, *scaler.feature_range)]

    return _each(flow, steps)


def _altered(transformer: Any, **fitted: Any) -> Any:
    """A copy that takes and gives plain arrays."""
    twin = copy.copy(transformer)
    vars(twin).pop("feature_names_in_", None)
    vars(twin).update(fitted, _sklearn_output_config={"transform": "default"})
    return twin


def _asked(transformer: Any, low: float = -LARGEST, **fitted: Any) -> list[Step]:
    twin = _altered(transformer, n_features_in_=1, **fitted)
    return [Domain(low=low), Curve(partial(_answer, twin, low))]


def _answer(transformer: Any, low: float, x: Floats) -> Floats:
    return transformer.transform(np.maximum(x, low)[:, None])[:, 0]


def _quantile(transformer: Any, flow: StepOutput) -> StepOutput:
    if flow.is_sparse:
        raise NotParsed
    return _each(flow, lambda j: _asked(transformer, quantiles_=transformer.quantiles_[:, [j]]))


def _power(transformer: Any, flow: StepOutput) -> StepOutput:
    low = float(above(0.0)) if transformer.method == "box-cox" else -LARGEST
    lambdas = transformer.lambdas_
    flow = _each(flow, lambda j: _asked(transformer, low, lambdas_=lambdas[[j]], standardize=False))
    return _standard(transformer._scaler, flow) if transformer.standardize else flow


def _function(transformer: Any, flow: StepOutput) -> StepOutput:
    function = transformer.func
    if transformer.validate:
        flow = _each(flow, lambda _: [Domain(allows_missing=False)])
    if function is None:
        return flow
    if isinstance(function, partial) and function.func is check_array:  # in HistGradientBoosting
        return _each(flow, lambda _: [ANY_NUMBER])
    if not isinstance(function, np.ufunc) or function not in _FUNCTIONS or transformer.kw_args:
        raise NotParsed
    lowest = _FUNCTIONS[function]
    undefined = [Blank(-LARGEST, float(below(lowest)))] if lowest > -math.inf else []
    return _each(flow, lambda _: [Domain(), *undefined, Curve(function)])


def _binarizer(transformer: Any, flow: StepOutput) -> StepOutput:
    bins = Bins(above([transformer.threshold]), floats([0, 1]))
    return _each(flow, lambda _: [Domain(allows_missing=False), bins])


def _bins(transformer: Any, flow: StepOutput) -> StepOutput:
    chains = []
    for chain, edges in zip(flow.chains, transformer.bin_edges_, strict=True):
        n_bins = len(edges) - 1
        outputs = [np.arange(n_bins)] if transformer.encode == "ordinal" else np.eye(n_bins)
        domain, starts = Domain(allows_missing=False), floats(edges[1:-1])
        if transformer.dtype == np.float32:  # it rounds its input too
            domain, starts = float32_domain(False), above(cut_for_float32_at_most(below(starts)))
        chains += [chain.then(domain, Bins(starts, floats(own))) for own in outputs]
    return StepOutput(chains, transformer.encode == "onehot")


def _imputer(imputer: Any, flow: StepOutput) -> StepOutput:
    if imputer._fit_dtype.kind != "O":
        flow = _each(flow, lambda _: [Domain()])
    marker, is_constant = imputer.missing_values, imputer.strategy == "constant"
    is_empty = pd.isna(imputer.statistics_) & (not imputer.keep_empty_features)
    values = imputer.statistics_[~is_empty]
    values = plain_values(values.astype(getattr(imputer, "_fill_dtype", values.dtype)))
    kept = [chain for chain, empty in zip(flow.chains, is_empty, strict=True) if not empty]
    chains = [
        w.then(Fill(marker, value, is_constant)) for w, value in zip(kept, values, strict=True)
    ]
    if imputer.add_indicator:
        chains += [flow.chains[place].then(Flag(marker)) for place in imputer.indicator_.features_]
    dropped = [flow.chains[place].then(Flag(marker)) for place in np.flatnonzero(is_empty)]
    return StepOutput(chains, flow.is_sparse, dropped)


def _indicator(indicator: Any, flow: StepOutput) -> StepOutput:
    marker, kept = indicator.missing_values, indicator.features_.tolist()
    others = (chain for place, chain in enumerate(flow.chains) if place not in kept)
    return StepOutput(
        [flow.chains[place].then(Flag(marker)) for place in kept],
        flow.is_sparse if indicator.sparse == "auto" else indicator.sparse,
        [chain.then(Flag(marker, allows_gaps=not indicator.error_on_new)) for chain in others],
    )


def _encoder(encoder: Any, flow: StepOutput) -> StepOutput:
    """Pass every known category through the encoder, and one that it has not seen."""
    categories = encoder.categories_
    longest = limits.within(max(map(len, categories)), limits.MAX_LEVELS, "categories in a column")
    if hasattr(encoder, "_n_features_outs"):
        widths = encoder._n_features_outs
        limits.within(sum(widths), _MAX_ONE_HOT_COLUMNS, "one-hot columns")
    else:
        is_multiclass = getattr(encoder, "target_type_", None) == "multiclass"
        widths = [len(encoder.classes_) if is_multiclass else 1] * len(categories)
    known = _encoded(encoder, [np.resize(own, longest) for own in categories])
    unseen = None
    if getattr(encoder, "handle_unknown", None) != "error":
        unseen = _encoded(encoder, [_stranger(own) for own in categories])[0]
    chains, dropped, start = [], [], offsets(widths)
    for place, (chain, own) in enumerate(zip(flow.chains, categories, strict=True)):
        lookup = _lookups(own)
        if own.dtype == object and any(label is None for label in own):
            chain = _passing_none(chain)
        outputs = range(start[place], start[place + 1])
        chains += [
            chain.then(lookup(known[: len(own), j], None if unseen is None else unseen[j]))
            for j in outputs
        ]
        if not outputs:
            dropped.append(chain.then(lookup(np.zeros(len(own)), None if unseen is None else 0.0)))
    return StepOutput(chains, getattr(encoder, "sparse_output", False), dropped)


def _passing_none(chain: Chain) -> Chain:
    """An imputer of NaN leaves None alone, so an encoder after it has None as a category."""
    kept = [s for s in chain.steps if not (isinstance(s, Fill) and isinstance(s.marker, float))]
    if len(kept) < len(chain.steps):
        warn(
            "The pipeline was fitted on gaps written as None, which its SimpleImputer leaves "
            "unfilled. Every gap in such a column is scored as None, though the pipeline would "
            "fill a NaN. To treat both alike, fit it with SimpleImputer(missing_values=pd.NA)."
        )
    return Chain(chain.column, tuple(kept))


def _encoded(encoder: Any, columns: list[Any]) -> Floats:
    table = pd.DataFrame(
        {place: pd.Series(own, dtype=own.dtype) for place, own in enumerate(columns)}
    )
    with silenced():  # of the unknown category
        output = _altered(encoder).transform(table)
    return floats(output.toarray() if hasattr(output, "toarray") else output)


def _stranger(categories: Any) -> Any:
    if categories.dtype.kind in "OUS":
        return np.array([UNSEEN_CELL], object)
    if categories.dtype.kind in "mM":
        return np.nanmax(categories, keepdims=True) + 1
    return floats([2 * np.nanmax(np.abs(floats(categories)), initial=0) + 2])


def _lookups(categories: Any) -> Callable[[Floats, float | None], Lookup]:
    """Builds the step for each output of one column, from its values for `categories`."""
    labels = pd.Series(categories, dtype=categories.dtype).tolist()
    gaps = np.flatnonzero(pd.isna(categories))  # NaN comes last, after None
    if len(gaps) > 1:
        warn(
            "An encoder was fitted on gaps written both as None and as NaN, and tells the two "
            "apart. Every gap in such a column is scored as NaN, so plans hold only if the "
            "pipeline is given NaN. To treat both alike, fit it after fillna(np.nan)."
        )
    places = {as_level(label): place for place, label in enumerate(labels) if place not in gaps}
    is_plain = all(isinstance(builtin(labels[place]), Level) for place in places.values())
    return lambda values, unseen: Lookup(
        places,
        floats(values),
        unseen,
        values[gaps[-1]] if len(gaps) else unseen,
        form="object" if categories.dtype.kind in "OmM" else None,
        missing_is_none=len(gaps) > 0 and labels[gaps[-1]] is None,
        originals=None if is_plain else categories,
    )


TRACERS: dict[type, Callable[[Any, StepOutput], StepOutput]] = {
    preprocessing.StandardScaler: _standard,
    preprocessing.RobustScaler: _robust,
    preprocessing.MaxAbsScaler: _max_abs,
    preprocessing.MinMaxScaler: _min_max,
    preprocessing.QuantileTransformer: _quantile,
    preprocessing.PowerTransformer: _power,
    preprocessing.FunctionTransformer: _function,
    preprocessing.Binarizer: _binarizer,
    preprocessing.KBinsDiscretizer: _bins,
    preprocessing.OneHotEncoder: _encoder,
    preprocessing.OrdinalEncoder: _encoder,
    preprocessing.TargetEncoder: _encoder,
    impute.SimpleImputer: _imputer,
    impute.MissingIndicator: _indicator,
}
