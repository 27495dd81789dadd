"""Making one person's plan durable: a local search on the scores of the choosing replicas.

A row's *room* is the replicas' mean lead over the cutoff, less as many standard deviations as the
asked share needs. Each round takes one plan, tries every move alone at a range of values, and then
tries the combinations that would be best if those effects added up. Nothing here is a proof.
"""

import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from treecourse.actions.checker import is_legal
from treecourse.actions.copyable import Copyable
from treecourse.actions.costs import total, with_rounding
from treecourse.actions.moves import Choice, Move, Quantity
from treecourse.actions.space import ActionSpace
from treecourse.advice.options import SearchOptions
from treecourse.arrays import Bools, Floats, Longs
from treecourse.models.decision import Decision
from treecourse.models.replicas import Replicas, lead_of

_ROUNDS = 7
_VALUES = 64  # kept for one move
_FAR, _NEAR = 5, 2  # tried in a round: spread over them all, and on each side of the plan's own
_PRICES = 32  # of effort, at which combinations are made
_PAIRS = 40
# A search picks plans on which the choosing replicas happen to be kind. This many standard errors
# make up for that; benchmarks/lasting.py checks it on replicas that the search never saw.
_ALLOWANCE = 1.6
_SHORTFALL_PRICE = 2.0  # times the best plan's own cost for a unit of room
_STEP = 1e-9  # so that of two plans at one cost, the shorter wins
_TIE = 1e-3  # the weight of the percentile shift, under a cost that has many ties


class Tried(NamedTuple):
    rows: Floats
    effort: Floats  # the cost, with ties broken
    room: Floats
    share: Floats  # of the choosing replicas that accept it; -1 if the decision itself does not

    def take(self, places: Bools | Longs) -> "Tried":
        return Tried(*(part[places] for part in self))


