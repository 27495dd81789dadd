"""Reading JSON Lines, or one JSON array of objects."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from treecourse.errors import DataError
from treecourse.files import open_text
from treecourse.tables.reading.raw_cells import Source, Stored, batch_of_rows, check_width

MAX_JSON_BYTES = 2**30

_BATCH_ROWS = 20_000


def open_records(path: Path, name: str, encoding: str, is_array: bool) -> Source:
    if path.stat().st_size > MAX_JSON_BYTES:
        raise DataError(f"{name} is larger than the limit of 1 GB for JSON. Use CSV or Parquet.")
    items = _array_items(path, name, encoding) if is_array else _line_items(path, encoding)
    places: dict[str, int] = {}
    groups = []
    while group := list(islice(items, _BATCH_ROWS)):
        rows = [_as_row(item, places) if isinstance(item, dict) else [] for _, item in group]
        check_width(len(places), name)
        faults = {line: _fault(item) for line, item in group if not isinstance(item, dict)}
        groups.append((rows, [line for line, _ in group], faults))
    unit = "record" if is_array else "line"
    if not places:
        faults = groups[0][2] if groups else {}
        cause = "".join(f" On {unit} {line}, {why}." for line, why in islice(faults.items(), 1))
        raise DataError(f"{name} holds no JSON object with a row's values.{cause}")
    batches = [batch_of_rows(rows, lines, len(places), faults) for rows, lines, faults in groups]
    return Source(name, list(places), lambda: iter(batches), unit=unit, delimiter=",")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any] | ValueError:
    item = dict(pairs)
    return item if len(item) == len(pairs) else ValueError("a key is given twice")


_DECODER = json.JSONDecoder(
    parse_float=Stored, parse_int=Stored, parse_constant=str, object_pairs_hook=_object
)


def _line_items(path: Path, encoding: str) -> Iterator[tuple[int, Any]]:
    with open_text(path, encoding) as file:
        for number, line in enumerate(file, 1):
            text = line.strip().removesuffix(",")
            if text and not text.startswith(("//", "#", "```")):
                try:
                    yield number, _DECODER.decode(text)
                except json.JSONDecodeError as error:
                    cause = f"{error.msg.lower()} at character {error.colno}"
                    yield number, ValueError(f"the JSON is not valid ({cause})")
                except RecursionError:
                    yield number, ValueError("the JSON is nested too deeply")


def _array_items(path: Path, name: str, encoding: str) -> Iterator[tuple[int, Any]]:
    with open_text(path, encoding) as file:
        try:
            items = _DECODER.decode(file.read())
        except json.JSONDecodeError as error:
            raise DataError(f"{name}, line {error.lineno}: not valid JSON ({error.msg}).") from None
        except RecursionError:
            raise DataError(f"{name} is nested too deeply to be a table.") from None
    return enumerate(items if isinstance(items, list) else [items], 1)


def _as_row(item: dict[str, Any], places: dict[str, int]) -> list[str]:
    for key in item:
        places.setdefault(key, len(places))
    return [_text(item.get(key)) for key in places]


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, list | dict | ValueError):
        return "[...]" if isinstance(value, list) else "{...}"
    return "" if value is None else str(value)


def _fault(item: Any) -> str:
    return str(item) if isinstance(item, ValueError) else "the JSON is not an object"
