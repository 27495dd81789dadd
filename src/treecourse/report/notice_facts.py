"""What the templates of a notice can use. These names are a promise to users."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from treecourse.printing import beside, in_full
from treecourse.report import advice_text
from treecourse.report.policy_text import cutoff_text, points_text
from treecourse.report.reason_text import LenderFlag, StatedReason
from treecourse.tables.json_values import Data
from treecourse.tables.names import listing

# The fields that each built-in template should have.
STYLES = {"us": ("date", "lender", "address", "agency"), "eu": ("date", "lender", "contact")}
_PLACED = {"name", "lender", "address", "contact", "agency", "bureau", "score_date"}


class ScoreFacts(NamedTuple):
    measure: str  # "points", "probability" or "prediction"
    value: float
    cutoff: float | None
    low: float
    high: float
    is_observed: bool  # the range is that of the reference, and not the lender's own
    lower_is_better: bool
    passes: bool


def notice_facts(
    fields: Mapping[str, str],
    reasons: Sequence[StatedReason],
    score: ScoreFacts,
    status: str,
    options: Data,
    has_policy: bool,
) -> dict[str, Any]:
    """All but the "plans", the "offers" and each feature "alone"."""
    accepted = score.passes and not reasons
    return {
        "name": fields.get("name"),
        "fields": dict(fields),
        "details": [
            {"label": key[0].upper() + key[1:].replace("_", " "), "value": value}
            for key, value in fields.items()
            if key not in _PLACED
        ],
        "judge": advice_text.judge_of(has_policy),
        "accepted": accepted,
        "reasons": [
            {key: getattr(one, key) for key in ("code", "text", "remark", "is_knock_out")}
            for one in reasons
        ],
        "reasons_note": _reasons_note(reasons),
        "score": score._asdict() | _score_sentences(score, accepted),
        "status": status,
        "closing": "" if accepted else advice_text.closing(status, options, has_policy),
    }


def notice_flags(
    fields: Mapping[str, str], style: str, score: ScoreFacts, unlabelled: Sequence[str]
) -> Iterator[LenderFlag]:
    if missing := [key for key in STYLES[style] if key not in fields]:
        yield LenderFlag(
            "fields", f"The {style.upper()} style wants the fields {listing(missing)}."
        )
    if not (score.is_observed or score.low <= score.value <= score.high):
        yield LenderFlag(
            "range", "The score is outside the range that the notice states.", (), True
        )
    if unlabelled:
        text = f"The action file has no label for {listing(unlabelled)}, so names are printed."
        yield LenderFlag("unlabelled", text, tuple(unlabelled))


def _reasons_note(reasons: Sequence[StatedReason]) -> str:
    count = sum(one.is_knock_out for one in reasons)
    rest = len(reasons) - count
    scored = "counted most against your score" + ", the most important first" * (rest > 1)
    if not count:
        return f"{'These' if rest > 1 else 'This'} {scored}." * bool(rest)
    rules = "Each of these" if count > 1 else "This"
    if rest:
        rules = f"Each of the first {count}" if count > 1 else "The first"
    others = f" The other{'s' * (rest > 1)} {scored}." * bool(rest)
    return f"{rules} rules out an application whatever its score.{others}"


def _score_sentences(score: ScoreFacts, accepted: bool) -> dict[str, str]:
    limits, unit = [] if score.cutoff is None else [score.cutoff], ""
    if score.measure == "points":
        figure, unit = points_text(score.value, limits), " points"
    else:
        figure = beside(
            score.value, limits, *((3, "f") if score.measure == "probability" else (6, "g"))
        )
    verdict = ""
    if not accepted:
        verdict = ", which would have been enough" if score.passes else ", which falls short"
    low, high = in_full(score.low), in_full(score.high)
    span = f"Scores range from {low} to {high}{unit}"
    if score.is_observed and score.low <= score.high:
        low, high = _outwards(score.low, score.high)
        span = f"The scores that we have given range from {low} to {high}{unit}"
    elif score.is_observed:  # every score is infinite
        span = "The scale has no ends"
    needed = ""
    if score.cutoff is not None and math.isfinite(score.cutoff):
        side = "at most" if score.lower_is_better else "at least"
        needed = f"An application like yours needs {side} {cutoff_text(score.cutoff)}{unit}."
    return {
        "text": figure,
        "summary": f"Your score in our own scoring model is {figure}{verdict}.",
        "range_text": f"{span}, and {'lower' if score.lower_is_better else 'higher'} is better.",
        "cutoff_text": needed,
    }


def _outwards(low: float, high: float) -> tuple[str, str]:
    """Rounded to about a hundredth of the range, which still holds every score."""
    decimals = max(2 - math.floor(math.log10(high - low or 1)), 0)
    ends = math.floor(low * 10**decimals), math.ceil(high * 10**decimals)
    return f"{ends[0] / 10**decimals:.{decimals}f}", f"{ends[1] / 10**decimals:.{decimals}f}"
