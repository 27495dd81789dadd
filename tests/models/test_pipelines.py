import catboost
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from sklearn import feature_selection as selection
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline, make_union

from tests.models.support import (
    JOBS,
    NUMBERS,
    assert_same_as_library,
    binary,
    encoded,
    three_classes,
)
from treecourse import ModelError, ModelOptions
from treecourse.models.loading import feature_names, load_decision
from treecourse.tables.schema import Schema

MODELS = {
    "xgboost": xgb.XGBClassifier(n_estimators=8, max_depth=4, n_jobs=1),
    "lightgbm": lgb.LGBMClassifier(n_estimators=6, min_child_samples=5, verbose=-1, n_jobs=1),
    "catboost": catboost.CatBoostClassifier(
        iterations=10, depth=4, verbose=False, allow_writing_files=False, thread_count=1
    ),
    "forest": RandomForestClassifier(4, max_depth=6, random_state=0),
}
CATEGORIES = ["job", "region"]
CLOSE = 2e-7

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:sklearn", "ignore::RuntimeWarning")


def fitted(X, y, *steps, model="lightgbm"):
    return make_pipeline(*map(clone, steps), clone(MODELS[model])).fit(X, y)


def errors(decision, X):
    return list(Schema(decision.columns).encode(X[:1]).errors.values())


@pytest.mark.parametrize(
    "step",
    [
        pre.StandardScaler(),
        pre.StandardScaler(with_mean=False),
        pre.StandardScaler(with_std=False),
        pre.MinMaxScaler((-1, 3), clip=True),
        pre.RobustScaler(),
        pre.MaxAbsScaler(),
        pre.QuantileTransformer(n_quantiles=30),
        pre.QuantileTransformer(n_quantiles=30, output_distribution="normal"),
        pre.PowerTransformer(),
        pre.FunctionTransformer(np.negative),
        SimpleImputer(strategy="median", add_indicator=True),
        SimpleImputer(strategy="constant", fill_value=-1),
        make_union(pre.StandardScaler(), MissingIndicator()),
    ],
    ids=repr,
)
def test_steps_on_numbers_turn_at_the_exact_raw_value(step):
    X, y = binary(gaps=True)
    assert_same_as_library(fitted(X, y, step), X)  # LightGBM compares in float64


@pytest.mark.parametrize("model", ["xgboost", "forest"])
@pytest.mark.parametrize(
    "steps",
    [
        [pre.KBinsDiscretizer(5, encode="onehot", strategy="uniform")],
        [pre.StandardScaler(), pre.KBinsDiscretizer(4, encode="onehot-dense", strategy="uniform")],
        [pre.KBinsDiscretizer(4, encode="ordinal", strategy="uniform"), pre.OneHotEncoder()],
        [pre.Binarizer(threshold=1.0)],
        [SimpleImputer(missing_values=0, add_indicator=True), pre.RobustScaler()],
        [pre.MinMaxScaler((1, 2)), pre.PowerTransformer("box-cox")],
        [pre.StandardScaler(), selection.SelectKBest(k=2)],
        [selection.VarianceThreshold(1.0)],
    ],
    ids=repr,
)
def test_chains_bins_and_selectors(steps, model):
    X, y = binary()
    assert_same_as_library(fitted(X, y, *steps, model=model), X, CLOSE)


def test_logarithms_and_their_domain():
    X, y = binary(gaps=True)
    log1p = pre.FunctionTransformer(np.log1p)
    assert_same_as_library(fitted(X, y, log1p), X)  # below -1 it gives NaN, which is scored
    X = X.fillna(1).abs()
    decision = assert_same_as_library(fitted(X, y, log1p, pre.Binarizer(threshold=1)), X)
    assert "outside" in errors(decision, X.assign(debt=-2))[0]


