"""Applicants and references without the columns that the action file derives."""

import pickle

import numpy as np
import pandas as pd
import pytest
from xgboost import XGBClassifier

import treecourse as tc
from treecourse.cli.app import run

ACTIONS = """
default = "fixed"
special = [-9]
[features]
debt = { change = "decrease", step = 1 }
income = { change = "increase", step = 1 }
[[rules]]
derive = "ratio"
formula = "debt / income"
decimals = 2
[[rules]]
derive = "percent"
formula = "100 * ratio"
[[rules]]
require = "percent >= 10"
"""
_random = np.random.default_rng(0)
SHORT = pd.DataFrame(_random.integers(1, 12, (300, 3)), columns=["debt", "income", "age"])
SHORT.loc[::20, "income"] = -9
FULL = SHORT.copy()
FULL.insert(2, "ratio", (SHORT.debt / SHORT.income).round(2).where(SHORT.income > 0))
MODEL = XGBClassifier(n_estimators=6, max_depth=3, n_jobs=1).fit(FULL, FULL.ratio > 1.2)


@pytest.fixture(scope="module")
def actions(tmp_path_factory):
    path = tmp_path_factory.mktemp("left_out") / "actions.toml"
    path.write_text(ACTIONS)
    return path


@pytest.fixture(scope="module")
def both(actions):
    whole = FULL.assign(percent=100 * FULL.ratio)
    return whole, tc.Explainer(MODEL, actions, whole, 0), tc.Explainer(MODEL, actions, SHORT, 0)


def test_tables_give_what_whole_ones_do(both):
    whole, given, short = both
    expected = given.recourse_many(whole[:40], n_jobs=1).to_frame()
    assert (expected.status == "optimal").any()
    for ex in (given, short, pickle.loads(pickle.dumps(short))):
        pd.testing.assert_frame_equal(ex.recourse_many(SHORT[:40], n_jobs=1).to_frame(), expected)
    np.testing.assert_allclose(short.probability(SHORT), MODEL.predict_proba(FULL)[:, 0], atol=1e-6)
    audits = [ex.audit(X[:40], n_jobs=1).to_frame() for ex, X in ((given, whole), (short, SHORT))]
    pd.testing.assert_frame_equal(*audits)


@pytest.mark.parametrize("form", [lambda X: X, lambda X: X.iloc[0], lambda X: X.iloc[0].to_dict()])
def test_rows_give_what_whole_ones_do(both, form, tmp_path):
    whole, given, short = both
    place = np.flatnonzero(MODEL.predict(FULL))[:1]
    row, full = form(SHORT.iloc[place]), whole.iloc[place]
    plan = short.recourse(row)
    assert plan.changes == given.recourse(full).changes
    assert set(plan.row.index) == set(whole)
    assert MODEL.predict(pd.DataFrame([plan.row]).drop(columns="percent").astype(float))[0] == 0
    assert list(short.reasons(row)) == list(given.reasons(full))
    assert short.contrast(row).gap == given.contrast(full).gap
    assert short.alternatives(row)[0].cost == plan.cost
    plan.save(tmp_path / "case.json")
    assert tc.verify(tmp_path / "case.json", MODEL).ok


def test_advice_is_judged_without_them(both):
    whole, _, short = both
    people = whole[MODEL.predict(FULL) == 1][:10]
    edited = pd.DataFrame([plan.row for plan in short.recourse_many(people) if plan.has_plan])
    with_them = short.judge(people, edited).to_frame()
    without = short.judge(people[SHORT.columns], edited[SHORT.columns]).to_frame()
    assert with_them.cost.notna().any()
    pd.testing.assert_frame_equal(without, with_them)


def test_a_misspelt_name_and_a_missing_input_are_still_errors(both):
    rule = {"derive": "raito", "formula": "debt / income"}
    with pytest.raises(tc.ActionsError, match="'raito'"):
        tc.Explainer(MODEL, {"default": "fixed", "rules": [rule]}, FULL, 0)
    with pytest.raises(tc.DataError, match="no column 'income'"):
        both[2].recourse_many(SHORT.drop(columns="income"))


def test_commands_take_such_files(both, actions, tmp_path):
    MODEL.save_model(tmp_path / "model.json")
    SHORT.to_csv(table := tmp_path / "table.csv", index=False)
    common = [tmp_path / "model.json", table, "--actions", actions, "--reference", table]
    for command, out in (("explain", "plans.csv"), ("audit", "audit.json")):
        given = [command, *common, "--desired", "0", "--out", tmp_path / out]
        assert run(list(map(str, given))) == 0
    expected = both[1].recourse_many(both[0], n_jobs=1).to_frame()
    assert pd.read_csv(tmp_path / "plans.csv").status.tolist() == expected.status.tolist()
