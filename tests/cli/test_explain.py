import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import treecourse as tc
from treecourse.tables.reading.opening import read_table

INPUTS = ["--actions", "actions.toml", "--reference", "train.csv", "--desired", "0"]
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(Path(tc.__file__).parents[1])}


@pytest.fixture
def explain(demo_folder, treecourse):
    """Runs the command on 12 applicants, with a small reference."""
    people = pd.read_csv("applicants.csv")
    people[:12].to_csv("few.csv", index=False)
    pd.read_csv("train.csv")[:600].to_csv("train.csv", index=False)
    return lambda *more, table="few.csv": treecourse("explain", "model.json", table, *INPUTS, *more)


def from_python(table="few.csv", **options):
    explainer = tc.Explainer("model.json", "actions.toml", pd.read_csv("train.csv"), 0)
    return explainer.recourse_many(pd.read_csv(table), **options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cost": "mad", "budget": 1.5, "margin": 0.05},
        {"cost": "changes", "max_changes": 2},
        {"max_distance": 0.1},
    ],
)
def test_the_table_holds_the_librarys_answers_in_input_order(explain, options):
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
    done = explain("--out", "plans.csv", "--id", "ID", "--chunk-rows", 5, *flags)
    assert done.status == 0 and "Wrote plans.csv. 12 applicants" in done.err
    written, expected = read_table("plans.csv"), from_python(**options).to_frame()
    assert written["ID"].tolist() == pd.read_csv("few.csv")["id"].tolist()
    assert written.status.tolist() == expected.status.tolist() and written.status.nunique() > 1
    pd.testing.assert_series_equal(written.cost.astype(float), expected.cost, check_exact=True)


def test_xgboost_accepts_every_written_plan(explain):
    xgboost = pytest.importorskip("xgboost", minversion="3.1")
    assert explain("--out", "plans.parquet", table="applicants.csv").status == 0
    plans, people = pd.read_parquet("plans.parquet"), pd.read_csv("applicants.csv")
    changed = plans.filter(like="new_").rename(columns=lambda name: name.removeprefix("new_"))
    model = xgboost.XGBClassifier(enable_categorical=True)
    model.load_model("model.json")
    after = changed.combine_first(people)[model.feature_names_in_]
    defaults = model.predict(after.astype({"savings": "category", "housing": "category"}))
    assert (defaults == (plans.status == "impossible")).all() and 0 < defaults.sum() < 30


def test_a_few_applicants_are_printed_in_full(explain):
    plans, printed = from_python(), explain("--id", "id").out
    flat = " ".join(printed.split())
    assert all(" ".join(plan.describe().split()) in flat for plan in plans)
    assert printed.startswith("P05001: ")
    assert len(explain("--no-safe-ranges", "--no-why-not").out) < len(printed) - 100


def test_alternatives_and_details_stay_on_the_applicants_row(explain):
    done = explain("--format", "jsonl", "--alternatives", 3, "--safe-ranges", "--why-not")
    rows = [json.loads(line) for line in done.out.splitlines()]
    assert [row["row"] for row in rows] == list(range(1, 13))
    assert {"safe_from_income", "blocking_limits"} < rows[0].keys()
    several = [row for row in rows if row["plan_3"]]
    assert several and all(row["cost"] <= row["cost_2"] <= row["cost_3"] for row in several)
    assert explain("--alternatives", 3).out.count("Or plan 3") == len(several)


def test_every_model_must_accept(explain):
    stricter = re.sub('"base_score":"[^"]*"', '"base_score":"0.4"', Path("model.json").read_text())
    Path("stricter.json").write_text(stricter)
    explain("--out", "one.csv")
    explain("--out", "both.csv", "--also-model", "stricter.json")
    one, both = (read_table(name).lower_bound for name in ("one.csv", "both.csv"))
    assert (both >= one).all() and (both > one).any()


def test_a_bad_row_is_reported_and_the_others_are_answered(explain):
    people = pd.read_csv("few.csv").astype({"income": object})
    people.loc[4, "income"], people["id"] = "about 5", ["007", "=1+1", *"abcdefghij"]
    people.to_csv("few.csv", index=False)
    done = explain("--out", "plans.csv", "--id", "id")
    assert done.status == 3 and "few.csv, line 6: income is 'about 5'" in done.err
    written = read_table("plans.csv")
    assert written["id"][:2].tolist() == ["007", "'=1+1"]
    assert written.index[written.status == "error"].tolist() == [4]


