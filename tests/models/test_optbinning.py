import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline

import treecourse as tc
from tests.models.plans import LOAN_ACTIONS, LOAN_CHOICES, assert_fewest_changes
from tests.models.support import as_fitted, assert_same_as_library, binary, loans, probes
from treecourse.models.loading import load_decision

CLOSE = 1e-12  # a dot product adds in an order of its own
SCALE = {"pdo": 20, "odds": 50, "scorecard_points": 600}
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
CODES = {"age": {"special_codes": {"none": -9, "refused": [-8, 40]}}}


def table():
    X, y = binary(gaps=True, categories=object)
    X.loc[::9, "age"], X.loc[1::11, "age"] = -9, -8
    return X, y


def scorecard(X, y, estimator=None, fitting=(), **settings):
    optbinning = pytest.importorskip("optbinning")
    process = optbinning.BinningProcess(
        list(X),
        max_n_prebins=6,
        categorical_variables=["job", "region"],
        binning_fit_params=CODES | {"job": {"cat_cutoff": 0.13, "special_codes": ["other"]}},
        selection_criteria={"quality_score": {"strategy": "highest", "top": 5}},
    )
    card = optbinning.Scorecard(process, estimator or LogisticRegression(), **settings)
    return card.fit(X, y, **dict(fitting))


@pytest.fixture(scope="module")
def fitted():
    X, y = table()
    fitting = {"metric_special": "empirical", "metric_missing": "empirical"}
    settings = {"scaling_method": "pdo_odds", "scaling_method_params": SCALE, "rounding": True}
    return X, scorecard(X, y, fitting=fitting, **settings)


def assert_same_points(card, X):
    decision = load_decision(card, X, "high", float(np.median(card.score(X))))
    rows = probes(decision, X)
    points = card.score(as_fitted(decision, rows, X))
    np.testing.assert_array_equal(decision.probability(rows), points)
    np.testing.assert_array_equal(decision.accepts(rows), points >= decision.threshold)


def test_probabilities_and_points_on_every_bin(fitted):
    X, card = fitted
    other = scorecard(
        *table(),
        scaling_method="min_max",
        scaling_method_params={"min": 300, "max": 850},
        intercept_based=True,
    )
    for one in (card, other):
        one.classes_ = one.estimator_.classes_  # for the helper
        assert_same_as_library(one, X, CLOSE)
        del one.classes_
        assert_same_points(one, X)


def test_a_binning_process_before_a_logistic_regression(fitted):
    X, y = table()
    model = make_pipeline(clone(fitted[1].binning_process), LogisticRegression()).fit(X, y)
    explainer = tc.Explainer(model, LOAN_ACTIONS, X, 1)
    assert_fewest_changes(explainer, X, LOAN_CHOICES, lambda rows: model.predict(rows) == 1)


def test_a_continuous_target():
    X, score = table()[0], loans(gaps=True, categories=object)[1]
    assert_same_points(scorecard(X, score, LinearRegression()), X)


def test_plans_by_class_and_by_rounded_points(fitted, tmp_path):
    X, card = fitted
    explainer = tc.Explainer(card, LOAN_ACTIONS, X, 0)
    assert_fewest_changes(explainer, X, LOAN_CHOICES, lambda rows: card.predict(rows) == 0)
    cutoff = float(np.sort(card.score(X))[300])
    explainer = pickle.loads(pickle.dumps(tc.Explainer(card, LOAN_ACTIONS, X, "high", cutoff)))
    assert_fewest_changes(explainer, X, LOAN_CHOICES, lambda rows: card.score(rows) >= cutoff)
    explainer.recourse(X[card.score(X) < cutoff].iloc[0]).save(tmp_path / "case.json")
    assert tc.verify(tmp_path / "case.json", card).ok


def test_a_policy_may_give_its_cutoff_in_the_cards_own_points(fitted, tmp_path):
    X, card = fitted
    cutoff = float(np.median(card.score(X)))
    explainer = tc.Explainer(card, LOAN_ACTIONS, X, "high", policy={"cutoff": cutoff})
    assert_fewest_changes(explainer, X, LOAN_CHOICES, lambda rows: card.score(rows) >= cutoff)
    row = X[card.score(X) < cutoff][:1]
    plan, points = explainer.recourse(row, margin=2), card.score(row)[0]
    assert f"({points:.1f} points" in str(plan) and plan.points_before == points
    plan.save(tmp_path / "case.json")
    assert (result := tc.verify(tmp_path / "case.json", card)).ok, result
    bare = tc.Explainer(card, LOAN_ACTIONS, X, "high", cutoff)
    assert bare.points(row) == points == bare.recourse_many(row).to_frame().points_before.iloc[0]


def test_a_ledger_gives_each_characteristic_its_points(fitted):
    X, card = fitted
    ledger = tc.Explainer(card, LOAN_ACTIONS, X, "high", 500).contrast(X.iloc[2], X.iloc[3])
    assert (ledger.unit, len(ledger.by_tree)) == ("points", 5)
    assert [ledger.score, ledger.other_score] == card.score(X[2:4]).tolist()
    for name, points in ledger.by_feature.contribution.items():
        edited = X[2:3].assign(**{name: X[name][3]})
        assert points == card.score(edited)[0] - ledger.score


def test_hints_on_special_codes_and_on_a_cutoff_in_points(fitted):
    X, card = fitted
    age = {"change": "any", "special": [-9, -8, 40]}
    tc.Explainer(card, {"default": "fixed", "features": {"age": age}}, X, 0)
    with pytest.warns(tc.TreecourseWarning, match="`special`: -8, 40"):
        actions = {"default": "fixed", "features": {"age": age | {"special": [-9]}}}
        tc.Explainer(card, actions, X, 0)
    with pytest.raises(tc.OptionError, match="cutoff in points"):
        tc.Explainer(card, LOAN_ACTIONS, X, 0, 500)
