"""The cheapest plan that ends near a real accepted applicant."""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from treecourse.actions.costs import DISTANCE_TOLERANCE, for_ranking
from treecourse.advice.neighbours import Neighbours
from treecourse.arrays import Floats
from treecourse.search.engine import Engine
from treecourse.search.query import Aim, Answers, Query, Status, Windows

_FIRST_GROUP, _LARGEST_GROUP = 8, 2048


def solve_near(
    engine: Engine,
    row: Floats,
    query: Query,
    neighbours: Neighbours,
    limit: float,
    n_jobs: int | None,
) -> Answers:
    """Answer for one row, among the plans that end within `limit` of some neighbour.

    Those plans fill one box per neighbour, so each box is searched under the best cost so far.
    """
    engine.compile(query.cost)
    deadline = min(time.monotonic() + (query.time_limit or np.inf), query.deadline or np.inf)
    query = replace(query, deadline=deadline)
    free = engine.solve(row[None], query)
    if free.status[0] == Status.IMPOSSIBLE:
        return free
    if free.has_plan[0]:  # a neighbour that is missed here is met again among the boxes
        distance = neighbours.distance(free.rows, deadline=_share_of_the_time(deadline, 0.25))
        if distance[0] <= limit + DISTANCE_TOLERANCE:
            return free
    best, is_proved = None, True
    best_rank: tuple[float, ...] = (np.inf,)
    for boxes in _boxes(neighbours, row, engine.windows(row[None]), limit, deadline):
        if boxes is None:
            return _verdict(row, free, best, False)
        before = np.repeat(row[None], len(boxes.low), axis=0)
        found = engine.solve(before, query, n_jobs=n_jobs, windows=boxes)
        is_proved &= bool(np.isin(found.status, (Status.OPTIMAL, Status.IMPOSSIBLE)).all())
        found = found.take(found.has_plan)
        for place, rank in enumerate(_ranks(engine, before[: len(found.rows)], found, query)):
            if rank < best_rank:
                best, best_rank = found.take([place]), rank
        if best is not None and query.aim == Aim.ANY:
            return _verdict(row, free, best, False)
        if best is not None and query.aim == Aim.CHEAPEST:
            query = replace(query, budget=float(best.cost[0]))
    return _verdict(row, free, best, is_proved)


def _boxes(
    neighbours: Neighbours, row: Floats, allowed: Windows, limit: float, deadline: float
) -> Iterator[Windows | None]:
    """Growing groups of boxes, the likeliest first. None ends them if time runs out."""
    blocks, size = neighbours.within_reach(row, allowed, limit), _FIRST_GROUP
    while time.monotonic() < deadline:
        met, pause = [], _share_of_the_time(deadline, 0.5)  # the other half is for searching them
        for block in blocks:
            met.append(block)
            if time.monotonic() > pause:
                break
        if not met:
            return
        positions, effort = map(np.concatenate, zip(*met, strict=True))
        waiting = positions[np.argsort(effort, kind="stable")]
        while len(waiting) and time.monotonic() < deadline:
            boxes = neighbours.windows(row, allowed, limit, waiting[:_LARGEST_GROUP])
            waiting = waiting[_LARGEST_GROUP:]
            while len(boxes.low):
                yield boxes.take(slice(size))
                boxes, size = boxes.take(slice(size, None)), min(2 * size, _LARGEST_GROUP)
    yield None


def _share_of_the_time(deadline: float, share: float) -> float:
    now = time.monotonic()
    return now + share * (deadline - now)


def _ranks(engine: Engine, before: Floats, found: Answers, query: Query) -> list[tuple[float, ...]]:
    if query.aim == Aim.HIGHEST:
        return [(-margin,) for margin in engine.margin(found.rows)]
    shift = engine.space.cost(before, found.rows, "percentile")
    count = engine.space.moves_made(before, found.rows).sum(axis=1)
    return list(zip(for_ranking(found.cost), for_ranking(shift), count, strict=True))


def _verdict(row: Floats, free: Answers, best: Answers | None, is_proved: bool) -> Answers:
    answer = Answers.accepted(row[None]) if best is None else best
    if best is None:
        answer.status[0] = Status.IMPOSSIBLE if is_proved else Status.UNKNOWN
        answer.cost[0], answer.lower_bound[0] = np.nan, np.inf if is_proved else free.lower_bound[0]
    else:
        answer.status[0] = Status.OPTIMAL if is_proved else Status.FEASIBLE
        answer.lower_bound[0] = best.cost[0] if is_proved else free.lower_bound[0]
    return answer
