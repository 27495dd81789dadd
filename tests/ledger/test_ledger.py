import math
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import treecourse as tc
from tests.ledger.support import explainer_for, names, read, rejected_rows
from tests.search.worlds import PLAIN_MODELS, make_world
from treecourse.ledger import comparators

ANYTHING = {"default": "any"}


def numbers(n=300, seed=0):
    X = pd.DataFrame(np.random.default_rng(seed).integers(0, 20, (n, 4)), columns=list("abcd"))
    return X, X.a + X.b * X.c / 10 - X.d


def assert_adds_up(ledger):
    for table in (ledger.by_tree, ledger.by_feature):
        assert abs(math.fsum(table.contribution) - ledger.gap) <= 1e-14


@pytest.mark.parametrize("kind", PLAIN_MODELS)
def test_every_kind_of_model_adds_up_and_verifies(kind, tmp_path):
    world = make_world(3, kind, ["derived", "time"])
    ex, [row] = explainer_for(world), rejected_rows(world, 1)
    for reveal in (False, True):
        ledger = ex.contrast(row, reveal=reveal)
        assert_adds_up(ledger)
        assert ledger.score <= ledger.cutoff + 1e-6 <= ledger.other_score + 2e-6
        ledger.save(tmp_path / "case.json")
        result = tc.verify(tmp_path / "case.json", world.models)
        assert result.ok, result
        assert ("effects" in names(result.checked)) == reveal
    assert ex.accepts(world.X.loc[[ledger.comparator]])[0]


def test_booking_and_lone_effects_agree_with_scikit_learn():
    X, signal = numbers()
    model = GradientBoostingClassifier(n_estimators=25, random_state=0).fit(X, signal > 8)
    pair = X.iloc[[3, 8]]
    ledger = tc.Explainer(model, ANYTHING, X, True).contrast(pair.iloc[0], pair.iloc[1])
    assert [ledger.score, ledger.other_score] == pytest.approx(model.decision_function(pair))
    for [tree], entry in zip(model.estimators_, ledger.by_tree.itertuples(), strict=True):
        paths = tree.decision_path(pair.to_numpy()).toarray()
        values = model.learning_rate * tree.predict(pair.to_numpy())
        assert [entry.leaf_value, entry.other_leaf_value] == pytest.approx(values)
        if (paths[0] == paths[1]).all():
            assert entry.contribution == 0 and pd.isna(entry.feature)
            continue
        last_shared = np.flatnonzero(paths.all(axis=0))[-1]
        assert entry.feature == X.columns[tree.tree_.feature[last_shared]]
        holds = pair.eval(entry.split.removesuffix(" or missing")).tolist()
        assert holds == [entry.split_holds_for == "row", entry.split_holds_for == "other"]
    table = ledger.by_feature
    for name, effect in table.effect_if_changed_alone.items():
        edited = pair.iloc[[0]].assign(**{name: pair[name].iloc[1]})
        assert effect == pytest.approx(model.decision_function(edited)[0] - ledger.score)
    assert not np.allclose(table.contribution, table.effect_if_changed_alone)


def test_a_share_is_not_an_effect():
    X = pd.DataFrame({"a": [0, 0, 1, 1] * 5, "b": [0, 1, 0, 1] * 5})
    model = DecisionTreeClassifier(random_state=0).fit(X, X.a & X.b)
    table = tc.Explainer(model, ANYTHING, X, 1).contrast({"a": 0, "b": 0}).by_feature
    assert table.contribution.tolist() == [1, 0]
    assert table.effect_if_changed_alone.tolist() == [0, 0]


@pytest.mark.parametrize("desired", [0, 1])
def test_the_rounding_is_xgboosts_own(desired):
    X, signal = numbers()
    model = pytest.importorskip("xgboost").XGBClassifier(n_estimators=40).fit(X, signal > 8)
    ledger = tc.Explainer(model, ANYTHING, X, desired).contrast(X.iloc[0], X.iloc[1])
    theirs = (2 * desired - 1) * model.predict(X[:2], output_margin=True).astype(float)
    ours = np.array([ledger.score, ledger.other_score])
    assert ours + ledger.library_rounding == pytest.approx(theirs, abs=1e-14)
    assert 0 < np.abs(ledger.library_rounding).max() < 1e-5


