import pytest
from scipy.stats import binom, binomtest

import treecourse as tc
from treecourse.binomial import interval, upper_limit


@pytest.mark.parametrize(("count", "total"), [(0, 1), (0, 300), (7, 40), (39, 40), (40, 40)])
def test_interval_matches_scipy(count, total):
    expected = binomtest(count, total).proportion_ci(0.9)
    assert interval(count, total, 0.9) == pytest.approx(tuple(expected))


def test_at_the_upper_limit_so_low_a_count_has_the_stated_chance():
    assert binom.cdf(12, 500, upper_limit(12, 500, 0.99)) == pytest.approx(0.01)


def test_no_rows_say_nothing():
    assert interval(0, 0) == (0, 1)


def test_confidence_is_a_share():
    with pytest.raises(tc.OptionError, match="confidence"):
        upper_limit(1, 10, 95)
