import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier

import treecourse as tc
from treecourse.actions.unaffordable import unaffordable

TABLE = pd.DataFrame(
    {
        "backer": pd.Categorical(["no", "yes"] * 50),
        "owns": [0, 0, 1, 1] * 25,
        "pay": np.arange(100),
        "age": np.arange(100) % 40 + 20,
        "north": [0, 1, 1, 0] * 25,
        "south": [1, 0, 0, 1] * 25,
    }
)
LABELS = (TABLE.backer == "no").astype(int)
BACKER = {"default": "fixed", "features": {"backer": "any"}}
SENTENCE = "budget of 0.3 cannot pay for this declared action, so it is in effect ruled out: backer"
YEARLY = {"max_months": 24, "cost_per_month": 0.03, "per_year": {"age": 1}}
GROUP = [{"one_hot": ["north", "south"], "label": "Region"}]


def booster():
    return LGBMClassifier(n_estimators=5, min_child_samples=2, learning_rate=0.5, verbose=-1)


@pytest.fixture(scope="module")
def model():
    return booster().fit(TABLE, LABELS)


@pytest.mark.parametrize(
    ("actions", "cost", "budget", "expected"),
    [
        (BACKER, "max-percentile", 0.3, {"backer": 0.5}),
        (BACKER, "max-percentile", 0.5, {}),
        (BACKER, "max-percentile", None, {}),
        (BACKER, "mad", 0.9, {"backer": 1}),
        ({"features": {"backer": {"change": "any", "cost": 0.2}}}, "percentile", 0.3, {}),
        ({"features": {"backer": {"change": "any", "weight": 2}}}, "changes", 1, {"backer": 2}),
        (
            {"features": {"backer": {"change": "increase", "levels": ["no", "yes"]}}},
            "percentile",
            0.3,
            {"backer": 0.5},
        ),
        ({"features": {"owns": "increase"}}, "percentile", 0.3, {"owns": 0.5}),
        ({"features": {"pay": "decrease"}}, "percentile", 0.01, {}),
        ({"features": {"pay": {"change": "any", "weight": 40}}}, "percentile", 0.3, {"pay": 0.4}),
        (
            {"features": {"pay": {"change": "any", "fillable": True}}},
            "percentile",
            0.3,
            {"Filling in pay": 0.5},
        ),
        ({"time": YEARLY}, "percentile", 0.3, {"Waiting": 0.36}),
        ({"time": YEARLY | {"per_month": {"pay": 1}}}, "percentile", 0.3, {}),
        (
            {"features": {"north": "any", "south": "any"}, "rules": GROUP},
            "percentile",
            0.3,
            {"Region": 0.5},
        ),
    ],
)
def test_each_kind_of_move(model, actions, cost, budget, expected):
    space = tc.Explainer(model, {"default": "fixed"} | actions, TABLE, 0)._advisor.space
    assert unaffordable(space, cost, budget) == pytest.approx(expected)


def test_an_audit_warns_and_its_saved_report_says_so(model, tmp_path):
    ex = tc.Explainer(model, BACKER, TABLE, 0)
    with pytest.warns(tc.TreecourseWarning, match=SENTENCE):
        ex.audit(TABLE, decide_only=True).save_json(tmp_path / "audit.json")
    sample = Path(__file__).parents[1] / "samples" / "audit-2.json"
    for path in (tmp_path / "audit.json", sample):
        assert json.loads(path.read_text())["version"] == 2
        audit = tc.Audit.load(path)
        audit.save_html(tmp_path / "audit.html")
        assert f"{SENTENCE} (costs at least 0.5)." in " ".join(repr(audit).split())
        assert SENTENCE in (tmp_path / "audit.html").read_text()
    with warnings.catch_warnings(action="error", category=tc.TreecourseWarning):
        assert "cannot pay" not in repr(ex.audit(TABLE, budget=0.5, decide_only=True))


def test_training_and_evaluation_warn(model):
    with pytest.warns(tc.TreecourseWarning, match=SENTENCE):
        found = tc.evaluate(model, TABLE, reference=TABLE, actions=BACKER, desired=0)
    assert SENTENCE in " ".join(repr(found).split()) and SENTENCE in found._repr_html_()
    with pytest.warns(tc.TreecourseWarning, match=SENTENCE):
        tc.RecourseTreeClassifier(BACKER, desired=0).fit(TABLE, LABELS)
    with pytest.warns(tc.TreecourseWarning, match=SENTENCE):
        fitted = tc.RecourseBoostingClassifier(booster(), BACKER, desired=0).fit(TABLE, LABELS)
    assert SENTENCE in " ".join(repr(fitted.report_).split())
