"""Reading a request's body, and refusing what Python's JSON reader would let through."""

import asyncio
import json
import math
from typing import Any

from starlette.datastructures import Headers
from starlette.types import Receive

from treecourse.service import refusals
from treecourse.service.refusals import RequestRefused


class _Pairs(tuple[tuple[str, Any], ...]):
    """An object as it was written, with any repeated keys."""


async def read_body(headers: Headers, receive: Receive) -> bytes:
    if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise RequestRefused(415, "Send JSON, with Content-Type: application/json.")
    body, size, has_more = bytearray(), int(headers.get("content-length", 0)), True
    try:
        async with asyncio.timeout(refusals.BODY_SECONDS):
            while has_more and size <= refusals.MOST_BODY_BYTES:
                message = await receive()
                body += message.get("body", b"")
                size, has_more = max(size, len(body)), message.get("more_body", False)
    except TimeoutError:
        raise RequestRefused(408, f"The body took over {refusals.BODY_SECONDS} s.") from None
    if size > refusals.MOST_BODY_BYTES:
        raise RequestRefused(413, f"The body is over {refusals.MOST_BODY_BYTES:,} bytes.")
    check_json(body)
    return bytes(body)


def check_json(body: bytes | bytearray) -> None:
    try:
        value = json.loads(body.decode("utf-8-sig"), object_pairs_hook=_Pairs, parse_int=float)
    except RecursionError:
        raise _too_deep(()) from None
    except ValueError as error:
        raise RequestRefused(400, f"The body is not JSON in UTF-8: {error}.") from None
    if not isinstance(value, _Pairs):
        raise RequestRefused(400, 'The body must be an object, such as {"applicant": {...}}.')
    _check(value, ())


def _check(value: Any, path: tuple[Any, ...]) -> None:
    if isinstance(value, float):
        if not math.isfinite(value):
            raise _bad(path, "is not a finite number. For a missing value, send null")
    elif isinstance(value, str):
        _check_text(value, path)
    elif isinstance(value, _Pairs | list):
        if len(path) >= refusals.MOST_NESTING:
            raise _too_deep(path)
        if isinstance(value, list) and len(value) > refusals.MOST_ITEMS:
            raise _bad(path, f"has over {refusals.MOST_ITEMS:,} items")
        seen = set()
        for key, item in value if isinstance(value, _Pairs) else enumerate(value):
            if key in seen:
                raise _bad((*path, key), "is given twice")
            if isinstance(key, str):
                _check_text(key, (*path, key))
            seen.add(key)
            _check(item, (*path, key))


def _check_text(text: str, path: tuple[Any, ...]) -> None:
    if len(text) > refusals.MOST_TEXT:
        raise _bad(path, f"has over {refusals.MOST_TEXT:,} characters")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise _bad(path, "holds half of a surrogate pair, which is not text") from None


def _too_deep(path: tuple[Any, ...]) -> RequestRefused:
    return _bad(path, f"is nested more than {refusals.MOST_NESTING} deep")


def _bad(path: tuple[Any, ...], fault: str) -> RequestRefused:
    field = ".".join(map(str, path)).encode(errors="backslashreplace").decode()
    return RequestRefused(400, f"{field[:200] or 'The body'} {fault}.", field or None)
