"""A plan in plain words, from what `Plan.to_dict` gives."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import ROUND_FLOOR, Context

from treecourse.advice.options import COACH_METHODS
from treecourse.errors import OptionError
from treecourse.models.decision import Decision
from treecourse.printing import beside, cost_text, in_full, printable
from treecourse.tables.json_values import Data

WITH_PLAN = ("optimal", "feasible")


def plan_text(plan: Data) -> str:
    """Safe ranges and the reasons for a "no" are told if the data holds them."""
    body = why_not_lines(plan["why_not"]) if plan.get("why_not") else _plan_lines(plan)
    return printable("\n".join([_heading(plan), *body]))


def alternative_text(plan: Data, number: int) -> str:
    """A further plan, to follow the text of the first."""
    if plan["status"] not in WITH_PLAN:
        return "The search for another plan ran out of time."
    proof = "" if plan["status"] == "optimal" else ", not proved the next cheapest"
    return printable("\n".join([f"Or plan {number}{proof}:", *_plan_lines(plan)]))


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


def cutoffs_of(decision: Decision, margin: float) -> tuple[float, ...]:
    """The probabilities or predictions at which a verdict turns, without the margin and with it."""
    cutoffs = []
    for member in decision.members:
        if member.goal.threshold is not None:
            cutoffs.append(member.goal.threshold)
            continue
        with suppress(OptionError):  # a multiclass model picks the likeliest class, with no cutoff
            cutoffs.append(member.rule.cut(member.sums, member.goal.position))
    shift = -margin if decision.is_regression and decision.desired == "low" else margin
    return (*cutoffs, *(round(cutoff + shift, 12) for cutoff in cutoffs if margin))


def measure_of(decision: Decision) -> str:
    return "prediction" if decision.is_regression else "probability"


def probability_text(value: float | str, cutoffs: Iterable[float | str]) -> str:
    """With enough digits to agree with the verdict. In JSON, infinity is text."""
    return beside(float(value), [float(cutoff) for cutoff in cutoffs])


def lower_bound_text(bound: float) -> str:
    """Rounded down, so that it stays a bound."""
    rounded = Context(prec=3, rounding=ROUND_FLOOR).create_decimal(f"{bound:.12g}")
    return f"{float(rounded):g}"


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
