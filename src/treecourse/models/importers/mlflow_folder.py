"""A local MLflow model folder: finding the one file in it that holds the model.

Nothing else in the folder is used. Its code, its requirements and its list of trusted types are
the folder's own word, so the file is read under the same rules as any other.
"""

import os
import re
from pathlib import Path
from typing import Any

from treecourse.errors import DataError, ModelError
from treecourse.files import FilePath, read_text

MANIFEST = "MLmodel"

_ADDRESS = re.compile(r"[a-z][a-z0-9+-]+:/")  # a Path has only one slash there
_MAX_MANIFEST_BYTES = 2**22
_FILE_KEYS = {"xgboost": "data", "lightgbm": "data", "catboost": "data", "sklearn": "pickled_model"}


def model_file(path: FilePath) -> FilePath:
    """The path itself, unless it is an MLflow folder or the MLmodel file in one."""
    if _ADDRESS.match(text := os.fspath(path)) and not os.path.exists(path):
        raise ModelError(
            f"{text[:200]} is an address, and treecourse fetches nothing. Download the model, for "
            "example with `mlflow artifacts download`, and give its folder."
        )
    if os.path.isdir(path):
        folder = Path(path)
    elif os.path.basename(path) == MANIFEST and os.path.isfile(path):
        folder = Path(path).parent
    else:
        return path
    if not os.path.lexists(folder / MANIFEST):
        raise ModelError(f"{path} is a folder, but no MLflow model: it has no {MANIFEST} file.")
    flavours = _flavours(_inside(folder, MANIFEST))
    for flavour, key in _FILE_KEYS.items():
        if isinstance(entry := flavours.get(flavour), dict):
            return _inside(folder, entry.get(key))
    raise ModelError(
        f"The MLflow model {folder} has none of the flavours {', '.join(_FILE_KEYS)}. Its own code "
        "is never run, so save the model itself with one of those."
    )


def _flavours(manifest: Path) -> dict[str, Any]:
    try:
        import yaml
    except ImportError:
        raise ModelError(f"Reading {manifest} needs PyYAML (pip install pyyaml).") from None
    try:
        # This loader makes nothing but text, lists and dictionaries.
        document = yaml.load(read_text(manifest, max_bytes=_MAX_MANIFEST_BYTES), yaml.BaseLoader)
    except DataError as error:
        raise ModelError(str(error)) from error
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise ModelError(f"{manifest} is damaged: its YAML is broken{where}.") from error
    if not (isinstance(document, dict) and isinstance(document.get("flavors"), dict)):
        raise ModelError(f"{manifest} is damaged: it lists no flavors.")
    return document["flavors"]


def _inside(folder: Path, name: object) -> Path:
    if not (isinstance(name, str) and name and name.isprintable()):
        raise ModelError(f"{folder / MANIFEST} is damaged: it does not name the model's file.")
    if not Path(os.path.realpath(folder / name)).is_relative_to(os.path.realpath(folder)):
        raise ModelError(
            f"{name[:200]!r} leads out of the MLflow folder {folder}, so it is not read."
        )
    if not os.path.isfile(folder / name):
        raise ModelError(f"The MLflow folder {folder} lacks its file {name[:200]!r}.")
    return folder / name


def model_inside(loaded: Any) -> Any:
    """The library's own object in a pyfunc model that the user has loaded."""
    try:
        return loaded.get_raw_model()
    except (AttributeError, NotImplementedError):
        raise ModelError(
            f"This {type(loaded).__name__} does not give the model inside it. Pass that model, or "
            "its MLflow folder."
        ) from None
