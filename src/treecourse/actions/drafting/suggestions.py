"""Rules that hold throughout a table, and columns that look like clocks.

The suggestions fit together: no column is in two groups, derived twice, or derived from itself.
Where an equation could be solved for several of its columns, each solution is offered.

They are groups of dummies; sums, products and ratios, up to the columns' own rounding; and columns
that are in order on every row. Each holds on every row that has the values.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations, permutations
from typing import Any, NamedTuple

import numpy as np

from treecourse.actions.drafting.profiles import ColumnProfile
from treecourse.arrays import Floats
from treecourse.printing import percent

MAX_COMPARED_COLUMNS = 200
MAX_ORDER_RULES = 20

_FEWEST_ROWS = 20  # on fewer, a rule may well hold by chance
_SAMPLE_ROWS = 1000  # candidates come from a sample, and are then checked on every row
_RESERVED = {"and", "or", "not", "in", "true", "false"}
_RATIO_WORDS = {"ratio", "rate", "share", "percent", "pct", "fraction", "per", "to", "dti", "ltv"}
_ELAPSING = {"since", "employed", "employment", "job", "history", "age", "tenure", "address"}
_ELAPSING |= {"residence", "book", "file", "oldest", "customer", "experience"}
_CLOCK_UNITS = {
    **dict.fromkeys(("months", "month", "mths", "mos", "mo", "m"), ("per_month", 1)),
    **dict.fromkeys(("years", "year", "yrs"), ("per_year", 1)),
    "days": ("per_month", 30),
}


class Suggestion(NamedTuple):
    reason: str
    keys: dict[str, Any]  # of one [[rules]] entry


class Solution(NamedTuple):
    """An equation, solved for one of its columns."""

    column: ColumnProfile
    parts: list[ColumnProfile]
    keys: dict[str, Any]


class Suggestions(NamedTuple):
    rules: list[Suggestion]
    equations: list[list[dict[str, Any]]]  # of each, the rules of which one may be true
    clocks: dict[str, dict[str, int]]  # per_month and per_year


def suggest(profiles: Sequence[ColumnProfile]) -> Suggestions:
    usable = [one for one in profiles if not one.left_out and len(one.distinct) > 1]
    flags = [one for one in usable if one.kind == "flag"]
    numbers = [one for one in usable if one.kind == "number"]
    compared = [one for one in numbers if "`" not in one.name][:MAX_COMPARED_COLUMNS]
    inputs: dict[ColumnProfile, set[ColumnProfile]] = {}
    rules = list(_groups(flags))
    equations: dict[frozenset[ColumnProfile], list[dict[str, Any]]] = {}
    for solutions in (*_sums(compared), *_ratios(compared)):
        derived, parts, keys = solutions[0]
        if len(solutions) > 1:
            equations.setdefault(frozenset([derived, *parts]), [one.keys for one in solutions])
        elif derived not in inputs and derived not in (sources := _sources(parts, inputs)):
            inputs[derived] = sources
            reason = "This gives the column in every row. It is then recomputed, never changed."
            rules.append(Suggestion(reason, keys))
    tied = {frozenset(pair) for columns in equations for pair in combinations(columns, 2)}
    rules += _orders([one for one in compared if one not in inputs], tied)
    clocks = _clocks([one for one in numbers if one not in inputs])
    return Suggestions(rules, list(equations.values()), clocks)


def _sources(
    parts: Sequence[ColumnProfile], inputs: dict[ColumnProfile, set[ColumnProfile]]
) -> set[ColumnProfile]:
    return set(parts).union(*(_sources(list(inputs.get(part, ())), inputs) for part in parts))


def _groups(flags: list[ColumnProfile]) -> Iterator[Suggestion]:
    """Dummies whose names start alike, and then neighbours that are never 1 together."""
    by_prefix: dict[str, list[ColumnProfile]] = {}
    for flag in flags:
        for cut in re.finditer(r"[_:=. ]|(?<=\D)(?=\d+$)", flag.name):
            by_prefix.setdefault(flag.name[: cut.end()], []).append(flag)
    free = dict.fromkeys(flags)
    for prefix in sorted(by_prefix, key=len):
        members = [one for one in dict.fromkeys(by_prefix[prefix]) if one in free]
        if found := len(members) > 1 and (_one_hot(members, 1) or _thermometer(members)):
            yield found
            free = {one: None for one in free if one not in members}
    rest = list(free)
    while len(rest) > 1:
        end = 1
        while end < len(rest) and (_complete_rows(rest[: end + 1]).sum(axis=1) <= 1).all():
            end += 1
        if found := end > 1 and _one_hot(rest[:end], _FEWEST_ROWS):
            yield found
        rest = rest[end if found else 1 :]


def _one_hot(members: list[ColumnProfile], least_overlap: float) -> Suggestion | None:
    """`least_overlap` is how many rows would have two 1s if the columns were unrelated."""
    rows = _complete_rows(members)
    ones, counts = rows.sum(axis=1), rows.sum(axis=0)
    if len(rows) < _FEWEST_ROWS or ones.max() > 1:
        return None
    names = [one.name for one in members]
    if ones.min() == 1:
        return Suggestion("Exactly one of these is 1 in every row.", {"one_hot": names})
    if (counts.sum() ** 2 - (counts**2).sum()) / (2 * len(rows)) < least_overlap:
        return None
    reason = "At most one of these is 1 in any row."
    return Suggestion(reason, {"one_hot": names, "optional": True})


def _thermometer(members: list[ColumnProfile]) -> Suggestion | None:
    members = sorted(members, key=lambda one: -np.nansum(one.values))
    drops = -np.diff(_complete_rows(members), axis=1)
    if len(drops) < _FEWEST_ROWS or (drops < 0).any() or not drops.any(axis=0).all():
        return None
    reason = "Each of these is 1 only where the one before it is."
    return Suggestion(reason, {"thermometer": [one.name for one in members]})


def _sums(numbers: list[ColumnProfile]) -> Iterator[list[Solution]]:
    """Each column is fitted to those before it; an exact fit with weights of 1 or -1 is a sum."""
    basis: list[ColumnProfile] = []
    for column in sorted(numbers, key=lambda one: int(np.isnan(one.values).sum())):
        rows = _sample([*basis, column])
        rows = rows[~np.isnan(rows).any(axis=1)][: 2 * len(basis) + 100]
        if len(rows) < len(basis) + _FEWEST_ROWS:
            continue
        weights = np.linalg.lstsq(rows[:, :-1], rows[:, -1], rcond=None)[0]
        if not np.allclose(rows[:, :-1] @ weights, rows[:, -1], rtol=1e-6, atol=1e-6):
            basis.append(column)
            continue
        added, taken = (
            [basis[place] for place in np.flatnonzero(np.abs(weights - sign) < 1e-4)]
            for sign in (1, -1)
        )
        sides = [sorted(side, key=numbers.index) for side in ([column, *taken], added)]
        solutions = [
            _solved(one, other, [part for part in own if part is not one])
            for own, other in (sides, sides[::-1])
            for one in own
        ]
        if added and all(solutions):
            yield sorted(filter(None, solutions), key=lambda one: numbers.index(one.column))


def _solved(
    column: ColumnProfile, added: list[ColumnProfile], taken: list[ColumnProfile]
) -> Solution | None:
    if not _gives(sum(one.values for one in added) - sum(one.values for one in taken), column):
        return None
    formula = " - ".join([" + ".join(map(_in_rule, added)), *map(_in_rule, taken)])
    return _solution(column, [*added, *taken], formula, column.decimals or None)


def _ratios(numbers: list[ColumnProfile]) -> Iterator[list[Solution]]:
    def likeness(place: int) -> tuple[bool, int, int]:
        one = numbers[place]
        return (
            bool(_RATIO_WORDS & set(one.words)),
            9 if one.decimals is None else one.decimals,
            place,
        )

    rows = _sample(numbers) if numbers else np.empty((0, 0))
    for place in sorted(range(len(numbers)), key=likeness, reverse=True):
        ratio = numbers[place]
        telling = rows[np.abs(rows[:, place]) > 0][:100]
        if len(ratio.distinct) < 10 or len(telling) < _FEWEST_ROWS:
            continue
        others = np.delete(np.arange(len(numbers)), place)
        scales, tops, bottoms = (axis.ravel() for axis in np.meshgrid([1, 100], others, others))
        for row in telling:
            guesses = scales * _divided(row[tops], row[bottoms])
            keep = ~(np.abs(guesses - row[place]) > _tolerance(ratio, row[place]))
            scales, tops, bottoms = scales[keep], tops[keep], bottoms[keep]
        for scale, top, bottom in zip(scales, tops, bottoms, strict=True):
            if solutions := _product_solutions(ratio, numbers[top], numbers[bottom], int(scale)):
                yield solutions
                break


def _product_solutions(
    ratio: ColumnProfile, top: ColumnProfile, bottom: ColumnProfile, scale: int
) -> list[Solution]:
    """The ways to solve ratio = scale * top / bottom that give their column in every row."""
    if not _gives(scale * _divided(top.values, bottom.values), ratio):
        return []
    times, over = ("", "") if scale == 1 else (f"{scale} * ", f" / {scale}")
    solutions = [
        _solution(one, [top, other], f"{times}{_in_rule(top)} / {_in_rule(other)}", one.decimals)
        for one, other in ((ratio, bottom), (bottom, ratio))
        if _gives(scale * _divided(top.values, other.values), one)
    ]
    if _gives(ratio.values * bottom.values / scale, top):
        formula = f"{_in_rule(ratio)} * {_in_rule(bottom)}{over}"
        solutions.append(_solution(top, [ratio, bottom], formula, top.decimals))
    # Endless decimals among round numbers can only have been computed.
    unrounded = [one for one in solutions if one.column.decimals is None]
    is_plain = sum(one.decimals is None for one in (ratio, top, bottom)) == len(unrounded) == 1
    return unrounded if is_plain else solutions


def _divided(top: Floats, bottom: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return top / np.where(bottom == 0, np.nan, bottom)


def _tolerance(column: ColumnProfile, values: Floats) -> Floats:
    rounding = 0 if column.decimals is None else 0.5 * 10.0**-column.decimals
    return rounding + 1e-7 * np.abs(values) + 1e-12


def _gives(computed: Any, column: ColumnProfile) -> bool:
    known = ~np.isnan(computed - column.values)
    computed, stored = computed[known], column.values[known]
    is_telling = len(stored) >= _FEWEST_ROWS and np.ptp(stored) > 0
    return bool(is_telling and (np.abs(computed - stored) <= _tolerance(column, stored)).all())


def _solution(
    column: ColumnProfile, parts: list[ColumnProfile], formula: str, decimals: int | None
) -> Solution:
    keys = {"derive": column.name, "formula": formula}
    return Solution(column, parts, keys if decimals is None else {**keys, "decimals": decimals})


def _orders(numbers: list[ColumnProfile], tied: set[frozenset[ColumnProfile]]) -> list[Suggestion]:
    """Pairs in order on every row, although their ranges overlap far too much for chance."""
    if len(numbers) < 2:
        return []
    rows, chances = _sample(numbers), {}
    for low, high in permutations(range(len(numbers)), 2):
        is_tied = frozenset([numbers[low], numbers[high]]) in tied
        if not is_tied and not (rows[:, low] > rows[:, high]).any():
            small, large = _complete_rows([numbers[low], numbers[high]]).T
            breaks = np.sort(large).searchsorted(small).sum() / max(len(small), 1)
            is_unlikely = breaks >= max(_FEWEST_ROWS, len(small) / 50)
            if is_unlikely and (small <= large).all() and _are_akin(numbers[low], numbers[high]):
                chances[low, high] = breaks / len(small)
    direct = [
        (low, high)
        for low, high in sorted(chances, key=lambda pair: -chances[pair])
        if not any((low, mid) in chances and (mid, high) in chances for mid in range(len(numbers)))
    ]
    return [
        Suggestion(
            f"True of every row; {percent(chances[low, high], 0)} would break it if they were "
            "unrelated.",
            {"require": f"{_in_rule(numbers[low])} <= {_in_rule(numbers[high])}"},
        )
        for low, high in direct[:MAX_ORDER_RULES]
    ]


def _are_akin(one: ColumnProfile, other: ColumnProfile) -> bool:
    """Whether two columns seem to be in one unit: they share a word, or are often equal."""
    equal = (one.values == other.values) & (one.values != 0)
    return bool(set(one.words) & set(other.words)) or bool(equal.mean() > 0.01)


def _clocks(numbers: list[ColumnProfile]) -> dict[str, dict[str, int]]:
    clocks: dict[str, dict[str, int]] = {}
    for one in numbers:
        # In a name such as "in the last 6 months", the unit measures a window.
        before = ["", *one.words]
        units = [word for at, word in enumerate(one.words) if not before[at].isdigit()]
        unit = next((_CLOCK_UNITS[word] for word in units if word in _CLOCK_UNITS), None)
        if unit is None and "age" in one.words and one.distinct[-1] <= 120:
            unit = _CLOCK_UNITS["years"]
        if unit and _ELAPSING & set(one.words) and one.distinct[0] >= 0:
            clocks.setdefault(unit[0], {})[one.name] = unit[1]
    return dict(sorted(clocks.items()))


def _complete_rows(columns: Sequence[ColumnProfile]) -> Floats:
    rows = np.column_stack([one.values for one in columns])
    return rows[~np.isnan(rows).any(axis=1)]


def _sample(columns: Sequence[ColumnProfile]) -> Floats:
    stride = -(-len(columns[0].values) // _SAMPLE_ROWS)
    return np.column_stack([one.values[::stride] for one in columns])


def _in_rule(column: ColumnProfile) -> str:
    is_plain = re.fullmatch(r"[^\W\d]\w*", column.name) and column.name.lower() not in _RESERVED
    return column.name if is_plain else f"`{column.name}`"
