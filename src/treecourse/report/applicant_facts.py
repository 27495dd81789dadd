"""What the templates of a letter and of a page can use, from `ApplicantReport.to_dict`."""

from typing import Any

from treecourse.advice.options import SearchOptions
from treecourse.printing import beside, counted, in_full
from treecourse.report import advice_text
from treecourse.report.audit_findings import conditions
from treecourse.report.plan_text import (
    WITH_PLAN,
    best_text,
    probability_text,
    range_words,
    score_after_text,
    standing_of,
    steadiness_text,
)
from treecourse.report.policy_text import against_cutoff, decline_words, points_text
from treecourse.report.survival_text import asked_share, survival_text
from treecourse.tables.json_values import Data
from treecourse.tables.names import tidy

_FINDINGS = {
    "accepted": "{} accepts this application.",
    "impossible": "{} rejects this application, and no allowed change would alter that.",
    "unknown": "{} rejects this application. No plan was found, and none is ruled out.",
}
_STEADY_FINDINGS = {
    "impossible": "{} rejects this application, and no steady plan would alter that.",
    "unknown": "{} rejects this application. No steady plan was found, nor is one ruled out.",
}


def letter_facts(report: Data) -> dict[str, Any]:
    """These names are a promise to users, who write their own templates."""
    first = report["plans"][0]
    asked = first["options"] | {"limits": first.get("limits")}
    own, stated = standing_of(first) or {}, report["stated_reasons"]
    told = [{key: one[key] for key in ("code", "text", "remark")} for one in stated]
    n_declines, has_codes = sum(one["is_knock_out"] for one in stated), report["has_codes"]
    planned = (plan for plan in report["plans"] if plan["status"] in WITH_PLAN)
    return {
        "name": tidy(report["name"]) if report["name"] else None,
        "status": first["status"],
        "accepted": first["status"] == "accepted",
        "probability": float(first["probability_before"]),
        "has_policy": bool(own),
        **{key: None if own.get(key) is None else float(own[key]) for key in ("points", "cutoff")},
        "score_passes": own.get("score_passes", first["status"] == "accepted"),
        "judge": advice_text.judge_of(bool(own)),
        "declines": told[:n_declines],
        "coded_reasons": told[n_declines:] if has_codes else [],
        "limited": advice_text.is_limited(asked),
        "steady": bool(asked.get("steady")),
        "survival": asked.get("survival"),
        "reasons": [
            {
                "feature": reason["feature"],
                "label": reason["label"],
                "value": reason["value_text"],
                "changeable": reason["changeable"],
                "passes_with_time": reason["passes_with_time"],
            }
            for reason in report["reasons"]["reasons"]
        ],
        "plans": [_plan_facts(plan) for plan in planned],
        "closing": advice_text.closing(first["status"], asked, bool(own)),
    }


def page_facts(report: Data, first: Data) -> dict[str, Any]:
    """`first` is the report's first plan, with its "why_not"."""
    facts = letter_facts(report)
    steps = counted(len(first["steps"]), "change")
    helped = f"{{}} rejects this application, and would accept it after {steps}."
    judge = "The policy" if facts["has_policy"] else "The model"
    planned = (plan for plan in report["plans"] if plan["status"] in WITH_PLAN)
    for plan, data in zip(facts["plans"], planned, strict=True):
        after = f"the {first['measure']} becomes {_figure(plan['probability'], first)}"
        plan["score_text"] = score_after_text(data) if facts["has_policy"] else after
    findings = _FINDINGS | (_STEADY_FINDINGS if facts["steady"] else {})
    if facts["survival"]:
        aim = f"to survive {asked_share(facts['survival'])}"
        findings["unknown"] = f"{{}} rejects this application. No plan was found {aim}."
    best = first.get("most_durable")
    return facts | {
        "most_durable": best and _plan_facts({"steady": None} | best),
        "finding": findings.get(first["status"], helped).format(judge),
        "standing": _standing(first, report["model"]["threshold"]),
        "best": first["why_not"] and best_text(first["why_not"], first),
        "conditions": conditions(SearchOptions(**first["options"])),
        "declines": [
            {"code": one["code"], "text": decline_words(one)}
            for one in (standing_of(first) or {}).get("declines", ())
        ],
        "flags": [flag["text"] for flag in report["flags"]],
        "first": first,
        "report": report,
    }


def advice_facts(plan: Data, has_policy: bool) -> dict[str, Any]:
    """What a letter and a notice both say of a plan."""
    steady, survival = plan["steady"], plan.get("survival")
    return {
        "opening": advice_text.opening(has_policy, len(plan["steps"])),
        "steps": [
            {"text": step["text"], "safe_range": range_words(step)} for step in plan["steps"]
        ],
        "remarks": advice_text.remarks(steady, bool(plan["options"].get("steady")), survival),
        "steady": steady,
        "survival": survival,
        "wait_months": sum(step.get("months", 0) for step in plan["steps"]),
    }


def _plan_facts(plan: Data) -> dict[str, Any]:
    return advice_facts(plan, "policy" in plan) | {
        "consequences": [c["text"] for c in plan["changes"].values() if c["kind"] != "direct"],
        "cost": float(plan["cost"]),
        "probability": float(plan["probability"]),
        "points": None if plan.get("points") is None else float(plan["points"]),
        "proved": plan["status"] == "optimal",
        "steady_text": steadiness_text(plan),
        "survival_text": survival_text(plan),
    }


def _standing(plan: Data, threshold: float | None) -> str:
    now = _figure(plan["probability_before"], plan)
    cutoff = "" if threshold is None else f", against a cutoff of {in_full(threshold)}"
    subject, own = "It", standing_of(plan)
    if own is not None:
        subject, cutoff = "The model", against_cutoff(own, ", against a cutoff of")
        cutoff += ", so the score itself passes" * bool(own["score_passes"] and own["declines"])
        if own["points"] is not None:
            return f"The score is {points_text(own['points'], [own['cutoff']])}{cutoff}."
    if plan["measure"] == "score":
        return f"The score is {now} points{cutoff}."
    if plan["measure"] == "prediction":
        return f"{subject} predicts {now}{cutoff}."
    return f"{subject} gives the desired outcome a probability of {now}{cutoff}."


def _figure(value: float, plan: Data) -> str:
    if plan["measure"] == "probability":
        return probability_text(value, plan["cutoffs"])
    return beside(float(value), [float(one) for one in plan["cutoffs"]], 6, "g", comma=True)
