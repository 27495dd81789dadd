import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

import treecourse as tc

INPUTS = ["--actions", "actions.toml", "--reference", "train.csv", "--desired", "0"]
QUESTION = ["--group", "region", "--group", "age", "--sample", "5"]


@pytest.fixture
def audit(demo_folder, treecourse):
    return lambda *more, table="applicants.csv": treecourse(
        "audit", "model.json", table, *INPUTS, *more
    )


def demo_explainer(threshold=None):
    return tc.Explainer("model.json", "actions.toml", "train.csv", 0, threshold)


def test_files_in_chunks_give_the_audit_made_in_memory(audit):
    table = pd.read_csv("applicants.csv")
    expected = demo_explainer().audit(table, ["region", "age"], sample=5)
    outputs = ["--out", "a.json", "--out", "a.html", "--rows", "rows.csv", "--id", "id"]
    done = audit(*QUESTION, *outputs, "--chunk-rows", 37)
    assert done.status == 0 and done.out == f"{expected}\n"
    assert tc.Audit.load("a.json")._record == expected._record
    assert expected.finding in Path("a.html").read_text()
    rows = pd.read_csv("rows.csv")
    assert (
        rows.id.equals(table.id) and rows.outcome.tolist() == expected.to_frame().outcome.tolist()
    )
    table.to_parquet("applicants.parquet")
    piped = audit(*QUESTION, "--out", "-", table="applicants.parquet")
    assert piped.out == Path("a.json").read_text()


def test_a_killed_run_resumes_to_the_same_audit(audit, demo_folder):
    whole = audit(*QUESTION, "--out", "-").out
    arguments = ["audit", "model.json", "applicants.csv", *INPUTS, *QUESTION, "--out", "a.json"]
    environment = os.environ | {"PYTHONPATH": str(Path(tc.__file__).parents[1])}
    command = [sys.executable, "-m", "treecourse", *arguments, "--chunk-rows", "1"]
    with subprocess.Popen(command, env=environment) as process:
        while process.poll() is None and len(list(demo_folder.glob("*/rows-*"))) < 30:
            time.sleep(0.01)
        process.kill()
    assert process.returncode != 0 and not Path("a.json").exists()

    refused = audit(*QUESTION, "--out", "a.json", "--bands", "age=40")
    assert refused.status == 2 and "in --bands" in refused.err
    resumed = audit(*QUESTION, "--out", "a.json")
    assert "Resuming after" in resumed.err and Path("a.json").read_text() == whole
    assert not Path("a.json.unfinished").exists()


def test_gates_set_the_exit_status_and_the_outputs_are_still_written(audit):
    quick = ["--decide-only", "--group", "region"]
    assert audit(*quick, "--min-recourse", 0.5, "--max-gap", 0.9).status == 0
    failed = audit(*quick, "--min-recourse", 0.9, "--max-gap", 0.01, "--out", "a.json")
    assert failed.status == 1 and failed.err.count("Failed:") == 2 and Path("a.json").exists()
    assert audit(*quick, "--min-recourse", 0.9, "--gate-on", "ratio").status == 0


def test_unreadable_rows_give_status_3_unless_a_gate_fails(audit):
    with open("applicants.csv", "a") as file:
        file.write("P9,north,30,lots" + ",1" * 30 + "\n")
    done = audit("--decide-only", "--group", "age")
    assert done.status == 3 and "1 row could not be scored" in done.out
    assert audit("--decide-only", "--min-recourse", 1).status == 1


def test_a_baseline(audit):
    done = audit(
        "--baseline", "model.json", "--baseline-threshold", 0.7, "--decide-only", "-o", "-"
    )
    table, old = pd.read_csv("applicants.csv"), demo_explainer(0.7)
    expected = demo_explainer().audit(table, baseline=old, decide_only=True)
    assert json.loads(done.out)["change"] == dict(expected.change) and expected.change["gained"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--group", "regoin"], "in applicants.csv. Did you mean 'region'"),
        (["--max-gap", "0.1"], "--group"),
        (["--min-recourse", "80"], "from 0 to 1"),
        (["--group", "age", "--bands", "age=young"], "--bands takes"),
        (["--out", "audit.csv"], "give --rows"),
        (["--out", "model.json"], "one of the inputs"),
        (["--out", "nowhere/a.html"], "no such folder"),
        (["--out", "a.json", "--out", "./a.json"], "same name"),
    ],
)
def test_bad_options_are_refused_before_any_work(audit, arguments, message):
    refused = audit(*arguments)
    assert refused.status == 2 and message in refused.err and not refused.out


def test_judge_matches_rows_by_id(demo_folder, treecourse):
    table, explainer = pd.read_csv("applicants.csv"), demo_explainer()
    edited = explainer.recourse_many(table).rows
    edited[::-1].to_csv("edited.csv", index=False)
    arguments = ["judge", "model.json", "applicants.csv", "edited.csv", *INPUTS, "--id", "id"]
    done = treecourse(*arguments, "--out", "j.json", "--rows", "j.csv")
    expected = explainer.judge(table, edited)
    assert done.status == 0 and done.out == f"{expected}\n" and expected.summary["retained"] == 1
    assert json.loads(Path("j.json").read_text())["summary"] == dict(expected.summary)
    assert pd.read_csv("j.csv").id.tolist() == table.id.tolist()[::-1]
    edited.assign(income="more").to_csv("edited.csv", index=False)
    assert treecourse(*arguments).status == 3
