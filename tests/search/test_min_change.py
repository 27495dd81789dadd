"""`min_change` on every sort of feature. The random worlds have it too, as the rule "least"."""

import os

import pytest

import treecourse as tc
from tests.ledger.support import read, write_resealed
from tests.search.enumeration import every_plan, line_of
from tests.search.support import GRID, tree_for, verified
from tests.search.test_against_enumeration import check_every_cost, explainer_for, rejected_rows
from tests.search.worlds import make_world
from treecourse.actions.checker import violations
from treecourse.actions.drafting.profiles import profile_columns
from treecourse.explainer import advisor_of

EXAMPLES = int(os.environ.get("TREECOURSE_EXAMPLES", "2"))
NEEDS_FIVE = tree_for(GRID, GRID.a >= 5)
ROW = {"a": 4.0, "b": 0.0}


@pytest.mark.parametrize(
    ("actions", "a"),
    [
        ({"features": {"a": {"change": "any", "min_change": 3}}}, 7),
        ({"features": {"a": {"change": "any", "min_change": 2.5, "step": 4}}}, 8),
        ({"features": {"a": {"change": "any", "min_change": 1.1, "step": 0.1}}}, 5.1),
        ({"features": {"a": {"change": "any", "min_change": 2, "allowed": [5, 9]}}}, 9),
        ({"features": {"a": {"change": "any", "min_change": 2, "levels": [*range(11)]}}}, 6),
        (
            {
                "features": {"a": {"min_change": 4}},
                "time": {"max_months": 6, "per_month": {"a": 1}},
            },
            8,
        ),
    ],
)
def test_the_plan_goes_far_enough(actions, a, tmp_path):
    plan = verified(NEEDS_FIVE, actions, GRID, ROW, tmp_path)
    assert (plan.status, plan.row["a"]) == ("optimal", a)
    assert all(low == (plan.wait_months or a) for low, _ in plan.safe_ranges.values())


def test_a_no_names_it():
    features = {"a": {"change": "increase", "min_change": 7, "unit": "EUR"}}
    ex = tc.Explainer(NEEDS_FIVE, {"default": "fixed", "features": features}, GRID, True)
    [limit] = ex.recourse(ROW).why_not.blocking
    assert limit.text == "a: must change by at least 7 EUR"


def test_the_checker_and_the_verifier_refuse_a_shorter_step(tmp_path):
    features = {"a": {"change": "any", "min_change": 3}}
    ex = tc.Explainer(NEEDS_FIVE, {"default": "fixed", "features": features}, GRID, True)
    before, after = (ex.schema.encode_row(ROW | {"a": a})[None] for a in (4, 6))
    [found] = violations(advisor_of(ex).space, before, after)
    assert found.problem == "changes by less than its min_change"
    ex.recourse(ROW).save(path := tmp_path / "case.json")
    case = read(path)
    case["actions"]["features"]["a"]["min_change"] = 4
    assert "less than its min_change" in str(tc.verify(write_resealed(case, path)))


def test_it_is_refused_where_it_means_nothing():
    with pytest.raises(tc.ActionsError, match=r"min_change \(3\) is above max_change \(2\)"):
        tc.Actions.from_dict({"features": {"a": {"min_change": 3, "max_change": 2}}})
    world = make_world(0, "histogram")
    world.actions["features"]["grade"] = {"change": "any", "min_change": 1}
    with pytest.raises(tc.ActionsError, match=r"features.grade: .* without `min_change`"):
        explainer_for(world)


@pytest.mark.parametrize("seed", range(EXAMPLES))
def test_with_derived_features_clocks_and_dummies(seed, tmp_path):
    world = make_world(seed, "histogram", {"least", "keys"} if seed % 2 else {"least"})
    check_every_cost(world, seed)
    ex = explainer_for(world)
    for row in rejected_rows(world, 3):
        plans = every_plan(world, row)
        for plan in (ex.recourse(row), ex.recourse(row, method="coach")):
            assert not plan.has_plan or line_of(plans, plan.row).accepted
            plan.save(tmp_path / "case.json")
            assert tc.verify(tmp_path / "case.json").ok


def test_coach_goes_past_a_comparator_who_is_too_near():
    X = GRID[GRID.a <= 5]
    features = {"a": {"change": "any", "min_change": 3, "max": 10}}
    ex = tc.Explainer(NEEDS_FIVE, {"default": "fixed", "features": features}, X, True)
    assert ex.recourse(ROW, method="coach").row["a"] == 7


def test_init_suggests_a_round_size_for_amounts_only():
    table = GRID.assign(a=GRID.a * 500 + GRID.b * 5)
    table["mostly_none"] = table.a.where(GRID.b > 8, 0)
    assert [one.min_change for one in profile_columns(table)] == [200, None, 200]
