"""The process: taking the port, warming up, serving, and stopping."""

import ctypes
import gc
import platform
import signal
import socket
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import product
from typing import Any, get_args

import numpy as np
import uvicorn

from treecourse.errors import OptionError
from treecourse.explainer import advisor_of
from treecourse.service.access import Access
from treecourse.service.app import ROUTES, build_app, question_of
from treecourse.service.connections import Connection
from treecourse.service.desk import Desk
from treecourse.service.questions import Extra
from treecourse.service.refusals import BODY_SECONDS, MOST_CONNECTIONS, RequestRefused
from treecourse.service.workers import Workers
from treecourse.tables.json_values import strict

_SEARCHES_A_REQUEST = 4  # plans, safe ranges, steadiness and why not each have the time limit
_M_MMAP_THRESHOLD = -3  # from malloc.h; a block of this size goes back to the system when freed
_WARM_UP_ROWS, _WARM_UP_SECONDS = 20, 0.2


@contextmanager
def bound_socket(access: Access, port: int) -> Iterator[socket.socket]:
    """Bound early, so that a taken port is told at once. It refuses callers until `serve`."""
    family = socket.AF_INET6 if ":" in access.host else socket.AF_INET
    with socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP) as own:
        own.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        with _port_errors(access, port):
            own.bind((access.host, port))
        yield own


def serve(desk: Desk, access: Access, own: socket.socket, tell: Callable[[str], None]) -> None:
    """Until SIGTERM or Ctrl-C, after which running requests finish. `tell` gets the address."""
    workers = Workers(_SEARCHES_A_REQUEST * desk.time_limit + 5)
    config = uvicorn.Config(
        build_app(desk, access, workers),
        http=Connection,
        ws="none",
        lifespan="off",
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        limit_concurrency=MOST_CONNECTIONS,
        timeout_graceful_shutdown=int(workers.most_seconds) + BODY_SECONDS,
    )
    server, port = uvicorn.Server(config), own.getsockname()[1]
    # A warning can quote an applicant; ours reach the caller as notes. The filter keeps Python from
    # remembering each text, and a library's `catch_warnings` can lift it for every thread.
    warnings.simplefilter("ignore")
    warnings.showwarning = lambda *arguments, **more: None
    warm_up(desk)
    config.load()
    _keep_memory_flat()
    # Uvicorn raises the signal again once it has stopped. For a server, SIGTERM is a normal end.
    signal.signal(signal.SIGTERM, server.handle_exit)
    with _port_errors(access, port):
        own.listen()
    tell(f"http://{f'[{access.host}]' if ':' in access.host else access.host}:{port}/")
    server.run([own])


def _keep_memory_flat() -> None:
    # With the libraries' objects set aside, collecting often is cheap, and old requests go soon.
    gc.freeze()
    gc.collect()
    gc.set_threshold(2000, 5, 5)
    # Each thread's heap would keep the workspaces that new limits need: hundreds of megabytes.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 256 * 1024)


def warm_up(desk: Desk) -> None:
    """Put each question. The server's own options must work, but a model may have no notice."""
    required = [Desk.recourse, *[Desk.offers] * bool(desk.about["offer"])]
    options = {"time_limit": min(desk.time_limit, _WARM_UP_SECONDS)}
    for row, method in product(_telling_rows(desk), ROUTES):
        given = {"applicant": strict(row), "changes": {}, "include": list(get_args(Extra))}
        given |= {} if method is Desk.offers else {"options": options}
        question = question_of(method)
        try:
            desk.reply(
                method, question(**{k: given[k] for k in question.model_fields.keys() & given})
            )
        except RequestRefused as refused:
            if method in required and not str(refused.field).startswith("applicant"):
                raise OptionError(refused.message) from None


def _telling_rows(desk: Desk) -> list[dict[Any, Any]]:
    """A reference row with a plan and one without, since each is answered by other code."""
    advisor = advisor_of(desk.explainer)
    rejected_first = np.argsort(advisor.decision.accepts(advisor.space.reference[:1000]))
    rows = desk.rows_of(advisor.table.iloc[rejected_first[:_WARM_UP_ROWS]])
    plans = desk.explainer.recourse_many(rows, time_limit=0.05, n_jobs=1, progress=False)
    places = {plan.has_plan: place for place, plan in reversed([*enumerate(plans)])}
    return rows.iloc[[*places.values()]].to_dict("records")


@contextmanager
def _port_errors(access: Access, port: int) -> Iterator[None]:
    try:
        yield
    except (OSError, TypeError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise OptionError(f"Cannot listen on {access.host!r:.60}, port {port}: {reason}.") from None
