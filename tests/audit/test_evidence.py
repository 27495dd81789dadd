"""An audit as evidence: verifying it and its folder, and comparing it with the last."""

import hashlib
import json
import re
import shutil
import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import dask.dataframe
import pandas as pd
import pytest

import treecourse as tc
from tests.audit import world
from treecourse.verifier.audits import claim_list
from treecourse.verifier.audits.figures import digest_of

SAMPLES = Path(__file__).parents[1] / "samples"
POLICY = {"declines": [{"when": "debt > 8", "code": "K1"}]}
FEWER = {"default": "fixed", "features": {"pay": "increase"}}
ASKED = {"groups": ["side", "age"], "bands": {"age": [45]}, "date": "2026-03-31", "sample": 9}


def other(threshold=None, actions=world.ACTIONS, policy=None, model=None):
    reference = world.people()[world.FEATURES]
    return tc.Explainer(model or world.model(), actions, reference, 0, threshold, policy=policy)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audits") / "q1"
    world.explainer().audit(world.people(), **ASKED, folder=folder)
    return folder


@pytest.fixture(scope="module")
def second(first):
    """It has every part that an audit can have, but for `any_plan`."""
    asked = ASKED | {"date": "2026-06-30", "baseline": world.explainer(), "cross": True}
    folder = first.with_name("q2")
    other(0.8, policy=POLICY).audit(world.people(400, 1), **asked, previous=first, folder=folder)
    return folder


def names(claims):
    return {claim.name for claim in claims}


def numbers(data, path=()):
    if type(data) in (int, float):
        yield path
    elif isinstance(data, dict | list):
        for key in data if isinstance(data, dict) else range(len(data)):
            yield from numbers(data[key], (*path, key))


def edited(data, path):
    data = dict(data) if isinstance(data, dict) else list(data)
    old = data[path[0]]
    data[path[0]] = (
        edited(old, path[1:]) if path[1:] else old + 1 if type(old) is int else old * 0.9 + 0.013
    )
    return data


def resealed(audit):
    return audit | {"digest": digest_of(audit | {"digest": None})}


def resummed(folder):
    files = sorted(p for p in folder.rglob("*") if p.is_file() and p.name != "SHA256SUMS")
    lines = (
        f"{hashlib.sha256(p.read_bytes()).hexdigest()}  {p.relative_to(folder)}\n" for p in files
    )
    (folder / "SHA256SUMS").write_text("".join(lines))


def test_a_folder_verifies_with_the_standard_library(second):
    program = "import sys, treecourse; print(treecourse.verify(sys.argv[1])); "
    program += "sys.exit('numpy' in sys.modules)"
    found = subprocess.run([sys.executable, "-c", program, second], capture_output=True, text=True)
    assert (found.returncode, found.stdout[:2]) == (0, "OK"), found.stdout + found.stderr
    assert {"files", "rows", "drawn", "cases", "proofs"} <= names(tc.verify(second).checked)
    assert len(list((second / "proofs").iterdir())) == 9


def test_every_edited_number_fails_even_with_a_new_digest(second, tmp_path, monkeypatch):
    audit = json.loads((second / "audit.json").read_text())
    # These rest on the rows or the model. Only the digest, a folder or a second run covers them.
    taken_as_given = re.compile(
        r"(settings|model|inputs|actions|realism|blockers|segments|behaviour)\b|curve\.\d+\.budget"
        r"|outcomes\.(costs|lower_bounds)|effort\.proved_cheapest|honoured\.declined|version"
    )
    inner = dict.fromkeys(("baseline", "previous"))
    paths, passed = list(numbers(audit | inner)), []
    # Only the claims about this audit itself; its parts go through the same ones.
    monkeypatch.setattr(claim_list, "_check_part", lambda part: None)
    for path in paths:
        if not taken_as_given.match(".".join(map(str, path))):
            claims = (
                c
                for c in claim_list.readded(edited(audit, path) | {"digest": None})
                if c.name != "digest"
            )
            passed += [] if any(claim.state == "failed" for claim in claims) else [path]
    assert audit["lasting"] and audit["differences"] and len(paths) > 500 and not passed
    monkeypatch.undo()
    for path in list(numbers(audit))[1::150]:
        (tmp_path / "a.json").write_text(json.dumps(edited(audit, path)))
        assert "digest" in names(tc.verify(tmp_path / "a.json").failed)
    for part in inner:
        (tmp_path / "a.json").write_text(
            json.dumps(resealed(edited(audit, (part, "gaps", 0, "gap"))))
        )
        assert part in names(tc.verify(tmp_path / "a.json").failed)


