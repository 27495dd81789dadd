"""From a model's file to its replicas, and to plans and audits that use them."""

import json
from pathlib import Path

import pandas as pd
import pytest
import skops.io
from sklearn.tree import DecisionTreeClassifier

from treecourse.cli.flag_values import run_options
from treecourse.cli.options import Reading, RunFlags, Setup

INPUTS = "model.skops people.csv --actions actions.toml --reference people.csv --desired 1"
RETRAIN = "retrain model.skops people.csv --target good --count 8 --share 0.5"


@pytest.fixture
def run(treecourse, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = pd.DataFrame({"pay": range(30), "debt": 0})
    X.assign(good=(X.pay >= 4).astype(int)).to_csv("people.csv", index=False)
    skops.io.dump(DecisionTreeClassifier().fit(X, (X.pay >= 4).astype(int)), "model.skops")
    Path("actions.toml").write_text('default = "any"\n')
    return lambda line: treecourse(*line.split())


def test_replicas_serve_plans_letters_and_audits(run):
    assert "Wrote 8 replicas" in run(RETRAIN).out
    assert "is not empty" in run(RETRAIN).err
    lasting = f"{INPUTS} --replicas replicas --survival 0.9"
    assert run(f"explain {lasting} --alternatives 2 --out plans.csv --save-cases cases").status == 0
    plans = pd.read_csv("plans.csv")[:4]
    assert (plans.new_pay > 4).all() and (plans.survival >= 0.75).all() and "survival_2" in plans
    verified = run(f"verify cases/{plans.case[0]}")
    assert verified.status == 0 and "survival: this share" in verified.out
    assert "We estimate that nearly all" in run(f"report {lasting} --applicant 1").out
    assert run(f"audit {lasting} --out audit.json").status == 0
    assert json.loads(Path("audit.json").read_text())["settings"]["survival"] == 0.9
    assert "--baseline-replicas" in run(f"audit {lasting} --baseline model.skops").err
    assert "only for --survival" in run(f"audit {INPUTS} --replicas replicas").err
    both = f"explain {lasting} --also-model model.skops"
    assert "once for each of the 2 models" in run(both).err
    assert "Estimated to survive" in run(f"{both} --replicas replicas --no-safe-ranges").out
    assert "treecourse retrain" in run(f"explain {INPUTS} --survival 0.9").err


def test_a_run_resumes_only_with_the_same_files_in_the_folder(tmp_path):
    (tmp_path / "one.json").touch()
    setup = Setup(model=Path("m"), actions=Path("a"), reference="r", desired="0")
    settings = run_options(RunFlags(), setup, Reading(), replicas=[tmp_path]).settings
    assert settings["--replicas"] == [tmp_path / "one.json"]


def test_a_cell_that_cannot_be_read_is_named(run):
    Path("people.csv").write_text(Path("people.csv").read_text().replace("\n7,", "\nseven,"))
    assert "line 9" in run(RETRAIN).err and not Path("replicas").exists()
