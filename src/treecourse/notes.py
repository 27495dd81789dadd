"""A note is a `TreecourseWarning` that also travels with the result that it is about."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from treecourse.errors import TreecourseWarning

# The lists that are collecting in this thread, or None while notes are muted.
_COLLECTING: ContextVar[tuple[list[str], ...] | None] = ContextVar("notes", default=())
_IS_SILENT = ContextVar("silent", default=False)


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


class _ByThread(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return _IS_SILENT.get()


class _Silenced(Warning, metaclass=_ByThread):
    """As the category of a filter, it matches whatever is warned of inside `silenced`."""


@contextmanager
def silenced() -> Iterator[None]:
    """Ignore every warning in this thread, as when a library is run on values that we make up.

    `catch_warnings` would silence other threads too, and two that overlap can leave it so for good.
    """
    filters: Any = warnings.filters
    token, entry = _IS_SILENT.set(True), ("ignore", None, _Silenced, None, 0)
    filters.insert(0, entry)
    try:
        yield
    finally:
        _IS_SILENT.reset(token)
        with suppress(ValueError):  # the filters were reset meanwhile
            filters.remove(entry)
