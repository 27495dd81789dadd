import pytest

from tests.policy.lender import BOOK, FEATURES, explainer


@pytest.fixture(scope="session")
def booster():
    xgboost = pytest.importorskip("xgboost")
    model = xgboost.XGBClassifier(n_estimators=25, max_depth=3, n_jobs=1)
    return model.fit(BOOK[FEATURES], BOOK.good)


@pytest.fixture(scope="session")
def ex(booster):
    return explainer(booster)
