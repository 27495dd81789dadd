"""Running the kernel on a batch: threads, time limits, Ctrl-C and memory."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache

import numpy as np

from treecourse.actions.checker import Violation, violations
from treecourse.actions.costs import COSTS, Cost
from treecourse.actions.space import ActionSpace
from treecourse.arrays import LARGEST, Floats, Longs, bools, floats
from treecourse.blend import BlendPart
from treecourse.cancelling import check_cancelled
from treecourse.errors import OptionError
from treecourse.forest import Forest
from treecourse.notes import warn
from treecourse.search.allocation import grown, make_workspace
from treecourse.search.blend_checks import BlendChecks, as_goals
from treecourse.search.exclusions import over_variables, whole_boxes
from treecourse.search.kernel.driver import ASKING, FINISHED, NEW_ROW, OUT_OF_ROOM, advance
from treecourse.search.kernel.problem import Problem, Records
from treecourse.search.kernel.workspace import STATE, Batch, Workspace
from treecourse.search.layout import Layout
from treecourse.search.node_bounds import NodeBounds
from treecourse.search.offset_goals import by_offset
from treecourse.search.query import Aim, Answers, Query, Status, Windows

Progress = Callable[[int], None]  # told how many more rows are done

_WORK_BETWEEN_PAUSES = 1e7  # about 10 ms
_MOST_ROWS_A_TASK = 512
_SHAPES_KEPT = 2  # the engine's own, and that with one fixed feature freed
_SPARE_BYTES = 2**26  # within which more are kept, since each call's limits can give another
_FIRST_LEVELS = {"percentile": 0.04, "max-percentile": 0.04, "mad": 0.25, "changes": 1.0}


def thread_count(n_jobs: int | None) -> int:
    """As in scikit-learn: None is one thread, -1 one per core, -2 all cores but one."""
    if n_jobs is None:
        return 1
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, int | np.integer) or n_jobs == 0:
        raise OptionError(f"n_jobs must be a number of threads, or -1 for all, not {n_jobs!r}.")
    if n_jobs > 0:
        return min(int(n_jobs), 256)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max((cores or 1) + 1 + int(n_jobs), 1)


class Engine:
    """The exact search for one action space and the forests that must all pass.

    Every plan that it gives has passed the checker, unless `any_value` is set.
    `any_value` lets numbers fall between their steps or on a code, and drops the requirements.
    Its rows get no cost, and nor do those of an engine without `prices`.
    `like` is an engine for the same forests, whose tables serve for the moves that both have.
    """

    def __init__(
        self,
        space: ActionSpace,
        forests: Sequence[Forest],
        *,
        any_value: bool = False,
        prices: bool = True,
        like: "Engine | None" = None,
    ) -> None:
        self.space, self.forests = space, forests
        self._any_value, self._prices = any_value, prices
        self._goals = as_goals(forests)
        self.layout: Layout = Layout(space, self._goals, any_value, like.layout if like else None)
        # Idle workspaces and how many options each holds, by the shape of problem that they fit.
        self._idle: dict[tuple[int, ...], list[tuple[int, Workspace]]] = like._idle if like else {}
        self._is_compiled: bool = like is not None and like._is_compiled
        self._weights = frozenset([move.weight for move in space.moves] or [1.0])

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_idle": {}, "_is_compiled": False}

    def compile(self, cost: Cost) -> None:
        """Lay out the tables and load the kernel, so that no row's time goes on it."""
        problem = self.layout.problem(cost)
        if not self._is_compiled:
            rows, workspace = np.zeros((0, len(problem.variables.columns))), make_workspace(problem)
            status, _, _, bound, work = Answers.accepted(rows)
            batch = Batch(rows, rows, rows, bools(rows), status, rows, bound, work)
            advance(problem, workspace, batch, 0.0)
            self._is_compiled = True

    def margin(self, rows: Floats) -> Floats:
        """How far each row's worst score is above its cutoff: what `Aim.HIGHEST` raises."""
        origins = zip(self._goals, self.layout.model.goals["origin"], strict=True)
        leads = [goal.score(rows) - at for goal, at in origins if not isinstance(goal, BlendPart)]
        return np.min(leads, axis=0)

    def windows(self, rows: Floats) -> Windows:
        """What the action file allows each row."""
        low, high = self.space.limits.bounds(rows)
        for feature in (derived.feature for derived in self.space.derived):
            if self.space.changeable[feature.index]:  # else the search treats it as fixed
                low[:, feature.index] = max(feature.column.low, -LARGEST)
                high[:, feature.index] = min(feature.column.high, LARGEST)
        return Windows(low, high, np.ones(rows.shape, bool))

    def solve(
        self,
        rows: Floats,
        query: Query,
        *,
        n_jobs: int | None = 1,
        windows: Windows | None = None,
        progress: Progress | None = None,
    ) -> Answers:
        """Answer the query for each encoded row. A row that passes as it is, is ACCEPTED."""
        rows, count = floats(rows), len(rows)
        if rows.shape != (count, len(self.space.features)):
            raise ValueError(f"rows of shape {rows.shape} do not fit the action space")
        computed = self.layout.computed
        wide = computed.rows(rows)
        status, after = np.full(count, Status.UNKNOWN.value, np.int8), wide.copy()
        lower_bound, work = np.zeros(count), np.zeros(count, np.int64)
        if count:
            self.compile(query.cost)
        problem, cancelled = self.layout.problem(query.cost), threading.Event()

        def run(part: slice) -> None:
            own = self.windows(rows[part]) if windows is None else windows.take(part)
            own = computed.windows(own)
            inputs = wide[part], floats(own.low), floats(own.high), bools(own.may_stay)
            batch = Batch(*inputs, status[part], after[part], lower_bound[part], work[part])
            for own_problem, piece in by_offset(problem, self._goals, batch):
                self._run(own_problem, query, piece, cancelled, report)
                checks.settle(own_problem, query, piece)

        def again(problem: Problem, query: Query, batch: Batch) -> None:
            self._run(problem, query, batch, cancelled, lambda done: None)

        checks = BlendChecks(self.space, self._goals, again)

        lock = threading.Lock()

        def report(done: int) -> None:
            if progress is not None and done:
                with lock:
                    progress(done)

        threads = min(thread_count(n_jobs), count)
        size = _MOST_ROWS_A_TASK if threads <= 1 else count // (32 * threads) + 1
        size = min(size, _MOST_ROWS_A_TASK)
        size = 1 if query.referee else size  # the boxes that it excludes hold for one row only
        parts = [slice(start, start + size) for start in range(0, count, size)]
        if threads <= 1:
            for part in parts:
                run(part)
        else:
            with ThreadPoolExecutor(threads) as pool:
                try:
                    for task in [pool.submit(run, part) for part in parts]:
                        while not task.done():  # an endless wait may not hear Ctrl-C
                            wait([task], timeout=0.1)
                        task.result()
                finally:
                    cancelled.set()
                    pool.shutdown(cancel_futures=True)
        after = floats(after[:, : rows.shape[1]])
        found = Answers(status, after, np.full(count, np.nan), lower_bound, work)
        return self._answers(rows, query, found)

    @contextmanager
    def node_bounds(
        self, row: Floats, query: Query, magnitudes: Sequence[float]
    ) -> Iterator[NodeBounds]:
        """The kernel for one row, a node at a time, as a proof needs it. Not for blends."""
        self.compile(query.cost)
        problem, computed = self.layout.problem(query.cost), self.layout.computed
        idle, wide = self._idle_like(problem), computed.rows(floats(row[None]))
        low, high, may_stay = computed.windows(self.windows(floats(row[None])))
        status, after, _, bound, work = Answers.accepted(wide)
        batch = Batch(wide, floats(low), floats(high), bools(may_stay), status, after, bound, work)
        capacity, workspace = self._workspace(problem, replace(query, aim=Aim.ANY), idle)
        nodes = NodeBounds(problem, magnitudes, workspace, batch)
        yield nodes
        idle.append((capacity, nodes.workspace))

    def _answers(self, rows: Floats, query: Query, found: Answers) -> Answers:
        """Check the kernel's plans, and fill in their costs and bounds."""
        status, bound = found.status, found.lower_bound
        if not self._any_value and len(planned := found.has_plan.nonzero()[0]):
            before, after = rows[planned], found.rows[planned]
            if self._prices:
                found.cost[planned] = cost = self.space.cost(before, after, query.cost)
                is_proved = status[planned] == Status.OPTIMAL.value
                bound[planned] = np.where(is_proved, cost, np.fmin(bound[planned], cost))
            if faults := violations(self.space, before, after):
                self._withdraw(rows, found, planned, faults)
        found.cost[status == Status.ACCEPTED.value] = 0.0
        bound[status == Status.IMPOSSIBLE.value] = np.inf
        return found

    @staticmethod
    def _withdraw(rows: Floats, found: Answers, planned: Longs, faults: list[Violation]) -> None:
        failed = planned[np.any([fault.rows for fault in faults], axis=0)]
        found.status[failed], found.lower_bound[failed] = Status.UNKNOWN, 0.0
        found.rows[failed], found.cost[failed] = rows[failed], np.nan
        warn(
            f"This is a bug in treecourse: the search gave {len(failed):,} plan(s) that the action "
            f"file does not allow ({faults[0].subject!r} {faults[0].problem}). They are withheld, "
            "and their status is 'unknown'. Please report it, with the action file and the row."
        )

    def _run(
        self,
        problem: Problem,
        query: Query,
        batch: Batch,
        cancelled: threading.Event,
        report: Progress,
    ) -> None:
        idle = self._idle_like(problem)
        capacity, workspace = self._workspace(problem, query, idle)
        state = workspace.state[0]
        limit = np.inf if query.time_limit is None else query.time_limit
        work = min(_WORK_BETWEEN_PAUSES, max(limit * 2e8, 1.0))
        last_moment = np.inf if query.deadline is None else query.deadline
        timed_row, deadline, reported = -1, np.inf, 0
        while not cancelled.is_set():
            check_cancelled()
            began = time.monotonic()
            if began > last_moment:
                if state["stage"] == NEW_ROW:
                    break
                batch = Batch._make(part[: reported + 1] for part in batch)  # start no further row
            outcome = advance(problem, workspace, batch, work)
            row = int(state["row"])
            report(row - reported)
            reported = row
            if outcome == FINISHED:
                break
            if state["stage"] == NEW_ROW:
                continue
            if row != timed_row:
                timed_row, deadline = row, min(began + limit, last_moment)
            if time.monotonic() >= deadline:
                state["stop"] = True
            elif outcome == ASKING:
                workspace = self._refereed(query, workspace, batch.rows[row], deadline)
            elif outcome == OUT_OF_ROOM:
                larger = grown(workspace)
                workspace, state["stop"] = larger or workspace, larger is None
        idle.append((capacity, workspace))

    def _refereed(
        self, query: Query, workspace: Workspace, row: Floats, deadline: float
    ) -> Workspace:
        """Put the plan that the kernel paused at to the referee, and record the ruling."""
        state, person, width = workspace.state[0], workspace.person, len(self.space.features)
        left = float(state["stop_at"] - state["work"])
        ruling = query.referee(row[:width], person.row[:width].copy(), deadline, left)
        state["work"] += ruling.work
        state["is_approved"] = ruling.is_approved
        state["stop"] = not (ruling.is_approved or len(ruling.boxes))
        boxes = over_variables(ruling.boxes, len(person.domains))
        return _excluding(workspace, np.concatenate([person.excluded, boxes], dtype=boxes.dtype))

    def _idle_like(self, problem: Problem) -> list[tuple[int, Workspace]]:
        rules = problem.rules
        shape = len(problem.variables.table), len(problem.model.goals), *map(len, rules[:2])
        if shape not in self._idle and len(self._idle) >= _SHAPES_KEPT:
            spare = [one for idle in list(self._idle.values()) for _, one in idle]
            if sum(a.nbytes for one in spare for a in (*one.stacks, *one.scratch)) > _SPARE_BYTES:
                self._idle.clear()
        return self._idle.setdefault(shape, [])

    def _workspace(
        self, problem: Problem, query: Query, idle: list[tuple[int, Workspace]]
    ) -> tuple[int, Workspace]:
        needed = len(problem.variables.cells) + sum(problem.variables.table["n_states"].tolist())
        try:
            capacity, workspace = idle.pop()
        except IndexError:
            capacity = -1
        if capacity < needed:
            capacity, workspace = needed, make_workspace(problem)
        if query.excluded is not None or len(workspace.person.excluded):
            boxes = whole_boxes(0, 0) if query.excluded is None else query.excluded
            workspace = _excluding(workspace, over_variables(boxes, len(problem.variables.table)))
        asked = query.aim, query.cost, query.budget, query.max_changes, query.work_limit
        first = _first_state(*asked, query.break_ties, query.referee is not None, self._weights)
        workspace.state.view(np.uint8)[:] = first
        return capacity, workspace


