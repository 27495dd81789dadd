"""The grounds of each refusal: its knock-outs, then the groups of features that count most."""

from collections import defaultdict
from itertools import compress
from typing import NamedTuple

import numpy as np

from treecourse.actions.features import Feature
from treecourse.arrays import Bools, Floats
from treecourse.ledger.comparators import Comparators
from treecourse.ledger.reason_groups import ReasonGroup, reason_groups, summed_by_group
from treecourse.ledger.reasons import Against, Baseline, baseline_for, mean_ledgers
from treecourse.ledger.scores import Score
from treecourse.models.policy.protection import with_sources
from treecourse.models.policy.standing import Decline, declines_of

_ROWS_SWAPPED = 32, 512  # of those compared with: a few clear most reasons
_CELLS_AT_A_TIME = 2**17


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
    # By principal group, the inputs without a value behind its largest part.
    lacking: dict[int, tuple[Feature, ...]]
    helpful: list[int]  # principal groups whose values, taken together, count for the applicant
    skipped: tuple[int, ...] = ()  # such groups that gave up their place, if that was asked


def grounds_of(
    pool: Comparators,
    rows: Floats,
    against: Against,
    most: int,
    skip_doubtful: bool = False,
    known: Floats | None = None,
) -> list[Grounds]:
    """Every knock-out is named. The score's reasons fill up to `most`, and are at least one.

    `known` holds each row's mean ledger on its worst score, if the caller has them.
    """
    passes, knock_outs = pool.decision.scores_pass(rows), _knock_outs(pool, rows)
    leads = np.zeros((1, len(rows)))
    if len(pool.scores) > 1:
        leads = np.array([one.forest.score(rows) - one.cutoffs(rows) for one in pool.scores])
    worst, n_short = leads.argmin(axis=0), np.maximum((leads < 0).sum(axis=0), ~passes).tolist()
    amounts: dict[int, tuple[Against, list[float], Floats]] = {}
    for score in pool.scores:
        groups, short = reason_groups(pool, score), np.flatnonzero(~passes & (worst == score.index))
        for baseline in dict.fromkeys([against, "cutoff"]):
            if known is not None and baseline == against and len(short):
                ledgers = known[short]
            else:
                ledgers = mean_ledgers(pool, rows[short], score, baseline)
            sums = summed_by_group(groups, ledgers)
            for row, sizes, parts in zip(short.tolist(), sums.tolist(), ledgers, strict=True):
                amounts[row] = baseline, sizes, parts
            short = short[(sums <= 0).all(axis=1)]
    found, is_known = [], pool.space.limits.is_known(rows)
    for row, own in enumerate(knock_outs):
        score = pool.scores[worst[row]]
        baseline, sizes, parts = amounts.get(row, (against, [], np.empty(0)))
        groups, codes = reason_groups(pool, score), {one.decline.code for one in own}
        ranked = [
            place
            for place in sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True)
            if sizes[place] > 0 and not ((spec := groups[place].spec) and spec.code in codes)
        ]
        principal = tuple(ranked if skip_doubtful else ranked[: _room(most, own)])
        about = not sizes, score, n_short[row], baseline
        lacking = {
            place: _lacking(pool, groups[place], parts, is_known[row]) for place in principal
        }
        found.append(Grounds(own, *about, groups, sizes, principal, most, lacking, []))
    _mark_helpful(pool, rows, found)
    return [*map(_without_helpful, found)] if skip_doubtful else found


def _room(most: int, knock_outs: tuple[KnockOutGround, ...]) -> int:
    return max(most - len(knock_outs), 1)


def _without_helpful(grounds: Grounds) -> Grounds:
    """From all the ranked groups. If every one is helpful they stay, since a reason is due."""
    ranked, room = grounds.principal, _room(grounds.most, grounds.knock_outs)
    sound = tuple(place for place in ranked if place not in grounds.helpful)[:room]
    if not sound:
        return grounds._replace(principal=ranked[:room])
    passed = ranked[: ranked.index(sound[-1])] if len(sound) == room else ranked
    return grounds._replace(principal=sound, skipped=tuple(p for p in passed if p not in sound))


def _lacking(
    pool: Comparators, group: ReasonGroup, parts: Floats, is_known: Bools
) -> tuple[Feature, ...]:
    _, sources = max(zip(group.columns, group.sources, strict=True), key=lambda one: parts[one[0]])
    return tuple(pool.space.features[column] for column in sources if not is_known[column])


def _mark_helpful(pool: Comparators, rows: Floats, found: list[Grounds]) -> None:
    """A ledger books all of a tree's gap to the split where two rows part, even if a later split
    makes it. So a clean record can rank as a reason, which swapping the group's values shows.
    """
    alike: dict[tuple[int, int, int], list[int]] = defaultdict(list)
    compared = {}
    for row, own in enumerate(found):
        if own.principal:
            baseline = baseline_for(pool, rows[row], own.score, own.against)
            compared[id(baseline)] = baseline
            for place in own.principal:
                alike[own.score.index, id(baseline), place].append(row)
    for (index, key, place), people in alike.items():
        score, baseline = pool.scores[index], compared[key]
        columns = sorted(set().union(*reason_groups(pool, score)[place].sources))
        for count in _ROWS_SWAPPED:
            if people:
                sample = _sample_of(pool, score, baseline, count)
                people = [*compress(people, _score_better(score, rows[people], *sample, columns))]
        for row in people:
            found[row].helpful.append(place)


def _sample_of(
    pool: Comparators, score: Score, baseline: Baseline, count: int
) -> tuple[Floats, Floats]:
    if count not in baseline.samples:
        others = pool.space.reference[baseline.group[:: -(-len(baseline.group) // count)]]
        baseline.samples[count] = others, score.forest.score(others)
    return baseline.samples[count]


def _score_better(
    score: Score, rows: Floats, others: Floats, theirs: Floats, columns: list[int]
) -> Bools:
    """Whether each row's values beat the others', both in its own row and in theirs."""
    better, size = np.zeros(len(rows), bool), max(_CELLS_AT_A_TIME // others.size, 1)
    for first in range(0, len(rows), size):
        own = rows[first : first + size]
        swapped = _swapped(score, own, others, columns)
        gained = (swapped - score.forest.score(own)[:, None]).mean(axis=1)
        places, gained = first + np.flatnonzero(gained <= 0), gained[gained <= 0]
        if len(places):
            lost = (theirs[:, None] - _swapped(score, others, rows[places], columns)).mean(axis=0)
            better[places] = (lost <= 0) & (gained + lost < 0)
    return better


def _swapped(score: Score, rows: Floats, others: Floats, columns: list[int]) -> Floats:
    """[rows, others] each row's score with each other row's values in these columns."""
    places: dict[bytes, int] = {}  # many share their values, which are then scored once
    which = [places.setdefault(one.tobytes(), len(places)) for one in others[:, columns]]
    mixed = np.repeat(rows[:, None], len(places), axis=1)
    mixed[:, :, columns] = np.frombuffer(b"".join(places)).reshape(len(places), -1)
    return score.forest.score(mixed.reshape(-1, rows.shape[1])).reshape(len(rows), -1)[:, which]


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
