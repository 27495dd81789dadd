"""Logistic and linear regression as sums of step functions."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, Ridge, SGDClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    OneHotEncoder,
    StandardScaler,
    TargetEncoder,
)
from sklearn.tree import DecisionTreeClassifier

import treecourse as tc
from tests.models.plans import LOAN_ACTIONS, LOAN_CHOICES, assert_fewest_changes, coded_loans
from tests.models.support import (
    assert_same_as_library,
    assert_same_regression,
    binary,
    loans,
    three_classes,
)
from treecourse.models.loading import load_decision
from treecourse.models.terms import StepTable, sums_of_terms

CLOSE = 1e-12  # a dot product adds in an order of its own
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:Bins whose width")


def binned(model, encode="onehot"):
    numbers = make_pipeline(SimpleImputer(), KBinsDiscretizer(4, encode=encode, strategy="uniform"))
    columns = make_column_transformer(
        (numbers, ["income", "debt", "age", "late"]),
        (MissingIndicator(), ["income"]),
        (OneHotEncoder(handle_unknown="ignore"), ["job"]),
        (make_pipeline(TargetEncoder(), StandardScaler()), ["region"]),
    )
    return make_pipeline(columns, model)


@pytest.mark.parametrize("n_axes", range(4))
def test_a_term_gives_the_entry_of_its_table(n_axes):
    random = np.random.default_rng(n_axes)
    cuts = tuple(np.arange(size, dtype=float) for size in (3, 0, 4)[:n_axes])
    values = random.integers(2, size=(*(len(own) + 2 for own in cuts), 1)).astype(float)
    sums = sums_of_terms([StepTable(tuple(range(n_axes)), cuts, values)], [0.25])
    for cell in itertools.product(*map(range, values.shape[:-1])):
        row = [[*own, 9, np.nan][place] for own, place in zip(cuts, cell, strict=True)]
        assert sums.score(np.array([[*row, 0.0]]), 0) == 0.25 + values[cell]


@pytest.mark.parametrize(
    "model",
    [
        binned(LogisticRegression()),
        binned(LogisticRegressionCV(Cs=1, cv=2), "ordinal"),
        binned(SGDClassifier("log_loss", alpha=0.01, random_state=0)),
        CalibratedClassifierCV(binned(LogisticRegression()), cv=2),
    ],
    ids=["one-hot", "ordinal", "sgd", "calibrated"],
)
def test_binned_columns_score_and_plan_as_the_pipeline_does(model):
    X, y = binary(gaps=True, categories=object)
    if isinstance(model.fit(X, y), Pipeline):
        assert_same_as_library(model, X, CLOSE)
    explainer = tc.Explainer(model, LOAN_ACTIONS, X, 1)
    assert_fewest_changes(explainer, X, LOAN_CHOICES, lambda rows: model.predict(rows) == 1)


def with_ratio(table):
    return table.assign(ratio=table.age / table.income)


def test_a_ratio_that_the_pipeline_computes_and_bins():
    X, y = binary(categories=object)
    bins = KBinsDiscretizer(6, strategy="uniform"), ["ratio", "late"]
    columns = make_column_transformer(bins, (OneHotEncoder(), ["job"]))
    model = make_pipeline(FunctionTransformer(with_ratio), columns, LogisticRegression()).fit(X, y)
    explainer = tc.Explainer(model, LOAN_ACTIONS, X, 1)
    assert_fewest_changes(explainer, X, LOAN_CHOICES, lambda rows: model.predict(rows) == 1)


def test_three_classes_and_a_regressor():
    X, y = three_classes(gaps=True, categories=object)
    assert_same_as_library(binned(LogisticRegression()).fit(X, y), X, CLOSE)
    score = loans(gaps=True, categories=object)[1]
    assert_same_regression(binned(Ridge()).fit(X, 600 + score), X, CLOSE)


def test_a_ledger_has_one_term_for_each_column_and_files_and_pickles_work(tmp_path):
    X, y = binary(gaps=True, categories=object)
    model = binned(LogisticRegression()).fit(X, y)
    skops.io.dump(model, tmp_path / "model.skops")
    explainer = tc.Explainer(tmp_path / "model.skops", LOAN_ACTIONS, X, 1)
    row = X[model.predict(X) == 0].iloc[0]
    ledger = pickle.loads(pickle.dumps(explainer)).contrast(row)
    assert len(ledger.by_tree) == len(X.columns)
    table = ledger.by_feature
    np.testing.assert_allclose(table.contribution, table.effect_if_changed_alone, atol=CLOSE)
    explainer.recourse(row).save(tmp_path / "case.json")
    assert tc.verify(tmp_path / "case.json", model).ok


def test_a_table_that_is_already_coded(tmp_path):
    X, y, actions, choices = coded_loans()
    model = LogisticRegression().fit(X, y)
    with pytest.warns(tc.TreecourseWarning, match="linear in 'income', 'age', 'late', which"):
        explainer = tc.Explainer(model, actions, X, 1)
    assert_fewest_changes(explainer, X, choices, lambda rows: model.predict(rows) == 1)
    assert explainer.recourse_many(X[:1].assign(income=0.123))[0].status == "error"
    explainer.recourse(X[model.predict(X) == 0].iloc[0]).save(tmp_path / "case.json")
    assert tc.verify(tmp_path / "case.json", model).ok


@pytest.mark.parametrize("is_scaled", [False, True])
def test_an_unbinned_column_is_refused_by_name_until_its_values_are_listed(is_scaled, tmp_path):
    X, y = binary()
    X = pd.DataFrame({"income": (X.income / 10).round(), "is_late": 1 * (X.late > 0)})
    model = make_pipeline(*[StandardScaler()] * is_scaled, LogisticRegression()).fit(X, y)
    with pytest.raises(tc.ModelError, match=r"linear term in 'income',.*categories"):
        load_decision(model, X, 1)
    options = tc.ModelOptions(categories={"income": list(map(str, range(2000)))})
    with pytest.raises(tc.OptionError, match="by itself"):
        load_decision([model, DecisionTreeClassifier().fit(X, y)], X, 1, options=options)
    features = {"income": {"change": "increase", "step": 5}, "is_late": {"change": "fixed"}}
    explainer = tc.Explainer(model, {"features": features}, X, 1, model_options=options)
    row = X[model.predict(X) == 0].iloc[0]
    incomes = pd.DataFrame({"income": np.arange(0, 2000, 5), "is_late": row.is_late})
    plan = explainer.recourse(row)
    assert plan.status == "optimal"
    assert plan.row["income"] == incomes.income[model.predict(incomes) == 1].min()
    plan.save(tmp_path / "case.json")
    assert tc.verify(tmp_path / "case.json", model).ok


def test_what_is_refused_is_named():
    X, y = three_classes()
    cases = {
        "loss 'hinge'": SGDClassifier().fit(X, y > 0),
        "against the rest": SGDClassifier("log_loss").fit(X, y),
        "several targets": Ridge().fit(X, np.column_stack([y, y])),
        "not been fitted": LogisticRegression(),
    }
    for message, model in cases.items():
        with pytest.raises(tc.ModelError, match=message):
            load_decision(model, X, 1)
