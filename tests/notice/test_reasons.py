import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import treecourse as tc
from tests.ledger.support import names
from tests.notice.world import FIELDS, POLICY, explainer, mean_gaps, people
from tests.policy import lender
from tests.policy.lender import BOOK, FEATURES
from treecourse.demo.book import loan_book
from treecourse.demo.files import write_demo_files
from treecourse.report.reason_text import NO_WORDING

pytestmark = pytest.mark.filterwarnings("ignore::treecourse.TreecourseWarning")


@pytest.fixture(scope="module")
def ex(booster):
    return explainer(booster)


def tree(depth=4, columns=FEATURES, target=BOOK.good, book=BOOK):
    return DecisionTreeClassifier(max_depth=depth, min_samples_leaf=10, random_state=0).fit(
        book[columns], target
    )


def kinds(notice):
    return {(flag.kind, flag.holds) for flag in notice.flags}


def assert_verifies(notice, path, model=None):
    notice.save(path / "case.json")
    result = tc.verify(path / "case.json", model)
    assert result.ok and {"reasons", "groups", "ranking"} <= names(result.checked), result


@pytest.mark.parametrize("against", ["cutoff", "everyone"])
@pytest.mark.parametrize("kind", ["booster", "average"])
def test_reasons_are_the_mean_ledger_summed_by_group(booster, kind, against, tmp_path):
    model, past = booster, BOOK.head(40)
    if kind == "average":
        members = [("a", tree(3)), ("b", RandomForestClassifier(3, max_depth=3, random_state=0))]
        model = VotingClassifier(members, voting="soft").fit(BOOK[FEATURES], BOOK.good)
    ex = lender.explainer(model, POLICY | {"cutoffs": []}, reference=past)
    others = past if against == "everyone" else past[ex.accepts(past)]
    assert len(others) > 3 and (against == "everyone" or len(others) <= 30)
    clear = BOOK[~lender.is_declined(BOOK)]
    row = clear.iloc[ex.probability(clear).argmin()]
    notice, expected = ex.notice(row, against=against), mean_gaps(ex, row, others)
    assert [reason.code for reason in notice.reasons] == list(expected) != []
    assert [r.contribution for r in notice.reasons] == pytest.approx(list(expected.values()))
    assert_verifies(notice, tmp_path, model)


def test_groups_are_summed_before_they_are_ranked(ex, booster):
    rows, moved = people(booster, False, False).head(60), 0
    for (_, row), notice in zip(rows.iterrows(), ex.notices(rows, reasons=1), strict=True):
        (first,), parts = notice.reasons, ex.reasons(row).by_feature.contribution
        sums = {one["code"]: parts[one["features"]].sum() for one in POLICY["reasons"]}
        sums["R07"] += parts["debt_ratio"]
        assert first.code == max(sums, key=sums.get)
        moved += parts.index[0] not in first.features
    assert moved


def test_a_batch_gives_each_row_its_own_notice(ex):
    rows = BOOK.head(12).astype({"income": object})
    rows.loc[3, "income"] = "plenty"
    notices = ex.notices(rows, FIELDS | {"name": "Reader"}, field_columns={"region": "region"})
    assert notices[3].status == "error" and "plenty" in notices.to_frame().message[3]
    with pytest.raises(tc.DataError, match="no notice"):
        notices[3].text()
    for place in rows.index.drop(3):
        fields = FIELDS | {"name": "Reader", "region": BOOK.region[place]}
        assert notices[place].to_dict() == ex.notice(BOOK.iloc[place], fields).to_dict()
    assert len(ex.notices(BOOK.head(0)).to_frame()) == 0 and len(notices[2:5]) == 3
    assert pickle.loads(pickle.dumps(notices[0])).text() == notices[0].text()


