"""Every result gives strict JSON, and carries its notes."""

import json
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import treecourse as tc
from treecourse.report.plan_text import alternative_text, plan_text

SAMPLES = Path(__file__).parents[1] / "samples"
EVERYTHING = {"safe_ranges": True, "why_not": True, "distance": True}

pytestmark = pytest.mark.filterwarnings("ignore::treecourse.TreecourseWarning")


def assert_plain(value):
    assert type(value) in (dict, list, str, int, float, bool, type(None)), repr(value)
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            assert_plain(item)


def data_of(result, **options):
    data = result.to_dict(**options)
    assert_plain(data)
    assert json.loads(json.dumps(data, allow_nan=False)) == data
    assert data["format"].startswith("treecourse") and data["version"] >= 1
    assert data["notes"] == list(result.notes)
    return data


def results_of(ex, row, table):
    plan, stuck = ex.recourse(row), ex.recourse(row | {"cards": 5})
    return {
        "plan": plan,
        "its ledger": plan.ledger,
        "why not": stuck.why_not,
        "plans": ex.recourse_many(table),
        "a slice's plan": ex.recourse_many(table)[1:][0],
        "alternatives": ex.alternatives(row),
        "ledger": ex.contrast(row),
        "reasons": ex.reasons(row),
        "report": ex.report(row),
        "audit": ex.audit(table, "owner"),
        "judgement": ex.judge(table, table),
    }


@pytest.fixture(scope="module")
def warned(model, actions, book):
    """An explainer, and the warning that it was built with."""
    features = actions["features"] | {"age": {"change": "fixed", "special": ["n/a"]}}
    with pytest.warns(tc.TreecourseWarning) as given:
        ex = tc.Explainer(model, actions | {"features": features}, book[0], "yes")
    return ex, tuple(str(one.message) for one in given)


def test_a_plan_keeps_its_layout(ex, row):
    assert data_of(ex.recourse(row), **EVERYTHING) == json.loads(
        (SAMPLES / "plan-1.json").read_text(), parse_float=lambda text: pytest.approx(float(text))
    )


def other_results(ex, row, book):
    """One result of each format that has no sample of its own."""
    (X, y), results = book, results_of(ex, row, book[0].head(2))
    tree = tc.RecourseTreeClassifier(ex.actions, desired="yes", max_depth=2)
    return [
        *(results[name] for name in ("why not", "plans", "ledger", "reasons", "report")),
        ex,
        ex.notice(row, {"date": "2026-03-01"}, style="eu", offer="income"),
        tc.verify(SAMPLES / "case-v2-notice.json"),
        tc.trade_off(tree, X, y, [0]),
    ]


