"""The learner against a brute-force objective, which shares no code with it."""

import itertools

import numpy as np
import pytest

import treecourse as tc
from treecourse.learn.inputs import action_space
from treecourse.trees import LEAF, leaves_of


class Oracle:
    """Error + weight * risk of a labelling of every point that any row can reach."""

    def __init__(self, rows, points, desired, weight, recourse_weight):
        self.n = len(rows)
        self.points = np.vstack([rows, *points])
        self.owner = np.repeat(np.arange(self.n), [len(some) for some in points])
        self.desired, self.weight, self.recourse_weight = desired, weight, recourse_weight

    def risk(self, accepted):
        stranded = np.bincount(self.owner, accepted[self.n :], self.n) == 0
        return self.weight @ stranded / self.weight.sum()

    def __call__(self, accepted):
        error = self.weight @ (accepted[: self.n] != self.desired) / self.weight.sum()
        return error + self.recourse_weight * self.risk(accepted)

    def best_labels(self, accepted, inside, left):
        labellings = (
            np.where(inside, np.where(left, *labels), accepted)
            for labels in itertools.product((False, True), repeat=2)
        )
        return min(labellings, key=self)

    def cuts(self, inside, ranks):
        """Every way to part a node's training rows."""
        for column, values in enumerate(self.points.T):
            if column == 3:
                values = np.append(ranks, np.nan)[np.nan_to_num(values, nan=4).astype(int)]
            seen = np.unique(values[: self.n][~np.isnan(values[: self.n])])
            for cut, missing_left in itertools.product([*seen[:-1] + 0.5, np.inf], (False, True)):
                left = np.where(np.isnan(values), missing_left, values <= cut)
                if len(set(left[: self.n][inside[: self.n]])) == 2:
                    yield left


def goes_left(trees, node, points):
    cuts = trees.cuts[trees.cut_start[node] : trees.cut_start[node + 1]]
    values = points[:, trees.column[node]]
    below = (cuts < values[:, None]).sum(axis=1)
    return np.where(np.isnan(values), trees.missing_left[node], below % 2 == 0)


@pytest.mark.parametrize(("recourse_weight", "split_ties"), [(0, False), (0.4, False), (0.2, True)])
def test_every_split_is_the_best_one(small, reachable_points, recourse_weight, split_ties):
    X, y, actions = small
    weight, depth = np.random.default_rng(0).uniform(0.5, 2, len(X)), 4
    tree = tc.RecourseTreeClassifier(
        actions, recourse_weight=recourse_weight, max_depth=depth, split_ties=split_ties
    ).fit(X, y, weight)
    model = tree.__treecourse_model__()
    space = action_space(actions, model.columns, X, "empirical")
    points = reachable_points(space, space.reference, 0.3)
    oracle = Oracle(space.reference, points, y == 0, weight, recourse_weight)
    savings = space.features[3]
    ranks = savings.rank(np.arange(4.0))
    if savings.order is None:
        shares = [np.average(y == 0, weights=weight * (savings.reference == c)) for c in range(4)]
        ranks = np.argsort(np.argsort(shares))

    def replay(node, inside, accepted, level):
        unsplit = oracle.best_labels(accepted, inside, True)
        cuts = oracle.cuts(inside, ranks) if level < depth else ()
        best = min((oracle(oracle.best_labels(unsplit, inside, c)) for c in cuts), default=np.inf)
        if model.trees.column[node] == LEAF:
            assert best >= oracle(unsplit) - 1e-12
            assert set(unsplit[inside]) == {model.vote[node] == 0}
            return unsplit
        left = goes_left(model.trees, node, oracle.points)
        accepted = oracle.best_labels(unsplit, inside, left)
        assert oracle(accepted) == pytest.approx(best, abs=1e-12)
        assert split_ties or best < oracle(unsplit)
        children = [
            (model.trees.left[node], inside & left),
            (model.trees.right[node], inside & ~left),
        ]
        for child, part in children if accepted[inside & left].all() else children[::-1]:
            accepted = replay(child, part, accepted, level + 1)
        return accepted

    everywhere = np.ones(len(oracle.points), bool)
    accepted = replay(0, everywhere, ~everywhere, 0)
    assert tree.n_leaves_ > 2
    assert tree.training_risk_ == pytest.approx(oracle.risk(accepted))


