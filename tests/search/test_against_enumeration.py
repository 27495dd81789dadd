import itertools
import os

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import treecourse as tc
from tests.search import enumeration
from tests.search.enumeration import COSTS, every_plan, line_of
from tests.search.worlds import PLAIN_MODELS, RULES, make_world

# Raise this to search harder for a counterexample.
EXAMPLES = int(os.environ.get("TREECOURSE_EXAMPLES", "4"))

seeds = st.integers(0, 10**6)
kinds = st.sampled_from(PLAIN_MODELS)
some_rules = st.sets(st.sampled_from(RULES), max_size=3)
few = settings(max_examples=EXAMPLES, phases=[Phase.generate])  # a smaller seed is no simpler
more = settings(few, max_examples=3 * EXAMPLES)


def explainer_for(world):
    model = world.models[0] if len(world.models) == 1 else world.models
    return tc.Explainer(model, world.actions, world.X, world.desired, world.threshold)


def rejected_rows(world, count):
    rejected = world.X[~enumeration.accepted(world, world.X)]
    return [row for _, row in rejected.head(count).astype(object).iterrows()]


def assert_cheapest(plan, plans, allowed, cost):
    """`allowed` marks the listed plans that answer the question."""
    if not allowed.any():
        assert (plan.status, plan.row, plan.cost) == ("impossible", None, None)
        return
    best = plans[cost][allowed].min()
    assert plan.status == "optimal"
    assert plan.cost == plan.lower_bound == pytest.approx(best, abs=1e-9)
    line = line_of(plans, plan.row)
    assert allowed[line.name]
    assert line[cost] == pytest.approx(best, abs=1e-9)
    assert plan.n_changes == line["count"]
    if cost in ("max-percentile", "changes"):
        ties = allowed & (plans[cost] <= best + 1e-9)
        assert line.percentile == pytest.approx(plans.percentile[ties].min(), abs=1e-9)
    for other in plans[allowed & (plans["count"] == line["count"] - 1)].itertuples():
        kept = [name for name, value in other.row.items() if str(value) == str(line.row[name])]
        untouched = [name for name in line.row if name not in kept and name != "ratio"]
        before = plans.row[0]
        assert not all(str(other.row[n]) == str(before[n]) for n in untouched), "a needless step"


def check_every_cost(world, seed):
    ex, rng = explainer_for(world), np.random.default_rng(seed)
    for row in rejected_rows(world, 3):
        plans = every_plan(world, row)
        for cost in COSTS:
            assert_cheapest(ex.recourse(row, cost=cost), plans, plans.accepted, cost)
            budget = float(rng.choice(plans[cost]))  # exactly what some plan costs
            most = int(rng.integers(1, 4))
            allowed = plans.accepted & (plans[cost] <= budget + 1e-12) & (plans["count"] <= most)
            plan = ex.recourse(row, cost=cost, budget=budget, max_changes=most)
            assert_cheapest(plan, plans, allowed, cost)


@pytest.mark.parametrize("kind", PLAIN_MODELS)
@few
@given(seed=seeds)
def test_every_library_and_cost(kind, seed):
    check_every_cost(make_world(seed, kind), seed)


@pytest.mark.parametrize("rule", RULES)
@few
@given(seed=seeds, kind=kinds)
def test_each_kind_of_rule(rule, seed, kind):
    check_every_cost(make_world(seed, "xgboost" if rule == "transitions" else kind, [rule]), seed)


@more
@given(seed=seeds, kind=kinds, rules=some_rules)
def test_rules_together(seed, kind, rules):
    check_every_cost(make_world(seed, kind, {*rules, "derived"}), seed)


@more
@given(seed=seeds, kind=kinds, rules=some_rules)
def test_every_key_on_derived_features_clocks_and_dummies(seed, kind, rules):
    check_every_cost(make_world(seed, kind, {*rules, "keys"}), seed)


@more
@given(seed=seeds, kind=kinds, rules=some_rules)
def test_several_models_must_all_accept(seed, kind, rules):
    world = make_world(seed, kind, rules)
    world.fit(seed + 1)
    world.fit(seed + 2)
    check_every_cost(world, seed)


@more
@given(seed=seeds, kind=kinds, rules=some_rules, cost=st.sampled_from(COSTS))
def test_margin(seed, kind, rules, cost):
    world = make_world(seed, kind, rules)
    ex, margin = explainer_for(world), 0.1372
    for row in rejected_rows(world, 3):
        plans = every_plan(world, row)
        clear = enumeration.probability(world, list(plans.row)) >= (world.threshold or 0.5) + margin
        plan = ex.recourse(row, cost=cost, margin=margin)
        assert_cheapest(plan, plans, plans.accepted & clear, cost)


