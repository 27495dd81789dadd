"""A decision and a plan in separate sentences, for a screen to lay out."""

import math
from typing import Any

from treecourse.printing import beside, cost_text
from treecourse.report import plan_text
from treecourse.report.policy_text import cutoff_text, points_text
from treecourse.report.reason_text import NO_WORDING
from treecourse.report.survival_text import survival_text
from treecourse.tables.json_values import Data


def decision_words(decision: Data) -> dict[str, Any]:
    """From what `decision_data` gives."""
    is_points, passes = decision["points"] is not None, decision["score_passes"]
    value = decision["points" if is_points else "probability"]
    cutoff = math.nan if decision["cutoff"] is None else decision["cutoff"]
    limits = [cutoff] if math.isfinite(cutoff) else []
    if is_points or decision["measure"] == "score":
        subject, score = "score", points_text(value, limits)
    elif decision["measure"] == "prediction":
        subject, score = "prediction", beside(value, limits, 6, "g", comma=True)
    else:
        subject, score = "probability of the desired outcome", beside(value, limits)
    verdict = "Accepted" if decision["accepted"] else "Declined by policy" if passes else "Rejected"
    needed = f"cutoff {cutoff_text(cutoff)}" if limits else None
    against = f", against a cutoff of {cutoff_text(cutoff)}" if limits else ""
    caveat = " That passes, but no score outweighs a knock-out." * (passes > decision["accepted"])
    return {
        "verdict": verdict,
        "standing": f"The {subject} is {score}{against}.{caveat}",
        "glance": f"{verdict}: {', '.join(filter(None, (score, needed)))}",
        # Unlike an applicant, an officer is better served by columns' names than by a placeholder.
        "reasons": [
            (", ".join(one["features"]) if one["text"] == NO_WORDING else one["text"])
            + f". {one['remark']}" * bool(one["remark"])
            for one in decision["reasons"]
        ],
        "score": score,
        "cutoff": needed,
        "gauge": _gauge(decision, value, cutoff) if limits else None,
    }


def plan_words(plan: Data, place: int = 0) -> dict[str, Any]:
    """`place` is the plan's among alternatives. Each step has an entry in "ranges"."""
    if plan["status"] == "accepted":
        return {"finding": "There is nothing to change.", "obstacles": []}
    if plan["status"] not in plan_text.WITH_PLAN:
        why_not = None if place else plan.get("why_not")
        return {
            "finding": plan_text.alternative_text(plan, place + 1) if place else _finding(plan),
            "best": why_not and plan_text.best_text(why_not, plan),
            "obstacles": [
                {"heading": heading, "limits": limits}
                for heading, limits in (plan_text.obstacles(why_not) if why_not else ())
            ],
        }
    which = f"{'next ' * bool(place)}cheapest {'steady ' * bool(plan['options'].get('steady'))}plan"
    followers = [plan["changes"][name]["text"] for name in plan["derived"]]
    cost = cost_text(float(plan["cost"]), plan["options"]["budget"])
    return {
        "finding": _finding(plan),
        "proof": f"the {which}, proved"
        if plan["status"] == "optimal"
        else f"not proved the {which}",
        "ranges": [plan_text.range_words(step) for step in plan["steps"]],
        "consequences": f"As a result, {'; '.join(followers)}." if followers else None,
        "outcome": f"Cost {cost}; {plan_text.score_after_text(plan)}.",
        "steadiness": plan_text.steadiness_text(plan) if "steady" in plan else None,
        "survival": survival_text(plan),
    }


def _finding(plan: Data) -> str:
    return plan_text.finding(plan).removesuffix(":").removesuffix(".") + "."


def _gauge(decision: Data, value: float, cutoff: float) -> dict[str, Any] | None:
    """Places from 0 to 1 in the reference's range of scores, with the better end at 1."""
    ends = [one for one in (*decision["score_range"], value, cutoff) if math.isfinite(one)]
    low, high = min(ends), max(ends)
    if low == high:
        return None
    worst, best = (low, high) if decision["higher_is_better"] else (high, low)
    score, needed = (min(max((one - worst) / (best - worst), 0), 1) for one in (value, cutoff))
    return {"score": score, "cutoff": needed, "passes": decision["score_passes"]}
