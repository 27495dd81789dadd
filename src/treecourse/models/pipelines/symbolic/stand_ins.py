"""Arrays, Series and frames that record what is done to them."""

import math
import operator
import sys
from collections.abc import Callable, Mapping
from functools import partial, partialmethod
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from treecourse.models.pipelines.symbolic import terms
from treecourse.models.pipelines.symbolic.recording import N_ROWS, current, terms_in, tokens_for
from treecourse.models.pipelines.symbolic.terms import Symbol, Untraceable, operation

_STATISTICS = ("sum", "prod", "mean", "min", "max", "any", "all", "std", "var")
_REARRANGING = {
    *("concatenate", "hstack", "vstack", "column_stack", "stack", "copy", "reshape", "ravel"),
    *("transpose", "squeeze", "expand_dims", "atleast_1d", "atleast_2d", "delete", "insert"),
    *("append", "take", "split", "hsplit", "shape", "ndim", "size", "moveaxis", "iscomplex"),
    *("zeros_like", "ones_like", "full_like", "empty_like", "may_share_memory", "result_type"),
}
_OPERATORS = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide},
    **{"floordiv": np.floor_divide, "mod": np.remainder, "pow": np.power},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor},
    **{"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal},
    **{"eq": np.equal, "ne": np.not_equal},
}


def stand_in(value: Any) -> Any:
    """The same array, Series or frame, recording. Anything else is left as it is."""
    if type(value) is np.ndarray and N_ROWS in value.shape:
        return value.view(StandInArray)
    if type(value) in (pd.Series, pd.DataFrame) and len(value) == N_ROWS:
        return (StandInSeries if value.ndim == 1 else StandInFrame)(value)
    return value


def plain(value: Any) -> Any:
    if isinstance(value, StandInArray):
        return value.view(np.ndarray)
    if isinstance(value, _Pandas):
        return (pd.Series if isinstance(value, pd.Series) else pd.DataFrame)(value)
    return type(value)(map(plain, value)) if type(value) in (list, tuple) else value


def cell_by_cell(function: Callable[..., Any], *operands: Any, axis: Any = "columns") -> Any:
    """`function` of each column's terms, broadcast and labelled as NumPy or pandas would."""
    operands = tuple(map(plain, operands))
    labelled = [one for one in operands if isinstance(one, pd.Series | pd.DataFrame)]
    like = max(labelled, key=lambda one: (len(one) == N_ROWS, one.ndim), default=None)
    if isinstance(like, pd.DataFrame):
        operands = tuple(_aligned(one, like, axis) for one in operands)
    shape = np.broadcast_shapes(*(np.shape(one) for one in operands))
    if N_ROWS not in shape:
        raise Untraceable("it works on only some of the rows")
    found = np.frompyfunc(function, len(operands), 1)(*map(terms_in, operands))
    return _labelled(tokens_for(found, shape.index(N_ROWS)), like)


def _aligned(operand: Any, frame: pd.DataFrame, axis: Any) -> Any:
    if isinstance(operand, pd.DataFrame) and not operand.columns.equals(frame.columns):
        return operand.reindex(columns=frame.columns)
    if isinstance(operand, pd.Series) and len(operand) != N_ROWS:
        return operand.reindex(frame.columns).to_numpy(object)
    is_column = np.shape(operand) == (N_ROWS,) and axis in (0, "index", None)
    return np.asarray(operand)[:, None] if is_column else operand


def _labelled(tokens: np.ndarray, like: Any) -> Any:
    if isinstance(like, pd.DataFrame):
        return StandInFrame(tokens, like.index, like.columns)
    return stand_in(tokens) if like is None else StandInSeries(tokens, like.index, name=like.name)


def _naming(function: Callable[..., Symbol], words: Any) -> Callable[..., Symbol]:
    """`function`, noting the labels that it looks for: the reference may lack some."""

    def noting(*operands: Any) -> Symbol:
        named = {one for one in (*words, *operands) if isinstance(one, str)}
        texts = [one for one in operands if isinstance(one, Symbol) and one.labels]
        for term in texts:
            current().words.setdefault(term, set()).update(named)
        current().reads_any_label |= len(texts) > 1 and function is not terms.filled
        return function(*operands)

    return noting


def _calculated(ufunc: np.ufunc, *operands: Any, axis: Any = "columns") -> Any:
    return cell_by_cell(_naming(partial(operation, ufunc), ()), *operands, axis=axis)


