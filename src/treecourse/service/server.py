"""The process: taking the port, warming up, serving, and stopping."""

import gc
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import uvicorn

from treecourse.errors import OptionError
from treecourse.explainer import advisor_of
from treecourse.service.access import Access
from treecourse.service.app import ROUTES, build_app, question_of
from treecourse.service.desk import Desk
from treecourse.service.refusals import BODY_SECONDS, MOST_CONNECTIONS, RequestRefused
from treecourse.service.workers import Workers
from treecourse.tables.json_values import strict

_SEARCHES_A_REQUEST = 4  # plans, safe ranges, steadiness and why not each have the time limit
_WARM_UP_SECONDS = 0.5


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
    warm_up(desk)
    config.load()
    gc.freeze()  # or a full collection would now and then walk the libraries, mid-request
    # Uvicorn raises the signal again once it has stopped. For a server, SIGTERM is a normal end.
    signal.signal(signal.SIGTERM, server.handle_exit)
    with _port_errors(access, port):
        own.listen()
    tell(f"http://{f'[{access.host}]' if ':' in access.host else access.host}:{port}/")
    server.run([own])


def warm_up(desk: Desk) -> None:
    """Put each question once. The server's own options must work; a model may lack a notice."""
    advisor = advisor_of(desk.explainer)
    rejected = int(np.argmin(advisor.decision.accepts(advisor.space.reference[:1000])))
    [row] = desk.rows_of(advisor.table.iloc[[rejected]]).to_dict("records")
    given = {
        "applicant": strict(row),
        "changes": {},
        "include": ["why_not", "safe_ranges", "steady", "distance", "text"],
    }
    required = [Desk.recourse, *[Desk.offers] * bool(desk.about["offer"])]
    for method in ROUTES:
        question = question_of(method)
        own = {key: value for key, value in given.items() if key in question.model_fields}
        if "options" in question.model_fields and method is not Desk.offers:
            own["options"] = {"time_limit": min(desk.time_limit, _WARM_UP_SECONDS)}
        try:
            desk.reply(method, question(**own))
        except RequestRefused as refused:
            if method in required:
                raise OptionError(refused.message) from None


@contextmanager
def _port_errors(access: Access, port: int) -> Iterator[None]:
    try:
        yield
    except (OSError, TypeError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise OptionError(f"Cannot listen on {access.host!r:.60}, port {port}: {reason}.") from None
