"""A note is a `TreecourseWarning` that also travels with the result that it is about."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from treecourse.errors import TreecourseWarning

# The lists that are collecting in this thread, or None while notes are muted.
_COLLECTING: ContextVar[tuple[list[str], ...] | None] = ContextVar("notes", default=())


def warn(message: str, category: type[TreecourseWarning] = TreecourseWarning) -> None:
    collecting = _COLLECTING.get()
    if collecting is None:
        return
    for notes in collecting:
        if message not in notes:
            notes.append(message)
    warnings.warn(message, category, stacklevel=3)


@contextmanager
def collected() -> Iterator[list[str]]:
    """Yield a list that gains each note given inside the block, once."""
    notes: list[str] = []
    outer = _COLLECTING.get()
    token = _COLLECTING.set(None if outer is None else (*outer, notes))
    try:
        yield notes
    finally:
        _COLLECTING.reset(token)


@contextmanager
def muted() -> Iterator[None]:
    """For work on stand-in data, or work that is done a second time."""
    token = _COLLECTING.set(None)
    try:
        yield
    finally:
        _COLLECTING.reset(token)
