"""Keys under [features] on derived features, clocks and dummies."""

import warnings

import pytest

import treecourse as tc
from tests.search.support import GRID, tree_for, verified

X = GRID.assign(d=GRID.a + GRID.b, on=1.0 * (GRID.b > 5), off=1.0 * (GRID.b <= 5))
ROW = {"a": 2, "b": 5, "d": 7, "on": 0, "off": 1}
NEEDS_EIGHT, NEEDS_ON = tree_for(X, X.a >= 8), tree_for(X[["on", "off"]], X.on == 1)


def derived(keys):
    return {"features": {"a": "any", "d": keys}, "rules": [{"derive": "d", "formula": "a + b"}]}


def clock(keys):
    return {"features": {"a": keys}, "time": {"max_months": 12, "per_month": {"a": 1}}}


def dummy(keys, **rule):
    features = {"on": {"change": "any"} | keys, "off": "any"}
    return {"features": features, "rules": [{"one_hot": ["on", "off"]} | rule]}


@pytest.mark.parametrize(
    ("actions", "a"),
    [
        (derived({"max": 12}), None),
        (derived({"max": 13}), 8),
        (derived({"min": 15}), 10),
        (derived({"max_change": 5}), None),
        (derived({"max_change": 6}), 8),
        (derived({"max_change_percent": 80}), None),
        (derived({"max_change_percent": 90}), 8),
        (derived({"allowed": [7, 8]}), None),
        (derived({"allowed": [14]}), 9),
        (derived({"levels": [7, 14, 13], "max_change": 1}), 9),
        (derived({"transitions": {7: [15], 8: [13]}}), 10),
        (clock({"max_change": 5}), None),
        (clock({"max_change": 6}), 8),
        (clock({"max_change_percent": 250}), None),
        (clock({"allowed": [6, 12]}), 12),
        (clock({"levels": [2, 4, 9]}), 9),
        (clock({"transitions": {3: [9]}}), None),
    ],
)
def test_a_limit_holds(actions, a, tmp_path):
    plan = verified(NEEDS_EIGHT, actions, X, ROW, tmp_path)
    assert (plan.status, plan.row["a"]) == ("optimal", a) if a else plan.status == "impossible"
    if not a:
        [(name, keys)] = [item for item in actions["features"].items() if item[1] != "any"]
        assert (name, *keys) in {(limit.subject, limit.key) for limit in plan.why_not.blocking}
    copied = tc.Explainer(NEEDS_EIGHT, {"default": "fixed"} | actions, X, True)
    assert a or not copied.recourse(ROW, method="coach").has_plan


@pytest.mark.parametrize(
    "keys",
    [
        {"max_change": 0},
        {"max_change_percent": 100},
        {"allowed": [0]},
        {"transitions": {1: [0]}},
        {"step": 2},
        {"max": 0},
    ],
)
def test_a_dummy_keeps_to_its_keys(keys, tmp_path):
    plan = verified(NEEDS_ON, dummy(keys), X, ROW, tmp_path)
    assert plan.status == "impossible"
    assert [(limit.subject, limit.key) for limit in plan.why_not.blocking] == [("on", *keys)]


def test_why_not_names_a_group_that_is_missing(tmp_path):
    gaps = X[["on", "off"]].mask(X.a == 0)
    row = ROW | {"on": None, "off": None}
    plan = verified(tree_for(gaps, gaps.on == 1), dummy({}), X, row, tmp_path)
    assert [(one.subject, one.key) for one in plan.why_not.blocking] == [("on / off", "fillable")]


@pytest.mark.parametrize(
    ("model", "kind"), [(NEEDS_EIGHT, derived), (NEEDS_EIGHT, clock), (NEEDS_ON, dummy)]
)
def test_transitions_between_names_limit_nothing(model, kind, tmp_path):
    with pytest.warns(tc.TreecourseWarning, match="`transitions` has no effect"):
        plan = verified(model, kind({"transitions": {"off": ["on"]}}), X, ROW, tmp_path)
    assert plan.status == "optimal"


def test_a_group_costs_what_its_dearest_member_says(tmp_path):
    assert verified(NEEDS_ON, dummy({"cost": 0.07}), X, ROW, tmp_path).cost == 0.07


@pytest.mark.parametrize(
    ("actions", "key"),
    [
        *[
            (kind({key: value}), key)
            for kind in (derived, clock)
            for key, value in {"weight": 2, "cost": 1, "step": 5, "fillable": True}.items()
        ],
        (dummy({"levels": [0, 1]}), "levels"),
        (dummy({"cost": 1}, cost=2), "cost"),
    ],
)
def test_a_key_that_can_mean_nothing_gets_a_warning(actions, key):
    with pytest.warns(tc.TreecourseWarning, match=f"`{key}` has no effect"):
        tc.Explainer(NEEDS_EIGHT, {"default": "fixed"} | actions, X, True)


@pytest.mark.parametrize("kind", [derived, clock])
def test_a_step_that_the_column_keeps_to_anyway_gets_none(kind):
    with warnings.catch_warnings(action="error"):
        tc.Explainer(NEEDS_EIGHT, {"default": "fixed"} | kind({"step": 1}), X, True)
