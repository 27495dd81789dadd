"""What the caller knows about a table before it is read."""

import codecs
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from treecourse.columns import Column
from treecourse.errors import OptionError


@dataclass(frozen=True, kw_only=True)
class ReadingHints:
    columns: Sequence[Column] = ()  # the model's: which hold numbers, and the levels of the rest
    needed: Sequence[str] = ()  # further columns that matter, whatever they turn out to hold
    text: Sequence[str] = ()  # columns to keep as they are written, such as an id
    typical: Mapping[str, float] = field(default_factory=dict)  # the size of the model's numbers
    sheet: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    percent: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise OptionError(f"--decimal takes '.' or ',', not {self.decimal!r}.")
        if self.percent not in (None, "fraction", "points"):
            raise OptionError(f"--percent takes 'fraction' or 'points', not {self.percent!r}.")
        if self.delimiter in ("tab", "\\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and not _can_separate(self.delimiter):
            raise OptionError(f"--delimiter takes one symbol or 'tab', not {self.delimiter!r}.")
        if self.encoding is not None and not _is_text_encoding(self.encoding):
            raise OptionError(f"--encoding {self.encoding!r} is not a known text encoding.")

    @property
    def names(self) -> list[str]:
        """The names that the header should hold."""
        own = (column.name for column in self.columns)
        return list(dict.fromkeys([*own, *self.needed, *self.text]))


def _can_separate(delimiter: str) -> bool:
    return len(delimiter) == 1 and delimiter.isascii() and delimiter not in '"\r\n\0'


def _is_text_encoding(name: str) -> bool:
    try:
        "a".encode(name)
        return codecs.lookup(name).incrementaldecoder is not None
    except (LookupError, ValueError):
        return False
