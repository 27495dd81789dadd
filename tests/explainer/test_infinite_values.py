"""A ratio that is infinite for some people, under models that can and cannot score it."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

import treecourse as tc

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning:treecourse")

MODELS = {
    "lightgbm": lambda: LGBMClassifier(n_estimators=15, verbose=-1, n_jobs=1),
    "catboost": lambda: CatBoostClassifier(
        15, depth=4, verbose=0, thread_count=1, allow_writing_files=False
    ),
    "histogram": lambda: HistGradientBoostingClassifier(max_iter=15),
}
FREE = {"default": "any"}
DERIVED = {
    "default": "fixed",
    "features": {"income": "any", "debt": "any", "late": "any"},
    "rules": [{"derive": "ratio", "formula": "debt / late"}],
}
FILLABLE = {
    "default": "fixed",
    "features": {"ratio": {"change": "any", "fillable": True}, "debt": "any"},
    "rules": [{"require": "ratio + debt <= 12"}],
}


@pytest.fixture(scope="module")
def people():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "income": random.integers(1, 9, 600),
            "debt": random.choice([-2, -1, 1, 2, 3, 4, 5, 6], 600),
            "late": random.integers(0, 3, 600),
        }
    )
    table["ratio"] = table.debt / table.late
    merit = table.income - table.ratio.clip(-3, 4) - table.debt / 2 + random.normal(0, 0.5, 600)
    return table, (merit > 0).astype(int)


@pytest.fixture(scope="module")
def model(people):
    return MODELS["lightgbm"]().fit(*people)


@pytest.fixture(scope="module")
def rejected(people, model):
    table = people[0]
    return table[np.isinf(table.ratio) & (model.predict(table) == 0)].drop_duplicates()


@pytest.mark.parametrize("library", MODELS)
@pytest.mark.parametrize("trained_on_infinity", [True, False])
def test_infinite_values_are_scored_as_the_library_does_and_kept(
    people, library, trained_on_infinity
):
    table, outcome = people
    seen = np.isfinite(table.ratio) | trained_on_infinity
    fitted = MODELS[library]().fit(table[seen], outcome[seen])
    ex = tc.Explainer(fitted, FREE, table, 1)
    assert ex.probability(table) == pytest.approx(fitted.predict_proba(table)[:, 1], abs=1e-9)
    rows = table[np.isinf(table.ratio) & (fitted.predict(table) == 0)].head(20)
    edited = pd.DataFrame([plan.row for plan in ex.recourse_many(rows) if plan.has_plan])
    assert len(edited) and fitted.predict(edited).all()
    assert edited.ratio.tolist() == table.ratio[edited.index].tolist()


def test_histogram_boosting_with_categories_scores_infinite_values(people):
    table = people[0].astype({"late": "category"})
    fitted = MODELS["histogram"]().fit(table, people[1])
    found = tc.Explainer(fitted, FREE, table, 1).probability(table)
    assert found == pytest.approx(fitted.predict_proba(table)[:, 1], abs=1e-9)


@pytest.mark.parametrize("cost", ["percentile", "mad"])
def test_scales_and_steps_come_from_the_finite_values(people, model, cost):
    table = people[0]
    finite, actions = table[np.isfinite(table.ratio)], {"default": "fixed"}
    actions["features"] = {"ratio": "any"}
    with_them, without = (
        tc.Explainer(model, actions, reference, 1).recourse_many(finite.head(60), cost)
        for reference in (table, finite)
    )
    assert any(plan.status == "optimal" for plan in without)
    assert [(p.cost, p.steps) for p in with_them] == [(p.cost, p.steps) for p in without]


@pytest.mark.parametrize("moving", [("income", "debt", "late"), ("debt",), ("late",)])
def test_a_derived_ratio_may_stay_infinite_or_become_finite(people, model, moving):
    table = people[0]
    actions = DERIVED | {"features": dict.fromkeys(moving, "any")}
    ex = tc.Explainer(model, actions, table, 1)
    deviation = (table - table.median()).abs().median()
    for _, row in table[model.predict(table) == 0].drop_duplicates().head(40).iterrows():
        ranges = [
            range(table[name].min(), table[name].max() + 1) if name in moving else [row[name]]
            for name in table.columns[:3]
        ]
        every = pd.DataFrame(itertools.product(*ranges), columns=table.columns[:3], dtype=float)
        every["ratio"] = every.debt / every.late
        every = every[np.isfinite(every.ratio) | (every.ratio == row.ratio)]
        costs = ((every - row).abs() / deviation)[list(moving)].sum(axis=1)
        cheapest = costs[model.predict(every) == 1].min()
        plan = ex.recourse(row, "mad")
        assert plan.status == ("impossible" if np.isnan(cheapest) else "optimal")
        assert not plan.has_plan or plan.cost == pytest.approx(cheapest)


def test_a_fillable_value_may_leave_infinity(people, model, rejected):
    actions = {"default": "fixed", "features": {"ratio": FILLABLE["features"]["ratio"]}}
    plans = tc.Explainer(model, actions, people[0], 1).recourse_many(rejected)
    plan = next(plan for plan in plans if plan.has_plan)
    assert plan.cost == 0.5 and plan.steps[0].startswith("ratio: change from infinity to ")


@pytest.mark.parametrize("actions", [FREE, DERIVED, FILLABLE])
def test_every_result_can_be_made_saved_and_verified(people, model, rejected, actions, tmp_path):
    table, path = people[0], tmp_path / "case.json"
    ex = tc.Explainer(model, actions, table, 1)
    for _, row in rejected.head(6).iterrows():
        for result in (ex.recourse(row), ex.contrast(row, reveal=True)):
            result.save(path)
            assert json.loads(path.read_text())["row"]["ratio"] == "inf"
            assert tc.verify(path).ok and tc.verify(path, model=model).ok
            assert "nan" not in str(result).split()
        assert np.isfinite(ex.recourse(row, max_distance=0.6).distance or 0)
        assert "nan" not in f"{ex.reasons(row)} {ex.recourse(row, budget=0.01).why_not}".split()
        coached = ex.recourse(row, method="coach", budget=0.9)
        assert not coached.has_plan or model.predict(coached.row.to_frame().T) == 1
    ex.report(rejected.iloc[0]).save_html(tmp_path / "report.html")
    assert "infinity" in (tmp_path / "report.html").read_text()
    audit = ex.audit(table.head(150), groups="ratio", sample=20)
    audit.save_json(tmp_path / "audit.json")
    audit.save_html(tmp_path / "audit.html")
    assert "nan" not in str(audit).split()
    edited = rejected.assign(income=8, ratio=-np.inf)
    assert "nan" not in str(ex.judge(rejected, edited, "mad")).split()


@pytest.mark.parametrize("mark", [".", ","])
def test_infinite_values_are_read_from_a_file(people, model, mark, tmp_path):
    table = people[0]
    table.to_csv(tmp_path / "train.csv", index=False, sep=";", decimal=mark)
    from_file, from_frame = (
        tc.Explainer(model, FREE, reference, 1).recourse_many(table.head(30))
        for reference in (tmp_path / "train.csv", table)
    )
    assert [plan.cost for plan in from_file] == [plan.cost for plan in from_frame]


@pytest.mark.parametrize(
    "unable",
    [
        RandomForestClassifier(3),
        XGBClassifier(n_estimators=3),
        make_pipeline(StandardScaler(), MODELS["histogram"]()),
    ],
)
def test_a_model_that_cannot_score_infinity_gives_a_row_error(people, model, rejected, unable):
    table, outcome = (part[np.isfinite(people[0].ratio)] for part in people)
    ex = tc.Explainer([model, unable.fit(table, outcome)], FREE, table, 1)
    (plan,) = ex.recourse_many(rejected.head(1))
    assert plan.status == "error"
    assert (
        plan.message == "ratio is inf, which is not a finite number, so the model cannot score it."
    )


@pytest.mark.parametrize(("when", "applies"), [("ratio > 5", True), ("ratio < 5", False)])
def test_a_condition_reads_infinity_as_a_number(people, model, rejected, when, applies):
    actions = {"default": "fixed", "features": {"income": "increase"}}
    actions["rules"] = [{"require": "income <= 1", "when": when}]
    rows = rejected.query("ratio > 0")
    assert np.isinf(rows.ratio).all()
    plans = tc.Explainer(model, actions, people[0], 1).recourse_many(rows)
    assert {plan.status for plan in plans} - {"impossible"} == (set() if applies else {"optimal"})
