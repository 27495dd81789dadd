"""The things that a plan can do. Each counts as one change, whatever columns it moves."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treecourse.actions.costs import Cost, Scale, jump_cost
from treecourse.actions.features import Feature
from treecourse.actions.grid import Grid
from treecourse.actions.programs import ROUNDING, Program, columns_of
from treecourse.arrays import Bools, Floats, Longs


@dataclass(frozen=True, eq=False)
class Quantity:
    """Raise or lower one number. Its limits are in `Limits`."""

    feature: Feature
    grid: Grid

    @property
    def name(self) -> str:
        return self.feature.name

    @property
    def label(self) -> str:
        return self.feature.label

    @property
    def columns(self) -> list[int]:
        return [self.feature.index]

    @property
    def weight(self) -> float:
        return self.feature.spec.weight

    @property
    def is_amount(self) -> bool:
        """False for a category that is coded as numbers."""
        return self.feature.column.levels is None

    def fill_cost(self, cost: Cost) -> float:
        """The cost of leaving a missing or special value."""
        return self.weight * jump_cost(cost, self.feature.spec.cost)

    def cost(self, before: Floats, after: Floats, cost: Cost) -> Floats:
        """For rows in which this move is made."""
        feature = self.feature
        old, new = before[:, feature.index], after[:, feature.index]
        shift = self.weight * feature.scale.shift(old, new, cost)
        return np.where(feature.is_known(old), shift, self.fill_cost(cost))


@dataclass(frozen=True, eq=False)
class Choice:
    """Go to one of several listed states: a category, or a group of dummy columns."""

    name: str
    label: str
    columns: list[int]
    states: Floats  # [states, columns], from low to high if ordered
    state_names: tuple[str, ...]
    allowed: Bools  # [states + 1, states] from, to; the last row is from any unlisted state
    scale: Scale | None  # of the reference's ranks, if ordered
    weight: float
    declared_cost: float | None

    def state_of(self, rows: Floats) -> Longs:
        """Each row's state; `len(states)` for one that is not listed."""
        found = np.full(len(rows), len(self.states))
        values = rows[:, self.columns]
        for state, pattern in enumerate(self.states):
            found[(values == pattern).all(axis=1)] = state
        return found

    def prices(self, cost: Cost) -> Floats:
        """The cost of every move between states, allowed or not, laid out like `allowed`."""
        prices = np.full(self.allowed.shape, jump_cost(cost, self.declared_cost))
        if self.scale is not None and self.declared_cost is None:
            ranks = np.arange(float(len(self.states)))
            prices[:-1] = self.scale.shift(ranks[:, None], ranks[None, :], cost)
        return self.weight * prices

    def cost(self, before: Floats, after: Floats, cost: Cost) -> Floats:
        """For rows in which this move is made."""
        unlisted = self.weight * jump_cost(cost, self.declared_cost)
        prices = np.pad(self.prices(cost), ((0, 0), (0, 1)), constant_values=unlisted)
        return prices[self.state_of(before), self.state_of(after)]


@dataclass(frozen=True, eq=False)
class Clock:
    feature: Feature
    rate: float
    period: int  # months between ticks

    @property
    def stops(self) -> tuple[float, float]:
        """Where the clock stands still: the feature's own `min` and `max`, if declared."""
        return self.feature.spec.range_or(-np.inf, np.inf)


@dataclass(frozen=True, eq=False)
class Waiting:
    """Let whole months pass, which moves every clock."""

    clocks: tuple[Clock, ...]
    max_months: int
    cost_per_month: float
    name: str = "time"
    label: str = "Waiting"
    weight: float = 1.0

    @property
    def columns(self) -> list[int]:
        return [clock.feature.index for clock in self.clocks]

    def after(self, before: Floats, months: int | Longs) -> Floats:
        """The clocks' values after some months, as [rows, clocks]."""
        values = before[:, self.columns]
        for place, clock in enumerate(self.clocks):
            old, (low, high) = values[:, place], clock.stops
            new = old + clock.rate * (months // clock.period)
            new = np.clip(new, np.minimum(low, old), np.maximum(high, old))
            values[:, place] = np.where(clock.feature.is_known(old), new, old)
        return values

    def months(self, before: Floats, after: Floats) -> Longs:
        """The shortest wait that explains each row's clocks; -1 if none within the horizon does."""
        months = np.full(len(before), -1)
        target = after[:, self.columns]
        at_once = 1 + 256 // (len(before) + 1)  # for a few rows, NumPy's calls are the cost
        for first in range(0, self.max_months + 1, at_once):
            waits = np.arange(first, min(first + at_once, self.max_months + 1))
            values = self.after(np.tile(before, (len(waits), 1)), waits.repeat(len(before)))
            values = values.reshape(len(waits), *target.shape)
            same = np.isclose(values, target, rtol=ROUNDING, atol=0, equal_nan=True).all(axis=2)
            months = np.where(same.any(axis=0) & (months < 0), waits[same.argmax(axis=0)], months)
            if (months >= 0).all():
                break
        return months

    def prices(self, cost: Cost) -> Floats:
        """The cost of waiting 0 to `max_months` months."""
        months = np.arange(self.max_months + 1.0)
        return np.sign(months) if cost == "changes" else months * self.cost_per_month

    def cost(self, before: Floats, after: Floats, cost: Cost) -> Floats:
        """For rows in which this move is made; a wait that is not allowed costs the horizon."""
        return self.prices(cost)[self.months(before, after)]


@dataclass(frozen=True, eq=False)
class Derived:
    """A column that follows from others. It is recomputed when one of them changes."""

    feature: Feature
    formula: Program
    text: str
    carries_on: bool = False  # from its own earlier value, which a row must therefore give

    @cached_property
    def inputs(self) -> list[int]:
        return columns_of(self.formula)

    @cached_property
    def needed(self) -> list[int]:
        """The inputs in which a gap always leaves the column alone."""
        return columns_of(self.formula, quantities_only=True)


Move = Quantity | Choice | Waiting
