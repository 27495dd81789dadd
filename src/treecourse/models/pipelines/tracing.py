"""Following each raw column through a pipeline to the model at its end."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import get_tags
from sklearn.utils._set_output import _get_output_config
from sklearn.utils.validation import check_is_fitted

from treecourse.errors import ModelError, OptionError
from treecourse.models.imported import ImportedModel, plain_chains
from treecourse.models.importers.dispatch import import_model
from treecourse.models.options import ModelOptions
from treecourse.models.pipelines import transformers
from treecourse.models.pipelines.steps import Blank, Chain, Domain, Step
from treecourse.models.pipelines.transformers import StepOutput

_MAX_NESTING = 20
_READ_SPARSE_GAPS = ("XGBoost", "LightGBM", "CatBoost")
_MIXERS = (
    *("PCA", "TruncatedSVD", "NMF", "FastICA", "Normalizer", "PolynomialFeatures"),
    *("KNNImputer", "IterativeImputer", "LinearDiscriminantAnalysis", "KMeans"),
)


def from_pipeline(pipeline: Any, options: ModelOptions) -> ImportedModel:
    *steps, last = _flattened(pipeline)
    if _is_skipped(last):
        raise ModelError("The pipeline does not end in a model.")
    return with_steps_before(steps, import_model(last, options), pipeline, options)


def from_feature_elimination(model: Any, options: ModelOptions) -> ImportedModel:
    return with_steps_before([model], import_model(model.estimator_, options), model, options)


def _flattened(pipeline: Any) -> list[Any]:
    *steps, last = (step for _, step in pipeline.steps)
    return steps + (_flattened(last) if isinstance(last, Pipeline) else [last])


def input_names(estimator: Any) -> tuple[str, ...] | None:
    names = getattr(estimator, "feature_names_in_", None)
    return None if names is None else tuple(map(str, names))


def with_steps_before(
    steps: Sequence[Any], inner: ImportedModel, owner: Any, options: ModelOptions
) -> ImportedModel:
    """`inner` as it looks from before the steps. `owner` is the object that runs them all."""
    if inner.predictor is None:
        raise ModelError("The last step of a pipeline must be a fitted model.")
    if options.rounds is not None and not isinstance(owner, Pipeline):
        raise OptionError(f"rounds cannot be changed inside a {type(owner).__name__}.")
    steps = [step for step in steps if not _is_skipped(step)]
    first = next((step for step in steps if hasattr(step, "n_features_in_")), None)
    width = inner.width if first is None else first.n_features_in_
    names = inner.names if first is None else input_names(first)
    tracer = _Tracer()
    flow = tracer.through_all(steps, StepOutput(list(plain_chains(width))), 0)
    if len(flow.chains) != inner.width:
        raise ModelError(
            f"The steps give {len(flow.chains)} columns, but the model reads {inner.width}."
        )
    arrived = [chain.then(*_sparse_steps(inner) if flow.is_sparse else ()) for chain in flow.chains]
    arguments = {} if options.rounds is None else inner.predictor.arguments
    return replace(
        inner,
        names=names,
        width=width,
        chains=tuple(arrived[chain.column].then(*chain.steps) for chain in inner.chains),
        unread=(
            *tracer.unread,
            *(arrived[chain.column].then(*chain.steps) for chain in inner.unread),
            *_unread(arrived, {chain.column for chain in inner.chains}),
        ),
        predictor=replace(
            inner.predictor,
            model=owner,
            labels=names if steps else inner.predictor.labels,
            arguments=arguments,
        ),
        notes=(*inner.notes, *["in a pipeline"] * isinstance(owner, Pipeline)),
    )


def _sparse_steps(model: ImportedModel) -> tuple[Step, ...]:
    if model.library == "XGBoost":
        return (Blank(0.0, 0.0),)  # it reads what a sparse matrix leaves out as missing
    return () if model.library in _READ_SPARSE_GAPS else (Domain(allows_missing=False),)


def _is_skipped(step: Any) -> bool:
    """Samplers act only in training."""
    return step is None or step == "passthrough" or hasattr(step, "fit_resample")


def _unread(chains: Sequence[Chain], read: set[int]) -> list[Chain]:
    return [chain for place, chain in enumerate(chains) if place not in read and chain.steps]


class _Tracer:
    def __init__(self) -> None:
        self.unread: list[Chain] = []

    def through_all(self, steps: Sequence[Any], flow: StepOutput, depth: int) -> StepOutput:
        for step in steps:
            flow = self.through(step, flow, depth + 1)
        return flow

    def through(self, step: Any, flow: StepOutput, depth: int) -> StepOutput:
        if depth > _MAX_NESTING:
            raise ModelError(f"The pipeline is nested more than {_MAX_NESTING} deep.")
        if _is_skipped(step):
            return flow
        if isinstance(step, FrozenEstimator):
            return self.through(step.estimator, flow, depth + 1)
        if isinstance(step, Pipeline):
            return self.through_all([inner for _, inner in step.steps], flow, depth)
        if isinstance(step, FeatureUnion):
            return self._union(step, flow, depth)
        kind = _known_kind(step)
        _check_step(step, len(flow.chains))
        if kind is ColumnTransformer:
            return self._by_columns(step, flow, depth)
        if kind is SelectorMixin:
            return self._selected(step, flow)
        result = transformers.TRACERS[kind](step, flow)
        self.unread += result.dropped
        return StepOutput(result.chains, result.is_sparse)

    def _by_columns(self, step: Any, flow: StepOutput, depth: int) -> StepOutput:
        chains, read = [], set()
        for name, inner, _ in step.transformers_:
            places = step._transformer_to_input_indices[name]
            if inner != "drop" and len(places):
                read.update(places)
                own = StepOutput([flow.chains[place] for place in places], flow.is_sparse)
                chains += self._branch(step, name, inner, own, depth).chains
        self.unread += _unread(flow.chains, read)
        return StepOutput(chains, bool(step.sparse_output_))

    def _union(self, step: Any, flow: StepOutput, depth: int) -> StepOutput:
        kept = [(name, inner) for name, inner in step.transformer_list if inner != "drop"]
        flows = [self._branch(step, name, inner, flow, depth) for name, inner in kept]
        return StepOutput(
            [chain for own in flows for chain in own.chains], any(f.is_sparse for f in flows)
        )

    def _branch(
        self, parent: Any, name: str, step: Any, flow: StepOutput, depth: int
    ) -> StepOutput:
        flow = self.through(step, flow, depth + 1)
        weight = (parent.transformer_weights or {}).get(name)
        return flow if weight is None else transformers.weighted(flow, weight)

    def _selected(self, step: Any, flow: StepOutput) -> StepOutput:
        chains = flow.chains
        checks = _get_output_config("transform", step)["dense"] == "default"
        if checks and not get_tags(step).input_tags.allow_nan:
            chains = [chain.then(Domain(allows_missing=False)) for chain in chains]
        kept = step.get_support(indices=True).tolist()
        self.unread += _unread(chains, set(kept))
        return StepOutput([chains[place] for place in kept], flow.is_sparse)


def _known_kind(step: Any) -> type:
    """The class whose `transform` the step runs, if we know what that does."""
    for kind in type(step).__mro__:
        if kind in transformers.TRACERS or kind in (ColumnTransformer, SelectorMixin):
            return kind
        if "transform" in vars(kind):
            break
    name = type(step).__name__
    fault = "mixes columns" if name in _MIXERS else "is not one that treecourse can follow"
    instead = "Use SimpleImputer instead." if name.endswith("Imputer") else transformers.INSTEAD
    raise ModelError(
        f"The pipeline step {name} {fault}, so a split after it cannot be traced to one raw "
        f"column. {instead}"
    )


def require_fitted(estimator: Any, name: str) -> None:
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        raise ModelError(f"The {name} has not been fitted.") from None


def _check_step(step: Any, width: int) -> None:
    name = f"pipeline step {type(step).__name__}"
    require_fitted(step, name)
    if getattr(step, "n_features_in_", width) != width:
        raise ModelError(f"The {name} was fitted on {step.n_features_in_} columns, not {width}.")
