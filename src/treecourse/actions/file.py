"""Reading an action file, with errors that name the key."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, ValidationError

from treecourse.actions.spec import FeatureSpec, FileSpec, RuleSpec, TimeSpec
from treecourse.actions.toml_files import fault_of, read_toml
from treecourse.errors import ActionsError, suggestion

MAX_RULES = 1000

_SECTIONS: dict[object, type[BaseModel]] = {
    "features": FeatureSpec,
    "rules": RuleSpec,
    "time": TimeSpec,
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
        data = read_toml(path, "an action file", ActionsError)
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


def read_entries(entries: Mapping[Any, Any], source: str) -> dict[str, FeatureSpec]:
    """Entries as under [features]. Each knows which keys were given, even as None."""
    return _validated({"features": dict(entries)}, source).features


def read_time(section: Mapping[str, Any], source: str) -> TimeSpec | None:
    return _validated({"time": section}, source).time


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
    whole = error["loc"]
    section = _SECTIONS.get(whole[0], FileSpec) if len(whole) > 1 else FileSpec
    path, problem = fault_of(error, section.model_fields)
    is_misplaced = len(whole) == 2 and whole[0] == "features" and whole[1] in FileSpec.model_fields
    if error["type"] == "literal_error":
        problem += suggestion(error["input"], ["fixed", "any", "increase", "decrease"])
    elif is_misplaced:
        problem += " Top-level keys go above [features]."
    return f"{_place(path)}: {problem}"


def _place(path: list[Any]) -> str:
    if len(path) > 1 and path[0] == "rules":
        return ", ".join([f"rule {path[1] + 1}", *map(str, path[2:3])])
    return ".".join(str(part) for part in path if not isinstance(part, int)) or "top level"
