"""Searches too large to enumerate: limits, threads, room, and a second opinion from a solver."""

import _thread
import signal
import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse
from sklearn.datasets import make_classification
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier

import treecourse as tc
from treecourse.search import allocation, engine
from treecourse.search.kernel import workspace
from treecourse.search.query import Query, Status


@pytest.fixture(scope="module")
def table():
    X, y = make_classification(1500, 14, n_informative=10, flip_y=0.15, random_state=1)
    return pd.DataFrame((3 * X).round()).add_prefix("x"), y


@pytest.fixture(scope="module")
def forest(table):
    return RandomForestClassifier(60, max_depth=14, random_state=0).fit(*table)


@pytest.fixture(scope="module")
def booster(table):
    return GradientBoostingClassifier(n_estimators=40, max_depth=4, random_state=0).fit(*table)


def explain(model, table, threshold=None):
    ex = tc.Explainer(model, {"default": "any"}, table[0], desired=1, threshold=threshold)
    return ex, table[0][~ex.accepts(table[0])]


def cheapest_by_integer_program(model, X, row, margin):
    """One binary per value of each feature, one per leaf, and the "mad" cost."""
    values = [np.arange(X[name].min(), X[name].max() + 1) for name in X]
    first = np.cumsum([0, *map(len, values)])
    deviation = (X - X.median()).abs().median()
    costs = [abs(v - row[name]) / deviation[name] for name, v in zip(X, values, strict=True)]
    trees = [estimator.tree_ for estimator in model.estimators_[:, 0]]
    root = first[-1] + np.cumsum([0, *(tree.node_count for tree in trees)])
    lines = [(dict.fromkeys(range(a, b), 1), 1, 1) for a, b in zip(first, first[1:], strict=False)]  # noqa: RUF007
    score = {}
    for tree, base in zip(trees, root, strict=False):
        lines.append(({base: 1}, 1, 1))
        for node, feature in enumerate(tree.feature):
            if feature < 0:
                score[base + node] = model.learning_rate * tree.value[node, 0, 0]
                continue
            left, right = base + tree.children_left[node], base + tree.children_right[node]
            lines.append(({base + node: 1, left: -1, right: -1}, 0, 0))
            is_left = values[feature] <= tree.threshold[node]
            for child, side in ((left, is_left), (right, ~is_left)):
                allowing = dict.fromkeys(first[feature] + np.flatnonzero(side), 1)
                lines.append((allowing | {child: -1}, 0, np.inf))
    prior = model.init_.class_prior_
    lines.append((score, margin - np.log(prior[1] / prior[0]), np.inf))
    matrix = sparse.lil_array((len(lines), root[-1]))
    for number, (terms, _, _) in enumerate(lines):
        matrix[number, list(terms)] = list(terms.values())
    return optimize.milp(
        np.pad(np.concatenate(costs), (0, root[-1] - first[-1])),
        integrality=np.arange(root[-1]) < first[-1],
        bounds=(0, 1),
        constraints=(matrix, [line[1] for line in lines], [line[2] for line in lines]),
        options={"mip_rel_gap": 0},
    ).fun


def test_costs_match_an_integer_program(booster, table):
    ex, rows = explain(booster, table, threshold=0.9)
    for _, row in rows.head(3).iterrows():
        plan = ex.recourse(row, cost="mad")
        assert plan.status == "optimal"
        expected = cheapest_by_integer_program(booster, table[0], row, np.log(9))
        assert plan.cost == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("cost", ["mad", "max-percentile", "changes"])
def test_threads_and_single_calls_give_the_same_plans(booster, table, cost):
    ex, rows = explain(booster, table)
    one, three = (ex.recourse_many(rows[:60], cost, n_jobs=n).to_frame() for n in (1, 3))
    pd.testing.assert_frame_equal(one, three, check_exact=True)
    alone = ["; ".join(ex.recourse(row, cost).steps) for _, row in rows[:60][::-7].iterrows()]
    assert alone == one.plan[::-7].tolist()


def test_a_stopped_search_claims_no_proof_and_brackets_the_optimum(forest, table):
    ex, rows = explain(forest, table, threshold=0.7)
    search, encoded = ex._advisor.engine(), rows.to_numpy()[:4]
    query = Query(cost="mad", time_limit=None)
    best = search.solve(encoded, query)
    assert (best.status == Status.OPTIMAL).all()
    seen = set()
    for share in (0.001, 0.05, 0.3, 0.6):
        for row, cost, work in zip(encoded, best.cost, best.work, strict=True):
            found = search.solve(row[None], replace(query, work_limit=share * work))
            seen.add(found.status[0])
            assert found.lower_bound[0] <= cost
            if found.has_plan[0]:
                assert found.cost[0] >= cost - 1e-12
                assert ex.accepts(found.rows)[0]
    assert seen == {Status.UNKNOWN, Status.FEASIBLE}


@pytest.mark.parametrize(
    "query",
    [
        Query(cost="mad", work_limit=2e5),
        Query(cost="max-percentile", work_limit=2e5),
        Query(cost="max-percentile", break_ties=False),
    ],
    ids=["stopped", "stopped with ties", "ties left"],
)
def test_a_plan_with_no_least_sum_still_has_no_needless_step(booster, table, query):
    ex, rows = explain(booster, table, threshold=0.8)
    before = rows.to_numpy()[:60]
    found = ex._advisor.engine().solve(before, query)
    assert (found.status == Status.FEASIBLE).any() == query.break_ties
    planned, column = np.nonzero(found.rows != before)
    undone = found.rows[planned]
    undone[np.arange(len(planned)), column] = before[planned, column]
    assert len(undone) > 20
    assert not ex.accepts(undone).any()


