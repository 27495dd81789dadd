import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pandas as pd
import pytest

import treecourse as tc
from tests.audit.test_commands import INPUTS, QUESTION
from tests.audit.world import FEATURES, explainer, people
from treecourse.runs import dask_tasks as ours

distributed = pytest.importorskip("distributed")
dd = pytest.importorskip("dask.dataframe")

OPTIONS = {"groups": ["side", "age"], "sample": 20}


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        worker_dashboard_address=None,
    ) as running:
        yield running


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as connected:
        yield connected


def partitioned(count):
    return dd.from_pandas(people(), npartitions=count, sort=False)


def test_without_a_cluster_and_with_empty_partitions():
    table = partitioned(10)
    table, kept = table[table.age > 66], people().query("age > 66")
    expected = explainer().audit(kept, "side")
    assert explainer().audit(table, table.side)._record == expected._record
    plans = explainer().recourse_many(table[table.age > 99])
    assert plans.compute().dtypes.equals(plans.dtypes)
    with pytest.raises(tc.OptionError, match="same partitions"):
        explainer().audit(table, kept.side)
    with pytest.raises(tc.DataError, match="no applicants"):
        explainer().audit(table[table.age > 99])


@pytest.mark.parametrize("files", [2, 8])
def test_groups_stay_with_their_rows_when_dask_merges_partitions(files, tmp_path):
    book = people().rename_axis("id")
    dd.from_pandas(book, npartitions=files, sort=False).to_parquet(tmp_path)
    table, audit = dd.read_parquet(tmp_path), partial(explainer().audit, decide_only=True)
    assert len(table.side.to_frame().to_delayed()) < files
    apart = dd.read_parquet(tmp_path, columns=["side"])
    for rows, groups in ((table, table.side), (table[FEATURES], table[["side"]]), (table, apart)):
        assert audit(rows, groups)._record == audit(book, "side")._record
    older = table[table.age > 40]
    assert audit(older, older.side)._record == audit(book[book.age > 40], "side")._record
    plans = explainer().recourse_many(table[FEATURES]).compute()
    assert plans.status.to_dict() == explainer().recourse_many(book).to_frame().status.to_dict()


def test_a_frame_that_changes_between_the_two_passes_is_refused():
    sizes = iter([50, 49])
    table = dd.from_map(lambda _: people().head(next(sizes)), [0], meta=people().head(0))
    with pytest.raises(tc.DataError, match="had 50 rows, and 49"):
        explainer().audit(table, "side")


@pytest.fixture
def other_release(tmp_path):
    """A folder that, first on a process's path, makes it report release 0.0.1."""
    (facts := tmp_path / "treecourse-0.0.1.dist-info").mkdir()
    (facts / "METADATA").write_text("Name: treecourse\nVersion: 0.0.1\n")
    return str(tmp_path)


def test_a_worker_with_another_release_is_refused(client, cluster, other_release):
    late = explainer().recourse_many(partitioned(2), "changes")
    client.run(lambda: sys.path.insert(0, other_release))
    try:
        for work in (explainer().audit, explainer().recourse_many, lambda _: late.compute()):
            with pytest.raises(tc.OptionError, match=r"worker.* has treecourse 0\.0\.1, and this"):
                work(partitioned(2))
        with (
            pytest.raises(tc.OptionError, match=r"worker at tcp://127.* 0\.0\.1"),
            ours.on_cluster(len, cluster.scheduler_address),
        ):
            pass
    finally:
        client.run(lambda: sys.path.remove(other_release))


def test_a_scheduler_without_treecourse_or_with_another_release(other_release):
    def hide():
        sys.modules["treecourse.printing"] = None

    start = (
        "import asyncio, distributed\n"
        "async def serve():\n"
        "    async with distributed.Scheduler(host='127.0.0.1', port=0, dashboard=False,\n"
        "            dashboard_address='127.0.0.1:0') as scheduler:\n"
        "        print(scheduler.address, flush=True)\n"
        "        await scheduler.finished()\n"
        "asyncio.run(serve())"
    )
    paths = {"PYTHONPATH": os.pathsep.join([other_release, *sys.path])}
    command = [sys.executable, "-c", start]
    with subprocess.Popen(
        command, env=os.environ | paths, stdout=subprocess.PIPE, text=True
    ) as own:
        try:
            address = own.stdout.readline().strip()
            for cause in (r"has treecourse 0\.0\.1", "cannot import treecourse"):
                with (
                    pytest.raises(tc.OptionError, match=f"scheduler at {address} {cause}"),
                    ours.on_cluster(len, address),
                ):
                    pass
                with distributed.Client(address, set_as_default=False) as client:
                    client.run_on_scheduler(hide)
        finally:
            own.kill()


def test_plans_on_a_cluster_are_the_local_ones(client):
    plans = explainer().recourse_many(partitioned(5), "mad", 1.5)
    expected = explainer().recourse_many(people(), "mad", 1.5).to_frame()
    pd.testing.assert_frame_equal(plans.compute(), expected)


def test_the_command_on_a_cluster(cluster, demo_folder, treecourse):
    arguments = ["audit", "model.json", "applicants.csv", *INPUTS, *QUESTION, "--out", "-"]
    shared = treecourse(*arguments, "--scheduler", cluster.scheduler_address)
    assert shared.status == 0 and shared.out == treecourse(*arguments).out


def test_a_worker_killed_in_the_middle_of_an_audit(client, cluster, monkeypatch):
    import psutil

    from treecourse.runs import audit_runs as auditing

    expected, tally = explainer().audit(people(), **OPTIONS), auditing._tally
    reached, killed = distributed.Queue("reached"), distributed.Event("killed")

    def pausing(examiner, partition, first, count):
        if first == 300 and not distributed.Event("killed").is_set():
            distributed.Queue("reached").put(os.getpid())
            distributed.Event("killed").wait(120)
        return tally(examiner, partition, first, count)

    ship = ours.ship
    monkeypatch.setattr(ours, "ship", lambda call: ship(partial(pausing, *call.args)))
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(explainer().audit, partitioned(12), **OPTIONS)
        worker = psutil.Process(reached.get(timeout=120))
        assert worker.pid in [nanny.pid for nanny in cluster.workers.values()]
        worker.kill()
        killed.set()
        assert running.result(240)._record == expected._record


def test_a_scheduler_that_does_not_answer(monkeypatch):
    monkeypatch.setattr(ours, "_SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(tc.OptionError, match="Cannot reach"), ours.on_cluster(len, address):
            pass