@pytest.mark.parametrize(
    "encoder",
    [
        pre.OneHotEncoder(),
        pre.OneHotEncoder(handle_unknown="ignore", drop="first", sparse_output=False),
        pre.OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=3),
        pre.OrdinalEncoder(),
        pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, max_categories=4),
        pre.OrdinalEncoder(encoded_missing_value=-2),
        pre.TargetEncoder(),
        make_pipeline(pre.OrdinalEncoder(), pre.StandardScaler()),
        make_pipeline(SimpleImputer(strategy="most_frequent"), pre.OneHotEncoder(drop="first")),
        make_pipeline(
            SimpleImputer(strategy="constant"), pre.OneHotEncoder(handle_unknown="ignore")
        ),
    ],
    ids=lambda encoder: " ".join(repr(encoder).split())[:70],
)
def test_encoders(encoder):
    X, y = binary(gaps=True, categories=object)
    columns = make_column_transformer((encoder, CATEGORIES), remainder="passthrough")
    decision = assert_same_as_library(fitted(X, y, columns), X)
    assert [column.name for column in decision.columns] == list(X)
    assert set(decision.columns[1].levels) == set(JOBS)
    assert set(decision.columns[-1].levels) == {10, 20, 30, 40}


def test_a_target_encoder_for_three_classes():
    X, y = three_classes(categories=object)
    columns = make_column_transformer((pre.TargetEncoder(), CATEGORIES), remainder="passthrough")
    assert_same_as_library(fitted(X, y, columns), X, 1e-15)


def preparation(**settings):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), pre.MaxAbsScaler())
    one_hot = pre.OneHotEncoder(handle_unknown="ignore", sparse_output=bool(settings))
    labels = make_pipeline(SimpleImputer(strategy="most_frequent"), one_hot)
    return ColumnTransformer([("n", numbers, NUMBERS), ("c", labels, CATEGORIES)], **settings)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("output", ["dense", "sparse", "pandas"])
def test_every_model_behind_every_kind_of_output(model, output):
    X, y = binary(gaps=True, categories=object)
    X["debt"] = X.debt.abs()  # LightGBM reads exactly -1e-35 as 0 in dense input only
    steps = [preparation(sparse_threshold=1.0), pre.StandardScaler(with_mean=False)]
    if output != "sparse":
        steps = [preparation().set_output(transform="pandas" if output == "pandas" else "default")]
    pipeline = fitted(X, y, *steps, model=model)
    assert pipeline[0].sparse_output_ == (output == "sparse")
    assert_same_as_library(pipeline, X, CLOSE)


@pytest.mark.parametrize(
    "model",
    [
        clone(MODELS["xgboost"]).set_params(enable_categorical=True),
        clone(MODELS["lightgbm"]).set_params(min_data_per_group=5),
        HistGradientBoostingClassifier(max_iter=5),
    ],
    ids=lambda model: type(model).__name__,
)
def test_native_categories_that_pass_through(model):
    X, y = binary(gaps=True, categories="category")
    columns = make_column_transformer((pre.StandardScaler(), NUMBERS), remainder="passthrough")
    pipeline = make_pipeline(columns.set_output(transform="pandas"), model).fit(X, y)
    assert_same_as_library(pipeline, X, CLOSE)


def test_catboost_categories_behind_an_imputer():
    X, y = binary(gaps=True, categories=object)
    columns = make_column_transformer(
        (SimpleImputer(strategy="constant", fill_value="none"), ["job"]), remainder="passthrough"
    )
    model = clone(MODELS["catboost"]).set_params(cat_features=[0], max_ctr_complexity=1)
    decision = assert_same_as_library(make_pipeline(columns, model).fit(X, y), X, CLOSE)
    assert set(decision.columns[1].levels) == set(JOBS)


