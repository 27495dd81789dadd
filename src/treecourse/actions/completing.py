"""Working out the derived columns that a table or a row leaves out."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from treecourse.actions import programs
from treecourse.actions.computed import ComputedColumns
from treecourse.actions.moves import Derived
from treecourse.actions.space import ActionSpace
from treecourse.arrays import Floats
from treecourse.columns import Column
from treecourse.errors import DataError
from treecourse.tables.frames import Row
from treecourse.tables.names import find_columns
from treecourse.tables.schema import Encoded, Schema

_MOST_LAYOUTS = 64


class CompletingSchema(Schema):
    """It also finds the rows on which a decision's `computed` columns cannot be scored."""

    def __init__(
        self,
        columns: Sequence[Column],
        derived: Sequence[Derived],
        special: Floats,
        computed: Sequence[ComputedColumns] = (),
    ) -> None:
        super().__init__(columns)
        self._derived = tuple(one for one in derived if not one.carries_on)
        self._special, self._computed = special, tuple(computed)
        self.optional = frozenset(one.feature.name for one in self._derived)
        self._left_out: dict[tuple[Hashable, ...], list[Derived]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return CompletingSchema, (self.columns, self._derived, self._special, self._computed)

    def frame(self, table: Any, what: str = "the applicants") -> pd.DataFrame:
        frame = super().frame(table, what)
        if not (absent := self._absent(frame.columns.tolist(), what)):
            return frame
        values = self._values(absent, self._without(absent).encode(frame, what).values)
        frame = frame.copy(deep=False)
        for index in sorted(one.feature.index for one in absent):
            place = self._place_for(index, frame.columns.tolist(), what)
            frame.insert(place, self.names[index], values[:, index])
        return frame

    def row(self, row: Any, what: str = "the row") -> Row:
        row = super().row(row, what)
        if isinstance(row, pd.DataFrame):
            return self.frame(row, what)
        if isinstance(row, np.ndarray) or not (absent := self._absent(list(row.keys()), what)):
            return row
        values = self._values(absent, self._without(absent).encode_row(row, what)[None])[0]
        labels, cells = list(row.keys()), [cell for _, cell in row.items()]
        for index in sorted(one.feature.index for one in absent):
            place = self._place_for(index, labels, what)
            labels.insert(place, self.names[index])
            cells.insert(place, float(values[index]))
        if isinstance(row, Mapping):
            return dict(zip(labels, cells, strict=True))
        return pd.Series(cells, labels, float if row.dtype.kind in "iuf" else object, row.name)

    def encode(self, table: Any, what: str = "the applicants") -> Encoded:
        values, errors = super().encode(table, what)
        return Encoded(values, dict(sorted((self._unscorable(values) | errors).items())))

    def encode_row(self, row: Any, what: str = "the row") -> Floats:
        values = super().encode_row(row, what)
        if errors := self._unscorable(values[None]):
            raise DataError(errors[0])
        return values

    def _absent(self, labels: list[Hashable], what: str) -> list[Derived]:
        key = tuple(labels)
        if (absent := self._left_out.get(key)) is None:
            places = find_columns(self.names, labels, what)
            absent = [one for one in self._derived if places[one.feature.index] is None]
            absent = [] if key == tuple(range(len(self))) else absent  # it goes by position
            if len(self._left_out) < _MOST_LAYOUTS:
                self._left_out[key] = absent
        return absent

    def _without(self, absent: Sequence[Derived]) -> Schema:
        return Schema(
            np.delete(np.array(self.columns), [one.feature.index for one in absent]).tolist()
        )

    def _values(self, absent: Sequence[Derived], given: Floats) -> Floats:
        """A formula gives a gap where a quantity that it needs is missing or special."""
        values = np.full((len(given), len(self)), np.nan)
        values[:, np.delete(np.arange(len(self)), [one.feature.index for one in absent])] = given
        for one in absent:
            applies = programs.applies(one.formula, values, self._special)
            found = programs.run(one.formula, values, special=self._special)
            values[:, one.feature.index] = np.where(applies, found, np.nan)
        return values

    def _place_for(self, index: int, labels: list[Hashable], what: str) -> int:
        """After the column before it, since some models insist on their order."""
        places = find_columns(self.names, labels, what)
        if index and (before := places[index - 1]) is not None:
            return before + 1
        return min((place for place in places if place is not None), default=0)

    def _unscorable(self, rows: Floats) -> dict[int, str]:
        errors: dict[int, str] = {}
        for computed in self._computed:
            values = computed.values(rows)
            for place in computed.restricted:
                one, own = computed.columns[place], values[:, place]
                for row in np.flatnonzero(~one.can_score(own)).tolist():
                    errors.setdefault(row, one.complaint(own[row]))
        return errors


def completing(space: ActionSpace, computed: Iterable[ComputedColumns] = ()) -> ActionSpace:
    """The space with a schema that does so, if there is anything to do."""
    restricted = [one for one in dict.fromkeys(computed) if one.restricted]
    if isinstance(space.schema, CompletingSchema) or not (space.derived or restricted):
        return space
    schema = CompletingSchema(space.schema.columns, space.derived, space.limits.special, restricted)
    return replace(space, schema=schema)
