"""A forest's computed columns as derived variables of the search.

The kernel's variables take only finite numbers. So a gap stands as one number far out, and all
that lies beyond either end of the model's range as one number just outside it.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treecourse.actions import programs
from treecourse.actions.computed import Computed, ComputedColumns
from treecourse.actions.moves import Derived
from treecourse.actions.programs import Op, Program
from treecourse.arrays import LARGEST, Floats, floats, ints
from treecourse.columns import INFINITIES, Column
from treecourse.forest import Forest, Tally
from treecourse.models.float_boundaries import above, below
from treecourse.models.pipelines.folding import Pieces, reroute
from treecourse.search.query import Windows
from treecourse.trees import LEAF, Trees, make_trees

FAR = 1e300  # a number further out is routed like this one
_GAP = 2 * FAR


class Coding(NamedTuple):
    """Where a computed column stands in the kernel's rows, and the numbers that stand for it."""

    column: int
    low: float
    high: float
    gap: float

    def of(self, value: float) -> float:
        return self.gap if np.isnan(value) else min(max(value, self.low), self.high)


class ComputedVariables:
    """They follow the action space's `n_columns` columns, each once however many forests use it."""

    def __init__(self, forests: Sequence[Forest], n_columns: int) -> None:
        self._n_columns = n_columns
        found = list(dict.fromkeys(one for f in forests for one in f.computed.over_raw))
        self._place = {one: place for place, one in enumerate(found, n_columns)}
        self._gaps = {one: self._gap_of(one, forests) for one in found}
        self.derived = [self._derived(one) for one in found if one.program]
        self._codings = {one: self._coded(one, programs.value(0)) for one in found}
        # [3, computed columns] the numbers that stand for what cannot be scored, else NaN
        self.unscorable = floats([self._unscorable(one) for one in found]).reshape(-1, 3).T

    def __len__(self) -> int:
        return len(self._place)

    def coding(self, one: Computed) -> Coding:
        return Coding(self._place[one], *_ends(one.column), self._gaps[one])

    def rows(self, rows: Floats) -> Floats:
        codings = self._codings.items()
        added = [programs.run(coding, one.run(rows)[:, None]) for one, coding in codings]
        return floats(np.column_stack([rows, *added])) if added else rows

    def windows(self, windows: Windows) -> Windows:
        if not self:
            return windows
        shape = len(windows.low), len(self)
        pairs = zip(windows, (-_GAP, _GAP, True), strict=True)
        return Windows(*(np.hstack([own, np.full(shape, added)]) for own, added in pairs))

    def special(self, special: Floats) -> Floats:
        """[codes, columns] the space's special values, which no plan may set, and these."""
        added = np.sort(self.unscorable, axis=0)
        added = added[~np.isnan(added).all(axis=1)]
        both = np.full((max(len(special), len(added)), self._n_columns + added.shape[1]), np.nan)
        both[: len(special), : self._n_columns] = special
        both[: len(added), self._n_columns :] = added
        return both

    def trees(self, forest: Forest) -> Trees:
        """The forest's trees over these variables. Every node keeps its number."""
        own, trees = forest.computed, forest.trees
        if not own:
            return trees
        changes = (
            (nodes, _with_gap_at(self._gaps[one]))
            for place, one in enumerate(own.over_raw, own.first)
            if one.column.allows_missing and len(nodes := np.flatnonzero(trees.column == place))
        )
        places = ints([*range(own.first), *(self._place[one] for one in own.over_raw), LEAF])
        return reroute(trees, changes)._replace(column=places[trees.column])

    @staticmethod
    def _gap_of(one: Computed, forests: Sequence[Forest]) -> float:
        """On the side to which most splits send a gap, since those then keep their single cut."""
        lead = 0
        for forest in forests:
            if one in forest.computed.over_raw:
                place = forest.computed.first + forest.computed.over_raw.index(one)
                sides = forest.trees.missing_left[forest.trees.column == place]
                lead += 2 * int(sides.sum()) - len(sides)
        return -_GAP if lead > 0 else _GAP

    def _coded(self, one: Computed, value: Program) -> Program:
        clipped = programs.clip(value, *map(programs.constant, _ends(one.column)))
        return programs.apply(Op.FILL, clipped, programs.constant(self._gaps[one]))

    def _derived(self, one: Computed) -> Derived:
        formula = self._coded(one, one.program)
        codes = tuple(code for code in self._unscorable(one) if not np.isnan(code))
        plain = Computed(Column(one.column.name, infinities=INFINITIES), formula)
        feature = replace(plain.feature(self._place[one]), special_levels=codes)
        return Derived(feature, formula, one.column.name)

    def _unscorable(self, one: Computed) -> list[float]:
        codes = [*_ends(one.column), self._gaps[one]]
        return np.where(one.can_score(floats([*INFINITIES, np.nan])), np.nan, codes).tolist()


def _ends(column: Column) -> tuple[float, float]:
    return max(float(below(column.low)), -FAR), min(float(above(column.high)), FAR)


def _with_gap_at(gap: float) -> Pieces:
    edge = FAR if gap > 0 else float(below(-FAR))

    def decoded(values: Floats) -> Floats:
        return np.where((values > edge) == (gap > 0), np.nan, values)

    return Pieces(decoded, floats([-LARGEST, float(above(edge))]), floats([edge, LARGEST]))


def unscorable_forests(forests: Sequence[Forest]) -> list[Forest]:
    """A forest that passes the rows on which a model would raise, if there can be any."""
    owners = [forest.computed for forest in forests]
    found = dict.fromkeys(own.over_raw[place] for own in owners for place in own.restricted)
    if not (restricted := [one for one in found if one.program]):
        return []
    fails = programs.negation(programs.fold(Op.MIN, [one.test for one in restricted]))
    first, value = max(own.first for own in owners), floats([0, 0, 1])
    computed = Computed(Column("unscorable", infinities=INFINITIES), fails)
    nodes = [first, LEAF, LEAF], [1, 1, 2], [2, 1, 2], [True] * 3
    stump, tally = make_trees([0, 3], *nodes, [0, 1, 1, 1], [0.5]), Tally(value, 0.0, 0.5)
    return [Forest(stump, value, 0.0, 0.5, tally, computed=ComputedColumns(first, (computed,)))]
