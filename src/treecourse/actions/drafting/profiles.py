"""What a table's columns look like, as a starting point for an action file."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from treecourse.actions.grid import Grid, default_step, is_whole
from treecourse.arrays import Floats
from treecourse.columns import Column
from treecourse.notes import warn
from treecourse.tables.cells import Unreadable
from treecourse.tables.names import fold, tidy

MAX_LISTED_LEVELS = 60
FEW_VALUES = 12

_ROWS_A_VALUE = 5  # with fewer, a gap between values may well be chance
_ID_WORDS = {"id", "key", "uuid", "ref", "reference", "number", "no", "nr", "index", "row"}
_TARGET_WORDS = {
    *("target", "label", "y", "class", "outcome", "default", "defaulted", "bad", "good"),
    *("approved", "accepted", "rejected", "risk", "status", "performance"),
}
_NINES = re.compile(r"9+[6-9]")
_NOTHING = re.compile(r"(none|no|never|nothing|unemployed)\b|.*/no ")
_BELOW = re.compile(r"^\D*(<|≤|under|below|less|up to)|or (less|fewer)")
_ABOVE = re.compile(r"^\D*(>|≥|over|above|more)|or more|\+")
_RANGE = re.compile(r"\d\D*(-|\u2013|to|<)\D*\d")
_PERIOD = re.compile(r"(?<![a-z])(day|week|month|year)")
_GRADES = ("none", "very low", "low", "medium", "moderate", "high", "very high")


@dataclass(frozen=True, eq=False)
class ColumnProfile:
    name: str
    kind: Literal["number", "flag", "category", "other"]
    values: Floats = field(default_factory=lambda: np.empty(0))  # NaN where missing or a code
    codes: tuple[float, ...] = ()
    levels: tuple[str, ...] = ()
    is_ordered: bool = False
    n_missing: int = 0
    left_out: str = ""  # why it is taken to be no feature
    may_be_target: bool = False
    is_coded: bool = False  # whether the model takes its numbers for a category's levels

    @cached_property
    def distinct(self) -> Floats:
        return np.unique(self.values[~np.isnan(self.values)])

    @cached_property
    def words(self) -> list[str]:
        """The name in lower-case words, whether written in_this_way or InThisWay."""
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", self.name)
        return re.findall(r"[^\W\d_]+|\d+", spaced.lower())

    @cached_property
    def decimals(self) -> int | None:
        """How many decimals the values are rounded to, if they are."""
        fits = (n for n in range(7) if Grid.of_step(float(f"1e-{n}")).holds(self.distinct).all())
        return next(fits, None)

    @cached_property
    def step(self) -> float:
        """The default step, or a coarser round one that every value is a multiple of."""
        finest = default_step(self.values[~np.isnan(self.values)])
        if len(self.distinct) < 5 and is_whole(self.distinct):
            return finest
        power = round(math.log10(finest))
        steps = [float(f"{digit}e{power + n}") for n in range(7) for digit in (1, 5)]
        return max((s for s in steps if Grid.of_step(s).holds(self.distinct).all()), default=finest)

    @cached_property
    def min_change(self) -> float | None:
        """A round size of several steps, within a tenth of the interquartile range, if any is."""
        low, high = np.nanquantile(self.values, [0.25, 0.75], method="nearest")
        if low == high and len(self.distinct) > 1:  # as with savings, where most people have none
            low, high = np.nanquantile(self.values[self.values != low], [0.25, 0.75])
        power = math.floor(math.log10(self.step) + 1e-12)
        sizes = np.array([float(f"{digit}e{power + n}") for n in range(9) for digit in (1, 2, 5)])
        sizes = sizes[Grid.of_step(self.step).holds(sizes) & (sizes > self.step)]
        return max(sizes[sizes <= (high - low) / 10].tolist(), default=None)

    @cached_property
    def has_few_values(self) -> bool:
        count, n_rows = len(self.distinct), int((~np.isnan(self.values)).sum())
        return self.kind == "number" and 1 < count <= min(FEW_VALUES, n_rows / _ROWS_A_VALUE)

    @cached_property
    def is_listed(self) -> bool:
        """Whether only the values seen should be advised, since steps would fall between them."""
        if self.is_coded or not self.has_few_values:
            return self.is_coded
        n_steps = round(np.ptp(self.distinct) / self.step) + 1
        is_count = np.diff(self.distinct[:3]).tolist() == [1, 1]  # which skips rare high values
        return n_steps > len(self.distinct) and not is_count


def profile_columns(
    table: pd.DataFrame, features: Mapping[str, Column] | None = None
) -> list[ColumnProfile]:
    """One profile per column. Without the model's `features`, an id and a target are guessed."""
    names = [str(label) for label in table.columns]
    profiles = [_profile(name, table.iloc[:, place]) for place, name in enumerate(names)]
    counts, target = Counter(names), _likely_target(profiles)

    def why_left_out(profile: ColumnProfile) -> str:
        if counts[profile.name] > 1:
            return "names more than one column"
        if features is not None and profile.name not in features:
            return "is not one of the model's features"
        if features is None and profile is target and _TARGET_WORDS & set(profile.words):
            return "looks like the target"
        if features is None and _is_id(profile, len(table)):
            return "looks like an id"
        return profile.left_out

    coded = {name for name, column in (features or {}).items() if column.levels is not None}
    profiles = [replace(one, is_coded=True) if one.name in coded else one for one in profiles]
    return [
        replace(one, left_out=why_left_out(one), may_be_target=features is None and one is target)
        for one in profiles
    ]


