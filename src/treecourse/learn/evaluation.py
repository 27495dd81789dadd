"""Held-out figures for any model that imports, with recourse decided by the exact search."""

import math
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from html import escape
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import Pipeline

from treecourse.actions.contradictions import check_derived
from treecourse.actions.unaffordable import warn_of_unaffordable
from treecourse.advice.advisor import Advisor
from treecourse.advice.options import SearchOptions
from treecourse.advice.solving import solve
from treecourse.arrays import Bools, Floats
from treecourse.audit.counts import RecourseCounts, count_recourse
from treecourse.binomial import check_confidence, upper_limit
from treecourse.checks import checked_number
from treecourse.errors import DataError, OptionError, suggestion
from treecourse.learn import inputs
from treecourse.models.decision import Decision
from treecourse.models.imported import ImportedModel
from treecourse.models.loading import import_models, load_decision
from treecourse.models.raw_rows import RawRows
from treecourse.notes import collected
from treecourse.printing import DASH, percent
from treecourse.search.query import Aim
from treecourse.tables.cells import meaning
from treecourse.tables.json_values import result_dict
from treecourse.tables.names import listing

FIGURES = ("accuracy", "auc", "recourse_ratio", "acceptance_rate", "rejected_with_recourse")
ANY_PLAN = "rejected_with_any_plan"  # a further figure where only steady plans count
PERCENT, RATIO = ".1%", ".3f"


@dataclass(frozen=True, repr=False)
class Evaluation(RecourseCounts):
    """How a model does on some rows. An undecided row counts as one without recourse.

    With `steady`, only steady plans count, and `any_plan` holds the figures for plans of any kind.
    """

    accuracy: float  # NaN without labels
    auc: float
    budget: float
    confidence: float
    unaffordable: str | None = None  # a sentence on the actions that the budget rules out
    notes: tuple[str, ...] = field(default=(), compare=False)
    steady: bool | float = False
    any_plan: "Evaluation | None" = None

    @property
    def risk_limit(self) -> float:
        """The exact upper limit on the true recourse risk, if the rows were a fresh sample."""
        return upper_limit(self.without_recourse + self.unknown, self.rows, self.confidence)

    def to_dict(self, *, strict: bool = False) -> dict[str, Any]:
        """The figures alone, with NaN for one that does not apply.

        With `strict`, as other results give theirs: strict JSON, with a format and the notes.
        """
        names = *FIGURES, "risk_limit", "unknown", "rows"
        figures = {name: getattr(self, name) for name in names}
        if self.any_plan is not None:
            figures[ANY_PLAN] = self.any_plan.rejected_with_recourse
        if strict and self.steady:
            figures["steady"] = self.steady
        return result_dict("evaluation", figures, self.notes) if strict else figures

    def __repr__(self) -> str:
        lines = [f"{name:<30}{text:>8}" for name, text in labelled(self).items()]
        return "\n".join(lines + textwrap.wrap(self.unaffordable or "", 100))

    def _repr_html_(self) -> str:
        cells = (f"<th>{escape(k)}</th><td>{escape(v)}</td>" for k, v in labelled(self).items())
        remark = f"<p>{escape(self.unaffordable)}</p>" if self.unaffordable else ""
        return "<table>" + "".join(f"<tr>{row}</tr>" for row in cells) + f"</table>{remark}"


def shown(value: float, form: str = PERCENT) -> str:
    if math.isnan(value):
        return DASH
    return percent(value) if form == PERCENT else format(value, form)


def labelled(found: Evaluation) -> dict[str, str]:
    """The figures as they are printed."""
    helped = {"Rejected people with recourse": shown(found.rejected_with_recourse)}
    if found.any_plan is not None:
        how_far = "" if found.steady is True else f" ({found.steady:g})"
        helped = {
            "Rejected with any plan": shown(found.any_plan.rejected_with_recourse),
            f"With a steady plan{how_far}": shown(found.rejected_with_recourse),
        }
    ratio = "Steady ratio" if found.steady else "Recourse ratio"
    return {
        "Rows": f"{found.rows:,}",
        "Accuracy": shown(found.accuracy, RATIO),
        "AUC": shown(found.auc, RATIO),
        "Accepted": shown(found.acceptance_rate),
        **helped,
        f"{ratio} (budget {found.budget:g})": shown(found.recourse_ratio),
        f"Risk at most ({100 * found.confidence:g}% confidence)": shown(found.risk_limit),
        "Undecided rows": f"{found.unknown:,}",
    }


