"""What happens to one value on its way from a raw column to the trees.

A step maps an array of numbers, or an object array of labels, to another. Between its `edges` it
is monotone, and either takes every number or none.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treecourse.actions.programs import Program
from treecourse.arrays import LARGEST, Bools, Floats, floats
from treecourse.columns import INFINITIES, Level
from treecourse.models.float_boundaries import LARGEST_FLOAT32, below

Cells = NDArray[Any]


class Step:
    is_identity: ClassVar[bool] = False
    keeps_labels: ClassVar[bool] = False  # a category comes out under its own label
    infinities: tuple[float, ...] = ()  # those that it treats like the nearest finite number

    def __call__(self, cells: Cells) -> Cells:
        return cells

    def rejects(self, cells: Cells) -> Bools:
        """Which cells make the library raise an error."""
        return np.zeros(cells.shape, bool)

    @property
    def edges(self) -> Floats:
        """The last number of each piece but the highest."""
        return np.empty(0)


def as_numbers(cells: Cells) -> Floats:
    """Text becomes infinity, which nothing that needs numbers accepts."""
    if cells.dtype != object:
        return cells
    return floats([math.inf if isinstance(cell, str) else cell for cell in cells])


def _around(values: Any) -> Floats:
    numbers = floats([value for value in values if not isinstance(value, str) and value == value])
    return np.concatenate([below(numbers), numbers])


@dataclass(frozen=True)
class Domain(Step):
    """Lets through the numbers that the next stage can take."""

    allows_missing: bool = True
    low: float = -LARGEST
    high: float = LARGEST
    infinities: tuple[float, ...] = ()
    is_identity = True

    def __call__(self, cells: Cells) -> Floats:
        return as_numbers(cells)

    def rejects(self, cells: Cells) -> Bools:
        values = as_numbers(cells)
        outside = (values < self.low) | (values > self.high)
        return outside if self.allows_missing else outside | np.isnan(values)

    @property
    def edges(self) -> Floats:
        return np.append(below(self.low), self.high)


ANY_NUMBER = Domain(infinities=INFINITIES)


def float32_domain(allows_missing: bool = True) -> Domain:
    return Domain(allows_missing, -LARGEST_FLOAT32, LARGEST_FLOAT32)


@dataclass(frozen=True)
class Curve(Step):
    """A monotone function, which leaves a missing value missing."""

    function: Callable[[Floats], Floats]

    def __call__(self, cells: Cells) -> Floats:
        values = np.array(as_numbers(cells))
        present = ~np.isnan(values)
        if present.any():
            with np.errstate(all="ignore"):
                values[present] = self.function(np.clip(values[present], -LARGEST, LARGEST))
        return values


@dataclass(frozen=True)
class Blank(Step):
    """Reads the numbers from `low` to `high` as missing."""

    low: float
    high: float

    def __call__(self, cells: Cells) -> Floats:
        values = as_numbers(cells)
        return np.where((values >= self.low) & (values <= self.high), np.nan, values)

    @property
    def edges(self) -> Floats:
        return np.append(below(self.low), self.high)


@dataclass(frozen=True)
class _Gaps(Step):
    marker: Any  # what stands for a gap: NaN, None, or a code such as -999

    @property
    def marks_missing(self) -> bool:
        return bool(pd.isna(self.marker))

    def found_in(self, cells: Cells) -> Bools:
        return pd.isna(cells) if self.marks_missing else np.asarray(cells == self.marker)

    @property
    def edges(self) -> Floats:
        return _around([] if self.marks_missing else [self.marker])


@dataclass(frozen=True)
class Fill(_Gaps):
    """Puts `value` into the gaps."""

    value: Level
    is_made_up: bool  # the value is a placeholder, not one of the column's own
    keeps_labels = True

    def __call__(self, cells: Cells) -> Cells:
        filled = cells.astype(object if isinstance(self.value, str) else cells.dtype)
        filled[self.found_in(cells)] = self.value
        return filled

    def rejects(self, cells: Cells) -> Bools:
        return pd.isna(cells) & (not self.marks_missing)


@dataclass(frozen=True)
class Flag(_Gaps):
    """1 for a gap, else 0."""

    allows_gaps: bool = True

    def __call__(self, cells: Cells) -> Floats:
        return floats(self.found_in(cells))

    def rejects(self, cells: Cells) -> Bools:
        gaps = self.found_in(cells)
        return (pd.isna(cells) & ~gaps) | (gaps & (not self.allows_gaps))


@dataclass(frozen=True, eq=False)
class Bins(Step):
    """A value per bin. A bin starts at its inner edge."""

    inner_edges: Floats
    values: Floats

    def __call__(self, cells: Cells) -> Floats:
        return self.values[np.searchsorted(self.inner_edges, as_numbers(cells), side="right")]

    @property
    def edges(self) -> Floats:
        return below(self.inner_edges)


@dataclass(frozen=True)
class Codes(Step):
    """Marks numbers as the codes of categories, which the trees read as they are."""

    levels: tuple[Level, ...]
    is_identity = True


@dataclass(frozen=True, eq=False)
class Lookup(Step):
    """A number per category. None for `unseen` or `missing` means that the library raises."""

    places: Mapping[Level, int]  # each label's place in `values`
    values: Floats
    unseen: float | None
    missing: float | None
    # How the live model wants the column: as a pandas category, as Python objects, as strings and
    # integers only, or as `values`.
    form: Literal["category", "object", "label", "code"] | None = None
    label_dtype: Any = None  # of a pandas category's labels
    missing_is_none: bool = False  # it was fitted on None, which it tells apart from NaN
    originals: Cells | None = None  # by place, the intervals, dates or codes that labels stand for

    @classmethod
    def of_codes(cls, labels: Any, unseen: float | None, form: Any) -> "Lookup":
        """Each label gives its own position."""
        places = {label: place for place, label in enumerate(labels)}
        return cls(places, floats(np.arange(len(labels))), unseen, math.nan, form)

    @cached_property
    def levels(self) -> tuple[Level, ...]:
        return tuple(self.places)

    def __call__(self, cells: Cells) -> Floats:
        return np.append(self.values, np.array([self.missing, self.unseen], float))[self._of(cells)]

    def rejects(self, cells: Cells) -> Bools:
        places = self._of(cells)
        return ((places == -1) & (self.unseen is None)) | ((places == -2) & (self.missing is None))

    def _of(self, cells: Cells) -> NDArray[np.intp]:
        """Each cell's place, with -1 for an unseen label and -2 for a missing one."""
        find = self.places.get
        return np.array([find(c, -1) if c == c else -2 for c in cells.tolist()], np.intp)

    @cached_property
    def edges(self) -> Floats:
        return _around(self.places)


