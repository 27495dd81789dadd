import datetime
import html
import itertools
import json
import re
from pathlib import Path

import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import treecourse as tc
from tests.notice.world import FIELDS, explainer, people
from tests.policy import lender
from tests.policy.lender import BOOK

pytestmark = pytest.mark.filterwarnings("ignore::treecourse.TreecourseWarning")
INPUTS = ["--actions", "actions.toml", "--reference", "train.csv", "--desired", 0]
INPUTS += ["--policy", "policy.toml"]


@pytest.fixture(scope="module")
def ex(booster):
    return explainer(booster)


@pytest.fixture(scope="module")
def row(ex, booster):
    rows = people(booster, False, False).head(20)
    return rows[[plan.has_plan for plan in ex.recourse_many(rows, steady=True)]].iloc[[0]]


def words(text):
    return " ".join(text.split())


@pytest.mark.parametrize("style", ["us", "eu"])
def test_the_text_the_page_and_the_data_agree(ex, booster, row, style):
    fields = FIELDS | {"date": datetime.datetime(2026, 3, 1), "loan_officer": "J. Example"}
    notice = ex.notice(row, fields, style=style)
    data = json.loads(json.dumps(notice.to_dict(), allow_nan=False))
    points = lender.points(booster, BOOK)
    score = data["score"]
    assert (score["low"], score["high"]) == pytest.approx((points.min(), points.max()), abs=0.01)
    due = [
        "Date: 2026-03-01 Loan officer: J. Example",
        f"{lender.points(booster, row)[0]:.1f} points",
    ]
    due += [f"{one.text} ({one.code})" for one in notice.reasons] + [*notice.plan.steps]
    due += [entry["text"] for entry in data["alone"] if entry["changes_decision"]]
    due += ["automated" if style == "eu" else "Equal Credit Opportunity Act"]
    for text in (notice.text(), html.unescape(re.sub("<[^>]+>", " ", notice.html()))):
        assert [part for part in due if part not in words(text)] == []
    assert notice.plan.steady and lender.accepted(booster, pd.DataFrame([notice.plan.row])).all()
    assert bool(data["alone"]) == (style == "eu")


def test_without_a_plan_it_claims_only_what_was_proved(ex, row):
    fixed = dict.fromkeys(["income", "debt", "amount"], "fixed")
    for narrow in ({"budget": 1e-9}, {"limits": fixed}):
        assert "a limited range" in words(ex.notice(row, **narrow).text())


def test_only_someone_with_an_unsteady_plan_hears_that_other_changes_might_work(tmp_path):
    """Only a debt of exactly 2 is accepted, and only for those who are not barred."""
    X = pd.DataFrame(itertools.product(range(4), range(2)), columns=["debt", "barred"])
    model = DecisionTreeClassifier().fit(X, (X.debt == 2) & (X.barred == 0))
    ex = tc.Explainer(model, {"default": "fixed", "features": {"debt": "decrease"}}, X, True)
    for unsteady, stuck in ex.notices(X[6:]), (ex.notice(X.iloc[6]), ex.notice(X.iloc[7])):
        assert "Other changes might" in words(unsteady.text())
        assert "none of them, alone or together" in words(stuck.text())
    stuck.save(tmp_path / "case.json")
    assert "steady" not in json.loads((tmp_path / "case.json").read_text())["plan"]["options"]
    assert tc.verify(tmp_path / "case.json", model).ok


def test_a_counter_offer_is_accepted(ex, booster):
    rows = people(booster, True, True).query("bankrupt == 0").head(3)
    for (_, row), notice in zip(rows.iterrows(), ex.notices(rows, offer="amount"), strict=True):
        (offer,) = notice.to_dict()["offers"]
        assert offer["text"] in words(notice.text())
        both = pd.DataFrame([row, row]).assign(amount=[offer["amount"], offer["amount"] + 500])
        assert lender.accepted(booster, both).tolist() == [True, False]


def test_a_stated_range_is_printed_and_checked(ex, row):
    notice = ex.notice(row, FIELDS, score_range=(300, 850))
    assert "Scores range from 300 to 850 points" in words(notice.text()) and not notice.flags
    assert ex.notice(row, score_range=(700, 850)).status == "held"
    assert "'agency'" in ex.notice(row, {"date": "today"}).flags[0].text


