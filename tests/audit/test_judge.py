import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import treecourse as tc
from tests.audit.world import ACTIONS, FEATURES, accepts, cheapest, explainer, model, people

SAMPLE = Path(__file__).parents[1] / "samples" / "judgement-1.json"


@pytest.fixture(scope="module")
def rejected():
    return people()[~accepts(people())]


def furthest(table):
    return table.assign(pay=(table.pay + 3).clip(0, 9), debt=(table.debt - 2).clip(0, 9))


def test_our_own_plans_are_as_good_as_advice_can_be(rejected):
    found = explainer().judge(people(), explainer().recourse_many(people()).rows).summary
    share = np.isfinite(cheapest(rejected)).mean()
    assert found["rejected"] == len(rejected)
    assert found["validity"] == found["constrained_validity"] == found["best_possible"] == share
    assert found["retained"] == found["median_cost_ratio"] == 1
    assert found["optimal"] == found["compared"] == found["valid"]


def test_advice_that_rewrites_the_past(rejected):
    allowed = furthest(rejected)
    edited = allowed.assign(late=np.where(allowed.age % 2, 0, allowed.late))
    judgement = explainer().judge(rejected, edited, "max-percentile")
    found, legal, valid = judgement.summary, edited.late == rejected.late, accepts(edited)
    assert found["validity"] == valid.mean() and found["retained"] == legal[valid].mean() < 1
    assert found["constrained_validity"] == (valid & legal).mean()
    assert found["validity_after_undoing"] == accepts(allowed).mean()
    assert judgement.broken.iloc[:, :3].to_numpy().tolist() == [
        ["late", "cannot be changed", (~legal).sum()]
    ]
    lines = judgement.to_frame()
    assert lines.index.equals(edited.index) and lines.legal.tolist() == legal.tolist()
    works = lines[valid & legal]
    assert works.optimal_cost.tolist() == pytest.approx(cheapest(rejected[valid & legal]))
    assert (works.cost >= works.optimal_cost).all() and found["median_cost_ratio"] > 1
    assert "late cannot be changed" in str(judgement)


def test_values_between_steps_are_told_apart(rejected):
    table = rejected.query("pay < 6")
    edited = furthest(table).assign(pay=table.pay + 2.9)
    found = explainer().judge(table, edited).summary
    assert found["constrained_validity"] == 0
    assert found["constrained_validity_off_step"] == accepts(edited).mean() > 0


def test_float32_rounding_is_no_change(rejected):
    table = rejected[FEATURES].assign(late=rejected.late + 0.1234567891)
    assert explainer().judge(table, furthest(table).astype(np.float32)).broken.empty


def test_a_broken_rule_is_named(rejected):
    actions = ACTIONS | {"rules": [{"require": "pay <= debt + 9 * late"}]}
    ruled = tc.Explainer(model(), actions, people()[FEATURES], 0)
    table = pd.DataFrame([{"pay": 1, "debt": 9, "late": 0}] * 2)
    broken = ruled.judge(table, table.assign(pay=[9, 2], debt=7)).broken
    assert broken.subject.tolist() == ["pay", "pay <= debt + 9 * late"]
    assert broken.share.tolist() == [0.5, 0.5]


def test_an_applicant_counts_by_their_best_row_or_fails_without_one(rejected):
    some = rejected[::2]
    edited = pd.concat([some, furthest(some)])[::-1]
    by_index = explainer().judge(rejected, edited).summary
    assert by_index["advised"] == len(some)
    assert by_index["constrained_validity"] == accepts(furthest(some)).sum() / len(rejected)
    tables = (table.reset_index(names="id") for table in (rejected, edited))
    assert explainer().judge(*tables, on="id").summary == by_index


def test_unreadable_advice_does_not_work(rejected):
    judgement = explainer().judge(rejected, rejected.assign(pay="more"))
    assert judgement.summary["validity"] == 0 and judgement.summary["errors"] == len(rejected)
    assert "not a number" in judgement.to_frame().message.iloc[0]
    assert explainer().judge(rejected, rejected.head(0)).summary["advised"] == 0
    accepted = people()[accepts(people())]
    assert "no advice to judge" in str(explainer().judge(accepted, accepted))


def test_rows_that_cannot_be_matched_are_refused(rejected):
    plain = rejected.reset_index(drop=True)
    for table, edited, message in (
        (plain, plain.head(5), "says whose each row is"),
        (rejected.head(5), rejected.tail(5), "which no applicant has"),
        (plain[::-1], plain, "by index or by position"),
        (pd.concat([rejected] * 2), rejected, "More than one applicant"),
        (rejected, rejected.drop(columns="debt"), "'debt' in the edited rows"),
    ):
        with pytest.raises(tc.DataError, match=message):
            explainer().judge(table, edited)


def test_the_json_keeps_every_key_of_version_1(rejected, tmp_path):
    explainer().judge(rejected, rejected.assign(late=0)).save_json(tmp_path / "now.json")
    now, sample = (json.loads(path.read_text()) for path in (tmp_path / "now.json", SAMPLE))
    assert (now["format"], now["version"]) == (sample["format"], sample["version"])
    assert now.keys() >= sample.keys() and now["summary"].keys() >= sample["summary"].keys()
    assert now["broken"][0].keys() >= sample["broken"][0].keys()


def test_a_row_of_gaps_is_no_advice():
    table = people()[:40]
    for edited in (table[:0].reindex(table.index), [None] * 40):
        judgement = explainer().judge(table, edited)
        assert judgement.summary["advised"] == judgement.summary["errors"] == 0
        assert judgement.to_frame().message.eq("The row is empty.").all()


def test_a_row_of_gaps_is_not_valid_where_the_model_accepts_it():
    X, gaps = pd.DataFrame({"pay": [1.0, 2, 3, 4, 5]}), pd.DataFrame({"pay": [np.nan] * 5})
    tree = tc.RecourseTreeClassifier({"default": "any"}).fit(X, [1, 0, 0, 0, 0])
    ex = tc.Explainer(tree, {"default": "any"}, X, desired=0)
    assert ex.accepts(gaps).all() and ex.judge(X, gaps).summary["validity"] == 0


def test_an_id_may_be_the_index():
    table = people()[:40].rename_axis("who")
    judgement = explainer().judge(table, table.reset_index()[::-1], on="who")
    assert judgement.summary["advised"] == judgement.summary["rejected"] > 0
