"""The ways in which people and spreadsheets write a number, or the lack of one."""

import math
import re
import unicodedata
from typing import NamedTuple

DASHES = frozenset({"-", "--", "\u2013", "\u2014"})
# These mean missing in any column, unless the model knows one as a category.
SURELY_MISSING = frozenset({"", "na", "n/a", "nan", "null", "#n/a", "<na>", "\\n"})
MISSING = (
    SURELY_MISSING | DASHES | {"none", "nil", "missing", "n.a.", "#na", "#nv", "?", ".", "-nan"}
)
TRUTH = {
    **dict.fromkeys(("true", "wahr", "vrai", "verdadero", "vero", "waar"), 1.0),
    **dict.fromkeys(("false", "falsch", "faux", "falso", "onwaar"), 0.0),
}
INFINITE = frozenset(sign + word for sign in ("", "+", "-") for word in ("inf", "infinity"))

_LONGEST_NUMBER = 400
_PLAIN_MARKS = str.maketrans({"\u2212": "-", "\u2013": "-", "\u2019": "'"})
_CURRENCY = re.compile(r"^([-+(]?) ?[$€£¥₹] ?| ?[$€£¥₹](?=\)?$)")


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = "|".join(rf"[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+" for mark in (thousands, " ", "'"))
    in_lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if thousands == "," else ""
    return re.compile(
        rf"(?P<sign>[-+]?) ?(?=[{decimal}]?\d)(?P<whole>\d*|{grouped}{in_lakhs})"
        rf"(?:[{decimal}](?P<fraction>\d*))?(?:e(?P<exponent>[-+]?\d{{1,4}}))?(?P<percent> ?%)?",
        re.ASCII,
    )


_NUMBERS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


class Number(NamedTuple):
    digits: str
    exponent: int
    has_percent_sign: bool

    def value(self, percent_as_fraction: bool) -> float:
        # Moving the exponent rounds once, where dividing by 100 would round twice.
        shift = 2 if self.has_percent_sign and percent_as_fraction else 0
        return float(f"{self.digits}e{self.exponent - shift}")


def parse_number(text: str, decimal: str) -> Number | None:
    """The number that `text` spells with this decimal mark, if any."""
    if len(text) > _LONGEST_NUMBER:
        return None
    text = _CURRENCY.sub(r"\1", _in_plain_characters(text).strip().lower(), count=1)
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = "-" + text[:-1]
    found = _NUMBERS[decimal].fullmatch(text)
    if found is None:
        return None
    whole = re.sub(r"\D", "", found["whole"])
    digits = f"{found['sign']}{whole or 0}.{found['fraction'] or 0}"
    return Number(digits, int(found["exponent"] or 0), bool(found["percent"]))


def is_number(text: str) -> bool:
    return any(parse_number(text, decimal) for decimal in _NUMBERS)


def word_value(text: str) -> float | None:
    """What a word stands for in a column of numbers: NaN, infinity, 0 or 1, else None."""
    word = text.strip().lower()
    if word in INFINITE:
        return float(word)
    return math.nan if word in MISSING else TRUTH.get(word)


def _in_plain_characters(text: str) -> str:
    if text.isascii():
        return text
    if any(unicodedata.category(character) == "No" for character in text):
        return ""  # NFKC would read 10² as 102
    return unicodedata.normalize("NFKC", text.translate(_PLAIN_MARKS))
