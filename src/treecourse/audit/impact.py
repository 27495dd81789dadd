"""The impact ratio: a group's acceptance rate over that of the best group in its column."""

from collections.abc import Sequence

import numpy as np

from treecourse.arrays import Floats
from treecourse.audit.record import Group, Record
from treecourse.binomial import interval


def with_impact(groups: Sequence[Group], confidence: float, small_group: int) -> list[Group]:
    """For one column. A handful of people is no yardstick, unless there are no others."""
    scored = [group for group in groups if group.acceptance_rate is not None]
    sizes = np.array([group.accepted + group.rejected for group in scored])
    if not any(group.accepted for group in scored):
        return list(groups)
    rates = np.array([group.acceptance_rate for group in scored])
    may_be_best = sizes >= small_group
    if may_be_best.sum() < 2 or not rates[may_be_best].any():
        may_be_best[:] = True

    def limits(level: float) -> Floats:
        pairs = zip(scored, sizes.tolist(), strict=True)
        return np.array([interval(one.accepted, size, level) for one, size in pairs]).T

    # The ratio is the least of those to each rival. Its lower limit holds if the true best
    # rival's does, but its upper limit only if every rival's does, so these share the error rate.
    lows, highs = limits(confidence), limits(1 - (1 - confidence) / may_be_best.sum())
    found = {}
    for place, group in enumerate(scored):
        rivals = may_be_best & (np.arange(len(scored)) != place)
        cap = 1.0 if may_be_best[place] else np.inf
        low = _ratio_limit(rates[place], lows[0, place], rates[rivals], lows[1, rivals], -1)
        high = _ratio_limit(rates[place], highs[1, place], rates[rivals], highs[0, rivals], 1)
        figures = {
            "impact_ratio": rates[place] / rates[may_be_best].max(),
            "impact_ratio_ci_low": low.min(initial=cap),
            "impact_ratio_ci_high": high.min(initial=cap),
        }
        found[id(group)] = {name: float(value) for name, value in figures.items()}
    return [group.model_copy(update=found.get(id(group))) for group in groups]


def with_impacts(record: Record) -> Record:
    """An audit from before the ratio was recorded has the counts that it follows from."""
    how = record.settings.confidence, record.settings.small_group
    groups = (one for own in record.groups_by_column().values() for one in with_impact(own, *how))
    return record.model_copy(update={"groups": tuple(groups)})


def _ratio_limit(own: float, own_limit: float, rates: Floats, limits: Floats, side: int) -> Floats:
    """Square-and-add on the logarithms, or where a rate is 0, one limit over the other."""
    with np.errstate(all="ignore"):
        spread = np.hypot(np.log(own_limit / own), np.log(limits / rates))
        return np.where(own * rates > 0, own / rates * np.exp(side * spread), own_limit / limits)
