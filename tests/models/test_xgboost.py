import json

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb

from tests.models.support import (
    JOBS,
    assert_same_as_library,
    assert_same_regression,
    binary,
    encoded,
    loans,
    probes,
    three_classes,
)
from treecourse import ModelError, ModelOptions, OptionError, TreecourseWarning
from treecourse.models.loading import feature_names, load_decision
from treecourse.tables.schema import Schema
from treecourse.trees import leaves_of

VERSION = tuple(map(int, xgb.__version__.split(".")[:2]))
STORES_LABELS = VERSION >= (3, 1)
SMALL = {"n_estimators": 12, "max_depth": 4, "n_jobs": 1, "tree_method": "hist"}
LAST_BIT = 1.2e-7  # of a float32 probability: the C library's exp is not always correctly rounded


def classifier(X, y, **settings):
    return xgb.XGBClassifier(**SMALL | settings).fit(X, y)


def saved(model, folder, name="model.json"):
    model.save_model(folder / name)
    return folder / name


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"base_score": 0.3},
        {"missing": 0.0},
        {"num_parallel_tree": 3, "subsample": 0.6},
        {"tree_method": "exact", "gamma": 3.0},  # pruning leaves dead nodes
        {"grow_policy": "lossguide", "max_leaves": 9, "max_depth": 0},
        {"objective": "binary:hinge"},
    ],
    ids=str,
)
def test_binary_models(settings):
    X, y = binary(gaps=True)
    assert_same_as_library(classifier(X, y, **settings), X, LAST_BIT)


def test_leaves_and_float32_totals_are_the_librarys_own():
    X, y = binary(gaps=True)
    model = classifier(X, y, n_estimators=60, base_score=0.37)
    decision = load_decision(model, X, 1)
    rows, (forest,) = probes(decision, X), decision.forests
    matrix = xgb.DMatrix(rows, feature_names=list(X))
    leaves = leaves_of(forest.trees, rows) - forest.trees.start[:-1]
    assert (leaves == model.get_booster().predict(matrix, pred_leaf=True)).all()
    margins = model.get_booster().predict(matrix, output_margin=True)
    assert (decision.members[0].sums.score(rows, 0) == margins).all()


def test_dart_and_random_forest_mode(tmp_path):
    X, y = binary()
    dart = classifier(X, y, booster="dart", rate_drop=0.3)
    assert_same_as_library(dart, X, 3 * LAST_BIT)
    assert_same_as_library(dart, X, 3 * LAST_BIT, given=saved(dart, tmp_path))
    assert_same_as_library(xgb.XGBRFClassifier(**SMALL).fit(X, y), X, LAST_BIT)


def test_a_threshold_at_a_rows_own_probability_accepts_that_row():
    X, y = binary()
    model = classifier(X, y)
    for threshold in model.predict_proba(X)[:2].ravel():
        assert_same_as_library(model, X, LAST_BIT, threshold=float(threshold))


@pytest.mark.parametrize("leaf", [0.0, 5e-8, 8e-8, 1.3e-7, 3e-7, -1e-9])
def test_a_margin_that_rounds_to_one_half_goes_to_class_0(tmp_path, leaf):
    X, y = binary()
    path = saved(classifier(X, y, n_estimators=1, gamma=1e9, base_score=0.5), tmp_path)
    document = json.loads(path.read_text())
    document["learner"]["gradient_booster"]["model"]["trees"][0]["split_conditions"][0] = leaf
    path.write_text(json.dumps(document))
    model = xgb.XGBClassifier()
    model.load_model(path)
    for label in (0, 1):
        decision = load_decision(path, X, label)
        assert (decision.accepts(encoded(decision, X)) == (model.predict(X) == label)).all()


@pytest.mark.parametrize("name", ["model.json", "model.ubj"])
def test_objects_and_files_decide_alike(tmp_path, name):
    X, y = binary(gaps=True)
    model = classifier(X, y)
    path = saved(model, tmp_path, name).rename(tmp_path / "no-suffix")
    forms = [model, model.get_booster(), path, str(path)]
    decisions = [assert_same_as_library(model, X, LAST_BIT, given=form) for form in forms]
    assert len({decision.fingerprint for decision in decisions}) == 1
    assert [decision.is_live for decision in decisions] == [True, True, False, False]
    assert decisions[2].description == "XGBoost, 12 trees"
    assert feature_names(path) == list(X)


