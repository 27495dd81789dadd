"""A model object scores the user's own rows, so a wrong reading of ours cannot cancel out."""

import pickle

import catboost
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import treecourse as tc
from treecourse.models.importers.lightgbm_labels import LightGBMLabeller
from treecourse.models.pipelines.steps import Lookup
from treecourse.tables.cells import CellCoder
from treecourse.tables.schema import Schema

ACTIONS = {"default": "fixed", "features": {"income": {"change": "increase", "step": 1}}}
JOBS = ["nurse", "clerk", "driver"]
SMALL = {"n_estimators": 10, "max_depth": 3, "n_jobs": 1}
XGBOOST_KNOWS_LABELS = tuple(map(int, xgb.__version__.split(".")[:2])) >= (3, 1)


def people():
    random = np.random.default_rng(0)
    job = random.integers(3, size=400)
    X = pd.DataFrame({"income": random.integers(0, 30, 400), "debt": random.integers(0, 9, 400)})
    return X.assign(job=pd.Categorical.from_codes(job, JOBS)), (X.income - X.debt > 5 + 6 * job) * 1


def encoder():
    return make_column_transformer((OneHotEncoder(), ["job"]), remainder="passthrough")


MAKERS = {
    "lightgbm": lambda: lgb.LGBMClassifier(**SMALL, learning_rate=0.5, verbose=-1),
    "xgboost": lambda: xgb.XGBClassifier(**SMALL, enable_categorical=True),
    "catboost": lambda: catboost.CatBoostClassifier(
        20, cat_features=["job"], one_hot_max_size=5, verbose=0, allow_writing_files=False
    ),
    "histogram": lambda: HistGradientBoostingClassifier(max_iter=10, learning_rate=0.5),
    "pipeline": lambda: make_pipeline(encoder(), DecisionTreeClassifier(random_state=0)),
}


@pytest.fixture(scope="module", params=MAKERS)
def model(request):
    return MAKERS[request.param]().fit(*people())


@pytest.fixture(params=["categories", "text", "file"])
def reference(request, tmp_path):
    X, _ = people()
    X.to_csv(tmp_path / "train.csv", index=False)
    forms = {"categories": X, "text": X.astype({"job": object}), "file": tmp_path / "train.csv"}
    return forms[request.param]


def misread_labels(monkeypatch):
    """Drivers are taken for nurses, who need less income."""
    right = CellCoder.level_code
    monkeypatch.setattr(
        CellCoder, "level_code", lambda self, cell: right(self, {"driver": "nurse"}.get(cell, cell))
    )


def test_labels_that_we_misread_fail_when_the_explainer_is_built(model, reference, monkeypatch):
    tc.Explainer(model, ACTIONS, reference, 1)
    misread_labels(monkeypatch)
    with pytest.raises(tc.ModelError, match="disagrees with its own trees"):
        tc.Explainer(model, ACTIONS, reference, 1)


def test_columns_that_we_swap_fail_when_the_explainer_is_built(model, monkeypatch):
    right = Schema._places
    monkeypatch.setattr(Schema, "_places", lambda *given: right(*given)[[1, 0, 2]])
    with pytest.raises(tc.ModelError, match="disagrees with its own trees"):
        tc.Explainer(model, ACTIONS, people()[0], 1)


@pytest.mark.parametrize("library", ["lightgbm", *["xgboost"] * XGBOOST_KNOWS_LABELS])
def test_the_object_finds_the_codes_of_its_labels_by_itself(library, reference, monkeypatch):
    model, right = MAKERS[library]().fit(*people()), Lookup.of_codes
    monkeypatch.setattr(Lookup, "of_codes", lambda labels, *rest: right(labels[::-1], *rest))
    with pytest.raises(tc.ModelError, match="disagrees with its own trees"):
        tc.Explainer(model, ACTIONS, reference, 1)


def test_labels_that_the_reference_lacks_are_checked_too(monkeypatch):
    X, y = people()
    model, right = MAKERS["lightgbm"]().fit(X, y), Lookup.of_codes
    swapped = ["nurse", "driver", "clerk"]
    monkeypatch.setattr(Lookup, "of_codes", lambda _, *rest: right(swapped, *rest))
    with pytest.raises(tc.ModelError, match="disagrees with its own trees"):
        tc.Explainer(model, ACTIONS, X[X.job == "nurse"], 1)


def test_labels_placed_on_another_column_fail(monkeypatch):
    X, y = people()
    X = X.assign(debt=X.debt % 3 + 1, job=X.job.cat.rename_categories([1, 2, 3]).cat.as_ordered())
    model = MAKERS["lightgbm"]().fit(X, y)
    tc.Explainer(model, ACTIONS, X, 1)
    monkeypatch.setattr(LightGBMLabeller, "_placed", lambda *_: {1: (1, 2, 3)})
    with pytest.raises(tc.ModelError, match="disagrees with its own trees"):
        tc.Explainer(model, ACTIONS, X, 1)


