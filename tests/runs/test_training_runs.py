import pytest

import treecourse as tc
from tests.audit.world import ACTIONS, FEATURES, accepts, people
from treecourse.learn.sweep import splits
from treecourse.runs.training_runs import (
    fit_and_compare,
    new_estimator,
    read_training_table,
    set_if_known,
)


def test_from_a_file_to_a_tree_beside_a_plain_one(tmp_path):
    past = people().assign(bad=(~accepts(people())).astype(int), id=range(600))
    past.to_csv(tmp_path / "past.csv", index=False)
    with pytest.warns(tc.TreecourseWarning, match="'id' looks like an id"):
        X, labels = read_training_table(tmp_path / "past.csv", "bad", "0", dropped=["side", "age"])
    assert X.columns.tolist() == FEATURES and labels.tolist() == past.bad.tolist()

    estimator = new_estimator("tree", 0, 1, actions=ACTIONS, desired=0, recourse_weight=0.5)
    assert not set_if_known(estimator, "n_estimators", 5)
    model, figures = fit_and_compare(estimator, X, labels, splits(X, labels, 0.25)[0])
    assert model.recourse_weight == 0.5
    assert figures.splitlines()[0].split()[-4:] == ["This", "model", "Weight", "0"]


def test_a_forests_names_reach_a_booster():
    pytest.importorskip("lightgbm")
    estimator = new_estimator("lightgbm", 0, 1, actions=ACTIONS, desired=0)
    assert set_if_known(estimator, "min_samples_leaf", 7)
    assert estimator.booster.min_child_samples == 7
