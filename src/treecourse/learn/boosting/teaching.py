"""The method: refit with each stranded row's best reachable point as an accepted example."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from treecourse.actions.costs import DISTANCE_TOLERANCE
from treecourse.actions.space import ActionSpace
from treecourse.advice.advisor import Advisor
from treecourse.advice.neighbours import Neighbours
from treecourse.advice.options import SearchOptions
from treecourse.advice.solving import solve
from treecourse.arrays import Bools, Floats
from treecourse.learn.boosting.calibration import Line, fit_line
from treecourse.learn.boosting.libraries import Examples, Library
from treecourse.learn.boosting.sample import Framer, Parts, Sample
from treecourse.models.decision import Decision
from treecourse.models.loading import load_decision
from treecourse.search.query import Aim
from treecourse.tables.schema import Schema

_MOST_SEARCHED = 4000  # rejected rows a refit; beyond that a sample stands in, with more weight
_WORK_A_TREE = 2e4  # a row's search stops here, with the best point so far
_MOST_NEIGHBOURS, _MOST_PROBES = 5000, 500
_USUAL_SHARE = 0.95


@dataclass(frozen=True, eq=False)
class Classroom:
    """The user's library and table: fits models to encoded rows, and reads them back."""

    library: Library
    framer: Framer
    table: pd.DataFrame
    place: int  # of the desired class

    def examples(self, schema: Schema, sample: Sample) -> Examples:
        labels = (sample.desired == bool(self.place)).astype(int)
        return Examples(self.framer(schema, sample.rows), labels, sample.weight)

    def decision(self, model: Any, threshold: float | None = None) -> Decision:
        return load_decision(model, self.table, self.place, threshold)

    def sign(self, sign: int) -> int:
        """Between a constraint on the desired class and the library's, which is on class 1."""
        return sign if self.place else -sign


class Draft(NamedTuple):
    """A fitted model that is not yet recalibrated."""

    model: Any
    log_odds: Floats  # of the desired class, on the held-out rows
    line: Line
    added: int = 0  # points trained on
    dropped: int = 0  # points left out as unrealistic


@dataclass(frozen=True, eq=False)
class Teacher:
    room: Classroom
    space: ActionSpace
    parts: Parts
    signs: dict[int, int]  # the library's
    budget: float
    threshold: float | None
    refits: int
    max_distance: float | str | None
    n_jobs: int | None
    seed: int

    def teach(self, recourse_weight: float) -> Draft:
        """Points pile up, so a row that stays stranded pulls harder with each refit."""
        draft, sample = None, self.parts.taught
        rng, dropped = np.random.default_rng(self.seed), 0
        for _ in range(self.refits if recourse_weight else 0):
            before, points = self._stranded(draft or self._first, rng)
            real = self._is_realistic(before, points.rows)
            dropped += int((~real).sum())
            if real.any():
                weighted = points._replace(weight=points.weight * recourse_weight)
                sample = sample.plus(weighted.take(real))
                draft = self.draft(sample)
        added = len(sample.rows) - len(self.parts.taught.rows)
        return (draft or self._first)._replace(added=added, dropped=dropped)

    def draft(self, sample: Sample) -> Draft:
        examples = self.room.examples(self.space.schema, sample)
        return self.judged(self.room.library.fit(examples, self.signs, None))

    def judged(self, model: Any) -> Draft:
        held_out = self.parts.held_out
        log_odds = self._log_odds(model, held_out.rows)
        return Draft(model, log_odds, fit_line(log_odds, held_out.desired, held_out.weight))

    @cached_property
    def distance_limit(self) -> float | None:
        """By default as far as real people with the desired outcome are from each other."""
        if not isinstance(self.max_distance, str):
            return self.max_distance
        held_out = self.parts.held_out
        usual = self._neighbours.distance(held_out.rows[held_out.desired][:_MOST_PROBES])
        return max(float(np.quantile(usual, _USUAL_SHARE)), self.budget)

    @cached_property
    def _first(self) -> Draft:
        return self.draft(self.parts.taught)

    @cached_property
    def _neighbours(self) -> Neighbours:
        rows = self.parts.taught.rows[self.parts.taught.desired]
        order = np.random.default_rng(self.seed).permutation(len(rows))
        return Neighbours(self.space.features, rows[order[:_MOST_NEIGHBOURS]])

    def _log_odds(self, model: Any, rows: Floats) -> Floats:
        frame = self.room.framer(self.space.schema, rows)
        return self.room.library.log_odds(model, frame, self.room.place)

    def _stranded(self, draft: Draft, rng: np.random.Generator) -> tuple[Floats, Sample]:
        """Rejected rows that can do better but not well enough, and the best point of each.

        The cutoff is the recalibrated one, so that accepting more people earns nothing.
        """
        taught, cutoff = self.parts.taught, logit(self.threshold or 0.5)
        scores = draft.line(self._log_odds(draft.model, taught.rows))
        rejected = np.flatnonzero(scores < cutoff)
        if not len(rejected):
            return taught.rows[:0], taught.take(rejected)
        asked = np.sort(rng.permutation(rejected)[:_MOST_SEARCHED])
        rows, decision = taught.rows[asked], self.room.decision(draft.model)
        work = _WORK_A_TREE * max(decision.forests[0].n_trees, 100)
        options = SearchOptions(
            "max-percentile", self.budget, None, None, aim=Aim.HIGHEST, work_limit=work
        )
        advisor = Advisor(self.space, decision, self.room.table)
        best = solve(advisor, rows, None, options, n_jobs=self.n_jobs).rows
        reached = draft.line(self._log_odds(draft.model, best))
        short = (scores[asked] < reached) & (reached < cutoff)
        weight = taught.weight[asked] * len(rejected) / len(asked)
        return rows[short], Sample(best, np.ones(len(best), bool), weight).take(short)

    def _is_realistic(self, before: Floats, points: Floats) -> Bools:
        """Near a real person with the desired outcome, or no further than the row was."""
        if self.distance_limit is None:
            return np.ones(len(points), bool)
        distance = self._neighbours.distance(points) - DISTANCE_TOLERANCE
        real = distance <= self.distance_limit
        real[~real] = distance[~real] <= self._neighbours.distance(before[~real])
        return real
