import json
import sys

import pandas as pd
import pytest

from treecourse.cli.app import run

ACTIONS = 'default = "fixed"\n[features]\ncard_use = "decrease"\n'
TRAIN = "train train.csv --target defaulted --id id --actions few.toml --trees 15 -j 1 "


@pytest.fixture(autouse=True)
def table(demo_folder):
    table = pd.read_csv("train.csv")[:1200]
    table["defaulted"] = table.defaulted.map({0: "repaid", 1: "defaulted"})
    table.loc[:9, "region"] = [f"rare {place}" for place in range(10)]  # some only held out
    table.to_csv("train.csv", index=False)
    table[10:40].to_csv("applicants.csv", index=False)
    (demo_folder / "few.toml").write_text(ACTIONS)


@pytest.mark.parametrize(("kind", "suffix"), [("xgboost", "json"), ("lightgbm", "txt")])
def test_the_saved_file_is_explained_with_the_printed_flags(kind, suffix, capsys):
    assert run(f"{TRAIN} --kind {kind} --desired repaid --threshold 0.7".split()) == 0
    printed = capsys.readouterr().out
    for part in ("Recalibration", "At equal acceptance", "Now rejected", "card_use  lower never"):
        assert part in printed
    flags = printed.rpartition("Explain it with ")[2].strip().removesuffix(".")
    assert flags == "--desired 1 --threshold 0.7"
    files = f"recourse-model.{suffix} applicants.csv --actions few.toml --reference train.csv"
    assert run(f"explain {files} {flags} --out plans.csv".split()) == 0
    assert {"accepted", "optimal"} <= set(pd.read_csv("plans.csv").status)


def test_settings_reach_the_library_and_the_sweep_is_drawn(demo_folder):
    options = "--param max_leaves=2 --param grow_policy=lossguide --sweep 0,0.3 --plot a.png"
    assert run(f"{TRAIN} --kind xgboost --desired repaid --no-monotone {options}".split()) == 0
    saved = json.loads((demo_folder / "recourse-model.json").read_text())
    trees = saved["learner"]["gradient_booster"]["model"]["trees"]
    assert [len(tree["left_children"]) for tree in trees] == [3] * 15
    assert (demo_folder / "a.png").stat().st_size > 10_000


def test_a_missing_library_is_named(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    assert run(f"{TRAIN} --kind lightgbm".split()) == 2
    assert "pip install lightgbm" in capsys.readouterr().err


def test_a_missed_goal_fails(capsys):
    assert run(f"{TRAIN} --kind lightgbm --desired repaid --max-risk 0.01".split()) == 1
    assert "NOT met" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--kind forest --param eta=1", "--param does not go with"),
        ("--kind forest --threshold 0.7", "--threshold does not go with"),
        ("--kind xgboost --split-ties", "--split-ties does not go with"),
        ("--kind xgboost --param eta", "NAME=VALUE"),
        ("--kind xgboost --param subsample=7", "XGBoost could not fit"),
        ("--kind lightgbm --param num_leafs=4", "Did you mean 'num_lea"),
    ],
)
def test_bad_options_are_named(options, message, demo_folder, capsys):
    assert run(f"{TRAIN} --desired repaid {options}".split()) == 2
    assert message in capsys.readouterr().err
    assert not list(demo_folder.glob("recourse-model.*"))


def test_a_missing_code_is_saved_and_printed(demo_folder, capsys):
    options = "--kind xgboost --desired repaid --recourse-weight 0 --param missing=-1"
    assert run(f"{TRAIN} {options}".split()) == 0
    assert "Explain it with --desired 1 --missing -1.0." in capsys.readouterr().out
    saved = json.loads((demo_folder / "recourse-model.json").read_text())
    assert json.loads(saved["learner"]["attributes"]["scikit_learn"])["missing"] == -1
