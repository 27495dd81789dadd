"""What a table cannot show, a draft leaves open or says aloud."""

import re
import tomllib

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import treecourse as tc
from treecourse.actions.drafting.profiles import profile_columns
from treecourse.actions.drafting.suggestions import suggest
from treecourse.actions.drafting.toml_text import draft
from treecourse.columns import Column


def drafted(table, features=None):
    profiles = profile_columns(pd.DataFrame(table), features)
    return draft(profiles, suggest(profiles))


def formulas(text, prefix):
    return dict(re.findall(rf'(?m)^{prefix} derive = "(.*)"\n{prefix} formula = "(.*)"', text))


def draws(*ranges):
    random = np.random.default_rng(0)
    return [random.integers(low, high, 300) for low, high in ranges]


@pytest.mark.parametrize(
    ("values", "is_listed"),
    [
        ([36, 60], True),
        ([12, 24, 36, 48, 60], True),
        ([1000, 2000, 3000, 4000, 5000, 7000], True),
        ([0.05, 0.075, 0.1], True),
        ([0, 1, 2, 3], False),
        ([0, 1, 2, 3, 4, 20], False),
        ([100, 200, 300, 400, 500], False),
        (list(range(0, 91, 7)), False),
    ],
)
def test_few_values_with_gaps_are_listed(values, is_listed):
    keys = tomllib.loads(drafted({"x": values * 10, "z": 7}))["features"]["x"]
    assert keys.get("allowed") == (values if is_listed else None)
    assert ("step" in keys) != is_listed


def test_a_term_that_nobody_sells_is_not_advised():
    X = pd.DataFrame({"term": [36, 60] * 20, "cards": range(0, 80, 2)})
    actions = tomllib.loads(drafted(X))
    actions["features"]["term"]["change"] = "decrease"
    model = DecisionTreeClassifier().fit(X, X.term == 60)
    assert tc.Explainer(model, actions, X, False).recourse(X.iloc[1]).row["term"] == 36


def test_numbers_that_the_model_takes_for_categories_get_no_step():
    text = drafted({"purpose": [1, 2, 3] * 9}, {"purpose": Column("purpose", (1, 2, 3))})
    assert tomllib.loads(text)["features"]["purpose"] == {"change": "fixed", "allowed": [1, 2, 3]}
    assert "taken as a quantity" in drafted({"purpose": [1, 2, 3] * 9})


def test_each_side_of_a_sum_is_offered():
    income, bonus, costs = draws((2000, 8000), (0, 900), (500, 1900))
    text = drafted({"income": income, "costs": costs, "left": income - costs})
    assert not formulas(text, "#")
    assert formulas(text, "##") == {
        "income": "costs + left",
        "costs": "income - left",
        "left": "income - costs",
    }
    text = drafted({"a": income, "b": bonus, "c": costs, "left": income + bonus - costs})
    assert formulas(text, "##")["left"] == "a + b - c"


def test_each_side_of_a_product_is_offered_unless_the_digits_tell():
    payment, months = draws((50, 900), (6, 72))
    text = drafted({"payment": payment, "months": months, "total": payment * months})
    assert not formulas(text, "#") and len(formulas(text, "##")) == 3
    assert formulas(text, "##")["total"] in ("payment * months", "months * payment")
    for ratio in (months / payment, np.round(months / payment, 2)):
        text = drafted({"r": ratio, "a": months, "b": payment})
        assert formulas(text, "#") == {"r": "a / b"} and not formulas(text, "##")


def test_a_code_is_not_declared_for_a_column_that_could_hold_it():
    counts = [*range(20), 999, 999]
    data = tomllib.loads(
        drafted({"a": counts, "b": counts, "c": counts, "pay": range(0, 2200, 100)})
    )
    assert "special" not in data and data["features"]["a"]["special"] == [999]


def test_bands_in_mixed_units_are_not_ordered_by_their_numbers():
    text = drafted({"job": ["under 6 months", "1 to 2 years", "over 3 years"] * 3})
    assert "levels" not in tomllib.loads(text)["features"]["job"]


@pytest.mark.filterwarnings("error::treecourse.TreecourseWarning")
def test_suggested_clocks_and_formulas_are_taken_up_without_a_warning():
    debt, income, days = draws((50, 900), (1000, 5000), (1, 9000))
    X = pd.DataFrame({"debt": debt, "income": income, "ratio": debt / income})
    X["months_since_opened"] = days / 30.4
    actions = tomllib.loads(re.sub(r"(?m)^# ", "", drafted(X)))
    assert actions["rules"][0]["derive"] == "ratio"
    model = DecisionTreeClassifier().fit(X, X.months_since_opened > 100)
    row = {**X.iloc[0], "months_since_opened": 95}
    assert tc.Explainer(model, actions, X, True).recourse(row).wait_months > 0
