import warnings

import numpy as np
import pandas as pd
import pytest

from treecourse.actions.binding import bind
from treecourse.actions.file import Actions
from treecourse.actions.programs import run
from treecourse.columns import Column
from treecourse.demo.files import SEED, write_demo_files
from treecourse.demo.model import FEATURES, LEVELS, boost


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write_demo_files(folder := tmp_path_factory.mktemp("demo"))
    return folder


def test_every_past_loan_keeps_the_action_files_rules(folder):
    train = pd.read_csv(folder / "train.csv")
    columns = [Column(name, LEVELS.get(name)) for name in FEATURES]
    with warnings.catch_warnings(action="error"):
        space = bind(Actions.load(folder / "actions.toml"), columns, train)
    assert space.waiting and space.derived and len(space.requirements) == 2
    assert not any(run(rule.breach, space.reference).any() for rule in space.requirements)
    assert list(pd.read_csv(folder / "applicants.csv")) == list(train.drop(columns="defaulted"))


def test_xgboost_loads_the_model_and_agrees_with_the_trees_it_came_from(folder):
    xgboost = pytest.importorskip("xgboost", minversion="3.1")
    train = pd.read_csv(folder / "train.csv", dtype=dict.fromkeys(LEVELS, "category"))
    model = xgboost.XGBClassifier(enable_categorical=True)
    model.load_model(folder / "model.json")
    risk = model.predict_proba(train[list(FEATURES)])[:, 1]
    _, margin = boost(pd.read_csv(folder / "train.csv"), SEED)
    np.testing.assert_allclose(risk, 1 / (1 + np.exp(-margin)), atol=1e-4)
    assert 0.15 < (risk > 0.5).mean() < 0.35
