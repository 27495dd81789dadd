"""A plan in plain words, from what `Plan.to_dict` gives."""

from collections.abc import Iterator
from typing import NamedTuple

from treecourse.advice.options import COACH_METHODS
from treecourse.printing import cost_text, in_full, printable
from treecourse.report.plan_figures import lower_bound_text, probability_text
from treecourse.tables.json_values import Data

WITH_PLAN = ("optimal", "feasible")


class PlanText(NamedTuple):
    heading: str
    body: list[str]  # lines

    def __str__(self) -> str:
        return "\n".join([self.heading, *self.body])


def plan_text(plan: Data) -> PlanText:
    """Safe ranges and the reasons for a "no" are told if the data holds them."""
    body = why_not_lines(plan["why_not"]) if plan.get("why_not") else _plan_lines(plan)
    return PlanText(printable(_heading(plan)), [printable(line) for line in body])


def alternative_text(plan: Data, number: int) -> PlanText:
    """A further plan, to follow the text of the first."""
    if plan["status"] not in WITH_PLAN:
        return PlanText("The search for another plan ran out of time.", [])
    proof = "" if plan["status"] == "optimal" else ", not proved the next cheapest"
    return PlanText(f"Or plan {number}{proof}:", plan_text(plan).body)


def step_with_range(step: Data) -> str:
    words = (step.get("safe_range") or {}).get("text")
    return f"{step['text']} ({words})" if words else step["text"]


def best_text(why_not: Data) -> str:
    best = "The best" if why_not["is_best_proved"] else "Of those tried, the best"
    figure = probability_text(why_not["best_probability"], why_not["cutoffs"])
    return f"{best} {why_not['measure']} within reach is {figure}."


def why_not_lines(why_not: Data) -> Iterator[str]:
    yield best_text(why_not)
    if why_not["blocking"]:
        yield "Lifting any one of these limits would open a way:"
        yield from (f"  - {limit['text']}" for limit in why_not["blocking"])
    elif not why_not["undecided"]:
        yield "No single limit, if lifted, would open a way."
    if why_not["undecided"]:
        yield "Time ran out on whether lifting these would:"
        yield from (f"  - {limit['text']}" for limit in why_not["undecided"])


def _heading(plan: Data) -> str:
    status, within = plan["status"], _within(plan["options"])
    if status == "error":
        return f"Error: {plan['message']}"
    now = f"({plan['measure']} {probability_text(plan['probability_before'], plan['cutoffs'])})"
    if status == "accepted":
        return f"Accepted {now}. There is nothing to change."
    findings = {
        "optimal": f"The cheapest plan{within}, proved:",
        "impossible": f"It is proved that no allowed plan exists{within}.",
        "feasible": "A plan that works, though a cheaper one may exist:",
        "unknown": f"No plan was found, and none is ruled out.{_bound(plan)}",
    }
    if plan["method"] in COACH_METHODS:
        findings["feasible"] = "Copied from an accepted applicant; a cheaper plan may exist:"
        findings["unknown"] = "No comparator gave a plan. The exact search may still find one."
    return f"Rejected {now}. {findings[status]}"


def _plan_lines(plan: Data) -> Iterator[str]:
    if plan["status"] not in WITH_PLAN:
        return
    changes, options = plan["changes"], plan["options"]
    for number, step in enumerate(plan["steps"], 1):
        yield f"  {number}. {step_with_range(step)}"
        if "months" in step:
            yield from (f"       {changes[name]['text']}" for name in step["features"])
    yield from (f"  As a result, {changes[name]['text']}" for name in plan["derived"])
    cost = f"Cost {cost_text(float(plan['cost']), options['budget'])} ({options['cost']})"
    after = probability_text(plan["probability"], plan["cutoffs"])
    yield f"{cost}; the {plan['measure']} becomes {after}.{_bound(plan)}"


def _bound(plan: Data) -> str:
    if plan["status"] == "optimal" or not plan["lower_bound"]:
        return ""
    return f" No plan costs less than {lower_bound_text(plan['lower_bound'])}."


def _within(options: Data) -> str:
    limits = [
        text.format(in_full(value))
        for text, value in (
            (f"a {options['cost']} budget of {{}}", options["budget"]),
            ("at most {} change" + "s" * (options["max_changes"] != 1), options["max_changes"]),
            ("a margin of {}", options["margin"] or None),
            ("a distance of at most {}", options["max_distance"]),
        )
        if value is not None
    ]
    return f" with {' and '.join(limits)}" if limits else ""
