"""The kernel's bound for one node at a time, with the tolls and prices behind it.

A proof needs nothing else of the kernel, and this is the only code outside it that reads its
stacks. The caller says which options each node keeps. The kernel applies no rule, tries no plan
and closes no single option, so that a closed node rests on its own tolls alone.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from treecourse.arrays import Floats
from treecourse.search.allocation import grown
from treecourse.search.kernel.driver import OUT_OF_ROOM, advance
from treecourse.search.kernel.problem import DERIVED, NONE, Problem, Records
from treecourse.search.kernel.workspace import Batch, Workspace

ROOT = 1  # the depth of the frame that holds every option
_PATIENCE = 8  # a node costs a proof far more than it costs a search, so sweeps pay off longer


class Kept(NamedTuple):
    """The options of one variable that a node keeps."""

    stays: bool
    ranges: Sequence[tuple[float, float, float]]  # of values or states, each with its least effort


class Bounded(NamedTuple):
    gap: float  # below 0, the node is closed; NaN if the kernel finds no affordable option
    goal: int  # the one with that gap
    variable: int  # to split; NONE if the node is closed, or if no tree needs a split
    cut: float  # the greatest value on the lower side


class LinkTolls(NamedTuple):
    trees: tuple[int, ...]  # that pay them together, counted within their goal
    variable: int
    tolls: list[float]  # by segment
    cuts: list[float]  # the greatest value in each segment but the last


class NodeBounds:
    """A goal's score is here the sum of its leaves as the library has them, own less rival, and
    no larger than its `magnitudes`. An own value that is no quantity counts as -inf."""

    def __init__(
        self, problem: Problem, magnitudes: Sequence[float], workspace: Workspace, batch: Batch
    ) -> None:
        model, goals, rules = problem.model, problem.model.goals.copy(), problem.rules
        goals["bias"], goals["magnitude"] = 0.0, magnitudes
        model = model._replace(value=model.own - model.rival, goals=goals)
        self._problem = Problem(model, problem.variables, rules._replace(table=rules.table[:0]))
        self.workspace, self._batch, self._state = workspace, batch, workspace.state[0]
        self._state["is_proving"], self._state["patience"] = True, _PATIENCE
        self._state["cost_unit"] = 0.0  # the budget is the caller's to round
        self._advance()
        table, known = problem.variables.table, workspace.person.fields["known"]
        self._has_no_value = (table["kind"] <= DERIVED) & ~known[table["column"]]

    def open(self, depth: int, kept: Mapping[int, Kept], needs: Sequence[float]) -> Bounded:
        """Make and bound a child of the latest node at this depth, given each goal's need."""
        stacks, state = self.workspace.stacks, self._state
        parents, first = self._options(depth), stacks.first_option[depth]
        saved = parents.copy()
        for variable, (stays, ranges) in kept.items():
            options = parents[first[variable] : first[variable + 1]]
            effort = np.full(len(options), np.inf)
            for low, high, least in ranges:
                meets = (options["low"] <= high) & (low <= options["high"])
                effort[meets] = np.minimum(effort[meets], least)
            options["alive"] &= np.where(options["stays"], stays, effort < np.inf)
            moves = options["alive"] & ~options["stays"]
            options["effort"][moves] = np.maximum(options["effort"], effort)[moves]
        self.workspace.person.need[:] = needs
        frame = stacks.frames[depth]
        state["depth"], frame["variable"], frame["children"] = depth, NONE, 1
        self._advance()
        self._options(depth)[:] = saved
        if state["depth"] == depth:
            return Bounded(np.nan, 0, NONE, np.nan)
        frame = self.workspace.stacks.frames[depth + 1]
        variable = int(frame["variable"])
        cut = np.nan if variable == NONE else self._highs(depth + 1)[frame["position"] - 1]
        return Bounded(float(state["gap"]), int(state["goal"]), variable, float(cut))

    def prices(self, goal: int) -> tuple[float, float]:
        """Of the latest node: on effort, and on the number of changes."""
        terms = self.workspace.stacks.terms[self._state["depth"], goal]
        return float(terms["effort_price"]), float(terms["count_price"])

    def tolls(self, goal: int) -> Iterator[LinkTolls]:
        """Of the latest node. A tree with none is settled there, or reads one variable."""
        stacks, depth = self.workspace.stacks, int(self._state["depth"])
        start, end = stacks.frames[depth - 1], stacks.frames[depth]
        segments = stacks.segments[start["segments"] : end["segments"]]
        trees = stacks.trees[start["trees"] :][segments["tree"]]
        segments, trees = segments[trees["goal"] == goal], trees[trees["goal"] == goal]
        firsts = np.flatnonzero(np.diff(segments["link"], prepend=NONE))
        ends, options = np.append(firsts, len(segments))[1:], segments["first"]
        origins = trees["origin"][firsts] - self._problem.model.goals[goal]["first_tree"]
        variables = np.searchsorted(stacks.first_option[depth], options[firsts], "right") - 1
        # A link's tolls may all rise or fall together, and are shortest with the least at 0.
        least = np.minimum.reduceat(segments["toll"], firsts).repeat(ends - firsts)
        tolls, cuts = (segments["toll"] - least).tolist(), self._highs(depth)[options - 1].tolist()
        for tree, variable, first, last in np.c_[origins, variables, firsts, ends].tolist():
            yield LinkTolls((tree,), variable, tolls[first:last], cuts[first + 1 : last])

    def _options(self, depth: int) -> Records:
        stacks = self.workspace.stacks
        return stacks.options[stacks.frames[depth - 1]["options"] : stacks.frames[depth]["options"]]

    def _highs(self, depth: int) -> Floats:
        options, counts = self._options(depth), np.diff(self.workspace.stacks.first_option[depth])
        return np.where(
            options["stays"] & self._has_no_value.repeat(counts), -np.inf, options["high"]
        )

    def _advance(self) -> None:
        while advance(self._problem, self.workspace, self._batch, np.inf) == OUT_OF_ROOM:
            if (larger := grown(self.workspace)) is None:
                raise MemoryError
            self.workspace = larger
