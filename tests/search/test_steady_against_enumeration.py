import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings

from tests.search import enumeration
from tests.search.enumeration import COSTS, line_of
from tests.search.steady_enumeration import Listing, noisy_world
from tests.search.test_against_enumeration import (
    EXAMPLES,
    assert_cheapest,
    explainer_for,
    few,
    kinds,
    rejected_rows,
    seeds,
    some_rules,
)
from tests.search.worlds import RULES
from treecourse.advice.options import SearchOptions
from treecourse.advice.solving import solve
from treecourse.explainer import advisor_of
from treecourse.search.query import Aim, Query, Status

one_each = settings(few, max_examples=max(EXAMPLES // 4, 1))


def awkward_rows(ex, world, count):
    """Rejected rows, those with an unsteady cheapest plan of the most steps first."""
    rows = rejected_rows(world, 25)
    plans = ex.recourse_many(world.X.loc[[row.name for row in rows]], n_jobs=1)
    ranks = [(plan.steady is not False, -plan.n_changes) for plan in plans]
    return [rows[at] for at in sorted(range(len(rows)), key=ranks.__getitem__)[:count]]


def check_every_cost(world, seed):
    ex, rng = explainer_for(world), np.random.default_rng(seed)
    for row in awkward_rows(ex, world, 2):
        listing, reach = Listing(world, row), float(rng.choice([0.1, 0.2, 0.4]))
        plans, fully = listing.plans, listing.steady()
        for asked, steady in ((True, fully), (reach, listing.steady(reach))):
            for cost in COSTS:
                assert_cheapest(ex.recourse(row, cost, steady=asked), plans, steady, cost)
            cost, most = rng.choice(COSTS), int(rng.integers(1, 4))
            budget = float(rng.choice(plans[cost]))
            allowed = steady & (plans[cost] <= budget + 1e-12) & (plans["count"] <= most)
            plan = ex.recourse(row, cost, budget, most, steady=asked)
            assert_cheapest(plan, plans, allowed, cost)
        plain = ex.recourse(row)
        assert plain.steady == (fully[line_of(plans, plain.row).name] if plain.has_plan else None)


@pytest.mark.parametrize("rule", ["none", *RULES])
@one_each
@given(seed=seeds, kind=kinds)
def test_each_kind_of_rule(rule, seed, kind):
    check_every_cost(noisy_world(seed, "xgboost" if rule == "transitions" else kind, [rule]), seed)


@settings(few, max_examples=max(EXAMPLES // 2, 1))
@given(seed=seeds, kind=kinds, rules=some_rules)
def test_rules_together_under_two_models(seed, kind, rules):
    world = noisy_world(seed, kind, {*rules, "derived"})
    world.fit(seed + 1)
    check_every_cost(world, seed)


@few
@given(seed=seeds, kind=kinds, rules=some_rules)
def test_alternatives_distances_and_margins(seed, kind, rules):
    world = noisy_world(seed, kind, rules)
    world.threshold = 0.5
    ex = explainer_for(world)
    for row in awkward_rows(ex, world, 1):
        listing = Listing(world, row)
        plans, steady = listing.plans, listing.steady()
        listed = [plan for plan in ex.alternatives(row, steady=True) if plan.has_plan]
        assert bool(listed) == steady.any()
        for plan in listed:
            line = line_of(plans, plan.row)
            same_moves = steady & (plans.moves == line.moves)
            assert steady[line.name]
            assert plan.cost == pytest.approx(plans.percentile[same_moves].min())
        near = steady & (enumeration.distance(world, list(plans.row)) <= 0.4 + 1e-12)
        assert_cheapest(ex.recourse(row, steady=True, max_distance=0.4), plans, near, "percentile")
        world.threshold = 0.5625
        stricter = Listing(world, row).steady()
        assert_cheapest(ex.recourse(row, steady=True, margin=0.0625), plans, stricter, "percentile")


@pytest.mark.parametrize("seed", [4, 8, 21, 26])  # with plans that fail upwards and downwards
def test_plans_that_are_checked_together_pass_only_if_steady(seed):
    world = noisy_world(seed, "xgboost", ["derived", "time"])
    ex = explainer_for(world)
    advisor = advisor_of(ex)
    [row] = awkward_rows(ex, world, 1)
    listing, schema = Listing(world, row), advisor.space.schema
    plans = listing.plans[listing.plans.accepted]
    after = schema.encode(pd.DataFrame(list(plans.row))).values
    before = np.tile(schema.encode_row(row), (len(after), 1))
    passed = advisor.steadiness().are_surely_steady(before, after, Query(), 1)
    steady = listing.steady()[plans.index]
    assert passed.any()
    assert not steady.all()
    assert steady[passed].all()


@few
@given(seed=seeds, kind=kinds, rules=some_rules)
def test_a_search_that_is_cut_short_claims_only_what_is_true(seed, kind, rules):
    world = noisy_world(seed, kind, rules)
    ex = explainer_for(world)
    advisor = advisor_of(ex)
    for row in awkward_rows(ex, world, 1):
        listing, encoded = Listing(world, row), advisor.space.schema.encode_row(row)[None]
        plans, steady = listing.plans, listing.steady()
        best = plans.percentile[steady].min() if steady.any() else np.inf
        for work in np.geomspace(1e4, 1e9, 6):
            for aim in (Aim.CHEAPEST, Aim.ANY):
                options = SearchOptions(steady=True, work_limit=work, aim=aim)
                found = solve(advisor, encoded, None, options)
                assert found.lower_bound[0] <= best + 1e-9
                if found.has_plan[0]:
                    after = advisor.space.schema.decode(found.rows).iloc[0]
                    assert steady[line_of(plans, after[world.X.columns]).name]
        assert found.status[0] == (Status.FEASIBLE if steady.any() else Status.IMPOSSIBLE)