class SomeRow:
    """The answer to whether any row meets one of the conditions, or else whether none does."""

    def __init__(self, conditions: list[Symbol], means_none: bool) -> None:
        self._conditions, self._means_none = conditions, means_none

    def __bool__(self) -> bool:
        return current().holds_for_some_row(self._conditions) != self._means_none

    def any(self, *_: Any, **__: Any) -> "SomeRow":
        return self

    all = any


def _statistic(name: str, cells: Any, axis: Any, skips_gaps: bool, ddof: int = 0) -> Any:
    array = np.asarray(plain(cells))
    found, axis = terms_in(array), {"index": 0, "columns": 1}.get(axis, axis)
    if array.ndim != 2 or axis is None or array.shape[axis] == N_ROWS:
        if name not in ("any", "all"):
            raise Untraceable(f"it takes the {name} over rows")
        held = [terms.cast(one, bool) for one in found.flat]
        return SomeRow(
            held if name == "any" else [operation(np.invert, one) for one in held], name == "all"
        )
    if name in ("std", "var"):
        term = terms.spread(name, list(found.flat), ddof, skips_gaps=skips_gaps)
    else:
        term = terms.across(name, list(found.flat), skips_gaps=skips_gaps)
    token = current().token(term)
    return StandInSeries(token, cells.index) if isinstance(cells, pd.DataFrame) else stand_in(token)


def _numpy_statistic(
    name: str, cells: Any, axis: Any = None, *, keepdims: bool = False, ddof: int = 0, **_: Any
) -> Any:
    if isinstance(cells, pd.DataFrame) and name in _STATISTICS:  # NumPy leaves it to pandas
        return _statistic(name, cells, axis, True, ddof)
    own = name.removeprefix("nan").replace("am", "m")
    result = _statistic(own, np.asarray(plain(cells)), axis, name.startswith("nan"), ddof)
    return np.expand_dims(result, axis) if keepdims else result


def _nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    def finite(term: Symbol) -> Symbol:
        most = float(np.finfo(np.result_type(term.dtype, 1.0)).max)
        ends = {math.inf: most if posinf is None else posinf}
        ends[-math.inf] = -most if neginf is None else neginf
        return terms.filled(terms.replaced(term, ends), nan)

    result = cell_by_cell(finite, np.asarray(x))
    if not copy:
        np.asarray(x)[...] = result
    return result


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = np.asarray(cell_by_cell(terms.where, condition, choice, default))
    return stand_in(default)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, **named: Any) -> Any:
    clipped = partial(terms.clipped, like_pandas=isinstance(a, _Pandas))
    result = cell_by_cell(clipped, a, named.get("min", a_min), named.get("max", a_max))
    if named.get("out") is not None:
        np.asarray(named["out"])[...] = result
    return result


def _dot(a: Any, b: Any) -> Any:
    weights = np.asarray(plain(b))
    if np.ndim(a) != 2 or len(weights) == N_ROWS:
        raise Untraceable("it multiplies matrices over rows")
    sums = [(stand_in(np.asarray(a)) * own).sum(axis=1) for own in np.atleast_2d(weights.T)]
    return sums[0] if weights.ndim == 1 else np.column_stack(sums)


def _digitize(x: Any, bins: Any, right: bool = False) -> Any:
    return cell_by_cell(lambda t: terms.banded(t, bins, lambda v: np.digitize(v, bins, right)), x)


def _round(a: Any, decimals: int = 0, **_: Any) -> Any:
    return cell_by_cell(partial(terms.rounded, decimals=decimals), a)


def _is_in(cells: Any, values: Any) -> Any:
    return cell_by_cell(_naming(partial(terms.is_among, values=list(values)), values), cells)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "where": lambda *parts: stand_in(np.asarray(cell_by_cell(terms.where, *parts))),
    "nan_to_num": _nan_to_num,
    "select": _select,
    "clip": _clip,
    "dot": _dot,
    "digitize": _digitize,
    "isin": _is_in,
    **dict.fromkeys(("round", "around"), _round),
    **{
        name: partial(_numpy_statistic, name)
        for name in (*_STATISTICS, "amin", "amax", *(f"nan{one}" for one in _STATISTICS))
    },
}


