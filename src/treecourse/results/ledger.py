"""The exact account of the gap between two rows."""

import os
from collections.abc import Hashable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from treecourse.actions.changes import plain_value
from treecourse.actions.copyable import Copyable
from treecourse.actions.space import ActionSpace
from treecourse.advice.advisor import Advisor
from treecourse.arrays import Floats
from treecourse.cases.writing import FORMAT_VERSION, write_case
from treecourse.errors import OptionError
from treecourse.files import FilePath
from treecourse.ledger.contrast import Contrast
from treecourse.printing import decimals_apart, printable
from treecourse.report.ledger_text import aligned, as_html, change_mark, signed, split_text
from treecourse.report.step_text import value_text
from treecourse.tables.writing import FORMATS, write_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ALONE = "effect_if_changed_alone"
_FEATURES_PRINTED = 15


@dataclass(frozen=True, eq=False, repr=False)
class Ledger:
    """How one row's score differs from another's. The contributions add up to `gap`.

    The other row's values, and who it is, stay hidden unless `is_revealed`.
    """

    _advisor: Advisor
    _contrast: Contrast
    _position: int | None  # of the other row in the reference, if it was chosen from there
    is_revealed: bool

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
        return float(self._contrast.score.forest.cutoff)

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
        own, other = self._contrast.score.as_the_library_adds(self._contrast.rows).tolist()
        return own - self.score, other - self.other_score

    @property
    def comparator(self) -> Hashable | None:
        """The reference's index label of the chosen comparator; None unless revealed."""
        if self._position is None or not self.is_revealed:
            return None
        return self._advisor.table.index[[self._position]].tolist()[0]

    @property
    def by_tree(self) -> pd.DataFrame:
        """One row per tree: both leaves, their values, and the split at which the paths part."""
        contrast, features = self._contrast, self._advisor.space.features
        score, trees = contrast.score, contrast.score.forest.trees
        leaves = contrast.leaves - trees.start[:-1]
        apart = np.flatnonzero(contrast.columns >= 0)
        splits, columns = contrast.splits[apart], contrast.columns[apart]
        names, texts, holds = np.full((3, len(contrast.splits)), None, object)
        names[apart] = [features[column].name for column in columns]
        pairs = zip(splits.tolist(), columns.tolist(), strict=True)
        texts[apart] = [split_text(trees, node, features[column]) for node, column in pairs]
        holds[apart] = np.where(score.lies_left(splits, contrast.leaves[0, apart]), "row", "other")
        table = {
            "leaf": leaves[0],
            "other_leaf": leaves[1],
            "leaf_value": contrast.values[0],
            "other_leaf_value": contrast.values[1],
            "contribution": contrast.by_tree,
            "feature": names,
            "split": texts,
            "split_holds_for": holds,
        }
        return pd.DataFrame(table, pd.Index(score.tree_numbers, name="tree"))

    @property
    def by_feature(self) -> pd.DataFrame:
        """One row per feature, the largest contribution first.

        `contribution` is accounting. `effect_if_changed_alone` is what the score would gain from
        the other row's value of that one feature, and those do not add up to the gap.
        """
        contrast, count = self._contrast, len(self._advisor.decision.columns)
        space, (own, other) = self._advisor.space, contrast.rows
        table = feature_table(space, own, contrast.by_column[:count])
        table.insert(2, ALONE, contrast.effects_alone[:count])
        table.insert(3, "trees", np.bincount(contrast.columns + 1, minlength=count + 1)[1:])
        if self.is_revealed:
            table["other_value"] = _plain_values(space, other, table.index)
        return table.sort_values("contribution", ascending=False, kind="stable")

    def save(self, path: FilePath, *, reveal: bool | None = None) -> None:
        """Write a case file for `verify`, or the trees as a table if `path` ends in .csv or .xlsx.

        `reveal` says whether a case file holds the other row. By default it follows `is_revealed`.
        """
        shown = self if reveal is None else replace(self, is_revealed=reveal)
        if not names_a_table(path):
            write_case(path, shown)
            return
        totals = {name: getattr(self, name) for name in ("bias", "score", "other_score", "gap")}
        table = self.by_tree.reset_index().assign(**totals, score_name=self.score_name)
        write_table(table.assign(format_version=FORMAT_VERSION), path)

    def plot(self, path: FilePath | None = None, *, ax: Any = None) -> "Figure":
        """A waterfall: on the axes `ax`, to the file `path`, or else as a pyplot figure."""
        from treecourse.report.canvas import show
        from treecourse.report.waterfall import Entry, waterfall

        entries = [Entry(*line) for line in self.by_feature[list(Entry._fields)].to_numpy()]
        ends = "The other row", "This row"
        return show(waterfall(entries, self.score, self.cutoff, self.unit, *ends), path, ax)

    def __str__(self) -> str:
        return printable("\n".join([*self._heading(), *self._lines()]))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return as_html(str(self))

    def _heading(self) -> list[str]:
        other = "the other row" if self._position is None else "an accepted comparator"
        if self.comparator is not None:
            other = f"reference row {self.comparator}"
        columns = self._contrast.columns
        decimals = decimals_apart([self.score, self.other_score], self.cutoff, 3)
        own, theirs, cutoff, gap = (
            signed(one, self.gap, decimals)
            for one in (self.score, self.other_score, self.cutoff, self.gap)
        )
        return [
            f"Ledger of {self.score_name} ({self.unit}; cutoff {cutoff})",
            f"This row scores {own} and {other} {theirs}.",
            f"The gap of {gap} lies in {(columns >= 0).sum():,} of {len(columns):,} trees.",
        ]

    def _lines(self) -> list[str]:
        table = self.by_feature
        table = table[(table.trees > 0) | (table[ALONE] != 0)]
        if table.empty:
            return []
        shown = table.contribution.abs().rank(ascending=False, method="first") <= _FEATURES_PRINTED
        values = ["this row", "other row"][: 1 + self.is_revealed]
        lines = [["", *values, "share of gap", "if changed alone", ""]]
        lines += [self._line(str(name), entry) for name, entry in table[shown].iterrows()]
        sums = {"total": self.gap}
        if not shown.all():
            sums = {f"{(~shown).sum()} more": table.contribution[~shown].sum()} | sums
        blank = [""] * len(values)
        lines += [[name, *blank, signed(one, self.gap), "", ""] for name, one in sums.items()]
        return ["", *aligned(lines, (len(values) + 1, len(values) + 2))]

    def _line(self, name: str, entry: Any) -> list[str]:
        space = self._advisor.space
        feature = space.features[space.schema.index(name)]
        values = self._contrast.rows[: 1 + self.is_revealed, feature.index]
        return [
            feature.label,
            *(value_text(space, feature, value, True) for value in values),
            *(signed(entry[column], self.gap) for column in ("contribution", ALONE)),
            change_mark(entry["changeable"], entry["passes_with_time"]),
        ]


def names_a_table(path: FilePath) -> bool:
    if not isinstance(path, str | os.PathLike):
        raise OptionError(f"Give the path to save to, not a {type(path).__name__}.")
    return Path(path).suffix.lower()[1:] in FORMATS


def feature_table(space: ActionSpace, row: Floats, contributions: Floats) -> pd.DataFrame:
    """The columns that ledgers and reasons share, in the model's order."""
    features = space.features[: len(contributions)]
    index = pd.Index([feature.name for feature in features], name="feature")
    copyable = Copyable(space, row)
    table = {
        "label": [feature.label for feature in features],
        "contribution": contributions,
        "changeable": copyable.changeable()[: len(features)],
        "value": _plain_values(space, row, index),
        "passes_with_time": copyable.passing_with_time()[: len(features)],
    }
    return pd.DataFrame(table, index)


def _plain_values(space: ActionSpace, row: Floats, index: pd.Index) -> pd.Series:
    values = [plain_value(space, place, row[place]) for place in range(len(index))]
    return pd.Series(values, index, object)
