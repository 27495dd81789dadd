"""Every process of a Dask cluster must run the caller's release, or its answers could differ."""

from typing import Any

from treecourse.errors import OptionError
from treecourse.notes import warn
from treecourse.printing import NOT_INSTALLED, release


def check_cluster(client: Any) -> None:
    """The scheduler needs treecourse too, since it unpickles the tasks."""
    try:
        on_scheduler = client.run_on_scheduler(release)
    except ImportError as error:
        on_scheduler = error
    compare_release(f"scheduler at {client.scheduler.address}", on_scheduler, release())
    for address, found in client.run(release, on_error="return").items():
        if isinstance(found, str | ImportError):  # else it was lost, and gets no task
            compare_release(f"worker at {address}", found, release())


def check_active_cluster() -> None:
    """Check the cluster that `compute` would use, if it would use one."""
    from dask.base import get_scheduler

    client: Any = getattr(get_scheduler(), "__self__", None)
    if hasattr(client, "run_on_scheduler") and not client.asynchronous:
        check_cluster(client)


def compare_release(process: str, found: str | ImportError, wanted: str) -> None:
    remedy = "Install the same release here, on the scheduler and on every worker."
    if isinstance(found, ImportError):
        raise OptionError(f"The Dask {process} cannot import treecourse: {found}. {remedy}")
    if found == wanted:
        return
    difference = f"The Dask {process} has treecourse {found}, and this program has {wanted}"
    if NOT_INSTALLED not in (found, wanted):
        raise OptionError(f"{difference}. {remedy}")
    warn(f"{difference}. They are taken to be the same.")
