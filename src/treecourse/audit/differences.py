"""The differences that chance does not explain, allowing for how many were looked for.

Every comparison is of two shares, by Fisher's exact test, and all are corrected together by Holm's
method. So with nothing to find, the chance of stating anything is at most 1 - confidence.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy.special import gammaln

from treecourse.audit.counts import Fraction, fraction
from treecourse.audit.record import Difference, Figures, Record, Tallied

Key = tuple[str | None, str | None]  # a column and a group; None twice for everyone
Shares = Mapping[Key, Fraction]

_EVERYONE: Key = (None, None)


def with_differences(record: Record) -> Record:
    tests = sorted(_comparisons(record), key=lambda test: test["p_value"])
    found, corrected = list[dict[str, Any]](), 0.0
    for rank, test in enumerate(tests):
        corrected = max(corrected, (len(tests) - rank) * test["p_value"])
        if corrected > 1 - record.settings.confidence:
            break
        found.append(test | {"p_value": corrected})
    found.sort(key=lambda test: (test["against"], test["measure"], test["place"]))
    differences = tuple(Difference(**test) for test in found)
    return record.model_copy(update={"comparisons": len(tests), "differences": differences})


def shares_of(record: Record) -> dict[str, Shares]:
    """For each measure that the audit has, everyone's share and each group's."""
    figures = _figures(record)
    shares = {
        "acceptance": {
            key: Fraction(one.accepted, 0, one.accepted + one.rejected)
            for key, one in figures.items()
        },
        "recourse": _recourse(record.any_plan or record),
    }
    if record.any_plan is not None:
        shares["lasting"] = _recourse(record)
    elif record.lasting:
        shares["lasting"] = {
            (one.column, one.group): Fraction(one.with_recourse, one.unknown, one.examined)
            for one in record.lasting
        }
    if record.outcomes is not None and (cut := dear_from(record)) is not None:
        shares["effort"] = {(t.column, t.group): _dear(t, cut) for t in record.outcomes.groups}
    return dict(shares)


def dear_from(record: Record) -> float | None:
    """The least cost above the median; the median itself, if no plan costs more."""
    if record.outcomes is None or (median := record.summary.median_cost) is None:
        return None
    costs = map(float, record.outcomes.groups[0].costs)
    return min((cost for cost in costs if cost > median), default=median)


def _dear(tallied: Tallied, cut: float) -> Fraction:
    dear = sum(count for cost, count in tallied.costs.items() if float(cost) >= cut)
    return Fraction(dear, 0, sum(tallied.costs.values()))


def _figures(record: Record) -> dict[Key, Figures]:
    return {_EVERYONE: record.summary} | {(one.column, one.group): one for one in record.groups}


def _recourse(record: Record) -> dict[Key, Fraction]:
    return {key: fraction(one, "rejected_with_recourse") for key, one in _figures(record).items()}


def _comparisons(record: Record) -> Iterator[dict[str, Any]]:
    now, before = shares_of(record), shares_of(record.previous) if record.previous else {}
    for measure, shares in now.items():
        everyone = shares[_EVERYONE]
        pairs = []
        for column in record.groups_by_column():
            own = {key: part for key, part in shares.items() if key[0] == column and part.total}
            # Of two groups, each against the other is one comparison. The worse off is named.
            sign = -1 if measure == "effort" else 1
            keys = [min(own, key=lambda key: sign * own[key].low)] if len(own) == 2 else own
            for key in keys:
                others = Fraction(*(a - b for a, b in zip(everyone, own[key], strict=True)))
                pairs.append(("others", key, others))
        if measure in ("acceptance", "recourse") and (then := before.get(measure)):
            pairs += [("previous", key, then[key]) for key in shares if key in then]
        for place, (against, key, other) in enumerate(pairs):
            if (part := shares[key]).total and other.total:
                tail = min(chance_as_low(part, other), chance_as_low(other, part))
                yield {
                    **dict(zip(("column", "group"), key, strict=True)),
                    **dict(zip(("count", "unknown", "out_of"), part, strict=True)),
                    **dict(zip(("other", "other_unknown", "other_out_of"), other, strict=True)),
                    "measure": measure,
                    "against": against,
                    "place": place,
                    "p_value": min(2 * tail, 1.0),
                }


def chance_as_low(one: Fraction, other: Fraction) -> float:
    """The chance of a share this low beside the other, with the unknown placed to close the gap."""
    count, total = one.proved + one.open, one.total + other.total
    both = count + other.proved
    if count * total >= both * one.total:
        return 1.0
    # Terms more than 40 standard deviations below the count add nothing.
    counts = np.arange(max(both - other.total, count - 20 * int(total**0.5 + 1), 0), count + 1)

    def ways(size: Any, chosen: Any) -> Any:
        return gammaln(size + 1) - gammaln(chosen + 1) - gammaln(size - chosen + 1)

    chances = ways(one.total, counts) + ways(other.total, both - counts) - ways(total, both)
    return float(np.exp(chances).sum())
