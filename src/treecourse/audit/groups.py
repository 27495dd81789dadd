"""Sorting people into groups. A census of each column comes first, so that chunks agree."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import pairwise, product
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from treecourse.arrays import Floats, Longs
from treecourse.audit.rounding import quantile, rounded_up
from treecourse.errors import DataError, OptionError, suggestion
from treecourse.tables.cells import Unreadable, is_missing
from treecourse.tables.names import fold, match_name, tidy

MISSING = "(missing)"
MAX_GROUPS = 1000

_MOST_UNBANDED = 10
_MOST_EXACT_NUMBERS = 20_000
_QUARTILES = (0.25, 0.5, 0.75)

Value = float | str | None


@dataclass
class Census:
    """How often each value of one column occurs. Past a limit, numbers keep only four digits."""

    name: str
    texts: Counter[str] = field(default_factory=Counter)
    numbers: Counter[float] = field(default_factory=Counter)
    order: list[str] = field(default_factory=list)  # of a pandas category
    is_coarse: bool = False

    @classmethod
    def of(cls, name: str, cells: pd.Series) -> "Census":
        census, (which, values) = cls(name), _distinct(name, cells)
        for value, count in zip(values, np.bincount(which, minlength=len(values)), strict=True):
            if isinstance(value, str):
                census.texts[value] += int(count)
            elif value is not None:
                census.numbers[value] += int(count)
        if isinstance(cells.dtype, pd.CategoricalDtype):
            census.order = [fold(_label(_value(one, True))) for one in cells.cat.categories]
        census._keep_small()
        return census

    def merge(self, other: "Census") -> None:
        self.texts.update(other.texts)
        self.numbers.update(other.numbers)
        self.order = self.order or other.order
        self.is_coarse |= other.is_coarse
        self._keep_small()

    def _keep_small(self) -> None:
        if len(self.texts) > 4 * MAX_GROUPS:  # spellings of one group count apart here
            raise _too_many(self.name)
        self.is_coarse |= len(self.numbers) > _MOST_EXACT_NUMBERS
        if self.is_coarse:
            values = _coarse(list(self.numbers))
            counts = pd.Series(list(self.numbers.values())).groupby(values).sum()
            self.numbers = Counter(counts.to_dict())


@dataclass(frozen=True)
class Grouping:
    """One column's groups: any bands, then the values that stand alone, then `MISSING`."""

    name: str
    labels: tuple[str, ...]
    edges: tuple[float, ...] = ()

    def codes(self, cells: pd.Series) -> Longs:
        which, values = _distinct(self.name, cells)
        first = len(self.edges) + 1 if self.edges else 0
        alone = {fold(label): code for code, label in enumerate(self.labels) if code >= first}
        numbers = np.array([one if isinstance(one, float) else np.nan for one in values])
        codes = np.searchsorted(self.edges, numbers, side="right")
        codes_alone = [float(label) for label in alone if _is_number(label)]
        named = np.isnan(numbers) | np.isin(numbers, codes_alone) | (not self.edges)
        for place in np.flatnonzero(named):
            codes[place] = alone.get(fold(_label(values[place])), len(self.labels) - 1)
        return codes[which]


@dataclass(frozen=True)
class Groups:
    """Each column's grouping, and with `cross` also their combinations."""

    columns: tuple[Grouping, ...] = ()
    cross: bool = False

    def __post_init__(self) -> None:
        if self.cross and len(self.columns) < 2:
            raise OptionError("Crossing groups takes at least two columns.")
        if self.cross and math.prod(len(one.labels) - 1 for one in self.columns) > MAX_GROUPS:
            raise OptionError(f"Crossing these columns gives more than {MAX_GROUPS:,} groups.")

    @property
    def labels(self) -> dict[str, tuple[str, ...]]:
        labels = {one.name: one.labels for one in self.columns}
        if self.cross:
            crossed = tuple(map(", ".join, product(*labels.values())))
            labels[" and ".join(labels)] = crossed
        return labels

    def codes(self, table: pd.DataFrame) -> list[Longs]:
        """For each entry of `labels`, every row's group. `table` holds just the columns."""
        codes = [one.codes(table.iloc[:, place]) for place, one in enumerate(self.columns)]
        if self.cross:
            sizes = [len(one.labels) for one in self.columns]
            codes.append(np.ravel_multi_index(tuple(codes), sizes))
        return codes


def take_census(table: pd.DataFrame) -> list[Census]:
    return [Census.of(str(name), cells) for name, cells in table.items()]


