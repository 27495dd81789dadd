"""The cheapest plans over different sets of moves."""

import numpy as np

from treecourse.advice.advisor import Advisor
from treecourse.advice.options import SearchOptions
from treecourse.advice.solving import GivenRows, accepts, solve
from treecourse.advice.survival import Nearest
from treecourse.arrays import Floats
from treecourse.search.query import Answers, Status


def alternatives(
    advisor: Advisor,
    row: Floats,
    given: GivenRows,
    options: SearchOptions,
    count: int,
    nearest: Nearest,
) -> Answers:
    """Up to `count` plans by rising cost, none of whose sets of moves contains another's.

    Each search bars every set found so far, and so its supersets. A plan that then uses only some
    of a cheaper plan's moves is passed over. Where there is no plan at all, or time runs out before
    the list is known to be complete, the last answer says so.
    """
    deadline = advisor.deadline(options)
    answers = _listed(advisor, row, None, options, count, deadline, nearest)
    # One call to the model's own predict takes as long for all the plans as for one.
    claims = answers.rows[answers.has_plan | (answers.status == Status.ACCEPTED)]
    copies = np.zeros(len(claims), np.int64)
    if len(claims) and not accepts(advisor, row[None][copies], claims, given.take(copies)).all():
        answers = _listed(advisor, row, given, options, count, deadline, nearest)
    return answers.take(np.argsort(answers.cost, kind="stable"))


def _listed(
    advisor: Advisor,
    row: Floats,
    given: GivenRows | None,
    options: SearchOptions,
    count: int,
    deadline: float,
    nearest: Nearest,
) -> Answers:
    kept: list[Answers] = []
    listed: list[frozenset[int]] = []
    barred: tuple[frozenset[int], ...] = ()
    is_proved = True
    while len(kept) < count:
        found = solve(
            advisor, row[None], given, options, barred=barred, deadline=deadline, nearest=nearest
        )
        if not found.has_plan[0]:
            if not kept or found.status[0] == Status.UNKNOWN:
                kept.append(found)
            break
        is_proved &= found.status[0] == Status.OPTIMAL
        if not is_proved:
            found.status[0] = Status.FEASIBLE
        moves = frozenset(np.flatnonzero(advisor.space.moves_made(row[None], found.rows)).tolist())
        barred += (moves,)
        if not any(moves < earlier for earlier in listed):
            kept.append(found)
            listed.append(moves)
    return Answers(*map(np.concatenate, zip(*kept, strict=True)))
