"""A policy as ordinary forests, so that the search and what builds on it need not know of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from treecourse.actions import programs
from treecourse.actions.computed import Computed, ComputedColumns, with_reads
from treecourse.actions.programs import Op, Program, apply, constant, negation
from treecourse.arrays import Bools, Floats, Longs, floats, ints, offsets
from treecourse.blend import Blend, BlendPart, fields_of
from treecourse.columns import INFINITIES, Column
from treecourse.errors import PolicyError
from treecourse.forest import Forest, Tally
from treecourse.models.float_boundaries import as_float32, last_holding
from treecourse.models.options import LARGEST_OFFSET
from treecourse.models.policy.bound import BoundPolicy
from treecourse.trees import LEAF, Trees, join_trees, make_trees

# Far beyond any score's lead, so that of all the forests this is the worst just where it fails.
_KNOCK_OUT = 2.0**20


def knock_out_forest(policy: BoundPolicy) -> Forest:
    """A stump for each knock-out. It passes the rows that clear them all."""
    first = len(policy.columns)
    computed = [
        _column(knock_out.spec.when, negation(knock_out.condition.fails))
        for knock_out in policy.knock_outs
    ]
    trees = join_trees([_ladder(first + place, 2) for place in range(len(computed))])
    leaves = floats([0.0, 0.0, -2 * _KNOCK_OUT] * len(computed))
    tally = Tally(leaves, _KNOCK_OUT, 0.0)
    columns = ComputedColumns(first, tuple(computed))
    return Forest(trees, leaves, _KNOCK_OUT, 0.0, tally, computed=columns)


def with_segments(policy: BoundPolicy, forests: Sequence[Forest]) -> Forest:
    """One forest in place of a model's forest at each segment's cutoff and at the general one.

    A last tree subtracts the least total that passes where the row belongs. The sign of a
    difference is never rounded, so that is the library's own verdict, bit for bit.
    """
    forest, first = forests[0], len(policy.columns)
    if blends := [one for one in forests if isinstance(one, Blend)]:
        return _blend_with_segments(policy, blends)
    if not all(map(_has_one_total, forests)):
        raise PolicyError(
            f"In {policy.file.source}, [[cutoffs]]: cutoffs by segment cannot be searched exactly "
            "with this model, since it compares several scores, or adds an offset "
            "last. A random forest only needs a general `cutoff`, unless it has scores='refined'. "
            "Otherwise, make one explainer for each segment."
        )
    totals, ranks = np.unique(list(map(_least_total, forests)), return_inverse=True)
    if len(totals) == 1:
        return forest
    forest = forest.with_raw_columns(first)
    earlier = forest.computed.columns
    columns = ComputedColumns(first, (*earlier, _rank_in_force(policy, ranks)))
    ladder = _ladder(first + len(earlier), len(totals))
    # A cutoff that no score can reach, or that every score does, is drawn in to stay finite.
    reach = 2 * (forest.magnitude + LARGEST_OFFSET * (forest.offset is not None)) + 1
    cutoffs = np.empty(len(totals))
    cutoffs[ranks] = np.clip([one.cutoff for one in forests], -reach, reach)
    own_total = np.append(forest.tally.own, _at_leaves(ladder, -totals))
    return replace(
        forest,
        trees=join_trees([forest.trees, ladder]),
        value=np.append(forest.value, _at_leaves(ladder, -cutoffs)),
        cutoff=0.0,
        tally=replace(forest.tally, own=own_total, floor=0.0),
        computed=columns,
    )


def _rank_in_force(policy: BoundPolicy, ranks: Longs) -> Computed:
    """`ranks` orders the segments' cutoffs and the general one, the strictest highest."""
    program = constant(ranks[-1])
    for segment, rank in zip(policy.segments[::-1], ranks[-2::-1], strict=True):
        own = apply(Op.WHERE, segment.condition.fails, constant(0), constant(rank))
        later = apply(Op.WHERE, segment.condition.holds, constant(0), program)
        program = apply(Op.MAX, own, later)
    return _column("the cutoff in force", program)


@dataclass(frozen=True, eq=False)
class _BySegment:
    """One average, judged at each row's own cutoff."""

    blends: tuple[Blend, ...]  # by rank
    cutoffs: Floats
    rank: ComputedColumns

    def mean(self, rows: Floats) -> Floats:
        return self.blends[0].score(rows) - self.cutoffs[ints(self.rank.values(rows)[:, 0])]

    def accepts(self, rows: Floats) -> Bools:
        accepted, ranks = np.zeros(len(rows), bool), ints(self.rank.values(rows)[:, 0])
        for rank in np.unique(ranks):
            accepted[ranks == rank] = self.blends[rank].verdict.accepts(rows[ranks == rank])
        return accepted


