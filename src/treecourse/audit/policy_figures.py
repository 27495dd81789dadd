"""Who is declined by which knock-out, and the policy that an audit rests on, in words."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from treecourse.arrays import Floats, bools
from treecourse.audit.counts import Outcome
from treecourse.audit.record import Declined, PolicyFacts
from treecourse.models.decision import Decision
from treecourse.printing import in_full

ANY_KNOCK_OUT = -1  # in place of a knock-out's number


def policy_findings(decision: Decision, rows: Floats) -> dict[str, np.ndarray]:
    """A flag `declined_N` for each knock-out, and `score_passes` for those who are declined."""
    if decision.policy is None or not decision.policy.knock_outs:
        return {}
    declined = decision.policy.declined(rows)
    passes = bools(declined.any(axis=1))
    passes[passes] = decision.scores_pass(rows[passes])
    return {
        **{f"declined_{number}": flags for number, flags in enumerate(declined.T)},
        "score_passes": passes,
        "declined_by": decision.policy.names_of(declined),
    }


def count_declined(
    findings: pd.DataFrame, prefix: str, groups: dict[int, np.ndarray]
) -> Counter[Any]:
    """By grouping, group, knock-out and the name of a count in `Declined`."""
    declined = findings.filter(regex=rf"^{prefix}declined_\d+$").to_numpy(bool)
    counts = Counter[Any]()
    if not declined.shape[1]:
        return counts
    outcomes = findings[f"{prefix}outcome"].to_numpy()
    kinds = {
        "people": True,
        "score_passes": findings[f"{prefix}score_passes"].to_numpy(bool),
        "with_recourse": outcomes == Outcome.WITH_RECOURSE,
        "without_recourse": outcomes == Outcome.WITHOUT_RECOURSE,
    }
    for number, flags in (*enumerate(declined.T), (ANY_KNOCK_OUT, declined.any(axis=1))):
        for kind, among in kinds.items():
            for grouping, codes in groups.items():
                found, sizes = np.unique(codes[flags & among], return_counts=True)
                for code, size in zip(found.tolist(), sizes.tolist(), strict=True):
                    counts[grouping, code, number, kind] = size
    return counts


def declined_figures(
    decision: Decision, counts: Counter[Any], groups: dict[tuple[int, int], tuple[Any, Any]]
) -> tuple[Declined, ...]:
    """`groups` gives the column and name for each grouping and code; everyone has None for both."""
    specs = decision.policy.file.spec.declines if decision.policy else ()
    wording: dict[int, dict[str, Any]] = {ANY_KNOCK_OUT: {}} if specs else {}
    wording |= {number: spec.model_dump() for number, spec in enumerate(specs)}
    kinds = "people", "score_passes", "with_recourse", "without_recourse"
    return tuple(
        Declined.model_validate(
            words | {"column": column, "group": group} | {k: counts[*key, number, k] for k in kinds}
        )
        for key, (column, group) in groups.items()
        for number, words in wording.items()
    )


def policy_facts(decision: Decision) -> PolicyFacts | None:
    if decision.policy is None:
        return None
    spec = decision.policy.file.spec
    unit, lines = " points" * (spec.scale is not None), []
    if scale := spec.scale:
        points, odds, double = map(in_full, (scale.points, scale.odds, scale.double))
        lines.append(f"{points} points at odds of {odds} to 1, and {double} more as they double.")
    lines += [f"The cutoff is {in_full(one.cutoff)}{unit} when {one.when}." for one in spec.cutoffs]
    if spec.cutoff is not None:
        opening = "Otherwise the" if spec.cutoffs else "The"
        lines.append(f"{opening} cutoff is {in_full(spec.cutoff)}{unit}.")
    lines += [
        f"Declined when {one.when}{f' ({one.code})' * bool(one.code)}." for one in spec.declines
    ]
    if spec.protected:
        lines.append(f"Never advised: {', '.join(spec.protected)}.")
    return PolicyFacts(
        fingerprint=decision.policy.file.fingerprint,
        sets_cutoff=spec.cutoff is not None,
        lines=tuple(lines),
    )
