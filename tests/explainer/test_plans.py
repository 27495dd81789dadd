import dataclasses
import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import treecourse as tc
from treecourse.models.decision import Decision
from treecourse.runs import progress


def test_a_plan_in_values_and_in_words(ex, row, model):
    plan = ex.recourse(row)
    assert {name: (c.before, c.after) for name, c in plan.changes.items()} == {
        "income": (2000, 2800),
        "cards": (4, 2),
    }
    assert plan.row.to_dict() == row | {"income": 2800, "cards": 2}
    assert model.predict(pd.DataFrame([plan.row]))[0] == "yes"
    assert plan.safe_ranges == {"income": (2800, 5000), "cards": (0, 2)}
    assert plan.describe().splitlines() == [
        "Rejected (probability 0.000). The cheapest plan, proved:",
        "  1. Income: raise from 2000 EUR to 2800 EUR (anything from 2800 to 5000 EUR works)",
        "  2. Cards: lower from 4 to 2 (anything from 0 to 2 works)",
        "Cost 0.5 (percentile); the probability becomes 1.000.",
        "Steady: going further, within the limits and rules, is accepted too.",
    ]


def test_an_accepted_row_says_so_whatever_the_options(ex, row):
    for options in ({}, {"margin": 0.9}, {"max_distance": 0}, {"budget": 0}):
        plan = ex.recourse(row | {"age": 60}, **options)
        assert (plan.status, plan.cost, plan.changes) == ("accepted", 0, {})


def test_a_no_names_what_blocks_it(ex, row):
    plan = ex.recourse(row | {"cards": 5})
    assert (plan.status, plan.row, plan.cost, plan.lower_bound) == (
        "impossible",
        None,
        None,
        np.inf,
    )
    assert plan.describe().splitlines()[1:] == [
        "The best probability within reach is 0.000.",
        "Lifting any one of these limits would open a way:",
        "  - Cards: may change by at most 2",
        "  - age: fixed",
    ]


@pytest.mark.parametrize(
    "features",
    [{}, {"rate": "any"}, {"income": {"change": "any", "max": 2700}, "cards": "any"}],
    ids=["nothing changeable", "only an unused feature", "a range without an accepted value"],
)
def test_limits_are_never_relaxed(model, book, row, features):
    ex = tc.Explainer(model, {"default": "fixed", "features": features}, book[0], "yes")
    plan = ex.recourse(row)
    assert plan.status == "impossible"
    assert "age: fixed" in plan.describe()


def test_either_class_can_be_the_desired_one(model, book, row):
    ex = tc.Explainer(model, {"default": "any"}, book[0], desired="no")
    assert ex.recourse(row).status == "accepted"
    assert model.predict(pd.DataFrame([ex.recourse(row | {"age": 60}).row]))[0] == "no"


def test_ones_own_value_may_lie_outside_the_range(ex, row):
    assert list(ex.recourse(row | {"income": 99_999.5}).changes) == ["cards"]


def test_every_form_of_row_gets_the_same_advice(ex, row):
    frame = pd.DataFrame([row])
    reordered = frame.assign(id="007").iloc[:, ::-1]
    forms = [frame, frame.iloc[0], list(row.values()), frame.to_numpy(float)[0], reordered]
    assert {ex.recourse(form).steps for form in forms} == {ex.recourse(row).steps}
    assert ex.recourse(reordered).row.index.tolist() == reordered.columns.tolist()


def test_a_batch_keeps_order_labels_and_types(ex, book, model):
    X = book[0].sample(40, random_state=0).assign(note="kept")
    plans = ex.recourse_many(X)
    assert plans.rows.dtypes.equals(X.dtypes)
    assert plans.rows[["age", "rate", "note"]].equals(X[["age", "rate", "note"]])
    frame = plans.to_frame()
    assert frame.index.equals(X.index)
    assert frame.status.tolist() == [plan.status for plan in plans]
    assert plans[-1].row is None or plans[-1].row.name == X.index[-1]
    works = model.predict(plans.rows.drop(columns="note")) == "yes"
    assert (works == (frame.status != "impossible")).all()
    assert pickle.loads(pickle.dumps(plans)).counts == plans.counts
    assert plans.index(plans[3]) == 3
    assert plans[5:9].to_frame().equals(frame[5:9])


