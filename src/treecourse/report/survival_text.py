"""How a plan fares under retraining, in words. It is always an estimate."""

from treecourse.printing import counted
from treecourse.tables.json_values import Data


def asked_share(survival: float) -> str:
    return f"{100 * survival:.10g}% of retrainings"


def survival_text(plan: Data) -> str | None:
    """None where there are no replicas, or no plan."""
    if plan.get("survival") is None:
        return None
    share, count = float(plan["survival"]), plan["replicas"]["count"]
    apart = " that did not help to choose it" if plan["options"].get("survival") else ""
    return (
        f"Estimated to survive about {100 * share:.0f}% of retrainings: it is accepted by "
        f"{round(share * count)} of {counted(count, 'replica')}{apart}."
    )
