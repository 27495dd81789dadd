"""Following each raw column through a pipeline to the model at its end."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils._set_output import _get_output_config
from sklearn.utils.validation import check_is_fitted

from treecourse.errors import ModelError, OptionError
from treecourse.models.imported import ImportedModel, PendingSteps, plain_chains
from treecourse.models.importers.dispatch import import_model
from treecourse.models.options import ModelOptions
from treecourse.models.pipelines import transformers
from treecourse.models.pipelines.dependence import check_row_by_row, groups_read
from treecourse.models.pipelines.markers import Probed, is_probed
from treecourse.models.pipelines.mixing import Mixer, TracedStep
from treecourse.models.pipelines.running import step_name, transformed
from treecourse.models.pipelines.steps import Blank, Cells, Chain, Domain, Step, raw_chains, rebased
from treecourse.models.pipelines.transformers import NotParsed, StepOutput

_MAX_NESTING = 20
_CONTAINERS = (FeatureUnion, ColumnTransformer, SelectorMixin)
_READ_SPARSE_GAPS = ("XGBoost", "LightGBM", "CatBoost")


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
    if names is None or not all(isinstance(name, str) for name in names):
        return None
    is_made_up = type(estimator).__module__.startswith("feature_engine") and list(names) == [
        f"x{place}" for place in range(len(names))
    ]
    return None if is_made_up else tuple(map(str, names))


def with_steps_before(
    steps: Sequence[Any], inner: ImportedModel, owner: Any, options: ModelOptions
) -> ImportedModel:
    """`inner` as it looks from before the steps. `owner` is the object that runs them all."""
    if inner.parts:
        parts = tuple(with_steps_before(steps, part, owner, options) for part in inner.parts)
        whole = with_steps_before(steps, replace(inner, parts=()), owner, options)
        return replace(whole, parts=parts)
    if inner.predictor is None:
        raise ModelError("The last step of a pipeline must be a fitted model.")
    if options.rounds is not None and not isinstance(owner, Pipeline):
        raise OptionError(f"rounds cannot be changed inside a {type(owner).__name__}.")
    steps = [step for step in steps if not _is_skipped(step)]
    whole = with_steps(steps, inner)
    return replace(
        whole,
        predictor=replace(
            inner.predictor,
            model=owner,
            labels=whole.names if steps else inner.predictor.labels,
            arguments={} if options.rounds is None else inner.predictor.arguments,
        ),
        notes=(*inner.notes, *["in a pipeline"] * isinstance(owner, Pipeline)),
    )


def with_steps(steps: Sequence[Any], inner: ImportedModel) -> ImportedModel:
    """The chains are left empty if a step must be probed."""
    core = PendingSteps((), True, inner.names, inner.width, inner.chains, inner.unread)
    pending = inner.pending or core
    pending = pending._replace(steps=(*steps, *pending.steps))
    try:
        if not pending.is_parsed:
            raise NotParsed
        first = next((step for step in steps if hasattr(step, "n_features_in_")), None)
        width = inner.width if first is None else first.n_features_in_
        names = inner.names if first is None else input_names(first)
        tracer = Tracer()
        flow = tracer.through_all(steps, StepOutput(list(plain_chains(width))))
        arrived = [c.then(*sparse_steps(inner) if flow.is_sparse else ()) for c in flow.chains]
        chains, unread = behind(arrived, core, tracer.unread)
    except NotParsed:
        names, pending = input_names(pending.steps[0]), pending._replace(is_parsed=False)
        width = len(names) if names else getattr(pending.steps[0], "n_features_in_", 0)
        chains, unread = (), ()
    return replace(
        inner,
        names=names,
        width=width,
        chains=chains,
        unread=unread,
        pending=pending if pending.steps else None,
    )


def behind(
    arrived: Sequence[Chain], model: PendingSteps, unread: Sequence[Chain]
) -> tuple[tuple[Chain, ...], tuple[Chain, ...]]:
    """The model's chains and its unread ones, led back through the chains that arrive at it."""
    if len(arrived) != model.width:
        raise ModelError(
            f"The steps give {len(arrived)} columns, but the model reads {model.width}."
        )
    led_back = rebased([*model.chains, *model.unread], lambda c: arrived[c.column].then(*c.steps))
    read, count = {chain.column for chain in raw_chains(model.chains)}, len(model.chains)
    return led_back[:count], (*unread, *led_back[count:], *_unread(arrived, read))


def sparse_steps(model: ImportedModel) -> tuple[Step, ...]:
    if model.library == "XGBoost":
        return (Blank(0.0, 0.0),)  # it reads what a sparse matrix leaves out as missing
    return () if model.library in _READ_SPARSE_GAPS else (Domain(allows_missing=False),)


def _is_skipped(step: Any) -> bool:
    """Samplers act only in training."""
    return step is None or step == "passthrough" or hasattr(step, "fit_resample")


def _unread(chains: Sequence[Chain], read: set[int]) -> list[Chain]:
    return [chain for place, chain in enumerate(chains) if place not in read and chain.steps]