@pytest.fixture(scope="module")
def stopped():
    X, y = binary()
    model = xgb.XGBClassifier(
        **SMALL | {"n_estimators": 80}, learning_rate=0.9, early_stopping_rounds=8
    )
    model.fit(X[:200], y[:200], eval_set=[(X[200:], y[200:])], verbose=False)
    return model, X, model.best_iteration + 1, model.get_booster().num_boosted_rounds()


def test_early_stopping_follows_each_objects_own_predict(stopped):
    model, X, best, total = stopped
    assert assert_same_as_library(model, X, LAST_BIT).forests[0].n_trees == best < total
    with pytest.warns(TreecourseWarning, match=f"Booster.predict.*--rounds {best}"):
        decision = load_decision(model.get_booster(), X, 1)
    expected = model.get_booster().predict(xgb.DMatrix(X))
    np.testing.assert_allclose(decision.probability(encoded(decision, X)), expected, atol=LAST_BIT)


def test_an_early_stopped_file_warns_and_takes_rounds(stopped, tmp_path):
    model, X, _, total = stopped
    path = saved(model, tmp_path)
    with pytest.warns(TreecourseWarning, match=f"--rounds {total}"):
        assert load_decision(path, X, 1).fingerprint == load_decision(model, X, 1).fingerprint
    for given in (path, model, model.get_booster()):
        decision = load_decision(given, X, 1, options=ModelOptions(rounds=2))
        assert decision.forests[0].n_trees == 2
        decision.check_against_live(X, encoded(decision, X))
    with pytest.raises(OptionError, match=f"only {total}"):
        load_decision(path, X, 1, options=ModelOptions(rounds=total + 1))


def test_a_missing_code_that_the_file_lost(tmp_path):
    X, y = binary(gaps=True)
    X = X.fillna(-999)
    model = classifier(X, y, missing=-999)
    path = saved(model.get_booster(), tmp_path)
    with pytest.warns(TreecourseWarning, match="--missing -999"):
        load_decision(path, X, 1)
    for given in (path, model.get_booster()):
        assert_same_as_library(model, X, LAST_BIT, given, options=ModelOptions(missing=-999))
    load_decision(path, X, 1, options=ModelOptions(missing=np.nan))
    with pytest.raises(OptionError, match="own is -999"):
        load_decision(model, X, 1, options=ModelOptions(missing=0))


@pytest.mark.parametrize("one_hot_up_to", [1, 10])
def test_native_categories(tmp_path, one_hot_up_to):
    X, y = binary(gaps=True, categories="category")
    model = classifier(X, y, enable_categorical=True, max_cat_to_onehot=one_hot_up_to)
    for given in (model, saved(model, tmp_path), saved(model, tmp_path, "model.ubj")):
        decision = assert_same_as_library(model, X, LAST_BIT, given)
    assert decision.columns[1].levels == tuple(JOBS)
    assert "not a category" in Schema(decision.columns).encode(X.assign(job="pilot")).errors[0]


def test_labels_that_a_file_lacks_come_from_the_options_or_with_a_warning(tmp_path):
    X, y = binary(categories="category")
    model = classifier(X, y, enable_categorical=True)
    path = saved(model, tmp_path)
    document = json.loads(path.read_text())
    document["learner"]["gradient_booster"]["model"].pop("cats", None)
    path.write_text(json.dumps(document))
    as_read = X.astype({"job": object, "region": int})
    with pytest.warns(TreecourseWarning, match="--categories (job|region)=") as caught:
        assert load_decision(path, as_read, 1).columns[1].levels == tuple(sorted(JOBS))
    assert len(caught) == 2
    options = ModelOptions(categories={"JOB": JOBS, "region": ["30", "10", "40", "20"]})
    decision = load_decision(path, as_read, 1, options=options)
    assert decision.fingerprint == load_decision(model, X, 1).fingerprint
    with pytest.raises(ModelError, match="labels for 2"):
        load_decision(path, X, 1, options=ModelOptions(categories={"job": JOBS[:2]}))


@pytest.mark.skipif(not STORES_LABELS, reason="this XGBoost stores no labels")
def test_stored_labels_need_no_help_from_the_reference():
    X, y = binary(categories="category")
    X["region"] = X.region.cat.rename_categories(X.region.cat.categories.astype(np.int16))
    model = classifier(X, y, enable_categorical=True)
    as_read = X.astype({"job": object, "region": float})
    assert load_decision(model, as_read, 1).fingerprint == load_decision(model, X, 1).fingerprint
    with pytest.raises(OptionError, match="own labels"):
        load_decision(model, X, 1, options=ModelOptions(categories={"job": sorted(JOBS)}))


