"""A reader of Universal Binary JSON, in which XGBoost saves its models."""

import struct
from typing import Any

import numpy as np

from treecourse.models.importers.node_arrays import Damaged

_INTEGERS = {
    ord(mark): struct.Struct(f">{code}") for mark, code in zip("iUIlL", "bBhiq", strict=True)
}
_NUMBERS = _INTEGERS | {ord("d"): struct.Struct(">f"), ord("D"): struct.Struct(">d")}
_CONSTANTS = {ord("Z"): None, ord("T"): True, ord("F"): False}
_MAX_NESTING = 32


def loads(data: bytes) -> Any:
    """The document, with typed arrays as NumPy arrays."""
    reader = _Reader(data)
    try:
        document = reader.value(reader.mark(), 0)
    except (IndexError, struct.error):
        raise Damaged("it ends too early") from None
    if reader.place != len(data):
        raise Damaged("there is more after its end")
    return document


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.place = 0

    def mark(self) -> int:
        self.place += 1
        return self.data[self.place - 1]

    def skips(self, mark: str) -> bool:
        found = self.data[self.place] == ord(mark)
        self.place += found
        return found

    def value(self, mark: int, depth: int) -> Any:
        if mark in _NUMBERS:
            return self.number(_NUMBERS[mark])
        if mark in _CONSTANTS:
            return _CONSTANTS[mark]
        if mark == ord("S"):
            return self.text()
        if depth >= _MAX_NESTING:
            raise Damaged(f"it is nested more than {_MAX_NESTING} deep")
        if mark == ord("["):
            return self.array(depth + 1)
        if mark == ord("{"):
            return self.mapping(depth + 1)
        raise self.unexpected()

    def number(self, layout: struct.Struct) -> Any:
        self.place += layout.size
        return layout.unpack_from(self.data, self.place - layout.size)[0]

    def count(self, item_size: int = 1) -> int:
        layout = _INTEGERS.get(self.mark())
        if layout is None or (count := self.number(layout)) < 0:
            raise self.unexpected()
        if count * item_size > len(self.data) - self.place:
            raise Damaged("it ends too early")
        return count

    def text(self) -> str:
        length = self.count()
        self.place += length
        return self.data[self.place - length : self.place].decode()

    def array(self, depth: int) -> Any:
        if self.skips("$"):
            layout = _NUMBERS.get(self.mark())
            if layout is None or not self.skips("#"):
                raise self.unexpected()
            count = self.count(layout.size)
            values = np.frombuffer(self.data, layout.format, count, self.place)
            self.place += values.nbytes
            return values
        if self.skips("#"):
            return [self.value(self.mark(), depth) for _ in range(self.count())]
        items = []
        while not self.skips("]"):
            items.append(self.value(self.mark(), depth))
        return items

    def mapping(self, depth: int) -> dict[str, Any]:
        if self.skips("#"):
            return {self.text(): self.value(self.mark(), depth) for _ in range(self.count())}
        entries = {}
        while not self.skips("}"):
            key = self.text()
            entries[key] = self.value(self.mark(), depth)
        return entries

    def unexpected(self) -> Damaged:
        return Damaged(f"byte {self.place - 1} is not valid UBJSON")
