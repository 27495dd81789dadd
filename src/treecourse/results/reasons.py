"""The principal reasons for a rejection."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import overload

import pandas as pd

from treecourse.actions.space import ActionSpace
from treecourse.arrays import Floats
from treecourse.columns import Level
from treecourse.ledger.reasons import Against, MeanLedger
from treecourse.printing import printable
from treecourse.report.ledger_text import aligned, as_html, change_mark, signed
from treecourse.report.step_text import value_text
from treecourse.results.ledger import feature_table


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
    """The features that count most against a rejected row, in order. An accepted row has none."""

    _space: ActionSpace
    _row: Floats
    _ledger: MeanLedger
    _most: int
    is_accepted: bool
    against: Against
    score_name: str
    unit: str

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
        table = feature_table(self._space, self._row, self._ledger.by_column)
        return table.sort_values("contribution", ascending=False, kind="stable")

    def to_frame(self) -> pd.DataFrame:
        """The principal reasons: the top of `by_feature`."""
        table = self.by_feature
        return table[table.contribution > 0].head(0 if self.is_accepted else self._most)

    def __len__(self) -> int:
        return len(self._principal)

    @overload
    def __getitem__(self, index: int) -> Reason: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Reason]: ...
    def __getitem__(self, index: int | slice) -> Reason | Sequence[Reason]:
        return self._principal[index]

    def __str__(self) -> str:
        if self.is_accepted:
            return "Accepted, so there are no reasons for a rejection."
        group = " just above the cutoff" if self.against == "cutoff" else ""
        heading = [
            f"Principal reasons, against {self.n_compared:,} accepted applicants{group}",
            f"The mean gap in {self.score_name} is {signed(self.gap, self.gap)} ({self.unit}).",
        ]
        lines = [self._line(number, reason) for number, reason in enumerate(self, 1)]
        rest = self.gap - sum(reason.contribution for reason in self)
        lines.append(["     all other features", "", signed(rest, self.gap), ""])
        return printable("\n".join([*heading, *aligned(lines, [2])]))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return as_html(str(self))

    def _line(self, number: int, reason: Reason) -> list[str]:
        feature = self._space.features[self._space.schema.index(reason.feature)]
        return [
            f"{number:3}. {reason.label}",
            value_text(self._space, feature, self._row[feature.index], True),
            signed(reason.contribution, self.gap),
            change_mark(reason.changeable, reason.passes_with_time),
        ]

    @cached_property
    def _principal(self) -> tuple[Reason, ...]:
        return tuple(Reason(*line) for line in self.to_frame().itertuples())
