import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import treecourse as tc
from treecourse.actions.binding import bind
from treecourse.actions.checker import violations
from treecourse.actions.costs import Scale
from treecourse.actions.grid import Grid, default_step
from treecourse.tables.schema import describe_column

SAMPLE = Path(__file__).parents[1] / "samples" / "actions-1.toml"

REFERENCE = pd.DataFrame(
    {
        "income": [1000, 2000, 3000, 4000],
        "debt": [100.0, -9, 900, 2000],
        "ratio": [0.1, np.nan, 0.3, 0.5],
        "savings": ["none", "some", "much", "some"],
        "purpose": ["car", "boat", "car", "repairs"],
        "own": [1, 0, 0, 1],
        "rent": [0, 1, 1, 0],
        "has 1": [0, 1, 1, 1],
        "has 2": [0, 0, 1, 1],
        "months": [3, 10, 20, 40],
        "age": [20, 30, 40, 50],
    }
)


def bound(actions):
    columns = [describe_column(name, REFERENCE[name]) for name in REFERENCE]
    return bind(actions, columns, REFERENCE)


def test_version_1_loads_whole_and_survives_its_dictionary_form():
    actions = tc.Actions.load(SAMPLE)
    assert tc.Actions.from_dict(actions.to_dict()) == actions
    names = [move.name for move in bound(actions).moves]
    assert names == ["income", "debt", "savings", "purpose", "own / rent", "has", "time"]


@pytest.mark.parametrize(
    ("row", "edits", "problem"),
    [
        (0, {"income": 1100, "ratio": 0.09}, None),
        (0, {"months": 15, "age": 21}, None),
        (0, {"own": 0, "rent": 1, "has 1": 1, "savings": "some"}, None),
        (1, {"debt": 500, "ratio": 0.25}, None),
        (0, {"income": 900, "ratio": 0.11}, "income may only increase"),
        (0, {"income": 1150, "ratio": 0.09}, "income is not a multiple of its step"),
        (0, {"income": 1600, "ratio": 0.06}, "income changes by more than its limit"),
        (0, {"income": 1100}, "ratio does not follow from debt / income"),
        (0, {"debt": -9}, "debt is set to a missing or special value"),
        (0, {"savings": "much"}, "savings may not go to that level"),
        (0, {"purpose": "boat"}, "purpose may not go to that level"),
        (0, {"rent": 1}, "own / rent is not set to one legal level"),
        (0, {"has 2": 1}, "has is not set to one legal level"),
        (0, {"months": 15}, "time does not move every clock together within the horizon"),
        (2, {"own": 1, "rent": 0}, "Owners keep debt low is broken"),
        (3, {"debt": 1900, "ratio": 0.48}, None),  # still in breach, but by less
    ],
)
def test_the_checker_names_what_is_wrong(row, edits, problem):
    space = bound(tc.Actions.load(SAMPLE))
    before = REFERENCE.iloc[row].to_dict()
    rows = (space.schema.encode_row(one)[None] for one in (before, before | edits))
    found = [f"{one.subject} {one.problem}" for one in violations(space, *rows)]
    assert found == ([problem] if problem else [])


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ({"feature": {}}, "unknown key 'feature'. Did you mean 'features'?"),
        ({"features": {"incme": "any"}}, "Did you mean 'income'?"),
        ({"features": {"income": {"change": "increse"}}}, "Did you mean 'increase'?"),
        ({"features": {"income": {"maxchange": 1}}}, "Did you mean 'max_change'?"),
        ({"features": {"income": {"step": 0}}}, "features.income.step"),
        ({"features": {"income": {"min": 2, "max": 1}}}, "min (2) is above max (1)"),
        ({"features": {"purpose": "increase"}}, "its levels have no order"),
        ({"features": {"purpose": {"allowed": ["cra"]}}}, "Did you mean 'car'?"),
        ({"default": None}, "no `change` is given for 'income'"),
        ({"version": 2}, "upgrade treecourse"),
        ({"rules": [{"require": "__import__('os')"}]}, "the only functions are"),
        ({"rules": [{"require": "income = 3"}]}, "write == to compare"),
        ({"rules": [{"require": "(" * 40 + "age" + ")" * 40}]}, "nested deeper"),
        ({"rules": [{"when": "own == 1"}]}, "exactly one of"),
        ({"rules": [{"one_hot": ["own", "age"]}]}, "other than 0 and 1"),
        (
            {"rules": [{"derive": "debt", "formula": "age"}, {"derive": "age", "formula": "debt"}]},
            "depend on each other",
        ),
        (
            {"features": {"age": "any"}, "time": {"max_months": 1, "per_year": {"age": 1}}},
            "cannot also be changeable",
        ),
    ],
)
def test_mistakes_are_named(actions, message):
    with pytest.raises(tc.ActionsError, match=re.escape(message)):
        bound(tc.Actions.from_dict({"default": "fixed"} | actions))


def test_a_formula_in_the_wrong_unit_draws_a_warning():
    rules = [{"derive": "ratio", "formula": "100 * debt / income"}]
    with pytest.warns(tc.TreecourseWarning, match="check its unit"):
        bound(tc.Actions.from_dict({"default": "fixed", "rules": rules}))


WORDS = "income purpose 'car' `has 1` 2 0 1e9 + - * / ( ) [ ] , <= == != > and or not in abs min"
WORDS += " ** { } : if( default( before( missing( lookup( bands( log("


@settings(max_examples=150)
@given(st.lists(st.sampled_from([*WORDS.split(" "), "\\"]), max_size=9), st.booleans())
def test_any_expression_binds_or_is_refused(words, is_formula):
    text = " ".join(words)
    rule = {"derive": "age", "formula": text} if is_formula else {"require": text}
    try:
        with warnings.catch_warnings(action="ignore", category=tc.TreecourseWarning):
            space = bound(tc.Actions.from_dict({"default": "fixed", "rules": [rule]}))
    except tc.ActionsError as error:
        assert "rule 1" in str(error) or "[[rules]]" in str(error)
    else:
        assert not violations(space, space.reference, space.reference)


@given(st.sampled_from([0.1, 0.05, 0.001, 2.5, 100]), st.floats(-1e6, 1e6))
def test_a_step_gives_values_that_print_short(step, value):
    grid = Grid.of_step(step)
    low, high = float(grid.at_most(value)), float(grid.at_least(value))
    assert low <= value <= high <= low + step * 1.000001
    assert (round(low, 3), round(high, 3)) == (low, high)


def test_default_steps_and_scales():
    assert [default_step(np.array(v)) for v in ([0, 7e6], [0.5, 1.5], [0.5, 999])] == [1, 1e-3, 0.1]
    scale = Scale.of(np.array([1.0, 2, 2, 4]))
    assert scale.percentile([0, 1, 2, 3, 4, 5]).tolist() == [0, 0.125, 0.5, 0.75, 0.875, 1]
    deviations = [Scale.of(np.array(v, float)).deviation for v in ([1, 2, 4], [0, 0, 0, 2], [3])]
    assert deviations == [1, 0.5, 1]