def test_several_classes_give_one_score_per_rival(tmp_path):
    X, signal = numbers()
    model = GradientBoostingClassifier(n_estimators=6, random_state=0)
    model.fit(X, np.digitize(signal, [3, 12]))
    ex, row = tc.Explainer(model, ANYTHING, X, 1), X[model.predict(X) == 2].iloc[[0]]
    scores = model.decision_function(row)[0]
    for index, rival in enumerate((0, 2)):
        ledger = ex.contrast(row, score=index)
        assert_adds_up(ledger)
        assert ledger.score == pytest.approx(scores[1] - scores[rival])
        assert ledger.score_name.endswith(f"position {rival}")
        assert set(ledger.by_tree.index % 3) == {1, rival}
        assert ex.leaf_vectors(row, score=index).sum(axis=1).item() == pytest.approx(ledger.score)
    assert ex.contrast(row).score_name == ex.reasons(row).score_name == ledger.score_name
    with pytest.raises(tc.OptionError, match=r"1 is .* position 2"):
        ex.contrast(row, score=2)
    for method in ("exact", "coach"):
        plan = ex.recourse(row, method=method)
        assert model.predict(plan.row.to_frame().T)[0] == 1
        plan.save(tmp_path / "case.json")
        assert tc.verify(tmp_path / "case.json", model).ok


def test_a_pipeline_is_booked_to_its_raw_columns(tmp_path):
    X, signal = numbers()
    X["home"] = np.array(["own", "rent", "other"])[X.pop("d") % 3]
    steps = make_column_transformer((StandardScaler(), list("abc")), (OneHotEncoder(), ["home"]))
    model = make_pipeline(steps, GradientBoostingRegressor(n_estimators=20, random_state=0))
    model.fit(X, signal + 15 * (X.home == "own"))
    ex = tc.Explainer(model, ANYTHING, X, "low", threshold=5)
    row, other = X[X.home == "own"].iloc[[0]], X[X.home == "rent"].iloc[[0]]
    ledger = ex.contrast(row, other)
    assert_adds_up(ledger)
    assert ledger.gap == pytest.approx(model.predict(row)[0] - model.predict(other)[0])
    assert set(ledger.by_feature.index) == set(X)
    assert "home in {other, rent}" in set(ledger.by_tree.split)
    ex.recourse(X[model.predict(X) > 5].iloc[0]).save(tmp_path / "case.json")
    assert "proof" in names(tc.verify(tmp_path / "case.json", model).checked)


