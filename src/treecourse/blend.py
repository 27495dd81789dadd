"""An average of several models' probabilities: a sum of rising curves, each of one score."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from treecourse.actions.computed import ComputedColumns
from treecourse.arrays import Bools, Floats, Ints, floats, ints, offsets
from treecourse.forest import Forest, Tally
from treecourse.trees import LEAF, Trees, join_trees

ROUNDING = 1e-6  # above what float32 probabilities, and their mean, can be off by


class Averager(Protocol):
    """The library's own arithmetic for the whole average."""

    def mean(self, rows: Floats) -> Floats: ...
    def accepts(self, rows: Floats) -> Bools: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class BlendPart(Forest):
    """One member. Its score is scaled to about the units of the average, and has no cutoff."""

    curve: Callable[[Floats], Floats]  # from the tally's own total to its share of the average
    knots: Floats  # ascending scores, from below the least possible to above the greatest
    heights: Floats  # its share of the average at each of them
    blur: float  # how far the library's rounding can move the score

    def flipped(self) -> "BlendPart":
        opposite = super().flipped()  # which nothing would pass, though a part has no cutoff
        opposite = replace(
            opposite, cutoff=-math.inf, tally=replace(opposite.tally, floor=-math.inf)
        )
        knots, heights = -self.knots[::-1], -self.heights[::-1]
        return replace(self, **fields_of(opposite), knots=knots, heights=heights)

    def steps(self) -> tuple[Floats, Floats]:
        """Knots and heights such that no score up to a knot has a share above that height."""
        return self.knots - self.blur, np.maximum.accumulate(self.heights)

    def totals(self, leaves: Ints) -> Floats:
        """[rows, 2] the tally's own and rival totals for these leaves, which settle its share."""
        tally, totals = self.tally, np.zeros((len(leaves), 2))
        kind = np.float32 if tally.in_float32 else np.float64
        sides = (tally.own, tally.own_start), (tally.rival, tally.rival_start)
        for total, (values, start) in zip(totals.T, sides, strict=True):
            total += start
            if values is not None:
                terms = np.column_stack([total, values[leaves]])
                total[:] = np.cumsum(terms, axis=1, dtype=kind)[:, -1]
        return totals


@dataclass(frozen=True, eq=False, kw_only=True)
class Blend(Forest):
    """Passes when its parts' shares add up to the cutoff.

    `trees`, `value` and `bias` are the parts' laid end to end. Their plain sum only guides the
    search: `score` is the average, and `verdict` decides.
    """

    parts: tuple[BlendPart, ...]
    verdict: Averager
    is_flipped: bool = False
    as_before: tuple[int, ...] = ()  # the columns that its parts read as they stood before the plan

    @classmethod
    def of(cls, parts: Sequence[BlendPart], verdict: Averager, cutoff: float) -> "Blend":
        tallies = [part.tally for part in parts]
        own = np.concatenate([tally.own for tally in tallies])
        rival = np.concatenate([0 * one.own if one.rival is None else one.rival for one in tallies])
        found = tuple(dict.fromkeys(one for part in parts for one in part.computed.over_raw))
        computed = ComputedColumns(max(part.computed.first for part in parts), found)
        return cls(
            join_trees([_trees_over(computed, part) for part in parts]),
            np.concatenate([part.value for part in parts]),
            sum(part.bias for part in parts),
            cutoff,
            Tally(own, 0.0, cutoff, rival),
            computed=computed,
            parts=tuple(parts),
            verdict=verdict,
        )

    def score(self, rows: Floats) -> Floats:
        return -self.verdict.mean(rows) if self.is_flipped else self.verdict.mean(rows)

    def passes(self, rows: Floats) -> Bools:
        can_score = self.computed.can_score(self.inputs(rows))
        return can_score & (self.verdict.accepts(rows) != self.is_flipped)

    def flipped(self) -> "Blend":
        parts = tuple(part.flipped() for part in self.parts)
        opposite = fields_of(super().flipped())
        return replace(self, **opposite, parts=parts, is_flipped=not self.is_flipped)

    @cached_property
    def slack(self) -> float:
        return ROUNDING

    @cached_property
    def magnitude(self) -> float:
        return max(super().magnitude, 1.0)

    @cached_property
    def least_passing(self) -> float:
        return self.cutoff - self.slack

    def split(self, leaves: Ints) -> list[Ints]:
        """[rows, trees] leaves of the blend, as each part numbers its own."""
        ends = offsets([part.n_trees for part in self.parts])
        pairs = pairwise(ends)
        return [leaves[:, first:end] - self.trees.start[first] for first, end in pairs]

    def identity(self) -> list[list[float]]:
        """What a fingerprint needs besides the trees and leaves: where each curve runs."""
        marks = []
        for part in self.parts:
            reach = np.maximum.reduceat(np.abs(part.tally.own), part.trees.start[:-1])
            totals = math.fsum([abs(part.tally.own_start), *reach]) * np.linspace(-1, 1, 41) ** 3
            shares = floats(part.curve(totals)).round(4) + 0.0  # alike on every machine
            marks.append([part.n_trees, part.tally.own_start, *shares.tolist()])
        return marks


def _trees_over(shared: ComputedColumns, part: BlendPart) -> Trees:
    if not part.computed:
        return part.trees
    added = (shared.first + shared.columns.index(one) for one in part.computed.over_raw)
    places = ints([*range(part.computed.first), *added, LEAF])
    return part.trees._replace(column=places[part.trees.column])


def fields_of(forest: Forest) -> dict[str, Any]:
    return {field.name: getattr(forest, field.name) for field in fields(Forest)}
