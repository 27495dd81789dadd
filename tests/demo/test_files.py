import hashlib
import warnings

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import treecourse as tc
from treecourse.actions.binding import bind
from treecourse.actions.file import Actions
from treecourse.actions.programs import run
from treecourse.columns import Column
from treecourse.demo.book import HOUSING, SAVINGS
from treecourse.demo.files import write_demo_files

LEVELS = {"savings": SAVINGS, "housing": HOUSING}
NOT_FEATURES = ["id", "region", "age", "defaulted"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write_demo_files(folder := tmp_path_factory.mktemp("demo"))
    return folder


def test_every_past_loan_keeps_the_action_files_rules(folder):
    train = pd.read_csv(folder / "train.csv")
    columns = [Column(name, LEVELS.get(name)) for name in train.drop(columns=NOT_FEATURES)]
    with warnings.catch_warnings(action="error"):
        space = bind(Actions.load(folder / "actions.toml"), columns, train)
    assert space.waiting and space.derived and len(space.requirements) == 2
    assert not any(run(rule.breach, space.reference).any() for rule in space.requirements)
    assert list(pd.read_csv(folder / "applicants.csv")) == list(train.drop(columns="defaulted"))


def test_the_book_is_the_one_that_the_shipped_model_was_trained_on(folder):
    """NumPy may change its random streams. Then run scripts/train_demo_model.py again."""
    digest = hashlib.sha256((folder / "train.csv").read_bytes()).hexdigest()
    assert digest == "a694e147fe792568a542f9cb4324afe64e0164ea45ab8d965cd0999dc707217f"


def test_xgboost_loads_the_model_which_fits_the_book_and_decides_as_we_do(folder):
    xgboost = pytest.importorskip("xgboost", minversion="3.1")
    train = pd.read_csv(folder / "train.csv", dtype=dict.fromkeys(LEVELS, "category"))
    model = xgboost.XGBClassifier(enable_categorical=True)
    model.load_model(folder / "model.json")
    risk = model.predict_proba(train.drop(columns=NOT_FEATURES))[:, 1]
    assert roc_auc_score(train.defaulted, risk) > 0.85
    assert 0.15 < (risk > 0.5).mean() < 0.35
    explainer = tc.Explainer(folder / "model.json", folder / "actions.toml", train, 0)
    assert list(explainer.accepts(train)) == list(risk <= 0.5)
