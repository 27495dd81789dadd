import math

from treecourse.audit.counts import RecourseCounts, count_recourse
from treecourse.search.query import Status


def test_only_a_plan_counts_as_recourse_and_errors_count_nowhere():
    counts = count_recourse(list(Status))
    assert counts == RecourseCounts(accepted=1, with_recourse=2, without_recourse=1, unknown=1)
    assert (counts.rows, counts.recourse_ratio, counts.rejected_with_recourse) == (5, 0.6, 0.5)


def test_with_nobody_rejected_there_is_no_share_of_them():
    assert math.isnan(count_recourse([Status.ACCEPTED]).rejected_with_recourse)
