"""Reading an Excel workbook.

A formula without a saved result makes its row an error. In a workbook marked for recalculation, a
column whose formulas all hold 0, as XlsxWriter leaves them, has no results; other results are used,
with a note. #N/A is missing, and any other error value makes the row an error, in a category too. A
date, time or duration, counted from 1900 or 1904, becomes text and never its serial number.
"""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import range_boundaries

from treecourse.errors import DataError, TreecourseError, suggestion
from treecourse.notes import warn
from treecourse.tables.names import listing, match_name
from treecourse.tables.reading import surroundings as layout
from treecourse.tables.reading.excel_cells import Formula, cell_text
from treecourse.tables.reading.hints import ReadingHints
from treecourse.tables.reading.raw_cells import Source, batch_of_rows
from treecourse.tables.spelling import is_number

MAX_UNPACKED_BYTES = 2**31
MAX_CELLS = 50_000_000

# Read from the XML, since openpyxl takes an absent fullCalcOnLoad for true and streams no merges.
_NOT_CALCULATED = re.compile(rb"""fullCalcOnLoad=["'](1|true)|calcOnSave=["'](0|false)""")
_MERGED = re.compile(rb"""mergeCell ref=["']([A-Z]+\d+:[A-Z]+\d+)""")


def open_workbook(path: Path, name: str, request: ReadingHints) -> Source:
    with _workbook(path, name, results=False) as reader:
        sheet = _choose_sheet(reader.wb, name, request)
        rows = list(_rows(reader.wb[sheet], name))
        merged = _merged_ranges(reader, sheet)
        settings = reader.archive.read(reader.parser.workbook_part_name)
    title = f"{name}, sheet {sheet!r}"
    if any(type(cell) is Formula for row in rows for cell in row):
        with _workbook(path, name, results=True) as reader:
            results = _saved_results(rows, reader.wb[sheet])
        if _NOT_CALCULATED.search(settings):
            results = _without_placeholders(results, title)
        for (row, column), text in results.items():
            rows[row][column] = text
    name = title
    header, labels = layout.read_header(rows, request.names, name)
    _fill_down(rows, [area for area in merged if area[1] > header + 1])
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
            reader = ExcelReader(file, read_only=True, data_only=results)
            reader.read()
            with closing(reader.wb):
                yield reader
    except TreecourseError:
        raise
    except Exception as error:  # openpyxl lets through whatever its parsers raise
        raise DataError(f"{name} is a damaged workbook ({error}).") from error


def _choose_sheet(book: Any, name: str, request: ReadingHints) -> str:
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


def _merit(sheet: Any, name: str, request: ReadingHints) -> tuple[int, bool, bool, bool]:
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
    arrays: list[tuple[tuple[int, ...], Formula]] = []  # formulas whose results fill a range
    for line, row in enumerate(sheet.iter_rows(), 1):
        texts = [cell_text(cell) for cell in row]
        for cell, text in zip(row, texts, strict=True):
            if type(text) is Formula and (area := getattr(cell.value, "ref", None)):
                arrays.append((range_boundaries(area), text))
        arrays = [(area, text) for area, text in arrays if area[3] >= line]
        for (left, _, right, _), text in arrays:
            texts += [""] * (right - len(texts))
            texts[left - 1 : right] = [text] * (right - left + 1)
        n_cells += len(texts) or 1
        if n_cells > MAX_CELLS:
            raise DataError(
                f"{name} has more than the limit of {MAX_CELLS:,} cells. Save it as CSV."
            )
        yield texts


def _saved_results(rows: list[list[str]], sheet: Any) -> dict[tuple[int, int], str]:
    sheet.reset_dimensions()
    return {
        (row, column): cell_text(result)
        for row, (texts, results) in enumerate(zip(rows, sheet.iter_rows(), strict=False))
        for column, result in enumerate(results)
        if type(texts[column]) is Formula
        and (result.value is not None or result.data_type == "str")
    }


def _without_placeholders(
    results: dict[tuple[int, int], str], name: str
) -> dict[tuple[int, int], str]:
    """A program that cannot calculate saves 0 for each formula, and asks Excel to recalculate."""
    calculated = {column for (_, column), text in results.items() if not _is_zero(text)}
    if calculated:
        warn(f"{name} is marked for recalculation. Its formulas' saved results are used.")
    return {place: text for place, text in results.items() if place[1] in calculated}


def _is_zero(text: str) -> bool:
    """Also under a format for percent, padding or time."""
    return set(text) <= set("0.%:")


def _merged_ranges(reader: Any, title: str) -> list[tuple[int, ...]]:
    """Each as its left, top, right and bottom, from 1."""
    [part] = [link.target for sheet, link in reader.parser.find_sheets() if sheet.name == title]
    return [range_boundaries(area.decode()) for area in _MERGED.findall(reader.archive.read(part))]


def _fill_down(rows: list[list[str]], merged: list[tuple[int, ...]]) -> None:
    """A cell merged over several rows holds for each of them, but is saved in the first only."""
    for left, top, _, bottom in merged:
        for above, row in pairwise(rows[top - 1 : bottom]):
            if left <= len(above) and layout.filled(row):
                row += [""] * (left - len(row))
                row[left - 1] = above[left - 1]
