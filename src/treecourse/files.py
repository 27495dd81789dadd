"""Reading text whatever its encoding, and writing files whole or not at all."""

import glob
import hashlib
import io
import json
import os
import secrets
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import BinaryIO, TextIO

from treecourse.errors import DataError, OptionError
from treecourse.notes import warn

FilePath = str | os.PathLike[str]

MAX_TEXT_BYTES = 16 * 2**20
_BLOCK_BYTES = 2**16
_MOST_BLOCKS = 256  # with characters beyond ASCII, from which the encoding is told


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


@contextmanager
def new_folder(path: FilePath) -> Iterator[Path]:
    """Yield an empty temporary folder that becomes `path` on success. Nothing is replaced."""
    target = Path(os.path.realpath(path))
    temporary = target.parent / f".{target.name[:40]}.{secrets.token_hex(4)}"
    with file_errors("write", path):
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise OptionError(f"{path} is there already. Name a new or empty folder.")
        temporary.mkdir()
    try:
        with file_errors("write", path):
            yield temporary
            if target.exists():  # its owner may have chosen who can read it
                shutil.copymode(target, temporary)
            os.replace(temporary, target)
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


def write_text(path: FilePath, text: str) -> None:
    """Write UTF-8, whole or not at all."""
    with replacing(path) as temporary:
        temporary.write_bytes(text.encode(errors="replace"))


def refuse_overwriting(output: FilePath | None, *inputs: FilePath | None) -> None:
    """Stop before a result takes the place of a file that it was made from."""
    if output is not None and os.path.isfile(output):
        own = output, os.path.dirname(os.path.realpath(output))  # an input may be a folder
        for path in inputs:
            if path and os.path.exists(path) and any(os.path.samefile(path, one) for one in own):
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
    if (encoding := find_encoding(io.BytesIO(data))).startswith("utf"):
        try:
            data.decode(encoding)
        except UnicodeDecodeError as error:
            raise DataError(f"{path} is not valid {encoding} at byte {error.start}.") from error
    text = decode(data)
    if "\0" in text:
        raise DataError(f"{path} is not a text file.")
    return text


def file_digest(path: FilePath) -> str:
    with file_errors("read", path), open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def decode(data: bytes) -> str:
    return _as_text(io.BytesIO(data), find_encoding(io.BytesIO(data))).read()


def open_text(path: FilePath, encoding: str) -> TextIO:
    """For going through a large file, whose encoding `find_encoding` has given."""
    return _as_text(open(path, "rb"), encoding)


def _as_text(file: BinaryIO, encoding: str) -> TextIO:
    """Without a byte-order mark, and with every line ending in a newline."""
    text = io.TextIOWrapper(file, encoding, errors="replace")
    if text.read(1) != "\ufeff":
        text.seek(0)
    return text


def find_encoding(file: BinaryIO, code_page: str | None = None) -> str:
    """The file's Unicode encoding, or else `code_page`, which is Windows-1252 by default."""
    head = file.read(_BLOCK_BYTES)
    unicode = json.detect_encoding(head)  # UTF-8, unless a mark or zero bytes say otherwise
    if unicode in ("utf-8-sig", "utf-16", "utf-32"):  # a mark settles it
        return unicode
    if unicode == "utf-8":  # UTF-16 has zeros only in ASCII, which a line end is in any language
        unicode = json.detect_encoding(head[max(head.find(b"\n"), 0) // 2 * 2 :])
    file.seek(0)
    sample = b"".join(islice((one for one in _blocks(file) if not one.isascii()), _MOST_BLOCKS))
    if not sample:
        return unicode
    from bs4 import UnicodeDammit  # slow to import, and most files are plain ASCII

    # It takes the first that fits. Latin-1 fits any bytes, so it never goes on to guess.
    found = UnicodeDammit(sample, user_encodings=[unicode, "latin-1"]).original_encoding
    if found == unicode:
        return unicode
    if code_page is None and not sample.decode("utf-8", "ignore").isascii():
        warn(
            f"{getattr(file, 'name', 'A file')} is read as Windows-1252, but parts of it look like "
            "UTF-8, whose accents then come out wrong. Save it again in one encoding."
        )
    return code_page or "cp1252"


def _blocks(file: BinaryIO) -> Iterator[bytes]:
    """Each ends on two ASCII bytes, and so between two characters in any of the encodings."""
    while block := file.read(_BLOCK_BYTES):
        while not block[-2:].isascii() and len(block) < 2 * _BLOCK_BYTES and (more := file.read(4)):
            block += more
        yield block
