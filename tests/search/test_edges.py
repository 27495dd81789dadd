"""Corners that the random worlds do not reach."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import treecourse as tc
from treecourse.actions.checker import is_legal


def grid_of(**values):
    return pd.DataFrame(itertools.product(*values.values()), columns=list(values), dtype=float)


def explain(X, accepted, **actions):
    model = DecisionTreeClassifier(random_state=0).fit(X, accepted.astype(int))
    return tc.Explainer(model, {"default": "fixed", **actions}, X, desired=1)


def test_max_distance_counts_a_derived_feature_that_cannot_change():
    X = grid_of(x=range(10), years=range(10))
    X["months"] = 12 * X.years
    rules = [{"derive": "months", "formula": "12 * years"}]
    ex = explain(X, X.x > 5, features={"x": "any"}, rules=rules)
    assert ex.recourse({"x": 0, "years": 0, "months": 0}, max_distance=0.2).status == "optimal"
    assert ex.recourse({"x": 0, "years": 0, "months": 108}, max_distance=0.2).status == "impossible"


def test_zero_over_zero_is_not_allowed_even_where_the_ratio_was_missing():
    X = grid_of(debt=range(4), income=range(4))
    X["ratio"] = (X.debt / X.income).replace(np.inf, np.nan)
    rules = [{"derive": "ratio", "formula": "debt / income"}]
    ex = explain(X, X.debt == 0, features={"debt": "any"}, rules=rules)
    assert ex.recourse({"debt": 3, "income": 0, "ratio": np.nan}).status == "impossible"
    before, after = np.array([[[3, 0, np.nan]], [[0, 0, np.nan]]])
    assert not is_legal(ex._advisor.space, before, after)[0]


def test_a_derived_feature_may_be_recomputed_to_the_special_value_it_had():
    X = grid_of(cards=range(6), fee=range(3))
    X["fees"] = X.cards * X.fee
    features = {"cards": "any", "fees": {"special": [0]}}
    rules = [{"derive": "fees", "formula": "cards * fee"}]
    ex = explain(X, X.cards > 3, features=features, rules=rules)
    plan = ex.recourse({"cards": 1, "fee": 0, "fees": 0})
    assert (plan.status, plan.row["cards"]) == ("optimal", 4)


@pytest.mark.parametrize(
    ("actions", "expected"),
    [
        ({"features": {"x": "increase"}}, {"x": (3, 6)}),
        ({"time": {"max_months": 9, "per_month": {"x": 1}}}, {"time": (3, 6)}),
    ],
)
def test_a_safe_range_does_not_span_a_special_value_that_is_rejected(actions, expected):
    X = grid_of(x=range(10))
    ex = explain(X, (X.x > 2) & (X.x != 7), special=[7], **actions)
    assert ex.recourse({"x": 0}).safe_ranges == expected


@pytest.mark.parametrize("step", [1, 1e-5, 1e-9])
def test_a_threshold_far_beyond_where_steps_can_be_counted(step, tmp_path):
    """A split on missing alone may be written `x <= 1e300`."""
    lightgbm = pytest.importorskip("lightgbm")
    X = grid_of(x=[-2, -1, 1, 9, np.nan], y=[*range(8)] * 10)
    model = lightgbm.LGBMClassifier(n_estimators=1, learning_rate=1, verbose=-1)
    text = model.fit(X, X.x.notna() & (X.y > 3)).booster_.model_to_string()
    assert " inf\n" in text
    (tmp_path / "model.txt").write_text(text.replace(" inf\n", " 1e300\n"))
    features = {"x": {"change": "any", "step": step}, "y": "any"}
    actions = {"features": features, "rules": [{"require": "y <= x"}]}
    plan = tc.Explainer(tmp_path / "model.txt", actions, X, desired=1).recourse({"x": 1, "y": 0})
    assert (plan.status, plan.n_changes) == ("optimal", 2)


def test_a_wait_that_costs_nothing_is_the_shortest_that_works():
    X = grid_of(months=[*range(30)] * 4)
    accepted = (X.months.isin([3, 4]) & (X.index > 30)) | (X.months > 20)
    time = {"max_months": 29, "cost_per_month": 0, "per_month": {"months": 1}}
    ex = explain(X, accepted, time=time)
    for cost in ("percentile", "changes"):
        assert ex.recourse({"months": 0}, cost=cost).wait_months == 3


def test_why_not_names_where_a_clock_stops():
    X = grid_of(x=range(10))
    time = {"max_months": 12, "per_month": {"x": 1}}
    ex = explain(X, X.x > 7, features={"x": {"max": 5}}, time=time)
    assert [limit.text for limit in ex.recourse({"x": 0}).why_not.blocking] == ["x: stops at 5"]


def test_why_not_names_a_missing_value_that_the_reference_never_has():
    X = grid_of(x=range(10))
    ex = explain(X, X.x > 7, features={"x": "any"})
    blocking = ex.recourse({"x": np.nan}).why_not.blocking
    assert [(limit.subject, limit.key) for limit in blocking] == [("x", "fillable")]


def test_a_safe_range_stops_before_a_special_value_would_freeze_a_formula():
    X = grid_of(x=range(10))
    X["double"] = 2 * X.x
    rules = [{"derive": "double", "formula": "2 * x"}]
    model = DecisionTreeClassifier().fit(X.assign(x=0), X.double > 5)
    actions = {"features": {"x": {"change": "increase", "special": [7]}}, "rules": rules}
    plan = tc.Explainer(model, actions, X, desired=True).recourse({"x": 0, "double": 0})
    assert plan.safe_ranges == {"x": (3, 6)}


def test_a_safe_range_does_not_take_a_divisor_through_zero():
    X = grid_of(x=[-3, -2, -1, 1, 2, 3, 4, 5])
    X["share"] = 1 / X.x
    rules = [{"derive": "share", "formula": "1 / x"}]
    ex = explain(X, X.share.abs() > 0.3, features={"x": {"change": "decrease"}}, rules=rules)
    low, _ = ex.recourse({"x": 5, "share": 0.2}).safe_ranges["x"]
    assert low == 1
