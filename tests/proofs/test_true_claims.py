"""Every answer gets a proof that checks, and the claim just past it gets none."""

import os

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier, VotingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import treecourse as tc
from tests.policy.test_policy_enumeration import Lender
from tests.proofs.support import claiming, proved, verdict, with_new_proof
from tests.search.enumeration import COSTS
from tests.search.formula_worlds import make_formula_world
from tests.search.steady_enumeration import noisy_world
from tests.search.support import GRID, tree_for
from tests.search.test_against_enumeration import explainer_for, rejected_rows
from tests.search.worlds import PLAIN_MODELS, RULES, make_world

EXAMPLES = int(os.environ.get("TREECOURSE_EXAMPLES", "4"))
LIMITS = [{}, {"max_changes": 1}, {"budget": 0.6}, {"margin": 0.05}, {}]
BOTH = {"default": "fixed", "features": {"a": {"change": "any"}, "b": {"change": "any"}}}

pytestmark = pytest.mark.filterwarnings("ignore::treecourse.TreecourseWarning")


def check_both_sides(plan, folder, model=None):
    case = proved(plan, folder, model)
    if plan.has_plan:
        too_high = claiming(case, plan.cost * (1 + 1e-8) + 1e-12)
        assert verdict(too_high, folder)["proof"].state == "failed"
        assert "proof" not in with_new_proof(too_high, plan)
    return case


def some_rules(seed):
    return [RULES[seed % len(RULES)], *np.random.default_rng(seed).choice(RULES, 2).tolist()]


