"""Every stage keeps to the time limit, on a clock that only the work itself moves."""

import time
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier

import treecourse as tc
from tests.search.worlds import make_world
from treecourse.advice import neighbours
from treecourse.advice.coach.drafts import Drafts
from treecourse.models.decision import Decision
from treecourse.search import engine
from treecourse.search.engine import Engine
from treecourse.search.query import Status

TICK = 0.02
OVERRUN = 4 * TICK  # a search that is told to stop still has to wind up
rng = np.random.default_rng(0)
X = pd.DataFrame(rng.integers(0, 100, (3000, 12))).add_prefix("x")


@pytest.fixture(scope="module")
def model():
    y = X.sum(axis=1) + rng.normal(0, 40, len(X)) > 620
    return RandomForestClassifier(30, max_depth=7, random_state=0).fit(X, y)


@pytest.fixture
def ex(model):
    return tc.Explainer(model, {"default": "any"}, X, True)


@pytest.fixture
def row(ex):
    return X.iloc[np.argmin(ex.probability(X))]


@pytest.fixture
def clock(monkeypatch):
    """Each slice of the search, each block indexed and each trial of drafts takes one tick."""
    clock = SimpleNamespace(now=1.0, work=1e5)
    clock.spent = lambda: clock.now - 1.0
    advance = engine.advance

    def ticking(function):
        def call(*arguments):
            clock.now += TICK
            return function(*arguments)

        return call

    def slowly(problem, workspace, batch, work):
        clock.now += TICK * (work >= 1e3)
        return advance(problem, workspace, batch, min(work, clock.work))

    monkeypatch.setattr(time, "monotonic", lambda: clock.now)
    monkeypatch.setattr(engine, "advance", slowly)
    monkeypatch.setattr(Drafts, "work", ticking(Drafts.work))
    clock.small_blocks = lambda: (
        monkeypatch.setattr(neighbours, "_CELLS_A_BLOCK", 12 * 10),
        monkeypatch.setattr(neighbours.Neighbours, "_block", ticking(neighbours.Neighbours._block)),
    )
    return clock


def test_max_distance_stops_in_the_middle_of_the_reference(ex, model, clock):
    clock.small_blocks()
    clock.work = 1e7
    row = X.iloc[np.argmin(np.abs(ex.probability(X) - 0.45))]
    plan = ex.recourse(row, max_distance=0.05, time_limit=2)
    assert clock.spent() <= 2 + OVERRUN
    assert plan.status == "feasible" and plan.lower_bound < plan.cost
    assert plan.distance <= 0.05 + 1e-9 and model.predict(plan.row.to_frame().T)[0]


def test_part_of_the_reference_proves_nothing(model, clock):
    clock.small_blocks()
    clock.work = 1e7
    ex = tc.Explainer(model, {"default": "any", "features": {"x0": "fixed"}}, X, True)
    unlike_all = dict(X.iloc[np.argmin(np.abs(ex.probability(X) - 0.4))]) | {"x0": -1}
    assert ex.recourse(unlike_all, time_limit=1, max_distance=0.001).status == "unknown"
    assert clock.spent() <= 1 + OVERRUN
    assert ex.recourse(unlike_all, time_limit=None, max_distance=0.001).status == "impossible"


def test_alternatives_share_one_limit(ex, row, clock):
    plans = ex.alternatives(row, k=6, time_limit=2)
    assert clock.spent() <= 2 + OVERRUN
    assert [plan.status for plan in plans] == ["feasible", "unknown"]


def test_a_tradeoff_shares_one_limit(ex, clock):
    row = X.iloc[np.argmin(np.abs(ex.probability(X) - 0.45))]
    table = ex.realism_tradeoff(row, [0.1, 0.08, 0.06, 0.04, 0.02], time_limit=3)
    assert clock.spent() <= 3 + OVERRUN
    assert set(table.status[1:]) <= {"feasible", "unknown"}


def test_why_not_leaves_undecided_what_it_has_no_time_for(model, row, clock):
    features = {name: {"change": "increase", "max_change": 5} for name in X}
    ex = tc.Explainer(model, {"features": features}, X, True)
    plan = ex.recourse(row, time_limit=0.3)
    began, why = clock.now, plan.why_not
    assert clock.now - began <= 0.3 + OVERRUN
    assert why.undecided and "No single limit" not in str(why)
    assert not ex.recourse(row, time_limit=None).why_not.undecided


def test_a_hard_limit_does_not_take_the_time_of_the_others(model, row, clock, monkeypatch):
    def endless_without_a_budget(self, rows, query, **options):
        found = solve(self, rows, query, **options)
        if query.budget is None:
            clock.now = min(clock.now + query.time_limit, query.deadline)
            found.status[:] = Status.UNKNOWN
        return found

    solve = Engine.solve
    monkeypatch.setattr(Engine, "solve", endless_without_a_budget)
    ex = tc.Explainer(model, {"default": "increase"}, X, True)
    why = ex.recourse(row, budget=0.01, time_limit=2).why_not
    assert [limit.key for limit in why.undecided] == ["budget"]


def test_a_retry_gets_only_the_time_that_is_left(ex, row, clock, monkeypatch):
    monkeypatch.setattr(Decision, "live_accepts", lambda _, frame: np.zeros(len(frame), bool))
    with pytest.warns(tc.TreecourseWarning):
        assert ex.recourse(row, time_limit=2).status == "unknown"
    assert clock.spent() <= 2 + OVERRUN


@pytest.mark.parametrize("method", ["coach", "coach-arbitrary"])
def test_copying_stops_pruning_when_time_is_up(ex, model, row, clock, method):
    plan = ex.recourse(row, method=method, time_limit=0.05)
    assert clock.spent() <= 0.05 + TICK
    assert plan.status == "feasible" and model.predict(plan.row.to_frame().T)[0]


def test_an_audit_keeps_to_the_limit_for_its_people_and_again_for_their_limits(model, clock):
    features = {name: {"change": "increase", "max_change": 5} for name in X}
    ex = tc.Explainer(model, {"features": features}, X, True)
    people = X.iloc[np.argsort(ex.probability(X))[:2]]
    audit = ex.audit(people, time_limit=0.1, n_jobs=1, progress=False)
    assert clock.spent() <= 2 * (2 * 0.1 + OVERRUN)
    assert audit.blockers.undecided.sum() > 0


@pytest.mark.parametrize("seed", range(3))
def test_the_size_of_a_block_changes_no_answer(seed, monkeypatch):
    world = make_world(seed, "histogram")

    def answers():
        ex = tc.Explainer(world.models[0], world.actions, world.X, world.desired)
        alone = [plan.distance for plan in ex.recourse_many(world.X[:30])]
        near = ex.recourse_many(world.X[:30], max_distance=0.4).to_frame()
        return alone, near.status.tolist(), near.cost.fillna(-1).round(9).tolist()

    whole = answers()
    monkeypatch.setattr(neighbours, "_CELLS_A_BLOCK", 100)
    monkeypatch.setattr(neighbours, "_MOST_CELLS_TO_INDEX_FOR_ONE_ROW", 0)
    assert answers() == whole and {"optimal", "impossible"} & set(whole[1])
