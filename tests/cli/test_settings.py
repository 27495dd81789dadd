import shutil
import tomllib
from pathlib import Path

import joblib
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

SAMPLE = Path(__file__).parents[1] / "samples" / "treecourse-1.toml"
FLAGS = ["--actions", "actions.toml", "--reference", "train.csv", "--desired", "0"]


@pytest.fixture
def folder(demo_folder):
    add("")
    pd.read_csv("applicants.csv").head(1).to_csv("one.csv", index=False)
    return demo_folder


def add(line):
    text = SAMPLE.read_text().replace("version = 1", 'policy = "policy.toml"')
    Path("treecourse.toml").write_text(f"{line}\n{text}")


def test_the_file_completes_a_line_and_flags_win(folder, treecourse):
    typed = treecourse("explain", "model.json", "one.csv", *FLAGS, "--policy", "policy.toml")
    assert typed.err.count("Note") == 0 and "points" in typed.out
    short = treecourse("explain", "one.csv")
    assert (short.status, short.out) == (0, typed.out)
    assert "Using policy, model, actions, reference, desired from treecourse.toml" in short.err
    assert treecourse("explain", "model.json", "--", "one.csv").out == typed.out
    other = treecourse("explain", "--desired", "1", "one.csv")
    assert typed.out.count("Accepted") == other.out.count("Rejected") == 1
    assert "desired" not in other.err


def test_a_complete_line_is_under_the_files_policy_unless_it_declines(folder, treecourse):
    line = "explain", "model.json", "one.csv", *FLAGS
    beside, bare = treecourse(*line), treecourse(*line, "--no-settings")
    assert "points" in beside.out and "Using policy from treecourse.toml" in beside.err
    assert "points" not in bare.out and "treecourse.toml" not in bare.err
    assert "not both" in treecourse(*line, "--no-settings", "--settings", "treecourse.toml").err
    Path("treecourse.toml").write_text("not toml")
    assert treecourse(*line).status == 2
    assert treecourse("explain", "--help").status == 0
    shutil.copy(SAMPLE, "treecourse.toml")  # whose policy is for `serve` alone
    assert treecourse(*line).out == bare.out
    Path("treecourse.toml").unlink()
    assert "Missing" in treecourse("explain", "one.csv").err


def test_paths_are_relative_to_the_file(folder, treecourse, monkeypatch):
    (folder / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    done = treecourse("judge", "../one.csv", "../one.csv", "--settings", "../treecourse.toml")
    assert done.status == 0, done.err
    assert "absent.toml" in treecourse("explain", "../one.csv", "--settings", "absent.toml").err


def test_what_describes_the_files_model_is_not_laid_on_another(folder, treecourse):
    add("rounds = 5")
    shutil.copy("model.json", "other.json")
    Path("link.json").symlink_to("model.json")
    assert "Using rounds, policy" in treecourse("explain", "link.json", "one.csv").err
    other = treecourse("explain", "other.json", "one.csv")
    assert "Not using rounds, policy from treecourse.toml, which is for another" in other.err
    assert other.out == treecourse("explain", "other.json", "one.csv", *FLAGS, "--no-settings").out
    named = treecourse("explain", "other.json", "one.csv", "--settings", "treecourse.toml")
    assert "Not using rounds from" in named.err and "points" in named.out


def test_verify_reads_it_only_when_asked(folder, treecourse):
    pd.read_csv("applicants.csv")[1:2].to_csv("one.csv", index=False)
    assert treecourse("explain", "one.csv", "--save-cases", "cases").status == 0
    assert treecourse("verify", "cases").err == ""
    asked = treecourse("verify", "cases", "--settings", "treecourse.toml")
    assert asked.status == 0 and "Using policy, model from" in asked.err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("treshold = 0.5", "unknown key 'treshold'. Did you mean 'threshold'?"),
        ("port = 1", "It goes under [serve]."),
        ("version = 2", "version 2 is not one that this release reads"),
        ("threshold = 'high'", "threshold should be a number, not 'high'"),
        ("replicas = [1]", "replicas should be a path in quotes, or a list"),
        ('steps = "a\\u0000"', "steps should be a path"),
        ("allow_pickle = true", "only for the command line"),
        ("allow-pickle = true", "only for the command line"),
        ("host = 'example.org'", "only for the command line"),
        ("model = 'twice'", "not valid TOML"),
    ],
)
def test_a_bad_file_is_named_with_its_key(folder, treecourse, line, message):
    add(line)
    done = treecourse("explain", "one.csv")
    assert done.status == 2 and message in done.err and "treecourse.toml" in done.err


def test_a_value_cannot_pass_for_a_flag(folder, treecourse):
    Path("treecourse.toml").write_text(SAMPLE.read_text().replace("model.json", "--allow-pickle"))
    done = treecourse("explain", "one.csv")
    assert done.status == 2 and "Error: " in done.err and "Missing" not in done.err


def test_init_writes_one_that_never_unpickles(demo_folder, treecourse):
    train = pd.read_csv("train.csv")
    model = DecisionTreeClassifier(max_depth=2).fit(train[["income", "cards"]], train.iloc[:, -1])
    joblib.dump(model, "tree.joblib")
    Path("own").mkdir()
    line = "init", "train.csv", "--model", "tree.joblib", "--allow-pickle", "-o", "own/a.toml"
    assert treecourse(*line, "--decimal", ".").status == 0
    written = Path("own/treecourse.toml").read_text()
    files = {"model": "../tree.joblib", "actions": "a.toml", "reference": "../train.csv"}
    assert tomllib.loads(written) == {"version": 1, "decimal": "."} | files
    ask = "what-if", "applicants.csv", "--applicant", "1", "--settings", "own/treecourse.toml"
    assert "--allow-pickle" in treecourse(*ask, "--desired", "0").err
    assert treecourse(*ask, "--desired", "0", "--allow-pickle").status == 0
    assert "left as it is" in treecourse(*line, "--force").err
    assert Path("own/treecourse.toml").read_text() == written
