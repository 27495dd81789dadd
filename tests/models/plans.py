"""Plans against an enumeration through the object's own methods."""

import itertools

import numpy as np
import pandas as pd

from tests.models.support import JOBS, binary

LOAN_CHOICES = {"income": range(1000, 9000, 1000), "late": range(4), "job": JOBS}
LOAN_ACTIONS = {
    "default": "fixed",
    "features": {
        "income": {"change": "any", "step": 1000, "min": 1000, "max": 8000},
        "late": {"change": "any"},
        "job": {"change": "any"},
    },
}


def coded_loans():
    """Weights of evidence in place of values, with actions and the choices that those allow."""
    X, y = binary()
    bins = {"income": pd.qcut(X.income, 5), "age": X.age // 15, "late": X.late}
    rates = {name: pd.Series(y).groupby(own, observed=True) for name, own in bins.items()}
    shares = pd.DataFrame({name: own.transform("mean") for name, own in rates.items()})
    X = np.log(shares / (1 - shares))
    choices = {name: X[name].unique() for name in ("income", "late")}
    actions = {"default": "fixed", "features": {name: {"change": "any"} for name in choices}}
    return X, y, actions, choices


def assert_fewest_changes(explainer, X, choices, accepts, n_rows=25):
    """`choices` lists the values that each changeable column may take; a gap stays a gap."""
    applicants = X[:n_rows]
    plans = explainer.recourse_many(applicants, cost="changes", n_jobs=1)
    candidates = []
    for place, row in enumerate(applicants.to_dict("records")):
        options = [
            [row[name], *(v for v in own if v != row[name] and pd.notna(row[name]))]
            for name, own in choices.items()
        ]
        for picks in itertools.product(*(enumerate(own) for own in options)):
            values = {name: value for name, (_, value) in zip(choices, picks, strict=True)}
            candidates.append(row | values | {"_row": place, "_n": sum(k > 0 for k, _ in picks)})
    candidates = pd.DataFrame(candidates)
    accepted = candidates[np.ravel(accepts(candidates[X.columns].astype(X.dtypes)))]
    for place, plan in enumerate(plans):
        fewest = accepted["_n"][accepted["_row"] == place].min()
        expected = "impossible" if pd.isna(fewest) else "optimal" if fewest else "accepted"
        assert plan.status == expected
        assert not plan.has_plan or plan.cost == fewest
    planned = pd.DataFrame([plan.row for plan in plans if plan.has_plan])
    assert len(planned) >= 3
    assert np.all(accepts(planned[X.columns].astype(X.dtypes)))
