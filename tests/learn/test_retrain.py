"""`retrain` on every kind of model. A refit to all the rows must give the model back."""

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import treecourse as tc

RNG = np.random.default_rng(0)
X = pd.DataFrame({"a": RNG.integers(50, size=300), "b": RNG.normal(size=300).round(2)})
X["job"] = pd.Categorical(["rare", *RNG.choice(["x", "y", "z"], 299)])
y = (X.a / 20 + X.b + (X.job == "y") + RNG.logistic(size=300) > 1.5).astype(int)
WEIGHT = RNG.uniform(0.2, 3, 300)
ACTIONS = {"default": "fixed", "features": {"a": "any"}}


def chances(model, table=X):
    return tc.Explainer(model, ACTIONS, table, 1).probability(table)


def assert_same_on_all_rows(model, table=X, original=None, **arguments):
    [again] = tc.retrain(model, table.assign(id=range(300)), y, 1, share=1, **arguments)
    assert again is not model
    assert chances(again, table) == pytest.approx(chances(original or model, table), abs=1e-6)


def encoded(last):
    first = make_column_transformer((OneHotEncoder(), ["job"]), remainder="passthrough")
    return make_pipeline(first, last)


def test_it_is_seeded_and_leaves_the_model_alone():
    model = encoded(RandomForestClassifier(3, max_depth=3)).fit(X, y)
    before = chances(model)
    first, again, other = (tc.retrain(model, X, y, 3, seed=seed) for seed in (1, 1, 2))
    assert [(chances(one) == chances(again[0])).all() for one in first] == [True, False, False]
    assert (chances(other[0]) != chances(first[0])).any()
    assert (chances(model) == before).all()


def test_every_draw_has_its_share_and_every_level():
    model = encoded(DecisionTreeClassifier(max_depth=2)).fit(X, y)
    for one in tc.retrain(model, X, y, 5, share=0.3):
        assert 90 <= one[-1].tree_.n_node_samples[0] <= 91
        assert "rare" in one[0].transformers_[0][1].categories_[0]


def test_weights_go_with_their_rows_to_the_last_step():
    model = encoded(DecisionTreeClassifier(max_depth=2))
    model.fit(X, y, decisiontreeclassifier__sample_weight=WEIGHT)
    assert_same_on_all_rows(model, X.rename(columns=str.upper), sample_weight=WEIGHT)
    [one] = tc.retrain(model, X, y, 1, decisiontreeclassifier__sample_weight=y)
    assert (one.predict(X) == 1).all()
    with pytest.raises(tc.DataError, match="sample_weight has 2 values"):
        tc.retrain(model, X, y, sample_weight=[1, 2])


def test_a_search_keeps_its_choice_and_a_list_gives_lists():
    booster = HistGradientBoostingClassifier(max_iter=3)
    search = GridSearchCV(booster, {"max_depth": [2]}, cv=2).fit(X, y)
    assert_same_on_all_rows(search)
    both = [search, booster.fit(X, y)]
    assert tc.Explainer(both, ACTIONS, X, 1, replicas=tc.retrain(both, X, y, 2))


def test_our_own_estimator_but_not_its_file(tmp_path):
    model = tc.RecourseTreeClassifier(ACTIONS, desired=1, max_depth=2).fit(X, y)
    assert_same_on_all_rows(model)
    model.save(tmp_path / "tree.json")
    with pytest.raises(tc.ModelError, match="not how they were grown"):
        tc.retrain(tmp_path / "tree.json", X, y)


def test_what_cannot_be_refitted_is_refused():
    fitted = DecisionTreeClassifier(max_depth=2).fit(X[["a"]], y)
    frozen = CalibratedClassifierCV(FrozenEstimator(fitted)).fit(X[["a"]], y)
    with pytest.raises(tc.ModelError, match="fitted beforehand"):
        tc.retrain(frozen, X, y)
    with pytest.raises(tc.ModelError, match="A dict cannot be refitted"):
        tc.retrain({}, X, y)
    with pytest.raises(tc.OptionError, match="as an argument of fit"):
        tc.retrain(fitted, X, y, model_options=tc.ModelOptions(offset=0.5))
    with pytest.raises(tc.DataError, match="X lacks 'a'"):
        tc.retrain(fitted, X[["b"]], y)
    with pytest.raises(tc.ModelError, match=r"Replica 1 could not be fitted: .*depht"):
        tc.retrain(fitted, X, y, params={"depht": 1})


