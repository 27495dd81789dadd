"""RACT, by Kanamori, Takagi, Kobayashi and Ike (ICML 2024), as scikit-learn estimators."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np

from treecourse.actions.unaffordable import warn_of_unaffordable
from treecourse.arrays import Floats, Ints, floats, ints, offsets
from treecourse.checks import checked_count, checked_flag, checked_number
from treecourse.errors import ActionsError, OptionError, suggestion
from treecourse.files import FilePath
from treecourse.learn import inputs
from treecourse.learn.binned_rows import BinnedRows, fit_binnings, make_problem
from treecourse.learn.bins import MISSING, MOST_BINS, Binning
from treecourse.learn.growing import grow, refine
from treecourse.learn.nodes import Nodes
from treecourse.learn.outline import as_text, outline
from treecourse.learn.pac import PacBound, log_hypotheses
from treecourse.learn.relabelling import relabel, risk, with_recourse
from treecourse.learn.splitting import GrowthSettings
from treecourse.models.decision_rules import on_side
from treecourse.models.importers.native import Refinement, VotingForest, save_voting_forest
from treecourse.notes import warn
from treecourse.search.engine import thread_count
from treecourse.tables.names import listing
from treecourse.tables.schema import Schema
from treecourse.trees import LEAF, Trees, make_trees, sum_leaves

MOST_TREES = 100_000
_DEEPEST = 2**30
_EDGE = 1e-6
SCORES = ("votes", "refined")
# A lone tree needs large leaves for its shares to mean anything; a forest averages the noise away.
_TREE_LEAF, _FOREST_LEAF, _LEAST_REFINED_LEAF = 1.0, 0.25, 10


class _GrowthInputs(NamedTuple):
    """Everything that growing a tree needs."""

    problem: BinnedRows
    weight: Floats
    columns: Ints  # those that may be split on
    settings: GrowthSettings
    binnings: list[Binning]

    def refined(self, tree: Nodes, weight: Floats, seed: int, leaf_size: float) -> Nodes:
        """`leaf_size` is in square roots of the number of rows."""
        least = math.ceil(leaf_size * math.sqrt(len(weight)))
        least = max(least, self.settings.min_samples_leaf, _LEAST_REFINED_LEAF)
        settings = self.settings._replace(min_samples_leaf=least)
        return refine(self.problem, weight, self.columns, settings, seed, tree)


class _RecourseTrees(inputs.BinaryClassifier):
    """What a tree and a forest share."""

    scores = "votes"  # for pickles from before there was a choice

    def predict(self, X: Any) -> np.ndarray:
        """The class that most trees vote for; on a tie, the first of `classes_`."""
        second = self._vote(self._rows(X))
        return self.classes_[(second > 0.5).astype(int)]

    def predict_proba(self, X: Any) -> Floats:
        """One column for each of `classes_`."""
        rows = self._rows(X)
        second, refined = self._vote(rows), self._model.refined
        if refined is None:
            return np.column_stack([1 - second, second])
        means = [_mean(refined.trees, rows, share) for share in (1 - refined.share, refined.share)]
        return on_side(np.column_stack(means), np.column_stack([second <= 0.5, second > 0.5]))

    def save(self, path: FilePath) -> None:
        """Write the model as versioned JSON, which `Explainer` and the commands read."""
        save_voting_forest(self.__treecourse_model__(), path)

    def __treecourse_model__(self) -> VotingForest:
        inputs.check_fitted(self)
        return self._model

    def _rows(self, X: Any) -> Floats:
        inputs.check_fitted(self)
        return inputs.read_rows(self, self._schema, X)

    def _vote(self, rows: Floats) -> Floats:
        """The second class's share of the votes, or of a lone tree's leaf."""
        model = self._model
        return _mean(model.trees, rows, floats(model.vote) if model.share is None else model.share)

    def _prepare(self, training: inputs.Training, needs_reach: bool) -> _GrowthInputs:
        if not (isinstance(self.scores, str) and self.scores in SCORES):
            hint = suggestion(self.scores, SCORES)
            raise OptionError(f"scores must be 'votes' or 'refined', not {self.scores!r}.{hint}")
        budget = checked_number("budget", self.budget)
        max_bins = checked_count("max_bins", self.max_bins, 2, MOST_BINS)
        rows = inputs.encode(Schema(training.columns), training.frame, "the training table")
        space = inputs.action_space(
            self.actions, training.columns, training.frame, self.percentiles
        )
        only_changeable = checked_flag("changeable_only", self.changeable_only)
        columns = np.flatnonzero(space.changeable | (not only_changeable))
        if not len(columns):
            raise ActionsError(
                f"changeable_only is set, but {space.actions.source} fix everything."
            )
        if needs_reach:
            warn_of_unaffordable(space, "max-percentile", budget)
        settings = self._settings(len(rows), len(columns))
        used = training.weight > 0
        rows, desired, weight = rows[used], training.desired[used], training.weight[used]
        binnings = fit_binnings(space, rows, desired, weight, max_bins)
        problem, thinned = make_problem(
            space, budget if needs_reach else None, binnings, rows, desired
        )
        if thinned:
            warn(
                "These rules allow too many combinations to list, so training counts on a spread "
                f"of legal ones and may overstate its own risk: {listing(thinned)}."
            )
        return _GrowthInputs(problem, weight, ints(columns), settings, binnings)

    def _settings(self, n_rows: int, n_columns: int) -> GrowthSettings:
        depth = _DEEPEST if self.max_depth is None else checked_count("max_depth", self.max_depth)
        return GrowthSettings(
            checked_number("recourse_weight", self.recourse_weight),
            min(depth, _DEEPEST),
            min(_leaf_size(self.min_samples_leaf, n_rows), _DEEPEST),
            _feature_count(self.max_features, n_columns),
            checked_flag("split_ties", self.split_ties),
        )

    def _keep(self, training: inputs.Training, given: _GrowthInputs, grown: list[Nodes]) -> None:
        training.describe(self)
        trees, nodes = _flatten(grown, given.binnings)
        vote = ints(nodes.accepts == bool(training.desired_place))
        self._schema = Schema(training.columns)
        self._model = VotingForest(training.columns, training.classes.tolist(), trees, vote, 0)
        splits = nodes.column != LEAF
        gains = np.bincount(nodes.column[splits], nodes.gain[splits], len(training.columns))
        self.feature_importances_ = gains / (gains.sum() or 1.0)


class RecourseTreeClassifier(_RecourseTrees):
    """A decision tree grown on error rate + `recourse_weight` * recourse risk.

    The risk is the share of rows that are rejected, and have no plan that `actions` allow at a
    max-percentile cost within `budget`.

    Parameters
    ----------
    actions : Actions, dictionary or path
        What a person can change. Percentiles and ranges come from the training table.
    desired : label
        The class that means accepted.
    budget : float
        The largest percentile shift that a plan may ask for.
    recourse_weight : float
        The price of a row without recourse, in misclassified rows. 0 is a plain tree.
    max_risk : float, optional
        After growing, accept further leaves until the training risk is at most this.
    max_depth, min_samples_leaf, max_features, random_state
        As in scikit-learn. Growth is random only where `max_features` leaves features out.
    split_ties : bool
        Where no split lowers the objective, split on Gini impurity instead of stopping.
    max_bins : int
        A column with more distinct values is cut only between this many equal shares of its rows.
    changeable_only : bool
        Split only on features that a plan can alter.
    percentiles : "empirical" or "smoothed"
        The search's percentiles, or the kernel-smoothed ones of the RACT paper.
    scores : "votes" or "refined"
        "refined" grows on inside each finished leaf by impurity, for `predict_proba` alone. That
        then ranks within the accepted and within the rejected, and `predict` is unchanged.

    Attributes
    ----------
    training_risk_ : float
        The weighted share of training rows without recourse.
    feature_importances_ : array
        Each feature's share of the fall in the objective.
    n_leaves_, classes_, desired_, n_features_in_, feature_names_in_
    """

    def __init__(
        self,
        actions: Any,
        desired: Any = 0,
        budget: float = 0.3,
        recourse_weight: float = 0.1,
        max_risk: float | None = None,
        max_depth: int | None = None,
        random_state: Any = None,
        *,
        min_samples_leaf: float = 1,
        max_features: str | float | None = None,
        split_ties: bool = False,
        max_bins: int = 1024,
        changeable_only: bool = False,
        percentiles: str = "empirical",
        scores: str = "votes",
    ) -> None:
        self.actions = actions
        self.desired = desired
        self.budget = budget
        self.recourse_weight = recourse_weight
        self.max_risk = max_risk
        self.max_depth = max_depth
        self.random_state = random_state
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.split_ties = split_ties
        self.max_bins = max_bins
        self.changeable_only = changeable_only
        self.percentiles = percentiles
        self.scores = scores

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        max_risk = 1.0 if self.max_risk is None else checked_number("max_risk", self.max_risk, 0, 1)
        training = inputs.read_training(X, y, sample_weight, self.desired)
        given = self._prepare(training, needs_reach=True)
        problem, weight = given.problem, given.weight
        (seed,) = inputs.seeds(self.random_state, 1)
        nodes = grow(problem, weight, given.columns, given.settings, seed)
        if max_risk < 1:
            nodes = relabel(problem, nodes, weight, max_risk)
        is_refined = self.scores == "refined"
        scored = given.refined(nodes, weight, seed, _TREE_LEAF) if is_refined else nodes
        self._keep(training, given, [scored])
        share = _leaf_scores(scored, training.desired_place, is_refined)
        self._model, self._nodes = replace(self._model, share=share), nodes
        self._has_gaps = (problem.bin == MISSING).any(axis=1)
        self._n_tests = 2 * int(problem.n_bins[given.columns].sum())
        self._n_rows = 1 / float(((weight / weight.sum()) ** 2).sum())
        self.training_risk_ = risk(weight, with_recourse(problem, nodes))
        self.n_leaves_ = int((nodes.column == LEAF).sum())
        return self

    def pac_bound(self, confidence: float = 0.95) -> PacBound:
        """The paper's bound on the true recourse risk, from the training rows alone."""
        inputs.check_fitted(self)
        size = log_hypotheses(self.n_leaves_ - 1, self._n_tests)
        return PacBound(self.training_risk_, size, self._n_rows, confidence)

    def rules(self, max_depth: int | None = None) -> str:
        """The tree as indented rules, down to `max_depth` if given."""
        return as_text(self.__treecourse_outline__(max_depth))

    def __treecourse_outline__(self, max_depth: int | None) -> list[dict[str, Any]]:
        inputs.check_fitted(self)
        depth = _DEEPEST if max_depth is None else checked_count("max_depth", max_depth)
        return outline(self._model, self._nodes, self._has_gaps, depth)


