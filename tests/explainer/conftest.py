import itertools

import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import treecourse as tc


@pytest.fixture(scope="session")
def book():
    """Approved exactly when income >= 3000 and cards <= 2, or when age >= 60."""
    rows = itertools.product(range(1000, 5001, 500), range(6), (20, 40, 60), (False, True))
    X = pd.DataFrame(rows, columns=["income", "cards", "age", "owner"])
    X["rate"] = 0.1234567891
    X = X.astype({"cards": "int8"})
    return X, ((X.income >= 3000) & (X.cards <= 2) | (X.age >= 60)).map({True: "yes", False: "no"})


@pytest.fixture(scope="session")
def model(book):
    return DecisionTreeClassifier(random_state=0).fit(*book)


@pytest.fixture(scope="session")
def actions():
    return {
        "default": "fixed",
        "features": {
            "income": {"change": "increase", "step": 100, "label": "Income", "unit": "EUR"},
            "cards": {"change": "decrease", "max_change": 2, "label": "Cards"},
        },
    }


@pytest.fixture(scope="session")
def ex(model, actions, book):
    return tc.Explainer(model, actions, reference=book[0], desired="yes")


@pytest.fixture
def row():
    return {"income": 2000, "cards": 4, "age": 20, "owner": True, "rate": 0.1234567891}
