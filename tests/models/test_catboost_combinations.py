"""CatBoost's default: statistics of several columns combined."""

import itertools
import json

import catboost
import numpy as np
import pandas as pd
import pytest

import treecourse as tc
from tests.models.plans import assert_fewest_changes
from tests.models.support import assert_same_regression, encoded
from treecourse.explainer import advisor_of
from treecourse.ledger.scores import scores_of
from treecourse.models.importers.diagrams import Axis, diagram_of
from treecourse.models.loading import load_decision
from treecourse.search import engine

LEVELS = {"job": list("abcde"), "region": [30, 10, 40, 20], "home": list("pqr"), "car": list("ny")}
SETTINGS = {"cat_features": list(LEVELS), "iterations": 200, "depth": 4, "model_size_reg": 0}
QUIET = {"thread_count": 1, "verbose": False, "allow_writing_files": False}
CHOICES = {"job": LEVELS["job"], "home": LEVELS["home"], "car": LEVELS["car"], "late": range(4)}
ACTIONS = {"default": "fixed", "features": {name: {"change": "any"} for name in CHOICES}}
CLOSE = 1e-9  # CatBoost has an exponential of its own


def applicants(n=300):
    """The score depends on combinations, some of which nobody has."""
    random = np.random.default_rng(0)
    places = {name: random.integers(len(own), size=n) for name, own in LEVELS.items()}
    places["home"][places["job"] == 0] = 0
    X = pd.DataFrame({name: np.array(LEVELS[name], object)[own] for name, own in places.items()})
    X = X.astype({"region": int}).assign(late=random.integers(4, size=n), debt=random.random(n))
    X.loc[random.random(n) < 0.2, "debt"] = np.nan
    job, region, home, car = places.values()
    score = random.normal(size=(5, 4))[job, region] + random.normal(size=(5, 3, 2))[job, home, car]
    return X, score + random.normal(size=(4, 2))[region, 1 * ~(X.debt < 0.5)] - X.late / 2


@pytest.fixture(scope="module")
def fitted():
    X, score = applicants()
    return X, catboost.CatBoostClassifier(**SETTINGS, **QUIET).fit(X, 1 * (score > score.median()))


def every_combination(X):
    with_unseen = [[*own, 99 if name == "region" else "new"] for name, own in LEVELS.items()]
    rows = itertools.product(*with_unseen, [0, 3], [np.nan, 0.1, 0.9])
    return pd.DataFrame(rows, columns=X.columns)


def saved(model, folder, kind="json"):
    model.save_model(str(folder / f"model.{kind}"), format=kind)
    return folder / f"model.{kind}"


def test_every_combination_scores_as_in_catboost_from_the_object_and_its_files(fitted, tmp_path):
    X, model = fitted
    ctrs = json.loads(saved(model, tmp_path).read_text())["features_info"]["ctrs"]
    combined = [ctr for ctr in ctrs if len(ctr["elements"]) > 1]
    assert {ctr["ctr_type"] for ctr in combined} == {"Borders", "Counter"}
    assert len({one["combination_element"] for ctr in combined for one in ctr["elements"]}) == 3
    rows = every_combination(X)
    for given in (model, saved(model, tmp_path), saved(model, tmp_path, "cbm")):
        decision = load_decision(given, X, 1)
        ours = decision.probability(encoded(decision, rows))
        np.testing.assert_allclose(ours, model.predict_proba(rows)[:, 1], rtol=0, atol=CLOSE)


@pytest.mark.parametrize(
    "settings",
    [{"nan_mode": "Max"}, {"loss_function": "MultiClass", "depth": 3}, {"loss_function": "RMSE"}],
    ids=str,
)
def test_other_settings(settings):
    X, score = applicants(150)
    if settings.get("loss_function") == "RMSE":
        assert_same_regression(catboost.CatBoostRegressor(**SETTINGS, **QUIET).fit(X, score), X)
        return
    y = np.digitize(score, [-1, 0] if "loss_function" in settings else [-0.5])
    model = catboost.CatBoostClassifier(**SETTINGS | settings, **QUIET).fit(X, y)
    decision, rows = load_decision(model, X, 1), every_combination(X)
    assert scores_of(decision)[0].shares_nodes
    ours = decision.probability(encoded(decision, rows))
    np.testing.assert_allclose(ours, model.predict_proba(rows)[:, 1], rtol=0, atol=CLOSE)


def test_a_label_known_only_inside_combinations_is_not_taken_for_unseen(fitted, tmp_path):
    X, model = fitted
    document = json.loads(saved(model, tmp_path).read_text())
    for ctr in document["features_info"]["ctrs"]:
        if [one.get("cat_feature_index") for one in ctr["elements"]] == [2]:
            table = document["ctr_data"][ctr["identifier"]]
            table["hash_map"] = [str(2**64 - 1), *[0] * (table["hash_stride"] - 1)]  # empty
    (tmp_path / "cut.json").write_text(json.dumps(document))
    assert load_decision(tmp_path / "cut.json", X, 1).columns[2].allows_unseen
    assert not load_decision(tmp_path / "cut.json", X[X.home != "r"], 1).columns[2].allows_unseen


