import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

import treecourse as tc
from tests.policy.lender import ACTIONS, BOOK, FEATURES, POLICY, SCALE, explainer, points
from treecourse.models.policy.file import as_policy

REASON = POLICY["reasons"][0]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"cutof": 1}, "top level: unknown key 'cutof'. Did you mean 'cutoff'"),
        ({"version": 2}, "version 2 is not one that this release reads"),
        ({"cutoff": "520"}, "cutoff: should be a number, not '520'"),
        ({"cutoff": 520}, r"cutoff: without a \[scale\] it is a probability from 0 to 1, not 520"),
        ({"cutoff": 0.8, "scale": SCALE}, r"cutoff: with a \[scale\] it is in points"),
        ({"scale": {"points": 600, "odds": 50}}, "scale: 'double' is required"),
        ({"scale": SCALE | {"odds": 0}}, "scale, odds: should be greater than 0"),
        ({"scale": SCALE | {"cutoff": 5}}, "Top-level keys go above the first section"),
        ({"protected": "age"}, "protected: should be a list in square brackets"),
        ({"declines": {"when": "age < 21"}}, r"start each entry with \[\[declines\]\]"),
        ({"declines": [{"code": "K1"}]}, "declines 1: 'when' is required"),
        ({"declines": [{"when": "age = 1"}]}, "declines 1, when = 'age = 1': .* write =="),
        ({"declines": [{"when": "agee < 1"}]}, "declines 1, .*'agee'. Did you mean 'age'"),
        ({"declines": [{"when": "bankrupt"}]}, "declines 1, .*a comparison is needed"),
        ({"declines": [{"when": "1 < 2"}]}, "it reads no column"),
        ({"declines": [{"when": "age == 'old'"}]}, "'age' holds numbers"),
        ({"declines": [{"when": "region > 'north'"}]}, "needs `levels` in the action file"),
        ({"declines": [{"when": "age < 1"}] * 201}, "the limit is 200"),
        ({"cutoffs": [{"when": "age < 30", "cutoff": 2}]}, "cutoffs 1, cutoff: without a"),
        ({"reasons": [REASON, REASON]}, "reasons 2: the code 'R07' is that of an earlier reason"),
        ({"reasons": [REASON, REASON | {"code": "R8"}]}, "'debt' is already under 'R07'"),
        ({"reasons": [REASON | {"features": []}]}, "reasons 1: `features` needs at least one"),
        ({"reasons": [REASON | {"features": ["dept"]}]}, "reasons 1, features: .*'debt'"),
        ({"reasons": [REASON | {"text": " "}]}, "reasons 1, text: should not be empty"),
        ({"protected": ["debt_ratio"]}, "'debt_ratio' is derived from 'income'"),
        (["cutoff"], "policy must be a path or a dictionary, not a list"),
        ("nowhere.toml", "nowhere.toml"),
    ],
)
def test_a_fault_is_named_by_its_key(booster, policy, message):
    with pytest.raises(tc.PolicyError, match=message):
        explainer(booster, policy)


def test_the_cutoff_is_given_once(booster):
    with pytest.raises(tc.OptionError, match="The cutoff is given twice"):
        explainer(booster, {"cutoff": 0.7}, threshold=0.7)


def test_a_file_that_is_not_toml_names_the_line(booster, tmp_path):
    (tmp_path / "p.toml").write_text("cutoff = \u201c1\u201d\n", "utf-8")
    with pytest.raises(tc.PolicyError, match=r"p\.toml is not valid TOML.*straight quotes"):
        explainer(booster, tmp_path / "p.toml")


def test_the_fingerprint_follows_the_content_and_not_its_spelling():
    same = as_policy({"version": 1, "cutoff": 520.0} | {k: POLICY[k] for k in reversed(POLICY)})
    assert same.fingerprint == as_policy(POLICY).fingerprint
    assert same.fingerprint != as_policy(POLICY | {"cutoff": 521}).fingerprint


def test_points_and_the_cutoff_agree_even_at_a_tie(booster):
    own = explainer(booster, {"scale": SCALE}).points(BOOK)
    assert own == pytest.approx(points(booster, BOOK), abs=1e-4)
    for cutoff in (520, own[3], np.nextafter(own[3], np.inf)):
        ex = explainer(booster, {"scale": SCALE, "cutoff": cutoff})
        assert (ex.accepts(BOOK) == (own >= cutoff)).all()


def test_points_need_a_scale_and_a_probability(booster):
    with pytest.raises(tc.OptionError, match=r"need a policy with a \[scale\]"):
        explainer(booster, {"cutoff": 0.7}).points(BOOK)
    with pytest.raises(tc.OptionError, match="margin is a probability"):
        explainer(booster, {"scale": SCALE}).recourse(BOOK.iloc[0], margin=10)
    regressor = DecisionTreeRegressor(max_depth=2).fit(BOOK[FEATURES], BOOK.good)
    with pytest.raises(tc.PolicyError, match="a regressor gives none"):
        tc.Explainer(regressor, ACTIONS, BOOK, "high", policy={"scale": SCALE, "cutoff": 500})
