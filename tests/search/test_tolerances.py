"""Allowances for rounding scale with the terms at hand, and with nothing else."""

import numpy as np
import pandas as pd
import pytest

from tests.search.support import GRID, tree_for, verified

NEEDS_EIGHT = tree_for(GRID, GRID.a >= 8)
WITH_OUTLIER = pd.concat([GRID, pd.DataFrame({"a": [99999999.0], "b": [99999999.0]})])


@pytest.mark.parametrize("reference", [GRID, WITH_OUTLIER], ids=["clean", "outlier"])
@pytest.mark.parametrize(
    ("rule", "status"),
    [
        ({"require": "a * b <= 20"}, "impossible"),
        ({"require": "a * b <= 40"}, "optimal"),
        ({"require": "a * b < 40"}, "impossible"),
        ({"require": "a * b - 40.000001 < 0"}, "optimal"),
        ({"require": "a * b != 50"}, "optimal"),
        ({"when": "a * b >= 500", "require": "a <= 5"}, "optimal"),
        ({"require": "min(a + 1, 1e18) <= 8"}, "impossible"),
        ({"require": "a * 1e-30 <= b * 1e-30"}, "impossible"),
        ({"require": "a * 0.1 + 0.4 <= 1.2"}, "optimal"),  # 1.2000000000000002 in floats
        ({"require": "a * 0.1 + 0.4 - 1.2 <= 0"}, "optimal"),
        ({"require": "a * 0.1 + 0.4 > 1.2", "when": "a == 8"}, "optimal"),  # by way of 9
    ],
)
def test_a_rule_is_judged_on_the_rows_own_terms(reference, rule, status, tmp_path):
    actions = {"features": {"a": {"change": "any", "max": 10}}, "rules": [rule]}
    plan = verified(NEEDS_EIGHT, actions, reference, {"a": 2, "b": 5}, tmp_path)
    assert plan.status == status
    if plan.has_plan:
        assert plan.row["a"] == (9 if rule.get("when") == "a == 8" else 8)


@pytest.mark.parametrize("rule", ["a * 0.1 - b * 0.1 >= 1", "a > b"])
def test_a_breach_may_stay_as_large_as_it_was(rule, tmp_path):
    actions = {"features": {"a": "any", "b": "any"}, "rules": [{"require": rule}]}
    model = tree_for(GRID, (GRID.a == 7) & (GRID.b == 7))
    assert verified(model, actions, GRID, {"a": 0, "b": 0}, tmp_path).status == "optimal"


@pytest.mark.parametrize(
    ("rule", "status"), [("a <= 5 and b <= 5", "impossible"), ("not (a > 5 or b > 5)", "optimal")]
)
def test_each_part_of_a_top_level_and_is_its_own_rule(rule, status, tmp_path):
    actions = {"features": {"a": "any"}, "rules": [{"require": rule}]}
    for b in (9, np.nan):
        assert verified(NEEDS_EIGHT, actions, GRID, {"a": 2, "b": b}, tmp_path).status == status


@pytest.mark.parametrize("cost", ["percentile", "max-percentile", "mad", "changes"])
@pytest.mark.parametrize("scale", [1e-14, 1e12])
def test_the_unit_of_the_weights_changes_no_answer(cost, scale, tmp_path):
    model, row = tree_for(GRID, (GRID.a >= 8) | (GRID.b >= 9)), {"a": 2, "b": 5}

    def plan_for(unit, **options):
        weights = {"a": unit, "b": 2 * unit}
        features = {name: {"change": "any", "weight": one} for name, one in weights.items()}
        return verified(model, {"features": features}, GRID, row, tmp_path, cost=cost, **options)

    plain, scaled = plan_for(1), plan_for(scale)
    assert (scaled.status, scaled.steps) == ("optimal", plain.steps)
    assert plan_for(scale, budget=plain.cost * scale).status == "optimal"
    assert plan_for(scale, budget=plain.cost * scale * 0.999).status == "impossible"
    assert plan_for(scale, budget=0).status == "impossible"
    assert not plan_for(scale, budget=0, method="coach").has_plan


@pytest.mark.parametrize(
    ("keys", "rules", "status"),
    [
        ({"max_change": 6}, [], "impossible"),
        ({"max_change": 7}, [], "optimal"),
        ({}, [{"require": "a <= 10000000000100"}], "impossible"),
        ({}, [{"require": "a < 10000000000102"}], "optimal"),
    ],
)
def test_large_whole_numbers_stay_apart(keys, rules, status, tmp_path):
    lightgbm = pytest.importorskip("lightgbm")
    X = pd.DataFrame({"a": 1e13 + np.arange(200.0)})
    model = lightgbm.LGBMClassifier(n_estimators=5, min_data_in_bin=1, verbose=-1, n_jobs=1)
    actions = {"features": {"a": {"change": "any"} | keys}, "rules": rules}
    model.fit(X, X.a > 1e13 + 100)
    assert verified(model, actions, X, {"a": 1e13 + 94}, tmp_path).status == status


@pytest.mark.parametrize(
    ("rules", "keys", "status"),
    [
        ([{"require": "left >= 0"}], {}, "optimal"),
        ([{"require": "left >= 0.000001"}], {}, "impossible"),
        ([{"when": "left < 0", "require": "rent < 0"}], {}, "optimal"),
        ([], {"min": 0}, "optimal"),
        ([], {"min": 0.000001}, "impossible"),
    ],
)
def test_a_derived_sum_is_judged_on_the_terms_of_its_formula(rules, keys, status, tmp_path):
    X = pd.DataFrame({"rent": np.arange(1000, 1400) + 0.2, "bills": 200.1, "pay": 1300.3})
    X["left"] = X.pay - X.rent - X.bills  # about -1e-13 at a rent of 1100.2
    actions = {
        "features": {"rent": {"change": "any", "step": 0.1, "min": 1100.2}, "left": keys},
        "rules": [*rules, {"derive": "left", "formula": "pay - rent - bills"}],
    }
    plan = verified(tree_for(X[["rent"]], X.rent > 1100), actions, X, X.iloc[0], tmp_path)
    assert plan.status == status
