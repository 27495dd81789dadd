"""Stopping work from another thread. Long loops call `check_cancelled` whenever they pause."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_WATCHED: ContextVar[threading.Event | None] = ContextVar("cancelled", default=None)


class Cancelled(BaseException):
    """Like Ctrl-C, it must pass the handlers that catch a user's model failing."""


@contextmanager
def cancelled_by(event: threading.Event) -> Iterator[None]:
    """Once the event is set, work in this thread raises `Cancelled`, and so gives no answer."""
    token = _WATCHED.set(event)
    try:
        yield
    finally:
        _WATCHED.reset(token)


def check_cancelled() -> None:
    if (event := _WATCHED.get()) is not None and event.is_set():
        raise Cancelled
