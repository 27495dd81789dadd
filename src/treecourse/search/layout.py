"""Laying out an action space and its forests as the tables of `problem`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from treecourse.actions.costs import Cost
from treecourse.actions.features import Feature
from treecourse.actions.grid import Grid
from treecourse.actions.moves import Choice, Derived, Move, Quantity, Waiting
from treecourse.actions.programs import Entries, Program, columns_of
from treecourse.actions.space import ActionSpace
from treecourse.arrays import LARGEST, Floats, Ints, floats, offsets
from treecourse.blend import Blend, BlendPart
from treecourse.forest import Forest
from treecourse.search.computed_variables import ComputedVariables
from treecourse.search.kernel import problem as tables
from treecourse.search.kernel.problem import (
    FIXED,
    JoinedForests,
    Problem,
    Records,
    Rules,
    Variables,
)
from treecourse.trees import join_trees


class Layout:
    """The variables are the space's moves in order, then the derived columns that can change.

    The forests' computed columns are derived ones too, and follow the space's own in each row.

    `any_value` drops the steps, `min_change`, the requirements and the ban on special values, to
    ask about whatever a person might do. Given a layout `like` it, only the other parts are laid
    out anew.
    """

    def __init__(
        self,
        space: ActionSpace,
        forests: Sequence[Forest],
        any_value: bool,
        like: "Layout | None" = None,
    ) -> None:
        self._space, self._any_value, self._like = space, any_value, like
        self.computed: ComputedVariables = (
            like.computed if like else ComputedVariables(forests, len(space.features))
        )
        self._derived = [one for one in space.derived if space.changeable[one.feature.index]]
        self._derived += [
            one for one in self.computed.derived if space.changeable[one.inputs].any()
        ]
        self._parts: list[Move | Derived] = [*space.moves, *self._derived]
        owners = {column: v for v, part in enumerate(self._parts) for column in _columns(part)}
        self._variable_of = np.full(len(space.features) + len(self.computed), FIXED)
        self._variable_of[list(owners)] = list(owners.values())
        earlier = {part: v for v, part in enumerate(like._parts)} if like else {}
        self._shared = {v: earlier[part] for v, part in enumerate(self._parts) if part in earlier}
        self._new = [v for v in range(len(self._parts)) if v not in self._shared]
        model: JoinedForests = like.model if like else _model(forests, self.computed)
        cut_column = np.repeat(model.trees.column, np.diff(model.trees.cut_start))
        self.cells: list[Records] = [
            like.cells[earlier[part]]
            if like and part in earlier
            else self._cells(part, model.trees.cuts, cut_column)
            for part in self._parts
        ]
        self.model: JoinedForests = model._replace(rank=self._ranks(model))
        self._rules = self._compile_rules()
        self._problems: dict[Cost, Problem] = {}

    def problem(self, cost: Cost) -> Problem:
        if cost not in self._problems:
            self._problems[cost] = Problem(self.model, self._variables(cost), self._rules)
        return self._problems[cost]

    @property
    def action_rules(self) -> Rules:
        """The rules without the formulas of computed columns, for rows that lack those."""
        table = self._rules.table
        return self._rules._replace(table=table[table["target"] < len(self._space.features)])

    @property
    def parts(self) -> list[Move | Derived]:
        """What each variable is."""
        return self._parts

    def grid(self, part: Quantity | Derived) -> Grid | None:
        """None where every value is possible."""
        if isinstance(part, Derived):
            return None
        return None if self._any_value and part.is_amount else part.grid

    def _cells(self, part: Move | Derived, cuts: Floats, cut_column: Ints) -> Records:
        if isinstance(part, Choice | Waiting):
            return np.zeros(0, tables.CELL)
        feature, grid = part.feature, self.grid(part)
        if grid is not None and grid.listed is not None:
            low = high = grid.listed
        else:
            low, high = ranges_between(cuts[cut_column == feature.index], feature.special, grid)
            usable = self._any_value | ~np.isin(low, feature.special)
            low, high = low[usable], high[usable]
        cells = np.zeros(len(low), tables.CELL)
        cells["low"], cells["high"] = low, high
        cells["low_share"], cells["high_share"] = map(feature.scale.percentile, (low, high))
        return cells

    def _ranks(self, model: JoinedForests) -> Ints:
        trees, rank = model.trees, model.rank.copy()
        for variable in self._new:
            part, cells = self._parts[variable], self.cells[variable]
            if len(cells):
                nodes = np.flatnonzero(trees.column == _columns(part)[0])
                rank[nodes] = np.searchsorted(cells["high"], trees.threshold[nodes], side="right")
        return rank

    def _variables(self, cost: Cost) -> Variables:
        table = np.zeros(len(self._parts), tables.VARIABLE)
        columns = np.zeros(len(self._variable_of), tables.COLUMN)
        members, cells, knots, shares, states, costs = (_Ragged() for _ in range(6))
        if self._like:
            earlier = self._like.problem(cost).variables
            table[list(self._shared)] = earlier.table[list(self._shared.values())]
            table["in_rules"], columns[:] = False, earlier.columns
            members, cells, knots, shares, states, costs = map(_Ragged, earlier[2:8])
        columns["variable"] = self._variable_of
        for variable in self._new:
            row, part, own_cells = table[variable], self._parts[variable], self.cells[variable]
            own = _columns(part)
            row["column"], columns["slot"][own] = own[0], range(len(own))
            row["first_member"], row["end_member"] = members.add(own)
            row["first_cell"], row["end_cell"] = cells.add(own_cells)
            if isinstance(part, Quantity | Derived):
                self._describe_number(row, part, cost)
                place = self._like and self._like._knots_of(part.feature, cost)
                row["first_knot"], row["end_knot"] = place or knots.add(part.feature.scale.knots)
                if not place:
                    knots.add([np.inf])
                    shares.add(part.feature.scale.share_below)
                continue
            row["first_cost"], _ = costs.add(_state_costs(part, cost))
            if isinstance(part, Choice):
                row["kind"], row["n_states"] = tables.CHOICE, len(part.states)
                row["first_state"], _ = states.add(part.states.ravel())
                continue
            row["kind"], row["n_states"] = tables.WAIT, part.max_months + 1
            for clock in part.clocks:
                column = columns[clock.feature.index]
                column["rate"], column["period"] = clock.rate, clock.period
                column["stop_low"], column["stop_high"] = clock.stops
        table["in_rules"][self._rules.reads] = True
        if not self._any_value:
            least = np.append(self._space.limits.min_change, np.zeros(len(self.computed)))
            table["min_change"] = least[table["column"]]
        special = floats(self.computed.special(self._space.limits.special))
        return Variables(
            table,
            columns,
            members.array(np.int32),
            cells.array(tables.CELL),
            knots.array(np.float64),
            shares.array(np.float64),
            states.array(np.float64),
            costs.array(tables.STATE_COST),
            special,
            special[:0] if self._any_value else special,
        )

    def _knots_of(self, feature: Feature, cost: Cost) -> tuple[int, int] | None:
        """Where a feature's knots lie, if they are here. They can be as many as the reference."""
        variable = self._variable_of[feature.index]
        if variable == FIXED or not isinstance(self._parts[variable], Quantity | Derived):
            return None
        row = self.problem(cost).variables.table[variable]
        return row["first_knot"], row["end_knot"]

    def _describe_number(self, row: Any, part: Quantity | Derived, cost: Cost) -> None:
        scale, grid = part.feature.scale, self.grid(part)
        row["kind"] = tables.NUMBER if isinstance(part, Quantity) else tables.DERIVED
        row["deviation"], row["median"] = scale.deviation, scale.median
        if grid is not None and grid.listed is None:
            row["numerator"], row["denominator"] = grid.numerator, grid.denominator
            row["median"] = grid.at_least(scale.median)
        if isinstance(part, Quantity):
            row["weight"] = part.weight
            row["fill_cost"], row["fill_shift"] = part.fill_cost(cost), part.fill_cost("percentile")

    def _compile_rules(self) -> Rules:
        entries: list[tuple[Program, int, Program]] = [
            (one.formula, one.feature.index, ()) for one in self._derived
        ]
        if not self._any_value:
            entries += [(one.breach, FIXED, one.allowance) for one in self._space.requirements]
        table = np.zeros(len(entries), tables.RULE)
        code, reads = _Code(), _Ragged()
        sources: dict[int, set[int]] = {}
        for row, (program, target, allowance) in zip(table, entries, strict=True):
            row["first_instruction"], row["end_instruction"] = code.add(program)
            _, row["end_allowance"] = code.add(allowance)
            direct = set(self._variable_of[columns_of(program)].tolist()) - {FIXED}
            behind = set().union(*(sources.get(variable, set()) for variable in direct)) - direct
            if target != FIXED:
                sources[int(self._variable_of[target])] = direct | behind
                behind.add(int(self._variable_of[target]))
            row["first_read"], row["end_read"] = reads.add(sorted(direct))
            _, row["end_source"] = reads.add(sorted(behind))
            row["target"] = target
        instructions = code.instructions.array(tables.INSTRUCTION)
        return Rules(table, instructions, reads.array(np.int32), code.entries.array(np.float64))


