import os

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import treecourse as tc
from tests.ledger.support import explainer_for, rejected_rows
from tests.search.enumeration import COSTS, every_plan, line_of
from tests.search.worlds import PLAIN_MODELS, make_world
from treecourse.advice.options import COACH_METHODS

# Raise this to search harder for a counterexample.
WORLDS = 2 * int(os.environ.get("TREECOURSE_EXAMPLES", "4"))
RULES = ["linear", "when", "derived", "time", "stairs", "transitions"]


def assert_sound(plan, plans, allowed, cost):
    if not plan.has_plan:
        assert (plan.status, plan.cost, plan.row) == ("unknown", None, None)
        return
    line, before = line_of(plans, plan.row), plans.row[0]
    assert plan.status == "feasible" and allowed[line.name]
    assert plan.cost == pytest.approx(line[cost], abs=1e-9)
    for other in plans[allowed & (plans["count"] == line["count"] - 1)].row:
        apart = [n for n in before if str(other[n]) != str(line.row[n]) and n != "ratio"]
        assert any(str(other[n]) != str(before[n]) for n in apart), "a needless step"


@pytest.mark.parametrize("seed", range(WORLDS))
def test_plans_are_among_the_enumerated_ones(seed):
    rng = np.random.default_rng(seed)
    rules = {RULES[seed % 6], *rng.choice(RULES, 2)}
    world = make_world(seed, PLAIN_MODELS[seed % 8], rules)
    if seed % 3 == 0:
        world.fit(seed + 1)
    ex, cost = explainer_for(world), COSTS[seed % 4]
    for row in rejected_rows(world, 2):
        plans = every_plan(world, row)
        budget, most = float(rng.choice(plans[cost])), int(rng.integers(1, 4))
        allowed = plans.accepted & (plans[cost] <= budget + 1e-12) & (plans["count"] <= most)
        for method in COACH_METHODS:
            assert_sound(ex.recourse(row, cost, method=method), plans, plans.accepted, cost)
            assert_sound(ex.recourse(row, cost, budget, most, method=method), plans, allowed, cost)


@pytest.mark.parametrize(
    "options",
    [{}, {"max_changes": 2}, {"budget": 0.3}, {"cost": "max-percentile", "budget": 0.15}],
)
def test_most_people_with_a_plan_get_one(demo, options):
    people = demo.rejected[:20]
    exact = demo.ex.recourse_many(people, **options).to_frame()
    copied = demo.ex.recourse_many(people, **options, method="coach").to_frame()
    found = copied.status == "feasible"
    assert found.sum() >= 0.8 * (exact.status == "optimal").sum() > 0
    assert (copied.cost[found] >= exact.cost[found] - 1e-12).all()
    assert set(copied.status[~found]) == {"unknown"}


def test_margin_and_distance_are_kept(demo):
    people = demo.rejected[:12]
    free = demo.ex.recourse_many(people, method="coach").to_frame(distance=True)
    assert free.probability[free.status == "feasible"].min() < 0.6 and free.distance.max() > 0.35
    strict = demo.ex.recourse_many(people, method="coach", margin=0.1, max_distance=0.35)
    found = [plan for plan in strict if plan.has_plan]
    assert found and all(plan.probability >= 0.6 and plan.distance <= 0.35 for plan in found)


def test_a_batch_gives_what_single_rows_give(demo):
    accepted = demo.train[demo.ex.accepts(demo.train)][:1].drop(columns="defaulted")
    people = pd.concat([demo.rejected[:3], accepted, accepted.assign(income="much")])
    for method in COACH_METHODS:
        plans = demo.ex.recourse_many(people, method=method)
        assert [plan.status for plan in plans[3:]] == ["accepted", "error"]
        for place in range(3):
            assert demo.ex.recourse(people.iloc[place], method=method).steps == plans[place].steps


def test_running_out_of_time_proves_nothing(demo):
    assert "Copied from an accepted applicant" in str(demo.ex.recourse(demo.row, method="coach"))
    plan = demo.ex.recourse(demo.row, method="coach", time_limit=1e-9)
    assert plan.status == "unknown" and "exact search may still" in str(plan)


def test_values_are_clipped_and_snapped_and_copying_repeats():
    grid = [(income, cards) for income in range(0, 100, 2) for cards in range(6)]
    X = pd.DataFrame(grid, columns=["income", "cards"])
    model = DecisionTreeClassifier(random_state=0).fit(X, (X.income >= 50) & (X.cards <= 2))
    reference = pd.DataFrame({"income": [0, 40, 73], "cards": [5, 5, 0]})
    features = {
        "income": {"change": "increase", "step": 10, "max": 100},
        "cards": {"change": "decrease", "max_change": 3},
    }
    ex, row = tc.Explainer(model, {"features": features}, reference, True), reference.iloc[1]
    assert ex.recourse(row, method="coach").row.tolist() == [80, 2]
    # The tree is booked to its first split alone, so one copy is not enough.
    assert ex.recourse(row, method="coach-once").status == "unknown"


def test_nothing_changeable(demo):
    ex = tc.Explainer(demo.model, {"default": "fixed"}, demo.train, 0)
    assert ex.recourse(demo.row, method="coach").status == "unknown"
