"""Plans in the making for one person, one per comparator.

A draft is a set of moves, each of which takes the value that its comparator offers.
"""

import numpy as np

from treecourse.actions.checker import is_legal
from treecourse.actions.costs import DISTANCE_TOLERANCE, total, with_rounding
from treecourse.actions.programs import columns_of
from treecourse.advice.advisor import Advisor
from treecourse.advice.options import SearchOptions
from treecourse.arrays import Bools, Floats, Longs
from treecourse.ledger.scores import scores_of


class Terms:
    """What the options ask of every plan."""

    def __init__(self, advisor: Advisor, options: SearchOptions) -> None:
        self.advisor, self.pool, self.options = advisor, advisor.comparators, options
        self.space = space = advisor.space
        self.decision = advisor.decision.with_margin(options.margin)
        # A margin can add a score, as it does to a forest with refined ones.
        self.scores = scores_of(self.decision) if options.margin else self.pool.scores
        self.budget = with_rounding(np.inf if options.budget is None else options.budget)
        self.most_changes = np.inf if options.max_changes is None else options.max_changes
        self.is_limited = bool(np.isfinite(min(self.budget, self.most_changes)))
        self.owns = np.zeros((len(space.moves), len(space.features)), bool)
        for column, place in space.move_of_column.items():
            self.owns[place, column] = True
        self.drives = self.owns.copy()  # the columns that a move alters, itself or through formulas
        for derived in space.derived:
            self.drives[:, derived.feature.index] = self.drives[:, derived.inputs].any(axis=1)

    def lead(self, rows: Floats) -> Floats:
        """How far each row's worst score is above its cutoff."""
        leads = [forest.score(rows) - forest.cutoff for forest in self.decision.forests]
        return np.nan_to_num(np.min(leads, axis=0), posinf=1e30, neginf=-1e30)

    def fit(self, prices: Floats, made: Bools) -> Bools:
        """Whether each set of moves is within the budget and the number of changes."""
        cost = total(prices * made, self.options.cost)
        return (cost <= self.budget) & (made.sum(axis=1) <= self.most_changes)


class Drafts:
    """`offers` holds what the person may copy of each comparator, with their own values elsewhere.

    Methods take `which` drafts, and `made`: for each of those, the moves that it makes.
    """

    def __init__(self, terms: Terms, row: Floats, offers: Floats, deadline: float) -> None:
        self.deadline = deadline
        self.terms, self.space, self.row, self.offers = terms, terms.space, row, offers
        before = np.broadcast_to(row, offers.shape)
        self.offered = self.space.moves_made(before, offers)
        self.prices = self.space.cost_terms(before, offers, terms.options.cost)

    def rows(self, which: Longs, made: Bools) -> Floats:
        rows = np.where(made @ self.terms.owns, self.offers[which], self.row)
        return self.space.with_derived(self.row[None], rows) if self.space.derived else rows

    def work(self, which: Longs, made: Bools) -> Bools:
        """Whether each is accepted, legal and near enough. Its cost is not looked at."""
        rows, limit = self.rows(which, made), self.terms.options.max_distance
        works = self.terms.decision.accepts_plans(self.row[None], rows)
        # Each move is legal alone, so only formulas and rules can make a set of them illegal.
        if works.any() and (self.space.derived or self.space.requirements):
            before = np.broadcast_to(self.row, rows[works].shape)
            works[works] = is_legal(self.space, before, rows[works])
        if works.any() and limit is not None:
            distance = self.terms.advisor.neighbours.distance(rows[works], deadline=self.deadline)
            works[works] = distance <= limit + DISTANCE_TOLERANCE
        return works

    def shares(self, which: Longs, made: Bools) -> Floats:
        """[drafts, moves] each move's share of the gap that is left to the whole offer."""
        rows, whole = self.rows(which, made), self.rows(which, self.offered[which])
        shares, scores = np.zeros(rows.shape), self.terms.scores
        for score, forest in zip(scores, self.terms.decision.score_forests, strict=True):
            short = ~forest.passes(rows) if len(scores) > 1 else slice(None)
            shares[short] += score.by_raw_column(rows[short], whole[short])
        policy = self.terms.decision.policy
        for condition in policy.conditions if policy else ():  # a copy can also change one of these
            turns = condition.may_hold(rows) != condition.may_hold(whole)
            shares[np.ix_(turns, condition.columns)] = np.abs(shares).max(initial=1.0)
        return shares @ self.terms.drives.T

    def repaired(self, which: Longs, made: Bools) -> Bools:
        """Where a rule is broken, the best of: copy all that it reads, drop one, or drop all."""
        made, before = made.copy(), self.row[None]
        for rule in self.space.requirements * 2:  # a repair for one rule can break another
            broken = np.flatnonzero(self.space.breaks(rule, before, self.rows(which, made)))
            if not len(broken):
                continue
            linked = self.terms.drives[:, columns_of(rule.breach)].any(axis=1)
            full = made[broken] | (linked & self.offered[which[broken]])
            drops = np.flatnonzero(linked)[:, None] == np.arange(made.shape[1])
            ways = [made[broken] & ~linked, full]
            ways += [start & ~drop for start in (made[broken], full) for drop in drops]
            rows = self.rows(np.tile(which[broken], len(ways)), np.concatenate(ways))
            merit = np.where(self.space.breaks(rule, before, rows), -np.inf, self.terms.lead(rows))
            best = merit.reshape(len(ways), -1).argmax(axis=0)
            made[broken] = np.array(ways)[best, np.arange(len(broken))]
        return made