class _Ragged:
    """Ragged lists, laid end to end."""

    def __init__(self, *lists: Any) -> None:
        self._lists = list(lists)
        self._size = sum(map(len, lists))

    def add(self, values: Any) -> tuple[int, int]:
        self._lists.append(values)
        self._size += len(values)
        return self._size - len(values), self._size

    def array(self, dtype: Any) -> Any:
        parts = [np.asarray(one, dtype) for one in self._lists]
        if len(parts) == 1:
            return np.require(parts[0], requirements=["C", "W"])
        return np.concatenate(parts, dtype=dtype) if parts else np.zeros(0, dtype)


class _Code:
    """Programs laid end to end, with each of their tables once."""

    def __init__(self) -> None:
        self.instructions, self.entries = _Ragged(), _Ragged()
        self._places: dict[Entries | None, tuple[int, int, int]] = {None: (0, 0, 0)}

    def add(self, program: Program) -> tuple[int, int]:
        rows = [(number, op, column, *self._place(table)) for op, column, number, table in program]
        return self.instructions.add(np.array(rows, tables.INSTRUCTION))

    def _place(self, table: Entries | None) -> tuple[int, int, int]:
        if table is not None and table not in self._places:
            entries, values = table.keys, table.values
            if table.sizes:
                spread = np.fmin.reduce(values), np.fmax.reduce(values), np.isnan(values).any()
                entries = np.concatenate([table.sizes, spread, table.keys, values])
            self._places[table] = *self.entries.add(entries), len(table.sizes)
        return self._places[table]


