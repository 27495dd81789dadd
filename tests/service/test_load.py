"""Hard searches, dropped connections, full queues and SIGTERM."""

import asyncio
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import httpx
import numpy as np
import pandas as pd
import pytest
import uvicorn
from fastapi import Response
from uvicorn.server import ServerState
from xgboost import XGBClassifier

from tests.service.conftest import serving
from treecourse.cancelling import check_cancelled
from treecourse.service import refusals
from treecourse.service.access import Access
from treecourse.service.connections import Connection
from treecourse.service.guard import Guard
from treecourse.service.refusals import MOST_LONG, MOST_WAITING, RequestRefused
from treecourse.service.workers import Workers

TOKEN = "a-token-for-this-test"
SIGNED = {"authorization": f"Bearer {TOKEN}", "content-type": "application/json"}


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_server_with_a_token_from_start_to_sigterm(tmp_path):
    # A large margin on a model of noise is a search that does not end.
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 100, (1500, 40))).add_prefix("x")
    model = XGBClassifier(n_estimators=100, max_depth=6, n_jobs=1).fit(X, rng.integers(0, 2, 1500))
    model.save_model(tmp_path / "model.json")
    X.to_csv(tmp_path / "train.csv", index=False)
    (tmp_path / "actions.toml").write_text('default = "fixed"\nfeatures.x0 = "any"')
    (tmp_path / "treecourse.toml").write_text(
        'model = "model.json"\nactions = "actions.toml"\nreference = "train.csv"\ndesired = 0\n'
        "[serve]\ntime_limit = 600"
    )
    easy = {"applicant": X[model.predict(X) == 1].iloc[0].to_dict()}
    hard = {"margin": 0.499999, "limits": dict.fromkeys(X, "any")}

    with serving(tmp_path, TREECOURSE_TOKEN=TOKEN) as server:
        client = server.client

        def running():
            return client.get("/health").json()["running"]

        def ask(body):
            return client.post("/v1/recourse", json=body, headers=SIGNED).json()

        assert client.get("/").status_code == 200
        for wrong in "", f"Bearer {TOKEN}x", f"Basic {TOKEN}", b"Bearer \xe9":
            for path in "/v1/model", "/openapi.json":
                assert client.get(path, headers={"authorization": wrong}).status_code == 401
        assert client.get("/openapi.json", headers=SIGNED).json()["security"]

        callers = [HTTPConnection("127.0.0.1", urlsplit(server.url).port) for _ in range(3)]
        for caller in callers:
            caller.request("POST", "/v1/recourse", json.dumps(easy | {"options": hard}), SIGNED)
        wait_for(lambda: running() == 3)
        assert ask(easy)["status"] in ("optimal", "impossible")
        assert running() == 3
        for caller in callers:
            caller.close()
        wait_for(lambda: running() == 0)

        with ThreadPoolExecutor(1) as pool:
            last = pool.submit(ask, easy | {"options": hard | {"time_limit": 1}})
            wait_for(running)
            server.process.terminate()
            assert last.result()["status"] in ("feasible", "unknown")
        assert server.process.wait(30) == 0
    assert len(server.log.read_text().splitlines()) == 2  # the settings' note, and warming up


def endless():
    while True:
        check_cancelled()
        time.sleep(0.005)


async def outcome(workers, work, hung_up=None):
    try:
        return await workers.run(work, (hung_up or asyncio.Event()).wait)
    except RequestRefused as refused:
        return refused.status, refused.message


def test_long_searches_are_limited_in_number_and_in_time(monkeypatch):
    monkeypatch.setattr("treecourse.service.workers._LONG_SECONDS", 0.05)

    async def scene():
        workers, hung_up = Workers(600), asyncio.Event()
        tasks = [
            asyncio.create_task(outcome(workers, endless, hung_up)) for _ in range(MOST_LONG + 1)
        ]
        [refused], _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        assert refused.result()[0] == 503 and "long searches" in refused.result()[1]
        monkeypatch.undo()
        assert await outcome(workers, lambda: "easy") == "easy"
        monkeypatch.setattr("treecourse.service.workers._LONG_SECONDS", 0.05)
        hung_up.set()
        await asyncio.wait(tasks)
        assert await outcome(Workers(0.01), endless) == (503, "The answer took over 0.01 s.")

    asyncio.run(scene())


def test_a_full_queue_refuses_at_once():
    async def scene():
        workers, ready = Workers(600), threading.Event()
        tasks = [asyncio.create_task(outcome(workers, ready.wait)) for _ in range(MOST_WAITING + 3)]
        await asyncio.sleep(0)
        assert tasks[-1].result()[0] == 503 and "waiting" in tasks[-1].result()[1]
        ready.set()
        assert await asyncio.gather(*tasks[:-1]) == [True] * (MOST_WAITING + 2)

    asyncio.run(scene())


@pytest.mark.parametrize("earlier", [b"", b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"])
def test_stalled_headers_close_the_connection_and_a_slow_answer_does_not(earlier, monkeypatch):
    monkeypatch.setattr(refusals, "HEADER_SECONDS", 0.2)

    async def slow(scope, receive, send):
        await asyncio.sleep(0.3)
        await Response("done")(scope, receive, send)

    async def scene(ours, theirs):
        config = uvicorn.Config(slow, log_config=None, ws="none", timeout_keep_alive=600)
        loop = asyncio.get_running_loop()
        await loop.connect_accepted_socket(lambda: Connection(config, ServerState(), {}), theirs)
        reader, writer = await asyncio.open_connection(sock=ours)
        with closing(writer):
            return await asyncio.wait_for(reader.read(), 30)

    ours, theirs = socket.socketpair()
    ours.sendall(earlier + b"GET / HTTP/1.1\r\nHo")
    assert asyncio.run(scene(ours, theirs)).count(b"done") == bool(earlier)


@pytest.mark.parametrize("status", [408, 500])
def test_a_stalled_body_ends_and_a_bug_is_logged_without_its_values(status, monkeypatch, capsys):
    monkeypatch.setattr(refusals, "BODY_SECONDS", 0.05)

    async def broken(scope, receive, send):
        raise KeyError(await receive())

    async def body():
        yield b'{"name": "private"}'
        if status == 408:
            await asyncio.Event().wait()

    async def scene():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(Guard(broken, Access()))) as own:
            return await own.post("http://localhost/v1/x", content=body(), headers=SIGNED)

    response, log = asyncio.run(scene()), capsys.readouterr().err
    assert response.status_code == status and "private" not in response.text + log
    assert ("KeyError" in log) == (status == 500)
