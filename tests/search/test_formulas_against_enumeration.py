"""Random formulas and rules: the search, the checker and the verifier against enumeration."""

import os

import numpy as np
import pytest

import treecourse as tc
from tests.search import enumeration
from tests.search.enumeration import COSTS, every_plan, line_of
from tests.search.formula_worlds import make_formula_world
from tests.search.test_against_enumeration import assert_cheapest, explainer_for, rejected_rows

EXAMPLES = int(os.environ.get("TREECOURSE_EXAMPLES", "4"))
KINDS = ["lightgbm", "tree", "xgboost", "histogram", "lightgbm"]

pytestmark = pytest.mark.filterwarnings("ignore::treecourse.TreecourseWarning")


@pytest.mark.parametrize("seed", range(4 * EXAMPLES))
def test_random_formulas_and_rules(seed, tmp_path):
    world, follow = make_formula_world(seed, KINDS[seed % len(KINDS)])
    ex, rng = explainer_for(world), np.random.default_rng(seed)
    rows = rejected_rows(world, 40)
    odd = [row for row in rows if {np.inf, -7} & set(row) or row.isna().any()]
    for row in [*rows[:1], *odd[-2:]]:
        plans, cost = every_plan(world, row, follow), COSTS[rng.integers(len(COSTS))]
        plan = ex.recourse(row, cost=cost)
        assert_cheapest(plan, plans, plans.accepted, cost)
        copied = ex.recourse(row, method="coach")
        assert not copied.has_plan or line_of(plans, copied.row).accepted
        if plan.has_plan:
            plan.save(tmp_path / "case.json")
            assert tc.verify(tmp_path / "case.json").ok
            check_safe_ranges(world, follow, dict(row), plan, rng)


def check_safe_ranges(world, follow, row, plan, rng):
    ranges = {name: ends for name, ends in plan.safe_ranges.items() if name != "time"}
    tried = [
        follow(world, row, dict(plan.row) | {k: rng.uniform(*ends) for k, ends in ranges.items()})
        for _ in range(30)
    ]
    assert None not in tried
    assert enumeration.accepted(world, tried).all()
