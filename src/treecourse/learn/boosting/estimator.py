"""Recourse-aware boosting as a scikit-learn estimator."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from treecourse.actions.unaffordable import warn_of_unaffordable
from treecourse.arrays import Floats, floats
from treecourse.binomial import check_confidence
from treecourse.checks import checked_count, checked_number
from treecourse.errors import OptionError
from treecourse.files import FilePath
from treecourse.learn import inputs
from treecourse.learn.boosting.calibration import cross_fitted, measure_calibration
from treecourse.learn.boosting.comparison import Comparison, ModelComparer
from treecourse.learn.boosting.libraries import library_of, save_model
from treecourse.learn.boosting.monotone import Constraint, choose_constraints
from treecourse.learn.boosting.refitting import BoosterAdapter, Refitter, UncalibratedFit
from treecourse.learn.boosting.report import Report
from treecourse.learn.boosting.risk_target import RiskTarget, lightest
from treecourse.learn.boosting.sample import (
    Framer,
    RowSplit,
    Sample,
    divide,
    only_pair,
    read_sample,
)
from treecourse.learn.inputs import Training
from treecourse.models.imported import ImportedModel, plain_values
from treecourse.models.importers.dispatch import import_model
from treecourse.models.importers.sklearn_wrappers import with_threshold
from treecourse.models.options import ModelOptions
from treecourse.models.raw_rows import RawRows
from treecourse.notes import warn
from treecourse.search.engine import thread_count
from treecourse.tables.schema import Schema

MOST_REFITS = 100


class RecourseBoostingClassifier(inputs.BinaryClassifier):
    """The user's own XGBoost or LightGBM classifier, refitted to leave people a way out.

    For each rejected row without a plan, the exact search finds the best point that it can reach.
    Those points join the training rows as lightly weighted accepted examples. The result is
    recalibrated on real held-out rows, inside its own trees.

    Parameters
    ----------
    booster : XGBClassifier or LGBMClassifier
        Only its settings are read; it is never changed.
    actions, desired, budget, percentiles
        As for `RecourseTreeClassifier`.
    recourse_weight : float
        The weight of an added point, as a share of its row's own. At 0 the model is only
        constrained and recalibrated.
    max_risk : float, optional
        Use the lightest weight that, with this `confidence`, leaves at most this share of all
        people rejected without recourse. `recourse_weight` is then not read.
    threshold : float, optional
        Accept when the probability of the desired class reaches this. By default, a half.
    refits : int
        How often to search and fit again.
    monotone : bool
        Constrain each changeable number that the booster does not constrain itself.
    max_distance : "auto", float or None
        Leave out a point that is further than this from every real row with the desired outcome,
        and further than its own row was. "auto" is how far 95% of such rows are from the others.
    validation_fraction : float
        The share of rows held out for recalibration and early stopping, unless `fit` gets an
        `eval_set`. `max_risk` holds out as many again.
    n_jobs : int, optional
        Threads for the search. The booster keeps its own setting.
    random_state
        Chooses the held-out rows.

    Attributes
    ----------
    estimator_ : XGBClassifier or LGBMClassifier
        An ordinary model of that library. Its classes 0 and 1 are `classes_`, in order.
    plain_estimator_ : XGBClassifier or LGBMClassifier
        The booster as given, fitted to the same rows.
    report_
        Constraints, calibration, the goal, and the two models side by side on the held-out rows.
    recourse_weight_ : float
        The weight that was used.
    feature_importances_, classes_, desired_, n_features_in_, feature_names_in_
    """

    def __init__(
        self,
        booster: Any,
        actions: Any,
        desired: Any = 0,
        budget: float = 0.3,
        recourse_weight: float = 0.1,
        max_risk: float | None = None,
        *,
        threshold: float | None = None,
        refits: int = 2,
        monotone: bool = True,
        max_distance: float | str | None = "auto",
        validation_fraction: float = 0.1,
        confidence: float = 0.95,
        percentiles: str = "empirical",
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.booster = booster
        self.actions = actions
        self.desired = desired
        self.budget = budget
        self.recourse_weight = recourse_weight
        self.max_risk = max_risk
        self.threshold = threshold
        self.refits = refits
        self.monotone = monotone
        self.max_distance = max_distance
        self.validation_fraction = validation_fraction
        self.confidence = confidence
        self.percentiles = percentiles
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        eval_set: Any = None,
        eval_sample_weight: Any = None,
    ) -> Self:
        """`eval_set` is a pair (X, y) of real rows to use in place of holding some out.

        `sample_weight` weighs the fit and the calibration; other figures count people. With
        `early_stopping_rounds`, the plain fit stops on the held-out rows, and every refit grows
        that many trees.
        """
        self._check_options()
        training = inputs.read_training(X, y, sample_weight, self.desired)
        library = library_of(self.booster, training.classes)
        framer = Framer(training.frame, training.columns)
        adapter = BoosterAdapter(library, framer, training.frame, training.desired_place)
        (seed,) = inputs.seeds(self.random_state, 1)
        refitter, plain, constraints = self._prepare(
            adapter, training, seed, eval_set, eval_sample_weight
        )
        unaffordable = warn_of_unaffordable(refitter.space, "max-percentile", self.budget)
        comparer = ModelComparer(
            refitter.space, adapter.table, self.budget, self.confidence, self.n_jobs
        )
        fit, goal = self._chosen(refitter, comparer)
        model = refitter.recalibrated(fit)

        held_out = refitter.parts.held_out
        outcomes = held_out.desired, held_out.weight
        both = held_out.plus(refitter.parts.risk_test)
        self.report_ = Report(
            recourse_weight=float(goal.recourse_weight if goal else self.recourse_weight),
            added_points=fit.added,
            dropped_points=fit.dropped,
            max_distance=refitter.distance_limit,
            constraints={refitter.space.schema.names[i]: one for i, one in constraints.items()},
            plain_calibration=measure_calibration(refitter.scored(plain).log_odds, *outcomes),
            calibration_before=measure_calibration(fit.log_odds, *outcomes),
            calibration_after=measure_calibration(cross_fitted(fit.log_odds, *outcomes), *outcomes),
            comparison=comparer.compare(plain, model, adapter.place, self.threshold, both),
            goal=goal,
            unaffordable=unaffordable,
        )
        training.describe(self)
        self.estimator_, self.plain_estimator_ = model, plain
        self.recourse_weight_ = self.report_.recourse_weight
        self._schema, self._framer = refitter.space.schema, framer
        self._place, self._threshold = adapter.place, self.threshold
        if goal is not None and not goal.met:
            warn(goal.verdict)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """One column for each of `classes_`, straight from `estimator_`."""
        inputs.check_fitted(self)
        frame = self._framer(self._schema, inputs.read_rows(self, self._schema, X))
        return floats(self.estimator_.predict_proba(frame) if len(frame) else np.empty((0, 2)))

    def predict(self, X: Any) -> np.ndarray:
        chances = self.predict_proba(X)
        if self._threshold is None:
            return self.classes_[(chances[:, 1] > 0.5).astype(int)]
        accepted = chances[:, self._place] >= self._threshold
        return self.classes_[np.where(accepted, self._place, 1 - self._place)]

    def compare(
        self, X: Any, y: Any, *, reference: Any, steady: bool | float = False
    ) -> Comparison:
        """This model against the plain one on other rows. `reference` is the training table.

        `steady` is as in `evaluate`.

        The plain model's cutoff is moved to accept as many people. A plan's cost and distance are
        medians over up to 100 plans.
        """
        inputs.check_fitted(self)
        table = inputs.as_table(reference)
        space = inputs.action_space(self.actions, self._schema.columns, table, self.percentiles)
        sample = read_sample(space.schema, X, y, None, self.classes_, self._place, "X")
        warn_of_unaffordable(space, "max-percentile", self.budget)
        comparer = ModelComparer(space, table, self.budget, self.confidence, self.n_jobs, steady)
        models = self.plain_estimator_, self.estimator_
        return comparer.compare(*models, self._place, self._threshold, sample)

    def save(self, path: FilePath) -> None:
        """Write `estimator_` as its library's own file, which does not hold `threshold`.

        XGBoost's `missing=` is noted there, which treecourse reads but XGBoost 2 and later do not.
        """
        inputs.check_fitted(self)
        save_model(self.estimator_, path)

    @property
    def feature_importances_(self) -> np.ndarray:
        inputs.check_fitted(self)
        return self.estimator_.feature_importances_

    def __treecourse_model__(self) -> ImportedModel:
        inputs.check_fitted(self)
        model = import_model(self.estimator_, ModelOptions())
        if self._threshold is not None:
            model = with_threshold(self, model, self._place, np.float64(self._threshold))
        return replace(model, classes=plain_values(self.classes_), takes_rounds=False)

    def _check_options(self) -> None:
        checked_number("budget", self.budget)
        checked_number("recourse_weight", self.recourse_weight)
        checked_count("refits", self.refits, 1, MOST_REFITS)
        checked_number("validation_fraction", self.validation_fraction, 0.01, 0.4)
        check_confidence(self.confidence)
        thread_count(self.n_jobs)
        if self.max_risk is not None:
            checked_number("max_risk", self.max_risk, 0, 1)
        if self.max_distance not in (None, "auto"):
            checked_number("max_distance", self.max_distance)
        if self.threshold is not None and not 0 < checked_number("threshold", self.threshold) < 1:
            raise OptionError(f"threshold must lie between 0 and 1, not {self.threshold!r}.")
        if not isinstance(self.monotone, bool | np.bool_):
            raise OptionError(
                "monotone is True or False. Give your own signs as the booster's "
                "monotone_constraints."
            )

    def _parts(
        self, training: Training, schema: Schema, seed: int, eval_set: Any, eval_weight: Any
    ) -> RowSplit:
        rows = inputs.encode(schema, training.frame, "the training table")
        raw = RawRows.of(schema.columns, training.frame)
        sample, given = Sample(rows, training.desired, training.weight, raw), None
        if eval_set is not None:
            labelling = training.classes, training.desired_place
            given = read_sample(schema, *only_pair(eval_set), eval_weight, *labelling, "eval_set")
        elif eval_weight is not None:
            raise OptionError("eval_sample_weight goes with eval_set.")
        tests_risk, rng = self.max_risk is not None, np.random.default_rng(seed)
        return divide(sample, given, self.validation_fraction, tests_risk, rng)

    def _prepare(
        self, adapter: BoosterAdapter, training: Training, seed: int, *given: Any
    ) -> tuple[Refitter, Any, dict[int, Constraint]]:
        """Fit the plain model, which settles the number of rounds and the trends."""
        library, schema = adapter.library, Schema(training.columns)
        own = library.own_constraints(schema.names)
        parts = self._parts(training, schema, seed, *given)
        watched = adapter.examples(schema, parts.held_out) if library.stops_early else None
        plain = library.fit(adapter.examples(schema, parts.fitted_on), own, watched)
        decision = adapter.decision(plain)
        space = inputs.action_space(self.actions, decision.columns, adapter.table, self.percentiles)
        # From here on rows are encoded as the model reads them, which can be stricter.
        parts = self._parts(training, space.schema, seed, *given)
        constraints = {i: Constraint(adapter.sign(sign), "booster") for i, sign in own.items()}
        if self.monotone:
            rng = np.random.default_rng(seed)
            forest, (rows, desired, *_) = decision.forests[0], parts.fitted_on
            constraints = choose_constraints(space, constraints, forest, rows, desired, rng)
        signs = {index: adapter.sign(one.sign) for index, one in constraints.items()}
        settings = self.budget, self.threshold, self.refits, self.max_distance, self.n_jobs, seed
        return Refitter(adapter, space, parts, signs, *settings), plain, constraints

    def _chosen(
        self, refitter: Refitter, comparer: ModelComparer
    ) -> tuple[UncalibratedFit, RiskTarget | None]:
        if self.max_risk is None:
            return refitter.refit(self.recourse_weight), None
        rows = refitter.parts.risk_test.rows

        def attempt(weight: float) -> tuple[UncalibratedFit, int]:
            fit = refitter.refit(weight)
            decision = refitter.adapter.decision(refitter.recalibrated(fit), self.threshold)
            return fit, comparer.stranded(decision, rows)

        return lightest(attempt, float(self.max_risk), len(rows), self.confidence)
