"""Copies of a user's functions that see NumPy, pandas and `math` through a thin cover.

Calls such as `np.asarray`, `pd.DataFrame` and `pd.cut` would turn a stand-in into plain data. The
cover turns it back. Only the copies are affected: no module and no object of the user's is changed.
"""

import builtins
import copy
import sys
from collections.abc import Callable
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from treecourse.models.pipelines.symbolic import terms
from treecourse.models.pipelines.symbolic.stand_ins import (
    FUNCTIONS,
    StandInArray,
    StandInFrame,
    StandInSeries,
    cell_by_cell,
    for_one_row,
    plain,
    stand_in,
)

_COVERED = ("numpy", "pandas", "sklearn", "math")
_LEFT_ALONE = ("scipy", *sys.stdlib_module_names)
_STAND_INS = (StandInArray, StandInSeries, StandInFrame)
_IN_NUMPY = {"pow": "power"}


class Redirector:
    def __init__(self) -> None:
        self._copies: dict[Any, Any] = {}

    def transform_of(self, step: Any) -> Callable[[Any], Any]:
        twin = copy.copy(step)
        for kind in reversed(type(step).__mro__):
            for name, member in vars(kind).items():
                if isinstance(member, staticmethod) and not _is_of(member.__func__, _COVERED):
                    vars(twin)[name] = self.covered(member.__func__)
                elif isinstance(member, FunctionType):
                    if _is_of(member, _COVERED):  # `set_output` wraps a user's `transform`
                        member = getattr(member, "__wrapped__", member)
                    own = member if _is_of(member, _COVERED) else self.covered(member)
                    vars(twin)[name] = MethodType(own, twin)
        for name, value in vars(step).items():
            vars(twin)[name] = self.covered(value)
        return twin.transform

    def covered(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            return _Cover(value, self) if value.__name__.split(".")[0] in _COVERED else value
        if isinstance(value, partial):
            return partial(self.covered(value.func), *value.args, **value.keywords)
        if value is np.vectorize:
            return _vectorized
        if isinstance(value, np.vectorize):
            return _vectorized(self.covered(value.pyfunc))
        if value is pd.DataFrame or value is pd.Series:
            return StandInFrame if value is pd.DataFrame else StandInSeries
        if isinstance(value, type | np.ufunc | MethodType) or not callable(value):
            return value
        if _is_of(value, _COVERED):
            return partial(_library_call, value)
        is_users = isinstance(value, FunctionType) and not _is_of(value, _LEFT_ALONE)
        return self._copy(value) if is_users else value

    def _copy(self, function: FunctionType) -> FunctionType:
        if function in self._copies:
            return self._copies[function]
        code, names = function.__code__, dict(function.__globals__)
        names["__builtins__"] = vars(builtins) | {"__import__": self._import}
        cells = tuple(CellType() for _ in function.__closure__ or ())
        twin = FunctionType(code, names, function.__name__, function.__defaults__, cells)
        twin.__kwdefaults__, self._copies[function] = function.__kwdefaults__, twin
        for name in _names_in(code) & names.keys():
            names[name] = self.covered(names[name])
        for new, old in zip(cells, function.__closure__ or (), strict=True):
            new.cell_contents = self.covered(old.cell_contents)
        return twin

    def _import(self, *given: Any, **named: Any) -> Any:
        """For an import inside a function. Compiled code, which needs the module, gives a list."""
        module = builtins.__import__(*given, **named)
        return module if len(given) < 4 or isinstance(given[3], list) else self.covered(module)


class _Cover:
    def __init__(self, module: ModuleType, redirector: Redirector) -> None:
        self._module, self._redirector = module, redirector

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._module, name)
        if value is np.c_:
            return _Joined()
        return self._redirector.covered(value)


class _Joined:
    def __getitem__(self, parts: Any) -> Any:
        return stand_in(np.c_[plain(parts)])


def _vectorized(function: Callable[..., Any], **_: Any) -> Callable[..., Any]:
    def on_columns(*given: Any) -> Any:
        cells = [StandInSeries(np.asarray(one)) if np.ndim(one) else one for one in given]
        return for_one_row(lambda: function(*cells)).to_numpy()

    return on_columns


def _is_of(function: Any, packages: tuple[str, ...]) -> bool:
    module = getattr(function, "__globals__", {}).get("__name__") or function.__module__
    return str(module).split(".")[0] in packages


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(one) for one in code.co_consts if isinstance(one, CodeType))
    return set(code.co_names).union(*inner)


def _library_call(function: Any, *given: Any, **named: Any) -> Any:
    name, first = function.__name__, given[0] if given else None
    parts: Any = first if type(first) in (list, tuple) else given
    if not any(isinstance(one, _STAND_INS) for one in (*parts, *named.values())):
        return stand_in(function(*given, **named))
    if function is pd.merge and isinstance(first, StandInFrame):
        return first.merge(*given[1:], **named)
    if function is pd.cut:
        return _cut(*given, **named)
    if function in (pd.isna, pd.notna):
        gaps = cell_by_cell(terms.is_missing, first)
        return gaps if function is pd.isna else ~gaps
    if function is pd.to_numeric:
        return cell_by_cell(partial(_as_number, **named), first)
    if _is_of(function, ("math",)):
        return getattr(np, _IN_NUMPY.get(name, name))(*given)
    if _is_of(function, ("numpy",)) and name in FUNCTIONS:
        return FUNCTIONS[name](*given, **named)
    if function in (np.array, np.asarray, np.asanyarray, np.ascontiguousarray):
        dtype = named.get("dtype", given[1] if len(given) > 1 else None)
        cells = stand_in(function(plain(first)))
        return cells if dtype is None else cells.astype(dtype)
    if _is_of(function, ("sklearn",)):
        given = plain(given)
    return stand_in(function(*given, **named))


def _as_number(term: terms.Symbol, **named: Any) -> terms.Symbol:
    return terms.by_label(term, partial(pd.to_numeric, **named)) if term.labels else term


def _cut(x: Any, bins: Any, *given: Any, **named: Any) -> Any:
    if isinstance(bins, int):
        raise terms.Untraceable("it takes the edges of its bands from the rows")
    edges = np.append(bins.left, bins.right) if isinstance(bins, pd.IntervalIndex) else bins
    return cell_by_cell(
        lambda term: terms.banded(term, edges, lambda own: pd.cut(own, bins, *given, **named)), x
    )
