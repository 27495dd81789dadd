"""Words and digits agree with the result."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import treecourse as tc
from tests.audit.world import explainer, people
from treecourse.learn.boosting.risk_target import RiskTarget
from treecourse.learn.evaluation import Evaluation
from treecourse.printing import beside, cost_text, decimals_apart, in_full, percent
from treecourse.report.audit_findings import points
from treecourse.report.plan_text import lower_bound_text


def page_of(result, folder):
    result.save_html(folder / "page.html")
    return (folder / "page.html").read_text()


def near(low, high, change="increase", **options):
    """Two leaves, with these probabilities."""
    X = pd.DataFrame({"pay": [0, 0, 1, 1]})
    model = DecisionTreeClassifier().fit(X, [1, 0, 1, 0], [low, 1 - low, high, 1 - high])
    return tc.Explainer(model, {"features": {"pay": change}}, X, 1, **options)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (beside(0.74996, [0.75]), "0.74996"),
        (beside(0.7, [0.75]), "0.700"),
        (beside(0.75, [0.75]), "0.750"),
        (beside(0.75044, [0.7504]), "0.75044"),
        (in_full(0.7500001), "0.7500001"),
        (percent(0.9999, 0), ">99%"),
        (percent(0.79996, 2, 0.8), "79.996%"),
        (percent(0.07, 1, 0.07), "7.0%"),
        (points(0.0003, 0.1), "0.03 to 10.0"),
        (points(-0.0003, 0.0, "+"), "-0.03 to +0.0"),
        (cost_text(0.25549, 0.2555), "0.255"),
        (cost_text(0.29996, 0.3), "0.29996"),
        (cost_text(0.1 + 0.2, 0.3), "0.3"),
        (lower_bound_text(0.2999), "0.299"),
        (lower_bound_text(0.7 - 0.4), "0.3"),
        (decimals_apart([-0.00002, 1.0], 0.0, 3), 5),
        (decimals_apart([0.5], 0.5 + 1e-16, 3), 3),
    ],
)
def test_digits(text, expected):
    assert text == expected


@pytest.mark.parametrize(("cut", "threshold"), [(0.75, 0.75), (0.5, None)])
def test_probabilities_show_their_side_of_the_cutoff(cut, threshold, tmp_path):
    low, high = f"{cut - 4e-5:.5f}", f"{cut + 3e-5:.5f}"
    ex = near(float(low), float(high), threshold=threshold)
    plan = ex.recourse({"pay": 0})
    assert f"Rejected (probability {low})" in str(plan) and f"becomes {high}." in str(plan)
    assert f"Accepted (probability {high})" in str(ex.recourse({"pay": 1}))
    assert high in ex.recourse_many(pd.DataFrame({"pay": [0]}))._repr_html_()
    page = page_of(ex.report({"pay": 0}), tmp_path)
    assert f"probability of {low}" in page and f"becomes {high}." in page
    cutoff, own, other = map(float, re.findall(r"[+-]\d\.\d+", str(plan.ledger))[:3])
    assert own < cutoff < other


def test_a_best_past_the_cutoff_says_that_it_need_not_be_steady():
    X = pd.DataFrame({"pay": [0, 1, 2]})
    model = DecisionTreeClassifier().fit(X, [0, 1, 0])
    ex = tc.Explainer(model, {"features": {"pay": "increase"}}, X, 1)
    text = ex.recourse({"pay": 0}, steady=True).describe()
    assert "within reach is 1.000, by a plan that need not be steady." in text


def test_the_best_within_reach_shows_its_side_of_the_margin():
    plan = near(0.2, 0.59996).recourse({"pay": 0}, margin=0.1)
    assert "within reach is 0.59996." in str(plan.why_not)


def test_a_prediction_shows_its_side_of_the_cutoff(tmp_path):
    X = pd.DataFrame({"pay": [0, 1]})
    model = DecisionTreeRegressor().fit(X, [2000.0004, 5])
    ex = tc.Explainer(model, {"default": "any"}, X, "low", 2000)
    assert "Rejected (prediction 2000.0004)" in str(ex.recourse({"pay": 0}))
    assert "It predicts 2,000.0004, against" in page_of(ex.report({"pay": 0}), tmp_path)


def test_shares_show_their_side_of_a_gate():
    audit = explainer().audit(people(), "side", decide_only=True)
    share, gap = audit.summary["rejected_with_recourse"], audit.gaps.gap.iloc[0]
    few, wide = audit.failures(share + 1e-7, gap - 1e-7)
    found, least = map(float, re.findall(r"([\d.]+)%", few))
    size, most = map(float, re.findall(r"\d+\.\d+", wide))
    assert found < least and size > most
    goal = RiskTarget(0.1, 0.0, 80, 1000, 0.95)
    verdict = RiskTarget(goal.risk_limit - 1e-6, 0.0, 80, 1000, 0.95).verdict
    wanted, limit = map(float, re.findall(r"at most ([\d.]+)%", verdict))
    assert "NOT met" in verdict and limit > wanted
    assert "100.0%" not in repr(Evaluation(5, 99_994, 1, 0, 0.5, 0.5, 0.3, 0.95))


def test_a_clock_passes_with_time(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(20, 60, (400, 3)), columns=["age", "term", "debt"])
    X["age_at_end"], X["load"] = X.age + X.term, X.debt + X.age
    model = DecisionTreeClassifier(random_state=0).fit(X, (X.age > 45) | (X.debt > 55))
    actions = {
        "default": "fixed",
        "features": {"debt": "decrease"},
        "time": {"max_months": 24, "per_year": {"age": 1}},
        "rules": [
            {"derive": "age_at_end", "formula": "age + term"},
            {"derive": "load", "formula": "debt + age"},
        ],
    }
    ex, row = (
        tc.Explainer(model, actions, X, False),
        X[(X.age > 50) & X.debt.between(30, 50)].iloc[0],
    )
    reasons, report = ex.reasons(row), ex.report(row)
    marks = reasons.by_feature.passes_with_time
    assert set(marks.index[marks]) == {"age", "age_at_end"}
    assert reasons[0].feature == "age" and reasons[0].passes_with_time
    for text in (str(reasons), str(ex.contrast(row)), report.letter()):
        assert re.search("age.*passes with time", text)
    page = page_of(report, tmp_path)
    assert ">passes with time</span>" in page and "Counts against, passes with time" in page


def test_every_gap_is_stated_beside_acceptance(tmp_path):
    audit = explainer().audit(people(), ["side", "age"], baseline=explainer(0.8), decide_only=True)
    gaps = pd.concat([audit.gaps, audit.baseline.gaps])
    for text in (" ".join(repr(audit).split()), page_of(audit, tmp_path)):
        assert re.findall(r"a gap of ([\d.]+) points", text) == [f"{100 * g:.1f}" for g in gaps.gap]
        assert "By side, the recourse ratio is lowest for east" in text
        assert all(f"{rate:.1%}" in text for rate in audit.by_group.acceptance_rate)


@pytest.mark.parametrize(("few", "is_said"), [(2, True), (60, False)])
def test_an_interval_that_rests_on_other_groups_says_so(few, is_said):
    groups = ["none"] * few + ["all"] * few + ["low"] * 20 + ["high"] * 200
    pay = [0] * few + [1] * few + [0] * 15 + [1] * 195 + [0] * 10
    audit = near(0.2, 0.8, "fixed").audit(
        pd.DataFrame({"pay": pay}), pd.Series(groups), decide_only=True, small_group=0
    )
    text = " ".join(repr(audit).split())
    assert "ratio is lowest for none (0%) and highest for all (100%)" in text
    assert ("which need not be these" in text) == is_said
