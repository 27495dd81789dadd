import json
import re

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest

from tests.models.support import (
    JOBS,
    assert_same_as_library,
    assert_same_regression,
    binary,
    encoded,
    loans,
    three_classes,
)
from treecourse import ModelError, ModelOptions, TreecourseWarning
from treecourse.models.loading import feature_names, load_decision

SMALL = {"n_estimators": 10, "num_leaves": 10, "min_child_samples": 5, "n_jobs": 1, "verbose": -1}
FEW_PER_CATEGORY = {"min_data_per_group": 5, "cat_smooth": 1}


def classifier(X, y, fit=None, **settings):
    return lgb.LGBMClassifier(**SMALL | settings).fit(X, y, **fit or {})


def saved(model, folder):
    model.booster_.save_model(str(folder / "model.txt"))
    return folder / "model.txt"


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"zero_as_missing": True},
        {"use_missing": False},
        {"sigmoid": 0.7},
        {"objective": "cross_entropy"},
        {"boosting_type": "dart", "drop_rate": 0.5},
        {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1},
    ],
    ids=str,
)
def test_binary_models(tmp_path, settings):
    X, y = binary(gaps=True)
    model = classifier(X, y, **settings)
    forms = [model, model.booster_, saved(model, tmp_path)]
    assert len({assert_same_as_library(model, X, given=form).fingerprint for form in forms}) == 1


@pytest.mark.parametrize("zero_as_missing", [False, True])
def test_values_near_zero(zero_as_missing):
    X, y = binary(gaps=True)
    model = classifier(X, y, zero_as_missing=zero_as_missing)
    X["debt"] = np.resize([0, -0.0, 1e-36, -1e-36, 1e-35, 1.1e-35, -1.1e-35, np.nan], len(X))
    decision = load_decision(model, X, 1)
    assert (decision.probability(encoded(decision, X)) == model.predict_proba(X)[:, 1]).all()


def test_text_labels_and_a_threshold_at_a_rows_own_probability():
    X, y = binary()
    model = classifier(X, np.array(["bad", "good"])[y])
    for threshold in model.predict_proba(X)[:2].ravel():
        assert_same_as_library(model, X, threshold=threshold)


def test_trees_with_one_leaf_and_an_exact_tie():
    X, y = binary()
    model = classifier(X, y, min_child_samples=len(X))
    assert (model.predict_proba(X) == 0.5).all()
    assert load_decision(model, X, 0).accepts(X.to_numpy(float)).all()
    assert not load_decision(model, X, 1).accepts(X.to_numpy(float)).any()


def test_early_stopping_and_rounds(tmp_path):
    X, y = binary()
    train, valid = lgb.Dataset(X[:200], y[:200]), lgb.Dataset(X[200:], y[200:])
    settings = {"objective": "binary", "learning_rate": 0.9, "verbose": -1, "num_threads": 1}
    stop = [lgb.early_stopping(5, verbose=False)]
    booster = lgb.train(settings, train, 60, [valid], callbacks=stop, keep_training_booster=True)
    assert booster.best_iteration < booster.num_trees()
    for rounds in (None, 1, booster.num_trees()):
        decision = load_decision(booster, X, 1, options=ModelOptions(rounds=rounds))
        rows = encoded(decision, X)
        assert (decision.probability(rows) == booster.predict(X, num_iteration=rounds)).all()
        decision.check_against_live(X, rows)


@pytest.mark.parametrize("one_hot_up_to", [1, 10])
def test_native_categories(tmp_path, one_hot_up_to):
    X, y = binary(gaps=True, categories="category")
    model = classifier(X, y, max_cat_to_onehot=one_hot_up_to, **FEW_PER_CATEGORY)
    decision = assert_same_as_library(model, X)
    assert decision.columns[1].levels == tuple(JOBS)
    as_read = X.astype({"job": object, "region": int})
    assert load_decision(saved(model, tmp_path), as_read, 1).fingerprint == decision.fingerprint