class _Recorded:
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **named: Any) -> Any:
        if ufunc is np.matmul:
            return _dot(*operands)
        if method == "reduce" and ufunc in (np.minimum, np.maximum):
            return _statistic(ufunc.__name__[:3], operands[0], named.get("axis", 0), False)
        if method != "__call__" or named.keys() - {"out", "where"}:
            raise Untraceable(f"it calls {ufunc.__name__} in an unusual way")
        result = _calculated(ufunc, *operands)
        if "out" not in named:
            return result
        (out,) = named["out"]
        if "where" in named:
            result = cell_by_cell(terms.where, named["where"], result, out)
        plain(out)[...] = plain(result)
        return stand_in(out)

    def __array_function__(self, function: Any, _: Any, operands: Any, named: Any) -> Any:
        name = function.__name__
        if name in FUNCTIONS:
            return FUNCTIONS[name](*operands, **named)
        if name not in _REARRANGING:
            raise Untraceable(f"it calls {name}")
        return stand_in(function(*plain(operands), **named))

    def __bool__(self) -> bool:
        return current().holds(terms_in(plain(self)).item())

    def astype(self, dtype: Any, *_: Any, **__: Any) -> Any:
        if isinstance(dtype, Mapping):
            return self.assign(**{name: self[name].astype(own) for name, own in dtype.items()})  # type: ignore[attr-defined,index]
        return cell_by_cell(partial(terms.cast, dtype=dtype), self)

    round = _round


class StandInArray(_Recorded, np.ndarray):  # type: ignore[misc]
    def __getitem__(self, key: Any) -> Any:
        """Under a mask it keeps every row: assigning under that mask then picks among them."""
        return stand_in(plain(self)[_unmasked(key)[0]])

    def __setitem__(self, key: Any, value: Any) -> None:
        key, mask = _unmasked(key)
        if mask is not None:
            value = cell_by_cell(terms.where, mask, value, self[key], axis=0)
        plain(self)[key] = plain(value)

    def __eq__(self, other: Any) -> Any:
        return _calculated(np.equal, self, other)

    def __ne__(self, other: Any) -> Any:
        return _calculated(np.not_equal, self, other)

    def __pow__(self, other: Any) -> Any:  # type: ignore[override]
        return _calculated(np.power, self, other)

    def clip(self, min: Any = None, max: Any = None, **named: Any) -> Any:  # type: ignore[override]
        return _clip(self, min, max, **named)

    dot = _dot  # type: ignore[assignment]


def _unmasked(key: Any) -> tuple[Any, Any]:
    """The key with every row in place of a mask of rows, and that mask."""
    rows, *rest = key if isinstance(key, tuple) and key else (key,)
    if not isinstance(rows, _Recorded):
        return key, None
    return (slice(None), *rest) if rest else slice(None), rows


class _Located:
    """`.loc`, taking masks as `StandInArray` does."""

    def __init__(self, owner: Any, located: Any) -> None:
        self._owner, self._located = owner, located

    def __getitem__(self, key: Any) -> Any:
        return self._located[_unmasked(key)[0]]

    def __setitem__(self, key: Any, value: Any) -> None:
        key, mask = _unmasked(key)
        if mask is None:
            self._located[key] = plain(value)
            return
        try:
            old = self._located[key]
        except KeyError:  # a new column
            old = math.nan
        new = cell_by_cell(terms.where, mask, value, old, axis=0)
        if isinstance(key, tuple) and not isinstance(key[1], slice):
            self._owner[key[1]] = new
        else:
            self._owner._update_inplace(new)


def _is_called_by_pandas() -> bool:
    return sys._getframe(2).f_globals["__name__"].startswith("pandas.")


