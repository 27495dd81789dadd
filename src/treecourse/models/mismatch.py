"""Signs that the reference is not the kind of table that the model was trained on."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from treecourse.arrays import Bools, Floats
from treecourse.columns import Column
from treecourse.models.input_matching import MatchedModel
from treecourse.models.pipelines.steps import Blank, Chain
from treecourse.notes import warn
from treecourse.tables.names import listing
from treecourse.trees import Trees

_ROWS_SAMPLED = 5_000
_FEWEST_VALUES = 10  # distinct ones; fewer say little of a column's range
_FEWEST_CUTS = 4  # distinct ones; fewer can lie in one tail of the training data
_SIZE_RATIO = 2.0
_BEYOND_ANY_DATA = 1e30  # a cut out here only splits off missing values
_NINES = re.compile(r"-?99+(\.9+)?")


class _Numbers(NamedTuple):
    """A feature that the trees read straight from a column of numbers."""

    name: str
    values: Floats  # as the trees get them
    cuts: Floats  # of its splits
    missing_left: Bools
    was_trained_with_gaps: bool


def warn_of_other_units(matched: MatchedModel, trees: Trees, columns: Sequence[Column]) -> None:
    """`trees` read the raw `columns`. Training puts splits among the values that it is given."""
    cells = dict(zip(matched.names, matched.cells, strict=True))
    owners = np.repeat(trees.column, np.diff(trees.cut_start))
    by_column = pd.Series(trees.cuts).groupby(owners)
    apart, n_judged = {}, 0
    for index, own in by_column:
        if index >= len(columns):  # a computed column
            continue
        column = columns[index]
        held = cells[column.name]
        if column.levels is not None or held is None or not _holds_numbers(held):
            continue
        sample = held.iloc[:: len(held) // _ROWS_SAMPLED + 1]
        if sample.is_monotonic_increasing or sample.is_monotonic_decreasing:
            continue  # it may be the top of a sorted table
        values, cuts = _distinct(sample.to_numpy(float, na_value=math.nan)), _distinct(own.values)
        if len(values) >= _FEWEST_VALUES and len(cuts):
            n_judged += 1
            if _lie_apart(values, cuts):
                apart[column.name] = values, cuts
    names = sorted(apart, key=lambda name: -len(apart[name][1]))
    if len(names) < max(2, n_judged / 2):  # else even a small tree shows it
        names = [name for name in names if len(apart[name][1]) >= _FEWEST_CUTS]
    if names:
        values, cuts = apart[names[0]]
        warn(
            f"The model's splits do not lie among the reference's values of {listing(names)}: it "
            f"splits {names[0]!r} from {cuts[0]:.4g} to {cuts[-1]:.4g}, and the values run from "
            f"{values[0]:.4g} to {values[-1]:.4g}. If it was trained on scaled or logged values, "
            "give a Pipeline of that step and the model, or name it with --steps. If on other "
            "units, such as percent for fractions, convert the tables. Otherwise verdicts and "
            "plans may be wrong."
        )


def _holds_numbers(cells: pd.Series | None) -> bool:
    return cells is not None and cells.dtype.kind in "iufb"


def _distinct(numbers: Floats) -> Floats:
    return np.unique(numbers[np.abs(numbers) < _BEYOND_ANY_DATA])


def _lie_apart(values: Floats, cuts: Floats) -> bool:
    """Whether the bulk of one is larger than all of the other, or a wide gap lies between."""
    # The splits on a skewed column can all be small, but then they have values between them.
    if len(np.unique(np.searchsorted(cuts, values))) - 1 >= len(cuts) / 2:
        return False
    for one, other in ((values, cuts), (cuts, values)):
        bulk = np.quantile(np.abs(one), 0.25, method="lower")
        if bulk > _SIZE_RATIO * np.quantile(np.abs(other), 0.98, method="higher"):
            return True
    gap = max(cuts[0] - values[-1], values[0] - cuts[-1])
    return bool(gap > values[-1] - values[0])


def warn_of_hidden_gaps(matched: MatchedModel) -> None:
    """Warn of numbers in the reference that may have been missing values in training."""
    model, features = matched.model, list(_plain_numbers(matched))
    codes: dict[float, list[str]] = {}
    for feature in features:
        for code in _missing_codes(feature, model.may_hide_missing):
            codes.setdefault(code, []).append(feature.name)
    names = _trained_without_zeros(features) if model.library == "XGBoost" else []
    code = max(codes, key=lambda code: len(codes[code]), default=0.0)
    if len(codes.get(code, ())) > len(names):  # either would explain the gaps in training
        warn(
            f"The reference holds {code:.15g} in {listing(codes[code])}, which is read as a "
            "number. The model may have been trained with it as a missing value, and does not "
            f"record that. If so, give --missing {code:.15g} or ModelOptions(missing={code:.15g}). "
            "To silence this, give nan."
        )
    elif names:
        warn(
            "The XGBoost model looks trained on a sparse matrix, whose zeros are missing values "
            f"to it: it never splits 0 from other values of {listing(names)}. Zeros are read as "
            "numbers. If it is used on sparse rows, give --missing 0 or ModelOptions(missing=0). "
            "To silence this, give nan."
        )


def _plain_numbers(matched: MatchedModel) -> Iterator[_Numbers]:
    trees = matched.model.sums.trees
    splits = np.flatnonzero(~np.isnan(trees.threshold))
    for feature, nodes in pd.Series(splits).groupby(trees.column[splits]):
        chain = matched.chains[feature]
        name, cells = matched.names[chain.column], matched.cells[chain.column]
        if name and chain.source is None and _holds_numbers(cells) and _keeps_numbers(chain):
            yield _Numbers(
                name,
                chain(cells.to_numpy(float, na_value=math.nan)),
                trees.threshold[nodes],
                trees.missing_left[nodes],
                feature in matched.model.trained_with_gaps,
            )


def _keeps_numbers(chain: Chain) -> bool:
    return all(step.is_identity or isinstance(step, Blank) for step in chain.steps)


def _missing_codes(feature: _Numbers, may_hide_missing: bool) -> Iterator[float]:
    """The column's ends, where one looks like a code and the model would score a gap otherwise."""
    values = feature.values
    if not (feature.was_trained_with_gaps or may_hide_missing):
        return
    lacks_gaps = feature.was_trained_with_gaps and not np.isnan(values).any()
    values = values[np.isfinite(values)]
    for code in (float(values.min()), float(values.max())) if len(values) else ():
        is_nines = _NINES.fullmatch(f"{code:.15g}") is not None
        is_suspect = lacks_gaps or (may_hide_missing and is_nines)
        if not is_suspect or ((code <= feature.cuts) == feature.missing_left).all():
            continue
        others = values[values != code]
        if not len(others):
            continue
        nearest = float(np.clip(code, others.min(), others.max()))
        if is_nines and nearest / code < 0.5:
            # Without gaps in training, a split beside the code shows that it was a number.
            if feature.was_trained_with_gaps or (
                code < 0 and not (feature.cuts < np.quantile(others, 0.01)).any()
            ):
                yield code
        elif lacks_gaps and code.is_integer() and len(others) < len(values) - 1:
            is_lone_negative = code < 0 <= others.min() or code == -9
            if is_lone_negative or abs(code) > 10 * max(np.abs(others).max(), 1):
                yield code


def _trained_without_zeros(features: Sequence[_Numbers]) -> list[str]:
    """Columns with many zeros and no gaps, if training seems to have seen gaps and no zeros."""
    names = []
    for name, values, cuts, missing_left, was_trained_with_gaps in features:
        values = values[:: len(values) // _ROWS_SAMPLED + 1]
        n_zeros, positive = np.count_nonzero(values == 0), values[values > 0]
        if n_zeros < max(5, len(values) / 20) or not len(positive):
            continue
        splits_off_zero = ((cuts >= 0) & (cuts < positive.min())).any()
        if splits_off_zero and positive.min() == 1 and not (values < 0).any():
            return []
        # No split of a column of zeros and ones can lie outside them, unless it takes gaps.
        takes_gaps = was_trained_with_gaps or (
            np.isin(values, (0, 1)).all() and ((cuts < 0) | ((cuts > 2) & (cuts < 2.001))).all()
        )
        differs = ((cuts >= 0) != missing_left).any()
        if takes_gaps and differs and not splits_off_zero and not np.isnan(values).any():
            names.append(name)
    return names
