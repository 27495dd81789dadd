import pickle

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from tests.models.support import JOBS, NUMBERS, assert_consistent, binary, encoded, loans, probes
from treecourse import DataError, ModelError, ModelOptions, OptionError
from treecourse.models.loading import feature_names, load_decision
from treecourse.tables.schema import Schema

X, Y = binary()


@pytest.fixture(scope="module")
def booster():
    return xgb.XGBClassifier(n_estimators=10, max_depth=3, n_jobs=1).fit(X, Y)


@pytest.mark.parametrize(
    ("labels", "desired", "expected"),
    [
        ([0, 1], "1", 1),
        ([0, 1], np.int8(0), 0),
        ([0.0, 1.0], "1", 1.0),
        ([False, True], "true", True),
        ([False, True], 0, False),
        (["Bad", "Good"], " good", "Good"),
        (["a", "A"], "A", "A"),
        (["0", "1"], 1, "1"),
    ],
)
def test_desired_is_matched_to_the_models_own_label(labels, desired, expected):
    tree = DecisionTreeClassifier(max_depth=2).fit(X, np.array(labels)[Y])
    decision = load_decision(tree, X, desired)
    assert decision.desired == expected and type(decision.desired) is type(expected)
    assert (decision.accepts(encoded(decision, X)) == (tree.predict(X) == expected)).all()


def test_classes_can_be_given_names(booster):
    decision = load_decision(booster, X, "good", options=ModelOptions(classes=["good", "bad"]))
    assert decision.fingerprint == load_decision(booster, X, 0).fingerprint
    assert (decision.live_accepts(X) == (booster.predict(X) == 0)).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"desired": "good"}, "classes are 0, 1.*--classes"),
        ({"desired": None}, "desired is None"),
        ({"threshold": 70}, "from 0 to 1"),
        ({"threshold": float("nan")}, "finite"),
        ({"threshold": "0.5"}, "finite"),
        ({"options": {"rounds": 2}}, "must be a ModelOptions"),
        ({"options": ModelOptions(classes=["a", "b", "c"])}, "3 labels"),
        ({"options": ModelOptions(feature_names=["a"])}, "1 feature names"),
        ({"options": ModelOptions(feature_names=NUMBERS[::-1])}, "names of its own"),
        ({"options": ModelOptions(categories={"incom": ["a"]})}, "Did you mean 'income'"),
    ],
)
def test_unusable_arguments(booster, arguments, message):
    with pytest.raises(OptionError, match=message):
        load_decision(booster, X, **{"desired": 1} | arguments)


@pytest.mark.parametrize(
    "settings",
    [
        {"rounds": 0},
        {"rounds": 1.5},
        {"missing": "none"},
        {"feature_names": "a,b"},
        {"feature_names": ["a", "a"]},
        {"categories": ["a"]},
        {"categories": {"job": []}},
        {"allow_pickle": "no"},
    ],
    ids=str,
)
def test_unusable_options(settings):
    with pytest.raises(OptionError):
        ModelOptions(**settings)


def test_options_that_no_model_takes_are_not_ignored():
    tree = DecisionTreeClassifier(max_depth=2).fit(X, Y)
    for options in (ModelOptions(rounds=1), ModelOptions(missing=0)):
        with pytest.raises(OptionError, match="applies to"):
            load_decision(tree, X, 1, options=options)


def test_columns_are_found_by_name(booster):
    messy = X[NUMBERS[::-1]].rename(columns={"age": " AGE"}).assign(id="x", target=Y)
    expected = load_decision(booster, X, 1).fingerprint
    assert load_decision(booster, messy, 1).fingerprint == expected
    assert load_decision(booster, pd.DataFrame(X.to_numpy()), 1).fingerprint == expected
    with pytest.raises(DataError, match="no column 'age'"):
        load_decision(booster, X.drop(columns="age"), 1)


def test_a_nameless_model_takes_its_names_from_the_reference_or_the_options():
    tree = DecisionTreeClassifier(max_depth=3).fit(X.to_numpy(), Y)
    wider = X[NUMBERS[::-1]].assign(target=Y)
    with pytest.raises(
        ModelError, match=r"reads 4 columns, but the reference has 5.*feature-names"
    ):
        load_decision(tree, wider, 1)
    named = load_decision(tree, wider, 1, options=ModelOptions(feature_names=X.columns))
    assert named.fingerprint == load_decision(tree, X, 1).fingerprint
    assert (named.live_accepts(wider) == tree.predict(X.to_numpy())).all()


