"""Feature functions as lenders write them, against enumeration through their own `predict`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from tests.models.test_mixing import NUMBERS, Apply, X, Y, assert_cheapest, explainer_of, lightgbm
from tests.models.test_stand_ins import TABLE, assert_traced

PAY = {"clerk": 1, "none": 0.2, "nurse": 1.5}


RATES = pd.DataFrame({"job": ["nurse", "clerk"], "rate": [0.5, 1.0]})


def crossed(X):
    X = X.assign(cross=X.job + "|" + np.where(X.term > 2, "long", "short"))
    return X.assign(is_n=X.job.str.startswith("n").astype(int) * X.debt)


def looked_up(row):
    return row.debt / PAY[row.job] + int(row.job in {"none"} or row.term > 2)


def with_load(function):
    return [Apply(lambda X: X[["age", "income"]].assign(load=function(X)))]


def encoded(step):
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return [step, make_column_transformer((encoder, ["cross"]), ("passthrough", ["is_n", "age"]))]


STEPS = {
    "the last label": with_load(lambda X: X.debt / X.job.map(PAY)),
    "crossed labels": encoded(Apply(crossed)),
    "keys in a row": with_load(lambda X: X.apply(looked_up, axis=1)),
    "a rounded -0": with_load(lambda X: X.debt / ((X.term - 2) / 3).round()),
    "a product's -0": with_load(lambda X: X.debt / ((X.term - 2) * (X.age - 40))),
    "a negated 0": with_load(lambda X: X.debt / -(X.term - 2.0)),
}
FORMULAS = {
    "merge": lambda X: X.merge(RATES, on="job", how="left").rate * X.a,
    "pd.merge": lambda X: pd.merge(X, RATES, how="left").eval("rate + a"),
    "codes": lambda X: pd.cut(X.a / X.b, [0, 1, 2, 9]).cat.codes,
    "codes of numbers": lambda X: pd.cut(X.a / X.b, [0, 1, 2, 9], labels=[7, 3, 5]).cat.codes,
    "Int64": lambda X: (X.a + X.b).round().astype("Int64").astype(float),
    "vectorize": lambda X: np.vectorize(lambda a, b: a / b if b > 0 else 0.0)(X.a, X.b),
    "Python's round of a cell": lambda X: ((X.a + X.b) / 40).map(lambda cell: round(cell, 2)),
    "Python's in a row": lambda X: X.apply(lambda row: round((row.a + row.b) / 40, 2), axis=1),
    "NumPy's in a row": lambda X: X[["a"]].apply(lambda row: round(row.a / 40, 2), axis=1),
    "NumPy's of a column": lambda X: round((X.a + X.b) / 40, 2),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_a_formula_gives_the_steps_own_numbers(name):
    assert_traced(Apply(FORMULAS[name]), TABLE)


@pytest.mark.parametrize("name", STEPS)
def test_plans_are_the_cheapest(name):
    pipeline = make_pipeline(*STEPS[name], lightgbm()).fit(X, Y)
    ex = explainer_of(pipeline)
    np.testing.assert_allclose(ex.probability(X), pipeline.predict_proba(X)[:, 0], atol=1e-9)
    assert_cheapest(ex, pipeline, X[:20])


def test_no_plan_leads_to_a_key_that_the_step_lacks():
    def load(row):
        return row.debt / {"clerk": 1, "none": 0.2}[row.job] if row.term == 2.5 else row.debt

    pipeline = make_pipeline(*with_load(lambda X: X.apply(load, axis=1)), lightgbm()).fit(X, Y)
    rows = X[:2].assign(term=2.5, job=["clerk", "nurse"])
    plans = explainer_of(pipeline).recourse_many(rows, n_jobs=1)
    assert [plan.status == "error" for plan in plans] == [False, True]


def test_a_step_that_refuses_fractions_takes_whole_numbers_that_the_reference_lacks():
    table = X[X.debt != 3]
    steps = with_load(lambda X: (X.debt + X.term).astype("Int64").astype(float))
    pipeline = make_pipeline(*steps, lightgbm()).fit(X, Y)
    rows, ex = X[:9].assign(debt=3.0), explainer_of(pipeline, table=table)
    np.testing.assert_allclose(ex.probability(rows), pipeline.predict_proba(rows)[:, 0])
    assert_cheapest(ex, pipeline, table[:20], table=table)


class Nameless(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return X[NUMBERS].assign(pay=X.job.map(PAY))


def test_an_average_gets_a_frame_though_no_member_records_names():
    members = [(name, make_pipeline(Nameless(), lightgbm())) for name in "ab"]
    model = VotingClassifier(members, voting="soft").fit(X, Y)
    assert_cheapest(explainer_of(model), model, X[:12])
