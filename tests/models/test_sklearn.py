import numpy as np
import pytest
from imblearn import ensemble as balanced
from sklearn import ensemble
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier

from tests.models.support import (
    assert_same_as_library,
    assert_same_regression,
    binary,
    encoded,
    loans,
    three_classes,
)
from treecourse import ModelError
from treecourse.models.loading import load_decision
from treecourse.tables.schema import Schema

FEW = {"n_estimators": 6, "random_state": 0}
STUMPY = DecisionTreeClassifier(max_depth=3)


def name(model):
    return type(model).__name__


@pytest.mark.parametrize("table", [binary, three_classes])
@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(max_depth=5, class_weight="balanced", random_state=0),
        ExtraTreeClassifier(max_leaf_nodes=20, random_state=0),
        ensemble.RandomForestClassifier(**FEW),  # an even number of pure votes: many ties
        ensemble.RandomForestClassifier(min_samples_leaf=7, **FEW),
        ensemble.ExtraTreesClassifier(max_depth=5, **FEW),
        ensemble.BaggingClassifier(max_features=3, max_samples=5, **FEW),
        ensemble.HistGradientBoostingClassifier(max_iter=6),
        balanced.BalancedRandomForestClassifier(max_depth=4, **FEW),
        balanced.BalancedBaggingClassifier(STUMPY, **FEW),
    ],
    ids=name,
)
def test_classifiers_that_score_missing_values(model, table):
    X, y = table(gaps=not name(model).startswith("BalancedBagging"))
    tolerance = 1e-15 if table is three_classes and name(model).startswith("Hist") else 0.0
    assert_same_as_library(model.fit(X, np.array(["b", "c", "a"])[y]), X, tolerance)


@pytest.mark.parametrize("table", [binary, three_classes])
@pytest.mark.parametrize(
    "model",
    [
        ensemble.GradientBoostingClassifier(subsample=0.7, **FEW),
        ensemble.GradientBoostingClassifier(init="zero", **FEW),
        ensemble.AdaBoostClassifier(STUMPY, **FEW),
        balanced.RUSBoostClassifier(STUMPY, **FEW),
    ],
    ids=name,
)
def test_boosting_that_rejects_missing_values(model, table):
    X, y = table()
    decision = assert_same_as_library(model.fit(X, y), X, 1e-15)
    assert "missing" in Schema(decision.columns).encode(X.assign(age=np.nan)).errors[0]


def test_exponential_loss():
    X, y = binary()
    assert_same_as_library(
        ensemble.GradientBoostingClassifier(loss="exponential", **FEW).fit(X, y), X
    )


def test_each_librarys_own_winner_of_a_tie():
    X, y = binary()
    X = X * 0
    for model, winner in [
        (ensemble.GradientBoostingClassifier(**FEW), 1),
        (ensemble.HistGradientBoostingClassifier(max_iter=2), 0),
        (DecisionTreeClassifier(), 0),
    ]:
        assert (model.fit(X, y).predict(X) == winner).all()
        for label in (0, 1):
            accepted = load_decision(model, X, label).accepts(X.to_numpy(float))
            assert (accepted == (label == winner)).all()


@pytest.mark.parametrize("table", [binary, three_classes])
def test_a_threshold_on_a_forest_is_one_exact_sum(table):
    X, y = table()
    model = ensemble.RandomForestClassifier(n_estimators=10, random_state=0).fit(X, y)
    for threshold in (0.3, 0.5, 1):
        assert len(assert_same_as_library(model, X, threshold=threshold).forests) == 1


@pytest.mark.parametrize("dtype", ["category", object])
def test_histogram_boosting_with_categories(dtype):
    X, y = binary(gaps=True, categories=dtype)
    model = ensemble.HistGradientBoostingClassifier(
        max_iter=8, categorical_features=["job", "region"]
    )
    decision = assert_same_as_library(model.fit(X, y), X)
    assert [column.name for column in decision.columns] == list(X)
    assert decision.description == "HistGradientBoosting, 8 trees"


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeRegressor(max_depth=4),
        ensemble.RandomForestRegressor(max_depth=4, **FEW),
        ensemble.BaggingRegressor(max_features=3, **FEW),
        ensemble.GradientBoostingRegressor(loss="huber", **FEW),
        ensemble.HistGradientBoostingRegressor(max_iter=6),
        ensemble.HistGradientBoostingRegressor(max_iter=6, loss="poisson"),
    ],
    ids=name,
)
def test_regressors(model):
    X, score = loans()
    tolerance = 1e-14 if getattr(model, "loss", "") == "poisson" else 0.0
    assert_same_regression(model.fit(X, 600 + 40 * score), X, tolerance)


def test_values_beyond_float32_are_reported_not_scored():
    X, y = binary()
    decision = load_decision(DecisionTreeClassifier().fit(X, y), X, 1)
    assert "outside" in Schema(decision.columns).encode(X.assign(income=1e39)).errors[0]


def test_a_subclass_that_predicts_otherwise_is_caught():
    class Strict(ensemble.RandomForestClassifier):
        def predict(self, X):
            return (self.predict_proba(X)[:, 1] > 0.8).astype(int)

    class Shrunk(ensemble.RandomForestClassifier):
        def predict_proba(self, X):
            return 0.25 + super().predict_proba(X) / 2

    X, y = binary()
    for kind, message in ((Strict, "cutoff of its own"), (Shrunk, "disagrees with its own trees")):
        decision = load_decision(kind(**FEW).fit(X, y), X, 1)
        with pytest.raises(ModelError, match=message):
            decision.check_against_live(X, encoded(decision, X))


def test_what_is_refused_is_named():
    X, y = binary()
    cases = {
        "GaussianNB is not a tree model": GaussianNB(),
        "not been fitted": ensemble.RandomForestClassifier(),
        "not the class itself": ensemble.RandomForestClassifier,
        "init=": ensemble.GradientBoostingClassifier(init=STUMPY, **FEW).fit(X, y),
        "single decision trees": ensemble.BaggingRegressor(
            ensemble.RandomForestRegressor(2), 2
        ).fit(X, y),
        "weighted median": ensemble.AdaBoostRegressor(**FEW).fit(X, y),
        "members as a list": ensemble.VotingClassifier([("tree", STUMPY)]).fit(X, y),
        "several targets": DecisionTreeClassifier().fit(X, np.column_stack([y, y])),
        "single class": DecisionTreeClassifier().fit(X, y * 0),
        "NoneType is not": None,
    }
    for message, model in cases.items():
        with pytest.raises(ModelError, match=message):
            load_decision(model, X, 1)
