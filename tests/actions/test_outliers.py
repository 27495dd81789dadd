"""No outlier or code decides a default."""

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import treecourse as tc
from treecourse.actions.costs import Scale
from treecourse.actions.drafting.profiles import profile_columns
from treecourse.actions.grid import default_step

pytestmark = pytest.mark.filterwarnings("ignore:.*(code|trained):treecourse.TreecourseWarning")

rng = np.random.default_rng(0)
RATIO = np.append(rng.random(2000).round(3), [0, 1])
TENTHS = RATIO.round(1)


@pytest.mark.parametrize(
    ("ordinary", "extra"),
    [
        (RATIO, [17441]),
        (RATIO, [-1e9, 1e9]),
        (RATIO, [99999999] * 5000),
        (RATIO, [9996, 9997, 9998] * 200),
        (RATIO, rng.uniform(100, 5000, 500)),
        (TENTHS, rng.uniform(100, 5000, 30)),
        (np.append(np.zeros(50_000), RATIO), [17441]),
    ],
)
def test_outliers_and_codes_leave_the_step_alone(ordinary, extra):
    assert default_step(np.append(ordinary, extra)) == default_step(ordinary) == 0.001


def test_a_heavy_tail_leaves_a_step_that_suits_the_middle():
    assert default_step(rng.lognormal(0, 4, 20_000)) == 0.01


def test_one_fractional_code_leaves_counts_whole():
    assert default_step(np.append(rng.integers(0, 9, 500), -999.5)) == 1


@pytest.mark.parametrize(
    ("values", "step"),
    [
        (rng.normal(0, 1, 5000), 0.001),
        (rng.exponential(3000, 5000), 10),
        (rng.lognormal(10, 0.6, 5000), 100),
        (np.append(np.zeros(5000), rng.uniform(1000, 3000, 50)), 1),
        (np.array([0.5]), 0.0001),
    ],
)
def test_an_ordinary_column_takes_its_step_from_its_whole_range(values, step):
    assert default_step(values) == step


def test_init_drafts_the_step_of_the_bulk():
    [profile] = profile_columns(pd.DataFrame({"ratio": np.append(RATIO, 17441)}))
    assert profile.step == 0.001


def test_an_outlier_does_not_make_a_mostly_zero_column_free():
    values = np.append(np.zeros(600), np.arange(1.0, 401))
    assert Scale.of(np.append(values, 99999999)).deviation == Scale.of(values).deviation == 80.2


def explainer(outlier, **keys):
    X = pd.DataFrame({"ratio": RATIO})
    model = DecisionTreeClassifier().fit(X, X.ratio < 0.6)
    reference = pd.DataFrame({"ratio": np.append(RATIO, outlier)})
    feature = {"change": "decrease", "max_change": 0.4} | keys
    return tc.Explainer(model, {"features": {"ratio": feature}}, reference, True), model


def test_a_plan_is_found_beside_an_outlier_and_its_case_verifies(tmp_path):
    ex, model = explainer(17441)
    plan = ex.recourse({"ratio": 0.8})
    assert (plan.status, plan.row["ratio"]) == ("optimal", 0.599)
    plan.save(tmp_path / "case.json")
    assert tc.verify(tmp_path / "case.json", model).ok


def test_a_case_keeps_the_default_step_that_it_was_made_with(tmp_path, monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("treecourse.actions.features.default_step", lambda _: 10.0)
        ex, model = explainer(17441)
    plan = ex.recourse({"ratio": 0.8})
    plan.save(tmp_path / "case.json")
    assert plan.status == "impossible" and tc.verify(tmp_path / "case.json", model).ok


def test_why_not_names_a_step_that_blocks():
    why = explainer(17441, step=10)[0].recourse({"ratio": 0.8}).why_not
    assert [limit.text for limit in why.blocking if limit.key == "step"] == [
        "ratio: only multiples of 10 (steps of 1e-05 were tried)"
    ]
    why = explainer(17441, step=0.1, max_change=0.1)[0].recourse({"ratio": 0.8}).why_not
    assert [limit.key for limit in why.blocking] == ["max_change"]


def test_whole_numbers_are_not_tried_in_fractions():
    X = pd.DataFrame({"cards": [0, 1, 2, 3]})
    model = DecisionTreeClassifier().fit(X, X.cards > 1)
    actions = {"features": {"cards": {"change": "any", "max_change": 0.9}}}
    why = tc.Explainer(model, actions, X, True).recourse({"cards": 1}).why_not
    assert [limit.key for limit in why.blocking] == ["max_change"]


def test_a_code_too_large_for_a_fine_step_is_named():
    with pytest.warns(tc.TreecourseWarning, match="'ratio' ranges from 0 to 1e.30.*`special`"):
        explainer(1e30)
    assert explainer(1e30, max=1)[0].recourse({"ratio": 0.8}).row["ratio"] == 0.599


def test_an_outlier_does_not_hide_a_feature_from_the_choice_of_comparator():
    X = pd.DataFrame({"score": [0, 1] * 50, "income": np.arange(100.0) * 1000})
    model = DecisionTreeClassifier().fit(X, X.score)
    X.loc[0, "income"] = 1e13
    ex = tc.Explainer(model, {"default": "any"}, X, 1)
    ledger = ex.contrast({"score": 0, "income": 71000}, reveal=True)
    assert ledger.comparator == 71