@lru_cache(maxsize=64)
def _first_state(
    aim: Aim,
    cost: Cost,
    budget: float | None,
    max_changes: int | None,
    work_limit: float | None,
    break_ties: bool,
    has_referee: bool,
    weights: frozenset[float],
) -> np.ndarray:
    """The bytes of the kernel's state before a batch. They are quicker to copy than to set."""
    settings = {
        "stage": NEW_ROW,
        "aim": int(aim),
        "has_referee": has_referee,
        "cost": COSTS.index(cost),
        "is_max": cost == "max-percentile",
        "asked_budget": np.inf if budget is None else budget,
        "max_changes": np.inf if max_changes is None else max_changes,
        "work_limit": np.inf if work_limit is None else work_limit,
        "break_ties": break_ties and cost in ("max-percentile", "changes"),
        "least_weight": min(weights),
        "first_level": _FIRST_LEVELS[cost] * min(weights),
        "cost_unit": float(cost == "changes" and all(weight % 1 == 0 for weight in weights)),
    }
    state = np.zeros(1, STATE)
    for name, value in settings.items():
        state[name] = value
    return state.view(np.uint8)


def _excluding(workspace: Workspace, boxes: Records) -> Workspace:
    return workspace._replace(person=workspace.person._replace(excluded=boxes))
