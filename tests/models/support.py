"""Small tables, and a comparison of our forests with a library on and beside every split."""

import warnings

import numpy as np
import pandas as pd

from treecourse.columns import UNSEEN
from treecourse.models.loading import load_decision
from treecourse.tables.schema import Schema
from treecourse.trees import LEAF, leaves_of

JOBS = ["self-employed", "clerk", "manager", "driver", "nurse", "other"]  # not in sorted order
NUMBERS = ["income", "debt", "age", "late"]


def loans(n=400, gaps=False, categories=None, seed=0):
    """Applicants and a noisy score. `categories` is the dtype of two categorical columns."""
    random = np.random.default_rng(seed)
    job, region = random.integers(6, size=n), random.integers(4, size=n)
    X = pd.DataFrame(
        {
            "income": random.lognormal(8, 0.5, n).round(2),
            "debt": random.normal(0, 1, n) * (random.random(n) < 0.7),
            "age": random.integers(18, 70, n),
            "late": random.integers(0, 4, n),
        }
    )
    score = np.log(X.income) - 8 - X.debt + (X.debt == 0) + (X.age - 44) / 20 - X.late / 2
    score += random.normal(0.5, 0.5, n)
    if categories:
        X.insert(1, "job", pd.Categorical.from_codes(job, JOBS))
        X["region"] = pd.Categorical.from_codes(region, [30, 10, 40, 20])
        score += np.array([1, -1, 2, -2, 0, 0.5])[job] + np.array([1, -1, -1, 1])[region]
        if categories != "category":
            X = X.astype({"job": categories, "region": int})
    for name in ["income", "debt", "job"][: 3 if categories else 2] if gaps else []:
        hidden = random.random(n) < 0.15
        X.loc[hidden, name] = np.nan
        score += np.where(hidden, 1.5 if name == "income" else -1.5, 0)
    return X, score.to_numpy()


def binary(**settings):
    X, score = loans(**settings)
    return X, (score > np.median(score)).astype(int)


def three_classes(**settings):
    X, score = loans(**settings)
    return X, np.digitize(score, np.quantile(score, [0.33, 0.66]))


def encoded(decision, X):
    values, errors = Schema(decision.columns).encode(X)
    assert not errors
    return values


def probes(decision, X, most=3000):
    """Rows that reach each split and sit on, and just beside, each of its cuts."""
    rows, found = encoded(decision, X), []
    for forest in decision.forests:
        trees = forest.trees
        visitor = np.zeros(len(trees.column), int)
        visitor[leaves_of(trees, rows)] = np.arange(len(rows))[:, None]
        for node in np.flatnonzero(trees.column != LEAF)[::-1]:
            visitor[node] = max(visitor[trees.left[node]], visitor[trees.right[node]])
            cuts = trees.cuts[trees.cut_start[node] : trees.cut_start[node + 1]]
            place = trees.column[node]
            found += [(visitor[node], place, v) for v in _values(decision.columns[place], cuts)]
    if not found:
        return rows
    chosen = np.random.default_rng(0).permutation(found)[:most]
    changed = rows[chosen[:, 0].astype(int)]
    changed[np.arange(len(chosen)), chosen[:, 1].astype(int)] = chosen[:, 2]
    return np.vstack([rows, changed])


def _values(column, cuts):
    missing = [np.nan] * column.allows_missing
    if column.levels is not None:
        unseen = UNSEEN if column.is_text else column.codes.max() + 3
        return [*column.codes, *[unseen] * column.allows_unseen, *missing]
    values = [*cuts, *np.nextafter(cuts, np.inf), 0.0]
    return [v for v in values if max(column.low, -1e30) <= v <= min(column.high, 1e30)] + missing


def as_fitted(decision, rows, X):
    """Encoded rows in the dtypes of the training table, built without the code under test."""
    frame = Schema(decision.columns).decode(rows)
    for name in frame:
        if isinstance(X[name].dtype, pd.CategoricalDtype):
            known = X[name].cat.categories
            frame[name] = pd.Categorical.from_codes(known.get_indexer(frame[name]), known)
        elif decision.columns[list(frame).index(name)].levels and X[name].dtype.kind in "ib":
            whole = frame[name].notna().all()
            frame[name] = frame[name].astype(np.int64) if whole else frame[name]
    return frame


def assert_same_as_library(model, X, tolerance=0.0, given=None, **arguments):
    """Every class's probability and decision, to the last bit unless a tolerance is given."""
    for position, label in enumerate(model.classes_):
        decision = load_decision(model if given is None else given, X, label, **arguments)
        rows = probes(decision, X)
        frame = as_fitted(decision, rows, X)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of unknown categories and undefined logarithms
            expected = model.predict_proba(frame)[:, position].astype(float)
            accepted = np.ravel(model.predict(frame)) == label
            if decision.threshold is not None:
                accepted = expected >= decision.threshold
            np.testing.assert_allclose(decision.probability(rows), expected, rtol=0, atol=tolerance)
            assert_consistent(decision, rows, accepted)
    return decision


def assert_same_regression(model, X, tolerance=0.0, given=None):
    threshold = float(np.sort(model.predict(X))[len(X) // 2])  # some row sits exactly on it
    threshold *= 1 + 100 * tolerance
    for desired, compare in (("high", np.greater_equal), ("low", np.less_equal)):
        decision = load_decision(model if given is None else given, X, desired, threshold)
        rows = probes(decision, X)
        expected = model.predict(as_fitted(decision, rows, X)).astype(float)
        np.testing.assert_allclose(decision.probability(rows), expected, rtol=tolerance)
        assert decision.is_regression
        assert_consistent(decision, rows, compare(expected, threshold))


def assert_consistent(decision, rows, accepted):
    assert 0 < accepted.sum() < len(accepted)
    np.testing.assert_array_equal(decision.accepts(rows), accepted)
    for forest in decision.forests:
        gap = forest.score(rows) - forest.cutoff
        clear = np.abs(gap) > forest.slack
        np.testing.assert_array_equal(forest.passes(rows)[clear], gap[clear] > 0)
    if decision.is_live:
        frame = Schema(decision.columns).decode(rows)
        np.testing.assert_array_equal(decision.live_accepts(frame), accepted)
        decision.check_against_live(frame, rows)
