"""Importers go by what a model records, refuse a tie, and say a guess aloud."""

import itertools

import catboost
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from tests.models.support import assert_same_as_library, encoded
from treecourse import ModelError, ModelOptions, OptionError, TreecourseWarning
from treecourse.learn.boosting.libraries import save_model
from treecourse.models.live import LiveModel
from treecourse.models.loading import load_decision
from treecourse.models.raw_rows import RawRows

XGBOOST = tuple(map(int, xgb.__version__.split(".")[:2]))
pytestmark = pytest.mark.filterwarnings("error::treecourse.TreecourseWarning")


def graded(grades, cards, ordered=True, order=("cards", "grade"), **fit):
    """A LightGBM model, its training table, and that table with plain numbers."""
    random = np.random.default_rng(0)
    plain = pd.DataFrame({"cards": random.choice(cards, 600), "grade": random.choice(grades, 600)})
    plain = plain[list(order)]
    score = plain.grade + plain.cards + random.normal(0, 0.5, 600)
    X = plain.astype({"grade": pd.CategoricalDtype(grades, ordered)})
    model = lgb.LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1, min_data_per_group=5)
    return model.fit(X, score > score.median(), **fit), X, plain


def assert_scores(decision, plain, expected):
    np.testing.assert_allclose(decision.probability(encoded(decision, plain)), expected, atol=1e-6)


@pytest.mark.parametrize("order", list(itertools.permutations(["cards", "grade"])), ids="-".join)
@pytest.mark.parametrize("cards", [[1, 2, 3], [1, 2, 3, 4], [0, 1, 2, 3, 4]], ids=str)
@pytest.mark.parametrize(
    ("ordered", "declared"),
    [(True, "auto"), (False, "auto"), (True, ["cards"]), (False, ["cards", "grade"])],
    ids=str,
)
def test_lightgbms_labels_go_to_the_column_that_held_their_codes(order, cards, ordered, declared):
    model, X, plain = graded([1, 2, 3, 4, 5], cards, ordered, order, categorical_feature=declared)
    assert_scores(load_decision(model, plain, True), plain, model.predict_proba(X)[:, 1])


@pytest.mark.parametrize("order", list(itertools.permutations(["cards", "grade"])), ids="-".join)
def test_a_tie_is_refused_and_either_remedy_works(order):
    model, X, plain = graded([2, 0, 1], [0, 1, 2], order=order)
    with pytest.raises(ModelError, match=r"2, 0, 1.*equally well.*--categories"):
        load_decision(model, plain, True)
    named = load_decision(model, plain, True, options=ModelOptions(categories={"grade": [*"201"]}))
    for decision in (named, load_decision(model, X, True)):
        assert_scores(decision, plain, model.predict_proba(X)[:, 1])


def test_a_tie_between_labels_that_are_their_own_codes_is_only_said_aloud():
    model, X, plain = graded([0, 1, 2], [0, 1, 2])
    with pytest.warns(TreecourseWarning, match="equally well"):
        assert_scores(load_decision(model, plain, True), plain, model.predict_proba(X)[:, 1])


def test_a_reference_of_codes_that_overlap_the_labels_gets_a_warning():
    model, _, plain = graded([1, 2, 3, 4, 5], [10, 20])
    with pytest.warns(TreecourseWarning, match="'grade'.*seems to hold their codes"):
        load_decision(model, plain.assign(grade=plain.grade - 1), True)


def lettered():
    random = np.random.default_rng(0)
    letters = [chr(code) for code in range(0x410, 0x413)]  # Cyrillic, with the same first byte
    X = pd.DataFrame({"a": random.normal(size=300), "grade": random.choice(letters, 300)})
    X = X.astype({"grade": "category"})
    model = xgb.XGBClassifier(n_estimators=5, max_depth=3, n_jobs=1, enable_categorical=True)
    return model.fit(X, X.a + X.grade.cat.codes > 1), X


@pytest.mark.skipif(XGBOOST != (3, 2), reason="this XGBoost does not cut labels")
def test_labels_that_xgboost_cuts_alike_are_scored_alike_with_a_warning():
    model, X = lettered()
    with pytest.warns(TreecourseWarning, match=r"\(1 of 3 labels\)"):
        assert_same_as_library(model, X, 1e-6)
    with pytest.warns(TreecourseWarning) as caught:
        load_decision(model, X.astype({"grade": object}), 1)
    assert "taken from the reference, sorted" in str(caught[0].message)


