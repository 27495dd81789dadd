"""Platt scaling: a straight line on the log-odds, which trees can hold without changing shape."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from treecourse.arrays import Bools, Floats

_LEAST_SLOPE = 0.05  # at 0 or below, the ranking and the monotone constraints would be lost
_PULL = 2.0  # towards leaving the scores alone; it counts for about ten rows
_FOLDS = 5
_BANDS = 10


class Line(NamedTuple):
    slope: float
    shift: float

    def __call__(self, log_odds: Floats) -> Floats:
        return self.slope * log_odds + self.shift


@dataclass(frozen=True)
class Calibration:
    """How well the probabilities of the desired class match real outcomes."""

    predicted: float  # the mean probability
    observed: float
    error: float  # the mean gap between those two, over ten equal bands of probability
    brier: float
    log_loss: float


def fit_line(log_odds: Floats, desired: Bools, weight: Floats) -> Line:
    weight = weight / weight.mean()

    def loss(line: Floats) -> tuple[float, Floats]:
        scores, moved = line[0] * log_odds + line[1], line - (1, 0)
        residual = weight * (expit(scores) - desired)
        total = weight @ _losses(scores, desired) + _PULL * (moved @ moved) / 2
        return total, np.array([residual @ log_odds, residual.sum()]) + _PULL * moved

    bounds = [(_LEAST_SLOPE, None), (None, None)]
    return Line(*minimize(loss, (1.0, 0.0), jac=True, method="L-BFGS-B", bounds=bounds).x.tolist())


def cross_fitted(log_odds: Floats, desired: Bools, weight: Floats) -> Floats:
    """Each row's recalibrated score, by a line that was fitted without it."""
    fold, scores = np.arange(len(log_odds)) % _FOLDS, log_odds.copy()
    for own in (fold == number for number in range(fold.max() + 1)):
        scores[own] = fit_line(log_odds[~own], desired[~own], weight[~own])(log_odds[own])
    return scores


def measure_calibration(log_odds: Floats, desired: Bools, weight: Floats) -> Calibration:
    share, chance = weight / weight.sum(), expit(log_odds)
    band = np.searchsorted(np.quantile(chance, np.arange(1, _BANDS) / _BANDS), chance)
    return Calibration(
        predicted=float(share @ chance),
        observed=float(share @ desired),
        error=float(np.abs(np.bincount(band, share * (chance - desired))).sum()),
        brier=float(share @ (chance - desired) ** 2),
        log_loss=float(share @ _losses(log_odds, desired)),
    )


def _losses(log_odds: Floats, desired: Bools) -> Floats:
    return np.logaddexp(0, np.where(desired, -log_odds, log_odds))
