"""A person's standing under a policy in words, from what `standing` gives."""

from collections.abc import Iterable, Iterator

from treecourse.printing import beside, in_full
from treecourse.tables.json_values import Data


def points_text(points: float | str, cutoffs: Iterable[float | str | None]) -> str:
    """With enough digits to agree with the verdict. In JSON, infinity is text."""
    if abs(float(points)) == float("inf"):  # a forest's trees can be unanimous
        return f"off the {'top' if float(points) > 0 else 'bottom'} of the scale"
    limits = [float(cutoff) for cutoff in cutoffs if cutoff is not None]
    return f"{beside(float(points), limits, 1)} points"


def cutoff_text(cutoff: float | str) -> str:
    """As the lender wrote it. One that was converted from a probability has many more digits."""
    text = in_full(float(cutoff))
    return text if len(text) < 12 else f"about {float(cutoff):.6g}"


def against_cutoff(standing: Data, opening: str) -> str:
    """To follow a score; nothing for a model that has no cutoff."""
    return "" if standing["cutoff"] is None else f"{opening} {cutoff_text(standing['cutoff'])}"


def decline_words(decline: Data) -> str:
    """The lender's own sentence, unless it may not be true of this person."""
    words = decline["text"] or decline["when"]
    if not decline["is_open"]:
        return words
    cause = f" without a value for {' and '.join(decline['lacking'])}" * bool(decline["lacking"])
    return f'"{words}" could not be ruled out{cause}'


def decline_text(decline: Data) -> str:
    return f"{decline['code']}: " * bool(decline["code"]) + decline_words(decline)


def decline_lines(declines: Iterable[Data]) -> Iterator[str]:
    return (f"  - {decline_text(decline)}" for decline in declines)
