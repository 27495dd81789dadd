"""Checking what `fit` and `predict` are given, for every kind of estimator."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from treecourse.actions.binding import bind
from treecourse.actions.file import as_actions
from treecourse.actions.smoothing import with_smoothed_percentiles
from treecourse.actions.space import ActionSpace
from treecourse.arrays import Bools, Floats, floats
from treecourse.columns import Column
from treecourse.errors import ActionsError, DataError, ModelError, OptionError, TreecourseError
from treecourse.learn.growing import SEEDS
from treecourse.pickles import VersionedPickle
from treecourse.tables.cells import Unreadable, meaning
from treecourse.tables.frames import named_frame
from treecourse.tables.names import listing
from treecourse.tables.schema import Schema, describe_column

PERCENTILES = ("empirical", "smoothed")


@dataclass(frozen=True, eq=False)
class Training:
    """A checked training table."""

    frame: pd.DataFrame  # under the columns' names
    has_names: bool  # whether those are the user's own
    columns: tuple[Column, ...]
    classes: np.ndarray  # the two labels, sorted
    desired_place: int  # in `classes`
    desired: Bools  # [rows]
    weight: Floats  # [rows]

    def describe(self, estimator: Any) -> None:
        """Give an estimator the fitted attributes that scikit-learn looks for."""
        estimator.classes_, estimator.n_features_in_ = self.classes, len(self.columns)
        estimator.desired_ = self.classes[self.desired_place]
        if self.has_names:
            estimator.feature_names_in_ = np.array(self.frame.columns, object)
        else:
            vars(estimator).pop("feature_names_in_", None)


class NotFitted(ModelError, NotFittedError):
    """Ours and scikit-learn's."""


class BinaryClassifier(VersionedPickle, ClassifierMixin, BaseEstimator):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def check_fitted(estimator: Any) -> None:
    if not hasattr(estimator, "classes_"):
        raise NotFitted(f"This {type(estimator).__name__} is not fitted yet. Call fit first.")


def read_training(X: Any, y: Any, sample_weight: Any, desired: object) -> Training:
    frame, has_names = named(as_table(X))
    labels = read_labels(y, len(frame))
    with _as_data_error():
        check_classification_targets(labels)
    classes = np.unique(labels)
    if len(classes) > 2:
        raise DataError(
            f"Only binary classification is supported. The target has {len(classes):,} classes: "
            f"{listing(classes.tolist())}. Group them into the desired one and the rest."
        )
    if len(classes) < 2:
        raise DataError(f"The target has only one class, {listing(classes.tolist())}.")
    place = place_of_class(desired, classes)
    columns = tuple(describe_column(name, cells) for name, cells in frame.items())
    weight = read_weights(sample_weight, len(frame))
    return Training(frame, has_names, columns, classes, place, labels == classes[place], weight)


def as_table(X: Any) -> pd.DataFrame:
    """Any table as a frame that is not empty. An array's columns are numbered."""
    if isinstance(X, str | os.PathLike):
        raise DataError(f"Give a table, not a path: tc.read_table({os.fspath(X)!r}) reads one.")
    frame = named_frame(X)
    X = pd.DataFrame(_as_array(X)) if frame is None else frame
    if not X.size:
        raise DataError(f"The table has {X.shape[0]} rows and {X.shape[1]} columns.")
    return X


def named(X: pd.DataFrame) -> tuple[pd.DataFrame, bool]:
    """The table with text for column names, and whether it came with names."""
    if X.columns.tolist() == list(range(X.shape[1])):
        return X.set_axis([f"x{place}" for place in X.columns], axis=1), False
    names = pd.Index([str(label) for label in X.columns], dtype=object)
    if names.has_duplicates:
        raise DataError(f"More than one column is named {listing(names[names.duplicated()])}.")
    for name, kind in zip(names, X.dtypes, strict=True):
        if kind.kind in "mM":
            raise DataError(f"Column {name!r} holds dates or times; turn it into a number.")
    return X.set_axis(names, axis=1), True