def test_keys_that_no_categories_give_are_refused(fitted, tmp_path):
    X, model = fitted
    document = json.loads(saved(model, tmp_path).read_text())
    ctr = next(ctr for ctr in document["features_info"]["ctrs"] if len(ctr["elements"]) > 1)
    document["ctr_data"][ctr["identifier"]]["hash_map"][0] = "12345"
    (tmp_path / "odd.json").write_text(json.dumps(document))
    with pytest.raises(tc.ModelError, match="max_ctr_complexity=1"):
        load_decision(tmp_path / "odd.json", X, 1)


def test_plans_are_those_of_enumeration(fitted):
    X, model = fitted
    explainer = tc.Explainer(model, ACTIONS, X, 1, threshold=0.8)
    assert_fewest_changes(explainer, X, CHOICES, lambda x: model.predict_proba(x)[:, 1] >= 0.8)


def test_a_tree_may_have_more_paths_than_the_search_first_has_room_for(fitted, monkeypatch):
    X, model = fitted
    make = engine.make_workspace

    def cramped(problem):
        workspace = make(problem)
        size = len(workspace.scratch.runs)
        short = {
            name: array[:12].copy()
            for name, array in workspace.scratch._asdict().items()
            if len(array) == size
        }
        return workspace._replace(scratch=workspace.scratch._replace(**short))

    monkeypatch.setattr(engine, "make_workspace", cramped)
    explainer = tc.Explainer(model, ACTIONS, X, 1, threshold=0.8)
    assert_fewest_changes(explainer, X, CHOICES, lambda x: model.predict_proba(x)[:, 1] >= 0.8)
    [[(_, workspace)]] = advisor_of(explainer).engine()._idle.values()
    scratch = workspace.scratch
    assert len(scratch.branches) == len(scratch.reached) == len(scratch.runs) > 12


def test_ledgers_book_only_columns_that_differ(fitted):
    X, model = fitted
    explainer, row = tc.Explainer(model, ACTIONS, X, 1), X.iloc[0]
    for name, own in LEVELS.items():
        other = row.copy()
        other[name] = next(level for level in own if level != row[name])
        ledger = explainer.contrast(row, other)
        assert set(ledger.by_tree.feature.dropna()) == {name}
        raw = model.predict(pd.DataFrame([row, other]), prediction_type="RawFormulaVal")
        assert ledger.by_feature.contribution[name] == pytest.approx(raw[1] - raw[0])
        for entry in ledger.by_tree.dropna().itertuples():
            listed = entry.split.partition("{")[2].rstrip("}").split(", ")
            assert (str(row[name]) in listed) == (entry.split_holds_for == "row")


def test_reasons_are_the_mean_of_ledgers(fitted):
    X, model = fitted
    row, reference = X[model.predict(X) == 0].iloc[0], X[:40]
    explainer = tc.Explainer(model, ACTIONS, reference, 1)
    accepted = reference[model.predict(reference) == 1]
    ledgers = [explainer.contrast(row, other) for _, other in accepted.iterrows()]
    mean = sum(ledger.by_feature.contribution for ledger in ledgers) / len(ledgers)
    found = explainer.reasons(row, against="all").by_feature.contribution
    np.testing.assert_allclose(found[mean.index], mean, atol=1e-12)


def test_a_case_with_a_hidden_comparator_verifies_and_a_false_split_does_not(fitted, tmp_path):
    X, model = fitted
    explainer, path = tc.Explainer(model, ACTIONS, X, 1), tmp_path / "case.json"
    explainer.contrast(X[model.predict(X) == 0].iloc[0]).save(path)
    assert tc.verify(path, model).ok
    case = json.loads(path.read_text())
    next(one for one in case["ledger"]["by_tree"] if one["feature"] == "job")["split"] = "job in {}"
    path.write_text(json.dumps(case))
    assert not tc.verify(path, model).ok


@pytest.mark.parametrize("share", [0, 0.1, 0.5, 1])
@pytest.mark.parametrize("others_go_right", [False, True])
def test_a_diagram_sends_just_its_cells_the_other_way(share, others_go_right):
    cells = np.array(list(itertools.product(range(2), range(4), range(5))))
    listed = cells[np.random.default_rng(0).random(len(cells)) < share]
    diagram = diagram_of([Axis(0, (0.5,)), Axis(1), Axis(2)], listed, others_go_right)
    for cell in itertools.product(range(2), range(-1, 4), range(-1, 5)):
        place = 0
        while place >= 0:
            node, before = diagram[place], place
            place = node.right if np.searchsorted(node.cuts, cell[node.feature]) % 2 else node.left
            assert place < 0 or place > before
        assert (place == -2) == (others_go_right != (list(cell) in listed.tolist()))