class RecourseForestClassifier(_RecourseTrees):
    """A majority vote of recourse trees, each grown on a bootstrap sample.

    The parameters are those of `RecourseTreeClassifier`, with `n_estimators` trees grown on
    `n_jobs` threads. The number of threads never changes the result. `predict_proba` gives the
    share of the votes or, with refined scores, the finer leaves' mean on the vote's side of a half.
    """

    def __init__(
        self,
        actions: Any,
        desired: Any = 0,
        budget: float = 0.3,
        recourse_weight: float = 0.1,
        n_estimators: int = 100,
        max_depth: int | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        *,
        min_samples_leaf: float = 1,
        max_features: str | float | None = "sqrt",
        split_ties: bool = False,
        max_bins: int = 1024,
        changeable_only: bool = False,
        percentiles: str = "empirical",
        scores: str = "votes",
    ) -> None:
        self.actions = actions
        self.desired = desired
        self.budget = budget
        self.recourse_weight = recourse_weight
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.split_ties = split_ties
        self.max_bins = max_bins
        self.changeable_only = changeable_only
        self.percentiles = percentiles
        self.scores = scores

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        seeds = inputs.seeds(
            self.random_state, checked_count("n_estimators", self.n_estimators, 1, MOST_TREES)
        )
        threads = thread_count(self.n_jobs)
        training = inputs.read_training(X, y, sample_weight, self.desired)
        given = self._prepare(training, needs_reach=bool(self.recourse_weight))

        def grow_one(seed: int) -> list[Nodes]:
            count = len(given.weight)
            drawn = np.random.default_rng(seed).integers(count, size=count)
            weight = given.weight * np.bincount(drawn, minlength=count)
            tree = grow(given.problem, weight, given.columns, given.settings, seed)
            if self.scores == "refined":
                return [tree, given.refined(tree, weight, seed, _FOREST_LEAF)]
            return [tree]

        grown = [grow_one(seeds[0])]  # compiles here, where Ctrl-C can reach
        with ThreadPoolExecutor(threads) as pool:
            grown += pool.map(grow_one, seeds[1:])
        self._keep(training, given, [each[0] for each in grown])
        if self.scores == "refined":
            trees, nodes = _flatten([each[1] for each in grown], given.binnings)
            second = nodes.good if training.desired_place else nodes.bad
            refined = Refinement(trees, second / (nodes.good + nodes.bad))
            self._model = replace(self._model, refined=refined)
        return self


