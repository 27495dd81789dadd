"""Writing results as CSV, xlsx, Parquet or JSON Lines, a chunk at a time.

Text never becomes a formula: xlsx stores it as text, and CSV puts an apostrophe before it.
"""

import csv
import json
import math
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from itertools import chain
from pathlib import Path
from typing import IO, Any

import pandas as pd

from treecourse.errors import DataError, OptionError
from treecourse.files import FilePath, replacing
from treecourse.tables.cells import is_missing

STANDARD_OUTPUT = "-"
FORMATS = ("csv", "csv-semicolon", "tsv", "xlsx", "parquet", "jsonl")
MAX_SHEET_ROWS = 1_048_575

_BY_SUFFIX = {"": "csv", "txt": "csv", "pq": "parquet", "ndjson": "jsonl"}
_DIALECTS = {"csv": (",", "."), "tsv": ("\t", "."), "csv-semicolon": (";", ",")}
_FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@\uff0d\uff1d\uff0b\uff20]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def output_format(path: FilePath, given: str | None = None, n_rows: int = 0) -> str:
    """The format to write. Call it before long work, to refuse a wrong name at once."""
    suffix = Path(path).suffix.lower().removeprefix(".")
    chosen = given or _BY_SUFFIX.get(suffix, suffix)
    if given and given not in FORMATS:
        raise OptionError(f"--format takes one of {', '.join(FORMATS)}, not {given!r}.")
    if chosen not in FORMATS:
        raise OptionError(
            f"Cannot tell which format {path} should have. End its name in .csv, .tsv, .xlsx, "
            ".parquet or .jsonl, or give --format."
        )
    if path == STANDARD_OUTPUT and chosen in ("xlsx", "parquet") and sys.stdout.isatty():
        raise OptionError(f"A terminal cannot show {chosen}. Name a file with --out.")
    if chosen == "xlsx" and n_rows > MAX_SHEET_ROWS:
        raise DataError(f"A sheet holds at most {MAX_SHEET_ROWS:,} rows. Write CSV or Parquet.")
    return chosen


def write_table(
    frames: pd.DataFrame | Iterable[pd.DataFrame], path: FilePath, *, format: str | None = None
) -> None:
    """Write a frame, or one or more with the same columns, whole or not at all; "-" is stdout."""
    format = output_format(path, format)
    chunks = iter([frames] if isinstance(frames, pd.DataFrame) else frames)
    with _destination(path) as file:
        first = next(chunks)
        chunks, header = chain([first], chunks), [str(label) for label in first.columns]
        if format == "parquet":
            _write_parquet(chunks, file)
        elif format == "xlsx":
            _write_workbook(header, chunks, file)
        elif format == "jsonl":
            _write_records(header, chunks, file)
        else:
            _write_delimited(header, chunks, file, *_DIALECTS[format])


def append_csv(frame: pd.DataFrame, file: IO[bytes]) -> None:
    """For a caller who is handed the chunks. The first brings the header."""
    header = None if file.tell() else list(map(str, frame.columns))
    _write_delimited(header, [frame], file, *_DIALECTS["csv"])


def as_arrow(frame: pd.DataFrame) -> Any:
    """A frame as an Arrow table, with a column of mixed types as text."""
    import pyarrow as pa

    def column(cells: pd.Series) -> Any:
        try:
            array = pa.array(cells, from_pandas=True)
        except (pa.ArrowException, OverflowError):
            array = pa.array([None if cell is None else str(cell) for cell in _plain(cells)])
        if pa.types.is_dictionary(array.type):
            array = array.cast(array.type.value_type)
        return array.cast(pa.string()) if array.type == pa.large_string() else array

    return pa.table([column(cells) for _, cells in frame.items()], list(map(str, frame.columns)))


@contextmanager
def _destination(path: FilePath) -> Iterator[IO[bytes]]:
    if path == STANDARD_OUTPUT:
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    else:
        with replacing(path) as temporary, open(temporary, "wb") as file:
            yield file


def _plain(cells: pd.Series) -> list[Any]:
    """Python's own numbers and text, with None for a missing cell."""
    is_finite = cells.dtype.kind == "f" and not cells.isin([math.inf, -math.inf]).any()
    if is_finite or cells.dtype.kind in "biu" or isinstance(cells.dtype, pd.StringDtype):
        return cells.to_numpy(object, na_value=None).tolist()
    return [None if is_missing(cell) else _plain_cell(cell) for cell in cells.tolist()]


def _plain_cell(cell: Any) -> Any:
    if hasattr(cell, "item") and not hasattr(cell, "__len__"):
        cell = cell.item()
    if isinstance(cell, float) and math.isinf(cell):
        return str(cell)  # neither JSON nor a sheet has a number for it
    return cell if isinstance(cell, str | int | float) else str(cell)


def _rows(frame: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    return zip(*(_plain(cells) for _, cells in frame.items()), strict=True)


def _write_delimited(
    header: list[str] | None,
    frames: Iterable[pd.DataFrame],
    file: IO[bytes],
    delimiter: str,
    decimal: str,
) -> None:
    def field(cell: Any) -> Any:
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", decimal)
        if not isinstance(cell, str):
            return cell
        runs = _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell)
        return ("'" + cell if runs else cell).replace("\r\n", "\n").replace("\r", "\n")

    # Excel, which semicolons are for, needs the mark to recognise UTF-8.
    text = TextIOWrapper(file, "utf-8-sig" if delimiter == ";" else "utf-8", "replace", newline="")
    try:
        writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
        if header is not None:
            writer.writerow(map(field, header))
        for frame in frames:
            columns = (
                [cell if cell is None else field(cell) for cell in _plain(cells)]
                for _, cells in frame.items()
            )
            writer.writerows(zip(*columns, strict=True))
            text.flush()
    finally:
        text.detach()


def _write_records(header: list[str], frames: Iterable[pd.DataFrame], file: IO[bytes]) -> None:
    for frame in frames:
        for row in _rows(frame):
            line = json.dumps(dict(zip(header, row, strict=True)), ensure_ascii=False)
            file.write(line.encode(errors="replace") + b"\n")


def _write_parquet(frames: Iterator[pd.DataFrame], file: IO[bytes]) -> None:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    first = as_arrow(next(frames))
    schema = pa.schema(
        field.with_type(pa.string()) if field.type == pa.null() else field for field in first.schema
    )
    with ParquetWriter(file, schema) as writer:
        for table in chain([first], map(as_arrow, frames)):
            writer.write_table(table.cast(schema))


def _write_workbook(header: list[str], frames: Iterable[pd.DataFrame], file: IO[bytes]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    def cell_of(value: Any) -> Any:
        if isinstance(value, bool) or value is None:
            return value
        is_text = isinstance(value, str)
        # openpyxl would keep only 16 of a number's 17 digits.
        text = _NOT_IN_XML.sub("\ufffd", value) if is_text else repr(value)
        cell = WriteOnlyCell(sheet, text)
        cell.data_type = "s" if is_text else "n"
        return cell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("treecourse")
    sheet.freeze_panes = "A2"
    try:
        sheet.append(list(map(cell_of, header)))
        n_rows = 0
        for frame in frames:
            n_rows += len(frame)
            output_format("", "xlsx", n_rows)
            for row in _rows(frame):
                sheet.append(list(map(cell_of, row)))
    except BaseException:
        sheet.close()
        raise
    book.save(file)
