"""Averages of probabilities, against enumeration through the object's own `predict`."""

import os
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier, VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import treecourse as tc
from tests.search import enumeration
from tests.search.enumeration import COSTS, every_plan, line_of
from tests.search.support import GRID, tree_for
from tests.search.test_against_enumeration import assert_cheapest, explainer_for, rejected_rows
from tests.search.worlds import make_model, make_world
from treecourse.search import blend_checks

SEEDS = range(max(int(os.environ.get("TREECOURSE_EXAMPLES", "4")) // 4, 1))
RULES = [(), ("derived",), ("time", "linear"), ("when",)]


def soft(*members, weights=None):
    named = [(f"member{place}", member) for place, member in enumerate(members)]
    return VotingClassifier(named, voting="soft", weights=weights)


def encoded(model, sparse=0):
    grade = (OneHotEncoder(handle_unknown="ignore"), ["grade"])
    columns = make_column_transformer(grade, remainder=SimpleImputer(), sparse_threshold=sparse)
    return make_pipeline(columns, StandardScaler(with_mean=False), model)


def folds(model, method="sigmoid", cv=3, **options):
    return CalibratedClassifierCV(model, method=method, cv=cv, **options)


def catboost():
    quiet = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    library = pytest.importorskip("catboost")
    return library.CatBoostClassifier(15, 0.3, depth=3, cat_features=("grade",), **quiet)


BUILDS = {
    "default": lambda m: CalibratedClassifierCV(m("xgboost")),
    "isotonic": lambda m: folds(m("lightgbm"), "isotonic", 5),
    "isotonic in float32": lambda m: folds(m("xgboost"), "isotonic"),
    "around a pipeline": lambda m: folds(encoded(m("forest"))),
    "inside a sparse pipeline": lambda m: encoded(soft(m("xgboost"), m("forest")), sparse=1),
    "libraries": lambda m: soft(
        m("xgboost"), m("lightgbm"), encoded(m("boosting")), weights=[2, 0.5, 1]
    ),
    "tied votes": lambda m: encoded(soft(m("extra"), m("extra").set_params(random_state=7))),
    "nested": lambda m: soft(folds(m("lightgbm")), soft(m("xgboost"), "drop", m("histogram"))),
    "bagged": lambda m: encoded(
        BaggingClassifier(m("lightgbm"), 3, max_features=9, random_state=0)
    ),
    "fixed": lambda m: FixedThresholdClassifier(folds(m("lightgbm")), threshold=0.35, pos_label=0),
    "tuned": lambda m: TunedThresholdClassifierCV(soft(m("xgboost"), m("lightgbm")), cv=2),
    "catboost first": lambda m: soft(catboost(), m("lightgbm")),
    "catboost folds": lambda m: folds(catboost(), cv=2),
    "calibrated once": lambda m: folds(soft(m("xgboost"), m("lightgbm")), ensemble=False),
}


@cache
def world_of(build, seed=0):
    seed += 100 * seed + list(BUILDS).index(build)
    world = make_world(seed, "lightgbm", RULES[seed % len(RULES)])
    world.models = [BUILDS[build](lambda kind: make_model(kind, seed)).fit(world.X, world.y)]
    return world


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("build", BUILDS)
def test_plans_are_the_cheapest_that_the_object_accepts(build, seed):
    world = world_of(build, seed)
    ex, rows = explainer_for(world), rejected_rows(world, 2)
    assert rows
    for row, cost in zip(rows, np.roll(COSTS, seed + len(build)).tolist(), strict=False):
        plans = every_plan(world, row)
        assert_cheapest(ex.recourse(row, cost=cost), plans, plans.accepted, cost)
        plan = ex.recourse(row, max_changes=2)
        assert_cheapest(plan, plans, plans.accepted & (plans["count"] <= 2), "percentile")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("build", ["default", "isotonic"])
def test_margins_distances_and_the_best_probability(build, seed):
    world = world_of(build, seed)
    ex = explainer_for(world)
    for row in rejected_rows(world, 1):
        plans = every_plan(world, row)
        chance = enumeration.probability(world, list(plans.row))
        clear = chance >= (world.threshold or 0.5) + 0.0637
        assert_cheapest(ex.recourse(row, margin=0.0637), plans, clear, "percentile")
        distance = enumeration.distance(world, list(plans.row))
        near = distance <= (limit := np.median(distance)) + 1e-12
        plan = ex.recourse(row, max_distance=limit)
        assert_cheapest(plan, plans, plans.accepted & near, "percentile")
        why_not = ex.recourse(row, margin=0.9).why_not
        assert why_not.best_probability == pytest.approx(chance.max(), abs=5e-4)
        assert not why_not.is_best_proved


def test_a_cutoff_at_a_plans_own_probability_and_just_above_it():
    world = world_of("libraries")
    (model,), (row,) = world.models, rejected_rows(world, 1)
    plans = every_plan(world, row)
    chance = enumeration.probability(world, list(plans.row))
    records = [
        value
        for value, cost in zip(chance, plans.percentile, strict=True)
        if chance[0] < value == chance[plans.percentile <= cost].max()
    ]
    assert records
    for record in sorted(set(records))[:2]:
        for cutoff in (record, np.nextafter(record, 1)):
            ex = tc.Explainer(model, world.actions, world.X, world.desired, cutoff)
            assert_cheapest(ex.recourse(row), plans, chance >= cutoff, "percentile")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
def test_noisy_folds_on_a_grid_too_large_for_a_weak_bound_to_go_unnoticed(method, seed):
    rng = np.random.default_rng(seed)
    grid = pd.DataFrame(np.indices([5] * 6).reshape(6, -1).T, columns=list("abcdef"), dtype=float)
    X = grid.sample(600, random_state=seed)
    y = (X - 2) @ rng.normal(size=6) + (X.a - 2) * (X.b - 2) + 3 * rng.normal(size=600) > 0
    model = folds(make_model("lightgbm", seed).set_params(n_estimators=30), method, 4).fit(X, y)
    chance = model.predict_proba(grid)[:, 1]
    for cutoff in np.quantile(chance, [0.6, 0.98]) - 1e-9:
        ex, rows = tc.Explainer(model, {"default": "any"}, grid, True, cutoff), X[:15]
        steps = np.abs(rows.to_numpy()[:, None] - grid[chance >= cutoff].to_numpy()).sum(axis=2)
        plans = ex.recourse_many(rows)
        assert {plan.status for plan in plans} <= {"optimal", "accepted"}
        assert [plan.cost for plan in plans] == pytest.approx(steps.min(axis=1) / 5)


def two_votes():
    """One member wants a of 3 and the other b of 6. One vote of two is a tie, and loses."""
    model = soft(tree_for(GRID, GRID.a >= 3), tree_for(GRID, GRID.b >= 6)).fit(GRID, GRID.a >= 3)
    model.estimators_[1] = tree_for(GRID, GRID.b >= 6)
    return tc.Explainer(model, {"default": "increase"}, GRID, True)


def test_a_tie_goes_as_the_library_has_it():
    ex = two_votes()
    plans = ex.recourse_many(pd.DataFrame({"a": [0, 5, 5], "b": [0, 0, 7]}), n_jobs=2)
    assert [plan.status for plan in plans] == ["optimal", "optimal", "accepted"]
    assert [dict(plan.row) for plan in plans][:2] == [{"a": 3, "b": 6}, {"a": 5, "b": 6}]
    assert ex.recourse({"a": 0, "b": 0}, max_changes=1).status == "impossible"


def test_too_many_near_misses_give_a_plan_with_a_true_bound_and_no_proof(monkeypatch):
    ex, row = two_votes(), {"a": 0, "b": 0}
    monkeypatch.setattr(blend_checks, "_MOST_MISSES", 0)
    plan = ex.recourse(row)
    assert (plan.status, dict(plan.row)) == ("feasible", {"a": 3, "b": 6})
    assert plan.lower_bound == pytest.approx(3 / 11)  # the tie's cost
    assert ex.recourse(row, max_changes=1).status == "unknown"


@pytest.mark.parametrize("build", ["isotonic", "libraries"])
def test_every_listed_plan_within_the_safe_ranges_is_accepted(build):
    world, checked = world_of(build), 0
    ex = explainer_for(world)
    for row in rejected_rows(world, 4):
        plan = ex.recourse(row)
        if not plan.has_plan or "time" in plan.safe_ranges:
            continue
        ranges = plan.safe_ranges
        for listed in every_plan(world, row).itertuples():
            others = [n for n in listed.row if n not in ranges and n not in world.formulas]
            if all(str(listed.row[n]) == str(plan.row[n]) for n in others) and all(
                low <= listed.row[n] <= high for n, (low, high) in ranges.items()
            ):
                assert listed.accepted
                checked += 1
    assert checked > 4


@pytest.mark.parametrize("build", ["isotonic in float32", "around a pipeline"])
def test_ledgers_add_up_to_the_objects_probabilities_and_verify(build, tmp_path):
    world = world_of(build)
    (model,), ex, (row,) = world.models, explainer_for(world), rejected_rows(world, 1)
    ledger = ex.contrast(row, reveal=True)
    other = world.X.astype(object).loc[ledger.comparator]
    own, theirs = enumeration.probability(world, [row, other])
    assert (ledger.score, ledger.other_score) == pytest.approx((own, theirs), abs=1e-6)
    assert ledger.by_feature.contribution.sum() == pytest.approx(theirs - own, abs=1e-6)
    alone = enumeration.probability(world, [dict(row) | {n: other[n]} for n in world.X]) - own
    found = ledger.by_feature.effect_if_changed_alone[world.X.columns]
    assert found.tolist() == pytest.approx(alone, abs=1e-6)

    reasons = ex.reasons(row, against="all")
    chances = enumeration.probability(world, world.X)
    gap = chances[enumeration.accepted(world, world.X)].mean() - own
    assert (reasons.gap, reasons.by_feature.contribution.sum()) == pytest.approx(
        (gap,) * 2, abs=1e-6
    )
    assert ex.leaf_vectors(world.X).sum(axis=1).tolist() == pytest.approx(chances, abs=1e-6)

    for result in (ledger, ex.contrast(row), ex.recourse(row)):
        result.save(tmp_path / "case.json")
        assert (checked := tc.verify(tmp_path / "case.json", model)).ok, checked
    assert "proof" in [claim.name for claim in checked.checked]


def test_a_case_does_not_verify_under_another_calibration(tmp_path):
    world = world_of("default")
    explainer_for(world).recourse(rejected_rows(world, 1)[0]).save(tmp_path / "case.json")
    other = pickle.loads(pickle.dumps(world.models[0]))
    other.calibrated_classifiers_[3].calibrators[0].b_ += 0.05
    assert [claim.name for claim in tc.verify(tmp_path / "case.json", other).failed] == ["model"]


def test_audits_copied_plans_and_alternatives_agree_with_plans_after_pickling():
    world = world_of("libraries")
    ex = pickle.loads(pickle.dumps(explainer_for(world)))
    plans = ex.recourse_many(world.X[:40], max_changes=1)
    statuses = [plan.status for plan in plans]
    assert set(statuses) == {"accepted", "optimal", "impossible"}
    summary = ex.audit(world.X[:40], budget=None, max_changes=1).summary
    assert summary["with_recourse"] == statuses.count("optimal")
    row = world.X.astype(object).iloc[statuses.index("optimal")]
    listed = every_plan(world, row)
    for plan in [*ex.alternatives(row, 2), ex.recourse(row, method="coach")]:
        assert not plan.has_plan or line_of(listed, plan.row).accepted


def test_an_average_in_a_list_with_other_models():
    world = make_world(5, "lightgbm")
    for build in ("default", "libraries"):
        model = BUILDS[build](lambda kind: make_model(kind, 5))
        world.models.insert(0, model.fit(world.X, world.y))
    ex = explainer_for(world)
    for row in rejected_rows(world, 3):
        plans = every_plan(world, row)
        assert_cheapest(ex.recourse(row), plans, plans.accepted, "percentile")


def test_refusals():
    forest, y = RandomForestClassifier(2, random_state=0), (GRID.a > 4).astype(int)
    for words, model, target in [
        ("each of an average", folds(soft(forest, forest)), y),
        ("calibrates an average", soft(folds(soft(forest), ensemble=False), forest), y),
        ("only over binary models", soft(forest, forest), GRID.a % 3),
        ("at least 0", soft(forest, forest, weights=[2, -1]), y),
    ]:
        with pytest.raises(tc.ModelError, match=words):
            tc.Explainer(clone(model).fit(GRID, target), {}, GRID, 1)
    model = soft(forest, forest).fit(GRID, y)
    for name in ("rounds", "offset", "missing"):
        with pytest.raises(tc.OptionError, match=name):
            tc.Explainer(model, {}, GRID, 1, model_options=tc.ModelOptions(**{name: 1}))


def test_a_skops_file_of_a_vote_needs_no_flag(tmp_path):
    world = world_of("nested")
    pytest.importorskip("skops.io").dump(world.models[0], tmp_path / "model.skops")
    ex = tc.Explainer(tmp_path / "model.skops", world.actions, world.X, world.desired)
    assert (ex.accepts(world.X) == (world.models[0].predict(world.X) == world.desired)).all()
