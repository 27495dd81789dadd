"""The bound itself, with the kernel run as plain Python so that its helpers can be watched."""

import itertools
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import treecourse as tc
from tests.search.support import tree_for
from treecourse.forest import Forest, Tally
from treecourse.search import engine
from treecourse.search.engine import Engine
from treecourse.search.kernel import bound, nodes, voting
from treecourse.search.query import Aim, Query, Status
from treecourse.trees import LEAF, make_trees


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    for name, module in list(sys.modules.items()):
        if name.startswith(("treecourse.search.", "treecourse.trees")):
            for key, value in list(vars(module).items()):
                if hasattr(value, "py_func"):
                    monkeypatch.setattr(module, key, value.py_func)
    with np.errstate(all="ignore"):
        yield


def space_of(names, n_values):
    X = pd.DataFrame(itertools.product(range(n_values), repeat=len(names)), columns=list(names))
    return tc.Explainer(tree_for(X, X.a > 0), {"default": "any"}, X, True)._advisor.space


def forest_of(trees, cutoff):
    """A tree is a leaf's value, or (column, cuts, left, right)."""
    column, left, right, cuts, value = [], [], [], [], []

    def add(tree):
        node, is_leaf = len(column), not isinstance(tree, tuple)
        column.append(LEAF if is_leaf else tree[0])
        cuts.append([] if is_leaf else tree[1])
        value.append(float(tree) if is_leaf else 0.0)
        left.append(node)
        right.append(node)
        if not is_leaf:
            left[node], right[node] = add(tree[2]), add(tree[3])
        return node

    start = [*map(add, trees), len(column)]
    cut_start, value = np.cumsum([0, *map(len, cuts)]), np.array(value)
    flat = make_trees(start, column, left, right, [0] * len(left), cut_start, np.concatenate(cuts))
    return Forest(flat, value, 0.0, cutoff, Tally(value, 0.0, cutoff))


def random_tree(rng, depth):
    if depth == 0:
        return rng.normal()
    cuts = np.sort(rng.choice(4, rng.integers(1, 3), replace=False)) + 0.5
    return (rng.integers(3), cuts, random_tree(rng, depth - 1), random_tree(rng, depth - 1))


def best_by_brute_force(forest, state, stacks, depth):
    """The highest score among the plans of a node that keep within its limits."""
    options, first = stacks.options[stacks.frames[depth - 1].options :], stacks.first_option[depth]
    plans = options[np.array(list(itertools.product(*map(range, first, first[1:]))))]
    fits = plans["alive"].all(axis=1) & (plans["effort"].sum(axis=1) <= state.effort_sum)
    fits &= plans["count"].sum(axis=1) <= state.count_sum
    return forest.score(plans["value"][fits]).max(initial=-np.inf)


@pytest.mark.parametrize("seed", range(12))
def test_no_tolls_or_prices_put_the_bound_below_the_true_best(seed, monkeypatch):
    rng, size = np.random.default_rng(seed), [0.01, 0.3, 2][seed % 3]
    forests = [forest_of([random_tree(rng, 3) for _ in range(4)], 0.0) for _ in range(1 + seed % 2)]
    narrow, sweep, checked = nodes.narrow, nodes.sweep, []

    def narrow_with_random_tolls(state, domains, stacks, scratch, depth):
        """The child inherits whatever tolls and prices its parent has."""
        for _ in range(4):
            tolls = stacks.segments["toll"][: stacks.frames[depth].segments]
            tolls[:] = size * rng.normal(size=len(tolls))
            for price in ("effort_price", "count_price"):
                stacks.terms[price][depth] = size * rng.exponential(size=len(forests))
            narrow(state, domains, stacks, scratch, depth)
            person = workspaces[-1].person
            for goal, forest in enumerate(forests):
                gap = bound.gap_of(state, person, stacks, scratch, depth + 1, goal, 0.0)
                best = best_by_brute_force(forest, state, stacks, depth + 1)
                assert gap >= best - 1e-9
                checked.append(best)

    def checked_sweep(state, person, stacks, scratch, depth, goal, magnitude, need, most_fall):
        best = best_by_brute_force(forests[goal], state, stacks, depth) - need
        gap = sweep(state, person, stacks, scratch, depth, goal, magnitude, need, most_fall)
        assert best < 1e-9 or gap >= best - 1e-9
        return gap

    def noted_advance(problem, workspace, *rest):
        workspaces.append(workspace)
        return advance(problem, workspace, *rest)

    advance, workspaces = engine.advance, []
    monkeypatch.setattr(engine, "advance", noted_advance)
    monkeypatch.setattr(nodes, "narrow", narrow_with_random_tolls)
    monkeypatch.setattr(nodes, "sweep", checked_sweep)
    query = Query(
        Aim.HIGHEST, budget=rng.uniform(0.5, 1.5), max_changes=2 + seed % 2, time_limit=None
    )
    row = rng.integers(5, size=(1, 3)).astype(float)
    found = Engine(space_of("abc", 5), forests).solve(row, query)
    assert found.status[0] == Status.OPTIMAL
    assert np.isfinite(checked).any()


def guide_tables():
    text = (Path(bound.__file__).parent / "README.md").read_text("utf-8")
    rows = re.findall(r"^\| ([^|]+) \|((?: [-\d.]+ \|)+)$", text, re.MULTILINE)
    return {name: [float(cell) for cell in cells.split("|")[:-1]] for name, cells in rows}


def solve_example(need):
    trees = [(0, [0.5], 0, (1, [0.5], 0, 3)), (0, [0.5], (1, [0.5], 0, 2), 0)]
    search = Engine(space_of("ab", 2), [forest_of(trees, need)])
    return search.solve(np.zeros((1, 2)), Query(Aim.ANY, time_limit=None))


def test_the_guide_gives_the_kernels_own_numbers(monkeypatch):
    update, seen = bound._update_tolls, {}

    def watched(state, domain, stacks, scratch, depth, goal, variable, gap, magnitude):
        terms = stacks.terms[depth, goal]

        def nets(gap):
            collected, aside = scratch.gain_with_tolls[0], terms.settled + terms.tree_nets
            return [aside, collected[:2].max(), collected[2:4].max(), gap + 1.5]

        before = nets(gap)
        result = update(state, domain, stacks, scratch, depth, goal, variable, gap, magnitude)
        if not seen:
            seen.update({"With no tolls": before, "After updating `a`": nets(result[0])})
            seen["Gap of the option"] = scratch.option_gap[0, :2].tolist()
            seen["Collected by `a`"] = scratch.gain_with_tolls[0, :2].tolist()
            segments = stacks.segments[stacks.frames[depth - 1].segments :][:4]  # those of `a`
            for tree in range(2):
                own = segments["tree"] == tree
                seen[f"Best net of tree {tree + 1}"] = scratch.segment_best[:4][own].tolist()
                seen[f"Toll of tree {tree + 1}"] = segments["toll"][own].tolist()
        return result

    monkeypatch.setattr(bound, "_update_tolls", watched)
    assert solve_example(1.5).has_plan[0]
    assert guide_tables() == {name: pytest.approx(row, abs=1e-4) for name, row in seen.items()}


def test_the_guides_higher_cutoffs_need_no_split(monkeypatch):
    monkeypatch.setattr(voting, "set_split", lambda *_: pytest.fail("the node was split"))
    assert solve_example(2.5).rows.tolist() == [[1, 1]]
    assert solve_example(4).status[0] == Status.IMPOSSIBLE
