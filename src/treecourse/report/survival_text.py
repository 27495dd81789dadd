"""How a plan fares under retraining, in words. It is always an estimate."""

from treecourse.printing import counted
from treecourse.tables.json_values import Data


def asked_share(survival: float) -> str:
    return f"{100 * survival:.10g}% of retrainings"


def estimated_share(survival: float) -> str:
    """No count of replicas shows that it is all, or none."""
    return {0: "hardly any", 100: "nearly all"}.get(
        whole := round(100 * survival), f"about {whole}% of"
    )


def survival_text(plan: Data) -> str | None:
    """None where there are no replicas, or no plan."""
    if plan.get("survival") is None:
        return None
    share, count = float(plan["survival"]), plan["replicas"]["count"]
    apart = " that did not help to choose it" if plan["options"].get("survival") else ""
    text = (
        f"Estimated to survive {estimated_share(share)} retrainings: it is accepted by "
        f"{round(share * count)} of {counted(count, 'replica')}{apart}."
    )
    if plan["method"] == "most-durable" and share >= float(plan["options"]["survival"]):
        text += " The other replicas left it too little room to rely on that."
    return text
