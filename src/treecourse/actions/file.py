"""Reading an action file, with errors that name the key."""

import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, ValidationError

from treecourse.actions.spec import FeatureSpec, FileSpec, RuleSpec, TimeSpec
from treecourse.errors import ActionsError, DataError, suggestion
from treecourse.files import read_text

MAX_FILE_CHARACTERS = 5_000_000
MAX_RULES = 1000

_CODE_FENCE = re.compile(r"\A```\w*|^```\s*\Z", re.MULTILINE)  # copied along from a web page
_SECTIONS: dict[object, type[BaseModel]] = {
    "features": FeatureSpec,
    "rules": RuleSpec,
    "time": TimeSpec,
}
_PLAINER = {
    "Input should be a valid tuple": "should be a list in square brackets",
    "Input should be a valid dictionary": "should be a table of keys and values",
    "Input should be a valid boolean": "should be true or false",
    "Input should be a valid integer": "should be a whole number",
    "Input should be a valid number": "should be a number",
    "Input should be a valid string": "should be text in quotes",
}


@dataclass(frozen=True, repr=False)
class Actions:
    """What a person can change. Make one with `Actions.load` or `Actions.from_dict`."""

    spec: FileSpec
    source: str = field(default="the actions", compare=False)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Actions":
        """Read a TOML action file."""
        if not isinstance(path, str | os.PathLike):
            raise ActionsError(
                f"Give the path of an action file, not a {type(path).__name__}. "
                "For a dictionary, use Actions.from_dict."
            )
        try:
            text = read_text(path)
        except DataError as error:
            raise ActionsError(str(error)) from None
        if len(text) > MAX_FILE_CHARACTERS:
            raise ActionsError(f"{path} is over the limit of {MAX_FILE_CHARACTERS:,} characters.")
        try:
            data = tomllib.loads(_CODE_FENCE.sub("", text))
        except RecursionError:
            raise ActionsError(f"{path} is nested too deeply to be an action file.") from None
        except ValueError as error:
            raise ActionsError(f"{path} is not valid TOML: {error}.{_hint(text, error)}") from None
        return cls(_validated(data, str(path)), str(path))

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Actions":
        """Take the structure of an action file as nested dictionaries and lists."""
        return cls(_validated(data, "the actions"))

    def to_dict(self) -> dict[str, Any]:
        """The structure that `from_dict` takes, in types that JSON can hold."""
        return self.spec.model_dump(mode="json", exclude_defaults=True)

    def __hash__(self) -> int:
        return hash(tuple(sorted(self.spec.features)))

    def __repr__(self) -> str:
        spec = self.spec
        changeable = sum((f.change or spec.default) != "fixed" for f in spec.features.values())
        waiting = f", waiting up to {spec.time.max_months} months" if spec.time else ""
        return (
            f"<Actions: {changeable} of {len(spec.features)} named features changeable, "
            f"default {spec.default or 'none'}, {len(spec.rules)} rules{waiting}>"
        )


def as_actions(actions: object) -> Actions:
    """Accept an `Actions`, its dictionary form or the path of its file."""
    if isinstance(actions, Actions):
        return actions
    if isinstance(actions, Mapping):
        return Actions.from_dict(actions)
    if isinstance(actions, str | os.PathLike):
        return Actions.load(actions)
    raise ActionsError(
        f"actions must be an Actions, a dictionary or a path, not {type(actions).__name__}."
    )


def _validated(data: object, source: str) -> FileSpec:
    if not isinstance(data, Mapping):
        raise ActionsError(f"{source} must be a dictionary, not {type(data).__name__}.")
    try:
        spec = FileSpec.model_validate(dict(data))
    except ValidationError as error:
        raise ActionsError(f"In {source}, {_describe(error.errors()[0])}") from None
    if len(spec.rules) > MAX_RULES:
        raise ActionsError(f"{source} has {len(spec.rules):,} rules; the limit is {MAX_RULES:,}.")
    return spec


def _describe(error: Mapping[str, Any]) -> str:
    path, given = list(error["loc"]), error["input"]
    if error["type"] == "extra_forbidden":
        key = path.pop()
        known = _SECTIONS[path[0]].model_fields if path else FileSpec.model_fields
        hint = suggestion(key, known) or f" The keys are: {', '.join(known)}."
        return f"{_place(path)}: unknown key {key!r}.{hint}"
    if error["type"] == "missing":
        return f"{_place(path[:-1])}: {path[-1]!r} is required."
    if error["type"] == "value_error":
        misplaced = len(path) == 2 and path[0] == "features" and path[1] in FileSpec.model_fields
        hint = " Top-level keys go above [features]." if misplaced else ""
        return f"{_place(path)}: {error['ctx']['error']}.{hint}"
    message = next((v for k, v in _PLAINER.items() if error["msg"].startswith(k)), error["msg"])
    hint = ""
    if error["type"] == "literal_error":
        hint = suggestion(given, ["fixed", "any", "increase", "decrease"])
    elif path[0] == "features" and len(path) == 2 and path[1] in FileSpec.model_fields:
        hint = " Top-level keys go above [features]."
    return f"{_place(path)}: {message.removeprefix('Input ')}, not {given!r:.60}.{hint}"


def _place(path: list[Any]) -> str:
    if len(path) > 1 and path[0] == "rules":
        return ", ".join([f"rule {path[1] + 1}", *map(str, path[2:3])])
    return ".".join(str(part) for part in path if not isinstance(part, int)) or "top level"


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
