"""Everything a user can get wrong raises one of these."""

from collections.abc import Iterable
from difflib import get_close_matches


class TreecourseError(Exception):
    """Base of every error that treecourse raises on purpose."""


class ModelError(TreecourseError, ValueError):
    """A model that is damaged, unsupported or at odds with its own predictions."""


class ActionsError(TreecourseError, ValueError):
    """An action file that cannot be read, or does not fit the model or the reference."""


class PolicyError(TreecourseError, ValueError):
    """A policy file that cannot be read, or does not fit the model or the reference."""


class DataError(TreecourseError, ValueError):
    """A table, row or saved file that cannot be read or written."""


class OptionError(TreecourseError, ValueError):
    """An argument or flag with an unusable value."""


class TreecourseWarning(UserWarning):
    """Something was left open and a documented default was taken."""


def no_rows(what: str) -> DataError:
    return DataError(f"There are no applicants in {what}.")


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence naming the nearest known name, to append to a message; empty if none is near."""
    by_lowercase = {str(candidate).lower(): candidate for candidate in known}
    nearest = get_close_matches(str(name).lower(), by_lowercase, n=1)
    return f" Did you mean {by_lowercase[nearest[0]]!r}?" if nearest else ""
