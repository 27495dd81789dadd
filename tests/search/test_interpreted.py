"""Cases small enough for NUMBA_DISABLE_JIT=1, under which CI runs them a second time."""

import numpy as np
import pytest

import treecourse as tc
from tests.search import enumeration
from tests.search.enumeration import COSTS, every_plan
from tests.search.support import GRID, tree_for
from tests.search.test_against_enumeration import assert_cheapest, explainer_for, rejected_rows
from tests.search.worlds import RULES, make_world

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
BUDGETS = {"percentile": 0.8, "max-percentile": 0.5, "mad": 3, "changes": 2}


@pytest.mark.parametrize(("seed", "rule"), list(enumerate(RULES)))
def test_plans_match_enumeration(seed, rule):
    world = make_world(seed, "histogram" if rule == "transitions" else "forest", [rule])
    ex = explainer_for(world)
    for number, row in enumerate(rejected_rows(world, 2)):
        plans, cost = every_plan(world, row), COSTS[(seed + number) % len(COSTS)]
        plan = ex.recourse(row, cost=cost, budget=BUDGETS[cost], time_limit=None)
        assert_cheapest(plan, plans, plans.accepted & (plans[cost] <= BUDGETS[cost] + 1e-12), cost)


def test_realism_matches_enumeration():
    world = make_world(3, "tree")
    ex = explainer_for(world)
    for row in rejected_rows(world, 2):
        plans = every_plan(world, row)
        distance = enumeration.distance(world, list(plans.row))
        limit = np.median(distance)
        allowed = plans.accepted & (distance <= limit + 1e-12) & (plans.percentile <= 0.8)
        plan = ex.recourse(row, budget=0.8, max_distance=limit, time_limit=None)
        assert_cheapest(plan, plans, allowed, "percentile")


def test_a_safe_range_ends_where_a_rule_does():
    actions = {
        "default": "fixed",
        "features": {"a": {"change": "increase"}},
        "rules": [{"require": "a + b <= 9"}],
    }
    ex = tc.Explainer(tree_for(GRID, GRID.a >= 4), actions, GRID, True)
    assert ex.recourse({"a": 1, "b": 2}, time_limit=None).safe_ranges == {"a": (4, 7)}


@pytest.mark.parametrize("learner", ["RecourseTreeClassifier", "RecourseForestClassifier"])
def test_the_learners_find_a_plain_boundary(learner):
    y = (GRID.a >= 4) & (GRID.b >= 3)
    options = {"n_estimators": 5} if "Forest" in learner else {}
    model = getattr(tc, learner)({"default": "any"}, desired=True, random_state=0, **options)
    assert (model.fit(GRID, y).predict(GRID) == y).mean() > 0.95
