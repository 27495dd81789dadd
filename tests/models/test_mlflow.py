import pickle
import sys
from pathlib import Path

import catboost
import lightgbm as lgb
import pytest
import skops.io
import xgboost as xgb
from sklearn.tree import DecisionTreeClassifier

import treecourse as tc
from tests.models.support import binary, encoded
from treecourse.cli.app import run
from treecourse.models.loading import load_decision
from treecourse.runs.resumable import _setting

pytest.importorskip("yaml")
X, y = binary()
TREE = DecisionTreeClassifier(max_depth=4, random_state=0).fit(X, y)


def folder_of(parent, name="model.skops", manifest=None):
    folder = parent / "model"
    folder.mkdir(exist_ok=True)
    skops.io.dump(TREE, folder / "model.skops")
    usual = f"flavors:\n  sklearn:\n    pickled_model: {name}\n"
    (folder / "MLmodel").write_text(usual if manifest is None else manifest)
    return folder


def assert_decides_as(model, given, **options):
    decision = load_decision(given, X, 1, options=tc.ModelOptions(**options))
    assert (decision.accepts(encoded(decision, X)) == (model.predict(X) > 0.5)).all()


def test_the_folders_that_mlflow_writes(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.chdir(tmp_path)
    mlflow = pytest.importorskip("mlflow")
    light = lgb.LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1).fit(X, y)
    cat = catboost.CatBoostClassifier(5, thread_count=1, verbose=False, allow_writing_files=False)
    as_skops = {"serialization_format": "skops", "skops_trusted_types": ["sklearn.tree._tree.Tree"]}
    cases = [
        (mlflow.sklearn, TREE, as_skops),
        (mlflow.sklearn, TREE, {"serialization_format": "cloudpickle"}),
        (mlflow.xgboost, xgb.XGBClassifier(n_estimators=5, n_jobs=1).fit(X, y), {}),
        (mlflow.lightgbm, light.booster_, {}),
        (mlflow.lightgbm, light, {"serialization_format": "pickle"}),
        (mlflow.catboost, cat.fit(X, y), {}),
    ]
    for number, (flavour, model, settings) in enumerate(cases):
        flavour.save_model(model, folder := f"model{number}", pip_requirements=[], **settings)
        if is_pickle := "pickle" in settings.get("serialization_format", ""):
            with pytest.raises(tc.ModelError, match="--allow-pickle"):
                load_decision(folder, X, 1)
        assert_decides_as(model, folder, allow_pickle=is_pickle)
    assert_decides_as(cases[2][1], mlflow.pyfunc.load_model("model2"))


def test_a_folder_needs_no_mlflow_and_serves_the_commands(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "mlflow", None)
    monkeypatch.chdir(tmp_path)
    assert_decides_as(TREE, folder_of(tmp_path) / "MLmodel")
    X[:60].to_csv("people.csv", index=False)
    assert run(["init", "people.csv", "--model", "model", "--out", "actions.toml"]) == 0
    setup = ["model", "people.csv", "--actions", "actions.toml", "--reference", "people.csv"]
    assert run(["explain", *setup, "--desired", "1", "--out", "plans.csv"]) == 0
    assert "accepted" in Path("plans.csv").read_text()
    assert run(["init", "people.csv", "--model", "model", "--out", "model/MLmodel", "--force"]) != 0
    assert "one of the inputs" in capsys.readouterr().err


def test_a_run_resumes_only_with_the_same_model_in_the_folder(tmp_path):
    folder = folder_of(tmp_path)
    before = _setting(folder)
    assert before == _setting(folder) == _setting(folder / "MLmodel")
    skops.io.dump(DecisionTreeClassifier(max_depth=1).fit(X, y), folder / "model.skops")
    assert _setting(folder) != before


def test_the_folder_cannot_vouch_for_its_own_file(tmp_path):
    folder = folder_of(tmp_path, "model.skops\n    serialization_format: skops")
    (folder / "model.skops").write_bytes(pickle.dumps(TREE))
    with pytest.raises(tc.ModelError, match="--allow-pickle"):
        load_decision(folder, X, 1)


def test_no_path_leads_out_of_the_folder(tmp_path):
    skops.io.dump(TREE, outside := tmp_path / "outside.skops")
    (folder_of(tmp_path) / "link.skops").symlink_to(outside)
    for name in ("../outside.skops", outside, "link.skops"):
        with pytest.raises(tc.ModelError, match="leads out of"):
            load_decision(folder_of(tmp_path, name), X, 1)


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ("flavors: [", "YAML is broken at line 1"),
        ("[" * 600, "YAML is broken"),
        ("", "lists no flavors"),
        ("flavors: {python_function: {loader_module: mine}}", "none of the flavours"),
        ("flavors: {xgboost: {data: [a]}}", "does not name"),
        ("flavors: {xgboost: {data: .}}", "lacks its file"),
    ],
    ids=range(6),
)
def test_a_faulty_manifest_is_named(tmp_path, manifest, message):
    with pytest.raises(tc.ModelError, match=message):
        load_decision(folder_of(tmp_path, manifest=manifest), X, 1)


def test_other_folders_and_addresses_are_refused(tmp_path):
    for given, message in ((tmp_path, "no MLmodel file"), ("models:/loans/1", "fetches nothing")):
        with pytest.raises(tc.ModelError, match=message):
            load_decision(given, X, 1)