@pytest.mark.parametrize("library", ["catboost", "lightgbm", "xgboost"])
def test_a_case_from_a_live_model_verifies_against_its_file(library, tmp_path):
    X, signal = numbers()
    X["home"] = pd.Categorical.from_codes(X.a % 3, ["rent", "own", "other"])
    X["band"] = pd.Categorical.from_codes(X.pop("d") // 5, [40, 30, 20, 10])
    module, file = pytest.importorskip(library), tmp_path / "model.json"
    if library == "catboost":
        model = module.CatBoostClassifier(
            8, cat_features=["home", "band"], verbose=0, allow_writing_files=False, thread_count=1
        )
        model.fit(X, signal > 8).save_model(file, "json")
    elif library == "lightgbm":
        model = module.LGBMClassifier(n_estimators=8, min_data_per_group=5, verbose=-1, n_jobs=1)
        model.fit(X, np.where(signal > 8, "yes", "no")).booster_.save_model(file)
    else:
        model = module.XGBClassifier(n_estimators=8, enable_categorical=True)
        model.fit(X, signal > 8).save_model(file)
    ex = tc.Explainer(model, ANYTHING, X, model.classes_[1])
    ex.recourse(X[~ex.accepts(X)].iloc[[0]]).save(tmp_path / "case.json")
    result = tc.verify(tmp_path / "case.json", file)
    assert result.ok and "proof" in names(result.checked), result


def test_marks_depend_on_the_person(demo):
    marks = demo.ex.contrast(demo.row).by_feature.changeable
    assert set(marks.index[~marks]) == {"housing", "late_payments"}
    stuck = dict(demo.row) | {"cards": 1, "months_since_late": 999, "savings": "over 5000"}
    marks = demo.ex.contrast(stuck).by_feature.changeable
    assert not marks[["cards", "months_since_late", "savings"]].any()


def test_a_comparator_stays_hidden_unless_asked_for(demo, tmp_path):
    reference = demo.train.assign(income=demo.train.income + 0.7654321)
    ex = tc.Explainer(demo.model, demo.ex.actions, reference, 0)
    hidden, shown = ex.contrast(demo.row), ex.contrast(demo.row, reveal=True)
    secrets = [shown.comparator, repr(shown.by_feature.other_value["income"])]
    assert float(secrets[1]) == reference.income[shown.comparator]
    texts = [str(hidden), repr(hidden), hidden._repr_html_(), hidden.by_feature.to_csv()]
    for name in ("case.json", "case.csv"):
        hidden.save(tmp_path / name)
        texts.append((tmp_path / name).read_text())
    assert hidden.comparator is None
    assert not any(secret in text for secret in secrets for text in texts)
    hidden.save(tmp_path / "case.json", reveal=True)
    assert all(secret in (tmp_path / "case.json").read_text() for secret in secrets)
    shown.save(tmp_path / "case.json", reveal=False)
    assert read(tmp_path / "case.json")["other"]["values"] is None


def test_the_table_for_a_spreadsheet_rebuilds_the_gap(demo, tmp_path):
    ledger = demo.ex.contrast(demo.row)
    ledger.save(tmp_path / "ledger.csv")
    table = pd.read_csv(tmp_path / "ledger.csv")
    rebuilt = [math.fsum([table.bias[0], *table.leaf_value]), table.score[0]]
    assert rebuilt == pytest.approx([ledger.score] * 2, abs=1e-14)
    assert math.fsum(table.contribution) == pytest.approx(table.gap[0], abs=1e-14)


def test_a_plan_is_a_row_like_any_other(demo):
    plan = demo.ex.recourse(demo.row)
    for ledger in (demo.ex.contrast(demo.row, plan), demo.ex.contrast(demo.row, plan.row)):
        assert ledger.gap == plan.ledger.gap > 0
    assert set(plan.ledger.by_feature.query("trees > 0").index) <= set(plan.changes)
    assert demo.ex.contrast(demo.row, demo.row).gap == 0
    assert pickle.loads(pickle.dumps(plan.ledger)).gap == plan.ledger.gap
    none = demo.ex.recourse(demo.row, max_changes=0)
    assert none.ledger is None
    with pytest.raises(tc.OptionError, match="no row"):
        demo.ex.contrast(demo.row, none)


def test_an_accepted_twin_ranks_first(demo, monkeypatch):
    monkeypatch.setattr(comparators, "FINALISTS", 1)
    twin = demo.ex.recourse(demo.row).row.to_frame("twin").T.infer_objects()
    ex = tc.Explainer(demo.model, demo.ex.actions, pd.concat([demo.train, twin]), 0)
    assert ex.contrast(demo.row, reveal=True).comparator == "twin"


def test_a_long_reference_is_sampled_for_comparators_only(demo, monkeypatch):
    monkeypatch.setattr(comparators, "MAX_COMPARATORS", 1)
    ex = tc.Explainer(demo.model, demo.ex.actions, demo.train, 0)
    accepted = demo.train[ex.accepts(demo.train)]
    assert ex.contrast(demo.row, reveal=True).comparator == accepted.index[0]
    assert ex.reasons(demo.row, against="all").n_compared == len(accepted)


def test_without_an_accepted_row_there_is_nobody_to_compare_with(demo):
    ex = tc.Explainer(demo.model, demo.ex.actions, demo.train, 0, threshold=1.0)
    for ask in (ex.contrast, ex.reasons):
        with pytest.raises(tc.DataError, match="accepts no row"):
            ask(demo.row)
    assert ex.recourse(demo.row, method="coach").status == "unknown"


def test_labels_stay_text(demo):
    actions = {"default": "fixed", "features": {"savings": {"label": "<b>\x1b[31m"}}}
    ex = tc.Explainer(demo.model, actions, demo.train, 0)
    row = demo.rejected.iloc[0]
    for result in (ex.contrast(row, demo.row), ex.reasons(row)):
        assert "<b>\\x1b" in str(result) and "&lt;b&gt;" in result._repr_html_()
