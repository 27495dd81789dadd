"""Showing how far a long run has come: a bar on a terminal, and now and then a line in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from treecourse.printing import remark

Advance = Callable[[int], None]  # takes each further count of rows

_SECONDS_BEFORE_A_BAR = 1.0
_SECONDS_BETWEEN_LINES = 60


@contextmanager
def progress_bar(
    total: int, wanted: bool, *, done: int = 0, verb: str = "answered", at_once: bool = False
) -> Iterator[Advance | None]:
    """Yields None if nobody is watching. Unless `at_once`, a quick run shows nothing."""
    is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not (wanted and is_watched):
        yield None
        return
    started = time.monotonic()
    move_bar: Advance | None

    def advance(count: int) -> None:
        nonlocal done, move_bar
        done += count
        if move_bar is not None:
            move_bar(count)
        elif done < total and time.monotonic() - started > _SECONDS_BEFORE_A_BAR:
            move_bar = stack.enter_context(_bar(done, total, verb))

    with ExitStack() as stack:
        move_bar = stack.enter_context(_bar(done, total, verb)) if at_once else None
        yield advance


@contextmanager
def logged_progress(total: int, with_bar: bool, done: int, verb: str) -> Iterator[Advance]:
    """For runs that are often left alone: without a bar, a line is printed every minute."""
    last_line = time.monotonic()

    def log(count: int) -> None:
        nonlocal done, last_line
        done += count
        if time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            remark(f"{done:,} of {total:,} rows {verb}.")

    with progress_bar(total, with_bar, done=done, verb=verb, at_once=True) as advance:
        yield advance or log


@contextmanager
def _bar(done: int, total: int, verb: str) -> Iterator[Advance]:
    from rich import progress as parts
    from rich.console import Console

    with parts.Progress(
        parts.SpinnerColumn(),
        parts.BarColumn(),
        parts.TextColumn("{task.completed:,} of {task.total:,} rows " + verb),
        parts.TimeElapsedColumn(),
        parts.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    ) as bar:
        task = bar.add_task("", total=total, completed=done)
        yield lambda count: bar.advance(task, count)