def test_label_lists_find_their_columns_among_ordered_coded_and_constant_ones(tmp_path):
    X, y = binary(categories="category")
    X.insert(0, "constant", pd.Categorical(["only"] * len(X)))
    X["region"] = X.region.cat.as_ordered()
    fit = {"categorical_feature": ["constant", "job", "late"]}
    model = classifier(X, y, fit, **FEW_PER_CATEGORY)
    decision = assert_same_as_library(model, X)
    as_read = X.astype({"constant": object, "job": object, "region": int})
    assert load_decision(saved(model, tmp_path), as_read, 1).fingerprint == decision.fingerprint
    assert decision.columns[-1].levels == (30, 10, 40, 20)
    with pytest.raises(ModelError, match="labels, not their codes"):
        load_decision(model, X.assign(region=X.region.cat.codes + 50), 1)


def test_categories_given_as_codes():
    X, y = binary(categories="category")
    codes = X.assign(job=X.job.cat.codes * 9, region=X.region.cat.codes).to_numpy(float)
    model = classifier(codes, y, {"categorical_feature": [1, 5]}, **FEW_PER_CATEGORY)
    decision = load_decision(model, pd.DataFrame(codes), 1)
    as_category = pd.DataFrame(codes).astype({1: "category"})
    assert load_decision(model, as_category, 1).fingerprint == decision.fingerprint
    codes[:, 1] = np.resize([-1, -0.5, 0, 0.5, 8.999, 9.5, 36, 45, 46, 999, np.nan], len(codes))
    assert (decision.probability(codes) == model.booster_.predict(codes)).all()
    decision.check_against_live(pd.DataFrame(codes, columns=list("012345")), codes)


def test_names_with_spaces_and_reordered_columns(tmp_path):
    X, y = binary()
    X = X.rename(columns={"income": "monthly income"})
    model = classifier(X, y)
    decision = load_decision(model, X[X.columns[::-1]].assign(id=1), 1)
    assert [column.name for column in decision.columns] == list(X)
    assert (decision.live_accepts(X[X.columns[::-1]]) == model.predict(X)).all()


def test_a_file_without_names(tmp_path):
    X, y = binary()
    path = saved(classifier(X.to_numpy(float), y), tmp_path)
    assert feature_names(path) is None
    with pytest.warns(TreecourseWarning, match="--feature-names"):
        assert [column.name for column in load_decision(path, X, 1).columns] == list(X)


@pytest.mark.parametrize("objective", ["multiclass", "multiclassova"])
def test_multiclass(tmp_path, objective):
    X, y = three_classes(gaps=True)
    model = classifier(X, y, objective=objective, n_estimators=5)
    assert_same_as_library(model, X, 1e-15)
    assert_same_as_library(model, X, 1e-15, given=saved(model, tmp_path))
    if objective == "multiclassova":
        assert len(assert_same_as_library(model, X, threshold=0.4).forests) == 1


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"reg_sqrt": True},
        *({"objective": o} for o in ("quantile", "poisson", "cross_entropy_lambda")),
    ],
    ids=str,
)
def test_regressors(settings):
    X, score = loans(gaps=True)
    model = lgb.LGBMRegressor(**SMALL | settings).fit(X, 1 / (1 + np.exp(-score)))
    assert_same_regression(model, X, 1e-14 if "cross_entropy_lambda" in settings.values() else 0.0)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_that_passed_through_windows_or_come_from_version_2(tmp_path, encoding):
    X, y = binary()
    path = saved(classifier(X, y), tmp_path)
    expected, text = load_decision(path, X, 1).fingerprint, path.read_text()
    old = re.sub(r"(?m)^(is_linear|leaf_weight|tree_sizes|pandas_categorical).*\n", "", text)
    for version in (text, old):
        path.write_bytes(version.replace("\n", "\r\n").encode(encoding))
        assert load_decision(path, X, 1).fingerprint == expected


def test_what_is_refused_is_named(tmp_path):
    X, y = binary()
    (tmp_path / "dump.json").write_text(json.dumps(classifier(X, y).booster_.dump_model()))
    cases = {
        "linear trees": classifier(X, y, linear_tree=True),
        "'custom' is not supported": classifier(
            X, y, objective=lambda y, s: (s - y, np.ones(len(y)))
        ),
        "not been fitted": lgb.LGBMClassifier(),
        "not a LightGBM model": lgb.Dataset(X),
        "dump of LightGBM": tmp_path / "dump.json",
    }
    for message, model in cases.items():
        with pytest.raises(ModelError, match=message):
            load_decision(model, X, 1)
