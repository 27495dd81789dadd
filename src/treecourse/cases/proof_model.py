"""A decision's models as a proof holds them: trees and programs in lines of text.

A policy's conditions are left out, since the checker reads those from the policy's own words.
"""

from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from treecourse.actions.computed import Computed
from treecourse.actions.programs import Instruction, Op
from treecourse.advice.advisor import Advisor
from treecourse.arrays import LARGEST, Floats
from treecourse.blend import Blend
from treecourse.forest import Forest
from treecourse.models.policy.forests import without_ageing
from treecourse.search.engine import Engine
from treecourse.tables.json_values import strict
from treecourse.trees import LEAF
from treecourse.verifier.proofs.scores import Grove

_MODELS: "WeakKeyDictionary[Advisor, dict[float, ProofModel]]" = WeakKeyDictionary()
_MOST_MARGINS = 8
_LINES: "WeakKeyDictionary[Forest, dict[tuple[int, ...], tuple[list[str], Grove]]]" = (
    WeakKeyDictionary()
)


class NoProof(Exception):
    """Why none can be written."""


class ProofModel:
    def __init__(self, advisor: Advisor, margin: float) -> None:
        self._space, self._policy = advisor.space, advisor.decision.policy
        self._engine = None
        if self._policy and (self._policy.conditions or self._policy.protected_clocks):
            members = advisor.decision.with_margin(margin).members_by_cutoff
            by_cutoff = [[forest for one in own for forest in one.forests] for own in members]
        else:
            self._engine = advisor.engine(margin)
            by_cutoff = [list(self._engine.forests)]
        self._alike = list(zip(*by_cutoff, strict=False))  # one score, at each cutoff
        self.forests = [alike[0] for alike in self._alike]
        if any(isinstance(forest, Blend) for forest in self.forests):
            raise NoProof("proofs do not cover an average of probabilities")
        found = dict.fromkeys(one for forest in self.forests for one in forest.computed.over_raw)
        self.columns = {one: place for place, one in enumerate(found, len(self._space.features))}
        self._programs = {one: list(map(_line, one.program)) for one in found}
        self._lines = [self._lines_of(forest) for forest in self.forests]
        self.groves = [grove for _, grove in self._lines]

    @classmethod
    def of(cls, advisor: Advisor, margin: float) -> "ProofModel":
        known = _MODELS.setdefault(advisor, {})
        model = known.get(margin) or cls(advisor, margin)
        return known.setdefault(margin, model) if len(known) < _MOST_MARGINS else model

    @cached_property
    def engine(self) -> Engine:
        """Its goals are the proof's: each score, then each with the protected clocks stopped."""
        policy, forests = self._policy, self.forests
        if policy and policy.protected_clocks:
            forests = [*forests, *(without_ageing(policy, forest) for forest in forests)]
        return self._engine or Engine(self._space, forests)

    def data(self, row: Floats) -> dict[str, Any]:
        """The keys `computed` and `scores`, with this person's offset."""
        scores = []
        for alike, (lines, _) in zip(self._alike, self._lines, strict=True):
            tally, starts = alike[0].tally, map(np.ravel, alike[0].starts(row[None]))
            score = dict(
                zip(("own_start", "rival_start"), (float(s[0]) for s in starts), strict=True)
            )
            score |= {"divisor": float(tally.divisor), "in_float32": tally.in_float32}
            floors = [float(forest.tally.floor) for forest in alike]
            scores.append(strict(score | {"floors": floors}) | {"trees": list(lines)})
        return {"computed": [self._computed(one, row) for one in self.columns], "scores": scores}

    def _computed(self, one: Computed, row: Floats) -> dict[str, Any]:
        """One with no formula reads only what cannot change."""
        column = one.column
        return {
            "name": column.name,
            "program": list(self._programs[one]) or [f"constant {float(one.run(row[None])[0])!r}"],
            "low": float(max(column.low, -LARGEST)),
            "high": float(min(column.high, LARGEST)),
            "allows_missing": bool(column.allows_missing),
            "infinities": strict(sorted(column.infinities)),
        }

    def _lines_of(self, forest: Forest) -> tuple[list[str], Grove]:
        places = tuple(self.columns[one] for one in forest.computed.over_raw)
        known = _LINES.setdefault(forest, {})
        if places not in known:
            lines = _tree_lines(forest, dict(enumerate(places, forest.computed.first)))
            known[places] = lines, Grove(lines)
        return known[places]


def _tree_lines(forest: Forest, places: dict[int, int]) -> list[str]:
    trees, tally = forest.trees, forest.tally
    start, column, left, right, missing_left, cut_start, cuts = (one.tolist() for one in trees[:7])
    leaves = [one.tolist() for one in (tally.own, tally.rival) if one is not None]

    def node_text(node: int, root: int) -> str:
        if column[node] == LEAF:
            return " ".join(number_text(values[node]) for values in leaves)
        sides = left[node] - root, right[node] - root, int(missing_left[node])
        own = map(number_text, cuts[cut_start[node] : cut_start[node + 1]])
        return " ".join([*map(str, (places.get(column[node], column[node]), *sides)), *own])

    ends = pairwise(start)
    return [";".join(node_text(node, root) for node in range(root, end)) for root, end in ends]


def _line(instruction: Instruction) -> str:
    op, column, number, table = instruction
    numbers: Any = [number] if op == Op.CONSTANT else [column] if op == Op.VALUE else []
    if table is not None and op == Op.BAND:
        numbers = table.keys.tolist()
    elif table is not None:
        keys = np.unravel_index(table.keys.astype(np.int64), table.sizes)
        numbers = [len(keys), number, *np.column_stack([*keys, table.values]).ravel().tolist()]
    return " ".join([op.name.lower(), *map(number_text, numbers)])


@lru_cache(maxsize=2**14)  # the same cuts come up again and again
def number_text(number: float) -> str:
    return repr(number).removesuffix(".0")
