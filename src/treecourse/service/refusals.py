"""How the service says no, and the limits past which it does."""

import json
from typing import Any

from fastapi import Response

MOST_BODY_BYTES = 256 * 1024
MOST_NESTING = 8
MOST_ITEMS = 1000  # in one list
MOST_TEXT = 10_000  # characters in one value
HEADER_SECONDS = BODY_SECONDS = 10
MOST_WAITING = 64  # requests that have no thread yet
MOST_LONG = 8  # requests that run on after their turn
MOST_CONNECTIONS = 512


class RequestRefused(Exception):
    """`field` is the path of the offending value in the request, such as "applicant.income"."""

    def __init__(self, status: int, message: str, field: str | None = None) -> None:
        self.status, self.message, self.field = status, message, field

    def response(self) -> Response:
        headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
        error = {"message": self.message[:1000], "field": self.field and self.field[:200]}
        return json_response({"error": error}, self.status, headers.get(self.status))


def json_response(data: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """In ASCII, so that any text can be sent back."""
    text = json.dumps(data, allow_nan=False, separators=(",", ":"))
    return Response(text, status, headers, "application/json")