def _columns(part: Move | Derived) -> list[int]:
    return [part.feature.index] if isinstance(part, Derived) else part.columns


def ranges_between(cuts: Floats, special: Floats, grid: Grid | None) -> tuple[Floats, Floats]:
    """The ends of each cell that holds a value of the grid. A special code is a cell of its own."""
    cuts = np.unique(np.concatenate([cuts, special, np.nextafter(special, -np.inf)]))
    cuts = cuts[np.abs(cuts) < LARGEST]
    low, high = np.append(-np.inf, np.nextafter(cuts, np.inf)), np.append(cuts, np.inf)
    if grid is not None:
        with np.errstate(over="ignore"):  # too many steps from 0 to count, rounding goes either way
            low, high = np.maximum(grid.at_least(low), low), np.minimum(grid.at_most(high), high)
    return low[low <= high], high[low <= high]


def _state_costs(move: Choice | Waiting, cost: Cost) -> Records:
    allowed = move.allowed if isinstance(move, Choice) else True
    cost_of = np.where(allowed, move.prices(cost), np.inf).ravel()
    costs = np.zeros(len(cost_of), tables.STATE_COST)
    costs["cost"], costs["shift"] = cost_of, move.prices("percentile").ravel()
    return costs


def _model(forests: Sequence[Forest], computed: ComputedVariables) -> JoinedForests:
    """With its ranks still to be filled in."""
    trees = join_trees([computed.trees(forest) for forest in forests])
    goals = np.zeros(len(forests), tables.GOAL)
    first_tree = offsets([forest.n_trees for forest in forests])
    goals["first_tree"], goals["end_tree"] = first_tree[:-1], first_tree[1:]
    knots, heights = _Ragged(), _Ragged()
    for goal, forest in zip(goals, forests, strict=True):
        goal["origin"] = forest.cutoff if np.isfinite(forest.cutoff) else 0.0
        for name in ("bias", "least_passing", "magnitude"):
            goal[name] = getattr(forest, name)
        for name in ("own_start", "rival_start", "divisor", "floor", "in_float32"):
            goal[name] = getattr(forest.tally, name)
        goal["n_parts"] = len(forest.parts) if isinstance(forest, Blend) else 0
        if isinstance(forest, BlendPart):
            own_knots, own_heights = forest.steps()
            goal["first_knot"], goal["end_knot"] = knots.add(own_knots)
            heights.add(own_heights)
    rivals = [np.zeros(len(f.value)) if f.tally.rival is None else f.tally.rival for f in forests]
    return JoinedForests(
        trees,
        _end_to_end([forest.value for forest in forests]),
        _end_to_end([forest.tally.own for forest in forests]),
        _end_to_end(rivals),
        np.zeros(len(trees.column), np.int32),
        goals,
        knots.array(np.float64),
        heights.array(np.float64),
        np.zeros((0, len(goals), 2)),
    )


def _end_to_end(parts: list[Floats]) -> Floats:
    return floats(parts[0] if len(parts) == 1 else np.concatenate(parts))
