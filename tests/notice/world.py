"""The small lender with a code for every feature, and its reasons worked out pair by pair."""

from collections import Counter

import numpy as np

from tests.policy import lender
from tests.policy.lender import BOOK

CODES = {"income": "R07", "debt": "R07", "debt_ratio": "R07", "amount": "R02", "tenure": "R03"}
POLICY = lender.POLICY | {
    "reasons": [
        *lender.POLICY["reasons"],
        {"code": "R02", "text": "The amount is large", "features": ["amount"]},
        {"code": "R03", "text": "A short time in the job", "features": ["tenure"]},
    ]
}
FIELDS = {"date": "2026-03-01", "lender": "A Bank", "address": "1 Road", "agency": "An Agency"}


def explainer(model, **changes):
    return lender.explainer(model, POLICY | changes)


def people(model, passes, declined):
    return BOOK[
        (lender.score_passes(model, BOOK) == passes) & (lender.is_declined(BOOK) == declined)
    ]


def mean_gaps(ex, row, others, codes=CODES):
    """By code, from one ledger for each of the others."""
    gaps = Counter()
    for _, other in others.iterrows():
        for name, amount in ex.contrast(row, other).by_feature.contribution.items():
            gaps[codes[name]] += amount / len(others)
    return {code: gap for code, gap in gaps.most_common() if gap > 0 and not np.isclose(gap, 0)}
