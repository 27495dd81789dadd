"""Last time's plans as whole rows, and how many of them today's decision still accepts.

A table of plans is matched to its applicants by id, row number or index, and else by position.
"""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from treecourse.advice.advisor import Advisor
from treecourse.advice.refitting import exact_on_rows
from treecourse.audit.counts import OUTCOME_NAMES
from treecourse.audit.digests import row_digests, sum_text
from treecourse.audit.group_columns import named_columns
from treecourse.audit.record import Honoured
from treecourse.errors import DataError, OptionError
from treecourse.files import file_digest, read_text
from treecourse.notes import muted, warn
from treecourse.results.batch import STATUS_NAMES, Plans
from treecourse.results.plan_table import FORMAT_VERSION, OWN_COLUMN
from treecourse.runs.dask_tasks import is_dask
from treecourse.tables.frames import as_frame
from treecourse.tables.names import listing, loose, match_name, tidy
from treecourse.tables.reading.opening import open_table
from treecourse.tables.reading.table import Table
from treecourse.verifier.audits.folder import OUTCOMES, SUMS

_ROWS_AT_A_TIME = 100_000
_NEW = "new_"
_POSITION = "position of the row"
_ESCAPED = re.compile(r"^'(?=\s*[-=+@])")  # as CSV files are written, against formulas


def count_honoured(advisor: Advisor, plans: Any, issued_to: Any, today: Any) -> Honoured:
    """A table of plans holds only what can change. The rest is in the rows of `issued_to`."""
    counts, digest = Counter[str](), 0
    with ExitStack() as stack:
        for rows, n_plans in _planned_rows(stack, advisor, plans, issued_to, today):
            own = exact_on_rows(advisor, [rows])
            values, errors = own.space.schema.encode(rows, "last time's planned rows")
            digest += sum(map(int.from_bytes, row_digests(values, np.zeros(len(values), int))))
            values = np.delete(values, list(errors), axis=0)
            accepted = own.decision.accepts(values)
            counts["issued"] += n_plans
            counts["unreadable"] += len(errors)
            counts["honoured"] += int(accepted.sum())
            counts["rejected"] += int((~accepted).sum())
            counts["declined"] += int(own.decision.scores_pass(values[~accepted]).sum())
    names = "issued", "honoured", "rejected", "declined", "unreadable"
    unmatched = counts["issued"] - counts["honoured"] - counts["rejected"] - counts["unreadable"]
    return Honoured(**{n: counts[n] for n in names}, unmatched=unmatched, digest=sum_text(digest))


def _planned_rows(
    stack: ExitStack, advisor: Advisor, plans: Any, issued_to: Any, today: Any
) -> Iterator[tuple[pd.DataFrame, int]]:
    """Chunks of rows as the plans would have them, each with the number of plans that it is for."""
    if isinstance(plans, Plans) and issued_to is None:
        rows = plans.rows[[plan.has_plan for plan in plans]]
        yield rows, len(rows)
        return
    if isinstance(plans, str | os.PathLike) and os.path.isdir(plans):
        plans = _unedited_outcomes(Path(plans))
    schema = advisor.space.schema
    source = _opened(stack, plans.to_frame() if isinstance(plans, Plans) else plans, "the plans")
    if isinstance(source, pd.DataFrame) and source.index.name not in (None, *source.columns):
        source = source.reset_index()
    labels = list(map(str, source.labels if isinstance(source, Table) else source.columns))
    new = {label: tidy(label)[len(_NEW) :] for label in labels if loose(label).startswith(_NEW)}
    kind = match_name("status", labels) or match_name("outcome", labels)
    version = match_name("format_version", labels)
    if kind is None or not (new or version):
        raise DataError(
            "The plans have no columns status and new_...: give what recourse_many or treecourse "
            "explain --out wrote, or an audit's folder."
        )
    others = [one for one in labels if not OWN_COLUMN.fullmatch(loose(one))]
    if isinstance(source, Table):
        own = [one for one in schema.columns if match_name(_NEW + one.name, new)]
        known = [replace(one, name=_NEW + one.name) for one in own]
        with muted():
            source = source.knowing(columns=known, text=others)
    lacking = [name for name in schema.names if match_name(name, new.values()) is None]
    if lacking and issued_to is None and loose(kind) == "outcome":
        raise DataError(
            f"Last time's plans lack {listing(lacking)}, which is read today. Give the applicants "
            "of then, with that added, as issued_to (--issued-to)."
        )
    if lacking and issued_to is None:
        warn(
            f"The plans do not hold {listing(lacking)}, so they are taken to be for today's "
            "applicants. If they were for others, give those as issued_to (--issued-to)."
        )
    people = None
    if lacking:
        given = today if issued_to is None else issued_to
        people = _opened(stack, given, "the applicants", schema.names, columns=schema.columns)
        key, people = _matching(source, labels[0], others, people)
    for chunk in _chunks(source):
        if version and (pd.to_numeric(chunk[version], errors="coerce") > FORMAT_VERSION).any():
            raise DataError("The table of plans is of a later version. Upgrade treecourse.")
        states = chunk[kind].astype("string").str.strip().str.lower()
        if len(odd := states[~states.isin([*STATUS_NAMES, *OUTCOME_NAMES])].dropna()):
            raise DataError(f"In the plans, {odd.iloc[0]!r:.40} is no {kind} that is known.")
        chunk = chunk[states.isin(["optimal", "feasible", "with_recourse"])]
        values = chunk[list(new)].rename(columns=new).apply(_unescaped)
        if people is None:
            yield values, len(values)
        elif len(values):
            values = values.set_axis(key(chunk, True))
            yield _laid_over(values, people, key), len(values)


