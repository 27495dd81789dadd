from pathlib import Path

import pandas as pd
import pytest

import treecourse as tc

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def heloc(public_data):
    X = pd.read_csv(public_data / "heloc.csv")
    y = X.pop("RiskPerformance") == "Good"
    model = pytest.importorskip("xgboost").XGBClassifier(n_estimators=100, max_depth=4, n_jobs=1)
    return X, model.fit(X[:8000], y[:8000])


def test_every_rejected_applicant_gets_a_proof(heloc):
    X, model = heloc
    actions = ROOT / "benchmarks" / "actions" / "heloc.toml"
    plans = tc.Explainer(model, actions, X[:8000], 1).recourse_many(X[8000:])
    status, before, after = plans.to_frame().status, X[8000:], plans.rows
    assert set(status) == {"accepted", "optimal", "impossible"}
    assert ((model.predict(after) == 1) == (status != "impossible")).all()
    assert ((before == after) | ((before >= 0) & (after >= 0))).all(axis=None)


def test_with_time_and_rules_the_clocks_move_together(heloc):
    X, model = heloc
    actions = ROOT / "examples" / "heloc.toml"
    plans = tc.Explainer(model, actions, X[:8000], 1).recourse_many(X[8000:])
    frame, before, after = plans.to_frame(), X[8000:], plans.rows
    assert set(frame.status) == {"accepted", "optimal", "impossible"}
    assert frame.wait_months.max() == 12
    for clock in ("MSinceOldestTradeOpen", "AverageMInFile", "MSinceMostRecentDelq"):
        moved = frame.wait_months.fillna(0).astype(int) * (before[clock] >= 0)
        assert (after[clock] - before[clock] == moved).all()
    lapsed = (after.NumInqLast6Mexcl7days < before.NumInqLast6Mexcl7days) & (
        after.MSinceMostRecentInqexcl7days >= 0
    )
    assert lapsed.any() and (after.MSinceMostRecentInqexcl7days[lapsed] >= 6).all()
