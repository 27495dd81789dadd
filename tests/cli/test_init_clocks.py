"""A draft's keys must not limit the wait that it suggests."""

import tomllib

import pandas as pd

from treecourse.actions.drafting.profiles import profile_columns
from treecourse.actions.drafting.suggestions import suggest
from treecourse.actions.drafting.toml_text import draft


def test_a_suggested_clock_is_not_held_to_the_values_seen():
    values = [0, 6, 12, 24, 60] * 10
    profiles = profile_columns(pd.DataFrame({"months_since_late": values, "term": values[::-1]}))
    text = draft(profiles, suggest(profiles))
    features = tomllib.loads(text)["features"]
    assert "per_month = { months_since_late = 1 }" in text
    assert "allowed" not in features["months_since_late"]
    assert features["term"]["allowed"] == values[:5]
