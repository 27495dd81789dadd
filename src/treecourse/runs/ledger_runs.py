"""From users' rows to ledgers, reasons and leaf vectors."""

from typing import Any

import pandas as pd

from treecourse.actions.contradictions import check_derived
from treecourse.advice.advisor import Advisor
from treecourse.arrays import Floats
from treecourse.checks import checked_count
from treecourse.errors import OptionError
from treecourse.ledger.contrast import Contrast
from treecourse.ledger.reasons import Against, mean_ledger
from treecourse.results.ledger import Ledger
from treecourse.results.plan import Plan
from treecourse.results.reasons import Reasons


def contrast(advisor: Advisor, row: Any, other: Any, score: int | None, reveal: bool) -> Ledger:
    schema, pool = advisor.space.schema, advisor.comparators
    own = schema.encode_row(row)
    check_derived(advisor.space, own[None])
    chosen, position = pool.score_for(own, score), None
    if isinstance(other, Plan):
        if other.row is None:
            raise OptionError(f"A plan with the status {other.status!r} has no row to contrast.")
        other, reveal = other.row, True
    if other is None:
        pool.require_some()
        position = int(pool.positions[pool.ranked(own, chosen)[0]])
        theirs = advisor.space.reference[position]
    else:
        theirs = schema.encode_row(other, "the other row")
        check_derived(advisor.space, theirs[None])
    return Ledger(advisor, Contrast.between(chosen, own, theirs), position, reveal)


def reasons(advisor: Advisor, row: Any, k: int, against: Against, score: int | None) -> Reasons:
    most, pool = checked_count("k", k, 1), advisor.comparators
    own = advisor.space.schema.encode_row(row)
    check_derived(advisor.space, own[None])
    chosen = pool.score_for(own, score)
    ledger = mean_ledger(pool, own, chosen, against)
    is_accepted = bool(advisor.decision.accepts(own[None])[0])
    return Reasons(advisor.space, own, ledger, most, is_accepted, against, chosen.name, chosen.unit)


def leaf_vectors(advisor: Advisor, rows: Floats, given: Any, score: int) -> pd.DataFrame:
    chosen = advisor.comparators.score_for(rows[:0], checked_count("score", score, 0))
    index = given.index if isinstance(given, pd.DataFrame) else None
    table = pd.DataFrame(chosen.forest.value[chosen.leaves(rows)], index, chosen.tree_numbers)
    table.insert(0, "bias", chosen.forest.bias + chosen.forest.offsets(rows))
    return table
