"""Files that hold Python objects: skops, and pickle or joblib on request."""

import io
import re
import zipfile
from typing import Any

from treecourse.errors import ModelError, TreecourseError
from treecourse.models.importers import size_limits as limits
from treecourse.models.importers.skops_types import is_trusted
from treecourse.models.options import ModelOptions

_FLAG = "--allow-pickle or ModelOptions(allow_pickle=True)"
_FIRST_SAFE_SKOPS = (0, 12)


def load(data: bytes, source: str, options: ModelOptions) -> Any:
    try:
        if data.startswith(b"PK"):
            return _from_skops(data, source, options)
        return _from_pickle(data, source, options)
    except TreecourseError:
        raise
    except ImportError as error:
        raise ModelError(f"Reading {source} needs {error.name}, which is not installed.") from error
    except Exception as error:  # an object's own code can raise anything
        raise ModelError(
            f"{source} is damaged, or was saved by other library versions "
            f"({type(error).__name__}: {str(error)[:200]})."
        ) from error


def _from_pickle(data: bytes, source: str, options: ModelOptions) -> Any:
    if not options.allow_pickle:
        raise ModelError(
            f"{source} looks like a pickle or joblib file, and loading one runs any code in it. "
            f"If you trust it, use {_FLAG}. Otherwise save the model with its own save_model, "
            "uncompressed, or with skops."
        )
    import joblib

    return joblib.load(io.BytesIO(data))


def _from_skops(data: bytes, source: str, options: ModelOptions) -> Any:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if "schema.json" not in archive.namelist():
            raise ModelError(f"{source} is a zip archive or a workbook, not a model file.")
        size = sum(entry.file_size for entry in archive.infolist())
    limits.within(size, limits.MAX_FILE_BYTES, "bytes once unpacked")
    import skops.io

    if tuple(map(int, re.findall(r"\d+", skops.__version__)[:2])) < _FIRST_SAFE_SKOPS:
        raise ModelError(
            f"{source} is not opened with skops {skops.__version__}, whose check of a file's types "
            "can be bypassed (CVE-2025-54412). Upgrade it: pip install 'skops>=0.12'."
        )
    needed = skops.io.get_untrusted_types(data=data)
    unknown = [name for name in needed if not is_trusted(name)]
    if unknown and not options.allow_pickle:
        raise ModelError(
            f"{source} holds types that could run code when loaded: {', '.join(unknown[:5])}. "
            f"If you trust it, use {_FLAG}."
        )
    return skops.io.loads(data, trusted=needed)
