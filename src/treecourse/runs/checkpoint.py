"""The folder in which an unfinished run keeps its answers, as one Arrow file per piece."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from treecourse.errors import DataError, OptionError
from treecourse.files import file_errors, read_text, remove_leftovers, replacing
from treecourse.tables.writing import as_arrow

FORMAT_VERSION = 1

# With the hidden files that a process leaves when it is killed in the middle of writing one.
_OWN_FILES = ("rows-*.arrow", ".rows-*.arrow", "run.json", ".run.*.json")


class Checkpoint:
    def __init__(self, output: Path, settings: Mapping[str, Any]) -> None:
        self.folder = output.with_name(output.name + ".unfinished")
        self.n_rows = 0  # answered and saved
        self._output = output
        self._manifest = self.folder / "run.json"
        self._settings = json.loads(json.dumps(settings, default=str))

    def open(self, restart: bool) -> None:
        """Take up the answers of an earlier run with the same settings, or start afresh."""
        if self._manifest.exists():
            remove_leftovers(self._output)
        if self._manifest.exists() and not restart:
            self._refuse_changes()
            with suppress(DataError):  # the rows of a damaged piece are answered again
                while piece := self._load(self.n_rows).num_rows:
                    self.n_rows += piece
            return
        self.remove()
        with file_errors("write", self._output):
            self.folder.mkdir(exist_ok=True)
        with replacing(self._manifest) as temporary:
            contents = {"version": FORMAT_VERSION, "settings": self._settings}
            temporary.write_text(json.dumps(contents, indent=2) + "\n")

    def add(self, answers: pd.DataFrame) -> None:
        table = _as_table(answers)
        with (
            replacing(self._piece(self.n_rows)) as temporary,
            open(temporary, "wb") as file,
            pa.ipc.new_file(file, table.schema) as writer,
        ):
            writer.write_table(table)
        self.n_rows += len(answers)

    def answers(self) -> Iterator[pd.DataFrame]:
        first = 0
        while first < self.n_rows:
            frame = self._load(first).to_pandas(use_threads=False)
            frame.index = pd.RangeIndex(first, first + len(frame))
            first += len(frame)
            yield frame

    def remove(self) -> None:
        """Delete what a run put there, and nothing else."""
        with file_errors("write", self.folder):
            for pattern in _OWN_FILES:
                for path in self.folder.glob(pattern):
                    path.unlink(missing_ok=True)
        with suppress(OSError):
            self.folder.rmdir()

    def _piece(self, first: int) -> Path:
        return self.folder / f"rows-{first:012}.arrow"

    def _load(self, first: int) -> pa.Table:
        try:
            with open(self._piece(first), "rb") as file:
                table = pa.ipc.open_file(file).read_all()
            table.validate(full=True)
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"{self._piece(first)} is damaged; run the command again.") from error
        return table

    def _refuse_changes(self) -> None:
        try:
            saved = json.loads(read_text(self._manifest))
            old = dict(saved["settings"]) if saved["version"] == FORMAT_VERSION else None
        except (ValueError, LookupError, TypeError, RecursionError):
            old = None
        cause = "cannot be read by this release"
        if old is not None:
            new = self._settings
            changed = [key for key in {**new, **old} if old.get(key) != new.get(key)]
            if not changed:  # an option that was added since, and is not given, changes nothing
                return
            cause = f"differs from this one in {', '.join(changed)}"
        raise OptionError(
            f"The unfinished run in {self.folder} {cause}. Give --restart to discard it."
        )


def _as_table(frame: pd.DataFrame) -> pa.Table:
    """The frame with its types recorded, except that a column of mixed types becomes text."""
    frame = frame.copy(deep=False)
    for place, dtype in enumerate(frame.dtypes):
        if dtype == "object":
            cells = as_arrow(frame.iloc[:, [place]])[0].to_pylist()
            frame.isetitem(place, pd.Series(cells, frame.index, object))
    return pa.Table.from_pandas(frame, preserve_index=False, nthreads=1)
