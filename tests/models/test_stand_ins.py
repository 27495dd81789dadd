"""Formulas recovered from steps, against the steps themselves."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy import asarray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures
from sklearn.utils.validation import check_array

from treecourse.actions import programs
from treecourse.models.pipelines.symbolic.formulas import formulas_of
from treecourse.models.pipelines.symbolic.terms import Symbol, Untraceable

JOBS = ("clerk", "none", "nurse")
_random = np.random.default_rng(0)
_numbers = [np.nan, 0, 0, 1, 2, 3, 5, -1, 0.1, 0.7, 12, 1234.567]
TABLE = pd.DataFrame({name: _random.choice(_numbers, 900) for name in "abc"})
TABLE["job"] = _random.choice(np.array([*JOBS, np.nan], object), 900)


def assigned_under_masks(X):
    X = X.copy()
    X["r"] = X.a / X.b
    X.loc[X.b == 0, "r"] = -1
    X.loc[(X.c > 2) & ~X.a.isna(), ["r", "a"]] = 7
    known = X.c.notna()
    X.loc[known, "s"] = X.loc[known, "a"] * X.c[known]
    X["b"] /= X["c"]
    X.replace([np.inf, -np.inf], np.nan, inplace=True)
    return X.drop(columns="job")


def through_arrays(X):
    A = asarray(X[["a", "b", "c"]], dtype=float)
    a, b, c = A.T
    out = np.zeros(len(A))
    out[b > 0] = a[b > 0] / b[b > 0]
    safe = np.divide(a, c, out=np.ones_like(a), where=c != 0)
    return np.c_[out, safe, A.sum(axis=1), np.nanmax(A, axis=1), np.nan_to_num(a / b)]


def row_by_row(X):
    def burden(row):
        if pd.isna(row["b"]) or row["b"] <= 0:
            return 9.0
        return min(row["a"] / row["b"], 4) if row["job"] == "nurse" else math.sqrt(row["b"])

    return X.apply(burden, axis=1)


def importing(X):
    import pandas

    return pandas.cut(X.a + X.b, [0, 1, 3, np.inf], labels=False, include_lowest=True)


def if_any(X):
    ratio = X.a / X.b
    if (X.b == 0).any():
        ratio = ratio.mask(X.b == 0, 5)
    return ratio


STEPS = {
    "annuity": lambda X: X.a * X.b / (1 - (1 + X.b / 12) ** -X.c),
    "logs": lambda X: X.assign(r=lambda d: np.log1p(d.a) - np.log(d.b.clip(lower=1)))[["r"]],
    "caps": lambda X: pd.concat([(X.a / X.b).clip(0, X.c), np.clip(X.a - X.b, 0, 2)], axis=1),
    "where": lambda X: np.where(X.a > X.b, X.a - X.b, np.minimum(X.c, 1)),
    "select": lambda X: np.select([X.a.between(1, 3), X.b.isin([0, 12])], [X.c, 2], X.a * X.b),
    "gaps": lambda X: (X.a.fillna(X.c) / X.b.replace(0, np.nan)).fillna(0).round(2),
    "frames": lambda X: (
        X[["a", "b"]].fillna({"a": 1}).div(X.c, axis=0) - pd.Series({"b": 1, "a": 2})
    ),
    "statistics": lambda X: X[["a", "b", "c"]].agg(["sum", "mean", "max", "prod"], axis=1),
    "flags": lambda X: (X.a > 1).astype(int) + X[["b", "c"]].isna().sum(axis=1),
    "eval": lambda X: X.eval("r = (a + 1) / b - 2 * c").drop(columns="job"),
    "map": lambda X: X.a * X.job.map({"nurse": 1.5, "clerk": 1}) + X.b.map({0: 4, 12: 1}),
    "text": lambda X: X.a.where(X.job.str.upper().str.startswith("N", na=False), X.b),
    "labels": lambda X: np.where(
        X.job.fillna("none").isin(["none"]) | (X.job == "clerk"), X.a, X.b
    ),
    "bands": lambda X: pd.cut(X.a * X.b, [0, 2, 6], labels=[5, 7], right=False).astype(float),
    "float32": lambda X: X.a.astype("float32") / X.b.astype(np.float32) * 0.1,
    "built": lambda X: pd.DataFrame({"r": X.a.values // 2 + X.b.to_numpy() % 3}).abs() ** 0.5,
    "cells": lambda X: (X.a - X.b).apply(lambda v: 0 if v < 1 else 1 if v < 3 else v),
    **{
        f.__name__: f for f in (assigned_under_masks, through_arrays, row_by_row, importing, if_any)
    },
}


def found_for(step, table):
    inputs, cells = [], []
    for place, (name, column) in enumerate(table.items()):
        labels = JOBS if name == "job" else None
        inputs.append(
            Symbol(programs.value(place), np.dtype(object if labels else float), name, labels)
        )
        cells.append(column.map(dict(zip(JOBS, range(3), strict=True))) if labels else column)
    found = formulas_of(step, inputs, table.columns)
    assert not any(term.lost for term in found.outputs)
    rows = np.column_stack(cells).astype(float)
    return found, np.column_stack([programs.run(term.program, rows) for term in found.outputs])


def assert_traced(step, table):
    found, values = found_for(step, table)
    with np.errstate(all="ignore"):
        expected = np.asarray(step.transform(table.copy()), float).reshape(len(table), -1)
    is_exact = not any(programs.is_approximate(term.program) for term in found.outputs)
    np.testing.assert_allclose(values, expected, *[0 if is_exact else 1e-12] * 2)
    return found


@pytest.mark.parametrize("name", STEPS)
def test_a_formula_gives_the_steps_own_numbers(name):
    assert_traced(FunctionTransformer(STEPS[name]).fit(TABLE), TABLE)


class Ratios(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.means_ = np.asarray(X).mean(axis=0)
        return self

    def get_feature_names_out(self, names=None):
        return np.array(["x", "y"])

    @staticmethod
    def _ratio(top, bottom):
        return top / np.maximum(bottom, 1)

    def transform(self, X):
        X = check_array(X) - self.means_
        return np.column_stack([self._ratio(X[:, 0], X[:, 1]), (X[:, 1:] * 2).prod(axis=1)])


@pytest.mark.parametrize("step", [Ratios(), PolynomialFeatures(3)])
def test_classes_are_traced(step):
    table = TABLE[["a", "b", "c"]].dropna()
    assert_traced(step.fit(table), table)


def test_a_check_that_raises_becomes_a_condition():
    creation = pytest.importorskip("feature_engine.creation")
    table = TABLE[["a", "b", "c"]].dropna().query("c != 0")
    step = creation.RelativeFeatures(["a", "b"], ["c"], ["div", "sub"]).fit(table)
    assert "(c == 0)" in " ".join(term.text for term in assert_traced(step, table).refusals)
    table = TABLE[["a", "b", "c"]]
    for step in (
        creation.RelativeFeatures(["a"], ["c"], ["div"], fill_value=3, missing_values="ignore"),
        creation.MathFeatures(["a", "b", "c"], ["sum", "min", "mean"], missing_values="ignore"),
    ):
        assert not assert_traced(step.fit(table), table).refusals


@pytest.mark.parametrize(
    "function", [lambda X: X.a / X.b.mean(), lambda X: np.sort(X[["a", "b"]].values, axis=1)]
)
def test_what_has_no_formula_is_said(function):
    with pytest.raises(Untraceable):
        found_for(FunctionTransformer(function), TABLE)
