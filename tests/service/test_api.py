"""The real server's answers: against the library, and against its own description."""

import asyncio
import json
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pandas as pd
import pytest
from jsonschema import Draft202012Validator
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import treecourse as tc
from treecourse.advice.options import SearchOptions
from treecourse.service.access import Access
from treecourse.service.app import build_app
from treecourse.service.desk import Desk
from treecourse.service.server import warm_up
from treecourse.service.workers import Workers
from treecourse.tables.cells import Unreadable
from treecourse.tables.json_values import strict

LIMITS = {"debt_payments": "fixed", "loan_amount": {"min": 5000, "weight": 2}}
EXTRAS = ["why_not", "safe_ranges", "steady", "distance", "text"]


@pytest.fixture(scope="module")
def ex(server):
    files = (server.folder / name for name in ("model.json", "actions.toml", "train.csv"))
    return tc.Explainer(*files, 0, policy=server.folder / "policy.toml")


@pytest.fixture(scope="module")
def rows(server):
    return tc.read_table(server.folder / "applicants.csv").to_dict("records")


@pytest.fixture(scope="module")
def people(ex, rows):
    """One for each status."""
    return {ex.recourse(row).status: strict(row) for row in rows[:40]}


@pytest.fixture(scope="module")
def ask(server):
    """Every request and answer that passes through here is checked against the description."""
    whole = server.client.get("/openapi.json").json()
    for schema in whole["components"]["schemas"].values():
        Draft202012Validator.check_schema(schema)
        if schema.get("title", "").endswith(("Answer", "Part")):  # so no key goes undescribed
            schema.setdefault("additionalProperties", False)

    def check(value, part):
        schema = part["content"]["application/json"]["schema"]
        Draft202012Validator(schema | {"components": whole["components"]}).validate(value)

    def call(name, status=200, **body):
        path = name if name.startswith("/") else f"/v1/{name}"
        [(method, operation)] = whole["paths"][path].items()
        response = server.client.request(method, path, json=body if method == "post" else None)
        assert response.status_code == status, response.text
        if status == 200 and method == "post":
            check(body, operation["requestBody"])
        check(response.json(), operation["responses"]["200" if status == 200 else "4XX"])
        return response.json()

    call.description = whole
    return call


def bare(answer):
    return {key: value for key, value in answer.items() if key != "fingerprints"}


def as_json(data):
    return json.loads(json.dumps(data))


def test_the_description_has_the_models_own_columns(ask, ex):
    applicant = ask.description["components"]["schemas"]["Applicant"]
    assert list(applicant["properties"]) == list(ex.schema.names)
    assert set(ex.schema.names) - set(applicant["required"]) == {"debt_ratio"}
    assert "over 5000" in applicant["properties"]["savings"]["enum"]
    assert ask("recourse", applicant=applicant["examples"][0])["format"] == "treecourse-plan"
    assert ask("/health") == {"status": "ok", "running": 0, "waiting": 0}
    assert ask("recourse", 422, applicant={})["error"]["field"] == "applicant.income"


def test_the_model_is_described_as_the_library_describes_it(ask, ex, rows):
    model = ask("model")
    assert ex.to_dict().items() <= model.items()
    columns = {one["name"]: one for one in model["columns"]}
    kinds = [columns[name]["how"] for name in ("income", "debt_ratio", "history_months", "housing")]
    assert kinds == ["direct", "derived", "time", "fixed"]
    assert columns["savings"]["levels"] == ["none", "under 1000", "1000 to 5000", "over 5000"]
    assert (model["cutoff"], model["offer"]["amount"]) == (500, "loan_amount")
    audit = ex.audit(pd.DataFrame(rows[:3]), decide_only=True).to_dict()
    assert model["fingerprints"] == {
        "model": audit["model"]["fingerprint"],
        "actions": audit["actions"]["fingerprint"],
        "policy": audit["model"]["policy"]["fingerprint"],
    }


@pytest.mark.parametrize("status", ["accepted", "optimal", "impossible"])
def test_each_answer_is_the_librarys(ask, ex, people, status):
    row, options = people[status], {"limits": LIMITS, "steady": True, "max_changes": 3}
    answer = ask("recourse", applicant=row)
    assert bare(answer) == as_json(ex.recourse(row).to_dict())
    assert answer["fingerprints"] == ex.to_dict()["fingerprints"]
    full = ask("recourse", applicant=row, include=EXTRAS)
    assert full["text"] == ex.recourse(row).describe()
    plans = ask("alternatives", applicant=row, k=2, options=options, include=["why_not"])
    assert bare(plans) == as_json(ex.alternatives(row, 2, **options).to_dict(why_not=True))

    notice = ex.notice(row, {"name": "<b>Zoë</b>"}, offer="loan_amount", offer_by="cards")
    sent = ask("notice", applicant=row, fields={"name": "<b>Zoë</b>"})
    assert bare(sent) == as_json(notice.to_dict()) | {"text": notice.text(), "html": notice.html()}
    decision = ask("decision", applicant=row)
    assert decision["accepted"] == (status == "accepted")
    assert decision["points"] == ex.points(row)[0]
    assert decision["reasons"] == sent["lender"]["reasons"]

    offers = ask("offers", applicant=row)["offers"]
    table = ex.offers(row, "loan_amount", "cards")
    assert {one["term"]: one["amount"] for one in offers} == dict(
        zip(table.index, strict(table["loan_amount"].tolist()), strict=True)
    )
    alone = ask("each-alone", applicant=row)["features"]
    assert [one["text"] for one in alone] == ex.each_alone(row)["text"].tolist()


