"""Opening a large text file in the encoding that it turns out to have."""

import codecs
from pathlib import Path
from typing import TextIO

from treecourse.files import wide_or_marked_encoding

_AS_WINDOWS = "treecourse.windows-1252"


def _as_windows(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


# Byte by byte, this also reads a UTF-8 file with a few lines pasted in from Windows.
codecs.register_error(_AS_WINDOWS, _as_windows)


def find_encoding(path: Path, otherwise: str | None) -> str:
    """The file's Unicode encoding, or `otherwise` if that is given and the file has none."""
    with open(path, "rb") as file:
        if encoding := wide_or_marked_encoding(file.read(4096)):
            return encoding
        if otherwise is not None:
            file.seek(0)
            try:
                for _ in codecs.iterdecode(iter(lambda: file.read(2**20), b""), "utf-8"):
                    pass
            except UnicodeDecodeError:
                return otherwise
    return "utf-8"


def open_text(path: Path, encoding: str) -> TextIO:
    """The file with every line ending in a newline."""
    errors = _AS_WINDOWS if encoding in ("utf-8", "utf-8-sig") else "replace"
    return open(path, encoding=encoding, errors=errors)
