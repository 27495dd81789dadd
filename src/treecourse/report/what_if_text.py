"""Offers, single-feature values and one call's limits, in words."""

from collections.abc import Iterator
from typing import Any

from treecourse.actions.features import Feature
from treecourse.report.step_text import amount_text, special_text
from treecourse.tables.json_values import Data

_MOST_LEVELS_TOLD = 5


def alone_sentence(entry: Data, feature: Feature, is_accepted: bool) -> str:
    """For one line of `each_alone`. A label may be a plural, so it takes no verb."""
    unit, verdict = feature.spec.unit, "rejected" if is_accepted else "accepted"
    is_number = entry["tried"] is not None

    def told(value: Any) -> str:
        is_code = not isinstance(value, str) and value in feature.special
        return special_text(feature, value) if is_code else _value(value, unit)

    codes, sides = entry["levels"], [entry["below"], entry["above"]]
    values = [one for one in sides if one is not None]
    if not values and entry["nearest"] is not None:
        values = [entry["nearest"]]
    if is_number or sides == [None, None]:
        values += [level for level in codes if level not in values]
    fact = f"{entry['label']}: {told(entry['value'])}."
    if not values:
        low, high = entry["tried"] or (0, 0)
        span = f"No value from {_value(low)} to {_value(high, unit)}"
        span += f", in steps of {_value(entry['step'])}," if entry["step"] not in (None, 1) else ""
        subject = span if is_number else "No other value"
        return f"{fact} {subject} would alone have changed the decision."
    others = len(values) - _MOST_LEVELS_TOLD
    words = [*map(told, values[:_MOST_LEVELS_TOLD]), *[f"{others:,} more"] * (others > 0)]
    return f"{fact} At {' or '.join(words)}, the application would have been {verdict}."


def offer_sentence(offer: Data, amount: Data, term: Data | None) -> str:
    """`amount` and `term` give each feature's `label` and `unit`."""
    start = f"{term['label']} {_value(offer['term'], term['unit'])}: " if term else ""
    if offer["amount"] is None:
        return (
            f"{start}no allowed amount is accepted." if term else "No allowed amount is accepted."
        )
    largest = _value(offer["amount"], amount["unit"])
    span = f"from {_value(offer['lowest'])} to " * (offer["lowest"] != offer["amount"])
    caveat = "" if offer["smaller_accepted"] else "; not every smaller amount is accepted"
    return f"{start}{amount['label']} {span or 'of '}{largest}{caveat}."


def limits_text(limits: Data) -> str:
    entries = (f"{name} {', '.join(_keys(entry))}" for name, entry in limits.items())
    return f"Under these limits: {'; '.join(entries)}."


def _keys(entry: Data) -> Iterator[str]:
    for key, value in entry.items():
        if key == "change" and value:
            yield {"fixed": "fixed", "any": "may go either way"}.get(value, f"may only {value}")
        elif value is None:
            yield f"without {key}"
        else:
            yield f"{key} {_value(value) if type(value) is float else value}"


def _value(value: Any, unit: str | None = None) -> str:
    if isinstance(value, str | bool):
        return f'"{value}"'
    return amount_text(value, unit or "", rounded=False)