@pytest.mark.parametrize(
    ("name", "old", "new", "claim"),
    [
        ("outcomes.csv", ",without_recourse,", ",with_recourse,", "rows"),
        ("outcomes.csv", ",east,", ",west,", "rows"),
        ("outcomes.csv", ",with_recourse,0.", ",with_recourse,0.0", "rows"),
        ("audit.json", '"seed": 0', '"seed": 1', "drawn"),
        ("proofs/*", '"late": ', '"late": 1', "cases"),
        ("proofs/*", '"budget": 0.3', '"budget": 0.4', "cases"),
        ("proofs/*", '"gap": ', '"gap": 1e9, "x": ', "proofs"),
        ("report.html", "% have a way", "9% have a way", "report"),
        ("report.html", "%</text>", "9%</text>", "report"),
    ],
)
def test_an_edited_file_fails_even_with_new_sums(first, tmp_path, name, old, new, claim):
    folder = shutil.copytree(first, tmp_path / "q1")
    path = min(folder.glob(name))
    path.write_text(path.read_text().replace(old, new, 1))
    assert "files" in names(tc.verify(folder).failed)
    resummed(folder)
    inputs = {"model": world.explainer()} if claim == "report" else {}
    assert claim in names(tc.verify(folder, **inputs).failed)


def test_a_second_run_finds_an_edit_that_keeps_every_sum(first, tmp_path):
    folder = shutil.copytree(first, tmp_path / "q1")
    table = pd.read_csv(folder / "outcomes.csv", dtype=str)
    row = table.new_pay.first_valid_index()
    table.loc[row, "new_pay"] = "77"
    table.to_csv(folder / "outcomes.csv", index=False)
    with pytest.raises(tc.DataError, match=r"outcomes\.csv was edited"):
        world.explainer().audit(world.people(), previous=folder)
    resummed(folder)
    [claim] = tc.verify(folder, world.explainer(), applicants=world.people()).failed
    assert claim.detail.startswith(f"in outcomes.csv, row {row + 1}'s new_pay is given as 77")


def test_a_proof_cannot_stand_in_for_another_or_go_missing(first, tmp_path):
    folder = shutil.copytree(first, tmp_path / "q1")
    one, two, *_ = (folder / "proofs").iterdir()
    one.replace(two)
    assert {"files", "cases"} <= names(tc.verify(folder).failed)


def test_the_inputs_confirm_it_and_others_do_not(first, tmp_path):
    path, people, reference = first / "audit.json", world.people(), world.people()[world.FEATURES]
    whole = {"model": world.model(), "actions": world.ACTIONS, "reference": reference}
    found = tc.verify(first, **whole, applicants=people)
    assert found.ok and names(found.unchecked) == {"origin"}
    assert "model" in names(tc.verify(path, world.model()).checked)
    refit = deepcopy(world.model()).fit(reference, people.late > 4)
    for claim, inputs in (
        ("model", {"model": refit}),
        ("model", {"model": other(0.7)}),
        ("policy", {"policy": POLICY}),
        ("actions", whole | {"actions": FEWER}),
        ("reference", whole | {"reference": reference[::-1]}),
        ("applicants", whole | {"applicants": people.assign(pay=people.pay.clip(1))}),
        ("applicants", whole | {"applicants": people.assign(age=people.age + 1)}),
    ):
        assert names(tc.verify(path, **inputs).failed) == {claim}
    audit = edited(json.loads(path.read_text()), ("realism", "median"))
    (tmp_path / "a.json").write_text(json.dumps(resealed(audit)))
    assert names(tc.verify(tmp_path / "a.json", **whole, applicants=people).failed) == {"search"}


