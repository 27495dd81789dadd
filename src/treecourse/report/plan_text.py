"""A plan in plain words, from what `Plan.to_dict` gives."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import ROUND_FLOOR, Context
from itertools import chain

from treecourse.advice.options import COACH_METHODS
from treecourse.errors import OptionError
from treecourse.models.decision import Decision
from treecourse.printing import beside, cost_text, in_full, printable
from treecourse.report.policy_text import against_cutoff, decline_lines, points_text
from treecourse.report.survival_text import asked_share, survival_text
from treecourse.report.what_if_text import limits_text
from treecourse.tables.json_values import Data

WITH_PLAN = ("optimal", "feasible")


def plan_text(plan: Data) -> str:
    """Safe ranges and the reasons for a "no" are told if the data holds them."""
    why_not = plan.get("why_not")
    body = why_not_lines(why_not, plan) if why_not else _plan_lines(plan)
    if best := plan.get("most_durable"):
        body = chain(["The most durable plan found, which is accepted today:"], _plan_lines(best))
    limits = [limits_text(plan["limits"])] if plan.get("limits") else []
    probed = [probed_note(plan["probed"])] if plan.get("probed") else []
    return printable("\n".join([_heading(plan), *body, *limits, *probed]))


def probed_note(steps: list[str]) -> str:
    return f"Assumed to behave as they did when probed: {'; '.join(steps)}."


def alternative_text(plan: Data, number: int) -> str:
    """A further plan, to follow the text of the first."""
    if plan["status"] not in WITH_PLAN:
        if plan["options"].get("survival"):
            return "No other plan that should last was found, and none is ruled out."
        return "The search for another plan ran out of time."
    proof = "" if plan["status"] == "optimal" else ", not proved the next cheapest"
    return printable("\n".join([f"Or plan {number}{proof}:", *_plan_lines(plan)]))


def range_words(step: Data) -> str | None:
    """How far the step may be missed, if the data holds safe ranges."""
    if "furthest" in step and "safe_range" in step:  # which is further than a safe range can tell
        return f"as far as {step['furthest']['text']}" if step["furthest"]["is_limit"] else None
    return (step.get("safe_range") or {}).get("text")


def steadiness_text(plan: Data) -> str:
    if plan["steady"] is None:
        return "Time ran out on whether the plan is steady."
    if not plan["steady"]:
        return "Not steady: going further in these steps can be rejected."
    return f"Steady: {going_further(plan['options'].get('steady', True))} is accepted too."


def going_further(steady: bool | float) -> str:
    how_far = "further" if steady is True else f"up to {in_full(steady)} further in percentiles"
    return f"going {how_far}, within the limits and rules,"


def step_with_range(step: Data) -> str:
    words = range_words(step)
    return f"{step['text']} ({words})" if words else step["text"]


def best_text(why_not: Data, plan: Data | None = None) -> str:
    best = "The best" if why_not["is_best_proved"] else "Of those tried, the best"
    own = plan and standing_of(plan)
    value = why_not.get("best_points", why_not["best_probability"])
    if "best_points" in why_not:
        cutoffs = [own["cutoff"] if own else None, *why_not["cutoffs"]]
        measure, figure = "score", points_text(value, cutoffs)
    else:
        measure, figure = why_not["measure"], probability_text(value, why_not["cutoffs"])
    keys = {limit["key"] for limit in why_not["blocking"]}
    aside = ", if the policy's conditions are left aside" * bool(keys & {"declines", "cutoffs"})
    if "steady" in keys:  # or a score past the cutoff would seem to contradict the "no"
        aside = f", by a plan that need not be steady{aside}"
    if own and own["declines"] and own["score_passes"]:
        aside = ", but no score outweighs a knock-out"
    return f"{best} {measure} within reach is {figure}{aside}."


def standing_of(plan: Data, when: str = "before") -> Data | None:
    """The standing "before" or "after" the plan; None without a policy."""
    return plan["policy"][when] if plan.get("policy") else None


def score_after_text(plan: Data) -> str:
    """What becomes of the score, with the cutoff if the plan leads to another."""
    before, after = standing_of(plan), standing_of(plan, "after")
    measure, figure = plan["measure"], probability_text(plan["probability"], plan["cutoffs"])
    if before is None or after is None:
        return f"the {measure} becomes {figure}"
    if after["points"] is not None:
        measure, figure = "score", points_text(after["points"], [after["cutoff"]])
    verb = "stays at" if plan["probability"] == plan["probability_before"] else "becomes"
    cutoff = (
        "" if after["cutoff"] == before["cutoff"] else against_cutoff(after, ", and the cutoff")
    )
    return f"the {measure} {verb} {figure}{cutoff}"


def why_not_lines(why_not: Data, plan: Data | None = None) -> Iterator[str]:
    yield best_text(why_not, plan)
    for heading, limits in obstacles(why_not):
        yield heading
        yield from (f"  - {limit}" for limit in limits)


def obstacles(why_not: Data) -> Iterator[tuple[str, list[str]]]:
    """Sentences, each with the limits that it introduces."""
    blocking, undecided = (
        [one["text"] for one in why_not[key]] for key in ("blocking", "undecided")
    )
    if blocking:
        yield "Lifting any one of these limits would open a way:", blocking
    elif not undecided:
        yield "No single limit, if lifted, would open a way.", []
    if undecided:
        yield "Time ran out on whether lifting these would:", undecided


def cutoffs_of(decision: Decision, margin: float) -> tuple[float, ...]:
    """The probabilities or predictions at which a verdict turns, without the margin and with it."""
    cutoffs = []
    for member in chain(*decision.members_by_cutoff):
        if member.goal.threshold is not None:
            cutoffs.append(member.goal.threshold)
            continue
        with suppress(OptionError):  # a multiclass model picks the likeliest class, with no cutoff
            cutoffs.append(member.rule.cut(member.sums, member.goal.position))
    shift = -margin if decision.is_regression and decision.desired == "low" else margin
    return (*cutoffs, *(round(cutoff + shift, 12) for cutoff in cutoffs if margin))


def measure_of(decision: Decision) -> str:
    if decision.score_unit == "points":  # a scorecard's own
        return "score"
    return "prediction" if decision.is_regression else "probability"


def probability_text(value: float | str, cutoffs: Iterable[float | str]) -> str:
    """With enough digits to agree with the verdict. In JSON, infinity is text."""
    return beside(float(value), [float(cutoff) for cutoff in cutoffs])


def lower_bound_text(bound: float) -> str:
    """Rounded down, so that it stays a bound."""
    rounded = Context(prec=3, rounding=ROUND_FLOOR).create_decimal(f"{bound:.12g}")
    return f"{float(rounded):g}"


def finding(plan: Data) -> str:
    """What the search found for someone who is rejected."""
    kind, within = _kind(plan), _within(plan["options"])
    findings = {
        "optimal": f"The cheapest {kind}{within}, proved:",
        "impossible": f"It is proved that no allowed {kind} exists{within}.",
        "feasible": f"A {kind} that works, though a cheaper one may exist:",
        "unknown": f"No {kind} was found, and none is ruled out.{_bound(plan)}",
    }
    if plan["options"].get("survival"):
        aim = f"to survive {asked_share(plan['options']['survival'])}"
        findings |= {
            "optimal": f"The cheapest {kind}{within}, proved, is also the one chosen {aim}:",
            "feasible": f"A {kind} chosen {aim}; a cheaper one may exist:",
            "unknown": f"No {kind} was found {aim}, and none is ruled out.",
        }
        if plan["method"] == "most-durable":
            findings["feasible"] = f"The most durable {kind} found, where none was found {aim}:"
    if plan["method"] in COACH_METHODS:
        findings["feasible"] = "Copied from an accepted applicant; a cheaper plan may exist:"
        findings["unknown"] = "No comparator gave a plan. The exact search may still find one."
    return findings[plan["status"]]


def _heading(plan: Data) -> str:
    status = plan["status"]
    if status == "error":
        return f"Error: {plan['message']}"
    own, now = standing_of(plan), f"({_score_now(plan)})"
    if status == "accepted":
        return f"Accepted {now}. There is nothing to change."
    if own is None or not own["declines"]:
        return f"Rejected {now}. {finding(plan)}"
    verdict = f"Rejected {now}, and declined by policy:"
    if own["score_passes"]:
        verdict = f"The score passes {now}, but the policy declines:"
    return "\n".join([verdict, *decline_lines(own["declines"]), finding(plan)])


def _score_now(plan: Data) -> str:
    text = f"{plan['measure']} {probability_text(plan['probability_before'], plan['cutoffs'])}"
    if (own := standing_of(plan)) is None:
        return text
    if own["points"] is not None:
        text = points_text(own["points"], [own["cutoff"]])
    return text + against_cutoff(own, ", cutoff")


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
    yield f"{cost}; {score_after_text(plan)}.{_bound(plan)}"
    if "steady" in plan:
        yield steadiness_text(plan)
    if estimate := survival_text(plan):
        yield estimate


def _kind(plan: Data) -> str:
    return "steady plan" if plan["options"].get("steady") else "plan"


def _bound(plan: Data) -> str:
    if plan["status"] == "optimal" or not plan["lower_bound"]:
        return ""
    return f" No {_kind(plan)} costs less than {lower_bound_text(plan['lower_bound'])}."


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
