"""Quick uses of the commands, which also run at the lowest releases of our dependencies."""

import pandas as pd
import pytest
import skops.io
from sklearn.tree import DecisionTreeClassifier

from treecourse.cli.app import COMMANDS


@pytest.mark.parametrize("command", [name for name in COMMANDS if name != "demo"])
def test_a_missing_argument_is_named(command, treecourse):
    result = treecourse(command)
    assert result.status == 2 and "Missing argument" in result.err


@pytest.mark.parametrize("command", COMMANDS)
def test_help(command, treecourse):
    result = treecourse(command, "--help")
    assert result.status == 0 and f"Usage: treecourse {command}" in result.out


def test_a_skops_model_from_its_plan_to_the_verified_case(treecourse, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = pd.DataFrame({"pay": [1, 2, 3, 4], "debt": 0})
    X.to_csv("people.csv", index=False)
    skops.io.dump(DecisionTreeClassifier().fit(X, [0, 0, 1, 1]), "model.skops")
    (tmp_path / "actions.toml").write_text('default = "any"\n')
    inputs = ["--actions", "actions.toml", "--reference", "people.csv", "--desired", 1]
    outputs = ["--out", "plans.csv", "--save-cases", "cases"]
    assert treecourse("explain", "model.skops", "people.csv", *inputs, *outputs).status == 0
    assert pd.read_csv("plans.csv").new_pay[:2].tolist() == [3, 3]
    cases = list((tmp_path / "cases").glob("*.json"))
    assert len(cases) == 2 and treecourse("verify", *cases).status == 0
