"""Columns that a decision works out for itself, such as a ratio made inside a pipeline.

Nobody supplies them, and rows never hold them: a forest computes its own from each row that it is
given. Unlike an action file's derived feature, each is always just its program's value.
"""

import hashlib
import json
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from treecourse.actions import programs
from treecourse.actions.features import Feature
from treecourse.actions.programs import Op, Program
from treecourse.actions.spec import FeatureSpec
from treecourse.arrays import LARGEST, Bools, Floats, Ints, ints
from treecourse.columns import INFINITIES, Column


@dataclass(frozen=True, eq=False)
class Untraced:
    """Values that only running a step gives. No plan may change what they are made of."""

    why: str  # it has no formula
    function: Callable[[Floats], Floats]  # of [rows, inputs]
    inputs: tuple["Computed", ...]  # over raw columns

    def __call__(self, rows: Floats) -> Floats:
        return self.function(np.column_stack([one.run(rows) for one in self.inputs]))


@dataclass(frozen=True)
class Computed:
    column: Column  # its name, and the values that the model can score
    program: Program  # empty while it is known only as `untraced`
    step: str = ""  # of a pipeline, if one makes it
    untraced: Untraced | None = None
    _infinities: tuple[float, ...] = field(init=False, repr=False)  # a Column does not compare them

    def __post_init__(self) -> None:
        object.__setattr__(self, "_infinities", self.column.infinities)
        # Tuples take NaN to be equal only to the very same object.
        steps = (s._replace(number=math.nan) if math.isnan(s.number) else s for s in self.program)
        object.__setattr__(self, "program", tuple(steps))

    def run(self, rows: Floats) -> Floats:
        if self.program or self.untraced is None:
            return programs.run(self.program, rows)
        return self.untraced(rows)

    @property
    def reads(self) -> list[int]:
        if self.program or self.untraced is None:
            return programs.columns_of(self.program)
        return sorted({column for one in self.untraced.inputs for column in one.reads})

    def can_score(self, values: Floats) -> Bools:
        column = self.column
        within = (values >= max(column.low, -LARGEST)) & (values <= min(column.high, LARGEST))
        for infinity in column.infinities:
            within |= values == infinity
        return within | np.isnan(values) if column.allows_missing else within

    @property
    def test(self) -> Program:
        """`can_score` as a program."""
        column, own, number = self.column, self.program, programs.constant
        ends = max(column.low, -LARGEST), min(column.high, LARGEST)
        low, high = (end * np.inf if end * np.inf in column.infinities else end for end in ends)
        if column.allows_missing:
            own = programs.apply(Op.FILL, own, number(min(max(low, 0.0), high)))
        sides = ((number(low), own), (own, number(high)))
        return programs.fold(Op.MIN, [programs.apply(Op.AT_MOST, *side) for side in sides])

    @property
    def can_always_score(self) -> bool:
        return bool(self.can_score(np.array([np.nan, *INFINITIES, -LARGEST, LARGEST])).all())

    def complaint(self, value: float) -> str:
        """Why a row on which it takes this value cannot be scored."""
        shown = "a missing value" if np.isnan(value) else f"{value:.15g}"
        return f"{self.column.name!r} comes to {shown}, on which the pipeline raises an error."

    def feature(self, index: int) -> Feature:
        """For code that treats it like any other column. It has no spread, as it costs nothing."""
        return Feature(index, self.column, FeatureSpec(), "fixed", (), np.empty(0))


