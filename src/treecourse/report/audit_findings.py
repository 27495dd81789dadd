"""An audit's findings in sentences, shared by the terminal and the report."""

from treecourse.actions.unaffordable import unaffordable_sentence
from treecourse.advice.options import SearchOptions
from treecourse.audit.counts import fraction
from treecourse.audit.record import Blockers, Figures, Gap, Realism, Record, Settings
from treecourse.printing import beside, counted, in_full, percent
from treecourse.report.plan_text import going_further
from treecourse.report.survival_text import asked_share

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
_MEASURE_NAMES = {
    "rejected_with_recourse": "share with recourse",
    "recourse_ratio": "recourse ratio",
}


def span(low: float | None, high: float | None) -> str:
    return percent(low) if percent(low) == percent(high) else f"{percent(low)} to {percent(high)}"


def points(low: float, high: float | None = None, sign: str = "") -> str:
    """Only no difference is printed as 0.0."""
    ends = (beside(round(100 * end, 12), [0], 1) for end in (low, high) if end is not None)
    return " to ".join(dict.fromkeys(end if end[0] == "-" else sign + end for end in ends))


def level(settings: Settings) -> str:
    return f"{100 * settings.confidence:.10g}%"


def share_of(figures: Figures, measure: str = "rejected_with_recourse") -> str:
    return span(getattr(figures, measure), getattr(figures, f"{measure}_max"))


def interval_of(figures: Figures, measure: str = "rejected_with_recourse") -> str:
    return span(getattr(figures, f"{measure}_ci_low"), getattr(figures, f"{measure}_ci_high"))


def finding(record: Record) -> str:
    summary, judge = record.summary, "policy" if record.model.policy else "model"
    if not summary.rejected:
        if not summary.accepted:
            return "None of the rows could be scored."
        return f"The {judge} rejects none of {counted(summary.accepted, 'applicant')}."
    people = f"{summary.rejected:,} " + ("person" if summary.rejected == 1 else "people")
    way = "steady way" if record.settings.steady else "way"
    way = f"lasting {way}" if record.settings.survival else way
    helped = f"{percent(summary.rejected_with_recourse)} have a {way} to be accepted"
    stuck = f"{percent(summary.without_recourse / summary.rejected)} have none"
    if not summary.unknown:
        return f"Of the {people} this {judge} rejects, {helped}, and {stuck}."
    unknown = f"{percent(summary.unknown / summary.rejected)} are undecided"
    return f"Of the {people} this {judge} rejects, {helped}, {stuck}, and {unknown}."


def conditions(settings: Settings | SearchOptions) -> str:
    """What counts as a way to be accepted."""
    limits = [
        text.format(in_full(value))
        for text, value in (
            (f"costs at most {{}} ({settings.cost})", settings.budget),
            ("changes at most {} of the features", settings.max_changes),
            ("clears the cutoff by {}", settings.margin or None),
            ("ends within {} of an accepted applicant", settings.max_distance),
        )
        if value is not None
    ]
    extra = " and " + " and ".join(limits) if limits else ", whatever it costs"
    text = f"A plan counts if it keeps to the declared actions{extra}."
    if settings.steady:
        text += f" It must be steady: {going_further(settings.steady)} is accepted too."
    if settings.survival:
        text += (
            f" It must be expected to survive {asked_share(settings.survival)}, which is an "
            "estimate. A person with plans, of which none was found to last, is undecided."
        )
    return text


def any_plan_sentence(record: Record) -> str:
    assert record.any_plan is not None
    return (
        f"{share_of(record.any_plan.summary)} of the rejected have some plan, and "
        f"{share_of(record.summary)} have one that lasts."
    )


def any_plan_shares(record: Record) -> dict[tuple[str, str] | None, str]:
    """The share of the rejected with any plan, by column and group; under None for everyone."""
    if record.any_plan is None:
        return {}
    groups = record.any_plan.groups
    return {None: share_of(record.any_plan.summary)} | {
        (one.column, one.group): share_of(one) for one in groups
    }


def unaffordable_lines(record: Record) -> list[str]:
    """Which declared actions the budget rules out, also for a baseline if those are others."""
    cost, budget = record.settings.cost, record.settings.budget
    if budget is None:
        return []
    own = record.actions.unaffordable
    lines = [unaffordable_sentence(own, cost, budget)] if own else []
    if record.baseline and (theirs := record.baseline.actions.unaffordable) and theirs != own:
        lines.append(f"Under the baseline: {unaffordable_sentence(theirs, cost, budget)}")
    return lines


def gap_sentences(record: Record, opening: str = "By") -> list[str]:
    """One for every gap that was computed."""
    return [f"{opening} {gap.column}, {_gap_text(record, gap)}" for gap in record.gaps]


def baseline_gap_sentences(record: Record) -> list[str]:
    return gap_sentences(record.baseline, "Under the baseline, by") if record.baseline else []


def _gap_text(record: Record, gap: Gap) -> str:
    groups = {group.group: group for group in record.groups_by_column()[gap.column]}
    measure = _MEASURE_NAMES[gap.measure]
    if not gap.gap_max:
        return f"the {measure} is the same in the groups compared."
    low, high = (f"{n} ({share_of(groups[n], gap.measure)})" for n in (gap.lowest, gap.highest))
    doubt = "" if gap.ci_low else " Chance is not ruled out."
    (_, top), (bottom, _) = (
        fraction(groups[name], gap.measure).interval(record.settings.confidence)
        for name in (gap.lowest, gap.highest)
    )
    if gap.ci_low and len(groups) > 2 and bottom <= top:
        doubt = " The interval is for the widest gap of any two groups, which need not be these."
    small = " Small groups take part." * gap.small
    return (
        f"the {measure} is lowest for {low} and highest for {high}: a gap of "
        f"{points(gap.gap_min, gap.gap_max)} points ({level(record.settings)} interval "
        f"{points(gap.ci_low, gap.ci_high)}).{doubt}{small}"
    )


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