def test_changes_come_first_and_derived_features_follow(ask, ex, people):
    row = people["optimal"]
    typed = {key: value for key, value in row.items() if key != "debt_ratio"}
    answer = ask("what-if", applicant=typed, changes={"income": 1000})
    assert answer["applicant"]["debt_ratio"] == round(row["debt_payments"] / 1000, 3)
    assert as_json(ex.what_if(row, {"income": 1000}).to_dict()).items() <= answer.items()
    assert ask("decision", applicant=typed, changes={"income": 1000})["declines"][0]["code"] == "K2"


def test_a_note_goes_to_its_own_caller(ask, people):
    row = people["optimal"]
    assert "debt_ratio is 9" in ask("decision", applicant=row | {"debt_ratio": 9})["notes"][0]
    assert ask("decision", applicant=row)["notes"] == []


def test_a_case_file_verifies_with_its_proof(server, ask, people, rows, tmp_path):
    with_several = next(row for row in rows if row["id"] == "P05069")
    for row, more in (people["impossible"], {}), (with_several, {"plan": 1}):
        assert "proof" in ask("case", applicant=row, **more)
        response = server.client.post("/v1/case", json={"applicant": row} | more)
        (tmp_path / "case.json").write_bytes(response.content)
        assert tc.verify(tmp_path / "case.json").ok
        assert response.headers["treecourse-model"] == response.json()["model"]["fingerprint"]
    second = ask("alternatives", applicant=row)["plans"][1]
    assert response.json()["plan"]["cost"] == second["cost"]
    assert ask("case", 422, applicant=people["impossible"], plan=1)["error"]["field"] == "plan"


def test_applicants_are_paged_and_searched(ask, ex, rows):
    page = ask("applicants", offset=198, count=5)
    assert page["total"] == 200
    assert [one["id"] for one in page["applicants"]] == ["P05199", "P05200"]
    [found] = ask("applicants", search="p05002")["applicants"]
    assert found["applicant"] == {name: rows[1][name] for name in ex.schema.names}
    assert found["accepted"] is False
    assert ask("applicants", search=".*")["total"] == 0


def test_one_explainer_serves_many_threads(server, ex, rows):
    """More sets of limits than are cached, on an explainer whose caches are still empty."""

    def answer(explainer, place):
        limits = LIMITS | {"card_use": {"max_change": 10 + place % 12}} if place % 3 else None
        plan = explainer.recourse(rows[place], limits=limits, steady=place % 2 == 0)
        return plan.to_dict(safe_ranges=True, distance=True), explainer.reasons(rows[place]).gap

    files = (server.folder / name for name in ("model.json", "actions.toml", "train.csv"))
    shared, usual = (
        tc.Explainer(*files, 0, policy=server.folder / "policy.toml"),
        sys.getswitchinterval(),
    )
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(6) as pool:
            together = list(pool.map(lambda place: answer(shared, place), range(36)))
    finally:
        sys.setswitchinterval(usual)
    assert together == [answer(ex, place) for place in range(36)]


@pytest.mark.filterwarnings("ignore::treecourse.TreecourseWarning")
def test_a_live_pipeline_with_truths_gaps_and_new_labels():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"debt": rng.integers(0, 50, 200), "owns": rng.random(200) > 0.5})
    X["job"] = rng.choice(["clerk", "cook"], 200)
    steps = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["job"]),
        (SimpleImputer(), ["debt"]),
        remainder="passthrough",
    )
    model = make_pipeline(steps, DecisionTreeClassifier()).fit(X, X["debt"] > 10 + 20 * X["owns"])
    ex = tc.Explainer(model, {"default": "fixed", "features": {"debt": "decrease"}}, X, False)
    table = X[:1].assign(job=[Unreadable("#REF!", "The cell holds an error.")])
    desk = Desk(ex, SearchOptions(), applicants=table)
    warm_up(desk)
    transport = httpx.ASGITransport(build_app(desk, Access(), Workers(60)))
    client = httpx.AsyncClient(transport=transport, base_url="http://localhost")
    row = {"debt": 45, "owns": True, "job": "clerk"}
    schemas = asyncio.run(client.get("/openapi.json")).json()["components"]["schemas"]
    Draft202012Validator(schemas["Applicant"]).validate(row)

    def plan(**cells):
        return asyncio.run(client.post("/v1/recourse", json={"applicant": row | cells})).json()

    assert plan()["status"] == "optimal"
    assert not model.predict(pd.DataFrame([row | {"debt": plan()["changes"]["debt"]["after"]}]))[0]
    assert [plan(debt=None, owns=one)["status"] for one in (1, False)] == ["accepted", "impossible"]
    assert "has not seen. Did you mean 'clerk'?" in plan(job="clerc")["notes"][0]
    [listed] = asyncio.run(client.post("/v1/applicants", json={})).json()["applicants"]
    assert listed["accepted"] is None
    assert "job is '#REF!' in the table" in plan(**listed["applicant"])["error"]["message"]
