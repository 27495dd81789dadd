"""What the screen's choices mean as options: a step ruled out, hard or bounded, and "lasting"."""

from typing import Any

from treecourse.actions.changes import plain_value
from treecourse.actions.costs import Cost
from treecourse.actions.moves import Choice, Move, Quantity, Waiting
from treecourse.actions.space import ActionSpace
from treecourse.advice.advisor import Advisor
from treecourse.advice.limiting import TIME
from treecourse.advice.options import SearchOptions

HARD = 3  # times the usual cost
SURVIVAL = 0.8


def lasting_options(advisor: Advisor, defaults: SearchOptions) -> dict[str, Any]:
    survival = defaults.survival or (SURVIVAL if advisor.replicas else None)
    return {"steady": defaults.steady or True, "survival": survival}


def move_data(space: ActionSpace, cost: Cost) -> list[dict[str, Any]]:
    return [_one_move(space, move, cost) for move in space.moves]


def _one_move(space: ActionSpace, move: Move, cost: Cost) -> dict[str, Any]:
    features = [space.features[column] for column in move.columns]
    names = [feature.name for feature in features]
    data: dict[str, Any] = {"label": move.label, "features": names, "bounds": [], "levels": None}
    if isinstance(move, Waiting):
        is_priced = move.cost_per_month > 0 and cost != "changes"
        return data | {
            "cannot": {TIME: {"max_months": 0}},
            "hard": {TIME: {"cost_per_month": HARD * move.cost_per_month}} if is_priced else None,
            "bounds": [_bound("at most", "months", TIME, "max_months", move.max_months)],
        }
    if isinstance(move, Quantity):
        data["bounds"] = _number_bounds(space, move)
    elif len(names) == 1:
        data["levels"] = _levels(space, move)
    movable = [feature.name for feature in features if feature.change != "fixed"]
    return data | {
        "cannot": {name: {"change": "fixed"} for name in movable},
        "hard": {name: {"weight": HARD * move.weight} for name in movable},
    }


def _number_bounds(space: ActionSpace, move: Quantity) -> list[dict[str, Any]]:
    feature, limits = move.feature, space.limits
    sides = (
        ("min", "at least", limits.low[feature.index], "increase"),
        ("max", "at most", limits.high[feature.index], "decrease"),
    )
    return [
        _bound(text, feature.spec.unit, feature.name, key, widest)
        for key, text, widest, other_way in sides
        if feature.change != other_way
    ]


def _bound(text: str, unit: str | None, subject: str, key: str, widest: float) -> dict[str, Any]:
    return {"text": text, "unit": unit, "subject": subject, "key": key, "widest": widest}


def _levels(space: ActionSpace, move: Choice) -> list[Any] | None:
    """Those that some plan could advise."""
    is_target = [
        any(start != state for start in column.nonzero()[0])
        for state, column in enumerate(move.allowed.T)
    ]
    codes = move.states[is_target, 0]
    return [plain_value(space, move.columns[0], code) for code in codes] or None
