"""From a score to a probability or a prediction, in each library's own arithmetic."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from treecourse.arrays import Bools, Floats
from treecourse.models.float_boundaries import as_float32

Reals = NDArray[np.floating[Any]]  # float32 where the library answers in float32


def exp(values: Reals) -> Reals:
    """The C library's exponential, by way of complex numbers: NumPy's differs in the last bit."""
    with np.errstate(over="ignore"):
        wide = np.exp(np.minimum(values, 709.0).astype(np.complex128)).real
        return wide.astype(values.dtype)


def sigmoid(values: Reals) -> Reals:
    return 1 / (1 + exp(-values))


def softmax(scores: Reals) -> Reals:
    powers = exp(scores - scores.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True, dtype=np.float64).astype(powers.dtype)


def identity(scores: Floats) -> Floats:
    return scores


def float32_exp(scores: Floats) -> Reals:
    return exp(as_float32(scores))


def float32_sigmoid(scores: Floats) -> Reals:
    return sigmoid(np.maximum(as_float32(scores), np.float32(-88.7)))


def signed_square(scores: Floats) -> Floats:
    return np.sign(scores) * scores * scores


def softplus(scores: Floats) -> Reals:
    return np.log1p(exp(scores))


class Link:
    """How a binary classifier reads its score. Every method is monotone in the score."""

    @property
    def log_odds_per_score(self) -> float | None:
        """None unless the log-odds are linear in the score."""
        return None

    @property
    def log_odds_at_zero(self) -> float:
        """Of the second class, where they are linear."""
        return 0.0

    def second(self, scores: Floats) -> Reals:
        """The probability of the second class."""
        raise NotImplementedError

    def probabilities(self, scores: Floats) -> Reals:
        second = self.second(scores)
        return np.column_stack([1 - second, second])

    def picks_second(self, scores: Floats) -> Bools:
        return self.probabilities(scores).argmax(axis=1) == 1

    def cut(self, position: int) -> float:
        """The probability of a class at which the model's own rule turns."""
        return 0.5

    def unsteady_scores(self, magnitude: float) -> Floats:
        """Ascending scores at which to check that rounding has left the link monotone."""
        return np.zeros(1)


@dataclass(frozen=True)
class Logistic(Link):
    steepness: float = 1.0

    @property
    def log_odds_per_score(self) -> float:
        return self.steepness

    def second(self, scores: Floats) -> Reals:
        return sigmoid(self.steepness * scores)


@dataclass(frozen=True)
class LogisticByScore(Logistic):
    """The class comes from comparing the score itself with a border."""

    border: float = 0.0
    tie: Literal["first", "second"] = "first"

    def picks_second(self, scores: Floats) -> Bools:
        return scores > self.border if self.tie == "first" else scores >= self.border

    def cut(self, position: int) -> float:
        second = 1 / (1 + math.exp(-self.steepness * self.border))
        return second if position else 1 - second


class Float32Logistic(Link):
    @property
    def log_odds_per_score(self) -> float:
        return 1.0

    def second(self, scores: Floats) -> Reals:
        return float32_sigmoid(scores)

    def picks_second(self, scores: Floats) -> Bools:
        return self.second(scores) > 0.5


class Hinge(Link):
    def second(self, scores: Floats) -> Reals:
        return (scores > 0).astype(np.float32)


@dataclass(frozen=True)
class Share(Link):
    """The score is itself the probability of the class at `position`."""

    position: int

    def probabilities(self, scores: Floats) -> Reals:
        own = np.clip(scores, 0.0, 1.0)
        return np.column_stack([1 - own, own] if self.position else [own, 1 - own])