class _Pandas(_Recorded):
    @property
    def values(self) -> Any:
        return super().values if _is_called_by_pandas() else stand_in(super().values)  # type: ignore[misc]

    def to_numpy(self, dtype: Any = None, *_: Any, na_value: Any = None, **__: Any) -> Any:
        own = self if na_value is None else self.fillna(na_value)
        cells = np.array(plain(own if dtype is None else own.astype(dtype)))
        return cells if _is_called_by_pandas() else stand_in(cells)

    @property
    def loc(self) -> Any:
        return super().loc if _is_called_by_pandas() else _Located(self, super().loc)  # type: ignore[misc]

    def __getitem__(self, key: Any) -> Any:
        return self if isinstance(key, _Recorded) else super().__getitem__(key)  # type: ignore[misc]

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, _Recorded):
            self.mask(key, value, inplace=True)
        else:
            super().__setitem__(key, plain(value))  # type: ignore[misc]

    def _given(self, result: Any, inplace: bool) -> Any:
        if inplace:
            self._update_inplace(result)  # type: ignore[attr-defined]
        return self if inplace else result

    def _operate(
        self, ufunc: np.ufunc, order: int, other: Any, axis: Any = "columns", fill_value: Any = None
    ) -> Any:
        def result(a: Any, b: Any) -> Symbol:
            if fill_value is None:
                return operation(ufunc, a, b)
            gaps = (terms.is_missing(terms.term_of(one)) for one in (a, b))
            whole = operation(ufunc, terms.filled(a, fill_value), terms.filled(b, fill_value))
            return terms.where(operation(np.logical_and, *gaps), math.nan, whole)

        return cell_by_cell(_naming(result, ()), *(self, other)[::order], axis=axis)

    def _reduced(
        self, name: str, axis: Any = 0, skipna: bool = True, ddof: int = 1, **_: Any
    ) -> Any:
        return _statistic(name, self, axis, skipna, ddof)

    def isna(self) -> Any:
        return cell_by_cell(terms.is_missing, self)

    def notna(self) -> Any:
        return ~self.isna()

    def fillna(self, value: Any, *, inplace: bool = False) -> Any:
        value = pd.Series(value, dtype=object) if isinstance(value, Mapping) else value
        return self._given(cell_by_cell(_naming(terms.filled, ()), self, value), inplace)

    def where(
        self, cond: Any, other: Any = math.nan, *, inplace: bool = False, axis: Any = 0
    ) -> Any:
        cond, other = (one(self) if callable(one) else one for one in (cond, other))
        return self._given(cell_by_cell(terms.where, cond, self, other, axis=axis), inplace)

    def mask(self, cond: Any, other: Any = math.nan, **named: Any) -> Any:
        return self.where(~(cond(self) if callable(cond) else cond), other, **named)

    def clip(
        self,
        lower: Any = None,
        upper: Any = None,
        *,
        axis: Any = 0,
        inplace: bool = False,
        **_: Any,
    ) -> Any:
        clipped = partial(terms.clipped, like_pandas=True)
        return self._given(cell_by_cell(clipped, self, lower, upper, axis=axis), inplace)

    def replace(self, to_replace: Any, value: Any = ..., *, inplace: bool = False) -> Any:
        if isinstance(to_replace, Mapping):
            if value is not ... or any(isinstance(own, Mapping) for own in to_replace.values()):
                given = () if value is ... else (value,)
                new = {name: self[name].replace(own, *given) for name, own in to_replace.items()}
                return self._given(self.assign(**new), inplace)  # type: ignore[attr-defined]
            pairs = dict(to_replace)
        else:
            old = list(to_replace) if pd.api.types.is_list_like(to_replace) else [to_replace]
            is_listed = pd.api.types.is_list_like(value)
            pairs = dict(zip(old, value if is_listed else [value] * len(old), strict=True))
        replaced = _naming(partial(terms.replaced, values=pairs), pairs)
        return self._given(cell_by_cell(replaced, self), inplace)

    isnull, notnull, isin = isna, notna, _is_in


class StandInSeries(_Pandas, pd.Series):
    @property
    def _constructor(self) -> Any:
        return StandInSeries

    @property
    def _constructor_expanddim(self) -> Any:
        return StandInFrame

    @property
    def _term(self) -> Symbol:
        return terms_in(plain(self)).item()

    def __hash__(self) -> int:
        """A cell is looked up in a dictionary or a set."""
        current().choose_label(self._term)
        return hash(current().chosen_label(self._term))

    def __eq__(self, other: Any) -> Any:
        label = current().chosen_label(self._term) if isinstance(other, str) else None
        return super().__eq__(other) if label is None else label == other

    def __int__(self) -> int:
        if self._term.dtype != bool:
            raise TypeError("only a condition can be made a Python number")
        return int(bool(self))

    def __round__(self, decimals: int = 0) -> Any:
        rounded = terms.rounded_as_in_python if current().cells_are_python else terms.rounded
        return cell_by_cell(partial(rounded, decimals=decimals), self)

    def __float__(self) -> float:
        return float(int(self))

    def map(self, func: Any, na_action: Any = None) -> Any:
        if self._term.labels is not None:
            words = [] if callable(func) else list(func.keys())
            return self._by_label(lambda own: own.map(func, na_action), words or None)
        if not callable(func):
            return cell_by_cell(partial(terms.mapped, values=func), self)
        result = for_one_row(lambda: func(self), self.index)
        return result.where(self.notna()) if na_action else result

    def apply(self, func: Any, args: tuple[Any, ...] = (), **named: Any) -> Any:
        return self.map(lambda cell: func(cell, *args, **named))

    def _by_label(self, function: Callable[[pd.Series], Any], words: Any = None) -> Any:
        """Without `words`, the function may tell apart any two labels."""
        current().reads_any_label |= words is None
        return cell_by_cell(_naming(partial(terms.by_label, function=function), words or ()), self)

    @property
    def str(self) -> Any:
        return _TextMethods(self._by_label)

    @property
    def cat(self) -> Any:
        return SimpleNamespace(codes=cell_by_cell(terms.codes_of, self))