def test_a_rerun_on_dask_writes_the_same_bytes(first, tmp_path):
    table = dask.dataframe.from_pandas(world.people(), npartitions=3, sort=False)
    world.explainer().audit(table, **ASKED, folder=tmp_path / "q1")
    assert (tmp_path / "q1/SHA256SUMS").read_text() == (first / "SHA256SUMS").read_text()


def test_a_folder_is_whole_or_absent(first, tmp_path):
    with pytest.raises(tc.OptionError, match="is there already"):
        world.explainer().audit(world.people(), folder=first)
    with pytest.raises(tc.DataError):
        world.explainer().audit(world.people(), "nothing", folder=tmp_path / "q1")
    assert not list(tmp_path.iterdir())


def test_lasting_audits_and_odd_rows_verify(tmp_path):
    people = world.people()[:60].astype({"pay": object})
    people = people.assign(side=people.side.replace("east", "=east").mask(people.age > 60))
    people.iloc[3, 0] = "much"
    asked = {"steady": True, "decide_only": True, "sample": 2, "limits": {"debt": "fixed"}}
    world.explainer().audit(people, ["side", "late"], **asked, cross=True, folder=tmp_path / "q")
    found = tc.verify(tmp_path / "q", world.explainer(), applicants=people)
    assert found.ok and {"any_plan", "search", "cases"} <= names(found.checked), found


def test_a_folder_of_version_2_still_verifies(tmp_path):
    shutil.unpack_archive(SAMPLES / "audit-folder-2.zip", tmp_path)
    found = tc.verify(tmp_path)
    assert found.ok and {"previous", "rows", "cases", "proofs"} <= names(found.checked), found


def test_version_1_is_checked_as_far_as_it_can_be_and_compared(tmp_path):
    found = tc.verify(SAMPLES / "audit-1.json")
    assert found.ok and {"shares", "gaps"} <= names(found.checked)
    assert {"digest", "search"} <= names(found.unchecked)
    old = json.loads((SAMPLES / "audit-1.json").read_text())
    (tmp_path / "a.json").write_text(json.dumps(edited(old, ("groups", 0, "with_recourse"))))
    assert not tc.verify(tmp_path / "a.json").ok
    audit = world.explainer().audit(world.people()[:50], previous=SAMPLES / "audit-1.json")
    assert audit.previous.to_dict() == old | {"notes": []}
    assert audit.previous.by_group.impact_ratio.min() == pytest.approx((23 / 35) / (35 / 41))
    assert audit.changed["model"] and audit.changed["applicants"]  # there are fewer of them
    audit.save_json(tmp_path / "b.json")
    assert tc.verify(tmp_path / "b.json").ok


@pytest.mark.parametrize(
    ("given", "changed"),
    [
        ({}, set()),
        ({"threshold": 0.8}, {"cutoff"}),
        ({"policy": POLICY}, {"policy"}),
        ({"actions": FEWER}, {"actions"}),
    ],
)
def test_each_change_is_told_apart(first, given, changed):
    audit = other(**given).audit(world.people(), decide_only=True, previous=first / "audit.json")
    assert {name for name, has_changed in audit.changed.items() if has_changed} == changed
    assert audit.previous.to_dict() == tc.Audit.load(first / "audit.json").to_dict()


def test_tables_are_not_said_to_change_because_other_columns_are_read(first, tmp_path):
    people, policy = world.people(), {"declines": [{"when": "age > 60"}]}
    today = tc.Explainer(world.model(), FEWER, people, 0, policy=policy)
    audit = today.audit(people, decide_only=True, previous=first / "audit.json")
    found = [audit.changed[name] for name in ("model", "reference", "applicants")]
    assert found == [False, None, None]
    audit.save_json(tmp_path / "a.json")
    assert tc.verify(tmp_path / "a.json").ok


