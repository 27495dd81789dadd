"""A model in one flat form: score = bias + one leaf value per tree, higher being better."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from treecourse.actions.computed import NONE_COMPUTED, ComputedColumns
from treecourse.arrays import Bools, Floats, floats, ints
from treecourse.trees import LEAF, Trees, sum_leaves


@dataclass(frozen=True, eq=False)
class Tally:
    """The library's own arithmetic and tie rule, which settle a row at the cutoff.

    Two totals grow leaf by leaf in tree order, and the row passes when
    `own / divisor - rival / divisor >= floor`. A booster has no rival. A forest that compares two
    class averages, or a multiclass model, has one.
    """

    own: Floats  # [nodes]
    own_start: float
    floor: float  # a strict comparison is the next float up
    rival: Floats | None = None  # [nodes]
    rival_start: float = 0.0
    divisor: float = 1.0
    in_float32: bool = False


@dataclass(frozen=True)
class Offset:
    """A part of the score that each row brings in a column. No plan changes that column."""

    column: int
    in_float32: bool
    is_first: bool  # the library adds the leaves to it; otherwise it adds it to their sum
    tally_per_score: float
    sign: float = 1.0

    def of(self, rows: Floats) -> Floats:
        values = rows[:, self.column]
        return self.sign * floats(values.astype(np.float32) if self.in_float32 else values)

    def times(self, sign: float) -> "Offset":
        return replace(self, sign=sign * self.sign)


@dataclass(frozen=True, eq=False)
class Forest:
    """One score that a row must lift to the cutoff.

    `tally` decides. `value`, `bias` and `cutoff` say the same in float64, up to `slack`.
    """

    trees: Trees
    value: Floats  # [nodes] a leaf's part of the score; 0 at splits
    bias: float
    cutoff: float  # infinite when no row, or every row, passes
    tally: Tally
    offset: Offset | None = None  # on top of `bias`; `slack` and `magnitude` leave it out
    computed: ComputedColumns = NONE_COMPUTED  # what the trees read besides the raw columns

    @property
    def n_trees(self) -> int:
        return len(self.trees.start) - 1

    @cached_property
    def columns_read(self) -> frozenset[int]:
        """The raw columns that some split reads, itself or through a computed one."""
        behind = dict(enumerate(self.computed.sources, self.computed.first))
        split = np.unique(self.trees.column[self.trees.column != LEAF]).tolist()
        return frozenset(raw for column in split for raw in behind.get(column, [column]))

    def inputs(self, rows: Floats) -> Floats:
        """The rows as `trees` read them."""
        return self.computed.inputs(rows)

    def with_raw_columns(self, count: int) -> "Forest":
        """The same forest with its computed columns numbered from `count`, to add more."""
        column = ints(self.computed.renumbered(self.trees.column, count))
        trees, computed = self.trees._replace(column=column), self.computed.starting_at(count)
        return replace(self, trees=trees, computed=computed)

    def score(self, rows: Floats) -> Floats:
        return sum_leaves(self.trees, self.inputs(rows), self.value, self.bias + self.offsets(rows))

    def offsets(self, rows: Floats) -> Floats | float:
        return 0.0 if self.offset is None else self.offset.of(rows)

    def starts(self, rows: Floats) -> tuple[Floats | float, Floats | float]:
        """Where the tally's two totals start. To add an offset last is to subtract a rival."""
        own, rival, offset = self.tally.own_start, self.tally.rival_start, self.offset
        if offset is None:
            return own, rival
        amounts = offset.of(rows) * offset.tally_per_score
        return (own + amounts, rival) if offset.is_first else (own, rival - amounts)

    def passes(self, rows: Floats) -> Bools:
        """Never where a computed column takes a value that the model cannot score."""
        inputs = self.inputs(rows)
        passes = self._reaches_floor(inputs)
        return passes & self.computed.can_score(inputs) if self.computed else passes

    def _reaches_floor(self, rows: Floats) -> Bools:
        tally, (own_start, rival_start) = self.tally, self.starts(rows)
        own = sum_leaves(self.trees, rows, tally.own, own_start, tally.in_float32)
        if tally.rival is None:
            return own / tally.divisor - rival_start / tally.divisor >= tally.floor
        rival = sum_leaves(self.trees, rows, tally.rival, rival_start, tally.in_float32)
        return own / tally.divisor - rival / tally.divisor >= tally.floor

    def flipped(self) -> "Forest":
        """The forest that passes exactly the rows that this one fails."""
        tally = self.tally
        opposite = replace(
            tally,
            own=-tally.own,
            own_start=-tally.own_start,
            rival=None if tally.rival is None else -tally.rival,
            rival_start=-tally.rival_start,
            floor=math.nextafter(-tally.floor, math.inf),
        )
        offset = self.offset and self.offset.times(-1.0)
        negated = -self.value, -self.bias, -self.cutoff
        return Forest(self.trees, *negated, opposite, offset, computed=self.computed)

    @cached_property
    def slack(self) -> float:
        """A bound on how far rounding can move the tally's verdict from `score >= cutoff`."""
        tally = self.tally
        unit = 2.0**-24 if tally.in_float32 else 2.0**-53
        error = 0.0
        for values, start in ((tally.own, tally.own_start), (tally.rival, tally.rival_start)):
            if values is not None and self.n_trees:
                # Each addition is off by at most one unit of the partial sum that it gives.
                leaves = np.where(self.trees.column == LEAF, np.abs(values), 0.0)
                largest = np.maximum.reduceat(leaves, self.trees.start[:-1])
                error += unit * float((abs(start) + np.cumsum(largest)).sum()) / tally.divisor
        # The last term covers the search's own float64 sums.
        return 1.01 * error + 1e-10 * self.magnitude

    @property
    def slack_per_offset(self) -> float:
        """How much `slack` grows with the size of an offset, which is in every partial sum."""
        unit = 2.0**-24 if self.tally.in_float32 else 2.0**-53
        return 1.01 * unit * self.n_trees + 1e-10

    @cached_property
    def magnitude(self) -> float:
        """A bound on the size of any partial score."""
        if not self.n_trees:
            return abs(self.bias)
        largest = np.maximum.reduceat(np.abs(self.value), self.trees.start[:-1])
        return abs(self.bias) + float(largest.sum())

    @cached_property
    def least_passing(self) -> float:
        """A score below which no row passes.

        Votes add without rounding, so there it is the first winning count. That spares the
        search from visiting every tie.
        """
        votes = self._votes()
        if votes is None:
            return self.cutoff - self.slack
        sign, tally = votes, self.tally
        count = np.arange(self.n_trees + 1.0)
        rival = 0.0 if tally.rival is None else sign * (self.n_trees - count)
        passing = sign * count / tally.divisor - rival / tally.divisor >= tally.floor
        return float((sign * count / tally.divisor)[passing].min(initial=np.inf)) - self.slack

    def _votes(self) -> float | None:
        """1 (or -1 when flipped) if the score is the plain share of trees that vote yes."""
        tally, leaves = self.tally, self.trees.column == LEAF
        own = tally.own[leaves]
        if self.bias or self.offset or tally.own_start or tally.rival_start:
            return None
        for sign in (1.0, -1.0):
            if (
                np.isin(own, (0.0, sign)).all()
                and (tally.rival is None or np.array_equal(tally.rival[leaves], sign - own))
                and np.allclose(self.value[leaves], own / tally.divisor, rtol=1e-14, atol=0)
            ):
                return sign
        return None
