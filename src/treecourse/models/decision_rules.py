"""From a model's scores to its decision, and back to the forests that state that decision."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from treecourse.arrays import Bools, Floats, floats
from treecourse.errors import OptionError
from treecourse.forest import Forest
from treecourse.models.links import Link, Reals, Share, identity, sigmoid, softmax
from treecourse.models.sums import Sums

_JUST_OVER_ZERO = math.nextafter(0.0, 1.0)
_BESIDE_A_HALF = 1e-3


@dataclass(frozen=True)
class Goal:
    position: int  # of the desired class; for a regressor, 1 is high and 0 is low
    threshold: float | None
    margin: float = 0.0


class DecisionRule:
    """How a model turns its scores into probabilities and a verdict."""

    score_unit: str = "log-odds"
    layers = 1  # how many sets of trees and outputs the sums hold, of which the first decides

    @property
    def unit(self) -> str:
        return self.score_unit

    def probability(self, sums: Sums, rows: Floats, position: int) -> Floats:
        raise NotImplementedError

    def forests(self, sums: Sums, goal: Goal) -> list[Forest]:
        raise NotImplementedError

    def cut(self, sums: Sums, position: int) -> float:
        """The probability of a class at which the model's own rule turns."""
        if len(sums.leaf) > 2:
            raise OptionError(
                "A margin needs a cutoff on the probability, and a multiclass model picks the "
                "likeliest class without one."
            )
        return 0.5

    def log_odds_per_score(self, sums: Sums) -> float | None:
        """None unless the desired class's log-odds are linear in its one forest's score."""
        return None

    def log_odds_at_zero(self, position: int) -> float:
        return 0.0

    def target(self, sums: Sums, goal: Goal) -> float | None:
        """The probability that a row must reach, if the goal sets one."""
        if goal.threshold is not None:
            return goal.threshold + goal.margin
        return self.cut(sums, goal.position) + goal.margin if goal.margin else None

    def reaches(self, values: Reals, target: float, position: int) -> Bools:
        return floats(values) >= target


@dataclass(frozen=True)
class Binary(DecisionRule):
    """Two classes from one score."""

    link: Link
    score_unit: str = "log-odds"
    output: int = 0

    def cut(self, sums: Sums, position: int) -> float:
        return self.link.cut(position)

    def log_odds_per_score(self, sums: Sums) -> float | None:
        return self.link.log_odds_per_score

    def log_odds_at_zero(self, position: int) -> float:
        return self.link.log_odds_at_zero * (1 if position else -1)

    def probability(self, sums: Sums, rows: Floats, position: int) -> Floats:
        return floats(self.link.probabilities(sums.score(rows, self.output))[:, position])

    def accepts(self, sums: Sums, goal: Goal, scores: Floats) -> Bools:
        accepted = np.ones(len(scores), bool)
        if goal.threshold is None:
            accepted &= self.link.picks_second(scores) == bool(goal.position)
        if (target := self.target(sums, goal)) is not None:
            accepted &= floats(self.link.probabilities(scores)[:, goal.position]) >= target
        return accepted

    def forests(self, sums: Sums, goal: Goal) -> list[Forest]:
        accepts = partial(self.accepts, sums, goal)
        low, high = self.link.probabilities(floats([-1e30, 1e30]))[:, goal.position]
        forest = sums.forest_where(accepts, self.output, rising=bool(high >= low))
        self.require_steady(sums, goal, accepts(self.link.unsteady_scores(forest.magnitude)))
        return [forest]

    def require_steady(self, sums: Sums, goal: Goal, verdicts: Bools) -> None:
        """The verdicts on ascending scores may turn only once."""
        if np.count_nonzero(np.diff(verdicts)) > 1:
            target = self.target(sums, goal)
            level = self.cut(sums, goal.position) if target is None else target
            raise OptionError(
                f"The cutoff {level:g} lies on a flat stretch of the model's calibration, where "
                f"rounding alone decides. Give a threshold beside it, such as {level + 1e-4:g}."
            )


@dataclass(frozen=True)
class Shares(DecisionRule):
    """Each class's score is its probability, and the largest wins."""

    tie_winner: int = 0  # of two classes; among more, the first wins
    score_unit: str = "share of votes"

    def of_class(self, position: int) -> Binary:
        """The rule as a wrapper sees it, which reads the probability of one class."""
        return Binary(Share(position), self.unit, position)

    def probability(self, sums: Sums, rows: Floats, position: int) -> Floats:
        return sums.score(rows, position)

    def forests(self, sums: Sums, goal: Goal) -> list[Forest]:
        own = goal.position
        if (target := self.target(sums, goal)) is not None:
            return [sums.forest(own, target)]
        if len(sums.leaf) > 2:
            return _against_rivals(sums, own)
        forest = sums.forest(own, 0.0 if own == self.tie_winner else _JUST_OVER_ZERO, 1 - own)
        # Two shares add up to 1, so the score can be the desired share alone.
        return [replace(forest, value=sums.leaf[own] / sums.divisor, cutoff=0.5)]


def on_side(shares: Floats, wins: Bools | bool) -> Floats:
    """Each share as it is, or just beside a half if the vote went against it. Order is kept."""
    least, most = 0.5 + _BESIDE_A_HALF * (1 + shares), 0.5 - _BESIDE_A_HALF * (2 - shares)
    return np.where(wins, np.maximum(shares, least), np.minimum(shares, most))


