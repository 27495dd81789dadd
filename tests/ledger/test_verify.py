import ast
import copy
import gzip
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from sklearn.tree import DecisionTreeClassifier

import treecourse as tc
from tests.ledger.support import names, read, write_resealed
from treecourse.cli.app import run
from treecourse.models.importers.dispatch import import_model

SAMPLES = Path(__file__).parents[1] / "samples"
PACKAGE = Path(tc.__file__).parent
ALWAYS_UNCHECKED = {"inputs", "reference"}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "case.json"


@pytest.fixture(scope="module")
def model(demo):
    return import_model(demo.model, tc.ModelOptions())


@pytest.fixture
def case(demo, path):
    demo.ex.recourse(demo.row).save(path)
    return read(path)


def fields(value, place=()):
    """Every plain value, but of a long list only two entries."""
    if isinstance(value, list):
        apart = [i for i, one in enumerate(value) if isinstance(one, dict) and one.get("split")]
        for index in {0, *apart[:1]} if value else ():
            yield from fields(value[index], (*place, index))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from fields(item, (*place, key))
    else:
        yield place, value


def edited(case, place, value):
    part = case = copy.deepcopy(case)
    for key in place[:-1]:
        part = part[key]
    part[place[-1]] = value
    return case


def another(value):
    if isinstance(value, bool):
        return not value
    swaps = {"optimal": "feasible", "row": "other", "other": "row", "exact": "coach", None: 1}
    return swaps.get(value) or (value + "x" if isinstance(value, str) else 2 * value + 1)


@pytest.mark.parametrize("kind", ["plan", "impossible", "ledger"])
def test_every_edited_field_fails_or_is_named_as_unchecked(demo, model, path, kind):
    if kind == "ledger":
        demo.ex.contrast(demo.row).save(path)
    else:
        demo.ex.recourse(demo.row, max_changes=1 if kind == "impossible" else None).save(path)
    case = read(path)
    assert tc.verify(path, model).ok
    for place, value in fields(case):
        is_input = place[0] in ("actions", "columns", "reference")
        if is_input and kind != "plan":
            continue
        forged = edited(case, place, another(value))
        path.write_text(json.dumps(forged))
        try:
            assert "digest" in names(tc.verify(path).failed), place
        except tc.DataError:
            continue
        write_resealed(forged, path)
        key = ".".join(part for part in place if isinstance(part, str)) + "."
        for given in (None,) if is_input else (None, model):
            result = tc.verify(path, given)
            named = tuple(f"{field}." for claim in result.unchecked for field in claim.fields)
            if not result.ok:
                break
            is_still_true = place == ("digest",) or forged["plan"] == (case["plan"] or {}) | {
                "status": "feasible"
            }
            assert key.startswith(named) or is_still_true, place


@pytest.mark.parametrize(
    ("place", "value", "claim"),
    [
        (("ledger", "gap"), 1.0, "totals"),
        (("ledger", "bias"), 1e-9, "totals"),
        (("ledger", "by_tree", 4, "contribution"), 0.2, "trees"),
        (("ledger", "by_tree", 4, "feature"), "cards", "features"),
        (("ledger", "cutoff"), 0.5, "cutoff"),
        (("plan", "cost"), 0.1, "cost"),
        (("plan", "status"), "impossible", "status"),
        (("plan", "lower_bound"), 0.1, "status"),
        (("plan", "changes", "loan_amount", "after"), 13500, "steps"),
        (("plan", "steps", 2, "months"), 1, "steps"),
        (("plan", "options", "budget"), 0.3, "cost"),
        (("plan", "options", "max_changes"), 2, "cost"),
        (("plan", "options", "cost"), "mad", "cost"),
        (("other", "values", "late_payments"), 0, "actions"),
        (("other", "values", "debt_ratio"), 0.1, "actions"),
        (("actions", "features", "loan_amount", "change"), "fixed", "actions"),
        (("actions", "rules", 1, "require"), "loan_amount >= 14000", "actions"),
        (("actions", "rules", 1, "require"), "print(cards) <", "actions"),
        (("reference", "savings", "cost_table", "share_below", 1), 0.2, "cost"),
    ],
)
def test_forgeries_that_fail_without_the_model(case, path, place, value, claim):
    assert claim in names(tc.verify(write_resealed(edited(case, place, value), path)).failed)


