"""An audit as a few paragraphs for a terminal."""

import textwrap
from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from treecourse.audit.record import Figures, Group, Record
from treecourse.printing import cost_text, percent, printable
from treecourse.report import audit_findings as wording
from treecourse.report import audit_lead as lead
from treecourse.report import audit_weak_spots
from treecourse.report.audit_findings import interval_of, share_of

_WIDTH = 100
_MOST_LISTED = 5
_MOST_GROUPS = 40


def audit_text(record: Record) -> str:
    return printable("\n\n".join("\n".join(lines) for lines in _paragraphs(record)))


def wrapped(text: str) -> str:
    return textwrap.fill(text, _WIDTH)


def table_lines(rows: Sequence[Sequence[str]]) -> list[str]:
    """The first column to the left, the others to the right."""
    rows = [[printable(" ".join(cell.splitlines())) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        pads = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        rest = (pad + cell for pad, cell in zip(pads[1:], row[1:], strict=True))
        lines.append("  ".join([row[0] + pads[0], *rest]).rstrip())
    return lines


def _paragraphs(record: Record) -> Iterator[list[str]]:
    summary, level = record.summary, wording.level(record.settings)
    yield [wrapped(wording.finding(record)), wrapped(wording.conditions(record.settings))]
    if lines := lead.headlines(record):
        bullets = [textwrap.fill(f"- {line}", _WIDTH, subsequent_indent="  ") for line in lines]
        yield [*bullets, *filter(None, [wrapped(lead.correction(record))])]
    if lines := wording.unaffordable_lines(record):
        yield list(map(wrapped, lines))
    yield _table(record)
    ratio = f"{share_of(summary, 'recourse_ratio')} ({level} interval "
    ratio += f"{interval_of(summary, 'recourse_ratio')})"
    lines = [f"Recourse ratio, which counts the accepted too: {ratio}."]
    if record.any_plan is not None and summary.rejected:
        lines.insert(0, wording.any_plan_sentence(record))
    if record.lasting:
        lines.insert(0, lead.steady_sentence(record))
    lines += wording.gap_sentences(record)
    if record.change is not None:
        lines += [wording.change_sentence(record), *wording.baseline_gap_sentences(record)]
    yield list(map(wrapped, lines))
    for heading, *lines in audit_weak_spots.paragraphs(record):
        yield [
            wrapped(heading),
            *(textwrap.fill(one, _WIDTH, subsequent_indent="    ") for one in lines),
        ]
    if record.declines:
        yield table_lines(declined_rows(record))
    if lines := list(_depth(record)):
        yield lines
    if summary.errors:
        examples = (f"  Row {error.row}: {error.message}" for error in record.first_errors)
        yield [wording.errors_sentence(record), *examples]


def _table(record: Record) -> list[str]:
    def line(name: str, figures: Figures, with_any: str | None) -> list[str]:
        accepted = f"{figures.accepted:,}", percent(figures.acceptance_rate)
        impact = lead.ratio_text(figures.impact_ratio) if isinstance(figures, Group) else ""
        counts = figures.with_recourse, figures.without_recourse, figures.unknown
        shares = share_of(figures), interval_of(figures), share_of(figures, "recourse_ratio")
        return [name, *accepted, impact, *map("{:,}".format, counts), *shares, with_any or ""]

    interval = f"{wording.level(record.settings)} interval"
    rows = [
        ["", "Accepted", "Of all", "Recourse", "None", "Unknown", "Of rejected", interval, "Ratio"]
    ]
    rows[0].insert(3, "Impact" if record.groups else "")
    with_any = wording.any_plan_shares(record)
    rows[0].append("Any plan" if with_any else "")
    rows.append(line("Everyone", record.summary, with_any.get(None)))
    if record.baseline is not None:
        theirs = wording.any_plan_shares(record.baseline).get(None)
        rows.append(line("  under the baseline", record.baseline.summary, theirs))
    notes = []
    for column, groups in record.groups_by_column().items():
        rows.append([column, *[""] * 10])
        rows += [
            line(f"  {one.group}{' *' * one.small}", one, with_any.get((column, one.group)))
            for one in groups[:_MOST_GROUPS]
        ]
        if len(groups) > _MOST_GROUPS:
            notes.append(f"Only {_MOST_GROUPS} of the {len(groups)} groups of {column} are shown.")
    if any(group.small for group in record.groups):
        notes.append(f"* A small group: fewer than {record.settings.small_group} are rejected.")
    if above_one := lead.above_one_note(record):
        notes.append(above_one)
    columns = zip(*rows, strict=True)
    shown = (one for one in columns if one[0] != "Unknown" or set(one[1:]) - {"", "0"})
    return table_lines(list(zip(*filter(any, shown), strict=True))) + notes


def declined_rows(record: Record) -> list[list[str]]:
    """A heading, each knock-out, all of them together, and that for each group."""
    rows = [["Declined by policy", "People", "Score passes", "Recourse", "None"]]
    own = [one for one in record.declines if one.column is None and one.when]
    together = [one for one in record.declines if not one.when][: _MOST_GROUPS + 1]
    for one in (*own, *together):
        name = "Any knock-out" if one.column is None else f"  any, {one.column} {one.group}"
        if one.when:
            name = f"{one.code}: " * bool(one.code) + (one.text or one.when)
        counts = one.people, one.score_passes, one.with_recourse, one.without_recourse
        rows.append([name, *map("{:,}".format, counts)])
    return rows


def _depth(record: Record) -> Iterator[str]:
    if record.curve and record.settings.budget is not None:
        last = record.curve[-1]
        share = wording.span(last.rejected_with_recourse, last.rejected_with_recourse_max)
        yield f"Without any budget, {share} of the rejected would have recourse."
    if effort := record.effort:
        median, p90 = (cost_text(c, record.settings.budget) for c in (effort.median, effort.p90))
        yield (
            f"Effort: the median plan costs {median}, and nine in ten at most "
            f"{p90}; a plan has {effort.mean_changes:.1f} steps on average."
        )
    if realism := record.realism:
        yield wrapped(
            f"Realism, from {wording.basis(realism, 'plans')}: the median plan ends "
            f"{realism.median:.2f} from an accepted applicant, where real ones are "
            f"{realism.real.median:.2f} from each other."
        )
    if record.features:
        yield "Plans most often use:"
        for use in record.features[:_MOST_LISTED]:
            yield f"  {percent(use.share):>6}  {use.label}"
    if blockers := record.blockers:
        whom = wording.basis(blockers, "without recourse")
        yield f"Lifting one limit would open a way for, of {whom}:"
        for limit in blockers.limits[:_MOST_LISTED]:
            undecided = f" ({limit.undecided:,} more undecided)" * bool(limit.undecided)
            yield f"  {percent(limit.share):>6}  {limit.text}{undecided}"
        if blockers.no_single_limit:
            share = percent(blockers.no_single_limit / blockers.count)
            yield f"  For {share}, no single limit would."
