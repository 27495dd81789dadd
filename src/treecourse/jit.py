"""The decorators behind every compiled function."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

from treecourse.linking import pipeline
from treecourse.notes import warn

Function = TypeVar("Function", bound=Callable[..., Any])

# Widens an index in compiled code, so that a function is not compiled again for each width.
wide = cast(Callable[[Any], int], np.int64)

_PACKAGE = Path(__file__).parent
_SHARED_SOURCES = tuple(
    _PACKAGE / name
    for name in (
        "jit.py",
        "trees.py",
        "search/query.py",
        "actions/costs.py",
        "actions/grid.py",
        "actions/programs.py",
    )
)
_COMPILED_MARKS = (b"@kernel", b"@helper", b"@inline", b"(NamedTuple)")


def kernel(function: Function) -> Function:
    """Compile a function that Python calls: cached on disk, without the GIL, allocating nothing.

    With allocation off Numba counts no references, which threads would otherwise contend for.
    """
    # Numba watches only a kernel's own file, and names the cache entry after the function. A
    # digest in the name keeps it from serving code compiled before a callee changed.
    function.__qualname__ += "_" + _sources_digest(Path(function.__code__.co_filename).parent)
    try:
        return _compiled(function, _nrt=False, cache=True)
    except RuntimeError:  # no writable cache folder
        _warn_once_of_no_cache()
        return _compiled(function, _nrt=False)


def helper(function: Function) -> Function:
    """Compile a function that only other compiled functions call."""
    return _compiled(function, _nrt=False, no_cpython_wrapper=True)


def inline(function: Function) -> Function:
    """Like `helper`, for a few lines in a hot loop."""
    return _compiled(function, _nrt=False, no_cpython_wrapper=True, forceinline=True)


def _compiled(function: Function, **options: bool) -> Function:
    settings: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    settings |= options | {"pipeline_class": pipeline("no_cpython_wrapper" not in options)}
    return cast(Function, numba.njit(**settings)(function))


@cache
def _warn_once_of_no_cache() -> None:
    warn(
        "Numba has no folder that it can write its cache to, so every start compiles again, which "
        "takes about a minute. Set NUMBA_CACHE_DIR to a writable folder that is kept."
    )


@cache
def _sources_digest(folder: Path) -> str:
    digest = hashlib.sha256(str(getattr(numba.config, "BOUNDSCHECK", None)).encode())
    for path in sorted({*folder.glob("*.py"), *_SHARED_SOURCES}):
        source = path.read_bytes()
        if path in _SHARED_SOURCES or any(mark in source for mark in _COMPILED_MARKS):
            digest.update(source)
    return digest.hexdigest()[:10]