def test_a_plan_does_not_follow_later_edits_of_its_input(ex, row):
    frame = pd.DataFrame([row])
    plan, plans = ex.recourse(row), ex.recourse_many(frame)
    row["age"] = frame["age"] = 99
    assert plan.row["age"] == plans[0].row["age"] == 20


def test_one_bad_row_is_reported_and_the_rest_answered(ex, row):
    rows = [row, row | {"income": "lots"}, row | {"income": np.inf}, row]
    plans = ex.recourse_many(pd.DataFrame(rows))
    assert [plan.status for plan in plans] == ["optimal", "error", "error", "optimal"]
    assert "income" in plans[1].message and "lots" in plans.to_frame().message[1]
    assert (plans[1].row, plans[1].changes, plans[1].cost) == (None, {}, None)
    with pytest.raises(tc.DataError, match="income"):
        ex.recourse(rows[1])


def test_the_table_has_the_same_columns_for_any_rows(ex, book):
    extras = {"safe_ranges": True, "why_not": True, "distance": True}
    full, empty = (ex.recourse_many(book[0][:n]).to_frame(**extras) for n in (40, 0))
    assert full.dtypes.equals(empty.dtypes)
    assert set(full.safe_to_income.dropna()) == {5000}
    assert full.blocking_limits.notna().equals(full.status.eq("impossible").astype(bool))


