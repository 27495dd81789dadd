"""Steady plans as users meet them, on a grid where the answers can be seen by eye."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

import treecourse as tc
from tests.search.support import GRID, tree_for

# Going up, `a` is accepted from 3 to 4 and again from 8. With b = 10, only the first stretch is.
ACCEPTED = GRID.a.between(3, 4) | ((GRID.a >= 8) & (GRID.b < 10))
MODEL = tree_for(GRID, ACCEPTED)
ACTIONS = {"default": "fixed", "features": {"a": {"change": "increase", "unit": "%"}}}
LOW, STUCK, HIGH = {"a": 0, "b": 0}, {"a": 0, "b": 10}, {"a": 6, "b": 0}
PEOPLE = pd.DataFrame([LOW, STUCK, HIGH, {"a": 6, "b": 10}, {"a": 3, "b": 0}])


@pytest.fixture(scope="module")
def ex():
    return tc.Explainer(MODEL, ACTIONS, GRID, True)


def test_a_steady_plan_passes_over_the_island(ex):
    plain, steady = ex.recourse(LOW), ex.recourse(LOW, steady=True)
    assert (plain.steps, plain.steady) == (("a: raise from 0% to 3%",), False)
    assert "Not steady" in str(plain) and "steady" not in plain.to_dict()
    assert (steady.steps, steady.steady) == (("a: raise from 0% to 8% or more",), True)
    assert "The cheapest steady plan, proved" in str(steady)
    assert "to 8% or more (as far as 10%)" in steady.describe()
    assert "Steady:" in str(ex.recourse(HIGH))
    assert ex.recourse(PEOPLE.iloc[4], steady=True).steady is None


def test_a_reach_in_percentiles_says_where_it_ends(ex):
    assert ex.recourse(LOW, steady=0.1).steps == ("a: raise from 0% to 3% or more, up to 4%",)
    assert ex.recourse(LOW, steady=0.2).steps == ("a: raise from 0% to 8% or more",)


def test_a_step_at_its_limit_asks_for_no_more():
    actions = {"default": "fixed", "features": {"a": {"change": "increase", "max": 3}}}
    plan = tc.Explainer(MODEL, actions, GRID, True).recourse(LOW, steady=True)
    assert plan.steps == ("a: raise from 0 to 3",)


def test_a_rule_that_bars_the_rejected_values_makes_a_plan_steady():
    actions = ACTIONS | {"rules": [{"require": "a <= 4"}]}
    assert tc.Explainer(MODEL, actions, GRID, True).recourse(LOW, steady=True).row["a"] == 3


@pytest.mark.parametrize("values", [np.arange(101) / 10, np.sqrt(np.arange(101))])
def test_it_holds_between_the_steps(values):
    X = pd.DataFrame({"a": values})
    model = tree_for(X, (X.a > 2.5) & ~X.a.between(5.2, 5.8))
    actions = {"features": {"a": {"change": "increase", "step": 1}}}
    ex = tc.Explainer(model, actions, X, True)
    assert [ex.recourse({"a": 0}, steady=asked).row["a"] for asked in (False, True)] == [3, 6]


def test_impossible_is_about_steady_plans_and_names_that_demand(ex):
    plan = ex.recourse(STUCK, steady=True)
    assert "no allowed steady plan exists" in str(plan)
    assert {limit.key for limit in plan.why_not.blocking} == {"steady", "change"}
    assert plan.why_not.best_probability == 1
    report = ex.report(STUCK, steady=True)
    assert "still be accepted if you did more" in " ".join(report.letter().split())
    assert "no steady plan would alter that" in report._repr_html_()


def test_letters_and_pages(ex):
    report = ex.report(LOW, steady=True)
    assert "to 8% or more\n    (as far as 10%)" in report.letter()
    assert "the cheapest steady plan, proved" in report._repr_html_()
    assert "Doing more than this is not always accepted" in ex.report(LOW).letter()


def test_batches(ex):
    plans = pickle.loads(pickle.dumps(ex.recourse_many(PEOPLE, steady=True, n_jobs=2)))
    table = plans.to_frame()
    assert table.status.tolist() == ["optimal", "impossible", "optimal", "impossible", "accepted"]
    assert table.plan[0].endswith("to 8% or more") and table.steady[0]
    plain = ex.recourse_many(PEOPLE)
    assert "steady" not in plain.to_frame()
    assert plain.to_frame(steady=True).steady.tolist() == [False, False, True, pd.NA, pd.NA]
    lazy = pytest.importorskip("dask.dataframe").from_pandas(PEOPLE, 2)
    computed = ex.recourse_many(lazy, steady=True).compute(scheduler="sync")
    assert computed.plan.equals(table.plan)


def test_an_audit_counts_steady_plans_beside_any(ex, tmp_path):
    audit = ex.audit(PEOPLE, "b", budget=None, steady=True)
    audit.save_json(tmp_path / "audit.json")
    for one in (audit, tc.Audit.load(tmp_path / "audit.json")):
        assert one.by_group.with_recourse.tolist() == [2, 0]
        assert one.any_plan.by_group.with_recourse.tolist() == [2, 1]
    assert audit.to_frame().any_outcome[1] == "with_recourse"
    assert audit.blockers.set_index("key").opens["steady"] == 1
    sentence = "75.0% of the rejected have some plan, and 50.0% have one that lasts."
    assert sentence in str(audit) and sentence in audit._repr_html_()
    assert ex.audit(PEOPLE).any_plan is None


def test_judging_counts_the_steady_advice(ex):
    judgement = ex.judge(PEOPLE, PEOPLE.assign(a=[3, 3, 9, 9, 3]), steady=True)
    assert (judgement.summary["valid_and_legal"], judgement.summary["steady"]) == (3, 1)
    assert judgement.to_frame().steady.tolist() == [False, False, True, pd.NA, pd.NA]


@pytest.mark.parametrize("steady", [True, 0.1, 0.2])
@pytest.mark.parametrize("row", [LOW, STUCK])
def test_case_files_verify(ex, tmp_path, row, steady):
    plan = ex.recourse(row, "mad", steady=steady)
    plan.save(tmp_path / "case.json")
    result = tc.verify(tmp_path / "case.json", MODEL)
    assert result.ok and {one.name for one in result.unchecked} == {"inputs", "reference"}
    assert "no allowed steady plan" in str(result)
    assert ("steady" in {claim.name for claim in result.claims}) == plan.has_plan


@pytest.mark.parametrize(
    ("made", "claimed", "failing"), [(True, False, "proof"), (0.1, True, "steady")]
)
def test_a_case_under_another_demand_fails(ex, tmp_path, made, claimed, failing):
    path = tmp_path / "case.json"
    ex.recourse(LOW, steady=made).save(path)
    case = json.loads(path.read_text())
    case["plan"]["options"]["steady"] = claimed
    path.write_text(json.dumps(case))
    claims = tc.verify(path, MODEL).claims
    assert {claim.name for claim in claims if claim.state == "failed"} == {"digest", failing}


@pytest.mark.parametrize("steady", [0, -0.1, 20, "yes", np.nan])
def test_a_bad_value_is_refused(ex, steady):
    with pytest.raises(tc.OptionError, match="steady must be True, False, or how much further"):
        ex.recourse(LOW, steady=steady)


def test_copied_plans_cannot_be_asked_to_be_steady(ex):
    with pytest.raises(tc.OptionError, match="need the exact search"):
        ex.recourse(LOW, steady=True, method="coach")
