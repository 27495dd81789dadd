"""Plans copied from real accepted applicants. They are checked, but prove nothing about cost.

1. Each comparator's values are clipped to this person's limits and budget, and snapped to `step`.
   A wait lasts until the clocks catch up with theirs, or as long as allowed.
2. These candidates are scored by what their moves gain one at a time. The 16 that gain most, the 16
   cheapest that gain enough and the 8 best ranked are tried, then eight times as many if none work.
3. The moves with a positive share of the ledger are copied, until the model accepts. A broken rule
   is mended by copying more or less of what it reads.
4. Needless steps are dropped, the most costly first, and the cheapest plan wins.

"coach-once" and "coach-arbitrary" copy only once. A batch runs on one thread.
"""

import time
import zlib

import numpy as np

from treecourse.actions.checker import is_legal
from treecourse.actions.costs import for_ranking, total
from treecourse.advice.advisor import Advisor
from treecourse.advice.coach.drafts import Drafts, Terms
from treecourse.advice.coach.ranking import ComparatorRanking
from treecourse.advice.options import SearchOptions
from treecourse.arrays import Bools, Floats, Longs
from treecourse.cancelling import check_cancelled
from treecourse.ledger.comparators import FINALISTS, Comparators
from treecourse.search.engine import Progress
from treecourse.search.query import Answers, Status

_WAVES = (16, 128)  # how many comparators each ranking sends; the second only if the first fails


def copy_plans(
    advisor: Advisor, rows: Floats, options: SearchOptions, progress: Progress | None
) -> Answers:
    """FEASIBLE with a plan and UNKNOWN without."""
    terms, answers = Terms(advisor, options), Answers.accepted(rows)
    rejected = np.flatnonzero(~advisor.decision.accepts(rows))
    answers.status[rejected], answers.cost[rejected] = Status.UNKNOWN, np.nan
    if progress:
        progress(len(rows) - len(rejected))
    for place in rejected:
        before = rows[[place]]
        after = _plan(terms, before[0])
        if after is not None and is_legal(advisor.space, before, after[None])[0]:
            answers.status[place], answers.rows[place] = Status.FEASIBLE, after
            answers.cost[place] = advisor.space.cost(before, after[None], options.cost)[0]
        if progress:
            progress(1)
    return answers


def _plan(terms: Terms, row: Floats) -> Floats | None:
    pool, method = terms.pool, terms.options.method
    if not len(pool.rows) or not terms.space.moves:
        return None
    if method == "coach-arbitrary":
        order = _arbitrary(pool, row)
    else:
        order = pool.ranked(row, pool.score_for(row))
    offers = ComparatorRanking(terms, row)
    # By now the index is built, which is no part of one person's time.
    deadline = time.monotonic() + (terms.options.time_limit or np.inf)
    if method == "coach":
        return _repeated(offers, order, deadline)
    return _once(offers, order, deadline)


def _arbitrary(pool: Comparators, row: Floats) -> Longs:
    """Drawn by the row's own values, so that a row always gets the same ones."""
    seed = zlib.crc32(np.nan_to_num(row + 0.0).astype("<f8").tobytes())
    return np.random.default_rng(seed).integers(len(pool.rows), size=FINALISTS)


def _once(offers: ComparatorRanking, order: Longs, deadline: float) -> Floats | None:
    """One copy from the first comparator whose whole offer is accepted, or else from the first."""
    terms, row, wholes = offers.terms, offers.row, offers.of(order)
    first = terms.decision.accepts(terms.space.with_derived(row[None], wholes)).argmax()
    return _cheapest(Drafts(terms, row, wholes[[first]], deadline), 1)


def _repeated(offers: ComparatorRanking, near: Longs, deadline: float) -> Floats | None:
    terms, row = offers.terms, offers.row
    tried = np.zeros(0, np.int64)
    for size in _WAVES:
        check_cancelled()
        fresh = np.setdiff1d(np.union1d(offers.ranked(size), near[: size // 2]), tried)
        if not len(fresh) or time.monotonic() > deadline:
            break
        drafts = Drafts(terms, row, offers.of(fresh), deadline)
        if (plan := _cheapest(drafts, len(terms.space.moves))) is not None:
            return plan
        tried = np.union1d(tried, fresh)
    return None


def _cheapest(drafts: Drafts, rounds: int) -> Floats | None:
    """Under limits, copying freely and then pruning finds plans that copying within them misses."""
    terms = drafts.terms
    found = [_copied(drafts, rounds, within) for within in {False, terms.is_limited}]
    which, made = map(np.concatenate, zip(*found, strict=True))
    made = _pruned(drafts, which, made)
    fits = terms.fit(drafts.prices[which], made)
    if not fits.any():
        return None
    which, made = which[fits], made[fits]
    rows = drafts.rows(which, made)
    shift = terms.space.cost(np.broadcast_to(drafts.row, rows.shape), rows, "percentile")
    cost = total(drafts.prices[which] * made, terms.options.cost)
    return rows[np.lexsort((made.sum(axis=1), shift, for_ranking(cost)))[0]]


def _copied(drafts: Drafts, rounds: int, within_limits: bool) -> tuple[Longs, Bools]:
    """Contrast, copy the decisive values, and repeat. Gives the drafts that came to work."""
    made, works = np.zeros_like(drafts.offered), np.zeros(len(drafts.offers), bool)
    left, active = drafts.offered.copy(), np.flatnonzero(drafts.offered.any(axis=1))
    for _ in range(rounds):
        if not len(active) or time.monotonic() > drafts.deadline:
            break
        shares = drafts.shares(active, made[active])
        taken = left[active] & (shares > 0)
        if rounds > 1:  # with nothing decisive left, what remains may still open a path
            taken |= left[active] & ~taken.any(axis=1, keepdims=True)
        left[active] &= ~taken
        if within_limits:
            taken = _affordable(drafts, active, made[active], taken, shares)
        made[active] = drafts.repaired(active, made[active] | taken)
        works[active] = drafts.work(active, made[active])
        active = active[~works[active] & left[active].any(axis=1)]
    return np.flatnonzero(works), made[works]


def _affordable(drafts: Drafts, which: Longs, made: Bools, wanted: Bools, shares: Floats) -> Bools:
    """As many of the wanted moves as the limits leave room for, the most rewarding first."""
    terms, prices, each = drafts.terms, drafts.prices[which], np.arange(len(which))
    is_shared_out = np.isfinite(terms.budget) and terms.options.cost != "max-percentile"
    reward = shares / (prices + 1e-9) if is_shared_out else shares
    for moves in np.argsort(-reward, axis=1, kind="stable").T:
        more = made.copy()
        more[each, moves] |= wanted[each, moves]
        made = np.where(terms.fit(prices, more)[:, None], more, made)
    return made


def _pruned(drafts: Drafts, which: Longs, made: Bools) -> Bools:
    """Drop steps, the dearest first, until no single one can go or time is up."""
    made, unsettled = made.copy(), np.arange(len(which))
    while len(unsettled):
        shrunk = np.zeros(len(which), bool)
        dearest = np.where(made, -drafts.prices[which], np.inf)[unsettled].argsort(1, "stable")
        for moves in dearest.T:
            has_it = made[unsettled, moves]
            if not has_it.any() or time.monotonic() > drafts.deadline:
                break
            trying = unsettled[has_it]
            fewer = made[trying]
            fewer[np.arange(len(trying)), moves[has_it]] = False
            works = drafts.work(which[trying], fewer)
            made[trying[works]], shrunk[trying[works]] = fewer[works], True
        unsettled = np.flatnonzero(shrunk)
    return made