class Tracer:
    """Raises NotParsed at a step that must be probed, unless the flow has a sample of rows."""

    def __init__(self, levels: Sequence[Cells] = ()) -> None:
        self._levels = levels  # of each raw column, which a sample may not hold in full
        self.unread: list[Chain] = []
        self.probed: list[str] = []  # the names of such steps
        # Of the columns that reach one, those that it may refuse by their own size. A later step
        # can refuse a ratio of the others, which is no limit on each of them.
        self.limited: set[int] = set()
        self.touched: set[int] = set()  # the raw columns that reach one

    def through_all(self, steps: Sequence[Any], flow: StepOutput, depth: int = 0) -> StepOutput:
        if depth == 0 and flow.sample is not None:
            self._mixer = Mixer(flow.sample, self._levels)
        for step in steps:
            flow = self.through(step, flow, depth + 1)
        return flow

    def through(self, step: Any, flow: StepOutput, depth: int) -> StepOutput:
        if depth > _MAX_NESTING:
            raise ModelError(f"The pipeline is nested more than {_MAX_NESTING} deep.")
        if _is_skipped(step):
            return flow
        kind = _known_kind(step)
        if isinstance(step, FrozenEstimator):
            return self.through(step.estimator, flow, depth + 1)
        if isinstance(step, Pipeline):
            return self.through_all([inner for _, inner in step.steps], flow, depth)
        try:
            result = self._parsed(kind, step, flow, depth)
        except NotParsed:
            if flow.sample is None:
                raise
            return self._unknown(step, flow)
        self.unread += result.dropped
        sample = None if flow.sample is None else transformed(step, flow.sample)
        return StepOutput(result.chains, result.is_sparse, sample=sample)

    def _parsed(self, kind: type | None, step: Any, flow: StepOutput, depth: int) -> StepOutput:
        if kind is None:
            raise NotParsed
        if kind is FeatureUnion:
            return self._union(step, flow, depth)
        flow = _in_fitted_order(step, flow) if kind is ColumnTransformer else flow
        _check_step(step, len(flow.chains))
        if kind is ColumnTransformer:
            return self._by_columns(step, flow, depth)
        if kind is SelectorMixin:
            return self._selected(step, flow)
        return transformers.TRACERS[kind](step, flow)

    def _unknown(self, step: Any, flow: StepOutput) -> StepOutput:
        output = transformed(step, flow.sample)
        check_row_by_row(step, flow.sample, output)
        by_origin: dict[Any, list[int]] = {}
        for place, chain in enumerate(flow.chains):
            by_origin.setdefault(chain.source or chain.column, []).append(place)
        groups = list(by_origin.values())
        reads = groups_read(step, flow.sample, output, groups)
        inputs = [tuple(sorted(i for g in np.flatnonzero(own) for i in groups[g])) for own in reads]
        reads[~reads.any(axis=1), reads.any(axis=0).argmax()] = True  # a constant can go with any
        probed = [
            flow.chains[groups[own.argmax()][0]].then(Probed(step, place))
            for place, own in enumerate(reads)
        ]
        traced = TracedStep(step, flow.chains, flow.sample, output, inputs, self._mixer)
        chains, refusals = self._mixer.outputs(traced, probed)
        self.unread += refusals
        mixes = any(chain.source for chain in chains)
        limited = traced.limited_inputs() if mixes else flow.chains
        self.limited |= {chain.column for chain in raw_chains(limited)}
        self.probed += [step_name(step)] * any(map(is_probed, chains))
        self.touched |= {chain.column for chain in raw_chains(flow.chains)}
        return StepOutput(chains, hasattr(output, "tocsr"), sample=output)

    def _by_columns(self, step: Any, flow: StepOutput, depth: int) -> StepOutput:
        chains, read = [], set()
        for name, inner, columns in step.transformers_:
            places = step._transformer_to_input_indices[name]
            if inner != "drop" and len(places):
                read.update(places)
                own = StepOutput([flow.chains[place] for place in places], flow.is_sparse)
                if flow.sample is not None:
                    key = places[0] if np.isscalar(columns) else places
                    own = own._replace(sample=_safe_indexing(flow.sample, key, axis=1))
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


def _known_kind(step: Any) -> type | None:
    """The class whose `transform` the step runs, if we know what that does."""
    for kind in type(step).__mro__:
        if kind in transformers.TRACERS or kind in _CONTAINERS:
            return kind
        if "transform" in vars(kind):
            break
    return None


def _in_fitted_order(step: Any, flow: StepOutput) -> StepOutput:
    """A ColumnTransformer finds its columns by name, wherever an earlier step has put them."""
    names, given = input_names(step), list(getattr(flow.sample, "columns", ()))
    if names is None or list(names) == given or not set(names) <= set(given):
        return flow
    chains = [flow.chains[given.index(name)] for name in names]
    return flow._replace(chains=chains, sample=flow.sample[list(names)])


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
