"""`treecourse.toml`: the flags that would otherwise be typed each time."""

import csv
import io
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from treecourse.errors import OptionError, suggestion
from treecourse.printing import remark

FILE_NAME = "treecourse.toml"
FORMAT_VERSION = 1

# Each key is a flag's name, with the kind of value that it takes.
_OF_MODEL = {
    "replicas": "paths",
    "rounds": "whole",
    "missing": "number",
    "offset": "label",
    "feature_names": "labels",
    "categories": "texts",
    "classes": "labels",
    "steps": "paths",
    "float32": "switch",
}
_OF_TABLES = dict.fromkeys(("delimiter", "decimal", "percent", "encoding"), "text")
_KEYS = {
    **dict.fromkeys(("model", "actions", "reference", "policy"), "path"),
    **{"desired": "label", "threshold": "number", "reference_sheet": "text"},
    **_OF_MODEL,
    **_OF_TABLES,
}
_SERVE_KEYS = {
    **dict.fromkeys(("id", "offer", "offer_by"), "text"),
    **{"applicants": "path", "port": "whole", "time_limit": "number"},
    **{"policy": "path", "replicas": "paths"},
}
_OF_LENDER = ("policy", "threshold")  # set for one model's scores, though another may share them
# Elsewhere a command takes each key that it has a flag for. Here the other flags mean other things.
_ONLY_FOR = {
    "train": {"actions", "desired", *_OF_TABLES},
    "verify": {"model", "policy", *_OF_MODEL} - {"replicas"},
}
# Whoever can drop a file in a folder must not be able to run code, or to open a port to others.
_ONLY_FLAGS = {"allow_pickle", "host", "allow_host", "token", "token_file"}
_KINDS: dict[str, tuple[tuple[type, ...], str]] = {
    "path": ((str,), "a path in quotes"),
    "paths": ((str,), "a path in quotes, or a list of them"),
    "text": ((str,), "text in quotes"),
    "texts": ((str,), "a list of texts"),
    "label": ((str, int, float, bool), "text or a number"),
    "labels": ((str, int, float, bool), "a list of texts or numbers"),
    "number": ((int, float), "a number"),
    "whole": ((int,), "a whole number"),
    "switch": ((bool,), "true or false"),
}


def completed(
    command: str, parameters: Sequence[Any], given: Mapping[str, Any], arguments: list[str]
) -> list[str]:
    """The arguments, after those that the file adds. `given` is what the parser made of them."""
    places = [one.name for one in parameters if one.param_type_name == "argument"]
    flags = {one.name: one for one in parameters if one.name not in places}
    typed: dict[str, Any] = {
        name: one for name, one in given.items() if isinstance(one, str | list | tuple | bool)
    }
    lacks_model = places[0] == "model" and len(typed.keys() & places) == len(places) - 1
    path, is_named = Path(typed.get("settings", FILE_NAME)), "settings" in typed
    if is_named and "no_settings" in typed:
        raise OptionError("Give --settings or --no-settings, not both.")
    # Without flags, `verify` is a check that needs no model.
    if not is_named and ("no_settings" in typed or command == "verify" or not os.path.isfile(path)):
        return arguments
    wanted = flags.keys() - typed.keys() | ({"model"} if lacks_model else set())
    wanted &= _ONLY_FOR.get(command, wanted)
    known = _read(path, command)
    added, first = {key: one for key, one in known.items() if key in wanted}, list[str]()
    if "reference" in typed and not _is_same(typed["reference"], known.get("reference", [])):
        added.pop("reference_sheet", None)
    own = None if lacks_model else typed.get("model")
    if own and "model" in known and not _is_same(own, known["model"]):
        aside = [key for key in added if key in _OF_MODEL or (key in _OF_LENDER and not is_named)]
        added = {key: one for key, one in added.items() if key not in aside}
        if aside:
            hint = f" To apply its policy or threshold, give --settings {path}."
            remark(
                f"Note: Not using {', '.join(aside)} from {path}, which is for another model."
                + hint * any(key in _OF_LENDER for key in aside)
            )
    if added:
        remark(f"Note: Using {', '.join(added)} from {path}.")
    for key, values in added.items():
        flag = flags[key].opts[0] if key in flags else ""
        is_switch = _KEYS.get(key) == "switch"
        first += [flag] if is_switch else [f"{flag}={one}" if flag else one for one in values]
    return [*first, *arguments]


