"""Printing, with users' text kept as text, and the exit statuses."""

from enum import IntEnum

from treecourse.printing import printable

ERRORS_SHOWN = 3  # of the rows that could not be read


class ExitStatus(IntEnum):
    DONE = 0
    CHECK_FAILED = 1
    BAD_INPUT = 2
    ROW_ERRORS = 3
    INTERRUPTED = 130
    BROKEN_PIPE = 141


def say(text: object = "") -> None:
    """Print a result on standard output."""
    print(printable(text))
