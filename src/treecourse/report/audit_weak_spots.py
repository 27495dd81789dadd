"""In words: who is stuck, and where the model misbehaves."""

from collections.abc import Iterator

from treecourse.audit.record import Cell, Criterion, Dip, Direction, Protected, Record, StuckSegment
from treecourse.printing import counted, percent
from treecourse.report.audit_findings import level, span
from treecourse.report.step_text import amount_text


def headlines(record: Record) -> list[str]:
    lines = []
    if record.segments and record.segments.rules:
        first = record.segments.rules[0]
        lines.append(
            f"The largest segment of those who are stuck: {rule_text(first)}. {stuck_text(first)}"
        )
    if behaviour := record.behaviour:
        lowering = [one for one in behaviour.directions if one.lowers_score]
        if lowering:
            moves = counted(len(behaviour.directions), "move")
            text = f"Of {moves} with a declared direction, {len(lowering)} can lower the score."
            if (worst := max(lowering, key=lambda one: one.turned)).turned:
                text += f' "{move_name(worst)}" could cost {worst.turned:,} of the '
                text += f"{behaviour.accepted:,} accepted people examined their acceptance."
            lines.append(text)
        if names := [
            one.label for one in behaviour.protected if one.to_accepted or one.to_rejected
        ]:
            lines.append(f"A protected feature alone changes some decisions: {', '.join(names)}.")
    return lines


def rule_text(segment: StuckSegment) -> str:
    return ", and ".join(map(_condition_text, segment.conditions))


def stuck_text(segment: StuckSegment) -> str:
    if segment.proved:
        return "It is proved that nobody in it has a plan, whatever their other values."
    unknown = f", and {segment.unknown:,} are unknown" * bool(segment.unknown)
    stuck, rejected = segment.without_recourse, segment.rejected
    return f"In a seeded sample, {stuck:,} of its {rejected:,} rejected have no plan{unknown}."


def stuck_interval(record: Record, segment: StuckSegment) -> str:
    return f"{level(record.settings)} interval {span(segment.ci_low, segment.ci_high)}"


def blocker_text(segment: StuckSegment) -> tuple[str, str]:
    """What blocks them, and the count behind that. A limit that frees few is no cause."""
    limit, opens, tried = segment.limit, segment.opens, segment.tried
    undecided = f"; {segment.undecided:,} undecided" * bool(segment.undecided)
    if not tried:
        return "Not examined", "Nobody in it was in the sample for limits"
    if limit is None:
        return "No single limit was found", f"Lifting one frees none of {tried:,} tried{undecided}"
    count = f"frees {opens:,} of {tried:,} tried{undecided}"
    if segment.is_knock_out or 2 * opens >= tried:
        return limit, f"Lifting it alone {count}"
    return "No one limit for most", f'At best, lifting "{limit}" {count}'


def segments_summary(record: Record) -> str:
    found = record.segments
    assert found is not None
    if not found.rules:
        return "No short rule sets the people without a way out apart by more than chance would."
    rules = "This rule describes" if len(found.rules) == 1 else "These rules describe"
    share = percent(found.covered / found.without_recourse)
    return f"{rules} {share} of the {found.without_recourse:,} people counted who have no way out."


def segments_basis(record: Record) -> str:
    found = record.segments
    assert found is not None
    rest = f"the other {found.counted_on:,}"
    if found.found_on + found.counted_on < record.summary.rejected:
        rest = f"another of {found.counted_on:,}"
    return (
        f"Rules were sought in a seeded sample of {found.found_on:,} of the "
        f"{record.summary.rejected:,} rejected, and counted in {rest}."
    )


def examined(record: Record, kind: str) -> str:
    """`kind` is "accepted" or "rejected"."""
    count, total = getattr(record.behaviour, kind), getattr(record.summary, kind)
    whom = "all" if count == total else f"a seeded sample of {count:,} of the"
    return f"{whom} {total:,} {kind}"


def move_name(direction: Direction) -> str:
    if direction.change == "wait":
        return direction.label
    return f"{direction.label}, {'up' if direction.change == 'increase' else 'down'}"


def verdict(direction: Direction) -> str:
    return {True: "Can lower it", False: "Never lowers it", None: "Undecided"}[
        direction.lowers_score
    ]


