import pandas as pd
import pytest

import treecourse as tc
from tests.audit import world
from tests.audit.world import explainer, outcomes, people


def audit_of(**groups):
    """Each group is a string: w with recourse, n none, a accepted, u unknown, e unreadable."""
    kinds = outcomes(people(), 0.3)[people().pay > 0]
    names = {"w": "with_recourse", "n": "without_recourse", "a": "accepted"}
    rows = {key: people().loc[(kinds == name).idxmax()].to_dict() for key, name in names.items()}
    rows |= {"u": rows["n"] | {"pay": 0}, "e": rows["w"] | {"pay": "?"}}
    table = [
        rows[key] | {"side": None if name == "missing" else name}
        for name, keys in groups.items()
        for key in keys
    ]
    with pytest.MonkeyPatch.context() as patch:
        world.leave_undecided(patch, lambda rows: rows[:, 0] == 0)
        return explainer().audit(pd.DataFrame(table), "side", decide_only=True, small_group=3)


def test_the_minimum_is_inclusive_and_reads_either_share():
    audit = audit_of(east="wwwnaaaa")
    assert audit.failures(0.75) == [] and "75.00% (3 of 4)" in audit.failures(0.76)[0]
    assert audit.failures(0.875, measure="recourse_ratio") == []
    assert audit.failures(0.88, measure="recourse_ratio")
    assert audit_of(east="aaa", west="a").failures(1, 0) == []


@pytest.mark.parametrize("doubt", "ue")
def test_doubtful_rows_count_against_both_gates(doubt):
    audit = audit_of(east="wwww", west="www" + doubt)
    assert "counting 1 unknown or unreadable" in audit.failures(min_recourse=0.9)[0]
    assert "could be 25.00 points" in audit.failures(max_gap=0.2)[0]
    assert audit.failures(0.875, 0.25) == []
    assert "could be 25.00" in audit_of(east="nnnn", west="nnn" + doubt).failures(max_gap=0.2)[0]


def test_an_unreadable_row_without_a_group_could_be_in_any():
    audit = audit_of(east="www", west="www", missing="e")
    assert audit.failures(max_gap=0.24) and not audit.failures(max_gap=0.25)


def test_a_group_that_is_wholly_unreadable_fails():
    assert audit_of(east="www", west="www", north="eeee").failures(max_gap=0.9, skip_small=True)
    assert audit_of(east="ee").failures(min_recourse=0.01)


def test_small_groups_count_unless_skipped():
    audit = audit_of(east="www", west="www", north="n")
    assert "north (a small group)" in audit.failures(max_gap=0.5)[0]
    assert audit.failures(max_gap=0, skip_small=True) == []


def test_a_gap_that_cannot_be_measured_fails():
    assert "cannot be measured" in audit_of(east="wwn").failures(max_gap=0.5)[0]
    with pytest.raises(tc.OptionError, match="has none"):
        explainer().audit(people().head(9)).failures(max_gap=0.5)


@pytest.mark.parametrize("value", [80, -0.1, float("nan"), "0.8"])
def test_a_gate_is_a_share(value):
    with pytest.raises(tc.OptionError, match="from 0 to 1"):
        audit_of(east="w").failures(value)