def test_a_false_proof_needs_the_model_and_fails_with_it(demo, model, path):
    demo.ex.recourse(demo.row, method="coach").save(path)
    dearer = read(path)
    dearer["plan"] |= {
        "status": "optimal",
        "lower_bound": dearer["plan"]["cost"],
        "method": "exact",
    }
    demo.ex.recourse(demo.row, max_changes=1).save(path)
    for forged in (dearer, edited(read(path), ("plan", "options", "max_changes"), None)):
        alone = tc.verify(write_resealed(forged, path))
        assert alone.ok and "proof" in names(alone.unchecked)
        [failure] = tc.verify(path, model).failed
        assert failure.name == "proof" and "there is an allowed plan" in failure.detail


def test_proofs_that_need_the_reference_are_named(demo, model, path):
    demo.ex.alternatives(demo.row, 2)[1].save(path)
    assert names(tc.verify(path, model).unchecked) == {"proof", *ALWAYS_UNCHECKED}
    demo.ex.recourse(demo.row, max_distance=0.01).save(path)
    assert names(tc.verify(path, model).unchecked) == {"proof", "distance", *ALWAYS_UNCHECKED}


def test_a_refuted_claim_fails_though_it_is_called_an_alternative(demo, model, path):
    demo.ex.recourse(demo.row, budget=0.001).save(path)
    impossible = edited(read(path), ("plan", "options", "budget"), None)
    demo.ex.recourse(demo.row, margin=0.1).save(path)
    longer = edited(read(path), ("plan", "options", "margin"), 0)
    for forged in (impossible, longer):
        write_resealed(edited(forged, ("plan", "method"), "alternatives"), path)
        assert names(tc.verify(path, model).failed) == {"proof"}


def test_other_answers_verify(demo, model, path):
    ex, plan = demo.ex, demo.ex.recourse(demo.row, margin=0.05)
    for one in (plan, ex.recourse(plan.row), ex.recourse(demo.rejected.iloc[0], method="coach")):
        one.save(path)
        result = tc.verify(path, model)
        assert result.ok and names(result.unchecked) == ALWAYS_UNCHECKED


def test_another_model_fails(demo, case, path):
    X = demo.train[["income", "cards"]].rename(columns={"cards": "age"})
    stranger = DecisionTreeClassifier(max_depth=2).fit(X, demo.train.defaulted)
    shorter = tc.verify(path, demo.model, model_options=tc.ModelOptions(rounds=50))
    for result in (shorter, tc.verify(path, stranger)):
        assert names(result.failed) == {"model"} and "proof" in names(result.unchecked)


def test_saving_again_in_another_style_changes_nothing(case, path):
    for encoding in ("utf-8-sig", "utf-16"):
        path.write_text(json.dumps(case, indent=8, sort_keys=True), encoding, newline="\r\n")
        assert tc.verify(path).ok


def test_missing_values_and_an_endless_cutoff_are_strict_json(demo, path):
    ex = tc.Explainer(demo.model, demo.ex.actions, demo.train, 0, threshold=0.0)
    ex.recourse(dict(demo.row) | {"income": None}).save(path)
    case = json.loads(path.read_text(), parse_constant=pytest.fail)
    assert (case["row"]["income"], case["ledger"]["cutoff"]) == (None, "-inf")
    assert tc.verify(path, demo.model).ok


