"""Whether one move can lower a score for anybody, by a search on a forest of differences.

That forest holds each tree twice: as it reads a person before the move, and negated as it reads
them after. Its variables are the person's columns, and what the move makes of its own. Derived
columns follow their formulas on both sides. People range over the values of the reference.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from treecourse.actions import programs
from treecourse.actions.computed import Computed, ComputedColumns, with_reads
from treecourse.actions.features import common_unit
from treecourse.actions.grid import finest_step
from treecourse.actions.moves import Choice, Derived, Move, Quantity, Waiting
from treecourse.actions.programs import Instruction, Op, Program, apply, constant, fold, value
from treecourse.actions.space import ActionSpace
from treecourse.actions.trends import Trend, trend_of
from treecourse.advice.anybody import (
    Values,
    as_in_reference,
    dummy_groups,
    free_choice,
    search_anybody,
    with_work,
)
from treecourse.arrays import Bools, Floats, floats, ints, offsets
from treecourse.columns import INFINITIES, Column
from treecourse.forest import Forest, Tally
from treecourse.search.query import Aim, Status
from treecourse.trees import LEAF, Trees, join_trees, make_trees

NO_DROP = 1e-8  # of a score's magnitude: what its sums can be off by
_FAR_AHEAD = 2.0**20  # of any drop, so that the conditions are the worst score just where they fail
_MOST_PAIRS = 1000


class Drop(NamedTuple):
    rows: Floats | None  # [2, columns] before and after the largest drop that was found
    is_proved: bool  # that there is no larger one


class Differences:
    """For one move that has a direction."""

    def __init__(self, space: ActionSpace, move: Move, people: list[Values]) -> None:
        """`people` holds the values of each column: see `anybody_in`."""
        self._space, self._move, self._values = space, move, list(people)
        self._before = [value(column) for column in range(len(people))]
        self._after, self._ways = list(self._before), dict[int, int | None]()
        self._conditions: list[Program] = []
        self._pairs: Choice | None = None
        if isinstance(move, Quantity):
            self._add_number(move)
        elif isinstance(move, Choice):
            self._add_states(move)
        else:
            self._add_months(move)
        self._trends = [self._raw_trend(column) for column in range(len(people))]
        for derived in space.derived:
            self._follow(derived)

    def is_in_order(self, forest: Forest) -> bool:
        """Whether the move can only cross a split towards leaves that are all at least as high.

        Monotone constraints build such trees, and no search is needed for them.
        """
        trees, ways = forest.trees, self._ways_in(forest)
        nodes = np.flatnonzero(np.isin(trees.column, list(ways)))
        way = floats([ways[column] or np.nan for column in trees.column[nodes].tolist()])
        way[np.isnan(trees.threshold[nodes])] = np.nan
        to_right, to_left = ~(way < 0), ~(way > 0)
        for at in np.flatnonzero(np.isin(trees.column[nodes], self._move.columns) & np.isnan(way)):
            to_right[at], to_left[at] = self._crossings(trees, nodes[at])
        low, high = (_among_leaves(trees, forest.value, pick) for pick in (np.minimum, np.maximum))
        left, right = trees.left[nodes], trees.right[nodes]
        falls = (to_right & (high[left] > low[right])) | (to_left & (high[right] > low[left]))
        return not falls.any()

    def largest_drop(self, forest: Forest, work: float, deadline: float = math.inf) -> Drop:
        pairs, computed = self._pairs, forest.computed.over_raw
        if pairs is not None and len(pairs.states) > _MOST_PAIRS:
            return Drop(None, False)
        if not all(one.program for one in computed):
            return Drop(None, False)
        added: dict[Program, int] = {}

        def place(program: Program) -> int:
            if len(program) == 1 and program[0].op == Op.VALUE:
                return program[0].column
            return added.setdefault(program, len(self._values) + len(added))

        trees, ways = forest.trees, self._ways_in(forest)
        leaves = np.where(_below(trees, np.isin(trees.column, list(ways))), forest.value, 0.0)
        trees, leaves = _without_idle(trees, leaves)  # other leaves are the same on both sides
        if not len(leaves):
            return Drop(None, True)
        read = np.unique(trees.column[trees.column != LEAF]).tolist()
        sides, places = [], []
        for cells in (self._before, self._after):
            inputs = dict(enumerate(cells))
            for column, one in enumerate(computed, forest.computed.first):
                inputs[column] = with_reads(one.program, cells.__getitem__)
            renumbered = np.full(max(read) + 2, LEAF)
            renumbered[read] = [place(inputs[column]) for column in read]
            sides.append(trees._replace(column=ints(renumbered[trees.column])))
            places.append(renumbered)
        # Intervals cannot tell that a formula keeps to one way, so that is stated cut by cut.
        barred = [
            (*(side[column] for side in places[:: ways[column]]), cut)
            for column in read
            if ways.get(column) and places[0][column] >= len(self._values)
            for cut in np.unique(trees.threshold[trees.column == column]).tolist()
            if not math.isnan(cut)
        ]
        unmet = [place(programs.negation(one)) for one in self._conditions]
        named = (Computed(Column(str(at), infinities=INFINITIES), p) for p, at in added.items())
        columns = ComputedColumns(len(self._values), tuple(named))
        goals = [_forest(join_trees(sides), np.append(leaves, -leaves), 0.0, columns)]
        if barred or unmet:
            goals.insert(0, _forest(*_barring(barred, unmet), _FAR_AHEAD, columns))
        least = NO_DROP * forest.magnitude
        goals[-1] = replace(goals[-1], cutoff=least, tally=replace(goals[-1].tally, floor=least))
        query = with_work(Aim.HIGHEST, work, deadline)
        found = search_anybody(self._space, goals, self._values, query, self._together())
        is_proved = found.status[0] in (Status.OPTIMAL, Status.IMPOSSIBLE)
        if not (found.has_plan[0] and all(goal.passes(found.rows)[0] for goal in goals)):
            return Drop(None, is_proved)
        both = self._before, self._after
        rows = floats([[programs.run(cell, found.rows)[0] for cell in side] for side in both])
        return Drop(rows, is_proved)

    def _add_number(self, move: Quantity) -> None:
        column, limits = move.feature.index, self._space.limits
        own, listed = self._values[column], move.grid.listed
        known = tuple(code for code in own.others if move.feature.is_known(floats([code]))[0])
        if listed is None:
            ends = float(limits.low[column]), float(limits.high[column])
            new = Values(*ends, step=move.grid.step)
        else:
            inside = (limits.low[column] <= listed) & (listed <= limits.high[column])
            new = Values(others=tuple(listed[inside].tolist()))
        self._values[column] = own._replace(others=known)
        self._after[column] = after = self._added(new)
        way = self._ways[column] = 1 if move.feature.change == "increase" else -1
        distance = apply(Op.SUBTRACT, *(after, value(column))[::way])
        allowed = [apply(Op.POSITIVE, distance), self._is_known(column, after)]
        allowed.append(self._is_known(column, value(column)))
        size = apply(Op.ABS, value(column))
        for most, unit in (limits.max_change, constant(1)), (limits.max_change_share, size):
            if math.isfinite(most[column]):
                reach = apply(Op.MULTIPLY, unit, constant(most[column] * (1 + 1e-9)))
                allowed.append(apply(Op.AT_MOST, distance, reach))
        self._conditions = [one for one in allowed if one != constant(1)]

    def _add_states(self, move: Choice) -> None:
        way = direction_of(self._space, move)
        starts, ends = np.nonzero(move.allowed[:-1])
        onwards = way * (ends - starts) > 0
        old, new = move.states[starts[onwards]], move.states[ends[onwards]]
        low, high = self._space.limits.low[move.columns], self._space.limits.high[move.columns]
        is_open = ((old == new) | ((low <= new) & (new <= high))).all(axis=1)
        old, new, first = old[is_open], new[is_open], len(self._values)
        for column, was, now in zip(move.columns, old.T, new.T, strict=True):
            self._after[column] = self._added(Values(others=tuple(np.unique(now).tolist())))
            self._values[column] = Values(others=tuple(np.unique(was).tolist()))
            rises, falls = bool((now > was).any()), bool((now < was).any())
            self._ways[column] = None if rises and falls else rises - falls
        columns = [*move.columns, *range(first, len(self._values))]
        states = np.hstack([old, new])[: _MOST_PAIRS + 1]
        self._pairs, self._old, self._new = free_choice(columns, states), old, new

    def _add_months(self, move: Waiting) -> None:
        months = self._added(Values(0.0, float(move.max_months), step=1.0))
        for clock in move.clocks:
            column, (low, high) = clock.feature.index, map(constant, clock.stops)
            own, ticks = value(column), apply(Op.DIVIDE, months, constant(clock.period))
            gain = apply(Op.MULTIPLY, constant(clock.rate), apply(Op.FLOOR, ticks))
            stops = apply(Op.MIN, low, own), apply(Op.MAX, high, own)
            moved = programs.clip(apply(Op.ADD, own, gain), *stops)
            self._after[column] = apply(Op.WHERE, self._is_known(column, own), moved, own)
            self._ways[column] = int(np.sign(clock.rate))

    def _added(self, values: Values) -> Program:
        self._values.append(values)
        return value(len(self._values) - 1)

    def _is_known(self, column: int, cell: Program) -> Program:
        codes = self._space.features[column].special.tolist()
        gaps = [apply(Op.SAME, cell, constant(code)) for code in codes]
        if cell[0].column < len(self._before) and (len(cell) > 1 or self._values[column].has_gap):
            gaps.append(apply(Op.IS_MISSING, cell))
        return programs.negation(fold(Op.MAX, gaps)) if gaps else constant(1)

    def _raw_trend(self, column: int) -> Trend:
        """Over its known values, before and after."""
        own, new = self._values[column], self._after[column]
        if len(new) > 1 and isinstance(self._move, Waiting):
            gain = self._move.clocks[self._move.columns.index(column)].rate * self._move.max_months
            own = own.widened(own.low + gain, own.high + gain)
        ends = floats([*_ends(own), *_ends(self._values[new[0].column] if len(new) == 1 else own)])
        feature = self._space.features[column]
        codes = floats([*own.others, *self._values[new[0].column].others * (len(new) == 1)])
        ends = np.append(ends, codes[feature.is_known(codes)])
        return Trend(self._ways.get(column, 0), *((min(ends), max(ends)) if len(ends) else (0, 0)))

    def _read(self, step: Instruction) -> Trend:
        own = self._trends[step.column]
        if step.op != Op.COLUMN:
            codes = self._space.features[step.column].special.tolist()
            own = Trend(own.way, min([own.low, *codes]), max([own.high, *codes]))
        return own._replace(way=0) if step.op in (Op.BEFORE, Op.OWN) else own

    def _follow(self, derived: Derived) -> None:
        """Where its formula does not apply, a column keeps whatever value it has."""
        column, formula = derived.feature.index, derived.formula
        own, before = value(column), list(self._before)
        moving = [one for one in derived.inputs if one in self._ways]

        def computed(cells: list[Program], *due: Program) -> Program:
            tests = [*due, *(self._is_known(one, cells[one]) for one in derived.needed)]
            tests = [one for one in tests if one != constant(1)]
            result = _with_cells(formula, before.__getitem__, cells.__getitem__)
            return apply(Op.WHERE, fold(Op.MIN, tests), result, own) if tests else result

        trend, kept = trend_of(formula, self._read), self._trends[column]
        way = trend.way
        if programs.looks_back(formula):
            way = None if moving else 0
            if moving:
                pairs = [(before[one], self._after[one]) for one in moving]
                moved = [apply(Op.LESS, *pair[::side]) for pair in pairs for side in (1, -1)]
                self._after[column] = computed(self._after, fold(Op.MAX, moved))
        else:
            self._before[column], self._after[column] = computed(before), computed(self._after)
        followed = (one for one in moving if one not in self._move.columns)
        inputs = [(self._space.features[one], self._trends[one]) for one in followed]
        if any(len(f.special) or not math.isfinite(t.high - t.low) for f, t in inputs):
            way = None  # the formula may apply on one side only
        self._trends[column] = Trend(way, min(trend.low, kept.low), max(trend.high, kept.high))
        if moving:
            self._ways[column] = way

    def _ways_in(self, forest: Forest) -> dict[int, int | None]:
        """For the columns that move, as its trees number them."""
        computed = forest.computed
        first = computed.first if computed else len(self._before)
        ways = {column: way for column, way in self._ways.items() if column < first}
        for column, one in enumerate(computed.over_raw, first):
            if any(read in self._ways for read in one.reads):
                ways[column] = trend_of(one.program, self._read).way if one.program else None
        return {column: way for column, way in ways.items() if way != 0}

    def _crossings(self, trees: Trees, node: int) -> tuple[bool, bool]:
        """Whether the move can go from the left of a split to its right, and the reverse."""
        cuts = trees.cuts[trees.cut_start[node] : trees.cut_start[node + 1]]
        if self._pairs is None or trees.column[node] not in self._ways:
            return len(cuts) > 0, len(cuts) > 0
        place = self._move.columns.index(trees.column[node])
        old, new = (cuts.searchsorted(side[:, place]) % 2 for side in (self._old, self._new))
        return bool((new > old).any()), bool((new < old).any())

    def _together(self) -> list[Choice]:
        groups = [
            free_choice([member.index for member in members], states)
            for members, states, _ in dummy_groups(self._space)
            if members[0].index not in self._move.columns
        ]
        return groups if self._pairs is None else [*groups, self._pairs]


def anybody_in(space: ActionSpace) -> list[Values]:
    """The values of each column in the reference, with those to which a plan can take it."""
    people = [as_in_reference(feature) for feature in space.features]
    for move in space.moves:
        own = people[column := move.columns[0]]
        if isinstance(move, Quantity) and move.grid.listed is None and own.has_range:
            ends = space.limits.low[column], space.limits.high[column]
            own = own.widened(
                *map(float, (move.grid.at_least(ends[0]), move.grid.at_most(ends[1])))
            )
            step = own.step and common_unit(floats([own.step, move.grid.step]))
            people[column] = own._replace(step=step * (step >= finest_step(own.low, own.high)))
    return people


def direction_of(space: ActionSpace, move: Move) -> int:
    """1 if the action file lets it only go up, as time does, -1 only down, and else 0."""
    if isinstance(move, Waiting):
        return 1
    if isinstance(move, Choice) and move.scale is None:
        return 0
    changes = {space.features[column].change for column in move.columns} - {"fixed"}
    return (changes == {"increase"}) - (changes == {"decrease"})


def _ends(values: Values) -> tuple[float, ...]:
    return (values.low, values.high) if values.has_range else ()


def _with_cells(
    program: Program, before: Callable[[int], Program], after: Callable[[int], Program]
) -> Program:
    parts = (
        before(step.column) if step.op in (Op.BEFORE, Op.OWN) else with_reads((step,), after)
        for step in program
    )
    return tuple(step for part in parts for step in part)


def _forest(trees: Trees, leaves: Floats, bias: float, columns: ComputedColumns) -> Forest:
    return Forest(trees, leaves, bias, 0.0, Tally(leaves, bias, 0.0), computed=columns)


def _barring(crossings: list[tuple[int, int, float]], unmet: list[int]) -> tuple[Trees, Floats]:
    """Trees that fail a row with the first column above the cut and the second not, or a 1."""
    crossing = partial(make_trees, [0, 5], left=[1, 1, 3, 3, 4], right=[2, 1, 4, 3, 4])
    stump = partial(make_trees, [0, 3], left=[1, 1, 2], right=[2, 1, 2], missing_left=[False] * 3)
    trees = [
        crossing(
            column=[lower, LEAF, higher, LEAF, LEAF],
            missing_left=[True, False, False, False, False],
            cut_start=[0, 1, 1, 2, 2, 2],
            cuts=[cut, cut],
        )
        for lower, higher, cut in crossings
    ]
    trees += [stump(column=[at, LEAF, LEAF], cut_start=[0, 1, 1, 1], cuts=[0.5]) for at in unmet]
    fails = floats([0, 0, 0, 1, 0] * len(crossings) + [0, 0, 1] * len(unmet))
    return join_trees(trees), -2 * _FAR_AHEAD * fails


def _among_leaves(trees: Trees, leaves: Floats, pick: np.ufunc) -> Floats:
    """For each node, the least or the greatest of the leaves below it."""
    while not np.array_equal(picked := pick(leaves[trees.left], leaves[trees.right]), leaves):
        leaves = picked
    return leaves


def _below(trees: Trees, marked: Bools) -> Bools:
    """The marked nodes and all that descend from them."""
    marked, nodes = marked.copy(), np.flatnonzero(marked)
    while len(nodes):
        nodes = np.append(trees.left[nodes], trees.right[nodes])
        nodes = nodes[~marked[nodes]]
        marked[nodes] = True
    return marked


def _without_idle(trees: Trees, leaves: Floats) -> tuple[Trees, Floats]:
    """With one leaf in place of each branch whose leaves are all 0, and no tree that is so."""
    is_busy = _among_leaves(trees, np.abs(leaves), np.maximum) > 0
    is_split = is_busy & (trees.column != LEAF)
    kept = is_split.copy()
    kept[trees.left[is_split]] = kept[trees.right[is_split]] = True
    number, counts = np.cumsum(kept) - 1, np.diff(trees.cut_start)
    roots = trees.start[:-1][kept[trees.start[:-1]]]
    smaller = make_trees(
        np.append(number[roots], kept.sum()),
        np.where(is_split, trees.column, LEAF)[kept],
        number[trees.left[kept]],
        number[trees.right[kept]],
        trees.missing_left[kept],
        offsets((counts * is_split)[kept]),
        trees.cuts[np.repeat(is_split, counts)],
    )
    return smaller, leaves[kept]
