"""No proof, however it is edited, establishes what is false."""

import os
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import treecourse as tc
from tests.proofs.support import claiming, proved, verdict, with_steps
from tests.search.support import GRID
from tests.search.test_against_enumeration import explainer_for, rejected_rows
from tests.search.worlds import make_world
from treecourse.verifier.case_format import Case
from treecourse.verifier.claims import UnknownName
from treecourse.verifier.facts import Columns
from treecourse.verifier.proofs import scores
from treecourse.verifier.validation import validate

EXAMPLES = int(os.environ.get("TREECOURSE_EXAMPLES", "4"))
ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def world():
    return make_world(11, "xgboost", ["linear", "derived", "time"])


@pytest.fixture(scope="module")
def case(world, tmp_path_factory):
    """That of the optimal plan with the longest proof."""
    plans = [explainer_for(world).recourse(row) for row in rejected_rows(world, 12)]
    plans = [plan for plan in plans if plan.has_plan]
    plan = max(plans, key=lambda one: len(str(one.to_case(proof=True)["proof"]["steps"])))
    return proved(plan, tmp_path_factory.mktemp("case"), world.models)


def state(case, folder):
    return verdict(case, folder)["proof"].state


def mutated(lines, rng):
    lines, at = list(lines), rng.integers(len(lines))
    parts = [part.split() for part in lines[at].split(";")]
    words = parts[rng.integers(len(parts))]
    word = rng.integers(len(words))
    match rng.integers(5):
        case 0:
            del lines[at : at + rng.integers(1, 4)]
            return lines
        case 1:
            parts = [[str(rng.choice(["empty", "tally 0", "bound 0 1 0 0", "beyond"]))]]
        case 2:
            parts = [parts[0], *(part for part in parts[1:] if rng.random() < 0.7), *parts[-1:]]
        case _:
            odd = ["-1", "0", "1", "3", "1e9", "-1e9", "1e400", "nan", "-inf", "0+1", "x", ""]
            words[word] = str(rng.choice([*odd, *rng.integers(-300, 300, 12).astype(str)]))
    lines[at] = ";".join(map(" ".join, parts))
    return lines


def test_no_edit_proves_a_stronger_claim(case, tmp_path):
    rng, lines = np.random.default_rng(0), case["proof"]["steps"]
    assert any(";" in line for line in lines)
    impossible = claiming(case, None)
    impossible["plan"]["status"] = "impossible"
    for turn in range(20 * EXAMPLES):
        false = impossible if turn % 4 == 0 else claiming(case, case["plan"]["cost"] * (1 + 1e-8))
        edited = lines
        for _ in range(turn % 3):
            edited = mutated(edited, rng) or lines
        assert state(with_steps(false, edited), tmp_path) == "failed"


def test_a_dropped_or_added_step_fails(case, tmp_path):
    lines = case["proof"]["steps"]
    assert len(lines) > 4
    for at in range(len(lines)):
        assert state(with_steps(case, lines[:at] + lines[at + 1 :]), tmp_path) == "failed"
    assert state(with_steps(case, [*lines, "empty"]), tmp_path) == "failed"


def test_a_changed_toll_split_or_price_fails(case, tmp_path):
    lines = case["proof"]["steps"]
    at = next(at for at, line in enumerate(lines) if ";" in line)
    head, first, *rest = lines[at].split(";")
    for line in (
        ";".join([head, first.rpartition(" ")[0] + " 1000000000000", *rest]),
        ";".join([head.rpartition(" ")[0] + " -1", first, *rest]),
        ";".join([head, first, *rest, f"{first.split()[0]}+0 0 0 0"]),  # a tree counted twice
    ):
        assert state(with_steps(case, [*lines[:at], line, *lines[at + 1 :]]), tmp_path) == "failed"
    widened = [" ".join([*s.split()[:2], "-inf inf"]) if "split" in s else s for s in lines]
    assert state(with_steps(case, widened), tmp_path) == "failed"


def test_trees_may_be_bounded_together(tmp_path):
    world = make_world(11, "xgboost")
    plans = map(explainer_for(world).recourse, rejected_rows(world, 60))
    cases = (plan.to_case(proof=True) for plan in plans if plan.has_plan)
    case = next(one for one in cases if ";" in "".join(one["proof"]["steps"]))
    together = "+".join(map(str, range(12)))
    exact = with_steps(case, [f"bound 0 1 0 0;{together} 0 0 0"])
    assert state(with_steps(case, ["bound 0 1 0 0"]), tmp_path) == "failed"
    assert state(exact, tmp_path) == "checked"
    assert state(claiming(exact, case["plan"]["cost"] * (1 + 1e-8)), tmp_path) == "failed"


