"""What a raw column may hold, judged from every chain that starts at it."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from treecourse.arrays import LARGEST, Bools, floats
from treecourse.columns import INFINITIES, Column, Level
from treecourse.errors import ModelError
from treecourse.models.float_boundaries import above
from treecourse.models.importers import size_limits as limits
from treecourse.models.live import InputFormat
from treecourse.models.pipelines.folding import UNSEEN_CELL, numeric_pieces
from treecourse.models.pipelines.steps import (
    Cells,
    Chain,
    Codes,
    Domain,
    Fill,
    Flag,
    Lookup,
    Step,
)
from treecourse.tables.schema import describe_column


def raw_column(name: str, cells: pd.Series, chains: Sequence[Chain]) -> Column:
    """The column whose values are just those that every chain can carry."""
    levels = _levels(cells, chains)
    if levels is None and not any(_needs_numbers(chain) for chain in chains):
        levels = describe_column(name, cells).levels
    limits.within(len(levels or ()), limits.MAX_LEVELS, f"categories of {name!r}")
    is_text = Column(name, levels).is_text
    if not is_text and (long := [level for level in levels or () if float(level) != level]):
        raise ModelError(
            f"The categories of {name!r} are numbers too long to tell apart as floats, such as "
            f"{long[0]}. Fit the model with that column as text."
        )
    allows_missing = not _rejected(chains, np.array([math.nan], object if is_text else float))[0]
    if levels is None:
        return Column(name, None, allows_missing, True, *_range(name, chains), _infinities(chains))
    probes = np.array([*levels, UNSEEN_CELL], object) if is_text else _with_unseen_number(levels)
    *refused, refuses_unseen = _rejected(chains, probes).tolist()
    kept = tuple(level for level, out in zip(levels, refused, strict=True) if not out)
    if not kept and (refuses_unseen or levels):
        raise ModelError(
            f"No category of {name!r} can be scored: it is read as a number in one place and as "
            "text in another, or the models share none of its categories."
        )
    if refuses_unseen or any(refused):
        return Column(name, kept, allows_missing, allows_unseen=False)
    return Column(name, kept, allows_missing, True, *(() if is_text else _range(name, chains)))


def combined_column(name: str, chains: Sequence[Chain]) -> Column:
    """Likewise for a column that a step computes, which always holds numbers."""
    allows_missing = not _rejected(chains, floats([math.nan]))[0]
    return Column(name, None, allows_missing, True, *_range(name, chains), _infinities(chains))


def input_format(column: Column, chains: Sequence[Chain]) -> InputFormat:
    """How one model, with these chains from the column, wants to be given it."""
    steps = [step for chain in chains for step in _label_steps(chain)]
    lookup = next((step for step in steps if isinstance(step, Lookup) and step.form), None)
    if any(isinstance(step, Fill) for step in steps):
        lookup = None  # the imputer must see the gaps
    missing_is_none = any(
        (isinstance(step, Lookup) and step.missing_is_none)
        or (isinstance(step, Fill | Flag) and step.marker is None)
        for step in steps
    )
    return InputFormat(column.name, column.is_text, lookup, missing_is_none)


def _label_steps(chain: Chain) -> Iterator[Step]:
    """The steps that see the raw column's own labels."""
    for step in chain.steps:
        yield step
        if not (step.is_identity or step.keeps_labels):
            return


def _needs_numbers(chain: Chain) -> bool:
    return any(not isinstance(step, Fill | Flag) for step in _label_steps(chain))


def _levels(cells: pd.Series, chains: Sequence[Chain]) -> tuple[Level, ...] | None:
    steps = {id(step): step for chain in chains for step in _label_steps(chain)}.values()
    lists = {id(s.levels): s.levels for s in steps if isinstance(s, Lookup | Codes)}.values()
    if not lists:
        return None
    levels = dict.fromkeys(level for own in lists for level in own)
    for step in steps:
        if not isinstance(step, Fill):
            continue
        if step.is_made_up and not (cells == step.value).any():
            levels.pop(step.value, None)  # nobody can be advised to become "missing_value"
        if isinstance(step.marker, str):
            levels[step.marker] = None  # it is scored as a gap, not as an unseen category
    return tuple(levels)


def _with_unseen_number(levels: Sequence[Level]) -> Cells:
    numbers = floats(levels)
    return np.append(numbers, above(numbers.max(initial=0.0)))


def _rejected(chains: Sequence[Chain], cells: Cells) -> Bools:
    rejected = np.zeros(len(cells), bool)
    for chain in chains:
        rejected |= chain.rejects(cells)
    return rejected


def _infinities(chains: Sequence[Chain]) -> tuple[float, ...]:
    steps = [step for chain in chains for step in chain.steps]
    return tuple(end for end in INFINITIES if all(end in step.infinities for step in steps))


def _range(name: str, chains: Sequence[Chain]) -> tuple[float, float]:
    low, high = -LARGEST, LARGEST
    for chain in chains:
        if chain.is_plain:
            domains = [step for step in chain.steps if isinstance(step, Domain)]
            low = max([low, *(domain.low for domain in domains)])
            high = min([high, *(domain.high for domain in domains)])
            continue
        pieces = numeric_pieces(chain)
        rejected = chain.rejects(pieces.last)
        taken = np.flatnonzero(~rejected)
        # A hole of a single number, as at the pole of a logarithm, does not end the range.
        if not len(taken) or (rejected & (pieces.first < pieces.last))[taken[0] : taken[-1]].any():
            raise ModelError(
                f"The pipeline takes only scattered values of {name!r}, because it encodes them "
                "as categories after changing them. Encode the raw column, or let the encoder "
                "accept unknown values."
            )
        low, high = max(low, pieces.first[taken[0]]), min(high, pieces.last[taken[-1]])
    return (
        -math.inf if low <= -LARGEST else float(low),
        math.inf if high >= LARGEST else float(high),
    )
