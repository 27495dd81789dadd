"""The statistics of an audit, in plain Python."""

import math
from functools import lru_cache
from typing import NamedTuple

_MOST_TERMS = 10**6


class Proportion(NamedTuple):
    sure: int
    unknown: int
    size: int

    @property
    def least(self) -> float:
        return self.sure / self.size

    @property
    def most(self) -> float:
        return (self.sure + self.unknown) / self.size

    def limits(self, confidence: float) -> tuple[float, float]:
        """Clopper and Pearson's, wide enough for the unknown to fall either way."""
        tail, failures = (1 - confidence) / 2, self.size - self.sure - self.unknown
        low = _lower_limit(self.sure, self.size, tail)
        return low, 1 - _lower_limit(failures, self.size, tail)


def ratio_limit(own: tuple[float, float], other: tuple[float, float], side: int) -> float:
    """Each is a rate and one of its limits."""
    if not (own[0] and other[0]):
        return own[1] / other[1] if other[1] else math.inf
    spread = math.hypot(math.log(own[1] / own[0]), math.log(other[1] / other[0]))
    return own[0] / other[0] * math.exp(side * spread)


def fisher(one: Proportion, other: Proportion) -> float:
    """Twice the smaller tail, with the unknown placed so as to close the gap."""
    for low, high in ((one, other), (other, one)):
        a, b = low.sure + low.unknown, high.sure
        if a * high.size < b * low.size:
            ways = _ways(low.size, a) + _ways(high.size, b) - _ways(low.size + high.size, a + b)
            term = total = math.exp(ways)
            while term > 1e-17 * total:
                term *= a * (high.size - b) / ((low.size - a + 1) * (b + 1))
                total, a, b = total + term, a - 1, b + 1
            return min(2 * total, 1.0)
    return 1.0


def _ways(size: int, chosen: int) -> float:
    return math.lgamma(size + 1) - math.lgamma(chosen + 1) - math.lgamma(size - chosen + 1)


@lru_cache(2**14)
def _lower_limit(count: int, size: int, tail: float) -> float:
    """The share at which `count` or more has the chance `tail`, by Newton's method in a bracket."""
    if not 0 <= count <= size or not 0 < tail < 0.5:
        raise ValueError("a count or the confidence is out of range")
    if count in (0, size):
        return tail ** (1 / size) if count else 0.0
    low, high = 0.0, count / size
    share = high
    for _ in range(200):
        ways = _ways(size, count) + count * math.log(share) + (size - count) * math.log1p(-share)
        term = total = 1.0  # in units of the chance of exactly `count`
        for more in range(count, min(size, count + _MOST_TERMS)):
            term *= (size - more) / (more + 1) * share / (1 - share)
            total += term
            if term < 1e-17 * total:
                break
        excess = ways + math.log(total / tail)
        low, high = (low, share) if excess > 0 else (share, high)
        step = excess * total / count  # in the logarithm of the share
        share *= math.exp(-max(step, -1))
        if abs(step) < 1e-11:
            break
        share = share if low < share < high else (low + high) / 2
    return share
