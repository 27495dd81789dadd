"""From a user's table and groups to an audit."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd

from treecourse.actions.contradictions import check_chunk, check_derived, warn_of_contradictions
from treecourse.actions.empty_columns import check_filled
from treecourse.actions.space import ActionSpace
from treecourse.actions.unaffordable import warn_of_unaffordable
from treecourse.advice.advisor import Advisor
from treecourse.audit.assembling import assemble
from treecourse.audit.findings import RowAuditor, per_person
from treecourse.audit.groups import Census, decide_groups, take_census
from treecourse.audit.scope import Scope
from treecourse.audit.tally import AuditTally
from treecourse.errors import DataError, OptionError
from treecourse.results.audit import Audit
from treecourse.runs import dask_tasks as distributed
from treecourse.runs.cluster_releases import check_active_cluster
from treecourse.runs.progress import progress_bar
from treecourse.search.engine import thread_count
from treecourse.tables.frames import in_pandas, named_frame
from treecourse.tables.names import locate_columns, match_name

Bands = Mapping[str, Sequence[float]] | None
_Partition = tuple[pd.DataFrame, pd.DataFrame]  # rows, and their groups

_ROWS_AT_A_TIME = 50_000


def run_audit(
    advisors: tuple[Advisor, ...],
    scope: Scope,
    table: Any,
    groups: Any,
    bands: Bands,
    cross: bool,
    n_jobs: int | None,
    progress: bool,
) -> Audit:
    thread_count(n_jobs)
    prepare = partial(auditor_for, advisors, scope, bands=bands, cross=cross, n_jobs=n_jobs)
    if distributed.is_dask(table):
        return _audit_partitions(prepare, table, groups)
    rows = advisors[0].space.schema.frame(table)
    if not len(rows):
        raise no_rows("the table")
    columns = _group_columns(rows, _pandas_groups(groups), isinstance(table, pd.DataFrame))
    _check_rows(advisors[0].space, rows)
    auditor, tally, people = prepare([take_census(columns)]), AuditTally(scope, len(advisors)), []
    with progress_bar(len(rows) * len(advisors), progress) as advance:
        for first in range(0, len(rows), _ROWS_AT_A_TIME):
            part = slice(first, first + _ROWS_AT_A_TIME)
            findings = auditor(rows.iloc[part], columns.iloc[part], first, advance)
            tally.add(findings)
            people.append(per_person(findings, auditor.groups))
    return Audit(assemble(tally, auditor), pd.concat(people).set_axis(rows.index))


def auditor_for(
    advisors: tuple[Advisor, ...],
    scope: Scope,
    censuses: Iterable[list[Census]],
    *,
    bands: Bands,
    cross: bool,
    n_jobs: int | None,
) -> RowAuditor:
    """`censuses` has one entry per chunk of the group columns."""
    for advisor in advisors:
        warn_of_unaffordable(advisor.space, scope.options.cost, scope.options.budget)
    whole: list[Census] = []
    for chunk in censuses:
        for own, more in zip(whole, chunk, strict=False):
            own.merge(more)
        whole = whole or chunk
    features = advisors[0].space.features
    special = {one.name: one.special.tolist() for one in features if not one.column.is_text}
    return RowAuditor(advisors, scope, decide_groups(whole, bands, special, cross), n_jobs)


def named_columns(table: Any, names: Sequence[Any], what: str = "the table") -> Any:
    """Of a pandas frame, also the named levels of its index."""
    if isinstance(table, pd.DataFrame):
        levels = [n for n in table.index.names if isinstance(n, str) and n not in table.columns]
        if wanted := [level for level in levels if level in names]:
            table = table.assign(**{n: table.index.get_level_values(n) for n in wanted})
    places = locate_columns([str(name) for name in names], list(table.columns), what)
    return table.iloc[:, places]


def no_rows(what: str) -> DataError:
    return DataError(f"There are no applicants in {what}.")


def _names_in(groups: Any, table: Any, n_rows: int | None) -> list[Any] | None:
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


def _check_rows(space: ActionSpace, rows: pd.DataFrame) -> None:
    values, errors = space.schema.encode(rows)
    check_derived(space, values, errors)
    check_filled(space, values, errors)


def _pandas_groups(groups: Any) -> Any:
    if isinstance(groups, list | tuple):  # of columns, not of rows
        return list(map(in_pandas, groups))
    groups = in_pandas(groups)
    if isinstance(groups, pd.Series):  # one column, whose cells are not searched for records
        return groups
    return groups if (frame := named_frame(groups)) is None else frame


def _group_columns(rows: pd.DataFrame, groups: Any, has_labels: bool) -> pd.DataFrame:
    if (names := _names_in(groups, rows, len(rows))) is not None:
        return named_columns(rows, names)
    if isinstance(groups, list | tuple) and any(isinstance(one, pd.Series) for one in groups):
        parts = [_group_columns(rows, one, has_labels) for one in groups]
        return pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
    if isinstance(groups, pd.Series):
        groups = groups.to_frame("group" if groups.name in (None, "") else groups.name)
    if isinstance(groups, pd.DataFrame):
        return _aligned(groups if has_labels else groups.reset_index(drop=True), rows.index)
    if np.ndim(groups) != 1:
        raise OptionError(
            f"groups takes column names, a Series or a frame, not a {type(groups).__name__}."
        )
    return _aligned(pd.DataFrame({"group": groups}), pd.RangeIndex(len(rows)))


def _aligned(groups: pd.DataFrame, index: pd.Index) -> pd.DataFrame:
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


def _grouped_partitions(table: Any, groups: Any) -> list[Any]:
    """One task for each partition, which gives its rows together with their groups."""
    import dask

    if (names := _names_in(groups, table, None)) is not None:
        named_columns(table._meta, names)
        return [dask.delayed(_with_named_groups)(part, names) for part in table.to_delayed()]
    if distributed.is_dask(groups):
        if groups.ndim == 1:
            groups = groups.to_frame("group" if groups.name is None else groups.name)
        # The optimiser would merge and filter the partitions of each frame in its own way.
        parts, columns = (one.to_delayed(optimize_graph=False) for one in (table, groups))
        if len(parts) == len(columns):
            return list(map(dask.delayed(_with_groups), parts, columns))
    raise OptionError(
        "With a Dask frame, groups takes column names, or a Dask Series or frame with the "
        "same partitions."
    )


def _with_named_groups(rows: pd.DataFrame, names: list[Any]) -> _Partition:
    return rows, named_columns(rows, names)


def _with_groups(rows: pd.DataFrame, groups: pd.DataFrame) -> _Partition:
    return rows, _aligned(groups, rows.index)


def _audit_partitions(prepare: Any, table: Any, groups: Any) -> Audit:
    import dask

    parts = _grouped_partitions(table, groups)
    check_active_cluster()
    counts, censuses = zip(*dask.compute(*map(dask.delayed(_survey), parts)), strict=True)
    *firsts, n_rows = accumulate(counts, initial=0)
    if not n_rows:
        raise no_rows("the table")
    auditor = prepare(censuses)
    if (space := auditor.advisors[0].space).derived:
        check = partial(distributed.call_later, distributed.ship(partial(check_chunk, space)))
        warn_of_contradictions(dask.compute(*(check(part[0]) for part in parts)))
    shipped = distributed.ship(partial(_tally, replace(auditor, n_jobs=1)))
    tallies = map(partial(distributed.call_later, shipped), parts, firsts, counts)
    return Audit(assemble(distributed.fold(list(tallies), _merged), auditor))


def _survey(partition: _Partition) -> tuple[int, list[Census]]:
    rows, groups = partition
    return len(rows), take_census(groups)


def _tally(auditor: RowAuditor, partition: _Partition, first: int, count: int) -> AuditTally:
    rows, groups = partition
    if len(rows) != count:
        raise DataError(
            f"A partition of the Dask frame had {count:,} rows, and {len(rows):,} when it was read "
            "again. Call persist() on a frame that can change."
        )
    tally = AuditTally(auditor.scope, len(auditor.advisors))
    for start in range(0, len(rows), _ROWS_AT_A_TIME):
        part = slice(start, start + _ROWS_AT_A_TIME)
        tally.add(auditor(rows.iloc[part], groups.iloc[part], first + start))
    return tally


def _merged(*tallies: AuditTally) -> AuditTally:
    whole = AuditTally(tallies[0].scope, len(tallies[0].models))  # Dask may use its inputs again
    for tally in tallies:
        whole.merge(tally)
    return whole