def test_the_lenders_fields_stay_text(ex, row, tmp_path):
    fields = {"lender": "# <b>A & B</b>\x1b", "address": "1. Road\n\n- {{ 1 + 1 }} $body"}
    notice = ex.notice(row, fields)
    assert notice.text().startswith("# <b>A & B</b>\\x1b\n1. Road\n- {{ 1 + 1 }} $body\n")
    assert "<p># &lt;b&gt;A &amp; B&lt;/b&gt;\\x1b<br>\n1. Road<br>" in notice.html()
    (tmp_path / "own.html").write_text("<i>{{ fields.lender }}</i>")
    assert notice.html(tmp_path / "own.html").startswith("<i># &lt;b&gt;")
    with pytest.raises(tc.OptionError, match="no plain text"):
        notice.text(tmp_path / "own.html")


def test_a_template_of_ones_own_sees_only_the_applicants_part(ex, row, tmp_path):
    notice, path = ex.notice(row, {"name": "Reader"}), tmp_path / "own.txt"
    path.write_text("# {{ name }}\n- {{ reasons[0].code }}")
    assert notice.text(path) == f"Reader\n======\n\n  - {notice.reasons[0].code}\n"
    assert "<h1>Reader</h1>" in notice.html(path)
    for source, message in (
        ("{{ lender }}", "A notice can use"),
        ("{{ fields.clear() }}", "not allowed"),
    ):
        path.write_text(source)
        with pytest.raises(tc.DataError, match=message):
            notice.text(path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"style": "US "}, "style must be"),
        ({"against": "every"}, "against must be"),
        ({"reasons": 0}, "reasons"),
        ({"fields": ["date"]}, "must be a dictionary"),
        ({"fields": {1: "x"}}, "must be text"),
        ({"fields": {"date": [1]}}, "one value"),
        ({"fields": {"date": "x" * 10_001}}, "10,000 characters"),
        ({"score_range": (850, 300)}, "lowest and the highest"),
        ({"offer_by": "tenure"}, "goes with offer"),
        ({"offer": "amuont"}, "amount"),
        ({"budgte": 1}, "no option 'budgte'"),
    ],
)
def test_bad_options_are_refused_whoever_the_applicant_is(ex, booster, options, message):
    with pytest.raises(tc.TreecourseError, match=message):
        ex.notice(people(booster, True, False).iloc[0], **options)


def test_the_command(demo_folder, treecourse):
    def notice(*more):
        return treecourse("notice", "model.json", "few.csv", *INPUTS, "--id", "id", *more)

    table = pd.read_csv("applicants.csv", dtype=str).head(8).assign(account="007")
    table.loc[1, "id"], table.loc[4, "income"], table.loc[5, "account"] = "../a/b", "much", None
    table.to_csv("few.csv", index=False)
    formats = [part for one in ("text", "html", "json", "case") for part in ("--format", one)]
    fields = ["--field", "date=1 March", "--field-column", "account=account"]
    done = notice("--out", "all", *fields, *formats)
    assert done.status == 3 and "Row 5" in done.err and "4 ready, 3 accepted, 1 error" in done.err
    index = pd.read_csv("all/index.csv")
    assert index.file[1] == "ready/2-a-b.txt" and index.file.count() == 4
    text = Path("all", index.file[1]).read_text()
    assert "Date: 1 March\nAccount: 007\n" in text and text in notice(*fields).out
    assert (
        len(list(Path("all").glob("*/*"))) == 16 and treecourse("verify", "all/cases").status == 0
    )

    Path("own.txt").write_text(
        treecourse("notice", "--show-template", "us").out + "{{ fields.account }}"
    )
    Path("policy.toml").write_text(Path("policy.toml").read_text().replace('text = "The loan', "#"))
    notice("--out", "own", *fields, "--template", "own.txt", "--against", "everyone")
    index = pd.read_csv("own/index.csv")
    assert index.status[5] == "error" and "own.txt, line" in index.message[5]
    notice("--out", "held", "--format", "html")
    assert pd.read_csv("held/index.csv").file[5] == "held/6-P05006.html"

    before = sorted(Path().rglob("*"))
    for arguments, message in (
        (["--out", "all"], "is there already"),
        (["--out", "new", "--field-column", "name=nobody"], "no column 'nobody'"),
        (["--out", "new", "--offer", "nothing"], "nothing"),
        (["--field", "date"], "NAME=TEXT"),
        (["--score-range", "300"], "LOW,HIGH"),
    ):
        refused = notice(*arguments)
        assert refused.status == 2 and message in refused.err
    assert sorted(Path().rglob("*")) == before
