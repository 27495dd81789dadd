"""An audit's findings in sentences, shared by the terminal and the report."""

from treecourse.audit.record import Blockers, Figures, Gap, Realism, Record, Settings
from treecourse.printing import counted
from treecourse.search.request import Request

COST_MEANINGS = {
    "percentile": "the sum of the percentile shifts of the features that a plan changes",
    "max-percentile": "the largest percentile shift of any one feature that a plan changes",
    "mad": "the sum of a plan's changes, each in median absolute deviations",
    "changes": "the number of features that a plan changes",
}
OUTCOME_LABELS = {
    "accepted": "Accepted",
    "with_recourse": "With recourse",
    "without_recourse": "Proved without",
    "unknown": "Unknown",
    "error": "Unreadable",
}
DASH = "-"


def percent(share: float | None, digits: int = 1) -> str:
    """Only none and all are printed as 0% and 100%."""
    if share is None:
        return DASH
    if share in (0, 1):
        return f"{share:.0%}"
    least = 10.0 ** -(digits + 2)
    if not least <= share <= 1 - least:
        return f"<{least:.{digits}%}" if share < 0.5 else f">{1 - least:.{digits}%}"
    return f"{share:.{digits}%}"


def span(low: float | None, high: float | None) -> str:
    return percent(low) if percent(low) == percent(high) else f"{percent(low)} to {percent(high)}"


def points(low: float, high: float | None = None, sign: str = "") -> str:
    ends = dict.fromkeys(f"{100 * end:{sign}.1f}" for end in (low, high) if end is not None)
    return " to ".join(ends)


def level(settings: Settings) -> str:
    return f"{100 * settings.confidence:.10g}%"


def share_of(figures: Figures, measure: str = "rejected_with_recourse") -> str:
    return span(getattr(figures, measure), getattr(figures, f"{measure}_max"))


def interval_of(figures: Figures, measure: str = "rejected_with_recourse") -> str:
    return span(getattr(figures, f"{measure}_ci_low"), getattr(figures, f"{measure}_ci_high"))


def finding(record: Record) -> str:
    summary = record.summary
    if not summary.rejected:
        if not summary.accepted:
            return "None of the rows could be scored."
        return f"The model rejects none of {counted(summary.accepted, 'applicant')}."
    people = f"{summary.rejected:,} " + ("person" if summary.rejected == 1 else "people")
    helped = f"{percent(summary.rejected_with_recourse)} have a way to be accepted"
    stuck = f"{percent(summary.without_recourse / summary.rejected)} have none"
    if not summary.unknown:
        return f"Of the {people} this model rejects, {helped}, and {stuck}."
    unknown = f"{percent(summary.unknown / summary.rejected)} are undecided"
    return f"Of the {people} this model rejects, {helped}, {stuck}, and {unknown}."


def conditions(settings: Settings | Request) -> str:
    """What counts as a way to be accepted."""
    limits = [
        text.format(value)
        for text, value in (
            (f"costs at most {{:g}} ({settings.cost})", settings.budget),
            ("changes at most {} of the features", settings.max_changes),
            ("clears the cutoff by {:g}", settings.margin or None),
            ("ends within {:g} of an accepted applicant", settings.max_distance),
        )
        if value is not None
    ]
    extra = " and " + " and ".join(limits) if limits else ", whatever it costs"
    return f"A plan counts if it keeps to the declared actions{extra}."


def gap_sentence(record: Record, gap: Gap) -> str:
    groups = {group.group: group for group in record.groups_by_column()[gap.column]}
    if not gap.gap_max:
        return f"By {gap.column}, the share with recourse is the same in the groups compared."
    low, high = (f"{name} ({share_of(groups[name])})" for name in (gap.lowest, gap.highest))
    doubt = "" if gap.ci_low else " Chance is not ruled out."
    small = " Small groups take part." * gap.small
    return (
        f"By {gap.column}, the share with recourse is lowest for {low} and highest for {high}: "
        "a gap of "
        f"{points(gap.gap_min, gap.gap_max)} points ({level(record.settings)} interval "
        f"{points(gap.ci_low, gap.ci_high)}).{doubt}{small}"
    )


def main_gaps(record: Record) -> list[Gap]:
    return [gap for gap in record.gaps if gap.measure == "rejected_with_recourse"]


def change_sentence(record: Record) -> str:
    assert record.change is not None and record.baseline is not None
    change, rates = record.change, (record.baseline.summary, record.summary)
    size = points(change.recourse_ratio_change_min, change.recourse_ratio_change_max, "+")
    before, now = (percent(figures.acceptance_rate) for figures in rates)
    return (
        f"Against the baseline model, {change.gained:,} gain a way out and {change.lost:,} lose "
        f"it. The recourse ratio changes by {size} points ({level(record.settings)} interval "
        f"{points(change.ci_low, change.ci_high, '+')}), while acceptance "
        + (f"stays at {now}." if before == now else f"goes from {before} to {now}.")
    )


def basis(part: Realism | Blockers, whom: str) -> str:
    """Whom a figure rests on."""
    if part.count == part.out_of:
        return f"all {part.count:,} {whom}"
    return f"a seeded sample of {part.count:,} of the {part.out_of:,} {whom}"


def errors_sentence(record: Record) -> str:
    count = record.summary.errors
    verb = "is" if count == 1 else "are"
    return f"{counted(count, 'row')} could not be scored, and {verb} left out of the shares."
