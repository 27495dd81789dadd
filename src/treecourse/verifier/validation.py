"""Building dataclasses from parsed JSON, strictly by their annotations, and the way back."""

import sys
from dataclasses import MISSING, Field, dataclass, fields, is_dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

Place = tuple[str | int, ...]  # the keys and positions that lead to a value

_TYPE_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a finite number",
    str: "text",
    list: "a list",
    NoneType: "null",
}


class InvalidValue(Exception):
    def __init__(self, place: Place, problem: str) -> None:
        super().__init__(problem)
        self.place = ".".join(map(str, place))


@dataclass(frozen=True)
class NumberRange:
    """In `Annotated`, the numbers that a field takes."""

    low: float
    high: float = float("inf")
    excludes_low: bool = False

    def check(self, number: float, place: Place) -> None:
        if number < self.low or (self.excludes_low and number == self.low):
            relation = "more than" if self.excludes_low else "at least"
            raise InvalidValue(place, f"it should be {relation} {self.low}")
        if number > self.high:
            raise InvalidValue(place, f"it should be at most {self.high}")


def validate(kind: Any, value: Any, place: Place = ()) -> Any:
    """`value` as a `kind`. Nothing is converted, except a whole number where a float is due."""
    choices = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
    for choice in choices:
        if _has_type(choice, value):
            return _build(choice, value, place)
    raise InvalidValue(place, "it should be " + " or ".join(map(_type_name, choices)))


def without_defaults(part: Any) -> Any:
    """Like `dataclasses.asdict`, but leaving out every field that holds its default."""
    if is_dataclass(part):
        given = (field for field in fields(part) if getattr(part, field.name) != _default(field))
        return {field.name: without_defaults(getattr(part, field.name)) for field in given}
    if isinstance(part, dict):
        return {key: without_defaults(item) for key, item in part.items()}
    return [without_defaults(item) for item in part] if isinstance(part, list) else part


def _has_type(kind: Any, value: Any) -> bool:
    """Whether the outermost layer fits. Types are compared exactly, because a bool is an int."""
    origin = get_origin(kind)
    if origin is Annotated:
        return _has_type(get_args(kind)[0], value)
    if origin is Literal:
        return value in get_args(kind)
    return _is_plain(dict if is_dataclass(kind) else origin or kind, value)


def _is_plain(kind: Any, value: Any) -> bool:
    if kind is float:
        return type(value) in (int, float) and abs(value) <= sys.float_info.max
    return type(value) is kind


def _build(kind: Any, value: Any, place: Place) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        arguments[1].check(value, place)
        return _build(arguments[0], value, place)
    if origin is list:
        if arguments[0] in (float, str) and all(_is_plain(arguments[0], item) for item in value):
            return list(map(arguments[0], value))  # cost tables and proofs are long
        return [validate(arguments[0], item, (*place, index)) for index, item in enumerate(value)]
    if origin is dict:
        return {key: validate(arguments[1], item, (*place, key)) for key, item in value.items()}
    if is_dataclass(kind):
        return _build_dataclass(kind, value, place)
    return float(value) if kind is float else value


def _build_dataclass(kind: Any, members: dict[str, Any], place: Place) -> Any:
    built = {}
    for field in fields(kind):
        if field.name in members:
            built[field.name] = validate(field.type, members[field.name], (*place, field.name))
        elif _default(field) is MISSING:
            raise InvalidValue((*place, field.name), "it is missing")
    for key in members:
        if key not in built:
            raise InvalidValue((*place, key), "there is no such key")
    return kind(**built)


def _default(field: Field[Any]) -> Any:
    return field.default if field.default_factory is MISSING else field.default_factory()


def _type_name(kind: Any) -> str:
    origin = get_origin(kind)
    if origin is Annotated:
        return _type_name(get_args(kind)[0])
    if origin is Literal:
        return " or ".join(map(repr, get_args(kind)))
    return _TYPE_NAMES.get(origin or kind, "an object")