def test_only_the_last_audit_is_kept(second, tmp_path):
    last = tc.Audit.load(second / "audit.json")
    assert "Acceptance has changed: down for" in str(last)
    audit = world.explainer().audit(world.people()[:40], decide_only=True, previous=last)
    assert audit.previous.summary == last.summary and audit.previous.previous is None
    audit.save_json(tmp_path / "a.json")
    assert tc.verify(tmp_path / "a.json").ok
    (tmp_path / "b.json").write_text(json.dumps(edited(last.to_dict(), ("summary", "rows"))))
    with pytest.raises(tc.DataError, match="edited"):
        world.explainer().audit(world.people(), previous=tmp_path / "b.json")


def test_plans_are_counted_as_the_model_and_the_policy_decide(first, second, tmp_path):
    people = world.people().rename_axis("id")
    plans = world.explainer().recourse_many(people, "max-percentile", 0.3)
    rows, table = plans.rows[[plan.has_plan for plan in plans]], plans.to_frame()
    passes = world.accepts(rows, 0.8)
    expected = {"issued": len(rows), "honoured": (passes & (rows.debt <= 8)).sum()}
    expected["declined"] = (passes & (rows.debt > 8)).sum()
    assert 0 < expected["honoured"] < len(rows)
    table[::-1].to_csv(tmp_path / "by_id.csv")
    table.to_parquet(tmp_path / "in_order.parquet", index=False)
    moved = table[::-1].reset_index().rename(columns=str.upper)
    moved[[*moved.columns[1:], "ID"]].to_csv(tmp_path / "moved.csv", index=False)
    people.to_csv(tmp_path / "people.csv")
    today = other(0.8, policy=POLICY)
    for given, issued_to in (
        (plans, None),
        (first, None),
        (table[::-1], people),
        (table.set_axis(table.index.astype(float)), people),
        (table.dropna(subset="plan"), tmp_path / "people.csv"),
        (tmp_path / "by_id.csv", people),
        (tmp_path / "by_id.csv", tmp_path / "people.csv"),
        (tmp_path / "moved.csv", tmp_path / "people.csv"),
        (tmp_path / "in_order.parquet", people),
    ):
        found = today.audit(people[:5], decide_only=True, plans=given, issued_to=issued_to).honoured
        assert {name: found[name] for name in expected} == expected
    assert tc.Audit.load(second / "audit.json").honoured == found
    with pytest.warns(tc.TreecourseWarning, match="taken to be for today's"):
        found = today.audit(people[:300], decide_only=True, plans=table).honoured
    assert found["unmatched"] == (~rows.index.isin(people.index[:300])).sum()
    with pytest.raises(tc.OptionError, match="no ids"):
        today.audit(people[:5], plans=tmp_path / "in_order.parquet", issued_to=people[:9])


def test_two_quarters_from_the_command_line(demo_folder, treecourse):
    setup = "--actions", "actions.toml", "--reference", "train.csv"
    common = "model.json", "applicants.csv", *setup, "--desired", 0, "--id", "id"
    audit = "audit", *common, "-g", "region", "--sample", 3, "--date", "2026-03-31"
    assert treecourse("explain", *common, "--out", "plans.csv").status == 0
    assert treecourse(*audit, "--out", "q1.json", "--decide-only").status == 0
    since = "--previous", "q1.json", "--plans", "plans.csv", "--issued-to", "applicants.csv"
    more = "--policy", "policy.toml", "--chunk-rows", 70, "--min-impact-ratio", 0.99
    found = treecourse(*audit, *since, *more, "--folder", "q2")
    assert found.status == 1 and "the impact ratio of east" in found.err
    assert "the policy changed; the model" in " ".join(found.out.split())
    inputs = "--model", "model.json", *setup, *more[:2], "--applicants", "applicants.csv"
    found = treecourse("verify", "q2", *inputs, *since[2:])
    assert found.status == 0 and "2 not checked" in found.out, found.out
    assert len(pd.read_csv("q2/outcomes.csv")) == 200
    Path("q2/report.html").write_text("All is well.")
    assert treecourse("verify", "q2").status == 1
