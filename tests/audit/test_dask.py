import socket
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pandas as pd
import pytest

import treecourse as tc
from tests.audit.test_commands import INPUTS, QUESTION
from tests.audit.world import explainer, people
from treecourse.explainer import distributed as ours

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

    from treecourse.explainer import auditing

    expected, tally = explainer().audit(people(), **OPTIONS), auditing._tally
    reached, killed = distributed.Queue("reached"), distributed.Event("killed")

    def pausing(examiner, rows, groups, first):
        import os

        if first == 300 and not distributed.Event("killed").is_set():
            distributed.Queue("reached").put(os.getpid())
            distributed.Event("killed").wait(120)
        return tally(examiner, rows, groups, first)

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
