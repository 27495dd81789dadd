"""The exact account of the gap between two rows."""

import os
from collections.abc import Hashable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from treecourse.advice.advisor import Advisor
from treecourse.errors import OptionError
from treecourse.files import FilePath
from treecourse.ledger.contrast import Contrast
from treecourse.ledger.tables import contrast_table, tree_table
from treecourse.models.policy.scale import POINTS
from treecourse.models.policy.standing import declines_of
from treecourse.report.ledger_text import as_html, ledger_text
from treecourse.report.step_text import rounded_text
from treecourse.tables.json_values import records, result_dict
from treecourse.tables.writing import FORMATS, write_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TABLE_VERSION = 1
_TOTALS = "bias", "score", "other_score", "gap"


@dataclass(frozen=True, eq=False, repr=False)
class Ledger:
    """How one row's score differs from another's. The contributions add up to `gap`.

    The other row's values, and who it is, stay hidden unless `is_revealed`.
    """

    _advisor: Advisor
    _contrast: Contrast
    _position: int | None  # of the other row in the reference, if it was chosen from there
    is_revealed: bool
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.is_revealed, bool):
            raise OptionError(f"reveal must be True or False, not {self.is_revealed!r}.")

    @property
    def score(self) -> float:
        """The bias plus the row's leaf values, added exactly. Higher is better."""
        return self._contrast.totals[0]

    @property
    def other_score(self) -> float:
        return self._contrast.totals[1]

    @property
    def gap(self) -> float:
        return self.other_score - self.score

    @property
    def bias(self) -> float:
        return float(self._contrast.score.forest.bias)

    @property
    def cutoff(self) -> float:
        """That of this row's own segment, where a policy has several."""
        return self._contrast.cutoffs[0]

    @property
    def score_name(self) -> str:
        """Which score this is. Several classes or several models give several scores."""
        return self._contrast.score.name

    @property
    def unit(self) -> str:
        return self._contrast.score.unit

    @property
    def library_rounding(self) -> tuple[float, float]:
        """How far the library's own running sum lies above `score`, and above `other_score`."""
        return self._contrast.library_rounding

    @property
    def comparator(self) -> Hashable | None:
        """The reference's index label of the chosen comparator; None unless revealed."""
        if self._position is None or not self.is_revealed:
            return None
        return self._advisor.table.index[[self._position]].tolist()[0]

    @property
    def by_tree(self) -> pd.DataFrame:
        """One row per tree: both leaves, their values, and the split at which the paths part.

        The index is the tree's place in the model, from 0; an average's trees are numbered member
        after member. `leaf` and `other_leaf` are in treecourse's own numbering within the tree.
        `leaf_value` and `other_leaf_value` have the learning rate or the averaging applied, and
        `contribution` is the second less the first. `feature` and `split` are in raw columns, and
        `split_holds_for` is "row" or "other". A cut is the last float64 that goes left, so a
        float32 model's 2.5 shows as 2.49999988. An offset is one more tree, which shows a hidden
        comparator's offset.
        """
        return tree_table(self._advisor.space, self._contrast)

    @property
    def by_feature(self) -> pd.DataFrame:
        """One row per feature, the largest contribution first.

        `contribution` is accounting. `effect_if_changed_alone` is what the score would gain from
        the other row's value of that one feature, and those do not add up to the gap.

        `changeable` says that this person has another value within reach: directly, by waiting or
        through a formula, without regard to rules that join features. `passes_with_time` says that
        only waiting moves it. `trees` counts the trees booked to it. `label` and `value` are the
        row's own, and `other_value` is there only when revealed.
        """
        space, decision = self._advisor.space, self._advisor.decision
        shown = (
            len(decision.columns),
            self.is_revealed,
            decision.policy.protected if decision.policy else (),
        )
        return contrast_table(space, self._contrast, *shown)

    def to_dict(self) -> dict[str, Any]:
        """As strict JSON. It holds the other row's values and label only if `is_revealed`."""
        return result_dict("ledger", self._data() | {"by_tree": records(self.by_tree)}, self.notes)

    def save(self, path: FilePath, *, reveal: bool | None = None) -> None:
        """Write a case file for `verify`, or the trees as a table if `path` ends in .csv or .xlsx.

        `reveal` says whether a case file holds the other row. By default it follows `is_revealed`.
        """
        shown = self if reveal is None else replace(self, is_revealed=reveal)
        if not names_a_table(path):
            kind = "row" if self._position is None else "comparator"
            other = kind, shown.comparator, shown.is_revealed
            from treecourse.cases.writing import write_case

            write_case(path, self._advisor, self._contrast, *other)
            return
        totals = {name: getattr(self, name) for name in _TOTALS}
        table = self.by_tree.reset_index().assign(**totals, score_name=self.score_name)
        write_table(table.assign(format_version=_TABLE_VERSION), path)

    def plot(self, path: FilePath | None = None, *, ax: Any = None) -> "Figure":
        """A waterfall: on the axes `ax`, to the file `path`, or else as a pyplot figure."""
        from treecourse.report.canvas import show
        from treecourse.report.waterfall import ledger_waterfall

        return show(ledger_waterfall(self._data()), path, ax)

    def __str__(self) -> str:
        return ledger_text(self._data())

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return as_html(str(self))

    def _data(self) -> dict[str, Any]:
        space, (own, other) = self._advisor.space, self._contrast.rows
        by_feature = records(self.by_feature)
        computed, theirs = map(self._contrast.computed.by_name, (own, other))
        for entry in by_feature:
            entry["value_text"] = rounded_text(space, entry["feature"], own, computed)
            if self.is_revealed:
                entry["other_value_text"] = rounded_text(space, entry["feature"], other, theirs)
        names = "score_name", "unit", "cutoff", *_TOTALS, "is_revealed", "comparator"
        return (
            {name: getattr(self, name) for name in names}
            | self._policy_data()
            | {
                "is_comparator": self._position is not None,
                "n_trees": len(self._contrast.splits),
                "by_feature": by_feature,
            }
        )

    def _policy_data(self) -> dict[str, Any]:
        decision, data = self._advisor.decision, dict[str, Any]()
        if declines := declines_of(decision, self._advisor.space, self._contrast.rows[0]):
            data["declines"] = [vars(decline) for decline in declines]
        if self.is_revealed and self._contrast.cutoffs[1] != self.cutoff:
            data["other_cutoff"] = self._contrast.cutoffs[1]
        if decision.scale is not None and self.unit != POINTS:
            data["is_off_scale"] = True
            if len(decision.score_forests) == 1:
                both = decision.scale.points_for(decision.probability(self._contrast.rows))
                data["points"], data["other_points"] = both.tolist()
        return data


def names_a_table(path: FilePath) -> bool:
    if not isinstance(path, str | os.PathLike):
        raise OptionError(f"Give the path to save to, not a {type(path).__name__}.")
    return Path(path).suffix.lower()[1:] in FORMATS
