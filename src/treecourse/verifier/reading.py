"""From a file to a case, or to a message that says why it is not one."""

import hashlib
import json
import os
from typing import Any, NoReturn

from treecourse.errors import DataError
from treecourse.verifier.case_format import Case
from treecourse.verifier.proofs.limits import excess_of
from treecourse.verifier.validation import InvalidValue, validate

MAX_BYTES = 256 * 2**20
_FORMAT, _VERSIONS = "treecourse-case", (1, 2)
_AUDIT = "treecourse-audit"


def read_case(path: str | os.PathLike[str]) -> tuple[Case, str]:
    """The case, and the digest that its contents really have."""
    data = _bytes_of(path)
    content = _parsed(data, path)
    if not isinstance(content, dict) or content.get("format") != _FORMAT:
        raise DataError(
            f"{path} is not a case file. Those are the .json files written by ledger.save, "
            "plan.save and treecourse explain --save-cases."
        )
    if content.get("version") not in _VERSIONS:
        raise DataError(
            f"{path} has version {content.get('version')!r:.20}, and this release reads versions "
            "1 and 2. Upgrade treecourse."
        )
    if excess := excess_of(content.get("proof")):
        raise DataError(f"{path} is past a limit: its proof has {excess}.")
    try:
        return validate(Case, content), _digest(data)
    except InvalidValue as error:
        raise DataError(f"{path} is damaged at {error.place!r:.200}: {error}.") from None


def read_audit(path: str | os.PathLike[str], is_due: bool) -> dict[str, Any] | None:
    """None if the file is something else, unless an audit `is_due` there."""
    # A pipe can be read only once, and is left to the reader of cases.
    is_file = is_due or (isinstance(path, str | os.PathLike) and os.path.isfile(path))
    data = _bytes_of(path) if is_file else b""
    content = _parsed(data, path) if _AUDIT.encode() in data.replace(b"\0", b"") else None
    if isinstance(content, dict) and content.get("format") == _AUDIT:
        return content
    if is_due:
        raise DataError(f"{path} is not a saved audit.")
    return None


def read_json(path: str | os.PathLike[str]) -> Any:
    return _parsed(_bytes_of(path), path)


def _parsed(data: bytes, path: str | os.PathLike[str]) -> Any:
    """None if it is no JSON at all."""
    try:
        content = json.loads(data, object_pairs_hook=_without_repeats, parse_constant=_refuse)
        json.dumps(content, ensure_ascii=False).encode()  # half a surrogate pair is no text
    except RecursionError:
        raise DataError(f"{path} is nested too deeply to be a case file.") from None
    except ValueError as error:
        if data.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"{"):
            raise DataError(f"{path} is damaged: {error}.") from None
        return None
    return content


def _bytes_of(path: str | os.PathLike[str]) -> bytes:
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"Give the path of a saved case, not a {type(path).__name__}.")
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise DataError(f"Cannot read {path}: {(error.strerror or str(error)).lower()}.") from None
    if len(data) > MAX_BYTES:
        raise DataError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MB.")
    return data


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """With a repeated key, a person could read one value while another is checked."""
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"the key {key!r:.60} appears twice")
        members[key] = value
    return members


def _refuse(token: str) -> NoReturn:
    raise ValueError(f"{token} is not a number in JSON")


def _digest(data: bytes) -> str:
    """Of the values alone, so that spacing, key order and 1 against 1.0 make no difference."""
    content = json.loads(data, parse_int=float)
    del content["digest"]
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