@pytest.mark.parametrize("edit", ["leaf", "cut", "floor", "start", "tree"])
def test_other_trees_do_not_pass_for_the_models(case, world, edit, tmp_path):
    [score] = case["proof"]["scores"]
    root, *nodes, leaf = score["trees"][0].split(";")
    first = {
        "leaf": [root, *nodes, repr(float(leaf) - 1e-7)],
        "cut": [root + " 1e9", *nodes, leaf],
    }.get(edit, [root, *nodes, leaf])
    score = score | {"trees": [";".join(first), *score["trees"][1:], *["0"] * (edit == "tree")]}
    score["floors"] = [score["floors"][0] + 1e-7 * (edit == "floor")]
    score["own_start"] -= 1e-7 * (edit == "start")
    other = case | {"proof": case["proof"] | {"scores": [score]}}
    assert verdict(other, tmp_path, world.models)["proof_trees"].state == "failed"


def test_trees_that_reject_the_plan_itself_fail_without_the_model(case, tmp_path):
    score = case["proof"]["scores"][0] | {"floors": ["inf"]}
    other = case | {"proof": case["proof"] | {"scores": [score], "steps": ["tally 0"]}}
    assert "do not accept the plan" in verdict(other, tmp_path)["proof"].detail


@pytest.mark.parametrize(
    "tree", ["", "0 0 0 0 1", "0 1 5 0 1;1", "nan", "0 1 2 0 2 1;0;1", "99 1 2 0;0;1"]
)
def test_a_damaged_tree_fails(case, tree, tmp_path):
    score = case["proof"]["scores"][0]
    score = score | {"trees": [*score["trees"], tree]}
    assert state(case | {"proof": case["proof"] | {"scores": [score]}}, tmp_path) == "failed"


@pytest.fixture(scope="module")
def nurses():
    """A model that accepts only a nurse with `a` above 5, and a true "impossible" under it."""
    X = pd.DataFrame(product(range(9), ["clerk", "cook", "nurse"]), columns=["a", "job"])
    encoder = OneHotEncoder(handle_unknown="ignore")
    encoding = make_column_transformer((encoder, ["job"]), remainder="passthrough")
    model = make_pipeline(encoding, DecisionTreeClassifier(random_state=0))
    model.fit(X, (X.a > 5) & (X.job == "nurse"))
    ex = tc.Explainer(model, {"default": "fixed", "features": {"a": "increase"}}, X, True, 0.6)
    plan = ex.recourse({"a": 1, "job": "nurse"}, budget=0.01, max_changes=1, margin=0.1)
    return model, plan.to_case(proof=True)


def unbudgeted(case):
    plan = case["plan"] | {"options": case["plan"]["options"] | {"budget": None}}
    return with_steps(case | {"plan": plan}, ["tally 0"])


def test_a_claim_names_what_narrows_it_and_what_it_rests_on(nurses, tmp_path):
    claims = verdict(case := nurses[1], tmp_path)
    assert claims["proof"].state == "checked"
    assert claims["proof"].text.startswith("by the file's own trees and cutoffs")
    assert claims["proof"].text.endswith("given budget=0.01, max_changes=1, margin=0.1")
    assert "the threshold" in claims["inputs"].text
    dropped = verdict({key: part for key, part in case.items() if key != "proof"}, tmp_path)
    assert "holds no proof" in dropped["proof"].detail


@pytest.mark.parametrize("spelling", ["Nurse", " nurse"])
def test_a_level_that_only_the_model_recognises_proves_nothing(nurses, spelling, tmp_path):
    model, case = nurses
    row = case["row"] | {"job": spelling}
    false = unbudgeted(case) | {"row": row, "other": case["other"] | {"values": row}}
    claims = verdict(false, tmp_path, model)
    assert [name for name, claim in claims.items() if claim.state == "failed"] == ["proof_trees"]


@pytest.mark.parametrize(
    "limit", [{"allowed": ["nurse", "pilot"]}, {"transitions": {"cook": ["nurse", "pilot"]}}]
)
def test_options_are_not_dropped_for_a_limit_that_cannot_be_read(nurses, limit, tmp_path):
    false = unbudgeted(nurses[1]) | {"row": {"a": 8, "job": "cook"}}
    false["actions"] = {"features": {"job": {"change": "any", **limit}}}
    assert "no level 'pilot'" in verdict(false, tmp_path)["proof"].detail


