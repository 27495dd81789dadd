"""Proving that nobody in a segment has a plan, whatever their other values.

Every row that anybody in it could reach lies in one box, which is worked out column by column. If
the search finds no accepted row in that box, nobody has a plan. The box leaves out the rules, the
formulas and the sharing of the budget, so a failure here proves nothing.

A score with an offset, or with a probed or untraced step, gives no proof.
"""

import math

import numpy as np

from treecourse.actions.features import Feature
from treecourse.actions.moves import Choice, Quantity, Waiting
from treecourse.actions.space import ActionSpace
from treecourse.advice.advisor import Advisor
from treecourse.advice.anybody import Values, search_anybody, with_work
from treecourse.advice.options import SearchOptions
from treecourse.arrays import LARGEST, floats
from treecourse.audit.segment_rules import Rule
from treecourse.columns import UNSEEN
from treecourse.models.pipelines.probe import probed_steps
from treecourse.search.query import Aim, Status

_ROOM = 1e-9  # for rounding, always on the side of a wider box


def nobody_has_a_plan(
    advisor: Advisor, rule: Rule, options: SearchOptions, work: float, deadline: float = math.inf
) -> bool:
    """False also where it stays undecided."""
    decision, space = advisor.decision.with_margin(options.margin), advisor.space
    is_probed = bool(probed_steps(decision.columns))
    # To ask less is sound. An offset or an untraced step could give any score, and a probed step
    # is known only on the values that it was given.
    forests = [
        forest
        for forest in decision.deciding
        if forest.offset is None
        and all(one.program for one in forest.computed.over_raw)
        and not (is_probed and forest in decision.score_forests)
    ]
    box = [within_reach(space, one, rule.get(one.index), options) for one in space.features]
    query = with_work(Aim.ANY, work, deadline)
    alone = [[forest] for forest in forests if forest not in decision.score_forests]
    for asked in [*alone, forests] if len(forests) > len(alone) else alone:
        if search_anybody(space, asked, box, query).status == Status.IMPOSSIBLE:
            return True
    return False


def within_reach(
    space: ActionSpace, feature: Feature, start: Values | None, options: SearchOptions
) -> Values:
    """At least all the values that a column can have after a plan, from any of `start`."""
    if start is None:
        return _anything(feature)
    if not space.changeable[feature.index]:
        return start
    place = space.move_of_column.get(feature.index)
    move = None if place is None else space.moves[place]
    budget = math.inf if options.budget is None else options.budget * (1 + _ROOM)
    if isinstance(move, Quantity):
        return _after_number(space, move, start, options, budget)
    if isinstance(move, Choice) and len(move.columns) == 1:
        is_start = np.append(start.hold(feature, move.states[:, 0]), True)
        is_start[-1] = start.has_range or not np.isin(start.others, move.states).all()
        is_open = move.allowed & (move.prices(options.cost) <= budget)
        reached = move.states[is_open[is_start].any(axis=0), 0].tolist()
        return start._replace(others=(*start.others, *reached))
    if isinstance(move, Waiting):
        clock = move.clocks[move.columns.index(feature.index)]
        months = np.flatnonzero(move.prices(options.cost) <= budget).max()
        low, high = _known_range(feature, start)
        gain = clock.rate * (months // clock.period)
        return start.widened(min(low, low + gain), max(high, high + gain))
    return _anything(feature)


def _anything(feature: Feature) -> Values:
    column = feature.column
    gap = (math.nan,) * column.allows_missing
    if column.is_text or (column.levels is not None and not column.allows_unseen):
        unseen = (UNSEEN,) * column.allows_unseen
        return Values(others=(*column.codes.tolist(), *unseen, *gap))
    return Values(max(column.low, -LARGEST), min(column.high, LARGEST), gap)


def _known_range(feature: Feature, start: Values) -> tuple[float, float]:
    others = floats(start.others)
    known = others[feature.is_known(others)]
    return float(known.min(initial=start.low)), float(known.max(initial=start.high))


def _after_number(
    space: ActionSpace, move: Quantity, start: Values, options: SearchOptions, budget: float
) -> Values:
    feature, limits, column = move.feature, space.limits, move.feature.index
    least, most = float(limits.low[column]), float(limits.high[column])
    low, high = _known_range(feature, start)
    reached = start
    if low <= high:
        ends = floats([low, high])
        if limits.may_fall[column]:
            new = max(-_furthest(space, move, -1, ends, options, budget), least)
            reached = reached.widened(float(move.grid.at_least(new)), min(high, most))
        if limits.may_rise[column]:
            new = min(_furthest(space, move, 1, ends, options, budget), most)
            reached = reached.widened(max(low, least), float(move.grid.at_most(new)))
    may_fill = limits.fillable[column] and move.fill_cost(options.cost) <= budget
    if may_fill and not feature.is_known(floats(start.others)).all():
        reached = reached.widened(least, most)
    return reached


def _furthest(
    space: ActionSpace,
    move: Quantity,
    way: int,
    ends: np.ndarray,
    options: SearchOptions,
    budget: float,
) -> float:
    """A bound on `way` times the new value, for anybody who starts between the `ends`."""
    limits, column, scale = space.limits, move.feature.index, move.feature.scale
    front = float((way * ends).max())
    if math.isinf(front):
        return math.inf
    shift = budget / move.weight if move.weight else math.inf
    bounds, share = [front + limits.max_change[column]], limits.max_change_share[column]
    if share <= 1:  # above that, somebody further back can get further ahead
        bounds.append(front + share * abs(front))
    if options.cost == "mad":
        bounds.append(front + shift * scale.deviation)
    elif options.cost == "changes":
        bounds.append(front if shift < 1 else math.inf)
    else:
        apart = way * (scale.percentile(scale.knots) - scale.percentile(way * front))
        too_far = (way * scale.knots)[apart > shift + _ROOM].min(initial=math.inf)
        return min(_with_room(min(bounds), front), math.nextafter(too_far, -math.inf))
    return _with_room(min(bounds), front)


def _with_room(bound: float, start: float) -> float:
    return float(bound + _ROOM * (abs(bound) + abs(start)))
