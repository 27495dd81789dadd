"""Reading the table that a model is trained on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from treecourse.actions.drafting.profiles import profile_columns
from treecourse.errors import DataError
from treecourse.files import FilePath
from treecourse.learn import inputs
from treecourse.notes import warn
from treecourse.tables.names import fold, locate_columns
from treecourse.tables.reading.formats import display_name
from treecourse.tables.reading.opening import read_table
from treecourse.tables.schema import Schema


def read_training_table(
    path: FilePath,
    target: str,
    desired: str | None,
    id_column: str | None = None,
    dropped: Sequence[str] = (),
    **hints: Any,
) -> tuple[pd.DataFrame, np.ndarray]:
    """The features and the labels, checked while rows still have their places in the file."""
    name, unread = display_name(path), [*dropped] if id_column is None else [*dropped, id_column]
    table = read_table(path, needed=[target], text=unread, **hints)
    if not len(table):
        raise DataError(f"{name} has no rows below its header.")
    places = locate_columns([target, *unread], table.columns.tolist(), name)
    for place in set(range(table.shape[1])) - set(places[1:]):
        table.isetitem(place, _spelt_one_way(table.iloc[:, place]))
    X = table.iloc[:, [place for place in range(table.shape[1]) if place not in places]]
    if id_column is None:
        for profile in profile_columns(X):
            if profile.left_out == "looks like an id":
                warn(f"{profile.name!r} looks like an id, and is left out. See --id.")
                X = X.drop(columns=profile.name)
    labels = inputs.read_labels(table.iloc[:, places[0]], len(table))
    training = inputs.read_training(X, labels, None, "0" if desired is None else desired)
    inputs.encode(Schema(training.columns), training.frame, "the table")
    if desired is None:
        warn("class 0 is taken to mean accepted. To say so or otherwise, give --desired.")
    return X, labels


def _spelt_one_way(cells: pd.Series) -> pd.Series:
    """Labels that differ only in letter case or spaces are one level, in its commonest spelling."""
    if cells.dtype.kind != "O":
        return cells
    commonest: dict[str, str] = {}
    try:
        labels = [label for label in cells.value_counts().index if isinstance(label, str)]
    except (TypeError, NotImplementedError):  # nested values, which are refused by name later
        return cells
    spelling = {label: commonest.setdefault(fold(label), label) for label in labels}
    if len(commonest) == len(spelling):
        return cells
    return cells.astype(object).map(lambda cell: spelling.get(cell, cell))
