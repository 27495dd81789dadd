"""What an audit says first: the differences that stand out, and what is new since last time."""

from collections.abc import Sequence
from itertools import groupby

from treecourse.audit.differences import dear_from
from treecourse.audit.impact import with_impacts
from treecourse.audit.record import Difference, Figures, Group, Lasting, Record
from treecourse.printing import DASH, beside, counted, percent
from treecourse.report import audit_weak_spots
from treecourse.report.audit_findings import level, share_of, span

_MOST_IN_FULL, _MOST_NAMED = 3, 30
_FOUR_FIFTHS = 0.8  # the usual yardstick, which rounding must not carry a ratio across
_MEASURES = {
    "acceptance": "Acceptance",
    "recourse": "Recourse among the rejected",
    "lasting": "Recourse that lasts",
    "effort": "Effort",
}
_INPUTS = {
    "model": "the model",
    "cutoff": "the cutoff",
    "policy": "the policy",
    "actions": "the actions",
    "reference": "the reference",
    "applicants": "the applicants",
}


def headlines(record: Record) -> list[str]:
    """A sentence or two each, for the first screen."""
    lines = _difference_lines(record, "others")
    if record.groups and not lines:
        lines.append("No difference between groups is more than chance could explain.")
    if record.previous is not None:
        changes = _difference_lines(record, "previous")
        chance = " No change in either is more than chance could explain." * (not changes)
        lines += [changed_sentence(record) + chance, *changes]
    if record.honoured is not None:
        lines.append(honoured_sentence(record))
    return lines + audit_weak_spots.headlines(record)


def correction(record: Record) -> str:
    if not record.comparisons:
        return ""
    return (
        "Every difference in acceptance, recourse, lasting recourse or effort that chance does not "
        f"explain is stated, at the {level(record.settings)} level with Holm's correction for "
        f"{counted(record.comparisons, 'comparison')}. One that is "
        "not stated may still be real, and none says what causes it."
    ) + _steady_caveat(record)


def _steady_caveat(record: Record) -> str:
    if not (record.groups and record.lasting):
        return ""
    examined = record.lasting[0].examined
    return (
        f" Lasting recourse was compared in a sample of only {examined:,}; "
        "the option steady compares everyone."
    ) * (examined < record.summary.with_recourse)


def ratio_text(ratio: float | None) -> str:
    return DASH if ratio is None else beside(round(ratio, 12), [_FOUR_FIFTHS], 2)


def above_one_note(record: Record) -> str:
    """Why an impact ratio is above 1, if any is."""
    if not any((group.impact_ratio or 0) > 1 for group in record.groups):
        return ""
    fewest = record.settings.small_group
    return f"A group of fewer than {fewest} people is not taken as best, so its ratio can pass 1."


def ratio_interval(group: Group) -> str:
    ends = group.impact_ratio_ci_low, group.impact_ratio_ci_high
    return DASH if None in ends else " to ".join(dict.fromkeys(map(ratio_text, ends)))


def lowest_impact(record: Record) -> Group | None:
    """Of the groups with enough people, if any have."""
    columns = [own for own in record.groups_by_column().values() if len(own) > 1]
    rated = [one for own in columns for one in own if one.impact_ratio is not None]
    large = [one for one in rated if one.rows - one.errors >= record.settings.small_group]
    return min(large or rated, key=lambda one: one.impact_ratio or 0.0, default=None)


def steady_by_group(record: Record) -> dict[tuple[str | None, str | None], Lasting]:
    return {(one.column, one.group): one for one in record.lasting}


def steady_basis(record: Record) -> str:
    examined, out_of = record.lasting[0].examined, record.summary.with_recourse
    sample = "all" if examined == out_of else f"a seeded sample of {examined:,} of the"
    return f"{sample} {out_of:,} with recourse"


def steady_sentence(record: Record) -> str:
    found = record.lasting[0]
    return (
        f"Of {steady_basis(record)}, {span(found.share, found.share_max)} have a steady plan, "
        f"which stays accepted if they go further ({level(record.settings)} interval "
        f"{span(found.ci_low, found.ci_high)})."
    )


