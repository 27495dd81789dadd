"""Model files: damaged ones, pickles, skops, and what loading one imports."""

import copy
import json
import os
import pickle
import subprocess
import sys
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path
from random import Random

import catboost
import joblib
import lightgbm as lgb
import numpy as np
import pytest
import skops.io
import xgboost as xgb
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import treecourse
from tests.models.support import binary
from tests.models.test_native import SAMPLE
from treecourse import ModelError, ModelOptions, TreecourseError
from treecourse.models.importers import size_limits as limits
from treecourse.models.loading import load_decision
from treecourse.tables.schema import Schema
from treecourse.trees import LEAF

X, Y = binary(n=200, categories="category")
PICKLES = ModelOptions(allow_pickle=True)
NAMES = ["xgboost.json", "xgboost.ubj", "lightgbm.txt", "catboost.json", "nested.json", "own.json"]
ODD_NUMBERS = [-1, -2, 0, 1, 2, 7, 2**31, 2**70, 0.5, 1e39, np.nan, np.inf]
ODD_VALUES = [*ODD_NUMBERS, None, True, "", "x", "-1", "99999999999", [], [[]], [1], {}]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    model = xgb.XGBClassifier(n_estimators=2, max_depth=2, enable_categorical=True).fit(X, Y)
    model.save_model(folder / "xgboost.json")
    model.save_model(folder / "xgboost.ubj")
    model = lgb.LGBMClassifier(n_estimators=2, num_leaves=4, min_data_per_group=5, verbose=-1)
    model.fit(X, Y).booster_.save_model(folder / "lightgbm.txt")
    for name, policy in (("catboost", "SymmetricTree"), ("nested", "Depthwise")):
        model = catboost.CatBoostClassifier(
            3, depth=3, grow_policy=policy, max_ctr_complexity=1, one_hot_max_size=4, border_count=4
        )
        model.set_params(allow_writing_files=False, verbose=False, thread_count=1)
        model.fit(X, Y, cat_features=["job", "region"])
        model.save_model(str(folder / f"{name}.json"), format="json")
    (folder / "own.json").write_text(SAMPLE.read_text().replace('"bad","good"', "0,1"))
    return folder


def load_bytes(folder, data):
    (folder / "changed").write_bytes(data)
    return load_decision(folder / "changed", X, 1)


def assert_sound_or_refused(folder, data):
    with warnings.catch_warnings(), suppress(TreecourseError):
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", treecourse.TreecourseWarning)
        decision = load_bytes(folder, data)
        for forest in decision.forests:
            assert_sound(forest, len(decision.columns))
        rows = Schema(decision.columns).encode(X[:20]).values
        assert np.isfinite(decision.probability(rows)).all()
        assert len(decision.fingerprint) == 64


def assert_sound(forest, width):
    trees = forest.trees
    splits = np.flatnonzero(trees.column != LEAF)
    end = np.repeat(trees.start[1:], np.diff(trees.start))[splits]
    children = np.array([trees.left[splits], trees.right[splits]])
    assert ((children > splits) & (children < end)).all()
    assert sorted([*children.ravel(), *trees.start[:-1]]) == list(range(len(trees.column)))
    assert ((trees.column >= LEAF) & (trees.column < width)).all()
    assert np.isfinite([*trees.cuts, *forest.value, forest.bias, forest.slack]).all()
    assert not np.isnan(forest.cutoff)


