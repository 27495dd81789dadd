"""From the combined columns of a model's chains to programs over the decision's raw columns."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from treecourse.actions import programs
from treecourse.actions.computed import Computed, ComputedColumns, Untraced, with_reads
from treecourse.actions.programs import Op, Program, apply, constant
from treecourse.arrays import LARGEST, Bools, Floats, floats
from treecourse.columns import Column
from treecourse.errors import ModelError
from treecourse.models.float_boundaries import above, last_holding
from treecourse.models.pipelines.folding import Pieces, pieces_between, pieces_of
from treecourse.models.pipelines.raw_columns import combined_column
from treecourse.models.pipelines.steps import Blank, Chain, Combined, Curve, Fill, Step, descended
from treecourse.models.pipelines.symbolic.formulas import traced
from treecourse.models.pipelines.symbolic.terms import MAX_INSTRUCTIONS, Symbol


def computed_columns(
    chains: Sequence[Chain], unread: Sequence[Chain], columns: Sequence[Column]
) -> tuple[ComputedColumns, list[Chain]]:
    """The columns that the chains combine, and `chains` with those as columns of their own.

    One that only feeds others, and cannot make the pipeline raise, just becomes part of those.
    """
    users: dict[Combined, list[Chain]] = {}
    for chain in descended([*chains, *unread]):
        if chain.source is not None:
            users.setdefault(chain.source, []).append(chain)
    made: dict[Combined, Computed] = {}
    for source, own in users.items():  # each after those that it reads
        inputs = tuple(_end_of(one, made, columns, source) for one in source.inputs)
        made[source] = _combined(source, combined_column(source.name, own), inputs)
    read, known, kept = {chain.source for chain in chains}, list(columns), {}
    for source, one in made.items():
        if source in read or not one.can_always_score:
            known.append(replace(one.column, name=_unused(source.name, known)))
            kept[source] = replace(one, column=known[-1])
    places = {source: place for place, source in enumerate(kept, len(columns))}
    placed = [
        Chain(places[one.source], (*_as_in_numpy(kept[one.source]), *one.steps))
        if one.source
        else one
        for one in chains
    ]
    return ComputedColumns(len(columns), tuple(kept.values())), placed


def _as_in_numpy(computed: Computed) -> tuple[Step, ...]:
    """A step from a program's last logarithm or exponential to NumPy's, for trees in float64.

    The two can differ in the last digit, and such trees may cut at exactly a value of their data.
    """
    op = computed.program[-1].op if computed.program else Op.CONSTANT
    if not Op.LOG <= op <= Op.EXPM1 or computed.column.high < LARGEST:
        return ()
    return (Curve(partial(_numpy_value, op)),)


def _numpy_value(op: Op, values: Floats) -> Floats:
    """NumPy's result for the least operand that gives each of our own."""
    program = apply(op, programs.value(0))

    def is_short(operands: Floats) -> Bools:
        ours = programs.run(program, operands.reshape(-1, 1)).reshape(operands.shape)
        return ~(ours >= values[:, None])

    ends = (np.full(len(values), end) for end in (-LARGEST, LARGEST))
    theirs = getattr(np, op.name.lower())(above(last_holding(is_short, *ends)))
    return np.where(np.isclose(theirs, values, rtol=1e-9, atol=0), theirs, values)


def _end_of(
    chain: Chain, made: dict[Combined, Computed], columns: Sequence[Column], source: Combined
) -> Computed:
    if chain.source is None:
        start = Computed(columns[chain.column], programs.value(chain.column))
    else:
        start = made[chain.source]
    if program := _program_of(chain, start.column):
        return _combined(Combined(source.name, (), program), start.column, (start,))
    why = f"it reads {start.column.name!r} after a step without a formula, as a quantile transform"
    function = partial(_of_one, chain, start.column)
    return Computed(start.column, (), source.step, Untraced(why, function, (start,)))


def _of_one(chain: Chain, column: Column, inputs: Floats) -> Floats:
    return (pieces_of(chain, column).function if column.is_text else chain)(inputs[:, 0])


def _combined(source: Combined, column: Column, inputs: tuple[Computed, ...]) -> Computed:
    if source.untraced is not None:
        return Computed(column, (), source.step, Untraced(*source.untraced, inputs))
    if (first := next((one for one in inputs if one.untraced), None)) and first.untraced:
        function = partial(programs.run, source.program)
        return Computed(column, (), first.step, Untraced(first.untraced.why, function, inputs))
    if sum(len(inputs[one.column].program) if one.column >= 0 else 1 for one in source.program) > (
        MAX_INSTRUCTIONS
    ):
        raise ModelError(
            f"The formula for {source.name!r} has more than the limit of {MAX_INSTRUCTIONS:,} "
            "operations."
        )
    return Computed(column, with_reads(source.program, lambda i: inputs[i].program), source.step)


def _unused(name: str, columns: Sequence[Column]) -> str:
    """A step may give a new value under an old name."""
    taken = {column.name for column in columns}
    later = (f"{name} (computed{f' {n}' * (n > 1)})" for n in range(1, len(taken) + 2))
    return next(one for one in (name, *later) if one not in taken)


def _program_of(chain: Chain, column: Column) -> Program:
    """What the chain's steps make of column 0. Empty if one of them has no formula."""
    program = programs.value(0)
    if chain.is_plain:
        return program
    is_stepped = column.is_text or not all(
        isinstance(s, Curve) or s.is_identity for s in chain.steps
    )
    if is_stepped and (table := _as_table(pieces_of(chain, column), program)) is not None:
        return table
    for step in chain.steps:
        if (after := _after(step, program)) is None:
            return ()
        program = after
    return program


def _after(step: Step, operand: Program) -> Program | None:
    if step.is_identity:
        return operand
    if isinstance(step, Curve):
        return traced(step.function, Symbol(operand, np.dtype(float), "x")).program or None
    if isinstance(step, Blank):
        from_low = apply(Op.AT_MOST, constant(step.low), operand)
        within = apply(Op.MIN, from_low, apply(Op.AT_MOST, operand, constant(step.high)))
        return apply(Op.WHERE, within, constant(math.nan), operand)
    if isinstance(step, Fill) and not isinstance(step.value, str):
        if step.marks_missing:
            return apply(Op.FILL, operand, constant(step.value))
        is_gap = apply(Op.SAME, operand, constant(step.marker))
        return apply(Op.WHERE, is_gap, constant(step.value), operand)
    if isinstance(step, Fill) or not len(step.edges):
        return None
    return _as_table(pieces_between(Chain(0, (step,)), step.edges, -LARGEST, LARGEST), operand)


def _as_table(pieces: Pieces, operand: Program) -> Program | None:
    """None unless the function is level on every piece."""
    values: Floats = pieces.function(pieces.last)
    if not np.array_equal(pieces.function(pieces.first), values, equal_nan=True):
        return None
    at_gap = float(pieces.function(floats([math.nan]))[0])
    return programs.bands(operand, pieces.last[:-1], values, at_gap)