def with_bias(text, bias):
    return re.sub('"bias": [^,]*', f'"bias": {bias}', text)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:900], "damaged"),
        (lambda text: "", "not a case file"),
        (lambda text: "tree,leaf\n0,1\n", "not a case file"),
        (lambda text: '{"learner": {}}', "not a case file"),
        (lambda text: "[" * 100_000, "nested too deeply"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "Upgrade"),
        (lambda text: with_bias(text, "NaN"), "NaN"),
        (lambda text: with_bias(text, "1e999"), "ledger.bias"),
        (lambda text: with_bias(text, '"0"'), "ledger.bias"),
        (lambda text: with_bias(text, "true"), "'ledger.bias': it should be a finite number"),
        (lambda text: with_bias(text, '0, "more": 1'), "'ledger.more': there is no such key"),
        (lambda text: text.replace('"tree": 0', '"tree": -1'), ".tree': it should be at least 0"),
        (lambda text: with_bias(text, '1, "bias": 0.0'), "twice"),
        (lambda text: text.replace("Savings", "\\ud800"), "surrogates"),
        (lambda text: text.replace('"gap"', '"gaps"'), "ledger.gap"),
    ],
)
def test_damaged_and_foreign_files(case, path, capsys, damage, message):
    path.write_text(damage(path.read_text()))
    assert run(["verify", str(path)]) == 2
    assert message in capsys.readouterr().err


def test_the_command(demo, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(demo.folder)
    demo.rejected[1:4].to_csv(tmp_path / "few.csv")
    folder, setup = tmp_path / "cases", "--actions actions.toml --reference train.csv --desired 0"
    explain = ["explain", "model.json", str(tmp_path / "few.csv"), *setup.split()]
    assert run([*explain, "--method", "coach", "--save-cases", str(folder)]) == 0
    assert "Copied from an accepted applicant" in capsys.readouterr().out
    assert run(["verify", str(folder), "--model", "model.json"]) == 0
    first = min(folder.iterdir())
    first.write_text(first.read_text().replace('"feasible"', '"optimal"'))
    for given in (first, folder):
        assert run(["verify", str(given)]) == 1
        assert "do not fit the status 'optimal'" in " ".join(capsys.readouterr().out.split())
    for wrong in (["--model", "absent.json"], ["--rounds", "5"], ["absent.json"]):
        assert run(["verify", str(first), *wrong]) == 2


@pytest.mark.parametrize(
    "name", ["case-v1-plan.json", "case-v1-ledger.json", "case-v2-policy.json"]
)
def test_saved_samples_still_verify(name, tmp_path):
    model = tmp_path / "model.json"
    model.write_bytes(gzip.decompress((SAMPLES / "case-v1-model.json.gz").read_bytes()))
    assert tc.verify(SAMPLES / name).ok
    assert tc.verify(SAMPLES / name, model).ok


def test_the_verifier_stands_alone():
    for source in (PACKAGE / "verifier").glob("*.py"):
        for node in ast.walk(ast.parse(source.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("treecourse"):
                assert node.module.split(".")[1] in ("errors", "verifier")
            elif isinstance(node, ast.Import | ast.ImportFrom):
                module = getattr(node, "module", node.names[0].name)
                assert module.split(".")[0] in sys.stdlib_module_names
    program = (
        f"import sys; sys.path.insert(0, {str(PACKAGE.parent)!r});"
        "sys.modules.update(numpy=None, numba=None, pandas=None);"
        "from treecourse.cli.app import main; main()"
    )
    command = [sys.executable, "-c", program, "verify", SAMPLES / "case-v1-plan.json"]
    assert subprocess.run(command, capture_output=True).returncode == 0
    bare = f"import sys; sys.path.insert(0, {str(PACKAGE.parent)!r}); import treecourse as tc;"
    command = [sys.executable, "-S", "-c", bare + "assert tc.verify(sys.argv[1]).ok", command[-1]]
    assert subprocess.run(command, capture_output=True).returncode == 0
