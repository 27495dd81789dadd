"""Showing how far a long run has come: a bar on a terminal, and now and then a line in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from treecourse.cli.terminal import note
from treecourse.printing import start_bar

_SECONDS_BETWEEN_LINES = 60


@contextmanager
def progress(done: int, total: int, with_bar: bool, verb: str) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with the number of rows done so far."""
    last_line = time.monotonic()

    def log(count: int) -> None:
        nonlocal last_line
        if time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            note(f"{count:,} of {total:,} rows {verb}.")

    with ExitStack() as stack:
        yield start_bar(stack, done, total, verb) if with_bar and sys.stderr.isatty() else log
