"""The result of judging another tool's advice."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import pandas as pd

from treecourse.audit.judging import Broken, Verdict
from treecourse.audit.record import as_json
from treecourse.files import FilePath, write_text
from treecourse.report.judgement_text import judgement_text
from treecourse.report.ledger_text import as_html


@dataclass(frozen=True, eq=False, repr=False)
class Judgement:
    """How some advice fares under the model and the declared actions."""

    _verdict: Verdict
    _rows: pd.DataFrame
    notes: tuple[str, ...] = ()

    @property
    def summary(self) -> Mapping[str, Any]:
        """Validity, constrained validity, the share retained, effort and realism.

        - validity: the model accepts the edited row.
        - constrained_validity: it also keeps to the actions. `retained` is this over validity.
        - constrained_validity_off_step: the same, but values may fall between steps.
        - validity_after_undoing: accepted and allowed once its forbidden changes are taken back.
        - steady: if asked, how many got advice that works, is allowed and is steady.
        - best_possible: the share who have any plan.
        - median_cost, median_optimal_cost, median_cost_ratio, optimal: effort against the proved
          optimum, where the advice works and is allowed.
        - median_distance, median_optimal_distance, median_real_distance: the realism of advice
          that works, of the cheapest plans, and of real accepted applicants.
        """
        return MappingProxyType(self._verdict.summary.model_dump())

    @property
    def broken(self) -> pd.DataFrame:
        """Each limit or rule that the advice breaks, the most often broken first."""
        lines = [one.model_dump() for one in self._verdict.broken]
        return pd.DataFrame(lines, columns=list(Broken.model_fields))

    def to_frame(self) -> pd.DataFrame:
        """One line per edited row, under that table's own index."""
        return self._rows.copy()

    def to_dict(self) -> dict[str, Any]:
        """What `save_json` writes, and the notes."""
        return json.loads(as_json(self._verdict)) | {"notes": list(self.notes)}

    def save_json(self, path: FilePath) -> None:
        write_text(path, as_json(self._verdict))

    def __repr__(self) -> str:
        return judgement_text(self._verdict)

    def _repr_html_(self) -> str:
        return as_html(repr(self))