def examples(record: Record, direction: Direction) -> list[str]:
    lines = []
    for dip in filter(None, (direction.real, direction.made_up)):
        who = "A made-up applicant" if dip.row is None else f"Row {dip.row:,}"
        is_worst = direction.is_worst and dip is (direction.made_up or direction.real)
        old, new = (_cell_text(cell, dip.unit) for cell in (dip.old, dip.new))
        if isinstance(dip.old, float) and isinstance(dip.new, int | float):
            short = [amount_text(one, dip.unit or "", rounded=True) for one in (dip.old, dip.new)]
            old = short[0] if len({one.removeprefix("about ") for one in short}) == 2 else old
        move = f"wait {new}" if direction.change == "wait" else f"from {old} to {new}"
        lines.append(f"{who}: {move}, and {_fall(record, dip)}{' (the worst possible)' * is_worst}")
    if direction.why_undecided:
        lines.append(f"No example was found, but {direction.why_undecided}")
    return lines or ["Proved"]


def turned_text(direction: Direction) -> str:
    notes = [f"{direction.by_policy:,} by policy"] * bool(direction.by_policy)
    notes += [f"{direction.undecided:,} more undecided"] * bool(direction.undecided)
    return f"{direction.turned:,}" + f" ({', '.join(notes)})" * bool(notes)


def protected_text(one: Protected) -> str:
    if not one.is_read:
        return "the decision reads no column of this name."
    return (
        f"another value would reject {one.to_rejected:,} of the accepted, and accept "
        f"{one.to_accepted:,} of the rejected."
        + f" {one.undecided:,} are undecided."
        * bool(one.undecided)
    )


def paragraphs(record: Record) -> Iterator[list[str]]:
    """For a terminal."""
    if record.segments:
        lines = [f"Who is stuck. {segments_summary(record)} {segments_basis(record)}"]
        for one in record.segments.rules:
            blocker, count = blocker_text(one)
            lines.append(f"  {rule_text(one)}. {stuck_text(one)} In the way: {blocker}. {count}.")
        yield lines
    if record.behaviour and record.behaviour.directions:
        whom = examined(record, "accepted")
        yield [
            f"What each declared direction does to the score, and how many of {whom} it can turn:",
            *(
                f"  {move_name(one)}: {verdict(one).lower()}; {turned_text(one)}"
                for one in record.behaviour.directions
            ),
        ]
    if record.behaviour and record.behaviour.protected:
        whom = f"{examined(record, 'accepted')} and {examined(record, 'rejected')}"
        own = (f"  {one.label}: {protected_text(one)}" for one in record.behaviour.protected)
        yield [f"Each protected feature alone, for {whom}:", *own]


def _condition_text(one: Criterion) -> str:
    low, high = (_cell_text(end, one.unit) for end in (one.min, one.max))
    words = [f"at least {low}"] * (one.min is not None) + [f"at most {high}"] * (
        one.max is not None
    )
    if len(words) == 2:
        words = [low if low == high else f"from {low} to {high}"]
    for cell in one.values:
        is_code = cell in one.codes and not isinstance(cell, str)
        words.append(
            f"the code {_cell_text(cell, None)}" if is_code else _cell_text(cell, one.unit)
        )
    return f"{one.label} is {' or '.join(words)}"


def _cell_text(cell: Cell, unit: str | None) -> str:
    if cell is None or isinstance(cell, bool):
        return "missing" if cell is None else str(cell)
    return f'"{cell}"' if isinstance(cell, str) else amount_text(cell, unit or "", rounded=False)


def _fall(record: Record, dip: Dip) -> str:
    """With the digits that it takes to tell the two apart."""
    subject, kind, least, (old, new) = (
        "the chance of the desired outcome",
        "%",
        1,
        dip.probabilities,
    )
    if dip.points:
        subject, kind, least, (old, new) = "the score", "f", 0, dip.points
    elif record.model.is_regression:
        subject, kind, least = "the prediction", "g", 4
    for digits in range(least, 17):
        first, second = (f"{value:,.{digits}{kind}}" for value in (old, new))
        if first != second:
            break
    return f"{subject} goes from {first} to {second}{' points' * bool(dip.points)}"