@pytest.mark.parametrize("percentiles", ["empirical", "smoothed"])
def test_own_risk_is_what_the_exact_search_finds(small, percentiles):
    X, y, actions = small
    tree = tc.RecourseTreeClassifier(
        actions, recourse_weight=0.02, budget=0.25, percentiles=percentiles, split_ties=True
    ).fit(X, y)
    found = tc.evaluate(tree, X, reference=X)
    assert found.unknown == 0
    assert found.without_recourse > 0
    assert tree.training_risk_ == pytest.approx(1 - found.recourse_ratio)


def test_own_risk_is_exact_with_bins_narrower_or_wider_than_the_step(loans, loan_actions):
    X, y = loans[0].assign(loan_amount=loans[0].loan_amount + np.arange(1200) % 499), loans[1]
    for max_bins in (8, 2000):
        tree = tc.RecourseTreeClassifier(loan_actions, max_bins=max_bins, split_ties=True).fit(X, y)
        found = tc.evaluate(tree, X, reference=X)
        assert tree.training_risk_ == pytest.approx(1 - found.recourse_ratio)


def test_thinned_rules_are_named_and_never_flatter_the_risk(loans, demo_folder):
    X, y = loans[:2]
    with pytest.warns(tc.TreecourseWarning, match="debt_ratio = debt_payments / income"):
        tree = tc.RecourseTreeClassifier("actions.toml", recourse_weight=0).fit(X, y)
    exact = 1 - tc.evaluate(tree, X, reference=X).recourse_ratio
    assert exact - 1e-12 <= tree.training_risk_ <= exact + 0.02


@pytest.mark.parametrize("max_risk", [0, 0.04, 0.1])
def test_max_risk_is_met_with_no_needless_leaf(small, reachable_points, max_risk):
    X, y, actions = small
    weight = np.random.default_rng(1).uniform(0.5, 2, len(X))
    options = {"recourse_weight": 0, "budget": 0.2, "split_ties": True, "max_depth": 5}
    before = tc.RecourseTreeClassifier(actions, **options).fit(X, y, weight)
    after = tc.RecourseTreeClassifier(actions, max_risk=max_risk, **options).fit(X, y, weight)
    old, new = (tree.__treecourse_model__() for tree in (before, after))
    space = action_space(actions, new.columns, X, "empirical")
    points = reachable_points(space, space.reference, 0.2)
    oracle = Oracle(space.reference, points, y == 0, weight, 0)
    leaf = leaves_of(new.trees, oracle.points)[:, 0]
    accepted = new.vote[leaf] == 0

    assert before.training_risk_ > max_risk >= after.training_risk_
    assert after.training_risk_ == pytest.approx(oracle.risk(accepted))
    assert (new.vote <= old.vote).all()
    for turned in np.flatnonzero(new.vote != old.vote):
        assert oracle.risk(accepted & (leaf != turned)) > max_risk


def test_relabelling_takes_the_leaf_that_covers_most_for_its_error():
    # Nobody can move. Accepting the group at 1 adds 2 errors, and the one at 3 adds 10.
    x = np.repeat([0, 1, 2, 3], 10)[:, None]
    y = np.repeat([0, 0, 1, 0, 1], [10, 4, 6, 10, 10])
    tree = tc.RecourseTreeClassifier(
        {"default": "fixed"}, recourse_weight=0, max_risk=0.25, split_ties=True
    )
    assert tree.fit(x, y).predict([[0], [1], [2], [3]]).tolist() == [0, 0, 0, 1]


def test_rows_may_be_prepared_in_pieces(small, monkeypatch):
    X, y, actions = small
    tree = tc.RecourseTreeClassifier(actions, recourse_weight=0.4)
    whole = tree.fit(X, y).rules()
    monkeypatch.setattr("treecourse.learn.binned_rows._ROWS_AT_A_TIME", 64)
    assert tree.fit(X, y).rules() == whole
