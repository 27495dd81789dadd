"""Writing for people: users' text kept as text, and numbers that do not mislead."""

import re
import sys
from collections.abc import Sequence

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

DASH = "-"
NOT_INSTALLED = "(running from its source, not installed)"


def printable(text: object) -> str:
    """Text with the characters that would steer a terminal spelled out."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(text))


def remark(text: object) -> None:
    """Print on standard error, where it stays out of piped results."""
    print(printable(text), file=sys.stderr)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def in_full(limit: float) -> str:
    """A cutoff or a budget, with all of its digits."""
    short = f"{limit:g}"
    return short if float(short) == limit else repr(float(limit))


def beside(
    value: float, limits: Sequence[float], digits: int = 3, kind: str = "f", comma: bool = False
) -> str:
    """With as many more digits as it takes to show on which side of each limit the value lies."""
    for count in range(digits, 18):
        text = f"{value:z.{count}{kind}}"
        if all(_side(float(text), limit) == _side(value, limit) for limit in limits):
            return f"{value:z,.{count}{kind}}" if comma else text
    return repr(float(value))


def cost_text(cost: float | None, budget: float | None) -> str:
    """The cost of a plan, which rounding must not carry up to the budget or past it."""
    if cost is None:
        return DASH
    digits = max(3, len(f"{cost:.0f}"))
    if budget is None:
        return f"{cost:.{digits}g}"
    return beside(min(cost, budget), [budget], digits, "g")


def decimals_apart(values: Sequence[float], limit: float, least: int) -> int:
    """Decimals that keep each value on its side of a limit that is rounded alike.

    A value within a billionth of the limit counts as a tie.
    """
    apart = [value for value in values if abs(value - limit) > 1e-9]
    alike = [n for n in range(least, 10) if any(round(v, n) == round(limit, n) for v in apart)]
    return max(alike, default=least - 1) + 1


def percent(share: float | None, digits: int = 1, limit: float | None = None) -> str:
    """Only none and all are printed as 0% and 100%. The digits show the side of `limit`."""
    if share is None:
        return DASH
    if share in (0, 1):
        return f"{share:.0%}"
    if limit is not None:
        return beside(round(100 * share, 12), [0, 100, round(100 * limit, 12)], digits) + "%"
    least = 10.0 ** -(digits + 2)
    if 0 < share < least or 1 - least < share < 1:
        return f"<{least:.{digits}%}" if share < 0.5 else f">{1 - least:.{digits}%}"
    return f"{share:.{digits}%}"


def _side(value: float, limit: float) -> int:
    return int(value > limit) - int(value < limit)


def release() -> str:
    from importlib.metadata import PackageNotFoundError, version

    try:
        return version("treecourse")
    except PackageNotFoundError:
        return NOT_INSTALLED
