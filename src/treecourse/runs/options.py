"""How a long run over a file is carried out. None of it changes an answer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

CHUNK_ROWS = 20_000


@dataclass(frozen=True)
class RunOptions:
    # All that the answers depend on, by name. A run resumes only one with the same settings.
    # A `Path` among them stands for its file's contents.
    settings: Mapping[str, Any]
    jobs: int = -1
    scheduler: str | None = None  # the address of a Dask cluster
    chunk_rows: int = CHUNK_ROWS
    restart: bool = False  # discard an unfinished run

    @property
    def jobs_a_chunk(self) -> int:
        """A cluster brings its own threads."""
        return self.jobs if self.scheduler is None else 1
