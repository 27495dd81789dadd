"""What an audit rests on, in words: the model and the declared actions."""

from collections.abc import Iterator

from treecourse.actions.features import Feature
from treecourse.actions.moves import Move, Waiting
from treecourse.actions.space import ActionSpace
from treecourse.actions.toml_files import fingerprint_of
from treecourse.actions.unaffordable import unaffordable
from treecourse.advice.advisor import Advisor
from treecourse.advice.options import SearchOptions
from treecourse.audit.policy_figures import policy_facts
from treecourse.audit.record import Action, Declared, ModelFacts
from treecourse.models.pipelines.probe import probed_steps

_VERBS = {"any": "may change", "increase": "may rise", "decrease": "may fall", "fixed": "is fixed"}


def model_facts(advisor: Advisor) -> ModelFacts:
    decision = advisor.decision
    return ModelFacts(
        description=decision.description,
        fingerprint=decision.fingerprint,
        desired=str(decision.desired),
        threshold=decision.threshold,
        is_regression=decision.is_regression,
        confirmed_by_library=decision.is_live,
        reference_rows=len(advisor.space.reference),
        policy=policy_facts(decision),
        probed=probed_steps(decision.columns),
    )


def declared_actions(space: ActionSpace, options: SearchOptions) -> Declared:
    follows = {derived.feature.index for derived in space.derived}
    rules = [f"{one.feature.label} follows from {one.text}" for one in space.derived]
    rules += dict.fromkeys(requirement.text for requirement in space.requirements)
    return Declared(
        changeable=tuple(Action(label=m.label, text=_move_text(space, m)) for m in space.moves),
        fixed=tuple(
            feature.label
            for feature in space.features
            if feature.index not in space.move_of_column and feature.index not in follows
        ),
        rules=tuple(rules),
        unaffordable=unaffordable(space, options.cost, options.budget),
        fingerprint=fingerprint_of(space.actions.to_dict()),
    )


def _move_text(space: ActionSpace, move: Move) -> str:
    labels = ", ".join(space.features[column].label for column in move.columns)
    if isinstance(move, Waiting):
        cost = f"at a cost of {move.cost_per_month:g} a month"
        return f"up to {move.max_months} months, {cost}; it moves {labels}"
    if len(move.columns) > 1:
        return f"may move between the levels that these stand for: {labels}"
    return ", ".join(_limits(space.features[move.columns[0]]))


def _limits(feature: Feature) -> Iterator[str]:
    spec = feature.spec

    def amount(value: float) -> str:
        unit = spec.unit or ""
        return f"{value:,.12g}" + (unit if unit in ("", "%") else f" {unit}")

    def distance(value: float) -> str:
        if spec.levels:
            return f"{value:g} level" + "s" * (value != 1)
        return f"{value:g} points" if spec.unit == "%" else amount(value)

    most = [] if spec.max_change is None else [distance(spec.max_change)]
    if spec.max_change_percent is not None:
        most.append(f"{spec.max_change_percent:g}%")
    yield _VERBS[feature.change] + (f" by at most {' and '.join(most)}" if most else "")
    if spec.min_change:
        yield f"by at least {distance(spec.min_change)} if at all"
    for text, value in (
        ("not below", spec.min),
        ("not above", spec.max),
        ("in steps of", spec.step),
    ):
        if value is not None:
            yield f"{text} {amount(value)}"
    if spec.allowed is not None:
        yield "only to " + " or ".join(map(str, spec.allowed))
    if spec.transitions is not None:
        yield "along set transitions"
    if spec.fillable:
        yield "also from a missing or special value"
    if spec.weight != 1:
        yield f"with its effort weighted by {spec.weight:g}"
