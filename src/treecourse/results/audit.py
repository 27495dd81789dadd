"""The result of an audit."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, get_args

import pandas as pd

from treecourse.audit import record as parts
from treecourse.audit.counts import Measure
from treecourse.audit.differences import with_differences
from treecourse.audit.gates import Gates
from treecourse.audit.impact import with_impacts
from treecourse.audit.record import Part, Record, as_json, read_record
from treecourse.errors import OptionError
from treecourse.files import FilePath, write_text
from treecourse.report import audit_findings as wording
from treecourse.report.audit_text import audit_text
from treecourse.report.audit_weak_spots import rule_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """Who has a way out. A share counts proved cases only; its `_max` adds the unknown ones."""

    _record: Record
    _people: pd.DataFrame | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def load(cls, path: FilePath) -> "Audit":
        """Open what `save_json` wrote."""
        return cls(read_record(path))

    @property
    def finding(self) -> str:
        """The result in one sentence."""
        return wording.finding(self._record)

    @property
    def summary(self) -> Mapping[str, Any]:
        """Counts, shares and confidence intervals over everyone."""
        return MappingProxyType(self._record.summary.model_dump())

    @property
    def by_group(self) -> pd.DataFrame:
        """The figures of `summary`, `small` and `impact_ratio`, indexed by column and group.

        A group of fewer than `small_group` people cannot be the best, unless fewer than two others
        remain. `impact_ratio_ci_low` and `_ci_high` are square-and-add on the logarithms of exact
        limits, and allow for another group being the true best.
        """
        return _frame(self._shown.groups, parts.Group).set_index(["column", "group"])

    @property
    def differences(self) -> pd.DataFrame:
        """Each difference that chance does not explain, allowing for the number of comparisons."""
        return _frame(self._shown.differences, parts.Difference)

    @property
    def lasting(self) -> pd.DataFrame:
        """Who has a steady plan in a seeded sample of the rejected: everyone, then each group.

        The sample has one person for 40 rejected, and at least 30. `share` is of those with
        recourse.
        """
        return _frame(self._record.lasting, parts.Lasting)

    @property
    def date(self) -> str | None:
        """Such as "2026-03-31"; None if it was saved by a release that kept no date."""
        return self._record.date

    @property
    def previous(self) -> "Audit | None":
        """Last time's audit, without the one that it was compared with in turn."""
        return Audit(self._record.previous) if self._record.previous else None

    @property
    def changed(self) -> Mapping[str, Any] | None:
        """Which inputs are not those of `previous`. None for one that it does not record."""
        return _mapping(self._record.changed)

    @property
    def honoured(self) -> Mapping[str, Any] | None:
        """Of the plans `issued` last time, how many are `honoured` today."""
        return _mapping(self._record.honoured)

    @property
    def gaps(self) -> pd.DataFrame:
        """The widest difference between two groups, indexed by column and measure.

        Small groups are left out, unless fewer than two others remain. `gap_min` and `gap_max`
        cover every way in which the unknown rows could fall. The interval is Newcombe's
        square-and-add on exact limits, with a Bonferroni correction over all pairs. It is for the
        widest true gap, which may lie between other groups than the two named.
        """
        return _frame(self._record.gaps, parts.Gap).set_index(["column", "measure"])

    @property
    def curve(self) -> pd.DataFrame:
        """Recourse among the rejected as the budget grows. The last budget is infinite."""
        table = _frame(self._record.curve, parts.Point)
        return table.fillna({"budget": float("inf")}).set_index("budget")

    @property
    def effort(self) -> Mapping[str, Any] | None:
        """The costs of the cheapest plans; None without any.

        It gives the median, the 90th percentile and a histogram, of costs rounded up to three
        digits.
        """
        return _mapping(self._record.effort)

    @property
    def realism(self) -> Mapping[str, Any] | None:
        """How far `count` of the `out_of` plans end from real accepted applicants."""
        return _mapping(self._record.realism)

    @property
    def features(self) -> pd.DataFrame:
        """How many of the cheapest plans use each feature."""
        return _frame(self._record.features, parts.Use).set_index("feature")

    @property
    def blockers(self) -> pd.DataFrame:
        """For how many of the `examined` people without recourse each limit alone is in the way."""
        blockers = self._record.blockers
        table = _frame(blockers.limits if blockers else (), parts.Blocker)
        return table.assign(examined=blockers.count if blockers else 0)

    @property
    def segments(self) -> pd.DataFrame:
        """Short rules for the people without recourse, largest first.

        The counts are among the `examined` rejected people, who had no part in finding the rules.

        The rules are sought in one seeded sample of the rejected (half, and at most 2,500) and
        counted in another (the rest, and at most 7,500; fewer with over 50 columns). The two
        largest knock-outs that few can clear are tried first. `ci_low` and `ci_high` bound the
        share without recourse. `limit` is a knock-out that declines nearly all of them, or else the
        limit whose lifting helps most: it `opens` a way for so many of those `tried`.
        """
        found = self._record.segments
        table = _frame(rules := found.rules if found else (), parts.StuckSegment)
        table.insert(0, "rule", pd.Series(map(rule_text, rules), dtype=object))
        return table.drop(columns="conditions").assign(examined=found.counted_on if found else 0)

    @property
    def directions(self) -> pd.DataFrame:
        """Whether each declared direction can lower the score, and how many of the `examined`
        accepted people it can turn to rejected.

        `lowers_score` is False where that is proved for anybody with values like the reference's:
        in its ranges and precision, and true to the formulas. It is None, with `why_undecided`,
        where it is open. `real` is the largest drop found for an applicant, and `made_up` a larger
        one for a person whom the search made up; `is_worst` says that none is larger. Of the
        `turned`, `by_policy` meet a knock-out or another cutoff.

        Like `protected`, it examines `sample` people, or one for every 50 rows if that is more (up
        to 10,000), and counts the `undecided` apart. A model object confirms each example and each
        turn.
        """
        found = self._record.behaviour
        table = _frame(found.directions if found else (), parts.Direction).set_index("feature")
        return table.assign(examined=found.accepted if found else 0)

    @property
    def protected(self) -> pd.DataFrame:
        """How many of the people examined each protected feature alone could turn, either way."""
        found = self._record.behaviour
        table = _frame(found.protected if found else (), parts.Protected).set_index("feature")
        accepted, rejected = (found.accepted, found.rejected) if found else (0, 0)
        return table.assign(accepted_examined=accepted, rejected_examined=rejected)

    @property
    def declines(self) -> pd.DataFrame:
        """How many people each knock-out of the policy declines, and how many have a way out.

        For each knock-out and for "any", it gives the `people`, and how many of them have
        `score_passes`, `with_recourse` and `without_recourse`.
        """
        table = self._declines()
        return table[table["column"].isna()].drop(columns=["column", "group"])

    @property
    def declines_by_group(self) -> pd.DataFrame:
        """The same, indexed by column, group and knock-out."""
        table = self._declines().reset_index().dropna(subset="column")
        return table.set_index(["column", "group", "knock_out"])

    @property
    def baseline(self) -> "Audit | None":
        """The audit of the model that this one was compared with."""
        record = self._record.baseline
        return None if record is None else Audit(record, notes=self.notes)

    @property
    def any_plan(self) -> "Audit | None":
        """Where only lasting plans count: who among the same people has any plan at all."""
        record = self._record.any_plan
        return None if record is None else Audit(record, notes=self.notes)

    @property
    def change(self) -> Mapping[str, Any] | None:
        """Who gained and who lost a way out since the baseline, and the ratio's change."""
        return _mapping(self._record.change)

    def to_frame(self) -> pd.DataFrame:
        """Each person's outcome, under the table's own index."""
        if self._people is None:
            raise OptionError(
                "Only an audit of a table in memory keeps each person's outcome. "
                "Use recourse_many, or --rows on the command line."
            )
        return self._people.copy()

    def failures(
        self,
        min_recourse: float | None = None,
        max_gap: float | None = None,
        *,
        measure: Measure = "rejected_with_recourse",
        skip_small: bool = False,
        min_impact_ratio: float | None = None,
    ) -> list[str]:
        """A sentence for each gate that fails. Unknown and unreadable rows count against."""
        gates = Gates(min_recourse, max_gap, measure, skip_small, min_impact_ratio)
        return gates.failures(self._record)

    def to_dict(self) -> dict[str, Any]:
        """What `save_json` writes, and the notes."""
        return json.loads(as_json(self._record)) | {"notes": list(self.notes)}

    def save_json(self, path: FilePath) -> None:
        write_text(path, as_json(self._record))

    def save_html(self, path: FilePath, *, title: str = "Recourse audit") -> None:
        """Write the report: one file, which needs no network."""
        from treecourse.report.pages import audit_page

        write_text(path, audit_page(self._shown, title))

    def plot(self, name: str, path: FilePath | None = None, *, ax: Any = None) -> "Figure":
        """Draw "outcomes", "groups", "curve", "effort", "realism", "features" or "blockers".

        The plot goes on the Matplotlib axes `ax`, to the file `path`, or else to a pyplot figure.
        """
        from treecourse.report.audit_plots import plot_named
        from treecourse.report.canvas import show

        return show(plot_named(self._shown, name), path, ax)

    @cached_property
    def _shown(self) -> Record:
        """With what an older audit did not record, but follows from its counts."""
        record = self._record
        return record if record.outcomes else with_differences(with_impacts(record))

    def _declines(self) -> pd.DataFrame:
        lines = self._record.declines
        names = pd.Index([one.code or one.when or "any" for one in lines], name="knock_out")
        return pd.DataFrame(map(vars, lines), names, list(parts.Declined.model_fields))

    def __repr__(self) -> str:
        return audit_text(self._shown)

    def _repr_html_(self) -> str:
        from treecourse.report.pages import audit_page, framed

        return framed(audit_page(self._shown, "Recourse audit"), "Recourse audit")


def record_of(audit: Audit) -> Record:
    """For the package's own use: the figures as they are stored."""
    return audit._record


def _mapping(part: Part | None) -> Mapping[str, Any] | None:
    return None if part is None else MappingProxyType(part.model_dump())


def _is_optional_number(annotation: Any) -> bool:
    kinds = get_args(annotation)
    is_other = {str, bool, parts.Dip}.intersection(kinds)
    return type(None) in kinds and not is_other


def _frame(rows: Sequence[Part], kind: type[Part]) -> pd.DataFrame:
    table = pd.DataFrame([row.model_dump() for row in rows], columns=list(kind.model_fields))
    fields = kind.model_fields.items()
    optional = [name for name, field in fields if _is_optional_number(field.annotation)]
    return table.astype(dict.fromkeys(optional, float))
