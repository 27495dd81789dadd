"""Pickles of every released version load, and answer as they did.

The samples hold small models of a random table, which `expected.json` gives with their answers.
"""

import importlib
import json
import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import treecourse as tc
from treecourse import pickles

SAMPLES = Path(__file__).parent / "samples"
ARCHIVES = sorted(path.name for path in SAMPLES.glob("pickles-*.zip"))
MODELS = ["file", "pipeline", "calibrated", "xgboost", "lightgbm", "catboost"]

# The samples were made with one release of each library, and other releases say so.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Archive:
    def __init__(self, name):
        self.path = SAMPLES / name
        self.expected = json.loads(self.read("expected.json"))
        self.table = pd.DataFrame(self.expected["table"])

    def read(self, name):
        with zipfile.ZipFile(self.path) as archive:
            return archive.read(name)

    def load(self, name):
        """As it was stored, and after being stored again by this release."""
        old = pickle.loads(self.read(f"{name}.pkl"))
        return old, pickle.loads(pickle.dumps(old))


@pytest.fixture(params=ARCHIVES)
def archive(request):
    return Archive(request.param)


def test_every_name_that_a_pickle_may_hold_is_found(archive):
    for place in archive.read("names.txt").decode().split():
        module, _, name = place.rpartition(".")
        assert callable(getattr(importlib.import_module(module), name)), place


@pytest.mark.parametrize("model", MODELS)
def test_explainers(archive, model):
    rows = archive.table.head(8)
    for ex in archive.load(f"explainer_{model}"):
        assert ex.probability(rows) == pytest.approx(
            archive.expected["probability"][f"explainer_{model}"]
        )
        plans = [plan for plan in ex.recourse_many(archive.table.head(40)) if plan.has_plan]
        assert {plan.status for plan in plans} == {"optimal"}
        # The first release ignored this limit on a derived feature.
        ratios = [plan.changes["ratio"] for plan in plans if "ratio" in plan.changes]
        assert all(one.before - one.after <= 0.1 + 1e-12 for one in ratios)


@pytest.mark.parametrize("name", ["tree", "forest", "booster", "lightgbm_booster"])
def test_estimators(archive, name):
    rows = archive.table[["income", "debt", "months"]]
    for estimator in archive.load(name):
        found = estimator.predict_proba(rows.head(8))[:, 1]
        assert found == pytest.approx(archive.expected["probability"][name])
        assert tc.evaluate(estimator, rows, reference=rows).unknown == 0
        assert str(getattr(estimator, "report_", estimator))


@pytest.mark.parametrize(
    "name", ["plan", "stuck", "plans", "ledger", "reasons", "actions", "evaluation", "trade_off"]
)
def test_results_read_as_they_did(archive, name):
    for result in archive.load(name):
        text = str(result).partition("\nSteady: ")[0]  # which they did not say
        assert text.replace("passes with time", "").split() == (
            archive.expected["text"][name].replace("passes with time", "").split()
        )


def test_results_still_answer_further_questions(archive, tmp_path):
    for plan, stuck, plans, ledger, report, audit, judgement, verification in zip(
        *map(archive.load, "plan stuck plans ledger report audit judgement verification".split()),  # noqa: SIM905
        strict=True,
    ):
        assert "debt" in plan.safe_ranges and plan.steps[0] in plan.describe()
        assert plan.ledger.gap > 0 and stuck.why_not.best_probability < 0.5
        assert "within reach" in stuck.describe()
        assert len(plans.to_frame()) == len(plans.rows) == len(audit.to_frame().head(30))
        ledger.save(tmp_path / "ledger.json")
        assert tc.verify(tmp_path / "ledger.json").ok and verification.ok
        assert report.plans[0].steps[0] in " ".join(report.letter().split())
        assert audit.finding in " ".join(str(audit).split()) and audit.change["lost"] == 0
        assert judgement.summary["errors"] == 0 and str(judgement)


def test_a_policy_with_replicas_and_what_came_of_it():
    archive = Archive("pickles-2.zip")
    rows, expected = archive.table[["income", "debt", "months"]], archive.expected["policy"]
    for ex, notices, audit in archive.load("policy"):
        plans = ex.recourse_many(rows, steady=True).to_frame().query("status == 'optimal'")
        for name in ("cutoff_before", "cost", "survival"):
            assert plans[name].tolist() == pytest.approx(expected[name])
        assert notices.to_frame().reasons.dropna().tolist() == expected["reasons"]
        assert any("The debt is too large (K1)" in notice.text() for notice in notices)
        assert audit.declines["people"].tolist() == expected["declined"]


def test_a_fresh_process_finds_the_moved_modules(archive):
    program = "import pickle, sys; print(pickle.load(sys.stdin.buffer))"
    source = os.pathsep.join([str(Path(tc.__file__).parents[1]), os.getenv("PYTHONPATH", "")])
    result = subprocess.run(
        [sys.executable, "-c", program],
        input=archive.read("explainer_file.pkl"),
        env=os.environ | {"PYTHONPATH": source},
        capture_output=True,
    )
    assert result.stdout.startswith(b"<Explainer: XGBoost"), result.stderr


@pytest.mark.parametrize("name", ["explainer_file", "tree", "booster"])
def test_a_pickle_from_a_later_release_is_refused(archive, name, monkeypatch):
    stored, _ = archive.load(name)
    with monkeypatch.context() as later:
        later.setattr(pickles, "VERSION", pickles.VERSION + 1)
        contents = pickle.dumps(stored)
    with pytest.raises(tc.DataError, match="Upgrade treecourse"):
        pickle.loads(contents)
