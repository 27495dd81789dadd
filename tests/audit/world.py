"""A portfolio small enough to audit by listing every plan."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd
from sklearn.ensemble import GradientBoostingClassifier

import treecourse as tc

FEATURES = ["pay", "debt", "late"]
ACTIONS = {
    "features": {
        "pay": {"change": "increase", "max_change": 3},
        "debt": {"change": "decrease", "max_change": 2},
        "late": "fixed",
    }
}


@cache
def people(n_rows=600, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.integers(0, 10, (n_rows, 3)), columns=FEATURES)
    table["side"] = np.where(table.late + rng.integers(0, 6, n_rows) > 7, "east", "west")
    table["age"] = rng.integers(20, 70, n_rows)
    return table.set_axis(rng.permutation(n_rows) + 1000)


@cache
def model():
    table = people()
    risk = table.debt + 1.5 * table.late - table.pay + table.age % 3
    learner = GradientBoostingClassifier(n_estimators=25, learning_rate=0.3, random_state=0)
    return learner.fit(table[FEATURES], (risk > 6).astype(int))


@cache
def explainer(threshold=None):
    return tc.Explainer(model(), ACTIONS, people()[FEATURES], desired=0, threshold=threshold)


def accepts(table, threshold=None):
    return model().predict_proba(table[FEATURES])[:, 0] >= (threshold or 0.5)


def cheapest(table, threshold=None, most_pay=3, most_debt=2):
    """Each person's least max-percentile cost: 0 if accepted, and inf without any plan."""

    def percentile(name, values):
        known = people()[name].to_numpy()[:, None]
        return (known < values.to_numpy()).mean(0) + (known == values.to_numpy()).mean(0) / 2

    best = np.full(len(table), np.inf)
    for more, less in product(range(most_pay + 1), range(most_debt + 1)):
        after = table.assign(pay=(table.pay + more).clip(0, 9), debt=(table.debt - less).clip(0, 9))
        shifts = [abs(percentile(n, after[n]) - percentile(n, table[n])) for n in ("pay", "debt")]
        best = np.where(accepts(after, threshold), np.minimum(best, np.maximum(*shifts)), best)
    return best


def outcomes(table, budget, threshold=None):
    cost = cheapest(table, threshold)
    names = ["accepted", "with_recourse"]
    found = np.select([cost == 0, cost <= budget + 1e-12], names, "without_recourse")
    return pd.Series(found, table.index)


def leave_undecided(monkeypatch, which):
    """Make the search give up on the rejected rows that `which` picks."""
    from treecourse.advice import alternatives
    from treecourse.advice.solving import solve
    from treecourse.audit import findings, judging
    from treecourse.search.query import Status

    def giving_up(advisor, rows, *arguments, **options):
        found = solve(advisor, rows, *arguments, **options)
        lost = which(rows) & (found.status != Status.ACCEPTED)
        found.status[lost], found.rows[lost] = Status.UNKNOWN, rows[lost]
        found.cost[lost], found.lower_bound[lost] = np.nan, 0.0
        return found

    for module in (alternatives, findings, judging):
        monkeypatch.setattr(module, "solve", giving_up)
