import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

from tests.models.support import binary, encoded
from treecourse import ModelError
from treecourse.columns import Column
from treecourse.models.importers.native import Refinement, VotingForest, save_voting_forest
from treecourse.models.loading import load_decision
from treecourse.trees import make_trees

SAMPLE = Path(__file__).parents[1] / "samples" / "model-v1.json"
ROWS = pd.DataFrame({"income": [10, 10, 30, 30, np.nan], "job": ["b", "a", "b", "pilot", "c"]})
SHARES = [0.5, 0.0, 1.0, 0.5, 0.0]


def two_stumps(tie_class=0):
    """One votes "good" above an income of 20, the other for job "b"."""
    trees = make_trees(
        start=[0, 3, 6],
        column=[0, -1, -1, 1, -1, -1],
        left=[1, 0, 0, 4, 0, 0],
        right=[2, 0, 0, 5, 0, 0],
        missing_left=[True, False, False, True, False, False],
        cut_start=[0, 1, 1, 1, 3, 3, 3],
        cuts=[20, 0.5, 1.5],
    )
    columns = (Column("income"), Column("job", ("a", "b", "c"), allows_missing=False))
    return VotingForest(columns, ("bad", "good"), trees, np.array([0, 0, 1, 0, 0, 1]), tie_class)


@pytest.mark.parametrize("tie_class", [0, 1])
def test_votes_and_ties(tmp_path, tie_class):
    forest = two_stumps(tie_class)
    save_voting_forest(forest, tmp_path / "model.json")
    wins = np.array(SHARES) >= 0.5 if tie_class else np.array(SHARES) > 0.5
    for given in (forest, tmp_path / "model.json"):
        good, bad = (load_decision(given, ROWS, label) for label in ("good", "bad"))
        rows = encoded(good, ROWS)
        assert good.columns == forest.columns
        assert good.probability(rows).tolist() == SHARES
        assert (good.accepts(rows) == wins).all() and (bad.accepts(rows) == ~wins).all()
    assert good.forests[0].least_passing == pytest.approx(0.5 if tie_class else 1.0)


def test_the_sample_of_version_1_opens():
    decision = load_decision(SAMPLE, ROWS, "good")
    assert decision.probability(encoded(decision, ROWS)).tolist() == SHARES
    assert decision.fingerprint == load_decision(two_stumps(), ROWS, "good").fingerprint


def test_the_sample_of_version_2_has_refined_scores(tmp_path):
    sample, forest = SAMPLE.with_name("model-v2.json"), two_stumps()
    refined = Refinement(forest.trees, np.array([0, 0.3, 0.8, 0, 0.4, 0.6]))
    save_voting_forest(replace(forest, refined=refined), tmp_path / "model.json")
    assert (tmp_path / "model.json").read_text() == sample.read_text()
    decision = load_decision(sample, ROWS, "good")
    # The fourth row's mean share is 0.6, but its tied vote is lost.
    wanted = [0.45, 0.35, 0.7, 0.4986, 0.35]
    assert decision.probability(encoded(decision, ROWS)) == pytest.approx(wanted)
    assert decision.description == "treecourse, 2 trees, refined scores"


@pytest.mark.parametrize(
    "damage", [{"share": [0.5] * 5}, {"share": [2] * 6}, {"share": None}, {"left": [9] * 6}]
)
def test_damaged_refined_scores_are_refused(tmp_path, damage):
    document = json.loads(SAMPLE.with_name("model-v2.json").read_text())
    document["refined"] |= damage
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(ModelError, match="damaged"):
        load_decision(tmp_path / "model.json", ROWS, "good")


def test_a_single_tree_with_probabilities():
    trees = make_trees([0, 3], [0, -1, -1], [1, 0, 0], [2, 0, 0], [True] * 3, [0, 1, 1, 1], [20])
    forest = replace(
        two_stumps(), trees=trees, vote=np.array([0, 0, 1]), share=np.array([0, 0.2, 0.7])
    )
    decision = load_decision(forest, ROWS, "good", 0.7)
    assert decision.accepts(encoded(decision, ROWS)).tolist() == [False, False, True, True, False]
    with pytest.raises(ModelError, match="do not match its votes"):
        load_decision(replace(forest, vote=np.array([0, 1, 1])), ROWS, "good")


def test_the_hook_makes_its_owner_live_or_stands_aside():
    class Own:
        classes_ = np.array(["bad", "good"])

        def __treecourse_model__(self):
            return two_stumps()

        def predict(self, frame):
            return np.where((frame.income > 20) & (frame.job == "b"), "good", "bad")

    class Around:
        def __treecourse_model__(self):
            return tree

    assert load_decision(Own(), ROWS, "good").live_accepts(ROWS).tolist() == [0, 0, 1, 0, 0]
    X, y = binary()
    tree = DecisionTreeClassifier(max_depth=2).fit(X, y)
    assert load_decision(Around(), X, 1).fingerprint == load_decision(tree, X, 1).fingerprint


def test_a_newer_version_is_refused(tmp_path):
    (tmp_path / "model.json").write_text(
        json.dumps(json.loads(SAMPLE.read_text()) | {"version": 3})
    )
    with pytest.raises(ModelError, match="Upgrade"):
        load_decision(tmp_path / "model.json", ROWS, "good")
