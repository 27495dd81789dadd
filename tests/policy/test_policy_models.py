"""A policy over each kind of decision, against a listing of plans judged by the object itself."""

import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestClassifier,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import treecourse as tc

GRID = pd.DataFrame(itertools.product(range(1, 8), repeat=3), columns=["a", "b", "c"], dtype=float)
X = GRID[["a", "b"]]
MERIT = X.a / X.b + 0.2 * X.a + np.random.default_rng(0).normal(0, 0.6, len(X))
ACTIONS = {"default": "any"}
DECLINES = [{"when": "a > 2 * c"}, {"when": "b == 2"}]
IS_CLEAR = (GRID.a <= 2 * GRID.c) & (GRID.b != 2)


def with_ratio(frame):
    return frame.assign(ratio=frame.a / frame.b)


def booster():
    return GradientBoostingClassifier(n_estimators=8, learning_rate=0.5, random_state=0)


def explainer(model, desired, cutoff=None, strict=None):
    segments = [] if strict is None else [{"when": "c + b >= 7", "cutoff": strict}]
    policy = {"cutoff": cutoff, "declines": DECLINES, "cutoffs": segments}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tc.TreecourseWarning)
        return tc.Explainer(model, ACTIONS, GRID, desired, policy=policy)


def assert_cheapest(ex, model, passes, path):
    accepted = passes & IS_CLEAR
    assert accepted.any() and (ex.accepts(GRID) == accepted).all()
    for _, row in GRID[~accepted].iloc[::29].iterrows():
        plan = ex.recourse(row)
        assert plan.status == "optimal" and accepted[(plan.row == GRID).all(axis=1)].all()
        assert plan.cost == pytest.approx((GRID[accepted] - row).abs().sum(axis=1).min() / 7)
    assert plan.describe() and ex.report(row).letter()
    plan.save(path / "case.json")
    assert (result := tc.verify(path / "case.json", model)).ok, result


IS_STRICT = GRID.c + GRID.b >= 7


def test_a_pipeline_with_a_ratio_of_its_own(tmp_path):
    model = make_pipeline(FunctionTransformer(with_ratio), booster()).fit(X, MERIT > 2)
    passes = model.predict_proba(X)[:, 1] >= np.where(IS_STRICT, 0.8, 0.4)
    assert_cheapest(explainer(model, True, 0.4, 0.8), model, passes, tmp_path)


def test_the_models_own_rule_outside_the_segments(tmp_path):
    model = booster().fit(X, MERIT > 2)
    passes = np.where(IS_STRICT, model.predict_proba(X)[:, 0] >= 0.9, ~model.predict(X))
    assert_cheapest(explainer(model, False, None, 0.9), model, passes, tmp_path)


def test_a_segment_that_no_score_passes(tmp_path):
    model = booster().fit(X, MERIT > 2)
    assert_cheapest(explainer(model, True, 0, 1), model, ~IS_STRICT, tmp_path)


def test_a_regressor_that_must_stay_low(tmp_path):
    model = GradientBoostingRegressor(n_estimators=8, learning_rate=0.5).fit(X, MERIT)
    passes = model.predict(X) <= np.where(IS_STRICT, 1.0, 2.0)
    assert_cheapest(explainer(model, "low", 2.0, 1.0), model, passes, tmp_path)


def test_several_classes(tmp_path):
    model = booster().fit(X, np.digitize(MERIT, [1.2, 2.5]))
    assert_cheapest(explainer(model, 2), model, model.predict(X) == 2, tmp_path)
    with pytest.raises(tc.OptionError, match="multiclass booster cannot be searched exactly"):
        explainer(model, 2, None, 0.8)


def test_an_average_of_probabilities(tmp_path):
    model = CalibratedClassifierCV(booster(), cv=2).fit(X, MERIT > 2)
    passes = model.predict_proba(X)[:, 1] >= np.where(IS_STRICT, 0.5, 0.45)
    assert_cheapest(explainer(model, True, 0.45, 0.5), model, passes, tmp_path)


def test_a_forests_segments_need_a_general_cutoff():
    model = RandomForestClassifier(3, max_depth=3, random_state=0).fit(X, MERIT > 2)
    with pytest.raises(tc.PolicyError, match="needs a general `cutoff`"):
        explainer(model, True, None, 0.8)