class _TextMethods:
    def __init__(self, by_label: Callable[..., Any]) -> None:
        self._by_label = by_label

    def __getattr__(self, name: str) -> Any:
        def method(*given: Any, **named: Any) -> Any:
            return self._by_label(lambda own: getattr(own.str, name)(*given, **named))

        return method

    def __getitem__(self, key: Any) -> Any:
        return self._by_label(lambda own: own.str[key])


class StandInFrame(_Pandas, pd.DataFrame):
    @property
    def _constructor(self) -> Any:
        return StandInFrame

    @property
    def _constructor_sliced(self) -> Any:
        return StandInSeries

    def apply(self, func: Any, axis: Any = 0, args: tuple[Any, ...] = (), **named: Any) -> Any:
        if axis in (0, "index"):
            return StandInFrame({name: func(self[name], *args, **named) for name in self.columns})
        if isinstance(func, list):
            return pd.concat([self.apply(one, axis) for one in func], axis=1)
        name = func if isinstance(func, str) else getattr(func, "__name__", "")
        if name in (*_STATISTICS, "count") and (func is name or func is getattr(np, name, None)):
            return _statistic(name, self, axis, True, ddof=int(func is name))
        if isinstance(func, str):
            raise Untraceable(f"it takes the {func} of several columns")
        has_objects = any(term.dtype.kind in "Ob" for term in terms_in(plain(self)).flat)
        return for_one_row(lambda: func(self, *args, **named), self.index, in_python=has_objects)

    def merge(self, right: Any, how: str = "inner", on: Any = None, **named: Any) -> Any:
        """Only as a lookup: a left join with a table of constants, on one key that it has once."""
        shared = self.columns.intersection(pd.DataFrame(right).columns).tolist()
        is_lookup = how == "left" and not named and not isinstance(right, _Recorded)
        if not (is_lookup and len(shared) == 1 and on in (None, shared, *shared)):
            raise Untraceable("it merges otherwise than by a left join on one shared column")
        table = right.set_index(shared[0])
        return self.assign(**{name: self[shared[0]].map(own) for name, own in table.items()})

    agg = aggregate = apply

    def eval(self, expr: str, *, inplace: bool = False, **named: Any) -> Any:
        named |= {"engine": "python", "level": named.get("level", 0) + 1}
        return stand_in(pd.DataFrame.eval(self, expr, inplace=inplace, **named))


def for_one_row(function: Callable[[], Any], index: Any = None, *, in_python: bool = True) -> Any:
    """A stand-in serves as one cell too, and a frame as one row."""
    recording = current()
    outer, recording.cells_are_python = recording.cells_are_python, in_python
    term = recording.along_every_path(lambda: terms.term_of(terms_in(plain(function())).item()))
    recording.cells_are_python = outer
    return StandInSeries(recording.token(term), index)


def _in_place(name: str) -> Callable[[Any, Any], Any]:
    return lambda own, other: own._given(getattr(operator, f"__{name}__")(own, other), True)


def _add_methods() -> None:
    for name, ufunc in _OPERATORS.items():
        for own in (f"__{name}__", name):
            setattr(_Pandas, own, partialmethod(_Pandas._operate, ufunc, 1))
        if name not in ("lt", "le", "gt", "ge", "eq", "ne"):
            for own in (f"__r{name}__", f"r{name}"):
                setattr(_Pandas, own, partialmethod(_Pandas._operate, ufunc, -1))
            setattr(_Pandas, f"__i{name}__", _in_place(name))
    others = {"div": "truediv", "divide": "truediv", "rdiv": "rtruediv"}
    for name, own in (others | {"multiply": "mul", "subtract": "sub"}).items():
        setattr(_Pandas, name, vars(_Pandas)[own])
    unary = {"__neg__": np.negative, "__invert__": np.invert, "__abs__": np.abs, "abs": np.abs}
    for name, single in unary.items():
        setattr(_Pandas, name, lambda own, ufunc=single: _calculated(ufunc, own))
    for name in _STATISTICS:
        setattr(_Pandas, name, partialmethod(_Pandas._reduced, name))
        setattr(StandInArray, name, lambda *a, name=name, **k: _numpy_statistic(name, *a, **k))


_add_methods()