def _profile(name: str, cells: pd.Series) -> ColumnProfile:
    if cells.dtype == object:
        cells = _readable(cells).infer_objects()
    present = cells.dropna()
    n_missing = len(cells) - len(present)
    contents = pd.api.types.infer_dtype(present)
    if not len(present):
        return ColumnProfile(name, "other", left_out="is empty")
    if contents == "string":
        levels = _levels(present)
        order = _natural_order(levels)
        return ColumnProfile(
            name, "category", levels=order or levels, is_ordered=bool(order), n_missing=n_missing
        )
    if contents not in ("integer", "floating", "mixed-integer-float", "boolean"):
        return ColumnProfile(name, "other", left_out="holds neither numbers nor categories")
    values = cells.to_numpy(np.float64, na_value=np.nan, copy=True)
    values[np.isinf(values)] = np.nan
    n_missing = int(np.isnan(values).sum())
    codes = _likely_codes(values[~np.isnan(values)])
    values[np.isin(values, codes)] = np.nan
    if np.isnan(values).all():
        return ColumnProfile(name, "other", left_out="holds no finite number")
    is_flag = np.isin(values[~np.isnan(values)], (0, 1)).all()
    return ColumnProfile(name, "flag" if is_flag else "number", values, codes, n_missing=n_missing)


def _readable(cells: pd.Series) -> pd.Series:
    is_bad = cells.map(lambda cell: isinstance(cell, Unreadable)).astype(bool)
    if is_bad.any():
        message = f"{cells[is_bad].iloc[0].reason} Such cells were left out."
        warn(message)
    return cells.mask(is_bad)


def _levels(cells: pd.Series) -> tuple[str, ...]:
    """Each level in its commonest spelling."""
    spellings: dict[str, str] = {}
    for text in cells.value_counts().index:
        spellings.setdefault(fold(text), tidy(text))
    return tuple(spellings[key] for key in sorted(spellings))


def _natural_order(levels: tuple[str, ...]) -> tuple[str, ...]:
    """The levels from low to high where their labels are grades or bands, else nothing."""
    if not 1 < len(levels) <= MAX_LISTED_LEVELS:
        return ()
    texts = [fold(level) for level in levels]
    if all(text in _GRADES for text in texts):
        return tuple(sorted(levels, key=lambda level: _GRADES.index(fold(level))))
    places = [place for text in texts if (place := _place_of_band(text))]
    has_ends = any(_BELOW.search(text) or _ABOVE.search(text) for text in texts)
    are_ranges = all(_RANGE.search(text) for text in texts)
    if len({period for text in texts for period in _PERIOD.findall(text)}) > 1:
        return ()  # by their numbers alone, 6 months would come after 2 years
    if len(set(places)) < len(levels) or not (has_ends or are_ranges):
        return ()
    return tuple(level for _, level in sorted(zip(places, levels, strict=True)))


def _place_of_band(text: str) -> tuple[float, int] | None:
    number = re.search(r"(\d+(?:\.\d+)?)(k\b)?", re.sub(r"(?<=\d)[,. ](?=\d{3}\b)", "", text))
    if number is None:
        return (-math.inf, 0) if _NOTHING.match(text) else None
    side = -1 if _BELOW.search(text) else int(bool(_ABOVE.search(text)))
    return float(number[1]) * (1000 if number[2] else 1), side


def _likely_codes(values: Floats) -> tuple[float, ...]:
    """A few negatives in a column that is otherwise not negative, or nines far above the rest."""
    distinct, counts = np.unique(values, return_counts=True)
    negative, rest = distinct[distinct < 0], distinct[distinct >= 0]
    codes = []
    if 0 < len(negative) <= 3 and is_whole(negative) and len(rest) > 1:
        is_round = [code > -10 or _NINES.fullmatch(f"{-code:.0f}") for code in negative]
        stands_apart = negative[-1] < -1 or len(rest) > 3 * len(negative) + 3
        if all(is_round) and stands_apart:
            codes += negative.tolist()
    nines = [code for code in rest[-3:].tolist() if _NINES.fullmatch(f"{code:.15g}")]
    below = rest[~np.isin(rest, nines)]
    nines = [code for code in nines if len(below) > 1 and code > 1.1 * below[-1]]
    if counts[np.isin(distinct, nines)].sum() > 1 and is_whole(np.array(nines)):
        codes += nines
    return tuple(codes)


def _is_id(profile: ColumnProfile, n_rows: int) -> bool:
    count = len(profile.levels) or len(profile.distinct)
    if profile.words[-1:] == ["id"] and count > n_rows / 2:
        return True
    if count < max(n_rows, 10):
        return False
    is_running = profile.kind == "number" and bool((np.diff(profile.values) == 1).all())
    return profile.kind == "category" or is_running or bool(_ID_WORDS & set(profile.words[-1:]))


def _likely_target(profiles: list[ColumnProfile]) -> ColumnProfile | None:
    """A column of two values that has a target's name, or else stands last."""
    binary = [one for one in profiles if (len(one.levels) or len(one.distinct)) == 2]
    at_ends = [one for one in (*profiles[-1:], *profiles[:1]) if one in binary]
    named = [one for one in binary if one.words and set(one.words) <= _TARGET_WORDS]
    hinted = [one for one in at_ends if _TARGET_WORDS & set(one.words)]
    last = [one for one in at_ends if one is profiles[-1]]
    if len(binary) > 1 and last and last[0].words[:1] == binary[-2].words[:1]:
        last = []  # one of a group of dummies
    return next(iter([*hinted, *named, *last]), None)
