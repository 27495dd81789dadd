import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.stats import gaussian_kde

import treecourse as tc
from treecourse.actions.checker import is_legal
from treecourse.actions.reach import reach_of
from treecourse.learn.inputs import action_space
from treecourse.tables.schema import describe_column


def space_of(X, actions, percentiles="empirical"):
    return action_space(actions, [describe_column(*one) for one in X.items()], X, percentiles)


def listed(reach, rows, index):
    """The points of one row's reach."""
    parts = []
    for span in reach.spans:
        own = rows[index, span.column]
        values = np.arange(-3.0, 9)
        inside = (span.low[index] <= values) & (values <= span.high[index])
        inside &= span.move.grid.holds(values) & span.move.feature.is_known(values)
        if span.gap:
            inside &= (values <= span.gap[0][index]) | (span.gap[1][index] <= values)
        parts.append([([span.column], value) for value in (own, *values[inside])])
    for group in reach.groups:
        start, end = group.start[group.kind[index] :][:2]
        parts.append([(group.columns, state) for state in group.states[start:end]])
    for edits in itertools.product(*parts):
        point = rows[index].copy()
        for columns, values in edits:
            point[columns] = values
        yield point


def as_set(points):
    return {tuple(np.nan_to_num(point, nan=-99)) for point in points}


@pytest.mark.parametrize(("budget", "percentiles"), [(0.3, "empirical"), (0.45, "smoothed")])
def test_reach_is_every_legal_and_affordable_edit(small, reachable_points, budget, percentiles):
    X, _, actions = small
    space = space_of(X, actions, percentiles)
    rows = space.reference[:40]
    reach, expected = reach_of(space, rows, budget), reachable_points(space, rows, budget)
    assert not reach.thinned
    assert max(map(len, expected)) > 1
    for index, points in enumerate(expected):
        assert as_set(listed(reach, rows, index)) == as_set(points)


def test_under_rules_with_too_many_combinations_every_listed_state_is_legal(loans, demo_folder):
    space = space_of(loans[0], "actions.toml")
    rows = space.reference[:60]
    reach = reach_of(space, rows, 0.3)
    assert "debt_ratio = debt_payments / income" in reach.thinned
    for group in reach.groups:
        for row, kind in zip(rows, group.kind, strict=True):
            states = group.states[group.start[kind] : group.start[kind + 1]]
            before = np.tile(row, (len(states), 1))
            after = before.copy()
            after[:, group.columns] = states
            assert is_legal(space, before, after).all()
            assert (space.cost(before, after, "max-percentile") <= 0.3 + 1e-12).all()


def test_many_tied_moves_can_each_be_made_alone():
    X = pd.DataFrame(np.random.default_rng(0).integers(20, size=(50, 7)), columns=list("abcdefg"))
    actions = {"default": "any", "rules": [{"require": " + ".join(X) + " <= 500"}]}
    space = space_of(X, tc.Actions.from_dict(actions))
    (group,) = reach_of(space, space.reference[:1], 0.3).groups
    changed = group.states != space.reference[0]
    assert changed[changed.sum(axis=1) == 1].any(axis=0).all()


def test_smoothed_percentiles_follow_the_papers_recipe():
    values = np.random.default_rng(0).gamma(2, 30, 500).round()
    space = space_of(pd.DataFrame({"a": values}), {"default": "any"}, "smoothed")
    points = np.linspace(*np.quantile(values, [0.001, 0.999]), 100)
    total = np.cumsum(gaussian_kde(values)(points))
    at = np.arange(-5.0, 400)
    expected = np.interp(at, points, total / total[-1], left=0, right=1)
    assert space.moves[0].feature.scale.percentile(at) == pytest.approx(expected)
