"""Exact, actionable recourse for tree models: advise, account, audit and train."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from treecourse.errors import (
    ActionsError,
    DataError,
    ModelError,
    OptionError,
    TreecourseError,
    TreecourseWarning,
)

if TYPE_CHECKING:
    from treecourse.actions.file import Actions as Actions
    from treecourse.explainer.applicant import ApplicantReport as ApplicantReport
    from treecourse.explainer.audit import Audit as Audit
    from treecourse.explainer.front import Explainer as Explainer
    from treecourse.explainer.judgement import Judgement as Judgement
    from treecourse.explainer.ledger import Ledger as Ledger
    from treecourse.explainer.plan import Plan as Plan
    from treecourse.explainer.plans import Plans as Plans
    from treecourse.explainer.reasons import Reason as Reason
    from treecourse.explainer.reasons import Reasons as Reasons
    from treecourse.explainer.steps import Change as Change
    from treecourse.explainer.training import plot_tree as plot_tree
    from treecourse.explainer.training import trade_off as trade_off
    from treecourse.explainer.verifying import verify as verify
    from treecourse.learn.boosting.estimator import (
        RecourseBoostingClassifier as RecourseBoostingClassifier,
    )
    from treecourse.learn.estimators import RecourseForestClassifier as RecourseForestClassifier
    from treecourse.learn.estimators import RecourseTreeClassifier as RecourseTreeClassifier
    from treecourse.learn.evaluation import evaluate as evaluate
    from treecourse.learn.evaluation import recourse_scorer as recourse_scorer
    from treecourse.models.options import ModelOptions as ModelOptions
    from treecourse.tables.reading import read_table as read_table
    from treecourse.verifier.claims import Claim as Claim
    from treecourse.verifier.claims import Verification as Verification

# Each name loads on first use, so that `--help` and the verifier never wait for Numba.
_HOMES = {
    "Actions": "actions.file",
    "ApplicantReport": "explainer.applicant",
    "Audit": "explainer.audit",
    "Change": "explainer.steps",
    "Claim": "verifier.claims",
    "Explainer": "explainer.front",
    "Judgement": "explainer.judgement",
    "Ledger": "explainer.ledger",
    "ModelOptions": "models.options",
    "Plan": "explainer.plan",
    "Plans": "explainer.plans",
    "Reason": "explainer.reasons",
    "Reasons": "explainer.reasons",
    "RecourseBoostingClassifier": "learn.boosting.estimator",
    "RecourseForestClassifier": "learn.estimators",
    "RecourseTreeClassifier": "learn.estimators",
    "Verification": "verifier.claims",
    "evaluate": "learn.evaluation",
    "plot_tree": "explainer.training",
    "read_table": "tables.reading",
    "recourse_scorer": "learn.evaluation",
    "trade_off": "explainer.training",
    "verify": "explainer.verifying",
}

__all__ = [
    "ActionsError",
    "DataError",
    "ModelError",
    "OptionError",
    "TreecourseError",
    "TreecourseWarning",
]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'treecourse' has no attribute {name!r}")
    return getattr(import_module(f"treecourse.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
