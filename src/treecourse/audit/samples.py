"""The two costly figures, which come from a seeded sample: realism and blocking limits."""

from typing import NamedTuple

import numpy as np

from treecourse.advice.advisor import Advisor
from treecourse.advice.blockers import Limit, lift_each
from treecourse.advice.options import SearchOptions
from treecourse.arrays import Floats
from treecourse.audit.record import Bin, Blocker, Blockers, Realism, Spread
from treecourse.audit.rounding import quantile, round_steps
from treecourse.audit.scope import with_little_work
from treecourse.search.query import Status

_MOST_HELD_OUT = 500
_USUAL = 0.95
_BINS = 25


def spread_of(values: Floats, counts: Floats, edges: list[float]) -> Spread:
    """`values` ascend. A bin holds its upper edge, and the last one all that lies beyond."""
    which = np.searchsorted(edges[1:-1], values * (1 - 1e-12))
    heights = np.bincount(which, counts, len(edges) - 1)
    return Spread(
        count=int(counts.sum()),
        median=quantile(values, counts, 0.5),
        p90=quantile(values, counts, 0.9),
        bins=tuple(
            Bin(low=edges[place], high=edges[place + 1], count=int(height))
            for place, height in enumerate(heights)
        ),
    )


def real_distances(advisor: Advisor, seed: int) -> Floats:
    """How far some real accepted applicants are from the others: the yardstick for realism."""
    positions = advisor.neighbours.positions
    if len(positions) < 2:
        return np.zeros(0)
    size = min(max(len(positions) // 10, 1), _MOST_HELD_OUT)
    held = np.random.default_rng(seed).choice(positions, size, replace=False)
    return np.sort(advisor.neighbours.distance(advisor.space.reference[held], without=held))


def realism_of(advisor: Advisor, planned: Floats, out_of: int, seed: int) -> Realism | None:
    real = real_distances(advisor, seed)
    if not (len(planned) and len(real)):
        return None
    own = np.sort(advisor.neighbours.distance(planned))
    edges = round_steps(max(own[-1], real[-1]), _BINS)
    return Realism(
        **vars(spread_of(own, np.ones(len(own)), edges)),
        out_of=out_of,
        real=spread_of(real, np.ones(len(real)), edges),
        unusual=float((own > quantile(real, np.ones(len(real)), _USUAL)).mean()),
    )


class Lifted(NamedTuple):
    """Some people without recourse, and their status with each limit gone."""

    rows: Floats
    statuses: dict[Limit, np.ndarray]


def lift_limits(
    advisor: Advisor, stuck: Floats, options: SearchOptions, n_jobs: int | None
) -> Lifted:
    side, deadline = with_little_work(options), advisor.deadline(options, len(stuck), n_jobs)
    return Lifted(stuck, lift_each(advisor, stuck, side, deadline, n_jobs))


def blockers_of(lifted: Lifted, out_of: int) -> Blockers:
    stuck = lifted.rows
    closed, limits = np.ones(len(stuck), bool), []
    for limit, status in lifted.statuses.items():
        closed &= status == Status.IMPOSSIBLE
        opens, undecided = (int((status == one).sum()) for one in (Status.FEASIBLE, Status.UNKNOWN))
        if opens or undecided:
            share = opens / len(stuck)
            limits.append(Blocker(**vars(limit), opens=opens, undecided=undecided, share=share))
    limits.sort(key=lambda blocker: -blocker.opens)
    return Blockers(
        count=len(stuck), out_of=out_of, no_single_limit=int(closed.sum()), limits=tuple(limits)
    )