def test_the_time_limit_stops_a_hard_row_and_the_batch_goes_on(forest, table):
    ex, rows = explain(forest, table, threshold=0.97)
    plans = ex.recourse_many(rows[:3], "mad", time_limit=1e-4)
    assert {plan.status for plan in plans} <= {"unknown", "feasible"}
    assert len(plans) == 3


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_a_batch_and_leaves_the_explainer_usable(forest, table, n_jobs, monkeypatch):
    ex, rows = explain(forest, table, threshold=0.97)
    calls, advance = [], engine.advance

    def interrupting(*arguments):
        calls.append(None)
        if len(calls) == 5:
            _thread.interrupt_main()
        return advance(*arguments)

    threads = threading.active_count()
    # A shell's background job ignores Ctrl-C, and this search would then never end.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(engine, "advance", interrupting)
        ex.recourse_many(rows[:40], "mad", time_limit=None, n_jobs=n_jobs)
    signal.signal(signal.SIGINT, previous)
    assert len(calls) < 200
    assert threading.active_count() <= threads
    assert ex.recourse(rows.iloc[0], budget=0.01).status == "impossible"


def cramped(problem):
    roomy = allocation.make_workspace(problem)
    stacks = {name: stack[:3].copy() for name, stack in roomy.stacks._asdict().items()}
    size = len(roomy.scratch.child_options)
    stacks |= {name: getattr(roomy.stacks, name)[:size].copy() for name in ("options", "gain")}
    n_runs = len(roomy.person.domains) + 1
    walk = {name: getattr(roomy.scratch, name)[:n_runs].copy() for name in allocation._BY_WALK}
    by_root = [name for names in allocation._BY_ROOT.values() for name in names]
    short = {name: getattr(roomy.scratch, name)[:3].copy() for name in by_root} | walk
    return roomy._replace(
        stacks=workspace.Stacks(**stacks), scratch=roomy.scratch._replace(**short)
    )


def test_running_out_of_room_changes_no_answer(forest, table, monkeypatch):
    ex, rows = explain(forest, table)
    expected = ex.recourse_many(rows[:5], n_jobs=1).to_frame()
    monkeypatch.setattr(engine, "make_workspace", cramped)
    found = explain(forest, table)[0].recourse_many(rows[:5], n_jobs=1).to_frame()
    pd.testing.assert_frame_equal(found, expected)

    monkeypatch.setattr(allocation, "MAX_STACK_BYTES", 0)
    assert explain(forest, table)[0].recourse(rows.iloc[0]).status == "unknown"


def test_memory_that_runs_out_midway_proves_nothing(booster, table, monkeypatch):
    ex, rows = explain(booster, table, threshold=0.8)
    search, before, query = ex._advisor.engine(), rows.to_numpy()[:20], Query(cost="mad")
    best, seen = search.solve(before, query), set()
    monkeypatch.setattr(engine, "make_workspace", cramped)
    for limit in np.geomspace(1e4, 3e6, 8):
        monkeypatch.setattr(allocation, "MAX_STACK_BYTES", limit)
        search._idle.clear()
        found = search.solve(before, query)
        is_proved = found.status == Status.OPTIMAL
        assert found.cost[is_proved] == pytest.approx(best.cost[is_proved])
        assert (found.lower_bound <= best.cost + 1e-9).all()
        seen.update(found.status.tolist())
    assert seen == {Status.UNKNOWN, Status.FEASIBLE, Status.OPTIMAL}


def littered(problem):
    """With noise wherever an earlier search may have written."""
    used, rng = allocation.make_workspace(problem), np.random.default_rng(0)
    tables = used.person._asdict() | used.stacks._asdict() | used.scratch._asdict()
    tables |= {name: tables[name][2:] for name in ("frames", "terms")}
    del tables["log2"]
    for table in tables.values():
        for cells in [table[name] for name in table.dtype.names or ()] or [table]:
            noise = [-np.inf, -5, 0, 3, np.inf] if cells.dtype == float else [0, 1, 2]
            cells[:] = rng.choice(noise, cells.shape)
    return used


@pytest.mark.parametrize("cost", ["mad", "max-percentile"])
def test_what_a_workspace_held_before_changes_no_answer(booster, table, cost, monkeypatch):
    ex, rows = explain(booster, table)
    before, query = rows.to_numpy()[:20], Query(cost=cost)
    expected = ex._advisor.engine().solve(before, query)
    monkeypatch.setattr(engine, "make_workspace", littered)
    found = explain(booster, table)[0]._advisor.engine().solve(before[::-1], query)
    assert expected.has_plan.all()
    np.testing.assert_equal(tuple(found.take(slice(None, None, -1))), tuple(expected))


def test_the_kernel_is_compiled_for_one_set_of_types(booster, table):
    ex, rows = explain(booster, table)
    frozen = np.asfortranarray(rows[:3].to_numpy(np.float32))
    frozen.flags.writeable = False
    ex.recourse_many(frozen)
    ex.alternatives(rows.iloc[0])[0].describe()
    assert len(engine.advance.signatures) == 1
