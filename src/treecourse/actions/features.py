"""One column together with what the action file and the reference say about it."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treecourse.actions.costs import Scale
from treecourse.actions.grammar import ExpressionError
from treecourse.actions.grid import default_step
from treecourse.actions.spec import Direction, FeatureSpec
from treecourse.arrays import Bools, Floats, floats
from treecourse.columns import Column, Level
from treecourse.errors import suggestion

_MOST_DECIMALS = 9


def is_known(values: Floats, special: Floats) -> Bools:
    """Where a value is finite and not special. For rows, `special` is [codes, columns]."""
    known = np.isfinite(values)
    for code in special:
        known &= values != code
    return known


def common_unit(values: Floats) -> float:
    """The largest decimal of which every value is a whole multiple; 0 if there is none."""
    for decimals in range(_MOST_DECIMALS + 1):
        units = np.rint(values * 10**decimals)
        if np.abs(units).max() < 2**53 and np.array_equal(units / 10**decimals, values):
            return float(np.gcd.reduce(units.astype(np.int64))) / 10**decimals
    return 0.0


@dataclass(frozen=True, eq=False)
class Feature:
    index: int
    column: Column
    spec: FeatureSpec
    change: Direction
    special_levels: tuple[Level, ...]
    reference: Floats  # this column of the encoded reference

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def label(self) -> str:
        return self.spec.label or self.name

    @cached_property
    def special(self) -> Floats:
        """The encoded values that are codes, not quantities."""
        codes = (self.find_code(level) for level in self.special_levels)
        return floats(sorted({code for code in codes if code is not None}))

    def special_label(self, code: float) -> str | None:
        labels = (self.spec.special_labels or {}).items()
        return next((text for level, text in labels if self.find_code(level) == code), None)

    @cached_property
    def order(self) -> list[float] | None:
        """The encoded levels from low to high, where the action file orders them."""
        return None if self.spec.levels is None else [self.code(one) for one in self.spec.levels]

    @property
    def is_category(self) -> bool:
        return self.column.levels is not None or self.order is not None

    @cached_property
    def known(self) -> Floats:
        """The reference's values, without missing, infinite and special ones."""
        return self.reference[self.is_known(self.reference)]

    @cached_property
    def scale(self) -> Scale:
        """The spread of the reference: of ranks for ordered levels, else of the values."""
        if self.order is None:
            return Scale.of(self.known)
        ranks = self.rank(self.known)
        return Scale.of(ranks[~np.isnan(ranks)])

    @cached_property
    def recording_unit(self) -> float:
        """What every value of the reference is a multiple of, such as 1 or 0.01; else 0."""
        with np.errstate(over="ignore"):
            return common_unit(self.scale.knots)

    @cached_property
    def default_step(self) -> float:
        return default_step(self.known)

    def with_spec(self, spec: FeatureSpec, change: Direction) -> "Feature":
        """For a spec with the same `special` and `levels`, so the reference is measured once."""
        if change != "fixed" and len(self.known):
            _ = self.scale, self.default_step, self.recording_unit
        edited = copy(self)
        vars(edited).update(spec=spec, change=change)
        return edited

    def is_known(self, values: Floats) -> Bools:
        return is_known(values, self.special)

    def rank(self, values: Floats) -> Floats:
        """Each value's place among the ordered levels; NaN for any other value."""
        ranks = np.full(np.shape(values), np.nan)
        for rank, code in enumerate(self.order or ()):
            ranks[values == code] = rank
        return ranks

    def code(self, level: Level) -> float:
        """The encoded form of a level that the action file names."""
        code = self.find_code(level)
        if code is not None:
            return code
        if not self.column.is_text:
            raise ExpressionError(f"{self.name!r} holds numbers, so {level!r} is not a level of it")
        levels = self.column.levels or ()
        hint = suggestion(level, levels) or f" Its levels are {', '.join(map(repr, levels[:12]))}."
        raise ExpressionError(f"the model knows no level {level!r} of {self.name!r}.{hint}")

    def find_code(self, level: Level) -> float | None:
        if not self.column.is_text:
            return _as_number(level)
        if level in self._codes:
            return self._codes[level]
        near = [code for one, code in self._codes.items() if _folded(one) == _folded(level)]
        return near[0] if len(near) == 1 else None

    @cached_property
    def _codes(self) -> dict[Level, float]:
        return {level: float(code) for code, level in enumerate(self.column.levels or ())}


def _folded(level: Level) -> str:
    return " ".join(str(level).casefold().split())


def _as_number(level: Level) -> float | None:
    try:
        number = float({"true": 1, "false": 0}.get(_folded(level), level))
    except (ValueError, OverflowError):
        return None
    return number if np.isfinite(number) else None
