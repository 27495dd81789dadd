"""Steady plans under rules, policies, pipelines and averages, by each model's own probabilities."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier, VotingClassifier
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, QuantileTransformer

import treecourse as tc
from tests.search.enumeration import percentile
from tests.search.support import tree_for

X = pd.DataFrame(itertools.product(range(1, 9), repeat=3), columns=["a", "b", "c"], dtype=float)
Y = (X.a - X.b + X.c / 2 + np.random.default_rng(0).normal(0, 6, len(X)) > 3).astype(int)
SHARES = np.array([percentile(X.a, value) for value in range(9)])
ACTIONS = {"features": {"a": "increase", "b": "decrease", "c": "any"}}
POLICY = {
    "cutoff": 0.5,
    "cutoffs": [{"when": "a > 6", "cutoff": 0.65}],
    "declines": [{"when": "a / b > 7.5", "code": "K1", "text": "Out of proportion"}],
}


def booster():
    return GradientBoostingClassifier(n_estimators=15, learning_rate=0.8, random_state=0)


def with_ratio(table):
    return table.assign(ratio=table.a / table.b)


MODELS = {
    "policy": booster,
    "probed": lambda: make_pipeline(QuantileTransformer(n_quantiles=8), booster()),
    "traced": lambda: make_pipeline(FunctionTransformer(with_ratio), booster()),
    "calibrated": lambda: CalibratedClassifierCV(
        booster(), cv=KFold(2, shuffle=True, random_state=0)
    ),
    "voting": lambda: VotingClassifier(
        [("boost", booster()), ("bag", RandomForestClassifier(4, max_depth=5, random_state=0))],
        voting="soft",
    ),
}


def cheapest_steady(own, accepted, reach, legal=True):
    """X holds every row that a plan can end at."""
    shares = SHARES[X.to_numpy(int)]
    ways = np.sign(shares - shares[own])
    legal = legal & (ways[:, 0] >= 0) & (ways[:, 1] <= 0)
    plans, rejected = legal & accepted, legal & ~accepted
    further = (shares[rejected] - shares[plans, None]) * ways[plans, None]  # [plan, row, feature]
    beyond = (ways[rejected] == ways[plans, None]) & (further >= 0) & (further <= reach + 1e-9)
    steady = ~beyond.all(axis=2).any(axis=1)
    return np.abs(shares[plans] - shares[own]).sum(axis=1)[steady].min(initial=np.inf)


@pytest.mark.parametrize("rule", [None, "a + c <= 12", "abs(a - b) != 3"])
@pytest.mark.parametrize(("steady", "budget"), [(True, None), (True, 0.7), (0.25, None)])
def test_where_most_cheap_plans_are_not_steady(rule, steady, budget):
    accepted = np.random.default_rng(1).random(len(X)) < 0.35
    legal = X.eval(rule).to_numpy() if rule else True
    actions = ACTIONS | {"rules": [{"require": rule}] if rule else []}
    ex = tc.Explainer(tree_for(X, accepted), actions, X, True)
    people = np.flatnonzero(~accepted & legal)[::9]
    plans = ex.recourse_many(X.iloc[people], budget=budget, steady=steady, n_jobs=1)
    expected = np.array([cheapest_steady(own, accepted, float(steady), legal) for own in people])
    expected[expected > (budget or np.inf)] = np.inf
    assert plans.to_frame().lower_bound.tolist() == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore::treecourse.TreecourseWarning")
@pytest.mark.parametrize("kind", MODELS)
def test_against_every_row(kind, tmp_path):
    model = MODELS[kind]().fit(X, Y)
    good = model.predict_proba(X)[:, 1]
    if kind == "policy":
        ex = tc.Explainer(model, ACTIONS, X, 1, policy=POLICY)
        accepted = ((good >= np.where(X.a > 6, 0.65, 0.5)) & (X.a / X.b <= 7.5)).to_numpy()
    else:
        ex, accepted = tc.Explainer(model, ACTIONS, X, 1, 0.5), good >= 0.5
    people = np.flatnonzero(~accepted)[::25]
    plain = ex.recourse_many(X.iloc[people], n_jobs=1).to_frame().lower_bound
    for steady, reach in ((True, 1), (0.25, 0.25)):
        plans = ex.recourse_many(X.iloc[people], steady=steady, n_jobs=1)
        expected = [cheapest_steady(own, accepted, reach) for own in people]
        assert {plan.status for plan in plans} <= {"optimal", "impossible"}
        assert [plan.lower_bound for plan in plans] == pytest.approx(expected)
        dearer = np.flatnonzero(plain + 1e-9 < expected)
        plans[dearer[0]].save(tmp_path / "case.json")
        result = tc.verify(tmp_path / "case.json", model)
        assert result.ok and "proof" not in {claim.name for claim in result.unchecked}, result


@pytest.mark.parametrize(("least", "status"), [(0, "impossible"), (1, "optimal")])
def test_going_further_must_not_make_the_pipeline_raise(least, status):
    model = make_pipeline(FunctionTransformer(with_ratio), tree_for([[0]], [0]))
    model.fit(X, X.a / X.b >= 2)  # at b = 0 the ratio is infinite, which a tree refuses
    actions = {"default": "fixed", "features": {"b": {"change": "decrease", "min": least}}}
    ex, row = tc.Explainer(model, actions, X, True), {"a": 6.0, "b": 5.0, "c": 1.0}
    assert ex.recourse(row).steady == bool(least)
    assert ex.recourse(row, steady=True).status == status