@pytest.mark.parametrize("name", NAMES)
def test_a_truncated_file_is_refused_or_has_lost_nothing(folder, name):
    data = (folder / name).read_bytes()

    def scores(size):
        decision = load_bytes(folder, data[:size])
        return decision.probability(Schema(decision.columns).encode(X).values).tolist()

    whole = scores(len(data))
    for size in [*range(0, len(data), len(data) // 60), len(data) - 5]:
        with suppress(ModelError):
            assert scores(size) == whole, size


@pytest.mark.parametrize("name", NAMES[:3])
@settings(max_examples=40)
@given(data=st.data())
def test_changed_bytes(folder, name, data):
    content = bytearray((folder / name).read_bytes())
    end = content.find(b"\nparameters:") % len(content)
    place = Random(data.draw(st.integers())).randrange(end)
    patches = st.binary(max_size=2) | st.sampled_from([b"-", b"9", b"nan", b"99999999999", b"\n"])
    content[place : place + data.draw(st.integers(0, 2))] = data.draw(patches)
    assert_sound_or_refused(folder, content)


def entries(node):
    """Every (container, key) of a document, without CatBoost's many training settings."""
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list) and key not in ("params", "training"):
            yield from entries(node[key])


@pytest.mark.parametrize("name", [name for name in NAMES if name.endswith(".json")])
@settings(max_examples=40)
@given(seed=st.integers(), value=st.sampled_from([..., *ODD_VALUES]))
def test_changed_entries(folder, name, seed, value):
    document = json.loads((folder / name).read_text())
    container, key = Random(seed).choice(list(entries(document)))
    if value is ...:
        del container[key]
    else:
        container[key] = copy.deepcopy(value)
    assert_sound_or_refused(folder, json.dumps(document).encode())


@pytest.mark.parametrize(
    ("key", "place", "value", "message"),
    [
        ("left_children", 0, 99, "tree 1 has a child out of range"),
        ("left_children", 1, 0, "tree 1 has a cycle"),
        ("right_children", 0, 1, "shared node"),
        ("split_indices", 0, 6, "feature that the model does not have"),
        ("split_conditions", -1, float("nan"), "tree 1 has a leaf that is NaN"),
        ("left_children", 0, 1.5, "holds something else"),
    ],
)
def test_an_inconsistent_tree_is_named(folder, key, place, value, message):
    document = json.loads((folder / "xgboost.json").read_text())
    document["learner"]["gradient_booster"]["model"]["trees"][1][key][place] = value
    with pytest.raises(ModelError, match=f"changed is damaged.*{message}"):
        load_bytes(folder, json.dumps(document).encode())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"income,age\n1,2\n", "not a model file"),
        (b'{"a": 1}', "not a model file"),
        (b'{"a":' * 100_000, "nested too deeply"),
        (b"{i\x01a" + b"[" * 1000, "nested more than"),
        (b"{i\x01a[$d#L\x7f" + b"\xff" * 7, "ends too early"),
        (b"version https://git-lfs.github.com/spec/v1\n", "LFS pointer"),
        (b"binf\0\0\0?", "retired binary"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_are_not_models(folder, content, message):
    with pytest.raises(ModelError, match=message):
        load_bytes(folder, content)


def test_paths_that_are_not_files(folder):
    for path, message in ((folder / "absent", "no such file"), (folder, "folder"), ("a\0", "path")):
        with pytest.raises(ModelError, match=message):
            load_decision(path, X, 1)


@pytest.mark.parametrize("limit", ["FILE_BYTES", "TREES", "NODES", "DEPTH", "FEATURES", "LEVELS"])
def test_limits(folder, monkeypatch, limit):
    monkeypatch.setattr(limits, f"MAX_{limit}", 1)
    with pytest.raises(ModelError, match="limit"):
        load_decision(folder / "xgboost.json", X, 1)


def test_files_load_without_the_libraries(folder):
    code = f"""
import sys, pandas
sys.modules.update(dict.fromkeys(["xgboost", "lightgbm", "catboost", "sklearn", "scipy"]))
from treecourse.models.loading import load_decision
reference = pandas.DataFrame({X[:60].to_dict("list")})
for name in {NAMES}:
    load_decision(name, reference, 1)
"""
    environment = os.environ | {"PYTHONPATH": str(Path(treecourse.__file__).parents[1])}
    subprocess.run([sys.executable, "-c", code], cwd=folder, env=environment, check=True)


def pipeline(model, *steps):
    columns = make_column_transformer((OneHotEncoder(), ["job"]), remainder=SimpleImputer())
    return make_pipeline(columns, StandardScaler(), *steps, model).fit(X, Y)


class LeavesAMark:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_pickle_is_not_run_without_the_flag(tmp_path):
    path = tmp_path / "model.json"
    for protocol in (0, 2, 5):
        path.write_bytes(pickle.dumps(LeavesAMark(tmp_path / "mark"), protocol))
        with pytest.raises(ModelError, match="--allow-pickle"):
            load_decision(path, X, 1)
    assert not (tmp_path / "mark").exists()


@pytest.mark.parametrize("compress", [0, 3, ("gzip", 3), ("xz", 3)], ids=str)
def test_pickles_load_with_the_flag(tmp_path, compress):
    model, path = pipeline(RandomForestClassifier(2, max_depth=2)), tmp_path / "model"
    joblib.dump(model, path, compress)
    decision = load_decision(path, X, 1, options=PICKLES)
    assert decision.is_live and decision.fingerprint == load_decision(model, X, 1).fingerprint
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(ModelError, match="damaged"):
        load_decision(path, X, 1, options=PICKLES)


@pytest.mark.parametrize(
    "model",
    [
        xgb.XGBClassifier(n_estimators=2),
        lgb.LGBMClassifier(n_estimators=2, verbose=-1),
        catboost.CatBoostClassifier(2, verbose=False, allow_writing_files=False),
        HistGradientBoostingClassifier(max_iter=2),
        TunedThresholdClassifierCV(
            CalibratedClassifierCV(RandomForestClassifier(2), cv=2, ensemble=False),
            cv=2,
            thresholds=3,
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_skops_files_need_no_flag(tmp_path, model):
    model = pipeline(model)
    skops.io.dump(model, tmp_path / "model.skops")
    expected = load_decision(model, X, 1).fingerprint
    assert load_decision(tmp_path / "model.skops", X, 1).fingerprint == expected


def test_skops_files_with_other_code_and_other_archives_are_refused(tmp_path):
    skops.io.dump(FunctionTransformer(binary), tmp_path / "model.skops")
    with pytest.raises(ModelError, match=r"could run code.*support\.binary"):
        load_decision(tmp_path / "model.skops", X, 1)
    with zipfile.ZipFile(tmp_path / "book.xlsx", "w") as archive:
        archive.writestr("sheet", "")
    with pytest.raises(ModelError, match="not a model file"):
        load_decision(tmp_path / "book.xlsx", X, 1)
