"""What a case file keeps of the reference so that probed steps can be probed again without it.

That is each column's levels, or 21 of its values. Where others in a batch brought new labels, such
as dates, the pipeline is probed again for each case, so that no file holds another person's.
"""

import math
import re
from typing import Any

import numpy as np
import pandas as pd

from treecourse.arrays import floats
from treecourse.models.decision import Decision
from treecourse.models.pipelines.probe import Probe, probes_of
from treecourse.models.pipelines.steps import Cells
from treecourse.models.pipelines.tables import Ranges
from treecourse.verifier.case_format import ProbedInput

_ORDINARY_VALUES = 21
_MOST_EXTRA_VALUES = 50


def probed_inputs(decision: Decision) -> list[dict[str, Any]]:
    names, entries = {column.name for column in decision.columns}, dict[str, dict[str, Any]]()
    for probe in probes_of(decision.columns):
        for place, name in enumerate(probe.names):
            entry = _entry(probe, place, name, name in names)
            entry["also"] += entries.get(name, {"also": []})["also"]
            entries[name] = entry
    return list(entries.values())


def _entry(probe: Probe, place: int, name: str, is_read: bool) -> dict[str, Any]:
    held, trials = probe.preprocessing.types[place], probe.trials[place]
    column, seen = probe.columns.get(name), trials.seen
    is_category = isinstance(held.dtype, pd.CategoricalDtype)
    ranges = [one for one in (column.tables if column else ()) if isinstance(one, Ranges)]
    also = probe.also.get(name, seen[:0])
    if not is_read:  # perhaps a name or an identifier, so only its shape is kept
        masked = re.sub(r"[^\W\d]", "x", re.sub(r"\d", "1", str(held.filler)))
        seen = np.array([masked if held.is_text else 1.0], seen.dtype)
    elif not trials.is_listed and (ranges or not column) and len(seen) > _ORDINARY_VALUES:
        seen = seen[np.linspace(0, len(seen) - 1, _ORDINARY_VALUES).astype(int)]
    if ranges:
        also = also if len(also) <= _MOST_EXTRA_VALUES else floats([also.min(), also.max()])
        also = np.unique(np.concatenate([also, *(one.turning_points for one in ranges)]))
    return {
        "name": name,
        "type": str(held.dtype.categories.dtype if is_category else held.dtype),
        "is_category": is_category,
        "gap_is_none": held.gap is None,
        "infinite_signs": [int(math.copysign(1, end)) for end in trials.infinities],
        "values": seen.tolist(),
        "also": also.tolist(),
    }


def with_probed_inputs(
    table: pd.DataFrame, saved: list[ProbedInput]
) -> tuple[pd.DataFrame, dict[str, Cells]]:
    """A stand-in reference with those inputs first, and the further values to probe."""
    if not saved:
        return table, {}
    columns = {one.name: _column(one) for one in saved}
    columns |= {str(name): cells for name, cells in table.items() if name not in columns}
    rows = np.arange(max(map(len, columns.values())))
    filled = {
        n: cells.iloc[rows % len(cells)].reset_index(drop=True) for n, cells in columns.items()
    }
    also = {
        one.name: np.array(
            one.also, object if any(isinstance(v, str) for v in one.values) else float
        )
        for one in saved
    }
    return pd.DataFrame(filled), also


def _column(saved: ProbedInput) -> pd.Series:
    odd = [*(sign * math.inf for sign in saved.infinite_signs), *[None] * saved.gap_is_none]
    cells = pd.Series([*saved.values, *odd] or [math.nan], dtype=object)
    try:
        cells = cells.astype(saved.type)
    except (TypeError, ValueError, OverflowError):  # labels that stand for codes or intervals
        cells = cells.infer_objects()
    if saved.is_category:
        return cells.astype(pd.CategoricalDtype(pd.Index(cells.dropna().unique())))
    return cells