def _mean(trees: Trees, rows: Floats, values: Floats) -> Floats:
    return sum_leaves(trees, rows, values, 0) / (len(trees.start) - 1)


def _flatten(grown: list[Nodes], binnings: list[Binning]) -> tuple[Trees, Nodes]:
    """The flat trees, and the nodes of all trees end to end in the same order."""
    sizes = [len(tree.column) for tree in grown]
    start = offsets(sizes)
    nodes = Nodes._make(np.concatenate(arrays) for arrays in zip(*grown, strict=True))
    splits = np.flatnonzero(nodes.column != LEAF)
    rules = (
        array[splits].tolist() for array in (nodes.column, nodes.last_left, nodes.missing_left)
    )
    cuts = [binnings[column].cuts_for(*rule) for column, *rule in zip(*rules, strict=True)]
    n_cuts = np.zeros(len(nodes.column), np.int64)
    n_cuts[splits] = [len(some) for some in cuts]
    left = nodes.left + np.repeat(start[:-1], sizes)
    every_cut = np.concatenate([np.empty(0), *cuts])
    trees = make_trees(
        start, nodes.column, left, left + 1, nodes.missing_left, offsets(n_cuts), every_cut
    )
    return trees, nodes


def _leaf_scores(nodes: Nodes, desired_place: int, keeps_order: bool) -> Floats:
    """Each leaf's share of the second class, held on its label's side of a half."""
    share = nodes.good / (nodes.good + nodes.bad)
    if keeps_order:
        share = on_side(share, nodes.accepts)
    share = np.where(nodes.accepts, np.maximum(share, 0.5 + _EDGE), np.minimum(share, 0.5 - _EDGE))
    return share if desired_place else 1 - share


def _leaf_size(min_samples_leaf: object, n_rows: int) -> int:
    if isinstance(min_samples_leaf, Real) and 0 < float(min_samples_leaf) < 1:
        return math.ceil(float(min_samples_leaf) * n_rows)
    return checked_count("min_samples_leaf", min_samples_leaf)


def _feature_count(max_features: object, n_columns: int) -> int:
    if max_features is None:
        return n_columns
    if isinstance(max_features, str) and max_features in ("sqrt", "log2"):
        return max(1, int((math.sqrt if max_features == "sqrt" else math.log2)(n_columns)))
    if isinstance(max_features, Integral):
        return min(checked_count("max_features", max_features), n_columns)
    if isinstance(max_features, Real) and 0 < float(max_features) <= 1:
        return max(1, int(float(max_features) * n_columns))
    raise OptionError(
        f"max_features must be 'sqrt', 'log2', None, a count or a share, not {max_features!r}."
    )
