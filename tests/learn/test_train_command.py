import json
from types import SimpleNamespace

import pandas as pd
import pytest

import treecourse as tc
from treecourse.cli.app import run


@pytest.fixture
def train(demo_folder, capsys):
    pd.read_csv("train.csv")[:800].to_csv("train.csv", index=False)
    (demo_folder / "few.toml").write_text('default = "fixed"\n[features]\ncard_use = "decrease"\n')

    def call(options):
        common = "train train.csv --target defaulted --actions few.toml"
        status = run([*common.split(), *options.split()])
        return SimpleNamespace(status=status, **capsys.readouterr()._asdict())

    return call


def test_it_prints_held_out_figures_and_saves_a_model(train, demo_folder):
    done = train("--trees 9 --drop region,AGE --out forest.json")
    assert done.status == 0
    for figure in ("Accuracy", "AUC", "Accepted", "Rejected people with recourse", "Risk at most"):
        assert figure in done.out
    assert "'id' looks like an id" in done.err
    assert "class 0 is taken to mean accepted" in done.err
    saved = json.loads((demo_folder / "forest.json").read_text())
    assert not {"id", "region", "age", "defaulted"} & {one["name"] for one in saved["columns"]}
    past, new = pd.read_csv("train.csv"), pd.read_csv("applicants.csv")
    found = tc.evaluate("forest.json", new, reference=past, actions="few.toml", desired=0)
    assert found.with_recourse > 0
    assert train("--trees 9 --drop region,AGE --out forest.json -j 1").out == done.out


def test_a_tree_with_rules_a_bound_and_a_sweep(train, demo_folder):
    done = train("--kind tree --max-risk 0.02 --id id --desired 0 --rules --sweep 0,1 --plot a.png")
    assert (done.status, done.err) == (0, "")
    assert all(part in done.out for part in ("PAC bound", ": accept", "Rejected with recourse"))
    assert (demo_folder / "a.png").stat().st_size > 10_000


def test_refined_scores_and_steady_recourse(train, demo_folder):
    done = train("--trees 5 --id id --scores refined --steady --sweep 0,1 --plot a.png")
    assert done.status == 0
    assert "With a steady plan" in done.out and "A steady one" in done.out
    assert json.loads((demo_folder / "recourse-model.json").read_text())["refined"]
    done = train("--kind xgboost --trees 5 --id id --steady-within 0.1")
    assert done.status == 0 and "With a steady plan (0.1)" in done.out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--target default", "Did you mean 'defaulted'"),
        ("--target region", "4 classes"),
        ("--drop regoin", "Did you mean 'region'"),
        ("--desired yes", "the classes are 0, 1"),
        ("--max-risk 0.1", "does not go with --kind forest"),
        ("--rules", "--kind tree"),
        ("--kind xgboost --scores refined", "--scores does not go with"),
        ("--steady-within 5", "at most 1"),
        ("--sweep 0,x", "--sweep"),
        ("--plot a.txt", ".png"),
        ("--hold-out 25", "--hold-out"),
        ("--out train.csv", "one of the inputs"),
        ("--out nowhere/model.json", "no such folder"),
    ],
)
def test_bad_input_is_named_and_nothing_is_saved(train, demo_folder, options, message):
    done = train(options)
    assert done.status == 2
    assert message in done.err
    assert not (demo_folder / "recourse-model.json").exists()


def test_explain_reads_the_saved_model(train):
    assert train("--trees 9").status == 0
    explain = "explain recourse-model.json applicants.csv --actions few.toml --reference train.csv"
    assert run([*explain.split(), "--desired", "0", "--out", "plans.csv"]) == 0
    assert {"accepted", "optimal"} <= set(pd.read_csv("plans.csv").status)


def test_spellings_of_a_label_are_one_level(train):
    clean = train("--kind tree --rules").out
    table = pd.read_csv("train.csv")
    table.loc[::5, "savings"] = table.savings[::5].str.upper().str.replace(" ", "\u00a0")
    table.to_csv("train.csv", index=False)
    assert train("--kind tree --rules").out == clean
