"""Pass or fail, for a release pipeline. Every doubt counts against the model."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real

from treecourse.audit.counts import MEASURES, Fraction, Measure, fraction, widest
from treecourse.audit.groups import MISSING
from treecourse.audit.record import Group, Record
from treecourse.errors import OptionError, suggestion
from treecourse.printing import beside, percent

_ROUNDING = 1e-12
_NAMES = {
    "rejected_with_recourse": "share of rejected people with recourse",
    "recourse_ratio": "recourse ratio",
}


@dataclass(frozen=True)
class Gates:
    min_recourse: float | None = None
    max_gap: float | None = None
    measure: Measure = "rejected_with_recourse"
    skip_small: bool = False
    min_impact_ratio: float | None = None

    def __post_init__(self) -> None:
        for name in ("min_recourse", "max_gap", "min_impact_ratio"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 <= float(value) <= 1):
                raise OptionError(f"{name} is a share from 0 to 1, such as 0.8, not {value!r}.")
        if self.measure not in MEASURES:
            raise OptionError(
                f"measure must be {' or '.join(map(repr, MEASURES))}, not {self.measure!r}."
                + suggestion(self.measure, MEASURES)
            )

    def failures(self, record: Record) -> list[str]:
        """One sentence for each gate that the audit does not pass."""
        found = list(self._too_few(record))
        if self.max_gap is not None:
            if not record.groups:
                raise OptionError("max_gap compares groups, and this audit has none.")
            for column, groups in record.groups_by_column().items():
                found += self._too_far_apart(column, groups, self.max_gap)
        if self.min_impact_ratio is not None:
            if not record.groups:
                raise OptionError("min_impact_ratio compares groups, and this audit has none.")
            for column, groups in record.groups_by_column().items():
                least = record.settings.small_group * self.skip_small
                found += _too_seldom_accepted(column, groups, self.min_impact_ratio, least)
        return found

    def _too_few(self, record: Record) -> Iterator[str]:
        part = fraction(record.summary, self.measure, record.summary.errors)
        if (
            self.min_recourse is not None
            and part.total
            and part.low < self.min_recourse - _ROUNDING
        ):
            doubt = f", counting {part.open:,} unknown or unreadable as without" * bool(part.open)
            share = percent(part.low, 2, self.min_recourse)
            yield (
                f"The {_NAMES[self.measure]} is {share} ({part.proved:,} of "
                f"{part.total:,}{doubt}), below the minimum of {100 * self.min_recourse:.14g}%."
            )

    def _too_far_apart(self, column: str, groups: list[Group], limit: float) -> Iterator[str]:
        # An unreadable row without a group could belong to any.
        strays = sum(group.errors for group in groups if MISSING in group.group)
        compared = []
        for group in groups:
            errors = 0 if MISSING in group.group else group.errors
            is_skipped = self.skip_small and group.small and not errors
            if fraction(group, self.measure, errors).total and not is_skipped:
                compared.append((group, fraction(group, self.measure, errors + strays)))
        if len(compared) < 2:
            if any(fraction(group, self.measure, group.errors).total for group in groups):
                yield f"The gap by {column} cannot be measured without two groups to compare."
            return
        gap, *ends = widest([(part.low, part.high) for _, part in compared])
        if gap > limit + _ROUNDING:
            above, below = (compared[end] for end in ends)
            names = (one.group + " (a small group)" * one.small for one, _ in (above, below))
            size = "could be" if above[1].open or below[1].open else "is"
            points = beside(100 * gap, [round(100 * limit, 12)], 2)
            yield (
                f"By {column}, the gap in the {_NAMES[self.measure]} {size} {points} "
                f"points, between {' and '.join(names)}; the most allowed is {100 * limit:.14g}."
            )


def _too_seldom_accepted(
    column: str, groups: list[Group], limit: float, least_people: int
) -> Iterator[str]:
    strays = sum(group.errors for group in groups if MISSING in group.group)
    compared = {}
    for group in groups:
        errors, scored = 0 if MISSING in group.group else group.errors, group.rows - group.errors
        if errors or scored >= max(least_people, 1):
            doubtful = errors + strays
            compared[group.group] = Fraction(group.accepted, doubtful, scored + doubtful)
    if len(compared) < 2:
        yield f"The impact ratio by {column} cannot be measured without two groups to compare."
        return
    tops = sorted(compared, key=lambda name: -compared[name].high)[:2]
    pairs = [(low, top) for low in compared for top in tops if low != top and compared[top].high]
    if pairs:
        name, best = min(pairs, key=lambda pair: compared[pair[0]].low / compared[pair[1]].high)
        if (ratio := compared[name].low / compared[best].high) < limit - _ROUNDING:
            size = "could be" if compared[name].open or compared[best].open else "is"
            yield (
                f"By {column}, the impact ratio of {name} {size} {beside(ratio, [limit], 2)}, "
                f"against {best}; the least allowed is {limit:.14g}."
            )
