"""Matching names that differ only in letter case or stray spaces."""

import unicodedata
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from treecourse.errors import DataError, suggestion

Label = TypeVar("Label", bound=Hashable)

_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060"))
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_MOST_NAMED = 8


def tidy(name: object) -> str:
    """A name without stray spaces or invisible marks."""
    return " ".join(unicodedata.normalize("NFC", str(name)).translate(_INVISIBLE).split())


def fold(name: object) -> str:
    return tidy(name).translate(_FULL_WIDTH).casefold()


def loose(name: object) -> str:
    """Like `fold`, with spaces as underscores."""
    return fold(name).replace(" ", "_")


_CLOSEST_FIRST: tuple[Callable[[object], str], ...] = (str, tidy, fold, loose)


def match_name(name: object, known: Iterable[Label]) -> Label | None:
    """The one known label that `name` means, or None if there is none or several."""
    labels = list(known)
    for key in _CLOSEST_FIRST:
        wanted = key(name)
        if matches := [label for label in labels if key(label) == wanted]:
            return matches[0] if len(matches) == 1 else None
    return None


def find_columns(names: Sequence[str], labels: Sequence[Hashable], what: str) -> list[int | None]:
    """Where each name stands among a table's labels. No label serves two names."""
    found: dict[str, int] = {}
    for key in _CLOSEST_FIRST:
        taken = set(found.values())
        places: dict[str, list[int]] = {}
        for place, label in enumerate(labels):
            if place not in taken:
                places.setdefault(key(label), []).append(place)
        for name in names:
            if name not in found and (matches := places.pop(key(name), None)):
                if len(matches) > 1:
                    twins = listing([labels[place] for place in matches])
                    raise DataError(
                        f"More than one column of {what} could be {name!r}: {twins}. "
                        "Rename or remove all but one."
                    )
                found[name] = matches[0]
        if len(found) == len(names):
            break
    return [found.get(name) for name in names]


def locate_columns(names: Sequence[str], labels: Sequence[Hashable], what: str) -> list[int]:
    """Like `find_columns`, where every name must be there."""
    places = find_columns(names, labels, what)
    absent = [name for name, place in zip(names, places, strict=True) if place is None]
    if not absent:
        return [place for place in places if place is not None]
    spare = [label for place, label in enumerate(labels) if place not in places]
    subject = "is no column" if len(absent) == 1 else "are no columns"
    hint = suggestion(absent[0], spare)
    if not hint and spare:
        hint = f" Its other columns are {listing(spare)}."
    raise DataError(f"There {subject} {listing(absent)} in {what}.{hint}")


def listing(items: Sequence[object]) -> str:
    """The first few items, quoted, for a message."""
    shown = ", ".join(map(quoted, items[:_MOST_NAMED]))
    return shown + (f" and {len(items) - _MOST_NAMED} more" if len(items) > _MOST_NAMED else "")


def quoted(value: object) -> str:
    """A value for a message: short, with control characters escaped."""
    text = str(value)
    text = text if len(text) <= 60 else text[:57] + "..."
    return repr(text) if isinstance(value, str) or not text.isprintable() else text