def test_labels_for_a_column_that_was_coded_before_training():
    table, y = binary(categories="category")
    coded = table.assign(job=table.job.cat.codes, region=0)
    tree = DecisionTreeClassifier(max_depth=5).fit(coded, y)
    table["region"] = 0
    decision = load_decision(tree, table, 1, options=ModelOptions(categories={"job": JOBS}))
    assert_consistent(decision, encoded(decision, table), tree.predict(coded) == 1)


def test_several_models_unite_their_columns_and_levels():
    table, y = binary(categories="category")
    first = lgb.LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1, min_data_per_group=5)
    first.fit(table[["income", "job"]], y)
    other = table[["debt", "job"]].astype({"job": object}).rename(columns={"job": "JOB"})
    other["JOB"] = other.JOB.replace("other", "pilot")
    encoder = make_column_transformer((OneHotEncoder(), ["JOB"]), remainder="passthrough")
    second = make_pipeline(encoder, RandomForestClassifier(5, random_state=0)).fit(other, y)

    decision = load_decision([first, second], table, 1)
    assert feature_names([first, second]) == ["income", "job", "debt"]
    assert [column.name for column in decision.columns] == ["income", "job", "debt"]
    assert set(decision.columns[1].levels) == {*JOBS, "pilot"} - {"other"}
    assert not decision.columns[1].allows_unseen
    rows = probes(decision, table[table.job != "other"])
    frame = Schema(decision.columns).decode(rows)
    inputs = (
        frame[["income", "job"]].astype({"job": "category"}),
        frame[["debt", "job"]].rename(columns={"job": "JOB"}),
    )
    shares = [
        model.predict_proba(own)[:, 1] for model, own in zip((first, second), inputs, strict=True)
    ]
    assert (decision.probability(rows) == np.minimum(*shares)).all()
    assert_consistent(decision, rows, (first.predict(inputs[0]) & second.predict(inputs[1])) == 1)
    assert decision.score_unit == "score"


@pytest.mark.parametrize("threshold", [None, 0.3])
@pytest.mark.parametrize("desired", [0, 1])
def test_a_margin_raises_the_cutoff(booster, desired, threshold):
    forest = RandomForestClassifier(10, max_depth=4, random_state=0).fit(X, Y)
    for model in (booster, forest):
        decision = load_decision(model, X, desired, threshold)
        stricter, rows = decision.with_margin(0.25), encoded(decision, X)
        expected = model.predict_proba(X)[:, desired].astype(float) >= (threshold or 0.5) + 0.25
        assert_consistent(stricter, rows, expected)
        assert stricter.fingerprint != decision.fingerprint == stricter.with_margin(0).fingerprint
    with pytest.raises(OptionError, match="at least 0"):
        decision.with_margin(-0.1)


def test_regressors_take_a_direction_a_target_and_a_margin_in_its_units(booster):
    _, score = loans()
    model = GradientBoostingRegressor(n_estimators=10).fit(X, 600 + 40 * score)
    low = load_decision(model, X, "Low", 600).with_margin(10)
    assert_consistent(low, encoded(low, X), model.predict(X) <= 590)
    assert (low.desired, low.threshold, low.score_unit) == ("low", 600, "target units")
    for desired, threshold in ((1, 600), ("high", None)):
        with pytest.raises(OptionError, match="'high' or 'low'"):
            load_decision(model, X, desired, threshold)


def test_a_cutoff_that_everyone_or_nobody_meets_is_infinite(booster):
    assert load_decision(booster, X, 1, 0).forests[0].cutoff == -np.inf
    assert load_decision(booster, X, 1).with_margin(0.6).forests[0].cutoff == np.inf


def test_a_decision_pickles_and_ignores_trailing_columns(booster):
    decision = pickle.loads(pickle.dumps(load_decision(booster, X, 0)))
    rows = np.column_stack([X.to_numpy(float), np.full(len(X), np.nan)])
    assert_consistent(decision, rows[:, :4], booster.predict(X) == 0)
    assert (decision.accepts(rows) == (booster.predict(X) == 0)).all()
    assert decision.probability(rows[:0]).shape == decision.live_accepts(X[:0]).shape == (0,)
    with pytest.raises(DataError):
        decision.accepts(rows[:, :3])
