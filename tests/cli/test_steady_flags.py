import json

import pandas as pd

INPUTS = ["--actions", "actions.toml", "--reference", "train.csv", "--desired", "0"]


def test_the_flags_reach_plans_and_audits(demo_folder, treecourse):
    pd.read_csv("applicants.csv")[:8].to_csv("few.csv", index=False)
    given = "model.json", "few.csv", *INPUTS
    assert treecourse("explain", *given, "--steady", "--out", "plans.csv").status == 0
    plans = pd.read_csv("plans.csv").dropna(subset="plan")
    assert plans.steady.all() and plans.plan.str.contains(" or less").any()
    found = treecourse("audit", *given, "--steady-within", 0.2, "--decide-only", "--out", "-")
    audit = json.loads(found.out)
    assert (audit["settings"]["steady"], audit["any_plan"]["settings"]["steady"]) == (0.2, False)
    assert treecourse("explain", *given, "--steady-within", 20).status == 2