@pytest.mark.parametrize("seed", range(9 * EXAMPLES // 4))
def test_random_worlds(seed, tmp_path):
    world = make_world(seed, PLAIN_MODELS[seed % len(PLAIN_MODELS)], some_rules(seed))
    if seed % 4 == 1:
        world.fit(seed + 1)
    ex = explainer_for(world)
    for turn, row in enumerate(rejected_rows(world, 4), seed):
        plan = ex.recourse(row, cost=COSTS[turn % 4], **LIMITS[turn % 5])
        check_both_sides(plan, tmp_path, world.models if turn == seed else None)


@pytest.mark.parametrize("seed", range(2 * EXAMPLES))
def test_random_formulas(seed, tmp_path):
    world, _ = make_formula_world(seed, ["lightgbm", "tree", "xgboost"][seed % 3])
    ex, rows = explainer_for(world), rejected_rows(world, 40)
    odd = [row for row in rows if {np.inf, -7} & set(row) or row.isna().any()]
    for turn, row in enumerate([*rows[:1], *odd[-2:]], seed):
        check_both_sides(ex.recourse(row, cost=COSTS[turn % 4]), tmp_path)


@pytest.mark.parametrize("seed", range(2 * EXAMPLES))
def test_random_policies(seed, tmp_path):
    rules = [*some_rules(seed)[:1], *["time"] * (seed % 2)]
    lender = Lender(seed, PLAIN_MODELS[seed % 8], rules, n_models=1 + (seed % 5 == 0))
    for turn, row in enumerate(lender.rejected(3), seed):
        plan = lender.ex.recourse(row, cost=COSTS[turn % 4], **LIMITS[turn % 5])
        check_both_sides(plan, tmp_path, lender.models if turn == seed else None)


@pytest.mark.parametrize("seed", range(EXAMPLES))
def test_steady_plans(seed, tmp_path):
    world = noisy_world(seed, ["xgboost", "tree", "lightgbm"][seed % 3], some_rules(seed)[:2])
    ex = explainer_for(world)
    for turn, row in enumerate(rejected_rows(world, 4), seed):
        plan = ex.recourse(row, cost=COSTS[turn % 4], steady=[True, 0.2, 0.5][turn % 3])
        check_both_sides(plan, tmp_path)


def test_a_steady_proof_rests_on_rejected_rows(tmp_path):
    ex = tc.Explainer(tree_for(GRID, GRID.a.isin([3, 4, 8, 9, 10])), BOTH, GRID, True)
    plan = ex.recourse({"a": 1, "b": 5}, steady=True)
    case = check_both_sides(plan, tmp_path)
    steps = case["proof"]["steps"]
    assert plan.row["a"] == 8
    assert any(step.startswith("beyond") for step in steps)
    for options in ({"steady": False}, {"steady": 0.05}):
        other = case | {"plan": case["plan"] | {"options": case["plan"]["options"] | options}}
        assert verdict(other, tmp_path)["proof"].state == "failed"
    for witness in ("0 9 9", "0 2 2", "0 5 8", "0 20 20"):  # accepted, short, mixed, not allowed
        wrong = [f"beyond;{witness};1 5 5" if one.startswith("beyond") else one for one in steps]
        other = case | {"proof": case["proof"] | {"steps": wrong}}
        assert verdict(other, tmp_path)["proof"].state == "failed"


def with_log(X):
    return X.assign(room=np.log(7 + X.b - X.a))


def test_a_row_on_which_the_pipeline_raises_is_a_witness(tmp_path):
    book, booster = GRID[GRID.a < 7 + GRID.b], GradientBoostingClassifier(n_estimators=5)
    model = make_pipeline(FunctionTransformer(with_log), booster).fit(book, book.a >= 4)
    actions = {"default": "fixed", "features": {"a": {"change": "increase", "max": 9}}}
    plan = tc.Explainer(model, actions, book, True).recourse({"a": 1, "b": 1}, steady=True)
    assert plan.status == "impossible"
    proved(plan, tmp_path)


def test_an_alternative_names_the_plans_that_it_need_not_beat(tmp_path):
    model = tree_for(GRID, (GRID.a >= 4) | (GRID.b >= 8))
    first, second = tc.Explainer(model, BOTH, GRID, True).alternatives({"a": 2, "b": 2})
    assert "barred" not in verdict(proved(first, tmp_path), tmp_path)
    case = proved(second, tmp_path, model)
    claims = verdict(case, tmp_path)
    assert (claims["barred"].state, claims["barred"].text[-10:]) == ("unchecked", "change 'a'")
    assert "apart from" in claims["proof"].text
    for barred in ([], [[0], [1]], [[]], [[7]]):
        other = case | {"proof": case["proof"] | {"barred": barred}}
        assert verdict(other, tmp_path)["proof"].state == "failed"
    other = case | {"plan": case["plan"] | {"method": "exact"}}
    assert "only an alternative" in verdict(other, tmp_path)["proof"].detail


def with_ratios(X):
    share = X.a / (X.a + X.b)
    return X.assign(share=share.fillna(0.5), size=np.log1p(X.a * X.b), band=(X.b > X.a) * 1.0)


def test_a_pipelines_computed_columns(tmp_path):
    accepted = (GRID.a / (GRID.b + 1) > 1.3) & (GRID.a * GRID.b > 11)
    booster = GradientBoostingClassifier(n_estimators=15, max_depth=3, random_state=0)
    model = make_pipeline(FunctionTransformer(with_ratios), booster).fit(GRID, accepted)
    ex = tc.Explainer(model, BOTH, GRID, True)
    for a, b in (0, 0), (2, 9), (9, 0):
        case = check_both_sides(ex.recourse({"a": a, "b": b}), tmp_path, model)
    assert case["proof"]["computed"]
    case["proof"]["computed"][0]["program"] += ["constant 1e-300", "add"]
    assert verdict(case, tmp_path, model)["proof_trees"].state == "failed"


def test_personal_limits_and_a_free_plan(tmp_path):
    model = tree_for(GRID, (GRID.a >= 4) | (GRID.b >= 8))
    ex = tc.Explainer(model, BOTH, GRID, True)
    plan = ex.recourse({"a": 2, "b": 2}, limits={"a": "fixed"})
    assert plan.row["b"] == 8
    check_both_sides(plan, tmp_path, model)
    time = {"max_months": 9, "cost_per_month": 0, "per_month": {"b": 1}}
    ex = tc.Explainer(model, {"default": "fixed", "time": time}, GRID, True)
    assert check_both_sides(ex.recourse({"a": 2, "b": 2}), tmp_path)["proof"]["steps"] == []


def test_a_lower_bound(tmp_path):
    plan = tc.Explainer(tree_for(GRID, GRID.a >= 7), BOTH, GRID, True).recourse({"a": 1, "b": 1})
    case = with_new_proof(claiming(plan.to_case(), plan.cost / 2), plan)
    claim = verdict(case, tmp_path)["proof"]
    assert (claim.state, claim.text) == (
        "checked",
        "by the file's own trees and cutoffs, no allowed plan costs less than the lower bound",
    )


def test_what_no_proof_covers_is_left_unchecked(tmp_path):
    members = [(str(n), GradientBoostingClassifier(n_estimators=n, random_state=0)) for n in (3, 5)]
    average = VotingClassifier(members, voting="soft").fit(GRID, GRID.a >= 4)
    near = pd.concat([GRID[GRID.a < 4], GRID[GRID.a >= 9]])
    row = {"a": 1, "b": 1}
    for why, plan in {
        "an average": tc.Explainer(average, BOTH, GRID, True).recourse(row),
        "max_distance": tc.Explainer(tree_for(GRID, GRID.a >= 4), BOTH, near, True).recourse(
            row, max_distance=0.001
        ),
    }.items():
        with pytest.warns(tc.TreecourseWarning, match=f"without a proof.*{why}"):
            case = plan.to_case(proof=True)
        assert verdict(case, tmp_path)["proof"].state == "unchecked"
