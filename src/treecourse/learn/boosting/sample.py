"""Real rows: which are trained on, which are held out, and the form that a booster reads."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treecourse.arrays import Bools, Floats
from treecourse.columns import Column
from treecourse.errors import DataError, OptionError
from treecourse.learn import inputs
from treecourse.models.raw_rows import RawRows
from treecourse.notes import warn
from treecourse.tables.names import listing
from treecourse.tables.schema import Schema, describe_column

_FEW_OF_A_CLASS = 20


class Sample(NamedTuple):
    rows: Floats  # encoded
    desired: Bools
    weight: Floats
    given: RawRows | None = None  # the same rows as the user gave them, unless some are made up

    def take(self, places: Any) -> "Sample":
        given = None if self.given is None else self.given.take(places)
        return Sample(self.rows[places], self.desired[places], self.weight[places], given)

    def plus(self, other: "Sample") -> "Sample":
        pairs: Any = zip(self[:3], other[:3], strict=True)
        rows, desired, weight = (np.concatenate(pair) for pair in pairs)
        if self.given is None or other.given is None:
            return Sample(rows, desired, weight)
        return Sample(rows, desired, weight, self.given.plus(other.given))


class RowSplit(NamedTuple):
    fitted_on: Sample
    held_out: Sample  # for early stopping and recalibration
    risk_test: Sample  # only for testing `max_risk`, which needs rows that shaped nothing


class Framer:
    """Turns encoded rows into frames with the training table's names and categories."""

    def __init__(self, frame: pd.DataFrame, columns: Sequence[Column]) -> None:
        self._names = frame.columns
        self._categories = {
            place: _category_type(frame.iloc[:, place].dtype, column)
            for place, column in enumerate(columns)
            if column.levels is not None
        }

    def __call__(self, schema: Schema, rows: Floats) -> pd.DataFrame:
        cells: dict[int, Any] = dict(enumerate(rows.T))
        for place, kind in self._categories.items():
            column = schema.columns[place]
            code_of = {level: code for code, level in enumerate(kind.categories.tolist())}
            codes = np.array([*(code_of.get(level, -1) for level in column.levels or ()), -1])
            found = pd.Index(column.codes).get_indexer(rows[:, place])
            cells[place] = pd.Categorical.from_codes(codes[found], dtype=kind)
        return pd.DataFrame(cells).set_axis(self._names, axis=1)


def with_categories(X: pd.DataFrame) -> pd.DataFrame:
    """Text as categories, so that a level which only held-out rows have is known in training."""
    frame, _ = inputs.named(X)
    schema = Schema([describe_column(name, cells) for name, cells in frame.items()])
    framed = Framer(X, schema.columns)(schema, inputs.encode(schema, frame, "the table"))
    X = X.copy(deep=False)
    for place, column in enumerate(schema.columns):
        if column.levels is not None:
            X.isetitem(place, framed.iloc[:, place].array)
    return X


def _category_type(given: Any, column: Column) -> pd.CategoricalDtype:
    levels = list(column.levels or ())
    if isinstance(given, pd.CategoricalDtype) and given.categories.tolist() == levels:
        return given
    return pd.CategoricalDtype(levels)


def read_sample(
    schema: Schema, X: Any, y: Any, weight: Any, classes: np.ndarray, place: int, what: str
) -> Sample:
    table = inputs.as_table(X)
    rows = inputs.encode(schema, table, what)
    labels = inputs.read_labels(y, len(rows))
    if unknown := set(labels.tolist()) - set(classes.tolist()):
        raise DataError(
            f"The labels of {what} hold {listing(sorted(unknown))}, but the classes are "
            f"{listing(classes.tolist())}."
        )
    weights = inputs.read_weights(weight, len(rows))
    return Sample(rows, labels == classes[place], weights, RawRows.of(schema.columns, table))


def only_pair(eval_set: Any) -> tuple[Any, Any]:
    """(X, y), also from the list of one pair that the libraries take."""
    if isinstance(eval_set, list) and len(eval_set) == 1:
        eval_set = eval_set[0]
    if not isinstance(eval_set, tuple) or len(eval_set) != 2:
        raise OptionError("eval_set must be one pair, (X, y), of rows that are not trained on.")
    return eval_set


def divide(
    sample: Sample, given: Sample | None, share: float, tests_risk: bool, rng: np.random.Generator
) -> RowSplit:
    """Hold out `share` of the rows unless some are `given`, and as many again to test the risk."""
    order = rng.permutation(np.flatnonzero(sample.weight > 0))
    count = round(share * len(order)) if tests_risk else 0
    risk_test, order = order[:count], order[count:]
    if given is None:
        is_held = np.zeros(len(order), bool)
        for outcome in (False, True):
            places = np.flatnonzero(sample.desired[order] == outcome)
            wanted = round(share * len(places) * (1 + count / len(order)))
            is_held[places[: max(wanted, 1)]] = True
        given, order = sample.take(order[is_held]), order[~is_held]
    parts = RowSplit(
        sample.take(np.sort(order)), given.take(given.weight > 0), sample.take(risk_test)
    )
    _check_sizes(parts)
    return parts


def _check_sizes(parts: RowSplit) -> None:
    fitted_on, held_out = (min(part.desired.sum(), (~part.desired).sum()) for part in parts[:2])
    if not fitted_on or not held_out:
        raise DataError(
            "Both classes must be among the rows to train on and among the held-out rows, and "
            "one class has too few rows for that."
        )
    if held_out < _FEW_OF_A_CLASS:
        warn(
            f"Only {held_out} held-out rows are of the rarer class, so the recalibration is rough. "
            "Give more rows, a larger validation_fraction or an eval_set."
        )
