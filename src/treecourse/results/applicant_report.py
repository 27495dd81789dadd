"""One applicant's page and letter. Neither holds a value of any other person."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from treecourse.audit.declared import model_facts
from treecourse.files import FilePath, write_text
from treecourse.printing import beside, counted, in_full, printable
from treecourse.report import audit_findings as wording
from treecourse.report.plan_figures import cutoffs_of
from treecourse.report.step_text import value_text
from treecourse.results.batch import Plans
from treecourse.results.plan import Plan
from treecourse.results.reasons import Reasons
from treecourse.tables.names import tidy

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from treecourse.report.canvas import Plot

_FINDINGS = {
    "accepted": "The model accepts this application.",
    "impossible": "The model rejects this application, and no allowed change would alter that.",
    "unknown": "The model rejects this application. No plan was found, and none is ruled out.",
}


@dataclass(frozen=True, eq=False, repr=False)
class ApplicantReport:
    """The decision, the principal reasons and the plans for one applicant."""

    name: str | None
    reasons: Reasons
    plans: Plans

    def save_html(self, path: FilePath) -> None:
        """Write the page: one file, which needs no network."""
        write_text(path, self._page())

    def letter(self, template: FilePath | None = None) -> str:
        """The answer as a letter. `template` is a Jinja file to use in place of ours."""
        from treecourse.report.letter import letter

        return letter(self._facts, template)

    def plot(self, path: FilePath | None = None, *, ax: Any = None) -> "Figure":
        """The waterfall: on the axes `ax`, to the file `path`, or else as a pyplot figure."""
        from treecourse.report.canvas import show

        return show(self._waterfall(), path, ax)

    def __repr__(self) -> str:
        parts = [self.plans[0].describe()]
        if not self.reasons.is_accepted:
            parts.append(str(self.reasons))
        return printable(f"{self.name}: " if self.name else "") + "\n\n".join(parts)

    def _repr_html_(self) -> str:
        from treecourse.report.pages import framed

        return framed(self._page(), "Decision")

    @cached_property
    def _facts(self) -> dict[str, Any]:
        """What a letter's template can use. These names are a promise to users."""
        first = self.plans[0]
        asked = first._case.options
        limits = asked.budget, asked.max_changes, asked.max_distance, asked.margin or None
        return {
            "name": tidy(self.name) if self.name else None,
            "status": first.status,
            "accepted": first.status == "accepted",
            "probability": first.probability_before,
            "limited": any(limit is not None for limit in limits),
            "reasons": [
                {
                    "feature": reason.feature,
                    "label": reason.label,
                    "value": self._value(reason.feature),
                    "changeable": bool(reason.changeable),
                    "passes_with_time": bool(reason.passes_with_time),
                }
                for reason in self.reasons
            ],
            "plans": [_plan_facts(plan) for plan in self.plans if plan.has_plan],
        }

    def _value(self, name: str) -> str:
        case = self.plans[0]._case
        space, index = case.advisor.space, case.advisor.space.schema.index(name)
        return value_text(space, space.features[index], case.before[index], True)

    def _waterfall(self) -> "Plot":
        from treecourse.report.waterfall import Entry, waterfall

        case, reasons = self.plans[0]._case, self.reasons
        entries = [
            Entry(
                f"{line.label}: {self._value(line.Index)}",
                line.contribution,
                line.changeable,
                line.passes_with_time,
            )
            for line in reasons.by_feature.itertuples()
        ]
        cutoff = case.advisor.comparators.score_for(case.before, None).forest.cutoff
        names = "Those just accepted", "This applicant"
        return waterfall(entries, reasons.score, cutoff, reasons.unit, *names)

    def _page(self) -> str:
        from treecourse.report.pages import applicant_page

        first = self.plans[0]
        advisor, options = first._case.advisor, first._case.options
        measure = "prediction" if advisor.decision.is_regression else "probability"
        facts = self._facts | {
            "finding": _finding(first),
            "standing": _standing(first),
            "measure": measure,
            "plans": [
                plan | {"probability_text": _figure(plan["probability"], first)}
                for plan in self._facts["plans"]
            ],
            "compared_with": self.reasons.n_compared,
            "conditions": wording.conditions(options),
            "cost": options.cost,
            "budget": options.budget,
            "model": model_facts(advisor),
        }
        if why_not := first.why_not:
            facts["best"] = str(why_not).partition("\n")[0]
            for kind in ("blocking", "undecided"):
                facts[kind] = [limit.text for limit in getattr(why_not, kind)]
        return applicant_page(facts, self._waterfall() if self.reasons else None)


def _plan_facts(plan: Plan) -> dict[str, Any]:
    data = plan.to_dict(safe_ranges=True)
    return {
        "steps": [
            {"text": step["text"], "safe_range": (step["safe_range"] or {}).get("text")}
            for step in data["steps"]
        ],
        "consequences": [c["text"] for c in data["changes"].values() if c["kind"] != "direct"],
        "cost": plan.cost,
        "probability": plan.probability,
        "proved": plan.status == "optimal",
        "wait_months": plan.wait_months,
    }


def _finding(plan: Plan) -> str:
    steps = counted(plan.n_changes, "change")
    helped = f"The model rejects this application, and would accept it after {steps}."
    return _FINDINGS.get(plan.status, helped)


def _standing(plan: Plan) -> str:
    decision, now = plan._case.advisor.decision, _figure(plan.probability_before, plan)
    cutoff = (
        "" if decision.threshold is None else f", against a cutoff of {in_full(decision.threshold)}"
    )
    if decision.is_regression:
        return f"It predicts {now}{cutoff}."
    return f"It gives the desired outcome a probability of {now}{cutoff}."


def _figure(value: Any, plan: Plan) -> str:
    decision = plan._case.advisor.decision
    cutoffs = cutoffs_of(decision, plan._case.options.margin)
    return (
        beside(value, cutoffs, 6, "g", comma=True)
        if decision.is_regression
        else beside(value, cutoffs)
    )
