"""One cell of a workbook as text, by its kind and its number format (ECMA-376, 18.8.30 and 31).

A format changes what is shown, not the value. So rounding, currencies, fractions and the commas
that show thousands are ignored. Only a percent sign and leading zeros are kept.
"""

import datetime
import operator
import re
from decimal import Decimal
from typing import Any

from openpyxl.utils.datetime import from_excel

from treecourse.tables.reading.raw_cells import Stored, Unusable

# Built-in formats of Chinese, Japanese, Korean and Thai, which openpyxl takes for General.
_LOCAL_DATES = frozenset({*range(27, 37), *range(50, 59), *range(71, 82)})
_LOCAL_PERCENTS = frozenset({67, 68})

_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[(?![<>=])[^\]]*\]')  # with colours and currencies
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=) *(-?\d*\.?\d+)\]")
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}
_ESCAPED_CONTROL = re.compile("_x(00[01][0-9A-Fa-f])_")


class Formula(Unusable):
    """Stands for a formula until its saved result is looked up."""

    fault = "a formula saved without its result. Open the workbook in Excel and save it."


class ErrorValue(Unusable):
    fault = "which is a spreadsheet's error value."


def cell_text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if cell.data_type == "f":
        return Formula(value if isinstance(value, str) else getattr(value, "text", "=TABLE()"))
    if cell.data_type == "e" and value != "#N/A":
        return ErrorValue(value)
    if isinstance(value, str):
        return _ESCAPED_CONTROL.sub(lambda found: chr(int(found[1], 16)), value)
    if type(value) in (int, float):
        if cell.style_array.numFmtId not in _LOCAL_DATES:
            is_percent = cell.style_array.numFmtId in _LOCAL_PERCENTS
            return _number_text(value, "0%" if is_percent else cell.number_format or "General")
        try:
            value = from_excel(value, cell.parent.parent.epoch)
        except OverflowError:
            return ErrorValue("#VALUE!")  # as openpyxl does for the dates that it knows
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value)


def _number_text(value: float, number_format: str) -> Stored:
    digits = str(int(value)) if abs(value) < 2**53 and value == int(value) else repr(value)
    if number_format == "General":
        return Stored(digits)
    section = _section(value, number_format)
    if "%" in section:
        return Stored(f"{Decimal(digits).scaleb(2):f}%")
    if digits.isdigit() and set(section) <= set("0-() "):
        return Stored(digits.zfill(section.count("0")))
    return Stored(digits)


def _section(value: float, number_format: str) -> str:
    """The part of a format that applies to this value, without its literal text."""
    sections = _LITERAL.sub("", number_format).split(";")[:3]
    if not _CONDITION.search(number_format):
        place = 1 if value < 0 else 2 if value == 0 else 0
        return sections[place if place < len(sections) else 0]
    for section in sections:
        found = _CONDITION.search(section)
        if found is None or _COMPARISONS[found[1]](value, float(found[2])):
            return _CONDITION.sub("", section)
    return ""
