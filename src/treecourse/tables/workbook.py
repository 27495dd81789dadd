"""Reading an Excel workbook."""

import datetime
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl

from treecourse.errors import DataError, TreecourseError, suggestion
from treecourse.tables import layout
from treecourse.tables.batches import Source, Stored, batch_of_rows, check_width
from treecourse.tables.names import listing, match_name
from treecourse.tables.request import Request
from treecourse.tables.spelling import is_number

MAX_UNPACKED_BYTES = 2**31
MAX_CELLS = 50_000_000


class _Formula(str):
    """Stands for a formula until its saved result is looked up."""


def open_workbook(path: Path, name: str, request: Request) -> Source:
    with _workbook(path, name, results=False) as book:
        sheet = _choose_sheet(book, name, request)
        rows = list(_rows(book[sheet], name))
    if any(type(cell) is _Formula for row in rows for cell in row):
        with _workbook(path, name, results=True) as book:
            _fill_in_results(rows, book[sheet])
    name = f"{name}, sheet {sheet!r}"
    header = layout.find_header(rows[: layout.SAMPLE_ROWS], request.names)
    labels = layout.header_labels(rows, header, name)
    assert header is not None
    check_width(len(labels), name)
    lines = range(header + 2, len(rows) + 1)
    batch = batch_of_rows(rows[header + 1 :], lines, len(labels), {})
    return layout.without_margins(Source(name, labels, lambda: iter([batch]), unit="row"))


@contextmanager
def _workbook(path: Path, name: str, results: bool) -> Iterator[Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise DataError(f"{name} unpacks to more than the limit of 2 GB. Save it as CSV.")
            if not any(part.endswith("workbook.xml") for part in archive.namelist()):
                raise DataError(
                    f"{name} is an archive, but no xlsx workbook. Save it as xlsx or CSV."
                )
        with open(path, "rb") as file, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=results)) as book:
                yield book
    except TreecourseError:
        raise
    except Exception as error:  # openpyxl lets through whatever its parsers raise
        raise DataError(f"{name} is a damaged workbook ({error}).") from error


def _choose_sheet(book: Any, name: str, request: Request) -> str:
    titles = [sheet.title for sheet in book.worksheets]
    if request.sheet is not None:
        if (title := match_name(request.sheet, titles)) is None:
            hint = suggestion(request.sheet, titles) or f" Its sheets are {listing(titles)}."
            raise DataError(f"{name} has no sheet {request.sheet!r}.{hint}")
        return str(title)
    merits = {sheet.title: _merit(sheet, name, request) for sheet in book.worksheets}
    best = [title for title in titles if merits[title] == max(merits.values())]
    if len(best) > 1 and any(merits[best[0]][:2]):
        raise DataError(
            f"{name} has a table on each of the sheets {listing(best)}. "
            "Choose one with --sheet (or, for the reference, --reference-sheet)."
        )
    return str(best[0])


def _merit(sheet: Any, name: str, request: Request) -> tuple[int, bool, bool, bool]:
    rows = list(islice(_rows(sheet, name), layout.SAMPLE_ROWS))
    header = layout.find_header(rows, request.names)
    if header is None:
        return 0, False, False, False
    data = [row for row in rows[header + 1 :] if layout.filled(row) > 1]
    has_numbers = any(is_number(cell) for row in data for cell in row)
    found = layout.names_found(rows[header], request.names)
    return found, bool(data), has_numbers, sheet.sheet_state == "visible"


def _rows(sheet: Any, name: str) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some programs save wrong ones
    n_cells = 0
    for row in sheet.iter_rows():
        n_cells += len(row) or 1
        if n_cells > MAX_CELLS:
            raise DataError(
                f"{name} has more than the limit of {MAX_CELLS:,} cells. Save it as CSV."
            )
        yield [_text(cell) for cell in row]


def _fill_in_results(rows: list[list[str]], sheet: Any) -> None:
    """A formula saved without a result stays as its text, which no column takes for a number."""
    sheet.reset_dimensions()
    for row, results in zip(rows, sheet.iter_rows(), strict=False):
        for place, result in enumerate(results):
            has_result = result.value is not None or result.data_type == "str"
            if type(row[place]) is _Formula and has_result:
                row[place] = _text(result)


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if cell.data_type == "f":
        return _Formula(getattr(value, "text", value))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    digits = str(int(value)) if abs(value) < 2**53 and value == int(value) else repr(value)
    shown = cell.number_format or ""
    if shown.split(";")[0].endswith("%") and not shown.split(";")[0].endswith("\\%"):
        return Stored(f"{Decimal(digits).scaleb(2):f}%")
    if digits.isdigit() and set(shown) == {"0"}:
        return Stored(digits.zfill(len(shown)))
    return Stored(digits)