def decide_groups(
    censuses: Sequence[Census],
    bands: Mapping[str, Sequence[float]] | None,
    special: Mapping[str, list[float]],
    cross: bool,
) -> Groups:
    """`bands` gives the edges of some columns, and `special` the codes that are no quantities."""
    names, edges = [census.name for census in censuses], {}
    if len(set(names)) < len(names):
        raise OptionError("A column is named twice among the groups.")
    if not isinstance(bands, Mapping | None):
        raise OptionError("bands maps a column to its edges, such as {'age': [30, 45, 60]}.")
    for name, given in (bands or {}).items():
        if (own := match_name(name, names)) is None:
            hint = suggestion(name, names)
            raise OptionError(f"Bands are given for {name!r}, which is not a group column.{hint}")
        edges[own] = _checked_edges(own, given)
    codes = {name: special.get(match_name(name, special) or "", []) for name in names}
    return Groups(tuple(_grouping(c, edges.get(c.name), codes[c.name]) for c in censuses), cross)


def _grouping(census: Census, edges: tuple[float, ...] | None, special: list[float]) -> Grouping:
    codes = _coarse(special).tolist() if census.is_coarse else special
    quantities = sorted(census.numbers.keys() - set(codes))
    if edges and census.texts:
        raise DataError(
            f"{census.name!r} cannot be banded: it holds text, such as {min(census.texts)!r:.60}."
        )
    if edges is None and len(quantities) > _MOST_UNBANDED and not census.texts:
        values, counts = np.array(quantities), np.array([census.numbers[q] for q in quantities])
        finite = values[np.isfinite(values)]
        values = values.clip(finite.min(), finite.max())  # no band starts at infinity
        edges = _quartile_edges(values, counts)
    if not edges and census.is_coarse:
        raise _too_many(census.name)
    numbers = sorted(special if edges else census.numbers)
    spellings: dict[str, str] = {fold(_label(number)): _label(number) for number in numbers}
    commonest = sorted(census.texts, key=lambda text: (-census.texts[text], text))
    for text in sorted(commonest, key=lambda text: _rank(fold(text), census.order)):
        spellings.setdefault(fold(text), text)
    spellings.pop(MISSING, None)
    if len(spellings) > MAX_GROUPS:
        raise _too_many(census.name)
    labels = (*_band_labels(edges or ()), *spellings.values(), MISSING)
    return Grouping(census.name, labels, edges or ())


def _coarse(numbers: list[float]) -> Floats:
    return -rounded_up(-np.array(numbers, float), 4)


def _rank(text: str, order: list[str]) -> tuple[int, float, str]:
    place = order.index(text) if text in order else len(order)
    return place, float(text) if _is_number(text) else math.inf, text


def _quartile_edges(values: Floats, counts: Floats) -> tuple[float, ...]:
    """The quartiles, with only as many digits as their spread calls for."""
    cuts = [quantile(values, counts, share) for share in _QUARTILES]
    cuts = [max(cut, float(values[1])) for cut in cuts]  # so that the lowest band holds someone
    spread = cuts[-1] - cuts[0]
    if 0 < spread < math.inf:
        cuts = [round(cut, 1 - math.floor(math.log10(spread))) or cut for cut in cuts]
    return tuple(sorted(set(cuts)))


def _checked_edges(name: str, given: Any) -> tuple[float, ...]:
    edges: list[Any] = list(given) if np.ndim(given) == 1 else [None]
    are_numbers = all(isinstance(edge, Real) and math.isfinite(edge) for edge in edges)
    if not (len(edges) < MAX_GROUPS and are_numbers and all(a < b for a, b in pairwise(edges))):
        raise OptionError(f"The bands of {name!r} must be rising numbers, such as 30, 45, 60.")
    return tuple(map(float, edges))


def _band_labels(edges: tuple[float, ...]) -> list[str]:
    texts = [_label(edge) for edge in edges]
    between = [f"{low} to under {high}" for low, high in pairwise(texts)]
    return [f"under {texts[0]}", *between, f"{texts[-1]} and over"] if edges else []


def _distinct(name: str, cells: pd.Series) -> tuple[Longs, list[Value]]:
    try:
        which, found = pd.factorize(cells)
    except (TypeError, NotImplementedError):
        raise DataError(f"The group column {name!r} holds lists or other nested values.") from None
    is_category = isinstance(cells.dtype, pd.CategoricalDtype)
    values = [*(_value(cell, is_category) for cell in found.tolist()), None]
    return which % len(values), values


def _value(cell: Any, is_category: bool) -> Value:
    if type(cell) not in (float, int) and (is_missing(cell) or isinstance(cell, Unreadable)):
        return None
    if isinstance(cell, bool | np.bool_) or not isinstance(cell, float | int | Real | Decimal):
        return tidy(cell) or None
    return _label(float(cell)) if is_category else float(cell) + 0.0


def _label(value: Value) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return MISSING if value is None else value


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False


def _too_many(name: str) -> DataError:
    return DataError(
        f"{name!r} has more than {MAX_GROUPS:,} different values, which is too many for groups."
    )
