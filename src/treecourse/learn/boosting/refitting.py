"""Refitting, with the best reachable point of each row without recourse as an accepted example.

The search runs at the recalibrated cutoff, so that accepting more people earns nothing. Each refit
starts from scratch.
"""

from copy import deepcopy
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
from treecourse.errors import ModelError
from treecourse.learn.boosting.calibration import Line, fit_line
from treecourse.learn.boosting.libraries import Examples, Library
from treecourse.learn.boosting.sample import Framer, RowSplit, Sample
from treecourse.models.decision import Decision
from treecourse.models.loading import load_decision
from treecourse.search.query import Aim
from treecourse.tables.schema import Schema

_MOST_SEARCHED = 4000  # rejected rows a refit; beyond that a sample stands in, with more weight
_WORK_A_TREE = 2e4  # a row's search stops here, with the best point so far
_MOST_NEIGHBOURS, _MOST_PROBES = 5000, 500
_USUAL_SHARE = 0.95
_RESCALING_TOLERANCE = 1e-3  # in log-odds, for float32 sums


@dataclass(frozen=True, eq=False)
class BoosterAdapter:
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


class UncalibratedFit(NamedTuple):
    """A fitted model that is not yet recalibrated."""

    model: Any
    log_odds: Floats  # of the desired class, on the held-out rows
    line: Line
    added: int = 0  # points trained on
    dropped: int = 0  # points left out as unrealistic


@dataclass(frozen=True, eq=False)
class Refitter:
    adapter: BoosterAdapter
    space: ActionSpace
    parts: RowSplit
    signs: dict[int, int]  # the library's
    budget: float
    threshold: float | None
    refits: int
    max_distance: float | str | None
    n_jobs: int | None
    seed: int

    def refit(self, recourse_weight: float) -> UncalibratedFit:
        """Points are kept, so a row that stays without recourse weighs more with each refit."""
        fit, sample = None, self.parts.fitted_on
        rng, dropped = np.random.default_rng(self.seed), 0
        for _ in range(self.refits if recourse_weight else 0):
            before, points = self._best_points(fit or self._first, rng)
            real = self._is_realistic(before, points.rows)
            dropped += int((~real).sum())
            if real.any():
                weighted = points._replace(weight=points.weight * recourse_weight)
                sample = sample.plus(weighted.take(real))
                fit = self._fit(sample)
        added = len(sample.rows) - len(self.parts.fitted_on.rows)
        return (fit or self._first)._replace(added=added, dropped=dropped)

    def _fit(self, sample: Sample) -> UncalibratedFit:
        examples = self.adapter.examples(self.space.schema, sample)
        return self.scored(self.adapter.library.fit(examples, self.signs, None))

    def scored(self, model: Any) -> UncalibratedFit:
        held_out = self.parts.held_out
        log_odds = self._log_odds(model, held_out.rows)
        line = fit_line(log_odds, held_out.desired, held_out.weight)
        return UncalibratedFit(model, log_odds, line)

    def recalibrated(self, fit: UncalibratedFit) -> Any:
        model, library = deepcopy(fit.model), self.adapter.library
        library.rescale(model, fit.line.slope, self.adapter.sign(1) * fit.line.shift)
        wanted, found = fit.line(fit.log_odds), self._log_odds(model, self.parts.held_out.rows)
        if np.abs(found - wanted)[np.abs(wanted) < 10].max(initial=0) > _RESCALING_TOLERANCE:
            raise ModelError(
                f"The {library.name} model does not score as expected once recalibrated. It may "
                "come from a library version that treecourse does not know."
            )
        return model

    @cached_property
    def distance_limit(self) -> float | None:
        """By default as far as real people with the desired outcome are from each other."""
        if not isinstance(self.max_distance, str):
            return self.max_distance
        held_out = self.parts.held_out
        usual = self._neighbours.distance(held_out.rows[held_out.desired][:_MOST_PROBES])
        return max(float(np.quantile(usual, _USUAL_SHARE)), self.budget)

    @cached_property
    def _first(self) -> UncalibratedFit:
        return self._fit(self.parts.fitted_on)

    @cached_property
    def _neighbours(self) -> Neighbours:
        rows = self.parts.fitted_on.rows[self.parts.fitted_on.desired]
        order = np.random.default_rng(self.seed).permutation(len(rows))
        return Neighbours(self.space.features, rows[order[:_MOST_NEIGHBOURS]])

    def _log_odds(self, model: Any, rows: Floats) -> Floats:
        frame = self.adapter.framer(self.space.schema, rows)
        return self.adapter.library.log_odds(model, frame, self.adapter.place)

    def _best_points(self, fit: UncalibratedFit, rng: np.random.Generator) -> tuple[Floats, Sample]:
        """Rejected rows that can do better but not well enough, and the best point of each.

        The cutoff is the recalibrated one, so that accepting more people earns nothing.
        """
        fitted_on, cutoff = self.parts.fitted_on, logit(self.threshold or 0.5)
        scores = fit.line(self._log_odds(fit.model, fitted_on.rows))
        rejected = np.flatnonzero(scores < cutoff)
        if not len(rejected):
            return fitted_on.rows[:0], fitted_on.take(rejected)
        asked = np.sort(rng.permutation(rejected)[:_MOST_SEARCHED])
        rows, decision = fitted_on.rows[asked], self.adapter.decision(fit.model)
        work = _WORK_A_TREE * max(decision.forests[0].n_trees, 100)
        options = SearchOptions(
            "max-percentile", self.budget, None, None, aim=Aim.HIGHEST, work_limit=work
        )
        advisor = Advisor(self.space, decision, self.adapter.table)
        best = solve(advisor, rows, None, options, n_jobs=self.n_jobs).rows
        reached = fit.line(self._log_odds(fit.model, best))
        short = (scores[asked] < reached) & (reached < cutoff)
        weight = fitted_on.weight[asked] * len(rejected) / len(asked)
        return rows[short], Sample(best, np.ones(len(best), bool), weight).take(short)

    def _is_realistic(self, before: Floats, points: Floats) -> Bools:
        """Near a real person with the desired outcome, or no further than the row was."""
        if self.distance_limit is None:
            return np.ones(len(points), bool)
        distance = self._neighbours.distance(points) - DISTANCE_TOLERANCE
        real = distance <= self.distance_limit
        real[~real] = distance[~real] <= self._neighbours.distance(before[~real])
        return real