@dataclass(frozen=True, eq=False)
class Labelled(Step):
    """From places among the labels to the labels."""

    labels: tuple[Any, ...]

    def __call__(self, cells: Cells) -> Cells:
        places = np.where(np.isnan(cells), -1, np.clip(cells, 0, len(self.labels) - 1))
        return np.array([*self.labels, math.nan], object)[places.astype(int)]

    @property
    def edges(self) -> Floats:
        return floats(np.nextafter(np.arange(1.0, len(self.labels)), 0))


@dataclass(frozen=True)
class Chain:
    """One raw column and the steps that its values have taken so far."""

    column: int
    steps: tuple[Step, ...] = ()
    source: "Combined | None" = None  # where it starts instead, if not at a raw column

    def then(self, *steps: Step) -> "Chain":
        return Chain(self.column, (*self.steps, *steps), self.source)

    @property
    def is_plain(self) -> bool:
        return all(step.is_identity for step in self.steps)

    @property
    def computes(self) -> bool:
        """Whether its result depends on the precision in which it is run."""
        return any(isinstance(step, Curve | Bins | Fill) for step in self.steps)

    def __call__(self, cells: Cells) -> Floats:
        for step in self.steps:
            cells = step(cells)
        return as_numbers(cells)

    def rejects(self, cells: Cells) -> Bools:
        rejected = np.zeros(cells.shape, bool)
        for step in self.steps:
            rejected |= step.rejects(cells)
            cells = step(cells)
        return rejected


@dataclass(frozen=True, eq=False)
class Combined:
    """A column that a step makes of several. Column i of `program` is the end of `inputs[i]`."""

    name: str
    inputs: tuple[Chain, ...]
    program: Program
    step: str = ""
    # Without a program: why it has none, and its values for [rows, inputs].
    untraced: tuple[str, Callable[[Floats], Floats]] | None = None
    cells: pd.Series | None = None  # some of its values, in the step's own type

    @property
    def chain(self) -> Chain:
        return Chain(-1, (), self)


def descended(chains: Iterable[Chain]) -> list[Chain]:
    """The chains, each after those that its source reads."""
    found: list[Chain] = []
    seen: set[Combined] = set()

    def visit(chain: Chain) -> None:
        if chain.source is not None and chain.source not in seen:
            seen.add(chain.source)
            for one in chain.source.inputs:
                visit(one)
        found.append(chain)

    for chain in chains:
        visit(chain)
    return found


def raw_chains(chains: Iterable[Chain]) -> list[Chain]:
    """Every chain that starts at a raw column, also those that end in a combined one."""
    return [chain for chain in descended(chains) if chain.source is None]


def rebased(chains: Iterable[Chain], change: Callable[[Chain], Chain]) -> tuple[Chain, ...]:
    """The chains, with `change` made to each of their `raw_chains`."""
    sources: dict[Combined, Combined] = {}

    def changed(chain: Chain) -> Chain:
        if (source := chain.source) is None:
            return change(chain)
        if source not in sources:
            sources[source] = replace(source, inputs=tuple(map(changed, source.inputs)))
        return replace(chain, source=sources[source])

    return tuple(map(changed, chains))


def with_first_steps(
    read: Sequence[Chain], unread: Sequence[Chain], by_column: Mapping[int, Step]
) -> tuple[tuple[Chain, ...], tuple[Chain, ...]]:
    """Both, with a new first step for some raw columns. They still share their combined ones."""
    both = rebased(
        [*read, *unread],
        lambda c: Chain(c.column, (by_column[c.column], *c.steps)) if c.column in by_column else c,
    )
    return both[: len(read)], both[len(read) :]