def test_a_plan_for_a_misread_row_is_not_confirmed(model, reference, monkeypatch):
    ex = tc.Explainer(model, ACTIONS, reference, 1)
    X = people()[0].query("job == 'driver' and income < 3").head(3)
    assert [plan.status for plan in ex.recourse_many(X)] == ["optimal"] * 3
    misread_labels(monkeypatch)
    questions = [
        *(lambda row=row: [ex.recourse(row)] for row in (X.iloc[0], dict(X.iloc[0]), X[:1])),
        lambda: ex.recourse_many(X),
        lambda: ex.alternatives(X.iloc[0]),
    ]
    for ask in questions:
        with pytest.warns(tc.TreecourseWarning, match="own predict"):
            assert {plan.status for plan in ask()} == {"unknown"}


def test_audits_and_judgements_ask_about_the_users_rows_too(monkeypatch):
    X, y = people()
    ex = tc.Explainer(MAKERS["lightgbm"]().fit(X, y), ACTIONS, X, 1)
    X = X.query("job == 'driver' and income < 3")
    misread_labels(monkeypatch)
    enough_for_a_nurse = X.assign(income=X.debt + 10)
    assert ex.accepts(enough_for_a_nurse).all()
    with pytest.warns(tc.TreecourseWarning, match="own predict"):
        assert ex.judge(X, enough_for_a_nurse).summary["valid"] == 0
    with pytest.warns(tc.TreecourseWarning, match="own predict"):
        assert set(ex.audit(X, budget=1.0).to_frame().outcome) == {"unknown"}


def test_so_do_the_evaluations_of_learners(monkeypatch):
    X, y = people()
    settings = {"actions": ACTIONS, "desired": 1}
    booster, few = MAKERS["lightgbm"](), {"refits": 1, "validation_fraction": 0.3}
    model = tc.RecourseBoostingClassifier(booster, **settings, **few).fit(X, y)
    misread_labels(monkeypatch)
    with pytest.raises(tc.ModelError, match="disagrees with its own trees"):
        tc.evaluate(model.estimator_, X, y, reference=X, **settings)
    with pytest.raises(tc.ModelError, match="disagrees with its own trees"):
        model.compare(X, y, reference=X)


class Watched(lgb.LGBMClassifier):
    def predict(self, X, **arguments):
        self.seen = X
        return super().predict(X, **arguments)


def test_the_object_gets_the_users_labels_and_types_with_only_the_planned_cell_changed():
    X, y = people()
    X = X.astype({"income": np.int16, "debt": np.float32})
    model = Watched(**SMALL, learning_rate=0.5, verbose=-1).fit(X, y)
    ex = tc.Explainer(model, ACTIONS, X, 1)
    rows = X.query("income < 3").head(5).reset_index(drop=True)
    incomes = [plan.row["income"] for plan in ex.recourse_many(rows)]
    pd.testing.assert_frame_equal(model.seen, rows.assign(income=np.array(incomes, np.int16)))
    ex.recourse({"job": "pilot", "debt": 1, "income": 0})
    assert model.seen.job.tolist() == ["pilot"]


def test_another_spelling_of_a_label_is_said_aloud(model):
    ex = pickle.loads(pickle.dumps(tc.Explainer(model, ACTIONS, people()[0], 1)))
    row = {"income": 0, "debt": 1, "job": "clerk"}
    with pytest.warns(tc.TreecourseWarning, match="'Clerk ' in 'job' is read as 'clerk'"):
        plan = ex.recourse(row | {"job": "Clerk "})
    assert (plan.status, plan.cost) == ("optimal", ex.recourse(row).cost)


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_a_category_in_another_column_than_the_models_does_no_harm(library):
    X, y = people()
    moved = X.astype({"job": object, "debt": "category"})
    model = MAKERS[library]().fit(X, y)
    cases = [(model, X, X, moved, None), (model, X, X.astype({"debt": "category"}), X, None)]
    numbered = moved.assign(job=X.job.cat.codes, debt=(X.debt + 3).astype("category"))
    plain, options = X.assign(debt=X.debt + 3), tc.ModelOptions(categories={"job": JOBS})
    cases.append((MAKERS[library]().fit(numbered, y), numbered, plain, plain, options))
    for model, fitted, reference, rows, options in cases:
        ex = tc.Explainer(model, {"default": "fixed"}, reference, 1, model_options=options)
        expected = np.where(model.predict(fitted[:40]), "accepted", "impossible").tolist()
        assert [plan.status for plan in ex.recourse_many(rows[:40])] == expected
