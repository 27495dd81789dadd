"""Averages with the rest of a decision: unusual members, the policy, steady plans and replicas."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, KBinsDiscretizer

import treecourse as tc
from tests.models.test_averages import SEEDS, folds, soft, world_of
from tests.search import enumeration
from tests.search.steady_enumeration import Listing, noisy_world
from tests.search.test_against_enumeration import assert_cheapest, explainer_for, rejected_rows
from tests.search.worlds import make_model

GRID = pd.DataFrame(np.indices([8] * 3).reshape(3, -1).T + 1, columns=list("abc"), dtype=float)
GOOD = GRID.a / GRID.b + 0.3 * GRID.c + np.random.default_rng(0).normal(size=len(GRID)) > 3
ANY = {"default": "any"}


def with_ratio(X):
    return X.assign(ratio=X["a"] / X["b"])


def wavy(X):
    return np.sin(np.asarray(X)) + np.asarray(X)


def booster():
    return make_model("lightgbm", 1)


def binned_logistic():
    bins = KBinsDiscretizer(4, encode="onehot-dense", strategy="uniform")
    return make_pipeline(bins, LogisticRegression())


def assert_fewest_steps(ex, accepted, model, tmp_path):
    """`accepted` marks the rows of the grid that the whole decision accepts."""
    assert (ex.accepts(GRID) == accepted).all()
    rows = GRID[~accepted][::19]
    steps = np.abs(rows.to_numpy()[:, None] - GRID[accepted].to_numpy()).sum(axis=2)
    plans = ex.recourse_many(rows)
    assert {plan.status for plan in plans} == {"optimal"}
    assert [plan.cost for plan in plans] == pytest.approx(steps.min(axis=1) / 8)
    reasons = ex.reasons(rows.iloc[0])
    assert reasons.by_feature.contribution.sum() == pytest.approx(reasons.gap, abs=1e-6)
    plans[0].save(tmp_path / "case.json")
    assert (checked := tc.verify(tmp_path / "case.json", model)).ok, checked


@pytest.mark.parametrize(
    "build",
    [
        lambda: soft(binned_logistic(), make_pipeline(FunctionTransformer(with_ratio), booster())),
        lambda: folds(binned_logistic()),
        lambda: make_pipeline(FunctionTransformer(with_ratio), folds(booster())),
        lambda: make_pipeline(FunctionTransformer(wavy), folds(booster(), cv=2)),
    ],
    ids=["scorecard and ratio", "scorecard folds", "ratio before folds", "probed"],
)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_scorecards_and_the_users_own_steps(build, tmp_path):
    model = build().fit(GRID, GOOD)
    assert_fewest_steps(tc.Explainer(model, ANY, GRID, True), model.predict(GRID), model, tmp_path)


def test_cutoffs_by_segment_and_knock_outs(tmp_path):
    model = folds(booster(), "isotonic").fit(GRID, GOOD)
    policy = {
        "cutoff": 0.41,
        "cutoffs": [{"when": "c > 5", "cutoff": 0.83}, {"when": "a > 2 * b", "cutoff": 0.62}],
        "declines": [{"when": "a + c > 13", "code": "K1", "text": "Too much"}],
    }
    cutoff = np.select([GRID.c > 5, GRID.a > 2 * GRID.b], [0.83, 0.62], 0.41)
    accepted = (model.predict_proba(GRID)[:, 1] >= cutoff) & (GRID.a + GRID.c <= 13).to_numpy()
    ex = tc.Explainer(model, ANY, GRID, True, policy=policy)
    assert_fewest_steps(ex, accepted, model, tmp_path)
    for _, row in GRID[~accepted][::37].iterrows():
        plan = ex.recourse(row)
        inside = [GRID[n].between(*plan.safe_ranges.get(n, [plan.row[n]] * 2)) for n in GRID]
        assert accepted[np.all(inside, axis=0)].all()


@pytest.mark.filterwarnings("ignore:The model reads")
def test_no_plan_counts_on_a_protected_clock():
    model = folds(booster()).fit(GRID, GOOD)
    time = {"max_months": 3, "cost_per_month": 0.01, "per_month": {"a": 1, "c": 1}}
    actions = {"default": "fixed", "features": {"b": {"change": "any"}}, "time": time}
    ex = tc.Explainer(model, actions, GRID, True, policy={"protected": ["c"]})
    months, b = np.indices([4, 8]).reshape(2, -1) + np.array([[0], [1]])
    for _, row in GRID[~model.predict(GRID) & (GRID.a <= 5) & (GRID.c <= 5)][::11].iterrows():
        after = pd.DataFrame({"a": row.a + months, "b": b, "c": row.c + months})
        works = model.predict(after) & model.predict(after.assign(c=row.c))
        cheapest = (0.01 * months + np.abs(b - row.b) / 8)[works].min(initial=np.inf)
        plan = ex.recourse(row)
        assert plan.status in ("optimal", "impossible")
        assert (plan.cost or np.inf) == pytest.approx(cheapest)


@pytest.mark.parametrize("seed", SEEDS)
def test_steady_plans(seed):
    world, unsteady = noisy_world(seed + 1, "lightgbm"), 0
    members = make_model("lightgbm", seed), folds(make_model("xgboost", seed), "isotonic")
    world.models = [soft(*members).fit(world.X, world.y)]
    ex = explainer_for(world)
    for row in rejected_rows(world, 3):
        listing = Listing(world, row)
        steady = listing.steady()
        assert_cheapest(ex.recourse(row, steady=True), listing.plans, steady, "percentile")
        unsteady += (listing.plans.accepted & ~steady).sum()
    assert unsteady or seed


@pytest.mark.filterwarnings("ignore:With only", "ignore:.* replicas (are|differ)")
def test_replicas_of_an_average():
    world = world_of("libraries")
    (model,), (row,) = world.models, rejected_rows(world, 1)
    replicas = tc.retrain(model, world.X, world.y, 2)
    ex = tc.Explainer(model, world.actions, world.X, world.desired, 0.5, replicas=replicas)
    plan = ex.recourse(row)
    after = enumeration.as_model_input(world, [dict(plan.row)])
    votes = [one.predict_proba(after)[0, world.desired] >= 0.5 for one in replicas]
    assert plan.survival == np.mean(votes)
    assert ex.recourse(row, survival=0.5).lower_bound >= plan.cost