@pytest.mark.filterwarnings("ignore:The XGBoost model has")
def test_xgboost(tmp_path):
    xgboost = pytest.importorskip("xgboost")
    settings = {"max_depth": 3, "learning_rate": 0.6, "reg_lambda": 3}
    model = xgboost.XGBClassifier(
        n_estimators=50, early_stopping_rounds=2, enable_categorical=True, n_jobs=1, **settings
    )
    watched = [(X[:60], 1 - y[:60].where(X.a[:60] < 12, 1 - y[:60]))]
    model.fit(X, y, sample_weight=WEIGHT, eval_set=watched, verbose=False)
    assert model.best_iteration < 40
    assert_same_on_all_rows(model, sample_weight=WEIGHT)
    assert_same_on_all_rows(model, sample_weight=WEIGHT, eval_set=watched)
    model.save_model(path := tmp_path / "model.json")
    assert_same_on_all_rows(path, X.astype({"job": str}), sample_weight=WEIGHT, params=settings)
    with pytest.raises(tc.OptionError, match="does not record the settings"):
        tc.retrain(path, X, y)
    rows = xgboost.DMatrix(X, y, enable_categorical=True)
    more = {"objective": "binary:logistic", "scale_pos_weight": 2, "nthread": 1}
    assert_same_on_all_rows(xgboost.train(settings | more, rows, 4))


def test_lightgbm(tmp_path):
    lightgbm = pytest.importorskip("lightgbm")
    table = X.assign(job=X.job.cat.codes)
    model = lightgbm.LGBMClassifier(
        n_estimators=50, learning_rate=0.5, num_leaves=5, min_data_per_group=5, verbose=-1, n_jobs=1
    )
    watched = lightgbm.Dataset(table[:60], y[:60].where(X.a[:60] > 12, 1 - y[:60]))
    model.fit(table, y, categorical_feature=["job"])
    assert_same_on_all_rows(model, table)
    model.booster_.save_model(tmp_path / "model.txt")
    assert_same_on_all_rows(tmp_path / "model.txt", table)
    settings = {"objective": "binary", "eta": 0.5, "early_stopping_round": 2, "verbose": -1}
    stopped = lightgbm.train(settings, lightgbm.Dataset(table, y), 50, valid_sets=[watched])
    assert stopped.best_iteration < 40
    assert_same_on_all_rows(stopped, table)


def test_catboost(tmp_path):
    catboost = pytest.importorskip("catboost")
    table, quiet = X.astype({"job": str}), {"verbose": False, "allow_writing_files": False}
    model = catboost.CatBoostClassifier(5, depth=2, one_hot_max_size=9, thread_count=1, **quiet)
    model.fit(table, y, cat_features=["job"]).save_model(str(tmp_path / "model.cbm"))
    for given in (model, tmp_path / "model.cbm"):
        assert_same_on_all_rows(given, table, params={"random_state": 0})


@pytest.mark.filterwarnings("ignore::treecourse.TreecourseWarning")
@pytest.mark.parametrize("kind", ["scaler", "one column", "encoder", "categories", "missing"])
def test_what_the_options_say_of_the_model_holds_for_refits(kind):
    model = HistGradientBoostingClassifier(max_iter=3)
    table, order = X[["a", "b"]], ["z", "rare", "x", "y"]
    if kind == "scaler":
        scaler = StandardScaler().fit(table)
        fed, options = scaler.transform(table), {"steps": scaler}
    elif kind == "one column":
        scaler = StandardScaler().fit(table[["a"]])
        fed, options = table.assign(a=scaler.transform(table[["a"]])), {"steps": scaler}
    elif kind == "encoder":
        table = X.astype({"job": str})
        encoder = encoded(None)[0].fit(table)
        fed, options = encoder.transform(table), {"steps": encoder}
    elif kind == "categories":
        table = X.astype({"job": str})
        fed, options = table.assign(job=table.job.map(order.index)), {"categories": {"job": order}}
    else:
        table = table.assign(b=table.b.mask(table.b > 0.8, -9))
        fed, options = table.replace(-9, np.nan), {"missing": -9}
    options = tc.ModelOptions(**options)
    [again] = tc.retrain(model.fit(fed, y), table, y, 1, share=1, model_options=options)
    assert again.predict_proba(fed) == pytest.approx(model.predict_proba(fed))
