"""Bad requests and unknown callers, put to the real server, and starts that must be refused."""

import json
import socket
from urllib.parse import urlsplit

import pytest
from starlette.datastructures import Headers

from treecourse.cli.app import run
from treecourse.service.access import Access
from treecourse.service.refusals import MOST_BODY_BYTES, RequestRefused

JSON = {"content-type": "application/json"}
START = ["serve", "model.json", "--actions", "a.toml", "--reference", "t.csv", "--desired", "0"]


@pytest.fixture(scope="module")
def row(server):
    page = server.client.post("/v1/applicants", json={"search": "P05086"}).json()
    return page["applicants"][0]["applicant"]


def post(server, route, text):
    return server.client.post(f"/v1/{route}", content=text, headers=JSON)


def with_value(row, path, text):
    """A body in which this path holds this text, which need not be valid JSON."""
    body = part = {"applicant": dict(row)}
    *parents, last = path.split(".")
    for key in parents:
        part = part.setdefault(key, {})
    part[last] = "HERE"
    return json.dumps(body).replace('"HERE"', text)


@pytest.mark.parametrize(
    ("path", "text", "status"),
    [
        *(("applicant.income", one, 400) for one in ("NaN", "-Infinity", "1e999", "9" * 5000)),
        *(("applicant.income", one, 422) for one in ("1e300", '"much"', "[1]", "{}", "true")),
        ("applicant.income", '1, "income": 2', 400),
        ("applicant.savings", '"\\ud800"', 400),
        ("applicant.savings", '"plenty"', 422),
        ("applicant.savings", f'"{"x" * 10_001}"', 400),
        ("applicant", "null", 422),
        ("changes.incme", "1", 422),
        ("option", "{}", 422),
        ("options.cost", '"cheap"', 422),
        ("options.budget", '"1"', 422),
        ("options.max_changes", "1" + "0" * 30, 422),
        ("options.time_limit", "11", 422),
        ("options.time_limit", "null", 422),
        ("options.margin", "5", 422),
        ("options.steady", "2", 422),
        ("options.survival", "0.8", 422),
        ("options.limits", '{"incme": "fixed"}', 422),
        ("options.limits", '{"income": {"step": 1e-300}}', 422),
        ("options.limits.income.formula", '"__import__(1)"', 422),
        ("options.limits.income.weight", "0", 422),
        ("options.limits.income.special", str([0] * 1001), 400),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_value_is_named(server, row, path, text, status):
    response = post(server, "recourse", with_value(row, path, text))
    assert (response.status_code, response.json()["error"]["field"]) == (status, path)


@pytest.mark.parametrize("route", ["recourse", "offers", "each-alone", "notice", "case"])
def test_extreme_values_are_answered_or_refused(server, row, route):
    paths = ["applicant.income", "changes.cards", "options.limits.loan_amount.min"]
    for path in paths:
        for text in "null", "0", "-3e38", "5e-324", '"inf"', '"\\u0000"':
            response = post(server, route, with_value(row, path, text))
            assert response.status_code == 200 or response.json()["error"]["field"], (path, text)


def test_bodies_that_are_not_requests(server):
    deep = '{"applicant": ' + "[" * 9 + "]" * 9 + "}"
    for text in b"", b"{", b"[]", b"\xff", b"[" * 100_000, deep, '{"\\udc00": 1}':
        assert post(server, "recourse", text).status_code == 400
    assert server.client.post("/v1/recourse", content="{}").status_code == 415
    assert post(server, "recourse", b" " * (MOST_BODY_BYTES + 1)).status_code == 413
    assert post(server, "recourse", iter([b" " * MOST_BODY_BYTES, b"{}"])).status_code == 413
    assert server.client.get("/v1/recourse").status_code == 405
    assert {server.client.get(path).status_code for path in ("/docs", "/static/x")} == {404}


def test_other_hosts_and_sites_are_refused(server):
    def status(**headers):
        return server.client.get("/v1/model", headers=headers).status_code

    port = urlsplit(server.url).port
    assert status(host=f"localhost:{port}", origin=f"http://localhost:{port}") == 200
    assert {status(host=name) for name in ("a.example", "127.0.0.1.example", "192.0.2.1")} == {400}
    assert {status(origin=one) for one in ("http://a.example", "null", "http://127.0.0.1")} == {403}
    assert status(**{"sec-fetch-site": "cross-site"}) == 403
    for path in "/", "/absent":
        headers = server.client.get(path).headers
        assert "default-src 'none'" in headers["content-security-policy"]
        assert "unsafe" not in headers["content-security-policy"]
        assert headers["cache-control"] == "no-store"


def test_with_a_token_only_addresses_and_given_names_are_served():
    access = Access("127.0.0.1", ["Loans.example"], "t" * 16)
    for host in "loans.example:443", "192.0.2.1", "[::1]:80":
        access.check(Headers({"host": host}), is_open=True)
    with pytest.raises(RequestRefused):
        access.check(Headers({"host": "other.example"}), is_open=True)


def test_nothing_of_an_applicant_is_logged_or_written(server, row):
    files, log = sorted(server.folder.iterdir()), server.log.read_text()
    for changed in {"debt_ratio": 7654321}, {"savings": "private"}, {"income": 3e38}:
        for route in "recourse", "notice", "case":
            server.client.post(f"/v1/{route}?private", json={"applicant": row | changed})
    assert (sorted(server.folder.iterdir()), server.log.read_text()) == (files, log)
    assert "Error" not in log and "Warning" not in log


@pytest.mark.parametrize(
    ("flags", "token", "message"),
    [
        *((["--host", host], "", "needs a token") for host in ("0.0.0.0", "::", "", "a.example")),
        (["--allow-host", "a.example"], "", "needs a token"),
        ([], "short", "16 to 1,000"),
        (["--token-file", "absent"], "", "absent"),
        (["--offer-by", "term"], "", "goes with --offer"),
    ],
)
def test_a_start_is_refused_before_any_socket_is_made(flags, token, message, monkeypatch, capsys):
    monkeypatch.setattr("treecourse.service.server.bound_socket", lambda *_: pytest.fail("bound"))
    monkeypatch.setenv("TREECOURSE_TOKEN", token)
    assert run([*START, *flags]) == 2
    assert message in capsys.readouterr().err


def test_a_taken_port_and_a_missing_extra_are_told(monkeypatch, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert run([*START, "--port", str(taken.getsockname()[1])]) == 2
    assert "Cannot listen" in capsys.readouterr().err
    monkeypatch.setattr("treecourse.cli.serve.find_spec", lambda name: None)
    assert run(START) == 2
    assert "treecourse[serve]" in capsys.readouterr().err
