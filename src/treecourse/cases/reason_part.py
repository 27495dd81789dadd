"""A notice's reasons in a case file: by tree, by feature, by group, and as they were stated."""

from collections.abc import Sequence

import numpy as np

from treecourse.arrays import Floats
from treecourse.ledger.comparators import Comparators
from treecourse.ledger.grounds import Grounds
from treecourse.ledger.reasons import baseline_for, mean_ledger, mean_ledger_by_tree
from treecourse.ledger.tables import ledger_features
from treecourse.tables.json_values import Data


def reason_part(
    pool: Comparators, row: Floats, grounds: Grounds, stated: Sequence[tuple[str | None, str]]
) -> Data:
    """`stated` holds the code and the text of each reason, as the applicant read them."""
    sources = [{"knock_out": one.number} for one in grounds.knock_outs]
    sources += [{"group": place} for place in grounds.principal]
    pairs = zip(stated, sources, strict=True)
    return {
        "most": grounds.most,
        "stated": [{"code": code, "text": text} | source for (code, text), source in pairs],
        "gap": None if grounds.score_passes else _gap(pool, row, grounds),
    } | ({"skipped": grounds.skipped} if grounds.skipped else {})


def _gap(pool: Comparators, row: Floats, grounds: Grounds) -> Data:
    score, forest = grounds.score, grounds.score.forest
    asked = pool, row, score, grounds.against
    ledger, baseline = mean_ledger(*asked), baseline_for(*asked)
    features = ledger_features(pool.space, ledger.computed, score.n_raw)[: len(ledger.by_column)]
    names = [feature.name for feature in features]
    means: list[float | None] = [None] * forest.n_trees  # an average's trees have no mean
    if score.rates is None:
        means = [*baseline.tree_means]
    by_tree = [
        {
            "tree": tree,
            "mean_leaf_value": mean,
            "parts": {names[c]: own[c] for c in np.flatnonzero(own)},
        }
        for tree, mean, own in zip(
            score.tree_numbers, means, mean_ledger_by_tree(*asked), strict=True
        )
    ]
    if (offset := forest.offset) is not None:  # numbered as in `Score.with_offset_as_tree`
        part = {names[offset.column]: baseline.mean_offset - offset.of(row[None])[0]}
        by_tree.append(
            {"tree": forest.n_trees, "mean_leaf_value": baseline.mean_offset, "parts": part}
        )
    return {
        "against": grounds.against,
        "n_compared": ledger.n_rows,
        "mean_score": ledger.mean_score,
        "by_feature": dict(zip(names, ledger.by_column, strict=True)),
        "by_group": [
            {"code": one.spec and one.spec.code, "features": one.features, "contribution": amount}
            for one, amount in zip(grounds.groups, grounds.amounts, strict=True)
        ],
        "by_tree": by_tree,
    }
