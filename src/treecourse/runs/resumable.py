"""Answering a large table piece by piece, in bounded memory, so that a killed run can go on."""

import secrets
import sys
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from treecourse.errors import DataError
from treecourse.files import FilePath, file_digest
from treecourse.models.importers.mlflow_folder import MANIFEST, model_file
from treecourse.printing import counted, remark
from treecourse.runs.checkpoint import Checkpoint
from treecourse.runs.dask_tasks import Answer, on_cluster
from treecourse.runs.options import RunOptions
from treecourse.runs.output_lock import is_file, locked
from treecourse.runs.progress import logged_progress
from treecourse.tables.reading.table import Table

_SMALLEST_PIECE = 128
_SECONDS_PER_PIECE = 5  # about what a killed run loses


@contextmanager
def answered(
    table: Table, answer: Answer, output: FilePath | None, run: RunOptions
) -> Iterator[Iterator[pd.DataFrame]]:
    """Yield the results as frames, in order, indexed by position in the table; at least one.

    They are kept in a folder beside `output` until the block ends without an error, and a later
    run with the same table and settings goes on from there. Without an output file nothing is
    kept, and rows are answered as the frames are asked for.
    """
    with ExitStack() as stack:
        answer = stack.enter_context(on_cluster(answer, run.scheduler))
        if not table.n_rows or output is None or not is_file(output):
            with_bar = not sys.stdout.isatty()  # or the results would be printed through it
            yield stack.enter_context(closing(_pieces(table, answer, 0, run.chunk_rows, with_bar)))
            return
        settings = {name: _setting(value) for name, value in run.settings.items()}
        checkpoint = Checkpoint(Path(output), {"the applicants": table.digest(), **settings})
        stack.enter_context(locked(output))
        checkpoint.open(run.restart)
        if checkpoint.n_rows:
            remark(f"Resuming after {checkpoint.n_rows:,} of {counted(table.n_rows, 'row')}.")
        try:
            with closing(_pieces(table, answer, checkpoint.n_rows, run.chunk_rows, True)) as frames:
                for frame in frames:
                    checkpoint.add(frame)
            with closing(_read_back(checkpoint, with_bar=table.n_rows > run.chunk_rows)) as frames:
                yield frames
        except BaseException:
            if checkpoint.n_rows:
                rows = f"{checkpoint.n_rows:,} of {counted(table.n_rows, 'row')}"
                remark(f"The answers to {rows} are kept in {checkpoint.folder}, for the next run.")
            else:
                checkpoint.remove()
            raise
        checkpoint.remove()


def _setting(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_setting(item) for item in value]
    if isinstance(value, Path):  # a pipe cannot be shown to hold the same again
        if value.name == MANIFEST or (value / MANIFEST).is_file():
            value = Path(model_file(value))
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
