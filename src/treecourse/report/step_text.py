"""Values, steps and safe ranges in words."""

import math
from collections.abc import Mapping
from decimal import Decimal

import numpy as np

from treecourse.actions.features import Feature
from treecourse.actions.moves import Choice, Move, Quantity, Waiting
from treecourse.actions.space import ActionSpace
from treecourse.arrays import Floats


def step_text(space: ActionSpace, move: Move, before: Floats, after: Floats) -> str:
    """One move in words, as an instruction."""
    if isinstance(move, Waiting):
        return f"Wait {_months_text(move.months(before[None], after[None])[0])}"
    if isinstance(move, Choice) and len(move.columns) > 1:
        names = (*move.state_names, "no listed level")
        old, new = (names[state] for state in move.state_of(np.array([before, after])))
        return f'{move.label}: change from "{old}" to "{new}"'
    feature = space.features[move.columns[0]]
    old_value, new_value = before[feature.index], after[feature.index]
    old, new = (value_text(space, feature, value) for value in (_as_typed(old_value), new_value))
    if feature.column.is_text:  # a level such as 1000 to 5000 would run into the sentence
        old, new = old if math.isnan(old_value) else f'"{old}"', f'"{new}"'
    verb = "change"
    is_quantity = isinstance(move, Quantity) and move.is_amount
    if is_quantity and math.isfinite(old_value) and old_value not in feature.special:
        verb = "raise" if new_value > old_value else "lower"
    return f"{move.label}: {verb} from {old} to {new}"


def further_text(space: ActionSpace, move: Move, direction: int, end: float | None) -> str:
    """What follows a step that may be overshot: to `end`, or else to the person's limit."""
    words = ("or less", "or more") if not isinstance(move, Choice) else ("or lower", "or higher")
    if end is None:
        return f" {words[direction > 0]}"
    way = "up" if direction > 0 else "down"
    return f" {words[direction > 0]}, {way} to {position_text(space, move, end)}"


def position_text(space: ActionSpace, move: Move, position: float) -> str:
    """A move's number, state or months."""
    if isinstance(move, Waiting):
        return _months_text(position)
    if isinstance(move, Choice):
        return f'"{move.state_names[int(position)]}"'
    return value_text(space, move.feature, position)


def _as_typed(value: float) -> float:
    """A float32 column's 8.3 arrives as 8.300000190734863."""
    is_float32 = 1e-30 < abs(value) < 1e7 and float(np.float32(value)) == value
    return float(str(np.float32(value))) if is_float32 and len(str(value)) > 14 else value


def change_text(space: ActionSpace, name: str, before: Floats, after: Floats) -> str:
    """One feature's change as a fact, for those that follow from a step."""
    old, new = (rounded_text(space, name, row) for row in (before, after))
    return f"{space.features[space.schema.index(name)].label} goes from {old} to {new}"


def rounded_text(
    space: ActionSpace, name: str, row: Floats, computed: Mapping[str, float] | None = None
) -> str:
    """A row's value of one feature, or of one of its `computed` columns, rounded for reading."""
    if computed and name in computed:
        return amount_text(computed[name], "", rounded=True)
    feature = space.features[space.schema.index(name)]
    return value_text(space, feature, row[feature.index], rounded=True)


def range_text(
    space: ActionSpace, move: Move, low: float, high: float, is_exact: bool
) -> str | None:
    """None for one value beside which others may work too."""
    if isinstance(move, Waiting):
        first, last = f"{low:g}", _months_text(high)
    else:
        feature = space.features[move.columns[0]]
        first, last = number_text(low), value_text(space, feature, high)
    if low == high:
        return f"exactly {last}" if is_exact else None
    is_listed = isinstance(move, Quantity) and move.grid.listed is not None
    return f"{'any allowed value' if is_listed else 'anything'} from {first} to {last} works"


def _months_text(months: float) -> str:
    return f"{months:g} month" + ("" if months == 1 else "s")


def value_text(space: ActionSpace, feature: Feature, value: float, rounded: bool = False) -> str:
    """Every digit is printed unless `rounded`, so that the printed value is the checked one."""
    level = space.schema.decode_value(feature.index, value) if math.isfinite(value) else value
    if isinstance(level, str | bool):
        return str(level)
    if value in feature.special.tolist():
        return special_text(feature, value)
    return amount_text(value, feature.spec.unit or "", rounded)


def special_text(feature: Feature, code: float) -> str:
    label = feature.special_label(code)
    return f'"{label}"' if label else f"the code {number_text(code)}"


def amount_text(value: float, unit: str, rounded: bool) -> str:
    if math.isnan(value):
        return "missing"
    if math.isinf(value):
        return "infinity" if value > 0 else "minus infinity"
    shown = value
    if rounded and value % 1:
        shown = round(value, max(3 - math.floor(math.log10(abs(value))), 0))
    if shown == 1 and unit in ("days", "weeks", "months", "years"):
        unit = unit[:-1]
    text = number_text(shown) + (unit if unit in ("", "%") else f" {unit}")
    return text if shown == value else f"about {text}"


def number_text(value: float) -> str:
    value = float(value)
    if value.is_integer() and abs(value) < 2**53:
        return f"{int(value):,}" if abs(value) >= 10_000 else str(int(value))
    if not 1e-9 < abs(value) < 1e15:
        return repr(value)
    return format(Decimal(repr(value)), ",f" if abs(value) >= 10_000 else "f")