def side_by_side(heading: str, columns: dict[str, dict[str, str]]) -> str:
    """Labelled figures as a table, with a column for each title."""
    lines = [f"{heading:<32}" + "".join(f"{title:>12}" for title in columns)]
    for name in next(iter(columns.values())):
        lines.append(f"{name:<32}" + "".join(f"{one[name]:>12}" for one in columns.values()))
    return "\n".join(lines)


def evaluate(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    reference: Any,
    actions: Any = None,
    desired: Any = None,
    budget: float | None = None,
    percentiles: str | None = None,
    threshold: float | None = None,
    acceptance_rate: float | None = None,
    steady: bool | float = False,
    confidence: float = 0.95,
    time_limit: float = 1.0,
    n_jobs: int | None = None,
) -> Evaluation:
    """Accuracy, AUC and recourse on the rows `X`, with an exact upper limit on the recourse risk.

    `model` is anything that `Explainer` takes, and `reference` is its training table. `actions`,
    `desired`, `budget` and `percentiles` default to a recourse-aware estimator's own, also inside
    a pipeline or a fitted search; other models need the first two, and get a budget of 0.3.
    `time_limit` is in seconds for each row.
    `acceptance_rate` moves the cutoff until that share of `X` is accepted, as nearly as ties allow.
    `steady` counts only steady plans, as in `Explainer.recourse`; see the result's `any_plan`.
    """
    check_confidence(confidence)
    budget = checked_number("budget", _setting(model, "budget", budget, 0.3))
    time_limit = checked_number("time_limit", time_limit)
    options = SearchOptions(
        "max-percentile", budget, None, time_limit or 1e-9, steady=steady, aim=Aim.ANY
    )
    reference, X = inputs.as_table(reference), inputs.as_table(X)
    with collected() as notes:
        models = import_models(model)
        decision = load_decision(models, reference, _setting(model, "desired", desired), threshold)
        percentiles = _setting(model, "percentiles", percentiles, "empirical")
        actions = _setting(model, "actions", actions)
        space = inputs.action_space(actions, decision.columns, reference, percentiles)
        unaffordable = warn_of_unaffordable(space, "max-percentile", budget)
        rows = inputs.encode(space.schema, X, "the held-out rows")
        check_derived(space, rows, what="the held-out rows")
        if acceptance_rate is not None:
            if threshold is not None:
                raise OptionError("Give threshold or acceptance_rate, not both.")
            rate = checked_number("acceptance_rate", acceptance_rate, 0, 1)
            decision = _accepting(rate, rows, decision, models, reference)
        outcomes = None if y is None else _outcomes(models, decision.desired, y, len(rows))

        given = RawRows.of(decision.columns, X)
        decision.check_against_live(given, rows)
        advisor = Advisor(space, decision, reference)
        found, _ = measure(advisor, rows, given, outcomes, options, confidence, n_jobs)
    return replace(found, unaffordable=unaffordable, notes=tuple(notes))


def _accepting(
    rate: float, rows: Floats, decision: Decision, models: list[ImportedModel], reference: Any
) -> Decision:
    """The decision that accepts this share of the rows: the model's own, if that does."""
    chances = decision.probability(rows)
    threshold = threshold_for(chances, rate)
    if ((chances >= threshold) == decision.accepts(rows)).all():
        return decision
    try:
        return load_decision(models, reference, decision.desired, threshold)
    except OptionError as error:
        raise OptionError(f"acceptance_rate={rate:g} moves the cutoff. {error}") from None


def threshold_for(chances: Floats, rate: float) -> float:
    """The cutoff on these probabilities that accepts the share nearest to `rate`."""
    values, counts = np.unique(chances, return_counts=True)
    accepted = len(chances) - np.append(0, np.cumsum(counts))
    cutoffs = (np.append(0.0, values) + np.append(values, 1.0)) / 2
    return float(cutoffs[np.abs(accepted - rate * len(chances)).argmin()])