def test_knock_outs_come_first_and_each_code_once(booster, tmp_path):
    row = people(booster, False, True).query("bankrupt == 1 and amount > 0.8 * price").iloc[0]
    notice = explainer(booster).notice(row, reasons=2)
    assert [r.code for r in notice.reasons][:2] == ["K2", "K1"]
    assert [r.is_knock_out for r in notice.reasons] == [True, True, False]
    assert_verifies(notice, tmp_path)
    first = notice.reasons[2].code
    same = [one | {"code": first} for one in POLICY["declines"]]
    notice = explainer(booster, declines=same).notice(row)
    assert [r.code for r in notice.reasons].count(first) == 1 and notice.reasons[0].is_knock_out
    assert_verifies(notice, tmp_path)


def test_a_knock_out_alone_and_an_accepted_applicant(ex, booster, tmp_path):
    notice = ex.notice(people(booster, True, True).iloc[0], FIELDS)
    assert all(r.is_knock_out for r in notice.reasons) and "been enough" in " ".join(
        notice.text().split()
    )
    assert_verifies(notice, tmp_path)
    notice = ex.notice(people(booster, True, False).iloc[0], style="eu", offer="amount")
    assert (notice.status, notice.reasons, notice.flags) == ("accepted", (), ())
    assert "meets the requirements" in notice.text() and "sorry" not in notice.text()
    assert_verifies(notice, tmp_path)


def test_what_has_no_code_is_flagged_and_never_printed_raw(booster, tmp_path):
    rows = people(booster, False, False)
    notices = lender.explainer(booster).notices(rows, FIELDS, reasons=1, max_changes=0)
    by_first = {one.reasons[0].features[0]: one for one in notices}
    assert by_first["income"].status == "ready" and kinds(by_first["income"]) == {
        ("uncoded", False)
    }
    for name, words in (("tenure", NO_WORDING), ("amount", "Amount")):
        notice = by_first[name]
        assert (notice.status, notice.reasons[0].code, notice.reasons[0].text) == (
            "held",
            None,
            words,
        )
        assert notice.flags[0].features == (name,) and notice.flags[0].holds
        assert "tenure" not in notice.text() + notice.html() and "no code" not in notice.text()
        assert_verifies(notice, tmp_path)
    bare = explainer(booster, declines=[{"when": "bankrupt == 1"}])
    row = BOOK.query("bankrupt == 1").iloc[0]
    with pytest.warns(tc.TreecourseWarning, match="has no code or text"):
        assert "bankrupt" not in bare.notice(row).text() + bare.report(row).letter()


def test_a_protected_reason_is_kept_and_holds_the_notice(tmp_path):
    columns = ["age", "income"]
    model = tree(2, columns, BOOK.age + BOOK.income / 500 > 45)
    actions = {
        "default": "fixed",
        "features": {"age": {"label": "Age"}},
        "time": {"max_months": 24, "per_year": {"age": 1}},
    }
    row, policy = BOOK.query("age < 22").iloc[0], {"protected": ["age"]}
    ex = lender.explainer(model, policy, actions)
    notice = ex.notice(row)
    assert notice.reasons[0].text == NO_WORDING and ("protected", True) in kinds(notice)
    assert not ex.reasons(row)[0].passes_with_time and "with time" not in str(ex.contrast(row))
    policy["reasons"] = [{"code": "R9", "text": "Stage of life", "features": columns}]
    notice = lender.explainer(model, policy, actions).notice(row, FIELDS)
    assert notice.reasons[0].code == "R9" and kinds(notice) == {("protected", True)}
    assert notice.status == "held" and "protected" not in notice.text()


def test_without_a_policy_dummies_and_derived_features_still_count_together(tmp_path):
    book = BOOK.join(pd.get_dummies(BOOK.region, dtype=int)).assign(log_debt=np.log(BOOK.debt))
    columns = ["north", "south", "west", "log_debt"]
    model = tree(4, columns, (book.debt < 700) & (book.region != "west"), book)
    actions = {
        "default": "fixed",
        "features": {"debt": {"label": "Debt"}},
        "rules": [
            {"one_hot": columns[:3], "label": "Region"},
            {"derive": "log_debt", "formula": "log(debt)"},
        ],
    }
    notice = tc.Explainer(model, actions, book, True).notice(
        book.query("west == 1 and debt > 900").iloc[0]
    )
    assert {(r.text, r.features) for r in notice.reasons} <= {
        ("Region", (*columns[:3],)),
        ("Debt", ("log_debt",)),
    }
    assert (
        notice.reasons
        and notice.status == "held"
        and "from 0 to 1" in " ".join(notice.text().split())
    )
    assert_verifies(notice, tmp_path)


