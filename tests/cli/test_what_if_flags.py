import io
import json

import pandas as pd
import pytest

import treecourse as tc

INPUTS = ["--actions", "actions.toml", "--reference", "train.csv", "--desired", "0"]
ONE = ["what-if", "model.json", "applicants.csv", *INPUTS, "--id", "id", "--applicant", "P05086"]
FLAGS = ["--limit", "debt_payments=fixed", "--limit", "loan_amount.min=5000"]
LIMITS = {"debt_payments": "fixed", "loan_amount": {"min": 5000}}


@pytest.fixture
def ex(demo_folder):
    return tc.Explainer("model.json", "actions.toml", "train.csv", 0)


def test_what_if_answers_as_the_library_does(ex, treecourse):
    row = pd.read_csv("applicants.csv", index_col="id").loc["P05086"]
    plan = ex.what_if(row, {"income": 2000}, limits=LIMITS)
    assert treecourse(*ONE, "--set", "income=2000", *FLAGS).out.strip() == plan.describe()
    table = treecourse(*ONE, "--set", "income=2000", *FLAGS, "--out", "-").out
    assert pd.read_csv(io.StringIO(table)).cost[0] == pytest.approx(plan.cost)
    offered = treecourse(*ONE, "--offers", "loan_amount", "--by", "savings", *FLAGS).out
    assert (
        offered.splitlines()
        == ex.offers(row, "loan_amount", "savings", limits=LIMITS).text.tolist()
    )
    assert treecourse(*ONE, "--each-alone", "--out", "alone.parquet").status == 0
    assert pd.read_parquet("alone.parquet").text.tolist() == ex.each_alone(row).text.tolist()


def test_the_limit_flag_reaches_each_search(ex, treecourse):
    few = pd.read_csv("applicants.csv")[:8]
    few.to_csv("few.csv", index=False)
    given = "model.json", "few.csv", *INPUTS, *FLAGS
    assert treecourse("explain", *given, "--out", "plans.csv", "--save-cases", "cases").status == 0
    plans = pd.read_csv("plans.csv")
    held, free = (ex.recourse_many(few, limits=one).to_frame().cost for one in (LIMITS, None))
    assert plans.cost.tolist() == pytest.approx(held.tolist(), nan_ok=True) and not held.equals(
        free
    )
    assert (
        treecourse("verify", f"cases/{plans.case.dropna().iloc[0]}", "--model", "model.json").status
        == 0
    )
    audit = json.loads(treecourse("audit", *given, "--decide-only", "--out", "-").out)
    assert audit["actions"] == ex.audit(few, decide_only=True, limits=LIMITS).to_dict()["actions"]
    bad = "--limit", "incme=fixed"
    assert "'incme'" in treecourse("report", *given, "--applicant", 1, *bad).err
    assert "'incme'" in treecourse("judge", *given, "few.csv", *bad).err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--limit", "income"], "--limit takes"),
        (["--limit", "income=5"], "--limit takes"),
        (["--set", "income"], "--set takes"),
        (["--by", "savings"], "goes with --offers"),
        (["--each-alone", *FLAGS], "not advice"),
        (["--offers", "loan_amount", "--steady"], "only --limit"),
    ],
)
def test_bad_flags(demo_folder, treecourse, flags, message):
    result = treecourse(*ONE, *flags)
    assert result.status == 2 and message in result.err
