import numpy as np
import pytest
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import treecourse as tc
from tests.models.plans import LOAN_ACTIONS, LOAN_CHOICES, assert_fewest_changes
from tests.models.support import (
    JOBS,
    assert_same_as_library,
    assert_same_regression,
    binary,
    encoded,
    loans,
    three_classes,
)
from treecourse.models.loading import load_decision

SMALL = {"outer_bags": 1, "max_rounds": 30, "smoothing_rounds": 0, "learning_rate": 0.2}
SMALL |= {"max_bins": 16, "max_interaction_bins": 6, "interaction_smoothing_rounds": 0, "n_jobs": 1}
TYPES = ["continuous", "nominal", "continuous", "continuous", "continuous", "nominal"]
CLOSE = 1e-12  # interpret has an exponential of its own
pytestmark = pytest.mark.filterwarnings("ignore:.*(Missing values|nteraction|multiclass)")


@pytest.fixture
def glassbox():
    return pytest.importorskip("interpret.glassbox")


@pytest.mark.parametrize("categories", [object, "category"])
def test_pairs_gaps_and_unseen_levels(glassbox, categories):
    X, y = binary(gaps=True, categories=categories)
    pairs = [(0, 1), (0, 2), (1, 5), (2, 3, 4)]
    model = glassbox.ExplainableBoostingClassifier(
        feature_types=TYPES, interactions=pairs, **SMALL
    ).fit(X, y)
    model.term_scores_[1][-1] = 0.7  # an edited model may score unseen labels
    if categories is object:
        decision = assert_same_as_library(model, X, CLOSE)
        assert decision.columns[1].allows_unseen
        assert decision.description == "ExplainableBoosting, 10 terms"
    explainer = tc.Explainer(model, LOAN_ACTIONS, X, 1)
    assert_fewest_changes(explainer, X, LOAN_CHOICES, lambda rows: model.predict(rows) == 1)


@pytest.mark.parametrize(("objective", "tolerance"), [("rmse", 0), ("poisson_deviance", CLOSE)])
def test_regressors(glassbox, objective, tolerance):
    X, score = loans(gaps=True, categories=object)
    model = glassbox.ExplainableBoostingRegressor(objective=objective, interactions=2, **SMALL)
    assert_same_regression(model.fit(X, np.exp(score / 4)), X, tolerance)


def test_three_classes_flags_and_ordered_levels(glassbox):
    X, y = three_classes(categories=object)
    X = X.assign(late=X.late > 1, region=X.region / 4)
    types = ["continuous", JOBS, "continuous", "continuous", "nominal", "nominal"]
    model = glassbox.ExplainableBoostingClassifier(feature_types=types, interactions=0, **SMALL)
    assert_same_as_library(model.fit(X, y), X, CLOSE)


def test_in_a_pipeline_of_arrays(glassbox):
    X, y = binary(gaps=True)
    booster = glassbox.ExplainableBoostingClassifier(interactions=2, **SMALL)
    model = make_pipeline(SimpleImputer(add_indicator=True), booster).fit(X, y)
    assert_same_as_library(model, X, CLOSE)


def test_a_model_fitted_on_codes_takes_their_labels(glassbox):
    X, y = binary(categories=object)
    coded = X.assign(job=X.job.map(JOBS.index))
    model = glassbox.ExplainableBoostingClassifier(feature_types=TYPES, interactions=0, **SMALL)
    options = tc.ModelOptions(categories={"job": JOBS})
    decision = load_decision(model.fit(coded, y), X, 1, options=options)
    assert (decision.accepts(encoded(decision, X)) == model.predict(coded)).all()
    decision.check_against_live(X, encoded(decision, X))


def test_what_is_refused_is_named(glassbox):
    X, _ = binary()
    cases = {
        "not been fitted": glassbox.ExplainableBoostingClassifier(),
        "not a ClassificationTree": glassbox.ClassificationTree(),
    }
    for message, model in cases.items():
        with pytest.raises(tc.ModelError, match=message):
            load_decision(model, X, 1)