def measure(
    advisor: Advisor,
    rows: Floats,
    given: RawRows,
    desired: Bools | None,
    options: SearchOptions,
    confidence: float,
    n_jobs: int | None,
) -> tuple[Evaluation, Bools]:
    """The figures, and who has a plan of any kind. `desired` holds the real outcomes, if known."""
    assert options.budget is not None
    answers = solve(advisor, rows, given, options.plain(), n_jobs=n_jobs)
    skill = (math.nan, math.nan) if desired is None else _skill(advisor.decision, rows, desired)
    found = Evaluation(
        **vars(count_recourse(answers.status)),
        accuracy=skill[0],
        auc=skill[1],
        budget=options.budget,
        confidence=confidence,
    )
    if options.steady:
        status, asked = answers.status.copy(), np.flatnonzero(answers.has_plan)
        status[asked] = solve(
            advisor, rows[asked], given.take(asked), options, n_jobs=n_jobs
        ).status
        counts = vars(count_recourse(status))
        found = replace(found, **counts, steady=options.steady, any_plan=found)
    return found, answers.has_plan


def recourse_scorer(figure: str | None = None, *, reference: Any, **options: Any) -> "_Scorer":
    """A `scoring=` for scikit-learn's searches. `options` go to `evaluate`.

    It gives accuracy, auc, recourse_ratio, acceptance_rate and rejected_with_recourse from one
    search, or just the `figure` named. With `steady`, those count steady plans only, and
    rejected_with_any_plan joins them.
    """
    # Checked now, since a search would turn the error into a warning and a score of NaN.
    known = figures_for("The scorer", options)
    if figure is not None and figure not in known:
        hint = suggestion(figure, known)
        raise OptionError(f"figure must be one of {listing(known)}, not {figure!r}.{hint}")
    return _Scorer(figure, options | {"reference": inputs.as_table(reference)})


def figures_for(caller: str, options: Mapping[str, Any]) -> tuple[str, ...]:
    """The names of the figures that `evaluate` gives with these options, which are checked."""
    known = evaluate.__kwdefaults__ or {}
    for name in options:
        if name not in known:
            raise OptionError(f"{caller} has no option {name!r}.{suggestion(name, known)}")
    is_steady = SearchOptions(steady=options.get("steady", False)).steady
    return (*FIGURES, ANY_PLAN) if is_steady else FIGURES


def innermost(model: Any) -> Any:
    """The estimator at the end of any pipelines and fitted searches."""
    if isinstance(model, Pipeline):
        return innermost(model[-1])
    return innermost(model.best_estimator_) if hasattr(model, "best_estimator_") else model


@dataclass(frozen=True, eq=False)
class _Scorer:
    figure: str | None
    options: dict[str, Any]

    def __call__(self, estimator: Any, X: Any, y: Any = None) -> float | dict[str, float]:
        found = evaluate(estimator, X, y, **self.options).to_dict()
        figures = {name: found[name] for name in (*FIGURES, ANY_PLAN) if name in found}
        return figures if self.figure is None else figures[self.figure]

    def __repr__(self) -> str:
        return f"recourse_scorer({self.figure!r})"


def _setting(model: Any, name: str, given: Any, default: Any = None) -> Any:
    model = innermost(model)
    own = getattr(model, name, default) if hasattr(model, "__treecourse_model__") else default
    if given is None and own is None:
        raise OptionError(f"Give {name}=; a {type(model).__name__} does not carry its own.")
    return own if given is None else given


def _outcomes(models: list[ImportedModel], desired: object, y: Any, count: int) -> Bools:
    classes = list(dict.fromkeys(label for model in models for label in model.classes or ()))
    if not classes:
        raise OptionError("Accuracy and AUC are for classifiers; leave out y for a regressor.")
    which, labels = pd.factorize(inputs.read_labels(y, count))
    for label in labels.tolist():
        if not any(_same(label, own) for own in classes):
            raise DataError(f"y holds {label!r}, but the model's classes are {listing(classes)}.")
    exact = [label == desired for label in labels.tolist()]
    is_desired = exact if any(exact) else [_same(one, desired) for one in labels.tolist()]
    return np.array(is_desired)[which]


def _skill(decision: Decision, rows: Floats, desired: Bools) -> tuple[float, float]:
    """Accuracy and AUC in telling the desired class from the rest."""
    accuracy = float((decision.accepts(rows) == desired).mean())
    if desired.all() or not desired.any():
        return accuracy, math.nan
    return accuracy, float(roc_auc_score(desired, decision.probability(rows)))


def _same(label: object, other: object) -> bool:
    return label == other or meaning(label) == meaning(other)
