"""A model, its actions and its reference together, with all that is worked out from them once."""

import threading
import time
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from treecourse.actions.binding import bind
from treecourse.actions.completing import completing
from treecourse.actions.file import Actions
from treecourse.actions.space import ActionSpace
from treecourse.advice.neighbours import Neighbours
from treecourse.advice.options import SearchOptions
from treecourse.advice.steady import Steadiness
from treecourse.errors import ActionsError
from treecourse.ledger.comparators import Comparators
from treecourse.models.decision import Decision
from treecourse.models.given_formulas import with_given_formulas
from treecourse.models.pipelines.probe import probes_of
from treecourse.models.pipelines.steps import Cells
from treecourse.models.plan_values import (
    CELLS_FOR_OTHER_LIMITS,
    GridRun,
    runs_to_probe,
    values_to_probe,
)
from treecourse.models.replicas import Replicas
from treecourse.notes import muted
from treecourse.pickles import stamped, unstamped
from treecourse.search.computed_variables import unscorable_forests
from treecourse.search.engine import Engine, thread_count
from treecourse.tables.names import listing

Kept = TypeVar("Kept")

_MOST_MARGINS = 8
_MOST_KEPT = 8


class Advisor:
    """The owner of every cache: engines, lifted limits, comparators and neighbours."""

    # Gives an advisor whose probed steps were tried on further values. A pickle loses it.
    rebuilt: "Callable[[Mapping[str, Cells]], Advisor] | None" = None
    # If they were tried on applicants' values: the advisor before that, and those values.
    before_applicants: "tuple[Advisor, Mapping[str, Cells]] | None" = None

    def __init__(self, space: ActionSpace, decision: Decision, table: pd.DataFrame) -> None:
        self.decision = with_given_formulas(decision, space)
        self.space = completing(space, (forest.computed for forest in self.decision.forests))
        self.table = table  # the reference as it was given
        self.replicas: Replicas | None = None  # loaded afterwards, since they need the space
        self.lifted: dict[Hashable, Advisor] = {}  # by the limit that each is without
        self.limits: dict[str, dict[str, Any]] = {}  # of one call, already laid over the actions
        self._kept: dict[Hashable, Any] = {}  # the last used comes last
        self._keeping = threading.Lock()
        self._engines: dict[float, Engine] = {}
        self._steadiness: dict[float, Steadiness] = {}
        self._original: Advisor | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Only what it was made from: everything else is worked out again."""
        actions = self.space.actions
        inputs = {"actions": actions.to_dict(), "source": actions.source, "reference": self.table}
        inputs |= {"decision": self.decision, "replicas": self.replicas, "limits": self.limits}
        return stamped(inputs)

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = unstamped(state)
        actions = Actions(Actions.from_dict(state["actions"]).spec, state["source"])
        vars(self).update(vars(_bound(actions, state["decision"], state["reference"])))
        self.replicas, self.limits = state.get("replicas"), state.get("limits", {})

    def kept(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        """A variant of this advisor. The last few are kept; two threads may each make one."""
        with self._keeping:
            found = self._kept.get(key)
        found = make() if found is None else found
        with self._keeping:
            self._kept.pop(key, None)
            self._kept[key] = found
            if len(self._kept) > _MOST_KEPT:
                del self._kept[next(iter(self._kept))]
        return found

    def exact_on(self, runs: Iterable[GridRun]) -> "Advisor":
        """This advisor, or one whose probed steps were tried on these values too."""
        probes = probes_of(self.decision.columns)
        runs = list(runs) if probes else []
        if not (keys := tuple(run.key for probe in probes for run in runs_to_probe(probe, runs))):
            return self

        def make() -> Advisor:
            wanted = values_to_probe(self.space, only=runs)
            return self._probed_on(wanted) if wanted else self

        return self.kept(keys, make)

    def _probed_on(self, wanted: Mapping[str, Cells]) -> "Advisor":
        if self.rebuilt is None:
            raise ActionsError(
                f"The pipeline was not probed on the values that {listing([*wanted])} would take "
                "here. Build the explainer again from the model."
            )
        with muted():
            return self.rebuilt(wanted)

    def with_space(self, space: ActionSpace) -> "Advisor":
        """The same model and reference under other actions, sharing what those leave alone."""
        decision = self.decision
        if wanted := values_to_probe(space, CELLS_FOR_OTHER_LIMITS):
            decision = replace(self._probed_on(wanted).decision, policy=decision.policy)
        other = Advisor(space, decision, self.table)
        other._original = self
        return other

    def with_policy(self, **parts: Any) -> "Advisor":
        """The same with other `knock_outs` or `segments`. Realism keeps its yardstick."""
        assert self.decision.policy is not None
        decision = replace(self.decision, policy=replace(self.decision.policy, **parts))
        other = Advisor(self.space, decision, self.table)
        other._original = self
        return other

    @cached_property
    def without_conditions(self) -> "Advisor":
        """For questions about the score alone."""
        policy = self.decision.policy
        return (
            self.with_policy(knock_outs=(), segments=()) if policy and policy.conditions else self
        )

    @property
    def _with_same_trees(self) -> "Advisor | None":
        original = self._original
        return original if original and original.decision is self.decision else None

    @cached_property
    def neighbours(self) -> Neighbours:
        """The accepted reference rows, which realism is measured against."""
        if self._original:
            return self._original.neighbours
        features = self.space.features[: len(self.decision.columns)]
        return Neighbours(features, self.space.reference, self.decision.accepts)

    @cached_property
    def comparators(self) -> Comparators:
        """The accepted reference rows, indexed for ledgers, reasons and copied plans."""
        if original := self._with_same_trees:
            return original.comparators.with_space(self.space)
        return Comparators(self.space, self.decision)

    @cached_property
    def refuters(self) -> list[Engine]:
        """Searches for a rejected row, one per forest, and for a row that cannot be scored."""
        if original := self._with_same_trees:
            like = original.refuters
            return [Engine(self.space, one.forests, any_value=True, like=one) for one in like]
        forests = self.decision.forests
        failing = [*(forest.flipped() for forest in forests), *unscorable_forests(forests)]
        return [Engine(self.space, [forest], any_value=True) for forest in failing]

    def engine(self, margin: float = 0.0) -> Engine:
        engine = self._engines.get(margin)
        if engine is None:
            like = original.engine(margin) if (original := self._with_same_trees) else None
            if like:
                like.compile("percentile")  # once, and not in each engine that is like it
            decision = self.decision.with_margin(margin) if margin else self.decision
            engine = Engine(self.space, like.forests if like else decision.forests, like=like)
            if len(self._engines) < _MOST_MARGINS:
                self._engines[margin] = engine
        return engine

    def steadiness(self, margin: float = 0.0) -> Steadiness:
        """Searches for a rejected row beyond a plan."""
        found = self._steadiness.get(margin)
        if found is None:
            like = original.steadiness(margin) if (original := self._with_same_trees) else None
            found = Steadiness(self.engine(margin), like)
            if len(self._steadiness) < _MOST_MARGINS:
                self._steadiness[margin] = found
        return found

    def deadline(self, options: SearchOptions, n_rows: int = 1, n_jobs: int | None = 1) -> float:
        """When the time for these rows is up, if their searches start now."""
        if options.time_limit is None:
            return np.inf
        self.engine(options.margin).compile(options.cost)
        return time.monotonic() + options.time_limit * -(-n_rows // thread_count(n_jobs))


def from_first_pickle(space: ActionSpace, decision: Decision, table: pd.DataFrame) -> Advisor:
    """Those pickles hold a bound space, whose rules this release compiles otherwise."""
    return _bound(space.actions, decision, table)


def _bound(actions: Actions, decision: Decision, table: pd.DataFrame) -> Advisor:
    with muted():  # these notes were given when it was first made
        return Advisor(bind(actions, decision.all_columns, table), decision, table)