def test_a_name_is_read_as_the_search_reads_it(nurses):
    case = validate(Case, nurses[1] | {"columns": [{"name": "age"}, {"name": "Age"}]})
    assert Columns(case).named("Age ").name == "Age"
    with pytest.raises(UnknownName):
        Columns(case).named("AGE")


@pytest.mark.parametrize("large", ["tree", "list"])
def test_the_time_limit_holds_within_one_step(nurses, large, tmp_path):
    """Either file is under 1 MB, and takes minutes to check to the end."""
    case = unbudgeted(nurses[1])
    chain = ";".join(f"0 {k + 1} {k + 1} 0 {1 + k / 1000}" for k in range(5000)) + ";0"
    score = case["proof"]["scores"][0] | {"trees": [chain]}
    limit = {"step": 1e-6} if large == "tree" else {"allowed": list(range(50_000))}
    case["actions"] = {"features": {"a": {"change": "any", **limit}}}
    case["proof"] |= {"scores": [score]}
    assert "out of time" in verdict(case, tmp_path, time_limit=0.2)["proof"].detail


def test_float32_sums_that_round_up_to_the_cutoff_are_not_bounded_away():
    tiny = 2.0**-24 * 1.001  # added to 1 in float32, it counts double
    saved = scores.SavedScore(1.0, 0.0, 1.0, True, [1 + 200 * 2.0**-24], [repr(tiny)] * 100)
    assert np.cumsum([1, *[tiny] * 100], dtype=np.float32)[-1] >= saved.floors[0] > 1 + 100 * tiny
    assert scores.Total(saved, scores.Grove(saved.trees)).need(saved.floors[0]) <= 100 * tiny


def test_limits_on_size_depth_and_time(case, tmp_path, monkeypatch):
    deep = with_steps(case, ["split 0 0 1"] * 1001 + ["empty"] * 1002)
    long = with_steps(case, ["empty"] * 1_000_001)
    wide = case | {"proof": case["proof"] | {"scores": [{"trees": [";" * 5_000_000]}]}}
    for other, what in (deep, "nested splits"), (long, "steps"), (wide, "nodes"):
        with pytest.raises(tc.DataError, match=f"past a limit.*{what}"):
            verdict(other, tmp_path)
    assert verdict(case, tmp_path, time_limit=1e-9)["proof"].state == "unchecked"
    monkeypatch.setattr(scores, "MOST_LEAVES", 3)
    assert "over 3 leaves" in verdict(case, tmp_path)["proof"].detail
    monkeypatch.setattr(scores, "MOST_CELLS", 0)
    assert "over 0 parts" in verdict(case, tmp_path)["proof"].detail


def test_a_saved_proof_checks_without_numpy():
    check = (
        "import sys, treecourse as tc\n"
        "checked = tc.verify('tests/samples/case-v2-proof.json').checked\n"
        "print('proof' in [one.name for one in checked], {'numpy', 'numba'} & set(sys.modules))"
    )
    assert run(check) == "True set()"


PLANTED = """
import sys
import pandas as pd
import treecourse as tc
from treecourse.search.kernel import bound

X = pd.DataFrame([(a, b) for a in range(8) for b in range(8)], columns=["a", "b"])
model = sys.argv[2]
ex, row, true_gap = tc.Explainer(model, {"default": "increase"}, X, 1), X.loc[0], bound.gap_of
print(ex.recourse(row, budget=2, time_limit=None).status)
bound.gap_of = lambda *arguments: true_gap(*arguments) - 2
print((plan := ex.recourse(row, budget=2, time_limit=None)).status)
for proof in False, True:
    plan.save(sys.argv[1], proof=proof)
    result = tc.verify(sys.argv[1], model, time_limit=None)
    print(*(claim.state for claim in result.claims if claim.name == "proof"))
"""


def test_a_bug_in_the_bound_fools_a_second_search_but_not_the_checker(tmp_path):
    model = tmp_path / "model.json"  # a file, so that the script imports no model library
    XGBClassifier(n_estimators=1).fit(GRID, (GRID.a > 3) & (GRID.b > 2)).save_model(model)
    printed = run(PLANTED, tmp_path / "case.json", model, NUMBA_DISABLE_JIT="1")
    assert printed.split() == ["optimal", "impossible", "checked", "failed"]


def run(code, *arguments, **variables):
    variables = os.environ | variables | {"PYTHONPATH": str(ROOT / "src")}
    command = [sys.executable, "-c", code, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, env=variables)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