def _is_same(typed: str | Sequence[str], own: list[str]) -> bool:
    paths = [typed] if isinstance(typed, str) else typed
    return [*map(os.path.realpath, paths)] == [*map(os.path.realpath, own)]


def _read(path: Path, command: str) -> dict[str, list[str]]:
    """Each key's values, as they would be typed in the working folder."""
    from treecourse.actions.toml_files import read_toml

    data = read_toml(path, "a settings file", OptionError)
    version, serving = data.pop("version", FORMAT_VERSION), data.pop("serve", {})
    if type(version) is not int or version != FORMAT_VERSION:
        raise OptionError(
            f"In {path}, version {version!r:.40} is not one that this release reads "
            f"({FORMAT_VERSION}); upgrade treecourse."
        )
    if not isinstance(serving, dict):
        raise OptionError(f"In {path}, serve should be a table, headed [serve].")
    shared = _section(data, _KEYS, path, str(path))
    own = _section(serving, _SERVE_KEYS, path, f"[serve] of {path}")
    return shared | own if command == "serve" else shared


def _section(
    data: dict[str, Any], kinds: dict[str, str], path: Path, where: str
) -> dict[str, list[str]]:
    values = {}
    for spelling, value in data.items():
        if (key := spelling.replace("-", "_")) in _ONLY_FLAGS:
            raise OptionError(f"In {where}, {key} is not allowed. It is only for the command line.")
        if key not in kinds:
            hint = suggestion(key, kinds) or f" The keys are: {', '.join(kinds)}."
            hint = " It goes above [serve]." if key in _KEYS else hint
            hint = " It goes under [serve]." if key in _SERVE_KEYS else hint
            raise OptionError(f"In {where}, unknown key {spelling!r:.60}.{hint}")
        kind, (types, words) = kinds[key], _KINDS[kinds[key]]
        items = value if isinstance(value, list) and kind.endswith("s") else [value]
        if not all(type(one) in types and one != "" and "\0" not in str(one) for one in items):
            raise OptionError(f"In {where}, {key} should be {words}, not {value!r:.60}.")
        texts = [_beside(path, one) if kind.startswith("path") else str(one) for one in items]
        if texts and not (kind == "switch" and not value):
            values[key] = [_joined(texts)] if kind == "labels" and items is value else texts
    return values


def _beside(file: Path, name: str) -> str:
    path = str(file.parent / name)
    return os.path.join(".", path) if path.startswith("-") else path


def _joined(items: list[str]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(items)
    return line.getvalue()


def write_settings(folder: Path, values: Mapping[str, Any], serve: Mapping[str, Any]) -> None:
    """Paths are as typed in the working folder. Other commands' flags among them are left out."""
    from treecourse.files import write_text

    def line(key: str, value: Any) -> str:
        if (kind := (_KEYS | _SERVE_KEYS)[key]) == "paths":
            value = [_seen_from(folder, one) for one in value]
        value = _seen_from(folder, value) if kind == "path" else value
        is_number = type(value) is float  # JSON spells nan and inf otherwise
        return f"{key} = {value if is_number else json.dumps(value, ensure_ascii=False)}"

    given = [key for key in _KEYS if values.get(key) is not None and values[key] is not False]
    blanks = {"model": '"model.json"', "reference": '"train.csv"', "desired": "0"}
    lines = [
        "# What the commands take when it is not typed. Paths are relative to this file.",
        f"version = {FORMAT_VERSION}",
        *(line(key, values[key]) for key in given),
        *(f"# {key} = {example}" for key, example in blanks.items() if key not in given),
        *(["", "[serve]"] if serve else []),
        *(line(key, value) for key, value in serve.items()),
    ]
    write_text(folder / FILE_NAME, "\n".join(lines) + "\n")


def _seen_from(folder: Path, path: Any) -> str:
    real = Path(path).parent.resolve() / Path(path).name
    if os.path.isabs(path) and not real.is_relative_to(folder.resolve()):
        return Path(path).as_posix()
    return Path(os.path.relpath(real, folder.resolve())).as_posix()
