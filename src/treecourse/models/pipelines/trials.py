"""The values on which each input of a pipeline is tried, and which of them the pipeline takes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from treecourse.arrays import Floats, floats
from treecourse.columns import INFINITIES, Level, as_level
from treecourse.models.float_boundaries import above, below
from treecourse.models.pipelines.constants import constants_in
from treecourse.models.pipelines.folding import UNSEEN_CELL
from treecourse.models.pipelines.held_types import HeldType
from treecourse.models.pipelines.running import Preprocessing
from treecourse.models.pipelines.steps import Cells

_SPREAD = 4_000  # even values across a column's range, and as many round ones
_MOST_CONSTANTS = 2_000
_MOST_LEVELS_TRIED = 2_000  # one by one; a column with more is an identifier
_HALVINGS = 20
_NUMBERS_TRIED_ALONE = 5
_SAMPLE_ROWS = 600
_POWERS = 10.0 ** np.arange(16)
_CODES = np.concatenate([np.outer([1, 2, 5], _POWERS).ravel(), *(_POWERS - k for k in (1, 2, 3))])
_NATURAL_ENDS = np.r_[0, above(-1.0), below(1.0), 5e-324, 1e-45, 1.2e-38]
_ANYWHERE = np.concatenate([_CODES, -_CODES, _NATURAL_ENDS, -_NATURAL_ENDS, np.arange(-100, 101)])


@dataclass(frozen=True, eq=False)
class Trials:
    """What one input can be given without an error."""

    seen: Cells  # the reference's distinct values, without gaps
    others: Cells  # levels that the steps hold, or for a quantity ascending numbers of every kind
    is_listed: bool
    takes_gaps: bool = True
    stranger: Level | None = None  # stands for unseen levels, if the pipeline takes them
    infinities: tuple[float, ...] = ()
    low: float = -math.inf
    high: float = math.inf
    constants: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def levels(self) -> Cells:
        return np.append(self.seen, self.others) if self.is_listed else self.seen[:0]

    def with_labels(self, labels: Cells) -> "Trials":
        known = set(self.levels.tolist())
        new = [label for label in dict.fromkeys(labels.tolist()) if label not in known]
        return replace(self, others=np.append(self.others, np.array(new, object)))


def trials_for(preprocessing: Preprocessing, reference: Sequence[Cells]) -> list[Trials]:
    constants = constants_in(preprocessing.steps)
    numbers = [one for own in constants for one in own if not isinstance(one, str)]
    special = floats(list(dict.fromkeys(n for n in numbers if abs(n) < 1e15))[:_MOST_CONSTANTS])
    trials = [
        _first_guess(held, cells, special)
        for held, cells in zip(preprocessing.types, reference, strict=True)
    ]
    gaps = [(place, np.array([math.nan], cells.dtype)) for place, cells in enumerate(reference)]
    inner = [(place, _among(own)) for place, own in enumerate(trials)]
    refuses_gaps, refuses_others = preprocessing.refused(gaps), preprocessing.refused(inner)
    for place, own in enumerate(trials):
        own = replace(own, takes_gaps=not refuses_gaps[place])
        if refuses_others[place] and (own.is_listed or _is_category(preprocessing, place, own)):
            own = replace(own, is_listed=True, stranger=None)
        trials[place] = _with_levels(preprocessing, place, own, constants) if own.is_listed else own
    wide = [(place, own.others) for place, own in enumerate(trials) if not own.is_listed]
    for (place, _), is_refused in zip(wide, preprocessing.refused(wide), strict=True):
        if is_refused:
            trials[place] = _within_range(preprocessing, place, trials[place])
    return trials


def _first_guess(held: HeldType, cells: Cells, special: Floats) -> Trials:
    seen = pd.unique(cells[~pd.isna(cells)])
    if isinstance(held.dtype, pd.CategoricalDtype):
        seen = np.array([as_level(one) for one in held.dtype.categories.tolist()], cells.dtype)
    elif held.is_text:
        seen = np.array(sorted(seen, key=lambda one: (isinstance(one, str), one)), object)
    if held.is_text:
        return Trials(seen, seen[:0], True, stranger=UNSEEN_CELL)
    infinities = tuple(end for end in INFINITIES if end in seen)
    seen = seen[np.isfinite(seen)]
    stranger = 2 * float(np.ceil(np.abs(seen).max(initial=0))) + 2
    if isinstance(held.dtype, pd.CategoricalDtype):
        return Trials(seen, seen[:0], True, stranger=stranger)
    seen, (low, high) = np.sort(seen), held.range
    others = np.concatenate([seen, _spread(seen), special, _ANYWHERE])
    others = np.unique(held.rounded(others[(low <= others) & (others <= high)])) + 0.0
    return Trials(seen, others, False, True, stranger, infinities, low, high, special)


def surroundings(seen: Floats) -> tuple[float, float]:
    """The range of the values, and as much again on either side."""
    low, high = (seen.min(), seen.max()) if len(seen) else (0.0, 0.0)
    span = high - low or max(abs(high), 1.0)
    return float(low - span), float(high + span)


def _spread(seen: Floats) -> Floats:
    low, high = surroundings(seen)
    digits = math.ceil(math.log10((high - low) / _SPREAD))
    round_ones = np.round(np.arange(low, high, 10.0**digits), -digits)
    some = seen[:: len(seen) // _SPREAD + 1]
    return np.concatenate(
        [np.linspace(low, high, _SPREAD), round_ones, some[:-1] / 2 + some[1:] / 2]
    )


def _among(trials: Trials) -> Cells:
    """Values that a pipeline refuses only if it reads the column as categories."""
    seen, others = trials.seen, trials.others
    if trials.is_listed:
        return np.array([trials.stranger], seen.dtype)
    inside = others[(others >= seen[0]) & (others <= seen[-1])] if len(seen) else others[:0]
    return inside[:: len(inside) // 200 + 1] if len(inside) else floats([math.nan])


def _is_category(preprocessing: Preprocessing, place: int, trials: Trials) -> bool:
    """Whether the steps refuse new numbers as such, and not just a few or in some rows."""
    new = np.setdiff1d(_among(trials), trials.seen)
    some = new[:: len(new) // _NUMBERS_TRIED_ALONE + 1, None]
    return all(preprocessing.refused([(place, one) for one in some]))


def _with_levels(
    preprocessing: Preprocessing, place: int, trials: Trials, constants: list[list[Level]]
) -> Trials:
    """Adds the labels that the steps keep beside the reference's, and drops those refused."""
    seen, is_text = trials.seen, preprocessing.types[place].is_text
    if len(seen) > _MOST_LEVELS_TRIED:
        return replace(trials, others=seen[:0])
    known = set(seen.tolist())
    beside = (own for own in constants if 2 * len(known.intersection(own)) >= max(1, len(known)))
    found = (one for own in beside for one in own if isinstance(one, str) == is_text)
    others = np.array([one for one in dict.fromkeys(found) if one not in known][:200], seen.dtype)
    levels = np.concatenate([seen, others])
    taken = ~np.array(preprocessing.refused([(place, one) for one in levels[:, None]]), bool)
    seen, others = seen[taken[: len(seen)]], others[taken[len(seen) :]]
    is_number = preprocessing.types[place].dtype.kind in "iuf"
    if is_number and len(seen) and not (seen % 1).any() and np.ptp(seen) <= _MOST_LEVELS_TRIED:
        between = np.setdiff1d(np.arange(seen.min(), seen.max()), seen)
        if len(between) and preprocessing.takes({place: between}):  # as a cast to Int64 does
            others = np.union1d(others, between)
    return replace(trials, seen=seen, others=others)


