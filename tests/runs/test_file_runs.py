"""What the commands do with files, done without them."""

import tomllib

import pandas as pd
import pytest

import treecourse as tc
from tests.audit.world import FEATURES, cheapest, explainer, model, outcomes, people
from treecourse.advice.options import SearchOptions
from treecourse.audit.scope import Scope
from treecourse.explainer import advisor_of
from treecourse.results.audit import record_of
from treecourse.runs.applicant_file import find_applicant, open_applicants
from treecourse.runs.drafting_runs import draft_action_file
from treecourse.runs.file_audit import audit_file
from treecourse.runs.file_plans import plan_file
from treecourse.runs.options import RunOptions

OPTIONS = SearchOptions("max-percentile", 0.3)
RUN = RunOptions({}, jobs=1, chunk_rows=25)


@pytest.fixture
def applicants():
    return people()[:60]


@pytest.fixture
def path(tmp_path, applicants):
    applicants.to_csv(tmp_path / "people.csv", index_label="who")
    return tmp_path / "people.csv"


@pytest.fixture
def advisor():
    return advisor_of(explainer())


@pytest.fixture
def table(path, advisor):
    with open_applicants(path, [advisor], "who") as table:
        yield table


def test_plans_come_with_alternatives_and_cases(advisor, table, applicants, tmp_path):
    details = {"id": "who", "alternatives": 2, "save_cases": tmp_path / "cases"}
    with plan_file(advisor, table, OPTIONS, RUN, tmp_path / "plans.csv", **details) as frames:
        plans = pd.concat(frames)
    assert plans.who.tolist() == list(map(str, applicants.index))
    solved, second = plans.status == "optimal", plans.dropna(subset="cost_2")
    assert plans.cost[solved].tolist() == pytest.approx(cheapest(applicants)[solved])
    assert len(second) and (second.cost_2 >= second.cost).all()
    assert plans.case.notna().tolist() == (plans.status != "accepted").tolist()
    assert tc.verify(tmp_path / "cases" / plans.case[solved].iloc[0], model=model()).ok


def test_plans_in_words_name_each_applicant(advisor, table, applicants):
    with plan_file(advisor, table, OPTIONS, RUN, None, id="who") as frames:
        texts = pd.concat(frames).text
    for text, who, cost in zip(texts, applicants.index, cheapest(applicants), strict=True):
        assert text.startswith(f"{who}: {'Rejected' if cost else 'Accepted'}")


def test_an_audit_of_a_file_resumes_and_equals_one_in_memory(
    advisor, table, applicants, tmp_path, capsys
):
    report, rows = tmp_path / "audit.json", tmp_path / "rows.csv"

    def audit():
        files = {"reports": [report], "rows": rows, "id_column": "who"}
        return audit_file((advisor,), table, Scope(OPTIONS), RUN, ["side"], **files)

    report.touch(0o444)
    with pytest.raises(tc.DataError, match="read-only"):
        audit()
    report.unlink()
    assert record_of(audit()) == record_of(explainer().audit(applicants, "side"))
    assert "Resuming after 60 of 60 rows." in capsys.readouterr().err
    assert tc.Audit.load(report).summary["rows"] == 60
    written = pd.read_csv(rows, index_col="who").outcome
    assert written.to_dict() == outcomes(applicants, 0.3).to_dict()


def test_one_applicant_is_found_by_id_or_by_number(table, applicants):
    assert find_applicant(table, "who", str(applicants.index[7])).index.tolist() == [7]
    assert find_applicant(table, None, "8").index.tolist() == [7]
    with pytest.raises(tc.DataError, match="No row"):
        find_applicant(table, "who", "nobody")


def test_a_draft_fixes_every_feature(applicants, tmp_path):
    applicants[FEATURES].assign(id=range(60)).to_csv(tmp_path / "past.csv", index=False)
    draft = draft_action_file(tmp_path / "past.csv")
    features = tomllib.loads(draft.text)["features"]
    assert {name: one["change"] for name, one in features.items()} == dict.fromkeys(
        FEATURES, "fixed"
    )
    assert (draft.n_rows, draft.n_features, draft.left_out) == (60, 3, ["id"])
