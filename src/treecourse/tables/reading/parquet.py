"""Reading Parquet."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from treecourse.errors import DataError
from treecourse.tables.reading.raw_cells import CellBatch, Source, check_width
from treecourse.tables.reading.typed_columns import with_plain_text

_BATCH_CELLS = 2**19


def open_parquet(path: Path, name: str) -> Source:
    with _opened(path, name) as file:
        labels = list(file.schema_arrow.names)
    check_width(len(labels), name)

    def batches() -> Iterator[CellBatch]:
        first = 1
        with _opened(path, name) as file:
            size = _BATCH_CELLS // max(len(labels), 1)
            for batch in file.iter_batches(size, use_threads=False):
                batch.validate(full=True)
                yield CellBatch(
                    list(map(with_plain_text, batch.columns)), np.arange(first, first + len(batch))
                )
                first += len(batch)

    return Source(name, labels, batches, unit="row", delimiter=",", is_typed=True)


@contextmanager
def _opened(path: Path, name: str) -> Iterator[ParquetFile]:
    try:
        # With a buffer, a row group is read a page at a time instead of whole.
        # In nanoseconds, an INT96 time such as the year 9999 would wrap around.
        with ParquetFile(
            path, buffer_size=2**16, pre_buffer=False, coerce_int96_timestamp_unit="us"
        ) as file:
            yield file
    except (pa.ArrowException, OSError, ValueError) as error:
        raise DataError(f"{name} is a damaged Parquet file ({error}).") from error
