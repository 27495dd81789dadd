"""`treecourse serve`"""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

from treecourse.cli import options
from treecourse.cli.flag_values import build_explainer, check_outputs, search_options
from treecourse.cli.options import Reading, SearchFlags, Setup, option
from treecourse.cli.terminal import say
from treecourse.errors import OptionError
from treecourse.printing import remark

MOST_APPLICANTS = 1_000_000


def command(
    setup: Setup,
    reading: Reading,
    applicants: str | None = option("TABLE", "Applicants for the officer to pick from."),
    id: options.IdColumn = None,
    offer: str | None = option("FEATURE", "The amount that offers are made for."),
    offer_by: str | None = option("FEATURE", "Make an offer for each value of this term."),
    port: int = option("N", "0 picks a free one.", default=8000, min=0, max=65535),
    host: str = option("ADDRESS", "Any but loopback needs a token.", default="127.0.0.1"),
    allow_host: list[str] | None = option(
        "NAME", "A name by which callers reach the server. Needs a token. Repeatable."
    ),
    token_file: Path | None = option("FILE", "Holds the token. Default: $TREECOURSE_TOKEN."),
    also_model: list[Path] | None = option("FILE", "Another model that must accept. Repeatable."),
    *,
    search: SearchFlags,
) -> None:
    """Serve an HTTP API and a screen for the loan officer.

    The flags for plans are each request's defaults, and no request may go over --time-limit.
    """
    if not all(map(find_spec, ("fastapi", "uvicorn"))):
        raise OptionError("Serving needs FastAPI and Uvicorn: pip install 'treecourse[serve]'")
    from treecourse.explainer import advisor_of
    from treecourse.files import read_text
    from treecourse.runs.applicant_file import open_applicants
    from treecourse.service.access import TOKEN_VARIABLE, Access
    from treecourse.service.desk import Desk
    from treecourse.service.server import bound_socket, serve

    token = read_text(token_file).strip() if token_file else os.environ.get(TOKEN_VARIABLE) or None
    access, asked, rows = Access(host, allow_host or (), token), search_options(search), None
    if offer_by and not offer:
        raise OptionError("--offer-by goes with --offer, which names the amount.")
    if id and not applicants:
        raise OptionError("--id goes with --applicants.")
    check_outputs([], setup, [applicants] if applicants else [])
    with bound_socket(access, port) as socket:
        ex = build_explainer(setup, reading, also_model or (), search.replicas, search.limit)
        if applicants:
            with open_applicants(applicants, [advisor_of(ex)], id, **vars(reading)) as table:
                if table.n_rows > MOST_APPLICANTS:
                    raise OptionError(
                        f"{table.name} is over the limit of {MOST_APPLICANTS:,} rows."
                    )
                rows = table.whole()
        remark("Warming up. The first start after installing compiles the search.")
        serve(Desk(ex, asked, (offer, offer_by), rows, id), access, socket, _announce)


def _announce(address: str) -> None:
    say(f"Serving at {address}")
    sys.stdout.flush()
