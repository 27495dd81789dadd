"""Keeping users' pickles loading: the names that have moved, and a version in each state."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from types import ModuleType
from typing import Any

from treecourse.errors import DataError

VERSION = 2  # the first pickles hold none

# A pickle names each class by its module. Add a line here when such a class moves or is renamed.
MOVED = {
    "audit.record.Change": "audit.record.BaselineChange",
    "explainer.applicant.ApplicantReport": "results.applicant_report.ApplicantReport",
    "explainer.audit.Audit": "results.audit.Audit",
    "explainer.front.Explainer": "explainer.Explainer",
    "explainer.judgement.Judgement": "results.judgement.Judgement",
    "explainer.ledger.Ledger": "results.ledger.Ledger",
    "explainer.plan.Case": "results.plan.PlanInputs",
    "explainer.plan.Plan": "results.plan.Plan",
    "explainer.plans.Plans": "results.batch.Plans",
    "explainer.reasons.Reason": "results.reasons.Reason",
    "explainer.reasons.Reasons": "results.reasons.Reasons",
    "explainer.steps.Change": "actions.changes.Change",
    "explainer.training.TradeOff": "results.trade_off.TradeOff",
    "explainer.why_not.WhyNot": "results.plan.WhyNot",
    "learn.boosting.goal.Goal": "learn.boosting.risk_target.RiskTarget",
    "models.decision.Judge": "models.decision.ModelDecision",
    "models.from_catboost._Generic": "models.importers.from_catboost._Generic",
    "models.from_xgboost._Booster": "models.importers.from_xgboost._Booster",
    "models.from_xgboost._RawScores": "models.importers.from_xgboost._RawScores",
    "models.heads.Binary": "models.decision_rules.Binary",
    "models.heads.Goal": "models.decision_rules.Goal",
    "models.heads.OneVersusRest": "models.decision_rules.OneVersusRest",
    "models.heads.Regression": "models.decision_rules.Regression",
    "models.heads.Shares": "models.decision_rules.Shares",
    "models.heads.Softmax": "models.decision_rules.Softmax",
    "models.live.Feed": "models.live.InputFormat",
    "models.live.Live": "models.live.LiveModel",
    "models.native.VotingForest": "models.importers.native.VotingForest",
    "models.sklearn_trees._AdaBoostLink": "models.importers.sklearn_trees._AdaBoostLink",
    "models.sklearn_wrappers._Calibrated": "models.importers.sklearn_wrappers._Calibrated",
    "models.sklearn_wrappers._Response": "models.importers.sklearn_wrappers._Response",
    "models.sklearn_wrappers._Thresholded": "models.importers.sklearn_wrappers._Thresholded",
    "models.steps.Lookup": "models.pipelines.steps.Lookup",
    "search.advisor.Advisor": "advice.advisor.from_first_pickle",
    "search.blockers.Limit": "advice.blockers.Limit",
    "search.request.Request": "advice.options.SearchOptions",
}
# Modules that are still there, and so answer for their old names with `former_names`.
_KEPT = {"audit.record", "models.decision", "models.live"}


def former_names(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`, which finds what it once held."""

    def find(name: str) -> Any:
        place = MOVED.get(f"{module.removeprefix('treecourse.')}.{name}")
        if place is None:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        home, _, new_name = place.rpartition(".")
        return getattr(import_module(f"treecourse.{home}"), new_name)

    return find


def register_former_modules() -> None:
    """Stand-ins for the modules that are gone. They import nothing until a pickle asks."""
    for name in {f"treecourse.{old}" for old in {key.rpartition(".")[0] for key in MOVED} - _KEPT}:
        sys.modules[name] = module = ModuleType(name)
        vars(module)["__getattr__"] = former_names(name)


def renaming_fields(**new_names: str) -> Callable[[Any, Mapping[str, Any]], None]:
    """A `__setstate__` for a class whose fields once had other names."""

    def set_state(self: Any, state: Mapping[str, Any]) -> None:
        vars(self).update({new_names.get(name, name): value for name, value in state.items()})

    return set_state


def stamped(state: Mapping[str, Any]) -> dict[str, Any]:
    return {**state, "treecourse_pickle": VERSION}


def unstamped(state: Mapping[str, Any]) -> dict[str, Any]:
    """The state without its version, if this release reads that version."""
    rest = dict(state)
    if (version := rest.pop("treecourse_pickle", 1)) > VERSION:
        raise DataError(
            f"This pickle has version {version}, and this release reads up to {VERSION}. "
            "Upgrade treecourse."
        )
    return rest


class VersionedPickle:
    """For an estimator, whose state is its parameters and what it has learnt."""

    def __getstate__(self) -> dict[str, Any]:
        return stamped(super().__getstate__())  # type: ignore[arg-type]

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        super().__setstate__(unstamped(state))  # type: ignore[misc]