def _unedited_outcomes(folder: Path) -> Path:
    if f"{file_digest(folder / OUTCOMES)}  {OUTCOMES}" not in read_text(folder / SUMS).splitlines():
        raise DataError(f"{folder / OUTCOMES} was edited after it was saved.")
    return folder / OUTCOMES


def _opened(stack: ExitStack, given: Any, what: str, names: Any = None, **known: Any) -> Any:
    """A file's table, a Dask frame, or a frame in memory."""
    if isinstance(given, str | os.PathLike):
        with muted():
            return stack.enter_context(open_table(given, **known))
    return given if isinstance(given, Table) or is_dask(given) else as_frame(given, what, names)


def _chunks(source: Any) -> Iterator[pd.DataFrame]:
    """Each gains a column with its rows' positions, from 1."""
    frames: Iterable[pd.DataFrame]
    if isinstance(source, Table):
        frames = source.chunks(_ROWS_AT_A_TIME)
    else:
        frames = (part.compute() for part in source.to_delayed()) if is_dask(source) else [source]
    first = 0
    for frame in frames:
        yield frame.assign(**{_POSITION: np.arange(first + 1, first + len(frame) + 1)})
        first += len(frame)


def _id_columns(first: str, others: list[str], people: Any) -> tuple[str | None, str | None]:
    """The column that names people in the plans, and its match in their table if it has one.

    It was written first, but may since have been moved. `others` are not treecourse's own.
    """
    names = people.labels if isinstance(people, Table) else [*people.columns, people.index.name]
    for label in [*others, *[first] * (loose(first) not in ("status", "outcome"))]:
        for name in (label, loose(label).removeprefix("applicant_")):
            if found := match_name(name, filter(None, names)):
                return label, found
        if loose(label) == "row":
            return label, None
    if first in others:
        raise DataError(f"The plans name people by {first!r}, which their table lacks.")
    if others:
        warn(f"The plans' {listing(others)} cannot serve as ids: the applicants lack them.")
    return None, None


def _matching(
    plans: Any, first: str, others: list[str], people: Any
) -> tuple[Callable[..., pd.Index], Any]:
    """How to name each row of the plans and of the people: by id, by index or by position."""
    label, id_column = _id_columns(first, others, people)
    if id_column is not None and isinstance(people, Table):
        with muted():
            people = people.knowing(text=[id_column])
    has_labels = not isinstance(plans, Table) and not isinstance(people, Table)
    by_index = label is None and has_labels and not _is_in_order(plans, people)
    if label is None and not by_index and (sizes := _sizes(plans, people))[0] != sizes[1]:
        raise OptionError(
            f"The {sizes[0]:,} rows of plans have no ids, so they cannot be matched with "
            f"{sizes[1]:,} applicants. Give the people whom they were for as issued_to "
            "(--issued-to)."
        )

    is_labelled = isinstance(plans, pd.DataFrame) and not plans.index.equals(
        pd.RangeIndex(len(plans))
    )
    if label is None and is_labelled and isinstance(people, Table):
        warn(f"The plans have no ids, so they are matched with {people.name} row by row.")

    def key(rows: pd.DataFrame, are_plans: bool) -> pd.Index:
        name = (label if are_plans else id_column) or _POSITION
        cells = rows.index.to_series() if by_index else named_columns(rows, [name]).iloc[:, 0]
        texts = _unescaped(cells.astype("string")).str.strip()
        return pd.Index(texts.str.replace(r"^(\d+)\.0$", r"\1", regex=True))  # once saved as floats

    return key, people


def _is_in_order(plans: Any, people: Any) -> bool:
    """Whether both have the same labels, or the plans have lost theirs."""
    if is_dask(plans):  # whose partitions may each count from 0
        return not plans.index.name
    is_same = not is_dask(people) and plans.index.equals(people.index)
    return bool(is_same or plans.index.equals(pd.RangeIndex(len(plans))))


def _sizes(*tables: Any) -> list[int]:
    return [one.n_rows if isinstance(one, Table) else len(one) for one in tables]


def _laid_over(values: pd.DataFrame, people: Any, key: Callable[..., pd.Index]) -> pd.DataFrame:
    """The rows of those who are found, with the plans' values in place of their own."""
    found = []
    for rows in _chunks(people):
        keys = key(rows, False)
        found.append(rows.set_axis(keys)[keys.isin(values.index) & keys.notna()])
    rows = pd.concat(found)
    if not rows.index.is_unique:
        twice = rows.index[rows.index.duplicated()][0]
        raise DataError(f"Several applicants are named {twice!r:.60}, so a plan fits no one row.")
    values = values[values.index.isin(rows.index)]
    rows = rows.loc[values.index]
    for name, cells in values.items():
        rows[match_name(name, rows.columns) or name] = cells.array
    return rows


def _unescaped(cells: pd.Series) -> pd.Series:
    return cells if cells.dtype.kind in "biuf" else cells.replace(_ESCAPED, "", regex=True)
