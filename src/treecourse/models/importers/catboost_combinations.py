"""The combinations of categories behind the keys of CatBoost's tables.

A key starts at 0 and becomes `F * (key + F * part)` for each part, modulo 2**64. A part is a
label's signed 32-bit hash, or the 0 or 1 of a split. So a key is a weighted sum of its parts, and
given the possible values of all but one, the last follows: it is the remainder that fits 32 bits.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from treecourse.arrays import Longs
from treecourse.errors import ModelError
from treecourse.models.importers.catboost_labels import KEY_FACTOR

_MOST_COMBINATIONS = 5_000_000  # of all parts but the one with the most categories
_REMEDY = "Train it with max_ctr_complexity=1."


def parts_of_keys(
    keys: Iterable[int], hashes: Sequence[dict[int, None]], n_splits: int
) -> tuple[Longs, Longs]:
    """Every combination that gives one of the keys, as [combinations, parts], and its key's place.

    `hashes` holds those known of each categorical part, and gains those that the keys reveal.
    """
    wanted = np.array(list(keys), np.uint64)
    left, found, places = np.arange(len(wanted)), [], []
    for free in sorted(range(len(hashes)), key=lambda part: -(len(hashes[part]) or math.inf)):
        values = [np.array(list(own), np.int64) for own in (*hashes, *[(0, 1)] * n_splits)]
        parts, place = _solved(wanted[left], values, free)
        is_known = np.isin(parts[:, free], values[free])
        kept = is_known | ~np.isin(place, place[is_known])  # any other is a chance collision
        hashes[free].update(dict.fromkeys(np.unique(parts[kept, free]).tolist()))
        found.append(parts[kept])
        places.append(left[place[kept]])
        if not len(left := np.delete(left, place)):
            return np.concatenate(found), np.concatenate(places)
    raise ModelError(
        "The CatBoost model has a statistic of combined columns whose categories cannot be "
        f"recovered from its hashes. {_REMEDY}"
    )


def _solved(keys: np.ndarray, values: list[Longs], free: int) -> tuple[Longs, Longs]:
    others = [part for part in range(len(values)) if part != free]
    shape = [len(values[part]) for part in others]
    if math.prod(shape) > _MOST_COMBINATIONS:
        raise ModelError(
            f"The CatBoost model combines columns with over {_MOST_COMBINATIONS:,} combinations "
            f"of categories. {_REMEDY}"
        )
    # Everything is divided by the free part's weight, which is odd and so has an inverse.
    sums = np.zeros(1, np.uint64)
    for part in others:
        weight = np.uint64(pow(KEY_FACTOR, free - part, 2**64))
        sums = (sums[:, None] + values[part].view(np.uint64) * weight).ravel()
    targets = keys * np.uint64(pow(KEY_FACTOR, free - len(values) - 1, 2**64))

    order = np.argsort(sums)
    ascending, reach = sums[order], np.uint64(2**31)
    first = np.searchsorted(ascending, targets - reach, side="right")
    end = np.searchsorted(ascending, targets + reach, side="right")
    counts = end - first + len(sums) * (targets + reach < targets - reach)  # a window may wrap
    place = np.repeat(np.arange(len(keys)), counts)
    within = np.arange(len(place)) - np.repeat(np.cumsum(counts) - counts, counts)
    match = order[(first[place] + within) % max(len(sums), 1)]

    parts = np.empty((len(place), len(values)), np.int64)
    parts[:, free] = (targets[place] - sums[match]).view(np.int64)
    for part in reversed(others if len(place) else []):
        match, position = np.divmod(match, len(values[part]))
        parts[:, part] = values[part][position]
    return parts, place
