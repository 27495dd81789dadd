import re
import tomllib
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from treecourse.actions import programs
from treecourse.actions.binding import bind
from treecourse.actions.drafting.profiles import profile_columns
from treecourse.actions.drafting.suggestions import suggest
from treecourse.actions.drafting.toml_text import draft
from treecourse.actions.file import Actions
from treecourse.tables.reading.opening import read_table
from treecourse.tables.schema import describe_column


def drafted(table):
    profiles = profile_columns(table)
    return draft(profiles, suggest(profiles))


def uncommented(text):
    return tomllib.loads(re.sub(r"(?m)^# ", "", text))


def assert_binds(text, table):
    for data in (tomllib.loads(text), uncommented(text)):
        columns = [describe_column(name, table[name]) for name in data["features"]]
        with warnings.catch_warnings(action="error"):
            space = bind(Actions.from_dict(data), columns, table)
        rows = np.where(space.limits.is_known(space.reference), space.reference, np.nan)
        for rule in space.requirements:
            assert not (programs.run(rule.breach, rows, rows) > 0).any()
        assert "time" in data or not space.moves


@pytest.fixture(scope="module")
def planted():
    rng = np.random.default_rng(0)
    home, job, band, *parts = rng.integers(0, [[3], [3], [4], [9], [9], [9]], (6, 600))
    owed, limit = rng.integers(1, 90, 600) * 100, rng.integers(90, 200, 600) * 50
    return pd.DataFrame(
        {
            "customer id": rng.permutation(600),
            **{f"home_{n}": home == n for n in range(3)},
            **{f"job={n}": 1 * (job == n) for n in (1, 2)},
            **{f"band_ge_{n}": 1 * (band >= n) for n in (3, 1, 2)},
            "loans": sum(parts),
            **dict(zip(("car", "home loans", "in"), parts, strict=True)),
            "use %": np.round(100 * owed / limit, 1),
            "owed": np.where(rng.random(600) < 0.1, np.nan, owed),
            "limit": limit,
            "accounts": (accounts := rng.integers(0, 12, 600)),
            "good": rng.binomial(accounts, 0.7),
            "MSinceLate": rng.choice([-7, *range(40)], 600),
            "inquiries_since_6_months": rng.integers(0, 30, 600),
            "pay": rng.choice(["10k+", "under 2,000", "2,000-9,999"], 600),
            'say "no"\n\x7f': rng.choice(["\\", "é\x1b"], 600),
            "default": rng.integers(0, 2, 600),
        }
    )


def test_every_planted_rule_is_suggested_and_no_other(planted):
    text = drafted(planted)
    assert "rules" not in tomllib.loads(text) and "time" not in tomllib.loads(text)
    assert uncommented(text)["rules"] == [
        {"one_hot": ["job=1", "job=2"], "optional": True},
        {"one_hot": ["home_0", "home_1", "home_2"]},
        {"thermometer": ["band_ge_1", "band_ge_2", "band_ge_3"]},
        {"derive": "use %", "formula": "100 * owed / limit", "decimals": 1},
        {"require": "good <= accounts"},
    ]
    assert '## derive = "loans"\n## formula = "car + `home loans` + `in`"' in text
    assert uncommented(text)["time"]["per_month"] == {"MSinceLate": 1}
    assert_binds(text, planted)


def test_steps_levels_and_codes_are_filled_in(planted):
    text = drafted(planted)
    features = tomllib.loads(text)["features"]
    assert [features[name]["step"] for name in ("owed", "limit", "use %")] == [100, 50, 0.1]
    assert features["pay"]["levels"] == ["under 2,000", "2,000-9,999", "10k+"]
    assert features["MSinceLate"]["special"] == [-7]
    assert "'customer id' looks like an id" in text and "'default' looks like the target" in text


def test_one_row_against_a_rule_is_enough_to_drop_it(planted):
    table = pd.concat([planted] * 4, ignore_index=True)
    table.loc[1001, ["loans", "owed", "good", "job=1", "job=2"]] = [0, 1, 50, 1, 1]
    assert "derive" not in drafted(table)
    assert [next(iter(rule)) for rule in uncommented(drafted(table))["rules"]] == [
        *("one_hot", "thermometer")
    ]


@settings(max_examples=40)
@given(st.data())
def test_a_draft_of_any_table_fits_it(data):
    pools = [[0, 1], [-9, 0, 1, 2], [0.5, np.nan], [1e-9, 3e12], ["a", "A", "1+"], [np.nan], [7]]
    names = data.draw(st.lists(st.text("ab_1 `.", min_size=1, max_size=3), unique=True, min_size=1))
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {name: rng.choice(data.draw(st.sampled_from(pools)), 40) for name in names}
    )
    assert_binds(drafted(table.assign(copy=table[names[0]])), table.assign(copy=table[names[0]]))


@pytest.mark.parametrize("name", ["heloc", "credit", "south_german", "hmeq", "compas"])
def test_drafts_of_public_tables_fit_them(public_data, name):
    table = read_table(public_data / f"{name}.csv")
    assert_binds(drafted(table), table)


def test_an_existing_file_is_replaced_only_when_asked(demo_folder, treecourse):
    before = (demo_folder / "actions.toml").read_text()
    refused = treecourse("init", "train.csv")
    assert refused.status == 2 and "--force" in refused.err
    assert treecourse("init", "train.csv", "--out", "train.csv", "--force").status == 2
    assert (demo_folder / "actions.toml").read_text() == before
    assert "15 features, all fixed" in treecourse("init", "train.csv", "--force").out
    assert_binds((demo_folder / "actions.toml").read_text(), read_table("train.csv"))


def test_a_model_chooses_the_features(demo_folder, treecourse):
    text = treecourse("init", "train.csv", "--model", "model.json", "--out", "-").out
    assert len(uncommented(text)["features"]) == 13 and "per_year" not in text
    assert "'age' is not one of the model's features" in text