def with_ratios(X):
    return pd.DataFrame({"burden": X.debt / X.income, "reach": X.amount / X.income})


def test_a_computed_column_counts_with_its_inputs_or_where_it_is_listed(tmp_path):
    model = make_pipeline(FunctionTransformer(with_ratios), tree(5))
    model.fit(
        BOOK[["debt", "income", "amount"]],
        (BOOK.debt / BOOK.income < 0.3) & (BOOK.amount / BOOK.income < 4),
    )
    row = BOOK.query("debt / income > 0.4 and amount / income > 5").iloc[0]
    rows = pd.DataFrame([row, row.copy().replace({row.debt: 50.0})])
    policy = {"reasons": POLICY["reasons"]}
    found = lender.explainer(model, policy).notices(rows)
    assert any(r.code == "R07" and "burden" in r.features for one in found for r in one.reasons)
    assert any((r.code, r.features) == (None, ("reach",)) for one in found for r in one.reasons)
    assert_verifies(found[1], tmp_path)
    policy = {
        "reasons": [POLICY["reasons"][0], {"code": "R1", "text": "Much", "features": ["reach"]}]
    }
    notice = lender.explainer(model, policy).notice(rows.iloc[1])
    assert notice.reasons[0].code == "R1" and notice.status == "ready"
    assert_verifies(notice, tmp_path, model)


def test_several_models_give_the_reasons_of_the_one_that_falls_furthest_short(tmp_path):
    models = [tree(2, target=BOOK.tenure > 30), tree(2, target=BOOK.amount < 9000)]
    ex = lender.explainer(models, {"reasons": POLICY["reasons"]})
    queries = (
        "tenure < 20 and amount < 8000",
        "tenure > 40 and amount > 10000",
        "tenure < 20 and amount > 10000",
    )
    notices = ex.notices(pd.concat([BOOK.query(one).head(1) for one in queries]), FIELDS)
    assert [[r.code for r in one.reasons] for one in notices[:2]] == [["R03"], ["R02"]]
    assert [kinds(one) for one in notices] == [set(), set(), {("several_scores", False)}]
    assert_verifies(notices[1], tmp_path, models)


def test_someone_above_everyones_mean_is_compared_with_the_cutoff(tmp_path):
    model = DecisionTreeRegressor(max_depth=5).fit(BOOK[["debt"]], BOOK.debt)
    ex = tc.Explainer(model, {"default": "any"}, BOOK, "low", 200)
    notice = ex.notice({"debt": 400}, against="everyone")
    assert ("baseline", False) in kinds(notice) and notice.reasons[0].contribution > 0
    assert "range from 50 to 1450, and lower is better" in " ".join(notice.text().split())
    assert_verifies(notice, tmp_path)


def test_an_offset_is_a_reason_too(tmp_path):
    xgboost = pytest.importorskip("xgboost")
    book = BOOK.assign(start=BOOK.tenure / 10 - 3)
    model = xgboost.XGBClassifier(n_estimators=3, max_depth=2, n_jobs=1)
    model.fit(book[["debt"]], book.good, base_margin=book.start)
    ex = tc.Explainer(
        model,
        {"features": {"debt": {"change": "any"}}},
        book,
        1,
        model_options=tc.ModelOptions(offset="start"),
    )
    notice = ex.notice(book.query("tenure == 0").iloc[0])
    assert notice.reasons[0].features == ("start",)
    assert_verifies(notice, tmp_path)
    json.dumps(notice.to_dict(), allow_nan=False)


