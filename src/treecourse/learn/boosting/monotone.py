"""Which way each changeable number may push the score.

That is as the booster says, else the direction of its action or clock, else its trend in the plain
model.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from treecourse.actions.features import Feature
from treecourse.actions.space import ActionSpace
from treecourse.arrays import Bools, Floats
from treecourse.forest import Forest

_PROBES = 600


class Constraint(NamedTuple):
    sign: int  # 1 if a higher value never lowers the chance of the desired class
    source: str  # "booster", "action" or "trend"


def choose_constraints(
    space: ActionSpace,
    own: Mapping[int, Constraint],
    plain: Forest,
    rows: Floats,
    desired: Bools,
    rng: np.random.Generator,
) -> dict[int, Constraint]:
    """The user's own, and one for every other changeable quantity."""
    chosen = dict(own)
    for feature in space.features:
        index = feature.index
        if index in own or not space.changeable[index] or not (rising := _rising(feature)):
            continue
        if direction := _direction(space, feature, rising):
            chosen[index] = Constraint(direction, "action")
        elif trend := _trend(feature, plain, rows, rng) or _raw_trend(feature, rows, desired):
            chosen[index] = Constraint(trend, "trend")
    return dict(sorted(chosen.items()))


def _rising(feature: Feature) -> int:
    """1 if "increase" means a larger number, -1 a smaller one, 0 for a category."""
    if feature.column.levels is not None:
        return 0
    steps = set(np.sign(np.diff(feature.order or [0, 1])).astype(int).tolist())
    return steps.pop() if len(steps) == 1 else 0


def _direction(space: ActionSpace, feature: Feature, rising: int) -> int:
    for clock in space.waiting.clocks if space.waiting else ():
        if clock.feature.index == feature.index:
            return int(np.sign(clock.rate))
    return rising * {"increase": 1, "decrease": -1}.get(feature.change, 0)


def _trend(feature: Feature, plain: Forest, rows: Floats, rng: np.random.Generator) -> int:
    """Whether the plain model's score rises, on the whole, when only this feature does."""
    if not len(feature.known):
        return 0
    probes, scores = rows[rng.integers(len(rows), size=_PROBES)], []
    for values in np.sort(rng.choice(feature.known, (2, _PROBES)), axis=0):
        probes[:, feature.index] = values
        scores.append(plain.score(probes))
    return int(np.sign((scores[1] - scores[0]).sum()))


def _raw_trend(feature: Feature, rows: Floats, desired: Bools) -> int:
    """For a feature that the plain model ignores: how it goes with the outcome."""
    known = feature.is_known(rows[:, feature.index])
    values, outcome = rows[known, feature.index], desired[known]
    if not len(values) or values.min() == values.max():
        return 0
    return 1 if feature.scale.percentile(values) @ (outcome - outcome.mean()) >= 0 else -1
