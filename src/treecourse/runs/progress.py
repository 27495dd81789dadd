"""Showing how far a long run has come: a bar on a terminal, and now and then a line in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext

from treecourse.printing import remark

Advance = Callable[[int], None]  # takes each further count of rows

_SECONDS_BEFORE_A_BAR = 1.0
_SECONDS_BETWEEN_LINES = 60


@contextmanager
def progress_bar(total: int, wanted: bool, what: str = "rows answered") -> Iterator[Advance | None]:
    """Yields None if nobody is watching. A quick run shows nothing."""
    started, done, move_bar = time.monotonic(), 0, None

    def advance(count: int) -> None:
        nonlocal done, move_bar
        done += count
        if move_bar is not None:
            move_bar(count)
        elif done < total and time.monotonic() - started > _SECONDS_BEFORE_A_BAR:
            move_bar = stack.enter_context(_bar(done, total, what))

    with ExitStack() as stack:
        yield advance if wanted and _is_watched() else None


@contextmanager
def logged_progress(total: int, with_bar: bool, done: int, verb: str) -> Iterator[Advance]:
    """For runs that are often left alone: a bar at once, or else a line every minute."""
    last_line = time.monotonic()

    def log(count: int) -> None:
        nonlocal done, last_line
        done += count
        if time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            remark(f"{done:,} of {total:,} rows {verb}.")

    has_bar = with_bar and _is_watched()
    with _bar(done, total, f"rows {verb}") if has_bar else nullcontext(log) as advance:
        yield advance


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def _bar(done: int, total: int, what: str) -> Iterator[Advance]:
    from rich import progress as parts
    from rich.console import Console

    with parts.Progress(
        parts.SpinnerColumn(),
        parts.BarColumn(),
        parts.TextColumn("{task.completed:,} of {task.total:,} " + what),
        parts.TimeElapsedColumn(),
        parts.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    ) as bar:
        task = bar.add_task("", total=total, completed=done)
        yield lambda count: bar.advance(task, count)
