"""Declared actions that a budget can never pay for, and that so count for nobody."""

from collections.abc import Iterator
from dataclasses import fields

import numpy as np

from treecourse.actions.costs import Cost
from treecourse.actions.limits import Limits
from treecourse.actions.moves import Choice, Move, Quantity
from treecourse.actions.space import ActionSpace
from treecourse.actions.spans import affordable
from treecourse.arrays import Floats
from treecourse.notes import warn
from treecourse.printing import beside, in_full

_MOST_NAMED = 8


def unaffordable(space: ActionSpace, cost: Cost, budget: float | None) -> dict[str, float]:
    """The label and the least cost of each such action."""
    if budget is None:
        return {}
    return {
        label: float(prices.min())
        for move in space.moves
        for label, prices in _prices(space, move, cost)
        if prices.size and not affordable(prices, budget).any()
    }


def unaffordable_sentence(actions: dict[str, float], cost: Cost, budget: float) -> str:
    named = [
        f"{label} (costs at least {beside(least, [budget], kind='g')})"
        for label, least in list(actions.items())[:_MOST_NAMED]
    ]
    named += [f"and {len(actions) - _MOST_NAMED:,} more"] * (len(actions) > _MOST_NAMED)
    what = (
        "this declared action, so it is"
        if len(actions) == 1
        else "these declared actions, so they are"
    )
    return (
        f"The {cost} budget of {in_full(budget)} cannot pay for {what} in effect ruled out: "
        f"{'; '.join(named)}."
    )


def warn_of_unaffordable(space: ActionSpace, cost: Cost, budget: float | None) -> str | None:
    """Warn if there are such actions, and return the sentence that names them."""
    actions = unaffordable(space, cost, budget)
    if budget is None or not actions:
        return None
    sentence = unaffordable_sentence(actions, cost, budget)
    remedy = (
        "Raise the budget, or lower `cost`, `weight`, `step` or `cost_per_month` in the actions."
    )
    if cost == "changes" and budget < 1:
        remedy = "That is less than one change: give the number of changes as the budget."
    warn(f"{sentence} {remedy}")
    return sentence


def _prices(space: ActionSpace, move: Move, cost: Cost) -> Iterator[tuple[str, Floats]]:
    """What the cheapest ways to make a move cost. Filling in a value is an action of its own."""
    filling = f"Filling in {move.label}"
    if isinstance(move, Quantity):
        yield move.label, _single_steps(space, move, cost)
        if move.feature.spec.fillable:
            yield filling, np.array([move.fill_cost(cost)])
    elif isinstance(move, Choice):
        prices, is_open = move.prices(cost), move.allowed.copy()
        np.fill_diagonal(is_open, False)
        between, from_unlisted = prices[:-1][is_open[:-1]], prices[-1][is_open[-1]]
        yield move.label, between
        if move.scale is not None and space.limits.fillable[move.columns].all():
            yield filling, from_unlisted
    else:
        ticks = [one.period for one in move.clocks if one.rate and one.period <= move.max_months]
        yield move.label, move.prices(cost)[ticks]


def _single_steps(space: ActionSpace, move: Quantity, cost: Cost) -> Floats:
    """From each value of the reference to the nearest allowed one, up and down."""
    feature = move.feature
    own = feature.scale.knots
    column = (getattr(space.limits, one.name)[..., move.columns] for one in fields(Limits))
    limits = Limits(*column)
    low, high = (ends[:, 0] for ends in limits.bounds(own[:, None]))
    below, above = (ends[:, 0] for ends in limits.nearest(own[:, None]))
    up = move.grid.at_least(np.max([np.nextafter(own, np.inf), low, above], axis=0))
    down = move.grid.at_most(np.min([np.nextafter(own, -np.inf), high, below], axis=0))
    old, new = np.tile(own, 2), np.append(up, down)
    fits = np.append(up <= high, down >= low) & np.isfinite(new)
    return move.weight * feature.scale.shift(old[fits], new[fits], cost)
