"""The smoothed percentiles of Kanamori et al. (ICML 2024), for comparing with their figures."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from treecourse.actions.costs import Scale
from treecourse.actions.features import Feature
from treecourse.actions.moves import Quantity
from treecourse.actions.space import ActionSpace
from treecourse.arrays import Floats

_DENSITY_POINTS = 100
_TAIL = 0.001
_MOST_SAMPLES = 10_000


def with_smoothed_percentiles(space: ActionSpace) -> ActionSpace:
    """The same actions, with every quantity's shifts priced on its smoothed percentiles."""
    features, moves = list(space.features), list(space.moves)
    for place, move in enumerate(moves):
        if isinstance(move, Quantity):
            same = {one.name: getattr(move.feature, one.name) for one in fields(Feature)}
            feature = features[move.feature.index] = _SmoothedFeature(**same, move=move)
            moves[place] = replace(move, feature=feature)
    return replace(space, features=tuple(features), moves=tuple(moves))


@dataclass(frozen=True, eq=False)
class _SmoothedFeature(Feature):
    move: Quantity

    @cached_property
    def scale(self) -> Scale:
        """The curve as a staircase with a tread at each grid value, which any search can price."""
        plain = self.move.feature.scale
        low, high = np.quantile(self.known, [_TAIL, 1 - _TAIL])
        if low == high:
            return plain
        points = np.linspace(low, high, _DENSITY_POINTS)
        shares = np.cumsum(_density(plain, points, self.known))
        samples = np.linspace(low, high, _MOST_SAMPLES)
        around = np.nextafter([low, high], [-np.inf, np.inf])
        grid = self.move.grid
        treads = np.union1d(
            grid.at_most([around[0], *samples]), grid.at_least([*samples, around[1]])
        )
        treads = treads[np.isfinite(treads)]
        if len(treads) < 2:
            return plain
        heights = np.interp(treads, points, shares / shares[-1], left=0, right=1)
        return replace(plain, knots=(treads[:-1] + treads[1:]) / 2, share_below=heights)


def _density(scale: Scale, points: Floats, values: Floats) -> Floats:
    """A Gaussian kernel density with Scott's bandwidth, up to a constant."""
    bandwidth = values.std(ddof=1) * len(values) ** -0.2
    mass = np.diff(scale.share_below)
    return np.array([mass @ np.exp(-0.5 * ((scale.knots - x) / bandwidth) ** 2) for x in points])
