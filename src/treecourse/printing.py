"""Writing to a terminal: users' text kept as text, and a progress bar."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_SECONDS_BEFORE_A_BAR = 1.0

NOT_INSTALLED = "(running from its source, not installed)"


def printable(text: object) -> str:
    """Text with the characters that would steer a terminal spelled out."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(text))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def release() -> str:
    from importlib.metadata import PackageNotFoundError, version

    try:
        return version("treecourse")
    except PackageNotFoundError:
        return NOT_INSTALLED


@contextmanager
def progress_bar(total: int, wanted: bool) -> Iterator[Callable[[int], None] | None]:
    """Yield a function to call with each further count of rows; None if nobody is watching."""
    is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not (wanted and is_watched):
        yield None
        return
    started, done, show = time.monotonic(), 0, None

    def advance(count: int) -> None:
        nonlocal done, show
        done += count
        if show is None and done < total and time.monotonic() - started > _SECONDS_BEFORE_A_BAR:
            show = start_bar(stack, done, total)
        if show is not None:
            show(done)

    with ExitStack() as stack:
        yield advance


def start_bar(
    stack: ExitStack, done: int, total: int, verb: str = "answered"
) -> Callable[[int], None]:
    """Show a bar until `stack` closes. The result takes the number of rows done so far."""
    from rich import progress as parts
    from rich.console import Console

    bar = parts.Progress(
        parts.SpinnerColumn(),
        parts.BarColumn(),
        parts.TextColumn("{task.completed:,} of {task.total:,} rows " + verb),
        parts.TimeElapsedColumn(),
        parts.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    )
    task = stack.enter_context(bar).add_task("", total=total, completed=done)
    return lambda count: bar.update(task, completed=count)
