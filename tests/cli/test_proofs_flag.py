import pandas as pd

EXPLAIN = ["explain", "model.json", "few.csv", "--actions", "actions.toml"]
EXPLAIN += ["--reference", "train.csv", "--desired", "0", "-o", "plans.csv", "--proofs"]


def test_saved_proofs_verify_without_the_model(demo_folder, treecourse):
    pd.read_csv("applicants.csv").head(14).to_csv("few.csv", index=False)
    assert "--save-cases" in treecourse(*EXPLAIN).err
    assert treecourse(*EXPLAIN, "--policy", "policy.toml", "--save-cases", "cases").status == 0
    alone, with_model = (treecourse("verify", "cases", *m) for m in ([], ["--model", "model.json"]))
    assert alone.status == with_model.status == 0
    assert "proof_trees:" in alone.out
    assert "proof:" not in alone.out
    assert "proof" not in with_model.out
