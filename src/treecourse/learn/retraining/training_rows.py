"""From the user's table to the columns and codes that a model was trained on."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from treecourse.errors import DataError, ModelError
from treecourse.models.loading import feature_names, import_models
from treecourse.models.options import ModelOptions
from treecourse.models.pipelines.saved_steps import after_saved_steps
from treecourse.notes import muted
from treecourse.tables.cells import Unreadable
from treecourse.tables.names import find_columns, listing, match_name


def as_trained_on(model: Any, table: pd.DataFrame, is_named: bool, options: ModelOptions) -> Any:
    """An explainer reads the replicas through the same `options`, so they must apply here too."""
    rows: Any = _own_columns(model, table, options) if is_named else table
    for cell in rows.select_dtypes(exclude=["number", "bool"]).to_numpy().flat:
        if isinstance(cell, Unreadable):
            raise DataError(cell.reason)
    for name, labels in (options.categories or {}).items():
        if (column := match_name(name, rows.columns)) is not None:
            rows = rows.copy(deep=False)
            rows[column] = _codes(rows[column], labels)
    if options.steps:
        [bare] = import_models(model, replace(options, steps=None))
        rows = after_saved_steps(bare, options, rows if is_named else rows.to_numpy())
    if options.missing is not None and not isinstance(model, Pipeline):
        rows = (
            rows if hasattr(rows, "tocsr") else pd.DataFrame(rows).replace(options.missing, np.nan)
        )
    return rows.to_numpy() if isinstance(rows, pd.DataFrame) and not is_named else rows


def _codes(cells: pd.Series, labels: Any) -> pd.Series:
    if cells.dtype.kind in "fiu" and all(isinstance(label, str) for label in labels):
        return cells  # these are the codes
    codes = cells.astype(object).map({label: code for code, label in enumerate(labels)})
    if len(unknown := cells[codes.isna() & cells.notna()]):
        raise DataError(f"The categories of {cells.name!r} lack {unknown.iloc[0]!r:.60}.")
    return codes


def _own_columns(model: Any, table: pd.DataFrame, options: ModelOptions) -> pd.DataFrame:
    """Those that a fitted model was trained on, so that an id or the target is left out."""
    names = None if options.steps else getattr(model, "feature_names_in_", None)
    is_lightgbm = "lightgbm" in type(model).__module__ and not options.steps
    if names is None:
        try:
            with muted():
                names = feature_names(model, options)
        except ModelError:  # it is not fitted
            return table
    if names is None or names[0] == "Column_0":  # LightGBM's name for a nameless column
        return table
    names, labels = list(names), table.columns.tolist()
    if is_lightgbm:  # it saves spaces as underscores
        labels = [str(label).replace(" ", "_") for label in labels]
    places = find_columns(names, labels, "X")
    if missing := [name for name, place in zip(names, places, strict=True) if place is None]:
        raise DataError(f"X lacks {listing(missing)}, which the model was trained on.")
    return table.iloc[:, places].set_axis(names, axis=1)