@dataclass(frozen=True)
class ComputedColumns:
    """In trees and programs, `first + k` stands for `columns[k]`, and less for a raw column."""

    first: int = 0
    columns: tuple[Computed, ...] = ()

    def __len__(self) -> int:
        return len(self.columns)

    @cached_property
    def over_raw(self) -> tuple[Computed, ...]:
        """The same columns, with programs that read only raw ones."""
        done: list[Computed] = []

        def read(column: int) -> Program:
            is_raw = column < self.first
            return programs.value(column) if is_raw else done[column - self.first].program

        for one in self.columns:
            done.append(replace(one, program=with_reads(one.program, read)))
        return tuple(done)

    @cached_property
    def sources(self) -> tuple[list[int], ...]:
        """The raw columns that each is made of."""
        return tuple(one.reads for one in self.over_raw)

    @cached_property
    def line_of(self) -> Ints:
        """Each one's line in a ledger. The members of an average may each have their version."""
        keys = [(one.column.name, *one.reads) for one in self.over_raw]
        lines = {key: line for line, key in enumerate(dict.fromkeys(keys))}
        return ints([lines[key] for key in keys])

    @cached_property
    def lines(self) -> "ComputedColumns":
        """The first column of each line, under a name of its own."""
        firsts, counts = list[Computed](), Counter[str]()
        for place in np.unique(self.line_of, return_index=True)[1]:
            one = self.over_raw[place]
            counts[name := one.column.name] += 1
            name += f" ({counts[name]})" * (counts[name] > 1)
            firsts.append(replace(one, column=replace(one.column, name=name)))
        return ComputedColumns(self.first, tuple(firsts))

    def as_lines(self, columns: Ints, first: int) -> Ints:
        """Column numbers in which `lines` take the place of the computed ones, from `first`."""
        if not self.columns:
            return columns
        lines = first + self.line_of[np.maximum(columns - self.first, 0)]
        return np.where(columns >= self.first, lines, columns)

    def values(self, rows: Floats) -> Floats:
        """[rows, computed columns]"""
        return self.inputs(rows)[:, self.first :] if self.columns else rows[:, :0]

    def by_name(self, row: Floats) -> dict[str, float]:
        names = (one.column.name for one in self.columns)
        return dict(zip(names, self.values(row[None])[0].tolist(), strict=True))

    def inputs(self, rows: Floats) -> Floats:
        """The rows as the trees read them."""
        if not self.columns:
            return rows
        inputs = np.empty((len(rows), self.first + len(self)))
        inputs[:, : self.first] = rows[:, : self.first]
        for place, one in enumerate(self.columns, self.first):
            inputs[:, place] = one.run(inputs)
        return inputs

    @cached_property
    def restricted(self) -> list[int]:
        """The places of those that can take a value on which the model would raise."""
        return [place for place, one in enumerate(self.columns) if not one.can_always_score]

    def can_score(self, inputs: Floats) -> Bools:
        fine = np.ones(len(inputs), bool)
        for place in self.restricted:
            fine &= self.columns[place].can_score(inputs[:, self.first + place])
        return fine

    def starting_at(self, first: int) -> "ComputedColumns":
        """The same columns after more raw ones. Trees follow with `renumbered`."""
        return ComputedColumns(first, self.over_raw)

    def digest(self) -> bytes:
        digest = hashlib.sha256()
        for one in self.columns:
            program = () if one.untraced else one.program  # an action file may have given it
            steps = [(int(op), column, number + 0.0) for op, column, number, _ in program]
            tables = (step.table for step in program if step.table is not None)
            entries = [(own.keys.tolist(), own.values.tolist(), own.sizes) for own in tables]
            digest.update(json.dumps([self.first, one.column.identity(), steps, entries]).encode())
        return digest.digest()

    def renumbered(self, columns: Ints, first: int) -> Ints:
        """Column numbers in which the computed ones start at another place."""
        if not self.columns:
            return columns
        return np.where(columns >= self.first, columns + (first - self.first), columns)


NONE_COMPUTED = ComputedColumns()


def with_reads(program: Program, read: Callable[[int], Program]) -> Program:
    """The program with `read(column)` in place of each cell that it reads."""
    replaced: list[programs.Instruction] = []
    for one in program:
        if one.op == Op.EQUALS:
            replaced += programs.apply(Op.SAME, read(one.column), programs.constant(one.number))
        else:
            replaced += read(one.column) if one.op in (Op.COLUMN, Op.VALUE) else (one,)
    return tuple(replaced)
