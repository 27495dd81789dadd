"""A range keeps to the rules, and holds for every value that its words cover."""

import pandas as pd
import pytest

import treecourse as tc
from tests.search.support import GRID, tree_for

LOANS = pd.DataFrame({"amount": range(1000, 30001, 100), "income": 3000.0})
LOANS["share"] = LOANS.amount / LOANS.income
SMALL_LOANS = tree_for(LOANS[["share"]], LOANS.share <= 4)


def plan_for(model, X, row, features, *rules):
    actions = {"default": "fixed", "features": features, "rules": list(rules)}
    return tc.Explainer(model, actions, X, True).recourse(row)


def loan_plan(*rules, **features):
    features = {"amount": {"change": "decrease", "step": 100}} | features
    row, share = LOANS.iloc[-1], {"derive": "share", "formula": "amount / income"}
    return plan_for(SMALL_LOANS, LOANS, row, features, share, *rules)


@pytest.mark.parametrize(
    ("rule", "low"),
    [
        ({"require": "amount >= 5000"}, 5000),
        ({"require": "amount > 5000"}, 5100),
        ({"require": "share >= 2"}, 6000),
        ({"require": "amount - 0.5 * amount >= 2451"}, 5000),
        ({"require": "amount < 7010 or amount > 7090"}, 7100),
        ({"when": "amount < 8000", "require": "income > 4000"}, 8000),
        ({"require": "amount != 9000"}, 9100),
    ],
)
def test_a_range_ends_where_a_rule_does(rule, low):
    assert loan_plan(rule).safe_ranges == {"amount": (low, 12000)}


def test_a_range_keeps_to_a_derived_features_limits():
    assert loan_plan(share={"min": 3}).safe_ranges == {"amount": (9000, 12000)}


def test_a_range_holds_between_whole_numbers():
    X = pd.DataFrame([(d, i, d / i) for d in range(1, 21) for i in range(20, 61)])
    X.columns = ["debt", "income", "ratio"]
    model = tree_for(X[["ratio"]], (X.ratio < 0.5) & ~X.ratio.between(0.205, 0.245))
    row, ratio = {"debt": 15, "income": 20, "ratio": 0.75}, "debt / income"
    plan = plan_for(model, X, row, {"debt": "decrease"}, {"derive": "ratio", "formula": ratio})
    assert plan.safe_ranges == {"debt": (5, 9)}  # 4 is accepted, and 4.5 is not


@pytest.mark.parametrize(
    ("accepted", "keys", "words"),
    [
        (GRID.a == 8, {}, "to 8 (exactly 8)\n"),
        (GRID.a >= 8, {"max": 8}, "to 8\n"),  # 9 works too, though it is not advised
        (GRID.a >= 6, {"allowed": [6, 9]}, "to 6 (any allowed value from 6 to 9 works)\n"),
    ],
)
def test_the_words_claim_no_more_than_is_known(accepted, keys, words):
    features = {"a": {"change": "increase"} | keys}
    plan = plan_for(tree_for(GRID, accepted), GRID, {"a": 2, "b": 5}, features)
    assert words in plan.describe()


def test_a_value_is_not_called_exact_beside_a_ratio_that_stays_infinite():
    X = GRID[GRID.b > 0].assign(ratio=GRID.a / GRID.b)
    row, ratio = {"a": 2, "b": 0, "ratio": float("inf")}, {"derive": "ratio", "formula": "a / b"}
    plan = plan_for(tree_for(X[["a"]], X.a >= 8), X, row, {"a": "increase"}, ratio)
    assert plan.row["a"] == 8
    assert "exactly" not in plan.describe()