@dataclass(frozen=True)
class RefinedVote(DecisionRule):
    """A vote decides, and further trees give the probability, on the vote's side of a half.

    Outputs 0 and 1 are the classes' votes, and 2 and 3 their shares in the further trees.
    """

    tie_winner: int = 0
    score_unit: str = "share of votes"
    layers = 2

    def cut(self, sums: Sums, position: int) -> float:
        return 0.5

    def probability(self, sums: Sums, rows: Floats, position: int) -> Floats:
        lead = sums.score(rows, position) - sums.score(rows, 1 - position)
        wins = lead >= 0 if position == self.tie_winner else lead > 0
        return on_side(sums.score(rows, 2 + position), wins)

    def forests(self, sums: Sums, goal: Goal) -> list[Forest]:
        """The vote, and for a cutoff above a half the further trees too."""
        own, target = goal.position, self.target(sums, goal)
        vote = sums.forest(own, 0.0 if own == self.tie_winner else _JUST_OVER_ZERO, 1 - own)
        vote = replace(vote, value=vote.tally.own / sums.divisor, cutoff=0.5)
        best_loser, worst_winner = on_side(floats([1.0, 0.0]), np.array([False, True]))
        if target is None or best_loser < target <= worst_winner:
            return [vote]
        if target <= best_loser:
            raise OptionError(
                f"A threshold or cutoff of {target:g} cannot be searched exactly on a forest with "
                "scores='refined': below 0.5, either its vote or its score would accept. Give 0.5 "
                "or more, or train it with scores='votes'."
            )
        score = sums.forest_where(lambda shares: on_side(shares, True) >= target, 2 + own, True)
        return [vote, score]


@dataclass(frozen=True)
class Softmax(DecisionRule):
    """A score per class, and the largest wins."""

    temperature: float = 1.0

    @property
    def unit(self) -> str:
        return "log-odds" if self.temperature == 1 else "weighted votes"

    def log_odds_per_score(self, sums: Sums) -> float | None:
        return 1 / self.temperature if len(sums.leaf) == 2 else None

    def _probabilities(self, sums: Sums, scores: Floats) -> Reals:
        scaled = scores / self.temperature
        return softmax(scaled.astype(np.float32) if sums.in_float32 else scaled)

    def probability(self, sums: Sums, rows: Floats, position: int) -> Floats:
        scores = np.column_stack([sums.score(rows, k) for k in range(len(sums.leaf))])
        return floats(self._probabilities(sums, scores)[:, position])

    def forests(self, sums: Sums, goal: Goal) -> list[Forest]:
        if (target := self.target(sums, goal)) is None:
            return _against_rivals(sums, goal.position)
        if len(sums.leaf) > 2:
            raise OptionError(
                "A threshold on a multiclass booster cannot be searched exactly: its probability "
                "is not a sum of trees. Leave the threshold out, to ask that the desired class be "
                "the likeliest, or train a binary model."
            )

        def accepts(leads: Floats) -> Bools:
            scores = np.column_stack([leads, np.zeros(len(leads))])
            return floats(self._probabilities(sums, scores)[:, 0]) >= target

        return [sums.forest_where(accepts, goal.position, True, rival=1 - goal.position)]


@dataclass(frozen=True)
class OneVersusRest(DecisionRule):
    """A score per class, each with a sigmoid of its own, and the largest wins."""

    steepness: float = 1.0

    def cut(self, sums: Sums, position: int) -> float:
        raise OptionError("A margin on a one-versus-rest model needs a threshold.")

    def probability(self, sums: Sums, rows: Floats, position: int) -> Floats:
        return floats(sigmoid(self.steepness * sums.score(rows, position)))

    def forests(self, sums: Sums, goal: Goal) -> list[Forest]:
        if (target := self.target(sums, goal)) is None:
            return _against_rivals(sums, goal.position)
        return [
            sums.forest_where(lambda s: sigmoid(self.steepness * s) >= target, goal.position, True)
        ]


@dataclass(frozen=True)
class Regression(DecisionRule):
    """A prediction that rises with the score."""

    link: Callable[[Floats], Reals] = identity

    @property
    def unit(self) -> str:
        return "target units" if self.link is identity else "raw score"

    def probability(self, sums: Sums, rows: Floats, position: int) -> Floats:
        return floats(self.link(sums.score(rows, 0)))

    def target(self, sums: Sums, goal: Goal) -> float:
        assert goal.threshold is not None
        return goal.threshold + (goal.margin if goal.position else -goal.margin)

    def reaches(self, values: Reals, target: float, position: int) -> Bools:
        return floats(values) >= target if position else floats(values) <= target

    def forests(self, sums: Sums, goal: Goal) -> list[Forest]:
        target, high = self.target(sums, goal), goal.position
        return [
            sums.forest_where(lambda s: self.reaches(self.link(s), target, high), 0, bool(high))
        ]


def _against_rivals(sums: Sums, own: int) -> list[Forest]:
    """One forest per other class. As in argmax, a tie goes to the earlier class."""
    rivals = (rival for rival in range(len(sums.leaf)) if rival != own)
    return [sums.forest(own, 0.0 if own < rival else _JUST_OVER_ZERO, rival) for rival in rivals]
