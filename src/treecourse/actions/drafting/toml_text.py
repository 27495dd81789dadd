"""Writing a first action file from a table, with everything fixed.

Remarks start with ##, and suggestions with a single #, so that uncommenting leaves valid TOML.
Rules of which only one can be taken up stand among the remarks.
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from treecourse.actions.drafting.profiles import MAX_LISTED_LEVELS, ColumnProfile
from treecourse.actions.drafting.suggestions import Suggestions
from treecourse.actions.grid import Grid
from treecourse.actions.spec import FORMAT_VERSION, TimeSpec
from treecourse.tables.names import quoted

_GUIDE = """\
## What an applicant can change. So far, nothing: every feature is fixed.
## For each feature that a person can act on, set change to "increase", "decrease" or "any".
## Then add what applies:
##   min, max                          the values that may be advised (default: the table's range)
##   max_change, max_change_percent    how far one person may be asked to move
##   min_change                        the smallest move worth advising
##   weight                            above 1 for what is harder than it looks, below 1 for easier
##   label, unit                       the words that plans use
## Advice comes in multiples of `step`, which is a guess from the table's values: check it.
## A category lists either what is `allowed`, or its `levels` from low to high."""


def draft(profiles: Sequence[ColumnProfile], suggestions: Suggestions) -> str:
    features = [one for one in profiles if not one.left_out]
    shared = _shared_codes(features)
    # On these, `allowed` would quietly limit the wait or the formula's inputs.
    following = {name for rates in suggestions.clocks.values() for name in rates}
    following |= {keys["derive"] for _, keys in suggestions.rules if "derive" in keys}
    lines = (_feature_lines(one, shared, one.name in following) for one in features)
    blocks = [
        [_GUIDE, f"version = {FORMAT_VERSION}", 'default = "fixed"'],
        _top_level_codes(shared),
        [f"## Left out: {quoted(one.name)} {one.left_out}." for one in profiles if one.left_out],
        ["[features]", *(line for own in lines for line in own)],
        *_suggestion_blocks(suggestions),
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def _shared_codes(features: Sequence[ColumnProfile]) -> list[float]:
    """The codes to declare once: where several columns have some, and none spans them."""
    if sum(bool(one.codes) for one in features) < 3:
        return []
    codes = sorted({code for one in features for code in one.codes})
    ranges = [one.distinct[[0, -1]] for one in features if len(one.distinct)]
    return [code for code in codes if not any(low <= code <= high for low, high in ranges)]


def _top_level_codes(shared: list[float]) -> list[str]:
    remark = "## These look like codes, not quantities, so they are never advised. Check them."
    return [remark, _pair("special", shared)] if shared else []


def _feature_lines(profile: ColumnProfile, shared: list[float], follows: bool) -> Iterator[str]:
    keys: dict[str, Any] = {"change": "fixed"}
    if profile.kind == "number" and not (profile.is_coded if follows else profile.is_listed):
        # A step that the values miss is the default anyway, and gets a warning where it is idle.
        if not follows or Grid.of_step(profile.step).holds(profile.distinct).all():
            keys["step"] = profile.step
    elif profile.kind == "number" and len(profile.distinct) <= MAX_LISTED_LEVELS:
        keys["allowed"] = profile.distinct.tolist()
        if not profile.is_coded:
            yield "## Only these values occur. If those between can too, give a `step` instead."
    if 0 < len(profile.levels) <= MAX_LISTED_LEVELS:
        keys["levels" if profile.is_ordered else "allowed"] = list(profile.levels)
    if not set(profile.codes) <= set(shared):
        keys["special"] = list(profile.codes)
        codes = ", ".join(map(_value, profile.codes))
        yield f"## Likely a code, not a quantity, and so never advised: {codes}. Check it."
    if profile.may_be_target:
        yield "## If this is the target, delete its line."
    missing = f", {profile.n_missing:,} missing" if profile.n_missing else ""
    least = profile.min_change if "step" in keys and not follows else None
    hint = f"; try {_pair('min_change', least)}" if least else ""
    yield f"{_pair(profile.name, keys)}  # {_contents(profile)}{missing}{hint}"


def _contents(profile: ColumnProfile) -> str:
    if profile.kind == "category":
        if profile.is_ordered:
            return "ordered by their labels: check the order"
        return f"a category of {len(profile.levels):,}"
    if profile.kind == "flag":
        return "0 or 1"
    if profile.is_coded:
        return f"a category of {len(profile.distinct):,}, to the model"
    low, high = (
        np.format_float_positional(end, 10, fractional=False, trim="-")
        for end in profile.distinct[[0, -1]]
    )
    text = f"{'whole numbers' if profile.decimals == 0 else 'numbers'} from {low} to {high}"
    return text + ", taken as a quantity, not a category" * profile.has_few_values


def _suggestion_blocks(suggestions: Suggestions) -> Iterator[list[str]]:
    if suggestions.rules:
        yield ["## Rules that hold throughout the table. Uncomment those that must always hold."]
    for reason, keys in suggestions.rules:
        yield [f"## {reason}", *_commented("[[rules]]", keys)]
    for choices in suggestions.equations:
        yield [
            "## These formulas all hold in every row, so the table cannot show which column is",
            "## computed from the others. Uncomment only the rule that is true of your system.",
            *(f"#{line}" for keys in choices for line in _commented("[[rules]]", keys)),
        ]
    if suggestions.clocks:
        cost = TimeSpec.model_fields["cost_per_month"].default
        keys = {"max_months": 12, "cost_per_month": cost, **suggestions.clocks}
        yield [
            "## By their names, these grow as time passes. Uncomment to let plans advise waiting,",
            "## which moves them all together; leave them fixed above.",
            *_commented("[time]", keys),
        ]


def _commented(heading: str, keys: dict[str, Any]) -> list[str]:
    return [f"# {line}" for line in (heading, *(_pair(*item) for item in keys.items()))]


def _pair(key: str, value: Any) -> str:
    return f"{key if re.fullmatch(r'[A-Za-z0-9_-]+', key) else _value(key)} = {_value(value)}"


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(_pair(*item) for item in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_value, value)) + "]"
    if isinstance(value, str):
        text = json.dumps(value, ensure_ascii=False)
        return "".join(one if one.isprintable() else f"\\U{ord(one):08x}" for one in text)
    return json.dumps(value).removesuffix(".0")
