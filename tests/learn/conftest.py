import itertools

import numpy as np
import pandas as pd
import pytest

import treecourse as tc
from treecourse.actions.checker import is_legal
from treecourse.demo.book import loan_book
from treecourse.demo.files import write_demo_files

SAVINGS = ["none", "some", "much", "most"]


def small_table(seed, n=150):
    """Few distinct values a column, so that every reachable point can be listed."""
    rng = np.random.default_rng(seed)
    home = rng.integers(3, size=n)
    X = pd.DataFrame(
        {
            "income": rng.integers(8, size=n).astype(float),
            "debt": rng.integers(6, size=n).astype(float),
            "age": rng.integers(5, size=n),
            "savings": rng.choice(SAVINGS, n),
            "owns": (home == 0).astype(int),
            "rents": (home == 1).astype(int),
        }
    )
    score = 0.5 * X.income - 0.6 * X.debt + 0.9 * X.age + X.owns + (X.savings == "most") - 3
    y = (rng.logistic(size=n) > score).astype(int).to_numpy()
    X.loc[rng.random(n) < 0.12, "income"] = np.nan
    X.loc[rng.random(n) < 0.08, "savings"] = None
    return X, y


ORDERED = {"change": "increase", "levels": SAVINGS}
SMALL_ACTIONS = {
    "box": {"features": {"income": "increase", "debt": "any"}},
    "steps and codes": {
        "features": {
            "income": {"change": "any", "step": 2, "fillable": True, "cost": 0.1},
            "debt": {"change": "any", "special": [2], "weight": 0.5, "max_change": 3},
        }
    },
    "listed values": {
        "features": {
            "income": {"change": "any", "allowed": [1, 2, 6], "weight": 0.6},
            "debt": {"change": "decrease", "min": 1, "max_change_percent": 50},
        }
    },
    "levels and dummies": {
        "features": {"savings": ORDERED, "owns": "increase", "rents": "any"},
        "rules": [{"one_hot": ["owns", "rents"], "optional": True, "cost": 0.2}],
    },
    "time": {
        "features": {"savings": {"change": "any", "cost": 0.1, "allowed": ["some", "most"]}},
        "time": {"max_months": 3, "cost_per_month": 0.12, "per_month": {"age": 1, "income": -1}},
    },
    "tied by rules": {
        "features": {"income": "any", "debt": "any", "savings": ORDERED},
        "rules": [
            {"require": "income + debt <= 8"},
            {"when": "age < 2", "require": "savings != 'most'"},
        ],
    },
    "no trivia": {
        "features": {
            "income": {
                "change": "any",
                "min_change": 2,
                "weight": 0.5,
                "fillable": True,
                "cost": 0.1,
            },
            "debt": {"change": "any", "min_change": 1.5, "weight": 0.6, "special": [2]},
        }
    },
}


@pytest.fixture(params=list(SMALL_ACTIONS))
def small(request):
    """A table, its labels and one of several kinds of action file."""
    X, y = small_table(list(SMALL_ACTIONS).index(request.param))
    spec = {"default": "fixed"} | SMALL_ACTIONS[request.param]
    spec["features"] = {"savings": {"levels": SAVINGS}} | spec["features"]
    return X, y, tc.Actions.from_dict(spec)


@pytest.fixture
def reachable_points():
    """Every legal, affordable edit of each row, found by trying them all on the plain checker."""

    def points(space, rows, budget):
        found = []
        for row in rows:
            values = [
                np.unique([own, *np.arange(-3, 9)]) if free else [own]
                for own, free in zip(row, space.changeable, strict=True)
            ]
            values[3] = np.unique([row[3], 0, 1, 2, 3])
            values[4:] = [[0, 1]] * 2
            after = np.array(list(itertools.product(*values)), float)
            before = np.tile(row, (len(after), 1))
            legal = is_legal(space, before, after)
            before, after = before[legal], after[legal]
            found.append(after[space.cost(before, after, "max-percentile") <= budget + 1e-12])
        return found

    return points


@pytest.fixture(scope="session")
def loans():
    """Training rows, their labels, held-out rows and theirs, with text columns and gaps."""
    book = loan_book(1600, 3)
    X, y = book.drop(columns=["id", "defaulted"]), book["defaulted"]
    return X[:1200], y[:1200], X[1200:], y[1200:]


@pytest.fixture(scope="session")
def loan_actions():
    return tc.Actions.from_dict(
        {
            "default": "fixed",
            "features": {
                "card_use": {"change": "decrease", "max_change": 30},
                "loan_amount": {"change": "decrease", "step": 500, "max_change_percent": 25},
                "cards_with_balance": {"change": "decrease", "max_change": 1},
            },
        }
    )


@pytest.fixture
def demo_folder(tmp_path, monkeypatch):
    write_demo_files(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path
