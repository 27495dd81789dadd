"""What `why_not` says of each limit, against an explainer built anew without that limit."""

import copy
import gc
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import treecourse as tc
from tests.search.worlds import make_world
from treecourse.advice import blockers
from treecourse.advice.options import SearchOptions
from treecourse.search.layout import Layout
from treecourse.search.query import Status


def without(world, options, limit):
    """The actions and options with one limit taken out by hand."""
    actions, options = copy.deepcopy(world.actions), dict(options)
    features = actions["features"]
    group = next((r for r in actions["rules"] if limit.subject == " / ".join(members(r))), None)
    if limit.subject == "plan":
        del options[limit.key]
    elif limit.key == "require":
        actions["rules"] = [rule for rule in actions["rules"] if words(rule) != limit.subject]
    elif limit.key == "max_months":
        actions["time"]["max_months"] = 120
    elif group and limit.key == "transitions":
        del group["transitions"]
    elif limit.key == "change":
        for name in members(group) if group else [limit.subject]:
            features[name] = features.get(name, {}) | {"change": "any"}
    elif limit.key == "step":
        features[limit.subject]["step"] = float(re.search(r"steps of (\S+)", limit.text)[1])
    elif limit.key == "fillable":
        features[limit.subject]["fillable"] = True
    else:
        del features[limit.subject][limit.key]
    return actions, options


def members(rule):
    return rule.get("one_hot") or rule.get("thermometer") or []


def words(rule):
    return rule.get("require", "") + (f" when {rule['when']}" if "when" in rule else "")


RULES = [
    ("linear", "derived"),
    ("when", "transitions"),
    ("time", "stairs", "derived"),
    ("linear", "time", "transitions"),
]
OPTIONS = [
    {"budget": 0.3, "max_changes": 2},
    {"cost": "mad", "budget": 1.0, "margin": 0.05},
    {"cost": "max-percentile", "budget": 0.25, "max_distance": 0.45},
]


@pytest.mark.parametrize("seed", range(12))
def test_each_verdict_is_that_of_an_explainer_without_the_limit(seed):
    world = make_world(seed, ("lightgbm", "forest", "histogram")[seed // 4], RULES[seed % 4])
    if "time" in world.actions:
        world.actions["features"]["months"] = {"max": 12}
    for rule in world.actions["rules"]:
        if "one_hot" in rule and seed % 2:
            rule["transitions"] = {"home_rent": ["home_own"]}

    def explainer(actions):
        model = world.models[0]
        return tc.Explainer(model, actions, world.X, world.desired, threshold=world.threshold)

    ex, options = explainer(world.actions), OPTIONS[seed % 3]
    people = world.X[:50]
    stuck = people[[plan.status == "impossible" for plan in ex.recourse_many(people, **options)]]
    stuck = stuck[:8]
    rows, _ = ex.schema.encode(stuck)
    statuses = blockers.lift_each(ex._advisor, rows, SearchOptions(**options), np.inf)
    assert len(stuck) and len(statuses) > 5
    for limit, status in statuses.items():
        actions, asked = without(world, options, limit)
        plans = explainer(actions).recourse_many(stuck, **asked)
        expected = [Status.FEASIBLE if plan.has_plan else Status.IMPOSSIBLE for plan in plans]
        assert status.tolist() == expected, limit


def test_large_lifted_engines_are_held_one_at_a_time_and_lay_out_one_move(monkeypatch):
    monkeypatch.setattr(blockers, "_MOST_KEPT", 0)
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 50, (400, 30))).add_prefix("x")
    model = DecisionTreeClassifier(random_state=0).fit(X, rng.random(400) < 0.2)
    limited = {f"x{i}": {"change": "increase", "max_change": 1} for i in range(15)}
    ex = tc.Explainer(model, {"default": "fixed", "features": limited}, X, True)
    plan = next(plan for plan in ex.recourse_many(X) if plan.status == "impossible")
    laid_out, alive, cells = [], set(), Layout._cells

    class Counted:
        def __init__(self):
            alive.add(id(self))

        def __del__(self):
            alive.remove(id(self))

    def counting(self, *arguments):
        self.counted = Counted()
        laid_out.append(len(alive))
        return cells(self, *arguments)

    monkeypatch.setattr(Layout, "_cells", counting)
    gc.disable()
    try:
        assert plan.why_not.blocking
    finally:
        gc.enable()
    assert 10 < len(laid_out) <= 15  # one for each fixed feature that a tree reads
    assert max(laid_out) == 1 and not alive

    monkeypatch.setattr(blockers, "_MOST_KEPT", 10**6)  # small ones serve the next person too
    row, once = (
        X[[one.status == "impossible" for one in ex.recourse_many(X)]].iloc[0],
        len(laid_out),
    )
    for _ in range(2):
        assert ex.recourse(row).why_not.blocking == plan.why_not.blocking
    assert len(laid_out) == 2 * once