def test_tables_as_a_spreadsheet_saved_them_give_the_same_plans(explain):
    """The reference too is read knowing the model's levels, and junk columns do no harm."""
    clean = explain("--format", "csv").out
    for name in ("model.json", "actions.toml"):
        text = Path(name).read_text().replace("110,111,110,101,", "110,117,108,108,")
        Path(name).write_text(text.replace('"none"', '"null"'))
    for name in ("few.csv", "train.csv"):
        table = pd.read_csv(name).replace({"none": "null"}).rename(columns=str.upper)
        table = table.assign(CARD_USE=table.CARD_USE.astype(str) + "%", junk="1.234")
        table.insert(0, "junk", "1,234", allow_duplicates=True)
        text = table.iloc[:, ::-1].to_csv(sep=";", decimal=",")
        Path(name).write_text("Export\n\n" + text, "utf-16")
    messy = explain("--format", "csv")
    assert messy.out.replace("null", "none") == clean and "--percent" in messy.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--id", "idd"], "Did you mean 'id'"),
        (["--budget", "-1"], "budget"),
        (["--threshold", "7"], "threshold"),
        (["--desired", "good"], "good"),
        (["--format", "xls"], "--format takes"),
        (["--reference", "absent.csv"], "no such file"),
        (["--actions", "train.csv"], "not valid TOML"),
        (["--also-model", "few.csv"], "few.csv"),
        (["--out", "few.csv"], "one of the inputs"),
        (["--out", "absent/plans.csv"], "no such folder"),
        (["--alternatives", "2", "--method", "coach"], "exact search"),
    ],
)
def test_bad_input_gets_a_message_and_leaves_nothing(explain, demo_folder, arguments, message):
    before = {path: path.read_bytes() for path in demo_folder.iterdir()}
    done = explain("--out", "plans.csv", *arguments)
    assert done.status == 2 and message in done.err
    assert {path: path.read_bytes() for path in demo_folder.iterdir()} == before


def test_a_table_without_rows_gives_a_header(explain):
    pd.read_csv("few.csv")[:0].to_csv("none.csv", index=False)
    header = explain("--format", "csv").out.splitlines()[0]
    assert explain("--format", "csv", table="none.csv").out.splitlines() == [header]


def test_a_cluster_gives_the_same_table(explain):
    distributed = pytest.importorskip("distributed")
    settings = {"processes": False, "protocol": "inproc", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster:
        shared = explain("--format", "csv", "--scheduler", cluster.scheduler_address)
    assert shared.status == 0 and shared.out == explain("--format", "csv").out


def test_a_killed_process_resumes_to_the_same_output(explain, demo_folder):
    whole = explain("--format", "csv", table="applicants.csv").out
    arguments = ["explain", "model.json", "applicants.csv", *INPUTS, "--out", "plans.csv"]
    command = [sys.executable, "-m", "treecourse", *arguments, "--chunk-rows", "1"]
    with subprocess.Popen(command, env=ENVIRONMENT) as process:
        while process.poll() is None and len(list(demo_folder.glob("*/rows-*"))) < 3:
            time.sleep(0.01)
        process.kill()
    assert process.returncode != 0 and not Path("plans.csv").exists()

    actions = Path("actions.toml").read_text()
    Path("actions.toml").write_text(actions.replace("max_months = 12", "max_months = 6"))
    refused = explain("--out", "plans.csv", "--cost", "mad", table="applicants.csv")
    assert refused.status == 2 and "in the actions, --cost" in refused.err
    Path("actions.toml").write_text(actions)
    resumed = explain("--out", "plans.csv", "--jobs", 2, table="applicants.csv")
    assert "Resuming after" in resumed.err and Path("plans.csv").read_text() == whole
    assert [path.name for path in demo_folder.glob("*plans*")] == ["plans.csv"]


def test_help_and_explain_leave_heavy_libraries_alone(explain):
    script = f"""
import sys
from treecourse.cli.app import run
assert run(["explain", "--help"]) == 0
assert not {{"numpy", "pandas", "numba"}} & sys.modules.keys()
assert run({["explain", "model.json", "few.csv", *INPUTS]}) == 0
assert not {{"sklearn", "matplotlib", "xgboost", "openpyxl"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], env=ENVIRONMENT, check=True, capture_output=True)


def test_levels_that_look_like_numbers_or_gaps_reach_the_model(tmp_path, monkeypatch, treecourse):
    lightgbm = pytest.importorskip("lightgbm")
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    levels = {"zone": ["NA", "EU"], "code": ["01", "02", "1"], "kids": [*"012" * 50, "3+"]}
    table = pd.DataFrame({name: rng.choice(own, 400) for name, own in levels.items()})
    good = (table.zone == "NA") & (table.code == "01")
    model = lightgbm.LGBMClassifier(n_estimators=20, verbose=-1).fit(table.astype("category"), good)
    model.booster_.save_model("model.txt")
    table.to_csv("train.csv", index=False)
    draft = treecourse("init", "train.csv", "--model", "model.txt", "--out", "-").out
    Path("actions.toml").write_text(draft.replace('change = "fixed"', 'change = "any"'))
    treecourse("explain", "model.txt", "train.csv", *INPUTS, "--desired", 1, "--out", "out.parquet")
    plans = pd.read_parquet("out.parquet")
    assert ((plans.status == "accepted") == good).all()
    assert (plans.new_zone + plans.new_code)[~good].tolist() == ["NA01"] * (~good).sum()


@pytest.mark.parametrize("method", ["exact", "coach"])
def test_saved_cases_have_safe_names_and_verify(explain, treecourse, method):
    people = pd.read_csv("applicants.csv")[:20].assign(id="../a b")
    people.to_csv("few.csv", index=False)
    done = explain("--id", "id", "--method", method, "--save-cases", "cases", "--out", "plans.csv")
    plans = read_table("plans.csv")
    names = [f"{row + 1:02}-a-b.json" for row in plans.index[plans.status != "accepted"]]
    assert done.status == 0 and names and plans.case.dropna().tolist() == names
    assert sorted(os.listdir("cases")) == names
    assert treecourse("verify", "cases").status == 0
