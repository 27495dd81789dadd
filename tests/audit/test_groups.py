import numpy as np
import pandas as pd
import pytest

import treecourse as tc
from tests.audit.world import FEATURES, explainer, people
from treecourse.audit.groups import decide_groups, take_census


def sizes(groups, table=None, **options):
    table = people() if table is None else table
    found = explainer().audit(table, groups, decide_only=True, **options)
    return found.by_group.rows.droplevel("column").to_dict()


def labels_of(cells, chunk=None, special=()):
    table = pd.DataFrame({"x": cells})
    [whole, *others] = [
        take_census(table[first : first + (chunk or len(table))])[0]
        for first in range(0, len(table), chunk or len(table))
    ]
    for other in others:
        whole.merge(other)
    groups = decide_groups([whole], None, {"x": list(special)}, False)
    return np.array(groups.labels["x"])[groups.codes(table)[0]].tolist()


def test_every_way_of_giving_groups_agrees():
    side, bare = people().side, people()[FEATURES]
    expected = explainer().audit(people(), "side", decide_only=True).by_group.to_numpy()
    for groups in (side, side[::-1], side.to_frame(), side.to_numpy(), side.tolist()):
        found = explainer().audit(bare, groups, decide_only=True).by_group
        assert pd.DataFrame(found.to_numpy()).equals(pd.DataFrame(expected))
    assert sizes([" Side"]) == sizes(side.reset_index(drop=True)) == side.value_counts().to_dict()


def test_numbers_are_banded_at_quartiles_or_where_asked():
    age = people().age
    assert sizes("age", bands={"age": [30, 50]}) == {
        "under 30": (age < 30).sum(),
        "30 to under 50": age.between(30, 49).sum(),
        "50 and over": (age >= 50).sum(),
    }
    quarters = sizes("age")
    assert len(quarters) == 4 and all(130 < size < 170 for size in quarters.values())
    assert len(sizes("age", bands={"age": []})) == age.nunique()
    assert list(sizes("pay")) == list("0123456789")


def test_crossed_groups_come_after_the_plain_ones():
    found = sizes(["side", "age"], bands={"age": [40]}, cross=True)
    assert len(found) == 8
    assert found["east, under 40"] == len(people().query("side == 'east' and age < 40"))


def test_small_groups_are_flagged_and_left_out_of_the_gap():
    table = people().assign(side=["north"] * 12 + people().side.tolist()[12:])
    found = explainer().audit(table, "side", decide_only=True)
    assert found.by_group.small.tolist() == [False, True, False]
    assert "north" not in found.gaps[["highest", "lowest"]].to_numpy()


def test_spellings_missing_values_and_codes():
    cells = ["North", " north", "North", None, "", np.nan, "South"]
    assert labels_of(cells) == ["North"] * 3 + ["(missing)"] * 3 + ["South"]
    assert labels_of([True, False]) == ["True", "False"]
    assert labels_of([1, "1", 2.5, "none"]) == ["1", "1", "2.5", "none"]
    assert labels_of([*range(40), -9, np.inf], special=[-9.0])[-2:] == ["-9", "30 and over"]
    assert len(set(labels_of(pd.Categorical(range(40))))) == 40


def test_a_category_keeps_its_order():
    levels = pd.Categorical(people().side, ["west", "unused", "east"])
    assert list(sizes(levels)) == ["west", "east"]


def test_bands_of_very_many_numbers_do_not_depend_on_chunks():
    cells = np.random.default_rng(0).lognormal(8, 1, 30_000)
    whole = labels_of(cells)
    assert whole == labels_of(cells, chunk=4000)
    assert pd.Series(whole).value_counts(normalize=True).between(0.23, 0.27).all()
    coded = labels_of([*cells, *[-99999.0] * 30_000], special=[-99999.0])
    assert coded == whole + ["-99999"] * 30_000


@pytest.mark.parametrize(
    ("groups", "options", "message"),
    [
        ("sied", {}, "Did you mean 'side'"),
        (np.zeros(7), {}, "groups for 7"),
        (pd.Series(0, range(5000, 5600)), {}, "indexed otherwise"),
        (np.zeros((600, 2)), {}, "groups takes"),
        (["side", "side"], {}, "twice"),
        ("side", {"bands": {"side": [1]}}, "holds text"),
        ("age", {"bands": {"age": [50, 30]}}, "rising numbers"),
        ("age", {"bands": {"aeg": [30]}}, "not a group column"),
        ("age", {"cross": True}, "two columns"),
    ],
)
def test_bad_groups_are_refused(groups, options, message):
    with pytest.raises(tc.TreecourseError, match=message):
        sizes(groups, **options)


def test_an_id_is_no_group():
    with pytest.raises(tc.DataError, match="too many"):
        labels_of([f"P{number}" for number in range(1500)])


def test_series_in_a_list_beside_names():
    assert sizes([people().side[::-1], "age"]) == sizes(["side", "age"])


def test_an_array_of_applicants_takes_any_series_by_position():
    table = people().sample(frac=1, random_state=0)
    by_array = explainer().audit(table[FEATURES].to_numpy(), table.side, decide_only=True)
    by_name = explainer().audit(table, "side", decide_only=True)
    assert by_array.by_group.equals(by_name.by_group)


def test_groups_with_fewer_index_levels_than_the_applicants():
    table = people().set_index(["side", "age"], drop=False)
    assert sizes(people().side.reset_index(drop=True), table) == sizes("side")
    with pytest.raises(tc.DataError, match="indexed otherwise"):
        sizes(people().side[::-1], table)


def test_a_level_of_the_index_is_a_group():
    assert sizes("side", people().set_index("side", append=True)) == sizes("side")
