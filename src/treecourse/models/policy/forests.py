"""A policy as ordinary forests, so that the search and what builds on it need not know of it."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from treecourse.actions import programs
from treecourse.actions.computed import Computed, ComputedColumns, with_reads
from treecourse.actions.programs import Op, Program, apply, constant, negation
from treecourse.arrays import Floats, floats, offsets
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
    if not all(map(_has_one_total, forests)):
        raise PolicyError(
            f"In {policy.file.source}, [[cutoffs]]: cutoffs by segment cannot be searched exactly "
            "with this model, since it compares or averages several scores, or adds an offset "
            "last. A random forest only needs a general `cutoff`. Otherwise, make one explainer "
            "for each segment."
        )
    totals, ranks = np.unique(list(map(_least_total, forests)), return_inverse=True)
    if len(totals) == 1:
        return forest
    program = constant(ranks[-1])
    for segment, rank in zip(policy.segments[::-1], ranks[-2::-1], strict=True):
        own = apply(Op.WHERE, segment.condition.fails, constant(0), constant(rank))
        later = apply(Op.WHERE, segment.condition.holds, constant(0), program)
        program = apply(Op.MAX, own, later)
    forest = forest.with_raw_columns(first)
    earlier = forest.computed.columns
    columns = ComputedColumns(first, (*earlier, _column("the cutoff in force", program)))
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


def without_ageing(policy: BoundPolicy, forest: Forest) -> Forest:
    """The forest with the protected clocks read as they stood before the plan."""
    clocks, first = policy.protected_clocks, len(policy.columns)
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