def test_labels_outside_ascii_are_right_or_refused():
    X, y = binary(categories="category")
    X["job"] = X.job.cat.rename_categories(["Selbständig", "Büro", "c", "d", "é", "f"])
    model = classifier(X, y, enable_categorical=True)
    decision = load_decision(model, X, 1)
    assert decision.columns[1].levels == tuple(X.job.cat.categories)
    assert (decision.accepts(encoded(decision, X)) == model.predict(X)).all()
    if VERSION == (3, 2):
        with pytest.raises(ModelError, match="cut short"):
            load_decision(model, X.astype({"job": object}), 1)


def test_categories_given_as_codes():
    X, y = binary(categories="category")
    codes = X.assign(job=X.job.cat.codes, region=X.region.cat.codes).to_numpy(float)
    model = classifier(codes, y, enable_categorical=True, feature_types=list("qcqqqc"))
    decision = load_decision(model, pd.DataFrame(codes), 1)
    codes[:, 1] = np.resize([-1, -0.5, 0, 0.5, 1.999999999, 2.5, 5, 6, 99, np.nan], len(codes))
    expected = model.predict_proba(codes)[:, 1]
    np.testing.assert_allclose(decision.probability(codes), expected, atol=LAST_BIT)
    assert decision.columns[1].levels == tuple(range(6))


@pytest.mark.parametrize(
    "settings",
    [{}, {"num_parallel_tree": 2, "subsample": 0.7}, {"objective": "multi:softmax"}],
    ids=str,
)
def test_multiclass(tmp_path, settings):
    X, y = three_classes(gaps=True)
    model = classifier(X, y, n_estimators=5, **settings)
    for given in (model, model.get_booster(), saved(model, tmp_path)):
        decision = assert_same_as_library(model, X, 2 * LAST_BIT, given)
    assert [f.n_trees for f in decision.forests] == [10 * settings.get("num_parallel_tree", 1)] * 2
    with pytest.raises(OptionError, match="multiclass"):
        load_decision(model, X, 1, 0.6)
    with pytest.raises(OptionError, match="multiclass"):
        decision.with_margin(0.1)


def test_raw_logits_are_cut_where_the_wrapper_cuts_them():
    X, y = binary()
    model = classifier(X, y, objective="binary:logitraw")
    for given in (model, model.get_booster()):
        decision = load_decision(given, X, 1)
        assert (decision.accepts(encoded(decision, X)) == model.predict(X)).all()
        decision.check_against_live(X, encoded(decision, X))


@pytest.mark.parametrize(
    "objective",
    ["reg:squarederror", "reg:absoluteerror", "reg:logistic", "count:poisson", "reg:gamma"],
)
def test_regressors(tmp_path, objective):
    X, score = loans(gaps=True)
    model = xgb.XGBRegressor(**SMALL, objective=objective).fit(X, 1 / (1 + np.exp(-score)))
    tolerance = 0.0 if objective.endswith("error") else 2 * LAST_BIT
    assert_same_regression(model, X, tolerance)
    assert_same_regression(model, X, tolerance, given=saved(model, tmp_path))


def test_what_is_refused_is_named(tmp_path):
    X, y = binary()
    classifier(X, y).get_booster().dump_model(tmp_path / "dump.txt")
    classifier(X, y).get_booster().dump_model(tmp_path / "dump.json", dump_format="json")
    (tmp_path / "config.json").write_text(classifier(X, y).get_booster().save_config())
    cases = {
        "gblinear": xgb.XGBClassifier(booster="gblinear", n_estimators=2).fit(X, y),
        "several targets": xgb.XGBRegressor(**SMALL).fit(X, np.column_stack([y, y])),
        "not been fitted": xgb.XGBClassifier(),
        "not been trained": xgb.Booster(),
        "not an XGBoost model": xgb.DMatrix(X),
        "dump of XGBoost": tmp_path / "dump.txt",
        "lacks the base score": tmp_path / "dump.json",
        "settings": tmp_path / "config.json",
    }
    if VERSION >= (2, 0):
        cases["vector"] = classifier(*three_classes(), multi_strategy="multi_output_tree")
    else:
        cases["retired binary"] = saved(classifier(X, y), tmp_path, "model.bin")
    for message, model in cases.items():
        with pytest.raises(ModelError, match=message):
            load_decision(model, X, 1)
