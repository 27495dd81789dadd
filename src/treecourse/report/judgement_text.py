"""A judgement of advice, for a terminal."""

from collections.abc import Iterator

from treecourse.audit.judging import Scores, Verdict
from treecourse.printing import beside, counted, percent, printable
from treecourse.report.audit_findings import span
from treecourse.report.audit_text import table_lines, wrapped

_MOST_LISTED = 10


def judgement_text(verdict: Verdict) -> str:
    return printable("\n\n".join("\n".join(lines) for lines in _paragraphs(verdict)))


def _paragraphs(verdict: Verdict) -> Iterator[list[str]]:
    scores = verdict.summary
    if not scores.rejected:
        yield ["None of the applicants is rejected, so there is no advice to judge."]
    else:
        yield [
            wrapped(
                f"Of {counted(scores.rejected, 'rejected applicant')}, {scores.advised:,} got "
                f"advice. It works for {scores.valid:,}, and also keeps to the actions for "
                f"{scores.valid_and_legal:,}."
            )
        ]
        yield table_lines(_shares(scores))
    if verdict.broken:
        heading = "Broken, by share of the edited rows:"
        lines = [f"  {percent(b.share):>6}  {b.subject} {b.problem}" for b in verdict.broken]
        more = [f"  and {len(lines) - _MOST_LISTED} more"] * (len(lines) > _MOST_LISTED)
        yield [heading, *lines[:_MOST_LISTED], *more]
    if lines := list(map(wrapped, _effort_and_realism(scores, verdict.cost))):
        yield lines
    if scores.errors:
        yield [f"{counted(scores.errors, 'row')} could not be read."]


def _shares(scores: Scores) -> list[list[str]]:
    most = (scores.with_recourse + scores.unknown) / scores.rejected
    steady = [] if scores.steady is None else [percent(scores.steady / scores.rejected)]
    return [
        ["Plain validity", percent(scores.validity)],
        ["Constrained validity", percent(scores.constrained_validity)],
        ["  as a share of plain validity (retained)", percent(scores.retained)],
        ["  if values may fall between steps", percent(scores.constrained_validity_off_step)],
        ["  if forbidden changes are undone", percent(scores.validity_after_undoing)],
        *(["  if it must be steady too", share] for share in steady),
        ["  the most that any advice could reach", span(scores.best_possible, most)],
    ]


def _effort_and_realism(scores: Scores, cost: str) -> Iterator[str]:
    if scores.compared:
        ratio = scores.median_cost_ratio
        yield (
            f"Effort ({cost}), where the advice works and is allowed: a median of "
            f"{scores.median_cost:.3g}, against {scores.median_optimal_cost:.3g} for the optimum"
            + ("" if ratio is None else f"; the median ratio is {beside(round(ratio, 9), [1], 2)}")
            + f". It is optimal for {scores.optimal:,} of {scores.compared:,}."
        )
    if scores.median_distance is not None:
        others = {
            "for the cheapest plans": scores.median_optimal_distance,
            "for real applicants": scores.median_real_distance,
        }
        yardsticks = "".join(f", {d:.2f} {whose}" for whose, d in others.items() if d is not None)
        yield (
            "Realism, as the median distance to an accepted applicant: "
            f"{scores.median_distance:.2f} for advice that works{yardsticks}."
        )
