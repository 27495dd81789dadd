"""Building an advisor from a model, its actions, a reference and a policy."""

import os
from collections.abc import Mapping
from typing import Any

from treecourse.actions.binding import bind
from treecourse.actions.empty_columns import check_filled
from treecourse.actions.file import Actions
from treecourse.actions.left_out import with_derived_columns
from treecourse.advice.advisor import Advisor
from treecourse.advice.refitting import exact_on_plans
from treecourse.models.desired_outcome import as_desired
from treecourse.models.given_formulas import formulas_wanted
from treecourse.models.loading import feature_names, import_models, load_decision
from treecourse.models.options import ModelOptions
from treecourse.models.pipelines.steps import Cells
from treecourse.models.policy.binding import bind_with_policy
from treecourse.models.policy.file import Policy
from treecourse.models.reference import check_live, read_reference
from treecourse.models.replicas import listed_replicas, load_replicas
from treecourse.tables.frames import as_frame


def build_advisor(
    model: Any,
    actions: Actions,
    reference: Any,
    desired: Any,
    threshold: float | None,
    options: ModelOptions | None,
    policy: Policy | None,
    replicas: Any,
) -> Advisor:
    model = import_models(model, options)
    if policy is not None:
        policy.check_fits(is_regression=as_desired(model[0], desired).classes is None)
        threshold = policy.threshold(threshold)
    if is_file := isinstance(reference, str | os.PathLike):
        reference = read_reference(reference, model, actions, options, policy)
    given = as_frame(reference, "the reference").copy(deep=False)
    if (names := feature_names(model, options)) is not None:
        given = with_derived_columns(given, actions, names)
    replicas = None if replicas is None else listed_replicas(replicas)

    def build(actions: Actions, also: Mapping[str, Cells]) -> Advisor:
        table = given
        goal = desired, threshold
        decision = load_decision(model, table, *goal, options, also=also, policy=policy)
        if table.columns.tolist() == list(range(len(decision.columns))):  # it has no names
            table = table.set_axis([column.name for column in decision.columns], axis=1)
        read = formulas_wanted(decision, actions)
        read += [name for _, name in policy.names_read()] if policy else []
        table = with_derived_columns(table, actions, read)
        if policy is None:
            space = bind(actions, decision.columns, table)
        else:
            space, decision = bind_with_policy(actions, decision, table, policy)
        if not is_file:
            check_filled(space, space.reference, what="the reference")
        if decision.is_live:
            check_live(decision, space, table)
        advisor = Advisor(space, decision, table)
        if replicas is not None:
            advisor.replicas = load_replicas(
                replicas, advisor.decision, advisor.space, table, options, also
            )
        return advisor

    return exact_on_plans(build, actions, {})
