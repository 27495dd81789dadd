"""Following steps that are known only by what they give, once there is a reference to give them.

`follow` finds the raw column behind each feature. `with_tables` then tabulates those features,
when it is known what the model does with them. Both run all the steps together, as `predict` does,
so each step gets the types and the rounding that it really gets.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd

from treecourse.arrays import LARGEST
from treecourse.errors import ModelError
from treecourse.models.imported import ImportedModel, Probing, plain_chains
from treecourse.models.input_matching import MatchedModel
from treecourse.models.options import ModelOptions
from treecourse.models.pipelines.feeding import inputs_in, preprocessing_for, with_inputs_found
from treecourse.models.pipelines.held_types import is_narrow
from treecourse.models.pipelines.markers import Output, is_probed
from treecourse.models.pipelines.probe import Probe, ProbedColumn
from treecourse.models.pipelines.running import Preprocessing, StepFailure, series_of
from treecourse.models.pipelines.steps import (
    Cells,
    Chain,
    Domain,
    Lookup,
    Step,
    descended,
)
from treecourse.models.pipelines.tables import Outlet, tabulate
from treecourse.models.pipelines.tracing import Tracer, behind, sparse_steps
from treecourse.models.pipelines.transformers import StepOutput
from treecourse.models.pipelines.trials import Trials, mixed_rows, trials_for
from treecourse.tables.names import listing, locate_columns, match_name

_MOST_ROWS_OF_EVIDENCE = 20_000


def follow(
    model: ImportedModel,
    reference: pd.DataFrame,
    options: ModelOptions,
    also: Mapping[str, Cells],
) -> ImportedModel:
    """The model with a chain for every feature, in which an `Output` marks each to be probed."""
    pending = model.pending
    if pending is None or not len(reference):
        return model
    if options.float32:
        reference = reference.astype(dict.fromkeys(reference.select_dtypes("number"), np.float32))
    if pending.is_parsed and not any(map(is_narrow, reference.dtypes)):
        return model
    if not model.width:
        model = with_inputs_found(model, reference, options)
    inputs = inputs_in(model, reference, options)
    if inputs is None:
        return model  # matching says what is wrong
    narrow = {place for place, cells in enumerate(inputs) if is_narrow(cells.dtype)}
    if pending.is_parsed and not any(c.column in narrow and c.computes for c in model.chains):
        return model
    try:
        runs, cells = preprocessing_for(model, inputs, options)
    except ModelError:
        if model.names is not None and reference.columns.tolist() != list(range(model.width)):
            locate_columns(model.names, reference.columns.tolist(), "the reference")
        raise
    narrow = {place for place in narrow if is_narrow(runs.types[place].dtype)}
    if pending.is_parsed and not narrow:
        return model
    trials = trials_for(runs, cells)
    for place, own in enumerate(inputs):
        if runs.types[place].is_text and (name := match_name(str(own.name), also)):
            trials[place] = trials[place].with_labels(also[name])
    with _on_made_up_rows():
        return _traced(model, runs, cells, trials, narrow)


@contextmanager
def _on_made_up_rows() -> Iterator[None]:
    try:
        yield
    except StepFailure as failure:
        raise ModelError(
            f"{str(failure).rstrip('.')}. It takes the reference's rows, but not every value "
            "between theirs or every combination, so it cannot be probed. Have the steps give "
            "a number or a gap there, which needs no retraining, and keep plans away with a "
            "`require` rule in the action file."
        ) from failure


def _traced(
    model: ImportedModel,
    runs: Preprocessing,
    reference: list[Cells],
    trials: list[Trials],
    narrow: set[int],
) -> ImportedModel:
    pending = model.pending
    assert pending is not None
    rows = mixed_rows(runs, trials)
    sample = runs.table(rows if runs.takes(rows) else {})
    tracer = Tracer([own.levels for own in trials])
    flow = tracer.through_all(
        runs.steps, StepOutput(list(plain_chains(model.width)), sample=sample)
    )
    evidence = series_of(runs.output(_with_every_level(reference, trials)))
    arrived = [
        Chain(chain.column, (Output(place, evidence(place)),))
        if is_probed(chain) or chain.column in narrow
        else chain
        for place, chain in enumerate(flow.chains)
    ]
    extra = sparse_steps(model) if hasattr(flow.sample, "tocsr") else ()
    chains, unread = behind([chain.then(*extra) for chain in arrived], pending, tracer.unread)
    rounding = sorted({str(runs.types[place].dtype) for place in narrow})
    steps = (*tracer.probed, *(f"arithmetic on {name}" for name in rounding))
    return replace(
        model,
        chains=chains,
        unread=tuple(chain for chain in unread if not is_probed(chain)),
        pending=None,
        probing=Probing(
            tuple(dict.fromkeys(steps)),
            runs,
            trials,
            frozenset(tracer.touched | narrow),
            frozenset(tracer.touched - tracer.limited),
        ),
    )


def _with_every_level(reference: list[Cells], trials: Sequence[Trials]) -> dict[int, Cells]:
    stride = len(reference[0]) // _MOST_ROWS_OF_EVIDENCE + 1
    return {
        place: np.append(reference[place][::stride], own.levels) for place, own in enumerate(trials)
    }


def with_tables(matched: MatchedModel, also: Mapping[str, Cells]) -> MatchedModel:
    """With a table in place of each marker. `also` holds further values, by column."""
    model, probing = matched.model, matched.model.probing
    if probing is None:
        return matched
    runs, trials, trees = probing.preprocessing, probing.trials, model.sums.trees
    owners = np.repeat(trees.column, np.diff(trees.cut_start))
    features: dict[int, list[int]] = {}
    outlets: dict[int, list[Outlet]] = {}
    for feature, chain in enumerate(matched.chains):
        if chain.steps and isinstance(output := chain.steps[0], Output):
            cuts = np.unique(trees.cuts[owners == feature]) if len(owners) else None
            features.setdefault(chain.column, []).append(feature)
            outlet = Outlet(output.place, Chain(chain.column, chain.steps[1:]), cuts)
            outlets.setdefault(chain.column, []).append(outlet)
    names = {place: str(matched.names[place]) for place in outlets}
    wanted = {place: also[name] for place, name in names.items() if name in also}
    with _on_made_up_rows():
        tables = tabulate(runs, outlets, trials, wanted, names)
    chains = list(matched.chains)
    for place, own in features.items():
        for feature, table in zip(own, tables[place][0], strict=True):
            chains[feature] = Chain(place, (table,))
    columns = {
        name: ProbedColumn(place, outlets[place], *tables[place]) for place, name in names.items()
    }
    given = model.names or [None] * len(runs.types)
    inputs = tuple(str(ours or own) for ours, own in zip(matched.names, given, strict=False))
    sources = [one.source for one in descended(matched.chains) if one.source is not None]
    steps = {
        "traced": [one.step for one in sources if not one.untraced],
        "probed": [*probing.steps, *(one.step for one in sources if one.untraced)],
    }
    probe = Probe(tuple(steps["probed"]), runs, inputs, trials, also, columns)
    _check_apart(probe, trials)
    guards = (
        Chain(place, (_guard(_own_limits(probing, place)),))
        for place in sorted(probing.touched - outlets.keys())
        if matched.names[place] is not None
    )
    named = (f"{how}: {'; '.join(dict.fromkeys(own))}" for how, own in steps.items() if own)
    notes = (*model.notes, *named)
    model = replace(model, unread=(*model.unread, *guards), notes=notes)
    return replace(matched, model=model, chains=tuple(chains), probe=probe)


def _own_limits(probing: Probing, place: int) -> Trials:
    trials, held = probing.trials[place], probing.preprocessing.types[place]
    if place not in probing.unlimited or held.dtype.kind not in "iuf":
        return trials
    return replace(trials, is_listed=False, low=held.range[0], high=held.range[1])


def _guard(trials: Trials) -> Step:
    """Refuses what the steps refuse, in a column that has no table."""
    if not trials.is_listed:
        ends = max(trials.low, -LARGEST), min(trials.high, LARGEST)
        return Domain(trials.takes_gaps, *ends, trials.infinities)
    levels = trials.levels.tolist()
    known = Lookup.of_codes(levels, None if trials.stranger is None else 0.0, None)
    return known if trials.takes_gaps else replace(known, missing=None)


def _check_apart(probe: Probe, trials: Sequence[Trials]) -> None:
    """The tables must hold whatever the other columns are, also in cases that the sample lacked."""
    random, values = np.random.default_rng(1), {}
    for name, column in probe.columns.items():
        own = trials[column.place]
        gaps = np.full(own.takes_gaps * (len(own.seen) // 10 + 1), np.nan, own.seen.dtype)
        anything = np.concatenate([own.seen, column.tried, gaps])
        # A rare case is likely to turn on numbers that stand in the step's code.
        named = own.levels if own.is_listed else np.intersect1d(own.constants, column.tried)
        pools = anything, named if len(named) else anything
        values[name] = np.concatenate([random.choice(pool, 5_000) for pool in pools])
    if wrong := [name for name, right in probe.agreeing(values).items() if not right.all()]:
        raise ModelError(
            f"What the pipeline's steps ({', '.join(probe.steps)}) make of {listing(wrong)} "
            "depends on other columns or rows in rare cases. Write those cases with np.where or "
            "a mask, which can be traced. Or compute those outputs as columns of the table before "
            "the pipeline, and tie them to their sources with `derive` rules in the action file."
        )
