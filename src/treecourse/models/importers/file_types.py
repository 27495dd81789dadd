"""Telling model files apart by their contents, whatever their names."""

import json
import os
import re
from typing import Any

from treecourse.errors import DataError, ModelError
from treecourse.files import FilePath, decode, file_errors
from treecourse.models.imported import ImportedModel
from treecourse.models.importers import (
    from_catboost,
    from_lightgbm,
    from_xgboost,
    native,
    stored_objects,
    ubjson,
)
from treecourse.models.importers import size_limits as limits
from treecourse.models.importers.node_arrays import Damaged, reading
from treecourse.models.options import ModelOptions

_UBJSON = re.compile(rb"\{[iUIlL#]")
# A pickle, or one of joblib's compressions: zlib, gzip, bzip2, xz, lzma and lz4.
_PICKLE = re.compile(
    rb"c[\w.]+\n\w+\n|\x80[\x02-\x05]|"
    rb"x[\x01^\x9c\xda]|\x1f\x8b|BZh|\xfd7zXZ|]\x00\x00|\x04\"M\x18"
)
_XGBOOST_DUMP = re.compile(r'booster\[\d+\]|0:(\[|leaf=)|\[\s*"?\s*\{\s*\\?"nodeid')
_SAVE_XGBOOST = 'Save the model with save_model("model.json").'


def read_model_file(path: FilePath, options: ModelOptions) -> Any:
    """An `ImportedModel`, or the Python object that the file stores."""
    data, source = _contents(path), os.fspath(path)
    if _PICKLE.match(data) or data.startswith(b"PK\x03\x04"):
        stored = stored_objects.load(data, source, options)
        if isinstance(stored, str | os.PathLike):
            raise ModelError(f"{source} holds a piece of text, not a model.")
        return stored
    with reading(source):
        if data.startswith(b"CBM1"):
            return from_catboost.from_binary_file(source, options)
        if _UBJSON.match(data):
            return _from_document(ubjson.loads(data), source, options)
        if data.startswith((b"binf", b"bs64", b"CONFIG-offset")) or (
            b"gbtree" in data[136:256] and b"\0" in data[:136]
        ):
            raise ModelError(f"{source} is in XGBoost's retired binary format. {_SAVE_XGBOOST}")
        return _from_text(decode(data).lstrip(), source, options)


def _contents(path: FilePath) -> bytes:
    try:
        with file_errors("read", path), open(path, "rb") as file:
            too_large = os.fstat(file.fileno()).st_size > limits.MAX_FILE_BYTES
            data = b"" if too_large else file.read(limits.MAX_FILE_BYTES + 1)
    except DataError as error:
        raise ModelError(str(error)) from error
    except ValueError as error:
        raise ModelError(f"{str(path)[:60]!r} is not the path of a model file.") from error
    if too_large or len(data) > limits.MAX_FILE_BYTES:
        raise ModelError(f"{path} is larger than the limit of {limits.MAX_FILE_BYTES >> 20} MB.")
    if not data or data.isspace():
        raise ModelError(f"{path} is empty.")
    return data


def _from_text(text: str, source: str, options: ModelOptions) -> ImportedModel:
    if _XGBOOST_DUMP.match(text):
        raise ModelError(
            f"{source} is a dump of XGBoost trees, which lacks the base score and the objective. "
            + _SAVE_XGBOOST
        )
    if text.startswith("{"):
        try:
            document = json.loads(text)
        except json.JSONDecodeError as error:
            raise Damaged(
                f"its JSON is cut short or broken at line {error.lineno}, column {error.colno}"
            ) from None
        return _from_document(document, source, options)
    if re.match(r"tree\s*[\r\n]", text):
        return from_lightgbm.from_text(text, options)
    if text.startswith("version https://git-lfs"):
        raise ModelError(f"{source} is a Git LFS pointer, not the model. Run `git lfs pull`.")
    raise _unknown(source)


def _from_document(document: dict[str, Any], source: str, options: ModelOptions) -> ImportedModel:
    if document.get("format") == native.FORMAT:
        return native.from_document(document)
    if "learner" in document:
        return from_xgboost.from_saved(document, options)
    if "features_info" in document:
        return from_catboost.from_document(document, options)
    if "tree_info" in document:
        raise ModelError(
            f"{source} is a dump of LightGBM trees, which LightGBM itself cannot load. Save the "
            'model with save_model("model.txt").'
        )
    raise _unknown(source)


def _unknown(source: str) -> ModelError:
    return ModelError(
        f"{source} is not a model file. treecourse reads XGBoost's JSON and UBJ, LightGBM's text, "
        "CatBoost's JSON and .cbm, skops files, MLflow folders, and its own JSON."
    )
