"""A seeded sample of the accepted and one of the rejected, which do not depend on the chunks."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from treecourse.arrays import Floats, Longs
from treecourse.audit.counts import Outcome
from treecourse.audit.scope import Scope

_MOST_PEOPLE = 10_000  # of each kind, unless `sample` is larger
_MOST_CELLS = 500_000


class People(NamedTuple):
    """Once merged, they are in the order of their random keys: the first few are a sample too."""

    keys: np.ndarray
    positions: Longs
    outcomes: np.ndarray
    rows: Floats

    @classmethod
    def of(cls, seen: pd.Series, keys: np.ndarray, outcomes: np.ndarray) -> "People":
        """`seen` is a column that `as_seen` made, with somebody in it."""
        places = np.flatnonzero(seen.notna())
        cells = np.frombuffer(b"".join(seen.to_numpy()[places]), "<f8")
        rows = cells.reshape(len(places), -1)
        return cls(keys[places], seen.index.to_numpy()[places], outcomes[places], rows)

    def take(self, places: np.ndarray | slice) -> "People":
        return People._make(part[places] for part in self)

    def joined(self, other: "People") -> "People":
        return People(*map(np.concatenate, zip(self, other, strict=True)))

    def merged(self, other: "People | None", scope: Scope) -> "People":
        both = self if other is None else self.joined(other)
        return both.take(_lowest(both.keys, both.outcomes, both.rows.shape[1], scope))


def as_seen(rows: Floats, keys: np.ndarray, outcomes: np.ndarray, scope: Scope) -> np.ndarray:
    """The bytes of each row that may end up in the sample, and None for the others."""
    seen, places = np.full(len(rows), None, object), _lowest(keys, outcomes, rows.shape[1], scope)
    cells = np.ascontiguousarray(rows[places], "<f8")
    seen[places] = cells.view(f"V{8 * rows.shape[1]}")[:, 0].tolist()
    return seen


def most_people(width: int, scope: Scope) -> int:
    return max(scope.sample, min(_MOST_PEOPLE, _MOST_CELLS // width))


def _lowest(keys: np.ndarray, outcomes: np.ndarray, width: int, scope: Scope) -> Longs:
    order = np.argsort(keys)
    is_accepted = outcomes[order] == Outcome.ACCEPTED
    rank = np.where(is_accepted, np.cumsum(is_accepted), np.cumsum(~is_accepted))
    return order[rank <= most_people(width, scope)]
