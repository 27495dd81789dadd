"""Plans in raw columns and units, put to each model's own predict."""

import itertools
from pathlib import Path

import catboost
import joblib
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV

import treecourse as tc
from benchmarks.builds.build import lender_pipeline
from tests.models.support import JOBS, binary, loans, three_classes
from treecourse.cli.app import run

OWN_ACTIONS = Path(__file__).parents[2] / "benchmarks" / "actions"
BOOSTERS = {
    "xgboost": xgb.XGBClassifier(n_estimators=30, max_depth=4, n_jobs=1),
    "lightgbm": lgb.LGBMClassifier(n_estimators=30, num_leaves=12, verbose=-1, n_jobs=1),
    "catboost": catboost.CatBoostClassifier(
        iterations=30, depth=4, verbose=False, allow_writing_files=False, thread_count=1
    ),
}
ACTIONS = {
    "default": "fixed",
    "features": {
        "income": {"change": "increase", "step": 500, "max_change": 2000},
        "late": {"change": "decrease"},
        "job": {"change": "any"},
    },
}


def pipeline(booster, **settings):
    return lender_pipeline(clone(BOOSTERS[booster]), **settings)


def planned_rows(plans, like):
    rows = pd.DataFrame([plan.row for plan in plans if plan.has_plan])
    assert len(rows) >= 3
    return rows.astype(like.dtypes)


def allowed_rows(row, X):
    """Every row that ACTIONS allows, with its number of changes."""
    incomes, jobs = [row.income], [row.job]
    if pd.notna(row.income):
        top = min(row.income + 2000, X.income.max())
        incomes += [value for value in range(0, int(top) + 1, 500) if value > row.income]
    if pd.notna(row.job):
        jobs += [job for job in JOBS if job != row.job]
    for (i, income), (j, job), late in itertools.product(
        enumerate(incomes), enumerate(jobs), range(row.late + 1)
    ):
        changes = (i > 0) + (j > 0) + (late < row.late)
        yield row.to_dict() | {"income": income, "job": job, "late": late, "changes": changes}


def assert_matches_enumeration(explainer, X, accepts):
    applicants = X[:30]
    plans = explainer.recourse_many(applicants, cost="changes", n_jobs=1)
    candidates = pd.DataFrame(
        option | {"row": i} for i, row in applicants.iterrows() for option in allowed_rows(row, X)
    )
    accepted = candidates[np.ravel(accepts(candidates[X.columns].astype(X.dtypes)))]
    for i, plan in enumerate(plans):
        fewest = accepted.changes[accepted.row == i].min()
        expected = "impossible" if pd.isna(fewest) else "optimal" if fewest else "accepted"
        assert plan.status == expected
        assert not plan.has_plan or plan.cost == fewest
    assert np.all(accepts(planned_rows(plans, X)))


@pytest.mark.parametrize("sparse_threshold", [0, 1], ids=["dense", "sparse"])
@pytest.mark.parametrize("booster", BOOSTERS)
def test_pipelines_give_the_plans_that_enumeration_finds(booster, sparse_threshold):
    X, y = binary(gaps=True, categories=object)
    model = pipeline(booster, sparse_threshold=sparse_threshold).fit(X, y)
    explainer = tc.Explainer(model, ACTIONS, reference=X, desired=sparse_threshold)
    assert_matches_enumeration(explainer, X, lambda rows: model.predict(rows) == sparse_threshold)


def test_a_calibrated_pipeline_with_a_threshold():
    X, y = binary(gaps=True, categories=object)
    model = CalibratedClassifierCV(pipeline("xgboost"), cv=2, ensemble=False).fit(X, y)
    explainer = tc.Explainer(model, ACTIONS, X, 1, threshold=0.8)
    assert_matches_enumeration(explainer, X, lambda rows: model.predict_proba(rows)[:, 1] >= 0.8)


def test_the_middle_one_of_three_classes():
    X, y = three_classes(categories=object)
    model = pipeline("lightgbm").fit(X, y)
    explainer = tc.Explainer(model, ACTIONS, X, 1)
    assert_matches_enumeration(explainer, X, lambda rows: model.predict(rows) == 1)


def test_a_scorecard_with_native_categories():
    X, score = loans(gaps=True, categories="category")
    model = lgb.LGBMRegressor(n_estimators=20, min_data_per_group=5, verbose=-1, n_jobs=1)
    model.fit(X, 600 + 40 * score)
    explainer = tc.Explainer(model, ACTIONS, X, "high", threshold=640)
    assert_matches_enumeration(explainer, X, lambda rows: model.predict(rows) >= 640)