@pytest.mark.parametrize("name", ["model.json", "model.ubj"])
def test_a_saved_booster_keeps_its_missing_code_and_best_round(tmp_path, name):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"months": random.integers(-1, 5, 400), "noise": random.normal(size=400)})
    y = X.months.replace(-1, 9) + random.normal(0, 2, 400) > 3
    model = xgb.XGBClassifier(missing=-1, learning_rate=1, early_stopping_rounds=3, n_jobs=1)
    model.fit(X[:200], y[:200], eval_set=[(X[200:], y[200:])], verbose=False)
    save_model(model, tmp_path / name)
    with pytest.warns(TreecourseWarning, match="wrapper that saved it"):
        assert_scores(load_decision(tmp_path / name, X, 1), X, model.predict_proba(X)[:, 1])
    reloaded = xgb.XGBClassifier(missing=-1)
    reloaded.load_model(tmp_path / name)
    assert (reloaded.predict_proba(X) == model.predict_proba(X)).all()


def two_numbers():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["a", "b"])
    return X, X.a + X.b


@pytest.mark.parametrize("base_score", [1e-8, 1 - 1e-7])
def test_an_extreme_base_score_is_limited_as_xgboost_limits_it(tmp_path, base_score):
    X, score = two_numbers()
    settings = {"min_child_weight": 0, "max_delta_step": 5, "learning_rate": 1, "n_jobs": 1}
    model = xgb.XGBClassifier(n_estimators=8, max_depth=3, base_score=base_score, **settings)
    model.fit(X, score > 0).save_model(tmp_path / "model.json")
    assert_same_as_library(model, X, 1e-6, given=tmp_path / "model.json")


@pytest.mark.parametrize(
    ("labels", "absent", "settings"),
    [
        ([1, 2, 3], 0, {"classes_count": 5}),
        ([1, 3, 3], 2, {"classes_count": 4}),
        ([0, 2, 3], 1, {"classes_count": 4, "loss_function": "MultiClassOneVsAll"}),
        (["a", "b", "c"], "z", {"class_names": ["z", "c", "a", "b"]}),
    ],
    ids=str,
)
def test_catboost_classes_that_the_training_data_lacked(tmp_path, labels, absent, settings):
    X, score = two_numbers()
    settings = {"loss_function": "MultiClass", "allow_writing_files": False} | settings
    model = catboost.CatBoostClassifier(10, depth=3, verbose=0, thread_count=1, **settings)
    model.fit(X, np.array(labels)[np.digitize(score, [-0.6, 0.6])])
    model.save_model(str(tmp_path / "model.json"), format="json")
    for given, label in itertools.product([model, tmp_path / "model.json"], labels):
        decision = load_decision(given, X, label)
        assert_scores(decision, X, model.predict_proba(X)[:, list(model.classes_).index(label)])
        assert (decision.accepts(X.to_numpy()) == (model.predict(X).ravel() == label)).all()
        decision.check_against_live(X, X.to_numpy())
        with pytest.raises(OptionError, match="the model's classes are"):
            load_decision(given, X, absent)


@pytest.mark.skipif(XGBOOST < (3, 1), reason="this XGBoost stores no labels")
@pytest.mark.parametrize("width", ["int8", "int32", "int64"])
def test_xgboost_gets_whole_labels_in_the_width_that_it_recorded(width):
    X, score = two_numbers()
    X["b"] = pd.Categorical.from_codes((X.b > 0) * 1, pd.Index([7, 3], dtype=width))
    model = xgb.XGBClassifier(n_estimators=3, n_jobs=1, enable_categorical=True).fit(X, score > 0)
    plain = X.astype({"b": float})
    for reference in (X, plain, X.astype({"b": np.int16}).astype({"b": "category"})):
        decision = load_decision(model, reference, 1)
        assert (decision.live_accepts(reference) == model.predict(X)).all()
    older = LiveModel(decision.members[0].live.predictor, decision.members[0].live.formats)
    assert (older.restore(RawRows.of(decision.columns, plain))[:, 1] == X.b.cat.codes).all()


def test_an_encoder_that_tells_none_from_nan_gets_a_warning():
    X = pd.DataFrame({"job": pd.Series(["clerk", None, np.nan] * 5, dtype=object)})
    model = make_pipeline(OneHotEncoder(), DecisionTreeClassifier()).fit(X, [0, 1, 0] * 5)
    with pytest.warns(TreecourseWarning, match="both as None and as NaN"):
        load_decision(model, X, 1)
    load_decision(model.fit(X.fillna(np.nan), [0, 1, 1] * 5), X, 1)
