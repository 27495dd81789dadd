"""The principal reasons for a rejection."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, overload

import pandas as pd

from treecourse.actions.space import ActionSpace
from treecourse.arrays import Floats
from treecourse.columns import Level
from treecourse.ledger.reasons import Against, MeanLedger
from treecourse.ledger.tables import feature_entries, feature_table
from treecourse.models.policy.scale import POINTS
from treecourse.models.policy.standing import Decline
from treecourse.report.ledger_text import as_html, reasons_text
from treecourse.report.step_text import rounded_text
from treecourse.tables.json_values import result_dict


@dataclass(frozen=True)
class Reason:
    """One feature's part of the mean gap, with the applicant's own value."""

    feature: str
    label: str
    contribution: float
    changeable: bool
    value: Level
    passes_with_time: bool = False  # only waiting moves it


@dataclass(frozen=True, eq=False, repr=False)
class Reasons(Sequence[Reason]):
    """The features that count most against a rejected row, in order.

    A row whose score passes has none: it is accepted, or only the policy's `declines` reject it.
    """

    _space: ActionSpace
    _row: Floats
    _ledger: MeanLedger
    _most: int
    is_accepted: bool
    against: Against
    score_name: str
    unit: str
    notes: tuple[str, ...] = ()
    declines: tuple[Decline, ...] = ()
    is_declined_alone: bool = False  # its score passes
    _has_scale: bool = False
    _protected: frozenset[str] = frozenset()

    @property
    def score(self) -> float:
        return self._ledger.score

    @property
    def gap(self) -> float:
        """The mean score of the rows compared with, less this row's."""
        return self._ledger.mean_score - self.score

    @property
    def n_compared(self) -> int:
        return self._ledger.n_rows

    @property
    def by_feature(self) -> pd.DataFrame:
        """Every feature, the largest contribution first. The contributions add up to `gap`."""
        return feature_table(self._entries)

    def to_frame(self) -> pd.DataFrame:
        """The principal reasons: the top of `by_feature`."""
        return self.by_feature.head(len(self))

    def to_dict(self) -> dict[str, Any]:
        """As strict JSON: the principal "reasons", and all features under "by_feature"."""
        return result_dict("reasons", self._data(), self.notes)

    def __len__(self) -> int:
        return len(self._principal)

    @overload
    def __getitem__(self, index: int) -> Reason: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Reason]: ...
    def __getitem__(self, index: int | slice) -> Reason | Sequence[Reason]:
        return self._principal[index]

    def __str__(self) -> str:
        return reasons_text(self._data())

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return as_html(str(self))

    def _data(self) -> dict[str, Any]:
        by_feature = [dict(entry) for entry in self._entries]
        computed = self._ledger.computed.by_name(self._row)
        for entry in by_feature:
            entry["value_text"] = rounded_text(self._space, entry["feature"], self._row, computed)
        names = "is_accepted", "against", "n_compared", "score_name", "unit", "score", "gap"
        tables = {"reasons": by_feature[: len(self)], "by_feature": by_feature}
        data = {name: getattr(self, name) for name in names} | tables
        if self.declines:
            data["declines"] = [vars(decline) for decline in self.declines]
            data["is_declined_alone"] = self.is_declined_alone
        return data | ({"is_off_scale": True} if self._has_scale and self.unit != POINTS else {})

    @cached_property
    def _principal(self) -> tuple[Reason, ...]:
        top = self._entries[: 0 if self.is_accepted or self.is_declined_alone else self._most]
        return tuple(Reason(**entry) for entry in top if entry["contribution"] > 0)

    @cached_property
    def _entries(self) -> list[dict[str, Any]]:
        amounts, computed = self._ledger.by_column, self._ledger.computed
        entries = feature_entries(self._space, self._row, amounts, computed, self._protected)
        return sorted(entries, key=lambda entry: -entry["contribution"])


def basis_of(reasons: Reasons) -> tuple[int, Floats]:
    """For the package's own use: the `k` that was asked for, and the mean ledger by column."""
    return reasons._most, reasons._ledger.by_column
