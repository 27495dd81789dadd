"""One run at a time on an output. The system frees the lock when its process dies."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from treecourse.errors import OptionError
from treecourse.files import FilePath, file_errors
from treecourse.notes import warn
from treecourse.tables.writing import STANDARD_OUTPUT


def is_file(output: FilePath) -> bool:
    """False for standard output, a device or a pipe."""
    is_device = os.path.exists(output) and not os.path.isfile(output)
    return output != STANDARD_OUTPUT and not is_device


@contextmanager
def locked(output: FilePath) -> Iterator[None]:
    """Refuse other runs on `output`, under any of its names, until the block ends."""
    if not is_file(output):
        yield
        return
    target = Path(os.path.realpath(output))
    path = target.with_name(f".{target.name}.lock")
    with file_errors("write", output):
        file = _open_locked(path, output)
    with file:
        try:
            yield
        finally:
            with suppress(OSError):  # while it is still locked, so that it is no other run's
                path.unlink()


def _open_locked(path: Path, output: FilePath) -> BinaryIO:
    while True:
        file = path.open("ab")
        try:
            _lock(file)
        except (BlockingIOError, PermissionError):
            file.close()
            raise OptionError(
                f"Another run is writing {output}; it may be suspended. Let it finish or end it, "
                "or write to another file."
            ) from None
        except OSError as error:
            warn(f"{output} cannot be locked ({error.strerror}). Start no other run on it.")
        # A run that ended just now has removed the file that was opened.
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                return file
        file.close()


def _lock(file: BinaryIO) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
