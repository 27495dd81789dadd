"""Advice in words for the applicant. The letter and the notice both print these sentences."""

from treecourse.report.survival_text import estimated_share
from treecourse.tables.json_values import Data


def judge_of(has_policy: bool) -> str:
    return "lending policy" if has_policy else "scoring model"


def is_limited(options: Data) -> bool:
    """Whether the options narrowed the search, so that "impossible" leaves other plans open."""
    limits = options["budget"], options["max_changes"], options["max_distance"]
    return bool(options["margin"] or options.get("limits")) or any(
        limit is not None for limit in limits
    )


def opening(has_policy: bool, n_steps: int) -> str:
    what = "all of these changes together" if n_steps > 1 else "this change"
    return f"Our {judge_of(has_policy)} would accept your application with {what}:"


def remarks(steady: bool | None, asked_steady: bool, survival: float | None) -> list[str]:
    """What follows a plan's steps. Those of a plan that was asked to be steady say "or more"."""
    found = []
    if steady is False:
        found.append("Doing more than this is not always accepted.")
    elif steady and not asked_steady:
        found.append("Doing more, within what we consider your reach, is accepted too.")
    if survival is not None:
        found.append(
            f"We update our model from time to time. We estimate that {estimated_share(survival)} "
            "updated models would accept this too."
        )
    return found


def closing(status: str, options: Data, has_policy: bool) -> str:
    """What a plan rests on, or else what is known where there is none. Only a proof says "none"."""
    judge = judge_of(has_policy)
    if status in ("optimal", "feasible"):
        return (
            f"This holds if your other details and our {judge.split()[1]} stay as they are. It is "
            "not a promise that a new application will be accepted."
        )
    if status == "impossible" and options.get("steady"):
        return (
            "We looked only for changes that would still be accepted if you did more than asked, "
            "and there are none in the range that we checked. So we have none to suggest. Other "
            f"changes might lead our {judge} to accept your application."
        )
    if status == "impossible" and is_limited(options):
        return (
            "We looked only at a limited range of changes, and nothing in that range would lead "
            f"our {judge} to accept your application. Larger changes, or more of them, might."
        )
    if status == "impossible":
        return (
            "We checked the changes that we consider within a person's reach, and none of them, "
            f"alone or together, would lead our {judge} to accept your application."
        )
    if options.get("survival"):
        return (
            "We looked only for changes that are likely to be accepted also after we next update "
            "our model, and found none. Other changes might be accepted today."
        )
    return (
        f"We did not find changes that would lead our {judge} to accept your application. That "
        "does not mean that there are none."
    )
