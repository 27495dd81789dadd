"""A policy tied to the columns of a decision. Its methods take encoded rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from treecourse.arrays import Bools, Floats
from treecourse.columns import Column
from treecourse.models.policy.conditions import Condition
from treecourse.models.policy.file import DeclineSpec, Policy, ReasonSpec, SegmentSpec
from treecourse.models.policy.scale import PointsScale


class KnockOut(NamedTuple):
    spec: DeclineSpec
    condition: Condition


class Segment(NamedTuple):
    spec: SegmentSpec
    condition: Condition
    threshold: float  # its cutoff as a probability or a prediction


@dataclass(frozen=True, eq=False)
class BoundPolicy:
    """An open condition never favours the applicant: see `declined` and `cutoffs_in_force`."""

    file: Policy
    columns: tuple[Column, ...]  # the models' own, then those that only the conditions read
    knock_outs: tuple[KnockOut, ...]
    segments: tuple[Segment, ...]
    protected: frozenset[str]  # with all that the derived ones are made from
    protected_clocks: tuple[int, ...]  # the columns among those that waiting moves
    reason_of: dict[str, ReasonSpec]  # by feature; a derived one may have that of its inputs

    @property
    def scale(self) -> PointsScale | None:
        return self.file.spec.scale

    @property
    def conditions(self) -> list[Condition]:
        return [one.condition for one in self.knock_outs] + [one.condition for one in self.segments]

    def declined(self, rows: Floats) -> Bools:
        """[rows, knock-outs] where each holds or is open."""
        found = [knock_out.condition.may_hold(rows) for knock_out in self.knock_outs]
        return np.array(found, bool).reshape(len(found), len(rows)).T

    def cutoffs_in_force(self, rows: Floats) -> Bools:
        """[rows, segments + 1] the first that holds, and each open one before it.

        The last stands for the general cutoff. A row must reach all that are in force.
        """
        in_force = np.ones((len(rows), len(self.segments) + 1), bool)
        for place, segment in enumerate(self.segments):
            in_force[:, place] &= segment.condition.may_hold(rows)
            in_force[segment.condition.surely_holds(rows), place + 1 :] = False
        return in_force

    def names_of(self, declined: Bools) -> np.ndarray:
        """For each row of `declined`, the codes of its knock-outs in one text, or None."""
        names, cells = np.array([one.spec.name for one in self.knock_outs]), declined.any(axis=1)
        texts = np.full(len(declined), None, object)
        texts[cells] = ["; ".join(dict.fromkeys(names[flags])) for flags in declined[cells]]
        return texts
