"""The labels and numbers that steps hold in their attributes and code: the likely special ones."""

from collections import deque
from collections.abc import Iterable, Mapping
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from treecourse.arrays import builtin
from treecourse.columns import Level

_MOST_OBJECTS = 50_000
_LONGEST_LIST = 5_000  # longer ones are training data


def constants_in(steps: Iterable[Any]) -> list[list[Level]]:
    """The plain values of each list, mapping or function that can be reached from the steps."""
    found, waiting, seen = [], deque([list(steps)]), dict[int, Any]()
    while waiting and len(seen) < _MOST_OBJECTS:
        holder = waiting.popleft()
        if id(holder) in seen:
            continue
        seen[id(holder)] = holder  # kept alive, so that its id is not used again
        items = [builtin(item) for item in _contents(holder)]
        if plain := [item for item in items if isinstance(item, Level) and item == item]:
            found.append(plain)
        waiting += [item for item in items if not isinstance(item, Level | None)]
    return found


def _contents(holder: Any) -> Iterable[Any]:
    if isinstance(holder, pd.Series | pd.DataFrame):
        return [holder.index, holder.to_numpy()]
    if isinstance(holder, np.ndarray | pd.Index | pd.api.extensions.ExtensionArray):
        return np.ravel(holder).tolist() if holder.size <= _LONGEST_LIST else []
    if isinstance(holder, Mapping):
        return [list(holder), list(holder.values())]
    if isinstance(holder, list | tuple | set | frozenset):
        items = sorted(holder, key=repr) if isinstance(holder, set | frozenset) else holder
        return items if len(holder) <= _LONGEST_LIST else []
    if isinstance(holder, CodeType):
        return holder.co_consts
    if isinstance(holder, partial):
        return [holder.func, holder.args, holder.keywords]
    if isinstance(holder, FunctionType):
        return _used_by(holder)
    if isinstance(holder, type | ModuleType):
        return []
    own = vars(type(holder)) if "transform" in vars(type(holder)) else {}
    return [getattr(holder, "__dict__", None), own.get("transform"), _data_of(own.values())]


def _used_by(function: FunctionType) -> list[Any]:
    named = (function.__globals__.get(name) for name in function.__code__.co_names)
    enclosed = [getattr(cell, "cell_contents", None) for cell in function.__closure__ or ()]
    return [function.__code__, function.__defaults__, *enclosed, *_data_of(named)]


def _data_of(values: Iterable[Any]) -> list[Any]:
    kinds = int | float | dict | list | tuple | set | frozenset
    return [value for value in values if isinstance(value, kinds)]
