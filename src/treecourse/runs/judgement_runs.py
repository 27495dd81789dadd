"""From users' tables to a judgement of another tool's advice."""

from typing import Any

import numpy as np
import pandas as pd

from treecourse.actions.contradictions import check_derived
from treecourse.actions.empty_columns import check_filled
from treecourse.advice.advisor import Advisor
from treecourse.advice.options import SearchOptions
from treecourse.arrays import Longs
from treecourse.audit.group_columns import named_columns
from treecourse.audit.judging import JudgedTable, judge
from treecourse.errors import DataError
from treecourse.results.judgement import Judgement
from treecourse.runs.dask_tasks import is_dask
from treecourse.tables.names import find_columns, quoted


def run_judge(
    advisor: Advisor,
    table: Any,
    edited: Any,
    on: str | None,
    options: SearchOptions,
    n_jobs: int | None,
) -> Judgement:
    table, edited = (one.compute() if is_dask(one) else one for one in (table, edited))
    people, edits = _side(advisor, table, "the applicants"), _advice(advisor, edited)
    if not len(people.values):
        raise DataError("There are no applicants to judge advice for.")
    check_derived(advisor.space, people.values, people.errors)
    check_filled(advisor.space, people.values, people.errors)
    if on is not None:
        keys = _keys(people, on, "the applicants"), _keys(edits, on, "the edited rows")
        owners = _owners(*keys, on)
    elif isinstance(table, pd.DataFrame) and _has_labels(edited, table):
        owners = _owners(table.index, edited.index, "index label")
    elif len(edits.values) in (0, len(people.values)):
        owners = np.arange(len(edits.values))
    else:
        raise DataError(
            f"There are {len(people.values):,} applicants and {len(edits.values):,} edited rows. "
            "Name a column that says whose each row is (on=, or --id)."
        )
    return Judgement(*judge(advisor, people, edits, owners, options, n_jobs))


def _side(advisor: Advisor, table: Any, what: str) -> JudgedTable:
    given = advisor.space.schema.frame(table, what)
    return JudgedTable(given, *advisor.space.schema.encode(given, what))


def _advice(advisor: Advisor, edited: Any) -> JudgedTable:
    """None, or a row of gaps, is no advice: not an error, even for a model that takes no gaps."""
    names = advisor.space.schema.names
    if isinstance(edited, list) and any(row is None for row in edited):
        edited = [dict.fromkeys(names) if row is None else row for row in edited]
    side = _side(advisor, edited, "the edited rows")
    places = find_columns(names, side.given.columns.tolist(), "the edited rows")
    read = side.given.iloc[:, [place for place in places if place is not None]]
    is_empty = read.isna().to_numpy().all(axis=1) & bool(read.shape[1])
    values = np.where(is_empty[:, None], np.nan, side.values)
    return JudgedTable(
        side.given, values, {r: why for r, why in side.errors.items() if not is_empty[r]}
    )


def _has_labels(edited: Any, table: pd.DataFrame) -> bool:
    """Whether the edited rows carry the applicants' labels, and are not merely counted from 0."""
    if not isinstance(edited, pd.DataFrame) or edited.index.equals(table.index):
        return False
    if not edited.index.equals(pd.RangeIndex(len(edited))):
        return True
    if len(edited) == len(table) and edited.index.isin(table.index).all():
        raise DataError(
            "The edited rows could be matched to the applicants by index or by position, and the "
            "two differ. Give both tables the same index, or name a column with on=."
        )
    return False


def _keys(side: JudgedTable, name: str, what: str) -> pd.Index:
    keys = named_columns(side.given, [name], what).iloc[:, 0]
    if keys.isna().any():
        raise DataError(f"Row {int(keys.isna().argmax()) + 1} of {what} has no {name}.")
    return pd.Index([key.strip() if isinstance(key, str) else key for key in keys])


def _owners(people: pd.Index, edits: pd.Index, name: str) -> Longs:
    if not people.is_unique:
        twice = people[people.duplicated()][0]
        raise DataError(f"More than one applicant has the {name} {quoted(twice)}.")
    owners = people.get_indexer(edits)
    if (owners < 0).any():
        row = int(owners.argmin())
        raise DataError(
            f"Edited row {row + 1} has the {name} {quoted(edits[row])}, which no applicant has."
        )
    return owners