def changed_sentence(record: Record) -> str:
    assert record.previous is not None and record.changed is not None
    states = {text: getattr(record.changed, name) for name, text in _INPUTS.items()}
    if not (record.model.policy or record.previous.model.policy):
        del states["the policy"]
    settings = record.changed.settings
    states |= {f"the settings ({', '.join(settings)})": True} if settings else {}
    changed, same = ([text for text in states if states[text] is kind] for kind in (True, False))
    when = f"audit of {record.previous.date}" if record.previous.date else "previous audit"
    text = f"Since the {when}, {_listed(changed) or 'nothing that it recorded'} changed"
    text += f"; {_listed(same)} did not." if changed and same else "."
    if record.changed.model is None:
        text += " It does not record enough to tell whether the model did."
    then, now = record.previous.summary, record.summary
    return (
        f"{text} Acceptance went from {percent(then.acceptance_rate)} to "
        f"{percent(now.acceptance_rate)}, and recourse among the rejected from {share_of(then)} to "
        f"{share_of(now)}{', under other settings' * bool(settings)}."
    )


def honoured_sentence(record: Record) -> str:
    found = record.honoured
    assert found is not None
    if not found.issued:
        return "No plans were issued last time."
    scored = found.honoured + found.rejected
    text = f"Of {counted(found.issued, 'plan')} issued last time, today's decision still accepts "
    text += f"{found.honoured:,}" + f" ({percent(found.honoured / found.issued)})" * bool(scored)
    text += f" and rejects {found.rejected:,}"
    text += f", {found.declined:,} of them only by a knock-out." if found.declined else "."
    text += f" {found.unreadable:,} could not be scored." * bool(found.unreadable)
    return text + f" For {found.unmatched:,}, the applicant was not found." * bool(found.unmatched)


def then_and_now(record: Record) -> tuple[list[tuple[str, Figures, Figures]], list[str]]:
    """Everyone and the groups that both audits have, and the columns with groups that are new."""
    assert record.previous is not None
    then = {(one.column, one.group): one for one in with_impacts(record.previous).groups}
    rows: list[tuple[str, Figures, Figures]] = [
        ("Everyone", record.previous.summary, record.summary)
    ]
    new: dict[str, None] = {}
    for one in record.groups:
        if before := then.get((one.column, one.group)):
            rows.append((f"{one.column}: {one.group}", before, one))
        else:
            new[one.column] = None
    return rows, list(new)


def _difference_lines(record: Record, against: str) -> list[str]:
    order, lines = list(_MEASURES), []
    found = [one for one in record.differences if one.against == against]
    found.sort(key=lambda one: order.index(one.measure))
    by_column = against == "others"
    for (measure, column), own in groupby(found, lambda d: (d.measure, by_column and d.column)):
        subject = _MEASURES[measure]
        subject += f" ({steady_basis(record)})" if measure == "lasting" and record.lasting else ""
        subject += (
            f" (plans that cost {dear_from(record):g} or more)" if measure == "effort" else ""
        )
        subject += f" differs by {column}" if by_column else " has changed"
        sides: dict[bool, list[Difference]] = {}
        for one in own:
            sides.setdefault(one.count * one.other_out_of > one.other * one.out_of, []).append(one)
        words = ("lower", "higher") if by_column else ("down", "up")
        parts = [
            f"{words[is_higher]} for {_named(record, sides[is_higher])}"
            for is_higher in sorted(sides, reverse=measure == "effort")  # the worse off first
        ]
        lines.append(f"{subject}: {'; '.join(parts)}.")
    return lines


def _named(record: Record, differences: Sequence[Difference]) -> str:
    groups = {(one.column, one.group): one for one in record.groups}
    names: list[str] = []
    for one in sorted(differences, key=lambda one: one.p_value)[:_MOST_NAMED]:
        own, other = (
            span(count / size, (count + unknown) / size)
            for count, unknown, size in (
                (one.count, one.unknown, one.out_of),
                (one.other, one.other_unknown, one.other_out_of),
            )
        )
        whom = one.group if one.against == "others" else f"{one.column} {one.group}"
        whom = "everyone" if one.column is None else whom
        if len(names) >= _MOST_IN_FULL:
            names.append(f"{whom}")
        elif one.against == "previous":
            names.append(f"{whom} ({own}, from {other})")
        elif one.measure == "acceptance" and one.count * one.other_out_of < one.other * one.out_of:
            ratio = ratio_text(groups[one.column or "", one.group or ""].impact_ratio)
            names.append(
                f"{one.group} ({own} against {other} for the others, impact ratio {ratio})"
            )
        else:
            names.append(f"{one.group} ({own} against {other})")
    more = len(differences) - len(names)
    return _listed(names + [f"{more:,} more, which the JSON lists"] * bool(more))


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
