"""How large a proof may be, and how long checking it may take."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import accumulate
from typing import Any

from treecourse.verifier.claims import Undecided

MOST_STEPS, MOST_DEPTH, MOST_NODES = 1_000_000, 1_000, 5_000_000
MOST_LEAVES = 2_000_000  # reached in one box, which a tree that shares nodes can exceed
MOST_CELLS = 200_000  # of one variable in one box

_DEADLINE = ContextVar("deadline", default=math.inf)


@contextmanager
def time_limited(seconds: float | None) -> Iterator[None]:
    token = _DEADLINE.set(time.monotonic() + (seconds or math.inf))
    try:
        yield
    finally:
        _DEADLINE.reset(token)


def check_time() -> None:
    """Called from inner loops, since a small file can ask for hours of work in a single step."""
    if time.monotonic() > _DEADLINE.get():
        raise Undecided("checking it ran out of time; raise the time limit")


def excess_of(proof: Any) -> str | None:
    """How a proof, as JSON gives it, is past a limit. Its layout is checked afterwards."""

    def texts(part: Any, key: str, kind: type = str) -> list[Any]:
        listed = part.get(key) if isinstance(part, dict) else None
        return [one for one in listed if isinstance(one, kind)] if isinstance(listed, list) else []

    steps = texts(proof, "steps")
    trees = (tree for score in texts(proof, "scores", dict) for tree in texts(score, "trees"))
    depths = accumulate(1 if step.startswith("split") else -1 for step in map(str.lstrip, steps))
    if len(steps) > MOST_STEPS:
        return f"more than {MOST_STEPS:,} steps"
    if sum(tree.count(";") + 1 for tree in trees) > MOST_NODES:
        return f"more than {MOST_NODES:,} nodes in its trees"
    if max(depths, default=0) > MOST_DEPTH:
        return f"more than {MOST_DEPTH:,} nested splits"
    return None
