"""From a user's table and groups to an audit."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any

import pandas as pd

from treecourse.actions.contradictions import check_chunk, check_derived, warn_of_contradictions
from treecourse.actions.empty_columns import check_filled
from treecourse.actions.space import ActionSpace
from treecourse.actions.unaffordable import warn_of_unaffordable
from treecourse.advice.advisor import Advisor
from treecourse.advice.refitting import exact_on_rows
from treecourse.audit.findings import RowAuditor, per_person
from treecourse.audit.group_columns import aligned, column_names_in, group_columns, named_columns
from treecourse.audit.groups import Census, decide_groups, take_census
from treecourse.audit.scope import Scope
from treecourse.audit.tally import AuditTally
from treecourse.errors import DataError, OptionError, no_rows
from treecourse.results.audit import Audit
from treecourse.runs import dask_tasks
from treecourse.runs.audit_pack import Pack, PackOptions, packing
from treecourse.runs.progress import Advance, progress_bar
from treecourse.search.engine import thread_count

Bands = Mapping[str, Sequence[float]] | None
_Partition = tuple[pd.DataFrame, pd.DataFrame]  # rows, and their groups

_ROWS_AT_A_TIME = 50_000
_PARTITIONS_AT_A_TIME = 16


def run_audit(
    advisors: tuple[Advisor, ...],
    scope: Scope,
    table: Any,
    groups: Any,
    bands: Bands,
    cross: bool,
    n_jobs: int | None,
    progress: bool,
    asked: PackOptions,
) -> Audit:
    thread_count(n_jobs)
    if asked.folder is not None and not dask_tasks.is_dask(table):  # it is written only once
        advisors = tuple(exact_on_rows(one, [table]) for one in advisors)
    with packing(asked, advisors[0], table) as pack:
        how: dict[str, Any] = {"bands": bands, "cross": cross, "n_jobs": n_jobs}
        prepare = partial(auditor_for, advisors, scope, pack, **how)
        if dask_tasks.is_dask(table):
            return _audit_partitions(prepare, pack, table, groups)
        return _audit_frame(prepare, pack, advisors, table, groups, progress)


def _audit_frame(
    prepare: Any, pack: Pack, advisors: tuple[Advisor, ...], table: Any, groups: Any, progress: bool
) -> Audit:
    rows = advisors[0].space.schema.frame(table)
    if not len(rows):
        raise no_rows("the table")
    columns = group_columns(rows, groups, isinstance(table, pd.DataFrame))
    _check_rows(advisors[0].space, rows)
    auditor, people = prepare([take_census(columns)]), list[pd.DataFrame]()
    with progress_bar(len(rows) * len(advisors), progress) as advance:
        findings = _findings(auditor, rows, columns, 0, advance)
        tally = add_up(auditor, pack.saving(auditor, findings), people.extend)
    return pack.finish(tally, auditor, pd.concat(people).set_axis(rows.index))


def add_up(
    auditor: RowAuditor,
    chunks: Iterable[pd.DataFrame],
    take_people: Callable[[Iterator[pd.DataFrame]], object] | None = None,
) -> AuditTally:
    """Tally the findings chunk by chunk, be they from memory, a Dask partition or a checkpoint.

    `take_people` gets each chunk's outcomes per person as it passes, and must read them all.
    """
    tally = AuditTally(auditor.scope, len(auditor.advisors))

    def people() -> Iterator[pd.DataFrame]:
        for findings in chunks:
            tally.add(findings)
            if take_people is not None:
                yield per_person(findings, auditor.groups)

    (take_people or list)(people())
    return tally


def auditor_for(
    advisors: tuple[Advisor, ...],
    scope: Scope,
    pack: Pack,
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
    groups = decide_groups(whole, bands, special, cross)
    return RowAuditor(advisors, scope, groups, n_jobs, keeps_plans=pack.folder is not None)


def _findings(
    auditor: RowAuditor,
    rows: pd.DataFrame,
    groups: pd.DataFrame,
    first: int,
    advance: Advance | None = None,
) -> Iterator[pd.DataFrame]:
    for start in range(0, len(rows), _ROWS_AT_A_TIME):
        part = slice(start, start + _ROWS_AT_A_TIME)
        yield auditor(rows.iloc[part], groups.iloc[part], first + start, advance)


def _check_rows(space: ActionSpace, rows: pd.DataFrame) -> None:
    values, errors = space.schema.encode(rows)
    check_derived(space, values, errors)
    check_filled(space, values, errors)


def _grouped_partitions(table: Any, groups: Any) -> list[Any]:
    """One task for each partition, which gives its rows together with their groups."""
    import dask

    if (names := column_names_in(groups, table, None)) is not None:
        named_columns(table._meta, names)
        return [dask.delayed(_with_groups)(part, names) for part in table.to_delayed()]
    if dask_tasks.is_dask(groups):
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


def _with_groups(rows: pd.DataFrame, groups: pd.DataFrame | list[Any]) -> _Partition:
    are_names = isinstance(groups, list)
    return rows, named_columns(rows, groups) if are_names else aligned(groups, rows.index)


def _audit_partitions(prepare: Any, pack: Pack, table: Any, groups: Any) -> Audit:
    import dask

    parts = _grouped_partitions(table, groups)
    dask_tasks.check_active_cluster()
    counts, censuses = zip(*dask.compute(*map(dask.delayed(_survey), parts)), strict=True)
    *firsts, n_rows = accumulate(counts, initial=0)
    if not n_rows:
        raise no_rows("the table")
    auditor = prepare(censuses)
    if (space := auditor.advisors[0].space).derived:
        check = partial(dask_tasks.call_later, dask_tasks.ship(partial(check_chunk, space)))
        warn_of_contradictions(dask.compute(*(check(part[0]) for part in parts)))
    work = _tally if pack.folder is None else _listed_findings
    shipped = dask_tasks.ship(partial(work, replace(auditor, n_jobs=1)))
    tasks = list(map(partial(dask_tasks.call_later, shipped), parts, firsts, counts))
    if pack.folder is None:
        return pack.finish(dask_tasks.fold(tasks, _merged), auditor)
    # The outcomes are written here, in order, so only a few partitions' are fetched at a time.
    starts = range(0, len(tasks), _PARTITIONS_AT_A_TIME)
    batches = (dask.compute(*tasks[start : start + _PARTITIONS_AT_A_TIME]) for start in starts)
    findings = (frame for batch in batches for frames in batch for frame in frames)
    return pack.finish(add_up(auditor, pack.saving(auditor, findings)), auditor)


def _survey(partition: _Partition) -> tuple[int, list[Census]]:
    rows, groups = partition
    return len(rows), take_census(groups)


def _tally(auditor: RowAuditor, partition: _Partition, first: int, count: int) -> AuditTally:
    return add_up(auditor, _partition_findings(auditor, partition, first, count))


def _listed_findings(*arguments: Any) -> list[pd.DataFrame]:
    return list(_partition_findings(*arguments))


def _partition_findings(
    auditor: RowAuditor, partition: _Partition, first: int, count: int
) -> Iterator[pd.DataFrame]:
    rows, groups = partition
    if len(rows) != count:
        raise DataError(
            f"A partition of the Dask frame had {count:,} rows, and {len(rows):,} when it was read "
            "again. Call persist() on a frame that can change."
        )
    return _findings(auditor, rows, groups, first)


def _merged(*tallies: AuditTally) -> AuditTally:
    whole = AuditTally(tallies[0].scope, len(tallies[0].models))  # Dask may use its inputs again
    for tally in tallies:
        whole.merge(tally)
    return whole
