"""From the `groups` that a user gives to columns that line up with the applicants."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from treecourse.errors import DataError, OptionError
from treecourse.tables.frames import in_pandas, named_frame
from treecourse.tables.names import locate_columns, match_name


def group_columns(rows: pd.DataFrame, groups: Any, has_labels: bool) -> pd.DataFrame:
    """`has_labels` says whether the index of `rows` is the user's own."""
    if isinstance(groups, list | tuple):  # of columns, not of rows
        return _group_columns(rows, list(map(in_pandas, groups)), has_labels)
    groups = in_pandas(groups)
    # A Series is one column, whose cells are not searched for records.
    frame = None if isinstance(groups, pd.Series) else named_frame(groups)
    return _group_columns(rows, groups if frame is None else frame, has_labels)


def named_columns(table: Any, names: Sequence[Any], what: str = "the table") -> Any:
    """Of a pandas frame, also the named levels of its index."""
    if isinstance(table, pd.DataFrame):
        levels = [n for n in table.index.names if isinstance(n, str) and n not in table.columns]
        if wanted := [level for level in levels if level in names]:
            table = table.assign(**{n: table.index.get_level_values(n) for n in wanted})
    places = locate_columns([str(name) for name in names], list(table.columns), what)
    return table.iloc[:, places]


def column_names_in(groups: Any, table: Any, n_rows: int | None) -> list[Any] | None:
    """The column names, if that is what `groups` gives. A list may also hold a value per row."""
    if groups is None or isinstance(groups, str | int):
        return [] if groups is None else [groups]
    if not isinstance(groups, list | tuple | pd.Index):
        return None
    if any(isinstance(one, pd.Series) for one in groups):
        return None
    if len(groups) == n_rows and any(match_name(one, table.columns) is None for one in groups):
        return None
    return list(groups)


def _group_columns(rows: pd.DataFrame, groups: Any, has_labels: bool) -> pd.DataFrame:
    if (names := column_names_in(groups, rows, len(rows))) is not None:
        return named_columns(rows, names)
    if isinstance(groups, list | tuple) and any(isinstance(one, pd.Series) for one in groups):
        parts = [_group_columns(rows, one, has_labels) for one in groups]
        return pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
    if isinstance(groups, pd.Series):
        groups = groups.to_frame("group" if groups.name in (None, "") else groups.name)
    if isinstance(groups, pd.DataFrame):
        return aligned(groups if has_labels else groups.reset_index(drop=True), rows.index)
    if np.ndim(groups) != 1:
        raise OptionError(
            f"groups takes column names, a Series or a frame, not a {type(groups).__name__}."
        )
    return aligned(pd.DataFrame({"group": groups}), pd.RangeIndex(len(rows)))


def aligned(groups: pd.DataFrame, index: pd.Index) -> pd.DataFrame:
    """By label where the groups have the table's labels, and by position where they have none."""
    if groups.index.equals(index):
        return groups
    has_no_labels = groups.index.equals(pd.RangeIndex(len(groups)))
    is_counted = has_no_labels and index.equals(pd.RangeIndex(len(index)))
    is_comparable = groups.index.is_unique and groups.index.nlevels == index.nlevels
    if not is_counted and is_comparable and index.isin(groups.index).all():
        return groups.loc[index]
    if len(groups) != len(index):
        raise DataError(f"There are {len(index):,} applicants, but groups for {len(groups):,}.")
    if not has_no_labels:
        raise DataError(
            "The groups are indexed otherwise than the applicants. Give them the same index, or "
            "reset theirs to match by position."
        )
    return groups
