"""A reference that leaves out derived columns."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pandas as pd

from treecourse.actions.binding import bind
from treecourse.actions.completing import CompletingSchema
from treecourse.actions.file import Actions
from treecourse.actions.grammar import ExpressionError, parse
from treecourse.actions.spec import FeatureSpec, RuleSpec
from treecourse.notes import muted
from treecourse.tables.names import find_columns, match_name


def with_derived_columns(
    reference: pd.DataFrame, actions: Actions, read: Iterable[str]
) -> pd.DataFrame:
    """The reference, with each derived column that it lacks and that is `read` or in a rule.

    Any other that it lacks is likely misspelt, which binding the actions then says.
    """
    spec, labels = actions.spec, reference.columns.tolist()
    rules = {rule.derive: rule for rule in spec.rules if rule.derive is not None}
    places = find_columns(list(rules), labels, "the reference")
    absent = [name for name, place in zip(rules, places, strict=True) if place is None]
    if not absent or labels == list(range(len(labels))):
        return reference
    read = list(dict.fromkeys([*read, *names_in_expressions(actions), *spec.features]))
    spellings = (match_name(name, read) for name in absent)
    if not (added := [name for name in spellings if name is not None]):
        return reference
    blank = reference.assign(**dict.fromkeys(added, np.nan))
    known = [str(label) for label in blank.columns]
    features = {
        name: FeatureSpec(special=own.special, levels=own.levels)
        for name, own in spec.features.items()
        if match_name(name, known) is not None
    }
    others = {"default": "fixed", "features": features, "time": None}
    idle = RuleSpec.model_construct()  # so that messages number the rules as the file does
    formulas = tuple(rule if rule.derive else idle for rule in spec.rules)
    only_formulas = Actions(spec.model_copy(update=others | {"rules": formulas}), actions.source)
    with muted():
        space = bind(only_formulas, [], blank)
    schema = CompletingSchema(space.schema.columns, space.derived, space.limits.special)
    completed = schema.frame(reference, "the reference")
    filled = (name for name in added if name in completed)
    return reference.assign(**{name: completed[name].to_numpy() for name in filled})


def names_in_expressions(actions: Actions) -> list[str]:
    names: list[str] = []
    for rule in actions.spec.rules:
        for text in filter(None, (rule.require, rule.when, rule.formula)):
            with suppress(ExpressionError):  # binding the actions reports it, with its place
                names += parse(text).names()
    return names
