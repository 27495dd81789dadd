"""A small lender whose policy is the sample file, and the same policy in plain pandas."""

import tomllib
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import treecourse as tc

POLICY_FILE = Path(__file__).parents[1] / "samples" / "policy-1.toml"
POLICY = tomllib.loads(POLICY_FILE.read_text())
SCALE = POLICY["scale"]
FEATURES = ["income", "debt", "amount", "tenure", "debt_ratio"]
ACTIONS = {
    "default": "fixed",
    "features": {
        "income": {"change": "increase", "step": 100, "max_change_percent": 15, "label": "Income"},
        "debt": {"change": "decrease", "step": 50, "max_change_percent": 40, "label": "Debt"},
        "amount": {"change": "decrease", "step": 500, "max_change_percent": 30, "label": "Amount"},
        "price": {"label": "Price"},
    },
    "rules": [{"derive": "debt_ratio", "formula": "debt / income"}],
}


def make_book(n=600):
    rng = np.random.default_rng(0)
    book = pd.DataFrame(
        {
            "income": rng.integers(15, 60, n) * 100.0,
            "debt": rng.integers(1, 30, n) * 50.0,
            "amount": rng.integers(6, 36, n) * 500.0,
            "tenure": rng.integers(0, 60, n) * 1.0,
            "age": rng.integers(19, 70, n) * 1.0,
            "bankrupt": (rng.random(n) < 0.06).astype(int),
            "region": rng.choice(["north", "south", "west"], n),
        }
    )
    book["price"] = (book.amount / rng.uniform(0.4, 0.95, n)).round(-2)
    book["debt_ratio"] = book.debt / book.income
    merit = 3.2 - 6 * book.debt_ratio - book.amount / 12000 + book.tenure / 30
    return book.assign(good=(merit + rng.logistic(size=n) > 0).astype(int))


BOOK = make_book()


def explainer(model, policy=POLICY, actions=ACTIONS, reference=BOOK, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tc.TreecourseWarning)
        return tc.Explainer(model, actions, reference, 1, policy=policy, **options)


def points(model, rows):
    good = model.predict_proba(rows[FEATURES].astype(float))[:, 1].astype(float)
    with np.errstate(divide="ignore"):
        return 600 + 20 * np.log2(good / (1 - good) / 50)


def score_passes(model, rows):
    return points(model, rows) >= np.where(rows.amount > 12000, 535, 520)


def is_declined(rows):
    return ((rows.amount > 0.8 * rows.price) | (rows.bankrupt == 1)).to_numpy(bool)


def accepted(model, rows):
    return score_passes(model, rows) & ~is_declined(rows)