def _within_range(preprocessing: Preprocessing, place: int, trials: Trials) -> Trials:
    """Ends the range where the steps begin to raise, as before the logarithm of 0."""
    others, ends = trials.others, [trials.low, trials.high]
    inner = trials.seen[[0, -1]] if len(trials.seen) else np.zeros(2)
    for side, ladder in enumerate([others[others <= inner[0]][::-1], others[others >= inner[1]]]):
        if preprocessing.takes({place: ladder}):
            continue
        good, bad = 0, len(ladder) - 1
        while bad - good > 1:
            middle = (good + bad) // 2
            taken = preprocessing.takes({place: ladder[: middle + 1]})
            good, bad = (middle, bad) if taken else (good, middle)
        last, first_refused = ladder[good], ladder[bad]
        for _ in range(0 if abs(last) < 1e-30 else _HALVINGS):
            half = last / 2 + first_refused / 2
            taken = preprocessing.takes({place: floats([half])})
            last, first_refused = (half, first_refused) if taken else (last, half)
        ends[side] = float(preprocessing.types[place].rounded(floats([last]))[0])
    kept = others[(ends[0] <= others) & (others <= ends[1])]
    return replace(
        trials, others=np.union1d(kept, np.clip(ends, -1e15, 1e15)), low=ends[0], high=ends[1]
    )


def mixed_rows(preprocessing: Preprocessing, trials: Sequence[Trials]) -> dict[int, Cells]:
    """Reference rows, then rows of values drawn apart, in which the rare ones are common."""
    random, columns = np.random.default_rng(0), {}
    most_levels = max(len(own.levels) for own in trials)
    size = max(_SAMPLE_ROWS, min(most_levels, _MOST_LEVELS_TRIED))
    for place, (own, base) in enumerate(zip(trials, preprocessing.base, strict=True)):
        odd: list[Level] = [*[math.nan] * own.takes_gaps, *own.infinities]
        odd += [own.stranger] if own.is_listed and own.stranger is not None else []
        pools = [own.seen, own.others, np.array(odd, base.dtype)]
        if not own.is_listed:
            pools.append(np.intersect1d(own.constants, own.others))
        drawn = [
            np.resize(random.permutation(pool), size // share)
            for pool, share in zip(pools, (1, 2, 6, 6), strict=False)
            if len(pool)
        ]
        rows = np.resize(np.concatenate([*drawn, base]), 2 * size)
        columns[place] = np.concatenate([base, random.permutation(rows)])
    return columns
