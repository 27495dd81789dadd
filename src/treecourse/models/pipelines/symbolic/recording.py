"""What is known during one run of a step on stand-ins.

A stand-in is a real array, Series or frame. Each of its columns holds a *token*: random numbers
that stand for one term. Copying, selecting and joining columns keep their tokens, so all that is
left to the libraries. An operation looks up the terms of its operands, and gives a new token.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from treecourse.arrays import Floats, floats
from treecourse.models.pipelines.symbolic import terms
from treecourse.models.pipelines.symbolic.terms import Symbol, Untraceable

N_ROWS = 211  # unlikely to be the number of columns too
_MOST_PATHS = 64


class Recording:
    def __init__(self, raising: frozenset[int] = frozenset()) -> None:
        self._terms: dict[bytes, Symbol] = {}
        self._random = np.random.default_rng(0)
        self._raising = raising  # the questions on whose "yes" the step raises, by their turn
        self._path: _Path | None = None
        self.cells_are_python = False  # in the function of one row that is running, not NumPy's
        self.questions: list[list[Symbol]] = []  # the step asked whether any row meets one
        self.failures: list[Symbol] = []  # the conditions under which a function of a row raises
        self.words: dict[Symbol, set[str]] = {}  # the labels that it names, by the term tested
        self.reads_any_label = False  # so nothing is known of a label that it was not shown

    def token(self, term: Symbol) -> Floats:
        """Of every size and sign, so that an operation which is not recorded spoils it."""
        sizes = 10 ** self._random.uniform(-6, 12, N_ROWS) * self._random.choice([-1, 1], N_ROWS)
        token = floats(sizes.astype(np.float32))
        self._terms[token.tobytes()] = term
        return token

    def term(self, cells: np.ndarray) -> Symbol:
        """What one column stands for: a token's term, or a constant."""
        try:
            known = self._terms.get(floats(cells).tobytes())
        except (TypeError, ValueError):
            known = None
        if known is None and len(pd.unique(cells)) == 1:
            return terms.term_of(cells[0])
        return known or terms.lost("it works on its columns in a way that cannot be watched")

    def holds_for_some_row(self, conditions: list[Symbol]) -> bool:
        """A step that treats rows alone does the same either way, unless it raises."""
        self.questions.append(conditions)
        return len(self.questions) - 1 not in self._raising

    def holds(self, condition: Symbol) -> bool:
        if self._path is None:
            raise Untraceable("it branches on a whole column")
        return self._path.decide(condition)

    def choose_label(self, term: Symbol) -> None:
        """Branch on each label of a cell, for code that needs the label itself."""
        if self._path is None or term.labels is None:
            raise TypeError("only a label in one row can be a key")
        if term not in self._path.labels:
            self.reads_any_label = True
            is_label = (self.holds(terms.is_among(term, [one])) for one in term.labels)
            self._path.labels[term] = next(compress(term.labels, is_label), np.nan)

    def chosen_label(self, term: Symbol) -> Any:
        return self._path.labels.get(term) if self._path else None

    def along_every_path(self, function: Callable[[], Symbol]) -> Symbol:
        """What a function of one row gives, whichever way its `if`s go."""
        outer, n_paths = self._path, 0

        def after(choices: list[bool]) -> Symbol:
            nonlocal n_paths
            if (n_paths := n_paths + 1) > _MOST_PATHS:
                raise Untraceable(f"it branches in more than {_MOST_PATHS} ways")
            path = self._path = _Path(list(choices))
            try:
                result = function()
            except KeyError:
                if outer or not path.labels:
                    raise
                self.failures.append(path.condition)
                result = terms.term_of(np.nan)
            for turn in reversed(range(len(choices), len(path.choices))):
                otherwise = after([*path.choices[:turn], False])
                result = terms.where(path.conditions[turn], result, otherwise)
            return result

        try:
            return after([])
        finally:
            self._path = outer


class _Path:
    """Past the given choices, every condition holds."""

    def __init__(self, choices: list[bool]) -> None:
        self.choices, self.conditions = choices, list[Symbol]()
        self.labels: dict[Symbol, Any] = {}

    @property
    def condition(self) -> Symbol:
        """Whether a row comes this way."""
        turns = zip(self.conditions, self.choices, strict=True)
        met = [one if holds else terms.operation(np.logical_not, one) for one, holds in turns]
        return terms.across("all", met, skips_gaps=False)

    def decide(self, condition: Symbol) -> bool:
        if len(self.conditions) > _MOST_PATHS:
            raise Untraceable("it loops on a row's values")
        self.conditions.append(condition)
        if len(self.choices) < len(self.conditions):
            self.choices.append(True)
        return self.choices[len(self.conditions) - 1]


_CURRENT: ContextVar[Recording] = ContextVar("recording")


def current() -> Recording:
    return _CURRENT.get()


@contextmanager
def recorded(recording: Recording) -> Iterator[None]:
    earlier = _CURRENT.set(recording)
    try:
        yield
    finally:
        _CURRENT.reset(earlier)


def terms_in(cells: Any) -> np.ndarray:
    """An array of terms, with length 1 along the rows. Anything without rows holds constants."""
    if isinstance(cells, Symbol) or not np.ndim(cells):
        return np.array(cells, object)
    cells = np.asarray(cells)
    if N_ROWS not in cells.shape:
        return np.fromiter(cells.flat, object, cells.size).reshape(cells.shape)
    axis = cells.shape.index(N_ROWS)
    columns = np.moveaxis(cells, axis, -1)
    found = np.array([current().term(one) for one in columns.reshape(-1, N_ROWS)], object)
    return np.expand_dims(found.reshape(columns.shape[:-1]), axis)


def tokens_for(found: np.ndarray, axis: int) -> Floats:
    """The reverse of `terms_in`."""
    tokens = floats([current().token(terms.term_of(one)) for one in found.flat])
    return np.moveaxis(tokens.reshape(*found.squeeze(axis).shape, N_ROWS), -1, axis)
