"""Outputs of a step that read several columns.

Each becomes a combined column: with a formula if tracing finds one that gives the step's own
numbers, and otherwise with the step itself to run.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import cycle, product
from typing import Any

import numpy as np
import pandas as pd

from treecourse.actions import programs
from treecourse.actions.computed import with_reads
from treecourse.actions.programs import Op
from treecourse.arrays import Floats, floats
from treecourse.columns import INFINITIES, as_level
from treecourse.errors import ModelError
from treecourse.models.given_formulas import ROUNDING, is_near
from treecourse.models.pipelines.dependence import columns_of, differ
from treecourse.models.pipelines.folding import UNSEEN_CELL
from treecourse.models.pipelines.held_types import HeldType, is_narrow
from treecourse.models.pipelines.markers import Probed
from treecourse.models.pipelines.running import (
    Preprocessing,
    StepFailure,
    cells_of,
    series_of,
    step_name,
    width_of,
)
from treecourse.models.pipelines.steps import (
    ANY_NUMBER,
    Cells,
    Chain,
    Combined,
    Domain,
    Labelled,
    Lookup,
    Step,
    as_numbers,
    raw_chains,
)
from treecourse.models.pipelines.symbolic import terms
from treecourse.models.pipelines.symbolic.formulas import Formulas, formulas_of
from treecourse.models.pipelines.symbolic.terms import Symbol, Untraceable
from treecourse.models.pipelines.tables import Outlet, tabulate
from treecourse.models.pipelines.trials import trials_for
from treecourse.notes import warn

_FLOAT32_ROUNDING = 1e-5
_LONGEST_NAME = 60


@dataclass(frozen=True, eq=False)
class StepRunner:
    """One output of a step, for numbers and places among labels. Where it raises, infinity."""

    alone: Preprocessing
    labels: Mapping[int, tuple[Any, ...] | None]  # by each input that it reads
    place: int

    def __call__(self, inputs: Floats) -> Floats:
        if not len(inputs):
            return np.empty(0)
        pairs = zip(self.labels.items(), inputs.T, strict=True)
        varied = {place: Labelled(own)(cells) if own else cells for (place, own), cells in pairs}
        try:
            return as_numbers(cells_of(series_of(self.alone.output(varied))(self.place)))
        except (StepFailure, ValueError, TypeError):  # or the input's type cannot hold the value
            if len(inputs) == 1:
                return floats([math.inf])
            return np.concatenate([self(half) for half in np.array_split(inputs, 2)])


class TracedStep:
    """One use of a step that is not parsed. `reads` gives the inputs seen to move each output."""

    def __init__(
        self,
        step: Any,
        chains: Sequence[Chain],
        given: Any,
        output: Any,
        reads: Sequence[tuple[int, ...]],
        mixer: "Mixer",
    ) -> None:
        self.name, self._step, self._chains, self._mixer = step_name(step), step, chains, mixer
        self._given, self._output, self._reads = given, output, reads
        self._cells, self._expected = columns_of(given), columns_of(output)
        self._made: dict[int, Chain] = {}
        self._labels = {
            place: (*sorted(mixer.labels(chains[place], cells), key=str), UNSEEN_CELL)
            for place, cells in enumerate(self._cells)
            if cells.dtype == object
        }
        self._why = "it works on its columns in a way that cannot be watched"
        self._formulas = self._traced()

    def _traced(self) -> Formulas | None:
        """Traced again if it names labels that the reference lacks, since those count too."""
        try:
            found = self._run_on_stand_ins()
            new = {p: own - set(self._labels.get(p, own)) for p, own in found.words.items()}
            if any(new.values()):
                self._labels |= {
                    p: (*sorted(own), *self._labels[p]) for p, own in new.items() if own
                }
                found = self._run_on_stand_ins()
        except Untraceable as error:
            self._why = str(error)
            return None
        return found if len(found.outputs) == len(self._expected) else None

    def _run_on_stand_ins(self) -> Formulas:
        given, series, inputs = self._given, series_of(self._given), []
        for place, chain in enumerate(self._chains):
            kind = series(place).dtype
            is_plain = isinstance(kind, np.dtype) and kind.kind in "biuf"
            text = (
                str(given.columns[place]) if hasattr(given, "columns") else self._mixer.name(chain)
            )
            dtype = (
                np.dtype(object) if place in self._labels else kind if is_plain else np.dtype(float)
            )
            term = Symbol(programs.value(place), dtype, text, self._labels.get(place))
            inputs.append(terms.held_as(term, kind))
        if not isinstance(given, pd.DataFrame | pd.Series | np.ndarray):
            raise Untraceable("it is given neither a pandas frame nor a dense array")
        names = given.name if isinstance(given, pd.Series) else getattr(given, "columns", None)
        return formulas_of(self._step, inputs, names)

    def mixes(self, place: int) -> bool:
        """Whether an output reads several columns, perhaps only in cases that no sample has."""
        term = self._term(place)
        reads = self._reads[place] if term is None else programs.columns_of(term.program)
        return len({self._chains[one].source or self._chains[one].column for one in reads}) > 1

    def passed_on(self, place: int) -> Chain | None:
        """The input that an output is a plain copy of, which spares probing it."""
        term = self._term(place)
        if term is None or term.labels or [one.op for one in term.program] != [Op.VALUE]:
            return None
        read = term.program[0].column
        kinds = series_of(self._given)(read).dtype, series_of(self._output)(place).dtype
        if any(kind not in (np.float64, np.int64) for kind in kinds):
            return None
        return self._chains[read].then(ANY_NUMBER)

    def chain(self, place: int) -> Chain:
        """An output with no marker of probing in it, or behind it."""
        if place not in self._made:
            self._made[place] = self._chain(place)
        return self._made[place]

    def _chain(self, place: int) -> Chain:
        reads, term = self._reads[place], self._term(place)
        for one in reads if term is None else programs.columns_of(term.program):
            is_copy = term is None or term.program == programs.value(one)
            if is_copy and not differ(self._cells[one], self._expected[place]).any():
                return self._mixer.resolved(self._chains[one])
        if term is not None:
            chain = self._combined(term, self._name_of(place, term), series_of(self._output)(place))
            self._mixer.check(self, chain, self._expected[place], term, self._blur(term))
            return chain
        if len(reads) == 1 and (table := self._table(place, reads[0])) is not None:
            return self._mixer.resolved(self._chains[reads[0]]).then(table)
        return self._untraced(place, reads or (0,))

    def limited_inputs(self) -> list[Chain]:
        """Those in which the step itself refuses some number, other than by its traced checks."""
        probes = np.outer([-1, 1], [1e-6, 1, 1e3, 1e9]).ravel()
        probes = probes if self._formulas and self._formulas.refusals else np.append(probes, 0)
        trials = {
            place: np.clip(
                np.rint(probes[abs(probes) != 1e-6]) if held.is_whole else probes, *held.range
            )
            for place, held in enumerate(self._alone.types)
            if place not in self._labels
        }
        refused = dict(zip(trials, self._alone.refused(list(trials.items())), strict=True))
        return [chain for place, chain in enumerate(self._chains) if refused.get(place, True)]

    def refusals(self) -> list[Chain]:
        """Chains that reject the rows on which the step's own checks raise."""
        chains = []
        for place, chain in enumerate(self._chains):
            if chain.source is not None and place not in self._labels:
                tried = [(place, floats([odd])) for odd in (math.nan, *INFINITIES)]
                refuses_gaps, *refuses = self._alone.refused(tried)
                ends = tuple(end for end, out in zip(INFINITIES, refuses, strict=True) if not out)
                chains.append(chain.then(Domain(not refuses_gaps, infinities=ends)))
        for term in self._formulas.refusals if self._formulas else ():
            if term.lost or not (reads := programs.columns_of(term.program)):
                continue
            own, chain = (
                Symbol(programs.value(reads[0]), np.dtype(float), "x"),
                self._input(reads[0]),
            )
            if term.program == terms.is_missing(own).program:
                chains.append(chain.then(replace(ANY_NUMBER, allows_missing=False)))
            elif term.program == terms.operation(np.isinf, own).program:
                chains.append(chain.then(Domain()))
            else:
                name = f"{self.name}'s check for {terms.plain_text(term)}"
                chains.append(self._combined(term, name).then(Domain(high=0.0)))
        return chains

    def _term(self, place: int) -> Symbol | None:
        return self._checked[place][0]

    @cached_property
    def _checked(self) -> list[tuple[Symbol | None, str]]:
        """Each output's formula if it gives the step's own values, and else why there is none."""
        if self._formulas is None:
            return [(None, self._why)] * len(self._expected)
        checked: list[tuple[Symbol | None, str]] = []
        for term, expected in zip(self._formulas.outputs, self._expected, strict=True):
            if term.lost:
                checked.append((None, term.lost))
            elif _agrees(
                _decoded(term, programs.run(term.program, self._rows)),
                expected,
                _rounding(term),
                self._blur(term),
            ):
                checked.append((term, ""))
            else:
                checked.append((None, "the formula that was found does not give its numbers"))
        return checked

    @cached_property
    def _rows(self) -> Floats:
        """The step's inputs as its formulas read them."""
        cells = enumerate(self._cells)
        return np.column_stack([self._lookup(i)(c) if i in self._labels else c for i, c in cells])

    def _blur(self, term: Symbol) -> Floats:
        """How far each row's value moves with the last digits of its powers and logarithms.

        Libraries differ in those, and a subtraction such as an annuity's can magnify them.
        """
        blur, values = np.zeros(len(self._rows)), programs.run(term.program, self._rows)
        unit = 2.0**-22 if _rounding(term) > ROUNDING else 2.0**-51
        for signs in product((1, -1), repeat=2) if programs.is_approximate(term.program) else ():
            turns, nudged = cycle(signs), list[programs.Instruction]()
            for one in term.program:
                nudged.append(one)
                if programs.is_approximate((one,)):
                    nudged += programs.apply(Op.MULTIPLY, programs.constant(1 + next(turns) * unit))
            moved = programs.run(tuple(nudged), self._rows)
            with np.errstate(invalid="ignore"):
                shift = np.where(differ(moved, values), np.abs(moved - values), 0.0)
            blur = np.maximum(blur, np.where(np.isnan(shift), np.inf, shift))
        return blur

    def _lookup(self, place: int, *, takes_unseen: bool = True) -> Lookup:
        *known, _ = self._labels[place]
        return Lookup.of_codes(known, float(len(known)) if takes_unseen else None, None)

    def _input(self, place: int, *, sees_labels: bool = False) -> Chain:
        chain = self._mixer.resolved(self._chains[place])
        if place not in self._labels:
            return chain.then(ANY_NUMBER)
        sees_labels |= self._formulas is None or self._formulas.reads_any_label
        return chain.then(self._lookup(place, takes_unseen=not sees_labels))

    def _combined(self, term: Symbol, name: str, cells: pd.Series | None = None) -> Chain:
        reads = programs.columns_of(term.program) or [0]

        def read(place: int) -> programs.Program:
            cell = programs.value(reads.index(place))
            is_float32 = series_of(self._given)(place).dtype == np.float32
            return programs.apply(Op.FLOAT32, cell) if is_float32 else cell

        inputs = tuple(map(self._input, reads))
        chain = Combined(name, inputs, with_reads(term.program, read), self.name, cells=cells).chain
        return chain.then(Labelled(tuple(map(as_level, term.labels)))) if term.labels else chain

    def _name_of(self, place: int, term: Symbol | None) -> str:
        names = getattr(self._output, "columns", None)
        if names is not None and isinstance(names[place], str):
            return str(names[place])
        if term is not None and len(text := terms.plain_text(term)) <= _LONGEST_NAME:
            return text
        return f"output {place + 1} of {self.name}"

    @cached_property
    def _alone(self) -> Preprocessing:
        given, series = self._given, series_of(self._given)
        types = tuple(HeldType.of(series(place)) for place in range(width_of(given)))
        labels = tuple(given.columns) if isinstance(given, pd.DataFrame) else None
        return Preprocessing((self._step,), labels, types, tuple(self._cells))

    def _table(self, place: int, read: int) -> Step | None:
        """For an output of one column that takes few values, such as a weight of evidence."""
        if self._expected[place].dtype == object:
            return None
        outlets = {read: [Outlet(place, Chain(read), None)]}
        with suppress(ModelError):
            return tabulate(self._alone, outlets, self._trials, {}, {read: self.name})[read][0][0]
        return None

    @cached_property
    def _trials(self) -> Any:
        return trials_for(self._alone, self._cells)

    def _untraced(self, place: int, reads: Sequence[int]) -> Chain:
        name, why = self._name_of(place, None), self._checked[place][1]
        if self._expected[place].dtype == object:
            raise ModelError(
                f"The pipeline step {self.name} mixes columns into the labels {name!r}, and cannot "
                f"be traced: {why}. Compute them as a column of the table before the pipeline."
            )
        runner = StepRunner(self._alone, {one: self._labels.get(one) for one in reads}, place)
        inputs = tuple(self._input(one, sees_labels=True) for one in reads)
        chain = Combined(name, inputs, (), self.name, (why, runner)).chain
        return chain if np.isinf(self._expected[place]).any() else chain.then(Domain())


