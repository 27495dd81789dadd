"""A linear model as a sum of step functions, one for each raw column that it reads.

A column that reaches it as a plain or scaled number is a dummy if it holds only 0 and 1. Otherwise
it is a category of its listed values, or of the reference's and any few whole numbers between them.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from treecourse.arrays import Floats, floats
from treecourse.columns import UNSEEN, Column, Level
from treecourse.errors import ModelError, OptionError
from treecourse.models.input_matching import MatchedModel
from treecourse.models.options import ModelOptions
from treecourse.models.pipelines.folding import pieces_of
from treecourse.models.pipelines.raw_columns import raw_column
from treecourse.models.pipelines.steps import Chain, Combined, Lookup, descended, with_first_steps
from treecourse.models.terms import StepTable, sums_of_terms
from treecourse.notes import warn
from treecourse.tables.names import listing, match_name

_MOST_VALUES = 100  # of a column that is taken to hold no others than the reference's
_LIST_THEM = "--categories NAME=A,B,... or ModelOptions(categories=)"


Origin = int | Combined  # an input's place, or a column that the pipeline computes


def with_linear_terms(
    matches: Sequence[MatchedModel], options: ModelOptions, listed: Mapping[str, Sequence[Level]]
) -> list[MatchedModel]:
    """Give each linear model its trees, which depend on the steps that come before it.

    `listed` holds the values of some columns, where those are known from an earlier reading.
    """
    given = options.categories or {}
    others = [name for one in matches if one.model.weights is None for name in one.names if name]
    finished = []
    for matched in matches:
        if (weights := matched.model.weights) is not None:
            sloping = _sloping(matched, weights)
            for name in sloping.values():
                if match_name(name, given) is not None and name in others:
                    raise OptionError(
                        f"The values listed for {name!r} would be labels of codes to the other "
                        "models. Explain the linear model by itself."
                    )
            matched = _with_terms(_with_values(matched, sloping, {**listed, **given}), weights)
        finished.append(matched)
    return finished


def _with_terms(matched: MatchedModel, weights: Floats) -> MatchedModel:
    chains, terms = list(matched.chains), []
    for origin, column, features in _inputs(matched, weights):
        pieces = [pieces_of(matched.chains[feature], column) for feature in features]
        ends = np.unique(np.concatenate([one.last for one in pieces]))
        values = np.column_stack([one.function(np.append(ends, math.nan)) for one in pieces])
        if not column.allows_missing:
            values[-1] = values[-2]
        scores = np.nan_to_num(values, posinf=0, neginf=0) @ weights[:, features].T
        terms.append(StepTable((len(chains),), (ends[:-1],), scores))
        chain = origin.chain if isinstance(origin, Combined) else Chain(origin)
        chains.append(chain.then(_codes_of(column)) if column.is_text else chain)
    sums = sums_of_terms(terms, matched.model.sums.start)
    model = replace(matched.model, sums=sums, weights=None)
    return replace(matched, model=model, chains=tuple(chains))


def _inputs(matched: MatchedModel, weights: Floats) -> Iterator[tuple[Origin, Column, list[int]]]:
    """Each column that has a weight, with the features that are made of it."""
    features: dict[Origin, list[int]] = {}
    for feature in np.flatnonzero(weights.any(axis=0)).tolist():
        chain = matched.chains[feature]
        features.setdefault(chain.source or chain.column, []).append(feature)
    chains: dict[Origin, list[Chain]] = {}
    for chain in descended((*matched.chains, *matched.model.unread)):
        chains.setdefault(chain.source or chain.column, []).append(chain)
    for origin, own in features.items():
        if isinstance(origin, Combined):
            name, cells = origin.name, pd.Series([], dtype=float)
        else:
            name, cells = str(matched.names[origin]), matched.cells[origin]
        yield origin, raw_column(name, cells, chains[origin]), own


def _codes_of(column: Column) -> Lookup:
    """The step from a label to what stands for it in this column."""
    return Lookup.of_codes(column.levels, UNSEEN, None)


def _sloping(matched: MatchedModel, weights: Floats) -> dict[Origin, str]:
    """The columns of which some feature is no step function."""
    names = {}
    for origin, column, features in _inputs(matched, weights):
        pieces = (pieces_of(matched.chains[feature], column) for feature in features)
        if not all(np.array_equal(p.function(p.first), p.function(p.last), True) for p in pieces):
            names[origin] = column.name
    return names


def _with_values(
    matched: MatchedModel, sloping: dict[Origin, str], given: Mapping[str, Sequence[Level]]
) -> MatchedModel:
    """A straight line is a step function on a list of values, so keep its column to those."""
    listed, guessed, refused = {}, [], []
    for place, name in sloping.items():
        if isinstance(place, Combined):
            raise ModelError(
                f"The {matched.model.library} has a linear term in {name!r}, which the pipeline "
                "computes and does not bin. Give a Pipeline that bins it."
            )
        if (key := match_name(name, given)) is not None:
            values = _given_values(name, given[key])
        elif not len(values := _few_values(matched.cells[place])):
            refused.append(name)
        elif values.tolist() != [0, 1]:
            guessed.append(name)
        levels = (int(one) if one.is_integer() else one for one in values.tolist())
        listed[place] = Lookup({one: k for k, one in enumerate(levels)}, values, None, math.nan)
    if refused:
        raise ModelError(
            f"The {matched.model.library} has a linear term in {listing(refused)}, whose values "
            f"are not binned, so it is not a sum of step functions. If each holds only certain "
            f"values, such as whole hundreds, list them: {_LIST_THEM}. Otherwise give a Pipeline "
            "that bins it, for example with KBinsDiscretizer."
        )
    if guessed:
        warn(
            f"The {matched.model.library} is linear in {listing(guessed)}, which are taken to hold "
            "only the reference's values. Plans and proofs keep to those, and a row with another "
            f"is an error. To give other values, or to silence this, list them: {_LIST_THEM}."
        )
    chains, unread = with_first_steps(matched.chains, matched.model.unread, listed)
    return replace(matched, model=replace(matched.model, unread=unread), chains=chains)


def _given_values(name: str, labels: Sequence[Level]) -> Floats:
    with suppress(ValueError):
        if np.isfinite(values := floats(list(map(float, labels)))).all():
            return np.unique(values)
    raise OptionError(f"The model reads {name!r} as a number, so its values must be numbers.")


def _few_values(cells: pd.Series) -> Floats:
    """Those of a column that repeats a few, with any whole numbers between. Else none."""
    numbers = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=math.nan)
    values = np.unique(numbers[np.isfinite(numbers)])
    if np.isin(values, (0, 1)).all():
        return floats([0, 1])
    if len(values) > min(_MOST_VALUES, len(cells) / 2):
        return values[:0]
    if not (values % 1).any() and values[-1] - values[0] < _MOST_VALUES:
        return np.arange(values[0], values[-1] + 1)
    return values
