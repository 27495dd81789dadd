"""A search that goes wrong is caught by the checker on every path, and is called our bug."""

import numpy as np
import pytest

import treecourse as tc
from tests.search.support import GRID, tree_for
from treecourse.search.engine import Engine

MODEL = tree_for(GRID, GRID.a >= 8)
ACTIONS = {"default": "fixed", "features": {"a": {"change": "increase", "max_change": 2}}}
STUCK = GRID[GRID.a == 5]


@pytest.fixture
def ex(monkeypatch):
    """An explainer whose search overlooks `max_change`."""
    windows = Engine.windows

    def too_wide(engine, rows):
        return windows(engine, rows)._replace(high=np.full(rows.shape, 10.0))

    monkeypatch.setattr(Engine, "windows", too_wide)
    return tc.Explainer(MODEL, ACTIONS, GRID, True)


@pytest.mark.parametrize(
    "count_plans",
    [
        lambda ex: ex.recourse(STUCK.iloc[0]).has_plan,
        lambda ex: ex.recourse(STUCK.iloc[0], max_distance=0.5).has_plan,
        lambda ex: sum(plan.status != "unknown" for plan in ex.recourse_many(STUCK)),
        lambda ex: sum(plan.has_plan for plan in ex.alternatives(STUCK.iloc[0])),
        lambda ex: ex.audit(STUCK, decide_only=True).summary["with_recourse"],
        lambda _: (
            tc.evaluate(MODEL, STUCK, reference=GRID, actions=ACTIONS, desired=True).with_recourse
        ),
    ],
    ids=["one", "near", "many", "alternatives", "audit", "evaluate"],
)
def test_an_illegal_plan_is_withheld(ex, count_plans):
    with pytest.warns(tc.TreecourseWarning, match="bug in treecourse.*'a' changes by") as seen:
        assert count_plans(ex) == 0
    assert not any("rounding" in str(warning.message) for warning in seen)
