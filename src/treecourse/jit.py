"""The decorators behind every compiled function, and the record types that they read.

With NUMBA_DISABLE_JIT=1 the same functions run as plain Python, where a debugger can follow them.
"""

import hashlib
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

from treecourse.linking import pipeline, with_quick_cache
from treecourse.notes import warn

Function = TypeVar("Function", bound=Callable[..., Any])

# Widens an index in compiled code, so that a function is not compiled again for each width.
wide = cast(Callable[[Any], int], np.int64)

_PACKAGE = Path(__file__).parent
_SHARED_SOURCES = ("jit.py", "linking.py", "trees.py")
# By a kernel's folder, the other files whose constants or functions are compiled into it.
_OTHER_SOURCES = {
    "kernel": ("search/query.py", "actions/costs.py", "actions/grid.py", "actions/programs.py"),
    "advice": ("actions/costs.py",),
    "learn": ("learn/bins.py",),
}
_COMPILED_MARKS = (b"@kernel", b"@helper", b"@inline", b"(NamedTuple)")


def record(**fields: type) -> np.dtype:
    """A record type from fields of `float`, `int` or `bool`, the widest first to save padding.

    As `np.record`, so that plain Python can also read the fields as attributes.
    """
    if hidden := [name for name in fields if hasattr(np.record, name)]:
        raise ValueError(f"NumPy's own attributes would hide the fields {hidden}")
    kinds = {float: np.float64, int: np.int32, bool: np.bool_}
    layout = [(name, np.dtype(kinds[kind])) for name, kind in fields.items()]
    layout.sort(key=lambda field: -field[1].itemsize)
    return np.dtype((np.record, np.dtype(layout, align=True)))


def kernel(function: Function) -> Function:
    """Compile a function that Python calls: cached on disk, without the GIL, allocating nothing.

    With allocation off Numba counts no references, which threads would otherwise contend for.
    """
    if getattr(numba.config, "DISABLE_JIT", False):
        return _without_float_warnings(function)
    # Numba watches only a kernel's own file, and names the cache entry after the function. A
    # digest in the name keeps it from serving code compiled before a callee changed.
    function.__qualname__ += "_" + _sources_digest(Path(function.__code__.co_filename).parent)
    try:
        return cast(Function, with_quick_cache(_compiled(function, _nrt=False, cache=True)))
    except RuntimeError:  # no writable cache folder
        _warn_once_of_no_cache()
        return _compiled(function, _nrt=False)


def helper(function: Function) -> Function:
    """Compile a function that only other compiled functions call."""
    # Left unset, `forceinline` is inherited from the first caller, down the whole chain of calls.
    return _compiled(function, _nrt=False, no_cpython_wrapper=True, forceinline=False)


def inline(function: Function) -> Function:
    """Like `helper`, for a few lines in a hot loop."""
    return _compiled(function, _nrt=False, no_cpython_wrapper=True, forceinline=True)


def _compiled(function: Function, **options: bool) -> Function:
    settings: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    settings |= options | {"pipeline_class": pipeline("no_cpython_wrapper" not in options)}
    return cast(Function, numba.njit(**settings)(function))


def _without_float_warnings(function: Function) -> Function:
    """Compiled code makes infinities and NaNs silently, and the kernels rely on that."""

    @wraps(function)
    def quiet(*arguments: Any) -> Any:
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            return function(*arguments)

    return cast(Function, quiet)


@cache
def _warn_once_of_no_cache() -> None:
    warn(
        "Numba has no folder that it can write its cache to, so every start compiles again, which "
        "takes about a minute. Set NUMBA_CACHE_DIR to a writable folder that is kept."
    )


def sources_of(folder: Path) -> list[Path]:
    """The files whose change must compile this folder's kernels again."""
    listed = {_PACKAGE / name for name in _SHARED_SOURCES + _OTHER_SOURCES.get(folder.name, ())}
    beside = {path: path.read_bytes() for path in folder.glob("*.py")}
    compiled = {path for path in beside if any(mark in beside[path] for mark in _COMPILED_MARKS)}
    return sorted(listed | compiled)


@cache
def _sources_digest(folder: Path) -> str:
    digest = hashlib.sha256(str(getattr(numba.config, "BOUNDSCHECK", None)).encode())
    for path in sources_of(folder):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:10]
