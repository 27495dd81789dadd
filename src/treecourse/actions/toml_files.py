"""Reading the TOML files that people write by hand, with errors that name the line or the key."""

import hashlib
import json
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from typing import Any

from treecourse.errors import DataError, TreecourseError, suggestion
from treecourse.files import read_text

MAX_FILE_CHARACTERS = 5_000_000

_CODE_FENCE = re.compile(r"\A```\w*|^```\s*\Z", re.MULTILINE)  # copied along from a web page
_PLAINER = {
    "Input should be a valid tuple": "should be a list in square brackets",
    "Input should be a valid dictionary": "should be a table of keys and values",
    "Input should be a valid boolean": "should be true or false",
    "Input should be a valid integer": "should be a whole number",
    "Input should be a valid number": "should be a number",
    "Input should be a valid string": "should be text in quotes",
}


def read_toml(
    path: str | os.PathLike[str], what: str, fault: type[TreecourseError]
) -> dict[str, Any]:
    """`what` the file should be, as in "an action file"; `fault` is raised if it is not."""
    try:
        text = read_text(path)
    except DataError as error:
        raise fault(str(error)) from None
    if len(text) > MAX_FILE_CHARACTERS:
        raise fault(f"{path} is over the limit of {MAX_FILE_CHARACTERS:,} characters.")
    try:
        return tomllib.loads(_CODE_FENCE.sub("", text))
    except RecursionError:
        raise fault(f"{path} is nested too deeply to be {what}.") from None
    except ValueError as error:
        raise fault(f"{path} is not valid TOML: {error}.{_hint(text, error)}") from None


def fault_of(error: Mapping[str, Any], known_keys: Iterable[str]) -> tuple[list[Any], str]:
    """Where one of pydantic's errors lies, and a sentence. `known_keys` are its section's."""
    path = list(error["loc"])
    if error["type"] == "extra_forbidden":
        hint = suggestion(path[-1], known_keys) or f" The keys are: {', '.join(known_keys)}."
        return path[:-1], f"unknown key {path[-1]!r}.{hint}"
    if error["type"] == "missing":
        return path[:-1], f"{path[-1]!r} is required."
    if error["type"] == "value_error":
        return path, f"{error['ctx']['error']}."
    message = next((v for k, v in _PLAINER.items() if error["msg"].startswith(k)), error["msg"])
    return path, f"{message.removeprefix('Input ')}, not {error['input']!r:.60}."


def fingerprint_of(contents: Mapping[str, Any]) -> str:
    """The same however the file orders and spaces its keys."""
    return hashlib.sha256(json.dumps(contents, sort_keys=True).encode()).hexdigest()


def _hint(text: str, error: ValueError) -> str:
    found = re.search(r"at line (\d+)", str(error))
    if not found:
        return ""
    line = text.split("\n")[int(found[1]) - 1].strip()
    if re.search("[\u201c\u201d\u2018\u2019]", line):
        advice = ' Use straight quotes (").'
    elif "\u00a0" in line:
        advice = " It holds a no-break space; type an ordinary one."
    elif re.match(r"[\w-]+[^\w\s=.\"'-]|[\w-]+ +\w", line):
        advice = " Put a name with spaces or symbols in quotes."
    else:
        advice = ""
    return f" The line is {line[:120]!r}.{advice}"
