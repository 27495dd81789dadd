"""What each row can reach within a max-percentile budget.

That cost is the largest single shift, so moves do not compete for the budget, and a row's reach is
a product: one span for each lone quantity, and one list of states for each other move or group that
rules link together. Every state of a group has passed the plain checker.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from treecourse.actions import programs
from treecourse.actions.checker import is_legal
from treecourse.actions.moves import Choice, Move, Quantity, Waiting
from treecourse.actions.space import ActionSpace, differs
from treecourse.actions.spans import Span, affordable
from treecourse.arrays import Floats, Longs

MOST_COMBINATIONS = 128  # of linked moves, for one row
_FEWEST_OFFERS = 2  # of a thinned move: its two extremes


@dataclass(frozen=True, eq=False)
class MoveGroup:
    """Columns that move together, to one of several listed states. Rows of a kind share a list."""

    columns: list[int]
    kind: Longs  # [rows]
    start: Longs  # [kinds + 1] into `states`
    states: Floats  # [states, columns]; a row's own state is among its kind's


@dataclass(frozen=True, eq=False)
class Reach:
    spans: tuple[Span, ...]
    groups: tuple[MoveGroup, ...]
    # Rules whose legal combinations were too many to list. Under them a row can reach everything
    # that its group lists, and perhaps more.
    thinned: tuple[str, ...]


def reach_of(space: ActionSpace, rows: Floats, budget: float) -> Reach:
    spans, groups, thinned = [], [], []
    for linked in _linked_moves(space):
        move = space.moves[min(linked.moves)]
        if isinstance(move, Quantity) and not linked.rules:
            spans.append(_span(space, move, rows, budget))
        else:
            group, is_complete = _move_group(space, linked, rows, budget)
            groups.append(group)
            thinned += [] if is_complete else linked.rules
    return Reach(tuple(spans), tuple(groups), tuple(dict.fromkeys(thinned)))


@dataclass
class _LinkedMoves:
    moves: set[int]
    columns: set[int]  # all that the moves change and the rules read
    rules: list[str] = field(default_factory=list)


def _linked_moves(space: ActionSpace) -> list[_LinkedMoves]:
    sets = [_LinkedMoves({place}, set(move.columns)) for place, move in enumerate(space.moves)]
    links = [
        (f"{one.feature.name} = {one.text}", {one.feature.index, *_read_by(one.formula)})
        for one in space.derived
    ]
    links += [(one.text, _read_by(one.breach)) for one in space.requirements]
    for text, columns in links:
        moving = {column for column in columns if space.changeable[column]}
        joined = [linked for linked in sets if linked.columns & moving]
        if joined:
            sets = [linked for linked in sets if not linked.columns & moving]
            moves = {move for linked in joined for move in linked.moves}
            rules = [rule for linked in joined for rule in linked.rules]
            sets.append(
                _LinkedMoves(moves, columns.union(*(t.columns for t in joined)), [*rules, text])
            )
    return sets


def _read_by(program: programs.Program) -> set[int]:
    """Before the plan or after it: people who differ in either can reach different states."""
    return {instruction.column for instruction in program if instruction.column >= 0}


def _span(space: ActionSpace, move: Quantity, rows: Floats, budget: float) -> Span:
    column = move.feature.index
    _, row, back = np.unique(rows[:, column], return_index=True, return_inverse=True)
    least, most = (bound[back, column] for bound in space.limits.bounds(rows[row]))
    span = Span.of(move, rows[:, column], least, most, budget)
    if not space.limits.min_change[column]:
        return span
    return span.without(*(ends[back, column] for ends in space.limits.nearest(rows[row])))


def _move_group(
    space: ActionSpace, linked: _LinkedMoves, rows: Floats, budget: float
) -> tuple[MoveGroup, bool]:
    """The states of these moves, and whether those are all the legal combinations."""
    read = np.nan_to_num(rows[:, sorted(linked.columns)], nan=np.inf)
    _, example, kind = np.unique(read, axis=0, return_index=True, return_inverse=True)
    before = rows[example]
    offers = [
        _AffordableStates(space, space.moves[place], before, budget)
        for place in sorted(linked.moves)
    ]
    counts = [offer.most for offer in offers]
    is_complete = not linked.rules or _combinations(counts) <= MOST_COMBINATIONS
    columns = [column for column in sorted(linked.columns) if space.changeable[column]]
    owners, states = [np.arange(len(before))], [before[:, columns]]
    for shares in _every_pick(counts) if is_complete else _some_picks(counts):
        after = before.copy()
        for offer, share in zip(offers, shares, strict=True):
            if share is not None:
                after[:, offer.move.columns] = offer.at(share)
        after = space.with_derived(before, after)
        kept = np.flatnonzero(differs(before, after).any(axis=1))
        kept = kept[is_legal(space, before[kept], after[kept])]
        owners.append(kept)
        states.append(after[kept][:, columns])
    owner = np.concatenate(owners)
    order = np.argsort(owner, kind="stable")
    start = np.searchsorted(owner[order], np.arange(len(before) + 1))
    return MoveGroup(columns, kind.ravel(), start, np.concatenate(states)[order]), is_complete


class _AffordableStates:
    """The states that one move can afford, row by row, before any rule has its say."""

    def __init__(self, space: ActionSpace, move: Move, before: Floats, budget: float) -> None:
        self.move, self.before = move, before
        if isinstance(move, Quantity):
            self.span = _span(space, move, before, budget)
            self.most = int(self.span.sizes.max(initial=0))
            return
        paid = affordable(move.prices("max-percentile"), budget)
        if isinstance(move, Choice):
            np.fill_diagonal(paid, False)
            paid = (paid & move.allowed)[move.state_of(before)]
        else:
            paid = np.tile(paid & (np.arange(len(paid)) > 0), (len(before), 1))
        self.counts, self.places = paid.sum(axis=1), np.argsort(~paid, axis=1, kind="stable")
        self.most = int(self.counts.max(initial=0))

    def at(self, share: float) -> Floats:
        """The state this share of the way through each row's offers; its own if it has none."""
        own = self.before[:, self.move.columns]
        if isinstance(self.move, Quantity):
            return self.span.value_at(np.full(len(own), share), own[:, 0])[:, None]
        rank = np.rint(share * np.maximum(self.counts - 1, 0)).astype(np.int64)
        states = self._states(self.move, self.places[np.arange(len(own)), rank])
        return np.where(self.counts[:, None] > 0, states, own)

    def _states(self, move: Choice | Waiting, places: Longs) -> Floats:
        return move.states[places] if isinstance(move, Choice) else move.after(self.before, places)


Pick = Sequence[float | None]  # for each move, how far through its offers; None leaves it alone


def _combinations(counts: Sequence[int]) -> int:
    return math.prod(count + 1 for count in counts)


def _shares(count: int) -> list[float | None]:
    return [None, *np.linspace(0, 1, count).tolist()]


def _every_pick(counts: Sequence[int]) -> Iterator[Pick]:
    return product(*map(_shares, counts))


def _some_picks(counts: Sequence[int]) -> Iterator[Pick]:
    """A coarser lattice; where even the extremes are too many, each alone and a fixed sample."""
    counts = [min(count, MOST_COMBINATIONS) for count in counts]
    while _combinations(counts) > MOST_COMBINATIONS and max(counts) > _FEWEST_OFFERS:
        counts[counts.index(max(counts))] -= 1
    if _combinations(counts) <= MOST_COMBINATIONS:
        yield from _every_pick(counts)
        return
    for alone, share in product(range(len(counts)), (0.0, 1.0)):
        yield [share if place == alone else None for place in range(len(counts))]
    for draws in np.random.default_rng(0).integers(3, size=(MOST_COMBINATIONS, len(counts))):
        yield [(None, 0.0, 1.0)[draw] for draw in draws]
