"""What the screen is given: its sentences, and the limits behind each mark."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import treecourse as tc
from treecourse.advice.options import SearchOptions
from treecourse.explainer import advisor_of
from treecourse.report.reason_text import NO_WORDING
from treecourse.report.screen_text import decision_words, plan_words
from treecourse.service.moves import lasting_options, move_data

ACTIONS = {
    "default": "fixed",
    "features": {
        "pay": {"change": "any", "max": 8, "weight": 2},
        "owns": "any",
        "rents": "any",
        "grade": {"change": "increase", "levels": [1, 2, 3]},
    },
    "rules": [{"one_hot": ["owns", "rents"], "label": "Home"}],
    "time": {"max_months": 30, "per_month": {"days": 30}, "per_year": {"age": 1}},
}
ROW = {"pay": 1, "owns": 0, "rents": 1, "grade": 1, "days": 0, "age": 20}
DECISION = {
    "accepted": False,
    "score_passes": False,
    "measure": "probability",
    "probability": 0.49996,
    "points": None,
    "cutoff": 0.5,
    "score_range": (0.0, 1.0),
    "higher_is_better": True,
    "reasons": [
        {"text": NO_WORDING, "features": ["a", "b"], "remark": ""},
        {"text": "Debts", "features": ["c"], "remark": "No value."},
    ],
}


@pytest.fixture(scope="module")
def ex():
    """Each of the four moves is enough alone."""
    draw = np.random.default_rng(0).integers
    spans = {"pay": (0, 10), "owns": (0, 2), "grade": (1, 4), "days": (0, 500), "age": (20, 30)}
    people = pd.DataFrame({name: draw(*span, 2000) for name, span in spans.items()})
    people["rents"] = 1 - people.owns
    good = people.eval("pay > 6 or owns == 1 or grade == 3 or days > 400")
    model = DecisionTreeClassifier(random_state=0).fit(people, good)
    return tc.Explainer(model, ACTIONS, people, desired=True)


def costs(ex, limits=None):
    return {one.steps[0].split(":")[0]: one.cost for one in ex.alternatives(ROW, 9, limits=limits)}


def test_each_mark_touches_its_own_step_alone(ex):
    free = costs(ex)
    assert len(free) == 4
    for move in move_data(advisor_of(ex).space, "percentile"):
        own = move["label"].replace("Waiting", "Wait 14 months")
        assert costs(ex, move["cannot"]) == {key: free[key] for key in free.keys() - {own}}
        assert costs(ex, move["hard"]) == pytest.approx(free | {own: 3 * free[own]})


def test_limits_on_time_are_checked_and_stand_in_a_case(ex, tmp_path):
    held, path = dict.fromkeys(["pay", "owns", "rents", "grade"], "fixed"), tmp_path / "case.json"
    assert ex.recourse(ROW, limits=held | {"[time]": {"max_months": 13}}).status == "impossible"
    plan = ex.recourse(ROW, limits=held | {"[time]": {"max_months": 14, "cost_per_month": 0.5}})
    assert (plan.wait_months, plan.cost) == (14, 7)
    plan.save(path, proof=True)
    assert tc.verify(path).ok
    case = json.loads(path.read_text())
    case["plan"]["limits"]["[time]"]["max_months"] = 15
    path.write_text(json.dumps(case))
    assert {claim.name: claim.state for claim in tc.verify(path).claims}["limits"] == "failed"
    for entry in "fixed", {"per_year": {}}, {"max_months": -1}:
        with pytest.raises(tc.TreecourseError, match=r"In the limits.*max_months"):
            ex.recourse(ROW, limits={"[time]": entry})


def test_bounds_and_levels_are_the_action_files(ex):
    moves = {move["label"]: move for move in move_data(advisor_of(ex).space, "changes")}
    ends = {one["key"]: one["widest"] for one in moves["pay"]["bounds"]}
    assert ends == {"min": 0, "max": 8} and moves["grade"]["levels"] == [2, 3]
    assert moves["Waiting"]["bounds"][0]["widest"] == 30
    assert moves["Waiting"]["hard"] is None  # where changes are counted, a wait is one
    asked = lasting_options(advisor_of(ex), SearchOptions(steady=0.2))
    assert asked == {"steady": 0.2, "survival": None}


def test_only_a_proof_is_called_one(ex):
    plan = ex.recourse(ROW).to_dict()
    assert plan_words(plan, 1)["proof"] == "the next cheapest plan, proved"
    assert plan_words(plan | {"status": "feasible"})["proof"] == "not proved the cheapest plan"
    unknown = plan | {"status": "unknown", "lower_bound": 0}
    assert plan_words(unknown)["finding"] == "No plan was found, and none is ruled out."
    assert "ran out of time" in plan_words(unknown, 2)["finding"]


@pytest.mark.parametrize(
    ("facts", "glance", "places"),
    [
        ({}, "Rejected: 0.49996, cutoff 0.5", (0.49996, 0.5)),
        ({"cutoff": math.nan}, "Rejected: 0.500", None),
        (
            {"points": math.inf, "cutoff": 500, "score_range": (400, 600), "score_passes": True},
            "Declined by policy: off the top of the scale, cutoff 500",
            (1, 0.5),
        ),
        (
            {"measure": "prediction", "probability": 2.0, "higher_is_better": False},
            "Rejected: 2, cutoff 0.5",
            (0, 0.75),
        ),
    ],
)
def test_the_score_stands_on_its_side_of_the_cutoff(facts, glance, places):
    words = decision_words(DECISION | facts)
    gauge = words["gauge"]
    assert words["reasons"] == ["a, b", "Debts. No value."]
    assert words["glance"] == glance and places == (gauge and (gauge["score"], gauge["cutoff"]))