def test_two_models_one_of_them_a_file_with_target_statistics(tmp_path):
    X, y = binary(categories=object)
    first = pipeline("xgboost").fit(X, y)
    second = clone(BOOSTERS["catboost"]).set_params(max_ctr_complexity=1)
    second.fit(X, y, cat_features=["job", "region"])
    second.save_model(str(tmp_path / "model.json"), format="json")
    explainer = tc.Explainer([first, tmp_path / "model.json"], ACTIONS, X, 1)
    assert_matches_enumeration(explainer, X, lambda r: first.predict(r) & second.predict(r) == 1)


def test_an_early_stopped_model_with_reordered_columns_and_an_id():
    X, y = binary(categories="category")
    model = xgb.XGBClassifier(enable_categorical=True, learning_rate=0.9, early_stopping_rounds=20)
    model.fit(X[:200], y[:200], eval_set=[(X[200:], y[200:])], verbose=False)
    assert model.best_iteration + 20 <= model.get_booster().num_boosted_rounds()
    reference = X[X.columns[::-1]].assign(id=range(len(X)), target=y)
    explainer = tc.Explainer(model, ACTIONS, reference, 0)
    assert_matches_enumeration(explainer, X, lambda rows: model.predict(rows) == 0)


def test_a_category_that_training_never_saw_is_explained_when_the_model_scores_it():
    X, y = binary(categories=object)
    model = pipeline("lightgbm").fit(X, y)
    actions = {"default": "fixed", "features": {"income": "increase", "late": "decrease"}}
    plans = tc.Explainer(model, actions, X, 1).recourse_many(X[:40].assign(job="pilot"), n_jobs=1)
    rows = planned_rows(plans, X)
    assert (rows.job == "pilot").all() and (model.predict(rows) == 1).all()


def explain(folder, X, model_name, *flags):
    X.to_csv(folder / "table.csv", index=False)
    (folder / "actions.toml").write_text('default = "fixed"\n[features]\njob = "any"\n')
    files = [folder / name for name in (model_name, "table.csv", "actions.toml", "plans.csv")]
    model, table, actions, out = map(str, files)
    return run(
        ["explain", model, table, "--actions", actions, "--reference", table, "--out", out, *flags]
    )


def test_the_command_takes_a_pickled_pipeline_only_with_the_flag(tmp_path, capsys):
    X, y = binary(n=150, gaps=True, categories=object)
    model = pipeline("lightgbm").fit(X, np.array(["bad", "good"])[y])
    joblib.dump(model, tmp_path / "model.joblib")
    assert explain(tmp_path, X, "model.joblib", "--desired", "good") == 2
    assert "--allow-pickle" in capsys.readouterr().err
    assert explain(tmp_path, X, "model.joblib", "--desired", "good", "--allow-pickle") == 0
    status = pd.read_csv(tmp_path / "plans.csv").status
    assert ((status == "accepted") == (model.predict(X) == "good")).all()


def test_the_command_takes_everything_that_a_file_leaves_open(tmp_path):
    X, y = binary(n=150, gaps=True, categories="category")
    X = X.dropna(subset="job").fillna({"income": -999, "debt": -999})
    codes = X.assign(job=X.job.cat.codes).to_numpy(float)
    model = clone(BOOSTERS["xgboost"]).set_params(missing=-999).fit(codes, y[X.index])
    model.save_model(tmp_path / "model.ubj")
    flags = ["--desired", "good", "--classes", "bad,good", "--rounds", "3", "--missing", "-999"]
    flags += ["--feature-names", ",".join(X), "--categories", "job=" + ",".join(JOBS)]
    assert explain(tmp_path, X[X.columns[::-1]], "model.ubj", *flags) == 0
    status = pd.read_csv(tmp_path / "plans.csv").status
    assert ((status == "accepted") == model.predict(codes, iteration_range=(0, 3))).all()


@pytest.mark.parametrize("booster", BOOSTERS)
@pytest.mark.parametrize(
    ("name", "target", "good"), [("hmeq", "BAD", 0), ("south_german", "credit_risk", "good")]
)
def test_public_tables(public_data, name, target, good, booster):
    X = pd.read_csv(public_data / f"{name}.csv")
    y = (X.pop(target) != good).astype(int)
    model = pipeline(booster).fit(X, y)
    rejected = X[model.predict(X) == 1][:30]
    explainer = tc.Explainer(model, OWN_ACTIONS / f"{name}.toml", reference=X, desired=0)
    plans = explainer.recourse_many(rejected, n_jobs=1)
    assert {plan.status for plan in plans} <= {"optimal", "impossible"}
    assert (model.predict(planned_rows(plans, X)) == 0).all()
