"""The grounds of each refusal: its knock-outs, then the groups of features that count most."""

from typing import NamedTuple

import numpy as np

from treecourse.arrays import Floats
from treecourse.ledger.comparators import Comparators
from treecourse.ledger.reason_groups import ReasonGroup, reason_groups, summed_by_group
from treecourse.ledger.reasons import Against, mean_ledgers
from treecourse.ledger.scores import Score
from treecourse.models.policy.protection import with_sources
from treecourse.models.policy.standing import Decline, declines_of


class KnockOutGround(NamedTuple):
    number: int  # in the policy, from 1
    decline: Decline
    features: tuple[str, ...]
    protected: tuple[str, ...]


class Grounds(NamedTuple):
    """No code comes twice. A score that passes has no `principal` groups."""

    knock_outs: tuple[KnockOutGround, ...]
    score_passes: bool
    score: Score  # of several, the one that falls furthest short
    n_short: int  # of the scores
    against: Against  # "cutoff" also where no group fell below everyone's mean
    groups: tuple[ReasonGroup, ...]
    amounts: list[float]  # each group's part of the mean gap; none if the score passes
    principal: tuple[int, ...]  # places in `groups`, the largest amount first
    most: int


def grounds_of(pool: Comparators, rows: Floats, against: Against, most: int) -> list[Grounds]:
    """Every knock-out is named. The score's reasons fill up to `most`, and are at least one."""
    passes, knock_outs = pool.decision.scores_pass(rows), _knock_outs(pool, rows)
    leads = np.zeros((1, len(rows)))
    if len(pool.scores) > 1:
        leads = np.array([one.forest.score(rows) - one.cutoffs(rows) for one in pool.scores])
    worst, n_short = leads.argmin(axis=0), np.maximum((leads < 0).sum(axis=0), ~passes).tolist()
    amounts: dict[int, tuple[Against, list[float]]] = {}
    for score in pool.scores:
        groups, short = reason_groups(pool, score), np.flatnonzero(~passes & (worst == score.index))
        for baseline in dict.fromkeys([against, "cutoff"]):
            sums = summed_by_group(groups, mean_ledgers(pool, rows[short], score, baseline))
            amounts |= {int(r): (baseline, s) for r, s in zip(short, sums.tolist(), strict=True)}
            short = short[(sums <= 0).all(axis=1)]
    found = []
    for row, own in enumerate(knock_outs):
        score, (baseline, sizes) = pool.scores[worst[row]], amounts.get(row, (against, []))
        groups, codes = reason_groups(pool, score), {one.decline.code for one in own}
        ranked = [
            place
            for place in sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True)
            if sizes[place] > 0 and not ((spec := groups[place].spec) and spec.code in codes)
        ]
        principal = tuple(ranked[: max(most - len(own), 1)])
        about = not sizes, score, n_short[row], baseline
        found.append(Grounds(own, *about, groups, sizes, principal, most))
    return found


def _knock_outs(pool: Comparators, rows: Floats) -> list[tuple[KnockOutGround, ...]]:
    """Of those that share a code, the first that surely holds stands for all."""
    found: list[tuple[KnockOutGround, ...]] = [()] * len(rows)
    space, policy, names = pool.space, pool.decision.policy, pool.space.schema.names
    if policy is None:
        return found
    declined = policy.declined(rows)
    for row in np.flatnonzero(declined.any(axis=1)).tolist():
        places = np.flatnonzero(declined[row]).tolist()
        by_code: dict[str | int, list[tuple[int, Decline]]] = {}
        for place, decline in zip(
            places, declines_of(pool.decision, space, rows[row]), strict=True
        ):
            by_code.setdefault(decline.code or place, []).append((place, decline))
        for alike in by_code.values():
            place, decline = min(alike, key=lambda one: one[1].is_open)
            columns = sorted({c for p, _ in alike for c in policy.knock_outs[p].condition.columns})
            read = [names[column] for column in sorted(with_sources(space, columns))]
            protected = tuple(name for name in read if name in policy.protected)
            features = tuple(names[column] for column in columns)
            found[row] += (KnockOutGround(place + 1, decline, features, protected),)
    return found
