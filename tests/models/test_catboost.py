import sys

import catboost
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
from treecourse.models.loading import load_decision
from treecourse.tables.schema import Schema

SMALL = {"iterations": 10, "depth": 3, "learning_rate": 0.5, "thread_count": 1}
QUIET = {"verbose": False, "allow_writing_files": False}
CATEGORIES = {"cat_features": ["job", "region"], "max_ctr_complexity": 1}
CLOSE = 1e-9  # CatBoost has an exponential of its own


def classifier(X, y, **settings):
    return catboost.CatBoostClassifier(**SMALL | QUIET | settings).fit(X, y)


def saved(model, folder, kind="json"):
    model.save_model(str(folder / f"model.{kind}"), format=kind)
    return folder / f"model.{kind}"


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"nan_mode": "Max"},
        {"grow_policy": "Depthwise"},
        {"grow_policy": "Lossguide", "max_leaves": 6},
        {"boost_from_average": True, "loss_function": "CrossEntropy"},
    ],
    ids=str,
)
def test_binary_models(tmp_path, settings):
    X, y = binary(gaps=True)
    model = classifier(X, y, **settings)
    forms = [model, saved(model, tmp_path), saved(model, tmp_path, "cbm")]
    assert len({assert_same_as_library(model, X, CLOSE, form).fingerprint for form in forms}) == 1


@pytest.mark.parametrize("labels", [["bad", "good"], [False, True], [-1.0, 2.5], [7, 3]], ids=str)
def test_files_keep_their_class_labels(tmp_path, labels):
    X, y = binary()
    model = classifier(X, np.array(labels)[y])
    for given in (model, saved(model, tmp_path)):
        for label in labels:
            decision = load_decision(given, X, str(label).lower())
            assert decision.desired == label
            expected = model.predict_proba(X)[:, list(model.classes_).index(label)] > 0.5
            assert (decision.accepts(encoded(decision, X)) == expected).all()
            decision.check_against_live(X, encoded(decision, X))


def test_scale_bias_and_a_probability_threshold(tmp_path):
    X, y = binary()
    model = classifier(X, y)
    model.set_scale_and_bias(-0.7, 0.3)
    model.set_probability_threshold(0.6)
    assert_same_as_library(model, X, CLOSE)
    stricter = assert_same_as_library(model, X, CLOSE, saved(model, tmp_path)).with_margin(0.1)
    assert (stricter.accepts(encoded(stricter, X)) == (model.predict_proba(X)[:, 1] >= 0.7)).all()


@pytest.mark.parametrize(
    "settings",
    [
        {"one_hot_max_size": 10},
        {"one_hot_max_size": 4, "grow_policy": "Depthwise"},
        {},
        {"simple_ctr": ["Counter"]},
        {"simple_ctr": ["Buckets", "BinarizedTargetMeanValue"]},
    ],
    ids=str,
)
def test_one_hot_categories_and_target_statistics(tmp_path, settings):
    X, y = binary(categories=object)
    model = classifier(X, y, **CATEGORIES | settings, iterations=20)
    decision = assert_same_as_library(model, X, CLOSE)
    assert_same_as_library(model, X, CLOSE, saved(model, tmp_path))
    assert decision.columns[1].levels == tuple(sorted(JOBS))
    assert decision.columns[1].allows_unseen
    assert not decision.columns[1].allows_missing


def test_labels_of_every_length_are_hashed_as_catboost_does():
    labels = [("Größe 9, " * 40)[:length] for length in [*range(1, 70), 100, 128, 129, 200, 300]]
    X = pd.DataFrame({"label": labels * 4})
    model = classifier(X, np.arange(len(X)) % len(labels) % 2, cat_features=["label"])
    assert assert_same_as_library(model, X, CLOSE).columns[0].allows_unseen


def test_a_category_that_the_reference_lacks_is_never_taken_for_an_unseen_one():
    X, y = binary(categories=object)
    model, partial = classifier(X, y, **CATEGORIES), X[X.job != "manager"]
    assert Schema(load_decision(model, partial, 1).columns).encode(X).errors
    options = ModelOptions(categories={"job": ["manager"]})
    complete = load_decision(model, partial, 1, options=options)
    assert complete.fingerprint == load_decision(model, X, 1).fingerprint
    with pytest.warns(TreecourseWarning, match="spells differently"):
        load_decision(model, X.assign(job=X.job.str.upper()), 1)


def test_given_labels_restore_the_leading_zeros_that_a_table_lost():
    X, y = binary(categories=object)
    padded = X.assign(region=X.region.map("0{}".format).astype(object))
    model = classifier(padded, y, **CATEGORIES)
    options = ModelOptions(categories={"region": ["010", "020", "030", "040"]})
    decision = load_decision(model, X, 1, options=options)
    assert (decision.accepts(encoded(decision, X)) == model.predict(padded)).all()


@pytest.mark.parametrize("loss", ["MultiClass", "MultiClassOneVsAll"])
@pytest.mark.parametrize("policy", ["SymmetricTree", "Depthwise"])
def test_multiclass(loss, policy):
    X, y = three_classes(categories=object)
    model = classifier(X, y, loss_function=loss, grow_policy=policy, **CATEGORIES)
    assert_same_as_library(model, X, CLOSE)


@pytest.mark.parametrize("loss", ["RMSE", "Poisson"])
def test_regressors(loss):
    X, score = loans(categories=object)
    model = catboost.CatBoostRegressor(**SMALL | QUIET | CATEGORIES, loss_function=loss)
    assert_same_regression(model.fit(X, np.exp(score / 4)), X, 0.0 if loss == "RMSE" else CLOSE)


def test_the_generic_class_arrays_and_rounds():
    X, y = binary()
    rows = X.to_numpy(float)
    model = catboost.CatBoost({**SMALL, **QUIET, "loss_function": "Logloss"}).fit(rows, y)
    decision = load_decision(model, X, 1, options=ModelOptions(rounds=4))
    assert (decision.accepts(rows) == (model.predict(rows, ntree_end=4) > 0)).all()
    decision.check_against_live(X, rows)


def test_what_is_refused_is_named(tmp_path, monkeypatch):
    X, y = binary(categories=object)
    path = saved(classifier(X[["age"]], y), tmp_path, "cbm")
    path.write_bytes(path.read_bytes()[:200])
    uncertain = catboost.CatBoostRegressor(**SMALL | QUIET, loss_function="RMSEWithUncertainty")
    cases = {
        "RMSEWithUncertainty": uncertain.fit(X[["age"]], y),
        "not been fitted": catboost.CatBoostClassifier(),
        "damaged": path,
    }
    for message, model in cases.items():
        with pytest.raises(ModelError, match=message):
            load_decision(model, X, 1)
    monkeypatch.setitem(sys.modules, "catboost", None)
    with pytest.raises(ModelError, match="needs CatBoost"):
        load_decision(path, X, 1)
