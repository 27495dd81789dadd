"""A model, its actions and its reference together: the one place that plans come from."""

import time
import warnings
from dataclasses import replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd

from treecourse.actions.space import ActionSpace
from treecourse.advice.neighbours import Neighbours
from treecourse.advice.options import SearchOptions
from treecourse.advice.realism import solve_near
from treecourse.arrays import Bools, Floats
from treecourse.errors import TreecourseWarning
from treecourse.models.decision import Decision
from treecourse.models.raw_rows import RawRows
from treecourse.search.engine import Engine, Progress, thread_count
from treecourse.search.query import Aim, Answers, Query, Status

Given: TypeAlias = pd.DataFrame | RawRows

_MOST_MARGINS = 8
_SAFETY_MARGIN = 1e-5  # above the rounding of any float32 probability


class Advisor:
    """Its methods take encoded rows."""

    def __init__(self, space: ActionSpace, decision: Decision, table: pd.DataFrame) -> None:
        self.space, self.decision = space, decision
        self.table = table  # the reference as it was given
        self._engines: dict[float, Engine] = {}
        self._original: Advisor | None = None

    def __reduce__(self) -> tuple[type["Advisor"], tuple[ActionSpace, Decision, pd.DataFrame]]:
        return Advisor, (self.space, self.decision, self.table)

    def with_space(self, space: ActionSpace) -> "Advisor":
        """The same model and reference under other actions, sharing what those leave alone."""
        other = Advisor(space, self.decision, self.table)
        other._original = self
        return other

    @cached_property
    def neighbours(self) -> Neighbours:
        """The accepted reference rows, which realism is measured against."""
        if self._original:
            return self._original.neighbours
        features = self.space.features[: len(self.decision.columns)]
        return Neighbours(features, self.space.reference, self.decision.accepts)

    @cached_property
    def refuters(self) -> list[Engine]:
        """Searches for a rejected row, one per forest."""
        forests = self.decision.forests
        return [Engine(self.space, [forest.flipped()], any_value=True) for forest in forests]

    def engine(self, margin: float = 0.0) -> Engine:
        engine = self._engines.get(margin)
        if engine is None:
            like = self._original.engine(margin) if self._original else None
            decision = self.decision.with_margin(margin) if margin else self.decision
            engine = Engine(self.space, like.forests if like else decision.forests, like=like)
            if len(self._engines) < _MOST_MARGINS:
                self._engines[margin] = engine
        return engine

    def deadline(self, request: SearchOptions, n_rows: int = 1, n_jobs: int | None = 1) -> float:
        """When the time for these rows is up, if their searches start now."""
        if request.time_limit is None:
            return np.inf
        self.engine(request.margin).compile(request.cost)
        return time.monotonic() + request.time_limit * -(-n_rows // thread_count(n_jobs))

    def solve(
        self,
        rows: Floats,
        request: SearchOptions,
        query: Query | None = None,
        *,
        n_jobs: int | None = 1,
        progress: Progress | None = None,
    ) -> Answers:
        """Search under the request, by default for the cheapest plan. See also `confirmed`."""
        query, engine = query or request.query(), self.engine(request.margin)
        if not request.margin and request.max_distance is None:
            return engine.solve(rows, query, n_jobs=n_jobs, progress=progress)
        # A margin or a distance is asked of plans, not of those who are accepted already.
        answers = Answers.accepted(rows)
        pending = np.flatnonzero((query.aim == Aim.HIGHEST) | ~self.decision.accepts(rows))
        if progress:
            progress(len(rows) - len(pending))
        if request.max_distance is None:
            found = engine.solve(rows[pending], query, n_jobs=n_jobs, progress=progress)
            answers.put(pending, found)
            return answers
        for row in pending:
            near = self.neighbours, request.max_distance
            answers.put([row], solve_near(engine, rows[row], query, *near, n_jobs))
            if progress:
                progress(1)
        return answers

    def accepts(self, before: Floats, after: Floats, like: Given) -> Bools:
        """The model's verdict on `after`. A live one gets the user's rows, with just the changes.

        `like` holds the rows of `before` as they were given.
        """
        if not self.decision.is_live:
            return self.decision.accepts(after)
        raw = RawRows.of(self.decision.columns, like)
        return self.decision.live_accepts(raw.edited(before, after))

    def confirmed(
        self,
        rows: Floats,
        answers: Answers,
        request: SearchOptions,
        like: Given,
        retry: bool = True,
        deadline: float | None = None,
    ) -> Answers:
        """The answers, with no plan left that the model itself turns down.

        With `retry`, the cheapest plan with a little room stands in for such a plan, if it is found
        by the `deadline`.
        """
        claims = np.flatnonzero(answers.has_plan | (answers.status == Status.ACCEPTED))
        if not len(claims):
            return answers
        own = like.take(claims)
        failed = claims[~self.accepts(rows[claims], answers.rows[claims], own)]
        if not len(failed):
            return answers
        warnings.warn(
            f"The model's own predict turned down {len(failed)} row(s) that its trees accept, "
            "most likely by rounding at the cutoff. They are 'feasible' or 'unknown' instead.",
            TreecourseWarning,
            stacklevel=2,
        )
        answers.status[failed], answers.cost[failed] = Status.UNKNOWN, np.nan
        answers.rows[failed] = rows[failed]
        if retry:
            self._retry(rows, answers, request, failed, like, deadline)
        return answers

    def _retry(
        self,
        rows: Floats,
        answers: Answers,
        request: SearchOptions,
        failed: np.ndarray,
        like: Given,
        deadline: float | None,
    ) -> None:
        safer = replace(request, margin=request.margin + _SAFETY_MARGIN)
        query = replace(safer.query(), deadline=deadline)
        if request.max_distance is None:
            again = self.engine(safer.margin).solve(rows[failed], query)
        else:
            again = self.solve(rows[failed], safer, query)
        own = like.take(failed)
        works = again.has_plan & self.accepts(rows[failed], again.rows, own)
        again.status[:], again.lower_bound[:] = Status.FEASIBLE, answers.lower_bound[failed]
        answers.put(failed[works], again.take(works))
