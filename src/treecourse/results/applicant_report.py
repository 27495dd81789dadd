"""One applicant's page and letter. Neither holds a value of any other person."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from treecourse.audit.declared import model_facts
from treecourse.files import FilePath, write_text
from treecourse.ledger.grounds import Grounds, grounds_of
from treecourse.notes import warn
from treecourse.printing import printable
from treecourse.report.applicant_facts import letter_facts, page_facts
from treecourse.report.reason_text import reason_flags, stated_reasons
from treecourse.results.batch import Plans
from treecourse.results.plan import inputs_of
from treecourse.results.reasons import Reasons, basis_of
from treecourse.tables.json_values import result_dict

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from treecourse.report.canvas import Plot


@dataclass(frozen=True, eq=False, repr=False)
class ApplicantReport:
    """The decision, the principal reasons and the plans for one applicant."""

    name: str | None
    reasons: Reasons
    plans: Plans

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Cached values are worked out again, since another release may have stored them."""
        vars(self).update({key: state[key] for key in self.__dataclass_fields__})

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.reasons.notes, *self.plans.notes]))

    def to_dict(
        self, *, safe_ranges: bool = False, why_not: bool = False, steady: bool = False
    ) -> dict[str, Any]:
        """As strict JSON: all that the page and the letter are made from."""
        inputs = inputs_of(self.plans[0])
        grounds, policy = self._grounds, inputs.advisor.decision.policy
        fields = {
            "name": self.name,
            "model": model_facts(inputs.advisor).model_dump(),
            "score_cutoff": grounds.score.cutoffs(inputs.before[None])[0],
            "reasons": self.reasons.to_dict(),
            "stated_reasons": [vars(one) for one in stated_reasons(grounds)],
            "has_codes": bool(policy and policy.file.spec.reasons),
            "flags": [vars(flag) for flag in reason_flags(grounds, grounds.against)],
            "plans": [
                one.to_dict(safe_ranges=safe_ranges, why_not=why_not, steady=steady)
                for one in self.plans
            ],
        }
        return result_dict("report", fields, self.notes)

    def save_html(self, path: FilePath) -> None:
        """Write the page: one file, which needs no network."""
        write_text(path, self._page())

    def letter(self, template: FilePath | None = None) -> str:
        """The answer as a letter. `template` is a Jinja file to use in place of ours.

        A template can use these values:

        - name: as given, or none.
        - status, accepted, probability: the first plan's status, and the decision as it stands.
        - limited: whether `budget`, `max_changes`, `max_distance` or `margin` narrowed the search,
          so that "impossible" leaves other plans open.
        - steady, survival: what was asked for a plan that lasts.
        - reasons: each has feature, label, value (text, with its unit), changeable and
          passes_with_time. A clock such as age has both, so test passes_with_time first.
        - has_policy, points, cutoff, score_passes, declines: each knock-out has code and text.
        - coded_reasons: the score's reasons as in a notice, if the policy has [[reasons]]. A flag
          that would hold a notice is a warning here.
        - judge: "lending policy" or "scoring model".
        - closing: what the plans rest on, or why there are none.
        - plans: each has opening, steps, remarks, steady, steady_text, survival, survival_text,
          consequences, wait_months, cost, points, probability and proved. Each step has text and
          safe_range (text, or none).
        """
        from treecourse.report.user_templates import load_template

        for flag in self._data["flags"]:
            # Without codes, the letter names single features by design.
            if flag["holds"] and (self._data["has_codes"] or flag["kind"] != "uncoded"):
                warn(flag["text"])
        return load_template("letter", template, "letter.txt").render(letter_facts(self._data))

    def plot(self, path: FilePath | None = None, *, ax: Any = None) -> "Figure":
        """The waterfall: on the axes `ax`, to the file `path`, or else as a pyplot figure."""
        from treecourse.report.canvas import show

        return show(self._waterfall(), path, ax)

    def __repr__(self) -> str:
        parts = [self.plans[0].describe()]
        if not (self.reasons.is_accepted or self.reasons.is_declined_alone):
            parts.append(str(self.reasons))
        return printable(f"{self.name}: " if self.name else "") + "\n\n".join(parts)

    def _repr_html_(self) -> str:
        from treecourse.report.pages import framed

        return framed(self._page(), "Decision")

    @cached_property
    def _grounds(self) -> Grounds:
        inputs = inputs_of(self.plans[0])
        most, amounts = basis_of(self.reasons)
        asked = inputs.advisor.comparators, inputs.before[None], self.reasons.against, most
        return grounds_of(*asked, known=amounts[None])[0]

    @cached_property
    def _data(self) -> dict[str, Any]:
        return self.to_dict(safe_ranges=True, steady=True)

    def _waterfall(self) -> "Plot":
        from treecourse.report.waterfall import reasons_waterfall

        cutoffs = self._grounds.score.cutoffs(inputs_of(self.plans[0]).before[None])
        return reasons_waterfall(self.reasons.to_dict(), float(cutoffs[0]))

    def _page(self) -> str:
        from treecourse.report.pages import applicant_page

        facts = page_facts(self._data, self.plans[0].to_dict(why_not=True))
        return applicant_page(facts, self._waterfall() if self.reasons else None)