class Mixer:
    """Turns the markers of probing into formulas or tables where a combined column needs them."""

    def __init__(self, sample: Any, levels: Sequence[Cells]) -> None:
        self._raw, self._levels = columns_of(sample), levels
        self._names = [str(one) for one in getattr(sample, "columns", ())]
        kinds = (series_of(sample)(place).dtype for place in range(len(self._raw)))
        self._is_narrow = any(kind.kind == "f" and is_narrow(kind) for kind in kinds)
        self._owners: dict[Step, Callable[[], Chain]] = {}

    def outputs(
        self, traced: TracedStep, probed: Sequence[Chain]
    ) -> tuple[list[Chain], list[Chain]]:
        """A step's chains, given each as probing would have it, and those that only reject."""
        needed = [bool(traced.mixes(place) or one.source) for place, one in enumerate(probed)]
        chains = list(probed)
        for place, chain in enumerate(probed):
            self._owners[chain.steps[-1]] = partial(traced.chain, place)
            if needed[place]:
                chains[place] = traced.chain(place)
            elif any(needed):
                chains[place] = traced.passed_on(place) or chain
        return chains, traced.refusals() if any(needed) else []

    def resolved(self, chain: Chain) -> Chain:
        for place, step in reversed(list(enumerate(chain.steps))):
            if isinstance(step, Probed):
                return self._owners[step]().then(*chain.steps[place + 1 :])
        return chain

    def labels(self, chain: Chain, cells: Cells) -> set[Any]:
        """Those in a sample of the chain's end, and all of a raw column's if it is unchanged."""
        labels = set(cells[~pd.isna(cells)]) - {UNSEEN_CELL}
        is_raw = chain.source is None and not differ(self._raw[chain.column], cells).any()
        return labels.union(self._levels[chain.column]) if is_raw else labels

    def name(self, chain: Chain) -> str:
        if chain.source is not None:
            return f"({chain.source.name})" if " " in chain.source.name else chain.source.name
        return self._names[chain.column] if self._names else f"x{chain.column}"

    def check(
        self, traced: TracedStep, chain: Chain, expected: Cells, term: Symbol, blur: Floats
    ) -> None:
        """From the raw columns on: the steps before may round otherwise than their formulas."""
        is_scored = np.ones(len(expected), bool)
        for one in raw_chains([chain]):
            if (cells := self._raw[one.column]).dtype == object:
                is_scored &= ~((cells == np.array(UNSEEN_CELL, object)) & one.rejects(cells))
        found, expected, blur = self._values(chain)[is_scored], expected[is_scored], blur[is_scored]
        is_rough = self._is_narrow or _rounding(term) > ROUNDING
        if _agrees(found, expected, ROUNDING, np.zeros_like(blur) if is_rough else blur):
            return
        if not (is_rough and _agrees(found, expected, 1e-3, blur)):
            raise ModelError(
                f"The formula traced through the pipeline step {traced.name} does not give its "
                f"{terms.plain_text(term)!r} from the raw columns. Compute that as a column of the "
                "table before the pipeline, with a `derive` rule in the action file."
            )
        warn(
            f"The pipeline step {traced.name} computes in float32, and its formula rounds "
            "otherwise. Plans are checked with the pipeline, but a proof can miss a plan within "
            "that rounding of a split. In float64 it would be exact."
        )

    def _values(self, chain: Chain) -> Cells:
        if (source := chain.source) is None:
            cells = self._raw[chain.column]
        else:
            inputs = np.column_stack([as_numbers(self._values(one)) for one in source.inputs])
            cells = (
                source.untraced[1](inputs)
                if source.untraced
                else programs.run(source.program, inputs)
            )
        for step in chain.steps:
            cells = step(cells)
        return cells


def _decoded(term: Symbol, values: Floats) -> Cells:
    return Labelled(tuple(map(as_level, term.labels)))(values) if term.labels else values


def _rounding(term: Symbol) -> float:
    return _FLOAT32_ROUNDING if any(one.op == Op.FLOAT32 for one in term.program) else ROUNDING


def _agrees(ours: Cells, theirs: Cells, rounding: float, blur: Floats) -> bool:
    if object in (ours.dtype, theirs.dtype):
        return not (differ(ours, theirs) & (blur == 0)).any()
    with np.errstate(invalid="ignore"):
        is_blurred = (np.abs(ours - theirs) <= 2 * blur) | np.isinf(blur)
    return bool((is_near(ours, theirs, rounding) | is_blurred).all())
