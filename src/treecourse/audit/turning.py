"""The people whose decision one feature can turn, and that question for the protected features."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from treecourse.actions.features import Feature
from treecourse.actions.move_builder import group_name
from treecourse.actions.moves import Move
from treecourse.advice.advisor import Advisor
from treecourse.advice.anybody import (
    Values,
    as_in_reference,
    dummy_groups,
    free_choice,
    free_number,
    with_only,
    with_work,
)
from treecourse.advice.solving import accepts
from treecourse.arrays import Bools, Floats
from treecourse.audit.counts import Outcome
from treecourse.audit.people import People
from treecourse.audit.record import Protected
from treecourse.models.pipelines.probe import probed_steps
from treecourse.models.policy.protection import with_sources
from treecourse.search.engine import Engine
from treecourse.search.query import Aim, Status, Windows
from treecourse.tables.names import match_name

WORK_A_PERSON = 5e6
_MOST_LISTED = 128  # values; with more, a search by ranges is faster


class Turns(NamedTuple):
    before: Floats
    after: Floats
    is_turned: Bools
    is_open: Bools  # neither found nor ruled out
    to_accepted: bool


def turns_of(
    engines: Sequence[Engine],
    rows: Floats,
    windows: Windows | None,
    n_jobs: int | None,
    deadline: float,
    to_accepted: bool = False,
) -> Turns:
    """A row is turned if any of the engines finds a plan for it. With no engine, all stay open."""
    after, query = rows.copy(), with_work(Aim.ANY, WORK_A_PERSON, deadline)
    is_turned, is_open = np.zeros(len(rows), bool), np.full(len(rows), not engines)
    for engine in engines:
        left = np.flatnonzero(~is_turned)
        own = None if windows is None else windows.take(left)
        found = engine.solve(rows[left], query, windows=own, n_jobs=n_jobs)
        after[left], is_turned[left] = found.rows, found.has_plan
        is_open[left] |= found.status != Status.IMPOSSIBLE
    return Turns(rows, after, is_turned, is_open & ~is_turned, to_accepted)


def confirm(advisor: Advisor, found: Sequence[Turns]) -> None:
    """Make open each turn on which a model object does not give both decisions too."""
    if not (advisor.decision.is_live and any(one.is_turned.any() for one in found)):
        return
    rows = np.vstack([side[one.is_turned] for one in found for side in (one.before, one.after)])
    verdicts = accepts(advisor, rows, rows, advisor.space.schema.decode(rows))
    ends = np.cumsum([2 * one.is_turned.sum() for one in found])
    for one, own in zip(found, np.split(verdicts, ends), strict=False):
        old, new = own.reshape(2, -1) == one.to_accepted
        denied = np.flatnonzero(one.is_turned)[old | ~new]
        one.is_turned[denied], one.is_open[denied] = False, True


def protected_figures(
    advisor: Advisor, people: People, n_jobs: int | None, deadline: float
) -> Iterator[Protected]:
    """Each feature may take any value that it has in the reference. Derived features follow."""
    space, forests = advisor.space, advisor.decision.deciding
    read = with_sources(space, set().union(*(forest.columns_read for forest in forests)))
    is_accepted = people.outcomes == Outcome.ACCEPTED
    goals = {False: [[forest.flipped()] for forest in forests], True: [list(forests)]}
    for name, label, move, ranges in _protected_moves(advisor):
        is_untraced, opened = _is_untraced(advisor, move), with_only(space, [move], ranges)
        is_read, found = is_untraced or bool(read.intersection(move.columns)), []
        for to_accepted, own in goals.items():
            rows = people.rows[(is_accepted != to_accepted) & is_read]
            engines = [Engine(opened, one) for one in own if len(rows) and not is_untraced]
            found.append(turns_of(engines, rows, None, n_jobs, deadline, to_accepted))
        confirm(advisor, found)
        yield Protected(
            feature=name,
            label=label,
            is_read=is_read,
            to_rejected=int(found[0].is_turned.sum()),
            to_accepted=int(found[1].is_turned.sum()),
            undecided=sum(int(one.is_open.sum()) for one in found),
        )
    for name in advisor.decision.policy.file.spec.protected if advisor.decision.policy else ():
        if match_name(name, space.schema.names) is None:
            yield Protected(
                feature=name, label=name, is_read=False, to_rejected=0, to_accepted=0, undecided=0
            )


def _is_untraced(advisor: Advisor, move: Move) -> bool:
    """Whether it goes into the offset or a step without a formula, which searches hold still."""
    space, held = advisor.space, set[int]()
    for forest in advisor.decision.deciding:
        held.update(c for one in forest.computed.over_raw if not one.program for c in one.reads)
        held.update([forest.offset.column] if forest.offset else ())
    return bool(with_sources(space, held).intersection(move.columns))


def _protected_moves(advisor: Advisor) -> Iterator[tuple[str, str, Move, dict[int, Values]]]:
    """A derived feature has no entry, since all that it is made from is protected too."""
    space, policy = advisor.space, advisor.decision.policy
    columns = set(map(space.schema.index, policy.protected if policy else ()))
    columns -= {derived.feature.index for derived in space.derived}
    for members, states, label in dummy_groups(space):
        if columns.intersection(own := [member.index for member in members]):
            columns -= set(own)
            yield (name := group_name(members)), label or name, free_choice(own, states), {}
    for feature in (space.features[column] for column in sorted(columns)):
        values = _values(feature, bool(probed_steps([feature.column])))
        yield feature.name, feature.label, free_number(feature, values), {feature.index: values}


def _values(feature: Feature, is_probed: bool) -> Values:
    known = np.unique(feature.known)
    if feature.is_category or is_probed or len(known) <= _MOST_LISTED:
        return Values(others=tuple(known.tolist()))
    own = as_in_reference(feature)
    return own._replace(step=own.step or feature.default_step)
