"""Work on Dask. The model travels as a task, so a cluster can make it again after a loss."""

import hashlib
import pickle
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import pandas as pd

from treecourse.advice.advisor import Advisor
from treecourse.advice.options import SearchOptions
from treecourse.errors import OptionError
from treecourse.notes import warn
from treecourse.printing import NOT_INSTALLED, release
from treecourse.runs.advice_runs import plan_many

# Gives one row of results for each row, in order, whichever other rows come with it.
Answer = Callable[[pd.DataFrame], pd.DataFrame]

_MOST_UNPICKLED = 4
_FAN_IN = 8
_TASKS_A_THREAD = 2
_FEWEST_ROWS_A_TASK = 16
_SECONDS_TO_CONNECT = 15
_SECONDS_FOR_A_WORKER = 300

_unpickled: dict[str, Callable[..., Any]] = {}  # in each worker, so that its tasks share an engine
_unpickling = threading.Lock()


class PickledFunction:
    """Named by its contents, so that Dask need not hash it again for each task."""

    def __init__(self, function: Callable[..., Any]) -> None:
        import cloudpickle

        self.release = release()
        self.contents = cloudpickle.dumps(function)
        self.name = f"treecourse-{hashlib.sha256(self.contents).hexdigest()[:32]}"

    def __dask_tokenize__(self) -> str:
        return self.name


def is_dask(table: object) -> bool:
    return hasattr(table, "__dask_graph__") and hasattr(table, "npartitions")


def ship(function: Callable[..., Any]) -> Any:
    """A function as one node of a graph, however many tasks call it."""
    import dask

    pickled = PickledFunction(function)
    return dask.delayed(pickled, name=pickled.name, traverse=False)


def call_later(shipped: Any, *arguments: Any) -> Any:
    import dask

    return dask.delayed(_call)(shipped, *arguments)


def fold(tasks: Sequence[Any], merge: Callable[..., Any]) -> Any:
    """Merge the tasks' results on the workers, and fetch the last."""
    import dask

    while len(tasks) > 1:
        starts = range(0, len(tasks), _FAN_IN)
        tasks = [dask.delayed(merge)(*tasks[start : start + _FAN_IN]) for start in starts]
    return tasks[0].compute()


def plan_partitions(advisor: Advisor, table: Any, options: SearchOptions) -> Any:
    """A lazy Dask frame of plans."""
    import dask.dataframe

    check_active_cluster()
    answer = partial(_plan_table, advisor, options)
    columns, shipped = answer(table._meta), ship(answer)
    parts = [call_later(shipped, part) for part in table.to_delayed()]
    divisions = table.divisions if len(parts) == table.npartitions else None
    with dask.config.set({"dataframe.convert-string": False}):
        return dask.dataframe.from_delayed(parts, columns, divisions, verify_meta=False)


@contextmanager
def on_cluster(answer: Answer, address: str | None) -> Iterator[Answer]:
    """Yield a function like `answer` that shares each frame among the workers at `address`."""
    if address is None:
        yield answer
        return
    with _connected(address) as client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        pickled = PickledFunction(answer)
        with _cluster_errors(address):
            _check_cluster(client)
        shipped = client.submit(_same, pickled, key=pickled.name)

        def shared(rows: pd.DataFrame) -> pd.DataFrame:
            with _cluster_errors(address):
                client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
                _check_cluster(client)  # workers come and go
                tasks = _TASKS_A_THREAD * max(sum(client.nthreads().values()), 1)
                size = max(-(-len(rows) // tasks), _FEWEST_ROWS_A_TASK)
                parts = (
                    rows.iloc[first : first + size] for first in range(0, len(rows) or 1, size)
                )
                futures = [client.submit(_call, shipped, part, pure=False) for part in parts]
                return pd.concat(client.gather(futures))

        yield shared


def _check_cluster(client: Any) -> None:
    """Every process must run the caller's release, or its answers could differ.

    The scheduler needs it too, since it unpickles the tasks.
    """
    try:
        on_scheduler = client.run_on_scheduler(release)
    except ImportError as error:
        on_scheduler = error
    _compare_release(f"scheduler at {client.scheduler.address}", on_scheduler, release())
    for address, found in client.run(release, on_error="return").items():
        if isinstance(found, str | ImportError):  # else it was lost, and gets no task
            _compare_release(f"worker at {address}", found, release())


def check_active_cluster() -> None:
    """Check the cluster that `compute` would use, if it would use one."""
    from dask.base import get_scheduler

    client: Any = getattr(get_scheduler(), "__self__", None)
    if hasattr(client, "run_on_scheduler") and not client.asynchronous:
        _check_cluster(client)


def _compare_release(process: str, found: str | ImportError, wanted: str) -> None:
    remedy = "Install the same release here, on the scheduler and on every worker."
    if isinstance(found, ImportError):
        raise OptionError(f"The Dask {process} cannot import treecourse: {found}. {remedy}")
    if found == wanted:
        return
    difference = f"The Dask {process} has treecourse {found}, and this program has {wanted}"
    if NOT_INSTALLED not in (found, wanted):
        raise OptionError(f"{difference}. {remedy}")
    warn(f"{difference}. They are taken to be the same.")


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise OptionError("--scheduler needs Dask: install treecourse's dask extra.") from None
    try:
        client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OptionError(f"Cannot reach a Dask scheduler at {address!r}: {error}") from None
    with client:
        yield client


@contextmanager
def _cluster_errors(address: str) -> Iterator[None]:
    from concurrent.futures import CancelledError

    from distributed import KilledWorker

    try:
        yield
    except ImportError as error:
        raise OptionError(
            f"The workers at {address} need the same treecourse and model library: {error}"
        ) from None
    except (OSError, CancelledError, KilledWorker) as error:
        cause = str(error) or type(error).__name__
        raise OptionError(f"The Dask cluster at {address} stopped answering: {cause}") from None


def _same(pickled: PickledFunction) -> PickledFunction:
    return pickled


def _call(pickled: PickledFunction, *arguments: Any) -> Any:
    with _unpickling:
        if pickled.name not in _unpickled:
            _compare_release("worker", release(), pickled.release)  # it may have joined late
            if len(_unpickled) >= _MOST_UNPICKLED:
                del _unpickled[next(iter(_unpickled))]
            _unpickled[pickled.name] = pickle.loads(pickled.contents)
        function = _unpickled[pickled.name]
    return function(*arguments)


def _plan_table(advisor: Advisor, options: SearchOptions, rows: pd.DataFrame) -> pd.DataFrame:
    return plan_many(advisor, rows, options, 1, False).to_frame()