def test_version_1_of_the_table_keeps_its_columns_and_meaning(ex, book):
    sample = pd.read_csv(Path(__file__).parents[1] / "samples" / "plans-1.csv")
    today = ex.recourse_many(book[0][24:33]).to_frame().reset_index(drop=True)
    for name in sample:
        assert sample[name].isna().tolist() == today[name].isna().tolist()
        assert sample[name].dropna().tolist() == pytest.approx(today[name].dropna().tolist())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cost": "percentil"}, "Did you mean 'percentile'"),
        ({"budget": -1}, "budget"),
        ({"budget": float("nan")}, "budget"),
        ({"max_changes": 1.5}, "max_changes"),
        ({"time_limit": 0}, "time_limit"),
        ({"margin": "high"}, "margin"),
        ({"method": "exakt"}, "Did you mean 'exact'"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_options_are_named(ex, book, options, message):
    with pytest.raises(tc.OptionError, match=message):
        ex.recourse_many(book[0][:2], **options)


def test_results_are_frozen_and_pickle(ex, row):
    plan = ex.recourse(row)
    with pytest.raises(dataclasses.FrozenInstanceError):
        plan.status = "impossible"
    assert pickle.loads(pickle.dumps(plan)).describe() == plan.describe()
    assert pickle.loads(pickle.dumps(ex)).recourse(row).steps == plan.steps


def test_labels_stay_text(model, book, row):
    features = {"income": {"change": "any", "label": "<b>\x1b[31m"}, "cards": "any"}
    ex = tc.Explainer(model, {"default": "fixed", "features": features}, book[0], "yes")
    plan, plans = ex.recourse(row), ex.recourse_many([row])
    assert "\x1b" not in str(plan)
    assert "<b>" not in plan._repr_html_() + plans._repr_html_()


def test_a_plan_that_the_live_model_turns_down_is_never_given(ex, row, monkeypatch):
    monkeypatch.setattr(Decision, "live_accepts", lambda _, frame: np.zeros(len(frame), bool))
    with pytest.warns(tc.TreecourseWarning, match="turned down"):
        plan = ex.recourse(row)
    assert (plan.status, plan.row) == ("unknown", None)
    with pytest.warns(tc.TreecourseWarning, match="turned down"):
        assert [plan.status for plan in ex.alternatives(row)] == ["unknown"]


def test_waiting_moves_the_clock_that_hurts_too():
    X = pd.DataFrame([(a, b) for a in range(30) for b in range(30)], columns=["clean", "idle"])
    model = DecisionTreeClassifier().fit(X, (X.clean >= 12) & (X.idle <= 10))
    time = {"max_months": 24, "per_month": {"clean": 1, "idle": 1}}
    ex = tc.Explainer(model, {"default": "fixed", "time": time}, X, desired=True)
    plan = ex.recourse({"clean": 5, "idle": 1})
    assert (plan.steps, plan.safe_ranges) == (("Wait 7 months",), {"time": (7, 9)})
    assert (plan.n_changes, plan.cost) == (1, pytest.approx(0.14))
    assert {change.kind for change in plan.changes.values()} == {"wait"}
    assert ex.recourse({"clean": 5, "idle": 4}).status == "impossible"


def test_the_cheapest_point_of_a_ratio_can_lie_inside_a_cell():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"debt": rng.integers(0, 9000, 500), "income": rng.integers(1000, 9000, 500)})
    X["ratio"] = X.debt / X.income
    model = DecisionTreeClassifier().fit(X[["ratio"]], X.ratio < 0.4)
    features = {"debt": {"change": "decrease", "max_change": 300}, "income": "increase"}
    rules = [{"derive": "ratio", "formula": "debt / income"}]
    ex = tc.Explainer(model, {"features": features, "rules": rules}, X, desired=True)
    plan = ex.recourse({"debt": 2000, "income": 3000, "ratio": 2 / 3}, cost="mad")

    debt, income = (grid.ravel() for grid in np.meshgrid(range(1700, 2001), range(3000, 6000)))
    works = model.predict(pd.DataFrame({"ratio": debt / income}))
    deviation = (X - X.median()).abs().median()
    costs = (2000 - debt) / deviation.debt + (income - 3000) / deviation.income
    assert (plan.status, plan.cost) == ("optimal", pytest.approx(costs[works].min()))
    assert plan.changes["ratio"].kind == "derived"


def test_the_tradeoff_shows_effort_rising_as_the_distance_falls(ex, row):
    table = ex.realism_tradeoff(row, distances=[0.06, 0.01])
    assert table.max_distance.tolist() == [np.inf, 0.06, 0.01]
    assert (table.distance <= table.max_distance).all()
    assert table.cost.is_monotonic_increasing and table.cost.iloc[2] > table.cost.iloc[0]
    assert len(ex.realism_tradeoff(row)) > 3


def test_a_long_batch_shows_a_bar_on_a_terminal(ex, book, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    monkeypatch.setattr(progress, "_SECONDS_BEFORE_A_BAR", 0)
    monkeypatch.setenv("TERM", "xterm")
    ex.recourse_many(book[0], n_jobs=2, progress=False)
    assert not terminal.getvalue()
    ex.recourse_many(book[0], n_jobs=2)
    assert f"of {len(book[0])} rows" in terminal.getvalue()


def test_a_plan_turned_down_at_the_cutoff_is_replaced_without_a_proof(ex, row, monkeypatch):
    verdicts = iter([False, True])
    monkeypatch.setattr(Decision, "live_accepts", lambda *_: np.array([next(verdicts)]))
    with pytest.warns(tc.TreecourseWarning):
        plan = ex.recourse(row)
    assert (plan.status, plan.cost, plan.n_changes) == ("feasible", pytest.approx(0.5), 2)


def test_a_float32_value_is_printed_as_it_was_typed(ex, row):
    steps = ex.recourse(row | {"income": np.float32(2000.3)}).steps
    assert steps[0] == "Income: raise from 2000.3 EUR to 2800 EUR"
