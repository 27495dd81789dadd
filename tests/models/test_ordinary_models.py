"""Everyday models and tables are read exactly, or refused with a remedy that works."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost
from catboost import CatBoost, CatBoostClassifier, CatBoostRegressor
from imblearn.combine import SMOTETomek
from imblearn.ensemble import (
    BalancedBaggingClassifier,
    BalancedRandomForestClassifier,
    RUSBoostClassifier,
)
from imblearn.over_sampling import SMOTE, SMOTENC
from imblearn.pipeline import make_pipeline
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_selection import SelectKBest, mutual_info_classif
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier, XGBRegressor

import treecourse as tc

RANDOM = np.random.default_rng(0)
CODES = RANDOM.integers(0, 3, 300)
X = pd.DataFrame({"income": RANDOM.integers(0, 100, 300) / 10, "kind": CODES})
Y = (X.income / 5 + 1.5 * (CODES == 1) + RANDOM.normal(0, 0.2, 300) > 1.8).astype(int)
FREE = {"default": "any"}
QUIET = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}


def with_kinds(labels):
    return X.assign(kind=pd.Index(labels).take(CODES))


def tree():
    return DecisionTreeClassifier(max_depth=4, random_state=0)


def encoded(*steps):
    encoder = make_pipeline(*steps, OneHotEncoder(handle_unknown="ignore"))
    return make_pipeline(
        make_column_transformer((encoder, ["kind"]), remainder="passthrough"), tree()
    )


def cat_boost():
    return CatBoostClassifier(10, depth=3, cat_features=["kind"], max_ctr_complexity=1, **QUIET)


def assert_scores_alike(ex, model, table):
    assert ex.probability(table) == pytest.approx(model.predict_proba(table)[:, 1], abs=1e-6)


@pytest.mark.parametrize(
    "labels",
    [
        pd.interval_range(0, 3),
        pd.date_range("2020-01-01", periods=3),
        pd.period_range("2020-01", periods=3, freq="M"),
        pd.to_timedelta([1, 2, 3], "D"),
        [datetime.date(2020, month, 1) for month in (1, 2, 3)],
        [Decimal("0.1"), Decimal("0.2"), Decimal(1)],
    ],
    ids=lambda labels: type(labels[0]).__name__,
)
@pytest.mark.parametrize("make", [encoded, lambda: HistGradientBoostingClassifier(max_iter=8)])
def test_categories_that_are_neither_text_nor_numbers(labels, make, tmp_path):
    table = with_kinds(labels).astype({"kind": "category"})
    model, actions = make().fit(table, Y), {"default": "fixed", "features": {"kind": "any"}}
    table.to_csv(tmp_path / "train.csv", index=False)
    ex = tc.Explainer(model, actions, table, 1)
    assert_scores_alike(ex, model, table)
    from_file = tc.Explainer(model, actions, tmp_path / "train.csv", 1)
    assert from_file.accepts(pd.read_csv(tmp_path / "train.csv")).tolist() == list(
        model.predict(table) == 1
    )
    plan = ex.recourse(table[(CODES == 0) & (X.income > 4) & (X.income < 6)].iloc[0])
    assert (plan.status, str(plan.changes["kind"].after)) == ("optimal", str(labels[1]))
    plan.save(tmp_path / "plan.json")
    assert tc.verify(tmp_path / "plan.json", model=model).ok


def test_labels_too_long_for_a_float_are_refused_and_work_as_text():
    table = with_kinds([2**60 + 1, 2**60 + 2, 5])
    with pytest.raises(tc.ModelError, match=r"'kind' are numbers too long.*as text"):
        tc.Explainer(cat_boost().fit(table, Y), FREE, table, 1)
    table = table.astype({"kind": str})
    model = cat_boost().fit(table, Y)
    assert_scores_alike(tc.Explainer(model, FREE, table, 1), model, table)


def test_bytes_are_refused_for_catboost_and_work_once_decoded():
    table = with_kinds([b"a", b"b", b"c"])
    model = cat_boost().fit(table, Y)
    with pytest.raises(tc.ModelError, match="'kind' holds bytes"):
        tc.Explainer(model, FREE, table, 1)
    text = with_kinds(["a", "b", "c"])
    found = tc.Explainer(model, FREE, text, 1).probability(text)
    assert found == pytest.approx(model.predict_proba(table)[:, 1])


@pytest.mark.parametrize("label", ["NA", "nan", "null", "N/A", "None", ""])
@pytest.mark.parametrize("others", ["ab", "12"])
def test_a_catboost_label_that_looks_like_a_gap_is_read_from_a_file(label, others, tmp_path):
    table = with_kinds([others[0], label, others[1]])
    model = cat_boost().fit(table, Y)
    table.to_csv(tmp_path / "train.csv", index=False)
    assert_scores_alike(tc.Explainer(model, FREE, tmp_path / "train.csv", 1), model, table)


def test_a_blank_that_catboost_does_not_know_stays_an_error(tmp_path):
    model = cat_boost().fit(with_kinds(["a", "NA", "b"]), Y)
    with_kinds(["a", None, "b"]).to_csv(tmp_path / "train.csv", index=False)
    with pytest.raises(tc.DataError, match=r"kind is missing.*If a label stood for gaps"):
        tc.Explainer(model, FREE, tmp_path / "train.csv", 1)


@pytest.mark.parametrize(
    "model", [tree(), make_pipeline(SimpleImputer(), StandardScaler(), tree()), encoded()]
)
@pytest.mark.parametrize("as_file", [False, True])
def test_text_that_was_numbered_before_fitting(model, as_file, tmp_path):
    table, model = with_kinds(["family", "own", "rent"]), model.fit(X, Y)
    table.to_csv(tmp_path / "train.csv", index=False)
    reference = tmp_path / "train.csv" if as_file else table
    with pytest.raises(tc.DataError, match="--categories kind=family,own,rent"):
        tc.Explainer(model, FREE, reference, 1)
    options = tc.ModelOptions(categories={"kind": ["family", "own", "rent"]})
    ex = tc.Explainer(model, FREE, reference, 1, model_options=options)
    assert ex.probability(table) == pytest.approx(model.predict_proba(X)[:, 1])


@pytest.mark.parametrize("labels", [["rent", "family", "own"], [1, 2, 3]], ids=str)
@pytest.mark.filterwarnings("error::treecourse.TreecourseWarning")
def test_catboost_categories_that_were_numbered_before_fitting(labels, tmp_path):
    table, model = with_kinds(labels), cat_boost().fit(X, Y)
    model.save_model(str(tmp_path / "model.json"), format="json")
    options = tc.ModelOptions(categories={"kind": labels})
    for given in (model, tmp_path / "model.json"):
        ex = tc.Explainer(given, FREE, table, 1, model_options=options)
        assert ex.probability(table) == pytest.approx(model.predict_proba(X)[:, 1])


def test_labels_that_explain_none_of_catboosts_hashes_get_a_warning():
    model, labels = cat_boost().fit(with_kinds(["a", "b", "c"]), Y), ["rent", "family", "own"]
    options = tc.ModelOptions(categories={"kind": labels})
    with pytest.warns(tc.TreecourseWarning, match="knows 3 categories of 'kind'"):
        tc.Explainer(model, FREE, with_kinds(labels), 1, model_options=options)


def test_gaps_written_as_none_pass_an_imputer_of_nan():
    table = X.assign(kind=pd.Series(np.array(["a", None, "b"])[CODES], dtype=object))
    model = encoded(SimpleImputer(strategy="constant")).fit(table, Y)
    with pytest.warns(tc.TreecourseWarning, match="missing_values=pd.NA"):
        assert_scores_alike(tc.Explainer(model, FREE, table, 1), model, table)
    model = encoded(SimpleImputer(strategy="constant", missing_values=pd.NA)).fit(table, Y)
    ex = tc.Explainer(model, FREE, table, 1)
    for gaps in (table, table.assign(kind=table.kind.where(CODES != 1, np.nan))):
        assert_scores_alike(ex, model, gaps)


def test_float32_bins_turn_where_the_library_does():
    bins = KBinsDiscretizer(9, encode="ordinal", strategy="uniform", dtype=np.float32)
    model = make_pipeline(bins, DecisionTreeClassifier(random_state=0)).fit(X, Y)
    incomes = np.outer(bins.bin_edges_[0], 1 + np.linspace(-2e-7, 2e-7, 41)).ravel()
    probes = pd.concat(pd.DataFrame({"income": incomes, "kind": kind}) for kind in range(3))
    assert_scores_alike(tc.Explainer(model, FREE, X, 1), model, probes)


def test_xgboost_on_a_two_level_header():
    table = X.set_axis(pd.MultiIndex.from_product([X.columns, ["mean"]]), axis=1)
    model = XGBClassifier(n_estimators=5).fit(table, Y)
    plan = tc.Explainer(model, FREE, table, 1).recourse(table[model.predict(table) == 0].iloc[0])
    assert model.predict(plan.row.to_frame().T) == 1


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32"])
def test_xgboost_labels_without_a_sign(dtype):
    if dtype != "uint8" and xgboost.__version__ < "3.4":
        pytest.skip("earlier releases cannot be fitted on these")
    table = with_kinds(np.array([1, np.iinfo(dtype).max - 5, 7], dtype))
    table = table.astype({"kind": "category"})
    model = XGBClassifier(n_estimators=5, enable_categorical=True).fit(table, Y)
    assert_scores_alike(tc.Explainer(model, FREE, table, 1), model, table)


@pytest.mark.parametrize("objective", ["multi:softprob", "multi:softmax"])
def test_xgboost_multiclass_objectives_on_two_classes(objective):
    model = XGBClassifier(n_estimators=5, objective=objective, num_class=2).fit(X, Y)
    assert_scores_alike(tc.Explainer(model, FREE, X, 1), model, X)


@pytest.mark.skipif(xgboost.__version__ < "3.4", reason="the objective is new in XGBoost 3.4")
def test_xgboost_expectiles():
    model = XGBRegressor(n_estimators=5, objective="reg:expectileerror", expectile_alpha=0.7)
    ex = tc.Explainer(model.fit(X, Y), FREE, X, "high", 0.5)
    assert ex.probability(X) == pytest.approx(model.predict(X))


@pytest.mark.parametrize(
    ("base", "settings"),
    [
        (XGBClassifier, {"n_estimators": 5}),
        (LGBMClassifier, {"n_estimators": 4, "verbose": -1}),
        (CatBoostClassifier, {"iterations": 5, **QUIET}),
    ],
)
def test_a_subclass_with_its_own_cutoff_is_told_to_give_a_threshold(base, settings):
    class Cautious(base):
        def predict(self, table):
            return (self.predict_proba(table[["income", "kind"]])[:, 1] >= 0.7).astype(int)

    model = Cautious(**settings).fit(X, Y)
    with pytest.raises(tc.ModelError, match="give that as the threshold"):
        tc.Explainer(model, FREE, X, 1)
    assert (tc.Explainer(model, FREE, X, 1, 0.7).accepts(X) == model.predict(X)).all()


def logistic_loss(label, score):
    probability = 1 / (1 + np.exp(-score))
    return probability - label, probability * (1 - probability)


def test_a_classifier_that_gives_scores_is_told_to_pass_its_booster():
    model = LGBMClassifier(objective=logistic_loss, n_estimators=5, verbose=-1).fit(X, Y)
    with pytest.raises(tc.ModelError, match=r"pass model\.booster_"):
        tc.Explainer(model, FREE, X, 1)
    accepted = tc.Explainer(model.booster_, FREE, X, "high", 0).accepts(X)
    assert (accepted == (model.booster_.predict(X) >= 0)).all()

    model = XGBClassifier(objective="reg:squarederror", n_estimators=5).fit(X, Y)
    with pytest.raises(tc.ModelError, match=r"pass model\.get_booster\(\)"):
        tc.Explainer(model, FREE, X, 1)
    accepted = tc.Explainer(model.get_booster(), FREE, X, "high", 0.5).accepts(X)
    assert (accepted == model.predict(X)).all()


def test_xgboost_with_a_loss_of_ones_own():
    model = XGBClassifier(objective=logistic_loss, n_estimators=5).fit(X, Y)
    assert_scores_alike(tc.Explainer(model, FREE, X, 1), model, X)


class OwnLoss:
    def calc_ders_range(self, scores, labels, weights):
        slope, curvature = logistic_loss(np.array(labels), np.array(scores))
        return list(zip(-slope, -curvature, strict=True))


@pytest.mark.filterwarnings("ignore:Failed to optimize")
def test_catboost_with_a_loss_of_ones_own():
    model = CatBoostClassifier(5, loss_function=OwnLoss(), eval_metric="Logloss", **QUIET)
    assert_scores_alike(tc.Explainer(model.fit(X, Y), FREE, X, 1), model, X)
    model = CatBoostRegressor(5, loss_function=OwnLoss(), eval_metric="RMSE", **QUIET)
    found = tc.Explainer(model.fit(X, Y), FREE, X, "high", 0).probability(X)
    assert found == pytest.approx(model.predict(X))


@pytest.mark.parametrize(
    "loss",
    ["QuerySoftMax", "LambdaMart", "StochasticFilter", "GroupQuantile", "LogLinQuantile", "Cox"],
)
def test_catboost_ranking_and_survival_losses(loss):
    model = CatBoost({"iterations": 5, "loss_function": loss, **QUIET})
    model.fit(X, Y + (loss in ("Cox", "LogLinQuantile")), group_id=np.arange(300) // 10)
    found = tc.Explainer(model, FREE, X, "high", 0).probability(X)
    assert found == pytest.approx(model.predict(X))


@pytest.mark.parametrize(
    "model",
    [
        BalancedRandomForestClassifier(3),
        BalancedBaggingClassifier(n_estimators=3),
        RUSBoostClassifier(n_estimators=3, random_state=0),
        make_pipeline(SMOTE(), tree()),
        make_pipeline(SMOTENC([1]), tree()),
        make_pipeline(SMOTETomek(), tree()),
        make_pipeline(SelectKBest(mutual_info_classif, k=2), tree()),
        GridSearchCV(tree(), {"max_depth": range(1, 3)}, cv=2),
    ],
)
def test_skops_files_of_supported_models_need_no_flag(model, tmp_path):
    skops.io.dump(model.fit(X, Y), tmp_path / "model.skops")
    assert_scores_alike(tc.Explainer(tmp_path / "model.skops", FREE, X, 1), model, X)


def test_an_old_skops_is_not_used(tmp_path, monkeypatch):
    skops.io.dump(tree().fit(X, Y), tmp_path / "model.skops")
    monkeypatch.setattr(skops, "__version__", "0.11.0")
    with pytest.raises(tc.ModelError, match=r"skops 0\.11\.0.*skops>=0\.12"):
        tc.Explainer(tmp_path / "model.skops", FREE, X, 1)
