"""Where people stand under a policy: their points, their cutoff and the knock-outs against them."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from treecourse.actions.space import ActionSpace
from treecourse.arrays import Floats, floats
from treecourse.errors import OptionError
from treecourse.models.decision import Decision


@dataclass(frozen=True)
class Decline:
    """A knock-out that declines an applicant.

    `is_open` says that it could not be ruled out, for want of the features labelled in `lacking`.
    """

    code: str | None
    text: str | None
    when: str
    is_open: bool = False
    lacking: tuple[str, ...] = ()


def declines_of(decision: Decision, space: ActionSpace, row: Floats) -> tuple[Decline, ...]:
    found, rows = [], row[None]
    for spec, condition in decision.policy.knock_outs if decision.policy else ():
        if condition.may_hold(rows)[0]:
            is_open = not condition.surely_holds(rows)[0]
            features = [space.features[column] for column in condition.columns if is_open]
            gaps = [f for f in features if math.isnan(row[f.index]) or row[f.index] in f.special]
            lacking = tuple(feature.label for feature in gaps)
            found.append(Decline(spec.code, spec.text, spec.when, is_open, lacking))
    return tuple(found)


def points_of(decision: Decision, probability: float | None) -> float | None:
    """None without a scale."""
    if decision.scale is None or probability is None:
        return None
    return float(decision.scale.points_for(probability))


def stated_cutoffs(decision: Decision) -> Floats:
    """Each segment's and then the general one, in points if there is a scale. NaN for none."""
    assert decision.policy is not None
    spec = decision.policy.file.spec
    general = decision.threshold
    if general is None:
        with suppress(OptionError):  # a multiclass model picks the likeliest class, with no cutoff
            general = max(one.rule.cut(one.sums, one.goal.position) for one in decision.members)
    if spec.scale is not None:
        general = points_of(decision, general) if spec.cutoff is None else spec.cutoff
    return floats([*(one.cutoff for one in spec.cutoffs), math.nan if general is None else general])


def cutoffs_for(decision: Decision, rows: Floats) -> Floats:
    """The strictest cutoff in force for each row, as it is stated."""
    assert decision.policy is not None
    sign = -1.0 if decision.is_regression and decision.desired == "low" else 1.0
    in_force = decision.policy.cutoffs_in_force(rows)
    return sign * np.where(in_force, sign * stated_cutoffs(decision), -np.inf).max(axis=1)


def standing(
    decision: Decision, space: ActionSpace, row: Floats, probability: float
) -> dict[str, Any]:
    """One row's standing as plain data."""
    return {
        "points": points_of(decision, probability),
        "cutoff": cutoffs_for(decision, row[None])[0],
        "score_passes": bool(decision.scores_pass(row[None])[0]),
        "declines": [vars(one) for one in declines_of(decision, space, row)],
    }
