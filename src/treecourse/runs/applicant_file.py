"""A file of applicants: opening it for a model, finding one person, and naming rows in results."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd

from treecourse.actions.contradictions import (
    ContradictionWarning,
    check_chunk,
    warn_of_contradictions,
)
from treecourse.actions.empty_columns import EmptyColumnWarning
from treecourse.actions.space import ActionSpace
from treecourse.advice.advisor import Advisor
from treecourse.audit.group_columns import named_columns
from treecourse.errors import DataError, OptionError, no_rows
from treecourse.files import FilePath
from treecourse.models.reference import known_from
from treecourse.runs.options import CHUNK_ROWS
from treecourse.tables.names import locate_columns, match_name, tidy
from treecourse.tables.reading.opening import open_table
from treecourse.tables.reading.table import Table


@contextmanager
def open_applicants(
    path: FilePath,
    advisors: Sequence[Advisor],
    id_column: str | None = None,
    as_text: Sequence[str] = (),
    **hints: Any,
) -> Iterator[Table]:
    """A table that has the columns of all these models. `hints` are those of `open_table`."""
    own = advisors[0].space.schema.columns
    known = known_from(own, [forest.trees for forest in advisors[0].decision.forests])
    schemas = [one.space.schema for one in advisors[::-1]]
    columns = {column.name: column for schema in schemas for column in schema.columns}
    needed = {name: None for one in schemas for name in one.names if name not in one.optional}
    text = [name for name in as_text if match_name(name, columns) is None]
    text += [] if id_column is None else [id_column]
    with open_table(path, text=text, **known, **hints) as table:
        locate_columns(list(needed), table.labels, table.name)
        locate_columns(list(dict.fromkeys(as_text)), table.labels, table.name)
        yield table if len(columns) == len(own) else table.knowing(columns=list(columns.values()))


@contextmanager
def checked_as_a_whole(space: ActionSpace, table: Table, chunk_rows: int) -> Iterator[None]:
    """Warn once of the whole table's doubtful values, and not again for each piece in the block."""
    if space.derived:
        chunks = (check_chunk(space, rows) for rows in table.chunks(chunk_rows))
        warn_of_contradictions(chunks, table.name)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ContradictionWarning)
        warnings.simplefilter("ignore", EmptyColumnWarning)  # the reader has said it
        yield


def label_rows(results: pd.DataFrame, id_column: str | None, ids: pd.Series | None) -> pd.DataFrame:
    """Put the ids first, or without any the row numbers from 1."""
    label = f"applicant_{id_column}" if id_column in results else id_column or "row"
    results.insert(0, label, results.index + 1 if ids is None else ids)
    return results


def ids_of(rows: pd.DataFrame, id_column: str | None) -> pd.Series | None:
    if id_column is None:
        return None
    return named_columns(rows, [id_column]).iloc[:, 0].astype("string")


def file_stems(rows: pd.DataFrame, id_column: str | None, n_rows: int) -> list[str]:
    """Each starts with the row's number, so that no two ids can claim one file."""
    ids, digits = ids_of(rows, id_column), len(str(n_rows))
    return [
        "-".join([f"{position + 1:0{digits}}", *re.findall("[A-Za-z0-9]+", tidy(own)[:60])])
        for position, own in zip(
            rows.index, [""] * len(rows) if ids is None else ids.fillna(""), strict=True
        )
    ]


def find_applicant(table: Table, id_column: str | None, wanted: str | None) -> pd.DataFrame:
    """The one row with this id or, without ids, with this number from 1."""
    if id_column and wanted:
        return _by_id(table, id_column, wanted)
    if not table.n_rows:
        raise no_rows(table.name)
    if wanted is None and table.n_rows > 1:
        raise OptionError(f"{table.name} has {table.n_rows:,} rows. Choose one with --applicant.")
    text = (wanted or "1").strip()
    if not (text.isdecimal() and len(text) < 19 and 1 <= int(text) <= table.n_rows):
        raise OptionError(
            f"Without --id, --applicant is a row number from 1 to {table.n_rows}, not {wanted!r}."
        )
    return next(table.chunks(1, int(text) - 1))


def _by_id(table: Table, column: str, wanted: str) -> pd.DataFrame:
    found, count = None, 0
    for chunk in table.chunks(CHUNK_ROWS):
        ids = named_columns(chunk, [column]).iloc[:, 0].astype("string")
        matches = chunk[ids.str.strip().isin([wanted.strip()])]
        found, count = matches if len(matches) else found, count + len(matches)
    if found is None or count > 1:
        many = f"{count:,} rows of {table.name} have" if count else f"No row of {table.name} has"
        raise DataError(f"{many} the {column} {wanted!r}.")
    return found