@more
@given(seed=seeds, kind=kinds, rules=some_rules, cost=st.sampled_from(COSTS))
def test_realism_limit(seed, kind, rules, cost):
    world = make_world(seed, kind, rules)
    if "grade" in world.actions["features"]:
        world.actions["features"]["grade"].pop("max_change", None)
    ex = explainer_for(world)
    for row in rejected_rows(world, 2):
        plans = every_plan(world, row)
        distance = enumeration.distance(world, list(plans.row))
        for limit in np.quantile(distance[np.isfinite(distance)].tolist() or [1], [0.05, 0.5]):
            plan = ex.recourse(row, cost=cost, max_distance=limit)
            assert_cheapest(plan, plans, plans.accepted & (distance <= limit + 1e-12), cost)
            if plan.has_plan:
                assert plan.distance == pytest.approx(distance[line_of(plans, plan.row).name])


@more
@given(seed=seeds, kind=kinds, rules=some_rules, cost=st.sampled_from(COSTS))
def test_alternatives(seed, kind, rules, cost):
    world = make_world(seed, kind, rules)
    ex = explainer_for(world)
    for row in rejected_rows(world, 3):
        plans = every_plan(world, row)
        cheapest = plans[plans.accepted].groupby("moves", sort=False)[cost].min().to_dict()
        found = ex.alternatives(row, k=3, cost=cost)
        if not cheapest:
            assert [plan.status for plan in found] == ["impossible"]
            continue
        assert {plan.status for plan in found} == {"optimal"}
        sets = [line_of(plans, plan.row).moves for plan in found]
        assert [plan.cost for plan in found] == pytest.approx([cheapest[one] for one in sets])
        assert found[0].cost == pytest.approx(min(cheapest.values()))
        assert not any(a <= b for a, b in itertools.permutations(sets, 2))
        for moves, price in cheapest.items():
            is_related = any(moves <= one or one <= moves for one in sets)
            has_cheaper_part = any(m < moves and p <= price + 1e-9 for m, p in cheapest.items())
            is_too_dear = len(found) == 3 and price >= found[2].cost - 1e-9
            assert is_related or has_cheaper_part or is_too_dear


@pytest.mark.parametrize("rule", ["linear", "when", "derived", "outliers", "keys"])
@few
@given(seed=seeds, kind=kinds, rules=some_rules)
def test_safe_ranges_hold_together_between_steps_and_under_rules(rule, seed, kind, rules):
    world = make_world(seed, kind, {rule, *rules})
    ex, rng = explainer_for(world), np.random.default_rng(seed)
    for row in rejected_rows(world, 6):
        plan = ex.recourse(row)
        if not plan.has_plan:
            continue
        numeric = {"cards", "debt", "income"} & set(plan.changes)
        assert set(plan.safe_ranges) == numeric | ({"time"} if plan.wait_months else set())
        tried = []
        for _ in range(200):
            after = dict(plan.row)
            for name, (low, high) in plan.safe_ranges.items():
                value = rng.choice([low, high, rng.uniform(low, high)], p=[0.2, 0.2, 0.6])
                assert low <= (plan.wait_months if name == "time" else plan.row[name]) <= high
                if name == "time":
                    time = world.actions["time"] | {"max_months": round(value)}
                    after |= {clock: row[clock] for clock in ("months", "age")}
                    after |= [({}, 0), *enumeration.waits(world, row, time)][-1][0]
                else:
                    after[name] = value
            tried.append(enumeration.recomputed(world, row, after))
        assert enumeration.accepted(world, tried).all()
        assert all(enumeration.keeps_to_rules(world, row, after) for after in tried)


@more
@given(seed=seeds, kind=kinds, rules=some_rules)
def test_a_no_gives_the_best_probability_and_the_blocking_limits(seed, kind, rules):
    world = make_world(seed, kind, rules)
    ex, options = explainer_for(world), {"budget": 0.3, "max_changes": 2}

    def has_way(plans, budget=0.3, max_changes=2):
        return (plans.percentile <= budget + 1e-12) & (plans["count"] <= max_changes)

    stuck = [
        r for r in rejected_rows(world, 12) if ex.recourse(r, **options).status == "impossible"
    ]
    for row in stuck[:2]:
        plans, why = every_plan(world, row), ex.recourse(row, **options).why_not
        best = enumeration.probability(world, list(plans.row[has_way(plans)])).max()
        assert why.is_best_proved
        assert why.best_probability == pytest.approx(best, abs=1e-6)
        assert not why.undecided
        blocking = {(limit.subject, limit.key) for limit in why.blocking}
        for key in options:
            opens = (has_way(plans, **{key: np.inf}) & plans.accepted).any()
            assert (("plan", key) in blocking) == opens
        for name in ("cards", "debt", "income"):
            spec = world.actions["features"][name]
            keys = ["change"] if spec["change"] == "fixed" else ["change", "max_change", "allowed"]
            keys += ["min_change"] * (spec["change"] != "fixed")
            for key in set(keys) & set(spec):
                lifted = {k: v for k, v in spec.items() if k != key}
                world.actions["features"][name] = {"change": "any"} | lifted
                wider = every_plan(world, row)
                world.actions["features"][name] = spec
                assert ((name, key) in blocking) == (has_way(wider) & wider.accepted).any()
