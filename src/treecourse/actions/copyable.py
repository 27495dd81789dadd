"""What one person may copy of other people's values."""

from dataclasses import replace

import numpy as np

from treecourse.actions.moves import Choice, Move, Quantity, Waiting
from treecourse.actions.space import ActionSpace, differs
from treecourse.actions.spans import first_value, last_value
from treecourse.arrays import Bools, Floats, Longs, floats


class Copyable:
    """Each move on its own: the rules that join moves are left to the caller."""

    def __init__(self, space: ActionSpace, row: Floats) -> None:
        self.space, self.row = space, row
        self._low, self._high = (bound[0] for bound in space.limits.bounds(row[None]))
        self._below, self._above = (bound[0] for bound in space.limits.nearest(row[None]))

    def values(self, move: Move, theirs: Floats) -> Floats:
        """As near to their values as the move can get, both as [people, the move's columns]."""
        if isinstance(move, Quantity):
            return self._quantity(move, theirs[:, 0])[:, None]
        if isinstance(move, Choice):
            return self._choice(move, theirs)
        return self._waits(move)[self._months(move, theirs)]

    def window(self, move: Quantity) -> tuple[float, float]:
        """The least and the greatest new value that the limits leave this person."""
        return self._low[move.feature.index], self._high[move.feature.index]

    def changeable(self) -> Bools:
        """Per column, whether this person has any other value within reach."""
        changeable = np.zeros(len(self.row), bool)
        for move in self.space.moves:
            changeable[move.columns] = self._can_change(move)
        is_number = self.space.limits.is_known(self.row[None])[0] | np.isinf(self.row)
        for derived in self.space.derived:
            is_due = (
                changeable[derived.inputs].any() and (is_number | changeable)[derived.needed].all()
            )
            changeable[derived.feature.index] = is_due
        return changeable

    def passing_with_time(self, changeable: Bools) -> Bools:
        """Per column, whether waiting moves it for this person, and nothing that they do can."""
        passes = np.zeros(len(self.row), bool)
        if self.space.waiting is not None:
            passes[self.space.waiting.columns] = True
        for derived in self.space.derived:
            passes[derived.feature.index] = (passes | ~changeable)[derived.inputs].all()
        return passes & changeable

    def _can_change(self, move: Move) -> Bools | bool:
        """For each of the move's columns."""
        if not isinstance(move, Quantity):
            reached = self._waits(move) if isinstance(move, Waiting) else self._states(move)
            return np.asarray(differs(reached, self.row[move.columns]).any(axis=0))
        index, (low, high) = move.feature.index, self.window(move)
        if low > high:
            return False
        own, [first] = self.row[index], first_value(move, floats([low]))
        if own != first <= min(high, self._below[index]):
            return True
        [last] = last_value(move, floats([high]))
        return bool(own != last >= max(low, self._above[index]))

    def _quantity(self, move: Quantity, theirs: Floats) -> Floats:
        feature, grid = move.feature, move.grid
        own, (least, most) = self.row[feature.index], self.window(move)
        if least > most:
            return np.full(len(theirs), own)
        low, high = first_value(move, floats([least])), last_value(move, floats([most]))
        below, above = self._below[feature.index], self._above[feature.index]
        down, up = np.minimum(theirs, below), np.maximum(theirs, above)  # past theirs, if too near
        new = np.clip(np.where(theirs < own, grid.at_most(down), grid.at_least(up)), low, high)
        usable = (low <= high) & feature.is_known(theirs) & feature.is_known(new) & (theirs != own)
        usable &= (new <= below) | (above <= new)
        if feature.is_known(self.row[[feature.index]])[0]:
            usable &= (new > own) == (theirs > own)
        return np.where(usable, new, own)

    def _open_states(self, move: Choice) -> Bools:
        states, columns = move.states, move.columns
        fits = (self._low[columns] <= states) & (states <= self._high[columns])
        fits |= ~differs(states, self.row[columns])
        return move.allowed[move.state_of(self.row[None])[0]] & fits.all(axis=1)

    def _states(self, move: Choice) -> Floats:
        return move.states[self._open_states(move)]

    def _choice(self, move: Choice, theirs: Floats) -> Floats:
        count, own = len(move.states), int(move.state_of(self.row[None])[0])
        is_open = self._open_states(move)
        target = np.append(np.where(is_open, np.arange(count), count), count)  # count: stay
        if move.scale is not None and own < count:  # ordered: go as far towards theirs as allowed
            for step, end in ((1, count), (-1, -1)):
                for state in range(own + 2 * step, end, step):
                    target[state] = state if is_open[state] else target[state - step]
        states = replace(move, columns=list(range(len(move.columns)))).state_of(theirs)
        return np.vstack([move.states, self.row[move.columns]])[target[states]]

    def _waits(self, move: Waiting) -> Floats:
        """The clocks after each wait; one that would land on a code stops at the wait before."""
        months = np.arange(move.max_months + 1)
        waits = move.after(np.repeat(self.row[None], len(months), axis=0), months)
        own, columns = waits[0], move.columns
        fits = (self._low[columns] <= waits) & (waits <= self._high[columns])
        for place, clock in enumerate(move.clocks):
            fits[:, place] &= clock.feature.is_known(waits[:, place])
        is_legal = (fits | ~differs(waits, own)).all(axis=1)
        return waits[np.maximum.accumulate(np.where(is_legal, months, 0))]

    def _months(self, move: Waiting, clocks: Floats) -> Longs:
        """Long enough for every clock to catch up with theirs, or else the horizon."""
        months = np.zeros(len(clocks))
        for clock, theirs in zip(move.clocks, clocks.T, strict=True):
            feature = clock.feature
            if clock.rate and feature.is_known(self.row[[feature.index]])[0]:
                needed = np.ceil((theirs - self.row[feature.index]) / clock.rate) * clock.period
                months = np.maximum(months, np.where(feature.is_known(theirs), needed, 0))
        return np.minimum(months, move.max_months).astype(np.int64)
