"""Exact, actionable recourse for tree models: advise, account, audit and train."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from treecourse.errors import (
    ActionsError,
    DataError,
    ModelError,
    OptionError,
    PolicyError,
    TreecourseError,
    TreecourseWarning,
)
from treecourse.pickles import register_former_modules

if TYPE_CHECKING:
    from treecourse.actions.changes import Change as Change
    from treecourse.actions.file import Actions as Actions
    from treecourse.explainer import Explainer as Explainer
    from treecourse.learn.boosting.estimator import (
        RecourseBoostingClassifier as RecourseBoostingClassifier,
    )
    from treecourse.learn.estimators import RecourseForestClassifier as RecourseForestClassifier
    from treecourse.learn.estimators import RecourseTreeClassifier as RecourseTreeClassifier
    from treecourse.learn.evaluation import evaluate as evaluate
    from treecourse.learn.evaluation import recourse_scorer as recourse_scorer
    from treecourse.models.options import ModelOptions as ModelOptions
    from treecourse.results.applicant_report import ApplicantReport as ApplicantReport
    from treecourse.results.audit import Audit as Audit
    from treecourse.results.batch import Plans as Plans
    from treecourse.results.judgement import Judgement as Judgement
    from treecourse.results.ledger import Ledger as Ledger
    from treecourse.results.notice import Notice as Notice
    from treecourse.results.notice import Notices as Notices
    from treecourse.results.plan import Plan as Plan
    from treecourse.results.reasons import Reason as Reason
    from treecourse.results.reasons import Reasons as Reasons
    from treecourse.results.trade_off import plot_tree as plot_tree
    from treecourse.results.trade_off import trade_off as trade_off
    from treecourse.runs.retraining_runs import retrain as retrain
    from treecourse.tables.reading.opening import read_table as read_table
    from treecourse.verifier.claims import Claim as Claim
    from treecourse.verifier.claims import Verification as Verification
    from treecourse.verifying import verify as verify

# Each name loads on first use, so that `--help` and the verifier never wait for Numba.
_HOMES = {
    "Actions": "actions.file",
    "ApplicantReport": "results.applicant_report",
    "Audit": "results.audit",
    "Change": "actions.changes",
    "Claim": "verifier.claims",
    "Explainer": "explainer",
    "Judgement": "results.judgement",
    "Ledger": "results.ledger",
    "ModelOptions": "models.options",
    "Notice": "results.notice",
    "Notices": "results.notice",
    "Plan": "results.plan",
    "Plans": "results.batch",
    "Reason": "results.reasons",
    "Reasons": "results.reasons",
    "RecourseBoostingClassifier": "learn.boosting.estimator",
    "RecourseForestClassifier": "learn.estimators",
    "RecourseTreeClassifier": "learn.estimators",
    "Verification": "verifier.claims",
    "evaluate": "learn.evaluation",
    "plot_tree": "results.trade_off",
    "read_table": "tables.reading.opening",
    "recourse_scorer": "learn.evaluation",
    "retrain": "runs.retraining_runs",
    "trade_off": "results.trade_off",
    "verify": "verifying",
}

__all__ = [
    "ActionsError",
    "DataError",
    "ModelError",
    "OptionError",
    "PolicyError",
    "TreecourseError",
    "TreecourseWarning",
]
__all__ += _HOMES

register_former_modules()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'treecourse' has no attribute {name!r}")
    return getattr(import_module(f"treecourse.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
