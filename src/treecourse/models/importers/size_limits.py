"""The largest models that are loaded."""

from treecourse.errors import ModelError

MAX_FILE_BYTES = 2**30
MAX_TREES = 200_000
MAX_NODES = 40_000_000  # counted once per class in a multiclass model
MAX_DEPTH = 2_000
MAX_FEATURES = 100_000
MAX_CLASSES = 100
MAX_LEVELS = 50_000  # of one column


def within(count: int, limit: int, what: str) -> int:
    if count > limit:
        raise ModelError(f"The model has {count:,} {what}; the limit is {limit:,}.")
    return count