def read_rows(estimator: Any, schema: Schema, X: Any) -> Floats:
    """Encode rows for a fitted estimator: a frame by name, an array by position."""
    if (frame := named_frame(X, schema.names)) is not None:
        return encode(schema, frame, "X")
    X = _as_array(X)
    if X.shape[1] != len(schema):
        raise DataError(
            f"X has {X.shape[1]} features, but {type(estimator).__name__} is expecting "
            f"{len(schema)} features as input."
        )
    return encode(schema, X, "X")


def encode(schema: Schema, table: Any, what: str) -> Floats:
    values, errors = schema.encode(table, what)
    if errors:
        row = min(errors)
        raise DataError(f"Row {row + 1} of {what}: {errors[row]}")
    return values


def read_labels(y: Any, count: int) -> np.ndarray:
    if y is None:
        raise DataError("This requires y to be passed, but the target y is None.")
    with _as_data_error():
        labels = column_or_1d(y, warn=True)
    if len(labels) != count:
        raise DataError(f"The table has {count:,} rows, but there are {len(labels):,} labels.")
    if (missing := pd.isna(labels)).any():
        raise DataError(f"The target is missing (NaN) in row {missing.argmax() + 1}.")
    if labels.dtype == object:
        for label in labels:
            if isinstance(label, Unreadable):
                raise DataError(label.reason)
        if len({isinstance(label, str) for label in labels}) > 1:
            raise DataError("The target mixes text and numbers.")
        if count and not isinstance(labels[0], str):
            return np.array(labels.tolist())
    return labels


def place_of_class(desired: object, classes: Sequence[Any] | np.ndarray) -> int:
    labels = np.asarray(classes, object).tolist()
    if pd.api.types.is_list_like(desired):
        raise OptionError(f"desired must be one of the classes {listing(labels)}, not several.")
    for same in (lambda label: label == desired, lambda label: meaning(label) == meaning(desired)):
        if len(found := [place for place, label in enumerate(labels) if same(label)]) == 1:
            return found[0]
    raise OptionError(f"desired is {desired!r}, but the classes are {listing(labels)}.")


def action_space(
    actions: object, columns: Sequence[Column], reference: pd.DataFrame, percentiles: str
) -> ActionSpace:
    if percentiles not in PERCENTILES:
        raise OptionError(f"percentiles must be 'empirical' or 'smoothed', not {percentiles!r}.")
    declared = as_actions(actions)
    try:
        space = bind(declared, columns, reference)
    except ActionsError as error:
        names = [column.name for column in columns]
        if names[0] != "x0" or declared.spec.features.keys() <= set(names):
            raise
        hint = "An array's columns are called x0, x1 and so on; to use other names, give a frame."
        raise ActionsError(f"{error} {hint}") from None
    return with_smoothed_percentiles(space) if percentiles == "smoothed" else space


def seeds(random_state: Any, count: int) -> list[int]:
    try:
        return check_random_state(random_state).randint(1, SEEDS, count).tolist()
    except ValueError as error:
        raise OptionError(f"random_state: {error}.") from None


def _as_array(X: Any) -> np.ndarray:
    """A table without names, refused in the words that scikit-learn's own checks look for."""
    if isinstance(X, list | tuple) and any(isinstance(c, str) for c in np.array(X, object).flat):
        X = np.array(X, object)  # or NumPy would turn the numbers into text too
    with _as_data_error():
        return check_array(X, dtype=None, ensure_all_finite=False, input_name="X")


def read_weights(sample_weight: Any, count: int) -> Floats:
    if sample_weight is None:
        return np.ones(count)
    with _as_data_error():
        weight = np.asarray(sample_weight, np.float64)
    weight = floats(np.full(count, weight) if weight.ndim == 0 else weight)
    if weight.shape != (count,):
        raise DataError(f"sample_weight has shape {weight.shape}, for {count:,} rows.")
    if not (np.isfinite(weight) & (weight >= 0)).all():
        raise DataError("sample_weight must hold finite numbers, none of them negative.")
    if not weight.any():
        raise DataError("Every sample weight is zero.")
    return weight


@contextmanager
def _as_data_error() -> Iterator[None]:
    try:
        yield
    except TreecourseError:
        raise
    except (ValueError, TypeError) as error:
        raise DataError(str(error)) from None