def key_paths(value, path=""):
    yield path
    if isinstance(value, dict):
        for key, item in value.items():
            yield from key_paths(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from key_paths(item, f"{path}[]")


def test_other_results_keep_their_keys(ex, row, book):
    samples = json.loads((SAMPLES / "results-1.json").read_text())
    for sample, result in zip(samples, other_results(ex, row, book), strict=True):
        data = result.to_dict()
        assert (data["format"], data["version"]) == (sample["format"], sample["version"])
        assert set(key_paths(sample)) <= set(key_paths(data))


def test_a_ledgers_table_keeps_its_layout(ex, row, tmp_path):
    ex.recourse(row).ledger.save(tmp_path / "ledger.csv")
    saved, sample = map(pd.read_csv, (tmp_path / "ledger.csv", SAMPLES / "ledger-1.csv"))
    pd.testing.assert_frame_equal(saved, sample)


def test_further_searches_run_only_when_asked_for(ex, row, monkeypatch):
    plan, stuck = ex.recourse(row), ex.recourse(row | {"cards": 5})
    with monkeypatch.context() as patch:
        patch.delattr("treecourse.search.engine.Engine.solve")
        assert "safe_range" not in data_of(plan)["steps"][0]
        assert "why_not" not in data_of(stuck)
    data = data_of(stuck, why_not=True)
    assert (data["status"], data["cost"], data["changes"]) == ("impossible", None, {})
    assert [limit["key"] for limit in data["why_not"]["blocking"]] == [
        limit.key for limit in stuck.why_not.blocking
    ]
    assert "max_change" in [limit.key for limit in stuck.why_not.blocking]


def test_a_plan_is_worded_from_its_json_alone(ex, row):
    data = json.loads(json.dumps(ex.recourse(row).to_dict()))
    heading, *body = plan_text(data).splitlines()
    assert heading == "Rejected (probability 0.000). The cheapest plan, proved:"
    assert body[1] == "  2. Cards: lower from 4 to 2"
    further = alternative_text(data | {"status": "feasible", "lower_bound": 0}, 2)
    assert further.splitlines() == ["Or plan 2, not proved the next cheapest:", *body]


def test_odd_labels_and_error_rows(ex, row):
    rows = [row, row | {"income": "much"}, row | {"age": 60}, row | {"cards": 5}, row]
    labels = [np.int8(1), pd.Timestamp("2026-03-01"), ("a", np.float32(0.5)), pd.NA, -np.inf]
    plans = ex.recourse_many(pd.DataFrame(rows, pd.Index(labels, object)))
    data = data_of(plans, **EVERYTHING)
    assert data["index"] == [1, "2026-03-01 00:00:00", ["a", 0.5], None, "-inf"]
    assert data["plans"] == [plan.to_dict(**EVERYTHING) for plan in plans]
    statuses = [plan["status"] for plan in data["plans"]]
    assert statuses == ["optimal", "error", "accepted", "impossible", "optimal"]
    error = data["plans"][1]
    assert "much" in error["message"] and (error["cost"], error["changes"]) == (None, {})


def test_a_numpy_time_span_as_a_label_is_text(ex, row):
    table = pd.DataFrame([row, row], pd.Index([np.timedelta64(1, "D"), "b"], object))
    assert data_of(ex.recourse_many(table))["index"] == ["1 day, 0:00:00", "b"]


def test_a_missing_value_is_null():
    X = pd.DataFrame({"pay": [np.nan, 1, 2, 3] * 5})
    model = DecisionTreeClassifier().fit(X, X.pay > 2)
    ex = tc.Explainer(
        model, {"features": {"pay": {"change": "any", "fillable": True}}}, X, np.True_
    )
    change = data_of(ex.recourse({"pay": np.nan}))["changes"]["pay"]
    assert (change["before"], change["after"]) == (None, 3)
    assert data_of(ex.reasons({"pay": np.nan}))["reasons"][0]["value"] is None


def test_a_ledger_hides_the_other_row(ex, row):
    hidden, shown = (data_of(ex.contrast(row, reveal=reveal)) for reveal in (False, True))
    assert hidden["comparator"] is None and shown["comparator"] is not None
    assert "other_value" not in json.dumps(hidden) and "other_value" in shown["by_feature"][0]
    for table in ("by_feature", "by_tree"):
        assert sum(one["contribution"] for one in hidden[table]) == pytest.approx(hidden["gap"])


def test_notes_of_building_travel_with_every_result(warned, ex, row, book):
    explainer, notes = warned
    for name, result in results_of(explainer, row, book[0].head(20)).items():
        assert data_of(result)["notes"][: len(notes)] == list(notes), name
    assert pickle.loads(pickle.dumps(explainer)).recourse(row).notes == notes
    compared = ex.audit(book[0].head(20), baseline=explainer)
    assert set(notes) <= set(compared.notes) & set(compared.baseline.notes)
    assert ex.recourse(row).notes == ()


def test_notes_of_a_call_stay_with_that_call():
    X = pd.DataFrame({"pay": [np.nan, 1, 2, 3] * 10, "debt": np.arange(40.0)})
    ex = tc.Explainer(DecisionTreeClassifier().fit(X, X.pay > 2), {"default": "fixed"}, X, True)
    with pytest.warns(tc.TreecourseWarning) as given:
        notes = ex.recourse_many(X.assign(debt=np.nan)).notes
    assert notes == tuple(str(one.message) for one in given)
    with warnings.catch_warnings(action="ignore"):
        assert ex.recourse_many(X.assign(debt=np.nan)).notes == notes
    assert ex.recourse_many(X).notes == ()
    with ThreadPoolExecutor(2) as pool:
        batches = pool.map(ex.recourse_many, [X, X.assign(debt=np.nan)] * 4)
        assert [plans.notes for plans in batches] == [(), notes] * 4


def test_saved_audits_and_judgements_hold_no_notes(warned, book, tmp_path):
    ex, table = warned[0], book[0].head(20)
    for result in (ex.audit(table), ex.judge(table, table)):
        result.save_json(tmp_path / "saved.json")
        saved = json.loads((tmp_path / "saved.json").read_text())
        assert "notes" not in saved and data_of(result) == saved | {"notes": list(result.notes)}


def test_verifications(ex, row, model, tmp_path):
    ex.recourse(row).save(tmp_path / "case.json")
    found = tc.verify(tmp_path / "case.json", model)
    data = data_of(found)
    assert data["ok"] and [one["state"] for one in data["claims"]].count("checked") == len(
        found.checked
    )


def test_evaluations_and_trade_offs(model, actions, book):
    (X, y), unused = book, {"age": {"change": "fixed", "special": ["n/a"]}}
    actions = actions | {"features": actions["features"] | unused}
    evaluation = tc.evaluate(model, X, reference=X, actions=actions, desired="yes")
    figures, data = pd.Series(evaluation.to_dict(), dtype=float), data_of(evaluation, strict=True)
    assert figures["rows"] == len(X) and np.isnan(evaluation.to_dict()["accuracy"])
    assert data["accuracy"] is None and data["rows"] == len(X) and "age" in data["notes"][0]
    tree = tc.RecourseTreeClassifier(actions, desired="yes", max_depth=2)
    data = data_of(tc.trade_off(tree, X, y, [0, 0.1]))
    assert [one["recourse_weight"] for one in data["weights"]] == [0, 0.1]
    assert "age" in data["notes"][0]