def _blend_with_segments(policy: BoundPolicy, blends: Sequence[Blend]) -> Blend:
    """With one more part, which subtracts the cutoff in force."""
    reachable = np.clip([blend.cutoff for blend in blends], -1.0, 2.0)
    cutoffs, places, ranks = np.unique(reachable, return_index=True, return_inverse=True)
    rank = ComputedColumns(len(policy.columns), (_rank_in_force(policy, ranks),))
    ladder = _ladder(rank.first, len(cutoffs))
    value, knots = _at_leaves(ladder, -cutoffs), np.unique(-cutoffs + [[-1e-9], [0], [1e-9]])
    # No score lies between two cutoffs. Unless the curve stays low there, the bound allows one.
    starts = np.nextafter(knots[1:], -np.inf)
    knots, heights = np.sort([*knots, *starts]), np.sort([*knots, *knots[:-1]])
    forest = Forest(ladder, value, 0.0, -math.inf, Tally(value, 0.0, -math.inf), computed=rank)
    part = BlendPart(**fields_of(forest), curve=floats, knots=knots, heights=heights, blur=0.0)
    verdict = _BySegment(tuple(blends[place] for place in places), cutoffs, rank)
    return Blend.of([*blends[-1].parts, part], verdict, 0.0)


def without_ageing(policy: BoundPolicy, forest: Forest) -> Forest:
    """The forest with the protected clocks read as they stood before the plan."""
    clocks, first = policy.protected_clocks, len(policy.columns)
    if isinstance(forest, Blend):
        parts = [cast(BlendPart, without_ageing(policy, part)) for part in forest.parts]
        return replace(Blend.of(parts, forest.verdict, forest.cutoff), as_before=tuple(clocks))
    forest = forest.with_raw_columns(first)

    def read(column: int) -> Program:
        return programs.own(column) if column in clocks else programs.value(column)

    computed = [replace(c, program=with_reads(c.program, read)) for c in forest.computed.over_raw]
    column = forest.trees.column.copy()
    for clock in sorted(forest.columns_read.intersection(clocks)):
        column[forest.trees.column == clock] = first + len(computed)
        computed.append(_column(f"{policy.columns[clock].name} before", read(clock)))
    trees = forest.trees._replace(column=column)
    return replace(forest, trees=trees, computed=ComputedColumns(first, tuple(computed)))


def _has_one_total(forest: Forest) -> bool:
    is_plain = type(forest) is Forest and forest.tally.rival is None
    return is_plain and (forest.offset is None or forest.offset.is_first)


def _least_total(forest: Forest) -> float:
    """The least that passes, in the library's precision, and within the reach of the totals."""
    tally = forest.tally
    largest = np.maximum.reduceat(np.abs(tally.own), forest.trees.start[:-1]).sum()
    reach = 2 * (abs(tally.own_start) + largest + LARGEST_OFFSET * (forest.offset is not None)) + 1
    floor = min(max(tally.floor, -reach / tally.divisor), reach / tally.divisor)
    failing = last_holding(lambda total: total / tally.divisor < floor, [-2 * reach], [2 * reach])
    least = math.nextafter(failing[0], math.inf)
    if not tally.in_float32:
        return least
    near = as_float32(least)
    return float(near if float(near) >= least else np.nextafter(near, np.float32(np.inf)))


def _column(name: str, program: Program) -> Computed:
    return Computed(Column(name, infinities=INFINITIES), program)


def _ladder(column: int, count: int) -> Trees:
    """A tree with a leaf for each of 0, 1, ... below `count`, in that order."""
    nodes = np.arange(2 * count - 1)
    is_split = (nodes % 2 == 0) & (nodes < nodes[-1])
    columns, cuts = np.where(is_split, column, LEAF), np.arange(count - 1) + 0.5
    children = nodes + 1, nodes + 2
    return make_trees([0, len(nodes)], columns, *children, nodes < 0, offsets(is_split), cuts)


def _at_leaves(trees: Trees, values: Floats) -> Floats:
    spread = np.zeros(len(trees.column))
    spread[trees.column == LEAF] = values
    return spread
