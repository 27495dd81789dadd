"""Telling a table's format from its contents, whatever its name says."""

import gzip
import os
import re
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from treecourse.errors import DataError, OptionError
from treecourse.files import FilePath, file_errors, find_encoding, open_text
from treecourse.tables.reading.delimited import open_delimited
from treecourse.tables.reading.hints import ReadingHints
from treecourse.tables.reading.json_lines import open_records
from treecourse.tables.reading.raw_cells import Source

STANDARD_INPUT = "-"
MAX_COPIED_BYTES = 2**35

_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file",
    b"ARROW1": "an Arrow or Feather file",
    b"%PDF-": "a PDF",
    b"SQLite format": "a database",
    b"\x80\x04\x95": "a pickle",
    b"\x80\x05\x95": "a pickle",
    b"\x93NUMPY": "a NumPy array",
}
_JSON_LINES = re.compile(r'(\s*(//|#|```).*\n)*\s*\{ *"')
_JSON_WHOLE = re.compile(r"\s*(\[\s*[{\[\]]|\{\s*\n)")
_CONTROLS = re.compile("[\x01-\x08\x0e-\x19]")


def display_name(path: FilePath) -> str:
    return "standard input" if path == STANDARD_INPUT else os.fspath(path)


@contextmanager
def plain_file(path: FilePath) -> Iterator[Path]:
    """A file that can be read twice: `path`, or a temporary copy of a pipe or of gzipped data."""
    name = display_name(path)
    with ExitStack() as copies:
        with file_errors("read", name):
            if path == STANDARD_INPUT:
                if sys.stdin is None or sys.stdin.isatty():
                    raise DataError("'-' reads a table from standard input, but none is piped in.")
                path = _copy(sys.stdin.buffer, name, copies)
            with open(path, "rb") as file:
                if not os.path.isfile(path):
                    path = _copy(file, name, copies)
            if _head(Path(path)).startswith(b"\x1f\x8b"):
                try:
                    with gzip.open(path) as unpacked:
                        path = _copy(unpacked, name, copies)
                except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                    raise DataError(f"{name} is a damaged gzip file ({error}).") from error
        yield Path(path)


def open_source(path: Path, name: str, request: ReadingHints) -> Source:
    head = _head(path)
    if head.startswith(b"PK\x03\x04"):
        from treecourse.tables.reading.workbook import open_workbook

        return open_workbook(path, name, request)
    if request.sheet is not None:
        raise OptionError(f"A sheet was asked for, but {name} is not an xlsx workbook.")
    if head.startswith(b"PAR1"):
        from treecourse.tables.reading.parquet import open_parquet

        return open_parquet(path, name)
    for mark, kind in _OTHER_FORMATS.items():
        if head.startswith(mark):
            raise DataError(f"{name} is {kind}. Save the table as CSV, xlsx or Parquet.")
    with open(path, "rb") as binary:
        encoding = find_encoding(binary, request.encoding)
    with open_text(path, encoding) as file:
        start = file.read(4096)
    if len(_CONTROLS.findall(start)) > 2 + len(start) / 100:
        raise DataError(f"{name} is not a table in CSV, xlsx, Parquet or JSON Lines.")
    if _JSON_WHOLE.match(start) or _JSON_LINES.match(start):
        return open_records(path, name, encoding, is_array=bool(_JSON_WHOLE.match(start)))
    return open_delimited(path, name, encoding, request)


def _head(path: Path) -> bytes:
    with open(path, "rb") as file:
        return file.read(16)


def _copy(stream: IO[bytes] | gzip.GzipFile, name: str, copies: ExitStack) -> Path:
    path = Path(copies.enter_context(tempfile.TemporaryDirectory(prefix="treecourse-"))) / "table"
    with open(path, "wb") as copy:
        while block := stream.read(2**20):
            if copy.tell() > MAX_COPIED_BYTES:
                raise DataError(f"{name} holds more than the limit of 32 GB.")
            copy.write(block)
    return path
