"""A table small enough to list every plan and hand each to a pipeline's own `predict`."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

import treecourse as tc

NUMBERS = ["income", "months", "region"]
JOBS = ["clerk", "driver", "nurse", "pilot"]
GRIDS = {"income": np.arange(21) / 2, "months": np.arange(31), "job": JOBS}
ACTIONS = {
    "features": {
        "income": {"change": "any", "min": 0, "max": 10, "step": 0.5},
        "months": {"change": "any", "min": 0, "max": 30, "special": [-9]},
        "job": {"change": "any"},
        "region": {"change": "fixed"},
    }
}


def _table(n=500):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "income": np.where(random.random(n) < 0.3, 4.5, random.uniform(0, 9, n).round(2)),
            "months": np.where(random.random(n) < 0.05, -9, random.integers(0, 28, n)),
            "region": random.choice([10, 20, 40], n),
            "job": random.choice(JOBS, n, p=[0.4, 0.3, 0.28, 0.02]),
        }
    )
    score = table.income / 3 + table.months % 12 / 4 + table.months / 15 - (table.region == 20)
    score += 1.0 * (table.job == "nurse") - (table.income == 4.5) + random.normal(0, 0.5, n)
    table.loc[random.random(n) < 0.08, "income"] = np.nan
    table.loc[random.random(n) < 0.05, "job"] = np.nan
    return table, (score > score.quantile(0.65)).astype(int)


X, Y = _table()


def fitted(*steps, model=None, table=X):
    model = model or XGBClassifier(n_estimators=15, max_depth=3, n_jobs=1)
    return make_pipeline(*steps, model).fit(table.copy(), Y)


def candidates(row, table):
    """Every row that a plan can lead to, with its "mad" cost."""
    options, costs = {}, {}
    for name, grid in GRIDS.items():
        own, known = row[name], table[name][table[name] != -9].dropna()
        is_stuck = pd.isna(own) or own == -9
        options[name] = [own] + ([] if is_stuck else [one for one in grid if one != own])
        if name == "job":
            costs[name] = [0] + [1] * (len(options[name]) - 1)
        else:
            spread = (known.astype(float) - float(known.median())).abs().median()
            costs[name] = [0] + [abs(one - float(own)) / spread for one in options[name][1:]]
    rows = pd.DataFrame(itertools.product(*options.values()), columns=list(options))
    rows = rows.assign(region=row["region"])[table.columns].astype(table.dtypes)
    totals = np.array([sum(terms) for terms in itertools.product(*costs.values())])
    return rows, totals


def assert_exact(model, table=X, people=None, explainer=None):
    ex = explainer or tc.Explainer(model, ACTIONS, table, 1)
    assert ex.probability(table) == pytest.approx(model.predict_proba(table.copy())[:, 1], abs=1e-6)
    if people is None:
        rejected = table[model.predict(table.copy()) == 0]
        people = pd.concat([rejected.head(5), rejected[rejected.isna().any(axis=1)].head(2)])
    plans = ex.recourse_many(people, "mad", n_jobs=1)
    rows, costs = zip(*(candidates(row, table) for _, row in people.iterrows()), strict=True)
    accepted = model.predict(pd.concat(rows, ignore_index=True)) == 1
    for plan, own, works in zip(
        plans, costs, np.split(accepted, np.cumsum([*map(len, costs)])[:-1]), strict=True
    ):
        least = own[works].min(initial=np.inf)
        assert plan.status == {0: "accepted", np.inf: "impossible"}.get(least, "optimal")
        assert least in (0, np.inf) or plan.cost == pytest.approx(least, rel=1e-5)
    return ex
