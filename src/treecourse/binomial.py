"""Exact (Clopper-Pearson) limits on a share, from a count of independent rows."""

from numbers import Real

from treecourse.errors import OptionError


def upper_limit(count: int, total: int, confidence: float = 0.95) -> float:
    """The share that the true one does not exceed, with this confidence. 1 without any rows."""
    _check(count, total, confidence)
    if count == total:
        return 1.0
    from scipy.special import betaincinv

    return float(betaincinv(count + 1, total - count, confidence))


def interval(count: int, total: int, confidence: float = 0.95) -> tuple[float, float]:
    """The two-sided interval, with half of the doubt on each side."""
    _check(count, total, confidence)
    each_side = (1 + confidence) / 2
    return 1 - upper_limit(total - count, total, each_side), upper_limit(count, total, each_side)


def check_confidence(confidence: object) -> None:
    if not (isinstance(confidence, Real) and 0 < float(confidence) < 1):
        raise OptionError(f"confidence must lie between 0 and 1, such as 0.95, not {confidence!r}.")


def _check(count: int, total: int, confidence: float) -> None:
    check_confidence(confidence)
    if not 0 <= count <= total:
        raise OptionError(f"A count of {count} out of {total} is not possible.")
