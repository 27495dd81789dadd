"""Reading text whatever its encoding, and writing files whole or not at all."""

import codecs
import glob
import hashlib
import os
import secrets
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from treecourse.errors import DataError, OptionError

FilePath = str | os.PathLike[str]

MAX_TEXT_BYTES = 16 * 2**20

# The UTF-32 marks come first: one of them starts with a UTF-16 mark.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


@contextmanager
def file_errors(verb: str, path: FilePath) -> Iterator[None]:
    """Turn the system's refusal to read or write `path` into a DataError."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DataError(f"Cannot {verb} {path}: {_cause(error, verb)}.") from error


def _cause(error: OSError, verb: str) -> str:
    if isinstance(error, FileNotFoundError):
        return "there is no such " + ("file" if verb == "read" else "folder")
    if isinstance(error, IsADirectoryError):
        return "it is a folder"
    return (error.strerror or str(error)).lower()


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Yield an empty temporary file, with the same suffix, that becomes `path` on success."""
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"Expected the path of a file to write, not {path!r:.40}.")
    with file_errors("write", path):
        if os.path.isdir(path):
            raise IsADirectoryError
        if os.path.exists(path) and not os.path.isfile(path):
            yield Path(path)  # a device or a pipe is written to, never replaced
            return
        target = Path(os.path.realpath(path))
        temporary = target.with_name(f".{target.stem[:40]}.{secrets.token_hex(4)}{target.suffix}")
        temporary.touch(exist_ok=False)
    try:
        with file_errors("write", path):
            yield temporary
            if target.exists():
                if not target.stat().st_mode & stat.S_IWUSR:
                    raise PermissionError("the file is read-only")
                shutil.copymode(target, temporary)
            os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: FilePath, text: str) -> None:
    """Write UTF-8, whole or not at all."""
    with replacing(path) as temporary:
        temporary.write_bytes(text.encode(errors="replace"))


def refuse_overwriting(output: FilePath | None, *inputs: FilePath | None) -> None:
    """Stop before a result takes the place of a file that it was made from."""
    if output is not None and os.path.isfile(output):
        for path in inputs:
            if path is not None and os.path.isfile(path) and os.path.samefile(path, output):
                raise OptionError(f"{output} is one of the inputs. Write to another file.")


def check_writable(outputs: Sequence[FilePath | None], *inputs: FilePath | None) -> None:
    """Refuse, before any long work, outputs that could not be written or would cost a file."""
    names = [name for name in outputs if name is not None]
    if len(set(map(os.path.realpath, names))) < len(names):
        raise OptionError("Two outputs have the same name.")
    for name in names:
        refuse_overwriting(name, *inputs)
        if os.path.isdir(name):
            raise OptionError(f"Cannot write {name}: it is a folder.")
        if not os.path.isdir(os.path.dirname(name) or "."):
            raise OptionError(f"Cannot write {name}: there is no such folder.")


def remove_leftovers(path: FilePath) -> None:
    """Delete the temporary files of a process that was killed while `replacing` this path."""
    target = Path(os.path.realpath(path))
    pattern = f".{glob.escape(target.stem[:40])}.{'[0-9a-f]' * 8}{glob.escape(target.suffix)}"
    with file_errors("write", path):
        for leftover in target.parent.glob(pattern):
            leftover.unlink(missing_ok=True)


def read_text(path: FilePath, *, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """The text of a file in UTF-8, UTF-16 or Windows-1252, with every line ending in a newline."""
    with file_errors("read", path), open(path, "rb") as file:
        data = file.read(max_bytes + 1)
    if len(data) > max_bytes:
        raise DataError(f"{path} is larger than the limit of {max_bytes / 2**20:g} MB.")
    encoding = wide_or_marked_encoding(data)
    try:
        text = data.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        if encoding is not None:
            raise DataError(f"{path} is not valid {encoding} at byte {error.start}.") from error
        text = data.decode("cp1252", errors="replace")
    if "\0" in text:
        raise DataError(f"{path} is not a text file.")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def file_digest(path: FilePath) -> str:
    with file_errors("read", path), open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def wide_or_marked_encoding(head: bytes) -> str | None:
    """The encoding that a file's first bytes give away, by a mark or by UTF-16's zeros."""
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    sample = head[:4096]
    even, odd = sample[0::2].count(0), sample[1::2].count(0)
    if max(even, odd) > len(sample) / 4 and min(even, odd) < len(sample) / 40:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None
