"""Reading a table, whole or in chunks, with the same result either way."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import pandas as pd

from treecourse.files import FilePath, file_errors
from treecourse.tables.reading.hints import ReadingHints

if TYPE_CHECKING:
    from treecourse.tables.reading.table import Table


def read_table(path: FilePath, **known: Any) -> pd.DataFrame:
    """A CSV, TSV, xlsx, Parquet or JSON Lines file ("-" for standard input) as a data frame.

    `known` takes the fields of `ReadingHints`; give the model's `columns` where there is one. A
    cell that cannot be read becomes an `Unreadable`, which a `Schema` reports as its row's error.

    The hints are `sheet`, `delimiter`, `decimal`, `percent`, `encoding`, `text` for columns to keep
    as written, and `columns=explainer.schema.columns`.
    """
    with open_table(path, **known) as table:
        return table.whole()


@contextmanager
def open_table(path: FilePath, **known: Any) -> Iterator["Table"]:
    """Like `read_table`, for going through a large table in chunks."""
    # These bring in Arrow's compute functions, which a caller with only a Schema does not need.
    from treecourse.tables.reading.formats import display_name, open_source, plain_file
    from treecourse.tables.reading.table import Table

    request, name = ReadingHints(**known), display_name(path)
    with plain_file(path) as file:
        with file_errors("read", name):
            table = Table(open_source(file, name, request), request, file)
        yield table
