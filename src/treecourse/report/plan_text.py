"""A plan in plain words."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from treecourse.actions.moves import Waiting
from treecourse.actions.space import differs
from treecourse.advice.options import COACH_METHODS, SearchOptions
from treecourse.printing import cost_text, in_full
from treecourse.report.plan_figures import lower_bound_text, probability_text
from treecourse.report.step_text import range_text, value_text

if TYPE_CHECKING:
    from treecourse.results.plan import Plan


def describe(plan: "Plan", with_ranges: bool, with_why_not: bool) -> str:
    if plan.status == "error":
        return f"Error: {plan.message}"
    options, is_regression = plan._case.options, plan._case.advisor.decision.is_regression
    measure = "prediction" if is_regression else "probability"
    before, after = (
        probability_text(value, plan._case.advisor.decision, options.margin)
        for value in (plan.probability_before, plan.probability)
    )
    now = f"({measure} {before})"
    if plan.status == "accepted":
        return f"Accepted {now}. There is nothing to change."
    if plan.status == "impossible":
        verdict = f"Rejected {now}. It is proved that no allowed plan exists{_within(options)}."
        return f"{verdict}\n{plan.why_not}" if with_why_not else verdict
    least = plan.lower_bound
    bound = f" No plan costs less than {lower_bound_text(least)}." if least else ""
    is_copied = plan._case.method in COACH_METHODS
    if plan.status == "unknown" and is_copied:
        return f"Rejected {now}. No comparator gave a plan. The exact search may still find one."
    if plan.status == "unknown":
        return f"Rejected {now}. No plan was found, and none is ruled out.{bound}"
    if plan.status == "optimal":
        lines = [f"Rejected {now}. The cheapest plan{_within(options)}, proved:"]
        bound = ""
    elif is_copied:
        lines = [f"Rejected {now}. Copied from an accepted applicant; a cheaper plan may exist:"]
    else:
        lines = [f"Rejected {now}. A plan that works, though a cheaper one may exist:"]
    for number, (place, text) in enumerate(zip(plan._moves, steps(plan, with_ranges), strict=True)):
        lines.append(f"  {number + 1}. {text}")
        move = plan._case.advisor.space.moves[place]
        if isinstance(move, Waiting):
            lines += [f"       {line}" for line in consequences(plan, move.columns)]
    derived = [one.feature.index for one in plan._case.advisor.space.derived]
    lines += [f"  As a result, {line}" for line in consequences(plan, derived)]
    cost = f"Cost {cost_text(plan.cost, options.budget)} ({options.cost})"
    return "\n".join([*lines, f"{cost}; the {measure} becomes {after}.{bound}"])


def steps(plan: "Plan", with_ranges: bool) -> list[str]:
    space, ranges = plan._case.advisor.space, plan._ranges if with_ranges else {}
    words = {place: range_text(space, space.moves[place], *one) for place, one in ranges.items()}
    return [
        f"{text} ({words[place]})" if words.get(place) else text
        for place, text in zip(plan._moves, plan.steps, strict=True)
    ]


def consequences(plan: "Plan", columns: list[int]) -> Iterator[str]:
    space, before, after = plan._case.advisor.space, plan._case.before, plan._case.after
    for index in np.array(columns, int)[differs(before[columns], after[columns])].tolist():
        feature = space.features[index]
        old, new = (value_text(space, feature, row[index], True) for row in (before, after))
        yield f"{feature.label} goes from {old} to {new}"


def _within(options: SearchOptions) -> str:
    limits = [
        text.format(in_full(value))
        for text, value in (
            (f"a {options.cost} budget of {{}}", options.budget),
            ("at most {} change" + "s" * (options.max_changes != 1), options.max_changes),
            ("a margin of {}", options.margin or None),
            ("a distance of at most {}", options.max_distance),
        )
        if value is not None
    ]
    return f" with {' and '.join(limits)}" if limits else ""
