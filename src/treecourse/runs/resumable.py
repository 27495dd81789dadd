"""Answering a large table piece by piece, in bounded memory, so that a killed run can go on.

settings = run_settings(setup, reading, cost=cost)
with (
    open_applicants(applicants, reading, explainer, text=[id_column]) as table,
    answered(table, answer, output=out, settings=settings) as frames,
):
    write_table(frames, out)
"""

import secrets
import sys
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from treecourse.cli.options import CHUNK_ROWS, Reading, Setup
from treecourse.errors import DataError
from treecourse.files import FilePath, file_digest
from treecourse.printing import counted, release, remark
from treecourse.runs.checkpoint import Checkpoint
from treecourse.runs.output_lock import is_file, locked
from treecourse.runs.progress import logged_progress
from treecourse.tables.reading.table import Table

# Gives one row of results for each row, in order, whichever other rows come with it.
Answer = Callable[[pd.DataFrame], pd.DataFrame]

_SMALLEST_PIECE = 128
_SECONDS_PER_PIECE = 5  # about what a killed run loses


@contextmanager
def answered(
    table: Table,
    answer: Answer,
    *,
    output: FilePath | None,
    settings: Mapping[str, Any],
    chunk_rows: int = CHUNK_ROWS,
    restart: bool = False,
) -> Iterator[Iterator[pd.DataFrame]]:
    """Yield the results as frames, in order, indexed by position in the table; at least one.

    They are kept in a folder beside `output` until the block ends without an error, and a later
    run with the same table and `settings` goes on from there. Without an output file nothing is
    kept, and rows are answered as the frames are asked for.
    """
    if not table.n_rows or output is None or not is_file(output):
        with_bar = not sys.stdout.isatty()  # or the results would be printed through it
        with closing(_pieces(table, answer, 0, chunk_rows, with_bar)) as frames:
            yield frames
        return
    checkpoint = Checkpoint(Path(output), {"the applicants": table.digest(), **settings})
    with locked(output):
        checkpoint.open(restart)
        yield from _completed(checkpoint, table, answer, chunk_rows)


def _completed(
    checkpoint: Checkpoint, table: Table, answer: Answer, chunk_rows: int
) -> Iterator[Iterator[pd.DataFrame]]:
    """Answer the rows that are left, and yield all the results once."""
    if checkpoint.n_rows:
        remark(f"Resuming after {checkpoint.n_rows:,} of {counted(table.n_rows, 'row')}.")
    try:
        with closing(_pieces(table, answer, checkpoint.n_rows, chunk_rows, True)) as frames:
            for frame in frames:
                checkpoint.add(frame)
        with closing(_read_back(checkpoint, with_bar=table.n_rows > chunk_rows)) as frames:
            yield frames
    except BaseException:
        if checkpoint.n_rows:
            rows = f"{checkpoint.n_rows:,} of {counted(table.n_rows, 'row')}"
            remark(f"The answers to {rows} are kept in {checkpoint.folder}, for the next run.")
        else:
            checkpoint.remove()
        raise
    checkpoint.remove()


def run_settings(setup: Setup, reading: Reading, **options: Any) -> dict[str, Any]:
    """All that the answers depend on, each under the name that a message should use for it.

    Give the command's own options by name; a `Path` among them stands for its contents.
    """
    given = {**vars(setup), **vars(reading), **options}
    settings = {"the release of treecourse": release()}
    for name in ("model", "actions", "reference"):
        settings[f"the {name}"] = _setting(Path(given.pop(name)))
    return settings | {f"--{name.replace('_', '-')}": _setting(given[name]) for name in given}


def _setting(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_setting(item) for item in value]
    if isinstance(value, Path):  # a pipe cannot be shown to hold the same again
        return file_digest(value) if value.is_file() else secrets.token_hex()
    return repr(value) if isinstance(value, float) else value


def _read_back(checkpoint: Checkpoint, with_bar: bool) -> Generator[pd.DataFrame, None, None]:
    with logged_progress(checkpoint.n_rows, with_bar, 0, "written") as advance:
        for frame in checkpoint.answers():
            yield frame
            advance(len(frame))


def _pieces(
    table: Table, answer: Answer, done: int, chunk_rows: int, with_bar: bool
) -> Generator[pd.DataFrame, None, None]:
    """Pieces grow while rows are quick, and shrink when they are slow."""
    size = _SMALLEST_PIECE
    with logged_progress(table.n_rows, with_bar and table.n_rows > 1, done, "answered") as advance:
        for chunk in table.chunks(chunk_rows, done):
            if not len(chunk):
                yield answer(chunk)
            while len(chunk):
                piece, chunk, started = chunk.iloc[:size], chunk.iloc[size:], time.monotonic()
                results = answer(piece).set_axis(piece.index)
                rate = len(piece) / max(time.monotonic() - started, 1e-6)
                size = min(
                    max(int(rate * _SECONDS_PER_PIECE), _SMALLEST_PIECE), 8 * size, chunk_rows
                )
                done += len(piece)
                advance(len(piece))
                yield results
    if done != table.n_rows:
        raise DataError(
            f"{table.name} had {counted(table.n_rows, 'row')}, and {done:,} when it was read "
            "again. Leave it as it is during a run."
        )
