"""The decision as plain data: what it reads and allows, and what it says of one applicant."""

from typing import Any

from treecourse.actions.changes import plain_value
from treecourse.actions.features import Feature
from treecourse.actions.moves import Quantity, Waiting
from treecourse.actions.toml_files import fingerprint_of
from treecourse.advice.advisor import Advisor
from treecourse.ledger.grounds import grounds_of
from treecourse.models.policy.standing import points_of, standing, stated_cutoffs
from treecourse.report.plan_text import cutoffs_of, measure_of
from treecourse.report.reason_text import stated_reasons
from treecourse.runs.advice_runs import checked_row


def fingerprints(advisor: Advisor) -> dict[str, str | None]:
    """As in audits and case files."""
    decision = advisor.decision
    return {
        "model": decision.fingerprint,
        "actions": fingerprint_of(advisor.space.actions.to_dict()),
        "policy": decision.policy.file.fingerprint if decision.policy else None,
    }


def explainer_data(advisor: Advisor) -> dict[str, Any]:
    decision = advisor.decision
    scale = decision.policy.file.spec.scale if decision.policy else None
    return {
        "description": decision.description,
        "desired": decision.desired,
        "measure": measure_of(decision),
        "higher_is_better": _is_higher_better(advisor),
        "cutoff": _general_cutoff(advisor),
        "scale": scale and scale.model_dump(),
        "replicas": len(advisor.replicas.every) if advisor.replicas else 0,
        "columns": [_column_data(advisor, feature) for feature in advisor.space.features],
        "fingerprints": fingerprints(advisor),
    }


def decision_data(advisor: Advisor, row: Any) -> dict[str, Any]:
    """What a notice says of the score and the reasons, without the search for advice."""
    decision, own = advisor.decision, checked_row(advisor.space, row)
    probability = float(decision.probability(own[None])[0])
    accepted = bool(decision.accepts(own[None])[0])
    fields = {
        "accepted": accepted,
        "measure": measure_of(decision),
        "probability": probability,
        "points": points_of(decision, probability),
        "cutoff": _general_cutoff(advisor),
        "score_range": advisor.comparators.score_range,
        "higher_is_better": _is_higher_better(advisor),
        "score_passes": accepted,
        "declines": [],
        "reasons": [],
    }
    if decision.policy is not None:
        fields |= standing(decision, advisor.space, own, probability)
    if not accepted:
        [grounds] = grounds_of(advisor.comparators, own[None], "cutoff", 4)
        fields["reasons"] = [vars(reason) for reason in stated_reasons(grounds)]
    return fields


def _is_higher_better(advisor: Advisor) -> bool:
    return not (advisor.decision.is_regression and advisor.decision.desired == "low")


def _general_cutoff(advisor: Advisor) -> float | None:
    decision = advisor.decision
    if decision.policy is not None:
        return float(stated_cutoffs(decision)[-1])
    return max(cutoffs_of(decision, 0.0), default=None)


def _column_data(advisor: Advisor, feature: Feature) -> dict[str, Any]:
    space, policy, index = advisor.space, advisor.decision.policy, feature.index
    place = space.move_of_column.get(index)
    move = None if place is None else space.moves[place]
    formula = next((one.text for one in space.derived if one.feature is feature), None)
    how = "derived" if formula else "time" if isinstance(move, Waiting) else "direct"
    levels = feature.column.levels
    if feature.order is not None:
        ordered = [plain_value(space, index, code) for code in feature.order]
        levels = (*ordered, *(one for one in levels or () if one not in ordered))
    has_range = levels is None and len(feature.known)
    return {
        "name": feature.name,
        "label": feature.label,
        "unit": feature.spec.unit,
        "kind": "number" if levels is None else "category",
        "levels": levels,
        "special": [plain_value(space, index, code) for code in feature.special],
        "allows_missing": feature.column.allows_missing,
        "required": feature.name not in space.schema.optional,
        "range": (feature.known.min(), feature.known.max()) if has_range else None,
        "step": move.grid.step if isinstance(move, Quantity) and move.grid.listed is None else None,
        "changeable": space.changeable[index],
        "how": how if move or formula else "fixed",
        "change": feature.change,
        "formula": formula,
        "protected": policy is not None and feature.name in policy.protected,
        "group": move.label if move and how == "direct" and len(move.columns) > 1 else None,
        "limits": feature.spec.model_dump(mode="json", exclude_defaults=True),
    }
