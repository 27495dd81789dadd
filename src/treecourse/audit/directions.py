"""Whether a move in its declared direction can lower the score, and whose decision it turns."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from treecourse.actions.changes import plain_value
from treecourse.actions.moves import Choice, Move, Quantity, Waiting
from treecourse.advice.advisor import Advisor
from treecourse.advice.anybody import with_work
from treecourse.advice.differences import NO_DROP, Differences, anybody_in, direction_of
from treecourse.advice.sweeping import can_be_scored
from treecourse.arrays import Floats
from treecourse.audit.counts import Outcome
from treecourse.audit.people import People
from treecourse.audit.record import Dip, Direction
from treecourse.audit.turning import WORK_A_PERSON, Turns, confirm, turns_of
from treecourse.blend import Blend
from treecourse.errors import ModelError
from treecourse.forest import Forest
from treecourse.models.decision import ModelDecision
from treecourse.models.pipelines.probe import probed_steps
from treecourse.models.policy.standing import points_of
from treecourse.search.engine import Engine
from treecourse.search.query import Aim, Windows

_ONE_IN = 10  # of those examined are searched for their lowest score
_FEWEST = 50
_WORK_A_NODE = 2000  # with less, a search for the very worst would not get far


class _Example(NamedTuple):
    drop: float
    member: ModelDecision
    rows: Floats  # before and after
    position: int | None  # None if the search made the person up


class Directions:
    def __init__(
        self, advisor: Advisor, people: People, work: float, n_jobs: int | None, deadline: float
    ) -> None:
        """`people` are those to examine, and `work` is for all the searches over anybody."""
        space, decision = advisor.space, advisor.decision
        self._advisor, self._n_jobs, self._deadline = advisor, n_jobs, deadline
        self._moves = [move for move in space.moves if direction_of(space, move)]
        self._accepted = people.take(people.outcomes == Outcome.ACCEPTED)
        self._few = people.take(slice(max(len(people.keys) // _ONE_IN, _FEWEST)))
        self._scores = [(one, forest) for one in decision.members for forest in one.forests]
        self._work = work / max(len(self._moves) * len(self._scores), 1)
        forests = (
            {*decision.deciding, *(forest for _, forest in self._scores)} if self._moves else ()
        )
        self._lowering = {forest: Engine(space, [forest.flipped()]) for forest in forests}
        self._anybody = anybody_in(space)

    def __iter__(self) -> Iterator[Direction]:
        advisor, rows = self._advisor, self._accepted.rows
        if not self._moves:
            return
        engines = [self._lowering[forest] for forest in advisor.decision.deciding]
        turns = [
            turns_of(engines, rows, self._only(m, rows), self._n_jobs, self._deadline)
            for m in self._moves
        ]
        confirm(advisor, turns)
        found = list(map(self._examples, self._moves, turns))
        # A model object is asked about them all at once, since each call is slow.
        all_agree = self._agrees([one for own in found for one in own[:2] if one])
        for move, own, (real, made_up, is_proved) in zip(self._moves, turns, found, strict=True):
            if not all_agree and not self._agrees([one for one in (real, made_up) if one]):
                real, made_up, is_proved = None, None, False
            yield self._direction(move, own, real, made_up, is_proved)

    def _examples(self, move: Move, turns: Turns) -> tuple[_Example | None, _Example | None, bool]:
        """The worst among real people and for anybody, and whether none can be worse."""
        few, is_turned = self._few, turns.is_turned
        examples = list(self._largest(self._accepted.take(is_turned), turns.after[is_turned]))
        query = with_work(Aim.HIGHEST, WORK_A_PERSON, self._deadline)
        windows = self._only(move, few.rows)
        for _, forest in self._scores:
            engine = self._lowering[forest]
            found = engine.solve(few.rows, query, windows=windows, n_jobs=self._n_jobs)
            examples += self._largest(few, found.rows)
        real = max(examples, key=lambda one: one.drop, default=None)
        return real, *self._for_anybody(move, real)

    def _direction(
        self,
        move: Move,
        turns: Turns,
        real: _Example | None,
        made_up: _Example | None,
        is_proved: bool,
    ) -> Direction:
        advisor, (before, after, is_turned, is_open, _) = self._advisor, turns
        if real and made_up and made_up.drop <= real.drop * (1 + 1e-9):
            made_up = None
        worst, is_probed = made_up or real, bool(probed_steps(advisor.decision.columns))
        is_proved &= not is_probed  # those steps are known only on the values that they were given
        why = (
            "a step of the pipeline was only probed"
            if is_probed
            else "the search did not settle it"
        )
        change: Any = "increase" if direction_of(advisor.space, move) > 0 else "decrease"
        return Direction(
            feature=move.name,
            label=move.label,
            change="wait" if isinstance(move, Waiting) else change,
            lowers_score=True if worst else False if is_proved else None,
            why_undecided=None if worst or is_proved else why,
            turned=int(is_turned.sum()),
            by_policy=self._by_policy(before[is_turned], after[is_turned]),
            undecided=int(is_open.sum()),
            real=real and self._dip(move, real),
            made_up=made_up and self._dip(move, made_up),
            is_worst=bool(worst and is_proved and self._has_one_score),
        )

    def _by_policy(self, before: Floats, after: Floats) -> int:
        """How many of these turns a knock-out or the cutoff of another segment brings about."""
        if (policy := self._advisor.decision.policy) is None:
            return 0
        moved = (policy.cutoffs_in_force(before) != policy.cutoffs_in_force(after)).any(axis=1)
        return int((moved | policy.declined(after).any(axis=1)).sum())

    @property
    def _has_one_score(self) -> bool:
        return len(self._scores) == 1 and not isinstance(self._scores[0][1], Blend)

    def _only(self, move: Move, rows: Floats) -> Windows:
        """Just this move, within its limits. To fill a gap is no move in a direction."""
        space = self._advisor.space
        low, high, _ = windows = next(iter(self._lowering.values())).windows(rows)
        is_closed = np.zeros(rows.shape, bool)
        is_closed[:, list(space.move_of_column)] = True
        is_closed[:, move.columns] = ~space.limits.is_known(rows)[:, move.columns]
        if isinstance(move, Choice):
            is_closed[move.state_of(rows) == len(move.states)] = True
        low[is_closed], high[is_closed] = np.inf, -np.inf
        return windows

    def _largest(self, people: People, after: Floats) -> Iterator[_Example]:
        for member, forest in self._scores if len(after) else ():
            drops = self._drops(member, forest, people.rows, after)
            at = int(drops.argmax())
            if drops[at] > 0:
                rows = np.array([people.rows[at], after[at]])
                yield _Example(float(drops[at]), member, rows, int(people.positions[at]))

    def _drops(
        self, member: ModelDecision, forest: Forest, before: Floats, after: Floats
    ) -> Floats:
        """0 unless the model's probability or prediction gets worse too."""
        decision, drops = self._advisor.decision, forest.score(before) - forest.score(after)
        falls = drops > NO_DROP * forest.magnitude
        if falls.any():
            sign = -1 if decision.is_regression and decision.desired == "low" else 1
            old, new = (sign * member.probability(rows[falls]) for rows in (before, after))
            falls[falls] = new < old
        return np.where(falls, drops, 0.0)

    def _agrees(self, examples: list[_Example]) -> bool:
        """Whether a model object gives the same scores as its trees."""
        if examples and self._advisor.decision.is_live:
            rows = np.vstack([one.rows for one in examples])
            try:
                self._advisor.decision.check_against_live(
                    self._advisor.space.schema.decode(rows), rows
                )
            except ModelError:
                return False
        return True

    def _for_anybody(self, move: Move, real: _Example | None) -> tuple[_Example | None, bool]:
        """The largest drop found, and whether it is proved that there is none larger."""
        differences = Differences(self._advisor.space, move, self._anybody)
        examples, is_proved, has_drop = [], True, False
        for member, forest in self._scores:
            # An average cannot fall unless one of its parts does.
            for part in forest.parts if isinstance(forest, Blend) else [forest]:
                if real and self._work < _WORK_A_NODE * len(forest.value):
                    is_proved = False
                elif not differences.is_in_order(part):
                    share = part.n_trees / forest.n_trees
                    rows, is_largest = differences.largest_drop(
                        part, share * self._work, self._deadline
                    )
                    is_proved, has_drop = is_proved and is_largest, has_drop or rows is not None
                    if rows is not None and self._is_possible(rows := self._tidy(move, rows, part)):
                        drop = float(self._drops(member, forest, rows[:1], rows[1:])[0])
                        examples += [_Example(drop, member, rows, None)] * (drop > 0)
        example = max(examples, key=lambda one: one.drop, default=None)
        return example, is_proved and (example is not None or not has_drop)

    def _is_possible(self, rows: Floats) -> bool:
        return bool(can_be_scored(self._advisor, np.zeros(rows.shape[1]), rows).all())

    def _tidy(self, move: Move, rows: Floats, forest: Forest) -> Floats:
        """With the start of the move rounded, if that loses nothing."""
        if not isinstance(move, Quantity) or move.feature.recording_unit:
            return rows
        column, way = move.feature.index, direction_of(self._advisor.space, move)
        for decimals in range(10):
            rounded = rows.copy()
            rounded[0, column] = np.round(rows[0, column] - way * 0.5 / 10**decimals, decimals)
            rounded = self._advisor.space.with_derived(rows, rounded)
            low, high = self._advisor.space.limits.bounds(rounded[:1])
            is_near = low[0, column] <= rows[1, column] <= high[0, column]
            if is_near and forest.score(rounded)[0] == forest.score(rows)[0]:
                return rounded
        return rows

    def _dip(self, move: Move, example: _Example) -> Dip:
        space, decision, rows = self._advisor.space, self._advisor.decision, example.rows
        before, after = example.member.probability(rows).tolist()
        points: Any = [points_of(decision, one) for one in (before, after)]
        column, unit = move.columns[0], space.features[move.columns[0]].spec.unit
        cells: list[Any] = [
            [
                plain_value(space, at, one) if np.isfinite(one) else None
                for at, one in enumerate(row)
            ]
            for row in rows
        ]
        old, new = (own[column] for own in cells)
        if isinstance(move, Waiting):
            old, new, unit = 0, int(move.months(rows[:1], rows[1:])[0]), "months"
        elif isinstance(move, Choice) and len(move.columns) > 1:
            old, new = (move.state_names[state] for state in move.state_of(rows))
        is_real = example.position is not None
        return Dip(
            row=None if example.position is None else example.position + 1,
            old=old,
            new=new,
            unit=unit,
            person={} if is_real else dict(zip(space.schema.names, cells[0], strict=True)),
            probabilities=(before, after),
            points=points if all(one is not None and np.isfinite(one) for one in points) else None,
        )