def test_nesting_weights_samplers_and_dropped_columns():
    X, y = binary(categories=object)
    X = X.assign(id=[f"A{row}" for row in range(len(X))], empty=np.nan, note="x")
    inner = make_column_transformer(("passthrough", [0]), (pre.MinMaxScaler(), slice(1, 3)))
    columns = ColumnTransformer(
        [
            ("inner", inner, NUMBERS),
            ("none", pre.StandardScaler(), []),
            ("gaps", SimpleImputer(), ["empty", "late"]),
            ("text", pre.OneHotEncoder(sparse_output=False), make_column_selector("job")),
            ("gone", "drop", ["region"]),
        ],
        transformer_weights={"inner": -2.5},
    )
    last = Pipeline([("skip", "passthrough"), ("model", clone(MODELS["forest"]))])
    pipeline = make_sampling_pipeline(columns, SMOTE(random_state=0), last).fit(X, y)
    decision = load_decision(pipeline, X.drop(columns="note"), 1)
    assert [column.name for column in decision.columns] == [*X.columns.drop(["id", "note"])]
    rows = encoded(decision, X)
    assert (decision.probability(rows) == pipeline.predict_proba(X)[:, 1]).all()
    decision.check_against_live(Schema(decision.columns).decode(rows), rows)
    assert feature_names(pipeline) == list(X)


def test_feature_elimination_and_rounds():
    X, y = binary()
    assert_same_as_library(selection.RFE(MODELS["forest"], n_features_to_select=2).fit(X, y), X)
    pipeline = fitted(X, y, pre.StandardScaler(), model="xgboost")
    decision = load_decision(pipeline, X, 1, options=ModelOptions(rounds=3))
    assert decision.description == "XGBoost, 3 trees, in a pipeline"
    decision.check_against_live(X, encoded(decision, X))


@pytest.mark.parametrize(
    "cells",
    [
        lambda late: late > 1,
        lambda late: late.astype(str),
        lambda late: late.astype("Int8"),
        lambda late: late.astype("category"),
        lambda late: (late > 1).astype(object).where(late > 0, np.nan),
        lambda late: late.astype(str).astype(object).where(late > 0, None),
    ],
    ids=["bool", "digits", "nullable", "category", "bool with gaps", "None"],
)
def test_one_category_in_many_dtypes(cells):
    X, y = binary()
    X["late"] = cells(X.late)
    columns = make_column_transformer((pre.OneHotEncoder(), ["late"]), remainder="passthrough")
    pipeline = fitted(X, y, columns)
    decision = load_decision(pipeline, X, 1)
    rows = encoded(decision, X)
    assert (decision.probability(rows) == pipeline.predict_proba(X)[:, 1]).all()
    decision.check_against_live(Schema(decision.columns).decode(rows), rows)


def test_a_pipeline_fitted_on_an_array():
    X, y = binary(categories=object)
    table = X.to_numpy(object)
    pipeline = fitted(
        table, y, make_column_transformer((pre.OneHotEncoder(), [1]), remainder="passthrough")
    )
    for reference in (X, pd.DataFrame(table)):
        decision = load_decision(pipeline, reference, 1)
        rows = encoded(decision, reference)
        assert (decision.accepts(rows) == pipeline.predict(table)).all()
        decision.check_against_live(Schema(decision.columns).decode(rows), rows)


def test_what_the_pipeline_would_raise_on_is_a_row_error():
    X, y = binary(categories=object)
    bins = pre.KBinsDiscretizer(3, strategy="uniform")
    columns = make_column_transformer((pre.OneHotEncoder(), CATEGORIES), (bins, ["age"]))
    decision = load_decision(fitted(X, y, columns, selection.SelectKBest(k=1)), X, 1)
    for change in ({"job": "pilot"}, {"job": np.nan}, {"region": 50}, {"age": np.nan}):
        assert next(iter(change)) in errors(decision, X.assign(**change))[0]


def test_what_is_refused_is_named():
    X, y = binary()
    step = make_pipeline(pre.StandardScaler(), pre.OrdinalEncoder())
    with pytest.raises(ModelError, match="scattered values"):
        load_decision(fitted(X[["late", "age"]], y, step), X, 1)
    with pytest.raises(ModelError, match="StandardScaler has not been fitted"):
        load_decision(make_pipeline(pre.StandardScaler(), clone(MODELS["forest"]).fit(X, y)), X, 1)