def test_a_reason_that_rests_on_a_missing_value_says_so(tmp_path):
    book = pd.DataFrame({"debt": [1, 2, 8, 9, np.nan, np.nan]})
    model = DecisionTreeClassifier().fit(book, book.debt < 5)
    actions = {"features": {"debt": {"change": "any", "label": "Debt"}}}
    policy = {"reasons": [{"code": "R1", "text": "Debts are high", "features": ["debt"]}]}
    ex = tc.Explainer(model, actions, book, True, policy=policy)
    for debt, is_told in (9, False), (np.nan, True):
        row = {"debt": debt}
        notices = [ex.notice(row, style=style) for style in ("us", "eu")]
        for text in (*(one.text() for one in notices), ex.report(row).letter()):
            assert ('we have no value for "Debt"' in " ".join(text.split())) == is_told
        assert notices[0].reasons[0].text == "Debts are high"


def test_a_clean_record_that_ranks_as_a_reason_holds_the_notice_or_is_skipped(tmp_path):
    """The tree parts the applicant from the late payers at `late`, though debt makes the gap."""
    cells = [(0, 9, 3.0), (0, 1, 10.0), (1, 9, 0.0), (1, 1, 4.0)]
    book = pd.DataFrame(cells, columns=["late", "debt", "worth"])
    fitted = book.iloc[[0, 1, 1, 1, 2, 3, 3, 3]]
    model = DecisionTreeRegressor().fit(fitted[["late", "debt"]], fitted.worth)
    reasons = [{"code": name, "text": name, "features": [name]} for name in ("late", "debt")]
    ex = tc.Explainer(model, {"default": "any"}, book, "high", 3.5, policy={"reasons": reasons})
    clean, late = ex.notices(book.iloc[[0, 2]], FIELDS)
    assert [reason.code for reason in clean.reasons] == ["debt", "late"]
    assert [(one.kind, one.features) for one in clean.flags if one.holds] == [
        ("doubtful", ("late",))
    ]
    assert (clean.status, late.status) == ("held", "ready")
    assert "--skip-doubtful" in clean.flags[0].text
    skipping, same = ex.notices(book.iloc[[0, 2]], FIELDS, skip_doubtful=True)
    assert skipping.reasons == clean.reasons[:1] and same.to_dict() == late.to_dict()
    assert skipping.status == "ready" and skipping.flags[0].kind == "skipped"
    assert_verifies(skipping, tmp_path)
    assert "skipped" in names(tc.verify(tmp_path / "case.json").unchecked)


def test_the_next_reason_takes_the_place_of_a_skipped_one(tmp_path):
    write_demo_files(tmp_path)
    files = (tmp_path / name for name in ("model.json", "actions.toml", "train.csv"))
    ex, rows = tc.Explainer(*files, 0, policy=tmp_path / "policy.toml"), loan_book(300, 1)
    asked, refilled = {"steady": False, "max_changes": 0}, []
    every, skipping = (
        ex.notices(rows, reasons=99, **asked),
        ex.notices(rows, skip_doubtful=True, **asked),
    )
    for whole, notice in zip(every, skipping, strict=True):
        doubtful = [flag.features for flag in whole.flags if flag.kind == "doubtful"]
        sound = [one for one in whole.reasons if one.is_knock_out or one.features not in doubtful]
        assert list(notice.reasons) == sound[:4] and notice.status != "held"
        assert (("skipped", False) in kinds(notice)) == (notice.reasons != whole.reasons[:4])
        refilled += [notice] * (len(sound) > 3 and notice.reasons != whole.reasons[:4])
    assert_verifies(refilled[0], tmp_path)


def test_the_letter_and_the_page_give_the_notices_reasons(ex, booster):
    row = people(booster, False, True).iloc[0]
    report, reasons = ex.report(row, plans=1), ex.notice(row).reasons
    letter, page = report.letter(), report._repr_html_()
    places = [letter.index(f"{one.text} ({one.code})") for one in reasons]
    assert places == sorted(places) and "debt_ratio" not in letter
    assert all(one.text in page for one in reasons)