class DurabilitySearch:
    def __init__(
        self,
        space: ActionSpace,
        decision: Decision,
        replicas: Replicas,
        row: Floats,
        options: SearchOptions,
        barred: tuple[frozenset[int], ...],
    ) -> None:
        from scipy.special import stdtrit

        self.space, self.replicas, self.row, self.options = space, replicas, row, options
        self.decision = decision  # with the options' margin
        self.barred = [sorted(moves) for moves in barred]
        self.budget = with_rounding(np.inf if options.budget is None else options.budget)
        self.most_changes = np.inf if options.max_changes is None else options.max_changes
        self.asked, count = options.survival or 0.0, len(replicas.choosing)
        quantile = stdtrit(max(count - 1, 1), min(self.asked, (count + 0.5) / (count + 1)))
        self.deviations = quantile * np.sqrt(1 + 1 / count) + _ALLOWANCE / np.sqrt(count)
        self.owns = np.zeros((len(self.space.moves), len(row)), bool)
        for column, place in self.space.move_of_column.items():
            self.owns[place, column] = True
        self.tried = Tried(row[None][:0], *np.zeros((3, 0)))  # legal, and within the limits
        self._known: dict[bytes, float] = {}  # each row's room; -inf if it is not allowed
        self._explored: set[bytes] = set()
        self._values: list[Floats] = []

    def lasting(self) -> Tried:
        """The plans that should survive as often as asked, the cheapest first."""
        found = self.tried.take((self.tried.room >= 0) & (self.tried.share >= self.asked))
        return found.take(np.argsort(found.effort, kind="stable"))

    def by_durability(self) -> Tried:
        """Every plan that was found, the most durable first."""
        found = self.tried.take(self.tried.share >= 0)
        return found.take(np.lexsort((found.effort, -found.room, -found.share)))

    def add(self, rows: Floats) -> Floats:
        """Try these rows, and return the room of each."""
        if self.space.derived:
            rows = self.space.with_derived(np.broadcast_to(self.row, rows.shape), rows)
        keys = [row.tobytes() for row in rows]
        fresh = {key: place for place, key in enumerate(keys) if key not in self._known}
        self._known |= dict.fromkeys(fresh, -np.inf)
        if fresh:
            found, fits = self._measured(rows[list(fresh.values())])
            self._known.update(zip((row.tobytes() for row in found.rows), found.room, strict=True))
            self.tried = Tried(*map(np.concatenate, zip(self.tried, found.take(fits), strict=True)))
        return np.array([self._known[key] for key in keys])

    def improve(self, deadline: float, rounds: int = _ROUNDS) -> None:
        if not self._values:
            copyable = Copyable(self.space, self.row)
            self._values = [self._values_of(move, copyable) for move in self.space.moves]
        for _ in range(rounds):
            plan = self._most_promising()
            if plan is None or time.monotonic() > deadline:
                break
            self._explored.add(plan.tobytes())
            self._explore(plan)
        self._drop_needless_steps()

    def _drop_needless_steps(self) -> None:
        """Until the cheapest lasting plan needs every one."""
        last = b""
        while len(plans := self.lasting().rows) and plans[0].tobytes() != last:
            last, made = plans[0].tobytes(), self.space.moves_made(self.row[None], plans[:1])[0]
            self.add(np.where(self.owns[made], self.row, plans[0]))

    def _measured(self, rows: Floats) -> tuple[Tried, Bools]:
        """The legal rows, and which are within the limits. The others can show what a move does."""
        space, cost = self.space, self.options.cost
        before = np.broadcast_to(self.row, rows.shape)
        made, terms = space.moves_made(before, rows), space.cost_terms(before, rows, cost)
        effort = total(terms, cost)
        fits = (effort <= self.budget) & (made.sum(axis=1) <= self.most_changes)
        for moves in self.barred:
            fits &= ~made[:, moves].all(axis=1)
        if cost in ("max-percentile", "changes"):
            effort = effort + _TIE * space.cost(before, rows, "percentile")
        effort = effort + _STEP * made.sum(axis=1)
        legal = is_legal(space, before, rows) & (terms <= self.budget).all(axis=1)
        for rules in self.decision.forests[len(self.decision.score_forests) :]:
            legal &= rules.passes(rows)
        rows, effort = rows[legal], effort[legal]
        leads = self._leads(rows)
        if self.decision.policy and (clocks := list(self.decision.policy.protected_clocks)):
            younger = rows.copy()  # no plan may count on ageing, not even for its room
            younger[:, clocks] = self.row[clocks]
            leads = np.minimum(leads, self._leads(younger))
        room = leads.mean(axis=0) - self.deviations * leads.std(axis=0, ddof=int(len(leads) > 1))
        room = np.minimum(room, lead_of(self.decision, rows) / self.replicas.model_spread)
        is_accepted = self.decision.accepts_plans(self.row[None], rows)
        share = np.where(is_accepted, (leads >= 0).mean(axis=0), -1.0)
        return Tried(rows, effort, room, share), fits[legal]

    def _leads(self, rows: Floats) -> Floats:
        return np.array([replica.lead(rows) for replica in self.replicas.choosing])

    def _most_promising(self) -> Floats | None:
        """The most durable plan that is unexplored; once one lasts, the best for its cost."""
        tried, lasting = self.tried, self.lasting()
        order = np.lexsort((-tried.room, -tried.share))
        if len(lasting.rows):
            price = _SHORTFALL_PRICE * lasting.effort[0] / max(-tried.room.min(), 1e-9)
            order = np.argsort(tried.effort + price * np.maximum(-tried.room, 0), kind="stable")
        rows = (tried.rows[place] for place in order)
        return next((row for row in rows if row.tobytes() not in self._explored), None)

    def _explore(self, plan: Floats) -> None:
        """Try each move's other values alone, then two at a time, then all at once."""
        singles, moves = map(np.concatenate, zip(*self._single_edits(plan), strict=True))
        rooms = self.add(np.vstack([plan, singles]))
        is_allowed = rooms[1:] > -np.inf
        singles, moves = singles[is_allowed], moves[is_allowed]
        if len(np.unique(moves)) < 2:
            return
        gains, before = rooms[1:][is_allowed] - rooms[0], np.broadcast_to(self.row, singles.shape)
        each, cost = np.arange(len(moves)), self.options.cost
        prices = self.space.cost_terms(before, singles, cost)[each, moves]
        held = self.space.cost_terms(self.row[None], plan[None], cost)[0]
        steps = self.space.moves_made(before, singles).sum(axis=1)
        picks = [
            *self._pairs(plan, moves, gains, prices - held[moves], steps, -rooms[0]),
            *self._combinations(moves, gains, prices, held),
        ]
        rows = np.tile(plan, (len(picks), 1))
        for row, picked in zip(rows, picks, strict=True):
            for place in picked:
                np.copyto(row, singles[place], where=self.owns[moves[place]])
        self.add(rows)

    def _single_edits(self, plan: Floats) -> Iterator[tuple[Floats, Longs]]:
        # The far values differ from round to round, by the golden ratio.
        shares = (np.arange(_FAR) + len(self._explored) * 0.618 % 1) / _FAR
        for place, (move, values) in enumerate(zip(self.space.moves, self._values, strict=True)):
            picked = np.arange(len(values))
            if isinstance(move, Choice):
                picked = np.roll(picked, -_VALUES * len(self._explored))[:_VALUES]
            elif len(values) > _FAR + 2 * _NEAR:
                gaps = np.nan_to_num(np.abs(values - plan[move.columns])).sum(axis=1)
                near = gaps.argmin() + np.array([-3, -1, 0, 1, 3])
                picked = np.unique(
                    np.r_[0, near, shares * len(values), len(values) - 1].astype(int)
                )
                picked = picked[(picked >= 0) & (picked < len(values))]
            rows = np.tile(plan, (len(picked) + 1, 1))
            rows[:, move.columns] = np.vstack([values[picked], self.row[move.columns]])
            yield rows, np.full(len(rows), place)

    def _values_of(self, move: Move, copyable: Copyable) -> Floats:
        """[values, the move's columns], in order: what this person can do with one move."""
        if isinstance(move, Choice):
            return move.states
        if not isinstance(move, Quantity):
            months = np.unique(np.linspace(0, move.max_months, _VALUES).astype(np.int64))
            return move.after(np.tile(self.row, (len(months), 1)), months)
        scale, (low, high) = move.feature.scale, copyable.window(move)
        if low > high:
            return np.zeros((0, 1))
        shares = np.linspace(float(scale.percentile(low)), float(scale.percentile(high)), _VALUES)
        knots = scale.knots[np.searchsorted(scale.share_below[1:-1], shares)]
        wanted = np.r_[knots, np.linspace(low, high, _VALUES // 8)]
        return np.unique(copyable.values(move, wanted[:, None]), axis=0)

    def _pairs(
        self, plan: Floats, moves: Longs, gains: Floats, extra: Floats, steps: Longs, needed: float
    ) -> Longs:
        """The cheapest pairs of edits that should give the room, else those that give most."""
        first, second = np.nonzero(moves[:, None] < moves)
        ends, cost = (self.row[None], plan[None]), self.options.cost
        fits = (
            steps[first] + steps[second] - self.space.moves_made(*ends).sum() <= self.most_changes
        )
        if cost != "max-percentile":
            fits &= self.space.cost(*ends, cost) + extra[first] + extra[second] <= self.budget
        first, second = first[fits], second[fits]
        short = np.maximum(needed - gains[first] - gains[second], 0)
        best = np.lexsort((extra[first] + extra[second], short))[:_PAIRS]
        return np.column_stack([first[best], second[best]])

    def _combinations(
        self, moves: Longs, gains: Floats, prices: Floats, held: Floats
    ) -> Iterator[Longs]:
        """For each price of effort, every move's best edit, within the limit on changes."""
        if self.options.cost == "max-percentile":
            levels = np.unique(np.quantile(prices, np.linspace(0, 1, _PRICES), method="lower"))
            nets = np.where(prices <= levels[:, None], gains - _TIE * prices, -np.inf)
        else:
            rates = np.abs(gains) / np.maximum(np.abs(prices - held[moves]), 1e-9)
            rates = np.quantile(rates, np.linspace(0.2, 0.98, _PRICES))
            nets = gains - np.append(0, rates)[:, None] * (prices - held[moves])
        for net in nets:
            order = np.lexsort((prices, -net, moves))
            best = order[np.flatnonzero(np.diff(moves[order], prepend=-1))]
            yield self._within_limits(best, moves, net, prices)

    def _within_limits(self, best: Longs, moves: Longs, net: Floats, prices: Floats) -> Longs:
        """Put back the least useful moves, until no more are made than may be."""
        if self.most_changes == np.inf and not self.barred:
            return best
        # The last edit of each move is the one that leaves it as the person has it.
        stays = np.searchsorted(moves, moves[best], side="right") - 1
        made: set[int] = set()
        for place in np.argsort(net[stays] - net[best], kind="stable"):
            more = made | {int(moves[best[place]])}
            is_barred = any(more.issuperset(one) for one in self.barred)
            if len(more) > self.most_changes or is_barred or net[best[place]] <= net[stays[place]]:
                best[place] = stays[place]
            else:
                made = more
        return best
